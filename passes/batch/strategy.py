"""The cost model: whether independent lanes are faster in lockstep or one after another."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.passes.batch.uniformity import BOXED, WIDE, Uniformity

FEW_LANES = 8  # fewer do not fill the vectors that a lane's own arrays would


def gains_from_lockstep(uniformity: Uniformity) -> bool:
    """It does where a loop steps a state, so that only the lanes can be vectorised."""
    steps = False
    for regions in uniformity.regions.values():
        loops = regions.loops
        if any(region.has_loop for region in regions.starting.values()):
            return False
        for instruction in regions.function.instructions():
            forms = [uniformity.of(value) for value in instruction.uses()]
            is_large = instruction.op is ops.matmul or instruction.op is ops.callback
            if BOXED in forms or (is_large and any(forms)):
                return False
        steps = steps or any(_is_recurrence(uniformity, loops, loop) for loop in loops.loops)
    return steps


def has_wide_arrays(uniformity: Uniformity) -> bool:
    used = (v for function in uniformity.regions for i in function.instructions() for v in i.uses())
    return any(value.type.rank and uniformity.of(value) is WIDE for value in used)


def _is_recurrence(uniformity: Uniformity, loops: Loops, loop: Loop) -> bool:
    for param, following in zip(loop.header.params, loop.latches[0][1].args, strict=True):
        if uniformity.of(param) is WIDE and (param.type.is_float or param.type.is_array):
            update = following.definition
            is_reduction = update is not None and (
                "reorder" in update.attrs or update.op in (ops.min_, ops.max_)
            )
            if not (is_reduction or loop.children):
                return True
    return False
