"""Pinned numbers: those that depend on the inputs, but that no nudge would move in this run.

An empty store is one: `max(store - demand, 0)` when the 0 has won. A tie between pinned numbers
needs no remedy, and a simulation may meet it at every step. So each number that may be pinned
gets a flag that says whether it is. A flag that is false is always safe.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.build.builder import Builder
from adsil.ir.module import Function, Instruction, Value
from adsil.ir.types import I1
from adsil.passes.autodiff.slopes.convergence import incoming
from adsil.passes.autodiff.slopes.dependence import Dependence
from adsil.passes.autodiff.slopes.formulas import (
    FALSE,
    TRUE,
    Editor,
    both,
    choose,
    either,
    literal,
    uncopied,
)
from adsil.passes.autodiff.terms import Term

_PICKING = (ops.select, ops.min_, ops.max_)


class Pins:
    """The flags of one function, as far as its `decisions` need them."""

    def __init__(
        self, function: Function, dependence: Dependence, decisions: Collection[Instruction]
    ) -> None:
        self._moves, self._loops = dependence.moves, dependence.loops[function]
        # A flag round any other loop would slow a sum that is hardly ever pinned.
        self._deciding_loops: set[Loop] = set()
        for decision in decisions:
            loop = self._loops.loop_of[self._loops.block_of[decision.result]]
            while loop.parent and loop not in self._deciding_loops:
                self._deciding_loops.add(loop)
                loop = loop.parent
        self._possible: set[Value] = set()
        self._flags: dict[Value, Value] = {}
        self._find_possible(v for decision in decisions for v in decision.operands)

    def may_be_pinned(self, value: Value) -> bool:
        return value in self._possible or not self._moves(value)

    def flag(self, builder: Builder, value: Value) -> Term:
        return Term(builder, self._flags.get(value, FALSE) if self._moves(value) else TRUE)

    def all_pinned(self, builder: Builder, values: Iterable[Value]) -> Term:
        return reduce(both, (self.flag(builder, value) for value in values))

    def add_flags(self, editor: Editor, wanted: Iterable[Value]) -> None:
        pending = [value for value in wanted if value in self._possible]
        needed = set(pending)
        while pending:
            fresh = self._possible.intersection(self._sources(pending.pop())) - needed
            needed |= fresh
            pending += fresh
        loops = self._loops
        params = [(b, n) for b in loops.order for n, p in enumerate(b.params) if p in needed]
        for block, position in params:
            self._flags[block.params[position]] = block.add_param(I1, "pinned")
        for block in loops.order:
            for instruction in block.instructions:
                if instruction.results and instruction.result in needed:
                    flag = self._flag_of(editor.after(instruction), instruction)
                    self._flags[instruction.result] = flag.value
        for block, position in params:
            for source, edge in loops.flow.incoming[block]:
                builder = editor.before(source.terminator)
                edge.args.append(self.flag(builder, edge.args[position]).value)

    def _sources(self, value: Value) -> list[Value]:
        """The floats that a value's flag is made from. None, if it has no flag."""
        if made := value.definition:
            floats = [operand for operand in made.operands if operand.type.is_float]
            return floats if made.op.is_pure and made.op is not ops.inner_input else []
        block = self._loops.block_of[value]
        loop = self._loops.loop_of[block]
        if loop.header is block and loop not in self._deciding_loops:
            return []
        return incoming(self._loops, value)

    def _find_possible(self, starts: Iterable[Value]) -> None:
        users: dict[Value, list[Value]] = defaultdict(list)
        pending = [value for value in dict.fromkeys(starts) if self._moves(value)]
        seen = set(pending)
        for value in pending:
            for source in filter(self._moves, self._sources(value)):
                users[source].append(value)
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
        while pending:
            value = pending.pop()
            if value not in self._possible and self._is_possible(value):
                self._possible.add(value)
                pending += users[value]

    def _is_possible(self, value: Value) -> bool:
        made, sources = value.definition, self._sources(value)
        if not sources:
            return False
        if made is None or made.op in _PICKING:
            return any(map(self.may_be_pinned, sources))
        absorbing = _absorbing(made)
        if any(self.may_be_pinned(v) and not literal(v) for v in absorbing):
            return True
        return self._may_cancel(made) or all(map(self.may_be_pinned, sources))

    def _may_cancel(self, instruction: Instruction) -> bool:
        """Whether it takes from a number what may be that very number: `s - min(s, demand)`."""
        if instruction.op is not ops.sub:
            return False
        whole, part = map(uncopied, instruction.operands)
        if not self._moves(part):
            return False
        if part.definition is None:  # a loop's own parameter holds an earlier iteration's number
            block = self._loops.block_of[part]
            is_picked = self._loops.loop_of[block].header is not block
        else:
            is_picked = part.definition.op in _PICKING
        return is_picked and whole in map(uncopied, self._sources(part))

    def _flag_of(self, builder: Builder, instruction: Instruction) -> Term:
        op, operands = instruction.op, instruction.operands
        if op is ops.select:
            arms = (self.flag(builder, arm) for arm in operands[1:])
            return choose(Term(builder, operands[0]), *arms)
        flag = self.all_pinned(builder, self._sources(instruction.result))
        if op in _PICKING:
            for a, b in (operands, operands[::-1]):
                if self.may_be_pinned(a):
                    wins = Term(builder, builder.cmp("lt" if op is ops.min_ else "gt", a, b))
                    flag = either(flag, both(self.flag(builder, a), wins))
        for value in _absorbing(instruction):
            if self.may_be_pinned(value) and not literal(value):
                is_zero = Term(builder, value).compare("eq", 0.0)
                flag = either(flag, both(self.flag(builder, value), is_zero))
        if self._may_cancel(instruction):  # if the other option is equal too, that is a tie itself
            flag = either(flag, Term(builder, builder.cmp("eq", *operands)))
        return flag


def _absorbing(instruction: Instruction) -> list[Value]:
    """The operands that, at 0, make the others of no account."""
    if instruction.op is ops.mul:
        return instruction.operands
    return instruction.operands[:1] if instruction.op in (ops.div, ops.pow_) else []
