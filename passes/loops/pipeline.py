"""The base class of loop passes, and the pass that runs several of them on one loop tree."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from adsil.ir.module import Function
from adsil.passes.base import IDLE, Level, Outcome, Pass
from adsil.passes.loops.tree.nest import Nest

Obstacle = str  # why a loop is left alone, worded for a remark


class LoopPass(Pass):
    """Override `transform`. Below -O2 a function with debug instructions is left as it is."""

    def run(self, function: Function, level: Level) -> None:
        _transform(function, level, [self])

    def transform(self, nest: Nest) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class LoopPipeline(Pass):
    """Run several loop passes on one tree, which is quicker than running each alone."""

    name = "loops"
    passes: tuple[LoopPass, ...] = ()

    def stages(self) -> Sequence[tuple[str, Pass]]:
        return [(p.name, LoopPipeline(self.passes[:n])) for n, p in enumerate(self.passes, 1)]

    def run(self, function: Function, level: Level) -> Outcome:
        if not _jumps_back(function):
            return IDLE
        _transform(function, level, self.passes)
        return None


def _transform(function: Function, level: Level, passes: Iterable[LoopPass]) -> None:
    if level is Level.O2 or not any(i.op.is_debug for i in function.instructions()):
        nest = Nest(function)
        for pass_ in passes:
            pass_.transform(nest)
            nest.values_changed()
        nest.finish()
    else:
        for pass_ in passes:
            pass_.remark(function.start(), "skipped: below -O2, loops keep their variables")


def _jumps_back(function: Function) -> bool:
    seen = set()
    for block in function.blocks:
        seen.add(block)
        if not seen.isdisjoint(block.successors()):
            return True
    return False
