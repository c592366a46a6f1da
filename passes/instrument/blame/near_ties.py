"""Near ties: two numbers that differ by no more than rounding, where that changes what follows.

They are the operands of a sum that cancels or of a comparison, or an operand and the edge of its
function's domain. Code that adds in another order may find them equal, or the other way round. A
`Probe` moves the one onto the other or just past it, so that a run sees what such code saw.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish
from adsil.ir.module import NO_DERIVATIVE, Const, Instruction, Value, const
from adsil.passes.instrument.blame.columns import BIAS, BUDGET, NEAR_TIES, SLACK
from adsil.passes.instrument.blame.log import EventLog, return_if

_PAIRED = (ops.add, ops.sub, ops.cmp, ops.min_, ops.max_)
_EDGE_AT_ONE = (ops.acos, ops.asin, ops.acosh, ops.atanh, ops.log, ops.log1p)


def move_near_tie(
    builder: Builder,
    log: EventLog,
    tape: Value,
    instruction: Instruction,
    tag_of: Callable[[Value], Value],
) -> tuple[int, Value] | None:
    """The position of the operand that may be in a near tie, and what to use in its place."""
    op, operands = instruction.op, instruction.operands
    if op not in (*_PAIRED, *_EDGE_AT_ONE) or not operands[0].type.is_float:
        return None
    literals = [operand.value for operand in operands if isinstance(operand, Const)]
    if len(literals) == len(operands) or not all(x and math.isfinite(x) for x in literals):
        return None
    position = int(isinstance(operands[0], Const))
    number = operands[position]
    if op in _PAIRED:
        other = operands[1 - position]
        target, tag = builder.op(ops.neg, other) if op is ops.add else other, tag_of(other)
    else:
        target, tag = builder.op(ops.copysign, const(1.0, number.type), number), NO_DERIVATIVE

    def body(
        builder: Builder, tape: Value, number: Value, target: Value, own: Value, other: Value
    ) -> None:
        flags, op = log.table.at(builder, tape, 0), builder.op
        gap, reach = op(ops.sub, number, target), op(ops.mul, flags[SLACK], op(ops.abs_, target))
        return_if(builder, op(ops.not_, builder.cmp("lt", op(ops.abs_, gap), reach)), [const(0.0)])
        # What is exact, or was computed twice in the same way, comes out alike in any code.
        own, other = op(ops.abs_, own), op(ops.abs_, other)
        is_alike = op(ops.and_, builder.cmp("eq", own, other), builder.cmp("eq", gap, 0.0))
        is_exact = builder.cmp("eq", op(ops.max_, own, other), 0.0)
        return_if(builder, op(ops.or_, is_alike, is_exact), [const(0.0)])
        flags[NEAR_TIES] = op(ops.add, flags[NEAR_TIES], 1.0)
        return_if(builder, builder.cmp("gt", flags[NEAR_TIES], flags[BUDGET]), [const(0.0)])
        finish(builder, [op(ops.sub, gap, op(ops.mul, flags[BIAS], reach))])

    (shift,) = log.call(builder, "near_tie", body, [tape, number, target, tag_of(number), tag])
    return position, builder.op(ops.sub, number, builder.op(ops.detach, shift))
