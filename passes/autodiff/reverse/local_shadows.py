"""Finds the shadows that the pullback can allocate for itself.

The shadow of a temporary array then lives for one reversed iteration, where it would otherwise
be made going forwards and be kept on the tape.
"""

from __future__ import annotations

from collections import defaultdict

from adsil.ir import ops
from adsil.ir.analysis.liveness import live_in
from adsil.ir.analysis.loops import Loops
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Block, Instruction, Value
from adsil.passes.autodiff.reverse.primal import Primal

_ACCESSES = (*ops.ACCESSES, ops.matmul, ops.view, ops.reshape)


def local_shadows(primal: Primal, loops: Loops) -> dict[Block, list[Instruction]]:
    """For each block in which such arrays die, the allocations that start its reverse."""
    users = _confined_arrays(primal, loops)
    places: dict[Block, list[Instruction]] = defaultdict(list)
    for array, blocks in users.items():
        allocation, home = primal.twins[array].definition, loops.block_of[array]
        assert allocation is not None
        live = live_in(loops.flow, home, blocks)
        ends: dict[Block, None] = {}
        for block in (home, *live):
            successors = block.successors()
            if any(successor in live for successor in successors):
                ends.update({successor: None for successor in successors if successor not in live})
            else:
                ends[block] = None
        for block in ends:
            places[block].append(allocation)
    return places


def _confined_arrays(primal: Primal, loops: Loops) -> dict[Value, list[Block]]:
    """The new arrays that are only accessed in place, each with the blocks that do so."""
    users: dict[Value, list[Block]] = {}
    for block in loops.order:
        for instruction in block.instructions:
            op = instruction.op
            if instruction not in primal.originals or op.is_debug:
                continue
            if op is ops.alloc_array and instruction.result in primal.twins:
                users[instruction.result] = []
            for position, value in enumerate(instruction.uses()):
                if value.type.is_array and (base := base_of(value)) in users:
                    in_place = op in _ACCESSES and (position == 0 or op is ops.matmul)
                    in_sight = loops.contains(loops.loop_of[loops.block_of[value]], block)
                    if in_sight and (in_place or op is ops.len_):
                        users[base].append(block)
                    else:
                        del users[base]
    return users
