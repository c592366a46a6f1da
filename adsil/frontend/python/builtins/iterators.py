"""The built-ins that iterate. Over what is indexed, each gives something indexed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from adsil.frontend.core import scalars
from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import check, on_stop, throw
from adsil.frontend.core.flow import branch, join, usable
from adsil.frontend.core.refusals import require
from adsil.frontend.core.registry import intrinsic, replaces, seen_as
from adsil.frontend.core.values import (
    BAD,
    UNBOUND,
    Indexed,
    PathEnded,
    PyValue,
    Refusal,
    python_type,
    scalar_of,
)
from adsil.frontend.python.objects import iteration, lists, sequences, views
from adsil.frontend.python.objects.iteration import Cursor, Iterator, mapped
from adsil.frontend.python.syntax.generators import Generator
from adsil.ir import ops

_ITERATOR_METHODS = ("__iter__", "__reversed__")
_UNEVEN = "zip() arguments have different lengths"


@intrinsic(len)
def _len(ctx: Context, value: PyValue, /) -> PyValue:
    return ctx.length(value)


@intrinsic(range)
def _range(ctx: Context, first: PyValue, /, *others: PyValue) -> PyValue:
    bounds = [sequences.as_index(ctx, bound) for bound in (first, *others)]
    start, stop, step = (*[0] * (len(bounds) == 1), *bounds, 1)[:3]
    check(ctx, ctx.binary("ne", step, 0), ValueError, "range() arg 3 must not be zero")
    return sequences.make_range(start, stop, step)


@intrinsic(slice, whole=True)
def _slice(ctx: Context, *bounds: PyValue) -> PyValue:
    return scalars.evaluate(ctx, slice, *bounds)


@replaces(slice.indices)
def _indices(cut: slice, length: int, /) -> tuple[int, int, int]:
    taken = sequences.places(cut, length)
    return taken.start, taken.stop, taken.step


@intrinsic(list)
def _list(ctx: Context, iterable: PyValue = (), /) -> PyValue:
    return iteration.listed(ctx, iterable)


@intrinsic(tuple)
def _tuple(ctx: Context, iterable: PyValue = (), /) -> PyValue:
    if isinstance(iterable, tuple) and not ctx.method(iterable, "__iter__"):
        return tuple(iterable)
    made = iteration.listed(ctx, iterable, iteration.MAX_COUNTED)
    items = lists.static_items(ctx, made)
    return lists.HeapList(made.tape, made.layout, tuple) if items is None else tuple(items)


def _until(function: Any, sentinel: Any) -> Any:
    while (item := function()) not in (sentinel,):
        yield item


@intrinsic(iter, whole=True)
def _iter(ctx: Context, iterable: PyValue, sentinel: PyValue = UNBOUND, /) -> PyValue:
    if sentinel is not UNBOUND:
        iterable = ctx.call(_until, [iterable, sentinel])
    iterator = iteration.iterator_of(ctx, iterable)
    # What `__iter__` returns goes straight to a loop.
    is_handed_on = (
        ctx.position.activation and ctx.position.activation.source.place.name in _ITERATOR_METHODS
    )
    if isinstance(iterator, Iterator) and not is_handed_on:
        iterator.by_hand = True  # type: ignore[attr-defined]
    return iterator


@intrinsic(next, whole=True)
def _next(ctx: Context, iterator: PyValue, default: PyValue = UNBOUND, /) -> PyValue:
    if isinstance(iterator, Iterator):
        iterator.by_hand = True  # type: ignore[attr-defined]
    with Target(ctx) as after:
        with Target(ctx) as exhausted:
            after.take(iteration.pull(ctx, iterator, exhausted))
        join(ctx, exhausted)
        if default is UNBOUND:
            throw(ctx, StopIteration, "")
        after.take(default)
    return usable(ctx, join(ctx, after))


def _least(ctx: Context, lengths: Sequence[PyValue]) -> PyValue:
    constants = [length for length in lengths if type(length) is int]
    least, *others = [n for n in lengths if type(n) is not int] + sorted(constants)[:1]
    for other in others:
        least = scalar_of(ctx.builder.op(ops.min_, ctx.ir(least), ctx.ir(other)))
    return least


def length_now(items: Indexed) -> PyValue:
    return items.current_length() if items.current_length else items.length


def _together(ctx: Context, parts: Sequence[Indexed]) -> Indexed:
    finite = [part for part in parts if part.length is not None]
    bounds = [bound for part in finite if (bound := iteration.bound_of(part)) is not None]

    def current_length() -> PyValue:
        return _least(ctx, [length_now(part) for part in finite])

    def on_end() -> None:
        least = current_length()
        for part in finite:
            if part.on_end:
                branch(ctx, ctx.binary("eq", length_now(part), least), part.on_end, lambda: None)

    return Indexed(
        _least(ctx, [part.length for part in finite]) if finite else None,
        lambda index: tuple([part.item(index) for part in parts]),
        min(bounds, default=None),
        any(part.unroll for part in parts),
        current_length if any(part.current_length for part in finite) else None,
        all(part.is_alike or not part.unroll for part in parts),
        on_end if any(part.on_end for part in finite) else None,
    )


def combined(
    ctx: Context,
    cls: type,
    iterables: Sequence[PyValue],
    combine: Callable[[list[Indexed]], Indexed],
) -> Cursor | None:
    """An iterator made from how the iterables are indexed, if they all are."""
    cursors = [iterable for iterable in iterables if isinstance(iterable, Iterator)]
    is_indexed = all(iteration.is_indexed(ctx, iterable) for iterable in iterables)
    if len(set(cursors)) < len(cursors) or not is_indexed:
        return None
    sources = [source for i in iterables if (source := iteration.take_over(ctx, i))]
    return Cursor(ctx, cls, lambda tables: combine([source(tables) for source in sources]))


@intrinsic(zip, whole=True)
def _zip(ctx: Context, *iterables: PyValue, strict: PyValue = False) -> PyValue:
    strict = ctx.constant(strict, "strict")

    is_early = ctx.position.in_library  # where no effect can come between the start and the end

    def combine(parts: list[Indexed]) -> Indexed:
        def check_lengths() -> None:
            for part in parts[1:]:
                same = ctx.binary("eq", length_now(part), length_now(parts[0]))
                check(ctx, same, ValueError, _UNEVEN)

        if not parts:
            return Indexed(0, lambda _: BAD)
        if strict and is_early:
            check_lengths()
        rows = _together(ctx, parts)
        return replace(rows, on_end=check_lengths) if strict and not is_early else rows

    if found := combined(ctx, zip, iterables, combine):
        return found
    # A loop goes over one of them, best a generator, and pulls from the rest.
    lead = next((k for k, one in enumerate(iterables) if type(one) is Generator), 0)
    return ctx.call(
        _zip_by_hand, [iterables[:lead], iterables[lead], iterables[lead + 1 :], strict]
    )


def _row(iterators: tuple[Any, ...]) -> Any:
    """The next item of each; or, if one has none, its position."""
    row: tuple[Any, ...] = ()
    for iterator in iterators:
        item = next(iterator, StopIteration)
        if item is StopIteration:
            return len(row)
        row = (*row, item)
    return row


def _zip_by_hand(before: Any, lead: Any, after: Any, strict: bool) -> Any:
    before, after = tuple(iter(one) for one in before), tuple(iter(one) for one in after)
    head = _row(before)
    if not (strict or isinstance(head, tuple)):
        return
    for item in lead:
        tail = _row(after)
        if not (isinstance(head, tuple) and isinstance(tail, tuple)):
            if strict:
                raise ValueError(_UNEVEN)
            return
        yield (*head, item, *tail)
        head = _row(before)
        if not (strict or isinstance(head, tuple)):
            return
    if strict and (head or any(_row((other,)) for other in (*before, *after))):
        raise ValueError(_UNEVEN)


@intrinsic(enumerate, whole=True)
def _enumerate(ctx: Context, iterable: PyValue, start: PyValue = 0) -> PyValue:
    start = sequences.as_index(ctx, start)

    def combine(parts: list[Indexed]) -> Indexed:
        def item(index: PyValue) -> PyValue:
            return index if start == 0 else ctx.binary("add", index, start), parts[0].item(index)

        return replace(parts[0], item=item)

    return combined(ctx, enumerate, [iterable], combine) or ctx.call(_counting, [iterable, start])


def _counting(iterable: Any, count: int) -> Any:
    for item in iterable:
        yield count, item
        count += 1


@intrinsic(map, whole=True)
def _map(ctx: Context, function: Any, first: PyValue, /, *others: PyValue) -> PyValue:
    site = map, ctx.position.path, ctx.position.node

    def stopped() -> PyValue:
        """Its length is not that of its iterables, so it is a generator in the next attempt."""
        ctx.attempt.require_sites([site])
        raise PathEnded

    def item(row: Sequence[PyValue]) -> PyValue:
        return on_stop(ctx, lambda: ctx.call(function, row), stopped)

    def combine(parts: list[Indexed]) -> Indexed:
        return mapped(_together(ctx, parts), item)

    may_stop = site in ctx.attempt.plan.sites
    found = None if may_stop else combined(ctx, map, [first, *others], combine)
    return found or ctx.call(_applying, [function, ctx.call(zip, [first, *others])])


def _applying(function: Any, rows: Any) -> Any:
    for row in rows:
        yield function(*row)


@replaces(filter, whole=True)
def _filter(function: Any, iterable: Any, /) -> Any:
    for item in iterable:
        if item if function is None else function(item):
            yield item


@intrinsic(reversed, whole=True)
def _reversed(ctx: Context, sequence: PyValue, /) -> PyValue:
    if method := not views.is_keyed(sequence) and ctx.method(sequence, "__reversed__"):
        return ctx.call(method)
    cls = seen_as(python_type(sequence))
    if isinstance(sequence, Iterator) or issubclass(cls, set | frozenset):
        throw(ctx, TypeError, f"'{cls.__name__}' object is not reversible")
    if not issubclass(cls, dict) and ctx.method(sequence, "__getitem__"):
        return ctx.call(_backwards, [sequence])

    def combine(parts: list[Indexed]) -> Indexed:
        (items,) = parts
        last = ctx.binary("sub", items.length, 1)

        def item(index: PyValue) -> PyValue:
            place = ctx.binary("sub", last, index)
            if items.current_length:
                shrank = Refusal("this list shrank while a loop went back over it", "use a copy")
                require(ctx, ctx.binary("lt", place, items.current_length()), shrank)
            return items.item(place)

        return Indexed(items.length, item, items.bound, items.unroll)

    found = combined(ctx, reversed, [sequence], combine)
    if sequence is BAD:
        return BAD
    if found is None:
        raise Refusal("cannot reverse this", "make a list of it first")
    return found


def _backwards(sequence: Any) -> Any:
    for index in range(len(sequence) - 1, -1, -1):
        yield sequence[index]
