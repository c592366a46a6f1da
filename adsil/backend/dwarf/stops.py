"""Where a debugger stops in a function, and which stop each block continues."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.module import Block, Function, Instruction
from adsil.ir.source import Location


def same_line(a: Location, b: Location) -> bool:
    return a.line == b.line and a.scope.frame is b.scope.frame and a.file == b.file


def find_stops(function: Function, flow: ControlFlow) -> dict[Instruction, None]:
    """The `debug_stop`s or, if there are none, the first instruction of each run of a line."""
    stops = dict.fromkeys(i for i in function.instructions() if i.op is ops.debug_stop)
    if stops:
        return stops
    for block in flow.order:
        before = [source.terminator.loc for source, _ in flow.incoming[block]]
        for instruction in block.instructions:
            if not instruction.op.is_debug:
                if not before or not all(same_line(loc, instruction.loc) for loc in before):
                    stops[instruction] = None
                before = [instruction.loc]
    return stops


def latest_stops(
    flow: ControlFlow, stops: dict[Instruction, None]
) -> dict[Block, Instruction | None]:
    """The last stop before each block, or None where that depends on the path."""
    own = {
        block: next((i for i in reversed(block.instructions) if i in stops), None)
        for block in flow.order
    }
    latest: dict[Block, Instruction | None] = {flow.order[0]: None}
    pending = [flow.order[0]]
    while pending:  # each block changes twice at most
        block = pending.pop()
        last = own[block] or latest[block]
        for successor in block.successors():
            if successor not in latest:
                latest[successor] = last
            elif latest[successor] not in (last, None):
                latest[successor] = None
            else:
                continue
            pending.append(successor)
    return latest
