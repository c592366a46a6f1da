"""The `itertools` module."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

from adsil.frontend.core import registry, scalars
from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import intrinsic, primitive
from adsil.frontend.core.values import Indexed, PyValue, kind_of
from adsil.frontend.python.builtins.numbers import MISSING
from adsil.frontend.python.objects import iteration
from adsil.frontend.python.objects.iteration import Cursor

# A generator cannot cross a join, so a `Choice` among the arguments is passed as it is.
replaces = partial(registry.replaces, whole=True)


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
    items, index = tuple(iterable), 0
    while items:
        yield items[index]
        index = (index + 1) % len(items)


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


@replaces(itertools.zip_longest)
def _zip_longest(*iterables: Any, fillvalue: Any = None) -> Any:
    pools = tuple(_pool(iterable) for iterable in iterables)
    for index in range(max(len(pool) for pool in pools)):
        yield tuple(pool[index] if index < len(pool) else fillvalue for pool in pools)


@replaces(itertools.groupby)
def _group_by(iterable: Any, key: Any = None) -> Any:
    items, start = list(iterable), 0
    keys = items if key is None else [key(item) for item in items]
    for end in range(1, len(items) + 1):
        if end == len(items) or keys[end] != keys[start]:
            yield keys[start], iter(items[start:end])
            start = end


@replaces(itertools.tee)
def _tee(iterable: Any, n: int = 2, /) -> Any:
    pool = _pool(iterable)
    return tuple(iter(pool) for _ in range(n))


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
