"""Making dicts, and their methods."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import split, usable
from adsil.frontend.core.registry import intrinsic, replaces
from adsil.frontend.core.values import UNBOUND, PyValue, python_type
from adsil.frontend.python.builtins.numbers import MISSING
from adsil.frontend.python.objects import construction, dicts, outside, views
from adsil.frontend.python.objects.containers import is_mapping
from adsil.frontend.python.objects.orders import Order
from adsil.frontend.python.objects.sequences import same_or_equal


def _of_dicts(name: str) -> list[Any]:
    return [vars(cls)[name] for cls in (dict, OrderedDict, MappingProxyType) if name in vars(cls)]


for _part in views.CLASSES:
    intrinsic(*_of_dicts(_part))(lambda ctx, mapping, /, _part=_part: views.View(mapping, _part))


def new_mapping(
    ctx: Context, cls: type, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    if len(args) == 1 and is_mapping(ctx.view(args[0])) and hasattr(python_type(args[0]), "keys"):
        return construction.make(ctx, cls, (outside.fields(ctx, ctx.view(args[0])) or {}) | kwargs)
    if not args:
        return construction.make(ctx, cls, kwargs)
    made = construction.make(ctx, cls, {})
    ctx.call(dict.update, [made, *args], kwargs)
    # Made again whole, since only then can it go to the heap.
    if type(made) is not dicts.Dict or type(made.slots[dicts.ORDER]) is not Order:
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


@intrinsic(*_of_dicts("copy"))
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
    if (is_present := outside.has_key(ctx, mapping, key)) is not None:
        return outside.read(ctx, "item", mapping, key) if is_present else default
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


@replaces(*_of_dicts("__eq__"))
def _equal(a: Any, b: Any, /) -> bool:
    if isinstance(a, OrderedDict) and isinstance(b, OrderedDict) and list(a) != list(b):
        return False
    return len(a) == len(b) and all(key in b and same_or_equal(a[key], b[key]) for key in a)


@replaces(*_of_dicts("__ne__"))
def _unequal(a: Any, b: Any, /) -> bool:
    return not _equal(a, b)
