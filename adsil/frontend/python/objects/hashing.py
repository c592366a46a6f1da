"""CPython's hashes of keys, written in the subset. They decide the order of a set."""

from __future__ import annotations

import enum
import math
from typing import Any

import numpy as np

from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.registry import per_option
from adsil.frontend.core.values import Numeric, PyValue, python_type, scalar_of
from adsil.ir import ops

_BITS = 61
_MODULUS = 2**_BITS - 1
_INFINITY = 314159
# xxHash's first, second and fifth primes, as signed words.
_PRIME_1 = 11400714785074694791 - 2**64
_PRIME_2 = 14029467366897019727 - 2**64
_PRIME_5 = 2870177450012600261


def hash_of(key: Any) -> int:
    """`hash(key)`, which is never -1. An object that is hashed by its address has 0."""
    code: int
    if isinstance(key, tuple):
        return _of_tuple(key)
    if isinstance(key, (int, np.integer, np.bool_)):
        whole = int(key)
        code = whole % (-_MODULUS if whole < 0 else _MODULUS)
    elif isinstance(key, (float, np.floating)):
        code = _of_float(float(key))
    elif isinstance(key, (list, dict, set, np.ndarray)):
        raise TypeError(f"unhashable type: '{type(key).__name__}'")
    else:
        code = (
            _of_constant(key)
            if key is None or isinstance(key, (str, bytes, enum.Enum))
            else _of_object(key)
        )
    return code - (code == -1)


@per_option
def _of_constant(ctx: Context, key: PyValue) -> int:
    return hash(ctx.constant(key, "a key"))


@per_option
def _of_object(ctx: Context, key: PyValue) -> PyValue:
    cls = python_type(key)
    if cls.__hash__ is None:
        throw(ctx, TypeError, f"unhashable type: '{cls.__name__}'")
    method = ctx.method(key, "__hash__")
    return 0 if method is None else ctx.call(method)


def _of_float(number: float) -> int:
    if not math.isfinite(number):
        return _INFINITY * ((number > 0) - (number < 0))
    fraction, exponent = math.frexp(abs(number))
    digits, turn = int(fraction * 2.0**53), (exponent - 53) % _BITS
    top = digits >> (_BITS - turn)
    code = (digits - (top << (_BITS - turn)) << turn) | top
    return -code if number < 0 else code


@per_option
def _multiply_add(ctx: Context, a: Numeric, b: Numeric, c: Numeric) -> Numeric:
    """`a * b + c`, in 64 bits that wrap."""
    product = ctx.builder.op(ops.wrapping_mul, ctx.ir(a), ctx.ir(b))
    return scalar_of(ctx.builder.op(ops.wrapping_add, product, ctx.ir(c)))


def _of_tuple(parts: tuple[Any, ...]) -> int:
    code: int = _PRIME_5
    for part in parts:
        code = _multiply_add(hash_of(part), _PRIME_2, code)
        code = _multiply_add(_multiply_add(code, 2**31, (code >> 33) & (2**31 - 1)), _PRIME_1, 0)
    code = _multiply_add(code, 1, len(parts) ^ (_PRIME_5 ^ 3527539))
    return 1546275796 if code == -1 else code
