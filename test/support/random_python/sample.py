"""A random program with its arguments and the right answers."""

import random
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from support.random_python.grammar import LANGUAGE, PRELUDE
from support.random_python.loops import LOOPS
from support.random_python.writer import write_program
from support.sources import define

_STEP = 1e-6
_LARGEST = 1e4
_EXPECTED = (ArithmeticError, AssertionError, IndexError, ValueError)
_PRELUDE = define(PRELUDE)

_SHAPES = [(rows, 3 + rows % 7) for rows in (5, 6, 9, 12, 18, 23, 37, 70, 301)]


def _views(pool, layout, rows, columns):
    """The arguments `a`, `c` and `m`. In the first three layouts, some of them share memory."""
    a, c, grid = pool[:rows], pool[rows : 2 * rows], pool[2 * rows : (2 + columns) * rows]
    m = grid.reshape(rows, columns)
    match layout:
        case 0:
            return a, a, m
        case 1:
            return a, pool[2 : rows + 2], m
        case 2:
            return a, m[:, 1], m
        case 3:
            return pool[: 2 * rows : 2][::-1], pool[1 : 2 * rows : 2], grid.reshape(columns, rows).T
    return a, c, m


class UnsuitableError(Exception):
    """The numbers grow large, or the function is not smooth at its arguments."""


class Outcome(NamedTuple):
    value: float | None
    error: type | None
    arrays: list  # the array arguments afterwards


def generate(seed, size=5):
    """`size` is the count of statements at the top level. Few of the programs raise."""
    rng = random.Random(seed)
    grammar, shape = (LOOPS, rng.choice(_SHAPES)) if rng.random() < 0.4 else (LANGUAGE, (4, 4))
    while True:
        with suppress(UnsuitableError):
            sample = Sample(write_program(rng, grammar, size, shape[0] > 12), seed, shape)
            if not sample.outcome.error or rng.random() < 0.4:
                return sample


class Sample:
    """`f(x, y, a, c, m, n)`, in which all but the int `n` are differentiated. `shape` is m's."""

    wrt = (0, 1, 2, 3, 4)

    def __init__(self, text, seed, shape=(4, 4)):
        self.text, self.seed, self.shape = text, seed, shape
        self.function = define(text, _PRELUDE)["f"]
        rng = np.random.default_rng(seed)
        count = 2 + shape[0] * (2 + shape[1])
        self._point, self._direction = rng.uniform(-1.5, 1.5, count), rng.normal(size=count)
        self._layout, self._count = (int(rng.integers(9)), *shape), int(rng.integers(-1, 5))
        self.outcome = self.outcome_of(self.function)
        self.slope = self._slope()

    def arguments(self, distance=0.0):
        return (*self._floats(self._point + distance * self._direction), self._count)

    def direction(self):
        """A tangent for each argument in `wrt`. Of those that share an element, one moves it."""
        views, tangents = self._floats(self._direction.copy()), {}
        for position in random.Random(self.seed).sample((2, 3, 4), 3):
            tangents[position] = views[position].copy()
            views[position][...] = 0.0
        return tuple(tangents.get(position, views[position]) for position in self.wrt)

    def direction_for_gradient(self):
        """Arguments that share memory are separate inputs, unless the function writes to it."""
        a, c, m = before = self.arguments()[2:5]
        sharing = (0, 1) if np.shares_memory(a, c) else (1, 2) if np.shares_memory(c, m) else ()
        is_kept = all(np.array_equal(before[k], self.outcome.arrays[k]) for k in sharing)
        return self._floats(self._direction) if is_kept else self.direction()

    def for_forward_mode(self, arguments):
        """A function, primals and tangents. Primals are apart, so it makes its own shared views."""
        (x, y, a, c, m, n), function, layout = arguments, self.function, self._layout
        if not (np.may_share_memory(a, c) or np.may_share_memory(c, m)):
            return function, arguments, (*self.direction(), None)

        def of_pool(x, y, pool):
            return function(x, y, *_views(pool, *layout), n)

        return of_pool, (x, y, a.base[2:]), (*self._direction[:2], self._direction[2:])

    def outcome_of(self, function, distance=0.0):
        arguments = self.arguments(distance)
        try:
            with np.errstate(all="ignore"):
                return Outcome(function(*arguments), None, arguments[2:5])
        except _EXPECTED as error:
            return Outcome(None, type(error), arguments[2:5])

    def _floats(self, numbers):
        return (*numbers[:2].tolist(), *_views(numbers[2:], *self._layout))

    def _slope(self):
        near = [self.outcome_of(self.function, k * _STEP) for k in (-2, -1, 0, 1, 2)]
        if any(outcome.error is not self.outcome.error for outcome in near):
            raise UnsuitableError
        rows = np.array([[value or 0.0, *a, *c, *m.flat] for value, _, (a, c, m) in near], float)
        if not (np.abs(rows) < _LARGEST).all() or np.abs(np.diff(rows, 2, axis=0)).max() > 1e-9:
            raise UnsuitableError
        return (rows[:, 0] @ [1, -8, 0, 8, -1]) / (12 * _STEP)
