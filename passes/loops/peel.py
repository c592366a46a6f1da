"""Loop peeling, for indices that wrap round or are clamped, and branches for the boundary.

`x[i - 1]`, `x[(i + 1) % n]` and `if i == 0` only do something special in the first or last few
iterations. Those get loops of their own. In between, `bounds` finds the plain index, which
vectorises.
"""

from __future__ import annotations

from collections.abc import Iterator

from adsil.ir import ops
from adsil.ir.analysis.affine import Affine
from adsil.ir.build.builder import ZERO
from adsil.ir.module import Value
from adsil.ir.types import I64
from adsil.passes.loops.analysis.dependence import Effects, Iterations, is_order_free
from adsil.passes.loops.analysis.lanes import carries_only_lanes
from adsil.passes.loops.analysis.reductions import carries_only_free_sums
from adsil.passes.loops.bounds import simplify_loop
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import (
    Body,
    For,
    If,
    clone,
    loop_paths,
    size_of,
    substitute,
    walk,
)
from adsil.passes.loops.utils.example import Example

WIDEST = 16  # iterations at either end
LARGEST_COPIED = 400  # instructions


class BoundaryPeeling(LoopPass):
    """Split off a loop's first and last iterations, if only they wrap round or test the ends."""

    name = "peel"

    def transform(self, nest: Nest) -> None:
        example, paths = Example(nest), loop_paths(nest.function.instructions())
        chosen = {}
        for loop, path in paths.items():
            ends = _ends(nest, loop) if loop.is_innermost else (0, 0)
            is_fit = any(ends) and size_of([loop]) <= LARGEST_COPIED and carries_only_lanes(loop)
            if is_fit and example.is_hot(path):
                self.remark(loop.loc, "peeled: {} first and {} last iterations".format(*ends))
                chosen[loop] = ends
        if chosen:
            nest.each_loop(lambda i: _peel(nest, i, *chosen[i]) if i in chosen else [i])
        example.finish()


def _ends(nest: Nest, loop: For) -> tuple[int, int]:
    """How many first and last iterations are special. It is only a guess, and safe if wrong."""
    first, last = [0], [0]
    final = _loosely(nest.forms.of(loop.count)).shifted(-1)
    for form in map(_loosely, _thresholds(nest, loop)):
        step = form.step(loop.index, {loop.index})
        if step in (1, -1):
            at_start = form.plus(nest.forms.of(loop.index), -step)
            for found, value, inwards in (
                (first, at_start, step),
                (last, at_start.plus(final, step), -step),
            ):
                if (number := value.number) is not None:  # until the sign has changed for good
                    found.append(-number if inwards > 0 else number + 1)
    head, tail = (max(count for count in found if count <= WIDEST) for found in (first, last))
    return head, tail


def _thresholds(nest: Nest, loop: For) -> Iterator[Affine]:
    """Forms on whose being negative the loop's indices and branches depend."""
    inside = walk(loop.body)
    choosing = {i.operands[0] for i in inside if i.op is ops.select or isinstance(i, If)}
    for i in reversed(inside):
        if i.op in (ops.and_, ops.or_, ops.not_) and i.result in choosing:
            choosing.update(i.operands)
        is_test = i.op is ops.cmp and i.result in choosing
        if (is_test or i.op in (ops.floor_mod, ops.min_, ops.max_)) and i.operands[0].type is I64:
            a, b = map(nest.forms.of, i.operands)
            predicate = i.attrs.get("predicate")
            if i.op is ops.floor_mod:
                yield a
            if predicate not in ("gt", "le"):
                yield a.minus(b)
            if predicate in ("gt", "le", "eq", "ne"):
                yield b.minus(a)


def _loosely(form: Affine) -> Affine:
    """As it is when no count is negative."""
    for atom, weight in form.terms:
        if atom.op is ops.max_:
            form = form.minus(Affine(((atom, weight),))).plus(atom.parts[0], weight)
    return form


def _peel(nest: Nest, loop: For, first: int, last: int) -> Body:
    code = nest.drop_variables([loop])
    builder = nest.builder(code, loop.loc)
    effects = Effects.of(nest, loop.body)
    is_free = carries_only_free_sums(loop) and not effects.fails
    is_free = is_free and is_order_free(Iterations(nest, loop), effects)
    count = builder.folded(ops.max_, loop.count, 0)
    inner = builder.index_op(ops.sub, count, first + last)
    head, skipped = builder.folded(ops.min_, count, first), builder.folded(ops.max_, inner, 0)
    rest = builder.index_op(ops.sub, count, skipped)
    states, parts = loop.operands[1:], list[For]()

    def add(trips: Value, offset: Value | int, from_index: Value = ZERO) -> For:
        """A copy, whose iterations from `from_index` on are `offset` further."""
        copies: dict[Value, Value] = {}
        (part,) = clone([loop], copies)
        assert isinstance(part, For)
        nest.adopt(copies)
        part.operands, part.attrs = [trips, *(parts[-1].results if parts else states)], {}
        start: Body = []
        inside = nest.builder(start, loop.loc)
        if from_index is not ZERO:
            offset = inside.op(ops.select, inside.cmp("lt", part.index, from_index), 0, offset)
        substitute(part.arm, {part.index: inside.index_op(ops.add, part.index, offset)})
        part.body[:0] = start
        parts.append(part)
        return part

    if first and not is_free:
        add(head, 0)
    middle = add(inner, first)
    if is_free:  # one loop does for both ends
        add(rest, skipped, head if first else ZERO)
    elif last:
        add(builder.index_op(ops.sub, rest, head), builder.index_op(ops.add, head, skipped))
    for part in parts:
        part.attrs = {} if part is middle else {"scalar": True}
    parts[-1].results = loop.results
    for result in loop.results:
        result.definition = parts[-1]
    nest.values_changed()
    simplify_loop(nest, middle, {})
    return [*code, *parts]
