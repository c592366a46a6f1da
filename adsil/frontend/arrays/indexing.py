"""Subscripts, read and written. Integers, slices, None and `...` give a view; arrays gather."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adsil.frontend.arrays import build, gathering, ufuncs
from adsil.frontend.arrays.array import Array, is_array_like
from adsil.frontend.arrays.build import Operand
from adsil.frontend.arrays.conversion import integer, items_of, operand, row, whole_operand
from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.arrays.fusion.kernels import Index
from adsil.frontend.arrays.gathering import Picks
from adsil.frontend.arrays.sizes import sizes_of
from adsil.frontend.arrays.slices import span
from adsil.frontend.arrays.smearing import require_clean_copy
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import catches, check, throw
from adsil.frontend.core.flow import negate
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.values import PyValue, kind_of, python_type, scalar_of
from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import Const, Value
from adsil.ir.types import I1, I64, Type

_WIDE = 16  # constant indices from here on are checked together, before the call

_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) "
    "and integer or boolean arrays are valid indices"
)
_NO_FIT = "could not broadcast input array from shape {} into shape {}"

IndexPart = Any  # of a subscript: an i64 value, an array, a slice, None or Ellipsis


class Selection(NamedTuple):
    """A view, and what index arrays then pick from it, if there are any."""

    view: Array
    picks: Picks | None


def take(ctx: Context, array: Array, index: Index) -> PyValue:
    """The element or the row at places that are known to exist."""
    if len(index) < array.rank:
        return row(ctx, array, index)
    return scalar_of(build.load(ctx, array, index), numpy=True)


def only_element(ctx: Context, array: Array, message: str) -> PyValue:
    """The element of an array of size 1. The message of the ValueError is given the size."""
    sizes = sizes_of(ctx)
    size = sizes.product(array.shape)
    sizes.check(sizes.cmp("eq", size, 1), ValueError, message, size)
    return take(ctx, array, [ZERO] * array.rank)


@intrinsic(np.ndarray.__bool__)
def _truth(ctx: Context, array: Array) -> PyValue:
    message = "The truth value of an array with {} elements is ambiguous. Use a.any() or a.all()"
    return ctx.truth(only_element(ctx, array, message))


@intrinsic(np.ndarray.__getitem__)
def getitem(ctx: Context, array: Array, subscript: PyValue) -> PyValue:
    if array.rank == 1 and kind_of(subscript) is int:  # by far the commonest
        return take(ctx, array, [_place(ctx, ctx.ir(subscript, I64), array.shape[0], 0)])
    parts = _parse(ctx, subscript)
    if _names_element(array, parts):
        return take(ctx, array, _places(ctx, array, parts))
    view, picks = _select(ctx, array, parts)
    if picks is not None:
        return gathering.gather(ctx, view, picks)
    # A 0-d array is an index array all the same, so it gives a copy.
    is_copy = any(isinstance(part, Array) for part in _given(ctx, subscript))
    return build.copied(ctx, view) if is_copy else view


@intrinsic(np.ndarray.__setitem__)
def setitem(ctx: Context, array: Array, subscript: PyValue, value: PyValue) -> None:
    build.require_writable(ctx, array)
    parts = _parse(ctx, subscript)
    is_basic = not any(isinstance(part, Array) for part in parts)
    source = (operand if is_basic else whole_operand)(ctx, value, array.element)
    if _names_element(array, parts):
        places = _places(ctx, array, parts)
        if isinstance(source, Array):
            throw(ctx, ValueError, "setting an array element with a sequence.")
        build.store(ctx, array, places, source)
    elif len(parts) == 1 and _is_mask(parts[0], array.rank or -1) and isinstance(source, Value):
        _check_mask(ctx, array, parts[0], 0)
        mask = parts[0].replace(shape=array.shape)
        filler = ufuncs.cast(ctx, source, array.element)
        build.assign(ctx, array, ufuncs.choose(ctx, mask, filler, array))
    else:
        view, picks = _select(ctx, array, parts)
        if picks is None:
            if isinstance(source, Array):
                require_clean_copy(ctx, view, source)
            fill(ctx, view, source)
        else:
            gathering.scatter(ctx, view, picks, fitted(ctx, source, picks.result_shape(view)))


def fitted(ctx: Context, source: Operand, shape: tuple[Value, ...]) -> Operand:
    """The value of an assignment, checked, and less the leading axes of size 1 that it may have."""
    if isinstance(source, Value):
        return source
    sizes_of(ctx).require_fit(source.shape, shape, _NO_FIT)
    extra = source.rank - len(shape)
    return source if extra <= 0 else operand(ctx, take(ctx, source, [ZERO] * extra))


def fill(ctx: Context, target: Array, source: Operand) -> None:
    source = fitted(ctx, source, target.shape)
    # `a[i:j] += b` ends by assigning a view to itself.
    if not (isinstance(source, Array) and _same_view(ctx, source, target)):
        build.assign(ctx, target, source)


def _same_view(ctx: Context, a: Array, b: Array) -> bool:
    first, second = a.value.definition, b.value.definition
    if a.value is b.value:
        return True
    if first is None or second is None or not first.op is second.op is ops.view:
        return False
    if first.operands[0] is not second.operands[0]:
        return False
    return sizes_of(ctx).same_shape(first.operands[1:], second.operands[1:])


def _given(ctx: Context, subscript: PyValue) -> Sequence[PyValue]:
    if isinstance(subscript, tuple):
        return subscript
    is_tuple = issubclass(python_type(subscript), tuple)
    return items_of(ctx, subscript, "a tuple of indices") if is_tuple else (subscript,)


def _parse(ctx: Context, subscript: PyValue) -> list[IndexPart]:
    return [_parse_part(ctx, part) for part in _given(ctx, subscript)]


def _parse_part(ctx: Context, part: PyValue) -> IndexPart:
    if kind_of(part) and (place := integer(ctx, part)) is not None:
        return place
    if part is None or part is Ellipsis or type(part) is slice:
        return part
    if not is_array_like(part):
        if hasattr(python_type(part), "__index__"):
            return ctx.ir(ctx.call(ctx.getattr(part, "__index__"), []))
        throw(ctx, IndexError, _INVALID)
    is_empty = not isinstance(part, Array) and not kind_of(part) and ctx.length(part) == 0
    index = operand(ctx, part, I64 if is_empty else None)
    element: Type = build.element_of(index)
    if element.is_float:
        throw(ctx, IndexError, _INVALID)
    if isinstance(part, Array) and part.miscast is not False and not ctx.position.in_library:
        check(ctx, negate(ctx, part.miscast), IndexError, _INVALID)
    if element.is_integer:
        return ufuncs.cast(ctx, index, I64)
    return build.copied(ctx, index) if isinstance(index, Value) else index


def _truth_of(ctx: Context, mask: Array) -> Value:
    """The scalar that `_parse_part` made into this mask."""
    assert mask.value.definition is not None
    return mask.value.definition.operands[0]


def _names_element(array: Array, parts: Sequence[IndexPart]) -> bool:
    return len(parts) == array.rank and all(isinstance(part, Value) for part in parts)


def _is_mask(part: IndexPart, rank: int | None = None) -> bool:
    return isinstance(part, Array) and part.element is I1 and rank in (None, part.rank)


def _places(ctx: Context, array: Array, indices: Sequence[Value]) -> list[Value]:
    return [_place(ctx, index, array.shape[axis], axis) for axis, index in enumerate(indices)]


def _place(ctx: Context, index: Value, size: Value, axis: int) -> Value:
    if isinstance(index, Const) and index.value >= _WIDE:  # noqa: SIM102
        if ctx.reads.exceeds(size, index.value, ctx.builder.loc):
            return index
    sizes = sizes_of(ctx)
    size = sizes.simplest(size)
    if isinstance(index, Const) or catches(ctx, IndexError):
        return sizes.position(index, size, axis)
    # Whether the index can be negative is plain only when its loop is complete.
    return ctx.builder.op(kernels.position, index, size, axis=axis)


def _check_mask(ctx: Context, array: Array, mask: Array, first: int) -> None:
    sizes = sizes_of(ctx)
    for axis, size in enumerate(mask.shape, start=first):
        message = (
            f"boolean index did not match indexed array along axis {axis}; "
            "size of axis is {} but size of corresponding boolean axis is {}"
        )
        wanted = array.shape[axis]
        sizes.check(sizes.equal(wanted, size), IndexError, message, wanted, size)


def _spelled_out(ctx: Context, rank: int, parts: Sequence[IndexPart]) -> list[IndexPart]:
    """The parts, with a slice for each axis that they leave out."""
    ellipses = [place for place, part in enumerate(parts) if part is Ellipsis]
    if len(ellipses) > 1:
        throw(ctx, IndexError, "an index can only have a single ellipsis ('...')")
    used = sum(p.rank if _is_mask(p) else p is not None and p is not Ellipsis for p in parts)
    if used > rank:
        message = f"array is {rank}-dimensional, but {used} were indexed"
        throw(ctx, IndexError, f"too many indices for array: {message}")
    gap = ellipses[0] if ellipses else len(parts)
    return [*parts[:gap], *[slice(None)] * (rank - used), *parts[gap + 1 :]]


def _select(ctx: Context, array: Array, parts: Sequence[IndexPart]) -> Selection:
    sizes, rank = sizes_of(ctx), array.rank
    origin: list[Value] = []
    shape: list[Value] = []
    steps = []
    indices: dict[int, tuple[Array, int | None]] = {}  # by axis of the view
    dense, spread = array.dense, False  # `spread`: an axis so far may have several elements
    start = None
    for part in _spelled_out(ctx, rank, parts):
        axis = len(origin)
        if start is None and isinstance(part, (Value, Array)):
            start = len(shape)
        if part is None:
            shape.append(ONE)
            steps.append(build.unit(None, rank))
        elif isinstance(part, Value):
            origin.append(_place(ctx, part, array.shape[axis], axis))
            dense = dense and not spread
        elif isinstance(part, slice):
            size = sizes.simplest(array.shape[axis])
            first, count, step = span(ctx, part, size)
            origin.append(first)
            shape.append(count)
            steps.append(build.unit(axis, rank, step))
            dense = dense and step is ONE and (count is size or not spread)
            spread = True
        elif _is_mask(part, 0):  # a new axis, of which it picks the one place or none
            count = sizes.select(_truth_of(ctx, part), 1, 0)
            indices[len(shape)] = (build.copied(ctx, ZERO, shape=(count,)), None)
            shape.append(ONE)
            steps.append(build.unit(None, rank))
        else:
            if _is_mask(part):
                _check_mask(ctx, array, part, axis)
            arrays = gathering.places_of(ctx, part) if _is_mask(part) else [part]
            for picked, index in enumerate(arrays, start=axis):
                indices[len(shape)] = (index, None if _is_mask(part) else picked)
                origin.append(ZERO)
                shape.append(array.shape[picked])
                steps.append(build.unit(picked, rank))
    view = build.view(ctx, array, origin, shape, steps, dense and not indices)
    if not indices:
        return Selection(view, None)
    # The index arrays' axes stay where they are only if no slice, None or `...` comes between.
    advanced = [place for place, part in enumerate(parts) if isinstance(part, (Value, Array))]
    together = advanced[-1] - advanced[0] < len(advanced)
    return Selection(view, gathering.checked(ctx, view, indices, (start or 0) if together else 0))


@intrinsic(np.ufunc.at)
def _at(ctx: Context, ufunc: np.ufunc, a: PyValue, indices: PyValue, *others: PyValue) -> None:
    if not isinstance(a, Array):
        throw(ctx, TypeError, "first operand must be array")
    if len(others) != ufunc.nin - 1:
        throw(ctx, ValueError, f"{ufunc.__name__}.at takes {ufunc.nin} operands and the indices")
    build.require_writable(ctx, a, "output array")
    view, picks = _select(ctx, a, _parse(ctx, indices))
    picks = picks or Picks({}, (), 0)
    source = fitted(ctx, operand(ctx, others[0]), picks.result_shape(view)) if others else ZERO
    gathering.scatter(ctx, view, picks, source, ufunc)


@intrinsic(np.ndarray.fill)
def _fill(ctx: Context, array: Array, value: PyValue) -> None:
    build.require_writable(ctx, array)
    build.assign(ctx, array, fitted(ctx, operand(ctx, value, array.element), ()))
