"""Loop transformations for -O2. They work on the tree of `structure`, one pass a file."""

from __future__ import annotations

from dataclasses import dataclass

from adsil.ir.module import Function
from adsil.passes.base import IDLE, Level, Outcome, Pass


@dataclass(frozen=True)
class Loops(Pass):
    """Run several loop passes on one tree, which is quicker than running each alone."""

    name = "loops"
    passes: tuple[str, ...] = ()

    def run(self, function: Function, level: Level) -> Outcome:
        if not _jumps_back(function):
            return IDLE  # and nothing more is imported
        from adsil.passes.loops.tree.nest import LoopPass, transform_loops
        from adsil.passes.registry import PipelineError, find_pass

        chosen = []
        for name in self.passes:
            found = find_pass(name)
            if not issubclass(found, LoopPass):
                raise PipelineError(f"'{name}' is not a loop pass")
            chosen.append(found())
        transform_loops(function, level, chosen)
        return None


def _jumps_back(function: Function) -> bool:
    seen = set()
    for block in function.blocks:
        seen.add(block)
        if not seen.isdisjoint(block.successors()):
            return True
    return False
