"""The long truth test: every value that a debugger shows in a pullback, against an oracle.

python bench/truth.py [--programs 40] [--first 1000] [--levels 0,g,2] [--viewers gdb,lldb,dap]
                      [--languages sil,python] [--step]
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "test"))
from support.truth import VIEWERS, Tally, examine, python_case, sil_case

BATCH = 10  # programs for each start of a debugger
LANGUAGES = {"sil": lambda seed, folder: sil_case(seed, folder, alias=False), "python": python_case}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--programs", type=int, default=40, help="of each language")
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--languages", default=",".join(LANGUAGES))
    parser.add_argument("--levels", default="0,g,2")
    parser.add_argument("--viewers", default=",".join(VIEWERS))
    parser.add_argument("--step", action="store_true", help="step, where the default is to break")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.programs)
    print("| Source | Level | Viewer | Stops | Compared | Wrong | Missing | Available | Refused |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|")
    faults = []
    with tempfile.TemporaryDirectory() as folder:
        for language in options.languages.split(","):
            cases = [LANGUAGES[language](seed, Path(folder)) for seed in seeds]
            for level in options.levels.split(","):
                for viewer in options.viewers.split(","):
                    faults += report(language, cases, level, viewer, options.step)
    print(*faults, sep="\n")
    return int(bool(faults))


def report(language, cases, level, viewer, stepping):
    """Print a row, and give some of its faults."""
    tally = Tally()
    for start in range(0, len(cases), BATCH):
        tally.add(examine(cases[start : start + BATCH], level, viewer, stepping))
    share = tally.compared / max(tally.compared + tally.unavailable, 1)
    counts = tally.stops, tally.compared, len(tally.wrong), tally.unavailable
    cells = [language, f"-O{level}", viewer, *(f"{count:,}" for count in counts), f"{share:.0%}"]
    cells.append(f"{tally.refused:,}")
    print(f"| {' | '.join(cells)} |", flush=True)
    return [f"-O{level} {viewer}: {text}" for text in tally.wrong[:10] + tally.missing[:10]]


if __name__ == "__main__":
    sys.exit(main())
