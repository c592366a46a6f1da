"""The statements `for` and `while`, and their forms in a generator that is resumed."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import present
from adsil.frontend.core.flow import join, split, usable
from adsil.frontend.core.scopes import EVERYTHING
from adsil.frontend.core.values import Choice, PyValue
from adsil.frontend.python.objects import iteration, views
from adsil.frontend.python.objects.iteration import Iterator
from adsil.frontend.python.syntax import expressions
from adsil.frontend.python.syntax.assignments import assign
from adsil.frontend.python.syntax.frames import join_after
from adsil.frontend.python.syntax.generators import Loop, Pulling, synthetic

Iterate = Callable[[Sequence[Any]], None]


def breakable(ctx: Context, node: Any, repeat: Callable[[Iterate], None]) -> None:
    """A loop with its `else`. `repeat` is given what runs the statements of an iteration."""
    activation, after = ctx.position.activation, Target(ctx)
    at_head = activation.source.scope.live_at_head.get(node, EVERYTHING)
    outer = getattr(activation, "loop", None)

    def iterate(body: Sequence[Any]) -> None:
        activation.live = EVERYTHING
        try:
            with Target(ctx) as following:
                activation.loop = after, following
                ctx.execute(body)
                following.take()
        finally:
            activation.live = at_head
        ctx.locate(node)
        join(ctx, following)

    with after:
        ctx.locate(node)
        activation.live = at_head
        try:
            repeat(iterate)
        finally:
            activation.live, activation.loop = EVERYTHING, outer  # type: ignore[assignment]
        ctx.execute(node.orelse)
        after.take()
    join_after(ctx, node, after)


def for_statement(ctx: Context, node: ast.For) -> None:
    iterable, activation = expressions.evaluate(ctx, node.iter), ctx.position.activation

    def repeat(iterate: Iterate) -> None:
        def body(item: PyValue) -> None:
            at_head, activation.live = activation.live, EVERYTHING
            try:
                assign(ctx, node.target, item)
            finally:
                activation.live = at_head
            iterate(node.body)

        ctx.for_each(iterable, body)

    breakable(ctx, node, repeat)


def repeat_while(ctx: Context, node: ast.While, iterate: Iterate) -> None:
    activation = ctx.position.activation

    def test(inside: Target, done: Target) -> None:
        at_head, activation.live = activation.live, EVERYTHING
        try:
            expressions.condition(ctx, node.test, inside, done)
        finally:
            activation.live = at_head

    ctx.while_loop(test, lambda: iterate(node.body))


def while_statement(ctx: Context, node: ast.While) -> None:
    breakable(ctx, node, lambda iterate: repeat_while(ctx, node, iterate))


def run_pulling(ctx: Context, node: Pulling) -> None:
    items = expressions.evaluate(ctx, node.source)
    is_plain = not isinstance(items, Iterator | Choice) and iteration.is_indexed(ctx, items)
    if is_plain and views.is_keyed(items):
        items = views.started(ctx, items)
    if not is_plain:
        ctx.state.write(ctx.position.activation, node, (iteration.iterator_of(ctx, items), None))
    else:  # with its position beside it, so that no iterator has to cross a join
        ctx.state.write(ctx.position.activation, node, (items, 0))
    run_loop(ctx, synthetic(Loop, node, loop=node, rest=[]))


def run_loop(ctx: Context, node: Loop) -> None:
    loop, activation = node.loop, ctx.position.activation

    def repeat(iterate: Callable[[Sequence[Any]], None]) -> None:
        iterate(node.rest)
        if type(loop) is ast.While:
            repeat_while(ctx, loop, iterate)
            return

        def test(more: Target, exhausted: Target) -> None:
            state = present(ctx, activation.slots[loop], RuntimeError, "")
            assign(ctx, loop.target, split(ctx, state, lambda s: advance(s, exhausted)))
            more.take()

        ctx.while_loop(test, lambda: iterate(loop.body))

    def advance(state: tuple[Any, Any], exhausted: Target) -> PyValue:
        items, position = usable(ctx, state[0]), state[1]
        if position is None:
            return iteration.pull(ctx, items, exhausted)
        ctx.state.write(activation, loop, (items, ctx.binary("add", position, 1)))
        return split(
            ctx,
            items,
            lambda o: iteration.item_or(ctx, iteration.indexed(ctx, o), position, exhausted),
        )

    breakable(ctx, loop, repeat)
