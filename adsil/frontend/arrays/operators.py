"""Python's operators on arrays, as the ufuncs that they stand for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from adsil.frontend.arrays import products, ufuncs
from adsil.frontend.arrays.array import Array
from adsil.frontend.arrays.conversion import is_array_like
from adsil.frontend.core.values import Refusal

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "divmod": np.divmod,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "invert": np.invert,
    "abs": np.absolute,
}


def unary(ctx: Context, name: str, array: Array) -> Any:
    return ufuncs.call(ctx, _UFUNCS[name], [array]) if name in _UFUNCS else NotImplemented


def binary(ctx: Context, name: str, left: Any, right: Any) -> Any:
    for side in (left, right):
        if not is_array_like(ctx, side):
            if name in ("eq", "ne") or isinstance(side, complex):
                raise Refusal(f"cannot combine an array with {ctx.python_type(side).__name__}")
            return NotImplemented
    if name == "matmul":
        return products.matmul(ctx, left, right)
    return ufuncs.call(ctx, _UFUNCS[name], [left, right])


def inplace(ctx: Context, name: str, target: Array, other: Any) -> Any:
    if not is_array_like(ctx, other):
        return NotImplemented
    if name == "matmul":
        return products.matmul(ctx, target, other, out=target)
    return ufuncs.call(ctx, _UFUNCS[name], [target, other], out=target)
