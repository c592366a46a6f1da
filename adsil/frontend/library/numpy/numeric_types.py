"""Questions about types, which the compiler answers, and `np.errstate`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from adsil.frontend.core.context import Context
from adsil.frontend.core.opaque import in_python
from adsil.frontend.core.registry import primitive, replaces
from adsil.frontend.core.values import PyValue
from adsil.frontend.library.axes import require_option
from adsil.frontend.library.primitives import at_compile_time

_ERRORS = ("divide", "over", "under", "invalid")

at_compile_time(np.dtype)
at_compile_time(np.finfo)
at_compile_time(np.iinfo)
at_compile_time(np.issubdtype)
at_compile_time(np.promote_types)
at_compile_time(np.can_cast)


@replaces(np.asarray_chkfinite)
def asarray_chkfinite(a: Any, dtype: Any = None) -> Any:
    a = np.asarray(a, dtype)
    if not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


@replaces(np.require)
def require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    wanted = tuple(word[0].upper() for word in requirements or ())
    for letter in wanted:
        require_option("np.require with a requirement", letter, "C", "F", "A", "E")
    return np.asarray(a, dtype, "C" if "C" in wanted else "F" if "F" in wanted else None)


@replaces(np.iterable)
def iterable(y: Any) -> bool:
    return y.ndim > 0 if isinstance(y, np.ndarray) else isinstance(y, Iterable)


def _exchange_settings(*settings: Any) -> tuple[str, ...]:
    old: Any = np.seterr(*settings)
    return tuple(old[error] for error in _ERRORS)


@primitive
def _exchange_in_python(ctx: Context, *settings: PyValue) -> PyValue:
    return in_python(ctx, _exchange_settings, settings)


@replaces(np.seterr)
def seterr(
    all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None
) -> dict[str, Any]:
    """The result has known keys, for `**` to take."""
    old = _exchange_in_python(all, divide, over, under, invalid)
    return {"divide": old[0], "over": old[1], "under": old[2], "invalid": old[3]}


@replaces(np.errstate)
class ErrorState:
    """The `with` statement stages its body under these settings: see `core.traps`."""

    def __init__(
        self,
        *,
        all: str | None = None,
        divide: str | None = None,
        over: str | None = None,
        under: str | None = None,
        invalid: str | None = None,
    ) -> None:
        self.settings = (
            ("divide", divide or all),
            ("over", over or all),
            ("under", under or all),
            ("invalid", invalid or all),
        )

    def __call__(self, function: Any) -> Any:
        def governed(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return governed

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: Any) -> None:
        pass
