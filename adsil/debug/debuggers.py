"""Finds gdb and lldb, and says how to start a program under them with adsil's commands."""

from __future__ import annotations

import re
import shutil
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


def command_line(debugger: str, options: Sequence[str], program: Sequence[str]) -> list[str]:
    """The debugger's arguments, in which `options` are its user's own."""
    if debugger == "gdb":
        quiet = ["-q", "-iex", "set auto-load python-scripts off"]  # or it warns about Python's
        return [*quiet, "-x", str(script(debugger)), *options, "--args", *program]
    path = re.sub(r'["\\`$]', r"\\\g<0>", str(script(debugger)))
    return ["-O", f'command script import "{path}"', *options, "--", *program]
