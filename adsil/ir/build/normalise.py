"""Canonicalisation of the control-flow graph, to the shape that loop transformations assume."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Edge, Function, Value, const, unset
from adsil.ir.types import I64

Incoming = Sequence[tuple[Block, Edge]]


def normalise(function: Function) -> None:
    """Afterwards every block is reachable, and at most one returns. Every cycle is a natural loop
    with one entering edge and one back edge. The targets of a `cond_br` have no other predecessor
    and no parameters.
    """
    flow = ControlFlow(function)
    function.blocks = [block for block in function.blocks if block in flow.incoming]
    if not _is_reducible(flow):
        _make_reducible(function)
        flow = ControlFlow(function)
    for header, incoming in flow.incoming.items():
        latches = [pair for pair in incoming if flow.dominates(header, pair[0])]
        if latches:
            entries = [pair for pair in incoming if not flow.dominates(header, pair[0])]
            for edges in (entries, latches):
                if len(edges) > 1:
                    _funnel(function, edges)
    _merge_returns(function)
    flow = ControlFlow(function)
    for block, incoming in flow.incoming.items():
        for source, edge in incoming if len(incoming) > 1 or block.params else ():
            if len(source.terminator.edges) > 1:
                split_edge(function, source, edge)


def split_edge(function: Function, source: Block, edge: Edge) -> Block:
    """Route an edge through a new block, which takes over its arguments."""
    middle = function.add_block("edge")
    Builder(function, middle, source.terminator.loc).br(edge.block, edge.args)
    edge.block, edge.args = middle, []
    return middle


def _funnel(function: Function, edges: Incoming) -> None:
    """Route edges that have one target through one new block."""
    source, first = edges[0]
    target = first.block
    middle = function.add_block("funnel", [param.type for param in target.params])
    Builder(function, middle, source.terminator.loc).br(target, middle.params)
    for _, edge in edges:
        edge.block = middle


def _merge_returns(function: Function) -> None:
    returning = [block for block in function.blocks if block.terminator.op is ops.return_]
    if len(returning) < 2:
        return
    end = function.add_block("end", function.result_types)
    Builder(function, end, returning[-1].terminator.loc).return_(end.params)
    for block in returning:
        old = block.instructions.pop()
        Builder(function, block, old.loc).br(end, old.operands)


def _is_reducible(flow: ControlFlow) -> bool:
    number = {block: n for n, block in enumerate(flow.order)}
    return all(
        number[source] < number[block] or flow.dominates(block, source)
        for block, incoming in flow.incoming.items()
        for source, _ in incoming
    )


def _make_reducible(function: Function) -> None:
    """Give each cycle that has several entries one header, which jumps to the entry meant."""
    flow = ControlFlow(function)
    pending = [flow.order]
    while pending:
        for cycle in _cycles(pending.pop(), flow):
            inside = set(cycle)
            entries = [b for b in cycle if any(s not in inside for s, _ in flow.incoming[b])]
            if len(entries) > 1:
                _dispatch(function, entries, flow)
            pending.append([block for block in cycle if block not in entries])


def _cycles(blocks: list[Block], flow: ControlFlow) -> Iterator[list[Block]]:
    """The strongly connected sets of several blocks, by Kosaraju's two searches."""
    unseen, finished = set(blocks), []
    for start in blocks:
        stack = [(start, start.successors())] if start in unseen else []
        unseen.discard(start)
        while stack:
            if not stack[-1][1]:
                finished.append(stack.pop()[0])
            elif (successor := stack[-1][1].pop()) in unseen:
                unseen.remove(successor)
                stack.append((successor, successor.successors()))
    unseen = set(blocks)
    for start in reversed(finished):
        cycle = [start] if start in unseen else []
        unseen.discard(start)
        for block in cycle:
            for source, _ in flow.incoming[block]:
                if source in unseen:
                    unseen.remove(source)
                    cycle.append(source)
        if len(cycle) > 1:
            yield cycle


def _dispatch(function: Function, entries: list[Block], flow: ControlFlow) -> None:
    # No block of the cycle dominates an entry, so no use loses sight of its definition.
    types = [param.type for entry in entries for param in entry.params]
    header = function.add_block("dispatch", [I64, *types])
    builder = Builder(function, header, entries[0].instructions[0].loc)
    choice, *carried = header.params
    start = 0
    for number, entry in enumerate(entries):
        stop = start + len(entry.params)
        for _, edge in flow.incoming[entry]:
            args: list[Value] = [unset(type) for type in types]
            args[start:stop] = edge.args
            edge.block, edge.args = header, [const(number), *args]
        if entry is entries[-1]:
            builder.br(entry, carried[start:stop])
        else:
            rest = function.add_block("dispatch")
            taken = Edge(entry, carried[start:stop])
            builder.cond_br(builder.cmp("eq", choice, number), taken, Edge(rest))
            builder.block = rest
        start = stop
