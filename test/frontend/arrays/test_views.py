"""What is a view in NumPy is one here, and what is a copy is a copy, under every transform."""

import numpy as np
import pytest
from scipy import sparse
from support.against_python import interpreted
from support.array_programs import LAYOUTS, Program

import adsil

SHOWS_OR_NOT = [
    "a = m * 2\np = a.reshape(-1)\na += x\np, a",
    "a = m.T * 2\np = a.ravel()\na[0, 0] = x\np",
    "a = np.exp(m) + r\np = a.T.reshape(-1)\np *= x\na",
    "a = np.zeros((3, 4), order='F')\np, q = a.ravel(), a.T.ravel()\na += m\np, q",
    "a = np.zeros_like(m)\np = a.ravel()\np += x\na",
    "a, b = m.copy(), np.copy(m)\np, q = a.ravel(), b.ravel()\na += x\nb += x\np, q",
    "a = np.asfortranarray(m)\na *= x\nm",
    "a = np.ascontiguousarray(m)\na *= x\nm",
    "p = m[:, n : n + 1].reshape(-1)\np *= x\nm",
    "a = m.copy()\np = a[:, 1:n].reshape(-1)\np *= x\na",
    "a = m.copy().T\np = a[:1].reshape(-1)\np *= x\na",
    "v[:3] = v[::2]\nm[1, :3] = m[:, 1]\nv * x, m",
]


@pytest.mark.parametrize("text", SHOWS_OR_NOT)
def test_a_write_shows_just_where_it_does_in_numpy(text):
    for layout in ("C", "F"):
        Program(text, layout).check_values()
    if text in SHOWS_OR_NOT[::4]:
        Program(text, "F").check_compiled("g")


@pytest.mark.parametrize("layout", ["C", "F"])
def test_a_result_has_numpys_layout(layout):
    def f(m):
        return m * 2, m.T + 1, np.ones_like(m), m.copy(), np.empty((2, 3), order="F")

    m = LAYOUTS[layout](np.ones((3, 4)))
    assert [a.strides for a in adsil.jit(f)(m)] == [a.strides for a in f(m)]


def written_through(x):
    adsil.stop_gradient(x)[0] = 5.0
    return x[0] * x[1]


def written_behind(x):
    old = adsil.stop_gradient(x)
    x += 1.0
    return old @ x


@pytest.mark.parametrize("f", [written_through, written_behind])
def test_stop_gradient_gives_the_array_itself(f):
    assert adsil.jit(f)(np.ones(2)) == f(np.ones(2))
    with pytest.raises(adsil.CompileError, match=r"test_views.py:\d+:\d+: error: stop_gradient"):
        adsil.grad(f)(np.ones(2))


def test_a_state_may_be_cut_off_and_then_updated():
    def truncated(rate, u):
        u = u.copy()
        for _ in range(len(u)):
            u = adsil.stop_gradient(u)
            u[1:] += rate * u[:-1]
        return u.sum()

    assert adsil.grad(truncated)(1.0, np.ones(3)) == 4.0


def test_a_copy_that_numpy_smears_is_refused():
    def spread(a):
        a[::2] = a[:5]

    with pytest.raises(adsil.CompileError, match="overlap at unequal strides"):
        adsil.jit(spread)(np.arange(10.0))


@pytest.mark.parametrize(
    "make",
    [
        "np.array([max(x, 0), 1])",
        "np.zeros_like(np.array([max(x * j, 0) for j in range(1, k[2])]))",
        "(np.full(2, max(x, 0)) * 2)[::-1]",
        "k * max(x, 0)",
    ],
)
def test_an_array_that_is_of_integers_on_this_path_takes_no_float(make):
    f = Program(f"a = {make}\na[0] = 2.5 + 0 * k[0]\na").function
    k = np.array([3, 0, 4])
    np.testing.assert_array_equal(adsil.jit(f)(1.5, k), f(1.5, k), strict=True)
    with pytest.raises(adsil.CompileError, match=r":3:\d+: error: on this path NumPy makes"):
        adsil.jit(f)(-1.5, k)


@pytest.mark.parametrize("x", [1.5, -1.5])
def test_such_an_array_is_returned_with_numpys_dtype(x):
    f = Program("np.array([max(x, 0), 1]) * 2").function
    np.testing.assert_array_equal(adsil.jit(f)(x), f(x), strict=True)


def test_arguments_that_overlap_at_unequal_strides_cannot_be_assigned():
    @adsil.jit
    def assign(a, b):
        a[:] = b

    table = np.arange(10.0).reshape(5, 2)
    assign(table[:, 0], table[:, 1])
    assert table.tolist() == [[k, k] for k in (1, 3, 5, 7, 9)]
    with pytest.raises(adsil.CompileError, match="unequal strides"):
        assign(table[:, 0], table.ravel()[:5])


def test_a_stopped_array_is_followed_through_variables():
    def swapped(x, n):
        y = x * 1.0
        stopped = adsil.stop_gradient(y)
        for _ in range(n):
            y, stopped = stopped, y
            y[0] += 1.0
        return y[0] * x[0]

    def truncated(x, n):
        y = x * 1.0
        for _ in range(n):
            y = adsil.stop_gradient(y)
            y += x
        return y[0]

    assert adsil.grad(truncated)(np.ones(1), 3) == 1.0
    with pytest.raises(adsil.CompileError, match="stop_gradient gives the array itself"):
        adsil.grad(swapped)(np.ones(1), 3)


def test_conversions_that_change_nothing_give_the_object_itself():
    def f(x):
        x.conj()[0] = 5.0
        matrix = sparse.lil_matrix((2, 2))
        matrix.tolil()[0, 1] = x[0]
        matrix.tocsr()[1, 1] = x[1]
        return matrix.toarray()

    assert interpreted(f)(np.ones(2)).tolist() == [[0.0, 5.0], [0.0, 0.0]]
