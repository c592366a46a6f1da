"""Calling a class."""

from __future__ import annotations

import abc
import enum
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Generic, Protocol

from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.opaque import call_written
from adsil.frontend.core.sources import has_source, is_foreign
from adsil.frontend.core.values import BAD, PyValue, Refusal
from adsil.frontend.python.objects import construction, generated
from adsil.frontend.python.objects.formatting import new_exception
from adsil.frontend.python.objects.records import new_object
from adsil.frontend.python.objects.unsupported import unsupported

_PLAIN_BASES = (object, abc.ABC, Generic, Protocol, SimpleNamespace)


def construct(
    ctx: Context, cls: Any, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    if isinstance(cls, enum.EnumMeta):
        return ctx.call(_member_with, [tuple(cls), *args], kwargs)
    if issubclass(cls, BaseException):
        return _exception(ctx, cls, args, kwargs)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _named_tuple(ctx, cls, args, kwargs)
    if issubclass(cls, dict) and hasattr(cls, "__required_keys__"):  # a TypedDict
        return ctx.call(dict, args, kwargs)
    if is_foreign(cls) and cls not in _PLAIN_BASES:
        return call_written(ctx, cls, args, kwargs, unsupported(cls))
    for base in cls.__mro__:
        if is_foreign(base) and base not in _PLAIN_BASES and base.__module__ != "collections.abc":
            help = f"keep the {base.__name__} in a field"
            raise Refusal(f"cannot compile a subclass of {base.__name__}", help)
    if has_source(cls.__new__) or has_source(type(cls).__call__):
        help = "do its work in __init__, or in a function"
        raise Refusal(f"cannot compile {cls.__name__}: it has its own __new__ or metaclass", help)
    if getattr(cls, "__abstractmethods__", None):
        throw(ctx, TypeError, f"Can't instantiate abstract class {cls.__name__}")
    instance = new_object(ctx, cls, {})
    if initialise := ctx.method(instance, "__init__"):
        ctx.call(initialise, args, kwargs)
    elif issubclass(cls, SimpleNamespace):
        for name, value in kwargs.items():
            instance.put(ctx, name, value)
    elif args or kwargs:
        throw(ctx, TypeError, f"{cls.__name__}() takes no arguments")
    return instance


def _member_with(members: tuple[enum.Enum, ...], value: Any) -> enum.Enum:
    for member in members:
        if member is value or member.value == value:
            return member
    raise ValueError(f"{value!r} is not a valid {type(members[0]).__name__}")


def _named_tuple(
    ctx: Context, cls: Any, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    if "_tuple_new" not in cls.__new__.__globals__:
        return ctx.call(cls.__new__, [cls, *args], kwargs)
    given = generated.bind(ctx, cls.__new__, cls, [cls, *args], kwargs)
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
