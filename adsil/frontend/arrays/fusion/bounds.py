"""Lower bounds of a function's integers, which show that most indices cannot be negative."""

from __future__ import annotations

import math

from adsil.frontend.arrays.fusion import kernels
from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.module import Const, Value
from adsil.ir.types import I64

_MAX_ROUNDS = 40  # a round for each level of loops; past this, nothing is claimed


def lower_bounds(flow: ControlFlow) -> dict[Value, float]:
    """A number that each integer is never below. One that is left out has no known bound."""
    bounds: dict[Value, float] = {}
    reached = {flow.order[0]}

    def bound(value: Value) -> float:
        if isinstance(value, Const):
            return math.inf if value.value is None else value.value
        return bounds.get(value, -math.inf)

    results = {
        block: [i for i in block.instructions if i.op in _UNDERSTOOD and i.result.type is I64]
        for block in flow.order
    }
    for round_ in range(_MAX_ROUNDS):
        changed = False
        for block in flow.order:
            # At first a loop's back edge is taken to bring nothing lower; later rounds test that.
            edges = [edge for source, edge in flow.incoming[block] if source in reached]
            for place, param in enumerate(block.params if edges else ()):
                if param.type is I64:
                    lowest = min(bound(edge.args[place]) for edge in edges)
                    if param not in bounds or lowest < bounds[param]:
                        bounds[param] = lowest if not round_ else 0 if lowest >= 0 else -math.inf
                        changed = True
            reached.add(block)
            for instruction in results[block]:
                lows = [bound(v) for v in instruction.operands if v.type is I64]
                bounds[instruction.result] = _result(instruction.op, instruction.operands, lows)
        if not changed:
            return bounds
    return {}


def _result(op: ops.Op, operands: list[Value], lows: list[float]) -> float:
    if op in (ops.len_, ops.abs_, kernels.position):
        return 0
    if op is ops.max_:
        return max(lows)
    if op in (ops.min_, ops.select, ops.copy):
        return min(lows)
    if op is ops.floor_mod:
        return 0 if lows[1] >= 0 else -math.inf
    if not all(map(math.isfinite, lows)):
        return -math.inf
    if op is ops.add:
        return lows[0] + lows[1]
    if op is ops.sub:
        return lows[0] - lows[1] if isinstance(operands[1], Const) else -math.inf
    if min(lows) < 0:
        return -math.inf
    return min(lows[0] * lows[1], 2**62) if op is ops.mul else 0


_UNDERSTOOD = frozenset(
    {ops.add, ops.sub, ops.mul, ops.floor_div, ops.floor_mod, ops.min_, ops.max_, ops.abs_}
    | {ops.select, ops.copy, ops.len_, kernels.position}
)
