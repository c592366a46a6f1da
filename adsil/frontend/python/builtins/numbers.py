"""The built-ins that make and compare numbers."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adsil.frontend.core import scalars
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import catches, check
from adsil.frontend.core.flow import branch
from adsil.frontend.core.large_ints import require_exact
from adsil.frontend.core.number_classes import on_each_class, on_each_kind
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import intrinsic, primitive, replaces
from adsil.frontend.core.values import PyValue, Refusal, Scalar, is_constant, is_numpy, kind_of
from adsil.frontend.python.objects import operators, sequences
from adsil.ir import ops
from adsil.ir.types import F64, I64

MISSING: Any = ...
_EXACT_POWERS_OF_TEN = 22
TIDYING_DIGITS = 4


@intrinsic(float)
def _float(ctx: Context, value: PyValue = 0.0, /) -> PyValue:
    if isinstance(value, str):
        return scalars.evaluate(ctx, float, value)
    return scalars.as_float(ctx, ctx.number(value))


@intrinsic(int)
def _int(ctx: Context, value: PyValue = 0, /, *base: PyValue) -> PyValue:
    if isinstance(value, str | bytes):
        return scalars.evaluate(ctx, int, value, *ctx.constant(base, "the base"))
    if method := ctx.method(value, "__int__"):
        return ctx.call(method)
    number = ctx.number(value)
    if scalars.known(number) is not None:
        return scalars.evaluate(ctx, int, scalars.known(number))
    if number.kind is not float:
        return Scalar(ctx.ir(number, I64))
    require_exact(ctx, number)
    if catches(ctx, ValueError):
        check(ctx, ctx.binary("eq", number, number), ValueError, "cannot convert NaN to integer")
    if catches(ctx, OverflowError):
        is_finite = ctx.binary("ne", operators.unary(ctx, "abs", number), float("inf"))
        check(ctx, is_finite, OverflowError, "cannot convert infinity to integer")
    return Scalar(ctx.builder.op(ops.to_int, number.value))


@intrinsic(bool, operator.truth, whole=True)
def _bool(ctx: Context, value: PyValue = False, /) -> PyValue:
    return ctx.truth(value)


@intrinsic(complex)
def _complex(ctx: Context, real: PyValue = 0.0, imag: PyValue = None) -> PyValue:
    if isinstance(real, str):
        return Complex.of(scalars.evaluate(ctx, complex, real))
    if method := ctx.method(real, "__complex__"):
        return _complex(ctx, ctx.call(method), imag)

    def parts(number: PyValue) -> list[Any]:
        halves = (number.real, number.imag) if isinstance(number, Complex) else (number,)
        return [scalars.as_float(ctx, ctx.number(half)) for half in halves]

    x, y = parts(real), [] if imag is None else parts(imag)
    across = ctx.binary("sub", x[0], y[1]) if y[1:] else x[0]
    up = ctx.binary("add", x[1], y[0]) if x[1:] and y else [*x[1:], *y, 0.0][0]
    return Complex(across, up)


@replaces(complex.conjugate)
def _conjugate(z: complex, /) -> complex:
    return complex(z.real, -z.imag)


@intrinsic(abs)
def _abs(ctx: Context, value: PyValue, /) -> PyValue:
    return operators.unary(ctx, "abs", value)


@intrinsic(operator.index)
def _index(ctx: Context, value: PyValue, /) -> PyValue:
    return sequences.as_index(ctx, value)


@intrinsic(float.real, int.real, int.numerator, float.conjugate, int.conjugate)
def _itself(ctx: Context, number: PyValue, /) -> PyValue:
    return operators.unary(ctx, "pos", number)


@intrinsic(float.imag, int.imag)
def _imaginary_part(ctx: Context, number: PyValue, /) -> PyValue:
    return 0.0 if kind_of(number) is float else 0


@replaces(*{float.is_integer, np.float64.is_integer})
def _is_integer(number: float, /) -> bool:
    return bool(number % 1.0 == 0.0)


@replaces(int.bit_length)
def _bit_length(number: int, /) -> int:
    rest, count = abs(number), 0
    while rest:
        rest, count = rest >> 1, count + 1
    return count


@replaces(divmod)
def _divmod(a: Any, b: Any, /) -> Any:
    return a // b, a % b


@replaces(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    limit(exp >= 0, "cannot compile pow() with a modulus and a negative exponent")
    result, base = 1 % mod, base % mod
    while exp:
        if exp & 1:
            result = result * base % mod
        base, exp = base * base % mod, exp >> 1
    return result


@intrinsic(round)
def _round(ctx: Context, number: PyValue, ndigits: PyValue = None) -> PyValue:
    if method := ctx.method(number, "__round__"):
        return ctx.call(method, [] if ndigits is None else [ndigits])
    check(ctx, kind_of(number) is not None, TypeError, "this type doesn't define __round__ method")
    if is_constant((number, ndigits)):
        return scalars.evaluate(ctx, round, number, ndigits)

    def one_kind(number: PyValue) -> PyValue:
        if kind_of(number) is not float and not (is_numpy(number) and ndigits is not None):
            return ctx.call(_round_integer, [_int(ctx, number), ndigits or 0])
        if ndigits is None:
            return _int(ctx, _nearest(ctx, number))
        if is_numpy(number):
            return ctx.call(ctx.getattr(number, "round"), [ndigits])
        digits = ctx.constant(ndigits, "the number of digits")
        if not 0 <= digits <= _EXACT_POWERS_OF_TEN:
            raise Refusal(f"cannot round a float to {digits} digits", "use np.round")
        rounded = ctx.call(_round_decimal, [number, 10.0**digits])
        return tidied(ctx, rounded, number) if digits >= TIDYING_DIGITS else rounded

    is_exact = type(ndigits) is int and 0 <= ndigits <= _EXACT_POWERS_OF_TEN
    return (on_each_class if is_exact else on_each_kind)(ctx, number, one_kind)


@primitive
def tidied(ctx: Context, rounded: Any, number: Any) -> PyValue:
    """The rounded number, with the other's slope: to round to many decimals is a tolerance."""
    op, value = ctx.builder.op, ctx.ir(number, F64)
    change = op(ops.sub, op(ops.detach, value, anchor=True), value)
    is_finite = ctx.builder.cmp("eq", op(ops.detach, change, anchor=True), 0.0)
    still = op(ops.detach, ctx.ir(rounded, F64), anchor=True)
    return Scalar(op(ops.sub, still, op(ops.select, is_finite, change, 0.0)), is_numpy(rounded))


@primitive
def _nearest(ctx: Context, number: PyValue) -> PyValue:
    return Scalar(ctx.builder.op(ops.round_, ctx.ir(number, F64)))


def _round_integer(number: int, digits: int) -> int:
    if digits >= 0:
        return +number
    unit: int = 10**-digits
    count, rest = divmod(number, unit)
    return (count + (2 * rest > unit or (2 * rest == unit and count % 2 == 1))) * unit


def _halves(number: float) -> tuple[float, float]:
    """Veltkamp's split into two floats of 26 bits, whose products are exact."""
    scaled = 134217729.0 * number
    high = scaled - (scaled - number)
    return high, number - high


def _round_decimal(number: float, scale: float) -> float:
    """Python rounds the exact product, so a tie in the rounded one is settled by its error."""
    product = number * scale
    if not abs(product) < 2.0**53:
        return number
    whole: float = _nearest(product)
    if abs(product - whole) == 0.5:
        (a, b), (c, d) = _halves(number), _halves(scale)
        error = ((a * c - product) + a * d + b * c) + b * d
        if error != 0.0 and (error > 0.0) == (product > whole):
            whole += 1.0 if error > 0.0 else -1.0
    return whole / scale


@primitive
def _pick(ctx: Context, condition: PyValue, a: PyValue, b: PyValue) -> PyValue:
    """`a if condition else b`, with no branch if they are numbers."""
    if kind_of(a) and kind_of(b) and kind_of(condition):
        return scalars.choose(ctx, ctx.truth(condition), a, b)
    return branch(ctx, condition, lambda: a, lambda: b)


def _extreme(beats: Any, name: str, args: Any, key: Any, default: Any) -> Any:
    best = rank = MISSING
    for item in args[0] if len(args) == 1 else args:
        score = item if key is None else key(item)
        if rank is MISSING:
            rank = score
            if key is not None:
                best = item
        else:
            wins = beats(score, rank)
            rank = _pick(wins, score, rank)
            if key is not None:
                best = _pick(wins, item, best)
    if key is None:  # the loop then carries one number, which `extrema` can search for
        best = rank
    if best is not MISSING:
        return best
    if default is MISSING:
        raise ValueError(f"{name}() arg is an empty sequence")
    return default


def _register_extreme(target: Any, comparison: str) -> None:
    @intrinsic(target)
    def stage(ctx: Context, *args: PyValue, key: Any = None, default: PyValue = MISSING) -> PyValue:
        if len(args) < 2 or key is not None or not all(map(kind_of, args)):
            beats = scalars.NATIVE[comparison]
            return ctx.call(_extreme, [beats, target.__name__, args, key, default])
        best = args[0]
        for number in args[1:]:
            best = _pick(ctx, ctx.binary(comparison, number, best), number, best)
        return best


_register_extreme(min, "lt")
_register_extreme(max, "gt")


@replaces(sum)
def _sum(iterable: Any, /, start: Any = 0) -> Any:
    for term in iterable:
        start = start + term
    return start


@replaces(any)
def _any(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


@replaces(all)
def _all(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True
