"""Source loop nests: which iteration of which loop an instruction runs in."""

from __future__ import annotations

from itertools import takewhile

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.analysis.loops import Loops
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.build.normalise import normalise
from adsil.ir.module import Block, Function, Instruction
from adsil.ir.types import I64

Markers = tuple[Instruction, ...]


def mark_iterations(function: Function) -> None:
    """Give hand-written IR the `debug_iteration` markers that a front end would have."""
    if any(i.op is ops.debug_iteration for i in function.instructions()):
        return
    normalise(function)
    for loop in Loops(function).loops:
        count, start = loop.header.add_param(I64, "iteration"), loop.header.instructions[0].loc
        loop.entries[0][1].args.append(ZERO)
        builder = Builder(function, Block(), start)
        builder.emit(ops.debug_iteration, count)
        loop.latches[0][1].args.append(builder.index_op(ops.add, count, 1))
        loop.header.instructions[:0] = builder.block.instructions
        for _, edge in loop.exits:
            done = Instruction(ops.debug_iteration, [ZERO], (), start, {"done": True})
            edge.block.instructions.insert(0, done)


def open_loops(function: Function) -> dict[Instruction, Markers]:
    """For each instruction, the markers of the iterations that it is in, outermost first."""
    flow = ControlFlow(function)
    at_end: dict[Block, Markers] = {}
    found: dict[Instruction, Markers] = {}
    for block in flow.order:
        arriving = [at_end[source] for source, _ in flow.incoming[block] if source in at_end]
        agreed = takewhile(lambda level: len(set(level)) == 1, zip(*arriving, strict=False))
        markers = tuple(level[0] for level in agreed)
        for instruction in block.instructions:
            if instruction.op is ops.debug_iteration:
                markers = _after(instruction, markers)
            found[instruction] = markers
        at_end[block] = markers
    return found


def _after(marker: Instruction, markers: Markers) -> Markers:
    outer = tuple(takewhile(lambda other: _loop_of(other) != _loop_of(marker), markers))
    return outer if "done" in marker.attrs else (*outer, marker)


def _loop_of(marker: Instruction) -> object:
    return marker.loc[:3], marker.loc.scope.frame, marker.attrs.get("axis")
