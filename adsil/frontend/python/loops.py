"""Loops: run-time ones, whose carried state is found by iterating, and unrolled ones.

A loop is first compiled as a loop. If that is refused, perhaps for want of a constant index, and
its length is a constant, it is unrolled.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from adsil.frontend.core import escapes, flow
from adsil.frontend.core.context import Context
from adsil.frontend.core.control import OpenLoop, Target, Unroll
from adsil.frontend.core.exceptions import protected
from adsil.frontend.core.flow import branch, join, split, usable
from adsil.frontend.core.loop_state import Header
from adsil.frontend.core.refusals import require
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.values import BAD, Choice, Indexed, PathEnded, PyValue, Refusal, Scalar
from adsil.frontend.python.objects import iteration
from adsil.frontend.python.objects.dicts import ORDER, Dict
from adsil.frontend.python.objects.views import View
from adsil.ir import ops
from adsil.ir.build.builder import ZERO
from adsil.ir.module import Value, const
from adsil.ir.types import I64

MAX_UNROLLED = 200_000  # iterations, in all
MAX_ROUNDS = 200
MAX_GROWING_ROUNDS = 24  # those that find a new form of a value
MAX_FAILED_UNROLLINGS = 8  # of one loop; this bounds the work spent on a nest that is refused
SHORT = 8  # library code's loops of at most this many iterations are always unrolled
MAX_REPEATED = 600  # instructions, from unrolling a loop that need not be
EAGER = 256  # and so are these, in the last attempt to compile a program


def _repeat(ctx: Context, loop: OpenLoop, counted: bool, step: Callable[[Value], None]) -> None:
    """Build a loop that `step` leaves by jumping. It is given the number of the iteration."""
    start, here, goes_on = Savepoint(ctx), ctx.builder.loc, False

    def first_step(_: int) -> bool:
        nonlocal goes_on
        step(ZERO)
        goes_on = len(ctx.diagnostics) == start.refusals
        return False

    if not _build(ctx, loop, counted, step, 0):
        start.rewind(ctx)
        _unrolled(ctx, first_step)
        if goes_on:
            ctx.builder.loc, loop.clock = here, ctx.state.tick()
            _build(ctx, loop, counted, step, 1)


def _build(
    ctx: Context, loop: OpenLoop, counted: bool, step: Callable[[Value], None], peeled: int
) -> bool:
    """False if the first iteration is better peeled off, since it turns numbers into arrays.

    Each of those would double the forms of the body, and hide a bisection's bracket.
    """
    builder, here = ctx.builder, ctx.builder.loc
    header = Header(ctx, ctx.position.site())
    start, growing = Savepoint(ctx), 0
    ctx.loops.open.append(loop)
    try:
        for _ in range(MAX_ROUNDS):
            header.widen()
            first: list[Value] = [const(peeled)] * counted
            first += header.arguments()
            head = ctx.function.add_block("loop", [value.type for value in first])
            builder.br(head, first)
            builder.block = head
            header.enter(head.params[counted:])
            try:
                step(head.params[0] if counted else ZERO)
            except PathEnded:
                if ctx.attempt.deferred and 0 < (loop.bound or 0) <= MAX_UNROLLED:
                    raise Unroll(loop) from None  # which shows whether the first trip is certain
                return True
            builder.loc = here
            if len(ctx.diagnostics) > start.refusals:
                return True
            found, growth = header.find_new_slots(), header.widener.growth
            if not peeled and header.count_new_arrays() > 1:
                return False
            if not header.widen() and not found:
                following = [builder.index_op(ops.add, head.params[0], 1)] if counted else []
                following += header.arguments()
                builder.br(head, following)
                header.leave_hints()
                return True
            growing += header.widener.growth > growth
            if growing > (MAX_GROWING_ROUNDS if loop.bound is None else SHORT):
                break
            start.rewind(ctx)
    finally:
        ctx.loops.open.pop()
    raise Refusal(
        "a value takes a new form in each iteration of this loop",
        "build a list or an array in place of a growing tuple or string",
    )


def _attempt(
    ctx: Context, bound: int | None, as_loop: Callable[[OpenLoop], None], unroll: Callable[[], bool]
) -> None:
    """Compile a loop, or else unroll it. `unroll` says whether it could."""
    start, node = Savepoint(ctx), ctx.position.node
    loop = OpenLoop(start.clock, bound)
    try:
        as_loop(loop)
    except Unroll as wish:
        if wish.loop is not loop:
            raise
        start.rewind(ctx)
        ctx.position.node = node
        unroll()
        return
    except Refusal as refusal:
        ctx.report(refusal)
    if len(ctx.diagnostics) == start.refusals:
        return
    if ctx.loops.failed_unrollings.get(node, 0) >= MAX_FAILED_UNROLLINGS:
        return
    refusals = ctx.diagnostics[start.refusals :]
    start.rewind(ctx)
    if not unroll():
        # Once more, for the paths out of it: they may hold other refusals.
        start.rewind(ctx)
        ctx.loops.failed_unrollings[node] = MAX_FAILED_UNROLLINGS
        ctx.position.node = node
        try:
            as_loop(loop)
        except Refusal:
            pass
        finally:
            ctx.diagnostics[start.refusals :] = refusals
            del ctx.loops.failed_unrollings[node]
    elif len(ctx.diagnostics) > start.refusals:
        ctx.loops.failed_unrollings[node] = ctx.loops.failed_unrollings.get(node, 0) + 1


class Progress:
    """Tells a debugger which iteration of a source loop is running."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.location = ctx.builder.loc
        self.wanted = ctx.options.variables and not ctx.position.in_library

    def mark(self, count: Value, **flags: bool) -> None:
        if self.wanted:
            with self.ctx.at(self.location):
                self.ctx.builder.emit(ops.debug_iteration, count, **flags)

    def done(self) -> None:
        self.mark(ZERO, done=True)

    def run(self, count: Value, body: Callable[[], None]) -> None:
        """Run an iteration, marking the loop's end on each jump out of it."""
        if not self.wanted:
            return body()
        self.mark(count)
        with protected(self.ctx, cleanup=self.done):
            return body()


def _too_long() -> Refusal:
    return Refusal(
        f"this loop must be unrolled, and that passes {MAX_UNROLLED:,} iterations",
        "keep its values in an array, or in a list of like items",
    )


def _unrolled(ctx: Context, step: Callable[[int], bool]) -> bool:
    """Call `step` with 0, 1, ... until it says no, or is refused, or the path ends."""
    trip, refusals, count = ctx.position.trip, len(ctx.diagnostics), 0
    try:
        while len(ctx.diagnostics) == refusals:
            ctx.loops.unrolled += 1
            if ctx.loops.unrolled > MAX_UNROLLED // (10 if ctx.options.eager else 1):
                raise _too_long()
            ctx.position.trip = ctx.attempt.intern((trip, count))
            if not step(count):
                return False
            count += 1
    except PathEnded:
        pass
    finally:
        ctx.position.trip = trip
    return True


def while_loop(
    ctx: Context, test: Callable[[Target, Target], None], body: Callable[[], None]
) -> None:
    """Loop while `test` jumps to the first of its targets."""
    progress, done = Progress(ctx), Target(ctx)

    def step(count: Value) -> None:
        with Target(ctx) as inside:
            test(inside, done)
        join(ctx, inside)
        progress.run(count, body)

    def unrolled_step(count: int) -> bool:
        step(const(count))
        # If some path has left and this one goes on, the length is not a constant.
        return not any(target.exits and target.exits[-1].clock > begun for target in outer)

    with done:
        begun, outer = ctx.state.tick(), list(ctx.control.targets)
        _attempt(
            ctx,
            None,
            lambda loop: _repeat(ctx, loop, progress.wanted, step),
            lambda: _unrolled(ctx, unrolled_step),
        )
    ctx.builder.loc = progress.location
    join(ctx, done)
    progress.done()


def for_each(ctx: Context, iterable: PyValue, body: Callable[[Any], None], unroll: int = 0) -> None:
    """Run `body` on each item. It is unrolled if it has at most `unroll` of them."""
    if type(iterable) is Choice:
        iterable = iteration.resolve(ctx, iterable)
    if type(iterable) is Choice:
        split(ctx, iterable, lambda option: for_each(ctx, option, body, unroll))
        return
    if iterable is BAD:
        branch(ctx, BAD, lambda: body(BAD), lambda: None)
        return
    keyed = iterable.mapping if type(iterable) is View else iterable
    if type(iterable) is View and type(keyed) is Choice and iterable.order is None:
        part = iterable.part
        split(ctx, keyed, lambda one: for_each(ctx, View(one, part), body, unroll))
        return
    if type(keyed) is Dict and type(usable(ctx, keyed.slots[ORDER])) is Choice:
        keyed.with_keys(ctx, lambda: for_each(ctx, iterable, body, unroll))
        return
    watched = len(ctx.loops.watched)
    try:
        source = iteration.take_over(ctx, iterable)
        if source is None:
            iteration.stream(ctx, iterable, body)
            return
        _indexed_loop(ctx, source, body, unroll)
        if isinstance(iterable, iteration.Iterator):
            escapes.write(ctx, iterable, iteration.POSITION, iteration.DONE)
    finally:
        for store, since in ctx.loops.watched[watched:]:
            if store.written_at > since:  # the table that stood for it went stale
                escapes.escape(ctx, store)
        del ctx.loops.watched[watched:]


def _indexed_loop(
    ctx: Context, source: Callable[[bool], Indexed], body: Callable[[Any], None], short: int
) -> None:
    progress, done, items, node = Progress(ctx), Target(ctx), source(False), ctx.position.node
    if ctx.options.eager and type(items.length) is Scalar:
        length = ctx.known(items.length)
        items = items if length is None or length > EAGER else replace(items, length=length)
    bound, is_large = iteration.bound_of(items), False

    def step(items: Indexed, index: PyValue, length: PyValue) -> None:
        ctx.builder.loc = progress.location
        if length is not None:
            test = ctx.binary("lt", index, length)
            if test is not True:
                inside = Target(ctx)
                flow.fork(ctx, test, inside, done)
                join(ctx, inside)
        progress.run(ctx.ir(index, I64), lambda: body(items.item(index)))

    def as_loop(loop: OpenLoop) -> None:
        ctx.position.node = node
        tabled = items if bound is None else source(True)
        measure = tabled.current_length or (lambda: tabled.length)
        _repeat(ctx, loop, True, lambda index: step(tabled, Scalar(index), measure()))

    def unroll(too_large: Callable[[], bool] = bool) -> bool:
        fixed = items.length
        if bound is None:
            fixed = None if fixed is None else ctx.known(fixed)
            if fixed is None:
                return False

        most = fixed if bound is None else bound
        if most > MAX_UNROLLED:
            return False

        def unrolled_step(count: int) -> bool:
            nonlocal is_large
            if count == 1 and (is_large := too_large()):
                return False
            length = items.current_length() if items.current_length else fixed
            if type(length) is Scalar and items.current_length and count >= most:
                # The list has moved to the heap, or its length is guarded only on entry.
                grew = Refusal("this list grew while a loop went over it", "loop over a copy")
                require(ctx, ctx.binary("le", length, count), grew)
                length = 0
            step(items, count, 0 if count == bound and type(length) is Scalar else length)
            return True

        refusals, copies = len(ctx.diagnostics), ctx.loops.copies
        ctx.loops.copies *= bound or 1
        try:
            _unrolled(ctx, unrolled_step)
        finally:
            ctx.loops.copies = copies
        if len(ctx.diagnostics) > refusals:
            done.take()
        return True

    short = EAGER if ctx.options.eager else max(short, SHORT * ctx.position.in_library)
    with done:
        if bound is None or not (items.unroll or bound <= short):
            _attempt(ctx, bound, as_loop, unroll)
        elif bound <= short or not items.is_alike:
            unroll()
        else:
            start = Savepoint(ctx)
            unroll(lambda: start.built(ctx) * bound > MAX_REPEATED)
            if is_large:
                start.rewind(ctx)
                _attempt(ctx, None, as_loop, unroll)
    ctx.builder.loc = progress.location
    join(ctx, done)
    progress.done()
    if items.on_end:
        items.on_end()
