"""Reference counting: where a function retains and releases its arrays and tapes.

An allocation, a call's result, something read from a tape and a block's parameter each hold one
reference, which is dropped after the value's last use. A view borrows from its base, and a
parameter of the function from its caller. A failure drops nothing: the context frees it all.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.module import Block, Const, Edge, Instruction, Value
from adsil.ir.types import TAPE

_LARGEST_ON_STACK = 256  # elements


class Ownership:
    """Liveness of references, as bit sets, and the choice of arrays to put on the stack."""

    def __init__(self, flow: ControlFlow, stack_budget: int, debug_uses: bool) -> None:
        self._flow, self._debug_uses = flow, debug_uses
        self._base: dict[Value, Value] = {}
        # For each block, the instructions that take or give memory, with what they take.
        self._touching: dict[Block, list[tuple[Instruction, list[Value]]]] = {}
        made = self._scan()
        self.on_stack = self._choose_for_stack(made, stack_budget)  # with their element counts
        self._counted = [value for value in made if value not in self.on_stack]
        self._bit = {value: 1 << n for n, value in enumerate(self._counted)}
        self._live_in = dict.fromkeys(flow.order, 0)
        self._held_at_end = dict.fromkeys(flow.order, 0)
        self.unused: dict[Block, list[Value]] = {}  # parameters to drop on entry
        self.last_used: dict[Instruction, list[Value]] = {}
        if self._counted:
            self._find_liveness()

    def at_exit(
        self, block: Block, passed: Sequence[Value], edge: Edge | None
    ) -> tuple[list[Value], list[Value]]:
        """The references to take, then those to drop, on an edge or at a `return`."""
        dying = self._held_at_end[block] & ~(self._live_in[edge.block] if edge else 0)
        taken = []
        for value in self._bases(passed):
            bit = self._bit.get(value, 0)
            if dying & bit:
                dying ^= bit  # the reference moves
            else:
                taken.append(value)
        return taken, list(self._members(dying))

    def _bases(self, values: Iterable[Value]) -> list[Value]:
        bases = [self._base.get(value, value) for value in values if value.type.is_memory]
        return [base for base in bases if not isinstance(base, Const)]

    def _set(self, values: Iterable[Value]) -> int:
        members = 0
        for value in values:
            members |= self._bit.get(value, 0)
        return members

    def _members(self, members: int) -> Iterator[Value]:
        while members:
            highest = members.bit_length() - 1
            members ^= 1 << highest
            yield self._counted[highest]

    def _scan(self) -> list[Value]:
        made = []
        for block in self._flow.order:
            touching = self._touching[block] = []
            if block is not self._flow.order[0]:
                made += [param for param in block.params if param.type.is_memory]
            for instruction in block.instructions:
                op = instruction.op
                if op.is_view:
                    base = instruction.operands[0]
                    self._base[instruction.result] = self._base.get(base, base)
                elif op.is_pure or (op.is_debug and not self._debug_uses):
                    continue  # sizes and addresses can be had without the memory
                elif op in ops.ACCESSES and instruction.operands[0].type is not TAPE:
                    touching.append((instruction, self._bases(instruction.operands[:1])))
                else:
                    made += [result for result in instruction.results if result.type.is_memory]
                    touching.append((instruction, self._bases(instruction.uses())))
        return made

    def _choose_for_stack(self, made: list[Value], budget: int) -> dict[Value, int]:
        """Small arrays that go nowhere else, so that one instance of each is alive at a time."""
        escaping: set[Value] = set()
        for touching in self._touching.values():
            for instruction, used in touching:
                if used and _may_keep(instruction):
                    escaping.update(used)
        chosen = {}
        for value in made:
            definition = value.definition
            if definition is None or definition.op is not ops.alloc_array or value in escaping:
                continue
            sizes = [size.value if isinstance(size, Const) else 0 for size in definition.operands]
            count = math.prod(sizes) if all(size and size > 0 for size in sizes) else math.inf
            # A debugger may still show the last iteration's array under another name.
            if count <= min(budget, _LARGEST_ON_STACK) and not (sizes and self._debug_uses):
                chosen[value] = int(count)
                budget -= int(count)
        return chosen

    def _find_liveness(self) -> None:
        order, live_in = self._flow.order, self._live_in
        used, defined = {}, {}
        for block in order:
            touching = self._touching[block]
            defined[block] = self._set(block.params)
            defined[block] |= self._set(
                r for instruction, _ in touching for r in instruction.results
            )
            used[block] = self._set(value for _, values in touching for value in values)
        changed = True
        while changed:
            changed = False
            for block in reversed(order):
                live = used[block]
                for edge in block.terminator.edges:
                    live |= live_in[edge.block]
                live &= ~defined[block]
                if live != live_in[block]:
                    live_in[block], changed = live, True
        for block in order:
            self._place_drops(block)

    def _place_drops(self, block: Block) -> None:
        *body, (terminator, passed) = self._touching[block]
        live = self._set(passed)
        for edge in terminator.edges:
            live |= self._live_in[edge.block]
        self._held_at_end[block] = live
        for instruction, values in reversed(body):
            used, results = self._set(values), self._set(instruction.results)
            if dying := (used | results) & ~live:
                self.last_used[instruction] = list(self._members(dying))
            live = (live | used) & ~results
        self.unused[block] = list(self._members(self._set(block.params) & ~live))


def _may_keep(instruction: Instruction) -> bool:
    """Whether its arrays may be reached through anything else afterwards."""
    op = instruction.op
    if op is ops.call:
        gives_memory = any(result.type.is_memory for result in instruction.results)
        return gives_memory or any(value.type is TAPE for value in instruction.operands)
    return op.is_terminator or op is ops.undo or "field" in instruction.attrs
