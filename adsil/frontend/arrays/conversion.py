"""Arrays from what users pass for them: numbers, nested sequences, ranges and run-time lists."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adsil.frontend.arrays import build
from adsil.frontend.arrays.array import Array, Order, is_array_like
from adsil.frontend.arrays.build import Operand, element_of, shape_of
from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.arrays.fusion.emitter import Emitter, of_elements
from adsil.frontend.arrays.fusion.kernels import Access, Index
from adsil.frontend.arrays.integers import TRUE, literal, literals
from adsil.frontend.arrays.miscast import marked
from adsil.frontend.arrays.sizes import Shape, sizes_of
from adsil.frontend.arrays.templates import aside
from adsil.frontend.core import dtypes
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.flow import split
from adsil.frontend.core.refusals import require
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.values import (
    BAD,
    OF_CLASS,
    Abandoned,
    Choice,
    NeedsReal,
    PyValue,
    Refusal,
    Scalar,
    is_numpy,
    kind_of,
    python_type,
    scalar_of,
)
from adsil.frontend.python.objects import containers, iteration, sequences
from adsil.frontend.python.objects.data import as_data, is_array_data
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import Instruction, Value, const
from adsil.ir.types import F64, I64, Type

MAX_SCALARS = 16  # an array this small that is put together from others stays as scalars
BY_PATH = "the dtype of this array depends on the path taken", "give it one, with dtype="
RAGGED = "setting an array element with a sequence: the parts have unequal shapes"


def operand(ctx: Context, value: Any, type: Type | None = None) -> Operand:
    """A scalar, or an array of rank 1 or more. `type` is for what has to be put together."""
    if isinstance(value, Array):
        return value if value.rank else build.load(ctx, value)
    if kind_of(value):
        return dtypes.exactly(ctx, value) if type is None else _as_element(ctx, value, type)
    if value is BAD:
        raise Abandoned
    if isinstance(value, Complex):
        raise NeedsReal
    if isinstance(value, Choice):
        return _of_any_option(ctx, value, type)
    if is_array_data(value):
        return operand(ctx, as_data(ctx, value), type)
    if value is None and type is not None and type.is_float:
        return const(math.nan, type)
    if convert := ctx.method(value, "__array__"):
        return operand(ctx, ctx.call(convert), type)
    if not is_array_like(value):
        name = python_type(value).__name__
        raise Refusal(f"cannot make an array of numbers from {name}")
    if isinstance(value, np.ndarray):
        return _of_constant(ctx, value)
    if isinstance(value, range):
        return operand(ctx, ctx.call(np.arange, [value.start, value.stop, value.step]))
    if python_type(value) is np.flatiter:
        return build.copied(ctx, value.elements(ctx))
    items = iteration.elements(ctx, value)
    if items is None:
        return _from_run_time_list(ctx, value, type)
    return stacked(ctx, [operand(ctx, item, type) for item in items], type)


def _as_element(ctx: Context, number: PyValue, type: Type) -> Value:
    """A number as NumPy stores it. In a signed type, even one of its own must fit."""
    if type.scalar.kind != "i" or not is_numpy(number):
        return dtypes.as_type(ctx, number, type)
    value = ctx.ir(number)
    whole = value if value.type.is_integer else dtypes.cast(ctx.builder, value, I64)
    return dtypes.within(ctx, whole, type)


def whole_operand(ctx: Context, value: PyValue, type: Type | None) -> Operand:
    """As `operand`, but a scalar of NumPy's is cast as an array would be."""
    if type is not None and kind_of(value):
        return dtypes.as_type(ctx, value, type)
    return operand(ctx, value, type)


def _of_any_option(ctx: Context, choice: Choice, type: Type | None) -> Operand:
    """An item of a sequence, whose type depends on the path. A narrow one is taken to be meant."""
    filled = [index for index in choice.possible if choice.options[index] is not None]
    if 0 < len(filled) < len(choice.possible) and (
        type is None or not type.is_float or any(not kind_of(choice.options[k]) for k in filled)
    ):
        for index in set(choice.possible) - set(filled):
            left = Refusal("cannot make an array of numbers from None", "fill in every item first")
            require(ctx, ctx.builder.cmp("ne", choice.tag, index), left)
        rest = Choice(choice.tag, choice.options, filled)
        return operand(ctx, rest if filled[1:] else choice.options[filled[0]], type)
    with aside(ctx):
        parts = [operand(ctx, choice.options[index], type) for index in choice.possible]
    types = list(map(element_of, parts))
    narrow = [each for each in types if each.is_narrow]
    widest = type or dtypes.promote(*narrow or types)

    def one(option: PyValue) -> PyValue:
        part = operand(ctx, option, type)
        require(ctx, bool(type or not narrow) or element_of(part) is widest, Refusal(*BY_PATH))
        if isinstance(part, Array):
            return build.converted(ctx, part, widest)
        return scalar_of(dtypes.cast(ctx.builder, part, widest))

    merged = split(ctx, choice, one)
    if isinstance(merged, Choice):
        raise Refusal("the rank of this array depends on the path taken", "give it one shape")
    return operand(ctx, merged)


def integer(ctx: Context, value: PyValue) -> Value | None:
    """An index, a bound or a size; None if the value is no integer."""
    if kind_of(value) is int or (type(value) is Scalar and value.is_int is not None):
        return ctx.ir(value, I64)
    found = operand(ctx, value)
    is_integer = isinstance(found, Value) and found.type.is_integer
    return ctx.ir(found, I64) if is_integer else None


def items_of(ctx: Context, sequence: PyValue, what: str) -> list[PyValue]:
    """The items of a sequence whose length decides a rank."""
    items = None if isinstance(sequence, Array) else iteration.elements(ctx, sequence)
    if items is not None:
        return items
    count = ctx.constant(ctx.length(sequence), f"the length of {what}")
    if count > 2 * build.MAX_RANK:
        raise Refusal(f"an array may have at most {build.MAX_RANK} dimensions")
    return [containers.get_item(ctx, sequence, place) for place in range(count)]


def as_array(ctx: Context, value: PyValue, type: Type | None = None) -> Array:
    """`np.asarray`."""
    found = value if isinstance(value, Array) else whole_operand(ctx, value, type)
    if isinstance(found, Array):
        return build.converted(ctx, found, type or found.element)
    return build.copied(ctx, found, type)


def stacked(
    ctx: Context, parts: Sequence[Operand], type: Type | None = None, message: str = RAGGED
) -> Array:
    """A new array whose rows are the parts."""
    if not parts:
        return build.allocate(ctx, [ZERO], type or F64)
    element = type or dtypes.promote(*map(element_of, parts))
    inner = common_shape(ctx, [shape_of(part) for part in parts], message)
    shape = (const(len(parts)), *inner)
    counts = literals(shape)
    sources = (p.value.definition for p in parts if isinstance(p, Array))
    if counts is not None and (math.prod(counts) <= MAX_SCALARS or all(map(_is_literal, sources))):
        values = [part.value if isinstance(part, Array) else part for part in parts]
        return _of_rows(ctx, values, shape, element)
    array = build.allocate(ctx, shape, element)
    for position, part in enumerate(parts):
        set_row(ctx, array, const(position), part)
    return array


def _is_literal(source: Instruction | None) -> bool:
    return source is not None and source.op is kernels.map_ and source.attrs["kernel"].literal


def common_shape(ctx: Context, shapes: Sequence[Shape], message: str) -> Shape:
    """The one shape that all these must be."""
    sizes, first, agree = sizes_of(ctx), shapes[0], TRUE
    for shape in shapes[1:]:
        if len(shape) != len(first):
            throw(ctx, ValueError, message)
        for size, other in zip(first, shape, strict=True):
            agree = sizes.both(agree, sizes.equal(size, other))
    sizes.check(agree, ValueError, message)
    columns = ([sizes.simplest(size) for size in column] for column in zip(*shapes, strict=True))
    return tuple(next((s for s in column if literals([s])), column[0]) for column in columns)


def row(ctx: Context, array: Array, index: Index) -> Array:
    """The view at places, known to exist, on the first axes."""
    rank, count = array.rank, len(index)
    steps = [build.unit(axis, rank) for axis in range(count, rank)]
    origin = [*index, *[ZERO] * (rank - count)]
    return build.view(ctx, array, origin, array.shape[count:], steps, array.dense)


def set_row(ctx: Context, array: Array, position: Value, part: Operand) -> None:
    if isinstance(part, Array):
        target = row(ctx, array, [position])
        build.assign(ctx, target, part.replace(shape=target.shape))
    else:
        build.store(ctx, array, [position], part)


def _of_rows(ctx: Context, rows: Sequence[Value], shape: Shape, type: Type) -> Array:
    def element(e: Emitter, inputs: Sequence[Value], index: Index) -> Value:
        return e.cast(e.read(inputs[literal(index[0]) or 0], index[1:]), type)

    uses = [(value, Access.ONCE) for value in rows]
    return build.define(ctx, shape, type, uses, element, 0, literal=True)


def _of_constant(ctx: Context, array: np.ndarray) -> Operand:
    type = dtypes.parse(ctx, array.dtype, F64)
    items = [const(item, type) for item in array.ravel().tolist()]
    if not array.ndim:
        return items[0]
    shape = tuple(map(const, array.shape))
    return build.of_kernel(ctx, of_elements(array.shape), items, shape, type)


def item_of(ctx: Context, items: PyValue, type: Type | None = None) -> Operand:
    """A stand-in that shows the rank and element type of a run-time list's items."""
    with aside(ctx):
        return operand(ctx, containers.get_item(ctx, items, Scalar(Value(I64))), type)


def _from_run_time_list(ctx: Context, items: PyValue, type: Type | None) -> Array:
    sizes, length = sizes_of(ctx), ctx.length(items)
    count = ctx.ir(length)
    first = item_of(ctx, items, type)
    if isinstance(first, Array):
        message = "cannot make an array of an empty list of rows: its shape is unknown"
        help = "fill in an array that np.empty has made"
        require(ctx, scalar_of(sizes.cmp("ge", count, ONE)), Refusal(message, help))
        first = operand(ctx, containers.get_item(ctx, items, 0), type)
    array = build.allocate(ctx, (count, *shape_of(first)), type or element_of(first))

    def copy_row(position: PyValue, state: PyValue) -> PyValue:
        part = operand(ctx, containers.get_item(ctx, items, position), type)
        common_shape(ctx, [array.shape[1:], shape_of(part)], RAGGED)
        set_row(ctx, array, ctx.ir(position), part)
        return state

    sequences.fold(ctx, length, None, copy_row)
    return array


def parse_order(ctx: Context, order: Any, allowed: str) -> str:
    """One of the allowed letters, the first by default."""
    letter = allowed[0] if order is None else ctx.constant(order, "the order")
    letter = str(letter).upper()
    if letter not in tuple(allowed):
        raise Refusal(f"cannot compile order={letter!r} here", "leave out `order`, or transpose")
    return str(letter)


def in_order(ctx: Context, array: Array, letter: str) -> Array:
    """A new array, which NumPy was told to lay out so."""
    if letter == "K" or array.rank < 2:
        return array
    if letter != "F" and array.dense and array.order is Order.C:
        return array
    return build.laid_out(ctx, array, letter)


@intrinsic(np.array)
def _array(
    ctx: Context,
    object: PyValue,
    dtype: Any = None,
    *,
    copy: PyValue = True,
    order: Any = None,
    subok: PyValue = False,
    ndmin: PyValue = 0,
) -> Array:
    letter = parse_order(ctx, order, "KCFA")
    array = as_array(ctx, object, None if dtype is None else dtypes.parse(ctx, dtype, F64))
    if array is not object:
        array = in_order(ctx, array, letter)
    elif ctx.constant(copy, "copy"):
        array = build.laid_out(ctx, array, letter)
    elif letter == "C" and array.rank:
        array = as_array(ctx, ctx.call(np.ascontiguousarray, [array]))
    elif letter == "F":
        transposed = _array(ctx, ctx.getattr(array, "T"), copy=False, order="C")
        array = as_array(ctx, ctx.getattr(transposed, "T"))
    if dtype is None:
        array = array if array is object else marked(ctx, array, [object])
    elif array.miscast is not False:
        array = array.replace(miscast=False)
    missing = ctx.constant(ndmin, "ndmin") - array.rank
    if missing <= 0:
        return array
    return build.rearranged(ctx, array, [*[None] * missing, *range(array.rank)])


@intrinsic(np.asarray, np.asanyarray)
def _asarray(
    ctx: Context, a: PyValue, dtype: Any = None, order: Any = None, *, copy: PyValue = None
) -> Array:
    return _array(ctx, a, dtype, copy=copy, order=order)


@intrinsic(np.asfortranarray)
def _asfortranarray(ctx: Context, a: PyValue, dtype: Any = None) -> Array:
    return _array(ctx, a, dtype, copy=False, order="F", ndmin=1)


@intrinsic(np.copy, np.ndarray.__copy__)
def _copy(ctx: Context, a: PyValue, order: Any = "K") -> Array:
    return _array(ctx, a, order=order)


@intrinsic(np.ndarray.copy)
def _copy_method(ctx: Context, a: PyValue, order: Any = "C") -> PyValue:
    return a if kind_of(a) else _array(ctx, a, order=order)


@intrinsic(np.ndarray.astype, *([np.astype] if hasattr(np, "astype") else []))
def _astype(
    ctx: Context, a: PyValue, dtype: Any, order: Any = None, *, copy: PyValue = True
) -> PyValue:
    if isinstance(a, Array):
        return _array(ctx, a, float if dtype is None else dtype, copy=copy, order=order)
    return _to_scalar(ctx, a, dtypes.parse(ctx, dtype, F64))


def _to_scalar(ctx: Context, value: PyValue, type: Type) -> PyValue:
    found = whole_operand(ctx, value, type)
    if isinstance(found, Array):
        return build.converted(ctx, found, type)
    return build.result(ctx, dtypes.cast(ctx.builder, found, type))


def _register_scalar_type(cls: type) -> None:
    intrinsic(cls)(lambda ctx, value=0: _to_scalar(ctx, value, OF_CLASS[cls]))


@intrinsic(np.complex128, np.complex64)
def _to_complex(ctx: Context, value: PyValue = 0) -> PyValue:
    raise NeedsReal


for _cls in OF_CLASS:
    if _cls is not None and issubclass(_cls, np.generic):
        _register_scalar_type(_cls)
