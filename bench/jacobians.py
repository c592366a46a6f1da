"""Times Jacobians and a Hessian of a time-stepping model in adsil, JAX and CasADi.

The model is Lorenz's ring of 1996, stepped by Euler's method. Each system is given its best mode:
forward or reverse, and for CasADi scalar or matrix expressions. The answers are compared.
"""

import argparse
import functools
import importlib
import pickle
import signal
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from harness import installed, run_alone

STEP = 0.01
STEPS = 100
LIMIT_S = 300
SYSTEMS = {"adsil": ("jacfwd", "jacrev"), "jax": ("jacfwd", "jacrev"), "casadi": ("SX", "MX")}
START = 8 + np.sin(np.arange(10.0))


def advance(u, forcing, roll=np.roll):
    return u + STEP * ((roll(u, -1) - roll(u, 2)) * roll(u, 1) - u + forcing)


def final_state(u):
    for _ in range(STEPS):
        u = advance(u, 8.0)
    return u


def trajectory(u):
    states = np.empty((STEPS, len(u)))
    for k in range(STEPS):
        u = advance(u, 8.0)
        states[k] = u
    return states


def controlled(forcing):
    u = START
    for row in forcing:
        u = advance(u, row)
    return u


def energy(u):
    return np.sum(final_state(u) ** 2)


RING = 8 + np.sin(np.arange(100.0))
CASES = {  # outputs x inputs
    "100x100": (final_state, RING),
    "1000x10": (trajectory, START),
    "10x1000": (controlled, 8 + np.cos(np.arange(1000.0)).reshape(STEPS, 10)),
    "Hessian": (energy, RING),
}


def bind_adsil(case, mode):
    import adsil

    f, x = CASES[case]
    return functools.partial(getattr(adsil, "hessian" if case == "Hessian" else mode)(f), x)


def bind_jax(case, mode):
    import jax

    def scan(u, forcing):
        return jax.lax.scan(lambda u, f: (advance(u, f, jax.numpy.roll),) * 2, u, forcing)

    steady = np.full(STEPS, 8.0)
    f = {
        "100x100": lambda u: scan(u, steady)[0],
        "1000x10": lambda u: scan(u, steady)[1],
        "10x1000": lambda forcing: scan(START, forcing)[0],
        "Hessian": jax.grad(lambda u: (scan(u, steady)[0] ** 2).sum()),
    }[case]
    compiled, x = jax.jit(getattr(jax, mode)(f)), jax.device_put(CASES[case][1])
    return lambda: compiled(x).block_until_ready()


def bind_casadi(case, mode):
    """Through a buffer, which spares CasADi from converting to and from NumPy."""
    import casadi

    def roll(u, by):
        return casadi.vertcat(u[-by:], u[:-by])

    given = CASES[case][1].ravel()
    x = getattr(casadi, mode).sym("x", given.size)
    states = [casadi.DM(START) if case == "10x1000" else x]
    for k in range(STEPS):
        forcing = x[10 * k : 10 * k + 10] if case == "10x1000" else 8.0
        states.append(advance(states[-1], forcing, roll))
    if case == "Hessian":
        matrix = casadi.hessian(casadi.sumsqr(states[-1]), x)[0]
    else:
        matrix = casadi.jacobian(casadi.vertcat(*states[1 if case == "1000x10" else -1 :]), x)
    buffer, evaluate = casadi.Function("f", [x], [casadi.densify(matrix)]).buffer()
    answer = np.empty(matrix.shape[::-1])
    buffer.set_arg(0, memoryview(given))
    buffer.set_res(0, memoryview(answer))

    def call(keep=(buffer, given)):
        evaluate()
        return answer.T

    return call


def bind_products(case, mode):
    import adsil

    gradient, direction = adsil.grad(energy), np.cos(RING)
    product = adsil.jit(lambda u, v: adsil.jvp(gradient, (u,), (v,))[1])
    return (lambda: product(RING, direction)) if mode == "product" else lambda: gradient(RING)


def measure(system, case, mode):
    """Runs in a process of its own. Gives the first time, the warm time and the answer."""
    signal.alarm(LIMIT_S)
    importlib.import_module("adsil" if system == "products" else system)
    start = time.perf_counter()
    call = globals()[f"bind_{system}"](case, mode)
    answer = np.array(call()).ravel()
    first = time.perf_counter() - start
    times, end = [], time.perf_counter() + 1
    while len(times) < 5 or time.perf_counter() < end:
        times.append(timeit.timeit(call, number=1))
    return first, min(times), answer


def run(system, case, mode):
    with tempfile.NamedTemporaryFile() as file:
        run_alone(__file__, "--measure", system, case, mode, file.name)
        return pickle.loads(Path(file.name).read_bytes())


def compare(case, systems):
    """Print one row. Gives whether all answers agree."""
    cells, warm, answers = [], {}, []
    for system in systems:
        modes = SYSTEMS[system][: 1 if (system, case) == ("adsil", "Hessian") else 2]
        results = {mode: run(system, case, mode) for mode in modes}
        mode, (first, warm[system], _) = min(results.items(), key=lambda item: item[1][1])
        answers += [answer for _, _, answer in results.values()]
        cells.append(f"{1e3 * warm[system]:10.3f} ({first:5.2f}) {mode:7}")
    ratio = warm["adsil"] / min([warm[peer] for peer in systems[1:]], default=np.nan)
    tolerance = 1e-9 * np.abs(answers[0]).max()
    agree = all(np.allclose(answer, answers[0], 0, tolerance) for answer in answers)
    print(f"{case:9}{''.join(cells)}{ratio:6.2f}{'' if agree else '  DISAGREE'}", flush=True)
    return agree


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true", help="time adsil alone")
    parser.add_argument("--measure", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        *job, file = options.measure
        Path(file).write_bytes(pickle.dumps(measure(*job)))
        return 0
    systems = ["adsil"] if options.no_peers else [s for s in SYSTEMS if installed(s)]
    print("Warm ms (first call s) and mode. The ratio is adsil's time over the faster peer's.")
    print(" " * 9 + "".join(f"{system:>10}".ljust(26) for system in systems) + " ratio")
    agree = [compare(case, systems) for case in CASES]
    gradient, product = (run("products", "", mode)[1] for mode in ("gradient", "product"))
    print(f"Hessian-vector product: {1e3 * product:.3f} ms, {product / gradient:.2f} gradients")
    return int(not all(agree))


if __name__ == "__main__":
    sys.exit(main())
