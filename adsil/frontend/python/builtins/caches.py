"""`functools.lru_cache` and `cache`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.opaque import in_python
from adsil.frontend.core.reads import ABSENT, FETCH
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import dispatches, replaces
from adsil.frontend.core.sources import function_behind, has_source, is_foreign
from adsil.frontend.core.values import PyValue, Scalar, Staged, kind_of
from adsil.frontend.python.objects import construction, outside
from adsil.frontend.python.objects.operators import is_plain
from adsil.ir import ops
from adsil.structs import dataclass

_Cached = type(functools.cache(abs))
_caches: Local[dict[object, Any]] = Local(lambda _: {})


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


@dispatches(_Cached)
def _call_cached(
    ctx: Context, cached: PyValue, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """Python's own cache answers a call on constants. Any other call is compiled, with a cache that
    lasts as long as the outermost call, which is what recursion needs.
    """
    if (found := _of_constants(ctx, cached, args, kwargs)) is not NotImplemented:
        return found
    if cached in _caches(ctx):
        return ctx.call(_caches(ctx)[cached], args, kwargs)
    given = (*args, *kwargs.values())
    key = cached, ctx.function, *kwargs, *map(_identity, given)
    if earlier := ctx.state.knowledge.slots.get(key):
        return earlier.result
    function = outside.read(ctx, "attribute", cached, "__wrapped__")
    _caches(ctx)[cached] = ctx.call(_memoised, [function])
    try:
        result = ctx.call(function, args, kwargs)
    finally:
        del _caches(ctx)[cached]
    if not _caches(ctx):
        _check_python_cache(ctx, cached, function, result, args, kwargs)
        ctx.state.write(ctx.state.knowledge, key, _Call(given, result))
    return result


@dataclass(eq=False)
class _Call:
    """One that every path to here has made. It keeps its arguments, whose ids are its key."""

    given: Sequence[PyValue]
    result: PyValue


def _identity(value: PyValue) -> object:
    if type(value) is Scalar:
        return value.value
    return repr(value) if is_plain(value) else id(value)


def _check_python_cache(
    ctx: Context,
    cached: Any,
    function: Any,
    result: PyValue,
    args: Sequence[PyValue],
    kwargs: dict[str, PyValue],
) -> None:
    args = [_original(ctx, value) for value in args]
    kwargs = {name: _original(ctx, value) for name, value in kwargs.items()}
    given = [*args, *kwargs.values()]
    can_ask = all(type(value) is Scalar or not isinstance(value, Staged) for value in given)
    has_state = _reads_data(function, set()) or not all(kind_of(v) or is_plain(v) for v in given)
    if can_ask and has_state and ctx.reads.read("filled", cached).value:
        named = {name: _detached(ctx, value) for name, value in kwargs.items()}
        held = in_python(ctx, cached, [_detached(ctx, value) for value in args], named)
        ctx.call(_require_current, [result, held])


def _original(ctx: Context, value: PyValue) -> PyValue:
    """For an unchanged object among the arguments, the one that Python's cache knows."""
    while id(value) in ctx.reads.originals and not construction.changed(ctx, value):
        value = ctx.reads.originals[id(value)][1]
    return value


def _of_constants(
    ctx: Context, cached: PyValue, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    for value in (*args, *kwargs.values()):
        is_variable = kind_of(value) is float and ctx.options.variables  # so it has a derivative
        if is_variable or not is_plain(value):
            return NotImplemented
    given = tuple(args), tuple(kwargs.items())
    key = *given, repr(given)
    try:
        ctx.reads.read("call", cached, key)
    except Exception:  # compiling it will give the same error, if it is reached
        return NotImplemented
    return outside.read(ctx, "call", cached, key)


def _reads_data(function: Any, seen: set[int]) -> bool:
    """Whether a result that was cached earlier may rest on something that has changed since."""
    function = function_behind(function)
    if id(function) in seen or not has_source(function):
        return False
    seen.add(id(function))
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if type(inner) is CodeType]
    found = [FETCH["global"](function, name) for code in codes for name in code.co_names]
    found += [FETCH["cell"](function, index) for index in range(len(codes[0].co_freevars))]
    return any(
        _reads_data(value, seen)
        if has_source(function_behind(value))
        else not (
            (callable(value) or type(value) is ModuleType)
            and (is_foreign(value) or type(value) is np.ufunc)
        )
        for value in found
        if value is not ABSENT
    )


def _detached(ctx: Context, value: PyValue) -> PyValue:
    if type(value) is not Scalar or value.kind is not float:
        return value
    return Scalar(ctx.builder.op(ops.detach, value.value), value.numpy, None, value.is_int)


def _require_current(fresh: Any, held: Any) -> None:
    if isinstance(fresh, tuple):
        for index in range(len(fresh)):
            _require_current(fresh[index], held[index])
    elif isinstance(fresh, (int, float, np.generic, np.ndarray)):
        is_same = np.allclose(fresh, held, rtol=1e-6, atol=1e-12, equal_nan=True)
        limit(is_same, "this function's cache holds an outdated result", "call its cache_clear()")
