"""What vector instructions can do with an innermost loop."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.module import Value
from adsil.passes.loops.analysis.reductions import MOST_CARRIED, Sums
from adsil.passes.loops.tree.structure import For, needed_for, used_in

_REDUCING = (ops.min_, ops.max_, ops.and_, ops.or_, ops.add)


def carries_only_lanes(loop: For) -> bool:
    """Whether each carried value is a reduction, or merely waits for a later iteration."""
    if len(loop.carried) > MOST_CARRIED:
        return False
    sums = Sums(loop).additions
    waits_for: dict[Value, set[Value]] = {}
    for param, _, following, _ in loop.states():
        if param.type.is_memory:
            return False
        if param not in sums and not _is_reduction(loop, param, following):
            inputs = used_in(needed_for(loop.body, [following])) | {following}
            waits_for[param] = inputs.intersection(loop.carried)
    while ready := [param for param, others in waits_for.items() if others.isdisjoint(waits_for)]:
        for param in ready:
            del waits_for[param]
    return not waits_for


def _is_reduction(loop: For, param: Value, following: Value) -> bool:
    update = following.definition
    if update is None or update.op not in _REDUCING or update.operands.count(param) != 1:
        return False
    is_float_sum = update.op is ops.add and param.type.is_float
    others = used_in(i for i in loop.body if i is not update)
    return not is_float_sum and others.isdisjoint([param, following])
