"""Finding the variable that a name means."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from adsil.frontend.functions import Activation
from adsil.frontend.values import UNBOUND, Choice, Refusal, Unusable

if TYPE_CHECKING:
    from adsil.frontend.context import Context


def _holder(activation: Activation | None, name: str) -> Activation | None:
    while activation is not None:
        scope = activation.source.scope
        if name in scope.bits or name[0] == ".":
            return activation
        if name in scope.globals:
            return None
        activation = activation.parent
    return None


def load(ctx: Context, name: str) -> Any:
    activation = ctx.activation
    value = activation.slots.get(name, UNBOUND)
    if value is not UNBOUND and type(value) is not Choice and type(value) is not Unusable:
        return value
    if holder := _holder(activation, name):
        message = f"cannot access variable '{name}' where it is not associated with a value"
        return ctx.present(holder.slots.get(name, UNBOUND), UnboundLocalError, message)
    free = activation.home.__code__.co_freevars
    if name in free and name not in activation.source.scope.globals:
        value = ctx.read("cell", activation.home, free.index(name))
    else:
        value = ctx.read("global", activation.home, name)
    if value is UNBOUND:
        ctx.throw(NameError, f"name '{name}' is not defined")
    return value


def store(ctx: Context, name: str, value: Any) -> None:
    """With UNBOUND, this deletes the variable."""
    holder = _holder(ctx.activation, name)
    if holder is None:
        raise Refusal(
            f"cannot assign to {name}: it belongs to code outside the compiled function",
            "return the new value, or keep it in an object that is passed as an argument",
        )
    scope = holder.source.scope
    if scope.pinned & scope.bits.get(name, 0):
        ctx.write(holder, name, value)
        return
    ctx.state.write(holder, name, value)
    if ctx.variables:
        ctx.names.after_write(holder, name)
