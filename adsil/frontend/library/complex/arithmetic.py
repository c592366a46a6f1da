"""Ufuncs on complex operands, and the operators of Python's own complex numbers."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from adsil.frontend.arrays import Array as StagedArray
from adsil.frontend.arrays import build
from adsil.frontend.arrays.primitives import elementwise
from adsil.frontend.core import dtypes
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import on_complex
from adsil.frontend.core.values import PyValue, Refusal, kind_of, scalar_of
from adsil.frontend.library.complex import formulas
from adsil.frontend.library.pairs import as_numbers, pair
from adsil.frontend.library.primitives import Array, detach
from adsil.ir.types import F32, F64, Type

Formula = Callable[..., Any]

_BY_ELEMENT = """divide reciprocal sign sqrt exp exp2 expm1 log log2 log10 log1p power sin cos tan
    sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"""
_KEEPS_REALS = sys.version_info >= (3, 14)  # a real operand gains no imaginary zero


def _each(formula: Formula, *parts: Array) -> Array:
    wide = tuple([part.astype(float, copy=False) for part in parts])
    real = elementwise(lambda *x: formula(*x)[0], *wide)
    imag = elementwise(lambda *x: formula(*x)[1], *wide)
    return pair(real.astype(parts[0].dtype, copy=False), imag.astype(parts[0].dtype, copy=False))


def _is_less(a: Array, b: Array, c: Array, d: Array) -> Array:
    """NumPy orders by the real parts, and then by the imaginary."""
    return ((a < c) & (b == b) & (d == d)) | ((a == c) & (b < d))


def _either(first: Array, a: Array, b: Array, c: Array, d: Array) -> Array:
    first = first | (a != a) | (b != b)
    real: Array = np.where(first, a, c)
    imag: Array = np.where(first, b, d)
    return pair(real[()], imag[()])


def _is_at_most(a: Array, b: Array, c: Array, d: Array) -> Array:
    return _is_less(a, b, c, d) | ((a == c) & (b == d))


# These work on whole arrays of parts.
_ON_PARTS: dict[np.ufunc, Formula] = {
    np.add: lambda a, b, c, d: pair(a + c, b + d),
    np.subtract: lambda a, b, c, d: pair(a - c, b - d),
    np.multiply: lambda a, b, c, d: pair(*formulas.multiply(a, b, c, d)),
    np.square: lambda x, y: pair(*formulas.multiply(x, y, x, y)),
    np.negative: lambda x, y: pair(-x, -y),
    np.positive: lambda x, y: pair(+x, +y),
    np.conjugate: lambda x, y: pair(+x, -y),
    np.rint: lambda x, y: pair(np.rint(x), np.rint(y)),
    np.absolute: np.hypot,
    np.isnan: lambda x, y: np.isnan(x) | np.isnan(y),
    np.isinf: lambda x, y: np.isinf(x) | np.isinf(y),
    np.isfinite: lambda x, y: np.isfinite(x) & np.isfinite(y),
    np.equal: lambda a, b, c, d: (a == c) & (b == d),
    np.not_equal: lambda a, b, c, d: (a != c) | (b != d),
    np.less: _is_less,
    np.less_equal: _is_at_most,
    np.greater: lambda a, b, c, d: _is_less(c, d, a, b),
    np.greater_equal: lambda a, b, c, d: _is_at_most(c, d, a, b),
    np.minimum: lambda a, b, c, d: _either(_is_at_most(a, b, c, d), a, b, c, d),
    np.maximum: lambda a, b, c, d: _either(_is_at_most(c, d, a, b), a, b, c, d),
}


def _constant_power(x: Array, y: Array, exponent: float) -> Array:
    if exponent == 0.5:
        return _each(formulas.sqrt, x, y)
    if exponent != int(exponent) or not 0 < abs(exponent) < formulas.MAX_MULTIPLIED:
        return _each(lambda a, b: formulas.fractional_power(a, b, exponent, 0.0), x, y)
    power = formulas.whole_power(x, y, abs(int(exponent)))
    return pair(*power) if exponent > 0 else _each(formulas.reciprocal, *power)


def _parts(ctx: Context, operand: PyValue, type: Type) -> list[PyValue]:
    def cast(part: PyValue) -> PyValue:
        if isinstance(part, StagedArray):
            return build.result(ctx, build.converted(ctx, part, type))
        return scalar_of(dtypes.as_type(ctx, part, type), numpy=True)

    if isinstance(operand, Complex):
        return [cast(operand.real), cast(operand.imag)]
    zero = 0.0 if kind_of(operand) else ctx.call(np.full_like, [operand, 0, dtypes.DTYPES[type]])
    return [cast(operand), cast(zero)]


def _store(result: Array, out: Array) -> Array:
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"Cannot cast ufunc output from {result.dtype!r} to {out.dtype!r}")
    if result.ndim > out.ndim:
        raise ValueError("an operand has more dimensions than the output array")
    out[...] = result
    return out


def _call(
    ufunc: np.ufunc, ctx: Context, *args: PyValue, out: PyValue = None, dtype: Any = None
) -> PyValue:
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise Refusal(f"{ufunc.__name__} takes {ufunc.nin} operands, not {len(args)}")
    operands = [ctx.call(as_numbers, [arg]) for arg in args[: ufunc.nin]]
    if dtype is not None:
        operands = [ctx.call(np.asarray, [operand, dtype]) for operand in operands]
    if any(isinstance(operand, Complex) for operand in operands):
        result = _compute(ctx, ufunc, operands)
    else:
        result = ctx.call(ufunc, operands)
    target = [*args[ufunc.nin :], *(out if isinstance(out, tuple) else [out])][0]
    return result if target is None else ctx.call(_store, [result, target])


def _compute(ctx: Context, ufunc: np.ufunc, operands: list[PyValue]) -> PyValue:
    reals = [x.real if isinstance(x, Complex) else x for x in operands]
    described = [x.element if isinstance(x, StagedArray) else dtypes.promotable(x) for x in reals]
    # Beside one of Python's complex numbers, an integer of any width counts as a double.
    type = F32 if dtypes.promote(float, *described) is F32 else F64
    parts = [part for operand in operands for part in _parts(ctx, operand, type)]
    if ufunc in _ON_PARTS:
        return ctx.call(_ON_PARTS[ufunc], parts)
    exponent = operands[-1]
    if ufunc is np.power and isinstance(exponent, int | float) and math.isfinite(exponent):
        return ctx.call(_constant_power, [*parts[:2], exponent])
    return ctx.call(_each, [getattr(formulas, ufunc.__name__), *parts])


for _ufunc in (*_ON_PARTS, *(getattr(np, name) for name in _BY_ELEMENT.split())):
    on_complex(_ufunc, staged=True)(partial(_call, _ufunc))


def doubles(z: Any) -> formulas.Pair:
    return np.float64(z.real), np.float64(z.imag)


@on_complex(complex.__add__)
def _add(a: Any, b: Any) -> complex:
    if _KEEPS_REALS and not (isinstance(a, complex) and isinstance(b, complex)):
        return complex(a.real + b.real, a.imag if isinstance(a, complex) else b.imag)
    return complex(a.real + b.real, a.imag + b.imag)


@on_complex(complex.__sub__)
def _subtract(a: Any, b: Any) -> complex:
    if _KEEPS_REALS and not isinstance(a, complex):
        return complex(a - b.real, -b.imag)
    return complex(a.real - b.real, a.imag - b.imag)


@on_complex(complex.__mul__)
def _multiply(a: Any, b: Any) -> complex:
    if _KEEPS_REALS and not (isinstance(a, complex) and isinstance(b, complex)):
        z, factor = (a, b) if isinstance(a, complex) else (b, a)
        return complex(z.real * factor, z.imag * factor)
    return complex(*formulas.multiply(*doubles(a), *doubles(b)))


def is_zero(z: Any) -> Any:
    return (detach(z.real) == 0.0) & (detach(z.imag) == 0.0)


@on_complex(complex.__truediv__)
def _divide(a: Any, b: Any) -> complex:
    if is_zero(b):
        raise ZeroDivisionError("complex division by zero")
    if _KEEPS_REALS and not isinstance(b, complex):
        return complex(a.real / b, a.imag / b)
    return complex(*formulas.python_divide(*doubles(a), *doubles(b)))


@on_complex(complex.__pow__)
def _power(a: Any, b: Any) -> complex:
    if is_zero(a) and (detach(b.real) < 0.0 or detach(b.imag) != 0.0):
        raise ZeroDivisionError("0.0 to a negative or complex power")
    result = np.power(np.complex128(a), b)
    if np.isinf(result):
        raise OverflowError("complex exponentiation")
    return complex(result)


@on_complex(complex.__abs__)
def _absolute(z: complex) -> float:
    size = np.hypot(*doubles(z))
    if np.isinf(size) and np.isfinite(z):
        raise OverflowError("absolute value too large")
    return float(size)


on_complex(complex.__eq__)(lambda a, b: bool((a.real == b.real) & (a.imag == b.imag)))
on_complex(complex.__ne__)(lambda a, b: bool((a.real != b.real) | (a.imag != b.imag)))
on_complex(complex.__neg__)(lambda z: complex(-z.real, -z.imag))
on_complex(complex.__pos__)(lambda z: complex(z.real, z.imag))
