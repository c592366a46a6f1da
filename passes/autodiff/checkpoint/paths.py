"""Legality of checkpointing: the part of a loop that can be recomputed on copies of its arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.analysis.memory import Aliasing, Region, base_of
from adsil.ir.module import Block, Const, Function, Instruction, Module, Value
from adsil.ir.types import TAPE
from adsil.passes.autodiff.checkpoint.heap import Heap, Shapes


class Paths(NamedTuple):
    """The checkpointable paths through a loop: with no side effect, and no tape that grows."""

    loop: Loop
    blocks: list[Block]  # with those that raise an error out of them
    tainted: set[Block]  # by whose end an iteration may have written an older array
    inputs: list[Value]  # besides the loop's state
    views: list[Instruction]  # of the inputs, to be made again inside
    written: list[Value]  # the inputs and the state that it writes in place
    changing: list[Value]  # those, and the ones that are written after it
    heap: Heap  # its roots travel in an image, and are none of the above

    @property
    def state(self) -> list[Value]:
        return [param for param in self.loop.header.params if param not in self.heap.roots]

    @property
    def carried_roots(self) -> list[Value]:
        return [param for param in self.loop.header.params if param in self.heap.roots]


class PathFinder:
    """Finds the checkpointable paths of the loops of a normalised function."""

    def __init__(self, module: Module, function: Function) -> None:
        self.loops = Loops(function)
        self._module, self._function = module, function
        self._aliasing = Aliasing([function], module)

    @cached_property
    def _shapes(self) -> Shapes:
        return Shapes(self._module, self._function, self._aliasing)

    def find(self, loop: Loop) -> Paths | None:
        """None if running it on copies, twice, might differ from running it in place, once."""
        blocks = self._repeatable_blocks(loop)
        inputs, views = self._inputs(loop, blocks)
        memory = [value for value in (*loop.header.params, *inputs) if value.type.is_memory]
        if loop.latches[0][0] not in blocks:
            return None
        region = self._aliasing.region
        writes = {block: self._writes([block], loop) for block in blocks}
        inside = set().union(*writes.values())
        changed = self._writes(self._still_to_run(loop.header), loop)
        heap: Heap | None = Heap({}, [])
        if any(value.type is TAPE for value in memory):
            code = self._with_callees(i for block in blocks for i in block.instructions)
            heap = self._shapes.heap(memory, code, inside, changed)
        if heap is None:
            return None
        memory, inputs = ([v for v in some if v not in heap.roots] for some in (memory, inputs))
        groups: dict[Region, list[Value]] = {}
        for value in memory:
            groups.setdefault(region(value), []).append(value)
        for key, group in groups.items():
            if any(value in loop.header.params for value in group):
                if key in changed and not self._are_owned_by_loop(loop, group):
                    return None
            elif key in inside and (len(group) > 1 or self._origins(group[0]) is None):
                return None
        tainted = _reached([block for block in blocks if writes[block]], blocks, loop.header)
        written = [value for value in memory if region(value) in inside]
        changing = [value for value in memory if region(value) in changed]
        return Paths(loop, blocks, tainted, inputs, views, written, changing, heap)

    def changing(self, call: Instruction, block: Block) -> list[Value]:
        """The operands that may be written after the call."""
        later = (i for other in self._still_to_run(block) for i in other.instructions)
        changed = {region for i in later for region in self._aliasing.writes(i)}
        return [value for value in call.operands if self._aliasing.region(value) in changed]

    def _is_outside(self, value: Value, loop: Loop) -> bool:
        return not isinstance(value, Const) and self._position(value) < loop.start

    def _position(self, value: Value) -> int:
        return self.loops.position[self.loops.block_of[value]]

    def _repeatable_blocks(self, loop: Loop) -> list[Block]:
        inside = self.loops.blocks(loop)
        raising = [t for b in inside for t in b.successors() if t.terminator.op is ops.raise_]
        code = {block: self._with_callees(block.instructions) for block in inside + raising}
        used = (value for block in code for i in block.instructions for value in i.uses())
        given = (*loop.header.params, *(value for value in used if self._is_outside(value, loop)))
        barred: Set[Value] = set()
        if any(value.type is TAPE for value in given):
            barred = self._shapes.barred(given, [*dict.fromkeys(chain(*code.values()))])
        allowed = [
            block
            for block in code
            if all(barred.isdisjoint(i.uses()) and not _has_effect(i) for i in code[block])
        ]
        reached = _reached([loop.header] if loop.header in allowed else [], allowed, loop.header)
        return [block for block in allowed if block in reached]

    def _with_callees(self, instructions: Iterable[Instruction]) -> list[Instruction]:
        own = [i for i in instructions if not i.op.is_debug]
        callees = self._module.reachable([i.attrs["callee"] for i in own if i.op is ops.call])
        return own + [i for f in callees for i in f.instructions() if not i.op.is_debug]

    def _inputs(self, loop: Loop, blocks: Sequence[Block]) -> tuple[list[Value], list[Instruction]]:
        values: dict[Value, None] = {}
        views: dict[Instruction, None] = {}
        used = (v for b in blocks for i in b.instructions if not i.op.is_debug for v in i.uses())
        for value in dict.fromkeys(v for v in used if self._is_outside(v, loop)):
            steps = []
            while value.definition is not None and value is not base_of(value):
                steps.append(value.definition)
                value = value.definition.operands[0]
            for view in reversed(steps):
                views[view] = None
                values.update(dict.fromkeys(view.operands[1:]))
            values[value] = None
        return [value for value in values if not isinstance(value, Const)], list(views)

    def _still_to_run(self, block: Block) -> list[Block]:
        loop = self.loops.loop_of[block]
        if loop.parent is None:
            return self.loops.order[self.loops.position[block] :]
        while loop.parent is not None and loop.depth > 1:
            loop = loop.parent
        return self.loops.order[loop.start :]

    def _writes(self, blocks: Iterable[Block], loop: Loop) -> set[Region]:
        """The regions written, other than straight into arrays made once the loop has begun."""
        regions: set[Region] = set()
        for instruction in (i for block in blocks for i in block.instructions):
            base = base_of(instruction.operands[0]) if instruction.op.writes else None
            if not (base and _is_allocation(base) and not self._is_outside(base, loop)):
                regions.update(self._aliasing.writes(instruction))
        return regions

    def _origins(self, array: Value, stop: Block | None = None) -> set[Value] | None:
        """The allocations and parameters that it may be, whole. None if that is not known."""
        pending, seen, origins = [array], {array}, set()
        for value in pending:
            block = self.loops.block_of.get(value)
            is_argument = block is self._function.entry and "distinct" in self._function.attrs
            if _is_allocation(value) or (not value.definition and (block is stop or is_argument)):
                origins.add(value)
            elif value.definition or block is None or block is self._function.entry:
                return None
            else:
                at = block.params.index(value)
                sources = {edge.args[at] for _, edge in self.loops.flow.incoming[block]}
                pending += sources - seen
                seen |= sources
        return origins

    def _are_owned_by_loop(self, loop: Loop, arrays: list[Value]) -> bool:
        """Whether they are always apart, and nothing but the loop's state ever refers to them."""
        params = loop.header.params
        if not set(params).issuperset(arrays):
            return False
        for (_, edge), stop in ((loop.latches[0], loop.header), (loop.entries[0], None)):
            found = [self._origins(edge.args[params.index(array)], stop) for array in arrays]
            origins = [origin for some in found for origin in some or ()]
            if None in found or len(set(origins)) < len(origins):
                return False
        region = self._aliasing.region(arrays[0])
        for block in self.loops.order:
            for instruction in block.instructions:
                for value in instruction.uses():
                    if self._aliasing.region(value) != region:
                        continue
                    is_late = self.loops.position[block] >= loop.start
                    is_old_name = is_late and self._is_outside(value, loop)
                    if _may_keep(instruction) or (is_old_name and _touches(instruction)):
                        return False
        return loop.depth == 1 and all(map(_is_allocation, origins))


def _may_keep(instruction: Instruction) -> bool:
    return instruction.op is ops.call or "field" in instruction.attrs


def _touches(instruction: Instruction) -> bool:
    return not instruction.op.is_debug and instruction.op is not ops.len_


def _is_allocation(value: Value) -> bool:
    return value.definition is not None and value.definition.op is ops.alloc_array


def _has_effect(instruction: Instruction) -> bool:
    op = instruction.op
    return op.opaque and op is not ops.call and "pure" not in instruction.attrs


def _reached(start: Sequence[Block], within: Sequence[Block], header: Block) -> set[Block]:
    """In one iteration."""
    pending, left = list(start), set(within) - {header, *start}
    for block in pending:
        fresh = left.intersection(block.successors())
        pending += fresh
        left -= fresh
    return set(pending)
