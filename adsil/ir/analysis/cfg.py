"""Block order, predecessors and dominators."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

from adsil.ir.module import Block, Edge, Function


def reverse_postorder(function: Function) -> list[Block]:
    """The reachable blocks, each before its successors except along back edges."""
    order, seen = [], {function.entry}
    stack = [(function.entry, reversed(function.entry.terminator.edges))]
    while stack:
        for edge in stack[-1][1]:
            if (block := edge.block) not in seen:
                seen.add(block)
                stack.append((block, reversed(block.instructions[-1].edges)))
                break
        else:
            order.append(stack.pop()[0])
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
        parent = [0] + [-1] * (len(self.order) - 1)
        joins = []
        for n, incoming in islice(enumerate(self.incoming.values()), 1, None):
            if len(incoming) == 1:
                parent[n] = number[incoming[0][0]]
            else:
                # Latest first: a join of many branches then climbs the tree only once.
                joins.append((n, [number[source] for source, _ in reversed(incoming)]))
        changed, is_first = True, True
        while changed:
            changed = False
            for n, sources in joins:
                common, *others = [p for p in sources if p < n] if is_first else sources
                for other in others:
                    while common != other:
                        if common > other:
                            common = parent[common]
                        else:
                            other = parent[other]
                if parent[n] != common:
                    parent[n], changed = common, True
            is_first = False
        return dict(zip(self.order, map(self.order.__getitem__, parent), strict=True))

    @cached_property
    def children(self) -> dict[Block, list[Block]]:
        """The dominator tree."""
        children: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order[1:]:
            children[self.idom[block]].append(block)
        return children

    def walk(self) -> Iterator[tuple[Block, bool]]:
        """The dominator tree, depth first: each block with True on entry and False on leaving."""
        stack, children = [(self.order[0], True)], self.children
        while stack:
            block, entering = event = stack.pop()
            yield event
            if entering:
                stack.append((block, False))
                for child in reversed(children[block]):
                    stack.append((child, True))

    @cached_property
    def _spans(self) -> dict[Block, range]:
        """The numbers of the blocks that each dominates, in a preorder of the tree."""
        order, idom = self.order, self.idom
        sizes = dict.fromkeys(order, 1)
        for block in order[:0:-1]:
            sizes[idom[block]] += sizes[block]
        spans, free = {order[0]: range(len(order))}, {order[0]: 1}
        for block in order[1:]:
            start = free[idom[block]]
            free[idom[block]] = stop = start + sizes[block]
            spans[block], free[block] = range(start, stop), start + 1
        return spans

    def dominates(self, a: Block, b: Block) -> bool:
        spans = self._spans
        return spans[b].start in spans[a]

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
