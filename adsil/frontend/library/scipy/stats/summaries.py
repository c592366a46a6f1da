"""Summaries of samples. This is imported only once the user has imported `scipy.stats`."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import floats
from adsil.frontend.library.primitives import Array

stats = sys.modules["scipy.stats"]


@replaces(stats.gmean)
def gmean(a: Array, axis: Any = 0, *, weights: Array = None, keepdims: Any = False) -> Array:
    logs = np.log(np.atleast_1d(floats(a)))
    weights = None if weights is None else np.broadcast_to(weights, logs.shape)
    return np.exp(np.average(logs, axis, weights, keepdims=keepdims))


@replaces(stats.zscore)
def zscore(a: Array, axis: Any = 0, ddof: int = 0) -> Array:
    a = floats(a)
    mean, spread = np.mean(a, axis, keepdims=True), np.std(a, axis, ddof=ddof, keepdims=True)
    is_constant = spread <= np.abs(np.finfo(a.dtype).eps * mean)
    return np.where(is_constant, np.nan, (a - mean) / spread)
