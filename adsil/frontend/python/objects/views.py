"""The views of a dict, and iteration over dicts and sets, which see each change as it is made."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from types import MappingProxyType
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import split, usable
from adsil.frontend.core.opaque import is_opaque
from adsil.frontend.core.values import (
    Choice,
    Indexed,
    Numeric,
    Part,
    PyValue,
    Refusal,
    Staged,
    python_type,
)
from adsil.frontend.python.objects import containers, picking
from adsil.frontend.python.objects.dicts import ORDER, Dict
from adsil.frontend.python.objects.orders import Order
from adsil.frontend.python.objects.tables import Table, check_keys

_KEYED = (dict, set, frozenset, MappingProxyType)
CLASSES = {part: type(getattr({}, part)()) for part in ("keys", "values", "items")}


class View(Staged):
    """What `keys()`, `values()` and `items()` give. An iterator's has the `order` at its start."""

    __slots__ = ("mapping", "order", "part")

    def __init__(self, mapping: PyValue, part: str, order: Order | None = None) -> None:
        self.mapping, self.part, self.order = mapping, part, order

    def python_type(self) -> type:
        return CLASSES[self.part]

    def length(self, ctx: Context) -> Numeric:
        return ctx.length(self.mapping)

    def contains(self, ctx: Context, item: PyValue) -> PyValue:
        if self.part != "keys":
            return NotImplemented
        return containers.contains(ctx, self.mapping, item)

    def binary(self, ctx: Context, name: str, other: PyValue, reflected: bool) -> PyValue:
        method = vars(self.python_type()).get(f"__{name}__")
        sides = (other, self) if reflected else (self, other)
        return NotImplemented if method is None else ctx.call(method, sides)

    def iterate(self, ctx: Context) -> Indexed:
        mapping, start = ctx.view(self.mapping), self.order
        keys = mapping.keys(ctx) if start is None else mapping.keys_in(start)

        def item(index: Numeric) -> PyValue:
            key = usable(ctx, picking.pick(ctx, keys, index, keys))
            if self.part == "keys":
                return key
            value = containers.get_item(ctx, self.mapping, key)
            return value if self.part == "values" else (key, value)

        def check(order: Order) -> None:
            if order is not start:
                ctx.call(check_keys, [mapping, len(mapping.keys_in(order)) == len(keys), False])

        def current_length() -> int:
            split(ctx, usable(ctx, mapping.slots[ORDER]), check)
            return len(keys)

        return Indexed(len(keys), item, None, True, current_length if start else None)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return (self.part, self.order), [self.mapping]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        return cls(parts[0], *key)


def is_keyed(iterable: PyValue) -> bool:
    """Whether this is a dict, a set or a view."""
    is_ours = issubclass(python_type(iterable), _KEYED) and not is_opaque(iterable)
    return is_ours or type(iterable) is View


def started(ctx: Context, iterable: PyValue) -> PyValue:
    """What an iterator that starts now goes over, for a dict, a set or a view."""
    view = iterable if type(iterable) is View else View(iterable, "keys")
    if view.order is not None:
        return view
    if type(view.mapping) is Choice:
        raise Refusal("which dict this is a view of depends on the path taken", "make a list of it")
    if issubclass(python_type(view.mapping), Table):
        return ctx.call(Table._live, [view.mapping, view.part])
    store = ctx.view(view.mapping)
    can_change = type(store) is Dict and not store.is_outer
    return View(view.mapping, view.part, store.order(ctx)) if can_change else view
