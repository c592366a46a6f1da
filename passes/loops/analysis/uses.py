"""Which instructions use each array, whether directly or through a view."""

from __future__ import annotations

from collections import defaultdict

from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Function, Value
from adsil.passes.loops.analysis.dependence import KINDS
from adsil.passes.loops.tree.structure import Body, arms_in, walk

_ALIASES = (ops.view, ops.reshape, ops.len_)
_IN_PLACE = (*KINDS, ops.matmul, ops.settle_array, ops.return_)


class Uses:
    """Use lists. `users` is complete, and in order within a block, unless the array escapes."""

    def __init__(self, function: Function) -> None:
        self.users: dict[Value, Body] = defaultdict(list)
        self.escaping: set[Value] = set()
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
            if op not in _IN_PLACE or "field" in instruction.attrs:
                self.escaping |= arrays
