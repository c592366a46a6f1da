"""The cost model: whether independent lanes are faster in lockstep or one after another."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.module import Block, Instruction
from adsil.passes.batch.uniformity import BOXED, WIDE, Uniformity

FEW_LANES = 8  # fewer do not fill the vectors that a lane's own arrays would


def gains_from_lockstep(uniformity: Uniformity) -> bool:
    """It does where a loop steps a state, so that only the lanes can be vectorised."""
    steps = False
    for regions in uniformity.regions.values():
        loops = regions.loops
        usual = _outside_remedies(loops)
        if any(loop.header in regions.inside and loop.header in usual for loop in loops.loops):
            return False
        for instruction in (i for block in usual for i in block.instructions):
            forms = [uniformity.of(value) for value in instruction.uses()]
            is_large = instruction.op is ops.matmul or instruction.op is ops.callback
            if BOXED in forms or (is_large and any(forms)):
                return False
            if instruction.op is ops.callback and len(usual) < len(loops.order):
                return False  # a remedy replays its lane's answers, which must lie together
        steps = steps or any(_is_recurrence(uniformity, loops, loop) for loop in loops.loops)
    return steps


def _outside_remedies(loops: Loops) -> set[Block]:
    """The blocks that run if no alarm rings."""
    usual = {loops.order[0]}
    for block in loops.order:
        if block in usual:
            usual.update(block.successors()[_is_alarm(block.terminator) :])
    return usual


def _is_alarm(branch: Instruction) -> bool:
    tests = [value.definition for value in branch.operands if branch.op is ops.cond_br]
    tests += [v.definition for test in tests if test and test.op is ops.or_ for v in test.operands]
    return any(test and test.op is ops.alarm for test in tests)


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
