"""The commands of `adsil`, one a module, listed in `main.COMMANDS`.

A module has `EXAMPLES`, `configure(parser)` and `execute(options) -> int`; its docstring is its
help. One that sets the default `rest=[]` on its parser is given the words after `--` there.
"""
