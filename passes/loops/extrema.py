"""Turns a running maximum or minimum into a search for the element that wins, and one read of it.

The search passes no derivative, so the pullback has no loop to reverse and needs no tape. It finds
the best block of elements with vector instructions, and then the best element of that block.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from adsil.ir import ops
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.module import Instruction, Value, const
from adsil.ir.types import F64, I64
from adsil.passes.loops.analysis.dependence import Effects
from adsil.passes.loops.analysis.reductions import reduction_steps
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import (
    Arm,
    Body,
    For,
    If,
    at_iteration,
    copy_into,
    needed_for,
    not_recomputable,
)
from adsil.passes.loops.utils.tiles import TILE, tile_count, tile_span

_NONE = const(-1)


class ExtremumSearch(LoopPass):
    """Find where a loop's maximum or minimum lies, so that only that element is differentiated."""

    name = "extrema"

    def transform(self, nest: Nest) -> None:
        nest.each_innermost(partial(_rewrite, nest))


def _rewrite(nest: Nest, loop: For) -> Body:
    first: Body = []
    after: Body = []
    steps = reduction_steps(loop)
    for param, start, _, result in loop.states():
        update = steps.get(param)
        if update is None or param.type is not F64 or not _is_extremum(nest, loop, param, update):
            continue
        first += nest.drop_variables([loop])
        after += _Search(nest, loop, update, update.operands.index(param)).build(start, result)
        loop.drop(param)
        loop.body.remove(update)
    return [*first, loop, *after]


def _is_extremum(nest: Nest, loop: For, param: Value, update: Instruction) -> bool:
    yields = loop.arm.yields
    if update.op not in (ops.min_, ops.max_) or update not in loop.body:
        return False
    if param in yields or yields.count(update.result) > 1:
        return False
    element = update.operands[update.operands[0] is param]
    needed, whole = needed_for(loop.body, [element]), Effects.of(nest, loop.body)
    is_cheap = all(instruction.op.cost < ops.div.cost for instruction in needed)
    is_stable = not any(map(whole.writes, Effects.of(nest, needed).kinds))
    # A dear function may round differently in a vector, and then not equal its own maximum.
    return is_cheap and is_stable and element not in not_recomputable(loop)


class _Search:
    """`side` is the operand of `update` that holds the best so far."""

    def __init__(self, nest: Nest, loop: For, update: Instruction, side: int) -> None:
        self._nest, self._loop, self._update, self._side = nest, loop, update, side

    def build(self, start: Value, result: Value) -> Body:
        code: Body = []
        builder, count = self._builder(code), self._loop.count
        best = builder.op(ops.detach, start, moves=True)
        tiles = builder.op(
            ops.select, builder.cmp("gt", count, TILE), tile_count(builder, count), 0
        )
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
        code, (value,) = at_iteration(self._loop, [self._update.operands[1 - self._side]], index)
        body += code
        return value

    def _detached(self, offset: Value, body: Body, index: Value) -> Value:
        return self._builder(body).op(ops.detach, self._element(offset, body, index), moves=True)

    def _best_of_tile(self, body: Body, tile: Value) -> Value:
        op = self._update.op
        offset, size = tile_span(self._builder(body), tile, self._loop.count)
        loop, best = For.over(size, self._loop.loc), Value(F64, "best")
        better = self._builder(loop.body).op(
            op, best, self._detached(offset, loop.body, loop.index)
        )
        body.append(loop)
        return loop.carry(best, const(-math.inf if op is ops.max_ else math.inf), better)

    def _winner(
        self,
        body: Body,
        count: Value,
        start: Value,
        default: Value,
        candidate: Callable[[Body, Value], Value],
    ) -> Value:
        """The last iteration whose candidate replaces the best so far."""
        loop, best, place = For.over(count, self._loop.loc), Value(F64, "best"), Value(I64, "place")
        value, builder = candidate(loop.body, loop.index), self._builder(loop.body)
        first, second = (value, best) if self._side else (best, value)
        predicate = "gt" if self._update.op is ops.max_ else "lt"
        beats = builder.op(ops.cmp, second, first, predicate=predicate, running=True)
        second_wins = builder.op(ops.or_, beats, builder.cmp("ne", second, second))
        places = (place, loop.index) if self._side else (loop.index, place)
        loop.carry(best, start, builder.op(ops.select, second_wins, second, first))
        body.append(loop)
        return loop.carry(place, default, builder.op(ops.select, second_wins, *places))
