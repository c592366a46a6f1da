"""What a call pays for being debuggable: the cheapest gradient, with its switch and without.

Both run in turns in one process, which is started by itself and then under each debugger with no
breakpoint. Times are relative to the same Python loop in each, since processes differ in speed.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from unittest.mock import patch

import workloads

import adsil
from adsil.api.driver.settings import Settings
from adsil.debug import debuggers

SWITCH_TARGET, DEBUGGER_TARGET = 1.02, 1.10
CALLS, TURNS = 1000, 600


def measure():
    def bare_tiny(x):
        return workloads.tiny(x)

    def tiny(x):
        return workloads.tiny(x)

    bare, switched = adsil.grad(bare_tiny), adsil.grad(tiny)
    with patch.object(Settings, "has_twin", False):
        bare(0.7)
    switched(0.7)
    timers = [timeit.Timer(partial(f, 0.7), timer=time.thread_time) for f in (bare, switched, tiny)]
    turns = [[timer.timeit(CALLS) for timer in timers] for _ in range(TURNS)]
    rows = [(with_ / CALLS, with_ / without, with_ / python) for without, with_, python in turns]
    print("times", *map(statistics.median, zip(*rows, strict=True)), flush=True)


def times_under(debugger):
    words = [sys.executable, __file__, "measure"]
    if debugger:
        options = ["-batch", "-ex", "run"] if debugger == "gdb" else ["-b", "-o", "run"]
        words = [debuggers.find(debugger), *debuggers.command_line(debugger, options, words)]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"ADSIL_CACHE_DIR": cache}
        output = subprocess.run(words, env=environment, capture_output=True, text=True).stdout
    return [float(word) for word in output.partition("times ")[2].split()[:3]]


def main():
    print("| Debugger | A call, ns | Against no switch | Against no debugger |\n|---|--:|--:|--:|")
    rows = {debugger: times_under(debugger) for debugger in (None, *debuggers.DEBUGGERS)}
    slowdowns = []
    for debugger, (seconds, to_bare, to_python) in rows.items():
        slowdowns.append(to_python / rows[None][2])
        cells = f"{1e9 * seconds:.0f} | {to_bare:.3f}"
        print(f"| {debugger or 'none'} | {cells} | {slowdowns[-1]:.3f} |")
    return int(rows[None][1] > SWITCH_TARGET or max(slowdowns) > DEBUGGER_TARGET)


if __name__ == "__main__":
    raise SystemExit(measure() if sys.argv[1:] == ["measure"] else main())
