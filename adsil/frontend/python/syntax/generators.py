"""Generators, and the comprehensions that are made of them.

A pulled generator resumes by running what is left of its text after the `yield` where it stopped.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from types import GeneratorType
from typing import Any

from adsil.frontend.core import escapes
from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import (
    Raised,
    catching_stop,
    is_seen,
    jump,
    on_stop,
    protected,
    raise_,
    throw,
)
from adsil.frontend.core.flow import join, split
from adsil.frontend.core.position import Activation
from adsil.frontend.core.refusals import refuse_if_reached
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.scopes import EVERYTHING, ITEMS, Scope, at
from adsil.frontend.core.values import PathEnded, PyValue, Refusal
from adsil.frontend.python.objects.iteration import BUSY, DONE, POSITION, Iterator
from adsil.frontend.python.syntax import frames

START = "start"


class Generator(Iterator):
    """A staged generator. Its position is START, or the statement that yielded last."""

    __slots__ = ("activation", "by_hand")

    def __init__(self, ctx: Context, activation: Activation) -> None:
        self.activation, self.by_hand = activation, False
        ctx.state.create(self, None, {POSITION: START})

    def python_type(self) -> type:
        return GeneratorType

    def stream(self, ctx: Context, body: Callable[[Any], None], within: bool = False) -> None:
        """With `within`, the generator's own handlers are open around the body."""
        if self.by_hand or self.position(ctx) is not START or self._outlives_a_loop(ctx):
            return super().stream(ctx, body)
        activation, try_scope, here = self.activation, ctx.control.try_scope, ctx.builder.loc
        place = ctx.position.save()

        def abandon() -> None:
            message = "this leaves a generator unfinished inside its `try` or `with`"
            refuse_if_reached(ctx, Refusal(message, "run it to its end, or make a list of it"))

        def consume(item: PyValue, _: PyValue) -> None:
            inner, inner_try = ctx.position.save(), ctx.control.try_scope
            ctx.control.try_scope = inner_try if within else try_scope
            ctx.position.restore(place)
            try:
                must_close = not within and is_seen(inner_try, GeneratorExit, until=try_scope)
                with ctx.at(here), protected(ctx, cleanup=abandon) if must_close else nullcontext():
                    self._throwing_in(ctx, lambda: body(item)) if within else body(item)
            finally:
                ctx.position.restore(inner)
                ctx.control.try_scope = inner_try

        escapes.write(ctx, self, POSITION, BUSY)
        activation.consumer, activation.live = consume, EVERYTHING
        try:
            if within:
                self._run_as_manager(ctx)
            else:
                self._run(ctx, lambda: frames.run(ctx, activation))
        finally:
            activation.live = 0
        activation.finish()
        return escapes.write(ctx, self, POSITION, DONE)

    def _throwing_in(self, ctx: Context, body: Callable[[], None]) -> None:
        def mark(error: Raised) -> None:
            parts = error.message, error.instance, error.args
            raise_(ctx, Raised(error.cls, *parts, self.activation.path, error.links))

        catching_stop(ctx, body, lambda error: split(ctx, error, mark))

    def _run_as_manager(self, ctx: Context) -> None:
        """The StopIteration of a `with`'s body comes out as it is, unlike the generator's own."""

        def convert(error: Raised) -> None:
            if error.passes == self.activation.path:
                raise_(ctx, error)
            throw(ctx, RuntimeError, "generator raised StopIteration")

        run = partial(frames.run, ctx, self.activation)
        catching_stop(ctx, run, lambda error: split(ctx, error, convert))

    def _run(self, ctx: Context, body: Callable[[], PyValue]) -> None:
        """StopIteration ends a built-in iterator, and passes through a comprehension."""
        source = self.activation.source

        def stopped() -> None:
            if not source.is_library:
                escapes.write(ctx, self, POSITION, DONE)
                throw(ctx, RuntimeError, "generator raised StopIteration")

        kinds = (ast.FunctionDef, *[ast.GeneratorExp] * (not source.is_library))
        is_built_in = self.activation.home.__module__.endswith((".iterators", ".itertools_"))
        if type(source.scope.node) in kinds and (is_built_in or not source.is_library):
            on_stop(ctx, body, stopped)
        else:
            body()

    def _outlives_a_loop(self, ctx: Context) -> bool:
        return bool(ctx.loops.open) and ctx.loops.open[-1].clock > self.made_at

    def pull(self, ctx: Context, exhausted: Target) -> PyValue:
        activation, stopped = self.activation, Target(ctx)
        rests = _continuations(activation.source.scope)

        def stop(item: PyValue, statement: Any) -> None:
            if statement not in rests:
                help = "loop over the generator once, or make a list of it"
                raise Refusal("cannot take items one by one from inside `try` or `with`", help)
            escapes.write(ctx, self, POSITION, statement)
            stopped.take(item)
            raise PathEnded

        def finish(rest: list[Any]) -> None:
            with ctx.inside(activation):
                activation.returns = returns = Target(ctx)
                with returns:
                    ctx.execute(rest)
                    returns.take()
            join(ctx, returns)

        def resume(position: PyValue) -> None:
            if position is not DONE:
                activation.consumer, activation.live = stop, EVERYTHING
                self._run(ctx, lambda: finish(rests[position]))
                escapes.write(ctx, self, POSITION, DONE)
            jump(ctx, exhausted)

        with stopped:
            split(ctx, self.position(ctx), resume)
        return join(ctx, stopped)


@intrinsic(GeneratorType.close)
def _close(ctx: Context, generator: Generator, /) -> None:
    """One that is pulled from never stops inside a `try`, so nothing is left to run."""
    generator.position(ctx)
    escapes.write(ctx, generator, POSITION, DONE)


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


def synthetic(cls: Any, place: Any, **parts: Any) -> Any:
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
            result.append(synthetic(Pulling, node, source=node.iter, target=node.target, **parts))
        elif type(node) in (ast.If, ast.While):
            parts = {"body": _rewritten(node.body), "orelse": _rewritten(node.orelse)}
            result.append(at(node, type(node)(test=node.test, **parts)))
        elif type(node) is ast.Expr and type(node.value) is ast.YieldFrom:
            name = f".item{node.lineno}"
            target, item = (at(node, ast.Name(name, use)) for use in (ast.Store(), ast.Load()))
            inner = [at(node, ast.Expr(at(node, ast.Yield(item))))]
            source = node.value.value
            result.append(
                synthetic(Pulling, node, source=source, target=target, body=inner, orelse=[])
            )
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
            visit(node.body, lambda rest: finish([synthetic(Loop, node, loop=node, rest=rest)]))

    visit(found[START], list)
    return found


def comprehension(ctx: Context, node: Any, items: PyValue) -> Generator:
    outer = ctx.position.activation
    activation = frames.activate(ctx, outer.source.inner(node), outer, outer.home, {ITEMS: items})
    return Generator(ctx, activation)
