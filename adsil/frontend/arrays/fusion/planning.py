"""Fusion planning: the arrays that get no memory, since each element is computed at its use.

An array is fused only if that cannot change its value, and repeats no work that is dear. So its
readers are all in the loop that defines it, and nothing that it reads is written on the way.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.arrays.fusion.emitter import Map
from adsil.frontend.arrays.fusion.kernels import Access
from adsil.frontend.arrays.fusion.live_intervals import LiveIntervals, viewed
from adsil.frontend.arrays.fusion.writes import written_by
from adsil.ir import ops
from adsil.ir.analysis.affine import AffineForms
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import Instruction, Value
from adsil.ir.types import TAPE

MAX_DEPTH = 32  # of a fused expression, which is written out by recursion
MAX_SITES = 3
CHEAP = 4  # an element this cheap is computed at each of a few sites
TRIVIAL = 1  # and one this cheap as often as a broadcast reads it


class Site(NamedTuple):
    """Where an array is read. Reads at equal sites are of one element, so they share its value."""

    place: int  # of the kernel whose loops do the reading
    path: tuple[Hashable, ...]  # how that kernel's index becomes the array's
    repeated: bool


class Fusion:
    """`fused` holds the result. With `keep_named`, a debugger sees the program as written."""

    def __init__(self, intervals: LiveIntervals, keep_named: bool) -> None:
        self._instructions, self._blocks = intervals.instructions, intervals.blocks
        self._loop_of = intervals.loops.loop_of
        self._keep_named = keep_named
        self._forms = AffineForms(selects=True)
        self._costs: dict[Value, int] = {}
        self._sites: dict[Value, set[Site]] = {}
        self._depths: dict[Value, int] = {}
        self._runs = self._number_runs() if keep_named else []
        self.writes = intervals.writes
        self.in_memory: set[Value] = set()  # what something other than a kernel's read uses
        self.fused: dict[Value, Instruction] = {}
        self._add_up_costs()
        for place in reversed(range(len(self._instructions))):
            self._visit(place, self._instructions[place])
        for instruction in self._instructions:
            if instruction.op is kernels.sweep:
                self._keep_apart(instruction)

    def _number_runs(self) -> list[int]:
        """For each instruction, a number for the unbroken run of one line that it is in."""
        runs, count, last = [], 0, None
        for instruction in self._instructions:
            line = (instruction.loc.line, instruction.loc.scope.frame)
            count += line != last
            last = line
            runs.append(count)
        return runs

    def _add_up_costs(self) -> None:
        for instruction in self._instructions:
            if instruction.op is kernels.map_:
                arrays = {value for value in instruction.operands if value.type.is_array}
                reads = sum(max(self._costs.get(viewed(array), 1), 1) for array in arrays)
                cost = instruction.attrs["kernel"].cost + reads
                self._costs[instruction.result] = min(cost, kernels.LOOP_COST)
            # A back edge comes before the definition in the reverse walk, so note edges now.
            for edge in instruction.edges:
                self.in_memory.update(viewed(arg) for arg in edge.args if arg.type.is_array)

    def _visit(self, place: int, instruction: Instruction) -> None:
        op = instruction.op
        if op is kernels.map_ or op is kernels.sweep:
            sites, depth = {Site(place, (), False)}, 0
            if op is kernels.map_ and self._can_fuse(place, instruction):
                array = instruction.result
                self.fused[array] = instruction
                sites, depth = self._sites.get(array, set()), self._depths.get(array, 0)
            uses = zip(instruction.operands, instruction.attrs["kernel"].access, strict=False)
            for value, access in uses:
                if value.type.is_array and sites:
                    self._note_use(value, access, place, sites, depth + 1)
        elif op is not ops.view and (self._keep_named or not op.is_debug):
            self.in_memory.update(viewed(v) for v in instruction.operands if v.type.is_array)

    def _note_use(
        self, array: Value, access: Access, user: int, sites: set[Site], depth: int
    ) -> None:
        base = viewed(array)
        if access not in (Access.ALIGNED, Access.ONCE, Access.REPEATED):
            self.in_memory.add(base)
        elif base in self._costs:
            path: tuple[Hashable, ...] = () if access is Access.ALIGNED else ((user, array),)
            repeated = access is Access.REPEATED
            for view in views_to_base(array):
                path += (self._describe(view),)
                repeated = repeated or _may_repeat(view)
            found = (Site(s.place, s.path + path, s.repeated or repeated) for s in sites)
            self._sites.setdefault(base, set()).update(found)
            self._depths[base] = max(self._depths.get(base, 0), depth)

    def _can_fuse(self, place: int, instruction: Instruction) -> bool:
        array = instruction.result
        kernel: Map = instruction.attrs["kernel"]
        if any(value.type is TAPE for value in instruction.operands):
            return False
        if array in self.in_memory or self._depths.get(array, 0) > MAX_DEPTH:
            return False
        sites, cost = self._sites.get(array, set()), self._costs[array]
        if kernel.may_fail and not self._fails_alike(place, sites):
            return False
        if (kernel.literal and sites) or len(sites) > (1 if cost > CHEAP else MAX_SITES):
            return False
        loop = self._loop_of[self._blocks[place]]
        inputs = [value for value in instruction.operands if value.type.is_array]
        return not any(
            (site.repeated and cost > TRIVIAL)
            or self._loop_of[self._blocks[site.place]] is not loop
            or (self._keep_named and self._runs[site.place] != self._runs[place])
            or any(self.writes.is_written_between(v, place, site.place) for v in inputs)
            for site in sites
        )

    def _fails_alike(self, place: int, sites: set[Site]) -> bool:
        """Whether every element is still computed, before anything is written."""
        if len(sites) != 1:
            return False
        (site,) = sites
        if site.path or self._blocks[site.place] is not self._blocks[place]:
            return False
        on_the_way = self._instructions[place : site.place + 1][: MAX_DEPTH + 1]
        return len(on_the_way) <= MAX_DEPTH and not any(
            i.op.writes or i.op.opaque or (i.op is kernels.sweep and written_by(i))
            for i in on_the_way
        )

    def _keep_apart(self, sweep: Instruction) -> None:
        """Give memory to what a sweep reads, where its own writes could get there first."""
        for target, how in written_by(sweep):
            for source, access in zip(sweep.operands, sweep.attrs["kernel"].access, strict=True):
                aligned = how is Access.WRITTEN and access is Access.ALIGNED
                if source.type.is_array and viewed(source) in self.fused:  # noqa: SIM102
                    if self._meets(source, target, aligned, set()):
                        del self.fused[viewed(source)]

    def _meets(
        self, source: Value, target: Value, aligned: bool, seen: set[tuple[Value, bool]]
    ) -> bool:
        """Whether computing `source` may read an element of `target` other than its own."""
        if (source, aligned) in seen:
            return False
        seen.add((source, aligned))
        instruction = self.fused.get(viewed(source))
        if instruction is None:
            if self.writes.region(source) != self.writes.region(target):
                return False
            return not ((aligned and self._coincide(source, target)) or self._apart(source, target))
        aligned = aligned and source is instruction.result
        uses = zip(instruction.operands, instruction.attrs["kernel"].access, strict=False)
        return any(
            self._meets(value, target, aligned and access is Access.ALIGNED, seen)
            for value, access in uses
            if value.type.is_array
        )

    def _describe(self, view: Instruction) -> Hashable:
        return tuple(map(self._forms.of, view.operands[1:]))

    def _coincide(self, a: Value, b: Value) -> bool:
        paths = ([self._describe(view) for view in views_to_base(v)] for v in (a, b))
        return viewed(a) is viewed(b) and next(paths) == next(paths)

    def _apart(self, a: Value, b: Value) -> bool:
        """Whether two views are different rows of one array, say."""
        first, second = views_to_base(a), views_to_base(b)
        if len(first) != 1 or len(second) != 1 or viewed(a) is not viewed(b):
            return False
        p, q = ops.view_parts(first[0].operands), ops.view_parts(second[0].operands)
        return any(
            all(step[axis] is ZERO for step in (*p.steps, *q.steps))
            and self._forms.of(p.origin[axis]).minus(self._forms.of(q.origin[axis])).number
            for axis in range(len(p.origin))
        )


def views_to_base(array: Value) -> list[Instruction]:
    """The `view` instructions between an array and what it is a view of, outermost first."""
    views = []
    while array.definition is not None and array.definition.op is ops.view:
        views.append(array.definition)
        array = array.definition.operands[0]
    return views


def _may_repeat(view: Instruction) -> bool:
    """Whether two of a view's elements may be one: it is a broadcast or a sliding window."""
    parts = ops.view_parts(view.operands)
    steps = [step for size, step in zip(parts.shape, parts.steps, strict=True) if size is not ONE]
    # A step that is known only at run time is seldom zero.
    if any(all(stride is ZERO for stride in step) for step in steps):
        return True
    return any(sum(s is not ZERO for s in column) > 1 for column in zip(*steps, strict=True))
