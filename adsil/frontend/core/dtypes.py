"""NumPy's dtypes as IR types: promotion, by NumPy's own tables, and conversion."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import check, throw
from adsil.frontend.core.text import escape
from adsil.frontend.core.values import (
    NeedsReal,
    Numeric,
    Refusal,
    is_numpy,
    kind_of,
    scalar_of,
    type_of,
)
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Value, const
from adsil.ir.types import F64, I64, OF_NUMPY, OF_PYTHON, SCALARS, U64, Type

# An operand, as promotion sees it. The class `int` or `float` stands for a *weak* scalar: one of
# Python's, which takes the dtype of what is beside it.
Promotable = Type | type

DTYPES: dict[Type, np.dtype[Any]] = {type: np.dtype(type.scalar.numpy) for type in SCALARS}
UFUNCS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "divmod": np.divmod, "pow": np.power},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "invert": np.invert},
    **{"lshift": np.left_shift, "rshift": np.right_shift, "matmul": np.matmul},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
    **{"neg": np.negative, "pos": np.positive, "abs": np.absolute},
}


def of_dtype(dtype: np.dtype[Any]) -> Type:
    if dtype in (np.complex128, np.complex64):
        raise NeedsReal
    if dtype.name not in OF_NUMPY or not dtype.isnative:
        help = "use float64, float32, their complex types, an integer type or bool"
        raise Refusal(f"cannot compile arrays of {dtype}", help)
    return OF_NUMPY[dtype.name]


def parse(ctx: Context, dtype: Any, default: Type) -> Type:
    """The element type that a `dtype` argument asks for."""
    if dtype is None:
        return default
    try:
        return of_dtype(np.dtype(ctx.constant(dtype, "the dtype")))
    except TypeError as error:
        raise Refusal(str(error)) from None


def promotable(number: Numeric) -> Promotable:
    kind = kind_of(number)
    return type_of(number) if is_numpy(number) or kind is bool or kind is None else kind


@cache
def promote(*operands: Promotable) -> Type:
    """`np.result_type`."""
    return of_dtype(np.result_type(*(DTYPES[o] if isinstance(o, Type) else o() for o in operands)))


def can_cast(source: Type, target: Type, casting: Any = "same_kind") -> bool:
    return bool(np.can_cast(DTYPES[source], DTYPES[target], casting))


@cache
def _resolve(
    ufunc: np.ufunc, operands: tuple[Promotable, ...], result: Type | None, casting: Any
) -> tuple[Type, ...] | str:
    if not any(isinstance(operand, Type) for operand in operands):
        operands = tuple(OF_PYTHON.get(o, o) for o in operands)  # type: ignore[arg-type]
    given = [DTYPES[o] if isinstance(o, Type) else o for o in operands]
    options: dict[str, Any] = {"casting": casting}
    if result is not None:
        options["signature"] = (*[None] * ufunc.nin, *[DTYPES[result]] * ufunc.nout)
    try:
        loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), **options)
    except TypeError as error:
        return str(error)
    if np.dtype(np.float16) in loop[ufunc.nin :]:
        message = f"{ufunc.__name__} of 8-bit integers or booleans gives float16 in NumPy"
        raise Refusal(f"{message}, which adsil lacks", "convert them with astype(np.float32)")
    return tuple(of_dtype(np.promote_types(d, "f") if d == np.float16 else d) for d in loop)


def loop_of(
    ctx: Context,
    ufunc: np.ufunc,
    operands: Sequence[Promotable],
    result: Type | None = None,
    casting: str = "same_kind",
) -> tuple[Type, ...]:
    """The types of NumPy's loop for these operands, then of its results."""
    loop = _resolve(ufunc, tuple(operands), result, casting)
    if isinstance(loop, str):
        throw(ctx, TypeError, escape(loop))
    return loop


def cast(builder: Builder, value: Value, type: Type) -> Value:
    """Convert as `astype` does. Where that warns and gives an arbitrary integer, this fails."""
    if not (value.type.is_float and type.is_integer):
        return builder.convert(value, type)
    if type is U64:
        is_high = builder.folded(ops.cmp, value, 2.0**63, predicate="ge")
        value = builder.folded(ops.select, is_high, builder.folded(ops.sub, value, 2.0**64), value)
    elif type is not I64 and (type.scalar.kind == "i" or type.scalar.bits < 32):
        builder.folded(ops.to_int, builder.folded(ops.mul, value, 2.0**32))  # it goes by an int32
    return builder.convert(builder.folded(ops.to_int, value), type)


def within(ctx: Context, whole: Value | int, type: Type) -> Value:
    """A Python int in an integer type, or NumPy's OverflowError."""
    builder, integers = ctx.builder, type.scalar.integers
    message = f"Python integer {{}} out of bounds for {type.scalar.numpy}"
    if not isinstance(whole, Value):
        check(ctx, whole in integers, OverflowError, message.format(whole))
        return const(whole, type)
    own = whole.type.scalar.integers
    for predicate, bound in (("ge", integers[0]), ("le", integers[-1])):
        if own[0] < bound < own[-1]:
            fits = builder.folded(ops.cmp, whole, const(bound, whole.type), predicate=predicate)
            check(ctx, scalar_of(fits), OverflowError, message, scalar_of(whole))
    return builder.convert(whole, type)


def exactly(ctx: Context, number: Numeric) -> Value:
    """A number in a type of its own, which for a large Python int is uint64."""
    return ctx.ir(number, U64 if type(number) is int and number >= 2**63 else None)


def as_type(ctx: Context, number: Numeric, type: Type) -> Value:
    """A number in a type. NumPy's own wraps, but one of Python's must fit."""
    kind = kind_of(number)
    if is_numpy(number) or kind is bool:
        return cast(ctx.builder, ctx.ir(number), type)
    if not type.is_integer:
        return ctx.builder.convert(ctx.ir(number, F64), type)
    if isinstance(number, int):
        return within(ctx, int(number), type)
    if kind is int or type in (I64, U64):
        value = ctx.ir(number)
        if kind is not int and type is U64:
            fits = ctx.builder.folded(ops.not_, ctx.builder.cmp("le", value, -1.0))
            check(ctx, scalar_of(fits), OverflowError, "a negative number does not fit in uint64")
        return within(ctx, value, type) if kind is int else cast(ctx.builder, value, type)
    return within(ctx, cast(ctx.builder, ctx.ir(number), I64), type)
