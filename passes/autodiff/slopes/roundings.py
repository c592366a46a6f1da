"""Quantisation to a very fine step, as in `int(x * 2**40) / 2**40`: a tolerance, and no staircase.

Where it is scaled back at once, the result gets the slope of the number. Any other, such as
fixed-point arithmetic, counts as a doubtful search, which the remedy checks by differences.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Instruction, Value
from adsil.ir.types import I1
from adsil.passes.autodiff.slopes.convergence import incoming
from adsil.passes.autodiff.slopes.decisions import FINE, ROUNDINGS, WIDEST_BAND
from adsil.passes.autodiff.slopes.dependence import Dependence, Graph, Node
from adsil.passes.autodiff.slopes.formulas import (
    Editor,
    anchored,
    both,
    choose,
    detached,
    either,
    literal,
    made_by,
    size,
    spelling,
    uncopied,
)
from adsil.passes.autodiff.terms import Term

_DEEPEST = 10  # operations and joins between a rounding and its use
_FINEST = 1e-11  # no model has such a step of its own
_SUMS = (ops.add, ops.sub)
_LINEAR = (*_SUMS, ops.neg, ops.copy, ops.select, ops.get)


class _Scaled(NamedTuple):
    """`number * factor`, or `number / factor`."""

    number: Value
    factor: Value
    is_quotient: bool

    @property
    def scale(self) -> float:
        factor = abs(literal(self.factor) or math.nan)
        return 1 / factor if self.is_quotient else factor


def _scalings(value: Value) -> Iterator[_Scaled]:
    if made := made_by(value, ops.mul, ops.div):
        pairs = list(permutations(map(uncopied, made.operands)))
        yield from (_Scaled(a, b, made.op is ops.div) for a, b in pairs[: 1 + (made.op is ops.mul)])


def _rounded(value: Value) -> Value | None:
    """The number that this is, rounded to a whole one."""
    is_rounded = False
    for _ in range(_DEEPEST):
        made = made_by(value, *ROUNDINGS, *_SUMS, ops.to_float, ops.copysign)
        if (scaling := made_by(value, ops.mul, ops.div)) and literal(scaling.operands[1]) == 1:
            made = scaling  # as `np.round` is staged
        if made is None or (made.op in _SUMS and not _is_carry(made.operands[1])):
            break
        value, is_rounded = made.operands[0], is_rounded or made.op in ROUNDINGS
    return uncopied(value) if is_rounded else None


def _is_carry(value: Value) -> bool:
    options = [value]
    if made := made_by(value, ops.select, ops.copysign):
        options = made.operands[1:] if made.op is ops.select else made.operands[:1]
    return all((number := literal(option)) is not None and abs(number) <= 1 for option in options)


def unrounded(loops: Loops, value: Value) -> tuple[Value, float] | None:
    """The number that this is, rounded to many decimals, and the unit of the last."""
    level, seen = [value], {value}
    for _ in range(_DEEPEST if value.type is not I1 else 0):
        sources: list[Value] = []
        for made in (uncopied(value) for value in level):
            if whole := _rounded(made):
                for scaled in _scalings(whole):
                    if scaled.scale * WIDEST_BAND >= 1:
                        return scaled.number, 1 / scaled.scale
            elif (step := made_by(made, ops.sub)) and (
                kept := made_by(step.operands[0], ops.detach)
            ):
                sources += kept.operands if "anchor" in kept.attrs else ()  # as `round` is staged
            elif step := made_by(made, ops.mul, ops.div, ops.select):
                sources += step.operands[:1] if step.op is not ops.select else step.operands[1:]
            elif made.definition is None and not isinstance(made, Const) and made.type.is_float:
                sources += incoming(loops, made)
        level = [source for source in dict.fromkeys(sources) if source not in seen]
        seen.update(level)
    return None


def smooth_roundings(dependence: Dependence) -> bool:
    """No value changes. Says whether it has added anything, which outdates `dependence`."""
    editors = []
    for function in dependence.functions:
        code, editor = list(function.instructions()), Editor(function)
        if not any(i.op in ROUNDINGS or i.op is ops.fmod for i in code):
            continue
        doubted = {i: found for i in code if (found := _scaling_of(i, dependence))}
        smoothed = {}
        for instruction in code:
            found = _quantised(instruction, dependence)
            graphs = dependence.smooth.later, dependence.stepped.later
            is_used = found and any(instruction.result in graph for graph in graphs)
            if not (found and is_used):
                continue
            widest = _FINEST if _meets(instruction.result, found.number, dependence) else FINE
            if widest == FINE or found.scale * widest >= 1:
                smoothed[instruction] = found, widest
                graphs = dependence.smooth.earlier, dependence.stepped.earlier
                behind = _data(instruction.result, graphs, _is_number)
                doubted = {i: s for i, s in doubted.items() if i.result not in behind}
        for rounding, scaled in doubted.items():
            _doubt(editor, rounding, scaled)
        for instruction, (scaled, widest) in smoothed.items():
            _smooth(editor, instruction, scaled, widest)
        editors += [editor] if doubted or smoothed else []
    for editor in editors:
        editor.finish()
    return bool(editors)


def _scaling_of(rounding: Instruction, dependence: Dependence) -> _Scaled | None:
    """That of what it rounds, if it may be so fine as to hide a slope."""
    whole = _rounded(rounding.result) if rounding.op in ROUNDINGS else None
    if whole is None or not dependence.moves(rounding.operands[0]):
        return None
    for scaled in _scalings(whole):
        is_constant = literal(scaled.factor) is not None
        may_be_fine = not (scaled.scale * FINE < 1 or dependence.moves(scaled.factor))
        if may_be_fine and _is_counted(rounding, is_constant, dependence):
            return scaled
    return None


def fine_count(rounding: Instruction, dependence: Dependence) -> _Scaled | None:
    """The length and the step, if it counts steps that may be fine."""
    whole = _rounded(rounding.result)
    if whole is None or not dependence.moves(whole):
        return None
    options = (scaled for scaled in _scalings(whole) if not scaled.scale * WIDEST_BAND < 1)
    return min(options, key=lambda scaled: dependence.moves(scaled.factor), default=None)


def _quantised(instruction: Instruction, dependence: Dependence) -> _Scaled | None:
    """The number that its result stands for, as it is scaled to be rounded."""
    found: list[_Scaled] = []
    if instruction.op not in (ops.sub, ops.mul, ops.div) or not instruction.result.type.is_float:
        return None
    if instruction.op is ops.sub:  # x - x % step
        number, rest = instruction.operands
        total = made_by(rest, ops.add)
        made = made_by(total.operands[0] if total else rest, ops.fmod, ops.remainder)
        if made and spelling(made.operands[0]) == spelling(number):
            found.append(_Scaled(number, made.operands[1], True))
    for back in _scalings(instruction.result):
        whole = _rounded(back.number)
        for there in _scalings(whole) if whole else ():
            is_same = spelling(there.factor) == spelling(back.factor)
            if math.isclose(there.scale * back.scale, 1) or (
                is_same and there.is_quotient != back.is_quotient
            ):
                found.append(there)
    found = [s for s in found if s.number.type is instruction.result.type]
    return next((s for s in found if dependence.moves(s.number) and not s.scale * FINE < 1), None)


def _data(start: Value, edges: Sequence[Graph], is_wanted: Callable[[Value], bool]) -> set[Node]:
    """The numbers and the memory within a few edges, by way of wanted numbers."""
    found = level = set[Node]([start])
    for _ in range(_DEEPEST):
        ahead = (n for old in level for graph in edges for n in graph.get(old, ())[:_DEEPEST])
        numbers = {n for n in ahead if not isinstance(n, Block)} - found
        level = {n for n in numbers if not isinstance(n, Value) or is_wanted(n)}
        found = found | level
    return found


def _is_number(value: Value) -> bool:
    return value.type is not I1


def _is_computed(value: Value) -> bool:
    return _is_number(value) and not (value.type.is_memory or made_by(value, ops.get))


def _operands(nodes: Iterable[Node], wanted: Sequence[ops.Op]) -> list[Value]:
    made = (made_by(node, *wanted) for node in nodes if isinstance(node, Value))
    return [operand for each in made if each for operand in each.operands]


def _meets(result: Value, number: Value, dependence: Dependence) -> bool:
    """Whether it may be taken from the number again, to leave a place within a cell or a period."""

    def is_linear(value: Value) -> bool:
        made = value.definition
        if made and made.op in (ops.mul, ops.div):
            return not all(map(dependence.moves, made.operands))
        return made is None or made.op in _LINEAR

    def sources(value: Value) -> set[Node]:
        found = _data(value, [dependence.smooth.earlier], is_linear)
        return {n for n in found if not isinstance(n, Value) or dependence.moves(n)}

    later, own = _data(result, [dependence.smooth.later], is_linear), sources(number)
    others = (v for v in _operands(later - {result}, _SUMS) if v not in later)
    return any(not own.isdisjoint(sources(other)) for other in others)


def _is_counted(rounding: Instruction, may_index: bool, dependence: Dependence) -> bool:
    """Whether the results are computed from it, and not from what it leaves over."""
    whole = _rounded(rounding.result) or rounding.result
    numbers = {spelling(v) for v in (whole, *(s.number for s in _scalings(whole)))}
    graphs = dependence.smooth.later, dependence.stepped.later
    later = _data(rounding.result, graphs, _is_number if may_index else _is_computed)
    later = {node for node in later if may_index or isinstance(node, Value)}
    terms = (v for v in _operands(later, [ops.sub]) if dependence.moves(v))
    is_used = not dependence.differentiated.isdisjoint(later)
    return is_used and numbers.isdisjoint(map(spelling, terms))


def _is_finer(builder: Builder, scaled: _Scaled, step: float) -> Term:
    factor = size(detached(Term(builder, scaled.factor)))
    return factor.compare("le", step) if scaled.is_quotient else factor.compare("ge", 1 / step)


def _doubt(editor: Editor, rounding: Instruction, scaled: _Scaled) -> None:
    builder = editor.after(rounding)
    is_large = size(detached(Term(builder, rounding.operands[0]))).compare("ge", 1 / FINE)
    is_fine = either(_is_finer(builder, scaled, _FINEST), is_large)
    is_fine = both(is_fine, _is_finer(builder, scaled, FINE))
    builder.emit(ops.alarm, choose(is_fine, 1.0, 0.0).value, search=True)


def _smooth(editor: Editor, instruction: Instruction, scaled: _Scaled, widest: float) -> None:
    builder = editor.before(instruction)
    rounded = Term(builder, builder.op(instruction.op, *instruction.operands))
    number = Term(builder, scaled.number)
    change = anchored(number) - number
    smoothed = anchored(rounded) - choose(anchored(change).compare("eq", 0.0), change, 0.0)
    is_fine = _is_finer(builder, scaled, widest)
    builder.emit(ops.alarm, 0.0)  # it never rings, but has this copy of the function used
    instruction.op, instruction.attrs = ops.copy, {}
    instruction.operands = [choose(is_fine, smoothed, rounded).value]
