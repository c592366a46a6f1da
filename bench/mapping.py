"""Times vmap beside JAX, pmap on one and two workers, and what a collective and a tap cost.

Each figure is the best of several calls, in a process of its own. The answers are compared.
"""

import argparse
import json
import math
import os
import pickle
import shutil
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from harness import ENVIRONMENT, installed

SCENARIOS, STEPS, STEP = 10_000, 1000, 0.01
STIFFNESS = np.linspace(0.5, 2.0, SCENARIOS)
ROUNDS = 5  # of a collective or a tap, to time one
RANKS = 1000


def spring_force(k, x, v, library):
    return -k * x - 0.1 * v - 0.3 * x**3


def pendulum_force(k, x, v, library):
    return -k * library.sin(x) - 0.1 * v


def friction_force(k, x, v, library):
    if library is math:
        return -k * x - (0.2 * v if v > 0 else 0.05 * v * v)
    return -k * x - library.where(v > 0, 0.2 * v, 0.05 * v * v)


FORCES = {"spring": spring_force, "pendulum": pendulum_force, "friction": friction_force}


def model_of(force):
    def model(k):
        x, v = 1.0, 0.0
        for _ in range(STEPS):
            v = v + STEP * force(k, x, v, math)
            x = x + STEP * v
        return x * x + v * v

    return model


def best(call, repeat=7):
    answer = float(np.sum(call()))
    return {"seconds": min(timeit.repeat(call, number=1, repeat=repeat)), "answer": answer}


def time_vmap(name):
    import adsil

    mapped = adsil.vmap(adsil.grad(model_of(FORCES[name])))
    return best(lambda: mapped(STIFFNESS))


def time_jax(name):
    import jax

    def model(k):
        def step(state, _):
            x, v = state
            v = v + STEP * FORCES[name](k, x, v, jax.numpy)
            return (x + STEP * v, v), None

        (x, v), _ = jax.lax.scan(step, (1.0, 0.0), length=STEPS)
        return x * x + v * v

    mapped, stiffness = jax.jit(jax.vmap(jax.grad(model))), jax.device_put(STIFFNESS)
    return best(lambda: mapped(stiffness).block_until_ready())


def time_pmap(backend):
    """A data-parallel gradient: each of two devices has half the scenarios.

    One worker and two take turns in the same processes, since a core's speed drifts.
    """
    import adsil

    scenario = adsil.vmap(adsil.grad(model_of(pendulum_force)))

    def shard(stiffness):
        return adsil.pmean(np.mean(scenario(stiffness)), "shard")

    alone, shared = (adsil.pmap(shard, "shard", backend=name) for name in ("threads", backend))
    halves, rounds = STIFFNESS.reshape(2, -1), []
    shared(halves)
    for _ in range(12):
        os.environ["ADSIL_NUM_THREADS"] = "1"
        one = first_rank_alone(partial(best, partial(alone, halves), repeat=2))
        os.environ["ADSIL_NUM_THREADS"] = "2"
        rounds.append((one, best(lambda: shared(halves), repeat=4)))
    return [min(times, key=lambda best: best["seconds"]) for times in zip(*rounds, strict=True)]


def first_rank_alone(call):
    """The other ranks sleep meanwhile, where MPI would have them spin."""
    if (mpi := sys.modules.get("mpi4py.MPI")) is None:
        return call()
    result = None if mpi.COMM_WORLD.Get_rank() else call()
    request = mpi.COMM_WORLD.Ibarrier()
    while not request.Test():
        time.sleep(0.002)
    return mpi.COMM_WORLD.bcast(result)


def time_psum(backend, size):
    import adsil

    def sums(x, rounds):
        for _ in range(rounds):
            x = adsil.psum(x, "i") * 0.5
        return x[0]

    mapped, x = adsil.pmap(sums, "i", in_axes=(0, None), backend=backend), np.ones((2, int(size)))
    with_sums, without = (best(partial(mapped, x, n), repeat=100)["seconds"] for n in (ROUNDS, 0))
    return {"seconds": (with_sums - without) / ROUNDS}


def time_receiving(size):
    """What one rank does for each other's part of a psum: it unpickles it, and adds it."""
    from adsil.runtime.devices.team import Member

    class Receiver(Member):
        def meet(self, message):
            sent = pickle.dumps((message, RANKS, []))
            return [pickle.loads(sent)[0] for _ in range(RANKS)]

    receiver, part = Receiver(None, range(1), (), 1), np.ones((int(size), 1))
    settings = {"place": "1:1", "axis": 1, "sum": True}
    return {"seconds": best(lambda: receiver.exchange(settings, part), 15)["seconds"] / RANKS}


def time_launch(backend):
    import adsil

    mapped, x = adsil.pmap(lambda x: x + 1, backend=backend), np.ones(2)
    return best(lambda: mapped(x), repeat=200)


def ignore(value, transforms):
    pass


def time_tap():
    import adsil

    def count(x):
        for _ in range(ROUNDS):
            x = adsil.id_tap(ignore, x + 1)
        return x

    compiled = adsil.jit(count)
    return {"seconds": best(lambda: compiled(0.0), repeat=200)["seconds"] / ROUNDS}


def measure(what, *args, threads=1, ranks=0, one_core=False):
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    start = [mpiexec, "-n", str(ranks)] if ranks else []
    core = {max(os.sched_getaffinity(0))}
    done = subprocess.run(
        [*start, sys.executable, __file__, "--only", what, *map(str, args)],
        env=os.environ | ENVIRONMENT | {"ADSIL_NUM_THREADS": str(threads)},
        preexec_fn=(lambda: os.sched_setaffinity(0, core)) if one_core else None,
        stdout=subprocess.PIPE,
        check=True,
        timeout=600,
    )
    return json.loads(done.stdout)


def agree(first, second):
    if not math.isclose(first["answer"], second["answer"], rel_tol=1e-9):
        sys.exit(f"the answers differ: {first['answer']} and {second['answer']}")


def report_vmap():
    print(f"vmap(grad(f)), {SCENARIOS:,} scenarios of {STEPS:,} steps, on one core")
    for name in FORCES:
        ours = measure("vmap", name, one_core=True)
        line = f"  {name:<10} adsil {ours['seconds'] * 1e3:7.1f} ms"
        if installed("jax"):
            agree(ours, theirs := measure("jax", name, one_core=True))
            ratio = theirs["seconds"] / ours["seconds"]
            line += f"   JAX {theirs['seconds'] * 1e3:7.1f} ms   {ratio:.1f}x ours"
        print(line, flush=True)


def teams():
    return {"threads": "threads"} | ({"mpi": "ranks"} if installed("mpi4py") else {})


def report_pmap():
    print("pmap of the pendulum's gradient, with a pmean")
    for backend, workers in teams().items():
        one, two = measure("pmap", backend, **{workers: 2})
        agree(one, two)
        times = f"1: {one['seconds'] * 1e3:6.1f} ms   2: {two['seconds'] * 1e3:6.1f} ms"
        print(f"  {workers:<10} {times}   {one['seconds'] / two['seconds']:.2f}x", flush=True)


def report_costs():
    print("Costs on two workers, in microseconds")
    for backend, workers in teams().items():
        launch = measure("launch", backend, **{workers: 2})["seconds"] * 1e6
        sums = (
            f"of {size:,}: {measure('psum', backend, size, **{workers: 2})['seconds'] * 1e6:.0f}"
            for size in (1, 1000)
        )
        print(f"  {workers:<10} launch: {launch:.0f}   psum {'   '.join(sums)}", flush=True)
    parts = (f"of {n:,}: {measure('receiving', n)['seconds'] * 1e6:.1f}" for n in (1, 1000))
    print(f"  receiving and adding one rank's part {'   '.join(parts)}")
    print(f"  a tap of one float: {measure('tap')['seconds'] * 1e6:.0f}")


REPORTS = {"vmap": report_vmap, "pmap": report_pmap, "costs": report_costs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(REPORTS)}")
    parser.add_argument("--only", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        figures = globals()[f"time_{options.only[0]}"](*options.only[1:])
        mpi = sys.modules.get("mpi4py.MPI")
        if mpi is None or mpi.COMM_WORLD.Get_rank() == 0:
            print(json.dumps(figures))
        return
    if unknown := set(options.parts) - REPORTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in options.parts or REPORTS:
        REPORTS[part]()


if __name__ == "__main__":
    main()
