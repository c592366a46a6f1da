"""Reductions and running totals along axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adsil.frontend.arrays import build, scalar_ufuncs, ufuncs
from adsil.frontend.arrays.array import Array
from adsil.frontend.arrays.build import Operand
from adsil.frontend.arrays.conversion import as_array, operand
from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.arrays.fusion.emitter import MAX_UNROLLED, Emitter, State
from adsil.frontend.arrays.fusion.kernels import Access, Index
from adsil.frontend.arrays.integers import FALSE, TRUE, literals
from adsil.frontend.arrays.reshaping import parse_axes, parse_axis, raveled
from adsil.frontend.arrays.scalar_ufuncs import Apply
from adsil.frontend.arrays.sizes import sizes_of
from adsil.frontend.core import dtypes
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.values import PyValue, Refusal, scalar_of
from adsil.ir import ops
from adsil.ir.build.builder import ZERO
from adsil.ir.module import ZEROS, Value, absent, const
from adsil.ir.types import F32, F64, I1, I64, U64, Type

Read = Callable[[Index], Value]
Total = Callable[[Emitter, Read, Sequence[Value], Sequence[Value]], Value]

_EXTREMA = (np.maximum, np.minimum)
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)


def _widened(element: Type, out: PyValue) -> Type:
    """NumPy totals in the floats that it is to store, if they are wider."""
    is_of_floats = isinstance(out, Array) and out.element.is_float
    return dtypes.promote(element, out.element) if is_of_floats else element  # type: ignore[union-attr]


def _total_type(ctx: Context, ufunc: np.ufunc, element: Type, dtype: Any, out: Any) -> Type:
    if ufunc.nin != 2 or ufunc.nout != 1:
        throw(ctx, ValueError, "only a ufunc of two operands and one result can reduce")
    if ufunc in _LOGICAL:
        return I1
    if ufunc in (np.add, np.multiply) and not element.is_float:
        element = U64 if element.scalar.kind == "u" else I64
    element = dtypes.parse(ctx, dtype, _widened(element, out))
    left, _, result = dtypes.loop_of(ctx, ufunc, [element, element])
    if left is not result:
        throw(ctx, TypeError, f"{ufunc.__name__} cannot reduce an array of this dtype")
    return result


def _combiner(ctx: Context, ufunc: np.ufunc, type: Type) -> Apply:
    rule = scalar_ufuncs.body_for(ctx, ufunc, [type, type])
    if rule.captures:
        raise Refusal(f"cannot compile a reduction by {ufunc.__name__}")
    return rule.apply


def _worst(extremum: np.ufunc, type: Type) -> Value:
    """The value that never wins a maximum, or a minimum."""
    ends: Sequence[float] = (-math.inf, math.inf) if type.is_float else (False, True)
    if type.is_integer:
        ends = type.scalar.integers
    return const(ends[0 if extremum is np.maximum else -1], type)


def _neutral(ufunc: np.ufunc, type: Type) -> Value | None:
    if ufunc in _EXTREMA:
        return _worst(ufunc, type)
    if ufunc.identity is None:
        return None
    return const(type.scalar.nearest(ufunc.identity), type)


def _add_in_any_order(e: Emitter, x: Sequence[Value]) -> Value:
    return e.op(ops.add, *x, reorder=True)


def reduce(
    ctx: Context, ufunc: np.ufunc, array: Array, axes: Sequence[int], start: Value | None
) -> Operand:
    """Combine the elements along axes, from `start` or, with None, from the first of them."""
    type = array.element
    is_sum = ufunc is np.add and type.is_float
    if is_sum and type is F32:  # one term after another, in so few digits, would soon be lost
        start = start and ctx.builder.convert(start, F64)
        wide = reduce(ctx, ufunc, build.converted(ctx, array, F64), axes, start)
        return ufuncs.cast(ctx, wide, F32)
    combine = _add_in_any_order if is_sum else _combiner(ctx, ufunc, type)
    if start is not None and _is_across_rows(ctx, array, axes):
        kept = [axis for axis in range(array.rank) if axis not in axes]
        return _reduce_by_rows(ctx, array, kept, start, None if is_sum else combine)
    dense = array.dense and len(axes) == array.rank

    def total(e: Emitter, read: Read, shape: Sequence[Value], inputs: Sequence[Value]) -> Value:
        def step(index: Index, state: State) -> State:
            value = read(index)
            combined = combine(e, [state[0], value])
            return [combined] if start else [e.select(state[1], value, combined), FALSE]

        initial = [inputs[1]] if start else [inputs[1], TRUE]
        return e.fold(shape, initial, step, inputs[:1] if dense else None)[0]

    return _along(ctx, array, axes, type, total, start or ZEROS[type])


def _along(
    ctx: Context, array: Array, axes: Sequence[int], type: Type, total: Total, *scalars: Value
) -> Operand:
    """`total(emitter, read, shape, inputs)` of each part of an array that spans the axes.

    The inputs are the array and the scalars.
    """
    kept = [axis for axis in range(array.rank) if axis not in axes]
    array = build.rearranged(ctx, array, [*kept, *sorted(axes)])
    outer, inner = array.shape[: len(kept)], array.shape[len(kept) :]
    others = [(value, Access.WHOLE) for value in (*scalars, *inner)]
    sizes = slice(1 + len(scalars), 1 + len(others))

    def element(e: Emitter, inputs: Sequence[Value], index: Index) -> Value:
        return total(e, lambda rest: e.read(inputs[0], [*index, *rest]), inputs[sizes], inputs)

    if kept:
        uses = [(array.value, Access.ONCE), *others]
        return build.define(ctx, outer, type, uses, element, kernels.LOOP_COST)
    uses = [(array.value, Access.ALIGNED), *others]
    return build.sweep(ctx, (), uses, lambda e, x, _: [element(e, x, ())], [type])[0]


def _is_across_rows(ctx: Context, array: Array, axes: Sequence[int]) -> bool:
    """Whether a loop along the axes would jump through memory, and is too long to write out."""
    if not axes or array.rank - 1 in axes:
        return False
    counts = literals(sizes_of(ctx).simplest(array.shape[axis]) for axis in axes)
    return counts is None or math.prod(counts) > MAX_UNROLLED


def _reduce_by_rows(
    ctx: Context, array: Array, kept: Sequence[int], start: Value, combine: Apply | None
) -> Array:
    """Go through the array in its own order, updating all the totals. None combines as a sum."""
    totals = build.copied(ctx, start, None, tuple(array.shape[axis] for axis in kept))

    def body(e: Emitter, arrays: Sequence[Value], shape: Sequence[Value]) -> None:
        def update(index: Index) -> None:
            place, value = [index[axis] for axis in kept], e.read(arrays[1], index)
            if combine is None:
                e.write(arrays[0], place, value, ops.accumulate, free=True)
            else:
                e.write(arrays[0], place, combine(e, [e.load(arrays[0], place), value]))

        e.each(shape, update)

    uses = [(totals.value, Access.SCATTERED), (array.value, Access.ALIGNED)]
    build.sweep(ctx, array.shape, uses, body)
    return totals


def _finish(
    ctx: Context,
    value: Operand,
    source: Array,
    axes: Sequence[int],
    keepdims: PyValue,
    out: PyValue,
) -> PyValue:
    rank = source.rank
    if isinstance(value, Array):
        value = build.following(ctx, value, [source])
    if ctx.constant(keepdims, "keepdims") and rank:
        array = value if isinstance(value, Array) else build.copied(ctx, value)
        kept = iter(range(array.rank))
        value = build.rearranged(
            ctx, array, [None if k in axes else next(kept) for k in range(rank)]
        )
    return ufuncs.deliver(ctx, value, out)


def _require_elements(ctx: Context, array: Array, axes: Sequence[int], message: str) -> None:
    sizes = sizes_of(ctx)
    count = sizes.product(sizes.simplest(array.shape[axis]) for axis in axes)
    sizes.check(sizes.cmp("gt", count, 0), ValueError, message)


def _reduced_axes(ctx: Context, axis: PyValue, rank: int) -> list[int]:
    if axis is None or (not rank and ctx.constant(axis, "the axis") in (0, -1, (0,), (-1,))):
        return list(range(rank))
    return parse_axes(ctx, axis, rank)


@intrinsic(np.ufunc.reduce)
def _ufunc_reduce(
    ctx: Context,
    ufunc: np.ufunc,
    array: PyValue,
    axis: PyValue = 0,
    dtype: Any = None,
    out: PyValue = None,
    keepdims: PyValue = False,
    initial: PyValue = None,
    where: PyValue = True,
) -> PyValue:
    source = as_array(ctx, array)
    type = _total_type(ctx, ufunc, source.element, dtype, out)
    source, axes = build.converted(ctx, source, type), _reduced_axes(ctx, axis, source.rank)
    start = neutral = _neutral(ufunc, type)
    if initial is not None:
        start = dtypes.cast(ctx.builder, ufuncs.scalar_of(ctx, initial, type), type)
    elif ufunc.identity is None:
        name = ufunc.__name__
        if where is not True:
            throw(ctx, ValueError, f"{name} has no identity, so `where` needs an `initial`")
        message = f"zero-size array to reduction operation {name} which has no identity"
        _require_elements(ctx, source, axes, message)
    if where is not True:
        if neutral is None:
            raise Refusal(f"cannot compile {ufunc.__name__}.reduce with `where`")
        mask = ctx.call(np.broadcast_to, [where, source.getattr(ctx, "shape")])
        source = as_array(ctx, ctx.call(np.where, [mask, source, scalar_of(neutral)]))
    return _finish(ctx, reduce(ctx, ufunc, source, axes, start), source, axes, keepdims, out)


def _register_reduction(ufunc: np.ufunc, names: str, takes_dtype: bool = False) -> None:
    def handler(
        ctx: Context, a: PyValue, axis: PyValue = None, *args: PyValue, **options: PyValue
    ) -> PyValue:
        before = () if takes_dtype or not args else (None,)
        return _ufunc_reduce(ctx, ufunc, a, axis, *before, *args, **options)

    functions = [getattr(np, name) for name in names.split()]
    intrinsic(*functions, getattr(np.ndarray, names.split()[0]))(handler)


_register_reduction(np.add, "sum", takes_dtype=True)
_register_reduction(np.multiply, "prod", takes_dtype=True)
_register_reduction(np.maximum, "max amax")
_register_reduction(np.minimum, "min amin")
_register_reduction(np.logical_or, "any")
_register_reduction(np.logical_and, "all")


@intrinsic(np.mean, np.ndarray.mean)
def _mean(
    ctx: Context,
    a: PyValue,
    axis: PyValue = None,
    dtype: Any = None,
    out: PyValue = None,
    keepdims: PyValue = False,
    *,
    where: PyValue = True,
) -> PyValue:
    array = as_array(ctx, a)
    type = dtypes.parse(ctx, dtype, _widened(array.element, out) if array.element.is_float else F64)
    if not type.is_float:
        raise Refusal("cannot compile a mean whose dtype is not float")
    array = build.converted(ctx, array, F64)
    axes = _reduced_axes(ctx, axis, array.rank)
    count: Operand
    if where is True:
        total = reduce(ctx, np.add, array, axes, const(0.0))
        count = sizes_of(ctx).product(array.shape[k] for k in axes)
    else:
        mask = ctx.call(np.broadcast_to, [where, array.getattr(ctx, "shape")])
        total = operand(ctx, _ufunc_reduce(ctx, np.add, array, axis, where=mask))
        count = operand(ctx, _ufunc_reduce(ctx, np.add, mask, axis))
    (mean,) = ufuncs.compute(ctx, np.divide, [total, ufuncs.cast(ctx, count, F64)])
    return _finish(ctx, ufuncs.cast(ctx, mean, type), array, axes, keepdims, out)


def _register_search(name: str, predicate: str, extremum: np.ufunc) -> None:
    @intrinsic(getattr(np, name), getattr(np.ndarray, name))
    def handler(
        ctx: Context,
        a: PyValue,
        axis: PyValue = None,
        out: PyValue = None,
        *,
        keepdims: PyValue = False,
    ) -> PyValue:
        array = as_array(ctx, a)
        type = I64 if array.element is I1 else array.element
        array = build.converted(ctx, array, type)
        axes = _reduced_axes(ctx, None if axis is None else (axis,), array.rank)
        _require_elements(ctx, array, axes, f"attempt to get {name} of an empty sequence")

        def search(e: Emitter, read: Read, shape: Sequence[Value], _: Sequence[Value]) -> Value:
            def step(index: Index, state: State) -> State:
                (best, found, count), value = state, read(index)
                better = e.cmp(predicate, value, best)
                if type.is_float:  # the first NaN wins
                    is_nan = e.both(e.cmp("ne", value, value), e.cmp("eq", best, best))
                    better = e.either(better, is_nan)
                best, found = e.select(better, value, best), e.select(better, count, found)
                return best, found, e.add(count, 1)

            return e.fold(shape, (_worst(extremum, type), ZERO, ZERO), step)[1]

        return _finish(ctx, _along(ctx, array, axes, I64, search), array, axes, keepdims, out)


_register_search("argmax", "gt", np.maximum)
_register_search("argmin", "lt", np.minimum)


def _with_last(ctx: Context, array: Array, axis: int) -> Array:
    return build.rearranged(ctx, array, [*(k for k in range(array.rank) if k != axis), axis])


@intrinsic(np.ufunc.accumulate)
def _accumulate(
    ctx: Context,
    ufunc: np.ufunc,
    array: PyValue,
    axis: PyValue = 0,
    dtype: Any = None,
    out: PyValue = None,
) -> PyValue:
    source = as_array(ctx, array)
    if not source.rank:
        throw(ctx, TypeError, "cannot accumulate on a scalar")
    type = _total_type(ctx, ufunc, source.element, dtype, out)
    along, combine = parse_axis(ctx, axis, source.rank), _combiner(ctx, ufunc, type)
    totals = build.following(ctx, build.allocate(ctx, source.shape, type), [source])
    # Only these leave the first element just as it is.
    start = _neutral(ufunc, type) if ufunc in (np.add, np.multiply, *_EXTREMA) else None
    start = absent(type) if type.is_float and start is ZEROS[type] else start

    def body(e: Emitter, arrays: Sequence[Value], shape: Sequence[Value]) -> None:
        def line(outer: Index) -> None:
            def step(index: Index, state: State) -> State:
                value = e.cast(e.read(arrays[1], [*outer, *index]), type)
                total = combine(e, [state[0], value])
                total = total if start else e.select(e.cmp("eq", index[0], 0), value, total)
                e.write(arrays[0], [*outer, *index], total)
                return [total]

            e.fold(shape[-1:], [start or ZEROS[type]], step)

        e.each(shape[:-1], line)

    target, source = _with_last(ctx, totals, along), _with_last(ctx, source, along)
    uses = [(target.value, Access.WRITTEN), (source.value, Access.ALIGNED)]
    build.sweep(ctx, source.shape, uses, body)
    return ufuncs.deliver(ctx, totals, out)


def _register_running(ufunc: np.ufunc, name: str) -> None:
    @intrinsic(getattr(np, name), getattr(np.ndarray, name))
    def handler(
        ctx: Context, a: PyValue, axis: PyValue = None, dtype: Any = None, out: PyValue = None
    ) -> PyValue:
        array = as_array(ctx, a)
        if array.rank != 1 and (axis is None or not array.rank):
            array = raveled(ctx, array)
        return _accumulate(ctx, ufunc, array, 0 if axis is None else axis, dtype, out)


_register_running(np.add, "cumsum")
_register_running(np.multiply, "cumprod")
