"""Runs the cases' gradients in gdb, lldb, an editor or `adsil frames`, and notes every stop."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from support.editor import Editor
from support.programs import require_program
from support.truth.compare import Tally, compare
from support.truth.probe import walk
from support.truth.probe_dap import Dap

from adsil.backend.interpreter import interpret
from adsil.debug import debuggers
from adsil.debug.frames import StopObserver

VIEWERS = ("frames", "gdb", "lldb", "dap")
HERE = Path(__file__).parent


def examine(cases, level, viewer, stepping=False):
    """Stop at a breakpoint on every line or, with `stepping`, wherever `step` lands.

    At level "2" a debugger gets the program as it runs by default, and must show everything.
    """
    if viewer == "frames":
        seen = [_interpret(*case.gradient(level)) for case in cases]
    else:
        settings = {} if level == "2" else {"ADSIL_DEBUG": "1", "ADSIL_OPT": level}
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, settings):
            seen = _debug(cases, Path(folder), viewer, stepping)
    tally = Tally()
    for case, stops in zip(cases, seen, strict=True):
        tally.add(compare(case, stops, exact=(level, viewer) != ("2", "frames")))
    return tally


def _interpret(call, function):
    seen = []

    def note(stop):
        variables = {variable.name: value for variable, value in stop.variables.items()}
        seen.append((stop.location.scope.frame.name, stop.location.line, variables))

    interpret(call.module, function.name, call.arguments, observer=StopObserver(bool, note))
    return seen


def _debug(cases, folder, viewer, stepping):
    places = [(case.name, sorted({stop.line for stop in case.stops})) for case in cases]
    plan = {"places": places, "stepping": stepping}
    (folder / "runs").write_bytes(pickle.dumps([case.program for case in cases]))
    program, timeout = [HERE / "inferior.py", folder / "runs"], 300 + 300 * len(cases)
    if viewer == "dap":
        with Editor(*program, timeout=timeout) as editor:
            seen = walk(Dap(editor), plan)
    else:
        (folder / "plan").write_text(json.dumps(plan))
        probe = HERE / f"probe_{viewer}.py"
        load = {
            "gdb": ["-batch", "-x", probe],
            "lldb": ["-b", "-o", f"command script import '{probe}'"],
        }
        words = debuggers.command_line(viewer, load[viewer], [sys.executable, *program])
        done = subprocess.run(
            [require_program(*debuggers.DEBUGGERS[viewer]), *words],
            env=os.environ | {"TRUTH_FOLDER": str(folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert (folder / "seen").exists(), done.stdout[-2000:] + done.stderr[-2000:]
        seen = json.loads((folder / "seen").read_text())
    return [[(f, line, _by_key(pairs)) for f, line, pairs in stops] for stops in seen]


def _by_key(pairs):
    return {key if isinstance(key, str) else (key[0], tuple(key[1])): value for key, value in pairs}
