"""NumPy's floating-point traps: the errors at which it has been asked to do more than warn."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

KINDS = ("divide", "over", "under", "invalid")
CLASSES = (FloatingPointError, RuntimeWarning)

# Each call asks, and `np.geterr` takes as long as a small function. This changes when that does.
settings = getattr(getattr(vars(np)["_core"].umath, "_extobj_contextvar", None), "get", object)


def trapped() -> tuple[str, ...]:
    """The kinds of error that are trapped now, with "warn" if a warning is an error."""
    modes = ("raise", "call", "log", *["warn"] * _warning_is_error())
    return *(kind for kind, mode in np.geterr().items() if mode in modes), *modes[3:]


def _warning_is_error() -> bool:
    for action, message, category, module, line in warnings.filters:
        is_general = not (message or module or line)
        if issubclass(RuntimeWarning, category) and (action == "error" or is_general):
            return action == "error"
    return False


def try_in_numpy(is_caught: bool, function: Callable[..., Any], args: Any, keywords: Any) -> int:
    """Repeat an operation, for NumPy to raise its error. If that `is_caught`, give its number."""
    try:
        function(*map(_copy, args), **{name: _copy(value) for name, value in keywords})
    except CLASSES as error:
        if not is_caught:
            raise
        return 1 + isinstance(error, RuntimeWarning)
    return 0


def _copy(argument: Any) -> Any:
    """So that an output is not written twice."""
    return deepcopy(argument) if isinstance(argument, np.ndarray | tuple | list) else argument


def try_as_set_now(*args: Any) -> int:
    """For a program that may have changed the settings on its way here."""
    return try_in_numpy(*args)


vars(try_in_numpy).update(__adsil_example__=int, __adsil_effect__="NONE")
vars(try_as_set_now).update(__adsil_example__=int, __adsil_effect__="OBSERVES")
