"""Location ranges for the variables that are sure to have no value at some stop.

A guard alone is enough to be true, but lldb reports it as an error in DWARF. Where a variable is
outside its ranges, lldb says that it is not available, and an editor leaves it out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from adsil.backend.dwarf.variables import Local, Locals, binding_of, can_hold
from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.module import Block, Instruction

_MOST_FOR_EACH = 4  # changes for each instruction; past that, compile time would not be linear
_MOST_ANYWAY = 5000


class Ranges:
    """`owners` has, for each local, the one whose slot it shows. Sets of locals are bit masks."""

    def __init__(
        self,
        flow: ControlFlow,
        stops: Collection[Instruction],
        locals_: Locals,
        owners: Mapping[Local, Local],
    ) -> None:
        self._order, self._locals = list(owners), locals_
        self._sharing: dict[Local, int] = defaultdict(int)
        homes: dict[object, int] = defaultdict(int)
        for n, (local, owner) in enumerate(owners.items()):
            self._sharing[owner] |= 1 << n
            homes[local.variable.scope or local.variable.frame] |= 1 << n

        views: list[tuple[Block, Instruction, int, int]] = []  # what is in scope, and may be set
        ever = lacking = 0
        for block, held in self._on_entry(flow).items():
            for instruction in block.instructions:
                if instruction in stops or instruction.op in (ops.call, ops.callback):
                    seen = 0
                    for place in instruction.loc.stack():
                        seen |= homes[place.scope] | homes[place.scope.frame]
                    views.append((block, instruction, seen, held))
                    ever |= seen & held
                    lacking |= seen & ~held
                held = self._after(instruction, held)

        # LLVM lists these apart from the others, and a derivative must follow its variable.
        families: dict[object, int] = defaultdict(int)
        for n, local in enumerate(self._order):
            families[local if local.variable.scope else locals_.heads[local.variable]] |= 1 << n
        ranged = sum(mask for mask in families.values() if mask & lacking and not mask & ~ever)

        last, known, shown = None, 0, 0
        self._changes: dict[Instruction, tuple[int, int]] = {}
        for block, instruction, seen, held in views:
            known = known if block is last else 0  # LLVM may not carry a range into a block
            changed = seen & ranged & (~known | shown ^ held)
            self._changes[instruction] = changed, held
            last, known, shown = block, known | changed, shown & ~changed | held & changed
        budget = _MOST_ANYWAY + _MOST_FOR_EACH * sum(len(b.instructions) for b in flow.order)
        if sum(changed.bit_count() for changed, _ in self._changes.values()) > budget:
            ranged, self._changes = 0, {}
        self.locals = {self._order[n] for n in _bits(ranged)}

    def before(self, instruction: Instruction) -> Iterator[tuple[Local, bool]]:
        """Each local whose range starts or ends there, and whether it starts."""
        changed, held = self._changes.get(instruction, (0, 0))
        return ((self._order[n], bool(held >> n & 1)) for n in _bits(changed))

    def _on_entry(self, flow: ControlFlow) -> dict[Block, int]:
        """Forward data flow: the locals that may have a value as each block starts."""
        on_entry, is_changed = dict.fromkeys(flow.order, 0), True
        while is_changed:
            is_changed = False
            for block, held in on_entry.items():
                for instruction in block.instructions:
                    held = self._after(instruction, held)
                for edge in block.terminator.edges:
                    is_changed |= bool(held & ~on_entry[edge.block])
                    on_entry[edge.block] |= held
        return on_entry

    def _after(self, instruction: Instruction, held: int) -> int:
        if binding := binding_of(instruction):
            for local in self._locals.of[binding[0]]:
                sharing = self._sharing.get(local, 0)
                held = held | sharing if can_hold(local, binding[1]) else held & ~sharing
        return held


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1
