"""Code that estimates, from sizes alone, how much a loop is about to do."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial, reduce

from adsil.ir import ops
from adsil.ir.analysis.affine import size_operand
from adsil.ir.build.builder import Builder
from adsil.ir.module import Const, Instruction, Value, const
from adsil.ir.types import F64
from adsil.passes.loops.tree.structure import Body, Compound, For, walk

_GUESSED_TRIPS = 8.0  # of a loop whose count is not known
_SCALAR_COST = 4  # of an instruction outside a vector loop, against one inside
_DEEPEST = 16  # definitions that are followed from a count
_ARITHMETIC = (ops.add, ops.sub, ops.mul, ops.min_, ops.max_)

# An integer, or with an axis an array's size, as the builder can use it. None if it cannot.
Known = Callable[[Value, int], Value | None]


class Estimates:
    """Of the loops in `code`. They are floats, which cannot overflow."""

    def __init__(self, builder: Builder, code: Iterable[Instruction], known: Known) -> None:
        self._builder, self._known = builder, known
        self._counts = {i.index: i.count for i in walk(code) if isinstance(i, For)}
        self._typical: dict[Value, Value | None] = {}
        self._made: dict[tuple[ops.Op, Value, Value], Value] = {}

    def work(self, loop: For) -> Value:
        """Of one iteration, in the unit of `Op.cost`."""
        return self._work(loop.body, "independent" in loop.attrs)

    def iterations(self, loop: For) -> Value:
        """How often the busiest innermost loop of a nest goes round."""
        inner = [self.iterations(nested) for nested in _outermost(loop.body)]
        most = inner[0] if inner else const(1.0)
        for other in inner[1:]:
            most = self._op(ops.max_, most, other)
        return self._op(ops.mul, self._op(ops.max_, self.trips(loop), const(0.0)), most)

    def integer(self, value: Value) -> Value:
        """Infinite if it is not known."""
        return self._estimate(value, _DEEPEST) or const(math.inf)

    def elements(self, array: Value) -> Value:
        """Likewise, of an array."""
        sizes = []
        for axis in range(array.type.rank):
            given, known = size_operand(array, axis), self._known(array, axis)
            unknown = self._builder.convert(known, F64) if known else const(math.inf)
            sizes.append(self.integer(given) if given else unknown)
        return self.times(*sizes)

    def times(self, *factors: Value | float) -> Value:
        values = (f if isinstance(f, Value) else const(f) for f in factors)
        return reduce(partial(self._op, ops.mul), values)

    def minus(self, a: Value, b: Value) -> Value:
        return self._op(ops.sub, a, b)

    def _op(self, op: ops.Op, a: Value, b: Value) -> Value:
        if (op, a, b) not in self._made:
            self._made[op, a, b] = self._builder.folded(op, a, b)
        return self._made[op, a, b]

    def trips(self, loop: For) -> Value:
        return self._estimate(loop.count, _DEEPEST) or const(_GUESSED_TRIPS)

    def _work(self, body: Body, is_vector: bool) -> Value:
        plain = sum(i.op.cost for i in body if not isinstance(i, Compound))
        total: Value = const(float(plain if is_vector else plain * _SCALAR_COST))
        for compound in (i for i in body if isinstance(i, Compound) and not is_fallback(i)):
            if isinstance(compound, For):
                parts = [self._op(ops.mul, self.trips(compound), self.work(compound))]
            else:
                parts = [self._work(arm.body, is_vector) for arm in compound.arms if arm.body]
            for part in parts:
                total = self._op(ops.add, total, part)
        return total

    def _estimate(self, integer: Value, depth: int) -> Value | None:
        """What it is when each loop is half way through."""
        if integer not in self._typical:
            self._typical[integer] = self._derive(integer, depth - 1) if depth else None
        return self._typical[integer]

    def _derive(self, integer: Value, depth: int) -> Value | None:
        made = integer.definition
        if isinstance(integer, Const):
            return const(float(integer.value or 0))
        if known := self._known(integer, 0):
            return self._builder.convert(known, F64)
        if integer in self._counts:
            count = self._estimate(self._counts[integer], depth)
            return count and self._op(ops.mul, count, const(0.5))
        if made is None:
            return None
        if made.op is ops.len_:
            size = self._known(made.operands[0], made.attrs.get("axis", 0))
            return size and self._builder.convert(size, F64)
        if made.op is ops.select:  # as `vectorise` makes it, the second choice is no trips at all
            return self._estimate(made.operands[1], depth)
        is_quotient = made.op is ops.floor_div and isinstance(made.operands[1], Const)
        if made.op in _ARITHMETIC or is_quotient:
            a, b = (self._estimate(operand, depth) for operand in made.operands)
            return a and b and self._op(ops.div if is_quotient else made.op, a, b)
        return None


def at_hand(builder: Builder, is_in_reach: Callable[[Value], bool]) -> Known:
    def known(value: Value, axis: int) -> Value | None:
        if not is_in_reach(value):
            return None
        axes = {"axis": axis} if axis else {}
        return builder.op(ops.len_, value, **axes) if value.type.is_array else value

    return known


def _outermost(body: Body) -> list[For]:
    found = [i for i in body if isinstance(i, For)]
    branches = (i for i in body if isinstance(i, Compound) and not isinstance(i, For))
    return found + [loop for i in branches for arm in i.arms for loop in _outermost(arm.body)]


def is_fallback(compound: Compound) -> bool:
    """Whether it only has the copy with checks that `vectorise` keeps for a loop that will fail."""
    if isinstance(compound, For) or compound.arms[0].body:
        return False
    loops = [i for i in compound.arms[-1].body if isinstance(i, For)]
    return len(loops) == 1 and loops[0].attrs.keys() == {"scalar"}
