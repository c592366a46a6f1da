"""Arrays through the public functions and machine code: layouts, sharing, sizes and refusals."""

from unittest import mock

import numpy as np
import pytest
from support.array_programs import Program

import adsil
from adsil.frontend import staging
from adsil.ir.errors import diagnostic_of


def smooth(u, source):
    u[1:-1] += 0.25 * (source[2:] - 2 * u[1:-1] + source[:-2])
    return np.sum(u * source)


@pytest.mark.parametrize(
    "parts",
    [
        lambda a: (a, a),
        lambda a: (a[1:], a[:-1]),
        lambda a: (a[::-1], a),
        lambda a: (a[::2], a[1::2]),
    ],
)
def test_arguments_that_share_memory(parts):
    ours, theirs = np.sin(np.arange(40.0)), np.sin(np.arange(40.0))
    assert adsil.jit(smooth)(*parts(ours)) == pytest.approx(smooth(*parts(theirs)))
    np.testing.assert_allclose(ours, theirs)


def test_a_read_only_argument_is_not_written():
    u = np.ones(4)
    u.flags.writeable = False
    with pytest.raises(ValueError, match="read-only") as raised:
        adsil.jit(smooth)(u, np.ones(4))
    assert diagnostic_of(raised.value).line == smooth.__code__.co_firstlineno + 1


def test_new_sizes_compile_nothing():
    def f(a, weights):
        steps = (a[1:] - a[:-1]) * weights
        return (
            np.sum(steps[steps > 0]) + np.concatenate([a.ravel(), weights]).sum() + (a @ a.T).sum()
        )

    compiled = adsil.jit(f)
    with mock.patch.object(staging, "finish", wraps=staging.finish) as finish:
        for rows, columns in [(3, 4), (50, 17), (1, 1), (2, 3), (0, 2), (4, 0)]:
            args = np.sin(np.arange(rows * columns)).reshape(rows, columns), np.ones(columns)
            assert compiled(*args) == pytest.approx(f(*args))
    assert finish.call_count == 1


def test_sizes_that_stretch_or_clash_on_a_later_call():
    add = adsil.jit(lambda a, b: a + b)
    for sizes in [(3, 3), (3, 1), (1, 4), (1, 1), (0, 1), (5, 5)]:
        a, b = (np.arange(size) + 0.5 for size in sizes)
        np.testing.assert_array_equal(add(a, b), a + b, strict=True)
    with pytest.raises(ValueError, match=r"shapes \(2,\) \(3,\)"):
        add(np.ones(2), np.ones(3))


def test_a_rank_that_depends_on_sizes_is_guarded():
    squeeze = adsil.jit(lambda a: np.squeeze(a) * 2)
    for shape in [(1, 3), (2, 3), (2, 1), (1, 1)]:
        assert squeeze(np.ones(shape)).shape == np.squeeze(np.ones(shape)).shape


@pytest.mark.parametrize("unit", [1.0, 1j])
def test_a_rank_that_depends_on_data_is_a_branch(unit):
    def positives(a):
        return np.squeeze(unit * a[a > 0])

    compiled = adsil.jit(positives)
    for a in np.array([[1.0, -2.0, 3.0], [-1.0, 2.0, -3.0], [-1.0, -2.0, -3.0]]):
        np.testing.assert_array_equal(compiled(a), positives(a), strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "a = t.swapaxes(0, 1) * 2\np = a.ravel()\na[0, 0] = 9\np",
        "a = t[..., ::2]\np = a.reshape(6, 2)\np[0] = 9\nt",
    ],
)
def test_a_write_that_may_or_may_not_show_through_is_an_error(text):
    program = Program(text)
    with pytest.raises(adsil.CompileError, match=r":3:\d+: error: .*a view or a copy"):
        adsil.jit(program.function)(*program.arguments())


@pytest.mark.parametrize(
    "text", ["np.ones((n << 31, 1 << 33)).sum()", "e.reshape(1 << 40, 1 << 24)"]
)
def test_a_size_past_64_bits_is_an_error(text):
    program = Program(text)
    with pytest.raises(OverflowError):
        adsil.jit(program.function)(*program.arguments())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("np.zeros(3, np.float16) + x", "arrays of float16"),
        ("np.array([x, None]).mean()", "mean for an array of objects"),
        ("v.shape = (5, 1)", "use reshape"),
        ("m.sum(axis=k[0])", "known at compile time"),
        ("np.zeros((1,) * 17)", "at most 16 dimensions"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(adsil.CompileError, match=rf"(?s):2:\d+: error: .*{message}"):
        Program(text).staged()


def test_a_negative_python_float_does_not_wrap_into_uint64():
    @adsil.jit
    def store(a, x):
        a[0] = x
        return a[0]

    assert store(np.ones(1, np.uint64), -0.5) == 0
    with pytest.raises(OverflowError):
        store(np.ones(1, np.uint64), -1.0)
