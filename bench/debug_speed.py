"""How much slower a gradient runs at -Og, with all its variables, than at -O2.

python bench/debug_speed.py [--steps 1000000]
"""

import argparse
import time
from pathlib import Path

from adsil.passes.base import Level
from adsil.tools.debuggee import compiled, gradient_of
from adsil.tools.program import load_program

HERE = Path(__file__).resolve().parent
TARGET = 3.0


def seconds(target, arguments, level):
    call, gradient = gradient_of(load_program(str(HERE / target), arguments), level, None)
    run = compiled(call, gradient, level, debug=level is not Level.O2)
    times = []
    for _ in range(15):
        start = time.process_time()
        run(*call.arguments)
        times.append(time.process_time() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=10**6)
    steps = str(parser.parse_args().steps)
    models = {"oscillator.sil": ["0.5", "1e-5", steps]}
    print("| Model | -O2, ns a step | -Og | -O0 | -Og / -O2 |\n|---|--:|--:|--:|--:|")
    ratios = []
    for target, arguments in models.items():
        times = [seconds(target, arguments, level) for level in (Level.O2, Level.Og, Level.O0)]
        ratios.append(times[1] / times[0])
        cells = [target, *(f"{1e9 * t / int(steps):.1f}" for t in times), f"{ratios[-1]:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
