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
from adsil.frontend.core.context import Context
from adsil.frontend.core.heap import Lessons
from adsil.frontend.core.reads import Read
from adsil.frontend.core.sources import place_of
from adsil.frontend.core.units import Ended
from adsil.frontend.core.values import Abandoned, Refusal
from adsil.ir.errors import CompileError
from adsil.ir.module import Function, Module, Value

__all__ = ["Ended", "Outlined", "Program", "outline", "stage"]

T = TypeVar("T")

MAX_PASSES = 60
_STACK = 12_000  # Python frames, for the compiler's own recursion
_LOCK = threading.RLock()


@dataclass
class Program(Generic[T]):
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

    `body` runs again, with a new context, whenever a run learns something that changes code
    already built. `like` is the user's callable, whose first call takes the function's frame.
    """

    def attempt(eager: bool) -> Context:
        lessons = Lessons()
        for _ in range(MAX_PASSES):
            ctx = Context(name or place.name, place, lessons, variables, keep_named, bake, eager)
            units.run(ctx, ctx.unit, lambda: body(ctx))  # noqa: B023
            if not ctx.heap.learnt:
                return ctx
        help = "give each list items of one kind"
        ctx.report(Refusal("the lists and objects in this function keep changing form", help))
        return ctx

    with _room():
        place = place_of(like)
        ctx = attempt(eager=False)
        if ctx.diagnostics:
            second = attempt(eager=True) if ctx.wanted_constants or ctx.heap.lessons.tables else ctx
            if second.diagnostics:
                unique = {(d.file, d.line, d.column, d.message): d for d in ctx.diagnostics[::-1]}
                raise CompileError(reversed(unique.values()))
            ctx = second
        units.finish(ctx, ctx.unit)
    reads = list(ctx.reads.all.values())
    return Program(ctx.module, ctx.function, ctx.unit.extra, ctx.hosts, reads, list(ctx.files))


def outline(
    ctx: Context, body: Callable[[], tuple[Sequence[Value], T]], *, name: str, like: Any = None
) -> Outlined[T]:
    """Stage `body` into a function of its own. It may use outer values, but change only arrays."""
    refusals = len(ctx.diagnostics)
    place = None if like is None else place_of(like)
    unit = units.build(ctx, body, name, None if place and place.file == "<built in>" else place)
    if len(ctx.diagnostics) > refusals or ctx.heap.learnt:
        del ctx.module.functions[unit.function.name]
        raise Abandoned
    return Outlined(unit.function, unit.extra, units.finish(ctx, unit), unit.returns)


@contextmanager
def _room() -> Iterator[None]:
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
