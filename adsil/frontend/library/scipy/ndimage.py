"""The linear filters of `scipy.ndimage`, on floats."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from adsil.frontend.arrays.primitives import peek
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.axes import (
    axes_of,
    axis_of,
    cut,
    floats,
    lying_along,
    other_axes,
    replaced,
    require_option,
    unravel,
)
from adsil.frontend.library.primitives import Array, Number, detach

_PADS: dict[str, Any] = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
}


def _image(input: Array, output: Any) -> Array:
    require_option("output", None if output is None else "an array or a dtype", None)
    image = np.asarray(input)
    require_option("an image of dtype", image.dtype.name, "float64", "float32")
    return image


def _each(option: Any, count: int) -> tuple[Any, ...]:
    """One for each of `count` axes."""
    if option is None or isinstance(option, str) or np.isscalar(option):
        return (option,) * count
    if len(option) != count:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return tuple([option[k] for k in range(count)])


def _padded(image: Array, sizes: Any, origins: Any, mode: str, cval: Number) -> Array:
    """With room for a window of these sizes round each element."""
    require_option("mode", mode, "constant", *_PADS)
    before = tuple([n // 2 + origin for n, origin in zip(sizes, origins, strict=True)])
    widths = tuple([(k, n - 1 - k) for n, k in zip(sizes, before, strict=True)])
    if mode == "constant" or not image.size:
        return np.pad(floats(image), widths, constant_values=cval)
    return np.pad(floats(image), widths, _PADS[mode])


def _correlation(
    image: Array, weights: Array, mode: str, cval: Number, origins: Any, least: Any = None
) -> Array:
    """Weights of no more than `least` are skipped."""
    if weights.ndim != image.ndim or not weights.size:
        raise RuntimeError("the weights must have an element, and the rank of the input")
    padded, total = _padded(image, weights.shape, origins, mode, cval), np.zeros(image.shape)
    for flat in range(weights.size):
        at = unravel(flat, weights.shape)
        if least is None or abs(peek(weights, *at)) > least:
            window = tuple([slice(k, k + n) for k, n in zip(at, image.shape, strict=True)])
            total += peek(weights, *at) * padded[window]
    return total.astype(image.dtype, copy=False)


def _filter_for(is_reversed: bool) -> tuple[Callable[..., Array], Callable[..., Array]]:
    def prepared(weights: Array, origins: tuple[int, ...]) -> Any:
        if not is_reversed:
            return weights, origins
        pairs = zip(origins, weights.shape, strict=True)
        return np.flip(weights), tuple([n % 2 - 1 - origin for origin, n in pairs])

    def whole(
        input: Array,
        weights: Array,
        output: Any = None,
        mode: str = "reflect",
        cval: Number = 0.0,
        origin: Any = 0,
    ) -> Array:
        weights, origins = prepared(floats(weights), _each(origin, np.ndim(weights)))
        least = sys.float_info.epsilon
        return _correlation(_image(input, output), weights, mode, cval, origins, least)

    def along(
        input: Array,
        weights: Array,
        axis: int = -1,
        output: Any = None,
        mode: str = "reflect",
        cval: Number = 0.0,
        origin: int = 0,
    ) -> Array:
        image = _image(input, output)
        axis = axis_of(image, axis)
        weights = lying_along(floats(weights), axis, image.ndim)
        weights, origins = prepared(weights, replaced((0,) * image.ndim, axis, origin))
        return _correlation(image, weights, mode, cval, origins)

    return whole, along


correlate, correlate1d = _filter_for(False)
replaces(ndimage.correlate)(correlate)
replaces(ndimage.correlate1d)(correlate1d)
for _target, _function in zip(
    (ndimage.convolve, ndimage.convolve1d), _filter_for(True), strict=True
):
    replaces(_target)(_function)


@replaces(ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Array,
    sigma: Number,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Number = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    reach = int(truncate * detach(float(sigma)) + 0.5) if radius is None else radius
    if reach < 0 or order < 0:
        raise ValueError("the radius and the order cannot be negative")
    x, curvature = np.arange(reach, -reach - 1, -1.0), 1.0 / (sigma * sigma)
    bell = np.exp(-0.5 * curvature * x**2)
    weights, lower = bell / np.sum(bell), np.zeros(len(x))
    for k in range(order):  # Hermite's recurrence
        weights, lower = -curvature * (x * weights + k * lower), weights
    return correlate1d(input, weights, axis, output, mode, cval)


@replaces(ndimage.gaussian_filter)
def gaussian_filter(
    input: Array,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Number = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Array:
    image = _image(input, output).copy()
    axes = axes_of(image, axes)
    options = tuple([_each(option, len(axes)) for option in (sigma, order, mode, radius)])
    for axis, width, k, how, reach in tuple(zip(axes, *options, strict=True)):
        if detach(float(width)) > 1e-15:
            image = gaussian_filter1d(
                image, width, axis, k, None, how, cval, truncate, radius=reach
            )
    return image


@replaces(ndimage.uniform_filter1d)
def uniform_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Number = 0.0,
    origin: int = 0,
) -> Array:
    """By a running sum, which as in SciPy carries a NaN to the end of its line."""
    image = _image(input, output)
    axis = axis_of(image, axis)
    if size < 1:
        raise RuntimeError("incorrect filter size")
    sizes, origins = (
        replaced((1,) * image.ndim, axis, size),
        replaced((0,) * image.ndim, axis, origin),
    )
    padded = _padded(image, sizes, origins, mode, cval)
    first = np.sum(cut(padded, axis, None, size), axis, keepdims=True)
    steps = cut(padded, axis, size, None) - cut(padded, axis, None, -size)
    return (np.cumsum(np.concatenate((first, steps), axis), axis) / size).astype(image.dtype)


@replaces(ndimage.uniform_filter)
def uniform_filter(
    input: Array,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Number = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    image = _image(input, output).copy()
    axes = axes_of(image, axes)
    options = tuple([_each(option, len(axes)) for option in (size, mode, origin)])
    for axis, width, how, shift in tuple(zip(axes, *options, strict=True)):
        if width > 1:
            image = uniform_filter1d(image, int(width), axis, None, how, cval, shift)
    return image


@replaces(ndimage.laplace)
def laplace(input: Array, output: Any = None, mode: Any = "reflect", cval: Number = 0.0) -> Array:
    image = _image(input, output)
    modes = tuple(enumerate(_each(mode, image.ndim)))
    return sum([correlate1d(image, (1, -2, 1), axis, None, how, cval) for axis, how in modes])


@replaces(ndimage.sobel)
def sobel(
    input: Array, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Number = 0.0
) -> Array:
    image = _image(input, output)
    axis, modes = axis_of(image, axis), _each(mode, image.ndim)
    image = correlate1d(image, (-1, 0, 1), axis, None, modes[axis], cval)
    for other in other_axes((axis,), image.ndim):
        image = correlate1d(image, (1, 2, 1), other, None, modes[other], cval)
    return image
