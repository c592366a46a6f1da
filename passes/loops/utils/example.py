"""Speculation on sizes: choices that follow an example of the arguments, and are checked on entry.

The function attribute `example` lists each array parameter's sizes, and each integer parameter's
value. Arguments for which a choice would differ fail a `check {misfit}`, and so get code of their
own. What a call computes thus does not depend on which call came first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from adsil.ir import ops
from adsil.ir.module import Const, Function, Instruction, Module, Value, const
from adsil.ir.types import I64
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, For
from adsil.passes.loops.utils.work import Estimates, at_hand

LEAST_WORK = float(1 << 21)  # in the unit of `Op.cost`; less is not worth more time in the compiler
FEWEST_TRIPS = 3.0 * ops.WIDENED_LANES  # of a loop that is to fill vectors
LONG = 48.0  # a shorter loop or row gains little from vectors along it


def set_example(module: Module, function: Function, arguments: Mapping[Value, Any]) -> None:
    """For a function whose caller handles a misfit. Another function would not."""
    code = (i for other in module.functions.values() for i in other.instructions())
    if not any(i.op is ops.call and i.attrs["callee"] == function.name for i in code):
        function.attrs["example"] = tuple(
            int(arguments[param].shape[axis] if param.type.is_array else arguments[param])
            for param, axis in _sizes(function)
        )


def _sizes(function: Function) -> Iterator[tuple[Value, int]]:
    for param in function.params:
        yield from ((param, axis) for axis in range(1 if param.type is I64 else param.type.rank))


class Example:
    """Answers questions on sizes. `finish` adds the checks that those answers hold."""

    def __init__(self, nest: Nest) -> None:
        function = nest.function
        numbers = map(const, function.attrs.get("example", ()))
        self._nest, self._given = nest, dict(zip(_sizes(function), numbers, strict=False))
        self._checks: Body = []
        self._entry = nest.builder(self._checks, function.start())
        self._size = at_hand(self._entry, {param for param, _ in self._given}.__contains__)

    def is_hot(self, path: list[For]) -> bool:
        """Whether the last of these nested loops has much to do, and can fill vectors."""

        def work(estimates: Estimates) -> Value:
            return estimates.times(*map(estimates.trips, path), estimates.work(path[-1]))

        reaches = partial(self.reaches, path[:1])
        return reaches(work, LEAST_WORK) and reaches(lambda e: e.trips(path[-1]), FEWEST_TRIPS)

    def reaches(
        self, code: Sequence[For], measure: Callable[[Estimates], Value], least: float
    ) -> bool:
        """Whether an estimate, which may be about the loops of this code, is at least that."""
        scratch = self._nest.builder([], self._entry.loc)
        here = measure(Estimates(scratch, code, lambda v, axis: self._given.get((v, axis))))
        assert isinstance(here, Const)
        does: bool = here.value >= least
        estimate = measure(Estimates(self._entry, code, self._size))
        self._expect(self._entry.folded(ops.cmp, estimate, least, predicate="ge"), does)
        return does

    def outcome(self, test: Instruction) -> Value | None:
        """Of a `cmp` between the size of a parameter and a literal."""
        keys = [self._key(operand) for operand in test.operands]
        if keys.count(None) != 1 or not any(isinstance(v, Const) for v in test.operands):
            return None
        pairs = list(zip(keys, test.operands, strict=True))
        here = [self._given[key] if key else value for key, value in pairs]
        there = [(key and self._size(*key)) or value for key, value in pairs]
        outcome = self._entry.folded(ops.cmp, *here, **test.attrs)
        self._expect(self._entry.op(ops.cmp, *there, **test.attrs), outcome is const(True))
        return outcome

    def _key(self, value: Value) -> tuple[Value, int] | None:
        made = value.definition
        key = made and made.op is ops.len_ and (made.operands[0], made.attrs.get("axis", 0))
        return key if key and key in self._given else None

    def _expect(self, condition: Value, truth: bool) -> None:
        if not isinstance(condition, Const):
            condition = condition if truth else self._entry.op(ops.not_, condition)
            self._entry.emit(
                ops.check, condition, error="ValueError", message="other sizes", misfit=True
            )

    def finish(self) -> None:
        self._nest.function.entry.instructions[:0] = self._checks
