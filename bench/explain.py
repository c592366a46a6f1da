"""How long `adsil.explain` takes beside the gradient itself, on the workloads of compare.py.

With clean inputs it only takes the gradient. With a NaN in one it also runs the code that logs.
"""

import time
import timeit
from functools import partial

import numpy as np
import workloads

import adsil


def milliseconds(function, args):
    """The first call's, and the least of those that follow."""
    first, *others = timeit.repeat(partial(function, *args), timer=time.process_time, number=1)
    return 1e3 * first, 1e3 * min(others)


def main():
    print("| Workload | Gradient, ms | `explain` | With a NaN | The first such, s |")
    print("|---|--:|--:|--:|--:|")
    for name, make in workloads.INPUTS.items():
        if name != "tiny":
            function, spoilt = getattr(workloads, name), make()
            spoilt[0].flat[spoilt[0].size // 2] = np.nan
            _, plain = milliseconds(adsil.grad(function), make())
            _, clean = milliseconds(explain := adsil.explain(function), make())
            first, faulty = milliseconds(explain, spoilt)
            cells = f"{plain:.3g} | {clean:.3g} | {faulty:.0f} | {first / 1e3:.1f}"
            print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
