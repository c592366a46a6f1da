"""Lowers `fork`, by which a tapped array gets a derivative of its own."""

from __future__ import annotations

from functools import partial

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.analysis.memory import Aliasing
from adsil.ir.analysis.stability import Stability
from adsil.ir.build import arrays
from adsil.ir.build.builder import Builder
from adsil.ir.build.views import expand
from adsil.ir.module import Function, Instruction, Module, Value
from adsil.passes.base import Level
from adsil.passes.targets import TargetedPass


class ResolveForks(TargetedPass):
    """Lower each `fork` to a copy of its array or, if a write could tell, to the array itself."""

    name = "resolve-forks"

    def run_on_module(self, module: Module, level: Level) -> None:
        resolve_forks(module, self.target(module))


def resolve_forks(module: Module, root: Function) -> None:
    """Make each `fork` a copy, which has a derivative of its own, unless a write could tell."""
    holders = [f for f in module.reachable([root.name]) if _forks(f)]
    if not holders:
        return
    aliasing = Aliasing([root, *holders], module)
    writes = (i for function in aliasing.functions for i in function.instructions() if i.op.writes)
    written = {region for write in writes for region in aliasing.writes(write)}
    same: set[Instruction] = set()
    for function in holders:
        is_safe = partial(_is_unmodified, aliasing, function is root, written)
        stability = Stability(Loops(function), aliasing, is_safe)
        same |= {
            fork
            for fork in _forks(function)
            if aliasing.region(fork.result) in written or not stability.is_stable(fork)
        }

    def resolved(builder: Builder, fork: Instruction) -> Value:
        return fork.operands[0] if fork in same else arrays.copy_of(builder, fork.operands[0])

    for function in holders:
        expand(function, ops.fork, resolved)


def _forks(function: Function) -> list[Instruction]:
    return [instruction for instruction in function.instructions() if instruction.op is ops.fork]


def _is_unmodified(aliasing: Aliasing, is_root: bool, written: set[object], region: object) -> bool:
    return is_root or region not in written or region not in aliasing.escaping
