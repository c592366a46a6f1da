"""The report of a bug in adsil, with a folder that reproduces it."""

from __future__ import annotations

import dataclasses
import shlex
import sys
import tempfile
import traceback
from collections.abc import Mapping
from pathlib import Path

from adsil._version import __version__
from adsil.ir.build.clone import clone_module
from adsil.ir.module import Module
from adsil.ir.printer import print_module
from adsil.passes.base import Level, Pass
from adsil.passes.manager import Failure, VerifyEach, failure_of, run_passes

BEFORE = "before-crash.sil"


def report_crash(error: Exception, words: list[str], inputs: Mapping[str, str]) -> None:
    """`words` is the command line, and `inputs` the text of each file that it has read."""
    folder = Path(tempfile.mkdtemp(prefix="adsil-crash-"))
    files = {"traceback.txt": "".join(traceback.format_exception(error))}
    redirect = ""
    for file, text in inputs.items():
        copy = "stdin.sil" if file == "<stdin>" else Path(file).name
        files[copy] = text
        words = [copy + w[len(file) :] if w.split(":")[0] == file else w for w in words]
        redirect = f" < {copy}" if file == "<stdin>" else redirect
    command, where = shlex.join(words) + redirect, ""
    if failure := failure_of(error):
        name, module, pass_ = _isolate(failure)
        where = f" in the pass '{name}'"
        if module is not None:
            files[BEFORE], files["original.sh"] = print_module(module), _script(command)
            level = f"-{failure.level.name}"
            command = shlex.join(["adsil-opt", BEFORE, level, "--only", "-p", _spelling(pass_)])
    files["reproduce.sh"] = _script(command)
    for file, text in files.items():
        errors = "surrogateescape" if file.endswith(".sh") else "backslashreplace"
        (folder / file).write_text(text, encoding="utf-8", errors=errors)
    print(f"adsil: internal error{where}: {type(error).__name__}: {error}", file=sys.stderr)
    print(f"note: this is a bug in adsil; {folder} holds a reproducer", file=sys.stderr)


def _script(command: str) -> str:
    return f"# adsil {__version__}. Run this in its folder.\n{command}\n"


def _isolate(failure: Failure) -> tuple[str, Module | None, Pass]:
    """The name of the pass or stage at fault, and a module and a pass that fail together."""
    whole, level = failure.passes[failure.position], failure.level
    try:
        start = failure.module_before()
    except Exception:  # the report must not be lost to a second bug
        start = None
    if start is None or len(whole.stages()) < 2:
        return whole.name, start, whole
    from adsil.passes.registry import find_pass

    previous = start
    for name, prefix in whole.stages():
        if (result := _outcome(start, prefix, level)) is None:
            alone = find_pass(name)()
            is_enough = _outcome(previous, alone, level) is None
            return (name, previous, alone) if is_enough else (name, start, prefix)
        previous = result
    return whole.name, start, whole


def _outcome(module: Module, pass_: Pass, level: Level) -> Module | None:
    """What the pass makes of a copy of the module, or None if it fails."""
    trial = clone_module(module)
    try:
        run_passes(trial, [pass_], level, [VerifyEach()])
    except Exception:
        return None
    return trial


def _spelling(pass_: Pass) -> str:
    """The pass as `-p` reads it."""
    settings = []
    for option in dataclasses.fields(pass_):
        value = getattr(pass_, option.name)
        if option.compare and value != option.default:
            parts = value if isinstance(value, tuple) else [value]
            text = ",".join(map(_option_text, parts))
            settings.append(f"{option.name.replace('_', '-')}={text}")
    return f"{pass_.name}{{{' '.join(settings)}}}" if settings else pass_.name


def _option_text(value: object) -> str:
    if isinstance(value, Pass):
        return value.name
    return str(value).lower() if isinstance(value, bool) else str(value)
