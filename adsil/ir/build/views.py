"""Builds views of arrays, and small loops over them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.module import Function, Instruction, Value, const


def view_of(
    builder: Builder,
    array: Value,
    axes: Sequence[int | Value],
    origin: dict[int, Value] | None = None,
    sizes: dict[int, Value] | None = None,
) -> Value:
    """A view with the array's axes in this order. A size among them is an axis that repeats."""
    shape, rank = dict(enumerate(builder.shape(array))) | (sizes or {}), array.type.rank
    start = [(origin or {}).get(axis, ZERO) for axis in range(rank)]
    steps = [ONE if axis == other else ZERO for axis in axes for other in range(rank)]
    lengths = [axis if isinstance(axis, Value) else shape[axis] for axis in axes]
    return builder.op(ops.view, array, *start, *lengths, *steps)


def pick(builder: Builder, array: Value, axis: int, index: Value) -> Value:
    """The view at one index of an axis."""
    others = [other for other in range(array.type.rank) if other != axis]
    return view_of(builder, array, others, {axis: index})


def part(builder: Builder, array: Value, axis: int, start: Value, count: Value) -> Value:
    return view_of(builder, array, range(array.type.rank), {axis: start}, {axis: count})


def lanes_first(builder: Builder, wide: Value) -> Value:
    return view_of(builder, wide, [wide.type.rank - 1, *range(wide.type.rank - 1)])


def lanes_last(builder: Builder, stacked: Value) -> Value:
    return view_of(builder, stacked, [*range(1, stacked.type.rank), 0])


def sum_along(builder: Builder, array: Value, axis: int) -> Value:
    """A new array without the axis, added up from first to last."""
    shape = builder.shape(array)
    count = shape.pop(axis)
    total = builder.new_array(array.type.element, shape)

    def add_up(index: list[Value]) -> None:
        def add(at: Value, so_far: list[Value]) -> list[Value]:
            term = builder.read(array, *index[:axis], at, *index[axis:])
            if term.type.is_integer:
                return [builder.op(ops.wrapping_add, so_far[0], term)]
            return [builder.op(ops.add, so_far[0], term, ordered=True)]

        start = const(-0.0 if array.type.is_float_array else 0, array.type.scalar)
        builder.write(total, *index, *builder.fold(count, [start], add))

    builder.for_each(shape, add_up)
    return total


def expand(function: Function, op: ops.Op, build: Callable[[Builder, Instruction], Value]) -> None:
    """Replace each instruction of one operation by what is built for it, which may have loops."""
    replacements: dict[Value, Value] = {}
    for block in list(function.blocks):
        instructions, block.instructions = block.instructions, []
        builder = Builder(function, block, instructions[0].loc)
        for instruction in instructions:
            if instruction.op is op:
                builder.loc = instruction.loc
                replacements[instruction.result] = build(builder, instruction)
            else:
                builder.block.instructions.append(instruction)
    function.substitute(replacements)
