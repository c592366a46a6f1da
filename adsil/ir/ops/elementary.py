"""The functions of C's math library. Outside its domain each gives NaN or infinity, as in C."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from adsil.ir.ops.table import Op, alike, fixed
from adsil.ir.types import F64, FLOATS, I64

_process = ctypes.CDLL(None)  # has the C math library, which Python itself links


def _from_c(name: str, *argument_types: type) -> Callable[..., float]:
    return ctypes.CFUNCTYPE(argument_types[0], *argument_types)((name, _process))


@cache
def single_precision(op: Op, count: int) -> Callable[..., float]:
    """What `evaluate` is to doubles."""
    return _from_c(f"{op.c_name}f", *[ctypes.c_float] * count)


def _function(name: str, count: int = 1, c_name: str = "", cost: int = 40, **traits: Any) -> Op:
    c_name = c_name or name
    evaluate = _from_c(c_name, *[ctypes.c_double] * count)
    types = (F64,) if "gamma" in name else FLOATS  # their rules call `polygamma`
    return Op(name, alike(count, *types), cost=cost, evaluate=evaluate, c_name=c_name, **traits)


_vectorised = partial(_function, has_vector_form=True)
_stepwise = partial(_function, differentiable=False)  # constant between its steps


# B(2), B(4), ...: the coefficients of polygamma's asymptotic series.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
POLYGAMMA_SERIES_FROM = 20.0


def _polygamma(order: int, x: float) -> float:
    """The derivative of `lgamma` taken `order + 1` times."""
    if not (x > -math.inf and 0 <= order <= 20) or (x <= 0 and x == math.floor(x)):
        return math.nan
    if x > -1.0:
        return _by_series(order, x)
    # By reflection, whose periodic part is the same at the nearest point to 0.
    near, sign = x - math.floor(x + 0.5), -1.0 if order % 2 else 1.0
    mirrored = _by_series(order, 1.0 - x) - _by_series(order, 1.0 - near)
    return _by_series(order, near) + sign * mirrored


def _by_series(order: int, x: float) -> float:
    factorial, total = float(math.factorial(order)), 0.0
    while x < POLYGAMMA_SERIES_FROM:
        total += factorial * _power(x, -order - 1)
        x += 1
    total += factorial / order * _power(x, -order) if order else -math.log(x)
    total += factorial / 2 * _power(x, -order - 1)
    weight = factorial * (order + 1) / 2
    for k, bernoulli in enumerate(BERNOULLI, start=1):
        total += bernoulli * weight * _power(x, -order - 2 * k)
        weight *= (order + 2 * k) * (order + 2 * k + 1) / ((2 * k + 1) * (2 * k + 2))
    return total if order % 2 else -total


TANH_TAIL = 63 / 64  # beyond this, 1 - tanh² has lost more than its last digits


def _tanh_slope(x: float, y: float) -> float:
    if not abs(y) > TANH_TAIL:
        return 1.0 - y * y
    return math.exp(-2.0 * abs(x)) * ((1.0 + abs(y)) * (1.0 + abs(y)))


_power = _from_c("pow", ctypes.c_double, ctypes.c_double)

pow_ = _vectorised("pow", 2)
sqrt = _function("sqrt", cost=15)
cbrt = _vectorised("cbrt")
hypot = _vectorised("hypot", 2, is_commutative=True)
exp = _vectorised("exp")
exp2 = _vectorised("exp2")
expm1 = _vectorised("expm1")
log = _vectorised("log")
log2 = _vectorised("log2")
log10 = _vectorised("log10")
log1p = _vectorised("log1p")
sin = _vectorised("sin")
cos = _vectorised("cos")
tan = _vectorised("tan")
asin = _vectorised("asin")
acos = _vectorised("acos")
atan = _vectorised("atan")
atan2 = _vectorised("atan2", 2)
sinh = _vectorised("sinh")
cosh = _vectorised("cosh")
tanh = _vectorised("tanh")
tanh_slope = Op("tanh_slope", alike(2, *FLOATS), evaluate=_tanh_slope, cost=4)  # of x and tanh(x)
asinh = _vectorised("asinh")
acosh = _vectorised("acosh")
atanh = _vectorised("atanh")
erf = _vectorised("erf")
erfc = _vectorised("erfc")
gamma = _function("gamma", c_name="tgamma")
lgamma = _function("lgamma")
polygamma = Op("polygamma", fixed((I64, F64), F64), evaluate=_polygamma, cost=200)
floor = _stepwise("floor", cost=1)
ceil = _stepwise("ceil", cost=1)
trunc = _stepwise("trunc", cost=1)
round_ = _stepwise("round", c_name="rint", cost=1)  # halves go to the even neighbour
copysign = _function("copysign", 2, cost=1)
fmod = _function("fmod", 2)
remainder = _function("remainder", 2)
nextafter = _function("nextafter", 2)
logb = _stepwise("logb")
