"""What `adsil.collect` costs on models with 10,000 named values.

python bench/collect.py
"""

import os
import sys
import tempfile
import time
import timeit
from pathlib import Path

import adsil

HIERARCHY = """\
import math
from dataclasses import dataclass


@dataclass
class Cell:
    rate: float

    def react(self, x):
        a = self.rate * x
        b = math.sin(a)
        c = a * b + 1.5
        d = 1.0 / (1.0 + c * c)
        e = d - 0.25 * b
        g = e * e + self.rate
        h = math.sqrt(g)
        k = h * d
        return k + 0.1 * x


@dataclass
class Group:
    parts: dict

    def react(self, x):
        for part in self.parts.values():
            x = part.react(x)
        return x


def f(plant, x, steps):
    for _ in range(steps):
        x = plant.react(x)
    return x


def group(depth):
    parts = {f"p{n}": group(depth - 1) if depth else Cell(0.5 + n / 20) for n in range(10)}
    return Group(parts)
"""


def flat_source(count):
    lines = [f"    v{n} = math.sin(v{n - 1}) + 0.{n % 9 + 1}" for n in range(1, count)]
    return "\n".join(["import math", "def f(v0):", *lines, f"    return v{count - 1}", ""])


def seconds(call):
    timer = timeit.Timer(call, timer=time.process_time)
    number = max(timer.autorange()[0] // 10, 1)
    return min(timer.repeat(25, number)) / number


def report(label, f, args, patterns):
    start = time.process_time()
    everything = adsil.collect(f)(*args)[1]
    compiling = time.process_time() - start
    plain, some = adsil.jit(f), adsil.collect(f, *patterns)
    chosen = some(*args)[1]
    assert abs(plain(*args) - some(*args)[0]) < 1e-9
    names, numbers = list(chosen), list(chosen.values())
    alone, collecting, building = map(
        seconds,
        [lambda: plain(*args), lambda: some(*args), lambda: dict(zip(names, numbers, strict=True))],
    )
    added = (collecting - building) / alone - 1
    cells = [label, f"{len(everything):,}", f"{compiling:.1f}", str(len(chosen))]
    cells += [*(f"{1e6 * t:.1f}" for t in (alone, collecting, building)), f"{added:+.0%}"]
    print(f"| {' | '.join(cells)} |", flush=True)
    return compiling <= 5 and added <= 0.1


def main():
    print("| Model | Names | Compile, s | Collected | jit, µs | collect, µs | dict, µs | Added |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ADSIL_CACHE_DIR"] = folder
        Path(folder, "hierarchy.py").write_text(HIERARCHY)
        Path(folder, "flat.py").write_text(flat_source(10_000))
        sys.path.append(folder)
        import flat
        import hierarchy

        met = [
            report("10,000 lines", flat.f, [0.3], ["v??50", "v?50", "v50"]),
            report(
                "1,000 submodels, 100 steps",
                hierarchy.f,
                [hierarchy.group(2), 0.3, 100],
                ["*.p3.react.h"],
            ),
        ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
