"""An error that leaves compiled code has the cause and the context that it has in Python."""

import queue

import numpy as np
import pytest
from support.against_python import interpreted

import adsil


class _OwnError(Exception):
    def __init__(self, code):
        super().__init__(f"code {code}")
        self.code = code


def _wrapped(x, row):
    row[0] += 1
    try:
        raise _OwnError(x)
    except _OwnError as error:
        raise ValueError(f"bad {x}") from error


def _chains(way, row):
    row[0] += 1
    try:
        if way == 0:
            _wrapped(way, row)
        if way == 1:
            raise KeyError("own") from IndexError
        raise KeyError(way)
    except KeyError as error:
        if way == 2:
            raise _OwnError(way) from None
        if way == 3:
            return 1 / (way - 3)
        if way == 4:
            try:
                raise _OwnError(way) from error
            except _OwnError as inner:
                raise inner
        raise
    finally:
        if way == 5:
            raise TypeError("late")


def _story(error):
    if error is None:
        return None
    links = error.__cause__, error.__context__
    fields = type(error), error.args[:1], getattr(error, "code", None), error.__suppress_context__
    return *fields, *map(_story, links), links[0] is links[1]


def _failure(function, *args):
    with pytest.raises(Exception) as caught:
        function(*args)
    return _story(caught.value)


def test_causes_and_contexts_are_pythons():
    compiled = adsil.jit(_chains)
    for way in range(7):
        ours, theirs = np.zeros(1), np.zeros(1)
        assert _failure(compiled, way, ours) == _failure(_chains, way, theirs)
        assert ours == theirs


def test_a_cause_comes_out_of_a_derivative():
    gradient = interpreted(adsil.grad(_wrapped))
    assert _failure(gradient, 1.5, np.zeros(1)) == _failure(_wrapped, 1.5, np.zeros(1))


def test_errors_of_calls_in_python_are_linked_and_each_call_is_made_once():
    def f(box, fail):
        try:
            box.get_nowait()
        except queue.Empty:
            fail()

    calls = []
    fail = eval("lambda: calls.append(1) or 1 / 0", {"calls": calls})
    assert _failure(adsil.jit(f), queue.Queue(), fail) == _failure(f, queue.Queue(), fail)
    assert calls == [1, 1]


def test_an_error_of_a_mapped_function_says_that_its_cause_is_not_kept():
    with pytest.raises(ValueError, match="bad") as caught:
        interpreted(adsil.vmap(_wrapped))(np.ones(2), np.zeros((2, 1)))
    assert "a cause or a context" in caught.value.__notes__[-1]
