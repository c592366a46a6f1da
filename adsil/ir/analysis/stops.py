"""The instructions of a function at which a breakpoint or a step lands."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.module import Function, Instruction, is_unset
from adsil.ir.source import Location


def same_line(a: Location, b: Location) -> bool:
    return a.line == b.line and a.scope.frame is b.scope.frame and a.file == b.file


def _is_statement(marker: Instruction) -> bool:
    """All that there may be of a line such as `n = 3` or `return y`."""
    if marker.op is not ops.debug_value:
        return marker.op is ops.debug_return
    variable, is_set = marker.attrs["variable"], not is_unset(marker.operands[0])
    is_assigned = is_set and "joined" not in marker.attrs and not variable.subject
    frame = marker.loc.scope.frame
    return is_assigned and variable.frame is frame and marker.loc.line != frame.line


def find_stops(function: Function, flow: ControlFlow) -> dict[Instruction, None]:
    """The `debug_stop`s or, if there are none, the first instruction of each run of a line."""
    if marked := [i for i in function.instructions() if i.op is ops.debug_stop]:
        return dict.fromkeys(i for i in marked if i.attrs.get("only") != "reverse")
    stops: dict[Instruction, None] = {}
    for block in flow.order:
        before = [source.terminator.loc for source, _ in flow.incoming[block]]
        for instruction in block.instructions:
            if not instruction.op.is_debug or _is_statement(instruction):
                if not before or not all(same_line(loc, instruction.loc) for loc in before):
                    stops[instruction] = None
                before = [instruction.loc]
    return stops
