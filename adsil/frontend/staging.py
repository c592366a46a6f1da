"""The way in: from code that stages a call, to complete IR functions."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from adsil.frontend.core import units
from adsil.frontend.core.attempt import HeapPlan
from adsil.frontend.core.context import Context, Options
from adsil.frontend.core.output import Unit
from adsil.frontend.core.reads import Read
from adsil.frontend.core.sources import place_of
from adsil.frontend.core.units import Ended
from adsil.frontend.core.values import Abandoned, Refusal
from adsil.frontend.evaluator import Evaluator
from adsil.frontend.python.debug_names import assign_scopes
from adsil.ir.errors import CompileError
from adsil.ir.module import Function, Module, Value

__all__ = ["Ended", "Outlined", "Program", "outline", "stage"]

T = TypeVar("T")

MAX_ATTEMPTS = 60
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
) -> Program[T]:
    """Make a function of what `body` stages. It gives the results, and anything else as `extra`.

    `body` runs again, with a new context, whenever an attempt revises the heap's plan (see
    `core.attempt`). `like` is the user's callable, whose first call takes the function's frame.
    """

    def attempt(eager: bool) -> Context:
        plan = HeapPlan()
        for _ in range(MAX_ATTEMPTS):
            options = Options(variables, keep_named, bake, eager)
            ctx = Evaluator(name or place.name, place, options, plan)
            units.run(ctx, ctx.output.unit, lambda: body(ctx))  # noqa: B023
            if not ctx.attempt.revisions:
                return ctx
        help = "give each list items of one kind"
        ctx.report(Refusal("the lists and objects in this function keep changing form", help))
        return ctx

    with _compiler_limits():
        place = place_of(like)
        ctx = attempt(eager=False)
        if ctx.diagnostics:
            may_help = ctx.attempt.wanted_constants or ctx.attempt.plan.tables
            second = attempt(eager=True) if may_help else ctx
            if second.diagnostics:
                unique = {(d.file, d.line, d.column, d.message): d for d in ctx.diagnostics[::-1]}
                raise CompileError(reversed(unique.values()))
            ctx = second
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


def outline(
    ctx: Context, body: Callable[[], tuple[Sequence[Value], T]], *, name: str, like: Any = None
) -> Outlined[T]:
    """Stage `body` into a function of its own. It may use outer values, but change only arrays."""
    refusals = len(ctx.diagnostics)
    place = None if like is None else place_of(like)
    unit = units.build(ctx, body, name, None if place and place.file == "<built in>" else place)
    if len(ctx.diagnostics) > refusals or ctx.attempt.revisions:
        del ctx.module.functions[unit.function.name]
        raise Abandoned
    return Outlined(unit.function, unit.extra, finish(ctx, unit), unit.returns)


@contextmanager
def _compiler_limits() -> Iterator[None]:
    """A deep stack, and no pauses to look for garbage among objects that all stay."""
    with _LOCK:
        limit, collects = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(max(limit, _STACK))
        gc.disable()
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if collects:
                gc.enable()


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
