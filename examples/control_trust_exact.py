"""Find the torques that swing a pendulum upright, by Newton's method with adsil's Hessian."""

import math

import numpy as np
from scipy.optimize import minimize

import adsil

STEP = 0.1  # seconds


def final_state(torques):
    angle = speed = 0.0
    for torque in torques:
        speed += STEP * (torque - 4.0 * math.sin(angle) - 0.1 * speed)
        angle += STEP * speed
    return angle, speed


def cost(torques):
    angle, speed = final_state(torques)
    return 1000 * ((angle - math.pi) ** 2 + speed**2) + STEP * np.sum(torques**2)


def main():
    value_and_grad, hessian = adsil.value_and_grad(cost), adsil.hessian(cost)
    best = minimize(value_and_grad, np.ones(40), jac=True, hess=hessian, method="trust-exact")
    angle, speed = final_state(best.x)
    print(f"angle {angle:.3f} and speed {speed:.3f} at the end, after {best.nit} iterations")
    return angle, speed


if __name__ == "__main__":
    main()
