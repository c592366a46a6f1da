"""Statements. One that is refused is noted, and the next is compiled all the same."""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from adsil.frontend.core.exceptions import jump
from adsil.frontend.core.flow import Target
from adsil.frontend.core.scopes import EVERYTHING
from adsil.frontend.core.values import BAD, UNBOUND, Refusal
from adsil.frontend.python import loops
from adsil.frontend.python.objects import iteration
from adsil.frontend.python.syntax import expressions, generators, handlers, patterns, variables
from adsil.ir import ops

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context

Iterate = Callable[[Sequence[Any]], None]


def evaluate(ctx: Context, node: Any) -> Any:
    return expressions.evaluate(ctx, node)


def execute(ctx: Context, body: Sequence[Any]) -> None:
    for node in body:
        try:
            _HANDLERS.get(type(node), _other)(ctx, node)
        except Refusal as refusal:
            if ctx.activation.scope is None:
                raise
            ctx.report(refusal)
            _spoil(ctx, node)


def _spoil(ctx: Context, statement: Any) -> None:
    """What a refused statement would have assigned is BAD, not missing."""
    activation = ctx.activation
    for node in ast.walk(statement):
        is_target = type(node) is ast.Name and type(node.ctx) is ast.Store
        name = node.id if is_target else getattr(node, "name", None)  # type: ignore[attr-defined]
        if name in activation.source.scope.bits:
            ctx.state.write(activation, name, BAD)


def join_after(ctx: Context, node: Any, after: Target) -> None:
    """Carry on after a statement, with only the variables that are needed there."""
    activation = ctx.activation
    activation.live = activation.source.scope.live_after.get(node, EVERYTHING)
    ctx.locate(node)
    try:
        after.join()
    finally:
        activation.live = EVERYTHING


def assign(ctx: Context, target: Any, value: Any) -> None:
    """With UNBOUND, this deletes."""
    cls = type(target)
    if cls is ast.Name:
        ctx.locate(target)
        variables.store(ctx, target.id, value)
    elif cls is ast.Subscript:
        whole, index = evaluate(ctx, target.value), evaluate(ctx, target.slice)
        ctx.locate(target)
        ctx.delitem(whole, index) if value is UNBOUND else ctx.setitem(whole, index, value)
    elif cls is ast.Attribute:
        whole = evaluate(ctx, target.value)
        ctx.locate(target)
        ctx.setattr(whole, ctx.activation.source.attribute(target.attr), value)
    else:
        parts = target.elts
        star = next((k for k, part in enumerate(parts) if type(part) is ast.Starred), None)
        counts = (len(parts), None) if star is None else (star, len(parts) - star - 1)
        ctx.locate(target)
        items = [value] * len(parts) if value is UNBOUND else iteration.unpack(ctx, value, *counts)
        for part, item in zip(parts, items, strict=True):
            assign(ctx, part.value if type(part) is ast.Starred else part, item)


def _assign(ctx: Context, node: ast.Assign) -> None:
    value = evaluate(ctx, node.value)
    for target in node.targets:
        assign(ctx, target, value)


def _annotated(ctx: Context, node: ast.AnnAssign) -> None:
    if node.value is not None:
        assign(ctx, node.target, evaluate(ctx, node.value))


def _augmented(ctx: Context, node: ast.AugAssign) -> None:
    target = node.target

    def updated(old: Any) -> Any:
        operand = evaluate(ctx, node.value)
        ctx.locate(node)
        return ctx.inplace(expressions.OPERATORS[type(node.op)], old, operand)

    if isinstance(target, ast.Name):
        assign(ctx, target, updated(evaluate(ctx, target)))
        return
    whole = evaluate(ctx, target.value)
    if isinstance(target, ast.Attribute):
        name = ctx.activation.source.attribute(target.attr)
        ctx.locate(target)
        ctx.setattr(whole, name, updated(ctx.getattr(whole, name)))
        return
    index = evaluate(ctx, target.slice)
    ctx.locate(target)
    old = ctx.getitem(whole, index)
    new = updated(old)
    if new is not old or not _is_view(whole, index, old):
        ctx.setitem(whole, index, new)


def _is_view(whole: Any, index: Any, part: Any) -> bool:
    """Whether `part`, which is `whole[index]`, is an array that shares the whole's memory."""
    parts = index if type(index) is tuple else (index,)
    is_basic = not any(hasattr(p, "rank") or hasattr(p, "cls") or type(p) is tuple for p in parts)
    if not (is_basic and hasattr(whole, "rank") and hasattr(part, "rank")):
        return False
    source = part.value.definition
    return part.value is whole.value or (source is not None and source.op is ops.view)


def _delete(ctx: Context, node: ast.Delete) -> None:
    for target in node.targets:
        if type(target) is ast.Name:
            evaluate(ctx, target)
        assign(ctx, target, UNBOUND)


def _expression(ctx: Context, node: ast.Expr) -> None:
    value = node.value
    if not isinstance(value, ast.Yield | ast.YieldFrom):
        evaluate(ctx, value)
        return
    activation = ctx.activation
    given = value.value and evaluate(ctx, value.value)
    ctx.locate(node)
    if type(value) is ast.Yield:
        activation.consumer(given, node)
    else:
        ctx.for_each(given, lambda item: activation.consumer(item, node))


def _return(ctx: Context, node: ast.Return) -> None:
    is_named = ctx.variables and ctx.activation.scope is not None
    if is_named:
        ctx.locate(node)
        ctx.builder.emit(ops.debug_return)
    value = node.value and evaluate(ctx, node.value)
    ctx.locate(node)
    jump(ctx, ctx.activation.returns, ctx.names.bind_result(value) if is_named else value)


def _if(ctx: Context, node: ast.If) -> None:
    after, link, rest = Target(ctx), node, [node]
    with after:
        while len(rest) == 1 and type(link := rest[0]) is ast.If:
            yes, no = Target(ctx), Target(ctx)
            expressions.condition(ctx, link.test, yes, no)
            with after:
                yes.join()
                execute(ctx, link.body)
                after.take()
            no.join()
            ctx.locate(link.test)
            rest = link.orelse  # type: ignore[assignment]
        execute(ctx, rest)
        after.take()
    join_after(ctx, node, after)


def breakable(ctx: Context, node: Any, repeat: Callable[[Iterate], None]) -> None:
    """A loop with its `else`. `repeat` is given what runs the statements of an iteration."""
    activation, after = ctx.activation, Target(ctx)
    at_head = activation.source.scope.live_at_head.get(node, EVERYTHING)
    outer = getattr(activation, "loop", None)

    def iterate(body: Sequence[Any]) -> None:
        activation.live = EVERYTHING
        try:
            with Target(ctx) as following:
                activation.loop = after, following
                execute(ctx, body)
                following.take()
        finally:
            activation.live = at_head
        ctx.locate(node)
        following.join()

    with after:
        ctx.locate(node)
        activation.live = at_head
        try:
            repeat(iterate)
        finally:
            activation.live, activation.loop = EVERYTHING, outer  # type: ignore[assignment]
        execute(ctx, node.orelse)
        after.take()
    join_after(ctx, node, after)


def _for(ctx: Context, node: ast.For) -> None:
    iterable, activation = evaluate(ctx, node.iter), ctx.activation

    def repeat(iterate: Iterate) -> None:
        def body(item: Any) -> None:
            at_head, activation.live = activation.live, EVERYTHING
            try:
                assign(ctx, node.target, item)
            finally:
                activation.live = at_head
            iterate(node.body)

        ctx.for_each(iterable, body)

    breakable(ctx, node, repeat)


def repeat_while(ctx: Context, node: ast.While, iterate: Iterate) -> None:
    activation = ctx.activation

    def test(inside: Target, done: Target) -> None:
        at_head, activation.live = activation.live, EVERYTHING
        try:
            expressions.condition(ctx, node.test, inside, done)
        finally:
            activation.live = at_head

    loops.while_loop(ctx, test, lambda: iterate(node.body))


def _while(ctx: Context, node: ast.While) -> None:
    breakable(ctx, node, lambda iterate: repeat_while(ctx, node, iterate))


def _jump(ctx: Context, node: ast.Break | ast.Continue) -> None:
    ctx.locate(node)
    jump(ctx, ctx.activation.loop[type(node) is ast.Continue])


def _define(ctx: Context, node: ast.FunctionDef) -> None:
    decorators = [evaluate(ctx, decorator) for decorator in node.decorator_list]
    function = expressions.function(ctx, node)
    ctx.locate(node)
    for decorator in reversed(decorators):
        function = ctx.call(decorator, [function])
    variables.store(ctx, node.name, function)


def _imported(ctx: Context, name: str) -> Any:
    try:
        if ctx.activation.source.is_library:
            return importlib.import_module(name)
        return ctx.reads.read("import", None, name).value
    except ImportError as error:
        ctx.throw(type(error), str(error))


def _import(ctx: Context, node: ast.Import) -> None:
    ctx.locate(node)
    for alias in node.names:
        module, top = _imported(ctx, alias.name), alias.name.partition(".")[0]
        variables.store(ctx, alias.asname or top, module if alias.asname else _imported(ctx, top))


def _import_from(ctx: Context, node: ast.ImportFrom) -> None:
    ctx.locate(node)
    package = ctx.activation.home.__globals__.get("__package__")
    name = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
    module = _imported(ctx, name)
    for alias in node.names:
        value = (
            ctx.read("attribute", module, alias.name) if hasattr(module, alias.name) else UNBOUND
        )
        value = _imported(ctx, f"{name}.{alias.name}") if value is UNBOUND else value
        variables.store(ctx, alias.asname or alias.name, value)


def _nothing(ctx: Context, node: Any) -> None:
    pass


def _other(ctx: Context, node: Any) -> None:
    if type(node) is generators.Pulling:
        return generators.run_pulling(ctx, node)
    if type(node) is generators.Loop:
        return generators.run_loop(ctx, node)
    ctx.locate(node)
    if type(node) is ast.ClassDef:
        raise Refusal("cannot define a class here", "move it out of the function")
    raise Refusal("cannot compile this kind of statement")


_HANDLERS: dict[type, Callable[[Context, Any], None]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.Expr: _expression,
    ast.Return: _return,
    ast.If: _if,
    ast.For: _for,
    ast.While: _while,
    ast.Break: _jump,
    ast.Continue: _jump,
    ast.FunctionDef: _define,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.Pass: _nothing,
    ast.Global: _nothing,
    ast.Nonlocal: _nothing,
    ast.Match: lambda ctx, node: patterns.match(ctx, node),
    ast.Raise: lambda ctx, node: handlers.raise_statement(ctx, node),
    ast.Assert: lambda ctx, node: handlers.assert_statement(ctx, node),
    ast.Try: lambda ctx, node: handlers.try_statement(ctx, node),
    ast.With: lambda ctx, node: handlers.with_statement(ctx, node),
}
