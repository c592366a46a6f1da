"""Arrays made of numbers that are ints on some paths and floats on others.

Such an array holds floats, with a run-time flag for the paths on which NumPy's holds integers.
The values are the same until something is stored in it, and that is refused there.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from adsil.frontend.arrays.array import Array
from adsil.frontend.arrays.templates import aside
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import PyValue, Scalar, kind_of, python_type
from adsil.frontend.python.objects import containers, iteration, sequences
from adsil.ir.module import Value
from adsil.ir.types import I64

T = TypeVar("T")


def marked(ctx: Context, result: T, sources: Iterable[PyValue]) -> T:
    """A result that NumPy makes of integers if all its sources are."""
    if not isinstance(result, Array) or not result.element.is_float:
        return result
    flag = _all_whole(ctx, sources)
    return result.replace(is_int=flag) if type(flag) is Scalar else result  # type: ignore[return-value]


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
        return not value.element.is_float or value.is_int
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
