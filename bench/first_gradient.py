"""Times each model's first gradient, from nothing and from the cache, and then a warm one.

A model is a file that defines `f` and `args()`. The first times include importing adsil.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ENVIRONMENT

MODELS = Path(__file__).parents[1] / "test" / "models"
CACHED_RUNS = 3
WARM_S = 0.3


def fastest(function, make_arguments):
    """Each call gets arguments of its own, since a model may change them."""
    times, end = [], time.perf_counter() + WARM_S
    while len(times) < 3 or time.perf_counter() < end:
        arguments = make_arguments()
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def measure(file, warm):
    """Runs in a process of its own."""
    spec = importlib.util.spec_from_file_location(file.stem, file)
    model = sys.modules[file.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(model)
    arguments = model.args()
    start = time.perf_counter()
    gradient = importlib.import_module("adsil").value_and_grad(model.f)
    gradient(*arguments)
    times = [time.perf_counter() - start]
    return [*times, fastest(gradient, model.args), fastest(model.f, model.args)] if warm else times


def row(file):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ENVIRONMENT | {"ADSIL_CACHE_DIR": cache}

        def run(mode):
            command = [sys.executable, __file__, "--measure", mode, file]
            return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])

        first, warm, python = run("warm")
        cached = min(run("first")[0] for _ in range(CACHED_RUNS))
    return f"{first:9.2f}{cached:10.3f}{1e3 * warm:10.3f}{1e3 * python:11.3f}{python / warm:9.1f}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[MODELS], help="files or folders")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.paths[0], options.measure == "warm")))
        return
    print("Warm is adsil's value and gradient; Python is the plain function's value alone.")
    print(
        f"{'model':18}{'first s':>9}{'cached s':>10}{'warm ms':>10}{'Python ms':>11}{'faster':>10}"
    )
    for path in options.paths:
        for file in sorted(path.glob("*.py")) if path.is_dir() else [path]:
            if "\ndef args(" in file.read_text(encoding="utf-8"):
                print(f"{file.stem:18}{row(file)}", flush=True)


if __name__ == "__main__":
    main()
