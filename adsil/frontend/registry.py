"""What library functions mean in compiled code.

An *intrinsic* is staging code: `handler(ctx, *args, **kwargs)` emits IR and returns a value. A
*replacement* is written in the subset and compiled in the callee's place. Methods and properties
of staged values are registered by their descriptors, such as `np.ndarray.sum` or `np.ndarray.T`.

An object can also stage its own calls, with a method `__adsil_call__(self, ctx, args, kwargs)`.
Any function under `adsil.` that gets compiled is library code: it has no frame and no variables,
takes the location of the user's call, and its globals are not guarded.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# Imported, in this order, only while a callable has not been found.
_PROVIDERS = ["adsil.frontend.builtins", "adsil.frontend.arrays", "adsil.frontend.library"]


class Entry(NamedTuple):
    target: Any
    handler: Callable[..., Any]
    is_intrinsic: bool
    whole: bool  # takes a `Choice` or `BAD` as it is; otherwise it is called for each option


ENTRIES: dict[int, Entry] = {}


def _register(targets: tuple[Any, ...], is_intrinsic: bool, whole: bool) -> Callable[[F], F]:
    def decorate(handler: F) -> F:
        for target in targets or (handler,):
            ENTRIES[id(target)] = Entry(target, handler, is_intrinsic, whole)
        return handler

    return decorate


def intrinsic(*targets: Any, whole: bool = False) -> Callable[[F], F]:
    """Register staging code. With no target, the subset calls it by its own name, less `ctx`."""
    return _register(targets, True, whole)


def replaces(*targets: Any) -> Callable[[F], F]:
    """Register a function of the subset."""
    return _register(targets, False, False)


def lookup(target: Any) -> Entry | None:
    while id(target) not in ENTRIES and _PROVIDERS:
        importlib.import_module(_PROVIDERS[0])
        del _PROVIDERS[:1]
    return ENTRIES.get(id(target))
