"""The speed-up of gradients on all cores, beside that of C with OpenMP on as many threads.

The four timings of a workload take turns in one process, and each is the best of all its rounds.
"""

import ctypes
import math
import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from native import GCC_FLAGS
from workloads import rosenbrock

import adsil

STEPS = 20
ROUNDS = 25
TARGET = 0.85


def waves(x):
    return np.sum(np.tanh(x) * np.exp(-x * x))


def logistic(weights, rows):
    total = 0.0
    for i in range(len(rows)):
        total += math.log1p(math.exp(np.sum(weights * rows[i])))
    return total


def kernel(x):
    return np.sum(np.exp(-((x[:, None] - x) ** 2)))


def heat(start):
    u = start.copy()
    for _ in range(STEPS):
        u[1:-1, 1:-1] += 0.2 * (
            u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * u[1:-1, 1:-1]
        )
    return 0.5 * np.sum(u * u)


def normal(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape)


WORKLOADS = {
    waves: (normal(1_000_000),),
    rosenbrock: (normal(1_000_000),),
    logistic: (0.1 * normal(20), normal(100_000, 20)),
    kernel: (normal(1500),),
    heat: (np.pad(normal(598, 598), 1),),
}


def compile_c():
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/threads.so"
        flags = [*GCC_FLAGS, "-fopenmp", "-fPIC", f"-DSTEPS={STEPS}"]
        subprocess.run(["gcc", *flags, "-c", source, "-o", f"{library}.o"], check=True)
        subprocess.run(
            ["gcc", "-shared", "-fopenmp", f"{library}.o", "-o", library, "-lm"], check=True
        )
        return ctypes.CDLL(library)


def in_c(function, args, threads):
    function.restype, gradient = ctypes.c_double, np.empty_like(args[0])
    words = [word for array in args for word in (array.ctypes.data, len(array))]
    return function(threads, *map(ctypes.c_long, [gradient.ctypes.data, *words])), gradient


def in_adsil(function, args, threads):
    os.environ["ADSIL_NUM_THREADS"] = str(threads)
    return function(*args)


def require_agreement(ours, theirs):
    inside = (slice(1, -1),) * ours[1].ndim  # the C heat leaves out the border
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-9)
    np.testing.assert_allclose(ours[1][inside], theirs[1][inside], rtol=1e-7, atol=1e-8)


def best_times(calls):
    best = [math.inf] * len(calls)
    for _ in range(ROUNDS):
        for n, call in enumerate(calls):
            time.sleep(0.02)  # until the threads of the last one have stopped spinning
            best[n] = min(best[n], *timeit.repeat(call, number=1, repeat=4))
    return best


def main():
    cores, library, shares = len(os.sched_getaffinity(0)), compile_c(), []
    columns = f"ms on 1, {cores} | Speed-up"
    print(f"| Workload | adsil's {columns} | C's {columns} | Share of C's |")
    print("|---|--:|--:|--:|--:|--:|")
    for model, args in WORKLOADS.items():
        ours = partial(in_adsil, adsil.value_and_grad(model), args)
        theirs = partial(in_c, library[model.__name__], args)
        require_agreement(ours(cores), theirs(cores))
        np.testing.assert_equal(ours(1), ours(cores))
        a, b, c, d = best_times([partial(run, n) for run in (ours, theirs) for n in (1, cores)])
        shares.append(a / b / (c / d))
        cells = (f"{x * 1e3:.2f}, {y * 1e3:.2f} | {x / y:.2f}" for x, y in ((a, b), (c, d)))
        print(f"| {model.__name__} | {' | '.join(cells)} | {shares[-1]:.0%} |", flush=True)
    return int(min(shares) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
