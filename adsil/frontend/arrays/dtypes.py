"""The three element types, and conversions between them."""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.frontend.core.context import Context
from adsil.frontend.core.values import Refusal
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Const, Value, const
from adsil.ir.types import F64, I1, I64, Type

ORDER = (I1, I64, F64)  # each holds the values of those before it
DTYPES: dict[Type, np.dtype[Any]] = {I1: np.dtype(bool), I64: np.dtype(int), F64: np.dtype(float)}
OF_LETTER = {"b": I1, "i": I64, "u": I64, "f": F64}


def widest(*types: Type) -> Type:
    return max(types, key=ORDER.index)


def zero(type: Type) -> Const:
    return const(DTYPES[type].type(0).item())


def parse(ctx: Context, dtype: Any, default: Type) -> Type:
    """The element type that a `dtype` argument asks for. Narrower floats are widened."""
    if dtype is None:
        return default
    dtype = ctx.constant(dtype, "the dtype")
    try:
        wanted = np.dtype(dtype)
    except TypeError as error:
        raise Refusal(str(error)) from None
    if wanted.kind == "b" or (wanted.kind in "if" and wanted.itemsize in (4, 8)):
        return OF_LETTER[wanted.kind]
    raise Refusal(f"cannot compile arrays of {wanted}", "use float, int or bool")


def cast(builder: Builder, value: Value, type: Type) -> Value:
    """Convert as `astype` does, except that a float which no integer can hold is an error."""
    if value.type is type:
        return value
    if isinstance(value, Const) and (value.type is not F64 or type is I1):
        return const(DTYPES[type].type(value.value).item())
    if type is I1:
        return builder.cmp("ne", value, zero(value.type))
    if value.type is I1:
        return builder.op(ops.select, value, 1.0 if type is F64 else 1, zero(type))
    return builder.op(ops.to_float if type is F64 else ops.to_int, value)
