"""Check adsil against an independent derivative on as many random programs as you like."""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))

from support.agreement import MODES, check_gradient, check_names
from support.random_sil import generate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--size", type=int, default=6, help="statements at the top level")
    parser.add_argument("--modes", default=",".join([*MODES, "names"]), help="default: %(default)s")
    options = parser.parse_args()
    failures, folder = 0, None
    for seed in range(options.first, options.first + options.count):
        sample = generate(seed, options.size)
        for mode in options.modes.split(","):
            try:
                check_names(sample) if mode == "names" else check_gradient(sample, mode)
            except Exception:
                failures += 1
                folder = folder or Path(tempfile.mkdtemp(prefix="adsil-fuzz-"))
                path = folder / f"{seed}-{mode}.sil"
                path.write_text(sample.crowded_text() if mode == "names" else sample.text)
                print(f"seed {seed}, {mode}: {path} on {sample.arguments()}")
                print(traceback.format_exc(limit=-2), flush=True)
                break
    print(f"{options.count - failures} of {options.count} programs agree")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
