"""Outlines some iterations of a loop as a function that changes none of its arguments.

    segment(budget, state, inputs, image) -> next state, contents of the written inputs, image
    dry_run(budget, state, inputs, image) -> work

A segment runs whole iterations until it has done `budget` units of work, a unit being one
iteration of the loop or of a loop inside it. It stops before an iteration that leaves the paths.
If that one has already written to memory, the segment can only give back what it was given, and an
empty image; so a dry run first finds how much work can be done without that happening.
"""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.build import arrays, ssa
from adsil.ir.build.builder import Builder
from adsil.ir.build.clone import clone_blocks
from adsil.ir.module import Edge, Function, Module, Value
from adsil.ir.types import I64, array_type
from adsil.passes.autodiff.checkpoint.images import Loading, Saving, streams
from adsil.passes.autodiff.checkpoint.paths import Paths


def needs_dry_run(paths: Paths) -> bool:
    inside = set(paths.blocks)
    return not all(inside.issuperset(block.successors()) for block in paths.tainted)


def written_inputs(paths: Paths) -> list[Value]:
    return [value for value in paths.inputs if value in paths.written]


def outline(
    module: Module, function: Function, loops: Loops, paths: Paths, is_dry_run: bool = False
) -> Function:
    loop, heap = paths.loop, paths.heap
    given = {value: Value(value.type, value.name) for value in (*paths.state, *paths.inputs)}
    image = [Value(array_type(type, 1), "image") for type in streams(heap).values()]
    outputs = [*paths.state, *written_inputs(paths)]
    budget = Value(I64, "budget")
    name = f"{function.name}_{'dry_run' if is_dry_run else 'segment'}"
    types = [I64] if is_dry_run else [value.type for value in (*outputs, *image)]
    segment = module.add(Function(name, [budget, *given.values(), *image], types, function.frame))
    builder = Builder(segment, segment.entry, loop.header.terminator.loc)
    copies = given | {array: arrays.copy_of(builder, given[array]) for array in paths.written}
    if image and is_dry_run:  # its objects' fields would otherwise seem to be the active ones
        segment.attrs["no_derivative"] = "a dry run gives no float"
    if image:
        loaded = Loading(module, builder, heap, image)
        copies.update(zip(heap.roots, loaded.roots([*heap.roots.values()]), strict=True))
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

    def copied(values: list[Value]) -> list[Value]:
        return [arrays.copy_of(builder, v) if v.type.is_array else v for v in values]

    latest = copies | dict(zip(loop.header.params, top.params, strict=True))
    builder.block = stop
    results = [done] if is_dry_run else copied([latest[value] for value in outputs])
    if image and not is_dry_run:
        roots = [(latest[root], heap.roots[root]) for root in paths.carried_roots]
        results += Saving(module, builder, heap, roots, loaded.tables).image
    builder.return_(results)
    if is_dry_run or not needs_dry_run(paths):
        segment.blocks.remove(back_out)
    else:
        builder.block = back_out
        empty = [builder.new_array(vector.type.element, [0]) for vector in image]
        builder.return_(copied([given[value] for value in outputs]) + empty)
    ssa.promote(segment, {work: budget})
    return segment


def _count_work(builder: Builder, work: Value) -> None:
    terminator = builder.block.instructions.pop()
    builder.emit(ops.set_, work, builder.index_op(ops.add, builder.op(ops.get, work), 1))
    builder.block.instructions.append(terminator)
