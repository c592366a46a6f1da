"""The memory and time of elementwise work and sums, as the input grows tenfold and tenfold again.

NumPy's `2 * x` is timed too: where the input outgrows a cache, any code slows down with it.
"""

import argparse
import json
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from compare import warm_time
from harness import run_alone
from workloads import logsumexp, rosenbrock

SIZES = (10**5, 10**6, 10**7)
STEEPEST = 12.0
MOST_ARRAYS = 1.25  # beyond the gradient itself; the allocator rounds sizes up


def waves(x):
    """Three dear functions, under a root that keeps the seed unknown until the sum is complete."""
    return np.sqrt(np.sum(np.sin(x) ** 2 * np.exp(x) / (1.0 + x * x)))


MODELS = {model.__name__: model for model in (rosenbrock, logsumexp, waves)}


def measure(name, size):
    """Runs in a process of its own. Gives seconds, and the bytes that compiled code took."""
    import adsil
    from adsil.runtime.native import bytes_in_use

    x = np.linspace(-1.0, 1.0, size)
    if name not in MODELS:
        return warm_time(partial(np.multiply, 2.0, x, out=np.empty(size))), 0
    gradient = adsil.value_and_grad(MODELS[name])
    gradient(x[:10])
    before = bytes_in_use()
    seconds = warm_time(lambda: gradient(x))
    return seconds, bytes_in_use() - before


def run(name, size):
    with tempfile.NamedTemporaryFile() as out:
        run_alone(__file__, "--measure", name, size, out.name)
        return json.load(out)


def growth(numbers):
    return [later / earlier for earlier, later in pairwise(numbers)]


def listed(numbers):
    return ", ".join(f"{number:.1f}" for number in numbers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    if job := parser.parse_args().measure:
        Path(job[2]).write_text(json.dumps(measure(job[0], int(job[1]))))
        return 0
    sizes = ", ".join(f"{size:,}" for size in SIZES)
    print(f"| Model | ms at {sizes} | Growth of time | Of memory | Arrays beyond the gradient |")
    print("|---|--:|--:|--:|--:|")
    missed = False
    for name in [*MODELS, "NumPy's 2 * x"]:
        seconds, memory = zip(*(run(name, size) for size in SIZES), strict=True)
        cells = [name, ", ".join(f"{1e3 * each:.3g}" for each in seconds), listed(growth(seconds))]
        if name in MODELS:
            arrays = memory[-1] / (8 * SIZES[-1]) - 1
            cells += [listed(growth(memory)), f"{arrays:.2f}"]
            missed |= arrays > MOST_ARRAYS or max(growth(seconds) + growth(memory)) > STEEPEST
        print(f"| {' | '.join(cells)} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
