"""Loops over whole arrays that derivative code needs."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import NO_DERIVATIVE, Value, const
from adsil.ir.types import F64, Type

Conversion = Callable[[Value], Value]


def copy_of(builder: Builder, array: Value, convert: Conversion | None = None) -> Value:
    """A new dense array of the same elements, each passed through `convert`."""
    copy = builder.new_array(array.type.element, builder.shape(array), uninit=True)
    transfer(builder, ops.set_, copy, array, convert)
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


def as_numbers(builder: Builder, derivative: Value) -> Value:
    """A derivative as its user sees it: a float, or a new array."""
    settle = partial(builder.op, ops.settle)
    return settle(derivative) if derivative.type.is_float else copy_of(builder, derivative, settle)


def add_into(builder: Builder, shadow: Value, source: Value, convert: ops.Op, what: str) -> None:
    """Accumulate an array that came from outside, whose shape is therefore checked."""
    require_same_shape(builder, source, shadow, what)
    transfer(builder, ops.accumulate, shadow, source, partial(builder.op, convert))


def fill(builder: Builder, array: Value, number: Value) -> None:
    builder.for_each(builder.shape(array), lambda i: builder.write(array, *i, number))


def clear(builder: Builder, shadow: Value) -> None:
    fill(builder, shadow, NO_DERIVATIVE)


def no_derivative(builder: Builder, like: Value) -> Value:
    """No derivative for a float, or for each element of an array."""
    if like.type.is_float:
        return NO_DERIVATIVE
    return builder.new_array(F64, builder.shape(like), shadow=True)


def require_same_shape(builder: Builder, given: Value, wanted: Value, what: str) -> None:
    message = f"{what} has size {{}} along an axis of size {{}}"
    for a, b in zip(builder.shape(given), builder.shape(wanted), strict=True):
        builder.emit(ops.check, builder.cmp("eq", a, b), a, b, error="ValueError", message=message)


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


def rule_result(builder: Builder, present: Value, number: Value) -> Value:
    """What a written rule gave, as a derivative: none, unless one was `present` in its input.

    That input may be a zero seed with a slope of its own, so none keeps the number's slope.
    """
    op = builder.op
    none = op(ops.neg, op(ops.sub, op(ops.detach, number), number))
    none = op(ops.select, builder.cmp("eq", none, none), none, NO_DERIVATIVE)
    return op(ops.select, present, op(ops.settle, number), none)


def any_present(builder: Builder, derivatives: list[Value]) -> Value:
    """Whether any of these floats, or of these arrays' elements, is a derivative at all."""

    def note(found: Value, number: Value) -> Value:
        # Only an absent derivative survives a NaN factor, and in the fast variant none does.
        probe = builder.op(ops.scale, number, math.nan)
        return builder.op(ops.or_, found, builder.cmp("ne", probe, probe))

    found: Value = const(False)
    for derivative in derivatives:
        found = fold_over(builder, found, derivative, note)
    return found
