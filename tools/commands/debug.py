"""Start gdb or lldb on a function's gradient, with `derivative` and `break-pullback` loaded.

What follows `--` goes to the debugger.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from typing import NoReturn

from adsil.debug import debuggers
from adsil.debug.frames import lines_by_file
from adsil.debug.scripts.adsil_view import SESSION_VARIABLE
from adsil.tools import debuggee
from adsil.tools.console import file_error
from adsil.tools.loading import load_program
from adsil.tools.program import add_program, add_wrt, split_target

EXAMPLES = """\
  adsil debug model.py
  adsil debug branch.sil 2.0 3 -- -batch -ex 'break-pullback 4' -ex run -ex derivative
  adsil debug model.py --debugger lldb"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser, "g", prints=False)
    add_wrt(parser)
    help = "by default gdb, or lldb if only that is installed"
    parser.add_argument("--debugger", choices=debuggers.DEBUGGERS, help=help)
    parser.set_defaults(rest=[])


def execute(options: argparse.Namespace) -> NoReturn:
    debugger, path = _choose_debugger(options)
    # Compiling here first shows mistakes at once, and lets `break-pullback` check its line.
    program = load_program(options.target, options.arguments)
    call, _ = debuggee.gradient_of(program, options.level, options.wrt)
    lines = {os.path.abspath(file): numbers for file, numbers in lines_by_file(call.module).items()}
    session = {"file": os.path.abspath(call.function.frame.file), "lines": lines}
    command = debuggers.command_line(debugger, options.rest, debuggee.command_line(options))
    with tempfile.TemporaryFile("w") as stream:
        json.dump(session, stream)
        stream.flush()
        sys.stdout.flush()
        os.set_inheritable(stream.fileno(), True)
        os.execve(path, [path, *command], os.environ | {SESSION_VARIABLE: str(stream.fileno())})


def _choose_debugger(options: argparse.Namespace) -> tuple[str, str]:
    wanted = [options.debugger] if options.debugger else list(debuggers.DEBUGGERS)
    for debugger in wanted:
        if path := debuggers.find(debugger):
            return debugger, path
    help = f"install {' or '.join(wanted)}, or use `adsil frames --line L`, which needs no debugger"
    message = f"{' and '.join(wanted)} {'are' if wanted[1:] else 'is'} not installed"
    raise file_error(split_target(options.target)[0], message, help)
