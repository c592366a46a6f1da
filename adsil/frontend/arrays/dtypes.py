"""The three element types, and conversions between them."""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.frontend.core.context import Context
from adsil.frontend.core.values import Refusal
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import ZEROS, Const, Value, const
from adsil.ir.types import F64, I1, I64, SCALARS, WIDEST, Type

ORDER = (I1, I64, F64)  # each holds the values of those before it
DTYPES: dict[Type, np.dtype[Any]] = {type: np.dtype(type.scalar.numpy) for type in SCALARS}


def widest(*types: Type) -> Type:
    return max(types, key=ORDER.index)


def zero(type: Type) -> Const:
    return ZEROS[type]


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
        return WIDEST[wanted.kind]
    raise Refusal(f"cannot compile arrays of {wanted}", "use float, int or bool")


def cast(builder: Builder, value: Value, type: Type) -> Value:
    """Convert as `astype` does, except that a float which no integer can hold is an error."""
    if value.type is type:
        return value
    if isinstance(value, Const) and (not value.type.is_float or type is I1):
        return const(DTYPES[type].type(value.value).item())
    if type is I1:
        return builder.cmp("ne", value, zero(value.type))
    if value.type is I1:
        return builder.op(ops.select, value, 1.0 if type is F64 else 1, zero(type))
    return builder.op(ops.to_float if type is F64 else ops.to_int, value)
