"""Finds the divisions whose divisor can be infinite only by overflow, and not at a pole.

`1 / (1 + exp(x))` is flat once `exp` has overflowed, so it passes nothing back. `1 / (1 + 1 / x)`
at 0 has an infinite divisor too, but its slope is 1: it must give NaN, and never a wrong 0.
"""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.module import Const, Instruction, Value
from adsil.passes.autodiff.activity import Activity

_EXPONENTIALS = (ops.exp, ops.exp2, ops.expm1, ops.sinh, ops.cosh)


def overflowing_divisions(activity: Activity) -> set[Instruction]:
    """Those divisions, and those powers that may be negative, whose divisor has a derivative."""
    code = [i for function in activity.aliasing.functions for i in function.instructions()]
    divisors = {i: d for i in code if (d := _divisor(i)) is not None and activity.is_needed(d)}
    if not divisors:
        return set()
    poles = [i.result for i in code if i in divisors or i.op is ops.gamma]
    # These outgrow any pole, and a real power has no other side for a slope to reach.
    faster = {i.result for i in code if i.op in _EXPONENTIALS or _is_real_power(i)}
    at_pole = activity.reached(poles, avoiding=faster)
    return {division for division, divisor in divisors.items() if divisor not in at_pole}


def _is_real_power(instruction: Instruction) -> bool:
    return instruction.op is ops.pow_ and not isinstance(instruction.operands[1], Const)


def _divisor(instruction: Instruction) -> Value | None:
    if instruction.op is ops.pow_:
        base, exponent = instruction.operands
        return None if isinstance(exponent, Const) and (exponent.value or 0) >= 0 else base
    return instruction.operands[1] if instruction.op is ops.div else None
