"""`functools.lru_cache` and `cache`.

A cached function is compiled like any other, as long as that cannot show. Where it might, Python
makes the call, or the result is compared with the one that the cache would hold.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from adsil.frontend.core import memos
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.flow import split, usable
from adsil.frontend.core.opaque import in_python
from adsil.frontend.core.refusals import limit, require
from adsil.frontend.core.registry import dispatches, intrinsic, replaces
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.state import writes
from adsil.frontend.core.values import (
    BAD,
    UNBOUND,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    kind_of,
    python_type,
)
from adsil.frontend.python.objects import construction, outside
from adsil.frontend.python.objects.operators import is_plain
from adsil.frontend.python.objects.records import HeapObject, Record
from adsil.introspection import peek
from adsil.ir import ops
from adsil.structs import dataclass

_OUTDATED = "this function's cache holds an outdated result", "call its cache_clear()"
_REPEATED = "this call would be answered from the cache, without the function's effects"
_Cached = type(functools.cache(abs))
_caches: Local[dict[object, Any]] = Local(lambda _: {})


@replaces(functools.cache)
def _cache(function: Any, /) -> Any:
    return _memoised(function, None, True)


@replaces(functools.lru_cache)
def _lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    if callable(maxsize):
        return _memoised(maxsize, 128, True)
    return lambda function: _memoised(function, maxsize, True)


def _memoised(function: Any, maxsize: int | None, is_checked: bool) -> Any:
    """Equal floats may have different derivatives, so a call that has one is made afresh."""
    results: dict[Any, Any] = {}
    recent: list[Any] = []

    def remembering(*args: Any, **kwargs: Any) -> Any:
        key = (*args, *kwargs.items())
        is_exact = all(isinstance(arg, (int, np.integer, str)) for arg in (*args, *kwargs.values()))
        if not (is_exact or (is_checked and all(_is_number(arg) for arg in key))):
            return function(*args, **kwargs)
        if key not in results:
            results[key] = function(*args, **kwargs)
        elif not is_exact:
            _require_current(fresh := function(*args), results[key])
            results[key] = fresh
        result = results[key]
        if maxsize is not None:
            if key in recent:
                recent.remove(key)
            recent.append(key)
            if len(recent) > maxsize:
                del results[recent.pop(0)]
        return result

    return remembering


def _is_number(value: Any) -> Any:
    return isinstance(value, (int, float)) and value == value


@dispatches(_Cached)
def _call_cached(
    ctx: Context, cached: PyValue, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """Python's own cache answers a call on constants. Any other call is compiled, with a cache that
    lasts as long as the outermost call, which is what recursion needs.
    """
    is_cleared = (cached, "cleared") in ctx.attempt.plan.sites
    is_known = not (is_cleared or _reads_changes(ctx, cached))
    if is_known and (found := _of_constants(ctx, cached, args, kwargs)) is not NotImplemented:
        return found
    if cached in _caches(ctx):
        return ctx.call(_caches(ctx)[cached], args, kwargs)
    given = (*args, *kwargs.values())
    if any(value is BAD for value in given):
        return BAD
    is_exact = all(is_plain(value) or kind_of(value) in (int, bool) for value in given)
    if is_exact and cached in ctx.attempt.plan.sites:
        return in_python(ctx, cached, args, kwargs)
    key = cached, ctx.function, *kwargs, *map(_identity, given)
    if not is_cleared and (earlier := ctx.state.knowledge.slots.get(key)):
        return earlier.result
    function, start = outside.read(ctx, "attribute", cached, "__wrapped__"), Savepoint(ctx)
    changes = dict(ctx.attempt.plan.changes)
    _caches(ctx)[cached] = ctx.call(_memoised, [function, None, False])
    try:
        result = ctx.call(function, args, kwargs)
    finally:
        del _caches(ctx)[cached]
    has_effects = _has_effects(ctx, start) or changes != ctx.attempt.plan.changes
    if is_exact and has_effects:
        ctx.attempt.plan.changes = changes
        ctx.attempt.require_sites([cached])
    elif not _caches(ctx):
        if not is_cleared:
            _check_python_cache(ctx, cached, function, result, args, kwargs)
        if has_effects or changes or not all(kind_of(v) or is_plain(v) for v in given):
            _check_twin(ctx, cached, result, (*kwargs, *given), has_effects)
        elif not is_cleared and any(True for _ in memos.data_of(function, set())):
            is_settled = ctx.reads.read("call", memos.is_settled, ((cached,), ())).value
            require(ctx, is_settled, Refusal(*_OUTDATED))
        result = _shared(ctx, cached, result) if is_exact else result
        ctx.state.write(ctx.state.knowledge, key, _Call(given, result))
    return result


@intrinsic(_Cached.cache_clear)
def _clear(ctx: Context, cached: Any) -> None:
    if (cached, "cleared") not in ctx.attempt.plan.sites:
        ctx.attempt.require_sites([(cached, "cleared")])
    in_python(ctx, memos.Clear(cached), uses_result=False)


def _reads_changes(ctx: Context, cached: Any) -> bool:
    """Whether it may read what the program changes, which Python sees only after the call."""
    changed = {
        id(holder.get(key) if type(holder) is dict and type(key) is str else holder)
        for holder, key in ctx.attempt.plan.changes.values()
    }
    changed |= {id(peek(c.holder, "cell_contents")) for c in ctx.attempt.plan.changes.values()}
    return bool(changed) and not changed.isdisjoint(map(id, memos.data_of(cached, set())))


def _has_effects(ctx: Context, start: Savepoint) -> bool:
    """Of the code that has been staged since."""
    later = ctx.function.blocks[start.blocks :]
    code = [*start.block.instructions[start.size :], *(i for b in later for i in b.instructions)]
    calls = (i.attrs for i in code if i.op is ops.callback)
    stores = (store for store, _ in writes(start.version, [ctx.state.now]))
    return any(attrs.keys().isdisjoint(("pure", "observes")) for attrs in calls) or any(
        store is not ctx.state.knowledge for store in stores
    )


@dataclass(eq=False)
class _WritableInPython(Staged):
    """The flag of an array that the cache would share, so that Python must hold it if written."""

    cached: Any

    def python_type(self) -> type:
        return bool

    def truth(self, ctx: Context) -> PyValue:
        ctx.attempt.require_sites([self.cached])
        return True

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return self.cached, ()

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> PyValue:
        return cls(key)


def _shared(ctx: Context, cached: Any, result: Any) -> PyValue:
    """A change to a result would show in the next call's."""
    if isinstance(result, tuple):
        return tuple.__new__(type(result), [_shared(ctx, cached, item) for item in result])
    if getattr(result, "writable", None) is True:
        return result.replace(writable=_WritableInPython(cached))
    if isinstance(result, Staged) and python_type(result) in (list, dict, set):
        ctx.attempt.require_sites([cached])
    return result


def _check_twin(
    ctx: Context, cached: Any, result: PyValue, given: Sequence[PyValue], has_effects: bool
) -> None:
    objects, numbers = [], []
    for value in given:
        while id(value) in ctx.reads.originals:
            value = ctx.reads.originals[id(value)][1]
        cls: Any = python_type(value)
        if type(value) in (Record, HeapObject) and cls.__hash__ is object.__hash__:
            numbers.append(_serial(ctx, value))
        elif isinstance(value, Staged | tuple) or is_plain(value):
            numbers.append(value)
        else:
            objects.append(value)
    remember = memos.Remember(cached, tuple(objects), has_effects)
    shown = None if type(result) in (Record, HeapObject) or callable(result) else result
    refusal = Refusal(_REPEATED, "move them out of it") if has_effects else Refusal(*_OUTDATED)
    require(ctx, in_python(ctx, remember, [shown, *numbers]), refusal)


def _serial(ctx: Context, instance: Any) -> PyValue:
    def or_new(serial: PyValue) -> PyValue:
        if serial is UNBOUND:
            instance.put(ctx, memos.SERIAL, serial := in_python(ctx, memos.new_serial))
        return serial

    if type(instance) is Record and instance.made_at < ctx.output.unit.clock:
        return in_python(ctx, memos.new_serial)  # nothing here can change it
    return split(ctx, usable(ctx, instance.peek(ctx, memos.SERIAL)), or_new)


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
    has_state = any(True for _ in memos.data_of(function, set()))
    has_state |= not all(kind_of(value) or is_plain(value) for value in given)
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
        limit(is_same, *_OUTDATED)
