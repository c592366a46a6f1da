"""`scipy.linalg` of complex matrices. This is imported only once the user has imported that."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from adsil.frontend.core.registry import on_complex
from adsil.frontend.library.complex.linalg import through_embedding
from adsil.frontend.library.complex.structure import for_each
from adsil.frontend.library.primitives import Array, at_compile_time

linalg = sys.modules["scipy.linalg"]


@at_compile_time
def _name(function: Any) -> str:
    return str(function.__name__)


def _finite(a: Array) -> Array:
    if not np.isfinite(a).all():
        raise ValueError("array must not contain infs or NaNs")
    return a


@for_each(linalg.det, linalg.inv, linalg.norm)
def _as_in_numpy(function: Any, a: Array) -> Any:
    return getattr(np.linalg, _name(function))(_finite(a))


@on_complex(linalg.solve)
def _solve(a: Array, b: Array) -> Array:
    return np.linalg.solve(_finite(a), _finite(b))


for_each(linalg.expm)(through_embedding)
