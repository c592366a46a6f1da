"""Live intervals of arrays, over a function's instructions in linear order."""

from __future__ import annotations

import sys
from functools import cached_property

from adsil.frontend.arrays.fusion.writes import Writes
from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Block, Function, Module, Value
from adsil.ir.types import TAPE

END = sys.maxsize


class LiveIntervals:
    """A place is a position in `instructions`. Only the back edge of a loop goes to a lower one."""

    def __init__(self, module: Module, function: Function) -> None:
        self._module, self._function = module, function
        self.loops = Loops(function)
        self.instructions = [i for block in self.loops.order for i in block.instructions]
        self.blocks = [block for block in self.loops.order for _ in block.instructions]
        self.start: dict[Block, int] = {}
        for place, block in enumerate(self.blocks):
            self.start.setdefault(block, place)

    @cached_property
    def writes(self) -> Writes:
        return Writes(self._module, self._function, self.instructions)

    def loop_at(self, place: int) -> Loop:
        return self.loops.loop_of[self.blocks[place]]

    def extent(self, place: int, value: Value | None = None) -> tuple[int, int]:
        """The first and last place that may run both before and after this one.

        With `value`, only through loops that do not define it anew.
        """
        loops, loop, outermost = self.loops, self.loop_at(place), None
        while loop.parent is not None and (value is None or loops.is_invariant(value, loop)):
            outermost, loop = loop, loop.parent
        if outermost is None:
            return place, place
        beyond = loops.order[outermost.stop : outermost.stop + 1]
        stop = self.start[beyond[0]] if beyond else len(self.instructions)
        return self.start[outermost.header], stop - 1

    @cached_property
    def last_uses(self) -> dict[Value, int]:
        """For each `base_of` an array: the last place that uses it, or END if it is handed on."""
        last: dict[Value, int] = {}
        for place, instruction in enumerate(self.instructions):
            op, used = instruction.op, instruction.uses()
            hands_on = op.is_terminator or op.opaque or (used and used[0].type is TAPE)
            for value in () if op.is_debug else used:
                if value.type.is_array:
                    owner = base_of(value)
                    reach = END if hands_on else self.extent(place, owner)[1]
                    last[owner] = max(last.get(owner, 0), reach)
        return last


def viewed(array: Value) -> Value:
    """What an array is a view of. Unlike `base_of`, this stops at a reshaping."""
    while array.definition is not None and array.definition.op is ops.view:
        array = array.definition.operands[0]
    return array
