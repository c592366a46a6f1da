"""The standard pipelines: what runs before differentiation, and what runs last."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir.module import RULE_ROLES, Function, Module
from adsil.passes.base import Level, Pass
from adsil.passes.loops import Loops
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
_VECTOR = (
    "bounds",
    "ascend",
    "fuse",
    "promote",
    "gather",
    "temporaries",
    "settling",
    "postpone",
    "precompute",
    "vectorise",
    "sink",
)

BEFORE: dict[Level, Sequence[Pass]] = {
    Level.O0: (),
    Level.Og: (MemoryToRegisters(),),
    Level.O2: (*_SCALAR, Loops(("bounds", "hoist", "promote", "extrema")), Combine(), DeadCode()),
}
LAST: dict[Level, Sequence[Pass]] = {
    Level.O0: (),
    Level.Og: (Combine(), DeadCode()),
    Level.O2: (*_SCALAR, Loops(_VECTOR), Combine(), DeadCode()),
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
