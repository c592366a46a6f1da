"""Idiom recognition in a pullback: sums of derivatives over three loops, as `matmul`.

The reverse of a matrix product that is written out adds `scale(dc[i, j], b[k, j])` to `da[i, k]`,
and likewise to `db`. Their order is free, so they can wait until the nest has run. A factor that
cannot be read again then, such as the derivative of a scalar sum, is kept for a tile of rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import permutations
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.module import Instruction, Value, absent
from adsil.ir.types import F64
from adsil.passes.loops.analysis.dependence import Effects, Kind, address_of
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.products import FEWEST, ROWS
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import (
    Arm,
    Body,
    Compound,
    For,
    If,
    arms_in,
    at_iteration,
    clone,
    defined_in,
    needed_for,
    not_recomputable,
    used_in,
    walk,
)
from adsil.passes.loops.utils.example import Example
from adsil.passes.loops.utils.tiles import in_tiles
from adsil.passes.loops.utils.work import Estimates

_OUTER, _MIDDLE, _INNER = _LEVELS = range(3)


class _Matrix(NamedTuple):
    """An access, and how far along each of its axes it goes in the loops that move it."""

    address: list[Value]
    steps: dict[int, list[int]]


class _Sum(NamedTuple):
    """`target[row, column] += left[row, term] * right[term, column]`, with a loop for each."""

    update: Instruction
    target: _Matrix
    factors: list[_Matrix | Value]  # a value is one that the inner loop does not change
    levels: tuple[int, ...]  # row, column and term
    derivative: str


class Contractions(LoopPass):
    """Compute the sums of derivatives in a nest of three loops as matrix products."""

    name = "contract"

    def transform(self, nest: Nest) -> None:
        example = Example(nest)
        nest.each_loop(partial(_rewrite, nest, example))
        example.finish()


def _rewrite(nest: Nest, example: Example, outer: For) -> Body:
    found = []
    for middle in (i for i in outer.body if isinstance(i, For)):
        for inner in (i for i in middle.body if isinstance(i, For) and i.is_innermost):
            if any(i.op in (ops.scale, ops.scale_both) for i in inner.body):
                triple = _Triple(nest, [outer, middle, inner])
                found += [triple] if triple.sums and triple.is_large(example) else []
    if not found:
        return [outer]
    before, after = nest.drop_variables([outer]), list[Instruction]()

    def postpone(builder: Builder, offset: Value, size: Value) -> None:
        after.extend(triple.postpone(builder, offset, size) for triple in found)

    if any(triple.kept for triple in found):
        code = in_tiles(nest, outer, ROWS, postpone)
        next(arms_in(code)).body += after
    else:
        postpone(nest.builder(before, outer.loc), ZERO, outer.count)
        code = [outer, *after]
    nest.values_changed()
    return before + code


def _round_trips(nest: Nest, loop: For) -> set[Instruction]:
    """The reverse of `c[i, j] += x` takes a derivative out of `dc[i, j]`, and puts it back."""
    found = set[Instruction]()
    for accesses in Effects.of(nest, loop.body).accesses.values():
        code = [access.instruction for access in accesses]
        if [i.op for i in code] == [ops.get, ops.set_, ops.accumulate]:
            read, clear, add = code
            is_same = len({(access.memory, access.index) for access in accesses}) == 1
            is_whole = clear.operands[-1] is absent(F64) and add.operands[-1] is read.result
            if is_same and is_whole and all(i in loop.body for i in code):
                found.update((clear, add))
    return found


class _Triple:
    """Three loops, each in the body of the one before, and the sums that can wait for them."""

    def __init__(self, nest: Nest, loops: Sequence[For]) -> None:
        self._nest, self._loops = nest, loops
        outer, _, inner = loops
        self._idle = _round_trips(nest, inner)
        self._varying = defined_in(outer)
        self._indices = {loop.index for loop in loops}
        self._code = [i for loop in loops for i in loop.body]
        self._effects, self._inner_effects = map(self._effects_of, (outer, inner))
        is_box = self._follows_from([loop.count for loop in loops[1:]], set())
        is_safe = not (self._inner_effects.fails or self._effects.is_opaque)
        self.sums = list(self._sums()) if is_box and is_safe else []
        self.kept = [
            *dict.fromkeys(f for s in self.sums for f in s.factors if isinstance(f, Value))
        ]

    def is_large(self, example: Example) -> bool:
        trips = (partial(Estimates.trips, loop=loop) for loop in self._loops)
        return all(example.reaches(self._loops[:1], measure, float(FEWEST)) for measure in trips)

    def _effects_of(self, loop: For) -> Effects:
        code = (i for i in walk(loop.body) if not isinstance(i, Compound))
        return Effects.of(self._nest, (i for i in code if i not in self._idle))

    def _follows_from(self, values: Sequence[Value], indices: set[Value]) -> bool:
        """Whether they can be computed outside the nest, given these of its indices."""
        code = needed_for(self._code, values)
        inputs = used_in(code).union(values).difference(*(i.results for i in code))
        return all(map(self._nest.is_speculatable, code)) and inputs & self._varying <= indices

    def _sums(self) -> Iterator[_Sum]:
        _, middle, inner = self._loops
        terms = {i: i.operands[-1] for i in inner.body if i.op is ops.accumulate}
        totals = dict(_totals(inner))
        for i in middle.body:
            if i.op is ops.accumulate and i.operands[-1] in totals:
                terms[i] = totals[i.operands[-1]]
        return filter(None, (self._match(update, term) for update, term in terms.items()))

    def _match(self, update: Instruction, term: Value) -> _Sum | None:
        made, target = term.definition, self._matrix(update)
        if not target or made is None or made.op not in (ops.scale, ops.scale_both):
            return None
        region = self._nest.region_at(update)
        if self._effects.kinds.get(region) != {Kind.ADD}:
            return None
        if self._effects.fails and self._nest.is_visible(region):
            return None
        left, right = map(self._factor, made.operands)
        if left is None or right is None:
            return None
        moving = [
            {*f.steps} if isinstance(f, _Matrix) else {_OUTER, _MIDDLE} for f in (left, right)
        ]
        for row, column, summed in permutations(_LEVELS):
            if [{*target.steps}, *moving] == [{row, column}, {row, summed}, {summed, column}]:
                kind = "left" if made.op is ops.scale else "both"
                return _Sum(update, target, [left, right], (row, column, summed), kind)
        return None

    def _factor(self, value: Value) -> _Matrix | Value | None:
        read, inner = value.definition, self._loops[_INNER]
        if read and read.op is ops.get:
            matrix = self._matrix(read)
            if matrix and not self._effects.writes(self._nest.region_at(read)):
                return matrix
        code = needed_for(inner.body, [value])
        if inner.index in used_in(code) or value in not_recomputable(inner):
            return None
        is_stale = any(map(self._inner_effects.writes, Effects.of(self._nest, code).kinds))
        return None if is_stale or value.type is not F64 else value

    def _matrix(self, access: Instruction) -> _Matrix | None:
        array, *index = address = address_of(access)
        if not array.type.is_array or array.type.scalar is not F64 or array in self._varying:
            return None
        if access.may_fail or not self._follows_from(index, self._indices):
            return None
        forms, steps = list(map(self._nest.forms.of, index)), {}
        for level, loop in enumerate(self._loops):
            varying = self._varying - self._indices | {loop.index}
            moves = [form.step(loop.index, varying) for form in forms]
            if None in moves:
                return None
            if any(moves):
                steps[level] = [move or 0 for move in moves]
        return _Matrix(address, steps) if len(steps) == 2 else None

    def postpone(self, ahead: Builder, offset: Value, size: Value) -> Instruction:
        """Take the sums out of the loops. What this returns makes them, for these outer steps."""
        outer, middle, inner = self._loops
        counts = [size, *self._at_start(ahead, [middle.count, inner.count], offset)]
        buffers = {value: self._keep(ahead, value, offset, counts) for value in self.kept}
        products: Body = []
        for total in self.sums:
            builder = self._nest.builder(products, total.update.loc)
            view = partial(self._view, builder, counts, offset)
            row, column, term = total.levels
            left, right = (buffers[f] if isinstance(f, Value) else f for f in total.factors)
            views = (
                view(total.target, row, column),
                view(left, row, term),
                view(right, term, column),
            )
            builder.emit(ops.matmul, *views, derivative=total.derivative)
        gone = self._idle.union(total.update for total in self.sums)
        for loop in (middle, inner):
            loop.arm.body = [i for i in loop.body if i not in gone]
        effects = Effects.of(self._nest, inner.body)
        is_wanted = not used_in([middle]).isdisjoint(inner.results)
        if not (is_wanted or any(map(effects.writes, effects.kinds))):
            middle.body.remove(inner)  # or later passes would spend work on it
        has_run = reduce(partial(ahead.op, ops.and_), (ahead.cmp("gt", n, 0) for n in counts))
        return If(has_run, Arm(products), Arm(), outer.loc)

    def _at_start(self, builder: Builder, values: list[Value], offset: Value) -> list[Value]:
        copies = dict.fromkeys(self._indices, ZERO) | {self._loops[_OUTER].index: offset}
        builder.block.instructions += clone(needed_for(self._code, values), copies)
        return [copies.get(value, value) for value in values]

    def _keep(self, ahead: Builder, value: Value, offset: Value, counts: list[Value]) -> _Matrix:
        """A check may stop the middle loop early, but it cannot go past the end of a matrix."""
        outer, middle, inner = self._loops
        matrices = (
            m for m in (self.sums[0].target, *self.sums[0].factors) if isinstance(m, _Matrix)
        )
        (array, *_), steps = next(m for m in matrices if _OUTER not in m.steps)
        axis = next(axis for axis, step in enumerate(steps[_MIDDLE]) if step)
        width = ahead.op(ops.min_, ahead.op(ops.max_, counts[_MIDDLE], 0), ahead.shape(array)[axis])
        buffer = ahead.new_array(F64, [counts[_OUTER], width], uninit=True)
        code, (value,) = at_iteration(inner, [value], ZERO)
        builder, test = self._nest.builder(code, inner.loc), list[Instruction]()
        builder.write(buffer, builder.index_op(ops.sub, outer.index, offset), middle.index, value)
        will_run = self._nest.builder(test, inner.loc).cmp("gt", inner.count, 0)
        place = middle.body.index(inner)
        middle.body[place:place] = [*test, If(will_run, Arm(code), Arm(), inner.loc)]
        return _Matrix([buffer, ZERO, ZERO], {_OUTER: [1, 0], _MIDDLE: [0, 1]})

    def _view(
        self, builder: Builder, counts: list[Value], offset: Value, matrix: _Matrix, *levels: int
    ) -> Value:
        array, *index = matrix.address
        steps = (step for level in levels for step in matrix.steps[level])
        origin = self._at_start(builder, index, offset)
        return builder.op(ops.view, array, *origin, *(counts[level] for level in levels), *steps)


def _totals(loop: For) -> Iterator[tuple[Value, Value]]:
    """The results that are free sums of derivatives, each with its term."""
    for param, start, following, result in loop.states():
        add = following.definition
        is_whole = start is absent(F64) and add and param in add.operands
        if is_whole and add and add.op is ops.add and "reorder" in add.attrs:
            yield result, add.operands[add.operands[0] is param]
