"""Complex numbers: NumPy's and Python's values, and derivatives in JAX's convention."""

import cmath
import itertools

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adsil

FUNCTIONS = (
    *(np.sqrt, np.exp, np.log, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.arcsin),
    *(np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh, np.reciprocal),
)
EXACT = (
    *(mpmath.sqrt, mpmath.exp, mpmath.log, mpmath.sin, mpmath.cos, mpmath.tan, mpmath.sinh),
    *(mpmath.cosh, mpmath.tanh, mpmath.asin, mpmath.acos, mpmath.atan, mpmath.asinh),
    *(mpmath.acosh, mpmath.atanh, lambda z: 1 / z),
)
TWIST = np.array([1 + 2j, -0.5j])


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setenv("ADSIL_OPT", "0")


def grid(*parts):
    return np.array([complex(x, y) for x, y in itertools.product(parts, repeat=2)])


def all_functions(z):
    return [function(z) for function in FUNCTIONS]


def test_values_on_both_sides_of_each_cut_and_at_all_sizes():
    z = grid(0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 3.0, -3.0, 1e-200, 30.0, -705.0, 1e200)
    with np.errstate(all="ignore"):
        expected = all_functions(z)
    for function, found, wanted in zip(
        FUNCTIONS, adsil.jit(all_functions)(z), expected, strict=True
    ):
        is_finite = np.isfinite(wanted)
        assert_array_equal(np.isfinite(found), is_finite, function.__name__)
        assert_allclose(
            found[is_finite], wanted[is_finite], 1e-14, 1e-300, err_msg=function.__name__
        )


def test_slopes_and_curvatures_on_the_axes_too():
    def slopes(z):
        return adsil.jvp(all_functions, (z,), (1.0,))[1]

    for z in np.array([0.4 + 0j, -0.4j, 0.5 + 0.5j, -1.5 + 2j, 25 - 1j]):
        for exact, *found in zip(EXACT, *adsil.jvp(slopes, (z,), (1.0,)), strict=True):
            with mpmath.workdps(60):
                wanted = [complex(mpmath.diff(exact, mpmath.mpc(z), order)) for order in (1, 2)]
            assert_allclose(found, wanted, 1e-11, err_msg=f"{exact} at {z}")


def test_powers():
    def powers(z, w):
        return z**w, z**2, z**-3, z**0, z**0.5, z**1.5, 2.0**z, z ** np.arange(len(z))

    z, w = np.array([1 + 2j, -3 + 0j, 0.5j, 2 + 0j]), np.array([2 + 0j, 0.5, -1 + 1j, -3])
    for found, wanted in zip(adsil.jit(powers)(z, w), powers(z, w), strict=True):
        assert_allclose(found, wanted, 1e-14, 1e-15, strict=True)
    both = adsil.grad(lambda z, w: z**w, (0, 1), holomorphic=True)
    assert_allclose(both(1 + 2j, 2 + 0j), [2 + 4j, (1 + 2j) ** 2 * cmath.log(1 + 2j)])
    assert both(0j, 1 + 0j)[0] == 1


def test_classes_and_errors_are_pythons_and_numpys():
    def mixed(z, x, single):
        total = 0
        for k in range(int(x)):
            total += z * k
        return total, 1j * np.float64(x), np.float64(x) * z, single * z, single[0] / 2, f"{z:.1f}"

    args = 1 + 2j, 3.0, np.ones(2, np.float32)
    for found, wanted in zip(adsil.jit(mixed)(*args), mixed(*args), strict=True):
        assert type(found) is type(wanted)
        assert_array_equal(found, wanted, strict=True)
    for f, error in [
        (lambda z: 1 / z, ZeroDivisionError),
        (lambda z: cmath.log(z), ValueError),
        (lambda z: cmath.exp(z + 1000), OverflowError),
        (lambda z: z < 1, TypeError),
        (lambda z: float(z), TypeError),
    ]:
        with pytest.raises(error):
            adsil.jit(f)(0j)


def test_an_imaginary_part_is_never_dropped():
    def store(z):
        real = np.zeros(2)
        real[:] = z
        return real

    for f in (store, lambda z: z.astype(float), lambda z: np.median(z)):
        with pytest.raises(
            (adsil.CompileError, adsil.DerivativeError), match=r"test_complex.py:\d+"
        ):
            adsil.grad(lambda z, f=f: np.sum(f(z)).real)(TWIST)


def test_writes_reach_the_caller_and_parts_are_views():
    def turn(z):
        z *= TWIST
        z.imag[0] = 7.0
        z.ravel()[1] += 1
        z.real.ravel()[1] = 9.0  # a copy
        return z

    ours, theirs = np.array([1j, 2]), np.array([1j, 2])
    assert adsil.jit(turn)(ours) is ours
    assert_array_equal(ours, turn(theirs))


def test_a_list_may_start_real_and_numbers_print(capsys):
    def orbit(c, n):
        points, z = [], 0
        for _ in range(n):
            points.append(z)
            z = z * z + c
        print(z, c * TWIST)
        return np.sum(np.array(points)).imag

    value, _ = adsil.value_and_grad(orbit)(1j, 30)
    printed = capsys.readouterr().out
    assert (value, printed) == (orbit(1j, 30), capsys.readouterr().out)


def test_a_global_is_read_on_each_call():
    weights, shift = np.array([1j, 2]), 1j
    f = adsil.jit(lambda x: x * weights + shift)
    f(1.0)
    weights[0], shift = 3, 2 - 1j
    assert_array_equal(f(2.0), 2 * weights + shift)


def test_derivatives_follow_jax():
    z, cotangent = np.array([3 + 4j, -1j]), np.array([1 - 2j, 0.5j])
    assert_allclose(adsil.grad(lambda z: np.sum(abs(z) ** 2))(z), 2 * z.conj())
    assert adsil.grad(lambda z: z.imag)(np.complex64(1j)).dtype == np.complex64

    def f(z):
        return z**2 + TWIST * z.conj()

    pulled = 2 * z * cotangent + (TWIST * cotangent).conj()
    assert_allclose(adsil.vjp(f, z)[1](cotangent)[0], pulled)
    assert_allclose(adsil.jit(lambda z: adsil.vjp(f, z)[1](cotangent)[0])(z), pulled)
    assert_allclose(
        adsil.jvp(f, (z,), (cotangent,))[1], 2 * z * cotangent + TWIST * cotangent.conj()
    )
    assert_allclose(
        adsil.jacfwd(lambda x: np.exp(1j * x))(z.real), np.diag(1j * np.exp(1j * z.real))
    )
    assert_allclose(adsil.jacrev(lambda z: z**3, holomorphic=True)(z), np.diag(3 * z**2))
    assert_allclose(adsil.vmap(adsil.grad(lambda z: (z * z).real))(z), 2 * z)
    with pytest.raises(adsil.CompileError, match="holomorphic=True"):
        adsil.jacrev(f)(z)
    with pytest.raises(adsil.CompileError, match="needs a real result"):
        adsil.grad(lambda x: 1j * x)(1.0)
    adsil.check_grads(f, (z,))


def test_a_custom_rule_takes_jaxs_cotangents():
    @adsil.custom_vjp
    def cube(z):
        return z**3

    cube.defvjp(lambda z: (z**3, z), lambda z, cotangent: (3 * z * z * cotangent,))
    assert adsil.grad(lambda z: (2j * cube(z)).real)(1 + 2j) == 6j * (1 + 2j) ** 2


def test_second_order_and_lanes_through_eigenvalues_and_transforms():
    def f(p):
        decay = np.max(np.linalg.eigvals(np.array([[0.0, 1.0], [-p[0], -p[1]]])).imag)
        return decay + np.sum(np.abs(np.fft.fft(p, 3)) ** 2)

    def exact(k, c):
        return mpmath.sqrt(k - c * c / 4) + 3 * (k * k + c * c)

    points = np.array([[4.0, 1.0], [2.0, 0.5]])
    orders = [[(2, 0), (1, 1)], [(1, 1), (0, 2)]]
    wanted = [
        [[float(mpmath.diff(exact, p, o)) for o in row] for row in orders] for p in points.tolist()
    ]
    assert_allclose(adsil.vmap(adsil.hessian(f))(points), wanted, 1e-10)


def test_each_part_has_a_name_a_value_and_a_derivative():
    def f(x):
        z = complex(x, 2 * x)
        w = z * TWIST
        return w[0].imag

    _, values, derivatives = adsil.collect(f, derivatives=True)(1.5)
    assert (values["z.real"], values["z.imag"]) == (1.5, 3.0)
    assert (derivatives["z.real"], derivatives["z.imag"]) == (2.0, 1.0)
    assert_array_equal(values["w.imag"], ((1.5 + 3j) * TWIST).imag)
    assert_array_equal(derivatives["w.imag"], [1, 0])


def test_infinite_parts_give_numpys_limits():
    def f(z):
        inverses = np.arcsin(z), np.arccos(z), np.arctan(z)
        return np.sign(z), np.exp(z), np.tanh(z), np.cosh(z), *inverses, 1 / z, z / 0.0

    parts = (0.0, -2.0, 800.0, np.inf, -np.inf, np.nan)
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)])
    with np.errstate(all="ignore"):
        for found, wanted in zip(adsil.jit(f)(z), f(z), strict=True):
            assert_allclose(found.view(float), wanted.view(float), atol=1e-290)


@pytest.mark.parametrize("order", "CF")
def test_a_returned_slice_is_a_view(order):
    def f(z):
        fresh = 2 * z
        return z[1:, ::-2], z.imag[0], fresh, fresh[1]

    z = np.array(np.arange(12).reshape(3, 4) * (1 + 2j), order=order)
    twin = z.copy(order)
    found, wanted = adsil.jit(f)(z), f(twin)
    for view in (*found[:3], *wanted[:3]):
        view += 100
    for ours, theirs in zip((z, *found), (twin, *wanted), strict=True):
        assert_array_equal(ours, theirs)


def test_a_write_before_an_error_is_kept():
    def f(z):
        z[0] = 3j
        raise ValueError

    with pytest.raises(ValueError):
        adsil.jit(f)(z := np.ones(2, complex))
    assert z.tolist() == [3j, 1]
