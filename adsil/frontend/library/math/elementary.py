"""The functions of `math` that are one IR operation, with the exceptions that Python adds."""

from __future__ import annotations

import math
from collections.abc import Callable

from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import check
from adsil.frontend.core.registry import intrinsic, replaces
from adsil.frontend.core.values import PyValue, is_constant, scalar_of
from adsil.frontend.library.primitives import Number, as_factorial, run_now
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Value
from adsil.ir.types import F64

# Builds the test of whether operands are outside a function's domain. NaN never is.
Outside = Callable[..., Value]


def _infinite(b: Builder, x: Value) -> Value:
    return b.cmp("eq", b.op(ops.abs_, x), math.inf)


def _finite(b: Builder, x: Value) -> Value:
    return b.cmp("lt", b.op(ops.abs_, x), math.inf)


def _where(predicate: str, bound: float) -> Outside:
    return lambda b, x: b.cmp(predicate, x, bound)


def _where_size(predicate: str, bound: float) -> Outside:
    return lambda b, x: b.cmp(predicate, b.op(ops.abs_, x), bound)


def _gamma_pole(b: Builder, x: Value) -> Value:
    return b.op(ops.and_, b.cmp("le", x, 0.0), b.cmp("eq", x, b.op(ops.floor, x)))


def _lgamma_pole(b: Builder, x: Value) -> Value:
    return b.op(ops.and_, _gamma_pole(b, x), _finite(b, x))


def _no_remainder(b: Builder, x: Value, y: Value) -> Value:
    numbers = b.op(ops.and_, b.cmp("eq", x, x), b.cmp("eq", y, y))
    return b.op(ops.and_, numbers, b.op(ops.or_, _infinite(b, x), b.cmp("eq", y, 0.0)))


def _no_power(b: Builder, x: Value, y: Value) -> Value:
    root = b.op(ops.and_, b.cmp("lt", x, 0.0), b.cmp("ne", y, b.op(ops.floor, y)))
    pole = b.op(ops.and_, b.cmp("eq", x, 0.0), b.cmp("lt", y, 0.0))
    finite = b.op(ops.and_, _finite(b, x), _finite(b, y))
    return b.op(ops.and_, finite, b.op(ops.or_, root, pole))


def _define(
    target: Callable[..., float],
    op: ops.Op,
    outside: Outside | None = None,
    *,
    overflows: bool = False,
    binary: bool = False,
) -> None:
    def stage(ctx: Context, *args: PyValue) -> Number:
        if is_constant(args):
            return run_now(ctx, target, *args)
        operands = [ctx.ir(ctx.number(arg), F64) for arg in args]

        def raise_if(condition: Value, error: type[Exception], message: str) -> None:
            check(ctx, scalar_of(ctx.builder.op(ops.not_, condition)), error, message)

        if outside:
            raise_if(outside(ctx.builder, *operands), ValueError, "math domain error")
        b = ctx.builder
        result = b.op(op, *operands)
        if overflows:
            overflowed = _infinite(b, result)
            for operand in operands:
                overflowed = b.op(ops.and_, overflowed, _finite(b, operand))
            raise_if(overflowed, OverflowError, "math range error")
        return scalar_of(result)

    if binary:
        intrinsic(target)(lambda ctx, x, y, /: stage(ctx, x, y))
    else:
        intrinsic(target)(lambda ctx, x, /: stage(ctx, x))


def _rounded_gamma(x: float) -> float:
    return math.gamma(x)


def _natural_log(x: float) -> float:
    return math.log(x)


_define(math.sqrt, ops.sqrt, _where("lt", 0.0))
_define(math.cbrt, ops.cbrt)
_define(math.fabs, ops.abs_)
_define(math.exp, ops.exp, overflows=True)
_define(math.exp2, ops.exp2, overflows=True)
_define(math.expm1, ops.expm1, overflows=True)
_define(_natural_log, ops.log, _where("le", 0.0))
_define(math.log2, ops.log2, _where("le", 0.0))
_define(math.log10, ops.log10, _where("le", 0.0))
_define(math.log1p, ops.log1p, _where("le", -1.0))
_define(math.sin, ops.sin, _infinite)
_define(math.cos, ops.cos, _infinite)
_define(math.tan, ops.tan, _infinite)
_define(math.asin, ops.asin, _where_size("gt", 1.0))
_define(math.acos, ops.acos, _where_size("gt", 1.0))
_define(math.atan, ops.atan)
_define(math.sinh, ops.sinh, overflows=True)
_define(math.cosh, ops.cosh, overflows=True)
_define(math.tanh, ops.tanh)
_define(math.asinh, ops.asinh)
_define(math.acosh, ops.acosh, _where("lt", 1.0))
_define(math.atanh, ops.atanh, _where_size("ge", 1.0))
_define(math.erf, ops.erf)
_define(math.erfc, ops.erfc)
_define(_rounded_gamma, ops.gamma, _gamma_pole, overflows=True)
_define(math.lgamma, ops.lgamma, _lgamma_pole, overflows=True)
_define(math.atan2, ops.atan2, binary=True)
_define(math.copysign, ops.copysign, binary=True)
_define(math.nextafter, ops.nextafter, binary=True)
_define(math.fmod, ops.fmod, _no_remainder, binary=True)
_define(math.remainder, ops.remainder, _no_remainder, binary=True)
_define(math.pow, ops.pow_, _no_power, overflows=True, binary=True)


@replaces(math.log)
def log(x: Number, base: Number = None, /) -> float:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


@replaces(math.gamma)
def gamma(x: Number, /) -> float:
    return float(as_factorial(_rounded_gamma(x), float(x)))
