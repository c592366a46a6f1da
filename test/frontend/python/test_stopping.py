"""StopIteration in generators and built-in iterators, and other things that only Python sees."""

import contextlib
import itertools

import pytest
from support.against_python import assert_as_python

import adsil


def below_two(k):
    if k >= 2:
        raise StopIteration
    return k + 1


def steps(n):
    for k in range(n):
        yield below_two(k)


def stops(n):
    found = [sum(map(below_two, range(n))), sum(filter(below_two, range(n)))]
    found.append(sum(itertools.takewhile(below_two, range(n))))
    try:
        found.append(sum(steps(n)))
    except RuntimeError:
        found.append(-1)
    try:
        pulled = (below_two(k) for k in range(1, n))
        found.append(next(pulled) + next(pulled, 10))
    except RuntimeError:
        found.append(-2)
    try:
        found.append(sum([below_two(k) for k in range(n)]))
    except StopIteration:
        found.append(-3)
    try:
        for k in steps(2):
            below_two(k + n - 3)
    except StopIteration:
        found.append(-4)
    return found


def test_stop_iteration_ends_an_iterator_and_is_an_error_in_a_generator():
    compiled = adsil.jit(stops)
    for n in (2, 4):
        assert compiled(n) == stops(n)
    with pytest.raises(RuntimeError, match="generator raised StopIteration"):
        adsil.jit(lambda n: sum(steps(n)))(4)


@contextlib.contextmanager
def _stopping(when):
    if when == 0:
        next(iter([]))
    yield
    if when == 1:
        raise StopIteration


def test_a_context_manager_converts_its_own_stop_iteration_and_not_its_bodys():
    def f(when):
        with _stopping(when), _stopping(3):
            if when == 2:
                raise StopIteration

    assert_as_python(f, [(when,) for when in range(4)])


def test_a_renamed_class():
    class Old:
        pass

    compiled = adsil.jit(lambda thing: (type(thing).__name__, Old.__name__))
    assert compiled(Old()) == ("Old", "Old")
    Old.__name__ = "New"
    assert compiled(Old()) == ("New", "New")
