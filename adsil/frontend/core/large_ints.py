"""Ints past 64 bits, where they only meet floats, as in `x**k / 2**k` or a running factorial.

A call that has overflowed is made again by code in which a product of ints is a float marked as an
int. That is exact up to 2**53. Past it, whatever needs every digit is an overflow.
"""

from __future__ import annotations

import math

from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import primitive
from adsil.frontend.core.values import Numeric, PathEnded, Scalar, is_numpy, kind_of
from adsil.ir import ops
from adsil.ir.module import Value, const
from adsil.ir.types import F64

EXACT = 2**53  # every int up to this is a float
OVERFLOW = "integer overflow: the result does not fit in 64 bits"
_CANCELLATION = 2.0**-8  # a difference that is a smaller part of its terms has lost its digits
_GROWING = ("mul", "pow", "lshift")


def require_fit(ctx: Context, fits: Value | bool) -> None:
    """Python's ints have no such limit, so no `except` of the program's may take this."""
    if fits is False:
        ctx.builder.emit(ops.raise_, error="OverflowError", message=OVERFLOW)
        raise PathEnded
    if fits is not True:
        ctx.builder.emit(ops.check, fits, error="OverflowError", message=OVERFLOW)


def _is_int(number: Numeric) -> Value:
    return getattr(number, "is_int", None) or const(kind_of(number) is not float)


def _size(ctx: Context, number: Numeric) -> Value:
    """Its magnitude if it is an int, and otherwise 0."""
    op = ctx.builder.op
    return op(ops.select, _is_int(number), op(ops.abs_, op(ops.detach, ctx.ir(number, F64))), 0.0)


def require_exact(ctx: Context, number: Numeric, bound: int = EXACT) -> None:
    """Before a use of every digit of a float that may be an int."""
    if getattr(number, "is_int", None) is not None and (ctx.options.large_ints or bound != EXACT):
        most = float(EXACT if ctx.options.large_ints else bound)
        require_fit(ctx, ctx.builder.cmp("lt", _size(ctx, number), most))


def applies(ctx: Context, name: str, a: Numeric, b: Numeric) -> bool:
    """Whether an operator is to be left to `binary`."""
    if any(is_numpy(n) or _is_int(n) is const(False) for n in (a, b)):
        return False
    is_large = any(
        getattr(n, "is_int", None) or (type(n) is int and abs(n) > EXACT) for n in (a, b)
    )
    if name in ("add", "sub", "lt", "le", "gt", "ge", "eq", "ne"):
        return is_large
    return name in _GROWING and (is_large or not ctx.position.in_library)


def binary(ctx: Context, name: str, a: Numeric, b: Numeric) -> Numeric:
    op, cmp = ctx.builder.op, ctx.builder.cmp
    x, y = (Scalar(ctx.ir(number, F64)) for number in (a, b))
    is_int = op(ops.and_, _is_int(a), _is_int(b))
    if name == "lshift":
        require_fit(ctx, op(ops.and_, is_int, cmp("ge", y.value, 0.0)))
        name, y = "mul", Scalar(op(ops.pow_, 2.0, y.value))
    result = ctx.binary(name, x, y)
    if name not in _GROWING:
        terms = op(ops.max_, _size(ctx, a), _size(ctx, b))
        gap = op(ops.abs_, op(ops.add if name == "add" else ops.sub, x.value, y.value))
        is_clear = cmp("ge", op(ops.detach, gap), op(ops.mul, terms, _CANCELLATION))
        require_fit(ctx, op(ops.or_, cmp("lt", terms, float(EXACT)), is_clear))
    if kind_of(result) is bool:
        return result
    if name == "pow":
        is_int = op(ops.and_, is_int, cmp("ge", y.value, 0.0))
    marked = Scalar(ctx.ir(result), is_int=is_int)
    require_fit(ctx, cmp("lt", _size(ctx, marked), math.inf))
    return marked


@primitive
def unbounded(ctx: Context, number: Numeric) -> Numeric:
    """In the subset: an int whose products may grow past 64 bits."""
    is_wanted = ctx.options.large_ints and kind_of(number) is int and not is_numpy(number)
    return Scalar(ctx.ir(number, F64), is_int=const(True)) if is_wanted else number


@primitive
def rounded(ctx: Context, number: Numeric) -> Numeric:
    """In the subset: the int that a large float stands for."""
    return Scalar(ctx.ir(number, F64), is_int=const(True))


@primitive
def holds_large_ints(ctx: Context) -> bool:
    return ctx.options.large_ints
