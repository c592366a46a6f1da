"""How much slower a gradient runs at -Og, with all its variables, than at -O2.

python bench/debug_speed.py [--steps 1000000]
"""

import argparse
import tempfile
import time
import timeit
from pathlib import Path

from adsil.backend.compiler import Entry, Options, compile_module
from adsil.passes.base import Level
from adsil.runtime.native import load
from adsil.tools.debuggee import gradient_of
from adsil.tools.loading import load_program

HERE = Path(__file__).resolve().parent
TARGET = 3.0

ORBIT = """\
import math


def pull(x, y, mass):
    distance = math.sqrt(x * x + y * y)
    strength = -mass / (distance * distance * distance)
    return strength * x, strength * y


def f(mass, dt, steps):
    x, y, vx, vy = 1.0, 0.0, 0.0, 1.0
    for _ in range(steps):
        ax, ay = pull(x, y, mass)
        if x > 0.0:
            ax -= 0.01 * vx
        vx, vy = vx + dt * ax, vy + dt * ay
        x, y = x + dt * vx, y + dt * vy
    return x
"""


def seconds(file, arguments, level):
    """-O2 is the fast variant, with no debug information."""
    call, gradient = gradient_of(load_program(str(file), arguments), level, None)
    is_fast = level is Level.O2
    options = Options(level.value, debug=not is_fast, fast=is_fast)
    run = load(compile_module(call.module, [Entry(gradient.name)], options)).function(gradient.name)
    return min(
        timeit.repeat(lambda: run(*call.arguments), number=1, repeat=15, timer=time.process_time)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=10**6)
    steps = str(parser.parse_args().steps)
    print("| Model | -O2, ns a step | -Og | -O0 | -Og / -O2 |\n|---|--:|--:|--:|--:|")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        orbit = Path(folder, "orbit.py")
        orbit.write_text(ORBIT)
        for file in (HERE / "oscillator.sil", orbit):
            levels = Level.O2, Level.Og, Level.O0
            times = [seconds(file, ["0.9", "1e-5", steps], level) for level in levels]
            ratios.append(times[1] / times[0])
            cells = [
                file.name,
                *(f"{1e9 * t / int(steps):.1f}" for t in times),
                f"{ratios[-1]:.2f}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
