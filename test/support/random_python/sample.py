"""A random program with its arguments and the right answers."""

import random
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from support.random_python.grammar import PRELUDE
from support.random_python.writer import write_program
from support.sources import define

_STEP = 1e-6
_LARGEST = 1e4
_EXPECTED = (ArithmeticError, AssertionError, IndexError, ValueError)
_PRELUDE = define(PRELUDE)

# Where the arguments `a`, `c` and `m` lie in 40 floats. In the last three they share memory.
_LAYOUTS = (
    *[lambda pool: (pool[:4], pool[4:8], pool[8:24].reshape(4, 4))] * 4,
    lambda pool: (pool[6::-2], pool[8:20:3], pool[24:].reshape(4, 4).T),
    lambda pool: (*[pool[:4]] * 2, pool[8:24].reshape(4, 4)),
    lambda pool: (pool[:4], pool[2:6], pool[8:24].reshape(4, 4)),
    lambda pool: (pool[:4], pool[9:24:4], pool[8:24].reshape(4, 4)),
)


class UnsuitableError(Exception):
    """The numbers grow large, or the function is not smooth at its arguments."""


class Outcome(NamedTuple):
    value: float | None
    error: type | None
    arrays: list  # the array arguments afterwards


def generate(seed, size=5):
    """`size` is the count of statements at the top level. Few of the programs raise."""
    rng = random.Random(seed)
    while True:
        with suppress(UnsuitableError):
            sample = Sample(write_program(rng, size), seed)
            if not sample.outcome.error or rng.random() < 0.4:
                return sample


class Sample:
    """`f(x, y, a, c, m, n)`, in which all but the int `n` are differentiated."""

    wrt = (0, 1, 2, 3, 4)

    def __init__(self, text, seed):
        self.text, self.seed = text, seed
        self.function = define(text, _PRELUDE)["f"]
        rng = np.random.default_rng(seed)
        self._point, self._direction = rng.uniform(-1.5, 1.5, 42), rng.normal(size=42)
        self._layout, self._count = _LAYOUTS[rng.integers(len(_LAYOUTS))], int(rng.integers(-1, 5))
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

    def outcome_of(self, function, distance=0.0):
        arguments = self.arguments(distance)
        try:
            with np.errstate(all="ignore"):
                return Outcome(function(*arguments), None, arguments[2:5])
        except _EXPECTED as error:
            return Outcome(None, type(error), arguments[2:5])

    def _floats(self, numbers):
        return (*numbers[:2].tolist(), *self._layout(numbers[2:]))

    def _slope(self):
        near = [self.outcome_of(self.function, k * _STEP) for k in (-2, -1, 0, 1, 2)]
        if any(outcome.error is not self.outcome.error for outcome in near):
            raise UnsuitableError
        rows = np.array([[value or 0.0, *a, *c, *m.flat] for value, _, (a, c, m) in near], float)
        if not (np.abs(rows) < _LARGEST).all() or np.abs(np.diff(rows, 2, axis=0)).max() > 1e-9:
            raise UnsuitableError
        return (rows[:, 0] @ [1, -8, 0, 8, -1]) / (12 * _STEP)
