"""Making sets, their methods, and the operators of a dict's views.

Each adds and removes keys in the sequence that CPython does, which decides the order of the result.
"""

from __future__ import annotations

from itertools import permutations
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import intrinsic, per_option, replaces, seen_as
from adsil.frontend.core.values import UNBOUND, PyValue, python_type
from adsil.frontend.python.objects import construction, dicts, views
from adsil.frontend.python.objects.dicts import Dict
from adsil.frontend.python.objects.orders import Edit
from adsil.frontend.python.objects.tables import SetTable, Table

_SETS = (set, frozenset)
_VIEWS = (views.CLASSES["keys"], views.CLASSES["items"])
_SMALLEST = 4  # the keys that fit in a set that has never grown


def _methods(*names: str, of: tuple[type, ...] = _SETS) -> list[Any]:
    return [vars(cls)[name] for name in names for cls in of if name in vars(cls)]


def _is_table(value: PyValue) -> bool:
    return issubclass(python_type(value), Table)


@per_option
def _empty(ctx: Context, cls: type) -> PyValue:
    return construction.make(ctx, cls, {})


@intrinsic(set.add)
def _add(ctx: Context, items: PyValue, key: Any, /) -> None:
    dicts.store(ctx, ctx.view(items), key, None)


@intrinsic(set.discard)
def _discard(ctx: Context, items: PyValue, key: Any, /) -> None:
    view = ctx.view(items)
    if _is_table(view):
        ctx.call(Table._drop, [view, key])
        return
    dicts.with_key(ctx, view, key, lambda k: None if k is UNBOUND else view.put(ctx, k, UNBOUND))


@per_option
def _merge(ctx: Context, items: PyValue, other: PyValue) -> None:
    """Add the keys of any iterable."""
    items, source = ctx.view(items), ctx.view(other)
    cls = seen_as(python_type(source))
    if cls not in (dict, *_SETS):
        with ctx.position.library():
            ctx.for_each(other, lambda key: dicts.store(ctx, items, key, None))
    elif _is_table(source):
        if not _is_table(items):
            items.become_a_table(ctx)
        ctx.call(_merge_tables, [items, source, cls is not dict, source])
    else:
        source.with_keys(ctx, lambda: _merge_known(ctx, items, source))


def _merge_known(ctx: Context, items: Any, source: Any) -> None:
    keys = tuple(source.keys(ctx))
    is_set = source.python_type() is not dict
    if not _is_table(items):
        real = source.as_set(ctx) if is_set else dict.fromkeys(keys)
        items.edit(ctx, Edit("update", keys, real), added=keys)
    elif keys:
        # Added in this sequence, they take the slots that they have in the source.
        same = (p for p in permutations(keys) if tuple(set(p)) == keys)
        first = next(same, keys) if is_set and len(keys) <= _SMALLEST else keys
        ctx.call(_merge_tables, [items, keys, False, first])


def _merge_tables(items: SetTable, other: Any, may_copy: bool, as_added: Any) -> None:
    if len(other) > 0:
        items._reserve(len(other))
        if not (may_copy and items._copy_slots(other)):
            for key in as_added if as_added is other or items._fill == 0 else other:
                items._put(key, None)


@per_option
def _tidy(ctx: Context, items: PyValue) -> None:
    """Drop the traces of removed keys, as `difference_update` ends by doing."""
    view = ctx.view(items)
    if type(view) is Dict:
        view.edit(ctx, Edit("difference_update", (), ()))
    else:
        ctx.call(SetTable._tidy, [view])


def _new(cls: type, iterable: Any) -> Any:
    items = _empty(cls)
    _merge(items, iterable)
    return items


@replaces(set)
def _set(iterable: Any = (), /) -> Any:
    return _new(set, iterable)


@replaces(frozenset)
def _frozen_set(iterable: Any = (), /) -> Any:
    return iterable if isinstance(iterable, frozenset) else _new(frozenset, iterable)


@replaces(*_methods("copy"))
def _copy(items: Any, /) -> Any:
    return type(items)(items)


@intrinsic(set.clear)
def _clear(ctx: Context, items: PyValue, /) -> None:
    view = ctx.view(items)
    if type(view) is Dict:
        view.clear(ctx)
    else:
        ctx.call(Table.clear, [view])


@intrinsic(set.pop)
def _pop(ctx: Context, items: PyValue, /) -> PyValue:
    view = ctx.view(items)
    if _is_table(view):
        return ctx.call(SetTable._pop, [view])
    return view.with_keys(ctx, lambda: view.pop_member(ctx))


@replaces(set.remove)
def _remove(items: set[Any], key: Any, /) -> None:
    if key not in items:
        raise KeyError(key)
    items.discard(key)


@replaces(set.update)
def _update(items: Any, /, *others: Any) -> None:
    for other in others:
        _merge(items, other)


@replaces(set.difference_update)
def _difference_update(items: Any, /, *others: Any) -> None:
    for other in others:
        for key in tuple(other):
            set.discard(items, key)
        _tidy(items)


@replaces(set.intersection_update)
def _intersection_update(items: Any, /, *others: Any) -> None:
    kept = items.intersection(*others)
    items.clear()
    _merge(items, kept)


@replaces(set.symmetric_difference_update)
def _symmetric_difference_update(items: Any, other: Any, /) -> None:
    for key in tuple(other if isinstance(other, (dict, *_SETS)) else set(other)):
        if key in items:
            set.discard(items, key)
        else:
            set.add(items, key)


def _register_in_place(operator: Any, update: Any) -> None:
    @intrinsic(operator)
    def stage(ctx: Context, items: PyValue, other: PyValue, /) -> PyValue:
        if not issubclass(python_type(other), _SETS):
            return NotImplemented
        ctx.call(update, [items, other])
        return items


_register_in_place(set.__ior__, set.update)
_register_in_place(set.__isub__, set.difference_update)
_register_in_place(set.__iand__, set.intersection_update)
_register_in_place(set.__ixor__, set.symmetric_difference_update)


@replaces(*_methods("union", "__or__"))
def _union(items: Any, /, *others: Any) -> Any:
    result = _new(type(items), items)
    _update(result, *others)
    return result


def _add_if(result: Any, keys: Any, other: Any, is_shared: bool) -> Any:
    for key in keys:
        if (key in other) == is_shared:
            set.add(result, key)
    return result


@replaces(*_methods("intersection", "__and__"))
def _intersection(items: Any, /, *others: Any) -> Any:
    if not others:
        return items.copy()
    result, other = _empty(type(items)), others[0]
    if isinstance(other, _SETS) and len(other) > len(items):
        _add_if(result, items, other, True)
    else:
        _add_if(result, other, items, True)
    return _intersection(result, *others[1:]) if others[1:] else result


@replaces(*_methods("difference", "__sub__"))
def _difference(items: Any, /, *others: Any) -> Any:
    result = _empty(type(items))
    if others and isinstance(others[0], (dict, *_SETS)) and len(items) // 4 <= len(others[0]):
        _add_if(result, items, others[0], False)
    else:
        _merge(result, items)
        _difference_update(result, *others[:1])
    _difference_update(result, *others[1:])
    return result


@replaces(*_methods("symmetric_difference", "__xor__"))
def _symmetric_difference(items: Any, other: Any, /) -> Any:
    result = _new(type(items), other)
    _symmetric_difference_update(result, items)
    return result


@replaces(*_methods("issuperset", "__ge__"))
def _includes(items: Any, other: Any, /) -> bool:
    return all(key in items for key in other)


@replaces(*_methods("issubset", "__le__"))
def _is_within(items: Any, other: Any, /) -> bool:
    return _includes(other if isinstance(other, _SETS + _VIEWS) else set(other), items)


@replaces(*_methods("__lt__"))
def _is_strictly_within(items: Any, other: Any, /) -> bool:
    return len(items) < len(other) and _includes(other, items)


@replaces(*_methods("__gt__"))
def _strictly_includes(items: Any, other: Any, /) -> bool:
    return _is_strictly_within(other, items)


@replaces(*_methods("__eq__"))
def _same_members(items: Any, other: Any, /) -> bool:
    return len(items) == len(other) and _includes(items, other)


@replaces(*_methods("__ne__"))
def _other_members(items: Any, other: Any, /) -> bool:
    return not _same_members(items, other)


@replaces(*_methods("isdisjoint", of=_SETS + _VIEWS))
def _is_disjoint(items: Any, other: Any, /) -> bool:
    return not any(key in items for key in other)


def _register_view_comparison(name: str) -> None:
    @intrinsic(*_methods(name, of=_VIEWS))
    def stage(ctx: Context, *sides: PyValue) -> PyValue:
        if not all(issubclass(python_type(side), _SETS + _VIEWS) for side in sides):
            return NotImplemented
        return ctx.call(vars(set)[name], sides)


for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    _register_view_comparison(_name)


@per_option
def _members(ctx: Context, side: PyValue) -> PyValue:
    """A new set, for an operator of a view to work on."""
    is_keys = type(side) is views.View and side.part == "keys"
    return ctx.call(set, [side.mapping if is_keys else side])  # type: ignore[union-attr]


@replaces(*_methods("__or__", of=_VIEWS))
def _view_union(left: Any, right: Any, /) -> Any:
    result = _members(left)
    _merge(result, right)
    return result


@replaces(*_methods("__sub__", of=_VIEWS))
def _view_difference(left: Any, right: Any, /) -> Any:
    result = _members(left)
    _difference_update(result, right)
    return result


@replaces(*_methods("__xor__", of=_VIEWS))
def _view_symmetric_difference(left: Any, right: Any, /) -> Any:
    result = _members(left)
    _symmetric_difference_update(result, right)
    return result


@replaces(*_methods("__and__", of=_VIEWS))
def _view_intersection(left: Any, right: Any, /) -> Any:
    view, other = (left, right) if isinstance(left, _VIEWS) else (right, left)
    result = _empty(set)
    if isinstance(other, _VIEWS) and len(other) > len(view):
        return _add_if(result, view, other, True)
    if isinstance(other, set) and len(view) <= len(other):
        return _add_if(result, view, other, True)
    return _add_if(result, other, view, True)
