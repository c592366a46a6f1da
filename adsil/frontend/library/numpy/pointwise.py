"""Functions of each element that are not ufuncs, and comparisons of whole arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import elementwise, known
from adsil.frontend.core.registry import replaces
from adsil.frontend.core.values import Refusal
from adsil.frontend.library.axes import along, axis_of, cut, floats, require_option, small_floats
from adsil.frontend.library.pairs import as_numbers
from adsil.frontend.library.primitives import Array, Number, select
from adsil.frontend.python.builtins.numbers import TIDYING_DIGITS, tidied


@replaces(np.clip)
def clip(
    a: Array,
    a_min: Array = None,
    a_max: Array = None,
    out: Array = None,
    *,
    min: Array = None,
    max: Array = None,
) -> Array:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("pass either a_min and a_max, or min and max")
    low = min if a_min is None else a_min
    high = max if a_max is None else a_max
    if isinstance(a, (np.ndarray, np.generic)) and a.dtype.kind in "iu" and a.itemsize < 8:
        limits = np.iinfo(a.dtype.name)  # a Python int beyond them clips nothing, and is no error
        low = limits.min if type(low) is int and low < limits.min else low
        if type(high) is int and low is not None:
            raised = np.maximum(a, low)
            clipped = np.minimum(raised, high if high < limits.max else limits.max)
            return np.positive(np.where(high < limits.max, clipped, raised), out=out)
        high = limits.max if type(high) is int and high > limits.max else high
    if high is None:
        return np.maximum(a, a if low is None else low, out=out)
    if low is not None and np.ndim(low) == np.ndim(high) == 0:  # then a zero keeps its sign
        return np.minimum(high, np.maximum(low, a), out=out)
    return np.minimum(a if low is None else np.maximum(a, low), high, out=out)


@replaces(np.round, np.around)
def round_(a: Array, decimals: int = 0) -> Array:
    a = np.asarray(a)
    power = 10.0 ** abs(decimals)
    if a.dtype.kind == "f" and decimals >= TIDYING_DIGITS:
        return elementwise(tidied, np.rint(a * power) / power, a).astype(a.dtype)
    if a.dtype.kind == "f":
        return np.rint(a * power) / power if decimals >= 0 else np.rint(a / power) * power
    if a.dtype.kind == "b":
        raise Refusal("cannot round booleans", "convert them with .astype(float)")
    return +a if decimals >= 0 else (np.rint(a / power) * power).astype(a.dtype)


@replaces(np.fix)
def fix(x: Array) -> Array:
    return np.trunc(x)


def _sinc(x: Number) -> Number:
    # Near 0 the quotient's derivatives cancel to nothing, and the series' do not.
    y = math.pi * x
    near = abs(y) < 0.1
    s = y * y
    series = 1.0 - s / 6 * (1.0 - s / 20 * (1.0 - s / 42 * (1.0 - s / 72 * (1.0 - s / 110))))
    far = select(near, 1.0, y)
    return select(near, series, np.sin(far) / far)


@replaces(np.sinc)
def sinc(x: Array) -> Array:
    return elementwise(_sinc, floats(x))


@replaces(np.nan_to_num)
def nan_to_num(
    x: Array, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    x = np.asarray(x)
    if x.dtype.kind != "f":
        return (x.copy() if known(copy) else x)[()]
    largest = np.finfo(x.dtype).max
    above = np.where(x == math.inf, largest if posinf is None else posinf, x)
    below = np.where(x == -math.inf, -largest if neginf is None else neginf, above)
    if known(copy):
        return np.where(np.isnan(x), nan, below)[()]
    x[...] = np.where(np.isnan(x), nan, below)
    return x[()]


@replaces(np.isposinf)
def isposinf(x: Array) -> Array:
    return np.equal(x, math.inf)


@replaces(np.isneginf)
def isneginf(x: Array) -> Array:
    return np.equal(x, -math.inf)


@replaces(np.real)
def real(val: Array) -> Array:
    return as_numbers(val).real


@replaces(np.real_if_close)
def real_if_close(a: Array, tol: float = 100) -> Array:
    return np.asarray(a)


@replaces(np.imag)
def imag(val: Array) -> Array:
    return as_numbers(val).imag


@replaces(np.isreal)
def isreal(x: Array) -> Array:
    return imag(x) == 0


@replaces(np.iscomplex)
def iscomplex(x: Array) -> Array:
    return np.not_equal(imag(x), 0)


@replaces(np.iscomplexobj)
def iscomplexobj(x: Array) -> bool:
    return isinstance(x, complex) or np.asarray(x).dtype.kind == "c"


@replaces(np.isrealobj)
def isrealobj(x: Array) -> bool:
    return not iscomplexobj(x)


@replaces(np.isclose)
def isclose(
    a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False
) -> Array:
    a, b = floats(a), floats(b)
    near = (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b)
    return near | (a == b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan))


@replaces(np.allclose)
def allclose(
    a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@replaces(np.array_equal)
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> bool:
    a, b = np.asarray(a1), np.asarray(a2)
    if a.ndim != b.ndim or a.shape != b.shape:
        return False
    return bool(np.all((a == b) | ((a != a) & (b != b) & bool(equal_nan))))


@replaces(np.array_equiv)
def array_equiv(a1: Array, a2: Array) -> bool:
    a, b = np.asarray(a1), np.asarray(a2)
    for n, m in zip(a.shape[::-1], b.shape[::-1], strict=False):
        if n != m and n != 1 and m != 1:
            return False
    return bool(np.all(a == b))


@replaces(np.unwrap)
def unwrap(p: Array, discont: Any = None, axis: int = -1, *, period: float = math.tau) -> Array:
    if isinstance(period, int):
        require_option("an integer period with dtype", np.asarray(p).dtype.name, "float64")
    p = small_floats(p)
    axis = axis_of(p, axis)
    half = period / 2
    step = np.diff(p, axis=axis)
    wrapped = (step + half) % period - half
    correction = np.where((wrapped == -half) & (step > 0), half, wrapped) - step
    jumps = np.where(np.abs(step) < (half if discont is None else discont), 0.0, correction)
    result = p.copy()
    result[along(axis, slice(1, None))] = cut(p, axis, 1, None) + np.cumsum(jumps, axis=axis)
    return result
