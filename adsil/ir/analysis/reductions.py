"""Reductions: values that a loop folds its elements into, and does not look at meanwhile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from adsil.ir.module import Instruction, Value


def count_uses(instructions: Iterable[Instruction]) -> Counter[Value]:
    """How often each value is an operand, apart from debug instructions."""
    return Counter(value for i in instructions if not i.op.is_debug for value in i.operands)


def reduction_step(carried: Value, following: Value, uses: Counter[Value]) -> Instruction | None:
    """The instruction that makes a carried value's next, if nothing else in the loop uses either.

    `uses` counts those in the loop. The caller decides which operations may be reordered.
    """
    step = following.definition
    is_private = uses[carried] == 1 and not uses[following]
    return step if step is not None and is_private and carried in step.operands else None
