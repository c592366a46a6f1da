"""Generators, and the comprehensions that are made of them.

A pulled generator resumes by running what is left of its text after the `yield` where it stopped.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import cache
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from adsil.frontend.core.exceptions import jump
from adsil.frontend.core.flow import Target
from adsil.frontend.core.functions import Activation
from adsil.frontend.core.scopes import EVERYTHING, ITEMS, Scope, at
from adsil.frontend.core.values import Choice, PathEnded, Refusal
from adsil.frontend.python import calls
from adsil.frontend.python.objects import iteration
from adsil.frontend.python.objects.iteration import BUSY, DONE, POSITION, Iterator
from adsil.frontend.python.syntax import statements

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context

START = "start"


class Generator(Iterator):
    """Its position is START, or the statement that yielded last."""

    __slots__ = ("activation", "by_hand")

    def __init__(self, ctx: Context, activation: Activation) -> None:
        self.activation, self.by_hand = activation, False
        ctx.state.create(self, None, {POSITION: START})

    def python_type(self) -> type:
        return GeneratorType

    def stream(self, ctx: Context, body: Callable[[Any], None]) -> None:
        if self.by_hand or self.position(ctx) is not START or self._outlives_a_loop(ctx):
            return super().stream(ctx, body)
        activation, guard, here = self.activation, ctx.guard, ctx.builder.loc
        place = ctx.activation, ctx.path, ctx.node, ctx.shown, ctx.in_library

        def consume(item: Any, _: Any) -> None:
            inner = ctx.activation, ctx.path, ctx.node, ctx.shown, ctx.in_library
            inner_guard, ctx.guard = ctx.guard, guard
            ctx.activation, ctx.path, ctx.node, ctx.shown, ctx.in_library = place
            try:
                with ctx.at(here):
                    body(item)
            finally:
                ctx.activation, ctx.path, ctx.node, ctx.shown, ctx.in_library = inner
                ctx.guard = inner_guard

        ctx.write(self, POSITION, BUSY)
        activation.consumer, activation.live = consume, EVERYTHING
        try:
            calls.run(ctx, activation)
        finally:
            activation.live = 0
        return ctx.write(self, POSITION, DONE)

    def _outlives_a_loop(self, ctx: Context) -> bool:
        return bool(ctx.loops) and ctx.loops[-1].clock > self.made_at

    def pull(self, ctx: Context, exhausted: Target) -> Any:
        activation, stopped = self.activation, Target(ctx)
        rests = _continuations(activation.source.scope)

        def stop(item: Any, statement: Any) -> None:
            if statement not in rests:
                help = "loop over the generator once, or make a list of it"
                raise Refusal("cannot take items one by one from inside `try` or `with`", help)
            ctx.write(self, POSITION, statement)
            stopped.take(item)
            raise PathEnded

        def resume(position: Any) -> None:
            if position is not DONE:
                activation.consumer, activation.live = stop, EVERYTHING
                with ctx.inside(activation):
                    activation.returns = returns = Target(ctx)
                    with returns:
                        statements.execute(ctx, rests[position])
                        returns.take()
                returns.join()
                ctx.write(self, POSITION, DONE)
            jump(ctx, exhausted)

        with stopped:
            ctx.split(self.position(ctx), resume)
        return stopped.join()


class Pulling(ast.stmt):
    """A `for` or `yield from` whose iterator is kept in the activation, under this node."""

    _fields = ()
    source: Any
    target: Any  # None for `yield from`
    body: list[Any]
    orelse: list[Any]


class Loop(ast.stmt):
    """`loop`, once its iterator is made, after the `rest` of an iteration."""

    _fields = ()
    loop: Any
    rest: list[Any]


def _made(cls: Any, place: Any, **parts: Any) -> Any:
    node = cls()
    vars(node).update(parts)
    node.lineno, node.end_lineno = place.lineno, place.end_lineno
    node.col_offset, node.end_col_offset = place.col_offset, place.end_col_offset
    return node


def _rewritten(body: Sequence[Any]) -> list[Any]:
    """Statements whose loops can be left at a `yield` and entered again."""
    result = []
    for node in body:
        if not any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in ast.walk(node)):
            result.append(node)
        elif type(node) is ast.For:
            parts = {"body": _rewritten(node.body), "orelse": _rewritten(node.orelse)}
            result.append(_made(Pulling, node, source=node.iter, target=node.target, **parts))
        elif type(node) in (ast.If, ast.While):
            parts = {"body": _rewritten(node.body), "orelse": _rewritten(node.orelse)}
            result.append(at(node, type(node)(test=node.test, **parts)))
        elif type(node) is ast.Expr and type(node.value) is ast.YieldFrom:
            name = f".item{node.lineno}"
            target, item = (at(node, ast.Name(name, use)) for use in (ast.Store(), ast.Load()))
            inner = [at(node, ast.Expr(at(node, ast.Yield(item))))]
            source = node.value.value
            result.append(_made(Pulling, node, source=source, target=target, body=inner, orelse=[]))
        else:
            result.append(node)
    return result


@cache
def _continuations(scope: Scope) -> dict[Any, list[Any]]:
    """What is left to run, at the start and after each `yield`."""
    found: dict[Any, list[Any]] = {START: _rewritten(scope.body)}

    def visit(body: list[Any], finish: Callable[[list[Any]], list[Any]]) -> None:
        for index, node in enumerate(body):
            following = body[index + 1 :]
            if type(node) is ast.Expr and type(node.value) is ast.Yield:
                found[node] = finish(following)
            elif type(node) in (ast.If, ast.While, Pulling):
                inside(node, lambda rest, following=following: finish([*rest, *following]))  # type: ignore[misc]

    def inside(node: Any, finish: Callable[[list[Any]], list[Any]]) -> None:
        visit(node.orelse, finish)
        if type(node) is ast.If:
            visit(node.body, finish)
        else:
            visit(node.body, lambda rest: finish([_made(Loop, node, loop=node, rest=rest)]))

    visit(found[START], list)
    return found


def run_pulling(ctx: Context, node: Pulling) -> None:
    items = statements.evaluate(ctx, node.source)
    if isinstance(items, Iterator) or type(items) is Choice or not iteration.indexed(ctx, items):
        ctx.state.write(ctx.activation, node, (iteration.iterator_of(ctx, items), None))
    else:  # with its position beside it, so that no iterator has to cross a join
        ctx.state.write(ctx.activation, node, (items, 0))
    run_loop(ctx, _made(Loop, node, loop=node, rest=[]))


def run_loop(ctx: Context, node: Loop) -> None:
    loop, activation = node.loop, ctx.activation

    def repeat(iterate: Callable[[Sequence[Any]], None]) -> None:
        iterate(node.rest)
        if type(loop) is ast.While:
            statements.repeat_while(ctx, loop, iterate)
            return

        def test(more: Target, exhausted: Target) -> None:
            state = ctx.present(activation.slots[loop], RuntimeError, "")
            statements.assign(ctx, loop.target, ctx.split(state, lambda s: advance(s, exhausted)))
            more.take()

        ctx.while_loop(test, lambda: iterate(loop.body))

    def advance(state: tuple[Any, Any], exhausted: Target) -> Any:
        items, position = ctx.usable(state[0]), state[1]
        if position is None:
            return iteration.pull(ctx, items, exhausted)
        ctx.state.write(activation, loop, (items, ctx.binary("add", position, 1)))
        return ctx.split(
            items, lambda o: iteration.item_or(ctx, iteration.indexed(ctx, o), position, exhausted)
        )

    statements.breakable(ctx, loop, repeat)


def comprehension(ctx: Context, node: Any, items: Any) -> Generator:
    outer = ctx.activation
    activation = calls.activate(ctx, outer.source.inner(node), outer, outer.home, {ITEMS: items})
    return Generator(ctx, activation)
