"""Breakpoint locations of the pullback, marked in the program as written.

A stop ends each unbroken run of one line's instructions in one frame, so that it comes first in
reverse. A call does not break its line's run. A `return` line counts as not yet run, so its stop
goes at its start. The arguments of a jump count as used after the stop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.analysis.stops import find_stops
from adsil.ir.build.normalise import split_edge
from adsil.ir.module import Block, Edge, Function, Instruction
from adsil.ir.source import Frame, Location

Run = tuple[Frame, str, int]


def _run(location: Location) -> Run:
    return location.scope.frame, location.file, location.line


def _marker(op: ops.Op, location: Location) -> Instruction:
    return Instruction(op, [], (), location, {})


def fix_stops(function: Function) -> None:
    """Mark the stops of both directions for good, before other code comes between the lines."""
    code = list(function.instructions())
    if any(i.op is ops.debug_stop for i in code) or not any("variable" in i.attrs for i in code):
        return
    ahead = find_stops(function, ControlFlow(function))
    mark_stops(function, may_add_blocks=True)
    for block in function.blocks:
        old, block.instructions = block.instructions, []
        for instruction in old:
            if instruction.op is ops.debug_stop:
                instruction.attrs = {"only": "reverse"}
            elif instruction in ahead:
                stop = Instruction(ops.debug_stop, [], (), instruction.loc, {"only": "forward"})
                block.instructions.append(stop)
            block.instructions.append(instruction)


def mark_stops(function: Function, may_add_blocks: bool) -> None:
    if any(instruction.op is ops.debug_stop for instruction in function.instructions()):
        return
    flow = ControlFlow(function)
    returning: dict[Run, list[Block]] = defaultdict(list)
    for block in flow.order:
        for instruction in block.instructions:
            if instruction.op is ops.debug_return:
                returning[_run(instruction.loc)].append(block)
    for block in flow.order:
        last = block.terminator
        starts = returning[_run(last.loc)]
        is_written = last.op is ops.return_ and not _is_implied(last, function)
        if is_written and not any(flow.dominates(start, block) for start in starts):
            _mark_return(block)
            starts.append(block)
    places = _effective_locations(flow)
    on_edges: list[tuple[Block, Edge, list[Instruction]]] = []
    for block in flow.order:

        def stops(before: Location, after: Location, block: Block = block) -> list[Instruction]:
            if _run(before) == _run(after):
                return []
            continuing = set(map(_run, after.stack()))
            return [
                _marker(ops.debug_stop, site)
                for site in before.stack()
                if _run(site) not in continuing
                and not any(flow.dominates(start, block) for start in returning[_run(site)])
            ]

        on_edges += [(block, *pair) for pair in _mark_block(block, stops, places)]
    for source, edge, markers in on_edges:
        if may_add_blocks:
            split_edge(function, source, edge).instructions[:0] = markers
        elif len(flow.incoming[edge.block]) == 1 and not edge.args:
            edge.block.instructions[:0] = markers


def _join_prologues(flow: ControlFlow) -> set[Instruction]:
    """Artificial code where a statement's paths meet. It bears that line but is no run of it."""
    blocks_of: dict[Run, dict[Block, None]] = defaultdict(dict)
    found = set()
    for block in flow.order:
        is_join = len(flow.incoming[block]) > 1
        for instruction in block.instructions:
            earlier = blocks_of[_run(instruction.loc)]
            if (instruction.op.is_debug and {"joined", "done"} & instruction.attrs.keys()) or (
                is_join
                and instruction.op in (ops.len_, ops.br)
                and any(flow.dominates(other, block) for other in reversed(earlier))
            ):
                found.add(instruction)
            else:
                is_join, earlier[block] = False, None
    return found


def _effective_locations(flow: ControlFlow) -> dict[Block, list[Location]]:
    """Where each instruction counts as being. A join's prologue goes with the code that follows."""
    prologues = _join_prologues(flow)
    places: dict[Block, list[Location]] = {}
    latest_first = flow.order[::-1]
    for block in sorted(latest_first, key=lambda block: block.terminator in prologues):
        last = block.terminator
        after = places.get(last.edges[0].block) if last in prologues else None
        backwards = [after[0] if after else last.loc]
        for instruction in reversed(block.instructions[:-1]):
            backwards.append(backwards[-1] if instruction in prologues else instruction.loc)
        places[block] = backwards[::-1]
    return places


def _is_implied(last: Instruction, function: Function) -> bool:
    """Whether a `return` is only where a body of several lines ends, and stands at its `def`."""
    frame = function.frame
    return last.loc[:3] == (frame.file, frame.line, frame.column) and any(
        i.loc.scope.frame is frame and i.loc.line != frame.line for i in function.instructions()
    )


def _mark_return(block: Block) -> None:
    """Stop where the returning line starts, after the bindings with which it is entered."""
    instructions = block.instructions
    run, start = _run(block.terminator.loc), len(instructions) - 1
    while start and run in map(_run, instructions[start - 1].loc.stack()):
        start -= 1
    while instructions[start].op.is_debug and _run(instructions[start].loc) == run:
        start += 1
    location = next(site for site in instructions[start].loc.stack() if _run(site) == run)
    instructions.insert(start, _marker(ops.debug_stop, location))


def _mark_block(
    block: Block,
    stops: Callable[[Location, Location], list[Instruction]],
    places: dict[Block, list[Location]],
) -> list[tuple[Edge, list[Instruction]]]:
    """Gives the stops that belong to only some of its edges."""
    old, last = block.instructions, block.terminator
    block.instructions = []
    for instruction, (place, following) in zip(old, pairwise(places[block]), strict=False):
        block.instructions.append(instruction)
        if instruction.op is ops.debug_return:
            block.instructions.append(_marker(ops.debug_stop, instruction.loc))
        block.instructions += stops(place, following)
    on_edges = [stops(places[block][-1], places[edge.block][0]) for edge in last.edges]
    is_common = len({len(markers) for markers in on_edges}) == 1
    block.instructions += [*on_edges[0], last] if is_common else [last]
    pairs = zip(last.edges, on_edges, strict=True)
    return [(edge, markers) for edge, markers in pairs if markers and not is_common]
