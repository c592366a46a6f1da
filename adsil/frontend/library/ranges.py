"""Scaling by powers of two, which keeps the products in a derivative within the range of floats."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from adsil.frontend.arrays.primitives import elementwise
from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import primitive
from adsil.frontend.foreign.routines import routine
from adsil.frontend.library.primitives import Array, Number, detach, detached, logb, select
from adsil.frontend.python.fallback import derivative_order

_LARGEST_SQUARED = 480.0  # as a power of 2


def unit_of(a: Array) -> Number:
    """1, or a power of 2 near the largest entry if that is extreme."""
    size = np.max(np.abs(detached(a)), initial=0.0)
    is_extreme = 1e-307 < size < 1e-50 or 1e50 < size < math.inf
    return np.exp2(logb(size)) if is_extreme else np.float64(1.0)


def common_unit(a: Array) -> Number:
    """1, or if all entries but zeros are extreme, a power of 16 that brings each nearer to 1."""
    least, largest = np.float64(math.inf), np.float64(0.0)
    for entry in a.flat:
        size = abs(detach(entry))
        if 1e-50 <= size <= 1e50:
            return np.float64(1.0)
        least, largest = select((size > 0.0) & (size < least), size, least), max(largest, size)
    size = min(max(least, 1.0), largest)
    is_extreme = 1e-306 < size < 1e-50 or 1e50 < size < math.inf
    return np.exp2(4.0 * np.floor(logb(size) / 4.0)) if is_extreme else np.float64(1.0)


def moderating(squares: Array) -> Array:
    """A factor for the numbers behind each sum of squares. One that is out of range stays so."""

    def factor(total: Number) -> Number:
        size = detach(total)
        is_small, is_large = (size > 1e-307) & (size < 1e-100), (size > 1e100) & (size < math.inf)
        return select(is_small, 2.0**330, select(is_large, 2.0**-330, 1.0))

    return elementwise(factor, squares)


@routine("scaled")
def _rescaled(a: Array, power: Number, step: Number) -> tuple[Array]:
    """`a * 2**power`, whose derivatives are off by `2**step` for each order."""
    half = np.exp2(0.5 * power)
    return (a * half * half,)


@_rescaled.tangent
def _rescaled_tangent(power: Number, step: Number, d_a: Array) -> tuple[Array, ...]:
    return _rescaled(d_a, power + step, step)


@_rescaled.pullback
def _rescaled_pullback(power: Number, step: Number, d_scaled: Array) -> tuple[Array, ...]:
    return _rescaled(d_scaled, power + step, -step)[0], -0.0, -0.0


@primitive
def _largest_step(ctx: Context) -> float:
    """The product of one for each order of derivative is in range."""
    return 2.0 * (500 // max(derivative_order(ctx), 1))


def homogeneous(
    function: Callable[[Array], tuple[Array, ...]], a: Array, unit: Number, *degrees: float
) -> tuple[Array, ...]:
    """`function(a)`, by way of `a / unit`. Its results grow as these powers of `a`.

    A tangent over `unit` may be too large or small to square. So derivatives are scaled on the way
    in and back on the way out, and `function` must get none but through its argument.
    """
    power = 4.0 * np.floor(logb(unit) / 4.0)
    most = min(abs(power) / 2, _largest_step())
    step = np.copysign(np.clip(abs(power) - _LARGEST_SQUARED, 0.0, most), power)
    results = function(_rescaled(a, -power, step)[0])
    pairs = zip(results, degrees, strict=True)
    return tuple([_rescaled(result, power * degree, -step)[0] for result, degree in pairs])
