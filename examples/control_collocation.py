"""Swing a pendulum upright by direct collocation, with sparse Jacobians and Hessians."""

import itertools
import math

import numpy as np
from scipy.optimize import NonlinearConstraint, minimize

import adsil

NODES, STEP = 41, 0.1  # each node has an angle, a speed and a torque


def acceleration(angle, speed, torque):
    return torque - 4.0 * math.sin(angle) - 0.1 * speed


def defects(x):
    """Zero where x starts at rest, obeys the trapezoid rule, and ends upright."""
    nodes = x.reshape(-1, 3)
    found = [nodes[0, 0], nodes[0, 1], nodes[-1, 0] - math.pi, nodes[-1, 1]]
    for a, b in itertools.pairwise(nodes):
        found.append(b[0] - a[0] - STEP / 2 * (a[1] + b[1]))
        found.append(b[1] - a[1] - STEP / 2 * (acceleration(*a) + acceleration(*b)))
    return np.array(found)


def effort(x):
    return STEP * np.sum(x[2::3] ** 2)


def first_guess():
    x = np.zeros(3 * NODES)
    x[::3] = np.linspace(0.0, math.pi, NODES)
    return x


def main():
    dynamics = NonlinearConstraint(
        adsil.jit(defects),
        0.0,
        0.0,
        jac=adsil.sparse_jacobian(defects),
        hess=adsil.sparse_hessian(lambda x, multipliers: multipliers @ defects(x)),
    )
    best = minimize(
        adsil.value_and_grad(effort),
        first_guess(),
        jac=True,
        hess=adsil.sparse_hessian(effort),
        constraints=dynamics,
        method="trust-constr",
    )
    print(f"effort {best.fun:.4f} after {best.nit} iterations: {best.message}")
    return best


if __name__ == "__main__":
    main()
