"""Making containers and objects from their children, without running the user's code."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from adsil.frontend.core import serials
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import Choice, PyValue, scalar_of
from adsil.frontend.python.objects import dicts, lists, sequences
from adsil.frontend.python.objects.dicts import Dict
from adsil.frontend.python.objects.lists import AnyList, Columns, List
from adsil.frontend.python.objects.records import HeapObject, Record, new_object
from adsil.frontend.python.objects.tables import TABLES, Table
from adsil.introspection import CONTENTS, container_base
from adsil.ir.module import Value


def make(ctx: Context, cls: Any, children: Any, site: Hashable = None) -> Any:
    """A container or an object with these children. None of the user's code runs."""
    if cls is list or tuple in cls.__mro__:
        items = list(children.values() if isinstance(children, Mapping) else children)
        return lists.new_list(ctx, items, site) if cls is list else tuple.__new__(cls, items)
    if container_base(cls) or not issubclass(cls, dict | set | frozenset):
        return new_object(ctx, cls, children)
    site = site or (ctx.position.path, ctx.position.node)
    plan = ctx.attempt.plan
    if site not in plan.sites:
        return serials.with_serial(ctx, Dict(ctx, cls, children, site))
    if cls is dict and children and site not in plan.tables:
        return serials.with_serial(ctx, HeapObject.of(ctx, (cls, tuple(children)), children))
    table = new_object(ctx, next(TABLES[base] for base in cls.__mro__ if base in TABLES), {})
    ctx.call(ctx.getattr(table, "_start"), [tuple(children.items())])
    return table


def empty(
    ctx: Context,
    cls: type,
    site: Hashable = None,
    default_factory: PyValue = None,
    keys: Sequence[PyValue] = (),
) -> Any:
    """To `fill` later. A dict can go to the heap only if its `keys` are given."""
    if cls is dict and keys and site in ctx.attempt.plan.sites:
        return serials.with_serial(ctx, HeapObject.of(ctx, (cls, tuple(keys)), {}))
    made = make(ctx, cls, {}, site)
    if default_factory is not None:
        dicts.set_factory(ctx, made, default_factory)
    return made


def fill(ctx: Context, container: Any, children: Any) -> None:
    if isinstance(container, AnyList):
        items = list(children.values() if isinstance(children, Mapping) else children)
        if isinstance(container, List):
            container.slots.update([(lists.LENGTH, len(items)), *enumerate(items)])
            return
        was_written = container.layout.leader.is_written
        for item in items:
            container.append(ctx, item)
        container.layout.leader.is_written = was_written
    elif issubclass(container.python_type(), Table):
        raise dicts.unknown_keys(ctx)
    elif type(container) is HeapObject:
        container.fill(ctx, children)
    else:
        container.slots.update(children)
        if type(container) is Dict:
            container.slots[dicts.ORDER] = container.slots[dicts.ORDER].then(*children)


def changed(ctx: Context, container: Any) -> bool:
    if type(container) in (Record, HeapObject) and container_base(container.python_type()):
        items = container.slots[CONTENTS] if type(container) is Record else None
        if items is None or type(items) is Choice or changed(ctx, items):
            return True
    container = ctx.view(container)
    if type(container) is lists.HeapList:
        return container.layout.leader.is_written
    return container.is_written(ctx) if type(container) is HeapObject else container.written_at > 0


def run_time_list(
    ctx: Context, length: Value, item: Callable[[Value], PyValue], site: Hashable
) -> PyValue:
    if site not in ctx.attempt.plan.sites:
        return Columns(ctx, length, item, site)
    made = lists.new_list(ctx, (), site)
    assert type(made) is lists.HeapList
    was_written = made.layout.leader.is_written
    sequences.fold(ctx, scalar_of(length), None, lambda i, _: made.append(ctx, item(ctx.ir(i))))
    made.layout.leader.is_written = was_written
    return made
