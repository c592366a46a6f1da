"""A function that uses a mapped axis is one function of all its lanes, and has one remedy."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.build.views import pick
from adsil.ir.module import Function, Module, Value
from adsil.passes.base import Level


def axes_of(module: Module, root: Function) -> list[str]:
    """Those that are mapped outside it."""
    code = (i for function in module.reachable([root.name]) for i in function.instructions())
    return sorted(
        {instruction.attrs["over"] for instruction in code if "over" in instruction.attrs}
    )


def of_all_lanes(module: Module, root: Function) -> Function:
    """The function of what `gathered` gives."""
    for axis in axes_of(module, root):
        from adsil.passes.batch.axis import Axis  # a plain gradient never loads these
        from adsil.passes.batch.mapping import add_mapping

        root = add_mapping(module, root, Level.O2, range(len(root.params)), Axis(axis))
    return root


def gathered(builder: Builder, value: Value, axes: Sequence[str]) -> Value:
    for axis in axes:
        value = builder.op(ops.axis_gather, _in_memory(builder, value), over=axis)
    return value


def summed(builder: Builder, number: Value, axes: Sequence[str]) -> Value:
    for axis in axes:
        number = builder.read(builder.op(ops.axis_sum, _in_memory(builder, number), over=axis))
    return number


def own_part(builder: Builder, whole: Value, like: Value, axes: Sequence[str]) -> Value:
    for axis in reversed(axes):
        whole = pick(builder, whole, 0, builder.op(ops.axis_index, over=axis))
    return builder.read(whole) if axes and not like.type.is_array else whole


def _in_memory(builder: Builder, value: Value) -> Value:
    if value.type.is_array:
        return value
    ref = builder.new_array(value.type, [])
    builder.write(ref, value)
    return ref
