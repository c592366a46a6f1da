"""Natural loops, their nesting, and the trip counts of those that count.

A cycle with several entries is no natural loop and is not found; `adsil.ir.build.normalise` can
give it one entry.
"""

from __future__ import annotations

from dataclasses import field
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.module import Block, Const, Edge, Function, Value, const
from adsil.ir.types import I64
from adsil.structs import dataclass


@dataclass(eq=False)
class Loop:
    """A loop, or the whole function as the root of the nest."""

    header: Block
    parent: Loop | None = None
    children: list[Loop] = field(default_factory=list)
    depth: int = 0
    start: int = 0  # its blocks, inner loops' included, are `Loops.order[start:stop]`
    stop: int = 0
    entries: list[tuple[Block, Edge]] = field(default_factory=list)
    latches: list[tuple[Block, Edge]] = field(default_factory=list)
    exits: list[tuple[Block, Edge]] = field(default_factory=list)  # but for those that raise

    def is_marked(self, flag: str) -> bool:
        """Whether a loop pass has left this mark on its way back."""
        return bool(self.latches) and all(flag in b.terminator.attrs for b, _ in self.latches)


class Induction(NamedTuple):
    """A header parameter that is `start + k * step` in iteration k."""

    start: Value
    step: Value


class Counter(NamedTuple):
    """The loop is left, at its header only, as soon as `param predicate limit` is false."""

    param: Value
    start: Value
    step: int
    predicate: str
    limit: Value

    def most_trips(self) -> float:
        """Infinite unless both ends are literals."""
        start, limit = self.start, self.limit
        if not (isinstance(start, Const) and isinstance(limit, Const)):
            return float("inf")
        return float(max(0, ((limit.value or 0) - (start.value or 0)) // self.step) + 1)


class Loops:
    """The loop nest. `order` is a reverse postorder in which each loop's blocks lie together."""

    def __init__(self, function: Function, flow: ControlFlow | None = None) -> None:
        self.flow = flow or ControlFlow(function)
        self.root = Loop(function.entry)
        self.loop_of: dict[Block, Loop] = {}  # the innermost
        self._find_loops()
        self.order: list[Block] = []
        self.loops: list[Loop] = []  # outer before inner, without the root
        self._lay_out()
        self.position = {block: n for n, block in enumerate(self.order)}
        self.block_of: dict[Value, Block] = {
            result: block
            for block in self.order
            for i in block.instructions
            for result in i.results
        }
        self.block_of.update({param: block for block in self.order for param in block.params})
        for loop in self.root.children:
            for block in self.blocks(loop):
                self._note_exits(block)

    def contains(self, loop: Loop, block: Block) -> bool:
        return loop.start <= self.position[block] < loop.stop

    def blocks(self, loop: Loop) -> list[Block]:
        return self.order[loop.start : loop.stop]

    def is_invariant(self, value: Value, loop: Loop) -> bool:
        """Whether the value is a literal or is defined outside the loop."""
        return isinstance(value, Const) or not self.contains(loop, self.block_of[value])

    def inductions(self, loop: Loop) -> dict[Value, Induction]:
        """The integer parameters of the header that change by a fixed step."""
        if len(loop.entries) != 1 or len(loop.latches) != 1:
            return {}
        found = {}
        firsts, nexts = loop.entries[0][1].args, loop.latches[0][1].args
        for param, first, following in zip(loop.header.params, firsts, nexts, strict=True):
            update = _uncopied(following).definition
            if param.type is not I64 or update is None or update.op not in (ops.add, ops.sub):
                continue
            a, b = map(_uncopied, update.operands)
            if update.op is ops.add and b is param:
                a, b = b, a
            if a is not param or not self.is_invariant(b, loop):
                continue
            if update.op is ops.add:
                found[param] = Induction(first, b)
            elif isinstance(b, Const) and b.value is not None:
                found[param] = Induction(first, const(-b.value))
        return found

    def counter(self, loop: Loop) -> Counter | None:
        """How the loop counts, if its trip count is known on entry."""
        branch = loop.header.terminator
        if len(loop.exits) != 1 or loop.exits[0][0] is not loop.header:
            return None
        test = branch.operands[0].definition
        if test is None or test.op is not ops.cmp or test.attrs["predicate"] not in ops.SWAPPED:
            return None
        predicate = test.attrs["predicate"]
        if loop.exits[0][1] is branch.edges[0]:
            predicate = ops.NEGATED[predicate]
        inductions = self.inductions(loop)
        index, limit = map(_uncopied, test.operands)
        if index not in inductions:
            index, limit, predicate = limit, index, ops.SWAPPED[predicate]
        if index not in inductions or not self.is_invariant(limit, loop):
            return None
        start, step = inductions[index]
        if not isinstance(step, Const) or not step.value:
            return None
        if (step.value > 0) != (predicate in ("lt", "le")):
            return None
        return Counter(index, start, step.value, predicate, limit)

    def _find_loops(self) -> None:
        flow = self.flow
        seen, targets = set(), set()  # of jumps back
        for block in flow.order:
            seen.add(block)
            for edge in block.instructions[-1].edges:
                if edge.block in seen:
                    targets.add(edge.block)
        for header in filter(targets.__contains__, reversed(flow.order)):  # inner loops first
            loop = Loop(header)
            for source, edge in flow.incoming[header]:
                is_latch = flow.dominates(header, source)
                (loop.latches if is_latch else loop.entries).append((source, edge))
            if not loop.latches:
                continue
            self.loop_of[header] = loop
            pending = [source for source, _ in loop.latches]
            while pending:
                block = pending.pop()
                inner = self.loop_of.get(block)
                if inner is None:
                    self.loop_of[block] = loop
                    pending += [source for source, _ in flow.incoming[block]]
                    continue
                while inner.parent is not None:
                    inner = inner.parent
                if inner is not loop:
                    inner.parent = loop
                    pending += [source for source, _ in inner.entries]

    def _lay_out(self) -> None:
        members: dict[Loop, list[Block | Loop]] = {self.root: []}
        for block in self.flow.order:
            loop = self.loop_of.setdefault(block, self.root)
            if loop not in members:
                members[loop] = []
                loop.parent = loop.parent or self.root
                loop.depth = loop.parent.depth + 1
                loop.parent.children.append(loop)
                members[loop.parent].append(loop)
            members[loop].append(block)
        stack = [(self.root, iter(members[self.root]))]
        while stack:
            member = next(stack[-1][1], None)
            if member is None:
                stack.pop()[0].stop = len(self.order)
            elif isinstance(member, Loop):
                member.start = len(self.order)
                self.loops.append(member)
                stack.append((member, iter(members[member])))
            else:
                self.order.append(member)

    def _note_exits(self, block: Block) -> None:
        for edge in block.terminator.edges:
            if edge.block.terminator.op is ops.raise_:
                continue
            loop = self.loop_of[block]
            while loop.parent is not None and not self.contains(loop, edge.block):
                loop.exits.append((block, edge))
                loop = loop.parent


def _uncopied(value: Value) -> Value:
    while value.definition is not None and value.definition.op is ops.copy:
        value = value.definition.operands[0]
    return value
