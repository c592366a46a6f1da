"""Inserts the debug markers that differentiation reads, and removes them afterwards."""

from __future__ import annotations

from collections.abc import Iterable

from adsil.ir import ops
from adsil.ir.module import Function, Instruction
from adsil.passes.base import Level
from adsil.passes.debuginfo.dead_variables import is_dead_flag, mark_dead_variables
from adsil.passes.debuginfo.names import DERIVATIVE, Kind, name_buffers
from adsil.passes.debuginfo.ownership import transfer_ownership
from adsil.passes.debuginfo.stops import mark_stops
from adsil.passes.debuginfo.value_names import name_after_variables


def mark(functions: Iterable[Function], kind: Kind, level: Level) -> None:
    for function in functions:
        for block in function.blocks:
            block.instructions = [i for i in block.instructions if not _names_result(i)]
        has_variables = any("variable" in i.attrs for i in function.instructions())
        if kind is DERIVATIVE and (has_variables or level is not Level.O2):
            mark_stops(function, may_add_blocks=level is not Level.O2)
        if has_variables and not any(map(kind.owns, function.instructions())):
            if kind is DERIVATIVE:
                transfer_ownership(function)
            name_after_variables(function)
            name_buffers(function, kind)
        if has_variables and kind is DERIVATIVE and level is Level.O2:
            mark_dead_variables(function)


def _names_result(instruction: Instruction) -> bool:
    return instruction.op is ops.debug_value and instruction.attrs["variable"].is_result


def unmark(functions: Iterable[Function], kind: Kind) -> None:
    def is_marker(instruction: Instruction) -> bool:
        if kind is not DERIVATIVE:
            return kind.owns(instruction)
        if instruction.op is ops.debug_stop:  # a pullback's are its own, also where it is inlined
            frame = instruction.loc.scope.frame
            is_own = "_pullback" in frame.name.removeprefix(frame.written_name)
            return not (is_own or "only" in instruction.attrs)
        return kind.owns(instruction) or is_dead_flag(instruction.attrs.get("variable"))

    for function in functions:
        for block in function.blocks:
            block.instructions = [i for i in block.instructions if not is_marker(i)]
