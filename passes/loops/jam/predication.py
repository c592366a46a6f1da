"""If-conversion of acyclic blocks, for one lane: each runs in turn, under a mask.

Code that could do harm stays behind a branch on its mask, so a lane computes just what it did
before. A check that fails is only noted: it becomes one more way out of the blocks.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import groupby
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import ZEROS, Block, Edge, Instruction, Value
from adsil.passes.debuginfo.updating import code
from adsil.passes.loops.analysis.lanes import is_about_floats
from adsil.passes.scalar.rewriter import TRUE

# The conditions that lead to a block, each with its outcome.
_Path = tuple[tuple[Value, bool], ...]

# These are safe on any numbers, and so are their derivatives on finite ones.
_HARMLESS = {
    *(ops.add, ops.sub, ops.neg, ops.abs_, ops.min_, ops.max_, ops.copy, ops.detach),
    *(ops.cmp, ops.select, ops.not_, ops.and_, ops.or_, ops.len_),
}
_TRAPPING = {*ops.ACCESSES, ops.floor_div, ops.floor_mod}


class Way(NamedTuple):
    """A way out, taken if `mask` holds: a jump along an edge, or a check that fails."""

    mask: Value
    through: Edge | Instruction
    values: list[Value]  # the edge's arguments, or what the check's message needs


class Predication:
    """Emits a copy of the blocks, of which the first is entered if `running`.

    `names` maps their values to the copies, which are meaningless in a block that is not entered.
    """

    def __init__(
        self,
        builder: Builder,
        names: dict[Value, Value],
        blocks: Sequence[Block],
        running: Value,
    ) -> None:
        self._builder, self.names = builder, names
        self.masks: dict[Block, Value] = {}
        self.ways: list[Way] = []  # where several hold, the first is the one taken
        self._safe: Value = TRUE  # no check has failed on which an index may rest
        self._arrivals: dict[Block, list[tuple[_Path, list[Value]]]] = {b: [] for b in blocks[1:]}
        self._block(blocks[0], () if running is TRUE else ((running, True),))
        for block in blocks[1:]:
            self._block(block, self._arrive(block))

    def _name(self, value: Value) -> Value:
        return self.names.get(value, value)

    def _both(self, a: Value, b: Value) -> Value:
        return b if a is TRUE else a if b is TRUE else self._builder.op(ops.and_, a, b)

    def _mask(self, path: _Path) -> Value:
        tests = (test if holds else self._builder.op(ops.not_, test) for test, holds in path)
        return reduce(self._both, [TRUE, *tests])

    def _arrive(self, block: Block) -> _Path:
        builder, arrivals = self._builder, self._arrivals[block]
        values = arrivals[0][1]
        for path, args in arrivals[1:]:
            choose = partial(builder.op, ops.select, self._mask(path))
            values = [choose(*pair) for pair in zip(args, values, strict=True)]
        self.names.update(zip(block.params, values, strict=True))
        paths: list[_Path] = []
        for path, _ in arrivals:
            while path and (sibling := (*path[:-1], (path[-1][0], not path[-1][1]))) in paths:
                paths.remove(sibling)
                path = path[:-1]
            paths.append(path)
        if len(paths) == 1:
            return paths[0]
        return ((reduce(partial(builder.op, ops.or_), map(self._mask, paths)), True),)

    def _block(self, block: Block, path: _Path) -> None:
        *body, jump = code(block.instructions)
        mask = self.masks[block] = self._mask(path)
        start = 0
        for stop, instruction in enumerate(body, 1):
            if may_guard_index(instruction):
                self._stretch(body[start:stop], mask)
                holds = self._name(instruction.operands[0])
                is_spared = self._builder.folded(ops.not_, mask)
                self._safe = self._both(self._safe, self._builder.op(ops.or_, is_spared, holds))
                start = stop
        self._stretch(body[start:], mask)
        self._builder.loc = jump.loc
        for side, edge in enumerate(jump.edges):
            taken = (*path, *((self._name(test), not side) for test in jump.operands))
            args = list(map(self._name, edge.args))
            if edge.block in self._arrivals:
                self._arrivals[edge.block].append((taken, args))
            else:
                self.ways.append(Way(self._mask(taken), edge, args))

    def _stretch(self, body: list[Instruction], mask: Value) -> None:
        builder, work = self._builder, [i for i in body if i.op is not ops.check]
        if mask is TRUE:  # a lane that has failed gives no result, whatever it computes
            for is_risky, run in groupby(work, lambda i: i.op in _TRAPPING):
                self._guarded(list(run), self._safe if is_risky else TRUE)
        else:
            risky = [n for n, instruction in enumerate(work) if instruction.op not in _HARMLESS]
            start, stop = (risky[0], risky[-1] + 1) if risky else (0, 0)
            self._copy(work[:start])
            self._guarded(work[start:stop], self._both(mask, self._safe))
            self._copy(work[stop:])
        for check in (i for i in body if i.op is ops.check):
            holds, *details = map(self._name, check.operands)
            self.ways.append(Way(self._both(mask, builder.op(ops.not_, holds)), check, details))

    def _guarded(self, body: list[Instruction], guard: Value) -> None:
        if guard is TRUE or not body:
            self._copy(body)
            return
        builder, made = self._builder, [result for i in body for result in i.results]
        inside = builder.function.add_block("active")
        after = builder.function.add_block("rejoin", [value.type for value in made])
        builder.cond_br(guard, Edge(inside), Edge(after, [ZEROS[value.type] for value in made]))
        builder.block = inside
        self._copy(body)
        builder.br(after, map(self._name, made))
        builder.block = after
        self.names.update(zip(made, after.params, strict=True))

    def _copy(self, body: list[Instruction]) -> None:
        builder = self._builder
        for old in body:
            builder.loc = old.loc
            attrs = {**old.attrs, "unchecked": True} if old.may_fail else old.attrs
            new = builder.emit(old.op, *map(self._name, old.operands), **attrs)
            self.names.update(zip(old.results, new.results, strict=True))


def may_guard_index(instruction: Instruction) -> bool:
    """A check about floats guards none, as the blocks make no integer out of a float."""
    return instruction.op is ops.check and not is_about_floats(instruction.operands[0])
