import math

import adsil


def energy(x):
    return 0.0 if x == 0.0 else math.sin(x)


def f(x, mass):
    return adsil.grad(energy)(x) / mass


def args():
    return 1.0, 2.0
