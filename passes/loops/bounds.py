"""Bounds-check elimination: removes the checks and comparisons that loop bounds decide."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.affine import Affine
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.analysis.ranges import OVERFLOWING, RangeProver, compared, implied, in_range
from adsil.ir.build.builder import ZERO
from adsil.ir.module import Const, Instruction, Value, const
from adsil.ir.types import I1, I64
from adsil.passes.debuginfo.updating import unbindings
from adsil.passes.loops.analysis.dependence import KINDS
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Arm, Body, For, If, copy_into
from adsil.passes.scalar.rewriter import FALSE, TRUE


class BoundsCheckElimination(LoopPass):
    """Prove that indices are in range and that integers do not overflow."""

    name = "bounds"

    def transform(self, nest: Nest) -> None:
        prover, flow, marks = _Prover(nest), ControlFlow(nest.function), list[int]()
        for block, entering in flow.walk():
            if not entering:
                prover.facts.forget_since(marks.pop())
                continue
            marks.append(prover.facts.mark())
            if len(flow.incoming[block]) == 1:
                source, edge = flow.incoming[block][0]
                if (branch := source.terminator).op is ops.cond_br:
                    prover.assume(branch.operands[0], edge is branch.edges[0])
            block.instructions = prover.visit(block.instructions, block is not flow.order[0])


def simplify_loop(nest: Nest, loop: For, known: dict[Value, Value]) -> None:
    """Do the same for one loop's body, in which some values have turned out to be literals."""
    prover = _Prover(nest)
    prover.known.update(known)
    prover.loop(loop)
    nest.values_changed()


class _Prover:
    def __init__(self, nest: Nest) -> None:
        self.facts = RangeProver()
        self._forms = nest.forms
        self.known: dict[Value, Value] = {}

    def assume(self, condition: Value, truth: bool) -> None:
        for form in implied(self._forms, condition, truth)[0]:
            self.facts.learn(form)

    def visit(self, body: Body, may_repeat: bool) -> Body:
        """What runs only once is just learnt from."""
        kept: Body = []
        get = self.known.get
        for instruction in body:
            instruction.operands = [get(value, value) for value in instruction.operands]
            for edge in instruction.edges:
                edge.args = [get(value, value) for value in edge.args]
            if isinstance(instruction, For) and _never_runs(instruction):
                kept += unbindings(instruction.body)
                kept += [
                    copy_into(end, first, instruction.loc)
                    for _, first, _, end in instruction.states()
                ]
                continue
            if isinstance(instruction, For):
                self.loop(instruction)
            elif isinstance(instruction, If):
                kept += self._branch(instruction, may_repeat)
                continue
            elif instruction.op is ops.check:
                if instruction.operands[0] is TRUE:
                    continue
                self.assume(instruction.operands[0], True)
            elif may_repeat and (value := self._decide(instruction)) is not None:
                self.known[instruction.result] = value
                continue
            elif instruction.may_fail:
                self._prove_safe(instruction, may_repeat)
            kept.append(instruction)
        return kept

    def _arm(self, arm: Arm, may_repeat: bool) -> None:
        arm.body = self.visit(arm.body, may_repeat)
        arm.yields = [self.known.get(value, value) for value in arm.yields]

    def loop(self, loop: For) -> None:
        mark = self.facts.mark()
        last = self._forms.of(loop.count).shifted(-1)
        index = self._forms.of(loop.index)
        for form in (last, index, last.minus(index)):
            self.facts.learn(form)
        self._arm(loop.arm, True)
        self.facts.forget_since(mark)

    def _branch(self, branch: If, may_repeat: bool) -> Body:
        condition = branch.operands[0]
        if isinstance(condition, Const):
            taken, other = branch.arms if condition.value else branch.arms[::-1]
            self._arm(taken, may_repeat)
            pairs = zip(branch.results, taken.yields, strict=True)
            results = [(result, value) for result, value in pairs if not result.type.is_memory]
            if len(results) == len(branch.results):
                copies = [copy_into(result, value, branch.loc) for result, value in results]
                return [*unbindings(other.body), *taken.body, *copies]
        for arm, truth in zip(branch.arms, (True, False), strict=True):
            mark = self.facts.mark()
            self.assume(condition, truth)
            self._arm(arm, may_repeat)
            self.facts.forget_since(mark)
        return [branch]

    def _holds(self, forms: list[Affine] | None) -> bool:
        return forms is not None and all(map(self.facts.proves, forms))

    def _decide(self, instruction: Instruction) -> Value | None:
        """The value that an instruction on integers or conditions is sure to give."""
        op, operands = instruction.op, instruction.operands
        if not (op.is_pure and operands and instruction.results):
            return None
        if operands[-1].type is I1:
            return _logic(op, operands)
        if operands[-1].type is not I64:
            return None
        if op is ops.select and isinstance(operands[0], Const):
            return operands[1 if operands[0].value else 2]
        if op is ops.cmp:
            for truth in (True, False):
                if self._holds(compared(self._forms, instruction, truth)):
                    return const(truth)
        elif op is ops.min_ or op is ops.max_:
            for a, b in (operands, operands[::-1]):
                if self.facts.proves(self._forms.of(b).minus(self._forms.of(a))):
                    return a if op is ops.min_ else b
        elif op is ops.floor_mod and self._holds(in_range(*map(self._forms.of, operands))):
            return operands[0]
        return None

    def _prove_safe(self, instruction: Instruction, may_repeat: bool) -> None:
        op, forms = instruction.op, self._forms
        if op in KINDS:
            array, *indices = instruction.operands[: 1 + instruction.operands[0].type.rank]
            sizes = [forms.size(array, axis) for axis in range(len(indices))]
            needs = [
                f for i, n in zip(indices, sizes, strict=True) for f in in_range(forms.of(i), n)
            ]
            is_safe = may_repeat and self._holds(needs)
            for form in () if is_safe else needs:
                self.facts.learn(form)
        elif not may_repeat:
            return
        elif op in OVERFLOWING:
            is_safe = self.facts.fits(forms.of(instruction.result))
        elif op is ops.floor_div or op is ops.floor_mod:
            is_safe = self.facts.proves(forms.of(instruction.operands[1]).shifted(-1))
        else:
            is_safe = op is ops.alloc_array and self._holds([*map(forms.of, instruction.operands)])
        if is_safe:
            instruction.attrs = {**instruction.attrs, "unchecked": True}


def _never_runs(loop: For) -> bool:
    return loop.count is ZERO and not any(result.type.is_memory for result in loop.results)


def _logic(op: ops.Op, operands: list[Value]) -> Value | None:
    if op is ops.not_ and operands[0] in (TRUE, FALSE):
        return FALSE if operands[0] is TRUE else TRUE
    if op is ops.and_ or op is ops.or_:
        neutral, absorbing = (TRUE, FALSE) if op is ops.and_ else (FALSE, TRUE)
        if absorbing in operands:
            return absorbing
        if neutral in operands:
            return operands[operands[0] is neutral]
    return None
