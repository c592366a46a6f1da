"""Opaque objects, which compiled code cannot look inside, and the way to run a call in Python.

One that was made outside is a constant, and one that Python gives at run time is `Held`. Whatever
is done with either is a call of `in_python`, which a higher layer stages.
"""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.overloading import is_overloaded
from adsil.frontend.core.semantics import NO_KEYWORDS
from adsil.frontend.core.sources import is_foreign
from adsil.frontend.core.values import Choice, Constant, Part, PyValue, Refusal, Staged
from adsil.ir.module import Value

NO_EXAMPLE = object()
_TRANSPARENT = (
    *(Staged, int, float, complex, str, bytes, range, slice, type(None), type(...), type),
    *(tuple, list, dict, set, frozenset, MappingProxyType, SimpleNamespace, enum.Enum),
    *(FunctionType, BuiltinFunctionType, MethodType, ModuleType, partial, BaseException),
    *(np.ndarray, np.generic, np.dtype, np.ufunc, type(NotImplemented), type(int | str)),
)
_IMMUTABLE = """re.Pattern re.Match fractions.Fraction datetime.date datetime.time datetime.datetime
    datetime.timedelta datetime.timezone inspect.Signature inspect.Parameter numpy.finfo numpy.iinfo
    _struct.Struct dataclasses.Field"""
_CHANGING = """setitem delitem setattr iadd isub imul itruediv setdiag resize extend prune
    eliminate_zeros sum_duplicates sort_indices set_smoothing_factor"""
_HEAP_TYPE = 1 << 9


class Held(Staged):
    """An object that stays in Python. `value` is its number in the call's state.

    That is a float, so that activity analysis follows a derivative into the object and out again.
    `example` is an object like it, from which to foresee what calls will give.
    """

    __slots__ = ("cls", "example", "value")

    def __init__(self, value: Value, cls: type, example: Constant = NO_EXAMPLE) -> None:
        self.value, self.cls, self.example = value, cls, example

    def python_type(self) -> type:
        return self.cls

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return self.cls, [self.value]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        return cls(parts[0], key)


def is_opaque(value: PyValue) -> bool:
    cls: Any = type(value)
    return cls is Held or _has_opaque_instances(cls)


@lru_cache(maxsize=1024)
def _has_opaque_instances(cls: type) -> bool:
    is_argparse = cls is getattr(sys.modules.get("argparse"), "Namespace", None)
    if issubclass(cls, _TRANSPARENT) or cls is object or is_argparse:
        return False
    return is_foreign(cls) or not cls.__flags__ & _HEAP_TYPE


def is_immutable(cls: type) -> bool:
    """Of an opaque object's class: whether its attributes and methods always give the same."""
    return f"{cls.__module__}.{cls.__qualname__}" in _IMMUTABLE.split()


class Request(NamedTuple):
    """A call to make in Python. `why` is the error if a derivative would have to pass through."""

    function: PyValue
    args: Sequence[PyValue]
    kwargs: dict[str, PyValue]
    why: Refusal | None
    uses_result: bool
    may_raise: type[Exception] | None  # what is likely, so worth compiling for at once


def _cannot_call(ctx: Context, request: Request) -> PyValue:
    raise request.why or Refusal("cannot call into Python from here")


python_caller: Local[Callable[[Context, Request], PyValue]] = Local(lambda _: _cannot_call)
_uses: Local[dict[int, tuple[str, object]]] = Local(lambda _: {})
discarded: Local[object] = Local(lambda _: None)  # the expression that is the latest statement


def in_python(
    ctx: Context,
    function: PyValue,
    args: Sequence[PyValue] = (),
    kwargs: dict[str, PyValue] = NO_KEYWORDS,
    why: Refusal | None = None,
    uses_result: bool = True,
    may_raise: type[Exception] | None = None,
) -> PyValue:
    """`function(*args, **kwargs)`, run by Python: now if that is the same, or else on each call."""
    if args and getattr(function, "__name__", "").strip("_") in _CHANGING.split():
        note_use(ctx, args[0], "changed")
    args = [as_original(ctx, value) for value in args]
    kwargs = {name: as_original(ctx, value) for name, value in kwargs.items()}
    return python_caller(ctx)(ctx, Request(function, args, kwargs, why, uses_result, may_raise))


def itself(thing: object) -> object:
    """In Python, this makes a `Held` of a constant."""
    return thing


vars(itself).update(__adsil_effect__="OBSERVES")


def note_use(ctx: Context, thing: PyValue, use: str) -> None:
    """Compiled code reads an outer object's arrays as the call starts, so they may not change."""
    if not isinstance(thing, Staged) and _uses(ctx).setdefault(id(thing), (use, thing))[0] != use:
        message = f"this {type(thing).__name__} is both changed and used in compiled code"
        raise Refusal(message, "change it outside the function, or work on a copy of it")


def as_original(ctx: Context, value: PyValue) -> PyValue:
    """In place of an object of the library's own, the one that it stands for."""
    cls = value.python_type() if isinstance(value, Staged) and type(value) is not Choice else None
    original = getattr(cls, "__adsil_original__", None)
    return ctx.call(original, [value]) if original else value


class PythonMethod(Staged):
    """A method of an opaque object, for which there is nothing to compile."""

    __slots__ = ("function", "receiver")

    def __init__(self, function: Constant, receiver: PyValue) -> None:
        self.function, self.receiver = function, receiver

    def python_type(self) -> type:
        return MethodType

    def call(self, ctx: Context, args: Sequence[PyValue], kwargs: dict[str, PyValue]) -> PyValue:
        if is_overloaded(ctx, self.function):
            return ctx.call(self.function, (self.receiver, *args), kwargs)
        return call_written(ctx, self.function, (self.receiver, *args), kwargs)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return self.function, (self.receiver,)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        return cls(key, parts[0])


def call_written(
    ctx: Context,
    function: PyValue,
    args: Sequence[PyValue],
    kwargs: dict[str, PyValue],
    why: Refusal | None = None,
) -> PyValue:
    """`in_python` for a call in the source, whose result does not matter if it is a statement."""
    return in_python(ctx, function, args, kwargs, why, ctx.position.node is not discarded(ctx))
