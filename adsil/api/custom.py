"""Functions whose derivatives the user writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from inspect import signature
from types import MethodType
from typing import TYPE_CHECKING, Any

from adsil.api.stagers import F, staged_by
from adsil.frontend.python.objects import outside
from adsil.runtime.custom import BAD_JVPS, CustomFunction, positions_of

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context


def _staged_constructor(cls: type[CustomFunction]) -> Callable[..., Any]:
    from adsil.api.staging.custom import make_custom

    return partial(make_custom, cls)


class _Custom(CustomFunction):
    __adsil_effect__ = "NONE"

    def __init__(
        self,
        fun: Callable[..., Any],
        nondiff_argnums: Sequence[int] = (),
        nondiff_argnames: Sequence[str] = (),
    ) -> None:
        update_wrapper(self, fun, updated=())
        if nondiff_argnames:
            named = positions_of(nondiff_argnames, list(signature(fun).parameters))
            nondiff_argnums = sorted({*nondiff_argnums, *named})
        super().__init__(fun, nondiff_argnums)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.fun(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __adsil_call__(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        from adsil.api.staging.custom import StagedCustom

        names = ("fun", "nondiff_argnums", *self.roles)
        parts = {name: outside.read(ctx, "attribute", self, name) for name in names}
        return StagedCustom(type(self), **parts, source=self).call(ctx, args, kwargs)


@staged_by(_staged_constructor)
class custom_vjp(_Custom):
    """A function with a rule of your own for reverse mode, which `defvjp` gives.

    The rule serves forward mode too. The function and its rule must not change their arguments.
    What cannot be compiled, such as a call of SciPy, runs in Python.
    """

    definer, roles = "defvjp", ("fwd", "bwd")

    def defvjp(self, fwd: Callable[..., tuple[Any, Any]], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(result, residuals)`, and `bwd(residuals, cotangent)` a tuple with
        a cotangent for each argument, or None for zero. Any `nondiff_argnums` are left out of
        that, and are passed to `bwd` first.
        """
        self.fwd, self.bwd = fwd, bwd


@staged_by(_staged_constructor)
class custom_jvp(_Custom):
    """As `custom_vjp`, with a rule for forward mode, which `defjvp` gives."""

    definer, roles = "defjvp", ("jvp",)

    def defjvp(self, jvp: F) -> F:
        """`jvp(primals, tangents)` gives `(result, tangent)`. Any `nondiff_argnums` are left out
        of both tuples, and are passed first. This may be used as a decorator.
        """
        self.jvp = jvp
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """For each argument, None or `rule(tangent, result, *primals)`, which gives its term."""
        if self.nondiff_argnums:
            raise TypeError(BAD_JVPS)
        self.jvp = jvps
