"""Loop predication: one test before a loop, that its integer checks pass in every iteration.

A check that is linear in the index need only be tried at the two ends. The test itself must not
overflow, so it cuts each integer down to 31 bits, and fails if that changes any.
"""

from __future__ import annotations

from functools import reduce

from adsil.ir import ops
from adsil.ir.analysis.affine import Affine, Atom
from adsil.ir.analysis.ranges import OVERFLOWING, implied, in_range
from adsil.ir.build.builder import ZERO
from adsil.ir.module import Instruction, Value, const
from adsil.passes.loops.analysis.dependence import KINDS, Iterations
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, For
from adsil.passes.scalar.rewriter import TRUE

_LARGEST = 2**31 - 1
_LARGEST_WEIGHT = 2**24


class Guard:
    """The test for one loop. Offer it each check with `covers`, and then `build` it."""

    def __init__(self, nest: Nest, loop: For, iterations: Iterations) -> None:
        self._forms, self._loop, self._varying = nest.forms, loop, iterations.varying
        self.code: Body = []
        self._builder = nest.builder(self.code, loop.loc)
        self._natural: dict[Affine, None] = {}  # must not be negative
        self._small: dict[Affine, None] = {}
        self._tests: list[Value] = []
        self._values: dict[tuple[Atom, Value], Value] = {}

    def covers(self, instruction: Instruction) -> bool:
        """Add to the test what keeps an instruction from failing, if it can be tested."""
        op, forms, natural, small = instruction.op, self._forms, [], []
        if op in OVERFLOWING:
            small = [forms.of(instruction.result)]
        elif op in KINDS and instruction.operands[0] not in self._varying:
            array = instruction.operands[0]
            for axis, index in enumerate(instruction.operands[1 : 1 + array.type.rank]):
                natural += in_range(forms.of(index), forms.size(array, axis))
        elif op is ops.check:
            natural, is_all = implied(forms, instruction.operands[0], True)
            if not is_all:
                return False
        else:
            return False
        if not all(self._degree(form) <= 1 for form in natural + small):
            return False
        self._natural.update(dict.fromkeys(natural))
        self._small.update(dict.fromkeys(small))
        return True

    def build(self) -> Value:
        """Append the test to `code`."""
        builder = self._builder
        if not (self._natural or self._small):
            return TRUE
        last = builder.index_op(ops.sub, self._cut(self._loop.count), 1)
        for form in self._small:
            self._evaluate(form, last)
            self._evaluate(form, ZERO)
        for form in self._natural:
            step = form.step(self._loop.index, self._varying)
            for index in (ZERO, last) if step is None else [last if step < 0 else ZERO]:
                self._tests.append(builder.cmp("ge", self._evaluate(form, index), 0))
        return reduce(lambda a, b: builder.op(ops.and_, a, b), self._tests)

    def _degree(self, form: Affine) -> int:
        """Its degree in the index, or 2 if it cannot be computed before the loop."""
        degree = 0 if abs(form.constant) <= _LARGEST else 2
        for atom, weight in form.terms:
            parts = [self._degree(part) for part in atom.parts]
            if abs(weight) > _LARGEST_WEIGHT:
                return 2
            if atom.op is ops.mul:
                degree = max(degree, sum(parts))
            elif atom.value is self._loop.index:
                degree = max(degree, 1)
            elif any(parts) or not self._varying.isdisjoint(atom.inputs):
                return 2
            elif len(parts) == 2 and (atom.parts[1].number or 0) <= 0:
                return 2  # a division, which could fail
        return degree

    def _cut(self, value: Value) -> Value:
        builder = self._builder
        cut = builder.op(ops.min_, builder.op(ops.max_, value, -_LARGEST), _LARGEST)
        self._tests.append(builder.cmp("eq", cut, value))
        return cut

    def _evaluate(self, form: Affine, index: Value) -> Value:
        total: Value = const(form.constant)
        for atom, weight in form.terms:
            key = atom, index if self._loop.index in atom.inputs else ZERO
            if key not in self._values:
                self._values[key] = self._atom(atom, index)
            term = self._builder.index_op(ops.mul, self._values[key], weight)
            total = self._builder.index_op(ops.add, total, term)
        return total

    def _atom(self, atom: Atom, index: Value) -> Value:
        builder = self._builder
        if atom.value is self._loop.index:
            return index
        if atom.value is not None:
            is_size = atom.op is ops.len_
            return self._cut(builder.shape(atom.value)[atom.axis] if is_size else atom.value)
        assert atom.op is not None
        parts = [self._evaluate(part, index) for part in atom.parts]
        if atom.op is ops.max_:
            return self._cut(builder.op(ops.max_, parts[0], 0))
        if atom.op is ops.mul:
            parts = list(map(self._cut, parts))
        return self._cut(builder.op(atom.op, *parts, unchecked=True))
