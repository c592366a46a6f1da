"""Divergent regions: from a branch on which lanes differ to where they reconverge.

A region starts at one block's terminator, is entered nowhere else, and ends at one block. Paths
that end in `raise` need not meet the others. The function must be normalised.
"""

from __future__ import annotations

from copy import copy
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.module import Block, Function


class Region(NamedTuple):
    """A single-entry region in which control flow diverges."""

    start: Block
    blocks: list[Block]  # those strictly between, in the order of `Loops`
    end: Block | None  # None if no path gets out
    has_loop: bool


class DivergentRegions:
    """The outermost regions of one function, which only ever grow."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.loops = Loops(function)
        self.starting: dict[Block, Region] = {}
        self.inside: set[Block] = set()
        self._rank: dict[Block, int] = {}
        self._after: dict[Block, Block] = {}  # immediate postdominators
        self._find_postdominators()

    def emptied(self) -> DivergentRegions:
        """Those of the same function, before any is added."""
        fresh = copy(self)
        fresh.starting, fresh.inside = {}, set()
        return fresh

    def add(self, region: Region) -> None:
        for block in region.blocks:
            self.starting.pop(block, None)
        self.starting[region.start] = region
        self.inside.update(region.blocks)

    def covers(self, block: Block) -> bool:
        """Whether the block's terminator is in a region."""
        return block in self.inside or block in self.starting

    def everything(self) -> Region:
        """From the end of the entry block to the start of the block that returns."""
        return self._between(self.function.entry, next(reversed(self._rank), None))

    def around(self, block: Block) -> Region:
        """The smallest region that holds the block's terminator."""
        flow, start, end = self.loops.flow, block, self._after.get(block)
        while True:
            if start in self._after and start not in self.inside:
                end = self._meet(self._after[start], end or self._after[start])
                region = self._between(start, end)
                within = {start, *region.blocks}
                entered = (s for b in region.blocks for s, _ in flow.incoming[b])
                is_single = len(within) > len(region.blocks) and within.issuperset(entered)
                if is_single and block in within:
                    return region
            if start is self.function.entry:
                return self.everything()
            start = flow.idom[start]

    def _between(self, start: Block, end: Block | None) -> Region:
        found: set[Block] = set()
        pending = [start]
        while pending:
            fresh = [b for b in pending.pop().successors() if b is not end and b not in found]
            found.update(fresh)
            pending += fresh
        has_loop = any(self.loops.loop_of[block].header is block for block in found)
        return Region(start, sorted(found, key=self.loops.position.__getitem__), end, has_loop)

    def _meet(self, a: Block, b: Block) -> Block:
        rank, after = self._rank, self._after
        while a is not b:
            if rank[a] < rank[b]:
                a = after[a]
            else:
                b = after[b]
        return a

    def _find_postdominators(self) -> None:
        incoming = self.loops.flow.incoming
        returning = [block for block in incoming if block.terminator.op is ops.return_]
        stack, seen = [(block, iter(incoming[block])) for block in returning], set(returning)
        while stack:
            source, _ = next(stack[-1][1], (None, None))
            if source is None:
                self._rank[stack.pop()[0]] = len(self._rank)
            elif source not in seen:
                seen.add(source)
                stack.append((source, iter(incoming[source])))
        after, changed = self._after, True
        after.update(zip(returning, returning, strict=True))
        while changed:
            changed = False
            for block in list(reversed(self._rank))[1:]:
                first, *others = (b for b in block.successors() if b in after)
                common = self._meet(first, others[0]) if others else first
                changed |= after.get(block) is not common
                after[block] = common
