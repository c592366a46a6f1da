"""Angles, and `np.emath`, whose results are complex where no real ones would do."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adsil.frontend.arrays.primitives import known
from adsil.frontend.core.registry import replaces
from adsil.frontend.library.primitives import Array


@replaces(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    z = np.asarray(z)
    radians = np.arctan2(z.imag if np.iscomplexobj(z) else 0, z.real)
    return radians * (180 / math.pi) if known(deg) else radians


@replaces(np.sort_complex)
def sort_complex(a: Array) -> Array:
    return np.sort(a).astype(np.asarray(a).dtype if np.iscomplexobj(a) else complex)


def _in_domain(x: Array, is_outside: Any) -> Array:
    x = np.asarray(x)
    if np.iscomplexobj(x) or not np.any(is_outside(x)):
        return x
    return x.astype(np.result_type(x, np.complex64))


def _is_negative(x: Array) -> Array:
    return x < 0


def _is_beyond_one(x: Array) -> Array:
    return (x > 1) | (x < -1)


def _register(name: str, ufunc: np.ufunc, is_outside: Any) -> None:
    @replaces(getattr(np.emath, name))
    def extended(x: Array) -> Array:
        return ufunc(_in_domain(x, is_outside))


for _name in ("sqrt", "log", "log2", "log10"):
    _register(_name, getattr(np, _name), _is_negative)
for _name in ("arcsin", "arccos", "arctanh"):
    _register(_name, getattr(np, _name), _is_beyond_one)


@replaces(np.emath.power)
def power(x: Array, p: Array) -> Array:
    p = np.asarray(p)
    return np.power(_in_domain(x, _is_negative), p * 1.0 if np.any(p.real < 0) else p)


@replaces(np.emath.logn)
def logn(n: Array, x: Array) -> Array:
    return np.emath.log(x) / np.emath.log(n)
