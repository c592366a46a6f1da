"""Empty arrays, infinities, NaN and mistakes give what they give in NumPy and `math`."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from support.library_cases import MODULES, arguments, assert_same, function_of
from support.sources import define

import adsil

EDGES = Path(__file__).with_name("edges.txt").read_text().splitlines()
NUMBERS = (
    0.0,
    -0.0,
    0.5,
    1.0,
    -1.0,
    -2.5,
    3.0,
    800.0,
    1e308,
    1e-308,
    math.inf,
    -math.inf,
    math.nan,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def outcome(function, *args):
    try:
        return function(*args)
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("row", EDGES)
def test_value_or_exception(row, quick_compiles):
    function = function_of([row])
    found, wanted = outcome(adsil.jit(function), *arguments()), outcome(function, *arguments())
    if isinstance(wanted, type) or isinstance(found, type):
        assert found is wanted
    else:
        assert_same(found, wanted, row)


def calls(module, unary, binary):
    return [
        *(f"{module}.{name}(x)" for name in unary.split()),
        *(f"{module}.{name}(x, y)" for name in binary.split()),
    ]


SCALAR_CALLS = {
    "math": calls(
        "math",
        """sqrt cbrt fabs exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh
        tanh asinh acosh atanh erf erfc gamma lgamma degrees radians ulp isnan isinf isfinite""",
        "log atan2 copysign nextafter fmod remainder pow hypot isclose",
    ),
    "parts": [
        *(
            f"{m}.{name}(x)[{k}]"
            for m in ("math", "np")
            for name in ("modf", "frexp")
            for k in "01"
        ),
        *(f"{m}.ldexp(x, {power})" for m in ("math", "np") for power in (-2000, -1074, 5, 2000)),
        "math.hypot(x, y, x)",
    ],
    "numpy": calls(
        "np",
        "sign signbit spacing nan_to_num round fix",
        "heaviside fmax fmin logaddexp logaddexp2 isclose",
    ),
    "scipy": calls(
        "scipy.special",
        "expit log_expit logit erf erfc ndtr log_ndtr gamma gammaln digamma entr",
        "xlogy xlog1py rel_entr",
    ),
}


@pytest.mark.parametrize("family", SCALAR_CALLS)
def test_special_numbers(family):
    cases = SCALAR_CALLS[family]
    body = "".join(f"    if k == {k}:\n        return float({c})\n" for k, c in enumerate(cases))
    function = define(f"def f(k, x, y):\n{body}    return 0.0\n", MODULES)["f"]
    compiled, differences = adsil.jit(function), []
    for k, call in enumerate(cases):
        for x, y in itertools.product(NUMBERS, NUMBERS if ", y" in call else [0.0]):
            found, wanted = outcome(compiled, k, x, y), outcome(function, k, x, y)
            if not isinstance(wanted, type):
                wanted = pytest.approx(wanted, rel=1e-13, abs=1e-320, nan_ok=True)
            if found != wanted:
                differences.append(f"{call} at {x}, {y}: {found}, not {wanted}")
    assert not differences, "\n".join(differences)


def test_slopes_where_a_formula_would_give_nan():
    def f(v):
        zero = np.linalg.norm(v) + np.linalg.norm(v, 3) + math.hypot(*v[:2]) + math.dist(v, 0 * v)
        return zero + np.sum(np.sinc(v) + np.logaddexp(v, 0.0) + scipy.special.expit(v))

    np.testing.assert_allclose(adsil.grad(f)(np.zeros(3)), [0.75] * 3)


def test_searches_agree_with_numpy_on_even_and_uneven_tables():
    def places(table, values):
        counts, _ = np.histogram(values, table, weights=np.arange(len(values)))
        return np.searchsorted(table, values), np.searchsorted(table, values, "right"), counts

    compiled, even = adsil.jit(places), np.linspace(-1.0, 2.0, 31)
    for table in (even, even**3, even.round(), np.ones(3), np.array([-np.inf, 0.0, np.inf])):
        nearby = [np.nextafter(table, way) for way in (-np.inf, np.inf)]
        values = np.concatenate([table, *nearby, np.linspace(-2.0, 9.0, 50), [np.nan]])
        for found, wanted in zip(compiled(table, values), places(table, values), strict=True):
            np.testing.assert_array_equal(found, wanted)
