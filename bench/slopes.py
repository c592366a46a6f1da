"""Times what the function's own slope costs, as a multiple of a gradient that needs no care.

That is the same call with its tests behind `stop_gradient`, which are then not watched.
"""

import math
import os
import time
import timeit
from functools import partial

from harness import ENVIRONMENT

SIZES = (4, 40_000)
BATCH_S, ROUNDS = 0.002, 20


def store(x, test):
    """A reservoir, which is empty after each dry day."""
    level = total = 0.0
    for rain in x:
        level += rain
        level = level - 1.0 if test(level) > 1.0 else 0.0
        flow = 0.1 * level * math.sqrt(level) if test(level) > 0.0 else 0.0
        level, total = level - flow, total + flow
    return total


def logistic(x, test):
    """The stable logistic loss, whose two kinks cancel."""
    total = 0.0
    for z in x:
        total += (z if test(z) > 0.0 else 0.0) + math.log1p(math.exp(z if test(z) < 0.0 else -z))
    return total


def cube_roots(x, test):
    total = 0.0
    for cube in x:
        low, high = 0.0, 10.0
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (middle, high) if middle**3 < test(cube) else (low, middle)
        total += low * cube
    return total


def annuities(x, test):
    total = 0.0
    for rate in x:
        total += 10.0 if test(rate) == 0.0 else -math.expm1(-10.0 * math.log1p(rate)) / rate
    return total


# Each function, and the numbers that its argument holds.
CASES = {
    "nothing met": (logistic, [0.5, -0.3]),
    "a recurring tie": (store, [0.2, 0.3, 1.7, 0.1]),
    "a bisection": (cube_roots, [2.0, 3.0]),
    "a tie": (logistic, [0.0, -0.3]),
    "a limit": (annuities, [0.0, 0.05]),
}


def fastest(calls):
    """Seconds for each. They take turns, since a core's speed drifts."""
    timers = []
    for call in calls:
        call()
        timer = timeit.Timer(call, timer=time.process_time)
        timers.append((timer, math.ceil(BATCH_S / timer.timeit(1))))
    rounds = [[timer.timeit(count) / count for timer, count in timers] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main():
    os.environ |= ENVIRONMENT
    import numpy as np

    import adsil

    print("Microseconds for a gradient, and how many unwatched ones that is.")
    print(f"{'the call meets':18}" + "".join(f"{f'{size:,} inputs':>20}" for size in SIZES))
    for name, (function, numbers) in CASES.items():
        gradients = [
            adsil.grad(partial(function, test=test)) for test in (lambda x: x, adsil.stop_gradient)
        ]
        line = f"{name:18}"
        for size in SIZES:
            x = np.random.RandomState(0).permutation(np.resize(numbers, size))
            watched, plain = fastest([partial(gradient, x) for gradient in gradients])
            line += f"{watched * 1e6:12.1f}{watched / plain:7.2f}x"
        print(line, flush=True)


if __name__ == "__main__":
    main()
