"""A solver's own mesh need not suit derivatives: at an equilibrium it takes huge steps.

So a finer one is chosen by watching a *probe*, the tangent along one generic direction of all that
the user's function reads.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.frontend.library.primitives import Array
from adsil.solvers.models import counted, parameters

_GOLDEN = 0.6180339887498949


def generic(values: Array, seed: float) -> Array:
    """A direction that moves each value in proportion to its size."""
    weights = 0.5 + (seed + _GOLDEN * np.arange(len(values))) % 1.0
    return np.where(np.isfinite(values), np.where(values == 0, 1.0, np.abs(values)) * weights, 0.0)


def direction_of(pushed: Any) -> Array:
    return generic(parameters(pushed), 0.3)


def prune(slope: Any, direction: Array) -> None:
    """Stop moving each parameter that has no finite `slope(direction)`, as a constant exponent."""
    if np.all(np.isfinite(slope(direction))):
        return
    unit = np.zeros(len(direction))
    for index in counted(len(direction)):
        unit[index] = direction[index]
        if not np.all(np.isfinite(slope(unit))):
            direction[index] = 0.0
        unit[index] = 0.0
