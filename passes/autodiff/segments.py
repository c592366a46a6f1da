"""Outlines a stretch of a loop's iterations as a function that changes none of its arguments.

    segment(allowance, state, inputs) -> complete, next state, new contents of the written inputs

It runs whole iterations until it has done `allowance` units of work, a unit being one iteration
of the loop or of a loop inside it. If the loop ends first, `complete` is false and the other
results mean nothing.
"""

from __future__ import annotations

from typing import NamedTuple

from adsil.ir import ops, ssa
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.analysis.memory import Aliasing, Region, base_of, has_rule
from adsil.ir.builder import Builder
from adsil.ir.clone import clone_blocks
from adsil.ir.module import Block, Const, Edge, Function, Instruction, Module, Value
from adsil.ir.types import I1, I64, TAPE
from adsil.passes.autodiff import arrays


class Inputs(NamedTuple):
    """What a loop takes from outside, besides its state."""

    values: list[Value]
    views: list[Instruction]  # of those values, made again inside
    written: list[Value]  # the arrays among them that the loop writes
    changing: list[Value]  # those, and the ones that are written after it


def loop_inputs(module: Module, loop: Loop, loops: Loops, aliasing: Aliasing) -> Inputs | None:
    """None if running the loop on copies, twice, might differ from running it in place, once."""
    body = [i for block in loop_blocks(loop, loops) for i in block.instructions]
    if not all(_is_repeatable(module, instruction) for instruction in body):
        return None
    values: dict[Value, None] = {}
    views: dict[Instruction, None] = {}
    own = {v for block in loop_blocks(loop, loops) for v in _defined(block)}

    def take(value: Value) -> None:
        chain = []
        while value.definition is not None and value is not base_of(value):
            chain.append(value.definition)
            value = value.definition.operands[0]
        for view in reversed(chain):
            views[view] = None
            values.update({v: None for v in view.operands[1:] if not isinstance(v, Const)})
        values[value] = None

    for block in loop_blocks(loop, loops):
        for instruction in block.instructions:
            for value in () if instruction.op.is_debug else instruction.uses():
                if value not in own and not isinstance(value, Const):
                    take(value)
    memory = [value for value in (*loop.header.params, *values) if value.type.is_memory]
    if any(value.type is TAPE for value in memory):
        return None
    inside = _written_in_place(body, own, aliasing)
    later = [i for block in loops.order[loop.start :] for i in block.instructions]
    changed = _written_in_place(later, own | _allocated(later), aliasing)
    regions = [aliasing.region(value) for value in memory]
    is_carried = [value in own for value in memory]
    for region, carried in zip(regions, is_carried, strict=True):
        if (region in changed and carried) or (region in inside and regions.count(region) > 1):
            return None
    if any(_may_overlap_itself(v) for v in values if aliasing.region(v) in inside):
        return None
    written = [v for v in values if v.type.is_array and aliasing.region(v) in inside]
    changing = [v for v in values if v.type.is_array and aliasing.region(v) in changed]
    return Inputs(list(values), list(views), written, changing)


def loop_blocks(loop: Loop, loops: Loops) -> list[Block]:
    """The loop's blocks, and those that raise an error out of it."""
    blocks = loops.blocks(loop)
    targets = {successor: None for block in blocks for successor in block.successors()}
    return blocks + [target for target in targets if target.terminator.op is ops.raise_]


def _defined(block: Block) -> list[Value]:
    return block.params + [result for i in block.instructions for result in i.results]


def _allocated(instructions: list[Instruction]) -> set[Value]:
    return {result for i in instructions if i.op.allocates for result in i.results}


def _may_overlap_itself(array: Value) -> bool:
    return array.type.is_array and not (array.definition and array.definition.op is ops.alloc_array)


def _is_repeatable(module: Module, instruction: Instruction) -> bool:
    if instruction.op is ops.call:
        callees = module.reachable([instruction.attrs["callee"]])
        return has_rule(callees[0]) and all(
            i.op not in (ops.callback, *ops.ORDERED) or "pure" in i.attrs
            for f in callees
            for i in f.instructions()
        )
    return not instruction.op.opaque or "pure" in instruction.attrs


def _written_in_place(
    instructions: list[Instruction], new: set[Value], aliasing: Aliasing
) -> set[Region]:
    """The regions written, other than through arrays that were allocated among `new`."""
    regions: set[Region] = set()
    for instruction in instructions:
        base = base_of(instruction.operands[0]) if instruction.op.writes else None
        if not (base in new and base and base.definition and base.definition.op.allocates):
            regions.update(aliasing.writes(instruction))
    return regions


def outline_segment(function: Function, loop: Loop, loops: Loops, inputs: Inputs) -> Function:
    state = [Value(param.type, param.name) for param in loop.header.params]
    copies = {value: Value(value.type, value.name) for value in inputs.values}
    allowance = Value(I64, "allowance")
    types = [I1, *(value.type for value in (*state, *inputs.written))]
    params = [allowance, *state, *copies.values()]
    segment = Function(f"{function.name}_segment", params, types, function.frame)
    builder = Builder(segment, segment.entry, loop.header.terminator.loc)
    for array in inputs.written:
        copies[array] = arrays.copy_of(builder, copies[array])
    for view in inputs.views:
        copies[view.result] = builder.op(view.op, *(copies.get(v, v) for v in view.operands))
    blocks = clone_blocks(loop_blocks(loop, loops), copies)
    for block in blocks.values():
        block.instructions = [i for i in block.instructions if not i.op.is_debug]
    segment.blocks += blocks.values()
    work = ssa.slot(I64, "work")
    builder.emit(ops.set_, work, 0)
    builder.br(blocks[loop.header], state)
    for inner in loops.loops:
        if loops.contains(loop, inner.header):
            _count_work(Builder(segment, blocks[inner.latches[0][0]], builder.loc), work)

    def give_back(block: Block, complete: bool, values: list[Value]) -> Edge:
        builder.block = block
        fresh = [arrays.copy_of(builder, v) if v.type.is_array else v for v in values]
        builder.return_([complete, *fresh, *(copies[array] for array in inputs.written)])
        return Edge(block)

    builder.block = blocks[loop.latches[0][0]]
    (back,) = builder.block.instructions.pop().edges
    done = segment.add_block("complete")
    builder.cond_br(builder.cmp("lt", builder.op(ops.get, work), allowance), back, Edge(done))
    give_back(done, True, back.args)
    ended = give_back(segment.add_block("ended"), False, state).block
    for source, _ in loop.exits:
        for edge in blocks[source].terminator.edges:
            if edge.block in loops.position:
                edge.block = ended
    ssa.promote(segment, {work: allowance})
    return segment


def _count_work(builder: Builder, work: Value) -> None:
    terminator = builder.block.instructions.pop()
    builder.emit(ops.set_, work, builder.index_op(ops.add, builder.op(ops.get, work), 1))
    builder.block.instructions.append(terminator)
