"""`round(x, 10) == 0` is a band in disguise. It gains the band's own test, which it implies."""

from __future__ import annotations

from itertools import permutations

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.module import Const, Function, Instruction, Value
from adsil.passes.autodiff.slopes.convergence import incoming
from adsil.passes.autodiff.slopes.decisions import WIDEST_BAND
from adsil.passes.autodiff.slopes.formulas import (
    Editor,
    detached,
    literal,
    made_by,
    negated,
    size,
    uncopied,
)
from adsil.passes.autodiff.terms import Term

_DEEPEST = 10  # operations and joins between a comparison and a rounding


def expose_bands(function: Function) -> None:
    """No value changes."""
    code = list(function.instructions())
    if all(instruction.op is not ops.round_ for instruction in code):
        return
    loops, editor = Loops(function), Editor(function)
    for test in code:
        if test.attrs.get("predicate") in ("eq", "ne") and test.operands[0].type.is_float:
            block = loops.block_of[test.result]
            found = [_unrounded(loops, value) or (value, 0.0) for value in test.operands]
            homes = (loops.block_of[v] for v, _ in found if not isinstance(v, Const))
            width = max(unit for _, unit in found)
            if width and all(loops.flow.dominates(home, block) for home in homes):
                _add_band(editor, test, found[0][0], found[1][0], width)
    editor.finish()


def _add_band(editor: Editor, test: Instruction, a: Value, b: Value, width: float) -> None:
    builder = editor.before(test)
    distance = size(Term(builder, a) - Term(builder, b))
    has_left = distance.compare("gt", width) & detached(distance).compare("le", width)
    as_written = builder.op(ops.cmp, *test.operands, **test.attrs)
    is_equality = test.attrs["predicate"] == "eq"
    test.op, test.attrs = ops.and_ if is_equality else ops.or_, {}
    test.operands = [as_written, (negated(has_left) if is_equality else has_left).value]


def _unrounded(loops: Loops, value: Value) -> tuple[Value, float] | None:
    """The number that this is, rounded to many decimals, and the unit of the last."""
    level, seen = [value], {value}
    for _ in range(_DEEPEST):
        sources: list[Value] = []
        for made in (uncopied(value) for value in level):
            if rounding := made_by(made, ops.round_):
                product = made_by(rounding.operands[0], ops.mul)
                for number, scale in permutations(product.operands) if product else ():
                    if (literal(scale) or 0.0) * WIDEST_BAND >= 1:
                        return number, 1 / (literal(scale) or 1.0)
            elif (step := made_by(made, ops.sub)) and (
                kept := made_by(step.operands[0], ops.detach)
            ):
                sources += kept.operands if "anchor" in kept.attrs else ()  # as `round` is staged
            elif step := made_by(made, ops.div, ops.select):
                sources += step.operands[:1] if step.op is not ops.select else step.operands[1:]
            elif made.definition is None and not isinstance(made, Const):
                sources += incoming(loops, made)
        level = [source for source in dict.fromkeys(sources) if source not in seen]
        seen.update(level)
    return None
