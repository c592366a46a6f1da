"""The instructions of a function at which a breakpoint or a step lands."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.module import Function, Instruction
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
