"""A mask or a unit is never dropped: the result is Python's, or there is an error."""

import numpy as np
import pytest

import adsil


class Quantity(np.ndarray):
    pass


class Kilometres(float):
    def __mul__(self, other):
        return 1000 * other


NS, PS, KM = np.timedelta64(5, "ns"), np.timedelta64(1, "ps"), Kilometres(1)
MASKED, X = np.ma.array([1.0, 2.0], mask=[False, True]), np.ones(2)
RICH = [MASKED, X.view(Quantity), KM]


@pytest.mark.parametrize(
    ("f", "plain", "rich"),
    [
        (lambda a, b: a / b, (np.int64(5), np.int64(1)), (NS, PS)),
        (lambda a: a[0] / a[-1], ([np.int64(1)] * 20,), ([NS] * 19 + [PS],)),
        (lambda a: a.sum(), (X,), (MASKED,)),
        (lambda a: a[-1].sum(), ([X.copy() for _ in range(20)],), ([X.copy()] * 19 + [MASKED],)),
        (lambda a: adsil.ravel_pytree({"a": a})[0], (X,), (MASKED,)),
    ],
)
def test_an_argument_is_refused_even_after_a_plain_one(f, plain, rich):
    compiled = adsil.jit(f)
    compiled(*plain)
    with pytest.raises(adsil.CompileError, match=r"timedelta64|arithmetic is its own"):
        compiled(*rich)


def test_a_float_with_a_unit_keeps_its_arithmetic():
    product = adsil.jit(lambda a, b: a * b)
    assert (product(1.0, 2.0), product(KM, 2.0)) == (2, 2000)


def test_a_global_keeps_its_meaning_or_is_refused():
    assert adsil.jit(lambda x: x * (NS / PS))(1.0) == 5000
    assert adsil.value_and_grad(lambda x: KM * x)(2.0) == (2000, 1000)
    for f in (lambda n: n * NS, lambda n: n == NS, lambda n: n * MASKED.sum()):
        with pytest.raises(adsil.CompileError, match=r"timedelta64|MaskedArray"):
            adsil.jit(f)(5)


@pytest.mark.parametrize("rich", RICH)
def test_a_vector_of_floats_cannot_hold_one(rich):
    with pytest.raises(TypeError, match="arithmetic is its own"):
        adsil.ravel_pytree({"a": rich})
    _, pullback = adsil.vjp(lambda x: 2 * x, np.ones((1, *np.shape(rich))))
    with pytest.raises(TypeError, match="arithmetic is its own"):
        pullback([rich])


@pytest.mark.parametrize("rich", [*RICH, NS])
def test_a_custom_function_cannot_return_one(rich):
    opaque = adsil.custom_vjp(eval("lambda x: rich", {"rich": rich}))  # with no source to compile
    opaque.defvjp(lambda x: (opaque(x), None), lambda _, g: (None,))
    with pytest.raises(TypeError, match="compiled code cannot take"):
        adsil.jit(lambda x: opaque(x) * 2)(1.0)


def test_a_masked_array_made_inside_serves_as_data_until_an_entry_would_be_masked():
    gradient = adsil.grad(lambda x, data: np.sum(np.log(np.ma.masked_invalid(data) - x)))
    assert gradient(0.0, np.array([2.0, 4.0])) == -0.75
    with pytest.raises(adsil.CompileError, match="masked entries"):
        gradient(1.0, np.array([2.0, np.nan]))
    with pytest.raises(adsil.CompileError, match="NumPy masks that"):
        gradient(3.0, np.array([2.0, 4.0]))


def test_a_masked_result_keeps_its_mask_or_is_refused():
    def residuals(x, data):
        return (np.ma.masked_invalid(data) - x) * x

    for data in (X, np.array([1.0, np.nan])):
        found, wanted = adsil.jit(residuals)(2.0, data), residuals(2.0, data)
        assert (type(found), found.tolist()) == (np.ma.MaskedArray, wanted.tolist())
    assert adsil.jacfwd(residuals)(2.0, X).tolist() == [-3, -3]
    with pytest.raises(adsil.CompileError, match="lose its mask"):
        adsil.vjp(residuals, 2.0, X)
