"""Value numbering and store-to-load forwarding, for what a fused loop does twice."""

from __future__ import annotations

from collections.abc import Hashable

from adsil.ir import ops
from adsil.ir.analysis.affine import Affine
from adsil.ir.analysis.memory import Region
from adsil.ir.module import Instruction, Value, const
from adsil.ir.types import I64
from adsil.passes.loops.analysis.dependence import Effects, index_of
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Arm, Compound, For

Contents = dict[Region, dict[tuple[Value, tuple[Affine, ...]], Value]]
_SMALL = range(-(2**31), 2**31)
_INTEGER_ARITHMETIC = (ops.add, ops.sub, ops.mul, ops.min_, ops.max_, ops.len_)


def number_values(nest: Nest, arm: Arm) -> None:
    """The arm's variables must have been given up."""
    _ValueNumbering(nest).visit(arm, {}, {})
    nest.values_changed()


class _ValueNumbering:
    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        self._same: dict[Value, Value] = {}

    def visit(self, arm: Arm, available: dict[Hashable, Value], contents: Contents) -> None:
        get, kept = self._same.get, []
        available.update({self._nest.forms.of(p): p for p in arm.params if p.type is I64})
        for instruction in arm.body:
            instruction.operands = [get(value, value) for value in instruction.operands]
            if isinstance(instruction, Compound):
                self._compound(instruction, available, contents)
            elif (value := self._repeated(instruction, available, contents)) is not None:
                self._same[instruction.result] = value
                continue
            kept.append(instruction)
        arm.body, arm.yields = kept, [get(value, value) for value in arm.yields]

    def _compound(self, node: Compound, available: dict[Hashable, Value], known: Contents) -> None:
        before = dict(known)
        self._forget_written(node, known)
        for arm in node.arms:
            start = known if isinstance(node, For) else before
            self.visit(arm, dict(available), {region: dict(start[region]) for region in start})

    def _forget_written(self, instruction: Instruction, contents: Contents) -> None:
        effects = Effects.of(self._nest, [instruction])
        for region in list(filter(effects.writes, contents)):
            del contents[region]

    def _repeated(
        self, instruction: Instruction, available: dict[Hashable, Value], contents: Contents
    ) -> Value | None:
        op, nest = instruction.op, self._nest
        if op is ops.get or op is ops.set_:
            region = nest.region_at(instruction)
            element = instruction.operands[0], index_of(nest, instruction)
            if op is ops.set_:
                contents[region] = {element: instruction.operands[-1]}
                return None
            value = contents.setdefault(region, {}).setdefault(element, instruction.result)
        elif op is ops.copy:
            return instruction.operands[0]
        elif op.is_pure and instruction.results:
            value = self._number(instruction, available)
        else:
            if not (op.is_pure or op.is_debug):
                self._forget_written(instruction, contents)
            return None
        return None if value is instruction.result or instruction.may_fail else value

    def _number(self, instruction: Instruction, available: dict[Hashable, Value]) -> Value:
        op, result = instruction.op, instruction.result
        if result.type is I64 and op in _INTEGER_ARITHMETIC:
            form = self._nest.forms.of(result)
            if not form.terms:
                return const(form.constant)
            base = available.get(Affine(form.terms))
            if base is not None and form.constant in _SMALL and not instruction.may_fail:
                instruction.op, instruction.attrs = ops.add, {"unchecked": True}
                instruction.operands = [base, const(form.constant)]
            return available.setdefault(form, result)
        attrs = (item for item in instruction.attrs.items() if item[0] != "unchecked")
        return available.setdefault((op, *instruction.operands, *attrs), result)
