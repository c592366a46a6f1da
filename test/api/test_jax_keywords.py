"""Calls that were written for JAX."""

import numpy as np
import pytest
from support.calls import assert_tree

import adsil


def cube(x):
    return x**3


def with_keywords(x):
    return (
        adsil.grad(fun=cube, holomorphic=False, allow_int=True)(x),
        adsil.jit(fun=cube, static_argnums=0)(x),
        adsil.jvp(fun=cube, primals=(x,), tangents=(1.0,))[1],
        adsil.hessian(f=cube)(x),
        adsil.vmap(fun=cube, axis_size=None)(np.full(1, x))[0],
        adsil.ravel_pytree(pytree=x)[0][0],
    )


def test_keywords_in_python_and_in_compiled_code():
    for function in (with_keywords, adsil.jit(with_keywords)):
        assert list(function(2.0)) == [12, 8, 12, 12, 8, 2]


def test_jit_with_options_is_a_decorator():
    @adsil.jit(static_argnames="n")
    def powers(x, n):
        return x ** np.arange(n)

    for n in (2, 3):
        assert_tree(powers(2.0, n=n), 2.0 ** np.arange(n))


def test_a_keyword_that_would_change_the_result_is_not_ignored():
    def broadcast(x):
        return adsil.pmap(cube, devices=(0,))(x)

    for function in (broadcast, adsil.jit(broadcast)):
        with pytest.raises((TypeError, adsil.CompileError), match="set ADSIL_NUM_THREADS"):
            function(np.ones(2))
    with pytest.raises(TypeError, match="static_argnums"):
        adsil.grad(cube, static_argnums=0)


def mapped(x):
    lanes = adsil.vmap(lambda y: y * adsil.axis_index("i"), None, axis_name="i", axis_size=3)
    return lanes(2.0), adsil.pmap(lambda a, n: a**n, static_broadcasted_argnums=1)(x, 2)


def test_axis_size_and_broadcast_arguments():
    assert_tree(adsil.jit(mapped)(np.full(2, 3.0)), (np.array([0.0, 2, 4]), np.full(2, 9.0)))
    with pytest.raises(ValueError, match="axis_size"):
        adsil.vmap(cube, axis_size=3)(np.ones(2))


def with_rules():
    """Their slopes are not the functions' own, so that a test sees them used."""
    product = adsil.custom_jvp(lambda x, y, z: x * y * z)
    product.defjvps(lambda t, out, x, y, z: 2 * t * out, None, lambda t, out, x, y, z: 5 * t)
    scaled = adsil.custom_vjp(lambda x, k: x * k, nondiff_argnames=("k",))
    scaled.defvjp(lambda x, k: (x * k, None), lambda k, _, g: (10 * k * g,))
    return product, scaled


def test_rules_by_argument_and_by_name():
    product, scaled = with_rules()

    def total(x):
        inner_product, inner_scaled = with_rules()
        return product(x, x, x) + scaled(x, 3) + inner_product(x, x, x) + inner_scaled(x, 3)

    assert adsil.grad(total)(2.0) == 2 * (16 + 5 + 30)
    assert adsil.hessian(lambda x: product(x, 1.0, 1.0))(3.0) == 12
    product.defjvps(None, lambda t, out, x, y, z: t, None)
    assert adsil.grad(total)(2.0) == 1 + 16 + 5 + 60
    with pytest.raises(ValueError, match="'y', which is no positional parameter"):
        adsil.custom_jvp(cube, nondiff_argnames="y")
