"""The `itertools` module."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

from adsil.frontend.core import registry, scalars
from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import branch, usable
from adsil.frontend.core.registry import intrinsic, primitive
from adsil.frontend.core.values import Indexed, PyValue, kind_of
from adsil.frontend.python.builtins.iterators import combined, length_now
from adsil.frontend.python.builtins.numbers import MISSING
from adsil.frontend.python.objects import iteration
from adsil.frontend.python.objects.iteration import Cursor
from adsil.frontend.python.objects.sequences import same_or_equal

# A generator cannot cross a join, so a `Choice` among the arguments is passed as it is.
replaces = partial(registry.replaces, whole=True)
_IMMUTABLE = (tuple, range, str)


@intrinsic(itertools.count)
def _count(ctx: Context, start: PyValue = 0, step: PyValue = 1) -> PyValue:
    if kind_of(start) is not int or kind_of(step) is not int:
        return ctx.call(_adding, [start, step])

    def item(index: PyValue) -> PyValue:
        return ctx.binary("add", ctx.binary("mul", index, step), start)

    return Cursor(ctx, itertools.count, lambda _: Indexed(None, item))


def _adding(total: Any, step: Any) -> Any:
    while True:
        yield total
        total = total + step


@intrinsic(itertools.repeat)
def _repeat(ctx: Context, object: PyValue, times: PyValue = None) -> PyValue:
    count = None if times is None else ctx.call(max, [times, 0])
    return Cursor(ctx, itertools.repeat, lambda _: Indexed(count, lambda _: object))


@replaces(itertools.cycle)
def _cycle(iterable: Any, /) -> Any:
    if isinstance(iterable, _IMMUTABLE):
        items, index = tuple(iterable), 0
        while items:
            yield items[index]
            index = (index + 1) % len(items)
    else:
        seen = []
        for item in iterable:
            seen.append(item)
            yield item
        while seen:
            yield from seen


@replaces(vars(itertools.chain)["from_iterable"])
def _chain_from(cls: type, iterables: Any, /) -> Any:
    for iterable in iterables:
        yield from iterable


@replaces(itertools.chain)
def _chain(*iterables: Any) -> Any:
    return _chain_from(itertools.chain, iterables)


@replaces(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    total = MISSING if initial is None else initial
    if initial is not None:
        yield initial
    for item in iterable:
        if total is MISSING:
            total = item
        elif func is None:
            total = total + item
        else:
            total = func(total, item)
        yield total


@replaces(itertools.pairwise)
def _pairwise(iterable: Any, /) -> Any:
    last = MISSING
    for item in iterable:
        if last is not MISSING:
            yield last, item
        last = item


@intrinsic(itertools.islice)
def _islice(ctx: Context, iterable: PyValue, /, *bounds: PyValue) -> PyValue:
    cut = scalars.evaluate(ctx, slice, *bounds)
    if isinstance(iterable, iteration.Iterator):
        iterable = ctx.call(iter, [iterable])  # what is left of it may be used later
    return ctx.call(_sliced, [iterable, cut.start, cut.stop, cut.step])


def _sliced(iterable: Any, start: Any, stop: Any, step: Any) -> Any:
    start, step = start or 0, 1 if step is None else step
    if start < 0 or step < 1 or (stop is not None and stop < 0):
        raise ValueError("Indices for islice() must be None or an integer that is not negative")
    if stop is None or stop > 0:
        for index, item in enumerate(iterable):
            if index >= start and (index - start) % step == 0:
                yield item
            if stop is not None and index + 1 >= stop:
                return


@replaces(itertools.starmap)
def _starmap(function: Any, iterable: Any, /) -> Any:
    for args in iterable:
        yield function(*args)


@replaces(itertools.takewhile)
def _take_while(predicate: Any, iterable: Any, /) -> Any:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@replaces(itertools.dropwhile)
def _drop_while(predicate: Any, iterable: Any, /) -> Any:
    is_dropping = True
    for item in iterable:
        is_dropping = is_dropping and bool(predicate(item))
        if not is_dropping:
            yield item


@replaces(itertools.filterfalse)
def _filter_false(predicate: Any, iterable: Any, /) -> Any:
    return (item for item in iterable if not (item if predicate is None else predicate(item)))


@replaces(itertools.compress)
def _compress(data: Any, selectors: Any) -> Any:
    return (item for item, is_kept in zip(data, selectors, strict=False) if is_kept)


@intrinsic(itertools.zip_longest, whole=True)
def _zip_longest(ctx: Context, *iterables: PyValue, fillvalue: PyValue = None) -> PyValue:
    def combine(parts: list[Indexed]) -> Indexed:
        def longest(lengths: list[PyValue]) -> PyValue:
            return None if None in lengths else ctx.call(max, [0, 0, *lengths])

        def item(part: Indexed, index: PyValue) -> PyValue:
            is_left = part.length is None or ctx.binary("lt", index, length_now(part))
            return usable(ctx, branch(ctx, is_left, lambda: part.item(index), lambda: fillvalue))

        may_change = any(part.current_length for part in parts)
        return Indexed(
            longest([part.length for part in parts]),
            lambda index: tuple([item(part, index) for part in parts]),
            unroll=all(type(part.length) is int for part in parts) and any(p.unroll for p in parts),
            current_length=(lambda: longest([*map(length_now, parts)])) if may_change else None,
        )

    found = combined(ctx, itertools.zip_longest, iterables, combine)
    return found or ctx.call(_zip_longest_by_hand, [iterables, fillvalue])


def _zip_longest_by_hand(iterables: tuple[Any, ...], fillvalue: Any) -> Any:
    iterators = tuple(iter(iterable) for iterable in iterables)
    while True:
        row = tuple(next(iterator, MISSING) for iterator in iterators)
        if all(item is MISSING for item in row):
            return
        yield tuple(fillvalue if item is MISSING else item for item in row)


class _Groups:
    """What `groupby` has read: an `item` that is not yet given out, its `rank`, and a count."""

    def __init__(self, iterable: Any, key: Any) -> None:
        self.iterator, self.key = iter(iterable), key
        self.item = self.rank = MISSING
        self.count = 0

    def advance(self) -> bool:
        self.item = next(self.iterator, MISSING)
        if self.item is MISSING:
            return False
        self.rank = self.item if self.key is None else self.key(self.item)
        return True


class _Group:
    def __init__(self, groups: _Groups) -> None:
        self.groups, self.rank, self.number = groups, groups.rank, groups.count

    def __iter__(self) -> _Group:
        return self

    def __next__(self) -> Any:
        groups = self.groups
        if self.number != groups.count or (groups.item is MISSING and not groups.advance()):
            raise StopIteration
        item = groups.item
        if item is MISSING or not same_or_equal(self.rank, groups.rank):
            raise StopIteration
        groups.item = MISSING
        return item


@replaces(itertools.groupby)
def _group_by(iterable: Any, key: Any = None) -> Any:
    groups, last = _Groups(iterable, key), MISSING
    while True:
        groups.count += 1
        while groups.rank is MISSING or (last is not MISSING and last == groups.rank):
            if not groups.advance():
                return
        last = groups.rank
        if last is not MISSING:
            yield last, _Group(groups)


@replaces(itertools.tee)
def _tee(iterable: Any, n: int = 2, /) -> Any:
    if isinstance(iterable, _IMMUTABLE):
        return tuple(iter(iterable) for _ in range(n))
    iterator = iter(iterable)
    seen: list[Any] = []
    return tuple(_branch(iterator, seen) for _ in range(n))


def _branch(iterator: Any, seen: list[Any]) -> Any:
    index = 0
    while True:
        if index == len(seen):
            item = next(iterator, MISSING)
            if item is MISSING:
                return
            seen.append(item)
        yield seen[index]
        index += 1


def _pool(iterable: Any) -> Any:
    return iterable if isinstance(iterable, (range, tuple)) else list(iterable)


@replaces(itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Any:
    return _rows((), tuple(_pool(iterable) for iterable in iterables) * _known(repeat))


def _rows(row: tuple[Any, ...], pools: tuple[Any, ...]) -> Any:
    if pools:
        for item in pools[0]:
            yield from _rows((*row, item), pools[1:])
    else:
        yield row


@primitive
def _known(ctx: Context, count: PyValue) -> PyValue:
    return ctx.constant(count, "how many items go in each tuple")


def _choices(pool: Any, count: int, gap: Any, places: tuple[int, ...]) -> Any:
    """Tuples of items whose places rise by at least `gap` or, if that is None, only differ."""
    if len(places) == count:
        yield tuple(pool[place] for place in places)
        return
    for place in range(places[-1] + gap if places and gap is not None else 0, len(pool)):
        if gap is not None or place not in places:
            yield from _choices(pool, count, gap, (*places, place))


@replaces(itertools.combinations)
def _combinations(iterable: Any, r: int) -> Any:
    return _choices(_pool(iterable), _known(r), 1, ())


@replaces(itertools.combinations_with_replacement)
def _combinations_with_replacement(iterable: Any, r: int) -> Any:
    return _choices(_pool(iterable), _known(r), 0, ())


@replaces(itertools.permutations)
def _permutations(iterable: Any, r: Any = None) -> Any:
    pool = _pool(iterable)
    return _choices(pool, _known(len(pool) if r is None else r), None, ())
