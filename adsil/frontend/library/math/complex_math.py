"""`cmath`, with the exceptions that Python adds. This is imported once the user has imported it."""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from adsil.frontend.core.registry import replaces
from adsil.frontend.library.complex import formulas
from adsil.frontend.library.complex.arithmetic import doubles

_GROWING = ("exp", "sin", "cos", "sinh", "cosh")  # which overflow; the others have poles
_OTHERS = "sqrt log10 tan tanh asin acos atan asinh acosh atanh"


def _checked(formula: Any, z: Any, overflows: bool) -> complex:
    x, y = doubles(_number(z))
    real, imag = formula(x, y)
    if not (np.isfinite(real) & np.isfinite(imag)):
        if np.isfinite(x) & np.isfinite(y) & overflows:
            raise OverflowError("math range error")
        if (np.isfinite(x) & np.isfinite(y)) | (np.isnan(real + imag) & ~np.isnan(x + y)):
            raise ValueError("math domain error")
    return complex(real, imag)


def _number(z: Any) -> complex:
    if isinstance(z, str):
        raise TypeError("must be real number, not str")
    return complex(z)


def _register(name: str) -> None:
    formula = getattr(formulas, f"arc{name[1:]}" if name[0] == "a" else name)
    overflows = name in _GROWING

    @replaces(getattr(cmath, name))
    def function(z: Any, /) -> complex:
        return _checked(formula, z, overflows)


for _name in (*_GROWING, *_OTHERS.split()):
    _register(_name)


@replaces(cmath.log)
def log(z: Any, base: Any = None, /) -> complex:
    natural = _checked(formulas.log, z, False)
    if base is not None and base == 1:
        raise ValueError("math domain error")
    return natural if base is None else natural / _checked(formulas.log, base, False)


@replaces(cmath.phase)
def phase(z: Any, /) -> float:
    return math.atan2(_number(z).imag, _number(z).real)


@replaces(cmath.polar)
def polar(z: Any, /) -> tuple[float, float]:
    return abs(_number(z)), phase(z)


@replaces(cmath.rect)
def rect(r: float, phi: float, /) -> complex:
    return complex(r * math.cos(phi), r * math.sin(phi))


@replaces(cmath.isfinite)
def isfinite(z: Any, /) -> bool:
    return bool(np.isfinite(_number(z)))


@replaces(cmath.isinf)
def isinf(z: Any, /) -> bool:
    return bool(np.isinf(_number(z)))


@replaces(cmath.isnan)
def isnan(z: Any, /) -> bool:
    return bool(np.isnan(_number(z)))


@replaces(cmath.isclose)
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0.0 or abs_tol < 0.0:
        raise ValueError("tolerances must be non-negative")
    if a == b or isinf(a) or isinf(b):
        return bool(a == b)
    return bool(abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))
