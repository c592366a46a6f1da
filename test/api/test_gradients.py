"""grad and value_and_grad: the structure of arguments and results, and what they refuse."""

import math
import pickle
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from support.calls import assert_tree, compilations

import adsil


@dataclass(frozen=True)
class Spring:
    stiffness: float
    coils: int
    label: str = "coil"


class Point(NamedTuple):
    x: float
    y: float


class Body:
    def __init__(self, mass, at):
        self.mass, self.at = mass, at

    def moment(self, scale):
        return scale**2 * self.mass * self.at.x

    def __call__(self, scale):
        return self.mass * scale**3


class Slotted:
    __slots__ = ("a", "b")


def cube(x):
    """Its docstring."""
    return x**3


def test_a_float_gives_floats():
    value, slope = adsil.value_and_grad(lambda x: x * math.sin(x))(0.5)
    assert (type(value), type(slope)) == (float, float)
    assert_tree((value, slope), (0.5 * math.sin(0.5), math.sin(0.5) + 0.5 * math.cos(0.5)))


@pytest.mark.parametrize("x", [2, np.float64(2), np.float32(2), np.int64(2), np.array(2.0)])
def test_any_kind_of_number_is_differentiated(x):
    assert_tree(adsil.grad(cube)(x), 12.0)


def test_a_gradient_has_its_arguments_structure():
    def energy(model):
        spring, body = model["spring"], model["bodies"][0]
        return spring.stiffness * spring.coils * body.at.y**2 + body.mass * model["field"].sum()

    model = {
        "spring": Spring(3, 4),
        "bodies": [Body(2.0, Point(1.0, 0.5))],
        "field": np.array([[1.0, 2.0]]),
        "other": (None, True, 7, np.arange(2)),
    }
    expected = {
        "spring": Spring(1.0, None, None),
        "bodies": [Body(3.0, Point(0.0, 12.0))],
        "field": np.array([[2.0, 2.0]]),
        "other": (None, None, None, None),
    }
    assert_tree(adsil.grad(energy)(model), expected)


def test_other_containers():
    slotted = Slotted()
    slotted.a, slotted.b = 2.0, 3.0
    tree = [SimpleNamespace(k=5.0), OrderedDict(z=7.0), defaultdict(float, {1: 11.0}), slotted]
    gradient = adsil.grad(lambda t: t[0].k * t[1]["z"] + t[2][1] * t[3].a)(tree)
    assert_tree(
        gradient[:3], [SimpleNamespace(k=7.0), OrderedDict(z=5.0), defaultdict(None, {1: 2.0})]
    )
    assert (gradient[3].a, gradient[3].b) == (11.0, 0.0)


def test_leaves_that_cannot_be_compiled_are_passed_on():
    data = {"x": 2.0, "names": np.array(["a", "b"]), "seed": 2**80, "file": Path("data.csv")}
    gradient, aux = adsil.grad(lambda d: (d["x"] ** 2, d["names"]), has_aux=True)(data)
    assert gradient == {"x": 4.0, "names": None, "seed": None, "file": None}
    assert aux is data["names"]


def test_argnums_keywords_and_aux():
    def f(a, b, c, *, power=1):
        return a * b**power * c[0], {"twice": 2 * a, "name": "f", "c": c * a}

    c = np.array([5.0, 1.0])
    (value, aux), gradients = adsil.value_and_grad(f, (-1, 1), has_aux=True)(2.0, 3.0, c, power=2)
    assert_tree((value, aux), (90.0, {"twice": 4.0, "name": "f", "c": 2 * c}))
    assert_tree(gradients, (np.array([18.0, 0.0]), 60.0))
    assert_tree(adsil.grad(f, has_aux=True)(2.0, 3.0, c)[0], 15.0)


def test_methods_partials_callable_objects_and_ufuncs():
    body = Body(2.0, Point(5.0, 0.0))
    assert adsil.grad(body.moment)(3.0) == 60.0
    assert adsil.grad(body)(3.0) == 54.0
    assert adsil.grad(partial(Body.moment, body))(3.0) == 60.0
    assert_tree(adsil.grad(np.sin)(1.0), math.cos(1.0))


def test_a_transform_binds_as_a_method():
    @dataclass
    class Scale:
        by: float

        @adsil.jit
        def apply(self, x):
            return self.by * x

    assert Scale(2.0).apply(4.0) == 8.0
    assert adsil.grad(lambda s: s.apply(4.0))(Scale(2.0)).by == 4.0


def test_long_lists_are_data():
    def f(springs, weights):
        return sum(w * s.stiffness**2 * s.coils for s, w in zip(springs, weights, strict=True))

    gradient = adsil.grad(f, (0, 1))
    with compilations() as spy:
        for count in (30, 500):
            springs = [Spring(n / 4, n % 3, "ab"[n % 2]) for n in range(count)]
            weights = [n + 0.5 for n in range(count)]
            pairs = list(zip(springs, weights, strict=True))
            by_spring = [Spring(2 * w * s.stiffness * s.coils, None, None) for s, w in pairs]
            by_weight = [s.stiffness**2 * s.coils for s in springs]
            assert_tree(gradient(springs, weights), (by_spring, by_weight))
    assert spy.call_count == 1


def test_an_int_in_a_list_of_any_length_has_no_derivative():
    for count in (2, 30):
        gradient = adsil.grad(lambda xs: sum(x * x for x in xs))([2, 1.5] * count)
        assert gradient == [None, 3.0] * count
    _, pullback = adsil.vjp(lambda xs: xs[0] * xs[-1], [2, 1.5] * 30)
    assert pullback(1.0)[0][-3:] == [0.0, None, 2.0]


def test_a_long_list_of_lists():
    rows = [[float(n)] * (n % 3) for n in range(20)]
    gradient = adsil.grad(lambda rows: sum(sum(row) * len(row) for row in rows))(rows)
    assert gradient == [[len(row)] * len(row) for row in rows]


def test_a_long_list_of_arrays_of_unequal_length():
    rows = [np.arange(1.0, 2 + n % 4) for n in range(40)]
    gradient = adsil.grad(lambda rows, x: sum(x[0] * np.sum(r**2) for r in rows), (0, 1))
    total = sum(np.sum(r**2) for r in rows)
    assert_tree(gradient(rows, np.array([3.0])), ([6 * r for r in rows], np.array([total])))


def weighted(x):
    return np.sum(x**2 * np.arange(1, x.size + 1).reshape(x.shape))


def read_only(array):
    array.flags.writeable = False
    return array


GRID = np.arange(1.0, 13.0).reshape(3, 4)
ODD_ARRAYS = {
    "strided": GRID[::-1, ::2],
    "fortran": np.asfortranarray(GRID),
    "read-only": read_only(GRID.copy()),
    "empty": np.zeros((0, 3)),
    "integer": GRID.astype(np.int16),
    "float32": GRID.astype(np.float32),
    "big-endian": GRID.astype(">f8"),
    "broadcast": np.broadcast_to(GRID[0], (3, 4)),
    "field": np.array([[(1, 2.0), (3, 4.0)]], "i1,f8")["f1"],
}


@pytest.mark.parametrize("kind", ODD_ARRAYS)
def test_odd_arrays_are_ordinary_input(kind):
    x = ODD_ARRAYS[kind]
    value, gradient = adsil.value_and_grad(weighted)(x)
    assert gradient.dtype == (np.float32 if kind == "float32" else np.float64)
    assert_tree(
        (value, gradient), (weighted(x), 2.0 * x * np.arange(1, x.size + 1).reshape(x.shape))
    )


def test_a_closure_over_the_argument_is_a_constant():
    start = np.array([1.0, 2.0])
    gradient = adsil.grad(lambda x: x @ start)
    assert_tree(gradient(start + 1), start)
    assert_tree(gradient(start), start)


def test_stop_gradient():
    def f(x, v):
        fixed = adsil.stop_gradient({"x": x, "v": v, "n": 2})
        return x * fixed["x"] * fixed["n"] + v @ fixed["v"]

    v = np.array([1.0, 2.0])
    assert_tree(adsil.value_and_grad(f, (0, 1))(3.0, v), (f(3.0, v), (6.0, v)))


def test_a_masked_nan_does_not_spoil_later_calls():
    gradient = adsil.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), x)))
    for x, slope in ((4.0, 0.25), (-1.0, 1.0), (0.25, 1.0)):
        assert_tree(gradient(np.array([x])), np.array([slope]))


def test_a_transform_keeps_its_functions_name_and_pickles():
    for transform in (adsil.jit, adsil.grad, adsil.hessian, adsil.custom_vjp):
        assert (transform(cube).__name__, transform(cube).__doc__) == ("cube", "Its docstring.")
    assert pickle.loads(pickle.dumps(adsil.grad(np.sin)))(0.0) == 1.0


@pytest.mark.parametrize(
    ("transform", "args", "message"),
    [
        (adsil.grad(lambda x: x * 2), [np.ones(2)], "needs a scalar.*an array of rank 1"),
        (adsil.grad(lambda x: (x, x)), [1.0], "(?s)a tuple of 2.*has_aux"),
        (adsil.grad(lambda x: None), [1.0], "returns None"),
        (adsil.grad(cube, has_aux=True), [1.0], "cube must return a pair"),
        (adsil.grad(cube, 1), [1.0], "argnums is 1, but cube was given 1 positional argument"),
        (adsil.grad(cube, (0, -1)), [1.0], "names an argument twice"),
        (adsil.grad(cube), [np.ones(2, np.float16)], "x is an array of float16"),
        (adsil.grad(cube), [np.ma.ones(2)], "x is a MaskedArray"),
        (adsil.grad(lambda d: d["a"]), [Counter(a=1.0)], "by d, which is a Counter"),
        (adsil.jit(cube), [2**70], "x does not fit in 64 bits"),
    ],
)
def test_misuse_is_reported_at_the_function(transform, args, message):
    with pytest.raises(adsil.CompileError, match=message) as caught:
        transform(*args)
    assert caught.value.diagnostics[0].file == __file__


def test_bad_options_are_refused_at_once():
    with pytest.raises(TypeError, match="argnums is 'x'"):
        adsil.grad(cube, "x")
    with pytest.raises(TypeError, match="expected a function, found float"):
        adsil.grad(cube(1.0))


def test_a_handler_does_not_take_a_complex_power_for_an_error_of_pythons():
    def f(x):
        try:
            return abs(x**0.5)
        except ValueError:
            return -1.0

    with pytest.raises(ValueError, match="complex"):
        adsil.grad(f)(-4.0)
