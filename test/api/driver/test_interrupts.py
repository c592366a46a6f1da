"""Ctrl-C during a first call leaves nothing behind that breaks the next."""

import subprocess
import sys

SCRIPT = """
import gc, sys, numpy as np, adsil

def f(x):
    return np.sum(x @ x + np.abs(x))

REGISTERING = ("ops.arithmetic", "core.refusals", "numpy.ufuncs", "frontend.arrays", "records")
seen = set()

def trace(frame, event, _):
    "Interrupts once as each of these modules ends, and as each library is linked."
    name, module = frame.f_code.co_name, frame.f_globals.get("__name__") or ""
    if name == "link" or (name == "<module>" and module.endswith(REGISTERING)):
        place = module, frame.f_back.f_locals.get("part")
        if event == "return" and place not in seen:
            seen.add(place)
            raise KeyboardInterrupt
        return trace

while True:
    sys.settrace(trace)
    try:
        gradient = adsil.grad(f)(np.full((1, 1), 3.0))
        break
    except KeyboardInterrupt:
        pass
print(gradient.item(), len(seen) >= 8, gc.isenabled())
"""


def test_a_call_works_after_interrupts(tmp_path, monkeypatch):
    (script := tmp_path / "interrupted.py").write_text(SCRIPT)
    monkeypatch.setenv("ADSIL_CACHE_DIR", str(tmp_path / "cache"))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert done.stdout == "7.0 True True\n", done.stderr
