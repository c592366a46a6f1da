"""The rewrite driver of `fold`, `cse` and `combine`: each instruction once, dominators first.

An instruction meets its operands already rewritten, and what a peephole builds is itself rewritten
on the way in, so one sweep reaches a fixed point in code without loops.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.module import Block, Const, Function, Instruction, Value, const
from adsil.ir.types import I1
from adsil.passes.base import Level
from adsil.passes.debuginfo.updating import mark_merged, pinned_values
from adsil.passes.debuginfo.value_names import name_after

TRUE, FALSE = const(True), const(False)

# A peephole gives the value that replaces the instruction (any value, if it has no result), or None
# to keep it. It may change the instruction, and build others in front of it.
Peephole = Callable[["Rewriter", Instruction], Value | None]


class Rewriter(Builder):
    def __init__(
        self,
        function: Function,
        level: Level,
        peepholes: Mapping[ops.Op, Peephole],
        numbers_values: bool,
    ) -> None:
        super().__init__(function, function.entry, function.start())
        self.level = level
        self.pinned = pinned_values(function, level)
        self.merged: set[Value] = set()
        self._peepholes = peepholes
        self._numbers_values = numbers_values
        self._replacements: dict[Value, Value] = {}
        self._available: dict[object, Value] = {}  # also each condition whose truth is known
        self._reads: dict[object, Value] = {}  # since the last write in this block

    def run(self) -> None:
        flow = ControlFlow(self.function)
        self.function.blocks = [block for block in self.function.blocks if block in flow.incoming]
        available, sizes = self._available, []
        for block, entering in flow.walk():
            if entering:
                sizes.append(len(available))
                self._learn_from_branch(flow, block)
                self._rewrite(block)
            else:
                for _ in range(len(available) - sizes.pop()):
                    available.popitem()
        mark_merged(self.function.instructions(), self.merged)

    def op(self, op: ops.Op, *operands: Operand, **attrs: Any) -> Value:
        self.emit(op, *operands, **attrs)
        instruction = self.block.instructions.pop()
        return self._insert(instruction) or instruction.results[0]

    def become(self, instruction: Instruction, op: ops.Op, *operands: Value) -> None:
        """Make an instruction compute the same result in another way."""
        instruction.op, instruction.operands = op, list(operands)

    def truth(self, condition: Value) -> Value:
        """The literal that an i1 is known to be here, or else the i1 itself."""
        return self._available.get(condition, condition)

    def learn(self, condition: Value, truth: Value) -> None:
        if not isinstance(condition, Const):
            self._available.setdefault(condition, truth)

    def _learn_from_branch(self, flow: ControlFlow, block: Block) -> None:
        if len(flow.incoming[block]) == 1:
            source, edge = flow.incoming[block][0]
            branch = source.terminator
            if branch.op is ops.cond_br and branch.operands[0].type is I1:
                self.learn(branch.operands[0], TRUE if edge is branch.edges[0] else FALSE)

    def _rewrite(self, block: Block) -> None:
        replacements, get = self._replacements, self._replacements.get
        is_unaffected = replacements.keys().isdisjoint
        instructions, block.instructions = block.instructions, []
        self.block = block
        self._reads.clear()
        for instruction in instructions:
            if not is_unaffected(instruction.operands):
                instruction.operands = [get(v, v) for v in instruction.operands]
            for edge in instruction.edges:
                if not is_unaffected(edge.args):
                    edge.args = [get(v, v) for v in edge.args]
            self.loc = instruction.loc
            value = self._insert(instruction)
            if value is not None and instruction.results:
                replacements[instruction.results[0]] = value
                name_after(value, instruction.results[0])

    def _insert(self, instruction: Instruction) -> Value | None:
        """Append the instruction, unless some value makes it needless."""
        value = None
        pinned = self.pinned
        if not pinned or pinned.isdisjoint(instruction.operands + instruction.results):
            peephole = self._peepholes.get(instruction.op)
            value = peephole(self, instruction) if peephole else None
            if value is None and self._numbers_values:
                value = self._redundant(instruction)
        if value is None:
            self.block.instructions.append(instruction)
        elif value.type.is_float:
            self.merged.update(instruction.operands, (value,))
        return value

    def _redundant(self, instruction: Instruction) -> Value | None:
        op = instruction.op
        if op.is_pure:
            return self._value_number(instruction) if instruction.results else None
        if op is ops.get and self.level is Level.O2 and "shown" not in instruction.attrs:
            # On one line only, or an array's derivative would be incomplete at a stop between.
            loc, result = instruction.loc, instruction.results[0]
            key = (loc.line, loc.scope, *instruction.operands, *instruction.attrs.items())
            earlier = self._reads.setdefault(key, result)
            return None if earlier is result or result.type.is_memory else earlier
        if op.writes or op.opaque:
            self._reads.clear()
        return None

    def _value_number(self, instruction: Instruction) -> Value | None:
        op, operands, result = instruction.op, instruction.operands, instruction.results[0]
        if op.is_commutative and id(operands[0]) > id(operands[1]):
            operands = operands[::-1]
        attrs = instruction.attrs
        key = (op, *operands, *attrs.items()) if attrs else (op, *operands)
        earlier = self._available.setdefault(key, result)
        return None if earlier is result else earlier
