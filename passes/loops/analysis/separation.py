"""Dependence tests for threads, which can afford to look at the arrays before a long loop."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir import ops
from adsil.ir.analysis.affine import Affine
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Const, Value
from adsil.passes.loops.analysis.dependence import Access, Iterations, Kind
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import For, walk

# Two arrays that must not overlap. An array that is paired with itself must be dense.
Pair = tuple[Value, Value]


class Separation(Iterations):
    """It also knows that tiles do not meet."""

    def __init__(self, nest: Nest, loop: For) -> None:
        super().__init__(nest, loop)
        self._inner = {i.index: i.count for i in walk(loop.body) if isinstance(i, For)}
        self._assumed: dict[Pair, None] = {}

    def conditions(self, accesses: Sequence[Access]) -> list[Pair] | None:
        """What must hold for no iteration to touch what another writes. None if nothing will do."""
        self._assumed = {}
        writes = [access for access in accesses if access.kind is not Kind.READ]
        return list(self._assumed) if self.are_independent(writes, accesses, sums=True) else None

    def _assume(self, a: Value, b: Value) -> bool:
        if not all(
            v.type.is_array and v is base_of(v) and not (v in self.varying or isinstance(v, Const))
            for v in (a, b)
        ):
            return False
        if (b, a) not in self._assumed:
            self._assumed[a, b] = None
        return True

    def _is_injective(self, memory: Value) -> bool:
        return super()._is_injective(memory) or self._assume(memory, memory)

    def _are_different(self, a: Value, b: Value) -> bool:
        return super()._are_different(a, b) or (a is not b and self._assume(a, b))

    def _separates(self, a: Affine, b: Affine) -> bool:
        if super()._separates(a, b):
            return True
        first, second = self._span(a), self._span(b)
        if first is None or second is None:
            return False
        step = first[0].step(self.index, self.varying)
        width = max(first[2], second[2]) - min(first[1], second[1])
        return first[0] == second[0] and step is not None and width < abs(step)

    def _span(self, form: Affine) -> tuple[Affine, int, int] | None:
        """The form without its constant and inner indices, and the range that those add."""
        rest, low, high = [], form.constant, form.constant
        for atom, weight in form.terms:
            if atom.op is not None or atom.value not in self._inner:
                rest.append((atom, weight))
            elif (most := upper_bound(self._inner[atom.value])) is None:
                return None
            else:
                reach = weight * max(most - 1, 0)
                low, high = low + min(reach, 0), high + max(reach, 0)
        return Affine(tuple(rest)), low, high


def upper_bound(count: Value, depth: int = 4) -> int | None:
    """A number that it is plainly no more than."""
    made = count.definition
    if isinstance(count, Const):
        return None if count.value is None else int(count.value)
    if made is None or not depth or made.op not in (ops.min_, ops.max_, ops.select):
        return None
    bounds = [upper_bound(operand, depth - 1) for operand in made.operands[-2:]]
    known = [bound for bound in bounds if bound is not None]
    if made.op is ops.min_:
        return min(known, default=None)
    return max(known) if len(known) == 2 else None
