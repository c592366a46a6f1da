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


MODELS = (scalars, in_place, rebinding, two_buffers, sampled, until_done, scenarios)
USUAL_STEPS = 200_000


def seconds(function, steps, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        answer = function(0.5, steps)
        times.append(time.process_time() - start)
    return min(times), answer


def measure(model, steps):
    gradient, value = adsil.grad(model), adsil.jit(model)
    usual, _ = seconds(gradient, USUAL_STEPS, 20)
    first, _ = seconds(gradient, steps, 1)
    long, slope = seconds(gradient, steps, 1)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    difference = (value(0.5 + 1e-5, steps) - value(0.5 - 1e-5, steps)) / 2e-5
    assert math.isclose(slope, difference, rel_tol=1e-3), (slope, difference)
    return usual / USUAL_STEPS * 1e9, long / steps * 1e9, first, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10**8)
    parser.add_argument("--only", help="models, with commas between")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(globals()[options.measure], options.steps)))
        return
    print(f"{'model':<12}{'usual ns':>10}{'long ns':>10}{'ratio':>8}{'first s':>9}{'peak MB':>9}")
    for name in options.only.split(",") if options.only else [m.__name__ for m in MODELS]:
        command = [sys.executable, __file__, "--measure", name, "--steps", str(options.steps)]
        usual, long, first, megabytes = json.loads(subprocess.check_output(command))
        row = f"{usual:10.1f}{long:10.1f}{long / usual:8.2f}{first:9.1f}{megabytes:9.0f}"
        print(f"{name:<12}{row}", flush=True)


if __name__ == "__main__":
    main()
