"""Comparisons of any formula of one size, as in `abs(x / a) - b < 0` or `int(x / a) == 0`."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.build.folding import fold
from adsil.ir.module import Instruction, Value, const
from adsil.passes.autodiff.slopes.cutoffs import is_size
from adsil.passes.autodiff.slopes.dependence import Dependence
from adsil.passes.autodiff.slopes.formulas import detached, formula_of, literal, made_by, uncopied
from adsil.passes.autodiff.terms import Term

_LONGEST = 8  # operations
_SMALL = 1e-9  # stands for a number that only a run knows
_TELLING = (ops.log, ops.log2, ops.log10, ops.logb, ops.abs_, ops.sqrt)
_SCALINGS = (ops.mul, ops.div, ops.abs_)
_TO_ZERO = (ops.to_int, ops.trunc, ops.round_)
_CONVERSIONS = (ops.convert, ops.to_float, ops.copy)


class Sized(NamedTuple):
    core: Value  # whose sign is of no account
    steps: list[tuple[Instruction, Value]]  # from the comparison down, each with its next operand

    @property
    def others(self) -> list[Value]:
        return [v for made, inner in self.steps for v in made.operands if v is not inner]

    def at_zero(self) -> bool | None:
        """How it falls within any tolerance. None if that is unknown, or it tests for 0 itself."""

        def read(value: Value) -> Value:
            return const(float(_SMALL if (n := literal(value)) is None else n), self.core.type)

        outcome, beside = (
            self._redone(core, read, lambda op, *args, **attrs: fold(op, args, attrs))
            for core in (0.0, _SMALL**2)
        )
        return bool(literal(outcome)) if outcome and outcome is beside else None

    def outcome(self, builder: Builder, core: float) -> Term:
        def read(value: Value) -> Value:
            return detached(Term(builder, builder.convert(value, self.core.type))).value

        outcome = self._redone(core, read, builder.folded)
        assert outcome is not None
        return Term(builder, outcome)

    def _redone(
        self, core: float, read: Callable[[Value], Value], apply: Callable[..., Value | None]
    ) -> Value | None:
        """All in floats, which cannot fail."""
        number: Value | None = const(core, self.core.type)
        for made, inner in reversed(self.steps):
            if number is not None and made.op not in _CONVERSIONS:
                operands = [number if v is inner else read(v) for v in made.operands]
                attrs = {"predicate": made.attrs["predicate"]} if made.op is ops.cmp else {}
                number = apply(ops.trunc if made.op is ops.to_int else made.op, *operands, **attrs)
        return number


def sized(
    test: Instruction, dependence: Dependence, may_bound: Callable[[Value], bool]
) -> Sized | None:
    """Every other number in the formula must be one that `may_bound` the size."""
    steps, is_even = list[tuple[Instruction, Value]](), False
    is_for_zero = test.attrs["predicate"] in ("eq", "ne") and 0 in map(literal, test.operands)
    made: Instruction | None = test
    while made and len(steps) < _LONGEST and (made is test or _is_formula(made)):
        options = dict.fromkeys(made.operands[: 1 if made.op is ops.div and is_even else None])
        inner = max(options, key=lambda v: (not may_bound(v), promise(v, dependence)))
        if not all(v is inner or may_bound(v) for v in made.operands):
            break
        steps.append((made, inner))
        is_square = made.op is ops.mul and made.operands[0] is made.operands[1]
        is_square |= made.op is ops.pow_ and literal(made.operands[1]) == 2
        is_even |= is_square or made.op is ops.abs_ or (made.op in _TO_ZERO and is_for_zero)
        made = made_by(inner, *_SCALINGS) if is_even else uncopied(inner).definition
    if not is_even:  # a norm, say, or the largest of some errors
        ends = [n for n, (_, v) in enumerate(steps) if v.type.is_float and is_size(v, dependence)]
        steps = steps[: ends[-1] + 1 if ends else 0]
    core = steps[-1][1] if steps else None
    return Sized(core, steps) if core and core.type.is_float and dependence.moves(core) else None


def _is_formula(made: Instruction) -> bool:
    if made.op in (ops.detach, ops.select, ops.cmp) or not (made.op.is_pure and made.op.evaluate):
        return False
    return made.op in _CONVERSIONS or all(v.type.is_float for v in made.operands)


def promise(operand: Value, dependence: Dependence) -> int:
    """How likely it is to be the side of an operation that the tested error comes in by."""
    formula = formula_of(operand)
    if not any(map(dependence.moves, [operand, *(made.result for made in formula)])):
        return 0
    return 1 + any(made.op in _TELLING for made in formula)
