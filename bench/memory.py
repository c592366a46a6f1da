"""The memory and time of elementwise work and sums, at one size and at ten times that."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from compare import warm_time
from harness import run_alone
from workloads import logsumexp, rosenbrock

SIZE = 10**6
STEEPEST = 12.0
MOST_ARRAYS = 1.1  # beyond the gradient itself; the allocator rounds sizes up


def waves(x):
    """Three dear functions, under a root that keeps the seed unknown until the sum is complete."""
    return np.sqrt(np.sum(np.sin(x) ** 2 * np.exp(x) / (1.0 + x * x)))


MODELS = {model.__name__: model for model in (rosenbrock, logsumexp, waves)}


def measure(name, size):
    """Runs in a process of its own. Gives seconds, and the bytes that compiled code took."""
    import adsil
    from adsil.runtime.native import bytes_in_use

    x, gradient = np.linspace(-1.0, 1.0, size), adsil.value_and_grad(MODELS[name])
    gradient(x[:10])
    before = bytes_in_use()
    seconds = warm_time(lambda: gradient(x))
    return seconds, bytes_in_use() - before


def run(name, size):
    with tempfile.NamedTemporaryFile() as out:
        run_alone(__file__, "--measure", name, size, out.name)
        return json.load(out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    if job := parser.parse_args().measure:
        Path(job[2]).write_text(json.dumps(measure(job[0], int(job[1]))))
        return 0
    print("| Model | Arrays beyond the gradient | ms | Time at 10x | Memory at 10x |")
    print("|---|--:|--:|--:|--:|")
    missed = False
    for name in MODELS:
        (seconds, size), (later, larger) = run(name, SIZE), run(name, 10 * SIZE)
        arrays, growths = size / (8 * SIZE) - 1, (later / seconds, larger / size)
        print(
            f"| {name} | {arrays:.2f} | {1e3 * seconds:.2f} | {growths[0]:.1f} | {growths[1]:.1f} |"
        )
        missed |= arrays > MOST_ARRAYS or max(growths) > STEEPEST
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
