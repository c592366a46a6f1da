"""Puts the debug markers that differentiation reads into functions, and takes them out again."""

from __future__ import annotations

from collections.abc import Iterable

from adsil.ir import ops
from adsil.ir.module import Function
from adsil.passes.autodiff.names import DERIVATIVE, Kind, name_buffers
from adsil.passes.autodiff.stops import mark_stops
from adsil.passes.base import Level


def mark(functions: Iterable[Function], kind: Kind, level: Level) -> None:
    for function in functions:
        has_variables = any("variable" in i.attrs for i in function.instructions())
        if kind is DERIVATIVE and (has_variables or level is not Level.O2):
            mark_stops(function)
        if has_variables:
            name_buffers(function, kind)


def unmark(functions: Iterable[Function], kind: Kind) -> None:
    for function in functions:
        # A pullback's stops are its own, also where it has been inlined.
        for block in function.blocks:
            block.instructions = [
                i
                for i in block.instructions
                if not kind.owns(i)
                and not (
                    kind is DERIVATIVE
                    and i.op is ops.debug_stop
                    and "_pullback" not in i.loc.scope.frame.name
                )
            ]
