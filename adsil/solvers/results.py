"""What the solvers return, and how they take the user's functions and numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize
from scipy.integrate._ivp import ivp

from adsil.frontend.core.refusals import limit
from adsil.frontend.library.primitives import Array, Number
from adsil.solvers.in_scipy import gives, in_scipy, unsupported

_RICH_RESULT = optimize.OptimizeResult.__mro__[1]
_NO_SAMPLES = "the solver reached no time in t_eval, so SciPy's y is not an array"


@gives(optimize.OptimizeResult())
def _as_scipys(cls: Any, fields: dict[str, Any]) -> tuple[Any]:
    own = {name: value for name, value in fields.items() if name != "_rest"}
    if "_y" in own:
        samples = own.pop("_y")
        own |= {"y": samples} if samples.shape[1] else {"t": [], "y": []}
    made = cls.__new__(cls)  # the classes' own parameters differ
    made.update({**(fields["_rest"] or {}), **own})
    return (made,)


class Result:
    """An `OptimizeResult`. `rest` is SciPy's own, for the fields that have no derivative here."""

    def __init__(self, rest: Any, **fields: Any) -> None:
        self._rest = rest
        for name, value in fields.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name == "y" and "_y" in vars(self):
            limit(self._y.shape[1] > 0, _NO_SAMPLES, "test len(t) first")
            return self._y
        if self._rest is None:
            raise AttributeError(name)
        return getattr(self._rest, name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def __adsil_class__(self) -> Any:
        return optimize.OptimizeResult

    def __adsil_leave__(self) -> Any:
        """What Python gets, if compiled code returns this."""
        return in_scipy(_as_scipys, self.__adsil_class__(), {**vars(self)})[0]

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)


class RootResults(Result):
    def __adsil_class__(self) -> Any:
        return optimize.RootResults


class OdeResult(Result):
    def __adsil_class__(self) -> Any:
        return ivp.OdeResult


class RichResult(Result):
    def __adsil_class__(self) -> Any:
        return _RICH_RESULT


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def floats(value: Any) -> Array:
    """A new array."""
    array = np.asarray(value)
    if array.dtype.kind == "c":
        unsupported("complex numbers here")
    return np.array(array, dtype=float)


def vector(value: Any) -> Array:
    return floats(value).reshape(-1)


def number(value: Any) -> Number:
    if isinstance(value, (int, float)):
        return np.float64(value)
    array = vector(value)
    if len(array) != 1:
        raise ValueError("The user-provided function must return a scalar value.")
    return array[0]
