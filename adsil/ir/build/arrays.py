"""Builds loops over whole arrays: copy, fill and fold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Instruction, Value
from adsil.ir.types import Type

Conversion = Callable[[Value], Value]


def copy_of(builder: Builder, array: Value, convert: Conversion | None = None) -> Value:
    """A new dense array of the same elements, each passed through `convert`."""
    copy = builder.new_array(array.type.element, builder.shape(array), uninit=True)
    transfer(builder, ops.set_, copy, array, convert)
    return copy


def converted(builder: Builder, value: Value, element: Type) -> Value:
    """A scalar or an array in another type; itself, if it is of that one."""
    if not value.type.is_array:
        return builder.convert(value, element)
    if value.type.element is element:
        return value
    copy = builder.new_array(element, builder.shape(value), uninit=True)
    transfer(builder, ops.set_, copy, value, lambda number: builder.convert(number, element))
    return copy


def transfer(
    builder: Builder, write: ops.Op, target: Value, source: Value, convert: Conversion | None = None
) -> None:
    """`set` or `accumulate` each element of `target` from `source`, which has the same shape."""

    def move(index: list[Value]) -> None:
        value = builder.read(source, *index)
        value = convert(value) if convert else value
        builder.write(target, *index, value, op=write)

    builder.for_each(builder.shape(source), move)


def access_attrs(access: Instruction) -> dict[str, Any]:
    """The attributes for a `get` or a `set` of the element that a write touches."""
    return {key: value for key, value in access.attrs.items() if key != "ordered"}


def fill(builder: Builder, array: Value, number: Value) -> None:
    builder.for_each(builder.shape(array), lambda i: builder.write(array, *i, number))


def transposed(builder: Builder, matrix: Value) -> Value:
    rows, columns = builder.shape(matrix)
    return builder.op(ops.view, matrix, 0, 0, columns, rows, 0, 1, 1, 0)


def fold_over(
    builder: Builder, state: Value, numbers: Value, step: Callable[[Value, Value], Value]
) -> Value:
    """`step(state, number)` for a float, or for each element of an array."""

    def nest(state: Value, index: list[Value]) -> Value:
        if len(index) < numbers.type.rank:
            size = builder.shape(numbers)[len(index)]
            return builder.fold(size, [state], lambda i, s: [nest(s[0], [*index, i])])[0]
        return step(state, builder.read(numbers, *index) if numbers.type.is_array else numbers)

    return nest(state, [])


def from_tape(builder: Builder, tape: Value, field: int, type: Type) -> Value:
    """A tape whose slots are all of one field, as a new array."""
    size = builder.op(ops.tape_size, tape)
    array = builder.new_array(type, [size], uninit=True)

    def copy(index: list[Value]) -> None:
        number = builder.op(ops.get, tape, *index, field=field, type=type)
        builder.write(array, *index, number)

    builder.for_each([size], copy)
    return array
