"""An object that compiled code makes in place of SciPy's acts as that does, or refuses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, sparse, stats

import adsil

pytestmark = pytest.mark.usefixtures("quick_compiles")

X = np.array([0.0, 1.0, 3.0])
OUTER = sparse.csr_array(np.eye(3))


def assert_as_python(function, *args):
    for found, wanted in zip(adsil.jit(function)(*args), function(*args), strict=True):
        assert_allclose(found, wanted, strict=True)


def stored_values(x):
    try:
        return sparse.diags(x).data
    except AttributeError:
        return x


def new_values(x):
    a = sparse.diags(x, format="csr")
    a.data = 2 * x
    return a @ x


def new_fill(x):
    table = interpolate.interp1d(X, x, bounds_error=False)
    table.fill_value = 0.0
    return table(9.0)


def scaled_outer(x):
    a = OUTER.tocsr()
    a *= 2
    return a @ x


def clamped_state(x):
    def rates(t, y):
        y[y < 0] = 0
        return -np.ones(3)

    return integrate.solve_ivp(rates, (0, 1), x).y


@pytest.mark.parametrize(
    "function", [stored_values, new_values, new_fill, scaled_outer, clamped_state]
)
def test_what_it_cannot_follow_is_refused(function):
    with pytest.raises(adsil.CompileError, match=r"test_stand_ins.py:\d+"):
        adsil.jit(function)(X)


def test_a_sparse_matrix_has_scipys_format_and_so_its_aliases():
    def f(x):
        total = sparse.diags(x, format="csr") + OUTER
        same = total.tocsr()
        same *= 2
        rows = np.arange(3)
        entries = sparse.coo_matrix((x, (rows, rows)))
        rows[0] = 1
        kinds = [isinstance(a, sparse.csr_matrix) for a in (total, total.T, entries * 2)]
        return total.toarray(), entries.toarray(), np.array(kinds)

    assert_as_python(f, X)


def test_data_is_shared_just_where_scipy_shares_it():
    def f(x):
        y, cov = x * 2, np.diag(x + 1)
        line, normal = interpolate.make_interp_spline(x, y, k=1), stats.multivariate_normal(x, cov)
        y += 1
        cov *= 2
        line.extrapolate = False
        return line([0.5, 9.0]), normal.logpdf(y)

    assert_as_python(f, X)


def test_a_covariance_that_is_all_but_singular_raises():
    density = adsil.jit(lambda cov: stats.multivariate_normal.logpdf(X, cov=cov))
    with pytest.raises(np.linalg.LinAlgError):
        density(1 + 1e-12 * np.eye(3))


def test_a_ragged_list_from_python_goes_back_to_python():
    def f(x):
        curve, _ = interpolate.splprep([x, x * x], k=2, s=0)
        return interpolate.splev(x[1] / 2, curve)

    assert_as_python(f, X)
