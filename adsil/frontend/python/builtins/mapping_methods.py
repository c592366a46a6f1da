"""Making dicts and sets, and their methods."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from types import MappingProxyType
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import split, usable
from adsil.frontend.core.registry import intrinsic, replaces
from adsil.frontend.core.values import UNBOUND, Indexed, Numeric, Part, PyValue, Staged, python_type
from adsil.frontend.python.builtins.numbers import MISSING
from adsil.frontend.python.objects import construction, containers, dicts, iteration, outside
from adsil.frontend.python.objects.containers import is_mapping

_VIEWS = {name: type(getattr({}, name)()) for name in ("keys", "values", "items")}


def _methods(name: str, *classes: type) -> list[Any]:
    return [vars(cls)[name] for cls in classes if name in vars(cls)]


def _of_dicts(name: str) -> list[Any]:
    return _methods(name, dict, OrderedDict, MappingProxyType)


def _of_sets(*names: str) -> list[Any]:
    return [method for name in names for method in _methods(name, set, frozenset)]


class View(Staged):
    """What `keys()`, `values()` and `items()` give."""

    __slots__ = ("mapping", "part")

    def __init__(self, mapping: PyValue, part: str) -> None:
        self.mapping, self.part = mapping, part

    def python_type(self) -> type:
        return _VIEWS[self.part]

    def length(self, ctx: Context) -> Numeric:
        return ctx.length(self.mapping)

    def contains(self, ctx: Context, item: PyValue) -> PyValue:
        return (
            containers.contains(ctx, self.mapping, item) if self.part == "keys" else NotImplemented
        )

    def binary(self, ctx: Context, name: str, other: PyValue, reflected: bool) -> PyValue:
        sides = [ctx.call(set, [side]) for side in (self, other)]
        return ctx.binary(name, *(sides[::-1] if reflected else sides))

    def iterate(self, ctx: Context) -> Indexed:
        keys = iteration.indexed(ctx, self.mapping)

        def item(key: Any) -> PyValue:
            value = containers.get_item(ctx, self.mapping, key)
            return value if self.part == "values" else (key, value)

        return iteration.mapped(keys, (lambda key: key) if self.part == "keys" else item)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return self.part, [self.mapping]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        return cls(parts[0], key)


for _part in _VIEWS:
    intrinsic(*_of_dicts(_part))(lambda ctx, mapping, /, _part=_part: View(mapping, _part))


def new_mapping(
    ctx: Context, cls: type, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    if len(args) == 1 and is_mapping(ctx.view(args[0])) and hasattr(python_type(args[0]), "keys"):
        return construction.make(ctx, cls, (outside.fields(ctx, args[0]) or {}) | kwargs)
    if not args:
        return construction.make(ctx, cls, kwargs)
    made = construction.make(ctx, cls, {})
    ctx.call(dict.update, [made, *args], kwargs)
    # Made again whole, since only then can it go to the heap.
    if type(made) is not dicts.Dict or type(made.slots[dicts.ORDER]) is not dicts.Order:
        return made
    return construction.make(ctx, cls, made.entries(ctx), (made.site, "whole"))


for _cls in (dict, OrderedDict):
    intrinsic(_cls)(lambda ctx, /, *args, __cls=_cls, **kw: new_mapping(ctx, __cls, args, kw))


@replaces(*_of_dicts("update"))
def _update(mapping: Any, other: Any = (), /, **entries: Any) -> None:
    if hasattr(other, "keys"):
        for key in other.keys():  # noqa: SIM118
            mapping[key] = other[key]
    else:
        for key, value in other:
            mapping[key] = value
    for name, entry in entries.items():
        mapping[name] = entry


@replaces(*_of_dicts("__ior__"))
def _update_and_give(mapping: Any, other: Any, /) -> Any:
    mapping.update(other)
    return mapping


@replaces(*_of_dicts("__or__"))
def _merged(mapping: Any, other: Any, /) -> Any:
    return _update_and_give(mapping.copy(), other)


@intrinsic(*_of_dicts("copy"), *_of_sets("copy"))
def copy(ctx: Context, mapping: PyValue, /) -> PyValue:
    view = ctx.view(mapping)
    cls = dict if view.python_type() is MappingProxyType else view.python_type()
    made = construction.make(ctx, cls, view.entries(ctx))
    if view.factory is not None:
        dicts.set_factory(ctx, made, view.factory)
    return made


@replaces(vars(dict)["fromkeys"])
def _from_keys(cls: type, keys: Any, value: Any = None, /) -> Any:
    return cls((key, value) for key in keys)


@intrinsic(*_of_dicts("get"), whole=True)
def _get(ctx: Context, mapping: PyValue, key: Any, default: PyValue = None, /) -> PyValue:
    view = ctx.view(mapping)

    def look(found: Any) -> PyValue:
        value = UNBOUND if found is UNBOUND else usable(ctx, view.peek(ctx, found))
        return split(ctx, value, lambda option: default if option is UNBOUND else option)

    return dicts.with_key(ctx, view, key, look)


@replaces(*_of_dicts("setdefault"))
def _set_default(mapping: Any, key: Any, default: Any = None, /) -> Any:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


@replaces(*_of_dicts("pop"))
def _pop(mapping: Any, key: Any, default: Any = MISSING, /) -> Any:
    if key not in mapping:
        if default is MISSING:
            raise KeyError(key)
        return default
    value = mapping[key]
    del mapping[key]
    return value


@replaces(*_of_dicts("popitem"))
def _pop_item(mapping: Any, /, last: bool = True) -> Any:
    if not mapping:
        raise KeyError("popitem(): dictionary is empty")
    key = tuple(mapping)[-1 if last else 0]
    return key, mapping.pop(key)


@replaces(*_of_dicts("clear"))
def _clear(mapping: Any, /) -> None:
    for key in tuple(mapping):
        del mapping[key]


@replaces(set.clear)
def _clear_set(items: set[Any], /) -> None:
    items.difference_update(items)


@replaces(*_of_dicts("__eq__"))
def _equal(a: Any, b: Any, /) -> bool:
    return len(a) == len(b) and all(key in b and a[key] == b[key] for key in a)


@replaces(*_of_dicts("__ne__"), *_of_sets("__ne__"))
def _unequal(a: Any, b: Any, /) -> bool:
    return not a == b  # noqa: SIM201


def _new_set(ctx: Context, cls: type, iterable: PyValue) -> PyValue:
    made = construction.make(ctx, cls, {})
    with ctx.position.library():
        ctx.for_each(iterable, lambda key: dicts.store(ctx, made, key, None))
    return made


intrinsic(set)(lambda ctx, iterable=(), /: _new_set(ctx, set, iterable))
intrinsic(frozenset)(lambda ctx, iterable=(), /: _new_set(ctx, frozenset, iterable))


@intrinsic(set.add)
def _add(ctx: Context, items: PyValue, key: Any, /) -> None:
    dicts.store(ctx, ctx.view(items), key, None)


@intrinsic(set.discard)
def _discard(ctx: Context, items: PyValue, key: Any, /) -> None:
    view = ctx.view(items)
    dicts.with_key(ctx, view, key, lambda k: None if k is UNBOUND else view.put(ctx, k, UNBOUND))


@replaces(set.remove)
def _remove(items: set[Any], key: Any, /) -> None:
    if key not in items:
        raise KeyError(key)
    items.discard(key)


@replaces(set.update, set.__ior__)
def _add_all(items: set[Any], /, *others: Any) -> set[Any]:
    for other in others:
        for key in other:
            items.add(key)
    return items


@replaces(set.difference_update, set.__isub__)
def _discard_all(items: set[Any], other: Any, /) -> set[Any]:
    for key in tuple(other):
        items.discard(key)
    return items


@replaces(set.intersection_update, set.__iand__)
def _keep_only(items: set[Any], other: Any, /) -> set[Any]:
    return _discard_all(items, items.difference(other))


@replaces(*_of_sets("union", "__or__"))
def _union(items: Any, /, *others: Any) -> Any:
    return type(items)(_add_all(set(items), *others))


@replaces(*_of_sets("intersection", "__and__"))
def _intersection(items: Any, other: Any, /) -> Any:
    return type(items)(key for key in other if key in items)


@replaces(*_of_sets("difference", "__sub__"))
def _difference(items: Any, other: Any, /) -> Any:
    return type(items)(_discard_all(set(items), other))


@replaces(*_of_sets("symmetric_difference", "__xor__"))
def _symmetric_difference(items: Any, other: Any, /) -> Any:
    return items.difference(other).union(set(other) - items)


@replaces(*_of_sets("issuperset", "__ge__"))
def _includes(items: Any, other: Any, /) -> bool:
    return all(key in items for key in other)


@replaces(*_of_sets("issubset", "__le__"))
def _is_within(items: Any, other: Any, /) -> bool:
    return _includes(set(other), items)


@replaces(*_of_sets("__lt__"))
def _is_strictly_within(items: Any, other: Any, /) -> bool:
    return len(items) < len(other) and _includes(other, items)


@replaces(*_of_sets("__gt__"))
def _strictly_includes(items: Any, other: Any, /) -> bool:
    return _is_strictly_within(other, items)


@replaces(*_of_sets("__eq__"))
def _same_members(items: Any, other: Any, /) -> bool:
    return len(items) == len(other) and _includes(items, other)


@replaces(*_of_sets("isdisjoint"))
def _is_disjoint(items: Any, other: Any, /) -> bool:
    return not any(key in items for key in other)
