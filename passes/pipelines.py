"""The standard pipelines: what runs before differentiation, and what runs last."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir.module import RULE_ROLES, Function, Module
from adsil.passes.base import Level, Pass
from adsil.passes.debuginfo.pruning import PruneBindings
from adsil.passes.loops.bounds import BoundsCheckElimination
from adsil.passes.loops.call_distribution import CallDistribution
from adsil.passes.loops.dead_stores import DeadStoreElimination
from adsil.passes.loops.extrema import ExtremumSearch
from adsil.passes.loops.fuse import LoopFusion
from adsil.passes.loops.hoist import InvariantCodeMotion
from adsil.passes.loops.pipeline import LoopPipeline
from adsil.passes.loops.promote import ScalarPromotion
from adsil.passes.loops.reversal import LoopReversal
from adsil.passes.loops.settle_fusion import SettleFusion
from adsil.passes.loops.sink import TailDuplication
from adsil.passes.loops.store_commoning import StoreCommoning
from adsil.passes.loops.tail_distribution import TailDistribution
from adsil.passes.loops.vectorise import Vectorise
from adsil.passes.manager import Observer, run_passes
from adsil.passes.scalar.dce import DeadCode
from adsil.passes.scalar.fold import Combine
from adsil.passes.scalar.inline import Inline
from adsil.passes.scalar.mem2reg import MemoryToRegisters
from adsil.passes.scalar.simplify_cfg import SimplifyControlFlow

_SCALAR = (
    Inline(),
    SimplifyControlFlow(),
    Combine(),
    MemoryToRegisters(),
    SimplifyControlFlow(),
    Combine(),
    DeadCode(),
)
_LOOPS_BEFORE = LoopPipeline(
    (BoundsCheckElimination(), InvariantCodeMotion(), ScalarPromotion(), ExtremumSearch())
)
_LOOPS_LAST = LoopPipeline(
    (
        BoundsCheckElimination(),
        LoopReversal(),
        LoopFusion(),
        ScalarPromotion(),
        StoreCommoning(),
        DeadStoreElimination(),
        SettleFusion(),
        TailDistribution(),
        CallDistribution(),
        Vectorise(),
        TailDuplication(),
    )
)

BEFORE: dict[Level, Sequence[Pass]] = {
    Level.O0: (),
    Level.Og: (MemoryToRegisters(),),
    Level.O2: (*_SCALAR, _LOOPS_BEFORE, Combine(), DeadCode()),
}
LAST: dict[Level, Sequence[Pass]] = {
    Level.O0: (),
    Level.Og: (Combine(), DeadCode()),
    Level.O2: (*_SCALAR, _LOOPS_LAST, Combine(), DeadCode(), PruneBindings()),
}


def standard_pipeline(passes: Sequence[Pass], level: Level) -> list[Pass]:
    """The given passes, with the standard ones around them."""
    return [*BEFORE[level], *passes, *LAST[level]]


def simplify(
    module: Module, root: Function, level: Level, observers: Sequence[Observer] = ()
) -> None:
    """Prepare `root`, and the functions that it reaches, for differentiation."""
    part = Module()
    part.functions, part.field_count = dict(module.functions), module.field_count
    run_passes(part, BEFORE[level], level, observers, [root.name])
    module.field_count = part.field_count


def optimise(
    module: Module, roots: Sequence[Function], level: Level, observers: Sequence[Observer] = ()
) -> None:
    """Make the module ready for the back end: optimised, verified, and only what `roots` need."""
    from adsil.ir.verifier import verify

    for function in module.functions.values():  # nothing will differentiate them now
        function.attrs = {k: v for k, v in function.attrs.items() if k not in RULE_ROLES}
    run_passes(module, LAST[level], level, observers, [root.name for root in roots])
    verify(module)
