"""How SciPy's own source finds its array library, which in compiled code is NumPy."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from adsil.frontend.core.registry import F, replaces
from adsil.frontend.library.primitives import Array

_HOME = sys.modules["scipy._lib._array_api"]


def _stands_for(name: str) -> Callable[[F], F]:
    """These are private, so a release may lack any of them."""
    return replaces(getattr(_HOME, name)) if hasattr(_HOME, name) else lambda function: function


@_stands_for("array_namespace")
def _namespace(*arrays: Any) -> Any:
    return np


@_stands_for("is_numpy")
def _is_numpy(xp: Any) -> bool:
    return True


@_stands_for("xp_device")
def _device(array: Array) -> None:
    return None


@_stands_for("xp_promote")
def _promote(*args: Any, broadcast: bool = False, force_floating: bool = False, xp: Any) -> Any:
    given = [np.asarray(arg) if np.ndim(arg) else arg for arg in args if arg is not None]
    dtype = np.result_type(*given, 1.0) if force_floating else np.result_type(*given)
    shape = np.broadcast_shapes(*[np.shape(arg) for arg in given]) if broadcast else None

    def promoted(arg: Any) -> Array:
        array = np.asarray(arg, dtype)
        return array if shape is None else np.broadcast_to(array, shape)

    found = tuple([None if arg is None else promoted(arg) for arg in args])
    return found[0] if len(found) == 1 else found
