"""Which integers are never negative: the range prover, with induction over the control flow.

A lower bound is guessed for each block parameter from the edges that enter its loop. It is then
weakened, to zero and then to nothing, until every edge is proved to keep it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from adsil.ir import ops
from adsil.ir.analysis.affine import AffineForms
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.analysis.ranges import RangeProver
from adsil.ir.module import Value, is_unset
from adsil.ir.types import I64

_MOST_ROUNDS = 40  # one for each level of loops; past this, nothing is claimed
# Not `len`: its form may be that of a size which is negative wherever no array was made of it.
_NATURAL = (ops.abs_,)
_KEEPING_SIGN = (ops.add, ops.mul, ops.floor_div, ops.min_)  # of operands that are not negative


def never_negative(
    flow: ControlFlow, values: Collection[Value], natural: Collection[ops.Op] = ()
) -> set[Value]:
    """Those of `values` that are proved so. The results of `natural` operations are taken to be."""
    if not values:
        return set()
    induction = _Induction(flow, values, {*_NATURAL, *natural})
    if any(induction.holds() for _ in range(_MOST_ROUNDS)):
        return {value for value in values if induction.at_least([value], 0)}
    return set()


class _Induction:
    def __init__(self, flow: ControlFlow, goals: Collection[Value], natural: set[ops.Op]) -> None:
        self._natural = natural
        self._forms, self._prover = AffineForms(), RangeProver()
        self._floors: dict[Value, int | None] = {}
        # What a parameter or a `select` may be: values that come before it, and those that do not.
        self._earlier: dict[Value, list[Value]] = {}
        self._later: dict[Value, list[Value]] = {}
        self._integers = self._inputs(goals, self._in_order(flow))

    def holds(self) -> bool:
        """Assume the bounds, and say whether every back edge keeps them. If not, weaken them."""
        self._prover = RangeProver()
        for value in self._integers:
            if value in self._earlier:
                self._assume_floor(value)
            elif self._is_natural(value) and not self.at_least([value], 0):
                self._prover.learn(self._forms.of(value))
        broken = [
            value
            for value, floor in self._floors.items()
            if floor is not None and not self.at_least(self._later.get(value, ()), floor)
        ]
        self._floors.update((value, _weaker(self._floors[value])) for value in broken)
        return not broken

    def at_least(self, values: Sequence[Value], floor: int) -> bool:
        return all(self._prover.proves(self._forms.of(value).shifted(-floor)) for value in values)

    def _assume_floor(self, value: Value) -> None:
        sources = self._earlier[value]
        floor = self._floors.setdefault(value, min(map(self._guess, sources), default=0))
        while floor is not None and not self.at_least(sources, floor):
            floor = self._floors[value] = _weaker(floor)
        if floor is not None:
            self._prover.learn(self._forms.of(value).shifted(-floor))

    def _guess(self, value: Value) -> int:
        form = self._forms.of(value)
        floors = (w * (self._floors.get(atom.value) or 0) for atom, w in form.terms if atom.value)
        return form.constant + sum(floors)

    def _is_natural(self, value: Value) -> bool:
        """The rule of signs, which sees what is lost when a product's form is multiplied out."""
        made = value.definition
        return made is not None and (
            made.op in self._natural
            or (made.op in _KEEPING_SIGN and self.at_least(made.operands, 0))
        )

    def _in_order(self, flow: ControlFlow) -> list[Value]:
        """The function's integers, each after its operands. Notes the sources of each merge."""
        integers: list[Value] = []
        seen = set()
        for block in flow.order:
            for source, edge in flow.incoming[block]:
                sources = self._earlier if source in seen else self._later
                for param, arg in zip(block.params, edge.args, strict=True):
                    if param.type is I64:
                        sources.setdefault(param, []).extend(() if is_unset(arg) else [arg])
            seen.add(block)
            integers += [param for param in block.params if param.type is I64]
            for instruction in block.instructions:
                integers += [result for result in instruction.results if result.type is I64]
                if instruction.op is ops.select and instruction.result.type is I64:
                    self._earlier[instruction.result] = instruction.operands[1:]
        return integers

    def _inputs(self, goals: Collection[Value], integers: list[Value]) -> list[Value]:
        """Those of the integers that the goals are computed from."""
        needed, pending = set(goals), list(goals)
        for value in pending:
            made = value.definition
            operands = made.operands if made is not None and made.op.is_pure else ()
            for source in (*operands, *self._earlier.get(value, ()), *self._later.get(value, ())):
                if source.type is I64 and source not in needed:
                    needed.add(source)
                    pending.append(source)
        return [value for value in integers if value in needed]


def _weaker(floor: int | None) -> int | None:
    return 0 if floor is not None and floor > 0 else None
