import numpy as np


def f(k, lengths):
    """The energy of springs in a row."""
    return 0.5 * k * np.sum((lengths - 1.0) ** 2)


def args():
    return 2.0, np.array([1.5, 0.5, 2.0])
