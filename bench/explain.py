"""How long `adsil.explain` takes beside the gradient itself, on the workloads of compare.py.

The inputs are clean, so that the gradient runs at its fastest. `explain` does the same work with or
without a fault, apart from logging it.
"""

import time
import timeit
from functools import partial

import workloads

import adsil

TARGET = 10.0


def seconds(function, args):
    start = time.process_time()
    function(*args)
    first = time.process_time() - start
    return first, min(
        timeit.repeat(partial(function, *args), timer=time.process_time, number=1, repeat=15)
    )


def main():
    print("| Workload | Gradient, ms | `explain`, ms | Ratio | First `explain`, s |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    for name, make in workloads.INPUTS.items():
        if name != "tiny":
            _, plain = seconds(adsil.grad(getattr(workloads, name)), make())
            first, explained = seconds(adsil.explain(getattr(workloads, name)), make())
            ratios.append(explained / plain)
            cells = f"{1e3 * plain:.3g} | {1e3 * explained:.3g} | {ratios[-1]:.1f} | {first:.1f}"
            print(f"| {name} | {cells} |", flush=True)
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
