"""Deferred refusals: code that cannot be compiled, and fails only if it is reached.

A refusal first serves as a signal, to unroll a loop or to specialise on an argument. One that
survives all that is *deferred*: the next attempt emits, in place of the code, an error that ends
the call with a `CompileError`. It is no exception of the program's, so no handler takes it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NoReturn, TypeVar

from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import intrinsic, primitive
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.values import BAD, PathEnded, PyValue, Refusal
from adsil.ir import ops
from adsil.ir.errors import CompileError, Diagnostic
from adsil.ir.module import Value
from adsil.structs import dataclass

T = TypeVar("T")
_MAX_PLACES = 5  # in a note


@dataclass(frozen=True)
class Refused:
    """The host that raises the error of a refusal that was reached."""

    diagnostics: tuple[Diagnostic, ...]

    def __call__(self, message: str) -> NoReturn:
        raise compile_error(self.diagnostics)


def compile_error(diagnostics: Iterable[Diagnostic]) -> CompileError:
    """The error that states each cause once, with the other places where it occurs."""
    causes: dict[tuple[str, str], dict[tuple[str, int, int], Diagnostic]] = {}
    for found in diagnostics:
        places = causes.setdefault((found.message, found.help), {})
        places.setdefault((found.file, found.line, found.column), found)
    return CompileError(_with_count(*places.values()) for places in causes.values())


def _with_count(first: Diagnostic, *others: Diagnostic) -> Diagnostic:
    if not others:
        return first
    lines = dict.fromkeys(
        f"{PurePath(d.file).name if d.file == first.file else d.file}:{d.line}" for d in others
    )
    shown = ", ".join([*list(lines)[:_MAX_PLACES], *["..."] * (len(lines) > _MAX_PLACES)])
    note = f"this occurs at {len(others) + 1} places; the others are {shown}"
    return replace(first, notes=(*first.notes, note))


def check_attributes(ctx: Context, diagnostic: Diagnostic) -> dict[str, str]:
    message = diagnostic.message.replace("{", "{{").replace("}", "}}")
    return {"error": ctx.output.host(Refused((diagnostic,))), "message": message}


def refuse_if_reached(ctx: Context, refusal: Refusal) -> NoReturn:
    """End this path with a refusal that no other way of staging would avoid."""
    ctx.builder.emit(ops.raise_, **check_attributes(ctx, ctx.diagnose(refusal)))
    raise PathEnded


def require(ctx: Context, condition: PyValue | Value, refusal: Refusal) -> None:
    """Check a limit of the compiler's that only the running program can pass."""
    holds = condition if isinstance(condition, Value) else ctx.truth(condition)
    if holds is False:
        refuse_if_reached(ctx, refusal)
    if holds is not True and holds is not BAD:
        flag = holds if isinstance(holds, Value) else ctx.ir(holds)
        ctx.builder.emit(ops.check, flag, **check_attributes(ctx, ctx.diagnose(refusal)))


@primitive
def limit(ctx: Context, condition: PyValue, message: str, help: str = "") -> None:
    """`require`, for the subset."""
    require(ctx, condition, Refusal(message, help))


@intrinsic(Refusal)
def _refuse(ctx: Context, *texts: PyValue) -> NoReturn:
    """`raise Refusal(...)` in the subset is a refusal, and no exception of the program's."""
    raise Refusal(*ctx.constant(texts, "this option"))


def deferring(ctx: Context, action: Callable[[], T]) -> T:
    """Stage `action`. If it meets a deferred refusal, raise that at run time in its place."""
    deferred = ctx.attempt.deferred
    if not deferred:
        return action()
    start = Savepoint(ctx)

    def first_deferred() -> Diagnostic | None:
        return next((d for d in ctx.diagnostics[start.refusals :][:1] if d in deferred), None)

    try:
        result = action()
        if (found := first_deferred()) is None:
            return result
    except Refusal as refusal:
        found = first_deferred() or ctx.diagnose(refusal)
        if found not in deferred:
            raise
    except PathEnded:
        if (found := first_deferred()) is None:
            raise
    assert found is not None
    start.rewind(ctx)
    ctx.attempt.put_off += 1
    flags = {} if ctx.position.in_library else {"unfinished": True}
    ctx.builder.emit(ops.raise_, **check_attributes(ctx, found), **flags)
    raise PathEnded


def add_hidden(ctx: Context, found: Sequence[Diagnostic], deferred: Collection[Diagnostic]) -> None:
    """Have each deferred refusal list those `found` after it, which no path reaches any more."""
    hosts = ctx.output.hosts
    names = {host.diagnostics[0]: n for n, host in hosts.items() if isinstance(host, Refused)}
    groups: dict[str, list[Diagnostic]] = {}
    group: list[Diagnostic] = []
    for diagnostic in dict.fromkeys(found):
        if diagnostic in names:
            group = groups[names[diagnostic]] = []
        if diagnostic in deferred:
            group.append(diagnostic)
    hosts.update({name: Refused(tuple(group)) for name, group in groups.items() if group})
