"""NumPy's functions that mean more on complex numbers than their real versions can say."""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known, refuse_complex
from adsil.frontend.core.registry import on_complex
from adsil.frontend.library.axes import axes_of, flat_if_none, other_axes, sizes
from adsil.frontend.library.complex.structure import for_each
from adsil.frontend.library.numpy.sorting import settled
from adsil.frontend.library.pairs import complexes, pair
from adsil.frontend.library.primitives import Array


@for_each(np.round, np.around, np.ndarray.round, np.nan_to_num, np.gradient)
def _on_each_part(function: Any, a: Array, *args: Any, **options: Any) -> Any:
    refuse_complex(*args, *options.values())
    z = np.asarray(a)
    real, imag = function(z.real, *args, **options), function(z.imag, *args, **options)
    if isinstance(real, tuple):
        return tuple([pair(x, y) for x, y in zip(real, imag, strict=True)])
    return pair(real, imag)


@on_complex(np.interp)
def interp(
    x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None, period: Any = None
) -> Array:
    refuse_complex(x, xp, period)

    def of_part(name: str) -> Array:
        ends = [None if end is None else getattr(end, name) for end in (left, right)]
        return np.interp(x, xp, getattr(complexes(fp), name), ends[0], ends[1], period)

    return pair(of_part("real"), of_part("imag"))


@on_complex(np.linspace)
def linspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True) -> Array:
    first, last = complexes(start), complexes(stop)
    real = np.linspace(first.real, last.real, num, endpoint)
    return pair(real, np.linspace(first.imag, last.imag, num, endpoint))


@on_complex(np.var)
def var(a: Array, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    z = np.asarray(a)
    real = np.var(z.real, axis, ddof=ddof, keepdims=keepdims)
    return real + np.var(z.imag, axis, ddof=ddof, keepdims=keepdims)


@on_complex(np.std)
def std(a: Array, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    return np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


@on_complex(np.isclose)
def isclose(
    a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False
) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    near = (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b)
    return near | (a == b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan))


@on_complex(np.real_if_close)
def real_if_close(a: Array, tol: float = 100) -> Array:
    z = np.asarray(a)
    bound = np.finfo(z.real.dtype).eps * tol if tol > 1 else tol
    return z.real if np.all(np.abs(z.imag) < bound) else z


@on_complex(np.cumprod, np.ndarray.cumprod)
def cumprod(a: Array, axis: Any = None) -> Array:
    z, axis = flat_if_none(a, axis)
    products = z.copy()
    lanes = np.moveaxis(products, axis, 0)
    for k in range(1, len(lanes)):
        lanes[k] = lanes[k - 1] * lanes[k]
    return products


def _fold(combine: Any, start: Any, a: Array, axis: Any, keepdims: bool) -> Array:
    z = np.asarray(a)
    axes = axes_of(z, axis)
    others = other_axes(axes, z.ndim)
    lanes = z.transpose(axes + others).reshape((np.prod(sizes(z, axes)), *sizes(z, others)))
    if start is None and len(lanes) == 0:
        raise ValueError("zero-size array to reduction operation which has no identity")
    total = np.full(lanes.shape[1:], lanes[0] if start is None else start, z.dtype)[()]
    for lane in lanes:
        total = combine(total, lane)
    return np.expand_dims(total, axes) if known(keepdims) else total


@on_complex(np.prod, np.ndarray.prod)
def prod(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _fold(np.multiply, 1, a, axis, keepdims)


@on_complex(np.max, np.amax, np.ndarray.max)
def max_(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _fold(np.maximum, None, a, axis, keepdims)


@on_complex(np.min, np.amin, np.ndarray.min)
def min_(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _fold(np.minimum, None, a, axis, keepdims)


@on_complex(np.argsort)
def argsort(a: Array, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    """By the real parts, then by the imaginary, and with any NaN last."""
    z, axis = flat_if_none(a, axis)
    order = np.argsort(z.imag, axis, "stable")
    for key in (z.real, 2 * np.isnan(z.real) + np.isnan(z.imag)):
        finer = np.argsort(np.take_along_axis(key, order, axis), axis, "stable")
        order = np.take_along_axis(order, finer, axis)
    return settled(order, z, axis, kind, stable)


@on_complex(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    """Real if the roots come in conjugate pairs."""
    roots = complexes(seq_of_zeros)
    if roots.ndim != 1:
        refuse_complex(roots)
    p = np.zeros(len(roots) + 1, complex)
    p[0] = 1.0
    for root in roots:
        p[1:] -= root * p[:-1]
    return p.real.copy() if np.all(np.sort(roots) == np.sort(roots.conj())) else p
