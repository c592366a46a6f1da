"""Turns a running maximum or minimum into a search for the element that wins, and one read of it.

The search passes no derivative, so the pullback has no loop to reverse and needs no tape. It finds
the best block of elements with vector instructions, and then the best element of that block.
Where each element takes an inner loop, it goes through them once, and repeats the winner's.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.reductions import count_uses
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.module import Const, Instruction, Value, const
from adsil.ir.types import I64
from adsil.passes.debuginfo.updating import code
from adsil.passes.loops.analysis.dependence import Effects, Iterations
from adsil.passes.loops.analysis.lanes import crosses_rows
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import (
    Arm,
    Body,
    For,
    If,
    arms_in,
    at_iteration,
    copy_into,
    needed_for,
    not_recomputable,
    used_in,
    walk,
)
from adsil.passes.loops.utils.tiles import TILE, tile_count, tile_span

_NONE = const(-1)


class ExtremumSearch(LoopPass):
    """Find where a loop's maximum or minimum lies, so that only that element is differentiated."""

    name = "extrema"

    def transform(self, nest: Nest) -> None:
        nest.each_loop(partial(_rewrite, nest))


class _Extremum(NamedTuple):
    """`update` is a `min` or a `max`, or else it chooses by `test`, as Python's own do.

    With no value to start from, both lie in a `branch` that takes the first element as it is.
    """

    best: Value
    element: Value
    update: Instruction
    test: Instruction | None = None
    branch: If | None = None

    @property
    def parts(self) -> tuple[Instruction | None, ...]:
        return self.update, self.test, self.branch


def _rewrite(nest: Nest, loop: For) -> Body:
    first: Body = []
    after: Body = []
    uses = count_uses(walk(loop.body))
    uses.update(value for arm in arms_in(walk([loop])) for value in arm.yields)
    for param, start, following, result in loop.states():
        is_private = param.type.is_float and uses[following] == 1
        match = _match_unstarted if isinstance(following.definition, If) else _match
        found = match(loop, param, following, uses) if is_private else None
        if found is None or not _can_search(nest, loop, found):
            continue
        first += nest.drop_variables([loop])
        if found.branch:
            start = const(math.inf, param.type)  # any number would do
            after += _drop_flag(nest, loop, found.branch)
        after += _Search(nest, loop, found).build(start, result)
        loop.drop(param)
        loop.arm.body = [i for i in loop.body if i not in found.parts]
    return [*first, loop, *after]


def _match(loop: For, best: Value, following: Value, uses: Counter[Value]) -> _Extremum | None:
    update = following.definition
    if update is None or update not in loop.body:
        return None
    if update.op in (ops.min_, ops.max_) and uses[best] == 1 and best in update.operands:
        return _Extremum(best, update.operands[update.operands[0] is best], update)
    return _match_choice(best, update, uses)


def _match_choice(best: Value, update: Instruction, uses: Counter[Value]) -> _Extremum | None:
    test = update.operands[0].definition if update.op is ops.select else None
    if test is None or test.op is not ops.cmp or test.attrs["predicate"] not in ops.SWAPPED:
        return None
    pair = {*test.operands}
    if uses[best] != 2 or uses[test.result] != 1 or pair != {*update.operands[1:]} or len(pair) < 2:
        return None
    return _Extremum(best, (pair - {best}).pop(), update, test) if best in pair else None


def _match_unstarted(
    loop: For, best: Value, following: Value, uses: Counter[Value]
) -> _Extremum | None:
    """`element if best is None else min(best, element)`, as `min` of a generator has it."""
    branch = following.definition
    if not isinstance(branch, If) or branch not in loop.body or len(branch.results) != 1:
        return None
    first, later = branch.arms
    update = later.yields[0].definition
    found = _match_choice(best, update, uses) if update else None
    if not found or code(later.body) != [found.test, update] or code(first.body):
        return None
    is_first = branch.operands[0].definition
    if is_first is None or is_first.attrs.get("predicate") != "eq" or uses[is_first.result] != 1:
        return None
    is_flag = any(
        is_first.operands == [flag, start]
        and flag.type is I64
        and uses[flag] == 1
        and isinstance(start, Const)
        and isinstance(then, Const)
        and len({start.value, then.value, None}) == 3
        for flag, start, then, _ in loop.states()
    )
    return found._replace(branch=branch) if is_flag and first.yields == [found.element] else None


def _drop_flag(nest: Nest, loop: For, branch: If) -> Body:
    """Its last value only says whether the loop has run."""
    is_first, after = branch.operands[0].definition, list[Instruction]()
    assert is_first
    flag, start, then, result = loop.states()[loop.carried.index(is_first.operands[0])]
    builder = nest.builder(after, loop.loc)
    last = builder.op(ops.select, builder.cmp("gt", loop.count, 0), then, start)
    loop.drop(flag)
    loop.body.remove(is_first)
    return [*after, copy_into(result, last, loop.loc)]


def _can_search(nest: Nest, loop: For, found: _Extremum) -> bool:
    needed, whole = needed_for(loop.body, [found.element]), Effects.of(nest, loop.body)
    if any(map(whole.writes, Effects.of(nest, needed).kinds)):
        return False
    if not loop.is_innermost:
        return _serves_only(nest, loop, needed, found)
    # A math function may round differently in a vector, and then not equal its own maximum.
    is_exact = all(i.op.cost < ops.div.cost or i.op in (ops.div, ops.sqrt) for i in needed)
    return is_exact and found.element not in not_recomputable(loop)


def _serves_only(nest: Nest, loop: For, needed: Body, found: _Extremum) -> bool:
    """Whether inner loops compute the element, by reading alone, and nothing else wants them."""
    effects, costly = Effects.of(nest, needed), set[Value]()
    failing = (i for i in walk(needed) if i.may_fail)
    if effects.is_opaque or effects.allocates or not all(map(_checks_index, failing)):
        return False
    for instruction in needed:
        if isinstance(instruction, For) or not costly.isdisjoint(used_in([instruction])):
            costly.update(instruction.results)
    rest = [i for i in loop.body if i not in (*found.parts, *needed)]
    is_shared = not costly.isdisjoint({*used_in(rest), *loop.arm.yields})
    return bool(costly) and not is_shared and used_in(needed).isdisjoint(loop.carried)


def _checks_index(instruction: Instruction) -> bool:
    """The loop stays to make such checks, but computes no element for them."""
    return instruction.op is ops.get or instruction.attrs.get("error") == "IndexError"


class _Search:
    def __init__(self, nest: Nest, loop: For, found: _Extremum) -> None:
        self._nest, self._loop, self._found, self._update = nest, loop, found, found.update

    def _gains_from_tiles(self) -> bool:
        nest, loop = self._nest, self._loop
        reads = Effects.of(nest, needed_for(loop.body, [self._found.element]))
        is_plain = loop.is_innermost and self._found.test is None
        return is_plain and not crosses_rows(reads, Iterations(nest, loop))

    def build(self, start: Value, result: Value) -> Body:
        code: Body = []
        builder, count = self._builder(code), self._loop.count
        best = builder.op(ops.detach, start, moves=True)
        offset: Value = ZERO
        size = count
        if self._gains_from_tiles():
            is_long = builder.cmp("gt", count, TILE)
            tiles = builder.op(ops.select, is_long, tile_count(builder, count), 0)
            tile = self._winner(code, tiles, best, ZERO, self._best_of_tile)
            offset, size = tile_span(builder, tile, count)
        place = self._winner(code, size, best, _NONE, partial(self._detached, offset))
        found: Body = []
        value = self._element(offset, found, place)
        is_found = builder.cmp("ge", place, 0)
        branch = If(is_found, Arm(found, [value]), Arm([], [start]), builder.loc)
        return [*code, branch, copy_into(result, branch.result, builder.loc)]

    def _builder(self, body: Body) -> Builder:
        return self._nest.builder(body, self._update.loc)

    def _element(self, offset: Value, body: Body, index: Value) -> Value:
        index = self._builder(body).index_op(ops.add, index, offset)
        code, (value,) = at_iteration(self._loop, [self._found.element], index)
        for arm in arms_in(walk(code)):
            arm.body = [i for i in arm.body if i.op is not ops.check]
        body += code
        return value

    def _detached(self, offset: Value, body: Body, index: Value) -> Value:
        return self._builder(body).op(ops.detach, self._element(offset, body, index), moves=True)

    def _best_of_tile(self, body: Body, tile: Value) -> Value:
        op = self._update.op
        offset, size = tile_span(self._builder(body), tile, self._loop.count)
        loop, best = For.over(size, self._loop.loc), Value(self._found.best.type, "best")
        better = self._builder(loop.body).op(
            op, best, self._detached(offset, loop.body, loop.index)
        )
        body.append(loop)
        return loop.carry(best, const(-math.inf if op is ops.max_ else math.inf, best.type), better)

    def _winner(
        self,
        body: Body,
        count: Value,
        start: Value,
        default: Value,
        candidate: Callable[[Body, Value], Value],
    ) -> Value:
        """The last iteration whose candidate replaces the best so far."""
        loop, best, place = (
            For.over(count, self._loop.loc),
            Value(self._found.best.type, "best"),
            Value(I64, "place"),
        )
        value, builder = candidate(loop.body, loop.index), self._builder(loop.body)
        choices = self._update.operands[-2:]
        first, second = (best if v is self._found.best else value for v in choices)
        if test := self._found.test:
            pair = (best if v is self._found.best else value for v in test.operands)
            second_wins = builder.op(ops.cmp, *pair, **{**test.attrs, "running": True})
            first, second = second, first
            if self._found.branch:  # the first element wins, even if it is a NaN
                join, predicate = (ops.and_, "ne") if second is best else (ops.or_, "eq")
                second_wins = builder.op(join, second_wins, builder.cmp(predicate, loop.index, 0))
        else:
            predicate = "gt" if self._update.op is ops.max_ else "lt"
            beats = builder.op(ops.cmp, second, first, predicate=predicate, running=True)
            second_wins = builder.op(ops.or_, beats, builder.cmp("ne", second, second))
        places = (place, loop.index) if second is best else (loop.index, place)
        loop.carry(best, start, builder.op(ops.select, second_wins, second, first))
        body.append(loop)
        return loop.carry(place, default, builder.op(ops.select, second_wins, *places))
