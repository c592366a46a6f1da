"""Loop fusion: joins loops that run equally often, and then the loops and branches inside them.

Its main use is on a sum whose seed is known in advance. Each iteration's reverse then runs straight
after it, finds its values still in registers, and leaves the tape with no reader.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from adsil.ir import ops
from adsil.ir.module import Instruction, Value
from adsil.passes.loops.analysis.dependence import (
    Effects,
    Iterations,
    Kind,
    index_of,
    is_order_free,
)
from adsil.passes.loops.analysis.reductions import carries_only_sums
from adsil.passes.loops.pipeline import LoopPass, Obstacle
from adsil.passes.loops.tree.nest import UNCOUNTED, Nest
from adsil.passes.loops.tree.structure import (
    Arm,
    Body,
    Compound,
    For,
    If,
    clone,
    size_of,
    substitute,
    used_in,
    walk,
)
from adsil.passes.loops.utils.value_numbering import number_values

# These bound the time spent on each loop.
FARTHEST = 300  # instructions between the two
CANDIDATES = 3
MOST_JOINS = 3  # into one loop
LARGEST = 1500  # instructions in the two together


class LoopFusion(LoopPass):
    """Run two loops over the same data as one, above all a forward loop and its reverse."""

    name = "fuse"

    def transform(self, nest: Nest) -> None:
        for location in nest.uncounted_loops():
            self.remark(location, f"not fused: {UNCOUNTED}")
        nest.each_body(_Fusion(nest, self).fuse_all, inner_first=False)


class _Fusion:
    def __init__(self, nest: Nest, pass_: LoopPass) -> None:
        self._nest, self._remark = nest, pass_.remark
        self._in_joined: set[Instruction] = set()  # only there are branches joined too
        self._joins: Counter[Instruction] = Counter()

    def fuse_all(self, body: Body) -> Body:
        done: Body = []
        for last in body:
            done.append(last)
            if isinstance(last, For) or (isinstance(last, If) and last in self._in_joined):
                self._fuse_last(done, last)
        return done

    def _fuse_last(self, body: Body, last: Compound) -> None:
        candidates = self._candidates(body, last)
        if not candidates and isinstance(last, For):
            self._remark(last.loc, "not fused: no loop shortly before it runs equally often")
        for start, first in candidates:
            joined = self._join(first, body[start + 1 : -1], last)
            if isinstance(last, For):
                other = f"fused with the loop at line {first.loc.line}"
                self._remark(
                    last.loc, f"not {other}: {joined}" if isinstance(joined, str) else other
                )
            if not isinstance(joined, str):
                body[start:] = joined
                return

    def _key(self, node: Compound) -> Hashable:
        return self._nest.forms.trips(node.count) if isinstance(node, For) else node.operands[0]

    def _candidates(self, body: Body, last: Compound) -> list[tuple[int, Compound]]:
        found, distance, key = [], 0, self._key(last)
        for position in reversed(range(len(body) - 1)):
            other = body[position]
            if not isinstance(other, Compound):
                distance += not other.op.is_debug
            else:
                distance += size_of([other])
                found += [(position, other)] if self._key(other) == key else []
            if distance > FARTHEST or len(found) == CANDIDATES:
                break
        return found

    def _join(self, first: Compound, between: Body, last: Compound) -> Body | Obstacle:
        """The code that takes the place of all three."""
        nest = self._nest
        if self._joins[first] == MOST_JOINS or size_of([first, last]) > LARGEST:
            return "the result would be too large"
        loops = (first, last) if isinstance(first, For) and isinstance(last, For) else None
        if loops and (obstacle := _unprofitable(nest, *loops)):
            return obstacle
        around = _make_way(nest, first, between, last)
        if isinstance(around, str):
            return around
        arms = last.arms
        if loops:
            if isinstance(stepped := _in_step(nest, *loops), str):
                return stepped
            arms = [stepped]
        unbound = nest.drop_variables([first, *between, last])
        for arm, other in zip(first.arms, arms, strict=True):
            arm.body += other.body
            arm.yields += other.yields
            arm.params += other.params[1:]
        nest.drop_variables([first])
        first.attrs = last.attrs if Effects.of(nest, [last]).fails else first.attrs
        first.operands += last.operands[1:]
        first.results += last.results
        for result in last.results:
            result.definition = first
        nest.values_changed()
        for arm in first.arms:
            number_values(nest, arm)
        self._joins[first] += 1
        self._in_joined.update(walk([first]))
        return [*unbound, *around[0], first, *around[1]]


def _unprofitable(nest: Nest, first: For, last: For) -> Obstacle | None:
    """They must share data, and neither may keep the other from being vectorised."""
    if not (carries_only_sums(first) and carries_only_sums(last)):
        return "one of them carries a value that is not a sum"
    a, b = Effects.of(nest, first.body), Effects.of(nest, last.body)
    if a.kinds.keys().isdisjoint(b.kinds):
        return "they use no memory in common"
    is_reverse = last.attrs.get("follows", -1) == first.attrs.get("loop")
    has_branches = any(isinstance(i, If) for i in last.body)  # so vectors would gain it little
    if first.is_innermost != last.is_innermost and not (is_reverse and has_branches):
        return "only one of them is an innermost loop"
    if first.is_innermost and not (
        is_order_free(Iterations(nest, first), a) and is_order_free(Iterations(nest, last), b)
    ):
        return "the iterations of one of them may depend on each other"
    return None


def _make_way(
    nest: Nest, first: Compound, between: Body, last: Compound
) -> tuple[Body, Body] | Obstacle:
    """Sort what lies between into what can go before `first` and what can go after `last`."""
    before: Body = []
    after: Body = []
    late, effects, passed = set(first.results), Effects.of(nest, [first]), Effects()
    for instruction in between:
        own = Effects.of(nest, [instruction])
        is_held = effects.orders(own) or (effects.fails and not nest.is_speculatable(instruction))
        if instruction.op.is_debug or (late.isdisjoint(used_in([instruction])) and not is_held):
            before.append(instruction)
        else:
            after.append(instruction)
            late.update(instruction.results)
            effects.include(own)
            passed.include(own)
    if passed.fails or passed.orders(Effects.of(nest, [last])):
        return "the code between them can move past neither"
    return (before, after) if late.isdisjoint(used_in([last])) else "it needs that loop's result"


def _in_step(nest: Nest, first: For, last: For) -> Arm | Obstacle:
    """A copy of `last`'s arm that can follow `first`'s within each iteration."""
    copies = {last.index: first.index}
    copies.update((param, Value(param.type, param.name)) for param in last.carried)
    arm = Arm(clone(last.body, copies), [], [copies[param] for param in last.arm.params])
    arm.yields = [copies.get(value, value) for value in last.arm.yields]
    nest.adopt(copies)
    _forward_slots(nest, first, arm)
    a, b = Effects.of(nest, first.body), Effects.of(nest, arm.body)
    iterations = Iterations(nest, first, For(last.operands, arm, last.loc))
    # What is unchecked in `last` may rest on any of `first`'s checks, unless it is its reverse.
    if a.fails and last.attrs.get("follows", -1) != first.attrs.get("loop"):
        return "that loop may raise an error, which must come first"
    if a.is_ordered_with(b):
        return "errors or calls would change their order"
    if not all(
        iterations.are_independent(accesses, b.accesses.get(region, ()), sums=False)
        for region, accesses in a.accesses.items()
    ):
        return "an iteration may touch what a later iteration of that loop does"
    return arm


def _forward_slots(nest: Nest, first: For, arm: Arm) -> None:
    """Replace each read of a slot that `first` fills in the same iteration by what it holds.

    Those may be arrays and positions of inner records, which only then are seen to be private.
    """
    iterations, written = Iterations(nest, first), Effects.of(nest, arm.body).writes
    effects, top, found = Effects.of(nest, first.body), set(first.body), {}
    for read in arm.body:
        if read.op is ops.get and "field" in read.attrs:
            region = nest.region_at(read)
            stores = effects.accesses.get(region, [])
            if [store.kind for store in stores] != [Kind.WRITE] or written(region):
                continue
            (store,) = stores
            is_same = store.memory is read.operands[0] and store.index == index_of(nest, read)
            if is_same and store.instruction in top and iterations.steps(store)[0]:
                found[read.result] = store.instruction.operands[-1]
    arm.body = [i for i in arm.body if not (i.results and i.result in found)]
    substitute(arm, found)
    nest.values_changed()
