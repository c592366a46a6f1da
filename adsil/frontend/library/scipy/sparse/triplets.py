"""Work on the rows, columns and values of a sparse matrix's entries."""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import (
    refuse_complex,
    require_equal,
)
from adsil.frontend.core.refusals import limit
from adsil.frontend.foreign.routines import routine
from adsil.frontend.library.primitives import (
    Array,
    Number,
    detach,
    detached,
    is_literal,
)

Triplets = tuple[Array, Array, Array]

# What SciPy does with the entries that are 0. A matrix of diagonals has them until it is converted.
STORED, DIAGONAL, ABSENT, UNSURE = range(4)
UNSURE_ZERO = (
    "cannot tell whether SciPy stores this zero, which meets an infinity or NaN",
    "call the matrix's eliminate_zeros() first",
)


def numbers(a: Array) -> Array:
    refuse_complex(a)
    return np.asarray(a)


def product(value: Number, factor: Number, zeros: int) -> Number:
    if is_literal(zeros) and zeros < ABSENT:
        return value * factor
    is_idle = (detach(value) == 0.0) & ~np.isfinite(detach(factor)) & (zeros >= ABSENT)
    if not (is_literal(zeros) and zeros == ABSENT):
        limit(~is_idle | (zeros == ABSENT), *UNSURE_ZERO)
    return value * np.where(is_idle, type(factor)(0), factor)[()]


@routine("order", "starts")
def grouped(keys: Array, count: int) -> tuple[Array, Array]:
    """A counting sort: the order, and where each key's run starts in it."""
    starts = np.zeros(count + 1, int)
    starts[1:] = np.cumsum(np.bincount(keys, minlength=count))
    order, free = np.empty(len(keys), int), starts.copy()
    for k in range(len(keys)):
        order[free[keys[k]]] = k
        free[keys[k]] += 1
    return order, starts


@routine("left", "right")
def matches(keys: Array, others: Array, count: int) -> tuple[Array, Array]:
    """Every pair of positions at which the two hold the same key."""
    order, starts = grouped(others, count)
    total = np.sum(starts[keys + 1] - starts[keys])
    left, right, filled = np.empty(total, int), np.empty(total, int), 0
    for k in range(len(keys)):
        for place in range(starts[keys[k]], starts[keys[k] + 1]):
            left[filled], right[filled] = k, order[place]
            filled += 1
    return left, right


def selection(key: Any, size: int) -> Array:
    if isinstance(key, slice):
        return np.arange(*key.indices(size))
    index = np.asarray(key)
    if index.dtype.kind == "b":
        require_equal(len(index), size, "a boolean index has size {}, and the axis {}")
        return np.flatnonzero(index)
    if np.any((index < -size) | (index >= size)):
        raise IndexError("index out of range")
    return np.asarray(index.astype(int) % size)


def after_scaling(zeros: int, factors: Array) -> int:
    """A zero that is made in place of an entry is stored."""
    if is_literal(zeros) and zeros != ABSENT:
        return zeros
    return UNSURE if zeros == ABSENT and not np.all(detached(factors)) else zeros


def joined(parts: list[Triplets]) -> Triplets:
    rows, columns = np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])
    return rows, columns, np.concatenate([p[2] for p in parts])
