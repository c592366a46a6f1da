"""Floating-point errors that the program asks NumPy to raise."""

import warnings

import numpy as np
import pytest
from scipy import special

import adsil


@np.errstate(invalid="ignore")
def _quiet_root(x):
    return np.sqrt(x)


def _operation(which, x):
    values = np.full(2, x)
    if which == 0:
        return 1 / np.float64(x)
    if which == 1:
        values /= x
    elif which == 2:
        return np.divide(1, values, out=np.zeros(2), where=values != 0).sum()
    elif which == 3:
        with np.errstate(all="ignore"):
            return np.log(x)
    elif which == 4:
        return _quiet_root(x) + np.log(x * x)
    elif which == 5:
        try:
            return np.sum(np.log(values))
        except Exception:
            return 1e10
    elif which == 6:
        return np.exp(1000 * values).sum()
    elif which == 7:
        return (np.arange(3) // int(x)).sum()
    elif which == 8:
        return np.uint8(200) + np.uint8(100 * (x > 0))
    return np.ones(int(abs(x))).mean() + (np.array([np.inf, x]) + 1)[1] + values[0]


def _outcome(function, *args):
    try:
        return f"{function(*args):.12g}"
    except (FloatingPointError, RuntimeWarning) as error:
        return type(error), str(error)


@pytest.mark.parametrize(
    "trap", [lambda: np.errstate(all="raise"), lambda: warnings.catch_warnings(action="error")]
)
@pytest.mark.filterwarnings("ignore:Mean of empty")
def test_an_operation_raises_just_where_numpy_does(trap):
    compiled = adsil.jit(_operation)
    for args in ((which, x) for which in range(10) for x in (0.5, 1.0, 0.0, -1.0)):
        with trap():
            assert _outcome(compiled, *args) == _outcome(_operation, *args), args


def test_the_settings_of_each_call_count():
    gradient = adsil.grad(lambda x: np.log(x) if x != 3.0 else np.log(3.0))
    assert gradient(0.0) == np.inf
    with np.errstate(all="raise"):
        assert (gradient(2.0), gradient(3.0)) == pytest.approx((0.5, 1 / 3))
        with pytest.raises(FloatingPointError, match="divide by zero") as raised:
            gradient(0.0)
    assert "np.log(x) if" in raised.value.__notes__[0]
    assert gradient(0.0) == np.inf


def _by_errstate(x):
    try:
        with np.errstate(invalid="raise"):
            return np.sqrt(x)
    except FloatingPointError:
        return -x


def _by_seterr(x):
    old = np.seterr(invalid="raise")
    try:
        return np.sqrt(x)
    except FloatingPointError:
        return -x
    finally:
        np.seterr(**old)


def _by_filter(x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return np.sqrt(x)
        except RuntimeWarning:
            return -x


@pytest.mark.parametrize("function", [_by_errstate, _by_seterr, _by_filter])
def test_a_trap_that_is_set_inside_reaches_its_handler(function):
    assert list(map(adsil.grad(function), (4.0, -1.0))) == [0.25, -1.0]


def test_a_function_with_a_rule_is_one_operation():
    root = adsil.custom_jvp(lambda x: np.sqrt(x))
    root.defjvp(lambda xs, ts: (root(xs[0]), ts[0] / (2 * root(xs[0]))))
    curvature = adsil.jit(lambda x: (root(x), adsil.hessian(root)(x)))
    with np.errstate(all="raise"):
        assert curvature(1.0) == (1.0, -0.25)
        with pytest.raises(FloatingPointError, match="sqrt"):
            curvature(-1.0)


@adsil.custom_jvp
def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


_sigmoid.defjvp(lambda xs, ts: (_sigmoid(xs[0]), _sigmoid(xs[0]) * _sigmoid(-xs[0]) * ts[0]))


def _hides_it(which, x):
    values = np.array([x, 1.0])
    if which == 0:
        return _sigmoid(x)
    if which == 1:
        return special.softmax(values)[1]
    if which == 2:
        return np.linalg.norm(values, -2)
    return values @ values if which == 3 else np.float32(x)


def test_an_error_that_a_finite_result_hides_is_raised():
    compiled = adsil.jit(_hides_it)
    for args in ((which, x) for which in range(5) for x in (2.0, -800.0, 1e-200, 1e200, 0.0)):
        with np.errstate(all="raise"):
            assert _outcome(compiled, *args) == _outcome(_hides_it, *args), args
