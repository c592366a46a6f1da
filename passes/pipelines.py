"""The standard pipelines as one table, and the constraints on the order of passes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from adsil.ir.module import Function, Module
from adsil.ir.ops.attributes import RULE_KEYS
from adsil.passes.base import Level, Pass, PipelineError
from adsil.passes.debuginfo.pruning import PruneBindings
from adsil.passes.loops.bounds import BoundsCheckElimination
from adsil.passes.loops.call_distribution import CallDistribution
from adsil.passes.loops.contractions import Contractions
from adsil.passes.loops.dead_stores import DeadStoreElimination
from adsil.passes.loops.extrema import ExtremumSearch
from adsil.passes.loops.fuse import LoopFusion
from adsil.passes.loops.hoist import InvariantCodeMotion
from adsil.passes.loops.jam.rewrite import UnrollAndJam
from adsil.passes.loops.peel import BoundaryPeeling
from adsil.passes.loops.pipeline import LoopPipeline
from adsil.passes.loops.presize import Presize
from adsil.passes.loops.products import MatrixProducts
from adsil.passes.loops.promote import ScalarPromotion
from adsil.passes.loops.reversal import LoopReversal
from adsil.passes.loops.settle_fusion import SettleFusion
from adsil.passes.loops.sink import TailDuplication
from adsil.passes.loops.store_commoning import StoreCommoning
from adsil.passes.loops.tail_distribution import TailDistribution
from adsil.passes.loops.transpose import Transpose
from adsil.passes.loops.unroll import Unroll
from adsil.passes.loops.vectorise import Vectorise
from adsil.passes.loops.widen.marking import Widen
from adsil.passes.manager import Observer, run_passes
from adsil.passes.ordering import Order, names_of, violations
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
    Presize(),
    SimplifyControlFlow(),
    Combine(),
    Unroll(),
    DeadCode(),
)


class Pipeline(NamedTuple):
    """The passes before the transforms, such as differentiation, and those after the last."""

    before: Sequence[Pass] = ()
    last: Sequence[Pass] = ()


PIPELINES = {
    Level.O0: Pipeline(),
    Level.Og: Pipeline(before=[MemoryToRegisters()], last=[Combine(), DeadCode()]),
    Level.O2: Pipeline(
        before=[
            *_SCALAR,
            LoopPipeline(
                (
                    BoundsCheckElimination(),
                    InvariantCodeMotion(),
                    ScalarPromotion(),
                    ExtremumSearch(),
                    MatrixProducts(),
                )
            ),
            Combine(),
            DeadCode(),
        ],
        last=[
            *_SCALAR,
            UnrollAndJam(),
            LoopPipeline(
                (
                    BoundsCheckElimination(),
                    LoopReversal(),
                    LoopFusion(),
                    MatrixProducts(),
                    Contractions(),
                    BoundaryPeeling(),
                    ScalarPromotion(),
                    StoreCommoning(),
                    DeadStoreElimination(),
                    SettleFusion(),
                    Widen(),
                    Transpose(),
                    TailDistribution(),
                    CallDistribution(),
                    Vectorise(),
                    TailDuplication(),
                )
            ),
            Combine(),
            DeadCode(),
            PruneBindings(),
        ],
    ),
}

# What the table keeps, in each of its lists and as a whole. Another order is correct, but slower.
PROFITABLE = (
    Order("inline", "mem2reg", "memory that a call is given cannot be kept in registers"),
    Order("mem2reg", "unroll", "an array on a tape cannot be dissolved"),
    Order("mem2reg", "differentiate", "a value in memory needs a shadow, and a slot on the tape"),
    Order("mem2reg", "bounds", "a loop is counted only if its counter is an SSA value"),
    Order(
        "bounds",
        "hoist promote products contract ascend fuse gather temporaries",
        "they move only accesses that cannot fail",
    ),
    Order("presize", "bounds", "a loop over a list is counted only once that is an array"),
    Order("hoist", "promote", "the element's address must be invariant"),
    Order("extrema", "differentiate", "only the winner is then differentiated"),
    Order("differentiate", "ascend", "it makes the loops that run downwards"),
    Order("ascend", "fuse", "a reverse loop must run upwards to match its forward loop"),
    Order("fuse", "promote gather temporaries", "they look at one loop at a time"),
    Order("fuse", "contract", "a loop that is cut into tiles no longer matches its forward loop"),
    Order("contract", "widen vectorise", "it leaves them less to do"),
    Order("fuse", "peel", "a loop and its reverse then share their ends"),
    Order("peel", "gather", "updates are neighbours only once their indices do not wrap"),
    Order("gather", "temporaries", "it leaves one update for each element"),
    Order("temporaries", "settling", "it turns the first update into a plain store"),
    Order("jam postpone precompute", "vectorise", "they make loops for it to mark"),
    Order("fuse", "widen", "records that stay within an iteration can then be vectors"),
    Order("widen", "transpose", "it decides which loops' iterations are lanes"),
    Order("transpose", "vectorise", "a loop that crosses rows would stay scalar"),
    Order("widen", "postpone precompute vectorise", "they would cut up the loops inside it"),
    Order("vectorise", "sink", "it marks the loops that stay scalar"),
    Order("promote gather vectorise sink", "combine dce", "they leave dead and repeated code"),
    Order("dce", "prune-debug", "it leaves bindings that say nothing"),
)

_INSTRUMENTS = "blame collect profile"
_DERIVATIVES = "differentiate jvp gradient vjp tangents jacobian"
# What every pipeline must keep, since another order cannot give what was asked for.
REQUIRED = (
    Order("checkpoint", "differentiate gradient vjp", "it changes what reverse mode stores"),
    Order("resolve-forks", f"{_DERIVATIVES} {_INSTRUMENTS}", "a fork has no derivative rule"),
    Order("mark-iterations", "blame profile", "they report the iterations that it counts"),
    Order(
        _INSTRUMENTS,
        " ".join([*names_of(chain(*PIPELINES[Level.O2])), "fold", "cse", "split"]),
        "it reports on the program as written, which optimisation changes",
        strict=True,
    ),
)
# These start from the program as written, and run the `before` list themselves if they want it.
_FROM_SOURCE = {*_INSTRUMENTS.split(), "gradient", "vjp", "tangents", "jacobian"}
_PREPARING = {"resolve-forks", "name-derivatives", "mark-iterations", "strip-debug"}


def standard_pipeline(passes: Sequence[Pass], level: Level) -> list[Pass]:
    """The given passes, with the standard ones around them."""
    before, last = PIPELINES[level]
    leading = list(takewhile(lambda pass_: pass_.name in _FROM_SOURCE | _PREPARING, passes))
    rest = passes[len(leading) :]
    if not rest and not _FROM_SOURCE.isdisjoint(names_of(leading)):
        before = ()
    return [*leading, *before, *rest, *last]


def check_order(pipeline: Sequence[Pass]) -> None:
    """Raise `PipelineError` if these passes cannot work in this order."""
    for violation in violations(names_of(pipeline), REQUIRED):
        raise PipelineError(violation)


def needs_variables(passes: Sequence[Pass]) -> bool:
    """Whether the front end must keep every variable for these, whatever the level."""
    return any(pass_.name in _INSTRUMENTS.split() for pass_ in passes)


def simplify(
    module: Module, root: Function, level: Level, observers: Sequence[Observer] = ()
) -> None:
    """Prepare `root`, and the functions that it reaches, for differentiation."""
    part = Module()
    part.functions, part.field_count = dict(module.functions), module.field_count
    run_passes(part, PIPELINES[level].before, level, observers, [root.name])
    module.field_count = part.field_count


def optimise(
    module: Module, roots: Sequence[Function], level: Level, observers: Sequence[Observer] = ()
) -> None:
    """Make the module ready for the back end: optimised, verified, and only what `roots` need."""
    from adsil.ir.verifier import verify

    for function in module.functions.values():  # nothing will differentiate them now
        function.attrs = {k: v for k, v in function.attrs.items() if k not in RULE_KEYS}
        function.attrs.pop("recomputed", None)
    run_passes(module, PIPELINES[level].last, level, observers, [root.name for root in roots])
    verify(module)
