"""Runs the cases' gradients in gdb, in lldb or as `adsil frames` does, and notes every stop."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from support.truth.compare import Tally, compare

from adsil.backend.compiler import Entry, Options, compile_module
from adsil.backend.interpreter import interpret
from adsil.debug import debuggers
from adsil.debug.frames import StopObserver, lines_by_file

VIEWERS = ("frames", "gdb", "lldb")
HERE = Path(__file__).parent


def examine(cases, level, viewer, stepping=False):
    """Stop at a breakpoint on every line or, with `stepping`, wherever `step` lands."""
    gradients = [case.gradient(level) for case in cases]
    if viewer == "frames":
        seen = [_interpret(call, function) for call, function in gradients]
    else:
        seen = _debug(gradients, level, viewer, stepping)
    tally = Tally()
    for case, stops in zip(cases, seen, strict=True):
        tally.add(compare(case, stops, exact=level != "2"))
    return tally


def _interpret(call, function):
    seen = []

    def note(stop):
        variables = {variable.name: value for variable, value in stop.variables.items()}
        seen.append((stop.location.scope.frame.name, stop.location.line, variables))

    interpret(call.module, function.name, call.arguments, observer=StopObserver(bool, note))
    return seen


def _debug(gradients, level, debugger, stepping):
    runs, places = [], []
    for call, function in gradients:
        artifact = compile_module(call.module, [Entry(function.name)], Options(level, debug=True))
        runs.append((artifact.to_bytes(), function.name, call.arguments))
        lines = lines_by_file(call.module)
        places.append([f"{file}:{line}" for file in lines for line in lines[file]])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "runs").write_bytes(pickle.dumps(runs))
        (folder / "plan").write_text(json.dumps({"places": places, "stepping": stepping}))
        probe = HERE / f"probe_{debugger}.py"
        load = (
            ["-batch", "-x", probe]
            if debugger == "gdb"
            else ["-b", "-o", f"command script import '{probe}'"]
        )
        words = debuggers.command_line(debugger, load, [sys.executable, HERE / "inferior.py"])
        done = subprocess.run(
            [debuggers.find(debugger), *words],
            env=os.environ | {"TRUTH_FOLDER": name},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60 + 30 * len(runs),
        )
        assert (folder / "seen").exists(), done.stdout[-2000:] + done.stderr[-2000:]
        seen = json.loads((folder / "seen").read_text())
    return [
        [(f, line, {k: _read(text) for k, text in texts.items()}) for f, line, texts in stops]
        for stops in seen
    ]


def _read(text):
    if text == "<optimized out>":
        return None
    return json.loads(text.replace("nan", "NaN").replace("inf", "Infinity"))
