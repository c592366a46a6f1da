"""The `functools` module. A cache changes no result, so compiled code has none."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adsil.frontend.builtins.numbers import MISSING
from adsil.frontend.registry import dispatches, replaces

if TYPE_CHECKING:
    from adsil.frontend.context import Context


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
def _call_partial(ctx: Context, partial: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    function, first, named = (
        ctx.read("attribute", partial, n) for n in ("func", "args", "keywords")
    )
    return ctx.call(function, (*first, *args), (ctx.fields(named) or {}) | kwargs)


@replaces(functools.wraps)
def _wraps(wrapped: Any) -> Any:
    return lambda wrapper: wrapper


@replaces(functools.lru_cache, functools.cache)
def _cache(maxsize: Any = None, typed: bool = False) -> Any:
    return maxsize if callable(maxsize) else lambda function: function


@dispatches(type(functools.cache(abs)))
def _call_cached(ctx: Context, cached: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return ctx.call(ctx.read("attribute", cached, "__wrapped__"), args, kwargs)


class _Ranked:
    def __init__(self, compare: Any, item: Any) -> None:
        self.compare, self.item = compare, item

    def __lt__(self, other: _Ranked) -> Any:
        return self.compare(self.item, other.item) < 0


@replaces(functools.cmp_to_key)
def _cmp_to_key(mycmp: Any) -> Any:
    return lambda item: _Ranked(mycmp, item)
