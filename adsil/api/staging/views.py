"""Which argument an array is a view of, where a function gives it back as a copy."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from adsil.api.staging.identities import one_of, tag_of
from adsil.api.staging.items import Items
from adsil.frontend.arrays import Array
from adsil.frontend.arrays.array import Order
from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import branch, split
from adsil.frontend.core.values import Scalar
from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.build import vectors
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.module import Const, Function, Value
from adsil.ir.types import I64, Type
from adsil.runtime.identities import WHOLE

_MOVES = (ops.select, ops.set_, ops.call, kernels.densify)


def may_write_converted(function: Function, elements: Collection[Type]) -> bool:
    """Whether it may write to an array that was in a stream, and is of another type than that."""
    targets = (base_of(i.operands[n]) for i in function.instructions() for n in i.op.writes)
    return any(
        target.type.is_array
        and target.type.element in elements
        and target not in function.params
        and not (target.definition and target.definition.op.allocates)
        for target in targets
    )


def sources_of(ctx: Context, array: Value) -> list[Value]:
    """The arrays from outside the function being built, of which this one may be a view."""
    unit = ctx.output.unit
    units = [unit, *(u for u in ctx.output.unfinished if u.clock > unit.clock)]
    blocks = [block for u in units for block in (u.prologue, *u.function.blocks)]
    code = [instruction for block in blocks for instruction in block.instructions]
    own = {value for instruction in code for value in instruction.results}
    own |= {p for block in blocks if block is not unit.function.entry for p in block.params}

    def base(value: Value) -> Value:
        while value in own and value.definition and value.definition.op.is_view:
            value = value.definition.operands[0]
        return value

    if (array := base(array)) not in own:
        return [array]
    moves = (i for i in code if i.edges or i.op in _MOVES)
    moved = (value for i in moves for value in i.uses()[i.op is ops.set_ :] if value.type.is_array)
    alike = dict.fromkeys(base(v) for v in moved if v.type.element is array.type.element)
    return [value for value in alike if value not in own and type(value) is not Const]


def _strides(builder: Builder, array: Value) -> list[Value]:
    return [builder.op(ops.address, array, axis=axis) for axis in range(array.type.rank)]


def whereabouts(builder: Builder, array: Value) -> list[Value]:
    return [builder.op(ops.address, array), *_strides(builder, array)]


def place(ctx: Context, array: Array, sources: Sequence[Value], by_address: bool) -> list[Value]:
    """The numbers of a `treedefs.Placed`."""
    builder, op = ctx.builder, ctx.builder.op
    address, *strides = whereabouts(builder, array.value)
    offset: Value = address if by_address else ZERO
    is_dense: Value = ZERO
    tests = []
    for source in reversed(sources):
        start = builder.index_op(ops.sub, address, op(ops.address, source))
        inside = op(ops.overlap, array.value, source)
        if source.type == array.value.type:
            ours = start, *array.shape, *strides
            theirs = ZERO, *builder.shape(source), *_strides(builder, source)
            is_whole = _all_equal(builder, ours, theirs)
            inside, start = op(ops.or_, inside, is_whole), op(ops.select, is_whole, WHOLE, start)
        offset = op(ops.select, inside, start, offset)
        is_dense = op(ops.select, inside, builder.convert(op(ops.is_dense, source), I64), is_dense)
        tests.append(inside)
    return [tag_of(builder, tests[::-1]), offset, is_dense, *strides]


def placed(
    ctx: Context, copy: Array, sources: Sequence[Value | Items], where: Sequence[Value]
) -> Any:
    """The array that `place` has described, outside the function that had these `sources`."""
    builder, (tag, offset, was_dense, *strides) = ctx.builder, where
    itemsize = np.dtype(copy.element.scalar.numpy).itemsize
    start = builder.op(ops.floor_div, offset, itemsize)

    def over(value: Value) -> Array:
        return copy.over(value, copy.shape, False, Order.UNKNOWN)

    def either(test: Value, then: Any, other: Any = lambda: copy) -> Any:
        return branch(ctx, Scalar(test), then, other)

    def view(source: Value, first: Value = start, layout: Sequence[Value] | None = None) -> Any:
        theirs = _strides(builder, source) if layout is None else layout
        fits, origin, steps = _as_indices(ctx, source, theirs, first, copy.shape, strides)
        return either(
            fits, lambda: over(builder.op(ops.view, source, *origin, *copy.shape, *steps))
        )

    def part(source: Value) -> Any:
        """The function may have had a dense copy of a source that is not."""
        size, is_dense = (
            vectors.product(builder, builder.shape(source)),
            builder.op(ops.is_dense, source),
        )
        return either(
            builder.cmp("eq", was_dense, 0),
            partial(view, source),
            lambda: either(is_dense, lambda: view(builder.op(ops.reshape, source, size))),
        )

    def within(given: Array | None) -> Any:
        if given is None:
            return copy
        source = given.value
        if source.type != copy.value.type:
            return part(source)
        return either(builder.cmp("eq", offset, WHOLE), lambda: over(source), lambda: part(source))

    def in_item(first: Value, item: Array) -> Any:
        """The function has had a dense copy of it."""
        if item.element is not copy.element:
            return copy
        source, size = item.value, vectors.product(builder, item.shape)
        dense = [vectors.product(builder, item.shape[n + 1 :]) for n in range(item.rank)]

        def some() -> Any:
            return either(
                builder.op(ops.is_dense, source),
                lambda: view(builder.op(ops.reshape, source, size), first),
                lambda: view(source, first, dense),
            )

        if item.rank != copy.rank:
            return some()
        ours, theirs = (first, *copy.shape, *strides), (ZERO, *item.shape, *dense)
        return either(_all_equal(builder, ours, theirs), lambda: item, some)

    def among(items: Items) -> Any:
        item, first = items.at(ctx, builder.op(ops.max_, start, 0))  # which may be WHOLE
        return split(ctx, item, partial(in_item, first))

    def outside() -> Any:
        arrays = [partial(Array.of, builder, s, False) for s in sources if isinstance(s, Value)]
        return split(ctx, one_of(ctx, tag, [None, *arrays]), within) if arrays else copy

    found: Callable[[], Any] = outside
    for position, source in enumerate(sources, 1):
        if isinstance(source, Items):  # these come last
            found = partial(either, builder.cmp("eq", tag, position), partial(among, source), found)
    return found()


def _all_equal(builder: Builder, ours: Sequence[Value], theirs: Sequence[Value]) -> Value:
    return reduce(partial(builder.op, ops.and_), map(partial(builder.cmp, "eq"), ours, theirs))


def _as_indices(
    ctx: Context,
    source: Value,
    theirs: Sequence[Value],
    start: Value,
    shape: Sequence[Value],
    strides: Sequence[Value],
) -> tuple[Value, list[Value], list[Value]]:
    """Whether these elements in memory are a view of the source; and its origin and its steps."""
    builder, op, do = ctx.builder, ctx.builder.op, ctx.builder.index_op
    tests = []
    lasts = [do(ops.sub, size, 1) for size in builder.shape(source)]
    reaches = (op(ops.min_, do(ops.mul, *pair), 0) for pair in zip(lasts, theirs, strict=True))
    total: Any = partial(reduce, partial(do, ops.add))
    lowest = total(reaches, ZERO)

    def index_of(place: Value) -> list[Value]:
        """The longest stride is divided out first."""
        rest, index = do(ops.sub, place, lowest), list[Value]([ZERO] * len(theirs))
        left = [
            op(ops.select, builder.cmp("gt", last, 0), op(ops.abs_, stride), 0)
            for last, stride in zip(lasts, theirs, strict=True)
        ]
        for _ in theirs:
            longest = reduce(partial(op, ops.max_), left)
            count = op(ops.floor_div, rest, op(ops.max_, longest, 1))
            for axis, stride in enumerate(left):
                is_it = op(
                    ops.and_, builder.cmp("eq", stride, longest), builder.cmp("gt", stride, 0)
                )
                index[axis] = op(ops.select, is_it, count, index[axis])
                left[axis] = op(ops.select, is_it, 0, stride)
            rest = do(ops.sub, rest, do(ops.mul, count, longest))
        index = [
            op(ops.select, builder.cmp("lt", stride, 0), do(ops.sub, last, i), i)
            for i, last, stride in zip(index, lasts, theirs, strict=True)
        ]
        terms = map(partial(do, ops.mul), index, theirs)
        tests.append(builder.cmp("eq", total(terms, ZERO), place))
        return index

    origin, steps = index_of(start), []
    low = high = origin
    for size, stride in zip(shape, strides, strict=True):
        second = do(ops.add, start, op(ops.select, builder.cmp("gt", size, 1), stride, 0))
        step = list(map(partial(do, ops.sub), index_of(second), origin))
        reach = [do(ops.mul, do(ops.sub, size, 1), each) for each in step]
        low = [do(ops.add, a, op(ops.min_, b, 0)) for a, b in zip(low, reach, strict=True)]
        high = [do(ops.add, a, op(ops.max_, b, 0)) for a, b in zip(high, reach, strict=True)]
        steps += step
    tests += map(partial(builder.cmp, "le"), [*[ZERO] * len(low), *high], [*low, *lasts])
    return reduce(partial(op, ops.and_), tests), origin, steps
