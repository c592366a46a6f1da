"""Finds gdb and lldb, and says how to start a program under them with adsil's commands."""

from __future__ import annotations

import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

# The programs that stand for each, best first. Debian's plain `lldb` may lack Python.
DEBUGGERS = {
    "gdb": ["gdb"],
    "lldb": [*(f"lldb-{version}" for version in range(25, 18, -1)), "lldb"],
}


def find(debugger: str) -> str | None:
    return next(filter(None, map(shutil.which, DEBUGGERS[debugger])), None)


def script(debugger: str) -> Path:
    return Path(__file__).resolve().with_name("scripts") / f"adsil_{debugger}.py"


def command_line(debugger: str, options: Sequence[str], program: Sequence[str] | int) -> list[str]:
    """The debugger's arguments, to start a program or to attach to a process by its id.

    `options` are the user's own.
    """
    start = "--args" if debugger == "gdb" else "--"
    target = ["-p", str(program)] if isinstance(program, int) else [start, *program]
    if debugger == "gdb":
        quiet = ["-q", "-iex", "set auto-load python-scripts off"]  # or it warns about Python's
        return [*quiet, "-x", str(script(debugger)), *options, *target]
    return ["-O", _lldb_import(), *options, *target]


def launch_configurations() -> dict[str, object]:
    """A `launch.json` for VS Code's LLDB DAP extension, which starts or attaches to a program."""
    shared = {"type": "lldb-dap", "initCommands": [_lldb_import(), "pullback-only"]}
    launch = {"request": "launch", "program": sys.executable, "args": ["${file}"]}
    attach = {"request": "attach", "pid": "${command:pickProcess}"}
    return {
        "version": "0.2.0",
        "configurations": [
            {"name": "adsil: this file", **shared, **launch, "cwd": "${workspaceFolder}"},
            {"name": "adsil: attach", **shared, **attach},
        ],
    }


def _lldb_import() -> str:
    path = re.sub(r'["\\`$]', r"\\\g<0>", str(script("lldb")))
    return f'command script import "{path}"'
