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
        return adsil.pmap(cube, static_broadcasted_argnums=0)(x)

    for function in (broadcast, adsil.jit(broadcast)):
        with pytest.raises((TypeError, adsil.CompileError), match="give None for those arguments"):
            function(np.ones(2))
    with pytest.raises(TypeError, match="static_argnums"):
        adsil.grad(cube, static_argnums=0)
