"""Peepholes on scalars: constant folding and algebraic identities.

Each keeps the value to the bit, signed zeros and NaN included, and keeps the derivative and any
error. The exceptions are at -O2: `pow` becomes a few multiplications, and a free sum is regrouped.
"""

from __future__ import annotations

import math

from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.build.folding import fold
from adsil.ir.module import ABSENT, Const, Instruction, Value, const
from adsil.ir.types import F64, I64
from adsil.passes.base import Level
from adsil.passes.scalar.rewriter import FALSE, TRUE, Peephole, Rewriter

FLOAT_ZERO, FLOAT_ONE = const(0.0), const(1.0)
LARGEST_POWER = 16  # each multiplication may add half a unit in the last place
INTEGERS = I64.scalar.integers


def literal(value: Value) -> float | None:
    return value.value if isinstance(value, Const) else None


def made_by(value: Value, op: ops.Op) -> list[Value]:
    """The operands of the instruction that defines the value, if that is an `op`."""
    definition = value.definition
    return definition.operands if definition is not None and definition.op is op else []


def _add(r: Rewriter, instruction: Instruction) -> Value | None:
    a, b = instruction.operands
    if b is ZERO or b in ABSENT:
        return a
    if "reorder" in instruction.attrs and r.level is Level.O2:
        return _twice_a_product(r, instruction)
    if a.type is I64 and isinstance(b, Const) and (inner := made_by(a, ops.add)):
        first, second = literal(inner[1]), literal(b)
        if first is not None and second is not None and first + second in INTEGERS:
            instruction.operands = [inner[0], const(first + second)]
            return inner[0] if first + second == 0 else None
    return None


def _twice_a_product(r: Rewriter, instruction: Instruction) -> Value | None:
    """The derivative of `x * x` adds one product twice. Doubling the partial is a step shorter."""
    a, b = instruction.operands
    product, earlier = made_by(b, ops.scale), made_by(a, ops.add)
    is_free = a.definition is not None and "reorder" in a.definition.attrs
    if not product or not (a is b or (is_free and earlier[1:] == [b])):
        return None
    r.merged.update((a, b, *product, *earlier))
    doubled = r.op(ops.scale, product[0], r.op(ops.add, product[1], product[1]))
    return doubled if a is b else r.op(ops.add, earlier[0], doubled, reorder=True)


def _sub(r: Rewriter, instruction: Instruction) -> Value | None:
    a, b = instruction.operands
    if a.type.is_float:
        return a if b is FLOAT_ZERO else None
    if (number := literal(b)) is not None and -number in INTEGERS:
        r.become(instruction, ops.add, a, const(-number))
        return _add(r, instruction)
    return ZERO if a is b else None


def _mul(r: Rewriter, instruction: Instruction) -> Value | None:
    a, b = instruction.operands
    if b is ONE or b is FLOAT_ONE:
        return a
    return ZERO if b is ZERO else None


def _div(r: Rewriter, instruction: Instruction) -> Value | None:
    a, b = instruction.operands
    mantissa, exponent = math.frexp(literal(b) or 0.0)
    if abs(mantissa) != 0.5 or abs(exponent) > 1000 or a.type is not F64:
        return None
    r.become(instruction, ops.mul, a, const(math.ldexp(mantissa, 2 - exponent)))
    return _mul(r, instruction)


def _pow(r: Rewriter, instruction: Instruction) -> Value | None:
    base, exponent = instruction.operands[0], literal(instruction.operands[1])
    if exponent == 1:
        return base
    if r.level is not Level.O2 or not exponent or not abs(exponent) <= LARGEST_POWER:
        return None
    if exponent == 0.5:  # unlike sqrt, it gives 0 at -0 and infinity at minus infinity
        root = r.op(ops.add, r.op(ops.sqrt, base), 0.0)
        r.become(
            instruction, ops.select, r.cmp("eq", base, -math.inf), const(math.inf, base.type), root
        )
    elif -LARGEST_POWER < 2 * exponent < 0 and exponent % 1 == 0.5:
        # Not for a positive power, whose slope at 0 would become NaN.
        return r.op(ops.pow_, r.op(ops.pow_, base, 0.5), 2 * exponent)
    elif exponent == -1:
        r.become(instruction, ops.div, const(1.0, base.type), base)
    elif exponent == int(exponent):
        base = base if exponent > 0 else r.op(ops.div, 1.0, base)
        r.become(instruction, ops.mul, *_factors(r, base, abs(int(exponent))))
    return None


def _factors(r: Rewriter, base: Value, exponent: int) -> tuple[Value, Value]:
    """Two values whose product is a power of `base`."""
    lower = exponent - 1 if exponent % 2 else exponent // 2
    factor = base if lower == 1 else r.op(ops.mul, *_factors(r, base, lower))
    return factor, base if exponent % 2 else factor


def _involution(r: Rewriter, instruction: Instruction) -> Value | None:
    inner = made_by(instruction.operands[0], instruction.op)
    return inner[0] if inner and inner[0] not in r.pinned else None


def _extremum(r: Rewriter, instruction: Instruction) -> Value | None:
    a, b = instruction.operands
    return a if a is b else None


def _cmp(r: Rewriter, instruction: Instruction) -> Value | None:
    a, b = instruction.operands
    if a is b and a.type is I64:
        return const(instruction.attrs["predicate"] in ("le", "ge", "eq"))
    return None


def _select(r: Rewriter, instruction: Instruction) -> Value | None:
    condition, a, b = instruction.operands
    condition = r.truth(condition)
    if condition is TRUE or a is b:
        return a
    if condition is FALSE:
        return b
    if negated := made_by(condition, ops.not_):
        instruction.operands = [negated[0], b, a]
    elif b is FALSE:
        return condition if a is TRUE else r.op(ops.and_, condition, a)
    elif a is TRUE:
        return r.op(ops.or_, condition, b)
    return None


def _logic(absorbing: Value, neutral: Value) -> Peephole:
    def peephole(r: Rewriter, instruction: Instruction) -> Value | None:
        a, b = map(r.truth, instruction.operands)
        if absorbing in (a, b):
            return absorbing
        return a if b is neutral or a is b else b if a is neutral else None

    return peephole


def _floor_div(r: Rewriter, instruction: Instruction) -> Value | None:
    return instruction.operands[0] if instruction.operands[1] is ONE else None


def _scale(r: Rewriter, instruction: Instruction) -> Value | None:
    derivative, partial = instruction.operands
    return derivative if derivative in ABSENT or partial is FLOAT_ONE else None


def _scale_both(r: Rewriter, instruction: Instruction) -> Value | None:
    return next((operand for operand in instruction.operands if operand in ABSENT), None)


def _check(r: Rewriter, instruction: Instruction) -> Value | None:
    if r.truth(instruction.operands[0]) is TRUE:
        return TRUE
    r.learn(instruction.operands[0], TRUE)
    return None


def _cond_br(r: Rewriter, instruction: Instruction) -> None:
    condition = r.truth(instruction.operands[0])
    if negated := made_by(condition, ops.not_):
        condition, instruction.edges = r.truth(negated[0]), instruction.edges[::-1]
    instruction.operands = [condition]


IDENTITIES: dict[ops.Op, Peephole] = {
    ops.add: _add,
    ops.sub: _sub,
    ops.mul: _mul,
    ops.div: _div,
    ops.pow_: _pow,
    ops.neg: _involution,
    ops.not_: _involution,
    ops.min_: _extremum,
    ops.max_: _extremum,
    ops.cmp: _cmp,
    ops.select: _select,
    ops.and_: _logic(FALSE, TRUE),
    ops.or_: _logic(TRUE, FALSE),
    ops.copy: lambda r, instruction: instruction.operands[0],
    ops.floor_div: _floor_div,
    ops.scale: _scale,
    ops.scale_down: _scale,
    ops.scale_both: _scale_both,
}


def _scalar(r: Rewriter, instruction: Instruction) -> Value | None:
    operands = instruction.operands
    if isinstance(operands[0], Const):
        if (number := fold(instruction.op, operands, instruction.attrs)) is not None:
            return number
        if instruction.op.is_commutative:
            instruction.operands = operands[::-1]  # so the identities look on the right only
    identity = IDENTITIES.get(instruction.op)
    return identity(r, instruction) if identity else None


def _alarm(r: Rewriter, instruction: Instruction) -> Value | None:
    """One that is sure to ring stays, since an outer derivative has to hear of it too."""
    count = literal(instruction.operands[0])
    return FALSE if count is not None and count < 1 else None


PEEPHOLES: dict[ops.Op, Peephole] = {op: _scalar for op in ops.OPS.values() if op.evaluate}
PEEPHOLES |= {ops.cmp: _scalar, ops.check: _check, ops.cond_br: _cond_br, ops.alarm: _alarm}
