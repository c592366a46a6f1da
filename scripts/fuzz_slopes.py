#!/usr/bin/env python3
"""Differentiate smooth functions that are written with kinks, shortcuts and solvers.

Each is evaluated where those are special, and each slope is counted as right, refused or wrong.
A seed chooses the function, its points and the transform.

    scripts/fuzz_slopes.py 200
    scripts/fuzz_slopes.py 200 --spellings
    scripts/fuzz_slopes.py 1 --first 4711
"""

import argparse
import runpy
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))

from support import random_slopes, random_spellings


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("count", type=int, help="how many functions")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--mode", choices=random_slopes.MODES, help="by default, each in turn")
    parser.add_argument("--spellings", action="store_true", help="one idea in many spellings")
    options = parser.parse_args()
    counts, modes = Counter(right=0, refused=0, wrong=0), list(random_slopes.MODES)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.first + options.count):
            mode = modes[seed % len(modes)]
            if options.spellings:
                program = random_spellings.generate(seed)
            else:
                program = random_slopes.generate(seed, 1 + seed % 2)
            file = Path(folder, f"disguised_{seed}.py")
            file.write_text(program.source)
            f, mode = runpy.run_path(str(file))["f"], options.mode or mode
            for verdict, evidence in random_slopes.verdicts(program, f, mode):
                counts[verdict] += 1
                if verdict != "right":
                    print(
                        f"seed {seed}, {mode}, {verdict}: {program.expression}\n{evidence}",
                        flush=True,
                    )
            if (seed + 1 - options.first) % 10 == 0 or seed + 1 == options.first + options.count:
                print(", ".join(f"{n} {verdict}" for verdict, n in counts.items()), flush=True)
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
