"""What vector instructions can do with an innermost loop."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.module import Const, Instruction, Value
from adsil.passes.loops.analysis.dependence import Effects, Iterations
from adsil.passes.loops.analysis.reductions import MOST_CARRIED, Sums, reduction_steps
from adsil.passes.loops.tree.structure import For, needed_for, used_in

_FEW_CROSSING = 8  # one access in so many
_REDUCING = (ops.min_, ops.max_, ops.and_, ops.or_, ops.add)


def carries_only_lanes(loop: For) -> bool:
    """Whether each carried value is a reduction, or merely waits for a later iteration."""
    if len(loop.carried) > MOST_CARRIED:
        return False
    reduced = set(Sums(loop).additions)
    for param, step in reduction_steps(loop).items():
        if step.op in _REDUCING and not (step.op is ops.add and param.type.is_float):
            reduced.add(param)  # a sum of floats is one only if `Sums` says so
    waits_for: dict[Value, set[Value]] = {}
    for param, _, following, _ in loop.states():
        if param.type.is_memory:
            return False
        if param not in reduced:
            inputs = used_in(needed_for(loop.body, [following])) | {following}
            waits_for[param] = inputs.intersection(loop.carried)
    while ready := [param for param, others in waits_for.items() if others.isdisjoint(waits_for)]:
        for param in ready:
            del waits_for[param]
    return not waits_for


def crosses_rows(effects: Effects, iterations: Iterations) -> bool:
    """Whether a fair share of its accesses go from row to row, which takes each lane apart."""
    steps = [iterations.steps(a) for accesses in effects.accesses.values() for a in accesses]
    crossing = sum(any(step is None or step for step in each[:-1]) for each in steps)
    return crossing * _FEW_CROSSING > len(steps)


def is_repeated(access: Instruction, loops: int) -> bool:
    """Whether so many loops around an access to a table must come back to its elements."""
    indices = access.operands[1 : 1 + access.operands[0].type.rank]
    return len(indices) == 2 and loops > sum(not isinstance(index, Const) for index in indices)


def is_about_floats(condition: Value) -> bool:
    pending = [condition]
    for value in pending:
        made = value.definition
        if made is None or len(pending) > 64:
            return False
        if made.op in (ops.not_, ops.and_, ops.or_, ops.select):
            pending += [operand for operand in made.operands if operand not in pending]
        elif made.op is not ops.cmp or not made.operands[0].type.is_float:
            return False
    return True
