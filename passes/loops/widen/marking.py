"""Chooses, in each nest that has much to do, the loop whose iterations are best made lanes.

That is loop interchange and vectorisation in one: the long axis runs along the vectors, and short
or sequential inner loops go round once for all lanes.
"""

from __future__ import annotations

from functools import cache, partial

from adsil.ir import ops
from adsil.ir.module import Const
from adsil.passes.loops.analysis.uses import LocalTapes
from adsil.passes.loops.bounds import simplify_loop
from adsil.passes.loops.pipeline import LoopPass, Obstacle
from adsil.passes.loops.sink import sink
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, For, loop_paths, size_of, used_in, walk
from adsil.passes.loops.utils.example import FEWEST_TRIPS, LONG, Example
from adsil.passes.loops.utils.tiles import split_in_tiles
from adsil.passes.loops.widen.costs import AsLane, Trips, as_it_is, llvm_vectorises
from adsil.passes.loops.widen.legality import (
    divergent,
    obstacle_to_lanes,
    reading_part,
    restart_sums,
)
from adsil.passes.loops.widen.private import (
    fixed_code,
    make_private,
    private_records,
    without_dead_code,
)

LARGEST = 700  # instructions
WORTH_IT = 0.7  # of the time that it would take otherwise
# An inner loop is short or long, and then taken to run so often.
_SHORT, _LONG = 10.0, 200.0


class Widen(LoopPass):
    """Run the iterations of an outer loop as the lanes of vectors."""

    name = "widen"

    def transform(self, nest: Nest) -> None:
        chooser = _Chooser(nest, self)
        for loop, path in loop_paths(nest.function.instructions()).items():
            if (obstacle := chooser.choose(loop, path)) and not chooser.choose_part(loop, path):
                self.remark(loop.loc, f"not widened: {obstacle}")
        if chooser.chosen or chooser.split:
            nest.each_body(chooser.mark, inner_first=False)
        chooser.example.finish()


def _if_short(loop: For) -> float:
    return max(float(loop.count.value or 0), 0.0) if isinstance(loop.count, Const) else _SHORT


class _Chooser:
    def __init__(self, nest: Nest, pass_: LoopPass) -> None:
        self._nest, self._remark = nest, pass_.remark
        self.example, self._tapes = Example(nest), LocalTapes(nest.function)
        self._vectorises = cache(partial(llvm_vectorises, nest))
        self.chosen: dict[For, float] = {}  # each with the cost of an iteration
        self.split: dict[For, For] = {}  # each with the part of it that is to go ahead

    def choose(self, loop: For, path: list[For]) -> Obstacle | None:
        """It then takes the place of any that was chosen inside it."""
        nest = self._nest
        if isinstance(loop.count, Const) and (loop.count.value or 0) < FEWEST_TRIPS:
            return "it is short"
        if "scalar" in loop.attrs or self._vectorises(loop):
            return None
        if size_of([loop]) > LARGEST:
            return "it is too large"
        if obstacle := obstacle_to_lanes(nest, self._live(loop)) or self._sizes_vary(loop):
            return obstacle
        if self._cost(path, _if_short, 1.4 * WORTH_IT) is None:
            return "it would gain nothing"
        # The sizes are asked last, since each answer is one more reason to compile again.
        if not self.example.is_hot(path):
            return "it is not known to have much to do"
        self._specialise(loop)
        if (cost := self._cost_in_example(path)) is None:
            return "it would gain too little"
        self.chosen[loop] = cost
        return None

    def choose_part(self, loop: For, path: list[For]) -> bool:
        """Inner loops that only read, such as a search, can run ahead for a tile of iterations."""
        if loop.is_innermost:
            return False
        restart_sums(self._nest, loop)
        part = reading_part(self._nest, loop)
        if (
            part is None
            or size_of([part]) > LARGEST
            or not self.chosen.keys().isdisjoint(walk([part]))
        ):
            return False
        if self._cost([*path[:-1], part], _if_short, WORTH_IT) is None or not self.example.is_hot(
            path
        ):
            return False
        self._specialise(loop)
        part = reading_part(self._nest, loop)
        if part and self._cost_in_example([*path[:-1], part]):
            self.split[loop] = part
        return loop in self.split

    def _cost_in_example(self, path: list[For]) -> float | None:
        def trips(inner: For) -> float:
            is_long = self.example.reaches(path[:1], lambda e: e.trips(inner), LONG)
            return _LONG if is_long and not isinstance(inner.count, Const) else _if_short(inner)

        known = {inner: trips(inner) for inner in walk(path[-1].body) if isinstance(inner, For)}
        return self._cost(path, known.__getitem__, WORTH_IT)

    def _live(self, loop: For) -> For:
        if any(map(self._tapes.is_unread, walk(loop.body))):
            defined = {result for i in walk(loop.body) for result in i.results}
            loop.arm.body = without_dead_code(self._tapes, loop.body, set(loop.arm.yields))
            self._nest.forget(loop.body, defined.difference(*(i.results for i in walk(loop.body))))
        return loop

    def _cost(self, path: list[For], trips: Trips, share: float) -> float | None:
        """Of a lane, if that is less than this share of what an iteration costs now."""
        loop = path[-1]
        records = private_records(self._nest, self._tapes, loop)
        private = {access for accesses in records.values() for access in accesses}
        cost = AsLane(self._nest, path, trips, private).cost
        return cost if cost < share * as_it_is(loop, trips, self.chosen, self._vectorises) else None

    def _sizes_vary(self, loop: For) -> Obstacle | None:
        inside = walk(loop.body)
        sizes = [size for i in inside if i.op is ops.alloc_array for size in i.operands]
        counts = [i.operands[1] for i in inside if i.op is ops.grow]
        if fixed_code(self._nest, loop, sizes) is None or not divergent(loop).isdisjoint(counts):
            return "its iterations need memory of different sizes"
        return None

    def _specialise(self, loop: For) -> None:
        """Tests of a size, such as whether a row is long or is empty, go as in the example."""
        used = (value for i in walk(loop.body) if not i.op.is_debug for value in i.operands[:1])
        tests = dict.fromkeys(v.definition for v in used if v.definition)
        outcomes = {i.result: self.example.outcome(i) for i in tests if i and i.op is ops.cmp}
        if known := {test: outcome for test, outcome in outcomes.items() if outcome}:
            simplify_loop(self._nest, loop, known)

    def mark(self, body: Body) -> Body:
        marked: Body = []
        for loop in body:
            if isinstance(loop, For) and loop in self.chosen:
                marked += [*self._mark(loop), loop]
            elif isinstance(loop, For) and loop in self.split:
                marked += self._mark_part(loop, self.split.pop(loop))
            else:
                marked.append(loop)
        return marked

    def _mark(self, loop: For) -> Body:
        """Gives what must go in front of it."""
        nest = self._nest
        self._remark(loop.loc, f"widened, {ops.WIDENED_LANES} iterations at a time")
        code = nest.drop_variables([loop])
        code += sink(nest, loop)[:-1] if loop.is_innermost else []
        code += make_private(nest, loop, private_records(nest, self._tapes, loop))
        for inner in (i for i in walk([loop]) if isinstance(i, For)):
            inner.attrs = {**inner.attrs, "scalar": True}  # for the last few iterations
        loop.attrs = {**loop.attrs, "widen": True}
        return code

    def _mark_part(self, loop: For, part: For) -> Body:
        code = self._nest.drop_variables([loop])
        gone = [i for i in part.body if isinstance(i, For)]
        loop.arm.body = [i for i in loop.body if i not in gone]
        wanted = used_in(loop.body).union(loop.arm.yields)
        passed = [result for inner in gone for result in inner.results if result in wanted]
        code += split_in_tiles(self._nest, loop, part.body, passed)
        tiles, first = [i for i in walk(code) if isinstance(i, For)][:2]
        tiles.body[:0] = self._mark(first)
        return code
