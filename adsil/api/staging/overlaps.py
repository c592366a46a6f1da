"""Arrays that share memory, where a transform must tell them apart.

Arguments that share memory share a derivative. An array that the function reaches through a closure
or a global is a constant, even if it is the very array that is differentiated.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial, reduce

from adsil.api.staging.packing import Packed
from adsil.api.staging.transforms import job_of
from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.core.context import Context
from adsil.ir import ops
from adsil.ir.build.arrays import copy_of
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Edge, Function, Value

_CHANGED = (
    "an array that is differentiated shares memory with one that is not passed with it, "
    "and one of the two is written: pass a copy"
)


def origin_of(ctx: Context, value: Value) -> Value:
    """For a parameter of a function being transformed, the outermost value that is passed."""
    while value in ctx.output.origins:
        value = ctx.output.origins[value]
    return value


def _whole(ctx: Context, array: Value) -> Value:
    """The array itself outside every transform; for one lane's part, the mapped array."""
    source = origin_of(ctx, array)
    made = source.definition
    return _whole(ctx, made.operands[0]) if made and "lane" in made.attrs else source


def are_distinct(ctx: Context, operands: Sequence[Value]) -> bool:
    """Whether each array is surely memory of its own: a new one, or a parameter of the root."""
    job, sources = job_of(ctx), [_whole(ctx, v) for v in operands if v.type.is_array]
    given = set(job.root.params) if job.root and job.distinct else set()
    return len(set(sources)) == len(sources) and all(
        value in given
        or (value.definition and value.definition.op in (ops.alloc_array, kernels.map_))
        for value in sources
    )


def keep_apart(
    ctx: Context,
    function: Function,
    operands: Sequence[Value],
    arguments: Packed,
    inputs: Packed,
    written: Collection[int],
    separate: bool,
) -> list[Value]:
    """The operands, with a copy of each that must not share the derivative of an input."""
    builder, operands = ctx.builder, list(operands)
    if are_distinct(ctx, operands):
        function.attrs["distinct"] = True
        return operands
    floats = [n for n, value in enumerate(operands) if value.type.is_float_array]
    active = [n for n in floats if n < len(inputs.values)]
    for n in active:
        leaf = arguments.leaves[n]
        if leaf is not None and not leaf.dense and leaf.writable is False:  # perhaps a broadcast
            operands[n] = copy_of(builder, operands[n])
    for n in (n for n in floats if separate or n >= len(arguments.values)):
        others = [other for other in active if other < n]
        if not others:
            continue
        overlaps = {
            other: builder.op(ops.overlap, operands[n], operands[other]) for other in others
        }
        for other, overlap in overlaps.items():
            if n in written or other in written:
                apart = builder.op(ops.not_, overlap)
                builder.emit(ops.check, apart, error="ValueError", message=_CHANGED)
        any_overlap = reduce(partial(builder.op, ops.or_), overlaps.values())
        operands[n] = _copy_if(builder, any_overlap, operands[n])
    return operands


def _copy_if(builder: Builder, condition: Value, array: Value) -> Value:
    copying, after = builder.function.add_block("copy"), Block("apart", [Value(array.type)])
    builder.cond_br(condition, Edge(copying), Edge(after, [array]))
    builder.block = copying
    builder.br(after, [copy_of(builder, array)])
    builder.function.blocks.append(after)
    builder.block = after
    return after.params[0]
