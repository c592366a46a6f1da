"""Finds the shadows that the pullback can allocate for itself.

The shadow of a temporary array then lives for one reversed iteration, where it would otherwise
be made going forwards and be kept on the tape. That holds too for an array that a jump *moves*
to a block's parameter, as `u = u + f(u)` does in a loop: its shadow moves the other way.
"""

from __future__ import annotations

from collections import defaultdict

from adsil.ir import ops
from adsil.ir.analysis.liveness import live_in
from adsil.ir.analysis.loops import Loops
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Block, Const, Value
from adsil.passes.autodiff.reverse.primal import Primal

_ACCESSES = (*ops.ACCESSES, ops.matmul, ops.view, ops.reshape)


def local_shadows(primal: Primal, loops: Loops) -> dict[Value, list[Block]]:
    """Each such array, with the blocks in which it dies, whose reverses begin with its shadow."""
    users = _confined_arrays(primal, loops)
    live = {array: live_in(loops.flow, loops.block_of[array], users[array]) for array in users}
    deaths = {}
    for array in _sole_owners(primal, loops, live):
        ends: dict[Block, None] = {}
        for block in (loops.block_of[array], *live[array]):
            successors = block.successors()
            if any(successor in live[array] for successor in successors):
                ends.update({s: None for s in successors if s not in live[array]})
            elif not any(array in edge.args for edge in block.terminator.edges):
                ends[block] = None
        deaths[array] = list(ends)
    return deaths


def _confined_arrays(primal: Primal, loops: Loops) -> dict[Value, list[Block]]:
    """The arrays that are only accessed in place or moved, each with the blocks that do so."""
    users: dict[Value, list[Block]] = {}
    for block in loops.order:
        if block is not primal.function.entry:
            users |= {p: [] for p in block.params if p.type.is_array and p in primal.twins}
        for instruction in block.instructions:
            op = instruction.op
            if op.is_debug or instruction not in primal.originals:
                continue
            if op is ops.alloc_array and instruction.result in primal.twins:
                users[instruction.result] = []
            for position, value in enumerate(instruction.uses()):
                if value.type.is_array and (base := base_of(value)) in users:
                    in_place = op in _ACCESSES and (position == 0 or op is ops.matmul)
                    home = loops.loop_of[loops.block_of[value]]
                    in_sight = value is base or loops.contains(home, block)
                    if in_sight and (
                        in_place or op is ops.len_ or (op is ops.br and value is base)
                    ):
                        users[base].append(block)
                    else:
                        del users[base]
    return users


def _sole_owners(primal: Primal, loops: Loops, live: dict[Value, dict[Block, None]]) -> list[Value]:
    """Those that no other name shares. A loop may start from any array that nothing then writes."""
    barred, fellows = [], defaultdict(list)  # an array is barred with any of its fellows
    for block in loops.order:
        for edge in block.terminator.edges:
            target = loops.loop_of[edge.block]
            enters = edge.block is target.header and not loops.contains(target, block)
            for arg, param in zip(edge.args, edge.block.params, strict=True):
                if not param.type.is_array:
                    continue
                fellows[param].append(arg)
                if arg not in live or edge.block in live[arg] or edge.args.count(arg) > 1:
                    barred.append(arg)
                if param not in live or isinstance(arg, Const):
                    barred.append(param)
                elif not (enters and primal.stability.stays(arg, block.terminator)):
                    fellows[arg].append(param)
    for array in barred:
        barred += fellows.pop(array, ())
    shared = set(barred)
    return [array for array in live if array not in shared]
