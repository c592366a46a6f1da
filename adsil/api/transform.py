"""A transformed function: what `jit`, `grad` and the rest return."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any, TypeVar

from adsil.api.driver import dispatch
from adsil.runtime.plan import MISS, Again, Call, published

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context

F = TypeVar("F", bound=Callable[..., Any])

# Each staging module, with a module whose functions it gives their meaning in compiled code.
STAGING_MODULES: set[tuple[str, str]] = set()


def staged_in(module: str) -> Callable[[F], F]:
    """Mark a public function whose meaning in compiled code is registered by `module`."""

    def decorate(function: F) -> F:
        STAGING_MODULES.add((function.__module__, module))
        if registry := sys.modules.get(
            "adsil.frontend.core.registry"
        ):  # compiled code may be asking
            registry.provide(function.__module__, module)
        return function

    return decorate


def _no_code_yet(root: Any, args: Any, kwargs: Any) -> Again:
    return MISS


class Transform:
    """`function` under the transform that `stager(ctx, function, args, kwargs, **options)` stages.

    `stager` is a dotted name, so that the compiler is loaded only when something is compiled.
    The options are constants that their `repr` tells apart.
    """

    def __init__(self, stager: str, function: Any, /, **options: Any) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, found {type(function).__name__}")
        update_wrapper(self, function, updated=())
        self.stager, self.function, self.options = stager, function, options
        self.key = f"{stager}{options}"
        self.latest: Call = _no_code_yet  # the code that the last call used
        self.family: dispatch.Family | None = None
        self.innermost: Any = function.innermost if isinstance(function, Transform) else function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        latest = self.latest
        result = latest(self, args, kwargs)
        if type(result) is Again:
            return dispatch.call(self, args, kwargs, latest, result)
        return result

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __adsil_call__(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        from adsil.api.staging.transforms import call_transform

        return call_transform(ctx, self, args, kwargs)

    def __reduce__(self) -> Any:
        """Pickled without its code: by name if it decorates a function, as that would be."""
        name = getattr(self, "__qualname__", "")
        with suppress(AttributeError, KeyError):
            if published(self.__module__, name) is self:
                return name
        return partial(Transform, **self.options), (self.stager, self.function)

    def __repr__(self) -> str:
        return f"<{self.stager.rpartition('.')[2]} of {self.function!r}>"

    def layers(self) -> list[Transform]:
        """This transform and those directly inside it."""
        layers = [self]
        while isinstance(layers[-1].function, Transform):
            layers.append(layers[-1].function)
        return layers
