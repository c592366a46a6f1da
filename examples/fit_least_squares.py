"""Fit a damped pendulum to measured angles, with SciPy's least_squares and adsil's Jacobian."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

import adsil

STEP = 0.01  # seconds


@dataclass
class Pendulum:
    length: float
    damping: float
    start: float
    steps_per_sample: int = 10

    def angles(self, count):
        angle, speed, samples = self.start, 0.0, []
        for _ in range(count):
            samples.append(angle)
            for _ in range(self.steps_per_sample):
                speed -= STEP * (9.81 / self.length * math.sin(angle) + self.damping * speed)
                angle += STEP * speed
        return np.array(samples)


TRUE = Pendulum(length=1.3, damping=0.25, start=1.0)


def main():
    measured = TRUE.angles(50) + np.random.default_rng(0).normal(0, 0.01, 50)
    guess, unravel = adsil.ravel_pytree(Pendulum(length=1.1, damping=0.5, start=0.8))

    def residuals(vector):
        return unravel(vector).angles(len(measured)) - measured

    fit = least_squares(adsil.jit(residuals), guess, jac=adsil.jacfwd(residuals))
    variance = 2 * fit.cost / (len(measured) - len(guess))
    errors = np.sqrt(variance * np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))
    for name, value, error in zip(("length", "damping", "start"), fit.x, errors, strict=True):
        print(f"{name:8} {value:.4f} +- {error:.4f}   true {getattr(TRUE, name)}")
    return unravel(fit.x)


if __name__ == "__main__":
    main()
