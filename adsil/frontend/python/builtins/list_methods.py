"""The methods of lists and tuples, and sorting."""

from __future__ import annotations

import sys
from typing import Any

from adsil.frontend.core import scalars
from adsil.frontend.core.context import Context
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import intrinsic, primitive, replaces
from adsil.frontend.core.values import BAD, PyValue, Scalar
from adsil.frontend.python.objects import changes, iteration, lists, sequences
from adsil.frontend.python.objects.operators import is_plain
from adsil.frontend.python.objects.sequences import edit, same_or_equal
from adsil.ir import ops

# CPython sorts a list shorter than this by `_insertion_order`, which decides where a NaN goes.
_SHORT_SORT = 64 if sys.version_info < (3, 13) else 3


@intrinsic(list.append, whole=True)
def _append(ctx: Context, items: PyValue, item: PyValue, /) -> None:
    changes.end_of(ctx, items).append(ctx, item)


@intrinsic(list.extend)
def _extend(ctx: Context, items: Any, iterable: PyValue, /) -> None:
    given, items = ctx.view(iterable), changes.end_of(ctx, items)
    if (known := lists.static_items(ctx, given)) is not None:
        for item in known:
            items.append(ctx, item)
        return
    with ctx.position.library():  # through a copy, if it may be the same list
        given = iteration.listed(ctx, given) if type(given) is lists.HeapList else iterable
        ctx.for_each(given, lambda item: items.append(ctx, item))


@replaces(list.__iadd__)
def _add_to(items: list[Any], iterable: Any, /) -> list[Any]:
    items.extend(iterable)
    return items


@replaces(list.__imul__)
def _repeat(items: list[Any], count: int, /) -> list[Any]:
    items[:] = items * count
    return items


@replaces(list.copy)
def _copy(items: list[Any], /) -> list[Any]:
    return list(items)


@intrinsic(list.clear)
def _clear(ctx: Context, items: PyValue, /) -> None:
    ctx.view(items).truncate(ctx, 0)


@replaces(list.pop)
def _pop(items: list[Any], index: int = -1, /) -> Any:
    if len(items) == 0:
        raise IndexError("pop from empty list")
    if not -len(items) <= index < len(items):
        raise IndexError("pop index out of range")
    item = items[index]
    if index == -1:
        sequences.truncate(items, len(items) - 1)
    else:
        del items[index]
    return item


@replaces(list.insert)
def _insert(items: list[Any], index: int, item: Any, /) -> None:
    items[index:index] = (item,)


@replaces(list.remove)
def _remove(items: list[Any], item: Any, /) -> None:
    del items[items.index(item)]


@replaces(list.reverse)
def _reverse(items: list[Any], /) -> None:
    items[:] = items[::-1]


@replaces(list.index, tuple.index, range.index)
def _index(items: Any, wanted: Any, start: int = 0, stop: Any = None, /) -> int:
    for place in sequences.places(slice(start, stop), len(items)):
        if same_or_equal(items[place], wanted):
            return place
    raise ValueError("the item is not in the sequence")


@replaces(list.count, tuple.count, range.count)
def _count(items: Any, wanted: Any, /) -> int:
    return sum(1 if same_or_equal(item, wanted) else 0 for item in items)


@replaces(list.sort)
def _sort(items: list[Any], /, *, key: Any = None, reverse: bool = False) -> None:
    items[:] = sorted(items, key=key, reverse=reverse)


@intrinsic(sorted)
def _sorted(
    ctx: Context, iterable: PyValue, /, *, key: Any = None, reverse: PyValue = False
) -> PyValue:
    items = iteration.listed(ctx, iterable, iteration.MAX_COUNTED)
    keys = (
        items
        if key is None
        else iteration.listed(ctx, ctx.call(map, [key, items]), iteration.MAX_COUNTED)
    )
    if keys is BAD:
        return BAD
    known = lists.static_items(ctx, keys)
    if known is None or not all(map(is_plain, known)) or type(reverse) is not bool:
        return ctx.call(_sort_by, [items, keys, reverse])
    order = scalars.evaluate(ctx, sorted, range(len(known)), key=known.__getitem__, reverse=reverse)
    if edit(ctx, items, _permute, order) is NotImplemented:
        return ctx.call(_sort_by, [items, keys, reverse])
    return items


def _permute(items: list[Any], order: list[int]) -> None:
    items[:] = [items[place] for place in order]


@primitive
def _at_run_time(ctx: Context, count: PyValue) -> PyValue:
    """The number, kept from the compiler so that no loop over it is unrolled."""
    return Scalar(ctx.builder.op(ops.max_, ctx.ir(count), 0))


def is_ordered(key: Any) -> bool:
    """Whether a key is less than, equal to or greater than every other."""
    if isinstance(key, (tuple, list)):
        return all(is_ordered(part) for part in key)
    return bool(key == key) if isinstance(key, float) else not isinstance(key, (set, frozenset))


def _sort_by(items: list[Any], keys: list[Any], reverse: bool) -> list[Any]:
    count: int = _at_run_time(len(items))
    if all(is_ordered(key) for key in keys):
        order = _merge_order(keys, count, reverse)
    else:
        limit(count < _SHORT_SORT, "cannot sort a long list that holds NaN", "use np.sort")
        order = _insertion_order(keys, count, reverse)
    return [items[order[place]] for place in range(len(items))]


def _insertion_order(keys: list[Any], count: int, reverse: bool) -> list[int]:
    """The first run is found, and each later key is put in it by bisection."""
    order = [count - 1 - place if reverse else place for place in range(count)]
    run, falls = 1, False
    while run < count:
        is_less = bool(keys[order[run]] < keys[order[run - 1]])
        if run > 1 and is_less != falls:
            break
        run, falls = run + 1, is_less
    for place in range(run // 2 if falls else 0):
        order[place], order[run - 1 - place] = order[run - 1 - place], order[place]
    for end in range(run, count):
        low, high, new = 0, end, order[end]
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if keys[new] < keys[order[middle]] else (middle + 1, high)
        for place in range(end, low, -1):
            order[place] = order[place - 1]
        order[low] = new
    return [order[count - 1 - place if reverse else place] for place in range(count)]


def _merge_order(keys: list[Any], count: int, reverse: bool) -> list[int]:
    order, width = list(range(count)), 1
    while width < count:
        merged = []
        for start in range(0, count, 2 * width):
            left, right = start, min(start + width, count)
            middle, end = right, min(right + width, count)
            while left < middle or right < end:
                from_right = left == middle
                if not from_right and right < end:
                    a, b = keys[order[left]], keys[order[right]]
                    from_right = bool(a < b if reverse else b < a)
                merged.append(order[right if from_right else left])
                left, right = left + (not from_right), right + from_right
        order, width = merged, 2 * width
    return order
