"""`y = x + 1e-20` before `sin(y) / y` is a shortcut in disguise.

At 0 the quotient's value is right, but its derivative is all rounding errors. So the sum gains a
test for nearly 0, whose other arm leaves the epsilon out and leads the remedy to the limit.
"""

from __future__ import annotations

from collections.abc import Iterator

from adsil.ir import ops
from adsil.ir.module import Instruction, Value
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, near
from adsil.passes.autodiff.slopes.formulas import Editor, detached, literal, uncopied
from adsil.passes.autodiff.terms import Term

_LARGEST = 1.0001e-7
_RESIDUE = 1e-9  # what rounding or a solver leaves of a 0 is no better
_DEEPEST = 4  # factors, and trips through memory


def is_shift(instruction: Instruction) -> bool:
    terms = instruction.operands if instruction.op is ops.add else []
    return any(0 < abs(literal(term) or 0.0) <= _LARGEST for term in terms)


def expose_shifts(dependence: Dependence) -> bool:
    """No value changes. Says whether it has added anything, which outdates `dependence`."""
    earlier, shifts = dependence.smooth.earlier, set[Instruction]()
    for division in (i for f in dependence.functions for i in f.instructions() if i.op is ops.div):
        found = list(_shifts_in(division.operands[1], dependence))
        above = near(division.operands[:1], earlier) if found else ()
        shifts.update(shift for shift in found if shift.result in above)
    for function in dependence.functions if shifts else ():
        editor = Editor(function)
        for shift in [i for i in function.instructions() if i in shifts]:
            builder = editor.before(shift)
            number = Term(builder, next(filter(dependence.moves, shift.operands)))
            size = abs(number)
            has_left = size.compare("gt", _RESIDUE) & detached(size).compare("le", _RESIDUE)
            shifted = builder.op(ops.add, *shift.operands)
            shift.op, shift.attrs = ops.select, {}
            shift.operands = [has_left.value, number.value, shifted]
        editor.finish()
    return bool(shifts)


def _shifts_in(divisor: Value, dependence: Dependence) -> Iterator[Instruction]:
    """Its factors that are a moving number and an epsilon."""
    level: list[Node] = [divisor]
    for _ in range(_DEEPEST):
        factors: list[Node] = []
        for node in level:
            made = uncopied(node).definition if isinstance(node, Value) else None
            is_number = isinstance(node, Value) and node.type.is_float
            if made and is_shift(made):
                yield from [made] if dependence.moves(made.result) else []
            elif not is_number or (made and made.op in (ops.mul, ops.pow_, ops.get)):
                factors += dependence.smooth.earlier.get(node, ())[:_DEEPEST]
        level = factors
