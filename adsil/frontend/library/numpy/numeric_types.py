"""Questions about types, which the compiler answers, and `np.errstate`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import require_option
from adsil.frontend.library.primitives import at_compile_time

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


@replaces(np.errstate)
class ErrorState:
    """Compiled code neither warns nor raises at a floating-point error, so this has no work."""

    def __init__(
        self,
        *,
        all: str = "ignore",
        divide: str = "ignore",
        over: str = "ignore",
        under: str = "ignore",
        invalid: str = "ignore",
    ) -> None:
        for setting in (all, divide, over, under, invalid):
            require_option("np.errstate with a setting", setting, "ignore", "warn")

    def __call__(self, function: Any) -> Any:
        return function

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: Any) -> None:
        pass
