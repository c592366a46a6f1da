"""`scipy.fft`, as NumPy's transforms. This is imported only once the user has imported that."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from adsil.frontend.core.registry import replaces
from adsil.frontend.library.primitives import Array

fft = sys.modules["scipy.fft"]

_TRANSFORMS = "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn"


def _register(name: str, in_numpy: Any) -> None:
    @replaces(getattr(fft, name))
    def transform(
        x: Array, *args: Any, overwrite_x: bool = False, workers: Any = None, **options: Any
    ) -> Array:
        return in_numpy(x, *args, **options)


for _name in f"{_TRANSFORMS} fftfreq rfftfreq fftshift ifftshift".split():
    _register(_name, getattr(np.fft, _name))
