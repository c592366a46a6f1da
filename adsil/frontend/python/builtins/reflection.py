"""Asking about objects and copying them: built-ins, `dataclasses`, `copy` and `typing`."""

from __future__ import annotations

import builtins
import contextlib
import copy
import dataclasses
import enum
import types
import typing
from abc import ABCMeta
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from adsil.frontend.core import scalars
from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import protected
from adsil.frontend.core.flow import branch, join, split, usable
from adsil.frontend.core.number_classes import has_one_class, on_each_class
from adsil.frontend.core.opaque import in_python, is_opaque
from adsil.frontend.core.registry import intrinsic, replaces, seen_as
from adsil.frontend.core.sources import has_source, is_foreign, is_ours
from adsil.frontend.core.values import (
    UNBOUND,
    Choice,
    Constant,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    python_type,
)
from adsil.frontend.python.builtins.numbers import MISSING
from adsil.frontend.python.objects import attributes, construction, dicts, iteration, outside
from adsil.frontend.python.objects.classes import allocate, instantiate
from adsil.frontend.python.objects.hashing import hash_of
from adsil.frontend.python.objects.records import HeapObject, Record
from adsil.frontend.python.objects.unsupported import unsupported
from adsil.introspection import CONTENTS, container_base

_PICKLING = ("__getstate__", "__setstate__", "__reduce__")


def _by_type(ctx: Context, value: PyValue, action: Callable[[type], PyValue]) -> PyValue:
    if isinstance(value, Staged) and hasattr(python_type(value), "__adsil_class__"):
        return action(ctx.call(ctx.getattr(value, "__adsil_class__"), []))  # type: ignore[arg-type]
    return on_each_class(ctx, value, lambda one: action(seen_as(python_type(one))))


@intrinsic(type)
def _type(ctx: Context, value: PyValue, /) -> PyValue:
    return _by_type(ctx, value, lambda cls: cls)


@intrinsic(isinstance, whole=True)
def _isinstance(ctx: Context, value: PyValue, classes: Any, /) -> PyValue:
    classes = ctx.constant(classes, "the class")

    def one(value: PyValue) -> PyValue:
        if python_type(value) is object and isinstance(value, Staged):
            return value
        if any(cls in python_type(value).__mro__ for cls in _alternatives(classes) if is_ours(cls)):
            return True  # the library knows its stand-ins for what they are
        return _any_of(ctx, _alternatives(classes), partial(_is_instance_of, ctx, value))

    return split(ctx, value, one)


@intrinsic(issubclass)
def _issubclass(ctx: Context, cls: Any, classes: Any, /) -> PyValue:
    cls, classes = ctx.constant((cls, classes), "the class")
    return _any_of(ctx, _alternatives(classes), partial(_is_subclass_of, ctx, cls))


def _alternatives(classes: Any) -> list[Any]:
    if typing.get_origin(classes) in (typing.Union, types.UnionType):
        classes = typing.get_args(classes)
    return (
        [c for part in classes for c in _alternatives(part)]
        if type(classes) is tuple
        else [classes]
    )


def _any_of(ctx: Context, classes: Sequence[Any], test: Callable[[Any], PyValue]) -> PyValue:
    for position, cls in enumerate(classes, 1):
        if (found := test(cls)) is not False:
            rest = partial(_any_of, ctx, classes[position:], test)
            return branch(ctx, ctx.truth(found), lambda: True, rest)
    return False


def _is_instance_of(ctx: Context, value: PyValue, base: Any) -> PyValue:
    if type(base) is not type and (check := ctx.method(base, "__instancecheck__")):
        return ctx.call(check, [value])
    if isinstance(value, Staged) and hasattr(python_type(value), "__adsil_is__"):
        return ctx.call(ctx.getattr(value, "__adsil_is__"), [base])  # of a stand-in for several
    is_checked = getattr(base, "_is_protocol", False) and getattr(
        base, "_is_runtime_protocol", False
    )
    if is_checked and not is_foreign(base) and base not in python_type(value).__mro__:
        names = vars(typing)["_get_protocol_attrs"](base)
        return ctx.call(_has_all, [value, tuple(sorted(names))])
    return _by_type(ctx, value, lambda cls: _is_subclass_of(ctx, cls, base))


def _has_all(value: Any, names: tuple[str, ...]) -> bool:
    return not names or (hasattr(value, names[0]) and _has_all(value, names[1:]))


def _is_subclass_of(ctx: Context, cls: Any, base: Any) -> PyValue:
    if type(base) is not type and (check := ctx.method(base, "__subclasscheck__")):
        return ctx.call(check, [cls])
    found = scalars.evaluate(ctx, issubclass, cls, base)
    if isinstance(base, ABCMeta) and base not in cls.__mro__:
        ctx.reads.read("subclass", cls, base)
    return found


@intrinsic(callable)
def _callable(ctx: Context, value: PyValue, /) -> bool:
    if isinstance(value, Staged) and type(value).call is not Staged.call:
        return True
    return any("__call__" in vars(base) for base in python_type(value).__mro__)


def _unless_missing(ctx: Context, action: Callable[[], PyValue], default: PyValue) -> PyValue:
    with Target(ctx) as after:
        with Target(ctx) as missing, protected(ctx, [(AttributeError, missing)]):
            after.take(action())
        join(ctx, missing)
        after.take(default)
    return usable(ctx, join(ctx, after))


@intrinsic(getattr)
def _getattr(ctx: Context, value: PyValue, name: PyValue, default: PyValue = MISSING, /) -> PyValue:
    name = ctx.constant(name, "an attribute's name")
    if default is MISSING:
        return ctx.getattr(value, name)
    return on_each_class(
        ctx, value, lambda one: _unless_missing(ctx, lambda: ctx.getattr(one, name), default)
    )


@intrinsic(hasattr)
def _hasattr(ctx: Context, value: PyValue, name: PyValue, /) -> PyValue:
    name = ctx.constant(name, "an attribute's name")
    if not has_one_class(value):
        return on_each_class(ctx, value, lambda one: hasattr(python_type(one), name))
    cls = python_type(value)
    if is_opaque(value):
        return hasattr(cls, name) or in_python(ctx, hasattr, [value, name])
    if isinstance(value, Staged) and hasattr(seen_as(cls), name) and seen_as(cls) is not cls:
        return True  # even if a use of it is refused
    if isinstance(value, Staged) and not isinstance(value, Record | HeapObject):
        return hasattr(cls, name)
    return _unless_missing(ctx, lambda: (ctx.getattr(value, name), True)[1], False)


@intrinsic(setattr, whole=True)
def _setattr(ctx: Context, instance: PyValue, name: PyValue, value: PyValue, /) -> None:
    split(
        ctx,
        name,
        lambda n: attributes.set_attribute(
            ctx, instance, ctx.constant(n, "an attribute's name"), value
        ),
    )


@intrinsic(delattr)
def _delattr(ctx: Context, instance: PyValue, name: PyValue, /) -> None:
    _setattr(ctx, instance, name, UNBOUND)


@intrinsic(object.__setattr__, object.__delattr__, whole=True)
def _set_plainly(
    ctx: Context, instance: PyValue, name: PyValue, value: PyValue = UNBOUND, /
) -> None:
    attributes.set_plainly(ctx, instance, ctx.constant(name, "an attribute's name"), value)


@intrinsic(object.__getattribute__, dict.__getattribute__, list.__getattribute__)
def _get_plainly(ctx: Context, instance: PyValue, name: PyValue, /) -> PyValue:
    name = ctx.constant(name, "an attribute's name")
    if name == "__class__" or is_foreign(python_type(instance)):
        return ctx.getattr(instance, name)
    return attributes.of_instance(ctx, instance, name, falls_back=False)


@intrinsic(*(base.__new__ for base in (object, list, dict, set)))
def _new(ctx: Context, cls: Constant, /, *args: PyValue, **kwargs: PyValue) -> PyValue:
    return allocate(ctx, cls)


@intrinsic(tuple.__new__)
def _new_tuple(ctx: Context, cls: Constant, items: PyValue = (), /) -> PyValue:
    return construction.make(ctx, cls, iteration.counted(ctx, items))


@intrinsic(vars(type)["__call__"], whole=True)
def _instantiate(ctx: Context, cls: Constant, /, *args: PyValue, **kwargs: PyValue) -> PyValue:
    return instantiate(ctx, cls, args, kwargs)


@intrinsic(hash)
def _hash(ctx: Context, value: PyValue, /) -> PyValue:
    """A string's hash differs between processes, so only a table may rely on this."""
    if not any(source.place.name == "__hash__" for source in ctx.position.running):
        raise unsupported(hash)
    return ctx.call(hash_of, [value])


@intrinsic(object.__init__)
def _initialise(ctx: Context, instance: PyValue, /) -> None:
    pass


_ERRORS = [
    c for c in vars(builtins).values() if isinstance(c, type) and issubclass(c, BaseException)
]


@intrinsic(*(cls.__init__ for cls in _ERRORS))
def _initialise_exception(ctx: Context, instance: Any, /, *args: PyValue) -> None:
    instance.put(ctx, "args", args)


@intrinsic(super)
def _super(ctx: Context, after: Constant, instance: PyValue, /) -> PyValue:
    return attributes.Super(after, instance)


@intrinsic(vars)
def _vars(ctx: Context, instance: PyValue, /) -> PyValue:
    return ctx.getattr(instance, "__dict__")


@replaces(typing.cast)
def _cast(typ: Any, val: Any) -> Any:
    return val


@replaces(contextlib.nullcontext)
class _NoContext:
    def __init__(self, enter_result: Any = None) -> None:
        self.result = enter_result

    def __enter__(self) -> Any:
        return self.result

    def __exit__(self, *error: Any) -> None:
        pass


@replaces(contextlib.suppress)
class _Suppress:
    def __init__(self, *classes: type[BaseException]) -> None:
        self.classes = classes

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        return kind is not None and issubclass(kind, self.classes)


def _class_of(ctx: Context, value: PyValue) -> PyValue:
    return value if isinstance(value, type) else python_type(value)


@intrinsic(dataclasses.is_dataclass)
def _is_dataclass(ctx: Context, obj: PyValue) -> bool:
    return dataclasses.is_dataclass(_class_of(ctx, obj))


@intrinsic(dataclasses.fields)
def _fields(ctx: Context, class_or_instance: PyValue) -> PyValue:
    fields = scalars.evaluate(ctx, dataclasses.fields, _class_of(ctx, class_or_instance))
    ctx.reads.fixed.update({id(field): field for field in fields})
    return fields


@replaces(dataclasses.replace)
def _replace(obj: Any, /, **changes: Any) -> Any:
    kept = {f.name: getattr(obj, f.name) for f in dataclasses.fields(obj) if f.init}
    return type(obj)(**{**kept, **changes})


def _converted(value: Any, record: Any) -> Any:
    if dataclasses.is_dataclass(value):
        names = tuple(field.name for field in dataclasses.fields(value))
        return record(names, tuple(_converted(getattr(value, name), record) for name in names))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_converted(item, record) for item in value))
    if isinstance(value, (list, tuple)):
        return type(value)(_converted(item, record) for item in value)
    if isinstance(value, dict):
        return {key: _converted(item, record) for key, item in value.items()}
    return copy.deepcopy(value)


@replaces(dataclasses.asdict)
def _as_dict(obj: Any) -> Any:
    return _converted(obj, lambda names, values: dict(zip(names, values, strict=True)))


@replaces(dataclasses.astuple)
def _as_tuple(obj: Any) -> Any:
    return _converted(obj, lambda _, values: values)


def _copied(
    ctx: Context, value: PyValue, part: Callable[[Any], PyValue], hook: str, *args: PyValue
) -> PyValue:
    """A new container or object, with `part` of each child."""
    if method := ctx.method(value, hook):
        return ctx.call(method, args)
    if is_opaque(value):
        return in_python(ctx, copy.copy if hook == "__copy__" else copy.deepcopy, [value])
    cls = python_type(value)
    if isinstance(value, tuple):
        return construction.make(ctx, cls, [part(item) for item in value])
    hooks = tuple(name for name in _PICKLING if has_source(getattr(cls, name, None)))
    if hooks and not (is_ours(cls) or container_base(cls) or isinstance(value, enum.Enum)):
        return ctx.call(_by_state, [value, hooks, _Part(part)])
    if container_base(cls):
        children = dict(outside.fields(ctx, value) or {})
        items = _copied(ctx, children.pop(CONTENTS), part, hook, *args)
        return construction.make(
            ctx, cls, {CONTENTS: items} | {k: part(v) for k, v in children.items()}
        )
    if cls is np.ndarray or issubclass(cls, set):
        return ctx.call(cls.copy, [value])
    if cls is list or cls is tuple:
        return ctx.call(cls, [ctx.call(map, [_Part(part), value])])
    fields = (
        None
        if callable(value) and not ctx.method(value, "__call__")
        else outside.fields(ctx, value)
    )
    if fields is None:
        return value
    made = construction.make(ctx, cls, {key: part(child) for key, child in fields.items()})
    if factory := getattr(ctx.view(value), "factory", None) if issubclass(cls, dict) else None:
        dicts.set_factory(ctx, made, factory)
    return made


def _by_state(value: Any, hooks: tuple[str, ...], part: Any) -> Any:
    """Copy an object that says how it is pickled."""
    if "__reduce__" in hooks:
        make, args, *rest = value.__reduce__()
        made, state = make(*part(args)), rest[0] if rest else None
    else:
        made = object.__new__(type(value))
        state = value.__getstate__() if "__getstate__" in hooks else dict(vars(value))
    if state is not None and "__setstate__" in hooks:
        made.__setstate__(part(state))
    elif state is not None:
        for name, child in part(state).items():
            object.__setattr__(made, name, child)
    return made


@dataclasses.dataclass(frozen=True)
class _Part:
    action: Callable[[Any], Any]

    def __adsil_call__(
        self, ctx: Context, args: Sequence[PyValue], kwargs: dict[str, PyValue]
    ) -> PyValue:
        return self.action(*args)


@intrinsic(copy.copy)
def _copy(ctx: Context, x: PyValue) -> PyValue:
    return _copied(ctx, x, lambda child: child, "__copy__")


@intrinsic(copy.deepcopy)
def _deep_copy(ctx: Context, x: PyValue, memo: PyValue = None) -> PyValue:
    copies: dict[int, Any] = {}

    def visit(value: PyValue) -> PyValue:
        if type(value) is Choice:
            return split(ctx, value, visit)
        if type(value) is Scalar:
            return value
        if id(value) not in copies:
            copies[id(value)] = value, UNBOUND
            copies[id(value)] = value, _copied(ctx, value, visit, "__deepcopy__", None)
        if copies[id(value)][1] is UNBOUND:
            raise Refusal("cannot copy an object that holds itself")
        return copies[id(value)][1]

    return visit(x)
