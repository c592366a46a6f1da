"""Start gdb or lldb on a function's gradient, with `derivative` and `break-pullback` loaded.

With `--attach`, the debugger joins a running program instead. What follows `--` goes to it.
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
from adsil.passes.base import Level
from adsil.tools import debuggee
from adsil.tools.console import file_error
from adsil.tools.loading import load_program
from adsil.tools.program import add_program, add_wrt, split_target

EXAMPLES = """\
  adsil debug model.py
  adsil debug branch.sil 2.0 3 -- -batch -ex 'break-pullback 4' -ex run -ex derivative
  adsil debug model.py --debugger lldb
  adsil debug fit.py --attach 4242"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser, "g", prints=False)
    add_wrt(parser)
    help = "by default gdb, or lldb if only that is installed"
    parser.add_argument("--debugger", choices=debuggers.DEBUGGERS, help=help)
    help = "join the process of this id; FILE is then what `break-pullback LINE` means"
    parser.add_argument("--attach", type=int, metavar="PID", help=help)
    parser.set_defaults(rest=[])


def execute(options: argparse.Namespace) -> NoReturn:
    debugger, path = _choose_debugger(options)
    if options.attach is None:
        session, target = _survey(options), debuggee.command_line(options)
        command = debuggers.command_line(debugger, options.rest, target)
    else:
        file = split_target(options.target)[0]
        _require_right_to_trace(file, options.attach)
        session = {"file": os.path.abspath(file)}
        command = debuggers.command_line(debugger, options.rest, options.attach)
    with tempfile.TemporaryFile("w") as stream:
        json.dump(session, stream)
        stream.flush()
        sys.stdout.flush()
        os.set_inheritable(stream.fileno(), True)
        os.execve(path, [path, *command], os.environ | {SESSION_VARIABLE: str(stream.fileno())})


def _survey(options: argparse.Namespace) -> dict[str, object]:
    """Compiling here first shows mistakes at once, and lets `break-pullback` check its line."""
    program = load_program(options.target, options.arguments)
    call, _ = debuggee.gradient_of(program, Level.Og, options.wrt)
    lines = {os.path.abspath(file): numbers for file, numbers in lines_by_file(call.module).items()}
    return {"file": os.path.abspath(call.function.frame.file), "lines": lines}


def _require_right_to_trace(file: str, process: int) -> None:
    """Linux asks the same of whoever opens a process's memory, and that does not stop it."""
    try:
        os.close(os.open(f"/proc/{process}/mem", os.O_RDONLY))
    except (FileNotFoundError, ProcessLookupError):
        raise file_error(file, f"there is no process {process}") from None
    except PermissionError:
        help = (
            "it must be your own, and Linux may allow only its parent (kernel.yama.ptrace_scope) "
            "or need CAP_SYS_PTRACE in a container; or start the program under the debugger"
        )
        raise file_error(file, f"you have no right to trace process {process}", help) from None


def _choose_debugger(options: argparse.Namespace) -> tuple[str, str]:
    wanted = [options.debugger] if options.debugger else list(debuggers.DEBUGGERS)
    for debugger in wanted:
        if path := debuggers.find(debugger):
            return debugger, path
    help = f"install {' or '.join(wanted)}, or use `adsil frames --line L`, which needs no debugger"
    message = f"{' and '.join(wanted)} {'are' if wanted[1:] else 'is'} not installed"
    raise file_error(split_target(options.target)[0], message, help)
