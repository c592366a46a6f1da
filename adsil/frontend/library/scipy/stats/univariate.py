"""The public methods of distributions of one variable, frozen or not, around their formulas."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from adsil.frontend.core.registry import STANDS_FOR, compiled_first, replaces
from adsil.frontend.library.axes import floats
from adsil.frontend.library.primitives import Array, at_compile_time, detached, python_call
from adsil.frontend.library.scipy.stats.formulas import compiled, evaluated
from adsil.frontend.library.stand_ins import adopts, left_to_python

Continuous, Discrete = stats.rv_continuous, stats.rv_discrete


def _method(name: str, *classes: type) -> Callable[[Any], Any]:
    targets = [getattr(cls, name) for cls in classes]
    compiled_first(*targets)
    return replaces(*targets)


@at_compile_time
def _places(distribution: Any, count: int, keywords: tuple[str, ...]) -> Any:
    """SciPy's own reading of the arguments: each one's position or keyword, or else a default."""
    named = {name: (name,) for name in keywords}
    return distribution._parse_args(*[(k,) for k in range(count)], **named)


class _Parameters:
    def __init__(self, distribution: Any, args: tuple[Array, ...], kwds: dict[str, Array]) -> None:
        def given(place: Any) -> Array:
            if not isinstance(place, tuple):
                return place
            value = kwds[place[0]] if isinstance(place[0], str) else args[place[0]]
            return np.float64(value) if isinstance(value, float) else np.asarray(value)[()]

        shapes, loc, scale = _places(distribution, len(args), tuple(kwds))
        self.shapes = tuple([given(place) for place in shapes])
        self.loc, self.scale = given(loc), given(scale)
        fixed = [detached(shape) for shape in self.shapes]
        self.are_valid = np.logical_and(distribution._argcheck(*fixed), detached(self.scale) > 0.0)
        self.low, self.high = distribution._get_support(*self.shapes)

    def standard(self, x: Array) -> Array:
        return floats((np.asarray(x) - np.asarray(self.loc)) / np.asarray(self.scale))

    def checked(self, result: Array, x: Array = 0.0) -> Array:
        return np.where(self.are_valid & ~np.isnan(x), result, math.nan)[()]

    def placed(self, z: Array) -> Array:
        return np.where(np.isinf(z), detached(z), z * self.scale + self.loc)


def _supported(distribution: Any, z: Array, shapes: Any, density: Array, outside: float) -> Array:
    """A density jumps at the end of its support, so it has the slope of the side that it is on."""
    fixed = [detached(shape) for shape in shapes]
    inside = np.where(np.isinf(z), detached(density), density)
    return np.where(distribution._support_mask(detached(z), *fixed), inside, outside)


@_method("pdf", Continuous)
def pdf(self: Any, x: Array, *args: Array, **kwds: Array) -> Array:
    p = _Parameters(self, args, kwds)
    z = p.standard(x)
    density = evaluated(self, "_pdf", z, *p.shapes) / p.scale
    return p.checked(_supported(self, z, p.shapes, density, 0.0), z)


@_method("logpdf", Continuous)
def logpdf(self: Any, x: Array, *args: Array, **kwds: Array) -> Array:
    p = _Parameters(self, args, kwds)
    z = p.standard(x)
    density = evaluated(self, "_logpdf", z, *p.shapes) - np.log(p.scale)
    return p.checked(_supported(self, z, p.shapes, density, -math.inf), z)


def _mass(formula: str, outside: float) -> Callable[..., Array]:
    def mass(self: Any, k: Array, *args: Array, **kwds: Array) -> Array:
        p = _Parameters(self, args, kwds)
        z = p.standard(k)
        at = detached(z)
        is_inside = (at >= p.low) & (at <= p.high) & (np.floor(at) == at)
        return p.checked(np.where(is_inside, evaluated(self, formula, at, *p.shapes), outside), z)

    return mass


def _cumulative(formula: str, below: float, above: float) -> tuple[Any, Any]:
    def continuous(self: Any, x: Array, *args: Array, **kwds: Array) -> Array:
        p = _Parameters(self, args, kwds)
        z = p.standard(x)
        inside = evaluated(self, formula, z, *p.shapes)
        return p.checked(np.where(z <= p.low, below, np.where(z >= p.high, above, inside)), z)

    def discrete(self: Any, k: Array, *args: Array, **kwds: Array) -> Array:
        p = _Parameters(self, args, kwds)
        z = detached(p.standard(k))
        inside = evaluated(self, formula, np.where(np.isfinite(z), z, 0.0), *p.shapes)
        return p.checked(np.where(z < p.low, below, np.where(z >= p.high, above, inside)), z)

    return continuous, discrete


def _quantile(formula: str, is_rising: bool) -> Callable[..., Array]:
    def quantile(self: Any, q: Array, *args: Array, **kwds: Array) -> Array:
        p, q = _Parameters(self, args, kwds), floats(q)
        first, last = (p.low, p.high) if is_rising else (p.high, p.low)
        at = detached(q)
        inside = np.where((at > 0.0) & (at < 1.0), evaluated(self, formula, q, *p.shapes), math.nan)
        return p.checked(p.placed(np.where(at == 0.0, first, np.where(at == 1.0, last, inside))))

    return quantile


_method("pmf", Discrete)(_mass("_pmf", 0.0))
_method("logpmf", Discrete)(_mass("_logpmf", -math.inf))
_method("ppf", Continuous)(_quantile("_ppf", True))
_method("isf", Continuous)(_quantile("_isf", False))
_ENDS = {"cdf": (0.0, 1.0), "sf": (1.0, 0.0), "logcdf": (-math.inf, 0.0), "logsf": (0.0, -math.inf)}
for _name, _ends in _ENDS.items():
    for _cls, _form in zip((Continuous, Discrete), _cumulative(f"_{_name}", *_ends), strict=True):
        _method(_name, _cls)(_form)


def _moments(distribution: Any, p: _Parameters) -> tuple[Array, Array]:
    """The standard distribution's mean and variance."""
    options = {"moments": "mv"} if distribution._stats_has_moments else {}
    mean, variance, _, _ = compiled(distribution, "_stats", *p.shapes, **options)
    if mean is None:
        mean = compiled(distribution, "_munp", 1, *p.shapes)
    if variance is None:
        variance = compiled(distribution, "_munp", 2, *p.shapes) - mean**2
    return mean, variance


@_method("mean", Continuous)
def mean(self: Any, *args: Array, **kwds: Array) -> Array:
    p = _Parameters(self, args, kwds)
    return p.checked(_moments(self, p)[0] * p.scale + p.loc)


@_method("var", Continuous)
def var(self: Any, *args: Array, **kwds: Array) -> Array:
    p = _Parameters(self, args, kwds)
    return p.checked(_moments(self, p)[1] * p.scale**2 + np.zeros(np.shape(p.loc)))


@_method("std", Continuous)
def std(self: Any, *args: Array, **kwds: Array) -> Array:
    return np.sqrt(self.var(*args, **kwds))


@_method("median", Continuous)
def median(self: Any, *args: Array, **kwds: Array) -> Array:
    return self.ppf(0.5, *args, **kwds)


@_method("entropy", Continuous)
def entropy(self: Any, *args: Array, **kwds: Array) -> Array:
    p = _Parameters(self, args, kwds)
    standard = compiled(self, "_entropy", *p.shapes)
    return p.checked(standard + np.log(p.scale) + np.zeros(np.shape(p.loc)))


@_method("interval", Continuous)
def interval(self: Any, confidence: Array, *args: Array, **kwds: Array) -> tuple[Array, Array]:
    share = floats(confidence)
    if np.any((detached(share) > 1.0) | (detached(share) < 0.0)):
        raise ValueError("alpha must be between 0 and 1 inclusive")
    return self.ppf((1 - share) / 2, *args, **kwds), self.ppf((1 + share) / 2, *args, **kwds)


@left_to_python("rvs stats moment expect support")
class Frozen:
    def __init__(self, dist: Any, args: tuple[Array, ...], kwds: dict[str, Array]) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def __adsil_original__(self) -> Any:
        return python_call(type(self.dist).__call__, self.dist, *self.args, **self.kwds)


def _with_parameters(name: str) -> Callable[..., Array]:
    def method(self: Frozen, *args: Array, **kwds: Array) -> Array:
        given = (*args, *kwds.values())  # there is one at most
        return getattr(self.dist, name)(*given, *self.args, **self.kwds)

    return method


_OF_FROZEN = "pdf logpdf pmf logpmf ppf isf mean var std median entropy interval"
for _name in (*_OF_FROZEN.split(), *_ENDS):
    setattr(Frozen, _name, _with_parameters(_name))
_FROZEN = type(stats.norm()), type(stats.poisson(1.0))
replaces(_FROZEN[0].__base__)(Frozen)


def frozen_like(real: type) -> Any:
    """A kind of `Frozen` that the program sees as this class of SciPy's."""
    kind = type(real.__name__, (Frozen,), {"__module__": __name__})
    STANDS_FOR[kind] = real
    return kind


_Continuous, _Discrete = map(frozen_like, _FROZEN)


def _frozen(dist: Any, args: tuple[Array, ...], kwds: dict[str, Array]) -> Any:
    return (_Discrete if isinstance(dist, stats.rv_discrete) else _Continuous)(dist, args, kwds)


@adopts(Frozen, *_FROZEN)
def _adopt(frozen: Any) -> Any:
    return _frozen(frozen.dist, frozen.args, frozen.kwds)


@_method("__call__", Continuous)
@_method("freeze", Continuous)
def freeze(self: Any, *args: Array, **kwds: Array) -> Any:
    _places(self, len(args), tuple(kwds))
    return _frozen(self, args, kwds)
