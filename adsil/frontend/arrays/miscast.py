"""Arrays whose dtype in NumPy depends on the path. A run-time flag says when ours is not that.

| Made of | Ours | NumPy's, where the flag is set |
|---|---|---|
| Numbers that are ints on some paths and floats on others | `float64` | `int64` |
| A list of other numbers than `float64`, which may be empty | That of the items | `float64` |

The values are the same until something is stored in it, and that is refused there.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from adsil.frontend.arrays.array import Array
from adsil.frontend.arrays.templates import aside
from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import negate
from adsil.frontend.core.values import PyValue, Scalar, kind_of, python_type
from adsil.frontend.python.objects import containers, iteration, sequences
from adsil.ir.module import Value
from adsil.ir.types import F64, I64

T = TypeVar("T")


def marked(ctx: Context, result: T, sources: Iterable[PyValue]) -> T:
    """A result whose dtype follows from those of its sources."""
    if not isinstance(result, Array):
        return result
    find = _all_whole if result.element is F64 else _any_empty
    flag = find(ctx, sources)
    return result.replace(miscast=flag) if type(flag) is Scalar else result  # type: ignore[return-value]


def _any_empty(ctx: Context, values: Iterable[PyValue]) -> PyValue:
    so_far: PyValue = False
    for value in values:
        flag: PyValue = False
        if isinstance(value, Array):
            flag = value.miscast
        elif issubclass(python_type(value), tuple | list):
            items = iteration.elements(ctx, value)
            flag = (
                ctx.binary("eq", ctx.length(value), 0) if items is None else _any_empty(ctx, items)
            )
        if flag is not False:
            so_far = flag if so_far is False else ctx.binary("or", so_far, flag)
    return so_far


def _all_whole(ctx: Context, values: Iterable[PyValue]) -> PyValue:
    so_far: PyValue = True
    for value in values:
        flag = _is_whole(ctx, value)
        if flag is False:
            return False
        so_far = flag if so_far is True else ctx.binary("and", so_far, flag)
    return so_far


def _is_whole(ctx: Context, value: PyValue) -> PyValue:
    if isinstance(value, Array):
        if value.element.is_float:
            return value.element is F64 and value.miscast
        return value.miscast is False or negate(ctx, value.miscast)
    if type(value) is Scalar and value.is_int is not None:
        return Scalar(value.is_int)
    if not issubclass(python_type(value), tuple | list):
        return kind_of(value) in (int, bool)
    if (items := iteration.elements(ctx, value)) is not None:
        return _all_whole(ctx, items)
    with aside(ctx):
        flag = _is_whole(ctx, containers.get_item(ctx, value, Scalar(Value(I64))))
    if type(flag) is not Scalar:
        return flag

    def step(position: PyValue, so_far: PyValue) -> PyValue:
        return ctx.binary("and", so_far, _is_whole(ctx, containers.get_item(ctx, value, position)))

    length = ctx.length(value)
    return sequences.fold(ctx, length, ctx.binary("gt", length, 0), step)
