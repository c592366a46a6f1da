"""Random programs on the arguments that users really pass, held against plain Python.

The arguments have every dtype and layout, and are often zero, equal, or the same array. Only the
public API is used, so this runs on any release.
"""

import copy
import os
import random
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np
from support.random_python import hazards
from support.random_python.grammar import PRELUDE
from support.random_python.writer import write_function
from support.sources import define

import adsil

_PRELUDE = define(PRELUDE)
_DTYPES = ["f8"] * 6 + ["f4"] * 3 + ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "?"]
_FLOATS = (0.0, 0.0, 1.0, 1.0, -1.0, 0.5, -0.25, 2.0, 3.0)
_INTEGERS = (0, 0, 1, 1, 2, 3, 100, 127)
_LAYOUTS = (slice(4), slice(4), slice(None, None, 2), slice(3, None, -1))
_POINTS = 3  # for each program, which is compiled once
_LEVELS = {"jit": "0202", "grad": "02", "jvp": "02", "vjp": "0", "vmap": "0"}
MODES = [f"{transform}-O{level}" for transform, levels in _LEVELS.items() for level in levels]


class Outcome(NamedTuple):
    value: float | None
    error: type | None
    after: list


class Program:
    def __init__(self, seed, size):
        rng = self._rng = random.Random(seed)
        self.writes = rng.random() < 0.7
        grammar = hazards.WRITING if self.writes else hazards.READING
        self.text = write_function(rng, grammar, hazards.PARAMETERS, size)
        self.function = define(self.text, _PRELUDE)["f"]
        self._dtypes, self._layouts = rng.choices(_DTYPES, k=2), rng.choices(_LAYOUTS, k=2)
        self.is_aliased = rng.random() < 0.25
        self.points = [self._point() for _ in range(_POINTS)]

    def _point(self):
        rng = self._rng
        numbers = [rng.choices(_FLOATS if "f" in d else _INTEGERS, k=8) for d in self._dtypes]
        return rng.choices(_FLOATS, k=6), numbers, rng.randrange(4)

    def arguments(self, point, distance=0.0, turn=1):
        """Moved this far along `direction`, with the step of `a` and `x` times `turn`."""
        (x, y, *rest), numbers, count = copy.deepcopy(point)
        parts = zip(numbers, self._dtypes, self._layouts, strict=True)
        a, c = (np.array(values, dtype)[layout] for values, dtype, layout in parts)
        dx, dy, da, dc = self.direction()
        for array, step in ((a, turn * da), (c, dc)):
            if array.dtype.kind == "f":
                array += distance * step
        table = dict(zip("pq", rest[2:], strict=True))
        x, y, c = x + turn * distance * dx, y + distance * dy, a if self.is_aliased else c
        return x, y, a, c, rest[:2], table, count

    def direction(self):
        da, dc = np.array([1.0, -0.625, 0.375, 0.75]), np.array([-0.875, 0.25, 1.25, -0.125])
        return 1.125, -0.5, da, da if self.is_aliased else dc

    def outcome(self, function, point, distance=0.0, turn=1):
        arguments = self.arguments(point, distance, turn)
        try:
            with warnings.catch_warnings(action="ignore"):
                return Outcome(float(function(*arguments)), None, arguments[2:6])
        except (adsil.CompileError, AssertionError):
            raise
        except Exception as error:
            cls = next(
                cls for cls in type(error).__mro__ if not cls.__name__.startswith(("_", "UF"))
            )
            return Outcome(None, cls, arguments[2:6])

    def slope(self, point):
        """Along `direction`. None at a kink, which one direction alone may run along."""
        return None if self._slope(point, -1) is None else self._slope(point, 1)

    def _slope(self, point, turn):
        steps = (2.0**-6, -(2.0**-6), 2.0**-8, -(2.0**-8))
        here = self.outcome(self.function, point).value
        near = [
            [self.outcome(self.function, point, k * h, turn).value for k in (1, 2)] for h in steps
        ]
        if here is None or abs(here) > 1e3 or any(None in pair for pair in near):
            return None
        found = [(4 * p - q - 3 * here) / (2 * h) for (p, q), h in zip(near, steps, strict=True)]
        return found[-1] if np.ptp(found) < 2e-3 else None


def generate(seed, size):
    return Program(seed, size)


def check(program, mode):
    """The value or the exception's type, the arguments afterwards, and the slope if it has one."""
    transform, _, level = mode.partition("-O")
    if transform in ("jvp", "vmap") and program.is_aliased and program.writes:
        transform = "grad"  # those two refuse a write to shared memory
    f, start = program.function, program.arguments(program.points[0])
    wrt = tuple(n for n in range(4) if n < 2 or start[n].dtype.kind == "f")
    tangents = [program.direction()[n] for n in wrt]
    tangents[2:] = [t.astype(start[n].dtype) for n, t in zip(wrt[2:], tangents[2:], strict=True)]
    with mock.patch.dict(os.environ, ADSIL_OPT=level):
        run, slopes = _TRANSFORMS[transform](f, wrt, tangents), []

        def value_of(*arguments):
            value, slope = run(*arguments)
            slopes.append(slope)
            return value

        for point in program.points:
            found, wanted = program.outcome(value_of, point), program.outcome(f, point)
            where = f"at {program.arguments(point)}"
            assert found.error is wanted.error, f"raised {found.error}, not {wanted.error}, {where}"
            if not wanted.error:
                np.testing.assert_allclose(found.value, wanted.value, 1e-5, 1e-5, err_msg=where)
            for ours, theirs in zip(found.after, wanted.after, strict=True):
                _assert_same(ours, theirs, f"an argument afterwards, {where}")
            if wanted.error or slopes[-1] is None or (slope := program.slope(point)) is None:
                continue
            terms = slopes[-1]
            totals = [sum(terms)]
            if (
                program.is_aliased
                and len(terms) == 4
                and (program.writes or " is " in program.text)
            ):
                # Each has the whole slope if they are written, which need not have changed them.
                is_changed = not np.array_equal(wanted.after[0], program.arguments(point)[2])
                totals[: int(is_changed)] = []
                totals += [sum(terms[:3])] if np.isclose(*terms[2:]) else []
            assert np.isclose(totals, slope, 1e-2, 1e-2).any(), f"{terms} for {slope}, {where}"


def _assert_same(ours, theirs, label):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), label
        ours, theirs = list(ours.values()), list(theirs.values())
    assert len(ours) == len(theirs), label
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), 1e-5, err_msg=label)


def _along(gradient, tangents):
    return [np.sum(g * t) for g, t in zip(gradient, tangents, strict=True)]


def _of_chosen(f, arguments, wrt):
    """`f` as a function of the arguments in `wrt`, which are the first two or more."""
    a, c, *rest = arguments[2:]
    return {
        (0, 1): lambda x, y: f(x, y, a, c, *rest),
        (0, 1, 2): lambda x, y, a: f(x, y, a, c, *rest),
        (0, 1, 3): lambda x, y, c: f(x, y, a, c, *rest),
        (0, 1, 2, 3): lambda x, y, a, c: f(x, y, a, c, *rest),
    }[wrt]


def _jit(f, wrt, tangents):
    compiled = adsil.jit(f)
    return lambda *arguments: (compiled(*arguments), None)


def _grad(f, wrt, tangents):
    def run(*arguments):
        value, gradient = adsil.value_and_grad(f, wrt)(*arguments)
        return value, _along(gradient, tangents)

    return run


def _jvp(f, wrt, tangents):
    def run(*arguments):
        given = dict(zip(wrt, tangents, strict=True))
        rest = [given.get(2), given.get(3), [0.0, 0.0], {"p": 0.0, "q": 0.0}, None]
        value, slope = adsil.jvp(f, arguments, (*tangents[:2], *rest))
        return value, [slope]

    return run


def _vjp(f, wrt, tangents):
    def run(*arguments):
        value, pullback = adsil.vjp(_of_chosen(f, arguments, wrt), *(arguments[n] for n in wrt))
        return value, _along(pullback(1.0), tangents)

    return run


def _vmap(f, wrt, tangents):
    """One lane, so that its effects are the function's."""

    def run(x, y, a, c, *rest):
        mapped = adsil.vmap(lambda a, c: f(x, y, a, c, *rest))
        return mapped(a[None], c[None])[0], None

    return run


_TRANSFORMS = {"jit": _jit, "grad": _grad, "jvp": _jvp, "vjp": _vjp, "vmap": _vmap}
