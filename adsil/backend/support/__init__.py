"""What compiled code calls at run time: memory, tapes, matrix products, the bridge to Python.

These modules look like Python but never run as Python. They are written in the small systems
language of `language.py`, which `translate.py` turns into LLVM text, so that no C compiler is
needed. `build.py` compiles each part once for each machine.
"""
