"""The table of library calls in test/frontend/library/cases, as functions, and NumPy's results.

A row is one line of Python: statements separated by `;`, the last of which is its result. It may
use the names in `INPUTS`, which are its arguments.
"""

import ast
import cmath
import math
from pathlib import Path

import numpy as np
import scipy
from support.sources import define

MODULES = {"cmath": cmath, "math": math, "np": np, "scipy": scipy}
_rng = np.random.default_rng(0)
INPUTS = {
    "x": 0.6,
    "y": 1.7,
    "u": np.array([0.8, -0.35, 0.45]),
    "v": np.array([0.31, -0.72, 0.86, -0.13, 0.57]),
    "w": np.array([1.3, 0.4, 2.2, 0.9, 1.6]),
    "grid": np.array([-0.8, -0.25, 0.2, 0.75, 1.4]),
    "m": _rng.uniform(-1, 1, (3, 4)),
    "t": _rng.uniform(-1, 1, (2, 3, 4)),
    "s": np.diag([2.0, 3.0, 4.0]) + _rng.uniform(-0.9, 0.9, (3, 3)),
    "holes": np.where(np.eye(3, 4, 1), np.nan, _rng.uniform(-1, 1, (3, 4))),
    "n": 3,
    "i": np.array([3, 0, 4, 1, 1]),
    "b": np.array([True, False, True, True, False]),
}
FLOATS = [name for name, value in INPUTS.items() if np.result_type(value) == np.float64]
OTHERS = [name for name in INPUTS if name not in FLOATS]
TABLE = {
    path.stem: path.read_text().splitlines()
    for path in sorted(Path(__file__).parents[1].glob("frontend/library/cases/*.txt"))
}


def function_of(rows, names=()):
    """`f(floats, others)`, which gives the result of each row."""
    lines = [f"{', '.join(FLOATS)} = floats", f"{', '.join(OTHERS)} = others"]
    for number, row in enumerate(rows):
        *statements, result = map(ast.unparse, ast.parse(row).body)
        lines += [*statements, f"result{number} = {result}"]
    lines.append(f"return [{', '.join(f'result{number}' for number in range(len(rows)))}]")
    source = "def f(floats, others):\n" + "".join(f"    {line}\n" for line in lines)
    return define(source, MODULES | dict(names))["f"]


def arguments():
    return tuple(INPUTS[name] for name in FLOATS), tuple(INPUTS[name] for name in OTHERS)


def leaves(tree):
    if isinstance(tree, (tuple, list)):
        return [leaf for part in tree for leaf in leaves(part)]
    return [tree]


def is_float(leaf):
    return leaf is not None and np.result_type(leaf) in (np.float64, np.complex128)


def random_like(tree, rng, size=1.0):
    """A tangent or cotangent: random where the tree has a float, and otherwise None."""
    if isinstance(tree, (tuple, list)):
        parts = [random_like(part, rng, size) for part in tree]
        return tree._make(parts) if hasattr(tree, "_make") else type(tree)(parts)
    if not is_float(tree):
        return None
    if np.iscomplexobj(tree):
        return random_like(tree.real, rng, size) + 1j * random_like(tree.imag, rng, size)
    return size * rng.normal(size=tree.shape if isinstance(tree, np.ndarray) else None)


def flat(tree, is_cotangent=False):
    """The floats of a tree, in one vector. A complex cotangent is a conjugate."""
    vectors = (np.ravel(leaf) for leaf in leaves(tree) if is_float(leaf))
    parts = (np.array(v.conj() if is_cotangent else v).view(float) for v in vectors)
    return np.concatenate([[], *parts])


def moved(floats, direction, distance):
    return tuple(a + distance * d for a, d in zip(floats, direction, strict=True))


def slope(function, step=1e-5):
    """At 0, of a function from a number to an array, by central differences of fourth order."""
    near, far = (function(h) - function(-h) for h in (step, 2 * step))
    return (8 * near - far) / (12 * step)


def assert_same(found, wanted, label):
    """The same structure, shapes and kinds of number, and the same values to rounding."""
    if isinstance(wanted, (tuple, list)):
        assert isinstance(found, list if isinstance(wanted, list) else tuple), label
        assert len(found) == len(wanted), label
        for place, (a, b) in enumerate(zip(found, wanted, strict=True)):
            assert_same(a, b, f"{label} [{place}]")
        return
    a, b = np.asarray(found), np.asarray(wanted)
    assert (a.shape, a.dtype.kind) == (b.shape, b.dtype.kind), label
    assert isinstance(found, np.ndarray) == isinstance(wanted, np.ndarray), label
    if b.dtype.kind in "fc":
        np.testing.assert_allclose(a, b, rtol=1e-11, atol=1e-14, err_msg=label)
    else:
        np.testing.assert_array_equal(a, b, err_msg=label)
