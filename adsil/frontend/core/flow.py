"""Branches and joins.

A jump leaves its block open, as an `Exit` of a `Target`. When all are in, `join` finds what differs
between them, closes each block with the arguments for that, and carries on in a new block.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from adsil.frontend.core import abstract
from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Exit, Target
from adsil.frontend.core.refusals import deferring
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.state import Store, Version, writes
from adsil.frontend.core.values import BAD, UNBOUND, Choice, PathEnded, PyValue, Scalar, Unusable
from adsil.frontend.core.widening import MAX_OPTIONS, Widener, too_many_forms
from adsil.ir import ops
from adsil.ir.module import Block, Edge, Value
from adsil.ir.types import I1

_FEW_CASES = 16  # more numbers than this are looked up in a table


def resume(ctx: Context, exit: Exit) -> None:
    ctx.state.move(exit.version)
    ctx.builder.block, ctx.builder.loc = exit.block, exit.location


def join(ctx: Context, target: Target) -> Any:
    """Carry on from all the jumps to a target, giving the value that they brought."""
    exits = target.exits
    if not exits:
        raise PathEnded
    builder, state = ctx.builder, ctx.state
    here = builder.loc
    if len(exits) == 1:
        state.move(exits[0].version)
        builder.block = exits[0].block
        return exits[0].value
    versions = [exit.version for exit in exits]
    fork = state.fork_of(versions)
    live: list[tuple[Store, Any]] = []
    dead: list[tuple[Store, Any]] = []
    for store, key in writes(fork, versions):
        (live if store.is_live(key) else dead).append((store, key))
    rows = []
    for exit in exits:
        state.move(exit.version)
        row = [*(store.slots.get(key, UNBOUND) for store, key in live), exit.value]
        rows.append([narrow(ctx, value) if type(value) is Choice else value for value in row])
    merged = list(rows[0])
    varying = [
        column
        for column, first in enumerate(merged)
        if not all(abstract.same_constant(first, row[column]) for row in rows)
    ]
    for column in varying:
        if column < len(live):
            live[column][0].before_merging(ctx, live[column][1], loops=False)
    rows = [[row[column] for column in varying] for row in rows]
    found = _common_avals(ctx, exits, rows, fork) if varying else []
    values = _close(ctx, exits, rows, found, fork)
    state.move(fork)
    builder.loc = here
    flat = iter(values)
    for column, aval in zip(varying, found, strict=True):
        merged[column] = abstract.rebuild(ctx, aval, flat)
    for store, key in dead:
        state.write(store, key, UNBOUND)
    for (store, key), value in zip(live, merged, strict=False):
        state.write(store, key, value)
    if ctx.options.variables:
        ctx.name_merged([live[column] for column in varying if column < len(live)])
    return merged[-1]


def _common_avals(
    ctx: Context, exits: Sequence[Exit], rows: list[list[PyValue]], fork: Version
) -> list[abstract.AbstractValue]:
    widener = Widener(ctx, fork.depth)
    found: list[Any] = [None] * len(rows[0])
    widener.again = True
    while widener.again:
        widener.again = False
        for exit, row in zip(exits, rows, strict=True):
            ctx.state.move(exit.version)
            widener.next_path()
            found = list(map(widener.absorb, found, row))
    return found


def _close(
    ctx: Context,
    exits: Sequence[Exit],
    rows: list[list[PyValue]],
    found: Sequence[abstract.AbstractValue],
    fork: Version,
) -> list[Value]:
    """Jump from each exit to a new block, and give the run-time parts as they are seen there."""
    builder, after = ctx.builder, Block("joined")
    flats, edges = [], []
    for exit, row in zip(exits, rows, strict=True):
        resume(ctx, exit)
        flat: list[Value] = []
        for aval, value in zip(found, row, strict=True):
            abstract.flatten(ctx, aval, value, flat, fork.depth)
        flats.append(flat)
        edges.append(Edge(after))
        builder.emit(ops.br).edges = edges[-1:]
    values = []
    for column in zip(*flats, strict=True):
        if all(value is column[0] for value in column) and not ctx.options.variables:
            values.append(column[0])
            continue
        values.append(after.add_param(column[0].type))
        for edge, value in zip(edges, column, strict=True):
            edge.args.append(value)
    ctx.function.blocks.append(after)
    builder.block = after
    return values


def fork(ctx: Context, condition: PyValue, if_true: Target, if_false: Target) -> None:
    """End the current path with a jump that depends on a value's truth."""
    condition = ctx.truth(condition)
    if condition is BAD:
        condition = Scalar(Value(I1))
    elif type(condition) is Scalar and condition.value in ctx.output.flags:
        # If either side is refused, the next attempt compiles only the side that is asked for.
        ctx.attempt.wanted_constants = True
        known = ctx.known(condition) if ctx.options.eager else None
        condition = condition if known is None else known
    if type(condition) is not Scalar:
        (if_true if condition else if_false).take()
        return
    builder, start = ctx.builder, ctx.state.now
    blocks = ctx.function.add_block("then"), ctx.function.add_block("else")
    builder.cond_br(condition.value, Edge(blocks[0]), Edge(blocks[1]))
    tag, *tags = ctx.state.implications.get(condition.value, (None, (), ()))
    for block, target, possible in zip(blocks, (if_true, if_false), tags, strict=True):
        ctx.state.move(start)
        if possible:
            ctx.state.write(ctx.state.knowledge, tag, possible)
        builder.block = block
        target.take()


def branch(
    ctx: Context, condition: PyValue, then: Callable[[], PyValue], other: Callable[[], PyValue]
) -> PyValue:
    condition = ctx.truth(condition)
    if not isinstance(condition, Scalar) and condition is not BAD:
        return then() if condition else other()
    here, sides = ctx.builder.loc, (Target(ctx), Target(ctx))
    fork(ctx, condition, *sides)
    after = Target(ctx)
    for side, action in zip(sides, (then, other), strict=True):
        with after:
            ctx.builder.loc = here
            join(ctx, side)
            after.take(deferring(ctx, action))
    ctx.builder.loc = here
    return join(ctx, after)


def switch(
    ctx: Context, tag: Value, cases: Sequence[int], action: Callable[[int], PyValue]
) -> PyValue:
    """Run `action(case)` for the case, of those given in order, that equals `tag`."""
    builder, here, after = ctx.builder, ctx.builder.loc, Target(ctx)
    pending = [(builder.block, cases)]
    start = ctx.state.now
    while pending:
        builder.block, cases = pending.pop()
        builder.loc = here
        ctx.state.move(start)
        if len(cases) == 1:
            with after:
                after.take(deferring(ctx, partial(action, cases[0])))
            continue
        half = len(cases) // 2
        low, high = ctx.function.add_block("case"), ctx.function.add_block("case")
        builder.cond_br(builder.cmp("lt", tag, cases[half]), Edge(low), Edge(high))
        pending += (high, cases[half:]), (low, cases[:half])
    builder.loc = here
    return join(ctx, after)


def _among(tags: Sequence[int], known: set[int]) -> Sequence[int]:
    return [tag for tag in tags if tag in known]


def narrow(ctx: Context, choice: Choice) -> PyValue:
    """The choice less the options that tests on this path have ruled out."""
    known = ctx.state.knowledge.slots.get(choice.tag)
    possible = choice.possible if known is None else _among(choice.possible, set(known))
    if len(possible) <= 1:  # with none, this path is never taken
        return choice.options[(possible or choice.possible)[0]]
    return choice if known is None else Choice(choice.tag, choice.options, possible)


def split(ctx: Context, value: PyValue, action: Callable[[Any], PyValue]) -> Any:
    if type(value) is Choice:
        value = narrow(ctx, value)
    if type(value) is not Choice:
        return action(value)
    choice, start = value, Savepoint(ctx)
    answers: dict[int, Any] = {}

    def case(index: int) -> PyValue:
        ctx.state.write(ctx.state.knowledge, choice.tag, (index,))
        block, version = ctx.builder.block, ctx.state.now
        result = action(choice.options[index])
        if ctx.builder.block is block and not block.instructions and ctx.state.now is version:
            answers[index] = result
        return result

    result = switch(ctx, choice.tag, choice.possible, case)
    kinds = set(map(type, answers.values())) if len(answers) == len(choice.possible) else set()
    if kinds in ({float}, {int}) and len(answers) > _FEW_CASES and not ctx.options.variables:
        start.rewind(ctx, keep_refusals=True)
        filler = answers[choice.possible[0]]
        table = tuple(answers.get(index, filler) for index in range(len(choice.options)))
        return ctx.call(operator.getitem, [table, Scalar(choice.tag)])
    if kinds != {bool}:
        if len(choice.possible) > MAX_OPTIONS:  # a copy of the code for each is no loop at all
            raise too_many_forms()
        return result
    # A test of which option it is: a branch on it will tell.
    start.rewind(ctx, keep_refusals=True)
    yes = tuple(index for index, answer in answers.items() if answer)
    no = tuple(index for index, answer in answers.items() if not answer)
    if not yes or not no:
        return bool(yes)
    first, *others = fewer = min(yes, no, key=len)
    test = ctx.builder.cmp("eq", choice.tag, first)
    for index in others:
        test = ctx.builder.op(ops.or_, test, ctx.builder.cmp("eq", choice.tag, index))
    test = test if fewer is yes else ctx.builder.op(ops.not_, test)
    ctx.state.implications[test] = choice.tag, yes, no
    return Scalar(test)


def negate(ctx: Context, value: PyValue) -> PyValue:
    """`not value`."""
    value = ctx.truth(value)
    if type(value) is not Scalar:
        return BAD if value is BAD else not value
    opposite = ctx.builder.op(ops.not_, value.value)
    if value.value in ctx.state.implications:
        tag, yes, no = ctx.state.implications[value.value]
        ctx.state.implications[opposite] = tag, no, yes
    return Scalar(opposite)


def usable(ctx: Context, value: PyValue) -> PyValue:
    """A value that was in a slot, with what this path knows about it."""
    if type(value) is Choice:
        value = narrow(ctx, value)
    if type(value) is Unusable:
        ctx.attempt.wanted_constants = True
        raise value.refusal
    return value


def exists(ctx: Context, value: PyValue) -> PyValue:
    """Whether a slot that holds this is filled."""
    return split(ctx, value, lambda option: option is not UNBOUND)
