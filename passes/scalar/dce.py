"""Aggressive dead-code elimination: all is dead until a result, an effect or an error needs it.

A write to memory that the function allocated is needed only once something reads that memory, and
a counted loop only once something inside it is.
"""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.analysis.memory import base_of
from adsil.ir.build.ssa import drop_params
from adsil.ir.module import Block, Const, Function, Instruction, Value
from adsil.ir.types import TAPE
from adsil.passes.base import IDLE, Level, Outcome, Pass
from adsil.passes.debuginfo.updating import unbind, unbindings

_TAPE_ACCESSES = (*ops.ACCESSES, ops.grow, ops.shrink, ops.tape_size)


class DeadCode(Pass):
    """Delete instructions, parameters, loops and memory that have no effect and no use."""

    name = "dce"
    settles = True

    def run(self, function: Function, level: Level) -> Outcome:
        loops = Loops(function)
        live = _Liveness(loops, keeps_debug=level is not Level.O2)
        gone: set[Block] = set()
        for loop in loops.loops:
            if loop not in live.loops and loop.header not in gone:
                gone.update(_delete_loop(loop, loops, live))
        function.blocks = [b for b in function.blocks if b in loops.position and b not in gone]
        needed = live.instructions
        for block in function.blocks:
            block.instructions = [i for i in block.instructions if i in needed or i.op.is_debug]
            if block is not function.entry:
                drop_params(loops.flow, block, [p not in live.values for p in block.params])
            _unbind_dead_values(block, live)
        return IDLE if len(function.blocks) == 1 else None


def _delete_loop(loop: Loop, loops: Loops, live: _Liveness) -> list[Block]:
    """Make the header jump straight to the exit. Gives the blocks that are then unreachable."""
    header, *body = loops.blocks(loop)
    branch = header.terminator
    branch.op, branch.operands, branch.attrs, branch.edges = ops.br, [], {}, [loop.exits[0][1]]
    header.instructions[-1:-1] = unbindings(i for block in body for i in block.instructions)
    live.instructions.add(branch)
    return body


def _unbind_dead_values(block: Block, live: _Liveness) -> None:
    for instruction in block.instructions:
        if instruction.op.is_debug and instruction.operands:
            value = instruction.operands[0]
            if value not in live.values and not isinstance(value, Const):
                unbind(instruction)
    # A count of iterations that is no longer kept says nothing.
    block.instructions = [
        i
        for i in block.instructions
        if i.op is not ops.debug_iteration or getattr(i.operands[0], "value", 0) is not None
    ]


class _Liveness:
    def __init__(self, loops: Loops, keeps_debug: bool) -> None:
        self.values: set[Value] = set(loops.order[0].params)  # of memory: its contents matter
        self.instructions: set[Instruction] = set()
        self.loops: set[Loop] = {loops.root}
        self._nest = loops
        self._pending: list[Instruction] = []
        self._pending_values: list[Value] = []
        # What is needed once a key is: an allocation, one field of a tape, or a loop.
        self._dependents: dict[object, list[Instruction]] = {}
        self._fields: dict[Instruction, set[object]] = {}
        self._block_of: dict[Instruction, Block] = {}
        self._positions: dict[Value, int] = {}
        endless = [self._find_roots(block, keeps_debug) for block in loops.order]
        for loop in [*endless, *(x for x in loops.loops if loops.counter(x) is None)]:
            self._mark_loop(loop)
        self._mark_dependents(loops.root)
        self._propagate()

    def _find_roots(self, block: Block, keeps_debug: bool) -> Loop:
        """File each instruction under what needs it. Gives a loop that must stay."""
        nest = self._nest
        self._positions.update(zip(block.params, range(len(block.params)), strict=True))
        for instruction in block.instructions[:-1]:
            op = instruction.op
            if op.is_debug:
                needed = keeps_debug
            elif op.fails is not None and instruction.may_fail:
                needed = "pure" not in instruction.attrs
            elif "record" in instruction.attrs:
                needed = False
            else:
                needed = op.opaque or (bool(op.writes) and not self._defer_write(instruction))
            if needed:
                self._pending.append(instruction)
            if not op.is_pure or needed:
                self._block_of[instruction] = block
        loop = nest.loop_of[block]
        self._dependents.setdefault(loop, []).append(block.terminator)
        for target in block.successors():
            is_back = nest.position[target] <= nest.position[block]
            if target.terminator.op is ops.raise_ or (is_back and target is not loop.header):
                return loop
        return nest.root

    def _defer_write(self, write: Instruction) -> bool:
        allocation = base_of(write.operands[0]).definition
        if allocation is None or not allocation.op.allocates:
            return False
        key: object = allocation
        if allocation.op is ops.alloc_tape:
            key = (allocation, write.attrs.get("field"))
            self._fields.setdefault(allocation, set()).add(key)
        self._dependents.setdefault(key, []).append(write)
        return True

    def _mark_dependents(self, key: object) -> None:
        self._pending += self._dependents.pop(key, ())

    def _mark_loop(self, loop: Loop | None) -> None:
        while loop is not None and loop not in self.loops:
            self.loops.add(loop)
            self._mark_dependents(loop)
            loop = loop.parent

    def _propagate(self) -> None:
        pending, values = self._pending, self._pending_values
        while pending or values:
            while values:
                value = values.pop()
                if value not in self.values:
                    self._mark_value(value)
            if pending and (instruction := pending.pop()) not in self.instructions:
                self._mark_instruction(instruction)

    def _mark_value(self, value: Value) -> None:
        self.values.add(value)
        block = self._nest.block_of.get(value)
        if block is None:
            return
        if (loop := self._nest.loop_of[block]) not in self.loops:
            self._mark_loop(loop)
        made = value.definition
        if made is None:
            position = self._positions[value]
            self._pending_values += [e.args[position] for _, e in self._nest.flow.incoming[block]]
        elif made.op.is_pure:
            self.instructions.add(made)
            self._pending_values += made.operands
        else:
            self._pending.append(made)
            for key in (made, *self._fields.get(made, ())):
                self._mark_dependents(key)

    def _mark_instruction(self, instruction: Instruction) -> None:
        self.instructions.add(instruction)
        if (block := self._block_of.get(instruction)) is not None:
            self._mark_loop(self._nest.loop_of[block])
        operands = instruction.operands
        if instruction.op in _TAPE_ACCESSES and operands[0].type is TAPE:
            allocation = operands[0].definition
            if allocation is not None and allocation.op is ops.alloc_tape:
                # One field and the tape's size matter, not all that it holds.
                self._pending.append(allocation)
                self._mark_dependents((allocation, None))
                self._mark_dependents((allocation, instruction.attrs.get("field")))
                operands = operands[1:]
        self._pending_values += operands
