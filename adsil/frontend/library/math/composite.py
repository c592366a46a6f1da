"""The rest of `math`: rounding, classification, integers, and sums over sequences."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import elementwise, peek, poke, require_equal
from adsil.frontend.core.context import Context
from adsil.frontend.core.large_ints import EXACT, holds_large_ints, rounded, unbounded
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import intrinsic, replaces
from adsil.frontend.core.scalars import evaluate
from adsil.frontend.core.values import PyValue, Staged
from adsil.frontend.foreign.routines import routine
from adsil.frontend.library.axes import integer
from adsil.frontend.library.linalg.norms import length_in_range
from adsil.frontend.library.numpy.ufuncs import split_exponent, times_power_of_two
from adsil.frontend.library.primitives import Array, Number, detach

_INTEGERS = (int, np.integer)
_MAX_FACTORIAL = 170


def _real(x: Number) -> float:
    if isinstance(x, str):
        raise TypeError("must be real number, not str")
    return float(x)


@replaces(math.floor)
def floor(x: Number, /) -> int:
    return int(x) if isinstance(x, _INTEGERS) else int(np.floor(_real(x)))


@replaces(math.ceil)
def ceil(x: Number, /) -> int:
    return int(x) if isinstance(x, _INTEGERS) else int(np.ceil(_real(x)))


@replaces(math.trunc)
def trunc(x: Number, /) -> int:
    return int(x) if isinstance(x, _INTEGERS) else int(_real(x))


@replaces(math.degrees)
def degrees(x: Number, /) -> float:
    return _real(x) * (180.0 / math.pi)


@replaces(math.radians)
def radians(x: Number, /) -> float:
    return _real(x) * (math.pi / 180.0)


@replaces(math.isnan)
def isnan(x: Number, /) -> bool:
    x = _real(x)
    return bool(x != x)


@replaces(math.isinf)
def isinf(x: Number, /) -> bool:
    return abs(_real(x)) == math.inf


@replaces(math.isfinite)
def isfinite(x: Number, /) -> bool:
    return abs(_real(x)) < math.inf


@replaces(math.isclose)
def isclose(a: Number, b: Number, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    x, y = _real(a), _real(b)
    larger = max(abs(x), abs(y))
    return bool(x == y or (larger < math.inf and abs(x - y) <= max(rel_tol * larger, abs_tol)))


@replaces(math.modf)
def modf(x: Number, /) -> tuple[float, float]:
    fraction, whole = np.modf(_real(x))
    return float(fraction), float(whole)


@replaces(math.frexp)
def frexp(x: Number, /) -> tuple[float, int]:
    mantissa, exponent = split_exponent(_real(x))
    return float(mantissa), exponent


@replaces(math.ldexp)
def ldexp(x: Number, i: int, /) -> float:
    result = float(times_power_of_two(_real(x), integer(i)))
    if math.isinf(result) and math.isfinite(x):
        raise OverflowError("math range error")
    return result


@replaces(math.ulp)
def ulp(x: Number, /) -> float:
    size = float(detach(abs(_real(x))))
    above = math.nextafter(size, math.inf)
    return size - math.nextafter(size, 0.0) if above == math.inf else above - size


@replaces(math.hypot)
def hypot(*coordinates: Number) -> float:
    if len(coordinates) == 2:
        return float(np.hypot(_real(coordinates[0]), _real(coordinates[1])))
    return length_in_range(np.array([_real(x) for x in coordinates]))


@replaces(math.dist)
def dist(p: Iterable[Number], q: Iterable[Number], /) -> float:
    start, end = _vector(p), _vector(q)
    require_equal(len(start), len(end), "both points must have the same number of dimensions")
    return length_in_range(end - start)


def _vector(items: Any) -> Array:
    vector = np.asarray(items if isinstance(items, np.ndarray) else list(items), dtype=float)
    if vector.ndim != 1:
        raise TypeError("must be a sequence of real numbers")
    return vector


@replaces(math.prod)
def prod(iterable: Iterable[Number], /, *, start: Number = 1) -> Number:
    start = unbounded(start)
    for factor in iterable:
        start = start * factor
    return start


@replaces(math.fsum)
def fsum(iterable: Iterable[Number], /) -> float:
    terms = _vector(iterable)
    rough = float(np.sum(terms))
    if not np.isfinite(terms).all():
        if math.isnan(rough) and not np.isnan(terms).any():
            raise ValueError("-inf + inf in fsum")
        return rough
    (exact,) = _exact_sum(elementwise(detach, terms))
    if not math.isfinite(exact + rough):
        raise OverflowError("intermediate overflow in fsum")
    return float(exact + (rough - detach(rough)))  # the rough sum carries the derivative


@routine("total")
def _exact_sum(terms: Array) -> tuple[float]:
    """Shewchuk's sum: the running total is kept exactly, as floats that do not overlap."""
    parts = np.zeros(len(terms) + 1)
    count = 0
    for term in terms:
        kept = 0
        for k in range(count):
            term, error = _two_sum(term, peek(parts, k))
            if error != 0.0:
                poke(parts, (kept,), error)
                kept += 1
        poke(parts, (kept,), term)
        count = kept + 1
    total = error = np.float64(0.0)
    while count > 0 and error == 0.0:
        count -= 1
        total, error = _two_sum(total, parts[count])
    # A tie was rounded to even, but what is left shows that it was no tie.
    if count > 0 and (error < 0.0) == (parts[count - 1] < 0.0):
        moved = total + 2.0 * error
        if moved - total == 2.0 * error:
            total = moved
    return (total,)


def _two_sum(a: Number, b: Number) -> tuple[Number, Number]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _natural(n: int, name: str) -> int:
    if integer(n) < 0:
        raise ValueError(f"{name} not defined for negative values")
    return int(n)


@intrinsic(math.factorial)
def _factorial(ctx: Context, n: PyValue, /) -> PyValue:
    """An int that is held as a float, so that it may pass 64 bits where it only meets floats."""
    if not isinstance(n, Staged):
        return evaluate(ctx, math.factorial, n)
    return ctx.call(rounded, [ctx.call(_float_factorial, [n])])


def _float_factorial(n: int) -> float:
    """Exact up to 22, and so wherever an int could hold it."""
    count, product = _natural(n, "factorial()"), 1.0
    limit(count <= _MAX_FACTORIAL, "this factorial is too large for a float", "use math.lgamma")
    for factor in range(2, count + 1):
        product *= factor
    return product


@replaces(math.perm)
def perm(n: int, k: int | None = None, /) -> int:
    n = _natural(n, "perm()")
    k = n if k is None else _natural(k, "perm()")
    if k > n:
        return 0
    product: int = unbounded(1)
    for taken in range(k):
        product *= n - taken
    return product


@replaces(math.comb)
def comb(n: int, k: int, /) -> int:
    n, k = _natural(n, "comb()"), _natural(k, "comb()")
    if k > n:
        return 0
    ways: int = unbounded(1)
    for taken in range(1, min(k, n - k) + 1):
        if holds_large_ints() and float(ways) >= EXACT:
            ways = rounded(float(ways) * (n - taken + 1) / taken)
            continue
        common = gcd(ways, taken)  # divided out first, so that only the answer can overflow
        ways = ways // common * ((n - taken + 1) // (taken // common))
    return ways


@replaces(math.gcd)
def gcd(*integers: int) -> int:
    a = 0
    for other in integers:
        b = abs(int(integer(other)))
        while b:
            a, b = b, a % b
    return a


@replaces(math.lcm)
def lcm(*integers: int) -> int:
    multiple = 1
    for other in integers:
        multiple = multiple // max(gcd(multiple, other), 1) * abs(int(other))
    return multiple


@replaces(math.isqrt)
def isqrt(n: int, /) -> int:
    n = _natural(n, "isqrt()")
    root = int(math.sqrt(n))  # too large by one at most
    return root - 1 if root * root > n else root


if hasattr(math, "sumprod"):

    @replaces(math.sumprod)
    def sumprod(p: Iterable[Number], q: Iterable[Number], /) -> Number:
        return sum([a * b for a, b in zip(p, q, strict=True)])


if hasattr(math, "fma"):

    @replaces(math.fma)
    def fma(x: Number, y: Number, z: Number, /) -> float:
        """Dekker's product: the halves of the factors multiply exactly."""
        (a, b), (c, d) = _halves(_real(x)), _halves(_real(y))
        return fsum((a * c, a * d, b * c, b * d, z)) if math.isfinite(a * c) else _real(x) * y + z

    def _halves(x: float) -> tuple[float, float]:
        spread = 134217729.0 * float(detach(x))  # 2 ** 27 + 1
        high = spread - (spread - float(detach(x)))
        return high, x - high
