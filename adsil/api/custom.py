"""Functions whose derivatives the user writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any

from adsil.api.stagers import staged_by
from adsil.frontend.python.objects import outside
from adsil.runtime.custom import CustomFunction

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context


def _staged_constructor(cls: type) -> Callable[..., Any]:
    from adsil.api.staging.custom import StagedCustom

    return lambda ctx, fun, nondiff_argnums=(): StagedCustom(cls, fun, nondiff_argnums)


@staged_by(_staged_constructor)
class custom_vjp(CustomFunction):
    """A function with a derivative of your own, which `defvjp` gives.

    The function and its rules must not change their arguments. Those that cannot be compiled,
    such as a call of SciPy, run in Python.
    """

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        update_wrapper(self, fun, updated=())
        super().__init__(fun, nondiff_argnums)

    def defvjp(self, fwd: Callable[..., tuple[Any, Any]], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(result, residuals)`, and `bwd(residuals, cotangent)` a tuple with
        a cotangent for each argument, or None for zero. Any `nondiff_argnums` are left out of
        that, and are passed to `bwd` first.
        """
        self.fwd, self.bwd = fwd, bwd

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fun(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __adsil_call__(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        from adsil.api.staging.custom import StagedCustom

        parts = {
            n: outside.read(ctx, "attribute", self, n)
            for n in ("fun", "nondiff_argnums", "fwd", "bwd")
        }
        return StagedCustom(type(self), **parts, source=self).call(ctx, args, kwargs)
