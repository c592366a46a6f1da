"""The square of a length, as in `norm(x) ** 2`, worked out without the length.

A length has a kink at 0, where its slope is taken as 0. Its square is smooth, and going through
the kink would lose the square's second derivative there.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np


def _abs(x: Any, /) -> Any:
    return x**2 if isinstance(x, (float, np.ndarray)) else pow(abs(x), 2)


def _absolute(x: Any, /, *out: Any, **options: Any) -> Any:
    if out or options or np.asarray(x).dtype != float:
        return pow(np.abs(x, *out, **options), 2)
    return np.square(x)


def _hypot(*coordinates: Any) -> float:
    return float(sum([float(x) ** 2 for x in coordinates]))


def _numpy_hypot(x: Any, y: Any, /, *out: Any, **options: Any) -> Any:
    if out or options:
        return np.square(np.hypot(x, y, *out, **options))
    return np.asarray(x, dtype=float) ** 2 + np.asarray(y, dtype=float) ** 2


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = np.asarray(x, dtype=float)
    rank = x.ndim if axis is None else len(axis) if isinstance(axis, tuple) else 1
    if ord is None or ord == (2 if rank == 1 else "fro"):
        return np.sum(x * x, axis=axis, keepdims=keepdims)
    return np.square(np.linalg.norm(x, ord, axis, keepdims))


# These are compiled too, so they spell a length's square in another way.
SQUARES: dict[int, Callable[..., Any]] = {
    id(abs): _abs,
    id(np.abs): _absolute,
    id(math.hypot): _hypot,
    id(np.hypot): _numpy_hypot,
    id(np.linalg.norm): _norm,
}
