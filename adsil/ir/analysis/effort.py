"""How much of LLVM's time each part of a long program deserves.

Its quick path is a tenth of the cost of its best. Of that, over half goes on the optimiser, which
finds little in scalar code that adsil's own passes have seen: it is needed for its vectoriser.
"""

from __future__ import annotations

from enum import IntEnum

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.module import Module

_FEW_RUNS = 8  # in one call; code that runs no more often is as good as straight
_FEW_LANES = 48  # iterations that gain little from vectors, unless they call the math library


class Effort(IntEnum):
    QUICK = 0  # the quick instruction selector and register allocator
    SCALAR = 1  # the good ones
    VECTOR = 2  # and before them the optimiser


def repeats(loops: Loops, loop: Loop | None) -> bool:
    """Whether the blocks of a loop may run often in one call of their function."""
    runs = 1.0
    while loop and loop is not loops.root and runs <= _FEW_RUNS:
        counter = loops.counter(loop)
        runs, loop = runs * (counter.most_trips() if counter else float("inf")), loop.parent
    return runs > _FEW_RUNS


def called_repeatedly(module: Module, nests: dict[str, Loops]) -> set[str]:
    """The functions that a loop may call often, and those that Python may: solvers' and rules'."""
    names = []
    for name, loops in nests.items():
        for block in loops.order:
            calls = [i for i in block.instructions if i.op.opaque]
            is_hot = bool(calls) and repeats(loops, loops.loop_of[block])
            for call in calls:
                names += call.attrs.get("workers", ())
                if call.op is ops.launch:
                    names.append(call.attrs["worker"])
                elif call.op is ops.call and (is_hot or call.attrs["callee"] == name):
                    names.append(call.attrs["callee"])
    return {function.name for function in module.reachable(map(str, names))}


def effort_for(loops: Loops, nest: Loop) -> Effort:
    """What a loop and those inside it need."""
    effort, pending = Effort.QUICK, [nest]
    for loop in pending:
        pending += loop.children
        if loop is not loops.root and _fills_vectors(loops, loop):
            return Effort.VECTOR
        if not (effort or loop.children) and repeats(loops, loop):
            effort = Effort.SCALAR
    return effort


def _fills_vectors(loops: Loops, loop: Loop) -> bool:
    if loop.is_marked("widen"):
        return True
    counter = None if loop.children or loop.is_marked("scalar") else loops.counter(loop)
    if counter is None or counter.most_trips() <= _FEW_RUNS:
        return False
    code = (i for block in loops.blocks(loop) for i in block.instructions)
    return counter.most_trips() > _FEW_LANES or any(i.op.has_vector_form for i in code)
