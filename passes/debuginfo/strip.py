"""Stripping debug information, for `-g0`."""

from __future__ import annotations

from adsil.ir.module import Function
from adsil.passes.base import Level, Pass
from adsil.passes.debuginfo.value_names import name_after_variables


class StripDebugInfo(Pass):
    """Delete every debug instruction and variable. Locations stay, since errors name them."""

    name = "strip-debug"
    keeps_variables = False

    def run(self, function: Function, level: Level) -> None:
        name_after_variables(function)
        for block in function.blocks:
            block.instructions = [i for i in block.instructions if not i.op.is_debug]
            for instruction in block.instructions:
                if "variable" in instruction.attrs:
                    attrs = instruction.attrs
                    instruction.attrs = {key: attrs[key] for key in attrs if key != "variable"}
