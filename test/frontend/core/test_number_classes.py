"""A number has the class that it has in Python, on the path that is taken."""

import math
import statistics

import numpy as np
import pytest
from support.against_python import assert_as_python, interpreted

import adsil


def test_a_sum_of_nothing_is_an_int():
    for dtype in (int, float):
        assert_as_python(lambda a: sum(a), [(np.ones(n, dtype),) for n in (0, 2)])


def test_statistics_keep_the_class_of_their_data():
    def f(data):
        return statistics.mean(data), statistics.variance(data), statistics.fmean(data)

    samples = [[1, 2, 3], [1, 2], [1.0, 3], np.array([1, 2]), np.array([1, 2], np.float32)]
    for data in samples:
        assert_as_python(f, [(data,)])


def test_each_item_of_a_long_list_keeps_its_class():
    pairs = [[0.0, np.float64(2)], [True, np.True_], [1, np.float64(2)], [np.int64(1), 2]]
    assert_as_python(lambda v: (v[0], v[1], 1 / v[0], v[:3]), [(pair * 10,) for pair in pairs])


def _either(x):
    return np.float64(x) if x > 0 else x


def test_a_float_that_is_numpys_on_another_path():
    def f(x):
        return _either(x), _either(x) ** 2, divmod(1.0, _either(x))

    assert_as_python(f, [(2.0,), (-2.0,), (0.0,), (-1e200,)])
    with pytest.raises(ValueError, match="complex"):
        interpreted(lambda x: _either(x) ** 0.5)(-1.0)
    inner = adsil.grad(lambda y: (1 / y, y), has_aux=True)
    nested = interpreted(lambda x: inner(_either(x))[1])
    assert [type(nested(x)) for x in (1.0, -1.0)] == [np.float64, float]
    with pytest.raises(ZeroDivisionError):
        nested(0.0)


@pytest.mark.parametrize("function", [lambda v: len(set(v)), lambda v: math.nan in v])
def test_two_nans_in_a_container_are_refused(function):
    assert_as_python(function, [([1.0, 1.0],)])
    with pytest.raises(adsil.CompileError, match="two NaNs"):
        interpreted(function)([math.nan, math.nan])


class _Plain(np.ndarray):
    pass


@pytest.mark.parametrize("cls", [_Plain, np.recarray, np.ma.MaskedArray])
def test_a_subclass_of_ndarray_is_refused_where_it_is_used(cls):
    held = [np.ones((2, 2))]
    f = adsil.jit(lambda m: np.sum(m * held[0]))
    assert f(held[0]) == 4.0
    with pytest.raises(adsil.CompileError, match=cls.__name__):
        f(held[0].view(cls))
    held[0] = held[0].view(cls)
    with pytest.raises(adsil.CompileError, match=cls.__name__):
        f(np.ones((2, 2)))
