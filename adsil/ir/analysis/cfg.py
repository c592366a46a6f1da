"""Block order, predecessors and dominators."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from adsil.ir.module import Block, Edge, Function


def reverse_postorder(function: Function) -> list[Block]:
    """The reachable blocks, each before its successors except along back edges."""
    order, seen = [], {function.entry}
    stack = [(function.entry, function.entry.successors())]
    while stack:
        block, pending = stack[-1]
        if not pending:
            order.append(block)
            stack.pop()
        elif (successor := pending.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, successor.successors()))
    return order[::-1]


class ControlFlow:
    """The graph of a function's reachable blocks."""

    def __init__(self, function: Function) -> None:
        self.order = reverse_postorder(function)
        self.incoming: dict[Block, list[tuple[Block, Edge]]] = {b: [] for b in self.order}
        for block in self.order:
            for edge in block.instructions[-1].edges:
                self.incoming[edge.block].append((block, edge))

    @cached_property
    def idom(self) -> dict[Block, Block]:
        """Each block's immediate dominator; the entry is its own."""
        number = {block: n for n, block in enumerate(self.order)}
        # Latest first: a join of many branches then climbs the tree once, not once for each.
        sources = [[number[p] for p, _ in reversed(self.incoming[b])] for b in self.order]
        parent = [0] + [-1] * (len(self.order) - 1)
        changed = True
        while changed:
            changed = False
            for n in range(1, len(parent)):
                common, *others = (p for p in sources[n] if parent[p] >= 0)
                for other in others:
                    while common != other:
                        if common > other:
                            common = parent[common]
                        else:
                            other = parent[other]
                if parent[n] != common:
                    parent[n], changed = common, True
        return {block: self.order[p] for block, p in zip(self.order, parent, strict=True)}

    @cached_property
    def children(self) -> dict[Block, list[Block]]:
        """The dominator tree."""
        children: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order[1:]:
            children[self.idom[block]].append(block)
        return children

    def walk(self) -> Iterator[tuple[Block, bool]]:
        """The dominator tree, depth first: each block with True on entry and False on leaving."""
        stack = [(self.order[0], True)]
        while stack:
            block, entering = stack.pop()
            yield block, entering
            if entering:
                stack.append((block, False))
                stack += [(child, True) for child in reversed(self.children[block])]

    @cached_property
    def _times(self) -> dict[tuple[Block, bool], int]:
        return {event: time for time, event in enumerate(self.walk())}

    def dominates(self, a: Block, b: Block) -> bool:
        times = self._times
        return times[a, True] <= times[b, True] < times[a, False]

    @cached_property
    def _frontiers(self) -> dict[Block, dict[Block, None]]:
        frontiers: dict[Block, dict[Block, None]] = {block: {} for block in self.order}
        for block, incoming in self.incoming.items():
            for runner, _ in incoming if len(incoming) > 1 else ():
                while runner is not self.idom[block] and block not in frontiers[runner]:
                    frontiers[runner][block] = None
                    runner = self.idom[runner]
        return frontiers

    def joins(self, blocks: Iterable[Block]) -> list[Block]:
        """The iterated dominance frontier: where definitions in `blocks` meet others."""
        found: dict[Block, None] = {}
        pending = list(blocks)
        while pending:
            for join in self._frontiers[pending.pop()]:
                if join not in found:
                    found[join] = None
                    pending.append(join)
        return list(found)
