"""Data layout transformation: a table that loops walk down is stored by columns.

A vector loop over the rows then finds its lanes side by side, so the long axis is innermost in
memory too. A temporary with short rows is simply made that way round. Any other table is *packed*:
copied ahead of a nest that goes over it several times, or added back after one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import partial
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import Const, Instruction, Value
from adsil.passes.loops.analysis.dependence import Effects, Kind, index_of
from adsil.passes.loops.analysis.lanes import carries_only_lanes, is_repeated
from adsil.passes.loops.analysis.uses import LocalTapes
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, Compound, For, arms_in, defined_in, walk
from adsil.passes.loops.utils.example import LONG, Example
from adsil.passes.loops.utils.work import Estimates
from adsil.passes.loops.widen.legality import divergent

PADDING = 8  # elements after a column, lest all columns fall in the same sets of the cache
FEWEST_READS = 3.0  # of each element that is packed
LARGEST_PACKED = float(1 << 22)  # elements


class _Use(NamedTuple):
    """An access, the loops around it, and the one of those that goes from row to row."""

    access: Instruction
    path: list[For]
    down: For | None


class Transpose(LoopPass):
    """Store by columns the tables whose rows become the lanes of vectors."""

    name = "transpose"

    def transform(self, nest: Nest) -> None:
        layout = _Layout(nest, self)
        if layout.uses:
            layout.transpose_temporaries()
            layout.pack_the_rest()
            layout.finish()


class _Layout:
    def __init__(self, nest: Nest, pass_: LoopPass) -> None:
        self._nest, self._remark, self._example = nest, pass_.remark, Example(nest)
        self._varying: dict[For, set[Value] | None] = {}
        self._before: dict[Instruction, Body] = defaultdict(list)
        self._after: dict[Instruction, Body] = defaultdict(list)
        found: dict[Value, list[_Use]] = defaultdict(list)
        for use in self._find(list(nest.function.instructions()), []):
            found[use.access.operands[0]].append(use)
        self.uses = found if any(use.down for uses in found.values() for use in uses) else {}

    def _find(self, body: Body, path: list[For]) -> Iterator[_Use]:
        for i in body:
            if isinstance(i, Compound):
                for arm in i.arms:
                    yield from self._find(arm.body, [*path, i] if isinstance(i, For) else path)
            elif i.op in ops.ACCESSES and i.operands[0].type.rank == 2:
                yield _Use(i, path, self._loop_down(i, path) if path else None)

    def _loop_down(self, access: Instruction, path: list[For]) -> For | None:
        """The vector loop around it, if its lanes are neighbours in a column."""
        loop = next((loop for loop in path if "widen" in loop.attrs), path[-1])
        row, column = index_of(self._nest, access)
        if row.step(loop.index, {loop.index}) != 1:
            return None
        if loop not in self._varying:
            is_plain = loop.is_innermost and carries_only_lanes(loop)
            self._varying[loop] = divergent(loop) if is_plain or "widen" in loop.attrs else None
        varying = self._varying[loop]
        if varying is None or access.operands[0] in varying or row.step(loop.index, varying) != 1:
            return None
        return None if column.step(loop.index, varying) else loop

    def _is_hot(self, use: _Use) -> bool:
        assert use.down is not None
        return self._example.is_hot(use.path[: use.path.index(use.down) + 1])

    # Temporaries

    def transpose_temporaries(self) -> None:
        for family in self._families():
            uses = [use for array in family for use in self.uses.get(array, ()) if use.path]
            if not uses or not all(use.down for use in uses):
                continue
            made = [array.definition for array in family if array.definition]
            allocations = [i for i in made if i.op is ops.alloc_array]
            if not any(map(self._is_hot, uses)) or not all(map(self._is_narrow, allocations)):
                continue
            self._remark(allocations[0].loc, "stored by columns")
            for definition in made:
                self._turn(definition)

    def _is_narrow(self, allocation: Instruction) -> bool:
        return not self._example.reaches([], lambda e: e.integer(allocation.operands[1]), LONG)

    def _families(self) -> list[list[Value]]:
        """New tables with the reads of them from a tape, where nothing relies on their strides."""
        tapes, inside = LocalTapes(self._nest.function), walk(self._nest.function.instructions())
        self._users: dict[Value, Body] = defaultdict(list)
        for i in inside:
            for value in i.uses() if not i.op.is_debug else ():
                if value.type.is_array:
                    self._users[value].append(i)
        yielded = {value for arm in arms_in(inside) for value in arm.yields}
        kept: dict[Hashable, list[Value]] = defaultdict(list)  # by field
        for i in inside:
            if "field" in i.attrs and (value := (i.results or i.operands)[-1]).type.rank == 2:
                kept[i.attrs["field"]].append(value)

        def is_free(array: Value, is_view: bool = False) -> bool:
            fields = [i.attrs["field"] for i in self._users[array] if "field" in i.attrs]
            return (
                len(fields) <= (not is_view)
                and array not in yielded
                and all(
                    (i.op is ops.view and not is_view and is_free(i.result, True))
                    or i.op in (ops.matmul, ops.len_)
                    or (
                        i.op in ops.ACCESSES
                        and not (is_view or i.may_fail)
                        and i.operands[0] in (array, *tapes.all)
                    )
                    for i in self._users[array]
                )
            )

        def is_member(array: Value, field: Hashable) -> bool:
            made = array.definition
            if made is None or not is_free(array):
                return False
            if made.op is ops.alloc_array:
                return not made.may_fail
            is_own = made.op is ops.get and made.attrs["field"] == field
            is_passed_on = any("field" in i.attrs for i in self._users[array])
            return is_own and made.operands[0] in tapes.all and not is_passed_on

        recorded = {array for arrays in kept.values() for array in arrays}
        kept |= {a: [a] for a in self.uses if a not in recorded}
        return [
            list(dict.fromkeys(arrays))
            for field, arrays in kept.items()
            if all(is_member(array, field) for array in arrays)
            if any(a.definition and a.definition.op is ops.alloc_array for a in arrays)
        ]

    def _turn(self, definition: Instruction) -> None:
        """The array becomes a view of its transpose, which accesses and tapes use directly."""
        nest, array, loc = self._nest, definition.result, definition.loc
        stored = definition.results[0] = Value(array.type, array.name, definition)
        nest.adopt({array: stored})
        builder = nest.builder(self._after[definition], loc)
        if definition.op is ops.alloc_array:
            rows, columns = definition.operands
            height = nest.builder(self._before[definition], loc).index_op(ops.add, rows, PADDING)
            definition.operands = [columns, height]
        else:
            columns, height = builder.shape(stored)
            rows = builder.index_op(ops.sub, height, PADDING)
        view = builder.emit(ops.view, stored, ZERO, ZERO, rows, columns, ZERO, ONE, ONE, ZERO)
        view.results, array.definition = [array], view
        for user in self._users[array]:
            if "field" in user.attrs:
                user.operands[-1] = stored
            elif user.op in ops.ACCESSES:
                _redirect(user, stored)
        self.uses.pop(array, None)

    # Packing

    def pack_the_rest(self) -> None:
        effects: dict[For, tuple[Effects, set[Value]]] = {}
        for array, uses in self.uses.items():
            nests: dict[For, list[_Use]] = defaultdict(list)
            for use in (use for use in uses if len(use.path) > 1 and not use.access.may_fail):
                for loop in use.path[: use.path.index(use.down) + 1] if use.down else ():
                    if loop not in effects:
                        effects[loop] = Effects.of(self._nest, loop.body), defined_in(loop)
                    if self._can_pack(array, *effects[loop]):
                        nests[loop].append(use)
                        break
            for loop, inside in nests.items():
                if self._is_worth_packing(loop, max(inside, key=lambda u: len(u.path)), inside):
                    self._remark(inside[0].access.loc, "packed by columns")
                    self._pack(array, loop, [use.access for use in inside])

    def _can_pack(self, array: Value, effects: Effects, own: set[Value]) -> bool:
        kinds = effects.kinds[self._nest.region(array)]
        if (
            array in own
            or isinstance(array, Const)
            or effects.is_opaque
            or self._nest.may_be_unset([array])
        ):
            return False
        is_seen = effects.fails and self._nest.is_visible(self._nest.region(array))
        return kinds == {Kind.READ} or (kinds == {Kind.ADD} and not is_seen)

    def _is_worth_packing(self, loop: For, use: _Use, inside: list[_Use]) -> bool:
        array, reaches = use.access.operands[0], partial(self._example.reaches, use.path[:1])
        within = use.path[use.path.index(loop) :]
        if not is_repeated(use.access, len(within)) or not self._is_hot(use):
            return False

        def spare(estimates: Estimates) -> Value:
            alike = sum(other.path == use.path for other in inside)
            visits = estimates.times(*map(estimates.trips, within), alike / FEWEST_READS)
            return estimates.minus(visits, estimates.elements(array))

        return reaches(spare, 0.0) and not reaches(lambda e: e.elements(array), LARGEST_PACKED)

    def _pack(self, array: Value, loop: For, accesses: Body) -> None:
        nest, adds = self._nest, accesses[0].op is ops.accumulate
        builder = nest.builder(self._before[loop], loop.loc)
        rows, columns = builder.shape(array)
        shape = columns, builder.index_op(ops.add, rows, PADDING)
        packed = builder.new_array(
            array.type.element, shape, **{"shadow" if adds else "uninit": True}
        )
        down, along = For.over(rows, loop.loc), For.over(columns, loop.loc, scalar=True)
        down.body.append(along)
        inside = nest.builder(along.body, loop.loc)
        if adds:
            term = inside.read(packed, along.index, down.index)
            inside.write(array, down.index, along.index, term, op=ops.accumulate)
        else:
            inside.write(
                packed, along.index, down.index, inside.read(array, down.index, along.index)
            )
        (self._after if adds else self._before)[loop].append(down)
        self._before[loop][:0] = nest.drop_variables([loop])
        for access in accesses:
            _redirect(access, packed)

    def finish(self) -> None:
        before, after = self._before, self._after

        def expand(body: Body) -> Body:
            return [new for i in body for new in (*before.pop(i, ()), i, *after.pop(i, ()))]

        if before or after:
            self._nest.each_body(expand)
        self._example.finish()


def _redirect(access: Instruction, transposed: Value) -> None:
    access.operands[:3] = transposed, access.operands[2], access.operands[1]
