"""Outlines some iterations of a loop as a function that changes none of its arguments.

    segment(budget, state, inputs) -> next state, new contents of the written inputs
    dry_run(budget, state, inputs) -> work

A segment runs whole iterations until it has done `budget` units of work, a unit being one
iteration of the loop or of a loop inside it. It stops before an iteration that leaves the paths.
If that one has already written an array, the segment can only give back what it was given; so a
dry run first finds how much work can be done without that happening.
"""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.build import arrays, ssa
from adsil.ir.build.builder import Builder
from adsil.ir.build.clone import clone_blocks
from adsil.ir.module import Block, Edge, Function, Value
from adsil.ir.types import I64
from adsil.passes.autodiff.checkpoint.paths import Paths


def needs_dry_run(paths: Paths) -> bool:
    inside = set(paths.blocks)
    return not all(inside.issuperset(block.successors()) for block in paths.tainted)


def written_inputs(paths: Paths) -> list[Value]:
    return [value for value in paths.inputs if value in paths.written]


def outline(function: Function, loops: Loops, paths: Paths, is_dry_run: bool = False) -> Function:
    loop = paths.loop
    given = {value: Value(value.type, value.name) for value in (*loop.header.params, *paths.inputs)}
    outputs = [*loop.header.params, *written_inputs(paths)]
    budget = Value(I64, "budget")
    name = f"{function.name}_{'dry_run' if is_dry_run else 'segment'}"
    types = [I64] if is_dry_run else [value.type for value in outputs]
    segment = Function(name, [budget, *given.values()], types, function.frame)
    builder = Builder(segment, segment.entry, loop.header.terminator.loc)
    copies = given | {array: arrays.copy_of(builder, given[array]) for array in paths.written}
    for view in paths.views:
        copies[view.result] = builder.op(view.op, *(copies.get(v, v) for v in view.operands))

    work = ssa.slot(I64, "work")
    top = segment.add_block("top", [param.type for param in loop.header.params])
    stop, back_out = segment.add_block("stop"), segment.add_block("back_out")
    builder.emit(ops.set_, work, 0)
    builder.br(top, [copies[param] for param in loop.header.params])
    blocks = clone_blocks(paths.blocks, copies)
    segment.blocks += blocks.values()
    builder.block = top
    done = builder.op(ops.get, work)
    carry_on = Edge(blocks[loop.header], top.params)
    builder.cond_br(builder.cmp("lt", done, budget), carry_on, Edge(stop))
    for block, copy in blocks.items():
        copy.instructions = [i for i in copy.instructions if not i.op.is_debug]
        if any(block is latch for latch, _ in loops.loop_of[block].latches):
            _count_work(Builder(segment, copy, builder.loc), work)
        for old, edge in zip(block.terminator.edges, copy.terminator.edges, strict=True):
            if old.block is loop.header:
                edge.block = top
            elif old.block not in blocks:
                edge.block = back_out if block in paths.tainted and not is_dry_run else stop
                edge.args = []

    def give(block: Block, values: list[Value]) -> None:
        builder.block = block
        builder.return_([arrays.copy_of(builder, v) if v.type.is_array else v for v in values])

    latest = [*top.params, *(copies[array] for array in written_inputs(paths))]
    give(stop, [done] if is_dry_run else latest)
    if is_dry_run or not needs_dry_run(paths):
        segment.blocks.remove(back_out)
    else:
        give(back_out, [given[value] for value in outputs])
    ssa.promote(segment, {work: budget})
    return segment


def _count_work(builder: Builder, work: Value) -> None:
    terminator = builder.block.instructions.pop()
    builder.emit(ops.set_, work, builder.index_op(ops.add, builder.op(ops.get, work), 1))
    builder.block.instructions.append(terminator)
