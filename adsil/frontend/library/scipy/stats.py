"""`scipy.stats.norm`. This is imported once the user has imported `scipy.stats`."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from adsil.frontend.core.registry import replaces
from adsil.frontend.core.values import Refusal
from adsil.frontend.library.axes import floats
from adsil.frontend.library.primitives import Array

special, stats = sys.modules["scipy.special"], sys.modules["scipy.stats"]

_NORMAL = type(stats.norm)
# Past this many deviations all is flat. Stopping there keeps an infinite bound from giving NaN.
_FAR = 100.0


def _standardised(distribution: Any, x: Array, loc: Array, scale: Array) -> Array:
    if not isinstance(distribution, _NORMAL):
        raise Refusal("of scipy.stats, only norm compiles", "write out the formula")
    return (floats(x) - floats(loc)) / np.where(floats(scale) > 0.0, scale, math.nan)


@replaces(_NORMAL.pdf)
def pdf(self: Any, x: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    z = np.clip(_standardised(self, x, loc, scale), -_FAR, _FAR)
    return np.exp(-0.5 * z * z) / math.sqrt(math.tau) / floats(scale)


@replaces(_NORMAL.logpdf)
def logpdf(self: Any, x: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    z = _standardised(self, x, loc, scale)
    return -0.5 * z * z - 0.5 * math.log(math.tau) - np.log(scale)


@replaces(_NORMAL.cdf)
def cdf(self: Any, x: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    return special.ndtr(np.clip(_standardised(self, x, loc, scale), -_FAR, _FAR))


@replaces(_NORMAL.logcdf)
def logcdf(self: Any, x: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    return special.log_ndtr(np.minimum(_standardised(self, x, loc, scale), _FAR))


@replaces(_NORMAL.sf)
def sf(self: Any, x: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    return special.ndtr(np.clip(-_standardised(self, x, loc, scale), -_FAR, _FAR))


@replaces(_NORMAL.logsf)
def logsf(self: Any, x: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    return special.log_ndtr(np.minimum(-_standardised(self, x, loc, scale), _FAR))
