"""Flat vectors in IR: joining values into one, and cutting pieces out of one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from adsil.ir import ops
from adsil.ir.build.arrays import from_tape, transfer
from adsil.ir.build.builder import ONE, ZERO, Builder, Operand
from adsil.ir.module import Module, Value
from adsil.ir.types import F64, Type


def product(builder: Builder, shape: Sequence[Value]) -> Value:
    size: Value = ONE
    for length in shape:
        size = builder.index_op(ops.mul, size, length)
    return size


def offsets(builder: Builder, values: Sequence[Value]) -> list[Value]:
    """Where each scalar or array starts when they are laid end to end, and then the total size."""
    starts: list[Value] = [ZERO]
    for value in values:
        starts.append(builder.index_op(ops.add, starts[-1], product(builder, builder.shape(value))))
    return starts


def allocate(builder: Builder, *shape: Operand, element: Type = F64, zeroed: bool = False) -> Value:
    return builder.new_array(element, shape, **({} if zeroed else {"uninit": True}))


def identity(builder: Builder, size: Value) -> Value:
    matrix = allocate(builder, size, size, zeroed=True)
    builder.for_each([size], lambda i: builder.write(matrix, *i, *i, 1.0))
    return matrix


def cut(builder: Builder, array: Value, *pieces: tuple[Value, Sequence[Value]]) -> Value:
    """A view with, for each axis of `array`, the entries from a start on, in a shape."""
    steps: list[Value] = []
    for axis, (_, shape) in enumerate(pieces):
        for later in range(1, len(shape) + 1):
            step = product(builder, shape[later:])
            steps += [step if other == axis else ZERO for other in range(len(pieces))]
    sizes = [size for _, shape in pieces for size in shape]
    return builder.op(ops.view, array, *(start for start, _ in pieces), *sizes, *steps)


def piece(builder: Builder, vector: Value, start: Value, like: Value) -> Value:
    """The scalar, or a view in the shape of the array, that `join` would put at `start`."""
    if like.type.is_array:
        return cut(builder, vector, (start, builder.shape(like)))
    return builder.read(vector, start)


def write(
    builder: Builder, vector: Value, values: Sequence[Value], starts: Sequence[Value]
) -> None:
    convert = partial(builder.convert, type=vector.type.scalar)
    for value, start in zip(values, starts, strict=False):
        if value.type.is_array:
            transfer(builder, ops.set_, piece(builder, vector, start, value), value, convert)
        else:
            builder.write(vector, start, convert(value))


def join(builder: Builder, values: Sequence[Value]) -> Value:
    """Floats and arrays of them, end to end in a new vector of doubles."""
    starts = offsets(builder, values)
    vector = allocate(builder, starts[-1])
    write(builder, vector, values, starts)
    return vector


class Growing:
    """A vector whose length is known only once it has been written."""

    def __init__(self, module: Module, builder: Builder, type: Type) -> None:
        self.type = type
        self._tape = builder.op(ops.alloc_tape)
        self._field = module.new_field()

    def append(self, builder: Builder, value: Value) -> None:
        position = builder.op(ops.grow, self._tape, 1)
        builder.emit(
            ops.set_, self._tape, position, builder.convert(value, self.type), field=self._field
        )

    def length(self, builder: Builder) -> Value:
        return builder.op(ops.tape_size, self._tape)

    def finish(self, builder: Builder) -> Value:
        return from_tape(builder, self._tape, self._field, self.type)
