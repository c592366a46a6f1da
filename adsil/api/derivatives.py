"""Compilation and first derivatives."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from adsil.api.jax_keywords import takes_jax_keywords
from adsil.api.stagers import Stager, staged_in
from adsil.api.transform import Transform, makes_transform
from adsil.ndarrays import is_complex
from adsil.runtime import trees
from adsil.runtime.flat_vectors import conjugated, flat_like, unravel_like, zeros_like

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context

P = ParamSpec("P")
T = TypeVar("T")
Argnums = int | Sequence[int]

_STAGING = "adsil.api.staging.derivatives"
_PULLBACKS = "adsil.api.staging.pullbacks"


def positions(argnums: Any) -> int | tuple[int, ...]:
    """`argnums` as an int or a tuple of them."""
    several = isinstance(argnums, tuple | list | range)
    given = argnums if several else [argnums]
    if not given or not all(hasattr(n, "__index__") and type(n) is not bool for n in given):
        raise TypeError(f"argnums is {argnums!r}, but should be an int or a tuple of ints")
    return tuple(map(operator.index, given)) if several else operator.index(argnums)


def options_of(argnums: Argnums, has_aux: bool, holomorphic: bool) -> dict[str, Any]:
    options = {"argnums": positions(argnums), "has_aux": bool(has_aux)}
    return options | {"holomorphic": True} if holomorphic else options


@takes_jax_keywords
@makes_transform
def jit(f: Callable[P, T]) -> Callable[P, T]:
    """`f`, compiled on its first call. New numbers and array sizes need no new code."""
    return Transform(None, f)


@takes_jax_keywords
@makes_transform
def grad(
    f: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[P, Any]:
    """The gradient of `f`, whose result is a scalar, in the structure of the argument.

    A tuple of `argnums` gives a tuple of gradients. With `has_aux`, `f` returns `(value, aux)`,
    and the result is `(gradient, aux)`.
    """
    return Transform(Stager(_STAGING, "grad"), f, **options_of(argnums, has_aux, holomorphic))


@takes_jax_keywords
@makes_transform
def value_and_grad(
    f: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[P, tuple[Any, Any]]:
    """As `grad`, but giving `(value, gradient)`, or `((value, aux), gradient)`."""
    stager = Stager(_STAGING, "value_and_grad")
    return Transform(stager, f, **options_of(argnums, has_aux, holomorphic))


@takes_jax_keywords
@staged_in(_STAGING)
def jvp(
    f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`f(*primals)` and its derivative in the direction `tangents`; with `has_aux`, then `aux`."""
    transform = Transform(Stager(_STAGING, "jvp_transform"), f, has_aux=bool(has_aux))
    results: tuple[Any, ...] = transform(primals, tangents)
    return results


@takes_jax_keywords
@staged_in(_PULLBACKS)
def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)` and its pullback; with `has_aux`, then `aux`.

    The pullback takes a cotangent in the structure of the result, and gives a tuple with one for
    each primal. It can be called many times.
    """
    transform = Transform(Stager(_PULLBACKS, "flat_vjp"), f, has_aux=bool(has_aux))
    value, parts, *aux = transform(*primals)
    return value, Pullback(*parts), *aux


@staged_in(_STAGING)
def stop_gradient(x: T) -> T:
    """`x`, through which no derivative passes."""
    return x


@dataclass(frozen=True, eq=False, repr=False)
class Pullback:
    """What `vjp` gives to Python. `inputs` and `outputs` are trees with None for all but floats."""

    inputs: Any
    outputs: Any
    tape: object
    apply: Callable[..., Any]  # from the tape and a flat cotangent to a flat gradient
    lock: Any = field(default_factory=threading.RLock)  # the tape holds working memory

    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        flat = flat_like(self.outputs, cotangent, "cotangent")
        if self._has_complex:
            given = conjugated(unravel_like(self.outputs, flat, share=False))
            flat = flat_like(self.outputs, given, "cotangent")
        gradients: tuple[Any, ...] = unravel_like(self.inputs, self.on_vector(flat), share=True)
        return conjugated(gradients) if self._has_complex else gradients

    @cached_property
    def _has_complex(self) -> bool:
        leaves: list[Any] = []
        trees.map_floats(leaves.append, (self.inputs, self.outputs), keep=False)
        return any(map(is_complex, leaves))

    def on_vector(self, flat: Any) -> Any:
        with self.lock:
            return self.apply(self.tape, flat)[0]

    @cached_property
    def shapes(self) -> tuple[Any, Any]:
        return zeros_like(self.inputs), zeros_like(self.outputs)

    def __adsil_call__(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        from adsil.api.staging.pullbacks import call_outer_pullback

        return call_outer_pullback(ctx, self, ApplyPullback(self), *args, **kwargs)


@dataclass(frozen=True)
class ApplyPullback:
    """The host through which compiled code calls a pullback that was made outside it."""

    pullback: Pullback

    def __call__(self, flat: Any) -> Any:
        return [self.pullback.on_vector(flat)]
