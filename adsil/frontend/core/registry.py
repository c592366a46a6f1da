"""What library functions mean in compiled code.

An *intrinsic* is staging code: `handler(ctx, *args, **kwargs)` emits IR and returns a value. A
*replacement* is written in the subset and compiled in the callee's place. Methods and properties
of staged values are registered by their descriptors, such as `np.ndarray.sum` or `np.ndarray.T`.

An object can also stage its own calls, with a method `__adsil_call__(self, ctx, args, kwargs)`.
A function of a layer above declares its own intrinsic, as `__adsil_intrinsic__ = (itself, load)`.
Any function under `adsil.` that gets compiled is library code: it has no frame and no variables,
takes the location of the user's call, and its globals are not guarded.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from adsil.introspection import peek

F = TypeVar("F", bound=Callable[..., Any])

_NUMERICAL_PACKAGES = ("numpy", "scipy", "math", "statistics")
# Imported, in this order, only while a callable has not been found.
_PROVIDERS: list[tuple[str, str]] = []
_COMPLEX_PROVIDERS: list[tuple[str, str]] = []


class Entry(NamedTuple):
    target: Any
    handler: Callable[..., Any]
    is_intrinsic: bool
    whole: bool  # takes a `Choice` or `BAD` as it is; otherwise it is called for each option


ENTRIES: dict[int, Entry] = {}
_COMPLEX_FORMS: dict[int, Entry] = {}
STANDS_FOR: dict[type, type] = {}  # for a class of the subset, the one that the program sees
DISPATCHERS: dict[type, Callable[..., Any]] = {}
TAKES_ARRAYS: set[int] = set()
COMPILED_FIRST: set[int] = set()


def _definition(handler: Any) -> object:
    """The same when its module runs again, as it does if Ctrl-C cut its import short."""
    function = peek(handler, "func", handler)  # of a partial
    return peek(function, "__code__") or repr(peek(function, "__qualname__", function))


def _register(targets: tuple[Any, ...], is_intrinsic: bool, whole: bool) -> Callable[[F], F]:
    def decorate(handler: F) -> F:
        for target in targets or (handler,):
            other = ENTRIES[id(target)].handler if id(target) in ENTRIES else handler
            if _definition(other) != _definition(handler):
                raise ValueError(f"{target!r} is registered for both {other!r} and {handler!r}")
            ENTRIES[id(target)] = Entry(target, handler, is_intrinsic, whole)
            if isinstance(handler, type):
                STANDS_FOR[handler] = target
        return handler

    return decorate


def seen_as(cls: type) -> type:
    """The class that the program is to see, for one of ours that may stand in for it."""
    return STANDS_FOR.get(cls, cls)


def intrinsic(*targets: Any, whole: bool = False) -> Callable[[F], F]:
    """Register staging code. With no target, the subset calls it by its own name, less `ctx`."""
    return _register(targets, True, whole)


def primitive(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Staging code that the subset calls by its own name, less `ctx`. It takes a `Choice` whole."""
    return intrinsic(whole=True)(handler)


def per_option(handler: Callable[..., Any]) -> Callable[..., Any]:
    """A `primitive` that is called for each option of a `Choice`."""
    return intrinsic()(handler)


def replaces(*targets: Any, whole: bool = False) -> Callable[[F], F]:
    """Register a function of the subset."""
    return _register(targets, False, whole)


def on_complex(*targets: Any, staged: bool = False) -> Callable[[F], F]:
    """Register what is compiled in place of a function's real version, for complex numbers."""

    def decorate(handler: F) -> F:
        _COMPLEX_FORMS.update({id(t): Entry(t, handler, staged, False) for t in targets})
        return handler

    return decorate


def complex_form(target: Any) -> Entry | None:
    for package, provider in _COMPLEX_PROVIDERS:
        if package in sys.modules:
            importlib.import_module(provider)
    return _COMPLEX_FORMS.get(id(target))


def takes_arrays(*ufuncs: Any) -> None:
    """Say that these ufuncs' replacements take whole arrays, and not one element at a time."""
    TAKES_ARRAYS.update(map(id, ufuncs))


def compiled_first(*methods: Any) -> None:
    """Have these methods of opaque objects compiled, even where no derivative can reach them."""
    COMPILED_FIRST.update(map(id, methods))


def dispatches(cls: type) -> Callable[[F], F]:
    """Send every call of an instance of `cls` to `handler(ctx, instance, args, kwargs)`."""

    def decorate(handler: F) -> F:
        DISPATCHERS[cls] = handler
        return handler

    return decorate


def provide(package: str, provider: str, for_complex: bool = False) -> None:
    """Import `provider` when a callable is not found, if the program has imported `package`."""
    (_COMPLEX_PROVIDERS if for_complex else _PROVIDERS).append((package, provider))


def _may_provide(package: str, module: object) -> bool:
    """SciPy's parts import each other, so each one's provider waits for a function of its own."""
    is_other = isinstance(module, str) and module.split(".")[:2] != package.split(".")[:2]
    return package in sys.modules and not (package.startswith("scipy.") and is_other)


def is_numerical(target: Any) -> bool:
    """Whether a function is of a library that computes with numbers."""
    owner = peek(peek(target, "__objclass__", target), "__module__")
    return type(target) is np.ufunc or str(owner).partition(".")[0] in _NUMERICAL_PACKAGES


def lookup(target: Any) -> Entry | None:
    match peek(target, "__adsil_intrinsic__"):
        case (owner, load) if owner is target and id(target) not in ENTRIES:
            intrinsic(target)(load(target))
    module = peek(target, "__module__")
    is_helper = str(module).startswith(("adsil.frontend.", "adsil.solvers."))
    while id(target) not in ENTRIES and not is_helper:  # a helper's own module registers it
        possible = [pair for pair in _PROVIDERS if _may_provide(pair[0], module)]
        if not possible:
            break
        # A numerical function is sought among the built-ins last.
        waiting = min(possible, key=lambda pair: pair[0] == "builtins" and is_numerical(target))
        importlib.import_module(waiting[1])
        if waiting in _PROVIDERS:
            _PROVIDERS.remove(waiting)
    return ENTRIES.get(id(target))
