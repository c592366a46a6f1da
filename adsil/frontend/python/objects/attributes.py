"""Attributes, by Python's rules: descriptors, fields, classes and `__getattr__`."""

from __future__ import annotations

import dis
import enum
import inspect
import operator
import random
from collections import namedtuple
from collections.abc import Sequence
from functools import cache, cached_property, partial, partialmethod, singledispatchmethod
from types import (
    ClassMethodDescriptorType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple

import numpy as np

from adsil.frontend.core import registry, scalars
from adsil.frontend.core.context import Context
from adsil.frontend.core.escapes import changes_outer
from adsil.frontend.core.exceptions import check, present, throw
from adsil.frontend.core.flow import split, usable
from adsil.frontend.core.functions import Bound, Closure
from adsil.frontend.core.opaque import Held, PythonMethod, in_python, is_immutable, is_opaque
from adsil.frontend.core.registry import per_option
from adsil.frontend.core.sources import has_source, is_foreign, is_ours, package_of
from adsil.frontend.core.values import (
    BAD,
    UNBOUND,
    Choice,
    PyValue,
    Refusal,
    Staged,
    is_numpy,
    kind_of,
    python_type,
)
from adsil.frontend.python.objects import changes, generated, outside
from adsil.frontend.python.objects.dicts import Dict
from adsil.frontend.python.objects.object_arrays import ObjectArray
from adsil.frontend.python.objects.records import HeapObject, Record
from adsil.frontend.python.objects.subclasses import is_inherited
from adsil.introspection import CONTENTS, Unset, container_base, peek

_TupleField = type(namedtuple("Example", "field").field)  # type: ignore[attr-defined]
_METHODS = (FunctionType, MethodDescriptorType, WrapperDescriptorType, generated.Method)
_UNCHANGING = (int, float, range, str, np.generic, np.dtype, np.ufunc, np.finfo, np.iinfo)
_WITHOUT_METHODS = {int, float, bool, str, tuple, list, dict, type(None), np.ndarray, np.float64}


def member(ctx: Context, cls: type, name: str, after: type | None = None) -> PyValue:
    """What the class, or a base of it later than `after`, holds under a name; or UNBOUND."""
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    owner = next((base for base in bases if name in vars(base)), None)
    if after and owner is None:
        return UNBOUND
    found = outside.read(ctx, "member", owner if after else cls, name)
    return generated.method_for(owner, name, found) if owner else found


def method(ctx: Context, value: PyValue, name: str) -> PyValue:
    """An operator method of the user's own, bound to the value; or None."""
    cls = value.python_type() if isinstance(value, Staged) else type(value)
    if cls in _WITHOUT_METHODS or cls.__module__ == "builtins":
        return None
    found = member(ctx, cls, name)
    if type(found) is generated.Method or has_source(found) or is_inherited(found, value):
        return Bound(found, value)
    if found is vars(object).get(name, UNBOUND) and _stands_in_for(cls, name):
        raise _not_supported(cls, name)
    if type(found) is FunctionType and cls.__module__.startswith("numpy"):  # as of np.r_
        return registry.lookup(found) and Bound(found, value)
    is_numpy_method = type(found) is FunctionType and package_of(found) in ("numpy", "scipy")
    is_staged = (
        registry.lookup(found) if is_numpy_method else hasattr(type(found), "__adsil_call__")
    )
    return Bound(found, value) if is_staged else None


def _stands_in_for(cls: type, name: str) -> bool:
    """Whether a class of ours takes the place of one that has this attribute."""
    real = registry.seen_as(cls)
    reals = () if real is cls else getattr(cls, "MAY_STAND_FOR", (real,))
    return any(name in _attributes_from(base) for one in reals for base in one.__mro__[:-1])


@cache
def _attributes_from(cls: type) -> frozenset[str]:
    """Those of a library's class itself, and those that its methods give to instances."""
    functions = (found for found in vars(cls).values() if type(found) is FunctionType)
    steps = (step for function in functions for step in dis.get_instructions(function))
    return frozenset([*vars(cls), *(step.argval for step in steps if step.opname == "STORE_ATTR")])


def _not_supported(cls: type, name: str) -> Refusal:
    if cls is ObjectArray:
        return Refusal(f"cannot compile {name} for an array of objects", "use astype(float) first")
    owner = registry.seen_as(cls).__name__
    return Refusal(f"cannot compile {owner}.{name}: adsil does not support it")


class Super(Staged):
    __slots__ = ("after", "instance")

    def __init__(self, after: type, instance: Any) -> None:
        self.after, self.instance = after, instance

    def python_type(self) -> type:
        return super

    def getattr(self, ctx: Context, name: str) -> PyValue:
        is_class = isinstance(self.instance, type) and issubclass(self.instance, self.after)
        cls = self.instance if is_class else python_type(self.instance)
        found = present(ctx, member(ctx, cls, name, self.after), AttributeError, _lack(super, name))
        return _describe(ctx, found, UNBOUND if is_class else self.instance, cls)


def _lack(cls: type, name: str) -> str:
    return f"'{registry.seen_as(cls).__name__}' object has no attribute '{name}'"


def _describe(ctx: Context, found: Any, instance: PyValue, cls: type) -> PyValue:
    """What a class's member gives, when reached through an instance or (UNBOUND) the class."""
    kind = type(found)
    if kind is staticmethod:
        return found.__func__
    if kind is classmethod:
        return Bound(found.__func__, cls)
    is_plain = isinstance(found, Staged | type) or hasattr(kind, "__adsil_call__")
    if getter := not is_plain and method(ctx, found, "__get__"):
        return ctx.call(getter, [None if instance is UNBOUND else instance, cls])
    if kind in (partialmethod, singledispatchmethod):
        return _of_method_maker(ctx, found, instance, cls)
    if instance is UNBOUND:
        return found
    if kind in _METHODS or (callable(found) and hasattr(kind, "__get__")):
        return Bound(found, instance)
    if kind is property:
        return ctx.call(found.fget, [instance])
    if kind is _TupleField:
        return usable(ctx, found.__get__(instance))
    if kind is cached_property:
        value = ctx.call(found.func, [instance])
        if isinstance(instance, Record | HeapObject):
            instance.put(ctx, found.attrname, value)
        elif ctx.output.unit.writes_back and _is_numbers(value):
            _set_outside(ctx, instance, found.attrname, value)
        return value
    if kind is GetSetDescriptorType:
        if isinstance(instance, Staged):
            raise _not_supported(cls, found.__name__)
        return outside.read(ctx, "attribute", instance, found.__name__)
    if hasattr(kind, "__get__") and not is_plain and kind is not MemberDescriptorType:
        return in_python(ctx, kind.__get__, [found, instance, cls])
    return found


def _of_method_maker(ctx: Context, found: Any, instance: PyValue, cls: type) -> PyValue:
    def read(name: str) -> Any:
        return outside.read(ctx, "attribute", found, name)

    if type(found) is partialmethod:
        bound = _describe(ctx, read("func"), instance, cls)
        if instance is UNBOUND:
            raise _not_supported(partialmethod, "__get__")
        return ctx.call(
            partial, [bound, *read("args")], outside.fields(ctx, read("keywords")) or {}
        )
    dispatch = ctx.reads.read("attribute", read("dispatcher"), "dispatch").value
    return ctx.call(_dispatching, [dispatch, None if instance is UNBOUND else instance, cls])


def _dispatching(dispatch: Any, instance: Any, cls: type) -> Any:
    return lambda *args, **kwargs: _version(dispatch, type(args[0]), instance, cls)(*args, **kwargs)


@per_option
def _version(ctx: Context, dispatch: Any, kind: Any, instance: PyValue, cls: Any) -> PyValue:
    found = ctx.reads.read("call", dispatch, ((kind,), ())).value
    return _describe(ctx, found, UNBOUND if instance is None else instance, cls)


def _is_numbers(value: PyValue) -> bool:
    if type(value) is tuple:
        return all(map(_is_numbers, value))
    return bool(kind_of(value)) or (hasattr(value, "rank") and python_type(value) is np.ndarray)


def _is_instance(value: Any) -> bool:
    """Whether the value's attributes follow from its class and its fields."""
    if isinstance(value, Staged):
        return type(value) is Record or (type(value) is HeapObject and len(value.kind) == 1)
    cls = type(value)
    return cls is SimpleNamespace or hasattr(cls, "_fields") or not is_foreign(cls)


def get_attribute(ctx: Context, value: PyValue, name: str) -> PyValue:
    if type(value) is ModuleType:
        message = f"module '{value.__name__}' has no attribute '{name}'"
        return present(ctx, outside.read(ctx, "attribute", value, name), AttributeError, message)
    if type(value) is Choice:
        return split(ctx, value, lambda option: get_attribute(ctx, option, name))
    if value is BAD:
        return BAD
    if name == "__class__":
        if isinstance(value, Staged) and hasattr(python_type(value), "__adsil_class__"):
            return ctx.call(type, [value])
        return registry.seen_as(python_type(value))
    if isinstance(value, type):
        return _of_class(ctx, value, name)
    if is_opaque(value):
        return _of_opaque(ctx, value, name)
    if _is_instance(value):
        is_hooked = any(
            has_source(vars(b).get("__getattribute__")) for b in python_type(value).__mro__
        )
        return (
            ctx.call(_through_hook, [value, name]) if is_hooked else of_instance(ctx, value, name)
        )
    if isinstance(value, Staged) and (found := value.getattr(ctx, name)) is not NotImplemented:
        return found
    if kind_of(value) and is_numpy(value) and hasattr(np.ndarray, name):
        if name in ("shape", "ndim", "size", "dtype", "itemsize", "nbytes"):
            array = ctx.array(value)
            return array.getattr(ctx, name)
        return _of_built_in(ctx, value, np.ndarray, name)
    return _of_built_in(ctx, value, python_type(value), name)


def _of_opaque(ctx: Context, value: PyValue, name: str) -> PyValue:
    """Its methods may have versions that compile. Python is asked for anything else."""
    cls = python_type(value)
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), UNBOUND)
    if has_source(found) or (type(found) is property and has_source(found.fget)):
        return _describe(ctx, member(ctx, cls, name), value, cls)
    is_numerical = package_of(cls) in ("numpy", "scipy")
    if is_numerical and type(found) is property and registry.lookup(found.fget):
        return ctx.call(found.fget, [value])
    is_method = type(found) in _METHODS or (inspect.ismethoddescriptor(found) and callable(found))
    if is_method and type(found) not in (staticmethod, ClassMethodDescriptorType):
        is_compiled = is_numerical or type(value) is not Held or cls is random.Random
        return Bound(found, value) if is_compiled else PythonMethod(found, value)
    is_asked = (
        id(value) not in ctx.reads.fixed if is_immutable(cls) else not ctx.position.in_library
    )
    if type(value) is Held or is_asked:
        return in_python(ctx, getattr, [value, name])
    return present(
        ctx, outside.read(ctx, "attribute", value, name), AttributeError, _lack(cls, name)
    )


def _make(cls: Any, iterable: Any) -> Any:
    return cls(*iterable)


def _of_class(ctx: Context, cls: type, name: str) -> PyValue:
    if name in ("__name__", "__qualname__", "__module__"):
        if is_foreign(cls):
            return getattr(cls, name)
        return outside.read(ctx, "attribute", cls, name)
    if name == "__members__" or (isinstance(cls, enum.EnumMeta) and name in cls.__members__):
        return scalars.evaluate(ctx, getattr, cls, name)
    if name == "_make" and hasattr(cls, "_fields"):
        return Bound(_make, cls)
    if is_foreign(cls) and hasattr(cls, name):
        found = vars(cls).get(name)
        is_method = type(found).__name__ == "classmethod_descriptor"
        return Bound(found, cls) if is_method else outside.read(ctx, "attribute", cls, name)
    if not is_foreign(type(cls)) and member(ctx, cls, name) is UNBOUND and hasattr(type(cls), name):
        return _describe(ctx, member(ctx, type(cls), name), cls, type(cls))
    is_of_type = name in vars(type) and name not in vars(object)
    if is_of_type and (name == "__dict__" or member(ctx, cls, name) is UNBOUND):
        found = vars(type)[name]
        return PythonMethod(found, cls) if callable(found) else in_python(ctx, getattr, [cls, name])
    message = f"type object '{cls.__name__}' has no attribute '{name}'"
    return _describe(
        ctx, present(ctx, member(ctx, cls, name), AttributeError, message), UNBOUND, cls
    )


def _of_built_in(ctx: Context, value: PyValue, cls: type, name: str) -> PyValue:
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), UNBOUND)
    if type(found) in _METHODS:
        return Bound(found, value)
    if type(value) is slice:
        return scalars.evaluate(ctx, getattr, value, name)
    if not isinstance(value, Staged) and cls is not np.ndarray:
        if isinstance(value, _UNCHANGING):
            return outside.adopt(ctx, scalars.evaluate(ctx, getattr, value, name))
        return present(
            ctx, outside.read(ctx, "attribute", value, name), AttributeError, _lack(cls, name)
        )
    if found is UNBOUND:
        if type(value) is Closure and name.startswith("__"):
            raise Refusal(f"cannot compile {name} of a function that is defined here")
        throw(ctx, AttributeError, _lack(cls, name))
    if type(found) in (GetSetDescriptorType, MemberDescriptorType) and registry.lookup(found):
        return ctx.call(found, [value])
    if type(found).__name__ == "classmethod_descriptor":
        return Bound(found, cls)
    raise _not_supported(cls, name)


def _through_hook(instance: Any, name: str) -> Any:
    cls: Any = type(instance)
    try:
        return cls.__getattribute__(instance, name)
    except AttributeError:
        if not hasattr(cls, "__getattr__"):
            raise
    return cls.__getattr__(instance, name)


def _own_items(ctx: Context, instance: PyValue) -> PyValue:
    """The items of a dict that has set `self.__dict__ = self`; otherwise None."""
    is_own = isinstance(instance, Record | HeapObject) and container_base(instance.python_type())
    return (
        outside.contents_of(ctx, instance)
        if is_own and "__dict__" in _names(ctx, instance)
        else None
    )


def _names(ctx: Context, instance: Any) -> Any:
    return instance.slots if type(instance) is Record else instance.keys(ctx)


def of_instance(ctx: Context, instance: PyValue, name: str, falls_back: bool = True) -> PyValue:
    """`object.__getattribute__` and then, if it `falls_back`, the class's `__getattr__`."""
    cls = python_type(instance)
    if isinstance(instance, enum.Enum) and name in ("name", "value"):
        return outside.read(ctx, "field", instance, f"_{name}_")
    items = _own_items(ctx, instance)
    if name == "__dict__":
        return _fields_as_dict(ctx, instance) if items is None else instance
    found = member(ctx, cls, name)
    if type(found) in (property, _TupleField) or (
        not isinstance(found, Staged) and found is not UNBOUND and method(ctx, found, "__set__")
    ):
        return _describe(ctx, found, instance, cls)
    if type(found) is MemberDescriptorType or (name == "args" and issubclass(cls, BaseException)):
        found = UNBOUND

    def otherwise(field: PyValue) -> PyValue:
        if field is not UNBOUND:
            return field
        if found is not UNBOUND:
            return _describe(ctx, found, instance, cls)
        fallback = falls_back and method(ctx, instance, "__getattr__")
        if not fallback and _stands_in_for(cls, name):
            raise _not_supported(cls, name)
        return (
            ctx.call(fallback, [name]) if fallback else throw(ctx, AttributeError, _lack(cls, name))
        )

    if isinstance(instance, tuple):
        return otherwise(UNBOUND)
    if items is not None:
        return split(
            ctx,
            ctx.call(ctx.getattr(items, "get"), [name, Unset]),
            lambda v: otherwise(UNBOUND if v is Unset else v),
        )
    if not isinstance(instance, Staged):
        return otherwise(outside.read(ctx, "field", instance, name))
    assert isinstance(instance, Record | HeapObject)
    has_default = found is not UNBOUND or hasattr(cls, "__getattr__") or _stands_in_for(cls, name)
    if type(instance) is HeapObject and (not has_default or generated.is_field(cls, name)):
        return instance.field(ctx, name, _lack(cls, name))
    field = usable(ctx, instance.peek(ctx, name))
    if type(field) is not Choice or not any(option is UNBOUND for option in field.options):
        return otherwise(field)
    if has_default:
        return split(ctx, field, otherwise)
    return present(ctx, field, AttributeError, _lack(cls, name))


def _fields_as_dict(ctx: Context, instance: PyValue) -> PyValue:
    found = outside.fields(ctx, instance) or {}
    fields = Dict(ctx, dict, {})
    for name, child in found.items():
        if type(child) is Choice and any(option is UNBOUND for option in child.options):
            split(ctx, child, partial(fields.put, ctx, name))
        elif name != CONTENTS:
            fields.put(ctx, name, child)
    if isinstance(instance, Record | HeapObject):
        fields.owner = instance
    else:
        fields.is_outer = True
    return fields


def set_attribute(ctx: Context, instance: PyValue, name: str, value: PyValue) -> None:
    """With UNBOUND, this deletes the attribute."""
    if type(instance) is Choice:
        split(ctx, instance, lambda option: set_attribute(ctx, option, name, value))
    elif instance is BAD:
        return
    elif hook := method(ctx, instance, "__delattr__" if value is UNBOUND else "__setattr__"):
        ctx.call(hook, [name] if value is UNBOUND else [name, value])
    else:
        set_plainly(ctx, instance, name, value)


def _require_settable(cls: type, name: str) -> None:
    """A stand-in keeps its state in its own way, and lists the attributes that it keeps alike."""
    real = registry.seen_as(cls)
    is_numerical = package_of(real) in ("numpy", "scipy")
    if is_numerical and _stands_in_for(cls, name) and name not in getattr(cls, "SETTABLE", ()):
        message = f"cannot compile a change to {real.__name__}.{name}"
        raise Refusal(message, "make a new object instead")


def set_plainly(ctx: Context, instance: PyValue, name: str, value: PyValue) -> None:
    """`object.__setattr__`."""
    cls = python_type(instance)
    if is_opaque(instance):
        action, *rest = (delattr,) if value is UNBOUND else (setattr, value)
        in_python(ctx, action, [instance, name, *rest], uses_result=False)
        return
    if isinstance(instance, Record | HeapObject) and not ctx.position.in_library:
        _require_settable(cls, name)
    found = member(ctx, cls, name)
    given: Sequence[Any] = [instance] if value is UNBOUND else [instance, value]
    if type(found) is property:
        setter = found.fdel if value is UNBOUND else found.fset
        check(ctx, setter is not None, AttributeError, f"property '{name}' has no setter")
        ctx.call(setter, given)
    elif hook := not isinstance(found, Staged) and method(ctx, found, "__set__"):
        ctx.call(hook, given)
    elif (items := _own_items(ctx, instance)) is not None:
        ctx.call(
            operator.delitem if value is UNBOUND else operator.setitem, [items, name, *given[1:]]
        )
    elif name == "__dict__":
        if value is not instance or not isinstance(instance, Record | HeapObject):
            raise Refusal("cannot replace an object's __dict__", "use self.__dict__.update(...)")
        instance.put(ctx, name, CONTENTS)
    elif isinstance(instance, Record | HeapObject) and _is_instance(instance):
        has_room = cls.__dictoffset__ != 0 or type(found) is MemberDescriptorType
        check(ctx, has_room, AttributeError, _lack(cls, name))
        if value is UNBOUND:
            present(ctx, instance.peek(ctx, name), AttributeError, _lack(cls, name))
        instance.put(ctx, name, value)
    elif type(instance) is Closure:
        if instance.block is not ctx.builder.block or value is UNBOUND:
            message = "cannot change an attribute of this function here"
            raise Refusal(message, "set its attributes straight after its definition")
        instance.attributes[name] = value
    elif isinstance(instance, Staged | tuple | str | int | float | None):
        if not isinstance(instance, Staged) or instance.setattr(ctx, name, value) is NotImplemented:
            if isinstance(instance, Staged) and cls.__dictoffset__:
                raise Refusal(f"cannot set an attribute of this {cls.__name__}")
            throw(ctx, AttributeError, f"cannot set '{name}' of a '{cls.__name__}' object")
    else:
        _set_outside(ctx, instance, name, value)


def _set_outside(ctx: Context, thing: Any, name: str, value: PyValue) -> None:
    """Of a real module, class, function or instance."""
    cls = type(thing)
    described = inspect.getattr_static(cls, name, None)
    if isinstance(thing, type):
        how, is_plain = "member", name in vars(thing) and not is_foreign(thing)
    elif cls is ModuleType or cls is FunctionType:
        how, is_plain = "attribute", not is_foreign(thing) and described is None
    else:
        how, is_plain = "field", _is_instance(thing) and peek(thing, "__dict__") is not thing
        has_room = cls.__dictoffset__ != 0 or type(described) is MemberDescriptorType
        check(ctx, has_room, AttributeError, _lack(cls, name))
    if not is_plain or is_ours(thing):
        raise changes_outer(cls)
    if value is UNBOUND:
        present(ctx, outside.read(ctx, how, thing, name), AttributeError, _lack(cls, name))
    changes.assign(ctx, how, thing, name, value)


class MethodOfChoice(NamedTuple):
    """`owner.name`, about to be called: each option has a method of its own."""

    owner: Choice
    name: str

    def __adsil_call__(
        self, ctx: Context, args: Sequence[PyValue], kwargs: dict[str, PyValue]
    ) -> PyValue:
        return split(ctx, self.owner, lambda o: ctx.call(ctx.getattr(o, self.name), args, kwargs))
