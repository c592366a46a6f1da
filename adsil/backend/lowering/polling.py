"""Safepoints: which loops must poll, so that Ctrl-C works and other threads get to run.

Each function counts down *fuel* in a register, and calls the support code when it runs out. A
loop that polls cannot be vectorised, so those that are sure to end soon are only charged for: a
small nest with constant trip counts, and an innermost loop that walks along an array. A
loop whose every step needs the one before gains nothing by that, and polls.
"""

from __future__ import annotations

from adsil.backend.support.records import FUEL
from adsil.ir import ops
from adsil.ir.analysis.loops import Counter, Loop, Loops
from adsil.ir.module import Block, Value

_SHORT = 4 * FUEL
_CALLBACK_COST = 2000
_REDUCING = (ops.add, ops.sub, ops.min_, ops.max_, ops.cmp, ops.select, ops.copy)


class Polling:
    """Safepoint placement: the cost of each loop, and which back edges must poll."""

    def __init__(self, loops: Loops) -> None:
        self.loops = loops
        self.cost: dict[Loop, int] = dict.fromkeys([loops.root, *loops.loops], 0)  # of an iteration
        self.short: set[Loop] = set()
        self.walking: dict[Block, Counter] = {}  # by header
        unbounded: set[Loop] = set()
        for block in loops.order:
            loop = loops.loop_of[block]
            for instruction in block.instructions:
                op = instruction.op
                if not op.is_debug:
                    self.cost[loop] += _CALLBACK_COST if op is ops.callback else op.cost
                    if op.opaque or op.allocates or op is ops.matmul:
                        unbounded.add(loop)
        for loop in reversed(loops.loops):
            assert loop.parent is not None
            counter = None if loop in unbounded else loops.counter(loop)
            if counter and (total := counter.most_trips() * self.cost[loop]) <= _SHORT:
                self.short.add(loop)
                self.cost[loop.parent] += int(total)
                continue
            unbounded.add(loop.parent)
            if counter and self._walks(loop) and not self._is_serial(loop):
                self.walking[loop.header] = counter

    def polls(self, source: Block, target: Block) -> bool:
        """Whether a jump must poll. Every cycle has a jump that goes back in the order."""
        loops = self.loops
        if loops.position[target] > loops.position[source]:
            return False
        loop = loops.loop_of[target]
        if loop.header is not target or not loops.contains(loop, source):
            return True
        return loop not in self.short and target not in self.walking

    def _is_serial(self, loop: Loop) -> bool:
        """Whether a float goes from one iteration to the next through more than a reduction."""
        carried = {param for param in loop.header.params if param.type.is_float}
        mixed: set[Value] = set()
        for block in self.loops.blocks(loop) if carried else ():
            for instruction in block.instructions:
                if not mixed.isdisjoint(instruction.operands):
                    mixed.update(instruction.results)
                elif not carried.isdisjoint(instruction.operands):
                    (carried if instruction.op in _REDUCING else mixed).update(instruction.results)
        return any(not mixed.isdisjoint(edge.args) for _, edge in loop.latches)

    def _walks(self, loop: Loop) -> bool:
        """Whether an induction variable indexes memory, which then bounds the trip count."""
        moving: set[Value] = set(self.loops.inductions(loop))
        for block in self.loops.blocks(loop):
            for instruction in block.instructions:
                op = instruction.op
                if not op.is_debug and not moving.isdisjoint(instruction.operands):
                    if op in (ops.add, ops.sub, ops.mul, ops.copy, ops.view):
                        moving.add(instruction.result)
                    elif op in ops.ACCESSES:
                        place = instruction.operands[: None if op is ops.get else -1]
                        if not moving.isdisjoint(place):
                            return True
        return False
