"""Gradients of long simulations: peak memory, and time a step against a run that fits the tape."""

import argparse
import json
import math
import resource
import subprocess
import sys
import time

import numpy as np

import adsil

DT = 1e-6


def scalars(k, steps):
    x, v = 1.0, 0.0
    for _ in range(steps):
        v += DT * (k * (1.0 - x * x) * v - x)
        x += DT * v
    return x


def in_place(k, steps):
    u = np.array([1.0, 0.0, 0.5])
    for _ in range(steps):
        u[1] += DT * (k * (1.0 - u[0] * u[0]) * u[1] - u[0] * u[2])
        u[0] += DT * u[1]
    return u[0]


def rebinding(k, steps):
    u = np.linspace(0.1, 1.0, 8)
    for _ in range(steps):
        u = u - DT * k * u * u
    return np.sum(u)


def two_buffers(k, steps):
    u, w = np.linspace(0.1, 1.0, 8), np.zeros(8)
    for _ in range(steps):
        for i in range(1, len(u)):
            w[i] = u[i] - DT * k * u[i] * (u[i] - u[i - 1])
        u, w = w, u
    return np.sum(u)


def sampled(k, steps):
    angle, speed, history = 1.0, 0.0, []
    for step in range(steps):
        speed -= DT * k * math.sin(angle)
        angle += DT * speed
        if step % 1000 == 0:
            history.append(angle)
    return sum(a * a for a in history)


def until_done(k, steps):
    u = np.array([1.0, 0.0])
    while True:
        u[0] -= DT * k * u[0] * u[0]
        u[1] += 1.0
        if u[1] >= steps:
            return u[0]


def scenarios(k, steps):
    total = 0.0
    for start in np.linspace(1.0, 2.0, 2 + steps % 2):
        x = start
        for _ in range(steps // 2):
            x -= DT * k * x * x
        total += x
    return total


def oscillator(p, steps):
    x, v = 1.0, 0.0
    for _ in range(steps):
        v += DT * (p[0] * (1.0 - x * x) * v - p[1] * x)
        x += DT * v
    return x


def heat(k, steps):
    u = np.linspace(0.0, 1.0, 10) ** 2
    for _ in range(steps):
        u[1:-1] += DT * (k + u[1:-1] ** 2) * (u[:-2] - 2.0 * u[1:-1] + u[2:])
    return u[2:5]


class Mass:
    def __init__(self, x):
        self.x, self.v = x, 0.0


def move(masses, k, steps):
    for _ in range(steps):
        for mass in masses:
            mass.v -= DT * k * mass.x
            mass.x += DT * mass.v
    return sum(mass.x for mass in masses)


def objects(k, steps):
    return move([Mass(0.1 * n) for n in range(20)], k, steps)


def on_the_heap(k, steps):
    return move([Mass(0.1 * n) for n in range(20 + steps % 2)], k, steps)


def first_slope(k, steps):
    return adsil.grad(oscillator)(np.array([k, 1.0]), steps)[0]


def by(transform):
    return lambda k, steps: transform(np.array([k, 1.0]), steps)[0, 0]


def by_vjp(k, steps):
    return adsil.vjp(lambda k: scalars(k, steps), k)[1](1.0)[0]


def by_vmap(k, steps):
    return adsil.vmap(adsil.grad(scalars), in_axes=(0, None))(np.full(8, k), steps)[0]


def by_jvp(k, steps):
    return adsil.jvp(adsil.grad(scalars), (k, steps), (1.0, None))[1]


MODELS = (scalars, in_place, rebinding, two_buffers, sampled, until_done, scenarios)
# A function, its derivative by some transform, and by how much to shorten its runs.
CASES = {
    **{model.__name__: (model, adsil.grad(model), 1) for model in MODELS},
    "objects": (objects, adsil.grad(objects), 10),
    "on_the_heap": (on_the_heap, adsil.grad(on_the_heap), 10),
    "hessian": (first_slope, by(adsil.hessian(oscillator)), 10),
    "jacrev": (heat, adsil.jacrev(heat), 10),
    "vjp": (scalars, by_vjp, 10),
    "vmap_grad": (scalars, by_vmap, 10),
    "jvp_grad": (adsil.grad(scalars), by_jvp, 10),
    "grad_grad": (adsil.grad(scalars), adsil.grad(adsil.grad(scalars)), 10),
    "jacrev_grad": (first_slope, by(adsil.jacrev(adsil.grad(oscillator))), 10),
}
USUAL_STEPS = 200_000


def seconds(function, steps, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        answer = function(0.5, steps)
        times.append(time.process_time() - start)
    return min(times), answer


def measure(name, steps):
    function, derivative, shorter = CASES[name]
    few, steps, value = USUAL_STEPS // shorter, steps // shorter, adsil.jit(function)
    usual, _ = seconds(derivative, few, 20)
    first, _ = seconds(derivative, steps, 1)
    long, slope = seconds(derivative, steps, 1)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    difference = (value(0.5 + 1e-5, steps) - value(0.5 - 1e-5, steps)) / 2e-5
    np.testing.assert_allclose(slope, difference, rtol=1e-3)
    return steps, usual / few * 1e9, long / steps * 1e9, first, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10**8)
    parser.add_argument("--only", help="models, with commas between")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure, options.steps)))
        return
    print("model         steps  usual ns   long ns   ratio  first s  peak MB")
    for name in options.only.split(",") if options.only else CASES:
        command = [sys.executable, __file__, "--measure", name, "--steps", str(options.steps)]
        steps, usual, long, first, megabytes = json.loads(subprocess.check_output(command))
        row = f"{usual:10.1f}{long:10.1f}{long / usual:8.2f}{first:9.1f}{megabytes:9.0f}"
        print(f"{name:<12}{steps:7.0e}{row}", flush=True)


if __name__ == "__main__":
    main()
