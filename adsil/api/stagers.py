"""How the public functions name their staging code, which is imported only when compiling.

Imports point one way: a public function refers to its module of `adsil.api.staging`, and that knows
nothing of the public function.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from adsil.runtime.plan import published

F = TypeVar("F", bound=Callable[..., Any])


class Stager(NamedTuple):
    """A lazy reference to the function that emits a transform's IR.

    That is called as `stage(ctx, function, args, kwargs, **options)`.
    """

    module: str
    name: str

    def load(self) -> Callable[..., Any]:
        stage: Callable[..., Any] = published(*self)
        return stage


class Transformed:
    """A function under a transform, or with no `stager` under `jit`, which changes nothing.

    The options are constants that their `repr` tells apart.
    """

    def __init__(self, stager: Stager | None, function: Any, /, **options: Any) -> None:
        self.stager, self.function, self.options = stager, function, options
        self.key = f"{stager}{options}"
        self.innermost: Any = function.innermost if isinstance(function, Transformed) else function

    def __repr__(self) -> str:
        return f"<{self.stager.name if self.stager else 'jit'} of {self.function!r}>"

    @property
    def is_jit(self) -> bool:
        return self.stager is None

    def layers(self) -> list[Transformed]:
        """This transform and those directly inside it."""
        layers = [self]
        while isinstance(layers[-1].function, Transformed):
            layers.append(layers[-1].function)
        return layers


def staged_by(load: Callable[[Any], Callable[..., Any]]) -> Callable[[F], F]:
    """Give a public function the intrinsic `load(function)` as its meaning in compiled code."""

    def decorate(function: F) -> F:
        setattr(function, "__adsil_intrinsic__", (function, load))  # noqa: B010
        return function

    return decorate


def staged_in(module: str) -> Callable[[F], F]:
    """Give a public function the intrinsic of the same name in `module`."""
    return staged_by(lambda function: published(module, function.__name__))
