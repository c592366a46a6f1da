"""The filters and convolutions of `scipy.signal`. To design a filter is left to SciPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from adsil.frontend.arrays.primitives import known, peek, poke, require_equal, tabulate
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import (
    axis_of,
    conjugated,
    floats,
    require_option,
    require_rank,
    unravel,
)
from adsil.frontend.library.nonfinite import as_original
from adsil.frontend.library.primitives import Array, Number, detach, detached, python_call


def _numbers(a: Array) -> Array:
    return np.asarray(a, complex if np.iscomplexobj(a) else float)


def _normalised(b: Array, a: Array) -> tuple[Array, Array]:
    """Of one length, and with 1 as the first of `a`."""
    b, a = np.atleast_1d(_numbers(b)), np.atleast_1d(_numbers(a))
    require_rank(b, 1, 1, "object of too large depth for the numerator")
    require_rank(a, 1, 1, "object of too large depth for the denominator")
    if detach(abs(a[0])) == 0.0:
        raise ValueError("the first coefficient of the denominator cannot be 0")
    size = max(len(a), len(b))
    return np.pad(b, (0, size - len(b))) / a[0], np.pad(a, (0, size - len(a))) / a[0]


@replaces(signal.lfilter)
def lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    """In the transposed direct form II, whose delays are SciPy's `zi`."""
    has_feedback = np.size(a) > 1  # without which a NaN passes
    (b, a), axis = _normalised(b, a), axis_of(np.asarray(x), axis)
    x, order = np.moveaxis(_numbers(x), axis, -1), len(b) - 1
    dtype = np.result_type(b, a, x, 0.0 if zi is None else np.asarray(zi))
    y, delays = np.empty(x.shape, dtype), np.zeros((*x.shape[:-1], order + 1), dtype)
    if zi is not None:
        require_equal(np.ndim(zi), x.ndim, "zi has {} dimensions, and x has {}")
        require_equal(np.shape(zi)[axis], order, "zi has {} delays, and the filter {}")
        delays[..., :order] = np.moveaxis(_numbers(zi), axis, -1)
    for flat in range(math.prod(x.shape[:-1])):
        row = unravel(flat, x.shape[:-1])
        for n in range(x.shape[-1]):
            sample = peek(x, *row, n)
            output = peek(delays, *row, 0) + peek(b, 0) * sample
            echo = output if has_feedback else dtype.type(0)
            for k in range(1, order + 1):
                later = peek(delays, *row, k) + sample * peek(b, k) - echo * peek(a, k)
                poke(delays, (*row, k - 1), later)
            poke(y, (*row, n), output)
    y = np.moveaxis(y, -1, axis)
    return y if zi is None else (y, np.moveaxis(delays[..., :order], -1, axis))


@replaces(signal.lfilter_zi)
def lfilter_zi(b: Array, a: Array) -> Array:
    b, a = _normalised(b, a)
    return np.cumsum((b - np.sum(b) / np.sum(a) * a)[:0:-1])[::-1].copy()


def _in_precision(y: Array, *operands: Array) -> Array:
    """Single, if all of the operands are."""
    dtype = np.result_type(*[np.asarray(a) for a in operands if a is not None])
    return y.astype(dtype) if dtype == np.float32 else y


def _sections(sos: Array) -> Array:
    sos = np.atleast_2d(floats(sos))
    if sos.ndim != 2 or sos.shape[1] != 6 or np.any(detached(sos[:, 3]) != 1.0):
        raise ValueError("sos must have the shape (n_sections, 6), with ones in sos[:, 3]")
    return sos


@replaces(signal.sosfilt)
def sosfilt(sos: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    given, sos, y = (sos, x, zi), _sections(sos), floats(x).copy()
    delays = None if zi is None else floats(zi).copy()
    for k in range(len(sos)):
        if delays is None:
            y[...] = lfilter(sos[k, :3], sos[k, 3:], y, axis)
        else:
            y[...], delays[k] = lfilter(sos[k, :3], sos[k, 3:], y, axis, delays[k])
    y = _in_precision(y, *given)
    return y if delays is None else (y, _in_precision(delays, *given))


@replaces(signal.sosfilt_zi)
def sosfilt_zi(sos: Array) -> Array:
    given, sos = sos, _sections(sos)
    zi, gain = np.empty((len(sos), 2)), np.float64(1.0)
    for k in range(len(sos)):
        zi[k] = gain * lfilter_zi(sos[k, :3], sos[k, 3:])
        gain *= np.sum(sos[k, :3]) / np.sum(sos[k, 3:])
    return _in_precision(zi, given)


def _both_ways(run: Any, x: Array, axis: int, padtype: Any, edge: Any) -> Array:
    """`run` filters along the last axis, from the steady state for its first sample."""
    require_option("padtype", padtype, "odd", "even", "constant", None)
    axis, edge = axis_of(np.asarray(x), axis), 0 if padtype is None else edge
    x = np.moveaxis(x, axis, -1)  # in its own dtype, in which SciPy's padding may wrap
    n = x.shape[-1]
    if n <= edge:
        raise ValueError("The length of the input vector x must be greater than padlen.")

    def beyond(end: Array, mirrored: Array) -> Array:
        if padtype == "odd":
            return 2 * end - mirrored
        return mirrored if padtype == "even" else np.broadcast_to(end, mirrored.shape)

    before = beyond(x[..., :1], x[..., 1 : edge + 1][..., ::-1])
    after = beyond(x[..., -1:], x[..., ::-1][..., 1 : edge + 1])
    y = run(run(np.concatenate((before, x, after), axis=-1))[..., ::-1])[..., ::-1]
    return np.moveaxis(y[..., edge : edge + n], -1, axis)


@replaces(signal.filtfilt)
def filtfilt(
    b: Array, a: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None
) -> Array:
    zi = lfilter_zi(b, a)
    edge = 3 * (len(zi) + 1) if padlen is None else padlen
    return _both_ways(lambda u: lfilter(b, a, u, -1, zi * u[..., :1])[0], x, axis, padtype, edge)


@replaces(signal.sosfiltfilt)
def sosfiltfilt(
    sos: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None
) -> Array:
    given, sos = (sos, x), _sections(sos)
    zi = sosfilt_zi(sos).reshape((len(sos), *(1,) * (np.ndim(x) - 1), 2))
    unused = min([np.count_nonzero(detached(sos[:, k]) == 0.0) for k in (2, 5)])
    edge = 3 * (2 * len(sos) + 1 - unused) if padlen is None else padlen
    y = _both_ways(lambda u: sosfilt(sos, u, -1, zi * u[..., :1])[0], x, axis, padtype, edge)
    return _in_precision(y, *given)


_PADDING: dict[str, Any] = {"mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


@replaces(signal.savgol_filter)
def savgol_filter(
    x: Array,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Number = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Number = 0.0,
) -> Array:
    """What SciPy makes of one window's unit vectors gives the taps, and the fits at both ends."""
    require_option("mode", mode, "interp", "constant", *_PADDING)
    require_option("a window's length modulo 2", window_length % 2, 1)
    axis, size, half = axis_of(floats(x), axis), known(window_length), known(window_length) // 2
    x = np.moveaxis(floats(x), axis, -1)
    widths = ((0, 0),) * (x.ndim - 1) + ((half, half),)
    if mode == "constant":
        x = np.pad(x, widths, constant_values=cval)
    elif mode != "interp":
        x = np.pad(x, widths, _PADDING[mode])
    if size > x.shape[-1]:
        raise ValueError("window_length must be less than or equal to the size of x.")
    fits = python_call(signal.savgol_filter, np.eye(size), size, polyorder, deriv) / delta**deriv
    middle = sliding_window_view(x, size, axis=-1) @ fits[:, half]
    if mode != "interp":
        return np.moveaxis(middle, -1, axis)
    if not (np.isfinite(x[..., :size]).all() and np.isfinite(x[..., -size:]).all()):
        raise ValueError("array must not contain infs or NaNs")
    parts = x[..., :size] @ fits[:, :half], middle, x[..., -size:] @ fits[:, half + 1 :]
    return np.moveaxis(np.concatenate(parts, axis=-1), -1, axis)


def _convolution(a: Array, b: Array, mode: str) -> Array:
    require_option("mode", mode, "full", "same", "valid")
    require_equal(a.ndim, b.ndim, "the arrays have {} and {} dimensions")
    pairs = tuple(zip(a.shape, b.shape, strict=True))
    if mode == "valid" and not (all(n >= m for n, m in pairs) or all(n <= m for n, m in pairs)):
        raise ValueError("For 'valid' mode, one must be at least as large as the other")
    sizes = {
        "full": tuple([n + m - 1 for n, m in pairs]),
        "same": a.shape,
        "valid": tuple([abs(n - m) + 1 for n, m in pairs]),
    }[mode]
    starts = tuple([(n + m - 1 - size) // 2 for (n, m), size in zip(pairs, sizes, strict=True)])
    if a.ndim == 1:
        return np.convolve(a, b)[starts[0] : starts[0] + sizes[0]]

    def entry(*index: int) -> Number:
        total = np.result_type(a, b).type(0)
        for flat in range(b.size):
            tap = unravel(flat, b.shape)
            at = tuple([i + start - j for i, start, j in zip(index, starts, tap, strict=True)])
            if all(0 <= i < n for i, n in zip(at, a.shape, strict=True)):
                total += peek(a, *at) * peek(b, *tap)
        return total

    return tabulate(sizes, entry)


@replaces(signal.convolve)
def convolve(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    a, b = np.asarray(in1), np.asarray(in2)
    return as_original(_convolution(a, b, mode), signal.convolve, a, b, mode, method)


def _register_by_fft(original: Any) -> None:
    @replaces(original)
    def by_fft(in1: Array, in2: Array, mode: str = "full") -> Array:
        a, b = np.asarray(in1) * 1.0, np.asarray(in2)
        if a.size == 0 or b.size == 0:
            is_like = a.ndim == b.ndim == 1 and np.result_type(a, b) == np.float64
            limit(is_like, "cannot compile this convolution of nothing", "test the sizes first")
            return np.zeros((0,) * a.ndim, np.result_type(a, b))
        return as_original(_convolution(a, b, mode), original, a, b, mode)


_register_by_fft(signal.fftconvolve)
_register_by_fft(signal.oaconvolve)


_BOUNDARIES: dict[str, Any] = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _planar(a: Array, b: Array, mode: str, boundary: str, lag: int) -> Array:
    """`lag` moves the centre of a kernel of even size."""
    require_option("mode", mode, "full", "same", "valid")
    require_option("boundary", boundary, *_BOUNDARIES)
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("the inputs must both be 2-D arrays")
    if mode != "valid":
        starts = [m - 1 if mode == "full" else (m - lag) // 2 for m in b.shape]
        ends = [m - 1 if mode == "full" else (m + lag - 1) // 2 for m in b.shape]
        a = np.pad(a, ((starts[0], ends[0]), (starts[1], ends[1])), _BOUNDARIES[boundary])
    return _convolution(a, b, "valid")


@replaces(signal.convolve2d)
def convolve2d(in1: Array, in2: Array, mode: str = "full", boundary: str = "fill") -> Array:
    return _planar(np.asarray(in1), np.asarray(in2), mode, boundary, 0)


@replaces(signal.correlate2d)
def correlate2d(in1: Array, in2: Array, mode: str = "full", boundary: str = "fill") -> Array:
    return _planar(np.asarray(in1), conjugated(np.flip(in2)), mode, boundary, 1)


@replaces(signal.correlate)
def correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    a, b = np.asarray(in1), np.asarray(in2)
    found = _convolution(a, np.conj(np.flip(b)), mode)
    return as_original(found, signal.correlate, a, b, mode, method)


@replaces(signal.freqz)
def freqz(
    b: Array, a: Array = 1, worN: Any = 512, whole: bool = False, *, fs: Number = math.tau
) -> tuple[Array, Array]:
    given = np.asarray(b), np.asarray(a), worN, whole
    b, a = _normalised(b, a)
    is_count = isinstance(worN, (int, np.integer))
    span = fs if known(whole) else fs / 2
    w = np.linspace(0.0, span, worN, endpoint=False) if is_count else np.array(worN, float, ndmin=1)
    delays = np.exp(-1j * (math.tau / fs) * w[..., None] * np.arange(len(b)))
    response = np.sum(delays * b, axis=-1) / np.sum(delays * a, axis=-1)
    return w, as_original(response, signal.freqz, *given, fs=fs, part=1)
