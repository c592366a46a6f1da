"""Random operations on arrays of any dtypes and layouts are NumPy's, under every transform.

Values, dtypes and the arguments afterwards are compared. ADSIL_TEST_ALL=1 runs many more seeds.
"""

import os
import random
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special
from support.against_python import interpreted
from support.array_programs import LAYOUTS
from support.sources import define

import adsil

DTYPES = ["f4", "f8", "c8", "c16", "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
EXPRESSIONS = """
    a + b; a - b; a * b; a / (b | 1); a // b; a % b; a & b; a ^ b; ~a; -a; abs(a); a << 3; a >> 1
    a + 100; a * 0.1; a * 1j; a ** 2; a > 0.1; a == b; a < b; a[0, 1] * b[1, 0]; a[1, 1] + 100
    a.sum(); a.prod(0); a.mean(1); a.cumsum(); a.max(); a @ b.T; np.where(a != 0, a, b)
    np.where(b != 0, a, 1); np.maximum(a, b); np.clip(a, 1, 2); np.concatenate([a, b])
    np.sort(a); np.array([a[0, 0], b[0, 0]]); np.diff(a); np.sqrt(abs(a) + 1.0); np.var(a)
    np.linalg.norm(a); a.astype(np.float32); a.astype(np.uint8); a.astype(bool); np.zeros_like(a)
    np.sign(a); np.outer(a, b); a.dtype == np.uint8; a.itemsize; a.real; a.imag; np.trace(a)
    np.roll(a, 1); a[b != 0].sum()
"""
STATEMENTS = [
    *("a += b", "a *= 3", "a //= 2", "a /= 3", "b -= a", "np.add(a, a, out=a)"),
    *("a[0] = b[1]", "a[1, 1] = b[0, 0]", "a[b != 0] = 1", "a.ravel()[1] = 1"),
    *("c = np.asarray(a, np.float64); c *= 2", "a.astype(a.dtype, copy=False)[0] = 1"),
]
SOURCE = """
def f(s, a, b):
    smooth = np.sum((a * 1.0 * a * b).real)
    results = [np.copy(result) for result in ({})]
    {}
    return s * smooth, [*results, a.copy()]
"""
SEEDS = range(300 if os.environ.get("ADSIL_TEST_ALL") else 6)


def draw(rng, dtype):
    """Two lanes of a matrix. Integers span their whole range, so that they wrap."""
    shape, kind = (2, 3, 4), np.dtype(dtype).kind
    if kind in "iu":
        limits = np.iinfo(dtype)
        wide = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        return np.where(rng.random(shape) < 0.5, wide, rng.integers(0, 4, shape, dtype))
    numbers = rng.choice([0.0, 0.1, 0.3, 1.0, 2.7], shape)
    return (numbers + 1j * rng.uniform(0, 1, shape) if kind == "c" else numbers).astype(dtype)


def is_valid(code, a, b):
    """Whether NumPy runs it with no warning, and with a dtype that adsil has."""
    try:
        with warnings.catch_warnings(action="error"):
            for lane in range(2):
                scope = {"np": np, "a": a[lane].copy(), "b": b[lane].copy()}
                exec(code, scope)
    except (ArithmeticError, TypeError, Warning):
        return False
    return np.result_type(scope.get("result", 0)) != np.float16


def assert_same(found, wanted, label):
    for ours, theirs in zip(found, map(np.asarray, wanted), strict=True):
        if theirs.dtype.kind in "fc":
            digits = 1e-5 if np.finfo(theirs.dtype).bits == 32 else 1e-12
            scale = digits * np.max(np.abs(theirs), initial=0.0)
            assert_allclose(ours, theirs, digits, scale, err_msg=label, strict=True)
        else:
            assert_array_equal(ours, theirs, label, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_as_numpy(seed, monkeypatch):
    chance, rng = random.Random(seed), np.random.default_rng(seed)
    monkeypatch.setenv("ADSIL_OPT", "2" if seed % 6 == 5 else "0")
    dtypes = DTYPES[seed * 5 % len(DTYPES)], chance.choice(DTYPES)
    lanes = [draw(rng, dtype) for dtype in dtypes]
    layouts = [chance.choice(["C"] if "c" in dtype else sorted(LAYOUTS)) for dtype in dtypes]
    expressions = [e.strip() for e in EXPRESSIONS.strip().replace("\n", ";").split(";")]
    expressions = [e for e in expressions if is_valid(f"result = {e}", *lanes)]
    statements = [s for s in STATEMENTS if is_valid(s, *lanes)]
    source = SOURCE.format(", ".join(chance.sample(expressions, 5)), chance.choice(statements))
    f, label = define(source, {"np": np})["f"], f"{dtypes} {layouts}{source}"

    def arguments(at):
        return [LAYOUTS[layout](array[at]) for layout, array in zip(layouts, lanes, strict=True)]

    after = arguments(0)
    value, results = f(1.0, *after)
    wrt = (0, 1) if lanes[0].dtype.kind in "fc" else (0,)
    for transformed in (
        lambda a, b: (value, adsil.jit(f)(1.0, a, b)[1]),
        lambda a, b: adsil.jvp(f, (1.0, a, b), (1.0, None, None), has_aux=True)[1:],
        lambda a, b: adsil.grad(f, wrt, has_aux=True)(1.0, a, b),
    ):
        given = arguments(0)
        slopes, found = transformed(*given)
        assert_same([*found, *given], [*results, *after], label)
        assert_allclose(slopes[0] if type(slopes) is tuple else slopes, value, 1e-4, err_msg=label)
    for gradient in slopes[1:]:
        wanted = 2.0 * lanes[0][0] * lanes[1][0]
        assert gradient.dtype == lanes[0].dtype, label
        assert_allclose(gradient, wanted if "c" in dtypes[0] else wanted.real, 1e-5, err_msg=label)

    given, after = arguments(...), arguments(...)
    each = [f(1.0, after[0][lane], after[1][lane])[1] for lane in range(2)]
    _, found = adsil.vmap(f, (None, 0, 0))(1.0, *given)
    assert_same([*found, *given], [*zip(*each, strict=True), *after], label)


def test_float32_is_rounded_at_each_step():
    def drift(x):
        total = np.float32(0)
        for _ in range(1000):
            total += x * x
        return total

    x = np.float32(0.1)
    value, gradient = adsil.value_and_grad(drift)(x)
    assert (value, type(value), type(gradient)) == (drift(x), np.float32, np.float32)


def test_an_empty_list_makes_floats():
    def large(x):
        found = np.array([item for item in x if item > 5])
        found += 1
        return found, np.concatenate([x, found])

    compiled = adsil.jit(large)
    for x in (np.array([1, 7]), np.array([1, 2])):
        for found, wanted in zip(compiled(x), large(x), strict=True):
            assert_array_equal(found, wanted, strict=True)


def test_an_array_of_ints_on_this_path_stays_so_inside_a_transform():
    def store(x, a):
        a[0] = 2.5
        return x * a[0]

    compiled = adsil.jit(lambda x: adsil.grad(store)(1.0, np.array([max(x, 0)])))
    assert compiled(1.0) == 2.5
    with pytest.raises(adsil.CompileError, match="of integers"):
        compiled(-1.0)


def test_a_library_function_has_the_precision_of_the_real_one():
    def f(single, small):
        by_scipy = special.yn(2, single), special.exp1(small), special.sici(single)[0]
        return (
            *by_scipy,
            np.r_[single, 1.0],
            np.quantile(single, single / 4),
            signal.lfilter(single, single, single),
        )

    arguments = np.array([1.0, 2.5], np.float32), np.array([1, 3], np.int8)
    for found, wanted in zip(interpreted(f)(*arguments), f(*arguments), strict=True):
        assert_allclose(found, wanted, rtol=1e-5, strict=True)


def test_integers_that_would_wrap_inside_a_library_function_are_refused():
    unwrap = adsil.jit(lambda x: np.unwrap(x))
    assert_allclose(unwrap(np.array([0, 9], np.int8)), np.unwrap([0, 9]))
    with pytest.raises(adsil.CompileError, match="may wrap"):
        unwrap(np.array([-100, 100], np.int8))
