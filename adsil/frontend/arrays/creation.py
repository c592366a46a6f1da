"""New arrays: filled with one number, counted, tabulated or joined from others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adsil.frontend.arrays import build, conversion, primitives, ufuncs
from adsil.frontend.arrays.array import Array, Order, is_array_like
from adsil.frontend.arrays.build import element_of
from adsil.frontend.arrays.conversion import as_array, in_order, operand, parse_order
from adsil.frontend.arrays.fusion.emitter import Emitter
from adsil.frontend.arrays.fusion.kernels import Access, Index
from adsil.frontend.arrays.indexing import fitted
from adsil.frontend.arrays.miscast import marked
from adsil.frontend.arrays.reshaping import expand_dims, parse_axis, parse_shape, raveled
from adsil.frontend.arrays.sizes import Shape, sizes_of
from adsil.frontend.arrays.templates import Template
from adsil.frontend.core import dtypes
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import check, throw
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.values import PyValue, Refusal, Scalar, kind_of, scalar_of
from adsil.frontend.python.objects import containers, iteration, operators, sequences
from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import Value
from adsil.ir.types import F32, F64, I64, Type

_NOTHING = object()  # to fill an array with, which leaves it zeroed
_UNEQUAL = "all the input array dimensions except for the concatenation axis must match exactly"


def _filled(ctx: Context, shape: Shape, type: Type, value: PyValue, letter: str) -> Array:
    if value is None and letter == "F":
        return build.transposed(ctx, _filled(ctx, shape[::-1], type, None, "C"))
    # An `empty` array is zeroed too, so that what is never written cannot spoil a derivative.
    if value is None:
        return build.allocate(ctx, shape, type, zeroed=True)
    source = fitted(ctx, conversion.whole_operand(ctx, value, type), shape)
    return in_order(ctx, build.copied(ctx, source, type, shape, follows=False), letter)


def _fill(value: PyValue, type: Type) -> PyValue:
    """What the user fills an array with. NumPy stores None as NaN."""
    if value is None and not type.is_float:
        raise Refusal("cannot fill an array of integers with None", "use a float array")
    return np.nan if value is None else None if value is _NOTHING else value


@intrinsic(np.full)
def _full(
    ctx: Context, shape: Any, fill_value: PyValue, dtype: Any = None, order: Any = None
) -> Array:
    natural = F64 if dtype is not None else element_of(operand(ctx, fill_value))
    type, letter = dtypes.parse(ctx, dtype, natural), parse_order(ctx, order, "CF")
    array = _filled(ctx, parse_shape(ctx, shape), type, _fill(fill_value, type), letter)
    return marked(ctx, array, [fill_value]) if dtype is None else array


@intrinsic(np.full_like)
def _full_like(
    ctx: Context,
    a: PyValue,
    fill_value: PyValue,
    dtype: Any = None,
    order: Any = None,
    *,
    shape: Any = None,
) -> Array:
    like = as_array(ctx, a)
    wanted = like.shape if shape is None else parse_shape(ctx, shape)
    type, letter = dtypes.parse(ctx, dtype, like.element), parse_order(ctx, order, "KCFA")
    if letter == "K" and like.order is Order.F and len(wanted) == like.rank:
        letter = "F"
    array = _filled(ctx, wanted, type, _fill(fill_value, type), "F" if letter == "F" else "C")
    if letter in "KA":
        array = build.following(ctx, array, [like])
    return marked(ctx, array, [a]) if dtype is None else array


def _register_filled(name: str, value: int | None) -> None:
    @intrinsic(getattr(np, name))
    def of_shape(ctx: Context, shape: Any, dtype: Any = None, order: Any = None) -> Array:
        type, letter = dtypes.parse(ctx, dtype, F64), parse_order(ctx, order, "CF")
        return _filled(ctx, parse_shape(ctx, shape), type, value, letter)

    @intrinsic(getattr(np, f"{name}_like"))
    def like(
        ctx: Context, a: PyValue, dtype: Any = None, order: Any = None, *, shape: Any = None
    ) -> Array:
        return _full_like(ctx, a, _NOTHING if value is None else value, dtype, order, shape=shape)


_register_filled("empty", None)
_register_filled("zeros", None)
_register_filled("ones", 1)


@intrinsic(np.ndarray)
def _ndarray(ctx: Context, shape: Any, dtype: Any = None, *, order: Any = None) -> PyValue:
    return ctx.call(np.empty, [shape, dtype, order])


@intrinsic(np.arange)
def _arange(
    ctx: Context, start: PyValue = 0, stop: PyValue = None, step: PyValue = None, dtype: Any = None
) -> Array:
    given = (*((0, start) if stop is None else (start, stop)), 1 if step is None else step)
    bounds = [ufuncs.scalar_of(ctx, x) for x in given]
    limits = [x if kind_of(x) else scalar_of(b, True) for x, b in zip(given, bounds, strict=True)]
    natural = dtypes.promote(I64, *(bound.type for bound in bounds))
    is_single = dtypes.promote(*(dtypes.promotable(x) for x in limits)) is F32
    first, last, stride = (
        dtypes.cast(ctx.builder, b, F32 if is_single else natural) for b in bounds
    )
    count = _count(ctx, *map(scalar_of, (first, last, stride)))
    # NumPy converts the first two elements, and goes on by their difference.
    wanted = dtypes.parse(ctx, dtype, natural)
    type = wanted if wanted.is_float else I64
    if natural.is_float or type.is_float:
        second = ctx.ir(ctx.binary("add", scalar_of(first), scalar_of(stride)))
        first, second = (dtypes.cast(ctx.builder, value, type) for value in (first, second))
        stride = ctx.ir(ctx.binary("sub", scalar_of(second), scalar_of(first)))

    def element(e: Emitter, inputs: Sequence[Value], index: Index) -> Value:
        if type is I64:
            return e.add(e.mul(index[0], inputs[1]), inputs[0])
        return e.op(ops.add, inputs[0], e.op(ops.mul, e.cast(index[0], type), inputs[1]))

    uses = [(first, Access.WHOLE), (stride, Access.WHOLE)]
    array = build.define(ctx, [count], type, uses, element, 1)
    array = build.converted(ctx, array, wanted)
    return marked(ctx, array, given) if dtype is None else array


def _count(ctx: Context, start: PyValue, stop: PyValue, step: PyValue) -> Value:
    sizes = sizes_of(ctx)
    length = stop if ctx.ir(start) is ZERO else ctx.binary("sub", stop, start)
    if ctx.ir(step) is ONE:
        count = ctx.ir(length)
    elif ctx.ir(step).type is I64:
        count = ctx.ir(
            operators.unary(
                ctx, "neg", ctx.binary("floordiv", operators.unary(ctx, "neg", length), step)
            )
        )
    else:
        count = ctx.ir(ctx.call(int, [ctx.call(np.ceil, [ctx.binary("truediv", length, step)])]))
    return count if sizes.is_count(count) else sizes.max(count, 0)


@intrinsic(primitives.tabulate)
def _tabulate(ctx: Context, shape: Any, function: Any) -> Array:
    sizes = parse_shape(ctx, shape)
    params = [Value(I64) for _ in sizes]
    template = Template(
        ctx, params, lambda: ufuncs.scalar_of(ctx, ctx.call(function, [*map(Scalar, params)]))
    )
    uses = [(value, Access.WHOLE) for value in template.captures]

    def element(e: Emitter, inputs: Sequence[Value], index: Index) -> Value:
        return template(e, [*index, *map(e.whole, inputs[: len(uses)])])

    type, cost = template.result.type, template.cost
    return build.define(ctx, sizes, type, uses, element, cost, may_fail=template.may_fail)


def _items(ctx: Context, arrays: PyValue) -> tuple[PyValue, list[PyValue] | None]:
    """A sequence of arrays, and its items if their number is known."""
    if isinstance(arrays, Array):
        count = ctx.length(arrays)
        is_few = isinstance(count, int) and count <= conversion.MAX_SCALARS
        return arrays, [
            containers.get_item(ctx, arrays, k) for k in range(count)
        ] if is_few else None
    if ctx.method(arrays, "__array__"):
        arrays = iteration.listed(ctx, arrays)
    if not is_array_like(arrays):
        throw(ctx, TypeError, "the arrays must be passed as a sequence, such as a list or a tuple")
    return arrays, iteration.elements(ctx, arrays)


@intrinsic(np.stack)
def _stack(
    ctx: Context, arrays: PyValue, axis: PyValue = 0, out: PyValue = None, *, dtype: Any = None
) -> PyValue:
    arrays, items = _items(ctx, arrays)
    check(
        ctx, ctx.binary("gt", ctx.length(arrays), 0), ValueError, "need at least one array to stack"
    )
    if items is None:
        rows = ctx.call(np.array, [arrays, dtype])
    else:
        type = None if dtype is None else dtypes.parse(ctx, dtype, F64)
        parts = [operand(ctx, item) for item in items]
        place = parse_axis(ctx, axis, len(build.shape_of(parts[0])) + 1)
        if place:
            expanded = tuple(expand_dims(ctx, build.result(ctx, part), place) for part in parts)
            conversion.common_shape(ctx, [array.shape for array in expanded], _UNLIKE)
            return _concatenate(ctx, expanded, place, out, dtype=dtype)
        rows = conversion.stacked(ctx, parts, type, _UNLIKE)
    moved = as_array(ctx, ctx.call(np.moveaxis, [rows, 0, axis]))
    moved = moved if moved.dense else build.copied(ctx, moved, follows=False)
    moved = build.following(ctx, moved, [part for part in items or () if isinstance(part, Array)])
    return ufuncs.deliver(ctx, marked(ctx, moved, [arrays]) if dtype is None else moved, out)


_UNLIKE = "all input arrays must have the same shape"


@intrinsic(np.concatenate)
def _concatenate(
    ctx: Context, arrays: PyValue, axis: PyValue = 0, out: PyValue = None, *, dtype: Any = None
) -> PyValue:
    arrays, items = _items(ctx, arrays)
    length, sizes = ctx.length(arrays), sizes_of(ctx)
    check(ctx, ctx.binary("gt", length, 0), ValueError, "need at least one array to concatenate")

    def prepare(item: PyValue) -> Array:
        array = raveled(ctx, as_array(ctx, item)) if axis is None else as_array(ctx, item)
        if not array.rank:
            throw(ctx, ValueError, "zero-dimensional arrays cannot be concatenated")
        return array

    parts = [prepare(item) for item in items or [containers.get_item(ctx, arrays, 0)]]
    along = 0 if axis is None else parse_axis(ctx, axis, parts[0].rank)
    weak = [dtypes.promotable(item) if kind_of(item) else None for item in items or [None]]
    natural = dtypes.promote(*(w or part.element for w, part in zip(weak, parts, strict=True)))
    type = dtypes.parse(ctx, dtype, natural)
    others = conversion.common_shape(
        ctx, [_without(p.shape, along, parts[0]) for p in parts], _UNEQUAL
    )

    def measure(position: PyValue, total: PyValue) -> PyValue:
        part = prepare(containers.get_item(ctx, arrays, position))
        conversion.common_shape(ctx, [others, _without(part.shape, along, parts[0])], _UNEQUAL)
        return scalar_of(sizes.add(ctx.ir(total), part.shape[along]))

    def place(part: Array, offset: Value) -> Value:
        shape = (*others[:along], part.shape[along], *others[along:])
        steps = [build.unit(k, part.rank) for k in range(part.rank)]
        target = build.view(
            ctx, joined, build.unit(along, part.rank, offset), shape, steps, not along
        )
        build.assign(ctx, target, part.replace(shape=target.shape))
        return sizes.add(offset, sizes.simplest(part.shape[along]))

    def place_item(position: PyValue, offset: PyValue) -> PyValue:
        return scalar_of(place(prepare(containers.get_item(ctx, arrays, position)), ctx.ir(offset)))

    total: Value = ZERO
    if items is None:
        total = ctx.ir(sequences.fold(ctx, length, 0, measure))
    else:
        for part in parts:
            total = sizes.add(total, sizes.simplest(part.shape[along]))
    joined = build.allocate(ctx, (*others[:along], total, *others[along:]), type)
    if items is None:
        sequences.fold(ctx, length, 0, place_item)
    else:
        offset: Value = ZERO
        for part in parts:
            offset = place(part, offset)
    joined = build.following(ctx, joined, parts)
    return ufuncs.deliver(ctx, marked(ctx, joined, [arrays]) if dtype is None else joined, out)


def _without(shape: Shape, axis: int, first: Array) -> Shape:
    """A shape less one axis. One of the wrong rank is made to differ from the first's."""
    return (*shape[:axis], *shape[axis + 1 :]) if len(shape) == first.rank else first.shape
