"""The statements about exceptions: `raise`, `assert`, `try` and `with`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NoReturn

import numpy as np

from adsil.frontend.core import traps
from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import Raised, check, handling, linked, protected, raise_
from adsil.frontend.core.flow import branch, join, split
from adsil.frontend.core.opaque import Held
from adsil.frontend.core.refusals import deferring
from adsil.frontend.core.registry import seen_as
from adsil.frontend.core.values import BAD, UNBOUND, PathEnded, PyValue, python_type
from adsil.frontend.python.objects import formatting
from adsil.frontend.python.syntax import expressions, variables
from adsil.frontend.python.syntax.assignments import assign
from adsil.frontend.python.syntax.frames import join_after
from adsil.frontend.python.syntax.managers import Manager


def _as_raised(ctx: Context, error: PyValue) -> Raised:
    if isinstance(error, type):
        error = ctx.call(error)
    if error is BAD:
        raise PathEnded
    is_error = issubclass(python_type(error), BaseException)
    check(ctx, is_error, TypeError, "exceptions must derive from Exception")
    return formatting.raised(ctx, error)


def _raise(ctx: Context, error: PyValue, cause: PyValue = UNBOUND, anew: bool = False) -> NoReturn:
    split(ctx, error, lambda one: raise_(ctx, linked(ctx, _as_raised(ctx, one), cause, anew)))
    raise PathEnded


def _cause(ctx: Context, given: PyValue) -> PyValue:
    if given is None or not ctx.output.carries_links:
        return None
    return _as_raised(ctx, given)


def raise_statement(ctx: Context, node: ast.Raise) -> None:
    error = node.exc and expressions.evaluate(ctx, node.exc)
    cause = UNBOUND
    if node.cause:
        cause = split(ctx, expressions.evaluate(ctx, node.cause), partial(_cause, ctx))
    ctx.locate(node)
    if node.exc is None:
        check(ctx, bool(ctx.control.handling), RuntimeError, "No active exception to reraise")
        error = ctx.control.handling[-1]
    _raise(ctx, error, cause, anew=node.exc is not None)


def assert_statement(ctx: Context, node: ast.Assert) -> None:
    if not __debug__:
        return

    def fail() -> None:
        message = [expressions.evaluate(ctx, node.msg)] if node.msg else []
        ctx.locate(node)
        _raise(ctx, ctx.call(AssertionError, message))

    holds, fails = Target(ctx), Target(ctx)
    expressions.condition(ctx, node.test, holds, fails)
    with Target(ctx):
        join(ctx, fails)
        deferring(ctx, fail)
    ctx.locate(node)
    join(ctx, holds)


def try_statement(ctx: Context, node: ast.Try) -> None:
    if not node.finalbody:
        _try(ctx, node)
        return
    activation = ctx.position.activation
    loop = getattr(activation, "loop", None)

    def finish() -> None:
        inner, activation.loop = getattr(activation, "loop", None), loop  # type: ignore[assignment]
        try:
            ctx.execute(node.finalbody)
        finally:
            activation.loop = inner  # type: ignore[assignment]

    with protected(ctx, cleanup=finish, is_finally=True):
        _try(ctx, node)
    finish()


def _try(ctx: Context, node: ast.Try) -> None:
    after = Target(ctx)
    clauses = [(_classes(ctx, handler), Target(ctx)) for handler in node.handlers]
    with after:
        _caught_by(ctx, clauses, lambda: ctx.execute(node.body))
        ctx.execute(node.orelse)
        after.take()
    for handler, (_, caught) in zip(node.handlers, clauses, strict=True):
        with after:
            ctx.locate(handler)
            _handle(ctx, handler, join(ctx, caught))
            after.take()
    join_after(ctx, node, after)


def _classes(ctx: Context, handler: ast.ExceptHandler) -> Any:
    classes = expressions.evaluate(ctx, handler.type) if handler.type else BaseException
    return () if classes is BAD else ctx.constant(classes, "the exception to catch")


def _caught_by(
    ctx: Context, clauses: Sequence[tuple[PyValue, Target]], body: Callable[[], None]
) -> None:
    count = len(ctx.control.targets)
    ctx.control.targets += [target for _, target in clauses]
    try:
        with protected(ctx, clauses):
            body()
    finally:
        del ctx.control.targets[count:]


def _instance(ctx: Context, error: PyValue) -> PyValue:
    return split(ctx, error, lambda one: getattr(one, "instance", None) or one)


def _handle(ctx: Context, handler: ast.ExceptHandler, error: PyValue) -> None:
    if handler.name:
        variables.store(ctx, handler.name, _instance(ctx, error))
    with handling(ctx, error):
        ctx.execute(handler.body)
    if handler.name:
        variables.store(ctx, handler.name, UNBOUND)


def _within(ctx: Context, node: ast.With, position: int, entered: PyValue) -> None:
    if target := node.items[position].optional_vars:
        assign(ctx, target, entered)
    with_statement(ctx, node, position + 1)


def with_statement(ctx: Context, node: ast.With, position: int = 0) -> None:
    if position == len(node.items):
        ctx.execute(node.body)
        return
    item = node.items[position]
    manager = expressions.evaluate(ctx, item.context_expr)
    ctx.locate(item.context_expr)
    if type(manager) is Manager:
        manager.run(ctx, node, partial(_within, ctx, node, position))
        return
    leave = ctx.getattr(manager, "__exit__")
    entered = ctx.call(ctx.getattr(manager, "__enter__"))
    if item.optional_vars:
        assign(ctx, item.optional_vars, entered)

    def finish() -> None:
        ctx.locate(node)
        ctx.call(leave, [None, None, None])

    def body() -> None:
        is_errstate = seen_as(python_type(manager)) is np.errstate and type(manager) is not Held
        with traps.within(ctx, manager) if is_errstate else nullcontext():
            with_statement(ctx, node, position + 1)

    after, caught = Target(ctx), Target(ctx)
    # A manager that does nothing, such as np.errstate, leaves errors on their fast path.
    is_idle = manager is BAD or getattr(python_type(manager), "__module__", "").startswith(
        "adsil.frontend.library."
    )
    with after:
        with protected(ctx, cleanup=finish):
            caught.try_scope = (
                ctx.control.try_scope
            )  # so that an error does not also leave in the usual way
            _caught_by(ctx, [] if is_idle else [(BaseException, caught)], body)
        finish()
        after.take()
    with after:
        ctx.locate(node)
        error = join(ctx, caught)
        cls = split(ctx, error, python_type)
        with handling(ctx, error):
            is_handled = ctx.call(leave, [cls, _instance(ctx, error), None])
        branch(ctx, is_handled, lambda: None, lambda: _raise(ctx, error))
        after.take()
    join_after(ctx, node, after)
