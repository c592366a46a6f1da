"""Unrolling of the short loops that index a small new array, so that `mem2reg` can dissolve it.

Transforms copy, seed and clear arrays in loops, whose counts are literals only after inlining.
"""

from __future__ import annotations

import math
from functools import partial
from itertools import product

from adsil.ir import ops
from adsil.ir.analysis.affine import size_operand
from adsil.ir.analysis.loops import Loops
from adsil.ir.analysis.memory import base_of, has_distinct_parameters, unviewed
from adsil.ir.build.builder import Builder
from adsil.ir.module import Const, Function, Instruction, Value, const
from adsil.passes.base import IDLE, Level, Outcome, Pass
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, For, clone, copy_into, size_of, walk
from adsil.passes.scalar.fold import Combine
from adsil.passes.scalar.mem2reg import MemoryToRegisters
from adsil.passes.scalar.simplify_cfg import SimplifyControlFlow

MOST_ELEMENTS = 36
MOST_TRIPS = 9
LARGEST = 300  # instructions, once unrolled
_ELEMENTWISE = (*ops.ACCESSES, ops.settle_array, ops.len_)


class Unroll(Pass):
    """Write out the short loops that keep a small new array in memory."""

    name = "unroll"

    def run(self, function: Function, level: Level) -> Outcome:
        if level is not Level.O2:
            return IDLE
        changed = _make_shadows_dense(function) | _expand_settling(function)
        if _has_candidate(function):
            _Unrolling().run(function, level)
            changed = True
        if not changed:
            return IDLE
        for cleanup in (Combine(), MemoryToRegisters(), SimplifyControlFlow(), Combine()):
            cleanup.run(function, level)
        return None


def _small_shape(array: Value) -> list[Value] | None:
    sizes = [size_operand(array, axis) for axis in range(array.type.rank)]
    literals: list[Value] = [size for size in sizes if _literal(size) > 0 and size]
    is_small = len(literals) == len(sizes) and math.prod(map(_literal, sizes)) <= MOST_ELEMENTS
    return literals if is_small and literals else None


def _literal(value: Value | None) -> int:
    return value.value if isinstance(value, Const) and type(value.value) is int else 0


def _is_small_and_new(array: Value) -> bool:
    made = base_of(array).definition
    return bool(made and made.op is ops.alloc_array and _small_shape(made.result))


def _make_shadows_dense(function: Function) -> bool:
    """Only its elements are used, so a small shadow needs no strides but its own."""
    found = {}
    for instruction in function.instructions():
        if instruction.op is ops.alloc_shadow and len(instruction.operands) == 1:
            (like,) = instruction.operands
            whole, shape = unviewed(like), _small_shape(like)
            is_given = whole in function.params and has_distinct_parameters(function)
            is_new = whole.definition is not None and whole.definition.op is ops.alloc_array
            if shape and (is_given or is_new):
                found[instruction.result] = instruction, shape
    if not found:
        return False
    used = {value for instruction in function.instructions() for value in instruction.uses()}
    for instruction in function.instructions():
        if instruction.op not in _ELEMENTWISE or "field" in instruction.attrs:
            is_idle = instruction.op.is_debug or (
                instruction.op is ops.view and instruction.result not in used
            )
            for value in () if is_idle else instruction.uses():
                found.pop(value, None)
    for shadow, (allocation, shape) in found.items():
        allocation.op, allocation.operands = ops.alloc_array, shape
        allocation.attrs = {"type": shadow.type.element, "shadow": True, "unchecked": True}
    return bool(found)


def _expand_settling(function: Function) -> bool:
    def is_small(instruction: Instruction) -> bool:
        return instruction.op is ops.settle_array and _is_small_and_new(instruction.operands[0])

    blocks = [block for block in function.blocks if any(map(is_small, block.instructions))]
    for block in blocks:
        old, block.instructions = block.instructions, []
        for instruction in old:
            shape = _small_shape(instruction.operands[0]) if is_small(instruction) else None
            if shape is None:
                block.instructions.append(instruction)
                continue
            builder, (array,) = Builder(function, block, instruction.loc), instruction.operands
            for index in product(*(range(_literal(size)) for size in shape)):
                builder.write(array, *index, builder.op(ops.settle, builder.read(array, *index)))
    return bool(blocks)


def _has_candidate(function: Function) -> bool:
    """A quick test, which spares most functions the loop tree."""
    arrays = {i.result for i in function.instructions() if i.op is ops.alloc_array}
    if not any(map(_small_shape, arrays)):
        return False
    loops = Loops(function)
    for loop in loops.loops:
        counter = None if loop.children else loops.counter(loop)
        if counter and 0 < _literal(counter.limit) <= MOST_TRIPS:
            code = (i for block in loops.blocks(loop) for i in block.instructions)
            if any(i.op in ops.ACCESSES and _is_small_and_new(i.operands[0]) for i in code):
                return True
    return False


class _Unrolling(LoopPass):
    def transform(self, nest: Nest) -> None:
        nest.each_innermost(partial(_unroll, nest))


def _unroll(nest: Nest, loop: For) -> Body:
    trips = _literal(loop.count)
    if not 0 < trips <= MOST_TRIPS or trips * size_of(loop.body) > LARGEST:
        return [loop]
    arrays = (i.operands[0] for i in walk(loop.body) if i.op in ops.ACCESSES)
    if any(p.type.is_memory for p in loop.carried) or not any(map(_is_small_and_new, arrays)):
        return [loop]
    code, state = nest.drop_variables([loop]), loop.operands[1:]
    for trip in range(trips):
        copies = dict(zip(loop.arm.params, [const(trip), *state], strict=True))
        code += clone(loop.body, copies)
        nest.adopt(copies)
        state = [copies.get(value, value) for value in loop.arm.yields]
    return code + [copy_into(*pair, loop.loc) for pair in zip(loop.results, state, strict=True)]
