"""Tuples, lists, strings and ranges: indexing, slicing, joining and comparing.

Where the items can be counted, Python's own list does the work. The functions that take no context
are in the subset, for the rest.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from adsil.frontend.core import scalars
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import check, throw
from adsil.frontend.core.flow import branch, negate, split, usable
from adsil.frontend.core.opaque import Held
from adsil.frontend.core.refusals import require
from adsil.frontend.core.registry import primitive
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import (
    BAD,
    Abandoned,
    Choice,
    Indexed,
    Numeric,
    Part,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    is_constant,
    kind_of,
    python_type,
    scalar_of,
)
from adsil.frontend.python.objects import picking
from adsil.frontend.python.objects.lists import AnyList, HeapList, List, new_list, static_items
from adsil.ir import ops
from adsil.ir.module import Value
from adsil.ir.types import I64

MAX_REPEATED = 64  # items of a list made by `*` that are held one by one


class Range(Staged):
    """A range whose bounds are Python ints, not all constant."""

    __slots__ = ("start", "step", "stop")

    def __init__(self, start: PyValue, stop: PyValue, step: PyValue) -> None:
        self.start, self.stop, self.step = start, stop, step

    def python_type(self) -> type:
        return range

    def getattr(self, ctx: Context, name: str) -> PyValue:
        return getattr(self, name) if name in self.__slots__ else NotImplemented

    def binary(self, ctx: Context, name: str, other: PyValue, reflected: bool) -> PyValue:
        if name not in ("eq", "ne") or python_type(other) is not range:
            return NotImplemented
        equal = ctx.call(_equal, [self, other])
        return equal if name == "eq" else negate(ctx, equal)

    def _span(self, ctx: Context) -> Value:
        """The length, or anything negative in place of 0."""
        builder = ctx.builder
        start, stop, step = (ctx.ir(part, I64) for part in (self.start, self.stop, self.step))
        if self.step == 1:
            return stop if self.start == 0 else ctx.ir(ctx.binary("sub", self.stop, self.start))
        if self.step == -1:
            return builder.op(ops.sub, start, stop)
        return builder.op(
            ops.neg, builder.op(ops.floor_div, builder.op(ops.sub, start, stop), step)
        )

    def length(self, ctx: Context) -> Numeric:
        return Scalar(ctx.builder.op(ops.max_, self._span(ctx), 0))

    def iterate(self, ctx: Context) -> Indexed:
        return Indexed(self.length(ctx), lambda index: range_item(ctx, self, index))

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return None, (self.start, self.stop, self.step)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        return make_range(*parts)


SEQUENCES = (tuple, str, bytes, range, Range, List, HeapList)


def make_range(*bounds: Any) -> Any:
    return range(*bounds) if is_constant(bounds) else Range(*bounds)


def range_item(ctx: Context, span: range | Range, index: Numeric) -> PyValue:
    if type(span) is range and type(index) is not Scalar:
        return span.start + index * span.step
    builder = ctx.builder
    if span.step == -1:
        return scalar_of(builder.index_op(ops.sub, ctx.ir(span.start), ctx.ir(index)))
    distance = builder.index_op(ops.mul, ctx.ir(index), ctx.ir(span.step))
    return scalar_of(builder.index_op(ops.add, distance, ctx.ir(span.start)))


def as_index(ctx: Context, value: Any) -> Numeric:
    """`operator.index`."""
    if type(value) is int:
        return value
    if value is BAD:
        raise Abandoned
    if type(value) is Choice:
        return split(ctx, value, lambda option: as_index(ctx, option))
    if method := ctx.method(value, "__index__"):
        value = ctx.call(method)
    if getattr(value, "rank", None) == 0:
        value = ctx.number(value)
    kind = kind_of(value)
    if kind is None or (kind is float and getattr(value, "is_int", None) is None):
        name = python_type(value).__name__
        throw(ctx, TypeError, f"'{name}' object cannot be interpreted as an integer")
    return Scalar(ctx.ir(value, I64)) if type(value) is Scalar else int(value)


def _place(ctx: Context, whole: PyValue, index: Numeric, action: str = "") -> PyValue:
    """The place that an index means, which counts from the end if it is negative."""
    index, count = as_index(ctx, index), ctx.length(whole)
    message = f"{python_type(whole).__name__} {action}index out of range"
    if type(index) is int:
        place = ctx.binary("add", count, index) if index < 0 else index
        fits = ctx.binary("ge", place, 0) if index < 0 else ctx.binary("lt", index, count)
        check(ctx, fits, IndexError, message)
        return place
    builder, size = ctx.builder, ctx.ir(count)
    wrapped = builder.op(ops.add, index.value, size, unchecked=True)
    value = builder.op(ops.select, builder.cmp("lt", index.value, 0), wrapped, index.value)
    fits = builder.op(ops.and_, builder.cmp("ge", value, 0), builder.cmp("lt", value, size))
    check(ctx, fits, IndexError, message)
    return Scalar(value)


def item_at(ctx: Context, whole: Any, place: Any) -> PyValue:
    if isinstance(whole, range | Range):
        return range_item(ctx, whole, place)
    if isinstance(whole, AnyList):
        return whole.get(ctx, place)
    return usable(ctx, picking.pick(ctx, whole, place, whole))


def _bounds(ctx: Context, cut: slice) -> slice:
    parts = [None if p is None else as_index(ctx, p) for p in (cut.start, cut.stop, cut.step)]
    if ctx.options.eager:
        parts = [part if ctx.known(part) is None else ctx.known(part) for part in parts]
    return slice(*parts)


def _clamp(bound: Any, count: int, default: int, lowest: int) -> Any:
    if bound is None:
        return default
    return max(bound + count, lowest) if bound < 0 else min(bound, count + lowest)


def places(cut: slice, count: int) -> range:
    """The places that a slice takes, of `count`."""
    step = 1 if cut.step is None else cut.step
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if step > 0:
        return range(_clamp(cut.start, count, 0, 0), _clamp(cut.stop, count, count, 0), step)
    return range(_clamp(cut.start, count, count - 1, -1), _clamp(cut.stop, count, -1, -1), step)


def _sliced(whole: Any, cut: slice) -> Any:
    taken = places(cut, len(whole))
    if isinstance(whole, range):
        start, step = whole.start, whole.step
        return range(start + taken.start * step, start + taken.stop * step, step * taken.step)
    items = [whole[place] for place in taken]
    return items if isinstance(whole, list) else tuple(items)


def get_item(ctx: Context, whole: Any, index: PyValue) -> PyValue:
    if type(index) is not slice:
        return item_at(ctx, whole, _place(ctx, whole, index))
    cut, items = _bounds(ctx, index), static_items(ctx, whole)
    if isinstance(whole, str | bytes):
        cut = ctx.constant(cut, "a slice of a string")
    if (items is None and type(whole) is not range) or not is_constant(cut):
        return ctx.call(_sliced, [whole, cut])
    part = scalars.evaluate(ctx, (whole if items is None else items).__getitem__, cut)
    return new_list(ctx, part) if type(whole) is List else part


@primitive
def truncate(ctx: Context, items: PyValue, length: PyValue) -> None:
    split(ctx, items, lambda one: ctx.view(one).truncate(ctx, length))


def _assign_slice(whole: list[Any], cut: slice, new: list[Any]) -> None:
    taken = places(cut, len(whole))
    if len(taken) == len(new):
        for place, item in zip(taken, new):  # noqa: B905
            whole[place] = item
    elif taken.step != 1:
        raise ValueError("attempt to assign a sequence of another size to an extended slice")
    else:
        rest = whole[max(taken.start, taken.stop) :]
        truncate(whole, taken.start)
        whole.extend(new)
        whole.extend(rest)


def edit(ctx: Context, whole: Any, method: Any, *args: PyValue) -> PyValue:
    """Apply a method of Python's list to the items, or give NotImplemented if they are unknown."""
    items = static_items(ctx, whole)
    if items is None:
        return NotImplemented
    result = scalars.evaluate(ctx, method, items, *args)
    whole.replace(ctx, items)
    return result


def set_item(ctx: Context, whole: AnyList, index: PyValue, value: PyValue) -> None:
    if type(index) is not slice:
        whole.set(ctx, _place(ctx, whole, index, "assignment "), value)
        return
    cut, new = _bounds(ctx, index), ctx.call(list, [value])
    items = static_items(ctx, new) if is_constant(cut) else None
    if items is None or edit(ctx, whole, list.__setitem__, cut, items) is NotImplemented:
        ctx.call(_assign_slice, [whole, cut, new])


def _delete_at(whole: list[Any], place: int) -> None:
    for later in range(place + 1, len(whole)):
        whole[later - 1] = whole[later]
    truncate(whole, len(whole) - 1)


def _delete_slice(whole: list[Any], cut: slice) -> None:
    taken = places(cut, len(whole))
    for place in reversed(taken) if taken.step > 0 else taken:
        del whole[place]


def delete_item(ctx: Context, whole: AnyList, index: Any) -> None:
    is_slice = type(index) is slice
    index = _bounds(ctx, index) if is_slice else _place(ctx, whole, index, "assignment ")
    if not is_constant(index) or edit(ctx, whole, list.__delitem__, index) is NotImplemented:
        ctx.call(_delete_slice if is_slice else _delete_at, [whole, index])


def _joined(first: Any, second: Any) -> Any:
    items = list(first)
    items.extend(second)
    return items if isinstance(first, list) else tuple(items)


def _repeated(items: Any, count: int) -> Any:
    result = [item for _ in range(count) for item in items]
    return result if isinstance(items, list) else tuple(result)


@primitive
def same_or_equal(ctx: Context, a: PyValue, b: PyValue) -> PyValue:
    """How a container compares its items: one object equals itself, even a NaN or an array."""
    if a is b or (type(a) is type(b) is Scalar and a.value is b.value and not a.numpy):
        return a is not BAD
    for choice, other in ((a, b), (b, a)):
        if type(choice) is Choice and any(hasattr(option, "rank") for option in choice.options):
            return split(ctx, choice, partial(same_or_equal, ctx, other))
    if python_type(a) is python_type(b) is np.ndarray and type(a) is type(b) is not Held:
        is_same = lie_alike(ctx, a, b)
        return branch(ctx, is_same, lambda: True, lambda: ctx.truth(ctx.binary("eq", a, b)))
    if _may_be_nan(a) and _may_be_nan(b):
        numbers = [ctx.ir(ctx.truth(ctx.binary("eq", side, side))) for side in (a, b)]
        message = "cannot tell whether two NaNs in a container are the same object, as Python does"
        require(ctx, ctx.builder.op(ops.or_, *numbers), Refusal(message, "test with math.isnan"))
    return ctx.truth(ctx.binary("eq", a, b))


def lie_alike(ctx: Context, a: Any, b: Any) -> PyValue:
    """Whether two arrays are the same elements in memory."""
    first, second = (side.real if type(side) is Complex else side for side in (a, b))
    if first.value.type != second.value.type:
        return False
    op = ctx.builder.op

    def layout(array: Any) -> list[Value]:
        strides = (op(ops.address, array.value, axis=axis) for axis in range(array.rank))
        return [op(ops.address, array.value), *array.shape, *strides]

    tests = map(partial(ctx.builder.cmp, "eq"), layout(first), layout(second))
    return scalar_of(reduce(partial(op, ops.and_), tests))


def _may_be_nan(value: Numeric) -> bool:
    return kind_of(value) is float and (type(value) is Scalar or math.isnan(value))


def _equal(first: Any, second: Any) -> bool:
    if len(first) != len(second):
        return False
    for a, b in zip(first, second):  # noqa: B905, SIM110
        if not same_or_equal(a, b):
            return False
    return True


def _ordered(compare: Any, first: Any, second: Any) -> Any:
    for a, b in zip(first, second):  # noqa: B905
        if not same_or_equal(a, b):
            return compare(a, b)
    return compare(len(first), len(second))


def _family(ctx: Context, value: PyValue) -> type | None:
    cls = python_type(value)
    return next((base for base in (tuple, list) if issubclass(cls, base)), None)


def binary(ctx: Context, name: str, a: PyValue, b: PyValue) -> PyValue:
    """An operator on tuples or lists."""
    if name == "mul" and kind_of(a):
        a, b = b, a
    family = _family(ctx, a)
    if family is None:
        return NotImplemented
    first, second = (static_items(ctx, ctx.view(side)) for side in (a, b))
    if name == "mul" and kind_of(b):
        count = as_index(ctx, b)
        count = (ctx.known(count) or count) if ctx.options.eager else count
        if first is None or type(count) is not int:
            return ctx.call(_repeated, [a, count])
        if family is list and len(first) * count > MAX_REPEATED and not ctx.options.eager:
            return ctx.call(_repeated, [a, count])
        return _new_sequence(ctx, family, list(first) * count)
    if _family(ctx, b) is not family:
        return NotImplemented
    if name == "add":
        if first is None or second is None:
            return ctx.call(_joined, [a, b])
        return _new_sequence(ctx, family, [*first, *second])
    if name in ("eq", "ne"):
        equal = ctx.call(_equal, [a, b])
        return equal if name == "eq" else negate(ctx, equal)
    if name in scalars.COMPARISONS:
        return ctx.call(_ordered, [scalars.NATIVE[name], a, b])
    return NotImplemented


def fold(
    ctx: Context, count: PyValue, state: PyValue, body: Callable[[Any, Any], PyValue]
) -> PyValue:
    """The state after `state = body(index, state)` for each index below `count`."""
    holder = Store()
    ctx.state.create(holder, ctx.position.site(), {0: state})
    with ctx.position.library():
        ctx.for_each(
            make_range(0, count, 1),
            lambda index: ctx.state.write(holder, 0, body(index, holder.slots[0])),
        )
    return holder.slots[0]


def _new_sequence(ctx: Context, cls: type, items: Sequence[PyValue]) -> PyValue:
    return new_list(ctx, items) if cls is list else tuple(items)
