"""The trapezoid rule of `scipy.integrate`. This is imported once the user has imported that."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import axis_of, replaced
from adsil.frontend.library.numpy.calculus import trapezoid, trapezoids
from adsil.frontend.library.primitives import Array

integrate = sys.modules["scipy.integrate"]

replaces(integrate.trapezoid)(trapezoid)


@replaces(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1, initial: Any = None
) -> Array:
    running = np.cumsum(trapezoids(y, x, dx, axis), axis=axis)
    if initial is None:
        return running
    if initial != 0:
        raise ValueError("`initial` must be `None` or `0`.")
    start = np.zeros(replaced(running.shape, axis_of(running, axis), 1), running.dtype)
    return np.concatenate((start, running), axis=axis)
