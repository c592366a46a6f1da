"""Putting complex values together, and taking them apart."""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.values import PyValue
from adsil.frontend.library.primitives import Array, at_compile_time


def pair(real: Array, imag: Array) -> Array:
    """The complex value with these parts, which are alike. An array takes over their memory."""
    whole = np.array(real, np.result_type(real, 1j))
    whole.imag = imag
    return whole[()]


@intrinsic(pair)
def _pair(ctx: Context, real: PyValue, imag: PyValue) -> Complex:
    return Complex(real, imag)


def as_numbers(x: Any) -> Array:
    """A scalar or an array as it is, and anything else as an array."""
    return x if np.isscalar(x) or isinstance(x, np.ndarray) else np.asarray(x)


def complexes(a: Array) -> Array:
    return np.asarray(a, dtype=complex)


@at_compile_time
def part_dtype(dtype: Any) -> Any:
    """The dtype of a complex one's parts. For any other, None."""
    return np.finfo(dtype).dtype if np.dtype(dtype).kind == "c" else None


def real_part(x: Any) -> Any:
    """Of a number, an array or nested sequences."""
    if isinstance(x, (list, tuple)):
        return [real_part(item) for item in x]
    return as_numbers(x).real


def imaginary_part(x: Any) -> Any:
    """Likewise. That of a real value is zeros that promote as the value does."""
    if isinstance(x, (list, tuple)):
        return [imaginary_part(item) for item in x]
    return as_numbers(x).imag
