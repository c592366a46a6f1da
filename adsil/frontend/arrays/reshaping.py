"""Reshaping and transposing, which give a view wherever NumPy does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from adsil.frontend.arrays import build
from adsil.frontend.arrays.array import Array, Order
from adsil.frontend.arrays.conversion import as_array, integer, items_of, parse_order
from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.arrays.fusion.kernels import Copied
from adsil.frontend.arrays.integers import FALSE, TRUE
from adsil.frontend.arrays.sizes import Shape, sizes_of, spell
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.flow import branch
from adsil.frontend.core.refusals import refuse_if_reached
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.values import PyValue, Refusal, Scalar, is_numpy, kind_of, scalar_of
from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import Value
from adsil.ir.types import I64

_MOST_UNKNOWN = 3  # sizes, each of which doubles the forms of a squeezed array


def parse_axes(ctx: Context, axis: PyValue, rank: int) -> list[int]:
    """An axis or several, which must be known at compile time, as counted from 0."""
    given = ctx.constant(axis, "the axis")
    axes = []
    for number in given if isinstance(given, (tuple, list, range)) else [given]:
        if kind_of(number) is not int:
            throw(ctx, TypeError, "an axis must be an integer")
        if not -rank <= number < rank:
            throw(ctx, AxisError, f"axis {number} is out of bounds for array of dimension {rank}")
        axes.append(int(number) % rank)
    if len(set(axes)) < len(axes):
        throw(ctx, ValueError, "repeated axis")
    return axes


def parse_axis(ctx: Context, axis: PyValue, rank: int) -> int:
    return parse_axes(ctx, (axis,), rank)[0]


def parse_sizes(ctx: Context, shape: Any) -> Shape:
    """A size or several, which may be negative."""
    is_one = kind_of(shape) or (isinstance(shape, Array) and not shape.rank)
    sizes = [
        integer(ctx, item) for item in ([shape] if is_one else items_of(ctx, shape, "a shape"))
    ]
    values = tuple(size for size in sizes if size is not None)
    if len(values) < len(sizes):
        throw(ctx, TypeError, "the sizes of an array must be integers")
    return tuple(map(sizes_of(ctx).simplest, values))


def _require_countable(ctx: Context, shape: Shape) -> None:
    """Raise unless an i64 holds the number of elements, which all later arithmetic assumes."""
    if len(shape) > 1 and not all(
        size.definition and size.definition.op is ops.len_ for size in shape
    ):
        count = reduce(partial(ctx.binary, "mul"), map(scalar_of, shape))
        ctx.ir(count, I64)


def parse_shape(ctx: Context, shape: Any) -> Shape:
    sizes, parsed = sizes_of(ctx), parse_sizes(ctx, shape)
    for size in parsed:
        if not sizes.is_count(size):
            sizes.check(sizes.cmp("ge", size, 0), ValueError, "negative dimensions are not allowed")
    _require_countable(ctx, parsed)
    return parsed


def densified(ctx: Context, array: Array, when: Copied = Copied.IF_STRIDED) -> Array:
    """The array if it is dense, or else a copy."""
    if array.gapped and when is Copied.IF_STRIDED:
        return build.copied(ctx, array, follows=False)
    if array.dense and array.order is not Order.UNKNOWN:
        return array
    if array.order is Order.UNKNOWN:
        when = Copied.PERHAPS
    operands = array.value, *array.shape
    value = ctx.builder.op(kernels.densify, *operands, when=when, dense=array.dense)
    return array.over(value, array.shape, True)


def regrouped(ctx: Context, array: Array, shape: Shape) -> Array:
    """A dense array in a shape of the same size."""
    if sizes_of(ctx).same_shape(array.shape, shape):
        return array
    return array.over(ctx.builder.op(ops.reshape, array.value, *shape), shape, True)


def raveled(ctx: Context, array: Array, when: Copied = Copied.IF_STRIDED) -> Array:
    sizes = sizes_of(ctx)
    size = sizes.product(map(sizes.simplest, array.shape))
    return regrouped(ctx, densified(ctx, array, when), (size,))


def _split(ctx: Context, array: Array, shape: Shape) -> Array | None:
    """The view that adds or drops axes of size 1 and splits at most one other, if that will do."""
    sizes = sizes_of(ctx)
    old = [axis for axis, size in enumerate(array.shape) if sizes.simplest(size) is not ONE]
    new = [axis for axis, size in enumerate(shape) if size is not ONE]
    steps = [build.unit(None, array.rank) for _ in shape]
    for end in (0, -1):
        while old and new and sizes.same(array.shape[old[end]], shape[new[end]]):
            if (len(old) == 1) != (len(new) == 1):
                break
            steps[new.pop(end)] = build.unit(old.pop(end), array.rank)
    if len(old) > 1 or (array.dense and len(new) > 1):
        return None
    stride: Value = ONE
    for axis in reversed(new if old else ()):
        steps[axis] = build.unit(old[0], array.rank, stride)
        stride = sizes.mul(stride, shape[axis])
    return build.view(ctx, array, [ZERO] * array.rank, shape, steps, array.dense)


def _flattened(ctx: Context, array: Array) -> PyValue:
    """A matrix that is not known to be dense, as `reshape(-1)` gives it."""
    source, when = array.value.definition, Copied.PERHAPS_IF_STRIDED
    if array.order is Order.F:
        when = Copied.IF_STRIDED  # unless it has one row or one column
    doubtful = [0, 1] if array.order is Order.F and source is None else []
    if source is not None and source.op is ops.view:
        base, _, _, steps = ops.view_parts(source.operands)
        units = [build.unit(axis, base.type.rank) for axis in range(base.type.rank)]
        if len(units) == 2 and list(map(list, steps)) in (units, units[::-1]):
            when = when if array.order is Order.F else Copied.IF_BLOCK
        made = base.definition
        whole = made.operands[-2:] if made is not None and kernels.is_fresh(base) else ()
        is_whole = bool(whole) and sizes_of(ctx).same_shape(whole, array.shape[::-1])
        doubtful = [] if is_whole else [0, 1] if array.order is Order.F else [1]

    def unless_thin(axes: Sequence[int]) -> PyValue:
        if not axes:
            return raveled(ctx, array, when)
        is_thin = scalar_of(sizes_of(ctx).cmp("eq", array.shape[axes[0]], 1))
        line = partial(build.rearranged, ctx, array, [1 - axes[0]])
        return branch(ctx, is_thin, line, partial(unless_thin, axes[1:]))

    return unless_thin(doubtful)


def _completed(ctx: Context, array: Array, wanted: Shape) -> Shape:
    """The shape with its unknown size filled in; ValueError unless it has the array's size."""
    sizes = sizes_of(ctx)
    _require_countable(ctx, wanted)
    total = sizes.product(map(sizes.simplest, array.shape))
    unknown = [FALSE if sizes.is_count(size) else sizes.cmp("lt", size, 0) for size in wanted]
    rest = sizes.product(sizes.select(u, 1, size) for u, size in zip(unknown, wanted, strict=True))
    has_unknown, fits = FALSE, TRUE
    for is_unknown in unknown:
        fits = sizes.both(fits, sizes.select(sizes.both(has_unknown, is_unknown), FALSE, TRUE))
        has_unknown = sizes.either(has_unknown, is_unknown)
    missing: Value = ONE
    if has_unknown is not FALSE:
        missing = sizes.quotient(total, rest)
        fits = sizes.both(fits, sizes.select(has_unknown, sizes.cmp("gt", rest, 0), TRUE))
    size = sizes.mul(rest, sizes.select(has_unknown, missing, 1))
    fits = fits if sizes.same(size, total) else sizes.both(fits, sizes.cmp("eq", size, total))
    message = f"cannot reshape array of size {{}} into shape {spell(wanted)}"
    sizes.check(fits, ValueError, message, total, *wanted)
    return tuple(sizes.select(u, missing, size) for u, size in zip(unknown, wanted, strict=True))


def _is_fortran(ctx: Context, order: Any, array: Array, letters: str = "CFAK") -> bool:
    letter = parse_order(ctx, order, letters)
    if letter in "CF" or array.order is Order.C or (letter, array.order) == ("K", Order.F):
        return letter == "F" or (letter == "K" and array.order is Order.F)
    refusal = Refusal("cannot tell how NumPy lays this array out", "use order='C' or order='F'")
    if array.order is Order.UNKNOWN:  # Python would be given ours, so it cannot tell either
        refuse_if_reached(ctx, refusal)
    raise refusal


@intrinsic(np.reshape)
def _reshape(ctx: Context, a: PyValue, shape: Any, order: Any = "C") -> PyValue:
    result = reshape(ctx, a, shape, order)
    return a if kind_of(a) and is_numpy(a) and not result.rank else result


def reshape(ctx: Context, a: PyValue, shape: Any, order: Any = "C") -> Array:
    array = as_array(ctx, a)
    wanted = _completed(ctx, array, parse_sizes(ctx, shape))
    is_fortran = _is_fortran(ctx, order, array, "CFA")
    if is_fortran:
        array, wanted = transpose(ctx, array), wanted[::-1]
    result = _split(ctx, array, wanted)
    if result is None and array.rank == 2 and len(wanted) == 1 and not array.dense:
        result = as_array(ctx, _flattened(ctx, array)).replace(shape=wanted)
    if result is None:
        result = regrouped(ctx, densified(ctx, array, Copied.PERHAPS_IF_STRIDED), wanted)
    return transpose(ctx, result) if is_fortran else result


@intrinsic(np.ndarray.reshape)
def _reshape_method(ctx: Context, a: PyValue, *shape: Any, order: Any = "C") -> PyValue:
    return _reshape(ctx, a, shape[0] if len(shape) == 1 else shape, order)


@intrinsic(np.ravel, np.ndarray.ravel)
def _ravel(ctx: Context, a: PyValue, order: Any = "C") -> Array:
    array = as_array(ctx, a)
    return raveled(ctx, transpose(ctx, array) if _is_fortran(ctx, order, array) else array)


@intrinsic(np.ndarray.flatten)
def _flatten(ctx: Context, a: PyValue, order: Any = "C") -> Array:
    array = as_array(ctx, a)
    array = transpose(ctx, array) if _is_fortran(ctx, order, array) else array
    return raveled(ctx, build.copied(ctx, array, follows=False))


@intrinsic(np.ascontiguousarray)
def _ascontiguousarray(ctx: Context, a: PyValue, dtype: Any = None) -> Array:
    array = as_array(ctx, ctx.call(np.asarray, [a, dtype]))
    return densified(ctx, array) if array.rank else build.rearranged(ctx, array, [None])


@intrinsic(np.transpose, np.ndarray.T)
def transpose(ctx: Context, a: PyValue, axes: PyValue = None) -> Any:
    if kind_of(a):
        return a
    array = as_array(ctx, a)
    order = range(array.rank)[::-1] if axes is None else parse_axes(ctx, axes, array.rank)
    if len(order) != array.rank:
        throw(ctx, ValueError, "axes don't match array")
    return build.rearranged(ctx, array, order)


@intrinsic(np.ndarray.transpose)
def _transpose_method(ctx: Context, a: PyValue, *axes: PyValue) -> PyValue:
    return transpose(ctx, a, axes[0] if len(axes) == 1 else axes or None)


@intrinsic(np.swapaxes, np.ndarray.swapaxes)
def _swapaxes(ctx: Context, a: PyValue, axis1: PyValue, axis2: PyValue) -> Array:
    array = as_array(ctx, a)
    first, second = parse_axis(ctx, axis1, array.rank), parse_axis(ctx, axis2, array.rank)
    swap = {first: second, second: first}
    return build.rearranged(ctx, array, [swap.get(axis, axis) for axis in range(array.rank)])


@intrinsic(np.ndarray.mT)
def _matrix_transpose(ctx: Context, a: PyValue) -> Array:
    return _swapaxes(ctx, a, -1, -2)


@intrinsic(np.moveaxis)
def _moveaxis(ctx: Context, a: PyValue, source: PyValue, destination: PyValue) -> Array:
    array = as_array(ctx, a)
    moved, places = parse_axes(ctx, source, array.rank), parse_axes(ctx, destination, array.rank)
    if len(moved) != len(places):
        throw(ctx, ValueError, "`source` and `destination` must have the same number of elements")
    order = [axis for axis in range(array.rank) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return build.rearranged(ctx, array, order)


def with_unit_axes(
    ctx: Context, shape: Shape, action: Callable[[tuple[int, ...]], PyValue]
) -> PyValue:
    """Run `action` on the axes of size 1. Each whose size depends on data is a branch."""
    sizes = sizes_of(ctx)
    answers = [sizes.guarded_equal(size, ONE) for size in shape]
    if answers.count(None) > _MOST_UNKNOWN:
        message = "the rank of this result depends on too many sizes that are computed from data"
        raise Refusal(message, "say which axes to drop, with axis=")

    def decide(answers: list[bool | None]) -> PyValue:
        if None not in answers:
            return action(tuple(k for k, is_one in enumerate(answers) if is_one))
        k = answers.index(None)
        arms = (partial(decide, [*answers[:k], way, *answers[k + 1 :]]) for way in (True, False))
        return branch(ctx, Scalar(sizes.cmp("eq", shape[k], 1)), *arms)

    return decide(answers)


@intrinsic(np.squeeze, np.ndarray.squeeze)
def _squeeze(ctx: Context, a: PyValue, axis: PyValue = None) -> PyValue:
    array, sizes = as_array(ctx, a), sizes_of(ctx)

    def without(axes: Sequence[int]) -> Array:
        return build.rearranged(ctx, array, [k for k in range(array.rank) if k not in axes])

    if axis is None and kind_of(a) and is_numpy(a):
        return a
    if axis is None:
        return with_unit_axes(ctx, array.shape, without)
    for k in (dropped := parse_axes(ctx, axis, array.rank)):
        message = "cannot select an axis to squeeze out which has size not equal to one"
        sizes.check(sizes.cmp("eq", array.shape[k], 1), ValueError, message)
    return without(dropped)


@intrinsic(np.expand_dims)
def expand_dims(ctx: Context, a: PyValue, axis: PyValue) -> Array:
    array, given = as_array(ctx, a), ctx.constant(axis, "the axis")
    rank = array.rank + (len(given) if isinstance(given, (tuple, list)) else 1)
    added, old = parse_axes(ctx, axis, rank), iter(range(array.rank))
    return build.rearranged(ctx, array, [None if k in added else next(old) for k in range(rank)])


@intrinsic(np.broadcast_to)
def _broadcast_to(ctx: Context, array: PyValue, shape: Any) -> Array:
    source, wanted = as_array(ctx, array), parse_shape(ctx, shape)
    if source.rank > len(wanted):
        throw(ctx, ValueError, "input operand has more dimensions than the requested shape")
    sizes_of(ctx).require_fit(source.shape, wanted, "cannot broadcast shape {} to shape {}")
    return build.stretched(ctx, source, wanted).replace(writable=False)


@intrinsic(np.broadcast_arrays)
def _broadcast_arrays(ctx: Context, *args: PyValue) -> tuple[Array, ...]:
    arrays = [as_array(ctx, arg) for arg in args]
    shape = sizes_of(ctx).broadcast([array.shape for array in arrays])
    views = [build.stretched(ctx, array, shape) for array in arrays]
    return tuple(
        v if v is a else v.replace(writable=False) for v, a in zip(views, arrays, strict=True)
    )


@intrinsic(np.broadcast_shapes)
def _broadcast_shapes(ctx: Context, *shapes: PyValue) -> Sequence[PyValue]:
    shape = sizes_of(ctx).broadcast([parse_shape(ctx, given) for given in shapes])
    return tuple(map(scalar_of, shape))
