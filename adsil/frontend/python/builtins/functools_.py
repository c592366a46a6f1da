"""The `functools` module, apart from its caches."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.functions import Closure
from adsil.frontend.core.registry import dispatches, per_option, replaces
from adsil.frontend.core.values import PyValue, python_type
from adsil.frontend.python.builtins.numbers import MISSING
from adsil.frontend.python.objects import outside


@replaces(functools.reduce)
def _reduce(function: Any, iterable: Any, total: Any = MISSING, /) -> Any:
    for item in iterable:
        total = item if total is MISSING else function(total, item)
    if total is MISSING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


@replaces(functools.partial)
def _partial(func: Any, /, *args: Any, **keywords: Any) -> Any:
    return lambda *more, **named: func(*args, *more, **{**keywords, **named})


vars(_partial).update(__adsil_makes__=functools.partial)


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
    return lambda wrapper: _named_as(wrapper, wrapped)


@per_option
def _named_as(ctx: Context, wrapper: PyValue, wrapped: PyValue) -> PyValue:
    if type(wrapper) is Closure and python_type(wrapped) is FunctionType:
        wrapper.attributes["__name__"] = ctx.getattr(wrapped, "__name__")
    return wrapper


class _Ranked:
    def __init__(self, compare: Any, item: Any) -> None:
        self.compare, self.item = compare, item

    def __lt__(self, other: _Ranked) -> Any:
        return self.compare(self.item, other.item) < 0


@replaces(functools.cmp_to_key)
def _cmp_to_key(mycmp: Any) -> Any:
    return lambda item: _Ranked(mycmp, item)
