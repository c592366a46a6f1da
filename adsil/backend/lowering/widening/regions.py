"""A loop's blocks as nested regions, and divergence analysis on those."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.analysis.reach import closure
from adsil.ir.module import Block, Edge, Instruction, Value

_DEEPEST = 32
_EFFECTS = (*ops.ACCESSES, ops.check, ops.alloc_array, ops.grow, ops.shrink)


class Unsupported(Exception):
    """The loop has a shape that the `widen` pass does not leave, so it stays scalar."""


class Region(NamedTuple):
    """What runs in order, and the jump that ends it."""

    steps: list[Instruction | Jump | Branch | Cycle]
    last: Block
    leaving: Edge


class Jump(NamedTuple):
    """To a block that nothing else reaches."""

    edge: Edge


class Branch(NamedTuple):
    """Two regions that meet again."""

    condition: Value
    arms: tuple[Region, Region]
    join: Block


class Cycle(NamedTuple):
    """A loop whose header holds only its `test`."""

    loop: Loop
    test: Instruction
    body: Region


def cycle_of(loops: Loops, loop: Loop, depth: int = 0) -> Cycle:
    header = loop.header
    *tests, branch = (i for i in header.instructions if not i.op.is_debug)
    is_plain = len(tests) == len(loop.entries) == len(loop.latches) == len(loop.exits) == 1
    if not is_plain or branch.operands != tests[0].results or tests[0].op is not ops.cmp:
        raise Unsupported
    if branch.edges[1] is not loop.exits[0][1] or any(p.type.is_memory for p in header.params):
        raise Unsupported
    body = _region(loops, header, branch.edges[0], depth + 1)
    if body.leaving is not loop.latches[0][1]:
        raise Unsupported
    return Cycle(loop, tests[0], body)


def _region(loops: Loops, block: Block, edge: Edge, depth: int) -> Region:
    """From an edge to the first block that is also reached in another way."""
    steps: list[Instruction | Jump | Branch | Cycle] = []
    joined = None
    while depth < _DEEPEST:
        target, loop = edge.block, loops.loop_of[edge.block]
        if loop.header is target and not loops.contains(loop, block):
            steps.append(cycle_of(loops, loop, depth))
            block, edge = loop.exits[0]
            continue
        if target is not joined:
            if len(loops.flow.incoming[target]) > 1:
                return Region(steps, block, edge)
            steps.append(Jump(edge))
        block = target
        *body, jump = (i for i in block.instructions if not i.op.is_debug)
        if not jump.edges or any(p.type.is_memory for p in block.params):
            break
        if not all(i.op in _EFFECTS or (i.op.is_pure and not i.op.is_view) for i in body):
            break
        steps += body
        edge = jump.edges[0]
        if jump.op is ops.cond_br:
            first, second = (_region(loops, block, way, depth + 1) for way in jump.edges)
            edge, joined = first.leaving, first.leaving.block
            is_join = len(loops.flow.incoming[joined]) == 2
            if second.leaving.block is not joined or not is_join:
                break
            steps.append(Branch(jump.operands[0], (first, second), joined))
    raise Unsupported


def instructions(region: Region) -> Iterator[Instruction]:
    """Those at any depth."""
    for step in region.steps:
        if isinstance(step, Instruction):
            yield step
        elif isinstance(step, Branch):
            for arm in step.arms:
                yield from instructions(arm)
        elif isinstance(step, Cycle):
            yield step.test
            yield from instructions(step.body)


def divergent(cycle: Cycle, loops: Loops) -> set[Value]:
    """The values that may differ between iterations that run together, and private arrays."""
    flows: dict[Value, list[Value]] = {}

    def flow(sources: list[Value], targets: list[Value]) -> None:
        for source in sources:
            flows.setdefault(source, []).extend(targets)

    def follow(edge: Edge) -> None:
        for arg, param in zip(edge.args, edge.block.params, strict=True):
            flow([arg], [param])

    def visit(region: Region) -> None:
        for step in region.steps:
            if isinstance(step, Instruction):
                if step.op is not ops.len_:
                    flow(step.operands, step.results)
                if step.op in (ops.alloc_array, ops.grow):
                    pending.append(step.result)
            elif isinstance(step, Jump):
                follow(step.edge)
            elif isinstance(step, Branch):
                flow([step.condition], step.join.params)
                for arm in step.arms:
                    visit(arm)
            else:
                follow(step.loop.entries[0][1])
                flow(step.test.operands, step.test.results)
                # Lanes that leave at different times each keep what they had then.
                flow(step.test.results, _used_after(cycle, step, loops))
                visit(step.body)
        follow(region.leaving)

    pending = list(cycle.loop.header.params)
    visit(cycle.body)
    return closure(pending, flows)


def _used_after(outer: Cycle, inner: Cycle, loops: Loops) -> list[Value]:
    used = set(inner.loop.exits[0][1].args)
    for block in loops.blocks(outer.loop):
        if not loops.contains(inner.loop, block):
            used.update(v for i in block.instructions if not i.op.is_debug for v in i.uses())
    if inner.test.result in used:
        raise Unsupported
    return [param for param in inner.loop.header.params if param in used]
