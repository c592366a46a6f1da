"""Ints past 2**53 divide as Python's do, and a limit of 64 bits is no error of the program's."""

import math
import random

import pytest
from support.against_python import assert_as_python, interpreted

import adsil


def test_a_quotient_is_rounded_once():
    draw = random.Random(0)
    sizes = [(62, 62), (62, 5), (5, 62), (54, 2), (20, 20)] * 20
    pairs = [(draw.getrandbits(a) - 2 ** (a - 1), draw.getrandbits(b) + 1) for a, b in sizes]
    assert_as_python(lambda a, b: a / b, [(2**53 + 1, 3), (2**62, 0), *pairs])


def test_a_large_factorial_may_meet_a_float():
    def series(x, terms):
        return sum(x**k / math.factorial(k) for k in range(terms))

    assert adsil.grad(series)(1.0, 40) == pytest.approx(math.e, rel=1e-15)
    assert_as_python(lambda n: (math.factorial(n), math.factorial(n) // 7), [(0,), (20,), (-1,)])
    with pytest.raises(OverflowError):
        interpreted(lambda n: math.factorial(n))(25)


def test_no_handler_takes_an_overflow():
    def f(n):
        try:
            return n + 2**70
        except Exception:
            return 0

    with pytest.raises(OverflowError):
        interpreted(f)(1)


def test_large_products_may_meet_floats():
    def f(x, n):
        running = 1
        for k in range(1, n):
            running *= 2 * k + 1
        return x * x / running + x * math.comb(2 * n, n) / 4**n + x * (3**n + 1) / (1 << 2 * n)

    for n in (5, 60):
        slope = (f(2.0, n) - f(1.0, n)) / 1.0
        assert adsil.value_and_grad(f)(1.5, n) == pytest.approx((f(1.5, n), slope), rel=1e-13)


@pytest.mark.parametrize(
    "use", [lambda n: n % 10, lambda n: n - (n - 1), lambda n: n == n + 1, lambda n: n, int]
)
def test_no_digit_of_a_large_product_is_made_up(use):
    with pytest.raises(OverflowError):
        interpreted(lambda k: use(3**k))(50)
