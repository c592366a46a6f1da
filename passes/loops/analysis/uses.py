"""Which instructions use each array, whether directly or through a view."""

from __future__ import annotations

from collections import Counter, defaultdict

from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Function, Instruction, Value
from adsil.passes.loops.analysis.dependence import KINDS
from adsil.passes.loops.tree.structure import Body, arms_in, walk

_ALIASES = (ops.view, ops.reshape, ops.len_)
_IN_PLACE = (*KINDS, ops.matmul, ops.settle_array, ops.return_)


class Uses:
    """Use lists. `users` is complete, and in order within a block, unless the array escapes."""

    def __init__(self, function: Function) -> None:
        self.users: dict[Value, Body] = defaultdict(list)
        self.escaping: set[Value] = set()
        self.recorded: set[Value] = set()  # escapes, but only to a tape
        self.needs_strides: set[Value] = set()  # a view of it is taken to be dense
        everything = walk(function.instructions())
        for arm in arms_in(everything):
            self.escaping.update(map(base_of, arm.yields))
        for instruction in everything:
            op = instruction.op
            arrays = {base_of(value) for value in instruction.uses() if value.type.is_array}
            if op is ops.reshape and instruction.operands[0] not in arrays:
                self.needs_strides |= arrays
            if op.is_debug or op in _ALIASES:
                continue
            for array in arrays:
                self.users[array].append(instruction)
            if "field" in instruction.attrs:
                self.recorded |= arrays
            elif op not in _IN_PLACE:
                self.escaping |= arrays
        self.recorded -= self.escaping
        self.escaping |= self.recorded


class LocalTapes:
    """The tapes that no other function sees, and how many instructions read each field."""

    def __init__(self, function: Function) -> None:
        inside = walk(function.instructions())
        self.all = {i.result for i in inside if i.op is ops.alloc_tape}
        self.reads = Counter(i.attrs.get("field") for i in inside if i.op is ops.get)
        self.all.difference_update(*(arm.yields for arm in arms_in(inside)))
        for i in inside if self.all else ():
            is_plain = i.op in ops.ACCESSES or i.op is ops.grow
            if not i.op.is_debug:
                self.all.difference_update(i.operands[1:] if is_plain else i.uses())

    def is_unread(self, i: Instruction) -> bool:
        """Whether it records what nothing reads."""
        return i.op is ops.set_ and i.operands[0] in self.all and not self.reads[i.attrs["field"]]
