"""Finding the variable that a name means."""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.frontend.core import escapes
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import present
from adsil.frontend.core.flow import usable
from adsil.frontend.core.position import Activation
from adsil.frontend.core.reads import FETCH
from adsil.frontend.core.sources import Source
from adsil.frontend.core.values import UNBOUND, Constant, PyValue
from adsil.frontend.python.objects import changes, outside
from adsil.frontend.python.objects.attributes import Super
from adsil.frontend.python.objects.records import HeapObject
from adsil.frontend.python.objects.signatures import signature_of
from adsil.ndarrays import unsupported


class Box(HeapObject):
    """A variable on the heap: one that is assigned through a copy of a closure, or in recursion."""

    __slots__ = ()


def box(ctx: Context, source: Source, values: dict[str, PyValue]) -> None:
    """Put on the heap those of a new call's variables that must be there."""
    for name in source.scope.captured:
        if (source, name) in ctx.attempt.plan.sites:
            given = {(source, name): values[name]} if name in values else {}
            values[name] = Box.of(ctx, (Box,), given)


def holder_of(activation: Activation | None, name: str) -> Activation | None:
    while activation is not None:
        scope = activation.source.scope
        if name in scope.bits or name[0] == ".":
            return activation
        if name in scope.globals:
            return None
        activation = activation.parent
    return None


def load(ctx: Context, name: str) -> PyValue:
    activation = ctx.position.activation
    if holder := holder_of(activation, name):
        message = f"cannot access local variable '{name}' where it is not associated with a value"
        value = holder.slots.get(name, UNBOUND)
        if type(value) is Box:
            value = value.peek(ctx, (holder.source, name))
        return present(ctx, value, UnboundLocalError, message)
    value = outside.read(ctx, *_outer(activation, name))
    return present(ctx, value, NameError, f"name '{name}' is not defined")


def _outer(activation: Activation, name: str) -> tuple[str, Any, Any]:
    """The read that finds a variable of no compiled call's."""
    free = activation.home.__code__.co_freevars
    if name in free and name not in activation.source.scope.globals:
        return "cell", activation.home, free.index(name)
    return "global", activation.home, name


def outer_numbers(ctx: Context, activation: Activation) -> dict[str, PyValue]:
    """The numbers and arrays that a function reads from outside, and the program never assigns."""
    scope, found = activation.source.scope, {}
    for name in sorted(
        name for name in scope.free | scope.globals if not holder_of(activation, name)
    ):
        how, *place = _outer(activation, name)
        real = FETCH[how](*place)
        is_number = isinstance(real, int | float | np.number | np.ndarray) and not unsupported(real)
        if is_number and changes.current(ctx, how, *place) is NotImplemented:
            found[name] = outside.read(ctx, how, *place)
    return found


def store(ctx: Context, name: str, value: PyValue) -> None:
    """With UNBOUND, this deletes the variable."""
    holder = holder_of(ctx.position.activation, name)
    if holder is None:
        changes.assign(ctx, *_outer(ctx.position.activation, name), value)
        return
    scope = holder.source.scope
    if scope.pinned & scope.bits.get(name, 0):
        is_behind = ctx.output.unit.is_recursive and holder.made_at < ctx.output.unit.clock
        if type(holder.slots.get(name)) is Box:
            holder.slots[name].put(ctx, (holder.source, name), value)
        elif holder.shared or is_behind:
            ctx.attempt.require_sites([(holder.source, name)])
        else:
            escapes.write(ctx, holder, name, value)
            if ctx.loops.open and ctx.loops.open[-1].clock > holder.made_at:
                holder.reassigned |= {name}
        return
    ctx.state.write(holder, name, value)
    if ctx.options.variables:
        ctx.name_slot(holder, name)


def implicit_super(ctx: Context) -> Super:
    """`super()`, with no arguments."""
    method = ctx.position.activation
    while method.source.scope.is_comprehension and method.parent is not None:
        method = method.parent
    instance = method.entry[signature_of(method.source).positional[0]]
    cls: Constant = load(ctx, "__class__")
    return Super(cls, instance)


def captured_value(ctx: Context, parent: Activation | None, name: str) -> PyValue:
    """What a closure's variable holds now: UNBOUND unless compiled code has bound it."""
    holder = holder_of(parent, name)
    value = UNBOUND if holder is None else holder.slots.get(name, UNBOUND)
    if holder is not None and type(value) is Box:
        value = value.peek(ctx, (holder.source, name))
    return usable(ctx, value)
