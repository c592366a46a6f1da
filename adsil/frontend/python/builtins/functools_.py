"""The `functools` module."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.registry import dispatches, replaces
from adsil.frontend.core.scalars import known
from adsil.frontend.core.values import PyValue, kind_of
from adsil.frontend.python.builtins.numbers import MISSING
from adsil.frontend.python.objects import outside
from adsil.frontend.python.objects.operators import is_plain


@replaces(functools.reduce)
def _reduce(function: Any, iterable: Any, total: Any = MISSING, /) -> Any:
    for item in iterable:
        total = item if total is MISSING else function(total, item)
    if total is MISSING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


@replaces(functools.partial)
def _partial(function: Any, /, *first: Any, **named: Any) -> Any:
    return lambda *args, **kwargs: function(*first, *args, **{**named, **kwargs})


@dispatches(functools.partial)
def _call_partial(
    ctx: Context, partial: PyValue, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    function, first, named = (
        outside.read(ctx, "attribute", partial, n) for n in ("func", "args", "keywords")
    )
    return ctx.call(function, (*first, *args), (outside.fields(ctx, named) or {}) | kwargs)


@replaces(functools.wraps)
def _wraps(wrapped: Any) -> Any:
    return lambda wrapper: wrapper


@replaces(functools.lru_cache, functools.cache)
def _cache(maxsize: Any = None, typed: bool = False) -> Any:
    return _memoised(maxsize) if callable(maxsize) else _memoised


def _memoised(function: Any) -> Any:
    """Equal floats may have different derivatives, so a call that has one is made afresh."""
    results: dict[Any, Any] = {}

    def remembering(*args: Any, **kwargs: Any) -> Any:
        if kwargs or not all(isinstance(arg, (int, np.integer, str)) for arg in args):
            return function(*args, **kwargs)
        if args not in results:
            results[args] = function(*args)
        return results[args]

    return remembering


_caches: Local[dict[object, Any]] = Local(lambda _: {})


@dispatches(type(functools.cache(abs)))
def _call_cached(
    ctx: Context, cached: PyValue, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """Python's own cache answers a call on constants. For others, one lasts as long as the
    outermost call, which is what recursion needs.
    """
    given = tuple(map(known, args)), tuple((name, known(v)) for name, v in kwargs.items())
    is_known = all(known(v) is not None or v is None for v in (*args, *kwargs.values()))
    has_float = any(kind_of(v) is float for v in (*args, *kwargs.values()))
    if is_known and is_plain(given) and not (has_float and ctx.options.variables):
        try:
            ctx.reads.read("call", cached, (*given, repr(given)))
        except Exception:  # compiling it will give the same error, if it is reached
            pass
        else:
            return outside.read(ctx, "call", cached, (*given, repr(given)))
    if cached in _caches(ctx):
        return ctx.call(_caches(ctx)[cached], args, kwargs)
    function = outside.read(ctx, "attribute", cached, "__wrapped__")
    _caches(ctx)[cached] = ctx.call(_memoised, [function])
    try:
        return ctx.call(function, args, kwargs)
    finally:
        del _caches(ctx)[cached]


class _Ranked:
    def __init__(self, compare: Any, item: Any) -> None:
        self.compare, self.item = compare, item

    def __lt__(self, other: _Ranked) -> Any:
        return self.compare(self.item, other.item) < 0


@replaces(functools.cmp_to_key)
def _cmp_to_key(mycmp: Any) -> Any:
    return lambda item: _Ranked(mycmp, item)
