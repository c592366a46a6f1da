"""Whether a function's `lru_cache` would be outdated, had Python made the calls that were compiled.

Python's cache takes no entry from outside, so each gets a twin, which is cleared with it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from adsil.frontend.core.reads import ABSENT, FETCH
from adsil.frontend.core.sources import function_behind, has_source, is_foreign
from adsil.introspection import peek
from adsil.structs import dataclass

SERIAL = "<serial>"  # the hidden field that tells an object of compiled code from all others
_serials = itertools.count()
_MAX_DEPTH = 4


class _Twin:
    def __init__(self, cached: Any) -> None:
        self._cached = cached
        self.entry = lru_cache(**cached.cache_parameters())(lambda *_: [])
        self.data: object = None  # what the function read when it was first called
        vars(cached).update(_adsil_twin=self, cache_clear=self.clear)

    def clear(self) -> None:
        type(self._cached).cache_clear(self._cached)
        self.entry.cache_clear()
        self.data = None


def _twin(cached: Any) -> _Twin:
    return vars(cached).get("_adsil_twin") or _Twin(cached)


def data_of(function: Any, seen: set[int]) -> Iterator[Any]:
    """What a function and its callees read outside, other than libraries."""
    function = function_behind(function)
    if id(function) in seen or not has_source(function):
        return
    seen.add(id(function))
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if type(inner) is CodeType]
    names = [name for code in codes for name in code.co_names]
    found = [FETCH["global"](function, name) for name in names]
    found += [FETCH["cell"](function, index) for index in range(len(codes[0].co_freevars))]
    for value in found:
        is_named = callable(value) or type(value) is ModuleType
        if has_source(function_behind(value)):
            yield from data_of(value, seen)
        elif is_named and (is_foreign(value) or type(value) is np.ufunc):
            continue
        elif value is not ABSENT and id(value) not in seen:
            seen.add(id(value))
            yield value
            own = peek(value, "__dict__", {})
            found += [own[name] for name in names if name in own]


def _contents(thing: Any, depth: int = 0) -> object:
    if isinstance(thing, np.ndarray):
        return hash(thing.tobytes())
    if isinstance(thing, tuple | list | dict) and depth < _MAX_DEPTH:
        items = thing.items() if isinstance(thing, dict) else thing
        return [_contents(item, depth + 1) for item in items]
    return repr(thing) if isinstance(thing, int | float | complex | str | np.generic) else None


def is_settled(cached: Any) -> bool:
    """Whether the function's data are as they were at its first compiled call."""
    twin, data = _twin(cached), list(map(_contents, data_of(cached.__wrapped__, set())))
    twin.data = data if twin.data is None else twin.data
    return twin.data == data


def is_current(fresh: Any, held: Any) -> bool:
    if isinstance(fresh, tuple | list) and isinstance(held, tuple | list):
        return len(fresh) == len(held) and all(map(is_current, fresh, held))
    if not isinstance(fresh, int | float | complex | np.number | np.ndarray):
        return not isinstance(fresh, str) or fresh == held
    with np.errstate(all="ignore"):
        is_alike = np.shape(fresh) == np.shape(held)
        return is_alike and np.allclose(fresh, held, rtol=1e-9, atol=1e-300, equal_nan=True)


@dataclass(frozen=True)
class Remember:
    """Notes a call, of which `objects` are the real arguments. False if the cache would differ."""

    cached: Any
    objects: tuple[Any, ...]
    has_effects: bool
    __name__ = "remember"
    __adsil_effect__ = "NONE"  # since a second call changes nothing
    __adsil_example__ = bool

    def __call__(self, result: Any, *key: Any) -> bool:
        entry = _twin(self.cached).entry(*self.objects, *key)
        if entry:
            return not self.has_effects and is_current(result, entry[0])
        entry.append(result)
        return True


@dataclass(frozen=True)
class Clear:
    cached: Any

    def __call__(self) -> None:
        _twin(self.cached).clear()


def new_serial() -> int:
    return next(_serials)


vars(new_serial).update(__adsil_example__=int, __adsil_effect__="OBSERVES")
