"""What NumPy and SciPy leave open, such as the order of equals, is as they have it."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft, integrate, interpolate, linalg, optimize, signal, sparse, special, stats
from support.library_cases import leaves

import adsil

pytestmark = [pytest.mark.usefixtures("quick_compiles"), pytest.mark.filterwarnings("ignore")]


def assert_as_python(compiled, function, *args, tolerance=1e-12):
    for found, wanted in zip(leaves(compiled(*args)), leaves(function(*args)), strict=True):
        assert_allclose(found, wanted, tolerance, tolerance, strict=True)


def test_the_order_of_equals_and_of_a_partition():
    def f(tied, distinct):
        orders = np.argsort(tied), np.argsort(tied.astype(np.int16)), tied.argsort(stable=True)
        return orders, np.partition(tied, 7), np.argpartition(tied, 9), distinct.argpartition(3)

    rng = np.random.default_rng(0)
    assert_as_python(adsil.jit(f), f, rng.integers(0, 5, 300) / 1, rng.normal(size=(2, 300)))


def test_which_zero_is_taken():
    """NumPy's choices are those that it makes on x86."""

    def f(a, b):
        second = np.maximum(a, b), np.minimum(a, b), np.clip(a, b, 1), np.max([a, b], 0)
        first = np.clip(a, 0, 1), np.clip(a, -1, b[0]), np.sort(a, stable=True), sorted(a)
        return first, second, [max(a), min(a), max(a[0], b[0])], np.maximum(a, 0)

    for a in (np.array([0.0, -0.0, -0.0]), np.array([-0.0, 0.0, 0.0])):
        first, second, pythons, rectified = adsil.jit(f)(a, -a)
        assert np.all(np.signbit(first) == np.signbit(a))
        assert np.all(np.signbit(second) != np.signbit(a))
        assert np.all(np.signbit(pythons) == np.signbit(a[0]))
        assert not np.signbit(rectified).any()


@pytest.mark.parametrize("spoilt", [np.inf, np.nan])
def test_how_far_an_infinity_or_nan_spreads(spoilt):
    def f(v, m):
        transforms = fft.dst(v, 1), fft.dctn(m), fft.rfft(v, n=len(v) + 1).real
        convolutions = signal.fftconvolve(v, m[0]), signal.convolve2d(m, m[:2, :2])
        twice = sparse.coo_array(([1.0, -2.0], ([1, 1], [0, 0])), (len(v), 2)).T
        products = twice @ v, twice.tocsr() @ v, (twice @ sparse.diags(v)).toarray()
        fit = np.linalg.lstsq(np.vander(np.arange(7.0), 2), v)[0]
        return transforms, convolutions, products, fit, np.poly(v[:3])

    v, m = np.sqrt(np.arange(1.0, 8.0)), np.eye(3) + 1
    v[1] = m[1, 1] = spoilt
    assert_as_python(adsil.jit(f), f, v, m)


def test_a_convolution_by_fft_keeps_its_slopes_where_nan_spreads():
    first = adsil.value_and_grad(lambda v: signal.fftconvolve(v, [2.0, 3.0])[1])
    value, gradient = first(np.array([1.0, 1.0, np.nan]))
    assert np.isnan(value)
    assert_array_equal(gradient, [3, 2, 0])


def test_the_eigenvalues_of_a_matrix_that_is_not_finite():
    def f(a):
        try:
            return np.linalg.eigvalsh(a)
        except np.linalg.LinAlgError:
            return np.zeros(0)

    for spoilt in (np.inf, np.nan):
        for a in (np.diag([spoilt, 1.0]) + 1, np.diag([1.0, spoilt, 2.0]) + 1):
            assert_as_python(adsil.jit(f), f, a)


def test_equals_share_the_slope_of_a_partition():
    gradient = adsil.grad(lambda x: np.partition(x, 1)[1] + x[np.argpartition(x, 1)[:2]].sum())
    assert_array_equal(gradient(np.array([2.0, 1.0, 2.0, 5.0])), [1, 1, 1, 0])


def test_a_search_in_a_table_that_is_not_sorted():
    def f(x, knots, heights):
        places = np.searchsorted(knots, x), np.searchsorted(knots, x[0], "right")
        each = np.empty(len(x))
        for k in range(len(x)):
            each[k] = np.interp(x[k], knots, heights)
        return places, np.interp(x, knots, heights), np.interp(x[0], knots, heights), each

    rng, compiled = np.random.default_rng(0), adsil.jit(f)
    for trial in range(300):
        knots = rng.integers(0, 20, rng.integers(1, 60 if trial % 2 else 6)) / 1
        knots[[0, -1]] = (0, 20) if trial % 3 else (20, 0)
        knots[rng.integers(len(knots))] *= 1 if trial % 7 else np.nan
        assert_as_python(compiled, f, rng.integers(-2, 42, 8) / 2, knots, rng.random(len(knots)))


def test_the_deviation_of_equal_numbers_has_the_slope_0():
    assert_array_equal(adsil.grad(lambda x: np.std(x) + np.nanstd(x))(np.ones(3)), 0)


def test_signs_and_orders_in_single_precision():
    def f(a):
        tridiagonal = linalg.eigh_tridiagonal(a[0], a[1, 1:])
        return tridiagonal, linalg.eigh(a), linalg.svd(a), linalg.eig(a)

    rng, compiled = np.random.default_rng(0), adsil.jit(f)
    for _ in range(8):
        assert_as_python(compiled, f, rng.normal(size=(6, 6)).astype(np.float32), tolerance=1e-4)


def test_cho_factor_keeps_the_other_triangle():
    def f(a):
        return linalg.cho_factor(a)[0], linalg.cho_factor(a, lower=True)[0]

    assert_as_python(adsil.jit(f), f, np.array([[4.0, 1.0], [1.5, 5.0]]))


def test_the_hyperbolic_tangent_of_a_large_matrix():
    a, compiled = np.array([[30.0, 9.0], [9.0, 2.0]]), adsil.jit(lambda a: linalg.tanhm(a))
    w, v = np.linalg.eigh(a)
    assert_allclose(compiled(a), v * np.tanh(w) @ v.T, atol=1e-11)
    with pytest.raises(adsil.CompileError, match="may wrap"):
        compiled(a.astype(np.uint8))


def test_tables_keep_their_dtype_and_share_their_data():
    def f(x, y):
        y = y.copy()
        shared = interpolate.interp1d(x, y, copy=False, assume_sorted=True)
        y *= 2
        steps = interpolate.interp1d(x, y, "next", bounds_error=False)(x + 0.5)
        return shared(x[1] / 3), steps, interpolate.interpn((x,), y, x[:, None], "nearest")

    x = np.arange(4, dtype=np.float32)
    assert_as_python(adsil.jit(f), f, x, np.cos(x), tolerance=1e-6)


def test_a_grids_spline_has_scipys_coefficients():
    def f(table):
        return interpolate.RegularGridInterpolator((x, x), table, "cubic")([[0.3, 2.2]])

    x = np.arange(6.0)
    assert_as_python(adsil.jit(f), f, np.cos(np.outer(x, x)))


def test_sparse_matrices_keep_their_dtype():
    counts = sparse.csr_array(np.array([[1, 0], [2, 3]], np.int16))

    def f(x):
        return sparse.diags(x) @ x, counts @ np.arange(2), (counts * x[0]).toarray(), counts.sum()

    assert_as_python(adsil.jit(f), f, np.array([0.1, 0.2], np.float32), tolerance=1e-6)


def test_only_a_zero_that_scipy_stores_spoils_an_infinity():
    def f(dense, x):
        a, bands = sparse.csr_array(dense), sparse.diags(dense[0])
        twice = sparse.csr_array((dense[1] - 2.25, ([0, 0], [1, 1])))
        return twice @ x, a @ x, a.multiply(x).toarray(), bands @ x, bands.tocsr() @ x

    dense, x = np.array([[1.0, 0.0], [2.0, 3.0]]), np.array([1.0, np.inf])
    assert_as_python(adsil.jit(f), f, dense, x)
    with pytest.raises(adsil.CompileError, match="whether SciPy stores this zero"):
        adsil.jit(lambda dense, x: (sparse.csr_array(dense) * dense[0, 1]) @ x)(dense, x)


def test_single_precision_has_its_own_rank_and_range():
    def f(x):
        total = np.cumsum(x * np.float32([1e8, 1, 1]), out=np.zeros(3))
        return (
            linalg.pinv(np.outer(x, x)),
            np.linalg.norm(x * 1e20),
            np.std(x * 1e20),
            np.diff(total),
        )

    assert_as_python(adsil.jit(f), f, np.float32([0.1, 0.7, -1.3]), tolerance=1e-5)


def test_narrow_integers_wrap_only_where_they_do_in_python():
    def f(a, n):
        return np.clip(a.astype(np.int8), a, 200), np.hanning(n), stats.norm.pdf(a, n, 100)

    assert_as_python(adsil.jit(f), f, np.uint8([3, 200]), np.uint8(9))


@pytest.mark.parametrize(
    "make", [lambda a: np.roll(a.T, 1), lambda a: linalg.svd(a)[0], lambda a: np.argwhere(a)]
)
def test_a_layout_that_is_not_sure_is_refused_where_it_shows(make):
    def f(a):
        made = make(a)
        made.ravel()[1] = 9
        return made

    for function in (f, lambda a: make(a).ravel("K")):
        with pytest.raises(adsil.CompileError, match="cannot tell"):
            adsil.jit(function)(np.array([[1.0, 2.0], [3.0, 5.0]]))


def test_gaps_infinities_and_repeated_knots():
    def f(x, holes):
        steps = interpolate.interp1d(x // 2, x, "next")(x[:3])
        curves = interpolate.interp1d(x, holes, "quadratic")(0.5)
        filtered = signal.lfilter([1, 1], [2], holes), np.gradient(holes, x)
        counts = stats.poisson.cdf(holes, 2.0)
        return (
            steps,
            curves,
            filtered,
            counts,
            np.quantile(holes[2:], 0.9),
            np.setxor1d(holes, holes),
        )

    assert_as_python(adsil.jit(f), f, np.arange(6.0), np.array([1, np.nan, 2, 3, np.inf, 4]))


def test_the_last_quantile_has_the_slope_of_the_last_interval():
    top = adsil.value_and_grad(lambda q, a: np.nanquantile(a, q))
    assert top(1.0, np.array([4.0, np.nan, 1.0])) == (4, 3)


def test_a_write_shows_through_a_matrix_that_shares_its_values():
    def f(x):
        x = x * 1
        bands = sparse.spdiags(x, 0, 3, 3)
        rows = bands.tocsr()
        entries = rows.tocoo(copy=False)
        x[::2].__imul__(2)
        entries *= 3
        return bands.toarray(), rows.toarray()

    assert_as_python(adsil.jit(f), f, np.arange(1.0, 4.0))


def test_slopes_at_the_ends_of_their_range():
    assert_allclose(adsil.grad(lambda x: special.boxcox(x, 0.5))(1e-100), 1e50)
    assert_allclose(adsil.grad(lambda x: special.poch(x, 2.0))(1e30), 2e30)
    assert_allclose(
        adsil.hessian(lambda x: np.linalg.pinv(np.full((2, 1), x))[0, 0])(1e100), 1e-300
    )


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_curvatures_of_factors_at_the_ends_of_their_range(size):
    def lengths(x, y):
        column = np.array([[x], [y]])
        return abs(np.linalg.qr(column)[1][0, 0]) + np.linalg.svdvals(column)[0]

    curvature = adsil.jacfwd(adsil.jacfwd(lengths))(3 * size, 4 * size)
    assert_allclose(curvature, 2 * 16 / 125 / size)


def test_curvatures_of_special_functions_beside_zero():
    def f(x):
        pair = special.eval_hermite(2, x), special.eval_hermitenorm(2, x)
        powers = special.boxcox(x, 2.0), stats.gamma.pdf(x, 2.0), stats.poisson.pmf(2, x)
        return np.array([*pair, *powers, special.poch(x, 2.0), special.binom(x, 2.0)])

    assert adsil.grad(lambda x: special.boxcox(x, 1.0))(0.0) == 1
    for x in (1e-8, 1e-200):
        assert_allclose(adsil.hessian(f)(x), [8, 2, 1, -2, 1, 2, 1], 1e-6)


def test_differences_are_not_misled_by_a_period():
    x, y = -300.5, special.binom(-300.5, 1.7)
    wanted = y * (special.psi(x + 1) - special.psi(x - 0.7))
    assert_allclose(adsil.grad(lambda x: special.binom(x, 1.7))(x), wanted)


def test_whole_numbers_are_exact(monkeypatch):
    monkeypatch.setenv("ADSIL_OPT", "2")  # for the vector library

    def f(powers, n):
        return np.log10(powers), special.factorial(n), math.gamma(n[13])

    exponents, n = np.arange(-20, 21), np.arange(23.0)
    found = adsil.jit(f)(np.array([float(f"1e{k}") for k in exponents]), n)
    assert_array_equal(found[0], exponents)
    assert [*found[1], found[2]] == [math.factorial(k) for k in (*range(23), 12)]


def test_types_and_ends_that_are_scipys():
    def f(x, sections):
        ends = stats.gamma.logpdf(x * np.inf, 2.0), stats.norm.pdf(x * np.inf)
        n = np.arange(1.0, len(x) + 2)
        poles = special.beta(-3.0, n), special.polygamma(2, -n), special.kl_div(-n, -np.inf)
        steps = (
            interpolate.interp1d(n, n * n, "zero")(n),
            np.roots(np.append([1, -3.9, 2, 5], 0 * n)),
        )
        return signal.sosfilt(sections, x), ends, poles, steps, np.isscalar(np.squeeze(x[0]))

    sections = signal.butter(2, 0.2, output="sos").astype(np.float32)
    assert_as_python(adsil.jit(f), f, np.float32([1, -2]), sections, tolerance=1e-6)


def test_results_have_the_librarys_classes():
    def made(x):
        solved = integrate.solve_ivp(lambda t, y: -y, (0, 1), x)
        report = optimize.brentq(lambda y: y - x[1], -9, 9, full_output=True)[1]
        frozen = stats.norm(x[0]), stats.poisson(x[0]), stats.dirichlet(x)
        return solved, report, *frozen, np.linalg.slogdet(np.diag(x)), sparse.diags(x).tocoo()

    x = np.arange(1.0, 4.0)
    classes = tuple(dict.fromkeys(cls for one in made(x) for cls in type(one).__mro__[:3]))

    def f(x):
        return [
            (isinstance(o, c), type(o) is c, o.__class__ is c) for o in made(x) for c in classes
        ]

    assert adsil.jit(f)(x) == f(x)
    assert type(adsil.jit(lambda x: made(x)[1])(x)) is optimize.RootResults


def test_the_root_of_an_infinity_and_the_convolution_of_nothing():
    def f(a, nothing):
        return linalg.sqrtm(a), signal.fftconvolve(nothing, a[1]), signal.oaconvolve(a[1], nothing)

    compiled = adsil.jit(f)
    for a in (np.diag([np.inf, 1.0]), np.array([[1.0, np.nan], [0.0, 2.0]])):
        assert_as_python(compiled, f, a, np.zeros(0))
