"""Stable reads: those that a pullback may repeat, since nothing overwrites what they read."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from itertools import accumulate

from adsil.ir.analysis.loops import Loops
from adsil.ir.analysis.memory import Aliasing, Region, base_of
from adsil.ir.module import Block, Instruction, Value


class Stability:
    """Clobber analysis: which reads no later write can overwrite.

    `safe_afterwards` says whether a region is left alone between the return and the pullback.
    """

    def __init__(
        self, loops: Loops, aliasing: Aliasing, safe_afterwards: Callable[[Region], bool]
    ) -> None:
        self._loops = loops
        self._aliasing = aliasing
        self._safe_afterwards = safe_afterwards
        instructions = [(b, i) for b in loops.order for i in b.instructions]
        self._number = {instruction: n for n, (_, instruction) in enumerate(instructions)}
        self._first = {block: self._number[block.instructions[0]] for block in loops.order}
        threats: dict[Region, list[tuple[int, int]]] = defaultdict(list)
        for block, instruction in instructions:
            if instruction.op.writes or instruction.op.opaque:
                threat = self._threat(instruction, block)
                for region in aliasing.writes(instruction):
                    threats[region].append(threat)
        self._threatened = {}
        for region, spans in threats.items():
            starts, stops = zip(*sorted(spans), strict=True)
            self._threatened[region] = starts, list(accumulate(stops, max))

    def is_stable(self, read: Instruction, position: int = 0) -> bool:
        if read not in self._number or "field" in read.attrs:
            return False
        array = read.operands[position]
        return self.stays(array, read) and self._safe_afterwards(self._aliasing.region(array))

    def stays(self, array: Value, point: Instruction) -> bool:
        """Whether the function leaves the array alone from that point on."""
        starts, furthest = self._threatened.get(self._aliasing.region(array), ((), []))
        count = bisect_right(starts, self._birth(base_of(array)))
        return not count or furthest[count - 1] <= self._number[point]

    def _birth(self, array: Value) -> int:
        """Where a value is defined. It cannot be an array that is allocated further on."""
        if array.definition in self._number:
            return self._number[array.definition]
        block = self._loops.block_of.get(array)
        return len(self._number) if block is None else max(self._first[block] - 1, 0)

    def _threat(self, write: Instruction, block: Block) -> tuple[int, int]:
        """The stretch of the function whose reads this write may follow and overwrite.

        A write to a new array threatens no read of an array that was at hand before it.
        """
        loops, number = self._loops, self._number
        allocation = None if write.op.opaque else base_of(write.operands[0]).definition
        if allocation is not None and not allocation.op.allocates:
            allocation = None
        stop, loop = number[write], loops.loop_of[block]
        while loop.parent is not None:
            if allocation is not None and not loops.is_invariant(allocation.result, loop):
                break
            stop, loop = number[loops.order[loop.stop - 1].terminator], loop.parent
        return (0 if allocation is None else number[allocation]), stop
