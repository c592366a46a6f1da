"""Calling a class."""

from __future__ import annotations

import abc
import enum
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Generic, Protocol

from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.flow import split
from adsil.frontend.core.opaque import call_written
from adsil.frontend.core.sources import has_source, is_foreign
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import BAD, PyValue, Refusal, python_type
from adsil.frontend.python.objects import construction, generated
from adsil.frontend.python.objects.formatting import new_exception
from adsil.frontend.python.objects.records import constructing, new_object
from adsil.frontend.python.objects.unsupported import unsupported
from adsil.introspection import CONTENTS, container_base

_PLAIN_BASES = (object, abc.ABC, Generic, Protocol, SimpleNamespace)


def construct(
    ctx: Context, cls: Any, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    if isinstance(cls, enum.EnumMeta):
        return ctx.call(_member_with, [tuple(cls), *args], kwargs)
    if issubclass(cls, BaseException):
        return _exception(ctx, cls, args, kwargs)
    if issubclass(cls, dict) and hasattr(cls, "__required_keys__"):  # a TypedDict
        return ctx.call(dict, args, kwargs)
    if cls.__module__ == "weakref" and any(isinstance(value, Store) for value in args):
        raise Refusal("cannot refer weakly to an object in compiled code", "hold the object itself")
    if is_foreign(cls) and cls not in _PLAIN_BASES and not makes_named_tuples(cls.__new__):
        return call_written(ctx, cls, args, kwargs, unsupported(cls))
    if has_source(type(cls).__call__):
        return ctx.call(ctx.method(cls, "__call__"), args, kwargs)
    return instantiate(ctx, cls, args, kwargs)


def instantiate(
    ctx: Context, cls: Any, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """`type.__call__`."""
    has_new = has_source(cls.__new__) or issubclass(cls, tuple)

    def initialised(instance: PyValue) -> PyValue:
        if instance is BAD or not issubclass(python_type(instance), cls):
            return instance
        if initialise := ctx.method(instance, "__init__"):
            with constructing.replaced(ctx, True):
                ctx.call(initialise, args, kwargs)
        elif issubclass(cls, SimpleNamespace):
            for name, value in kwargs.items():
                instance.put(ctx, name, value)  # type: ignore[union-attr]
        elif (args or kwargs) and not has_new:
            throw(ctx, TypeError, f"{cls.__name__}() takes no arguments")
        return instance

    if not has_new:
        return initialised(allocate(ctx, cls))
    return split(ctx, ctx.call(ctx.getattr(cls, "__new__"), [cls, *args], kwargs), initialised)


def allocate(ctx: Context, cls: Any) -> PyValue:
    """`object.__new__`."""
    container = container_base(cls)
    for base in cls.__mro__:
        if is_foreign(base) and base not in (*_PLAIN_BASES, *(container or object).__mro__):
            help = f"keep the {base.__name__} in a field"
            raise Refusal(f"cannot compile a subclass of {base.__name__}", help)
    if has_source(getattr(cls, "__del__", None)):
        help = "make it outside the compiled function, or clean up in a `with`"
        raise Refusal(f"cannot make a {cls.__name__}, since its __del__ would never run", help)
    if getattr(cls, "__abstractmethods__", None):
        throw(ctx, TypeError, f"Can't instantiate abstract class {cls.__name__}")
    return new_object(
        ctx, cls, {CONTENTS: construction.make(ctx, container, {})} if container else {}
    )


def _member_with(members: tuple[enum.Enum, ...], value: Any) -> enum.Enum:
    for member in members:
        if member is value or member.value == value:
            return member
    raise ValueError(f"{value!r} is not a valid {type(members[0]).__name__}")


def makes_named_tuples(function: Any) -> bool:
    """Whether this is the `__new__` that `namedtuple` writes."""
    return "_tuple_new" in getattr(function, "__globals__", ())


def new_named_tuple(
    ctx: Context, new: Any, args: Sequence[Any], kwargs: dict[str, PyValue]
) -> PyValue:
    cls = args[0]
    given = generated.bind(ctx, new, cls, args, kwargs)
    return construction.make(ctx, cls, [given[name] for name in cls._fields])


def _exception(
    ctx: Context, cls: Any, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    if any(arg is BAD for arg in args):
        return BAD
    if is_foreign(cls):
        return new_exception(ctx, cls, args)
    instance = new_object(ctx, cls, {"args": tuple(args)})
    if initialise := ctx.method(instance, "__init__"):
        ctx.call(initialise, args, kwargs)
    return instance
