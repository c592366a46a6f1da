"""Conditions and checks, restated as forms that must not be negative."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.affine import Form, Forms
from adsil.ir.module import Instruction, Value
from adsil.ir.types import I64

OVERFLOWING = (ops.add, ops.sub, ops.mul, ops.neg)
_MOST_PARTS = 16  # of one condition


def in_range(index: Form, size: Form) -> list[Form]:
    return [index, size.minus(index).shifted(-1)]


def compared(forms: Forms, comparison: Instruction, truth: bool) -> list[Form] | None:
    """What it means for a comparison of integers to come out that way, if forms can say it."""
    predicate = comparison.attrs["predicate"]
    predicate = predicate if truth else ops.NEGATED[predicate]
    a, b = map(forms.of, comparison.operands)
    if predicate == "ne":
        return None
    if predicate == "eq":
        return [a.minus(b), b.minus(a)]
    excess = a.minus(b) if predicate[0] == "g" else b.minus(a)
    return [excess.shifted(-1) if predicate[1] == "t" else excess]


def implied(forms: Forms, condition: Value, truth: bool) -> tuple[list[Form], bool]:
    """What follows from a condition's having that truth, and whether that is all it says."""
    found: list[Form] = []
    is_all, pending = True, [(condition, truth)]
    for value, holds in pending:
        made = value.definition
        if made is None or len(pending) > _MOST_PARTS:
            is_all = False
        elif made.op is ops.not_:
            pending.append((made.operands[0], not holds))
        elif made.op is (ops.and_ if holds else ops.or_):
            pending += [(operand, holds) for operand in made.operands]
        elif made.op is ops.cmp and made.operands[0].type is I64:
            meaning = compared(forms, made, holds)
            found += meaning or ()
            is_all &= meaning is not None
        else:
            is_all = False
    return found, is_all
