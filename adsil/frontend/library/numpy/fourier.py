"""`np.fft`. Every transform is built on one routine, which NumPy itself runs."""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known
from adsil.frontend.core.registry import replaces
from adsil.frontend.core.values import Refusal
from adsil.frontend.foreign.routines import host, routine
from adsil.frontend.library.axes import (
    axes_of,
    axis_of,
    cut,
    integer,
    replaced,
    require_option,
)
from adsil.frontend.library.pairs import complexes, pair
from adsil.frontend.library.primitives import Array
from adsil.ir.types import F64, array_type

_MATRIX = array_type(F64, 2)
_ANY, _REAL, _HERMITIAN = range(3)  # what the rows are; the last have their parts exchanged


@host(_MATRIX, _MATRIX)
def _in_numpy(x: Array, y: Array, kind: int) -> tuple[Array, Array]:
    """By NumPy's own transform for the kind, since each spreads an infinity in its own way."""
    n = x.shape[1]
    rows = np.empty(x.shape, complex)
    rows.real, rows.imag = (y, x) if kind == _HERMITIAN else (x, y)
    with np.errstate(all="ignore"):
        if kind == _HERMITIAN:
            return np.zeros(x.shape), np.fft.irfft(rows, n, norm="forward")
        if kind == _REAL:  # the other half is not used
            rows[:, : n // 2 + 1] = np.fft.rfft(x)
        spectra = rows if kind == _REAL else np.fft.fft(rows)
    return spectra.real.copy(), spectra.imag.copy()


@routine("u", "v")
def _of_rows(x: Array, y: Array, kind: int) -> tuple[Array, Array]:
    """Unscaled. With the parts exchanged, going in and coming out, it is its own adjoint."""
    return _in_numpy(x, y, kind)


@_of_rows.tangent
def _tangent(d_x: Array, d_y: Array) -> tuple[Array, ...]:
    return _of_rows(d_x, d_y, _ANY)


@_of_rows.pullback
def _pullback(d_u: Array, d_v: Array) -> tuple[Array, ...]:
    return _of_rows(d_v, d_u, _ANY)[::-1]


def resized(a: Array, n: int, axis: int) -> Array:
    """Cut, or padded with zeros."""
    made = np.zeros(replaced(a.shape, axis, n), a.dtype)
    cut(made, axis, None, a.shape[axis])[...] = cut(a, axis, None, n)
    return made


def points(n: int) -> int:
    if integer(n) < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    return n


def _transform(z: Array, n: Any, axis: int, norm: Any, inverse: bool, kind: int = _ANY) -> Array:
    require_option("norm", norm, None, "backward", "ortho", "forward")
    lanes = np.moveaxis(z if n is None else resized(z, points(n), axis), axis, -1)
    n = points(lanes.shape[-1])
    rows = lanes.reshape(lanes.size // n, n)
    if inverse:
        v, u = _of_rows(rows.imag, rows.real, kind)
    else:
        u, v = _of_rows(rows.real, rows.imag, kind)
    if norm == "ortho" or (norm == "forward") != inverse:
        factor = 1.0 / (np.sqrt(n) if norm == "ortho" else n)
        u, v = u * factor, v * factor
    return np.moveaxis(pair(u, v).reshape(lanes.shape), -1, axis)


def _real_transform(a: Array, n: Any, axis: int, norm: Any) -> Array:
    if np.iscomplexobj(a):
        raise TypeError("a real transform takes no complex numbers")
    whole = _transform(complexes(a), n, axis, norm, False, _REAL)
    return cut(whole, axis, None, whole.shape[axis] // 2 + 1).copy()


def _real_inverse(z: Array, n: Any, axis: int, norm: Any) -> Array:
    n = points(2 * (z.shape[axis] - 1) if n is None else n)
    half = resized(z, n // 2 + 1, axis)
    mirrored = np.flip(cut(half, axis, 1, (n + 1) // 2), axis).conj()
    whole = np.concatenate((half, mirrored), axis)
    return _transform(whole, None, axis, norm, True, _HERMITIAN).real.copy()


def _axis(a: Array, axis: int) -> int:
    return axis_of(np.asarray(a), axis)


@replaces(np.fft.fft)
def fft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return _transform(complexes(a), n, _axis(a, axis), norm, False)


@replaces(np.fft.ifft)
def ifft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return _transform(complexes(a), n, _axis(a, axis), norm, True)


@replaces(np.fft.rfft)
def rfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return _real_transform(a, n, _axis(a, axis), norm)


@replaces(np.fft.irfft)
def irfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return _real_inverse(complexes(a), n, _axis(a, axis), norm)


def _swapped(norm: Any) -> Any:
    return "backward" if norm == "forward" else "forward" if norm in (None, "backward") else norm


@replaces(np.fft.hfft)
def hfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return irfft(np.conj(a), n, axis, _swapped(norm))


@replaces(np.fft.ihfft)
def ihfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return rfft(a, n, axis, _swapped(norm)).conj()


def _steps(a: Array, s: Any, axes: Any) -> tuple[tuple[Any, int], ...]:
    """A size, or None, with each axis to transform."""
    if axes is None:
        axes = range(-known(np.ndim(a) if s is None else len(s)), 0)
    if s is not None and len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    axes = tuple([_axis(a, axis) for axis in axes])
    if s is None:
        return tuple([(None, axis) for axis in axes])
    return tuple([(np.shape(a)[k] if s[i] == -1 else s[i], k) for i, k in enumerate(axes)])


def _in_turn(transform: Any, a: Array, steps: Any, norm: Any) -> Array:
    return _in_turn(transform, transform(a, *steps[-1], norm), steps[:-1], norm) if steps else a


@replaces(np.fft.fftn)
def fftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    return _in_turn(fft, a, _steps(a, s, axes), norm)


@replaces(np.fft.ifftn)
def ifftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    return _in_turn(ifft, a, _steps(a, s, axes), norm)


@replaces(np.fft.rfftn)
def rfftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    steps = _steps(a, s, axes)
    return _in_turn(fft, rfft(a, *steps[-1], norm), steps[:-1], norm)


@replaces(np.fft.irfftn)
def irfftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    steps = _steps(a, s, axes)
    return irfft(_in_turn(ifft, a, steps[:-1], norm), *steps[-1], norm)


def _register_planar(name: str, general: Any) -> None:
    @replaces(getattr(np.fft, name))
    def planar(a: Array, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Array:
        return general(a, s, axes, norm)


for _general in (fftn, ifftn, rfftn, irfftn):
    _register_planar(f"{_general.__name__[:-1]}2", _general)


@replaces(np.fft.fftfreq)
def fftfreq(n: int, d: float = 1.0) -> Array:
    if isinstance(n, np.unsignedinteger):
        raise Refusal("NumPy's arithmetic wraps on an unsigned size", "convert it with int()")
    counts = np.arange(integer(n))
    return np.where(counts < (n + 1) // 2, counts, counts - n) * (1.0 / (n * d))


@replaces(np.fft.rfftfreq)
def rfftfreq(n: int, d: float = 1.0) -> Array:
    return np.arange(integer(n) // 2 + 1) * (1.0 / (n * d))


def _shifted(x: Array, axes: Any, direction: int) -> Array:
    x = np.asarray(x)
    axes = axes_of(x, axes)
    return np.roll(x, tuple([direction * (x.shape[axis] // 2) for axis in axes]), axes)


@replaces(np.fft.fftshift)
def fftshift(x: Array, axes: Any = None) -> Array:
    return _shifted(x, axes, 1)


@replaces(np.fft.ifftshift)
def ifftshift(x: Array, axes: Any = None) -> Array:
    return _shifted(x, axes, -1)
