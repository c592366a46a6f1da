"""Statements. One that is refused is noted, and the next is compiled all the same."""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import jump, throw
from adsil.frontend.core.flow import join
from adsil.frontend.core.opaque import discarded
from adsil.frontend.core.refusals import deferring
from adsil.frontend.core.values import BAD, UNBOUND, PyValue, Refusal
from adsil.frontend.python.debug_names import names_of
from adsil.frontend.python.objects import outside
from adsil.frontend.python.syntax import (
    assignments,
    expressions,
    generators,
    handlers,
    looping,
    patterns,
    variables,
)
from adsil.frontend.python.syntax.frames import join_after
from adsil.ir import ops


def execute(ctx: Context, body: Sequence[Any]) -> None:
    for node in body:
        try:
            deferring(ctx, partial(_HANDLERS.get(type(node), _other), ctx, node))
        except Refusal as refusal:
            if ctx.position.activation.scope is None:
                raise
            ctx.report(refusal)
            _poison(ctx, node)


def _poison(ctx: Context, statement: Any) -> None:
    """What a refused statement would have assigned is BAD, not missing."""
    activation = ctx.position.activation
    for node in ast.walk(statement):
        is_target = type(node) is ast.Name and type(node.ctx) is ast.Store
        name = node.id if is_target else getattr(node, "name", None)  # type: ignore[attr-defined]
        if name in activation.source.scope.bits:
            ctx.state.write(activation, name, BAD)


def _expression(ctx: Context, node: ast.Expr) -> None:
    value = node.value
    if not isinstance(value, ast.Yield | ast.YieldFrom):
        with discarded.replaced(ctx, value):
            expressions.evaluate(ctx, value)
        return
    activation = ctx.position.activation
    given = value.value and expressions.evaluate(ctx, value.value)
    ctx.locate(node)
    if type(value) is ast.Yield:
        activation.consumer(given, node)
    else:
        ctx.for_each(given, lambda item: activation.consumer(item, node))


def _return(ctx: Context, node: ast.Return) -> None:
    is_named = ctx.options.variables and ctx.position.activation.scope is not None
    if is_named:
        ctx.locate(node)
        ctx.builder.emit(ops.debug_return)
    value = node.value and expressions.evaluate(ctx, node.value)
    ctx.locate(node)
    jump(
        ctx,
        ctx.position.activation.returns,
        names_of(ctx).bind_result(value) if is_named else value,
    )


def _if(ctx: Context, node: ast.If) -> None:
    after, link, rest = Target(ctx), node, [node]
    with after:
        while len(rest) == 1 and type(link := rest[0]) is ast.If:
            yes, no = Target(ctx), Target(ctx)
            expressions.condition(ctx, link.test, yes, no)
            with after:
                join(ctx, yes)
                execute(ctx, link.body)
                after.take()
            join(ctx, no)
            ctx.locate(link.test)
            rest = link.orelse  # type: ignore[assignment]
        execute(ctx, rest)
        after.take()
    join_after(ctx, node, after)


def _jump(ctx: Context, node: ast.Break | ast.Continue) -> None:
    ctx.locate(node)
    jump(ctx, ctx.position.activation.loop[type(node) is ast.Continue])


def _define(ctx: Context, node: ast.FunctionDef) -> None:
    decorators = [expressions.evaluate(ctx, decorator) for decorator in node.decorator_list]
    function: PyValue = expressions.function(ctx, node)
    ctx.locate(node)
    for decorator in reversed(decorators):
        function = ctx.call(decorator, [function])
    variables.store(ctx, node.name, function)


def _imported(ctx: Context, name: str) -> PyValue:
    try:
        if ctx.position.activation.source.is_library:
            return importlib.import_module(name)
        return ctx.reads.read("import", None, name).value
    except ImportError as error:
        ctx.reads.read("missing", None, name)
        throw(ctx, type(error), str(error))


def _import(ctx: Context, node: ast.Import) -> None:
    ctx.locate(node)
    for alias in node.names:
        module, top = _imported(ctx, alias.name), alias.name.partition(".")[0]
        variables.store(ctx, alias.asname or top, module if alias.asname else _imported(ctx, top))


def _import_from(ctx: Context, node: ast.ImportFrom) -> None:
    ctx.locate(node)
    package = ctx.position.activation.home.__globals__.get("__package__")
    name = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
    module = _imported(ctx, name)
    for alias in node.names:
        value = (
            outside.read(ctx, "attribute", module, alias.name)
            if hasattr(module, alias.name)
            else UNBOUND
        )
        value = _imported(ctx, f"{name}.{alias.name}") if value is UNBOUND else value
        variables.store(ctx, alias.asname or alias.name, value)


def _nothing(ctx: Context, node: Any) -> None:
    pass


def _other(ctx: Context, node: Any) -> None:
    ctx.locate(node)
    if type(node) is ast.ClassDef:
        raise Refusal("cannot define a class here", "move it out of the function")
    raise Refusal("cannot compile this kind of statement")


_HANDLERS: dict[type, Callable[[Context, Any], None]] = {
    ast.Assign: assignments.assign_statement,
    ast.AnnAssign: assignments.annotated_statement,
    ast.AugAssign: assignments.augmented_statement,
    ast.Delete: assignments.del_statement,
    ast.Expr: _expression,
    ast.Return: _return,
    ast.If: _if,
    ast.For: looping.for_statement,
    ast.While: looping.while_statement,
    generators.Pulling: looping.run_pulling,
    generators.Loop: looping.run_loop,
    ast.Break: _jump,
    ast.Continue: _jump,
    ast.FunctionDef: _define,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.Pass: _nothing,
    ast.Global: _nothing,
    ast.Nonlocal: _nothing,
    ast.Match: patterns.match,
    ast.Raise: handlers.raise_statement,
    ast.Assert: handlers.assert_statement,
    ast.Try: handlers.try_statement,
    ast.With: handlers.with_statement,
}
