"""Iterating. Most iterables are *indexed*, so a loop over them counts.

A generator is *streamed* where one loop takes all that it gives: that loop's body is compiled at
each `yield`. Anything can be *pulled* an item at a time, as `next` does.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from adsil.frontend.core import escapes, flow, scalars
from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import check, jump, protected, throw
from adsil.frontend.core.flow import branch, split, usable
from adsil.frontend.core.functions import Bound
from adsil.frontend.core.opaque import is_opaque
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.state import Store
from adsil.frontend.core.text import Text, unknown_text
from adsil.frontend.core.values import (
    BAD,
    Choice,
    Indexed,
    Numeric,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    kind_of,
    python_type,
)
from adsil.frontend.python.objects import (
    containers,
    data,
    lists,
    outside,
    picking,
    sequences,
    views,
)
from adsil.frontend.python.objects.lists import HeapList, List
from adsil.ir import ops

POSITION = "position"
BUSY, DONE = "busy", "done"
_PAST = 1 << 40  # the position after any list's end
MAX_COUNTED = 256  # loops that give this many items are unrolled, where the items must be counted


class Iterator(Store):
    """A staged iterator. Its position is BUSY once a loop has it, and then DONE."""

    __slots__ = ()

    def pull(self, ctx: Context, exhausted: Target) -> PyValue:
        """The next item, on the paths that have one."""
        raise NotImplementedError

    def stream(self, ctx: Context, body: Callable[[Any], None]) -> None:
        pull_each(ctx, self, body)

    def position(self, ctx: Context) -> PyValue:
        position = usable(ctx, self.slots[POSITION])
        options = position.options if type(position) is Choice else [position]
        if any(option is BUSY for option in options):
            raise Refusal(
                "this iterator is used again after a loop took part of it",
                "call iter() on it first, or make a list of it",
            )
        return position


class Cursor(Iterator):
    """An iterator over what `source(tables)` indexes. `by_hand` once it is known to be shared."""

    __slots__ = ("by_hand", "cls", "source")

    def __init__(self, ctx: Context, cls: type, source: Callable[[bool], Indexed]) -> None:
        self.cls, self.source, self.by_hand = cls, source, False
        ctx.state.create(self, None, {POSITION: 0})

    def python_type(self) -> type:
        return self.cls

    def is_fresh(self) -> bool:
        return not self.by_hand and self.slots[POSITION] == 0

    def stream(self, ctx: Context, body: Callable[[Any], None]) -> None:
        items = self.source(False) if type(self.slots[POSITION]) is int else None
        with Target(ctx) as done:
            if items and items.unroll and type(items.length) is int:
                pulls = items.length + 1
                ctx.for_each(range(pulls), lambda _: body(self.pull(ctx, done)), pulls)
            pull_each(ctx, self, body)
            done.take()
        flow.join(ctx, done)

    def pull(self, ctx: Context, exhausted: Target) -> PyValue:
        def at(position: PyValue) -> PyValue:
            if position is DONE:
                jump(ctx, exhausted)
            items = self.source(False)
            if items.current_length and not items.on_end:  # it stays exhausted if its list grows
                items = replace(items, on_end=lambda: escapes.write(ctx, self, POSITION, _PAST))
            item = item_or(ctx, items, position, exhausted)
            escapes.write(ctx, self, POSITION, ctx.binary("add", position, 1))
            return item

        return split(ctx, self.position(ctx), at)


def item_or(ctx: Context, items: Any, position: PyValue, exhausted: Target) -> PyValue:
    length = items.current_length() if items.current_length else items.length

    def end() -> None:
        if items.on_end:
            items.on_end()
        jump(ctx, exhausted)

    if length is not None:
        branch(ctx, ctx.binary("lt", position, length), lambda: None, end)
    return items.item(position)


def bound_of(items: Indexed) -> int | None:
    return items.length if type(items.length) is int else items.bound


def _is_for_a_table(items: Sequence[Any]) -> bool:
    return len(items) > picking.FEW or picking.is_alike(items)


def of_items(ctx: Context, items: Sequence[PyValue], owner: PyValue, tables: bool) -> Indexed:
    if tables and _is_for_a_table(items):
        return Indexed(len(items), picking.table(ctx, items, owner))
    return Indexed(
        len(items),
        lambda index: usable(ctx, picking.pick(ctx, items, index, owner)),
        unroll=picking.is_better_unrolled(ctx, items),
        is_alike=picking.is_alike(items),
    )


def indexed(ctx: Context, iterable: PyValue, tables: bool = False) -> Indexed | None:
    """With `tables`, code is emitted now that makes a run-time index cheap."""
    if type(iterable) is range:
        count = scalars.evaluate(ctx, len, iterable)
        return Indexed(count, lambda index: sequences.range_item(ctx, iterable, index))
    if type(iterable) is Cursor:
        return iterable.source(tables) if iterable.is_fresh() else None
    if type(iterable) is Choice:
        return _either(ctx, iterable)
    if iterable is BAD or isinstance(iterable, Iterator) or ctx.method(iterable, "__iter__"):
        return None
    if is_opaque(iterable):
        return None
    view = ctx.view(iterable)
    if type(view) is List and tables and _is_for_a_table(view.items(ctx)):
        ctx.loops.watched.append((view, ctx.state.tick()))
        return of_items(ctx, view.items(ctx), view, tables)
    if isinstance(view, tuple | str | bytes):
        return of_items(ctx, view, view, tables)
    if isinstance(view, enum.EnumMeta | enum.Flag):
        members: list[Any] = list(view)
        return Indexed(len(members), of_items(ctx, members, members, tables).item, None, True)
    if views.is_keyed(iterable):
        view = views.started(ctx, iterable)
    if isinstance(view, Staged) and (items := view.iterate(ctx)) is not None:
        return items
    if ctx.method(iterable, "__getitem__"):
        return None
    cls = python_type(iterable)
    if type(view) is Text:
        raise unknown_text()
    if getattr(cls, "__iter__", None):
        raise Refusal(f"cannot loop over this {cls.__name__}", "make a list of it before the call")
    throw(ctx, TypeError, f"'{cls.__name__}' object is not iterable")


def _either(ctx: Context, choice: Choice) -> Indexed | None:
    for option in choice.options:
        is_own = ctx.method(option, "__iter__") or ctx.method(option, "__getitem__")
        if is_own or isinstance(option, Iterator) or is_opaque(option) or views.is_keyed(option):
            return None

    def each(action: Callable[[Any], PyValue]) -> PyValue:
        return usable(ctx, split(ctx, choice, lambda option: action(indexed(ctx, option))))

    def length() -> Numeric:
        return each(lambda items: items.length)

    def item(index: PyValue) -> PyValue:
        place = Scalar(ctx.builder.op(ops.copy, ctx.ir(index)))  # it may lie past some options
        return each(lambda items: items.item(place))

    return Indexed(length(), item, current_length=length)


def is_indexed(ctx: Context, iterable: PyValue) -> bool:
    if views.is_keyed(iterable):
        return not ctx.method(iterable, "__iter__")
    return indexed(ctx, iterable) is not None


def take_over(ctx: Context, iterable: PyValue) -> Callable[[bool], Indexed] | None:
    """For a reader that alone will use an iterable: how to index it, if it can be."""
    if not is_indexed(ctx, iterable):
        return None
    if views.is_keyed(iterable):
        iterable = views.started(ctx, iterable)
    if type(iterable) is Cursor:
        escapes.write(ctx, iterable, POSITION, BUSY)
        return iterable.source

    def source(tables: bool) -> Indexed:
        items = indexed(ctx, iterable, tables)
        assert items is not None
        return items

    return source


def _by_index(sequence: Any) -> Any:
    index = 0
    while True:
        try:
            item = sequence[index]
        except IndexError:
            return
        yield item
        index += 1


def _each(iterable: Any) -> Any:
    for item in iterable:  # noqa: UP028
        yield item


def iterator_of(ctx: Context, iterable: PyValue) -> PyValue:
    """`iter(iterable)`."""
    if isinstance(iterable, Iterator) or iterable is BAD:
        return iterable
    if method := ctx.method(iterable, "__iter__"):
        return ctx.call(method)
    if is_opaque(iterable):
        return ctx.call(data.items_of, [iterable])
    if source := take_over(ctx, iterable):
        return Cursor(ctx, type(iter(())), source)
    return ctx.call(_each if type(iterable) is Choice else _by_index, [iterable])


def pull(ctx: Context, iterator: PyValue, exhausted: Target) -> PyValue:
    if type(iterator) is Choice:
        return split(ctx, iterator, lambda option: pull(ctx, option, exhausted))
    if isinstance(iterator, Iterator):
        return iterator.pull(ctx, exhausted)
    if iterator is BAD:
        return branch(ctx, BAD, lambda: BAD, lambda: jump(ctx, exhausted))
    method = ctx.method(iterator, "__next__")
    if method is None and is_opaque(iterator):
        method = Bound(data.advance, iterator)
    if method is None:
        throw(ctx, TypeError, f"'{python_type(iterator).__name__}' object is not an iterator")
    with protected(ctx, [(StopIteration, exhausted)]):
        return ctx.call(method)


def pull_each(ctx: Context, iterator: PyValue, body: Callable[[Any], None]) -> None:
    item = None

    def test(more: Target, exhausted: Target) -> None:
        nonlocal item
        item = pull(ctx, iterator, exhausted)
        more.take()

    ctx.while_loop(test, lambda: body(item))


def stream(ctx: Context, iterable: PyValue, body: Callable[[Any], None]) -> None:
    """Run `body` on each item of what is not indexed."""
    iterator = iterator_of(ctx, iterable)
    if type(iterator) is Cursor and iterator.is_fresh():
        ctx.for_each(iterator, body)
    elif isinstance(iterator, Iterator):
        iterator.stream(ctx, body)
    else:
        pull_each(ctx, iterator, body)


def listed(ctx: Context, iterable: PyValue, max_unrolled: int = picking.SHORT) -> Any:
    """`list(iterable)`."""
    if iterable is BAD:
        return BAD
    view = ctx.view(iterable)
    items = None if ctx.method(iterable, "__iter__") else lists.static_items(ctx, view)
    made = lists.new_list(ctx, items or ())
    if items is None:
        if type(made) is List:
            made.max_unrolled = max_unrolled
        with ctx.position.library():
            ctx.for_each(iterable, lambda item: made.append(ctx, item))
        if type(made) is List:
            made.max_unrolled = picking.SHORT
    return ctx.view(made)


def elements(ctx: Context, iterable: PyValue) -> list[PyValue] | None:
    """The items, if they can be counted now. This uses up an iterator."""
    if type(iterable) is tuple:
        return list(map(partial(usable, ctx), iterable))
    if type(iterable) is Choice or iterable is BAD:
        return None
    items = None if type(iterable) is Cursor else indexed(ctx, iterable)
    if items is None:
        return elements(ctx, listed(ctx, iterable, MAX_COUNTED))
    count = items.length
    if (
        ctx.options.eager
        and count is not None
        and (ctx.known(count) or MAX_COUNTED + 1) <= MAX_COUNTED
    ):
        count = ctx.known(count)
    if type(count) is not int:
        return None
    is_long = count > MAX_COUNTED and type(ctx.view(iterable)) is HeapList
    return None if is_long else [items.item(index) for index in range(count)]


def counted(ctx: Context, iterable: PyValue) -> list[PyValue]:
    """The items, which must be counted now, as for `f(*items)`."""
    if isinstance(iterable, Iterator) or not is_indexed(ctx, iterable):
        iterable = listed(ctx, iterable, MAX_COUNTED)
    items = indexed(ctx, iterable)
    assert items is not None
    count = None if items.length is None else ctx.known(items.length)
    if count is None:
        raise lists.unknown_length(ctx, python_type(iterable))
    return [items.item(index) for index in range(count)]


def unpack(ctx: Context, value: PyValue, before: int, after: int | None) -> Sequence[PyValue]:
    """The values for a target list. With `after`, a starred target stands between the two."""
    count = before if after is None else before + 1 + after
    if type(value) is tuple and after is None and len(value) == before:
        return value
    if type(value) is Choice:
        value = split(ctx, value, lambda option: tuple(unpack(ctx, option, before, after)))
        return unpack(ctx, value, count, None)
    if value is BAD:
        return [BAD] * count
    if kind_of(value) or value is None:
        throw(ctx, TypeError, f"cannot unpack non-iterable {python_type(value).__name__} object")
    if isinstance(value, Iterator) or not is_indexed(ctx, value):
        value = listed(ctx, value, MAX_COUNTED)
    items = indexed(ctx, value)
    assert items is not None
    least, length = before + (after or 0), items.length
    few = f"not enough values to unpack (expected {'' if after is None else 'at least '}{least}"
    check(ctx, ctx.binary("ge", length, least), ValueError, few + ", got {})", length)
    first = [items.item(index) for index in range(before)]
    if after is None:
        many = f"too many values to unpack (expected {before})"
        check(ctx, ctx.binary("le", length, before), ValueError, many)
        return first
    end = ctx.binary("sub", length, after)
    span = sequences.make_range(before, end, 1)
    middle = listed(ctx, Cursor(ctx, map, lambda _: mapped(indexed(ctx, span), items.item)))
    return [*first, middle, *(items.item(ctx.binary("add", end, k)) for k in range(after))]


@intrinsic()
def transposed(ctx: Context, rows: PyValue) -> PyValue:
    """`zip(*rows)`, for any number of rows."""
    rows = ctx.call(tuple, [rows])
    return ctx.call(zip, rows) if type(rows) is tuple else ctx.call(_columns, [rows])


def _columns(rows: Any) -> Any:
    if len(rows) == 0:
        return ()
    width = len(rows[0]) if isinstance(rows[0], tuple) else min(len(row) for row in rows)
    return tuple(tuple(row[column] for row in rows) for column in range(width))


def mapped(items: Any, function: Callable[[Any], Any]) -> Indexed:
    indexed: Indexed = replace(items, item=lambda index: function(items.item(index)))
    return indexed


def resolve(ctx: Context, choice: Choice) -> PyValue:
    """A choice of iterables as one, where that saves compiling a loop for each."""
    left = flow.narrow(ctx, choice)
    if type(left) is not Choice:
        return left
    options = [left.options[index] for index in left.possible]
    if all(isinstance(option, range | sequences.Range) for option in options):
        bounds = split(ctx, left, lambda span: (span.start, span.stop, span.step))
        return sequences.make_range(*bounds)
    return left


def mapping_entries(ctx: Context, mapping: PyValue) -> dict[Any, PyValue]:
    """What `**mapping` gives."""
    if issubclass(python_type(mapping), dict):
        return outside.fields(ctx, outside.contents_of(ctx, mapping)) or {}
    keys = counted(ctx, ctx.call(ctx.getattr(mapping, "keys")))
    return {ctx.constant(key, "a key"): containers.get_item(ctx, mapping, key) for key in keys}
