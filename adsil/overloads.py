"""The functions that adsil has been taught. Adding to them does not load the compiler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from adsil.introspection import peek

F = TypeVar("F", bound=Callable[..., Any])

# Compiled code is guarded by names, which mean the same in the next process.
names: dict[int, str] = {}  # by the target's id
targets: dict[str, object] = {}
replacements: dict[str, Callable[..., Any]] = {}
summary = ""


def overload(target: Callable[..., Any]) -> Callable[[F], F]:
    """A decorator: wherever compiled code calls `target`, compile this function in its place.

    That may be a `custom_jvp` or a `custom_vjp`. Within its own body, `target` is the original.
    """
    if not callable(target):
        raise TypeError(f"expected a function to overload, found {type(target).__name__}")
    target = peek(target, "__func__", target)  # a bound method is made anew each time

    def decorate(replacement: F) -> F:
        global summary
        if not callable(replacement):
            raise TypeError(f"expected a function, found {type(replacement).__name__}")
        name = f"{len(names)} {peek(target, '__name__', type(target).__name__)}"
        name = names.setdefault(id(target), name)
        targets[name], replacements[name] = target, replacement
        summary = ", ".join(f"{peek(t, '__module__', '')} {n}" for n, t in targets.items())
        return replacement

    return decorate
