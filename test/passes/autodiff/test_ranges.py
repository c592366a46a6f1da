"""Each rule and library function against mpmath, from 1e-300 to 1e300 and at zeros and infinities.

All the functions are branches of one program, so each way of differentiating compiles once. Some
ways run only with ADSIL_TEST_ALL=1.
"""

import itertools
import math
import os
from functools import cache

import numpy as np
import pytest
import scipy.linalg
from scipy import special, stats
from support import exact
from support.exact import exp, log, mp

import adsil

POWERS = (1e-300, 1e-200, 1e-150, 1e-100, 1e-20, 1e-8, 1e8, 1e20, 1e100, 1e150, 1e200, 1e300)
MIDDLE = (
    2e-4,
    0.01,
    0.4,
    0.6,
    1 - 1e-6,
    1 + 1e-6,
    2.3,
    2.6,
    8.5,
    14.5,
    20.5,
    28.5,
    40.5,
    300.5,
    700.5,
)
SIZES = (*POWERS, *MIDDLE, 1e7 + 0.25)
FEWER = (1e-300, 1e-120, 1e-9, 0.7, 3.0, 1e9, 1e120, 1e300)
EXPONENTS = (-400.5, -3.0, -1.0, -0.5, 1e-9, 0.5, 1.0, 2.0, 2.5, 30.0)


def signed(sizes):
    return [sign * size for size in sizes for sign in (1, -1)]


def size(x):
    return x if x.value > 0 else -x


def odd(formula):
    return lambda x: formula(x) if x.value > 0 else -formula(-x)


def hypot(x, y):
    return (x * x + y * y) ** 0.5


def atan2(x, y):
    return exact.atan(x / y) + (0 if y.value > 0 else mp.pi * mp.sign(x.value))


def logaddexp(x, y):
    high, low = (x, y) if x.value > y.value else (y, x)
    return high + log(1 + exp(low - high))


def ndtr(x):
    return exact.erfc(-x / mp.sqrt(2)) / 2


def log_ndtr(x):
    if x.value < -2:
        return log(exact.erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2
    return log(1 - ndtr(-x))


def gamma(x):
    return exp(exact.lgamma(x)) * (-1 if x.value < 0 and mp.floor(x.value) % 2 else 1)


def betaln(x, y):
    return exact.lgamma(x) + exact.lgamma(y) - exact.lgamma(x + y)


def power(k):
    return lambda x: x**k, lambda x: x**k


def pair(x, y):
    return np.array([x, y])


# For each name: what adsil compiles, and the formula.
UNARY = {
    "sqrt": (np.sqrt, lambda x: x**0.5),
    "cbrt": (np.cbrt, odd(lambda x: x ** (mp.mpf(1) / 3))),
    "reciprocal": (np.reciprocal, lambda x: 1 / x),
    **{f"x ** {k}": power(k) for k in (-3, -1.5, -0.25, 0.5, 1.5, 3)},
    "x ** x": (lambda x: x**x, lambda x: x**x),
    "exp": (np.exp, exp),
    "exp2": (np.exp2, lambda x: exp(x * mp.ln2)),
    "expm1": (np.expm1, lambda x: exp(x) - 1),
    "log": (np.log, log),
    "log2": (np.log2, lambda x: log(x) / mp.ln2),
    "log10": (np.log10, lambda x: log(x) / mp.ln10),
    "log1p": (np.log1p, lambda x: log(1 + x)),
    "sin": (np.sin, exact.sin),
    "cos": (np.cos, exact.cos),
    "tan": (np.tan, lambda x: exact.sin(x) / exact.cos(x)),
    "asin": (np.arcsin, exact.asin),
    "acos": (np.arccos, lambda x: mp.pi / 2 - exact.asin(x)),
    "atan": (np.arctan, exact.atan),
    "sinh": (np.sinh, lambda x: (exp(x) - exp(-x)) / 2),
    "cosh": (np.cosh, lambda x: (exp(x) + exp(-x)) / 2),
    "tanh": (np.tanh, odd(lambda x: 1 - 2 / (exp(2 * x) + 1))),
    "asinh": (np.arcsinh, odd(lambda x: log(x + (x * x + 1) ** 0.5))),
    "acosh": (np.arccosh, lambda x: log(x + (x * x - 1) ** 0.5)),
    "atanh": (np.arctanh, lambda x: (log(1 + x) - log(1 - x)) / 2),
    "erf": (special.erf, exact.erf),
    "erfc": (special.erfc, exact.erfc),
    "gamma": (special.gamma, gamma),
    "gammaln": (special.gammaln, exact.lgamma),
    "digamma": (special.digamma, exact.digamma),
    "expit": (special.expit, lambda x: exp(-logaddexp(exact.jet(0), -x))),
    "log_expit": (special.log_expit, lambda x: -logaddexp(exact.jet(0), -x)),
    "logit": (special.logit, lambda x: log(x) - log(1 - x)),
    "ndtr": (special.ndtr, ndtr),
    "log_ndtr": (special.log_ndtr, log_ndtr),
    "entr": (special.entr, lambda x: -x * log(x)),
    "norm.pdf": (stats.norm.pdf, lambda x: exp(-x * x / 2) / mp.sqrt(2 * mp.pi)),
    "norm.logsf": (stats.norm.logsf, lambda x: log_ndtr(-x)),
    "sinc": (np.sinc, lambda x: exact.sin(mp.pi * x) / (mp.pi * x)),
}
BINARY = {
    "divide": (np.divide, lambda x, y: x / y),
    "power": (np.power, lambda x, y: x**y),
    "hypot": (np.hypot, hypot),
    "math.hypot": (lambda x, y: math.hypot(x, 0.0, y), hypot),
    "scipy.linalg.norm": (lambda x, y: scipy.linalg.norm(pair(x, y), check_finite=False), hypot),
    "atan2": (np.arctan2, atan2),
    "logaddexp": (np.logaddexp, logaddexp),
    "logaddexp2": (np.logaddexp2, lambda x, y: logaddexp(x * mp.ln2, y * mp.ln2) / mp.ln2),
    "logsumexp": (lambda x, y: special.logsumexp(pair(x, y)), logaddexp),
    "softmax": (lambda x, y: special.softmax(pair(x, y))[0], lambda x, y: exp(x - logaddexp(x, y))),
    "log_softmax": (
        lambda x, y: special.log_softmax(pair(x, y))[0],
        lambda x, y: x - logaddexp(x, y),
    ),
    "xlogy": (special.xlogy, lambda x, y: x * log(y)),
    "xlog1py": (special.xlog1py, lambda x, y: x * log(1 + y)),
    "rel_entr": (special.rel_entr, lambda x, y: x * (log(x) - log(y))),
    "betaln": (special.betaln, betaln),
}
TABLE = UNARY | BINARY
SCORES = [(x, y) for x in (-1e300, -700.0, -50.0, 1.0, 40.0, 1e300) for y in (-2e300, 0.25, 1e3)]
POINTS = {
    "x ** x": [(x,) for x in SIZES if x < 100],
    "sinc": [(x,) for x in signed(SIZES) if abs(x) < 0.9],  # further out, NumPy rounds pi * x
    "power": list(itertools.product(FEWER, EXPONENTS)),
    "betaln": list(itertools.product((1e-3, 2.5, 900.0, 1e9), (0.7, 3.0, 2e3, 1e10, 1e100, 1e300))),
    **dict.fromkeys(("logaddexp", "logaddexp2", "logsumexp", "softmax", "log_softmax"), SCORES),
}
BY_NORM = ("hypot", "math.hypot", "scipy.linalg.norm", "power")
COMPILED = tuple(function for function, _ in TABLE.values())
UNARY_COUNT = len(UNARY)


def value(x, y, row, *_):
    x, y = np.float64(x), np.float64(y)
    for number, function in enumerate(COMPILED):
        if row == number:
            return function(x) if number < UNARY_COUNT else function(x, y)
    return math.nan


def reverse(f):
    """The derivative by operand `i`. A derivative inside it is by operand `j`."""

    def derivative(x, y, row, i, j):
        by_x, by_y = adsil.grad(f, (0, 1))(x, y, row, j, i)
        return by_y if i else by_x

    return derivative


def forward(f):
    def derivative(x, y, row, i, j):
        return adsil.jvp(lambda x, y: f(x, y, row, j, i), (x, y), (1.0 - i, 1.0 * i))[1]

    return derivative


def at_the_limit(number):
    return 0.0 if abs(number) < 1e-70 else math.inf * number if abs(number) > 1e70 else number


@cache
def truths(name):
    """Each point at which the function is real, with its value, gradient and Hessian there."""
    grid = [(x,) for x in signed(SIZES)]
    if name in BINARY:
        grid = [(x, y * (-1) ** n) for x in FEWER for n, y in enumerate(FEWER)]
        grid = [(x, abs(y) * 1.5) for x, y in grid] if "log" in name or "entr" in name else grid
        grid = [(x * 1.25, y) for x, y in grid]
    found = {p: exact.derivatives(TABLE[name][1], p) for p in POINTS.get(name, grid)}
    found = {point: truth for point, truth in found.items() if truth}
    if name in UNARY and name not in (
        "sin",
        "cos",
        "tan",
        "entr",
        "x ** x",
    ):  # 0 log 0 counts as flat
        for near, limit in zip(signed((1e-300, 1e300)), signed((0.0, math.inf)), strict=True):
            if (near,) in found and str(limit) != "-0.0":
                y, (slope,), ((curvature,),) = found[near,]
                found[limit,] = at_the_limit(y), [at_the_limit(slope)], [[at_the_limit(curvature)]]
    return found


def mismatches(compiled, order):
    for row, name in enumerate(TABLE):
        for point, truth in truths(name).items():
            if not math.isfinite(truth[0]) or (order == 2 and not np.isfinite(truth[1]).all()):
                continue
            for index in np.ndindex(*[len(point)] * order):
                wanted = np.asarray(truth[order])[index]
                found = compiled(*(*point, 1.0)[:2], row, *(*index, 0, 0)[:2])
                if math.isfinite(wanted):
                    # An entry far below the largest may be lost to that one's rounding.
                    noise = 1e-14 * np.abs(truth[order]).max() if name in BY_NORM else 0.0
                    is_right = math.isclose(found, wanted, rel_tol=1e-9, abs_tol=1e-305 + noise)
                else:
                    is_right = not math.isfinite(found)
                if not is_right:
                    yield f"{name} at {point}, by {index}: {found} for {wanted}"


MODES = {
    "reverse": (1, reverse(value)),
    "forward": (1, forward(value)),
    "forward over reverse": (2, forward(reverse(value))),
    "reverse over reverse": (2, reverse(reverse(value))),
    "forward over forward": (2, forward(forward(value))),
    "reverse over forward": (2, reverse(forward(value))),
}


USUAL = ("reverse", "forward over reverse")


@pytest.mark.parametrize("mode", MODES if os.environ.get("ADSIL_TEST_ALL") else USUAL)
def test_against_mpmath(mode):
    order, function = MODES[mode]
    assert not "\n".join(mismatches(adsil.jit(function), order))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_values_are_the_librarys():
    compiled = adsil.jit(value)
    for row, name in enumerate(TABLE):
        edges = itertools.product((0.0, -0.0, 1.0, math.inf, -math.inf, math.nan), repeat=2)
        for point in [*truths(name), *edges]:
            arguments = (*(*point, 1.0)[:2], row)
            wanted = pytest.approx(value(*arguments), rel=1e-9, abs=1e-305, nan_ok=True)
            assert compiled(*arguments) == wanted, f"{name} at {point}"


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_a_logarithms_curvature_may_be_out_of_range_where_a_products_is_not(size):
    curvature = adsil.jacfwd(adsil.jacfwd(lambda y, x: x * np.log(y)))
    assert curvature(size, size) == pytest.approx(-1 / size, rel=1e-14, abs=0)
