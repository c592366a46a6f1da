"""The way in: from code that stages a call, to complete IR functions."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from adsil.frontend.core import refusals, units
from adsil.frontend.core.attempt import Attempt, HeapPlan
from adsil.frontend.core.context import Context, Options
from adsil.frontend.core.output import Unit
from adsil.frontend.core.reads import Read
from adsil.frontend.core.sources import place_of
from adsil.frontend.core.units import Ended
from adsil.frontend.core.values import Abandoned, Refusal
from adsil.frontend.evaluator import Evaluator
from adsil.frontend.python.debug_names import assign_scopes
from adsil.ir import gc_pause
from adsil.ir.errors import Diagnostic
from adsil.ir.module import Function, Module, Value
from adsil.structs import dataclass

__all__ = ["Ended", "Outlined", "Program", "outline", "stage"]

T = TypeVar("T")

MAX_ATTEMPTS = 60
MAX_DEFERRALS = 30  # rounds, each of which defers the refusals that the last one uncovered
_STACK = 16_000  # Python frames, for the compiler's own recursion
_LOCK = threading.RLock()


@dataclass
class Program(Generic[T]):
    """A staged call, with the Python functions that it calls and what it took for granted."""

    module: Module
    function: Function
    extra: T
    hosts: dict[str, Callable[..., Any]]
    reads: list[Read]
    files: list[str]


class Outlined(NamedTuple, Generic[T]):
    function: Function
    extra: T
    captures: list[Value]  # the outer values to pass after its own arguments
    returns: bool


def stage(
    body: Callable[[Context], tuple[Sequence[Value], T]],
    like: Any,
    *,
    name: str | None = None,
    variables: bool = False,
    keep_named: bool = False,
    bake: bool = False,
    on_refusal: Callable[[], None] = lambda: None,
) -> Program[T]:
    """Make a function of what `body` stages. It gives the results, and anything else as `extra`.

    `body` runs again, with a new context, whenever an attempt revises the heap's plan (see
    `core.attempt`). `like` is the user's callable, whose first call takes the function's frame.
    `on_refusal` is called before any refusal is deferred, and may raise to start afresh.
    """

    def attempt(eager: bool, deferred: frozenset[Diagnostic], held: dict[int, Any]) -> Context:
        plan = HeapPlan()
        plan.in_python = held
        for _ in range(MAX_ATTEMPTS):
            options = Options(variables, keep_named, bake=bake, eager=eager)
            ctx = Evaluator(name or place.name, place, options, Attempt(plan, deferred))
            units.run(ctx, ctx.output.unit, lambda: body(ctx))  # noqa: B023
            if not ctx.attempt.revisions:
                return ctx
        help = "give each list items of one kind"
        ctx.report(Refusal("the lists and objects in this function keep changing form", help))
        return ctx

    with compiler_limits():
        place = place_of(like)
        ctx = _search(attempt, on_refusal)
        finish(ctx, ctx.output.unit)
    reads = list(ctx.reads.all.values())
    return Program(
        ctx.module,
        ctx.function,
        ctx.output.unit.extra,
        ctx.output.hosts,
        reads,
        list(ctx.reads.files),
    )


def _search(
    attempt: Callable[[bool, frozenset[Diagnostic], dict[int, Any]], Context],
    on_refusal: Callable[[], None],
) -> Context:
    """The first attempt that is not refused: a plain one, an eager one, one that leaves changed
    containers to Python, or one that defers.
    """
    found: list[Diagnostic] = []
    deferred: frozenset[Diagnostic] = frozenset()
    for _ in range(MAX_DEFERRALS):
        ctx = plain = attempt(False, deferred, {})
        if plain.diagnostics and (plain.attempt.wanted_constants or plain.attempt.plan.tables):
            ctx = attempt(True, deferred, {})
        if ctx.diagnostics and (held := plain.attempt.plan.better_in_python()):
            other = attempt(False, deferred, held)
            ctx = ctx if other.diagnostics else other
        if not ctx.diagnostics:
            if deferred and not (ctx.output.root.returns or ctx.attempt.is_partial):
                break
            refusals.add_hidden(ctx, found, deferred)
            return ctx
        found = found or plain.diagnostics
        lasting = set(plain.diagnostics) & set(ctx.diagnostics) or set(plain.diagnostics)
        if lasting <= deferred:
            break
        on_refusal()
        deferred |= lasting
    raise refusals.compile_error(found)


def outline(
    ctx: Context, body: Callable[[], tuple[Sequence[Value], T]], *, name: str, like: Any = None
) -> Outlined[T]:
    """Stage `body` into a function of its own. It may use outer values, but change only arrays."""
    count = len(ctx.diagnostics)
    place = None if like is None else place_of(like)
    unit = units.build(ctx, body, name, None if place and place.file == "<built in>" else place)
    if len(ctx.diagnostics) > count or ctx.attempt.revisions:
        del ctx.module.functions[unit.function.name]
        raise Abandoned
    return Outlined(unit.function, unit.extra, finish(ctx, unit), unit.returns)


@contextmanager
def compiler_limits() -> Iterator[None]:
    """A deep stack, and no pauses to look for garbage among objects that all stay."""
    with _LOCK, gc_pause.paused():
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _STACK))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def finish(ctx: Context, unit: Unit) -> list[Value]:
    """Complete a function and the recursive ones within it. Gives the outer values it needs."""
    inner = [other for other in ctx.output.unfinished if other.clock > unit.clock]
    del ctx.output.unfinished[len(ctx.output.unfinished) - len(inner) :]
    members = [unit, *(u for u in inner if ctx.module.functions.get(u.function.name) is u.function)]
    for each in members:
        function = each.function
        function.entry.instructions[:0] = each.prologue.instructions
        if ctx.options.variables or unit.has_names:
            assign_scopes(function)
    is_closed = unit is ctx.output.root and len(members) == 1
    captures = [] if is_closed else units.close(ctx, [m.function for m in members])[unit.function]
    if "adsil.frontend.arrays" in sys.modules:  # or else there is no kernel
        from adsil.frontend.arrays import expand

        for each in members:
            expand(ctx, each.function, ctx.options.keep_named, each is ctx.output.root)
    return list(captures)
