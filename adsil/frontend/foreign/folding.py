"""Constant folding of calls in Python: a pure function of constants runs once, while compiling."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Sequence
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import PyValue
from adsil.frontend.foreign.purity import Effect, is_unchanging
from adsil.frontend.python.objects import construction
from adsil.introspection import is_struct

MAX_ITEMS = 256  # a larger result is cheaper to make on each call than to compile
INSPECTING = (inspect.signature, inspect.getfullargspec)


class _NotConstant(Exception):
    pass


def may_fold(ctx: Context, function: Any, effect: Effect, objects: Sequence[Any]) -> bool:
    """Given the real objects among the arguments. A function's signature is guarded."""
    if not any(function is known for known in INSPECTING) or len(objects) != 1:
        return effect is Effect.NONE
    subject = objects[0].__func__ if type(objects[0]) is MethodType else objects[0]
    while type(subject) is FunctionType and not hasattr(subject, "__signature__"):
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            found = ctx.reads.read("attribute", subject, name).value
            if name != "__code__" and found:
                ctx.reads.read("contents", found)
        if not hasattr(subject, "__wrapped__"):
            return True
        subject = ctx.reads.read("attribute", subject, "__wrapped__").value
    return False


def fold(ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> PyValue:
    """NotImplemented if the call raises, warns, changes an argument or gives a mutable object."""
    before = repr([*args, *kwargs.values()])
    try:
        with warnings.catch_warnings(action="error"):
            result = function(*args, **kwargs)
    except Exception:
        return NotImplemented
    try:
        is_intact = repr([*args, *kwargs.values()]) == before
        return _constant(ctx, result) if is_intact else NotImplemented
    except _NotConstant:
        return NotImplemented


def _constant(ctx: Context, result: Any) -> PyValue:
    """A list, a dict or an array is made afresh each time that the program gets here."""
    cls = type(result)
    if cls is np.ndarray and result.size <= MAX_ITEMS and result.dtype in (float, int, bool):
        return ctx.array(result)
    if isinstance(result, complex | np.complexfloating):
        return Complex.of(result)
    if is_unchanging(cls) or cls in (ModuleType, FunctionType) or is_struct(cls):
        return result
    if cls is MappingProxyType and all(is_unchanging(type(item)) for item in result.values()):
        ctx.reads.fixed[id(result)] = result
        return result
    if not (cls in (list, dict) or isinstance(result, tuple)) or len(result) > MAX_ITEMS:
        raise _NotConstant
    if cls is dict:
        return construction.make(ctx, cls, {k: _constant(ctx, item) for k, item in result.items()})
    return construction.make(ctx, cls, [_constant(ctx, item) for item in result])
