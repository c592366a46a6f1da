# At -O2 too, an array that fusion would dissolve is collected, and a callee's names are dotted.
# RUN: adsil-opt %s:loss -O2 --collect --remarks 2>&1 | filecheck %s
import numpy as np


def norm(v):
    squares = v * v
    return np.sum(squares)


def loss(x: np.ndarray):
    return norm(x)


# CHECK: remark: column {{[0-9]+}} is 'norm.squares', of type array<f64>
