"""What is passed twice is two inputs, unless it is written."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from support.calls import assert_tree
from support.commands import run_command

import adsil

X = np.array([1.0, 2.0, 3.0])


@dataclass
class Layer:
    w: float
    next: object = None


def cubic(a, b):
    return np.sum(a * a * b)


def test_arrays_that_share_memory_are_separate_inputs():
    both = adsil.grad(cubic, (0, 1))
    for a, b in [(X, 2 * X), (X, X), (X[:2], X[1:]), (X, X[::-1]), (X[::2], X[::2])]:
        assert_tree(both(a, b), (2 * a * b, a * a))
    assert_tree(adsil.grad(cubic, 1)(X, X), X * X)
    assert_tree(adsil.grad(cubic)(X, b=X), 2 * X * X)


def test_every_transform_agrees():
    def derivatives(x):
        return (
            adsil.vjp(cubic, x, x)[1](1.0),
            adsil.jacfwd(cubic, (0, 1))(x, x),
            adsil.jacrev(cubic, (0, 1))(x, x),
            adsil.vmap(adsil.grad(cubic, (0, 1)))(x[:, None], x[:, None])[1][:, 0],
            adsil.hessian(cubic)(x, x),
            adsil.grad(lambda y: np.sum(adsil.grad(cubic)(y, y)))(x),
        )

    pair = 2 * X * X, X * X
    assert_tree(adsil.jit(derivatives)(X), (pair, pair, pair, X * X, np.diag(2 * X), 4 * X))
    assert_tree(adsil.collect(cubic, "a", "b", derivatives=True)(X, X)[2]["b"], X * X)
    assert_tree(adsil.sparse_hessian(cubic)(X, X).toarray(), np.diag(2 * X))


def test_many_parameters_start_from_one_array():
    def f(parameters):
        return sum(k * p.sum() for k, p in enumerate(parameters))

    assert_tree(adsil.grad(f)((X,) * 12), tuple(np.full(3, float(k)) for k in range(12)))


def test_strided_arguments_are_separate_too():
    m = np.arange(1.0, 7).reshape(2, 3)
    for a in (m.T, m[:, 1:], np.broadcast_to(X, (2, 3))):
        assert_tree(adsil.grad(cubic, (0, 1))(a, a), (2 * a * a, a * a))


def one_pair_written(a, b, c, d):
    a *= 2
    return b.sum() + cubic(c, d)


def test_only_written_memory_has_one_gradient():
    y, twos = X.copy(), np.full(3, 2.0)
    found = adsil.grad(one_pair_written, range(4))(y, y, X, X)
    assert_tree((found, y), ((twos, twos, 2 * X * X, X * X), 2 * X))


def test_a_closure_over_an_inner_argument_is_not_written():
    def f(s):
        return adsil.grad(lambda p: np.sum(adsil.grad(lambda q: (q @ q) * (p @ p))(s)))(s)

    assert_tree(adsil.jit(f)(X), 24 * X)
    assert_tree(adsil.hessian(lambda a: cubic(a, X))(X), np.diag(2 * X))


def two_layers(a, b):
    return a.w**2 * b.w


def changing(a, b):
    a.w *= 2
    return b.w**2


def comparing(a, b):
    return a.w * b.w if a is b else 0.0


def test_objects_are_separate_unless_changed_or_compared():
    layer = Layer(3.0)
    assert adsil.grad(two_layers, (0, 1))(layer, layer) == (Layer(18.0), Layer(9.0))
    assert adsil.grad(two_layers)(layer, layer) == Layer(18.0)
    assert adsil.grad(lambda m: m[0][0] + 2 * m[1][0])([[0.0]] * 2) == [[1.0], [2.0]]
    assert adsil.value_and_grad(comparing)(layer, layer) == (9.0, Layer(6.0))
    assert adsil.grad(changing, (0, 1))(layer, layer) == (Layer(24.0), Layer(24.0))
    assert layer.w == 6.0


def test_an_object_that_is_a_key_is_one_input():
    class Thing:
        def __init__(self):
            self.w = 3.0

    thing = Thing()
    value, gradient = adsil.value_and_grad(lambda a, b: len({a, b}) * a.w * b.w)(thing, thing)
    assert (value, gradient.w) == (9.0, 6.0)


def test_a_cycle_is_one_input():
    ring = Layer(3.0)
    ring.next = ring
    gradient = adsil.grad(lambda r: r.w * r.next.w)(ring)
    assert gradient.w == 6.0 and gradient.next is gradient


@pytest.mark.parametrize("f", [two_layers, changing, comparing])
def test_check_grads_nudges_objects_by_the_same_rule(f):
    layer = Layer(3.0)
    adsil.check_grads(f, (layer, layer))


def test_check_grads_nudges_arrays_by_the_same_rule():
    y = X.copy()
    adsil.check_grads(one_pair_written, (y[:2], y[1:], X, X))

    @adsil.custom_vjp
    def dot(a, b):
        return a @ b

    dot.defvjp(lambda a, b: (a @ b, (a, b)), lambda kept, g: (g * (kept[0] + kept[1]), None))
    with pytest.raises(AssertionError):  # only the sum of its two gradients is right
        adsil.check_grads(dot, (X, X))


def test_the_commands_agree(tmp_path):
    model = tmp_path / "model.py"
    supply = "def args():\n    x = numpy.array([3.0])\n    return x, x\n"
    model.write_text(
        f"import numpy\ndef f(a, b):\n    y = a[0] ** 2 * b[0]\n    return y\n{supply}"
    )
    assert json.loads(run_command("adsil", "grad", model, "--json").out)["grad"] == [[18], [9]]
    assert json.loads(run_command("adsil", "check", model, "--json").out)["ok"]
    found = run_command("adsil", "frames", model, "--line", "2", "--json")
    assert [json.loads(found.out)[-1]["variables"][f"d_{name}"] for name in "ab"] == [[18], [9]]


def test_a_write_that_is_not_made_does_not_tie_two_inputs():
    def f(a, b, limit):
        if a[0] > limit:
            a *= 2.0
        return np.sum(a * b)

    gradient, x = adsil.grad(f), X.copy()
    assert_tree(gradient(x, x, 0.0), 8 * X)
    with pytest.raises(adsil.CompileError, match="did not change it"):
        gradient(x, x, 9.0)
