"""The passes that add debug markers, which the transforms otherwise add for themselves."""

from __future__ import annotations

from adsil.ir.module import Function
from adsil.passes.base import Level, Pass
from adsil.passes.debuginfo.iterations import mark_iterations
from adsil.passes.debuginfo.markers import mark
from adsil.passes.debuginfo.names import DERIVATIVE


class NameDerivatives(Pass):
    """Choose the debug name of each variable's derivative in each block, and the stops."""

    name = "name-derivatives"

    def run(self, function: Function, level: Level) -> None:
        mark([function], DERIVATIVE, level)


class MarkIterations(Pass):
    """Count the iterations of hand-written loops, for `blame` and `profile` to report."""

    name = "mark-iterations"

    def run(self, function: Function, level: Level) -> None:
        mark_iterations(function)
