"""Real Python objects as the evaluator sees them: globals, closures, classes and their parts.

An array or a float becomes a parameter, so that a new value compiles nothing. Any other object
stays as it is, and each look inside it is recorded.
"""

from __future__ import annotations

import enum
import gc
from types import FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from adsil.frontend.core.attempt import Change, Part
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.escapes import changes_outer
from adsil.frontend.core.flow import usable
from adsil.frontend.core.opaque import Held, in_python, is_opaque, itself
from adsil.frontend.core.reads import ABSENT, FETCH, Read
from adsil.frontend.core.sources import is_foreign, is_ours, package_of
from adsil.frontend.core.units import in_prologue
from adsil.frontend.core.values import UNBOUND, PyValue, Refusal, Scalar, Staged, python_type
from adsil.frontend.python.objects import changes, dicts, lists
from adsil.frontend.python.objects.dicts import Dict
from adsil.frontend.python.objects.records import HeapObject, Record
from adsil.frontend.python.objects.tables import Table
from adsil.introspection import CONTENTS, container_base, is_python_class, is_struct, peek
from adsil.ir.types import F64, OF_NUMPY, array_type
from adsil.ndarrays import is_complex, order_of_parts, stride_order, unsupported

_ATOMS = (int, float, str, bytes, type(None), np.integer, np.floating, np.bool_)
_CONTAINERS = (list, dict, set, frozenset, MappingProxyType)
_MAX_VARYING = 64  # the floats of a larger container, at any depth, are baked in


def _is_fixed(ctx: Context, holder: Any) -> bool:
    """Whether a read needs no guard. A library's modules and classes have state too."""
    if type(holder) is FunctionType:
        is_made = holder.__code__.co_filename == "<string>"  # by dataclass or namedtuple
        return not is_made and (is_ours(holder) or is_foreign(holder))
    if isinstance(holder, type) and not is_python_class(holder):
        return True
    if type(holder) is ModuleType or isinstance(holder, type):
        return is_ours(holder) or (ctx.position.in_library and is_foreign(holder))
    return id(holder) in ctx.reads.fixed


def read(ctx: Context, how: str, holder: Any, key: Any = None) -> Any:
    """`FETCH[how](holder, key)` as a value, or UNBOUND. It is guarded if the user can change it."""
    if ctx.reads.copies and (now := changes.current(ctx, how, holder, key)) is not NotImplemented:
        return now
    ctx.reads.uses[how, id(holder), key] = ctx.state.clock, ctx.builder.loc
    place = how, id(holder), key, ctx.position.in_library
    known = ctx.reads.constants.get(place)
    if known is not None:
        return known[0]
    value = _read(ctx, how, holder, key)
    if id(value) in ctx.attempt.plan.in_python:
        return in_python(ctx, itself, [value])
    if not isinstance(value, tuple) and (value is UNBOUND or not isinstance(value, Staged)):
        ctx.reads.constants[place] = value, holder
    return value


def _read(ctx: Context, how: str, holder: Any, key: Any) -> PyValue:
    found = ctx.reads.all.get((how, id(holder), key))
    if found is None:
        if _is_fixed(ctx, holder):
            value = FETCH[how](holder, key)
            if type(holder) is not ModuleType or not _may_be_replaced(value):
                return _of_library(ctx, value)
        found = ctx.reads.read(how, holder, key)
    value = found.value
    if type(value) in (float, np.float64) and not ctx.options.bake and _may_vary(found):
        if found.parameter is None:
            found.parameter = ctx.output.root.function.entry.add_param(F64)
            ctx.reads.parameters[found.parameter] = found
        return Scalar(found.parameter, type(value) is not float)
    if is_complex(value) and (
        isinstance(value, np.ndarray) or (not ctx.options.bake and _may_vary(found))
    ):
        found.is_split = True
        return Complex(*(read(ctx, "attribute", value, part) for part in ("real", "imag")))
    if isinstance(value, np.ndarray):
        return _array(ctx, found)
    return UNBOUND if value is ABSENT else adopt(ctx, value)


def _may_be_replaced(value: Any) -> bool:
    """Of what a library's module holds: whether it is an object such as `sys.stdout`."""
    return is_opaque(value) and not callable(value) and package_of(type(value)) != "numpy"


def _may_vary(found: Read) -> bool:
    if found.key in ("pi", "inf", "nan", "_value_"):
        return False  # `from math import pi` makes a global too, but not one that changes
    if type(found.holder) is ModuleType and is_foreign(found.holder):
        return False
    step: Read | None = found
    while step is not None and not (step.how == "item" and len(step.holder) > _MAX_VARYING):
        step = step.parent
    return step is None


def _of_library(ctx: Context, value: PyValue) -> PyValue:
    if isinstance(value, np.ndarray):
        return ctx.array(value)
    if isinstance(value, (tuple, *_CONTAINERS)):
        ctx.reads.fixed[id(value)] = value
    return UNBOUND if value is ABSENT else adopt(ctx, value)


def adopt(ctx: Context, value: PyValue) -> Any:
    """A real object as a value."""
    if isinstance(value, complex | np.complexfloating):
        return Complex.of(value)
    if isinstance(value, np.ndarray):
        return read(ctx, "item", (value,), 0)
    if not isinstance(value, tuple) or not value or is_struct(type(value)):
        return value
    items = _contents(ctx, value)
    same = all(new is old for new, old in zip(items, value, strict=True))
    return value if same else tuple.__new__(type(value), items)


def _array(ctx: Context, found: Read) -> PyValue:
    array = found.value
    if id(array) not in ctx.reads.views:
        if what := unsupported(array):
            raise Refusal(f"cannot compile with {what}", "use a plain array of real numbers")
        type_ = array_type(OF_NUMPY[array.dtype.name], array.ndim)
        parameter = ctx.output.root.function.entry.add_param(type_)
        ctx.reads.parameters[parameter] = found
        with in_prologue(ctx, ctx.output.root):
            flags = array.flags.c_contiguous, array.flags.writeable, stride_order(array)
            if is_complex(found.holder):  # a part of it, which is passed as a copy
                flags = True, flags[1], order_of_parts(found.holder)
            ctx.reads.views[id(array)] = ctx.array(parameter, *flags)
    found.parameter = ctx.reads.views[id(array)].value
    return ctx.reads.views[id(array)]


def _contents(ctx: Context, holder: Any) -> list[PyValue]:
    """The items of a sequence or set, or the values of a mapping."""
    if id(holder) not in ctx.reads.fixed:
        ctx.reads.read("contents", holder)
    if isinstance(holder, set | frozenset):
        return list(holder)
    pairs = holder.items() if isinstance(holder, dict | MappingProxyType) else enumerate(holder)
    varying = (float, np.float64) if len(holder) <= _MAX_VARYING else ()
    return [
        v if isinstance(v, _ATOMS) and type(v) not in varying else read(ctx, "item", holder, key)
        for key, v in pairs
    ]


def view(ctx: Context, value: PyValue) -> Any:
    """What to look in for a container's items. For a real one, a copy that cannot be changed."""
    if isinstance(value, Staged):
        return getattr(value, "moved", None) or value
    if not isinstance(value, _CONTAINERS):
        return value
    if id(value) in ctx.attempt.plan.in_python:
        raise changes_outer(type(value))
    if type(value) is MappingProxyType and ctx.reads.copies:
        viewed = Change(gc.get_referents(value)[0], Part.WHOLE)
        if viewed.place in ctx.reads.copies:
            raise Refusal("this is a view of a dict that is changed here", "read the dict itself")
    value = contents_of(ctx, value)
    if (copy := changes.copy_of(ctx, Change(value, Part.WHOLE))) is not None:
        return copy
    ctx.reads.uses["contents", id(value), None] = ctx.state.clock, ctx.builder.loc
    if id(value) not in ctx.reads.views:
        changes.before_reading(ctx, value)
        if type(value) is list and len(value) > _MAX_VARYING and id(value) not in ctx.reads.fixed:
            ctx.reads.offer(value)
        items = _contents(ctx, value)
        store: lists.List | dicts.Dict
        if isinstance(value, list):
            store = lists.List(ctx, list, items)
        elif isinstance(value, set | frozenset):
            store = dicts.Dict(ctx, type(value), dict.fromkeys(items))
        else:
            store = dicts.Dict(ctx, type(value), dict(zip(value, items, strict=True)))
            store.factory = peek(value, "default_factory")
        store.is_outer, store.born, store.made_at = True, ctx.state.root, 0
        ctx.reads.views[id(value)] = store
        ctx.reads.fixed[id(store)] = value  # keeps the id taken
    return ctx.reads.views[id(value)]


def has_key(ctx: Context, mapping: Any, key: PyValue) -> bool | None:
    """Of a large real dict, such as `sys.modules`, with no guard on its other entries.

    None if the dict must be looked at whole.
    """
    if type(mapping) is not dict or len(mapping) <= _MAX_VARYING or type(key) is not str:
        return None
    is_changed = changes.copy_of(ctx, Change(mapping, Part.WHOLE)) is not None
    if is_changed or id(mapping) in ctx.reads.fixed or id(mapping) in ctx.reads.views:
        return None
    return bool(ctx.reads.read("has", mapping, key).value)


def contents_of(ctx: Context, value: Any) -> Any:
    """For an instance of a subclass of a container, the container. Anything else is itself."""
    if not container_base(python_type(value)) or type(value) is Held:
        return value
    if type(value) is HeapObject:
        return value.field(ctx, CONTENTS, "")
    return (
        usable(ctx, value.peek(ctx, CONTENTS))
        if type(value) is Record
        else read(ctx, "base", value)
    )


def fields(ctx: Context, value: Any) -> dict[Any, PyValue] | None:
    """The children of a dict or an object."""
    if not isinstance(value, Staged) and container_base(type(value)):
        is_own_dict = peek(value, "__dict__") is value
        attributes = {"__dict__": CONTENTS} if is_own_dict else _attributes(ctx, value)
        return {CONTENTS: contents_of(ctx, value), **attributes}
    value = view(ctx, value)
    if type(value) is Held and issubclass(value.cls, dict):
        raise dicts.unknown_keys(ctx)
    if type(value) in (Dict, Record, HeapObject):
        if issubclass(value.python_type(), Table):
            raise dicts.unknown_keys(ctx)
        return None if value.python_type() in (set, frozenset) else value.entries(ctx)
    cls = type(value)
    is_plain = isinstance(value, Staged | type | tuple | enum.Enum) or is_foreign(cls)
    if is_plain and cls is not SimpleNamespace:
        return None
    return _attributes(ctx, value)


def _attributes(ctx: Context, value: Any) -> dict[Any, PyValue]:
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    if peek(value, "__dict__") is not None:
        ctx.reads.read("attribute", value, "__dict__")
        ctx.reads.read("contents", vars(value))
    names = [*slots, *peek(value, "__dict__", ()), *changes.assigned_fields(ctx, value)]
    found = {name: read(ctx, "field", value, name) for name in names}
    return {name: child for name, child in found.items() if child is not UNBOUND}
