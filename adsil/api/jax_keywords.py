"""JAX's keywords, so that a call which was written for JAX works here, or says why not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial, wraps
from inspect import signature
from typing import Any, cast

from adsil.api.stagers import F, staged_by

_NAMES = {"fun": "f", "pytree": "tree"}
# These change no result here: the compiler finds out what must be constant, and ints are floats.
_NEEDLESS = {
    "jit": {"static_argnums", "static_argnames", "donate_argnums", "donate_argnames"}
    | {"keep_unused", "inline", "backend"},
    "pmap": {"donate_argnums"},
    **dict.fromkeys(("grad", "value_and_grad", "jacrev"), frozenset({"allow_int"})),
}
# These are taken only at JAX's default, given with what to do in place of another value.
_DEFAULTS: dict[str, tuple[object, str]] = {
    "reduce_axes": ((), "use psum"),
    "spmd_axis_name": (None, "use pmap"),
    "devices": (None, "set ADSIL_NUM_THREADS"),
    "device": (None, "adsil runs on the CPU"),
}


def _translated(name: str, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    needless: Collection[str] = _NEEDLESS.get(name, ())
    for key in kwargs.keys() & _DEFAULTS:
        default, help = _DEFAULTS[key]
        if type(kwargs[key]) is not type(default) or kwargs[key] != default:
            raise TypeError(f"{name} takes only {key}={default}: {help}")
    kept = {key: value for key, value in kwargs.items() if key not in (*needless, *_DEFAULTS)}
    return {_NAMES.get(key, key): value for key, value in kept.items()}


def takes_jax_keywords(function: F) -> F:
    """For a public function that compiled code can call too."""
    name, (_, load) = function.__name__, vars(function)["__adsil_intrinsic__"]

    @wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        kwargs = _translated(name, kwargs)
        if name == "jit" and not args and "f" not in kwargs:  # `@jit(static_argnums=0)`
            return partial(function, **kwargs)
        return function(*args, **kwargs)

    return cast(F, staged_by(lambda _: partial(_stage, function, load(function)))(public))


def _stage(
    function: Callable[..., Any], stage: Callable[..., Any], ctx: Any, /, *args: Any, **kwargs: Any
) -> Any:
    from adsil.frontend.core.exceptions import throw

    try:
        kwargs = _translated(function.__name__, kwargs)
        signature(function).bind(*args, **kwargs)
    except TypeError as error:
        throw(ctx, TypeError, str(error))
    return stage(ctx, *args, **kwargs)
