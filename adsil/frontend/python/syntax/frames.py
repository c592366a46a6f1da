"""Entering and running a call: its activation, and its frame in the debug information."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import FunctionType
from typing import Any

from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import protected
from adsil.frontend.core.flow import join
from adsil.frontend.core.position import Activation
from adsil.frontend.core.scopes import EVERYTHING
from adsil.frontend.core.sources import Source
from adsil.frontend.core.values import PyValue
from adsil.frontend.python.debug_names import names_of
from adsil.frontend.python.syntax import variables
from adsil.ir.source import Frame, Scope

# Shown each new call whose variables a closure captures.
on_closure_scope: Local[Callable[[Context, Activation], None]] = Local(lambda _: lambda *_: None)


def activate(
    ctx: Context,
    source: Source,
    parent: Activation | None,
    home: FunctionType,
    values: dict[str, PyValue],
) -> Activation:
    activation = Activation(ctx, source, parent, home, values)
    variables.box(ctx, source, values)
    if source.scope.captured:
        on_closure_scope(ctx)(ctx, activation)
    if source.is_library:
        return activation
    if source.scope.is_comprehension:
        activation.scope = ctx.builder.loc.scope
        return activation
    if ctx.output.unit.awaited == source.place:
        frame, ctx.output.unit.awaited = ctx.function.frame, None
    else:
        frame = Frame(*source.place, ctx.builder.loc)
    activation.scope = Scope(frame, frame.line, frame.column)
    if ctx.options.variables:
        names_of(ctx).note_receiver(activation, frame)
    return activation


def run(ctx: Context, activation: Activation) -> PyValue:
    """Compile a call's body, and give its result."""
    with ctx.inside(activation), _finishing_on_error(ctx, activation):
        activation.returns = returns = Target(ctx)
        with returns:
            if ctx.options.variables and activation.scope:
                names_of(ctx).bind_parameters(activation)
                if ctx.options.free_variables and not activation.source.scope.is_comprehension:
                    names_of(ctx).bind_outer(
                        activation.scope.frame, variables.outer_numbers(ctx, activation)
                    )
            ctx.execute(activation.source.scope.body)
            returns.take()
        activation.live = 0
    return join(ctx, returns)


def _finishing_on_error(ctx: Context, activation: Activation) -> AbstractContextManager[None]:
    if not activation.epilogue:
        return nullcontext()
    # A generator that is left unfinished inside a `finally` is refused.
    is_finally = not activation.source.scope.is_generator
    return protected(ctx, cleanup=activation.finish, is_finally=is_finally)


def join_after(ctx: Context, node: Any, after: Target) -> None:
    """Carry on after a statement, with only the variables that are needed there."""
    activation = ctx.position.activation
    activation.live = activation.source.scope.live_after.get(node, EVERYTHING)
    ctx.locate(node)
    try:
        join(ctx, after)
    finally:
        activation.live = EVERYTHING
