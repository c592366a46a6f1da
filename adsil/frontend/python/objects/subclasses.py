"""Subclasses of list, dict and set. An instance is an object that holds a plain container, to
which each inherited method is applied.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Sequence
from types import MethodDescriptorType, WrapperDescriptorType
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import branch, split
from adsil.frontend.core.opaque import Held
from adsil.frontend.core.scalars import COMPARISONS
from adsil.frontend.core.values import PyValue, python_type
from adsil.frontend.python.objects import containers, dicts, outside
from adsil.introspection import container_base

_OPERATORS = (*COMPARISONS, "add", "mul", "or", "and", "sub", "xor")
# What each special method does to the plain container.
_OPERATIONS: dict[str, Any] = {
    **{f"__{name}__": getattr(operator, f"__{name}__") for name in _OPERATORS},
    **{f"__{name}__": getattr(operator, name) for name in ("getitem", "setitem", "delitem")},
    **{"__contains__": operator.contains, "__rmul__": operator.mul},
    **{"__len__": len, "__iter__": iter, "__reversed__": reversed, "__repr__": repr},
}


def is_inherited(method: Any, instance: PyValue) -> bool:
    """Whether this is a container's own method, on an instance of a subclass."""
    if type(method) not in (MethodDescriptorType, WrapperDescriptorType) or type(instance) is Held:
        return False
    is_own = method.__objclass__ is not object and "attr" not in method.__name__
    return is_own and container_base(python_type(instance)) is not None


def call_inherited(
    ctx: Context, method: Any, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    (instance, *rest), name = args, method.__name__
    if name.strip("_") in _OPERATORS:
        rest = [outside.contents_of(ctx, other) for other in rest]

    def on(items: PyValue) -> PyValue:
        if name == "__init__":
            _initialise(ctx, items, rest, kwargs)
            return None
        if name == "__getitem__" and (missing := ctx.method(instance, "__missing__")):
            return branch(
                ctx,
                containers.contains(ctx, items, rest[0]),
                lambda: containers.get_item(ctx, items, rest[0]),
                lambda: ctx.call(missing, rest),
            )
        if name in _OPERATIONS:
            return ctx.call(_OPERATIONS[name], [items, *rest])
        result = ctx.call(ctx.getattr(items, name), rest, kwargs)
        return instance if name.startswith("__i") else result

    return split(ctx, outside.contents_of(ctx, instance), on)


def _initialise(
    ctx: Context, items: PyValue, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> None:
    cls = python_type(items)
    if cls is defaultdict and args:
        dicts.set_factory(ctx, items, args[0])
        args = args[1:]
    if args or kwargs:
        ctx.call(ctx.getattr(items, "extend" if cls is list else "update"), args, kwargs)
