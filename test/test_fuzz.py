"""scripts/fuzz.py notices each kind of fault, and carries on after it."""

import importlib.util
import os
import signal
from pathlib import Path
from types import SimpleNamespace

from support import agreement, random_python


def test_faults_get_their_verdicts(monkeypatch):
    path = Path(__file__).parents[1] / "scripts" / "fuzz.py"
    spec = importlib.util.spec_from_file_location("fuzz", path)
    fuzz = importlib.util.module_from_spec(spec)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    spec.loader.exec_module(fuzz)
    check_python = agreement.check_python

    def check(sample, fault):
        if fault == "CRASH":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "HANG":
            signal.setitimer(signal.ITIMER_PROF, 0.01)
            while True:
                pass
        if fault == "TRACEBACK":
            raise KeyError
        sample.slope += 1e-4 * (fault == "WRONG")
        check_python(sample, agreement.MODES[0])

    monkeypatch.setattr(agreement, "check_python", check)
    text = "def f(x, y, a, c, m, n):\n    return x * a[0]\n"
    monkeypatch.setattr(fuzz, "make", lambda kind, seed: random_python.Sample(text, seed))
    faults = ["CRASH", "HANG", "TRACEBACK", "WRONG", "agreed"]
    jobs = [("python", 0, fault) for fault in faults]
    found = fuzz.verdicts(jobs, SimpleNamespace(jobs=1, shrink=False))
    assert [verdict for _, verdict, _ in found] == faults
