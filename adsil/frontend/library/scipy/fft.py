"""`scipy.fft`, as NumPy's transforms. This is imported only once the user has imported that."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import axes_of, axis_of, floats, require_option
from adsil.frontend.library.nonfinite import as_original
from adsil.frontend.library.numpy.fourier import points, resized
from adsil.frontend.library.primitives import Array

fft = sys.modules["scipy.fft"]

_TRANSFORMS = "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn"


def _register(name: str, in_numpy: Any) -> None:
    original = getattr(fft, name)

    @replaces(original)
    def transform(
        x: Array, *args: Any, overwrite_x: bool = False, workers: Any = None, **options: Any
    ) -> Array:
        x = np.asarray(x)
        found = in_numpy(x, *args, **options)
        if name in ("rfft", "irfft") or (name in ("fft", "ifft") and x.dtype.kind == "c"):
            return found  # by the same steps
        return as_original(found, original, x, *args, **options)


def _passed_on(in_numpy: Any) -> Any:
    return lambda *args, **options: in_numpy(*args, **options)


for _name in _TRANSFORMS.split():
    _register(_name, getattr(np.fft, _name))
for _name in ("fftfreq", "rfftfreq", "fftshift", "ifftshift"):
    replaces(getattr(fft, _name))(_passed_on(getattr(np.fft, _name)))


def _trigonometric(
    x: Array, is_sine: bool, is_inverse: bool, kind: int, n: Any, axis: int, norm: Any, even: Any
) -> Array:
    """Each kind sums x[j] cos(pi (2j + b) (2k + a) / (2 period)), or the sine, by an FFT."""
    require_option("type", kind, 1, 2, 3, 4)
    require_option("norm", norm, None, "backward", "ortho", "forward")
    x, whole = floats(x), 2 * is_sine
    axis = axis_of(x, axis)
    lanes = np.moveaxis(x if n is None else resized(x, points(n), axis), axis, -1)
    a, b = ((whole, whole), (whole, 1), (1, whole), (1, 1))[known(kind) - 1]
    a, b = (b, a) if is_inverse else (a, b)
    count = points(lanes.shape[-1])
    period = 2 * points(count + (whole - 1 if kind == 1 else 0))
    j, k = 2 * np.arange(count) + b, 2 * np.arange(count) + a
    edge = math.sqrt(2.0) if (norm == "ortho" if even is None else even) else 1.0
    weights = np.where(j % period == 0, edge, 2.0) * np.exp(-0.5j * math.pi / period * a * j)
    spectrum = np.fft.fft(lanes * weights, period)[..., :count]
    sums = spectrum * np.exp(-1j * math.pi / period * b * np.arange(count))
    scale = (
        np.sqrt(period) if norm == "ortho" else period if (norm == "forward") != is_inverse else 1
    )
    found = (-sums.imag if is_sine else sums.real) / np.where(k % period == 0, edge * scale, scale)
    return np.moveaxis(found, -1, axis)


def _register_real(name: str, is_sine: bool, is_inverse: bool) -> None:
    original, original_whole = getattr(fft, name), getattr(fft, f"{name}n")

    @replaces(original)
    def along(
        x: Array,
        type: int = 2,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Array:
        found = _trigonometric(x, is_sine, is_inverse, type, n, axis, norm, orthogonalize)
        given = np.asarray(x), type, n, axis, norm
        return as_original(found, original, *given, orthogonalize=orthogonalize)

    @replaces(original_whole)
    def whole(x: Array, type: int = 2, *, axes: Any = None, norm: Any = None) -> Array:
        found = x = np.asarray(x)
        for axis in axes_of(x, axes):
            found = _trigonometric(found, is_sine, is_inverse, type, None, axis, norm, None)
        return as_original(found, original_whole, x, type, axes=axes, norm=norm)


for _name in ("dct", "idct", "dst", "idst"):
    _register_real(_name, "s" in _name, "i" in _name)
