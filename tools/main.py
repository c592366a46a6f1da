"""Run, differentiate and debug a function of a Python or .sil file."""

from __future__ import annotations

import argparse
import importlib
import re
from collections.abc import Sequence

from adsil.tools.console import exit_status, new_parser

# Each is a module of `commands`, imported only when it is asked for.
COMMANDS = {
    "run": "print a function's result",
    "grad": "print its result and gradient",
    "frames": "show variables and derivatives where its pullback arrives at a line",
    "debug": "start gdb or lldb on its gradient",
    "collect": "print the variables inside it, by dotted name",
    "explain": "say which operation made its gradient NaN or infinite",
    "check": "compare its gradient with finite differences",
    "report": "write a page with each variable's value and derivative",
}

EXAMPLES = """\
  adsil grad model.py
  adsil grad branch.sil 2.0 3 --json
  adsil COMMAND --help"""

_NEGATIVE_NUMBER = re.compile(r"-(\.?\d|(inf|infinity|nan)$)", re.IGNORECASE)


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status("adsil", _dispatch, argv)


def _dispatch(words: list[str]) -> int:
    listing = "".join(f"\n  {name:<9}{summary}" for name, summary in COMMANDS.items())
    chooser = new_parser("adsil", f"{__doc__}\n\ncommands:{listing}", EXAMPLES)
    chooser.usage = "adsil COMMAND FILE[:FUNC] [ARG...] [OPTION...]"
    chooser.add_argument("COMMAND", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    name = chooser.parse_args(words[:1]).COMMAND

    command = importlib.import_module(f"adsil.tools.commands.{name}")
    parser = new_parser(f"adsil {name}", command.__doc__, getattr(command, "EXAMPLES", ""))
    command.configure(parser)
    end = words.index("--") if "--" in words else len(words)
    own, rest = words[1:end], words[end + 1 :]
    takes_rest = parser.get_default("rest") is not None
    # argparse would take -1e-3 for an option, but not with a space before it.
    spaced = [
        f" {w}" if _NEGATIVE_NUMBER.match(w) else w for w in (own if takes_rest else own + rest)
    ]
    options = parser.parse_intermixed_args(spaced)
    if takes_rest:
        options.rest = rest
    return int(command.execute(options))
