"""`adsil.collect`: its names, histories and derivatives, against closed forms."""

import functools
import importlib
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adsil


@dataclass
class Spring:
    stiffness: float

    def force(self, stretch):
        pull = self.stiffness * stretch
        return soften(pull)


def soften(pull):
    half = 0.5
    return half * pull


@dataclass
class Rig:
    springs: dict
    spares: list

    def load(self, x):
        front = self.springs["front"]
        return front.force(x) + self.spares[0].force(2 * x)


def rigged(rig, x):
    total = rig.load(x)
    return soften(total)


RIG = Rig({"front": Spring(3.0)}, [Spring(5.0)])


def test_names_follow_calls_and_start_afresh_at_methods():
    result, values = adsil.collect(rigged)(RIG, 2.0)
    assert result == 6.5
    assert values == {
        "rig.springs.front.stiffness": 3.0,
        "rig.spares.0.stiffness": 5.0,
        "x": 2.0,
        "total": 13.0,
        "load.x": 2.0,
        "load.front.stiffness": 3.0,
        "load.return": 13.0,
        **{
            f"{part}.force.{name}": value
            for part, stretch, pull in [("springs.front", 2.0, 6.0), ("spares.0", 4.0, 20.0)]
            for name, value in {
                "stretch": stretch,
                "pull": pull,
                "soften.pull": pull,
                "soften.half": 0.5,
                "soften.return": pull / 2,
                "return": pull / 2,
            }.items()
        },
        "soften.pull": 13.0,
        "soften.half": 0.5,
        "soften.return": 6.5,
    }


def test_patterns_and_the_derivatives_of_constants():
    _, values, slopes = adsil.collect(rigged, "springs*half", "tot?l", derivatives=True)(RIG, 2.0)
    assert values == {"springs.front.force.soften.half": 0.5, "total": 13.0}
    assert slopes == {"springs.front.force.soften.half": 3.0, "total": 0.5}


def test_on_a_clash_the_parameters_name_stays():
    def pair(left, right, x):
        return left.force(x) + right.force(x)

    _, values = adsil.collect(pair, "*force.pull")(Spring(1.0), Spring(2.0), 3.0)
    assert values == {"left.force.pull": 3.0, "right.force.pull": 6.0}


def test_a_pattern_that_matches_nothing():
    with pytest.raises(adsil.CompileError, match=r"nearest names are springs\.front\.force\."):
        adsil.collect(rigged, "spring.front.*")(RIG, 2.0)
    with pytest.raises(TypeError, match="a pattern is a string"):
        adsil.collect(rigged, ["x"])


def grow(x, steps):
    total = 0
    for k in range(steps):
        if k % 2:
            odd = x * k
            total += odd
        x = x * 2.0
    is_big = x > 1.0
    return total + x if is_big else x


def test_history_has_each_assignment_once_in_order():
    _, values, slopes = adsil.collect(grow, history=True, derivatives=True)(1.0, 4)
    assert {name: history.tolist() for name, history in values.items()} == {
        "x": [1, 2, 4, 8, 16],
        "steps": [4],
        "total": [0, 2, 26],
        "k": [0, 1, 2, 3],
        "odd": [2, 24],
        "is_big": [True],
    }
    assert (values["k"].dtype, values["is_big"].dtype) == (int, bool)
    assert set(slopes) == {"x", "total", "odd"}
    assert slopes["x"].tolist() == [42, 21, 10, 5, 1]
    assert_allclose(slopes["total"], [math.nan, 1, 1])  # it was an integer at first


@pytest.mark.parametrize("history", [False, True])
def test_a_name_whose_line_did_not_run_is_absent(history):
    collector = adsil.collect(grow, "odd", "k", history=history, derivatives=True)
    assert [set(found) for found in collector(1.0, 1)[1:]] == [{"k"}, set()]
    assert [set(found) for found in collector(1.0, 2)[1:]] == [{"k", "odd"}, {"odd"}]


def march(state, steps):
    weights = np.zeros(2)
    for i in range(2):
        weights[i] = i + 1.0
    for _ in range(steps):
        state += weights
    old, new = np.ones(2), np.zeros(2)
    for _ in range(2):
        old, new = new, old
        new[:] = state * 2.0 + old
    return np.sum(new * weights)


def test_arrays_that_change_in_place():
    state = np.array([1.0, 1.0])
    result, values, slopes = adsil.collect(march, history=True, derivatives=True)(state, 2)
    assert result == 52
    assert state.tolist() == [3, 5]
    assert values["weights"].tolist() == [[1, 2]]
    assert slopes["weights"].tolist() == [[12 + 8, 20 + 16]]
    assert values["state"].tolist() == [[1, 1], [2, 3], [3, 5]]
    assert values["new"].tolist() == [[0, 0], [6, 10], [12, 20]]
    assert slopes["new"].tolist() == [[1, 2]] * 3
    assert slopes["old"].tolist() == [[0, 0], [1, 2], [1, 2]]
    _, last, slopes = adsil.collect(march, "state", "new", derivatives=True)(np.ones(2), 2)
    assert (last["state"].tolist(), last["new"].tolist()) == ([3, 5], [12, 20])
    assert (slopes["state"].tolist(), slopes["new"].tolist()) == ([4, 8], [1, 2])


def test_a_history_whose_shape_varies_is_a_list():
    def halve(a):
        while len(a) > 1:
            a = a[::2] + a[1::2]
        return a[0]

    _, values = adsil.collect(halve, history=True)(np.arange(4.0))
    assert [stage.tolist() for stage in values["a"]] == [[0, 1, 2, 3], [1, 5], [6]]


def test_a_recursive_function_keeps_one_name():
    def power(x, n):
        if n == 0:
            return 1.0
        lower = power(x, n - 1)
        return x * lower

    def f(x, n):
        return power(x, n)

    _, values, slopes = adsil.collect(f, "*lower", history=True, derivatives=True)(2.0, 3)
    assert {name: each.tolist() for name, each in values.items()} == {"power.lower": [1, 2, 4]}
    assert slopes["power.lower"].tolist() == [8, 4, 2]


def spread(*a):
    return np.tile(np.squeeze(np.asarray(a)), 2) ** 2


def ratios(a):
    return a[::2] / np.sqrt(a[1::2])


def test_an_array_result_gives_the_jacobian_at_each_stage():
    def chain(x, y, z):
        first = spread(x, y, z)
        second = spread(first)
        third = spread(second)
        return ratios(third)

    point = (12.0, 3.1, 0.8)
    result, values, slopes = adsil.collect(chain, derivatives=True)(*point)
    assert_allclose(result, [4.6558955e06, 8.0908667e-06, 2.0822533e04] * 4, 1e-6)
    stages = {"third": [ratios], "second": [spread, ratios], "first": [spread, spread, ratios]}
    for name, rest in stages.items():
        steps = values[name] + 1e-30j * np.eye(len(values[name]))
        ends = [functools.reduce(lambda a, stage: stage(a), rest, step) for step in steps]
        assert_allclose(slopes[name], np.imag(ends).T * 1e30, 1e-10)
    assert [slopes[name].shape for name in stages] == [(12, 24), (12, 12), (12, 6)]
    assert_allclose([slopes[name] for name in "xyz"], adsil.jacrev(chain, (0, 1, 2))(*point))


def two_results(x):
    y = x * x
    return {"cube": y * x, "both": np.array([y, -y]), "count": 2}


def assert_like_the_result(slope):
    assert (slope["cube"], slope["both"].tolist(), slope["count"]) == (3, [1, -1], None)


def test_a_derivative_has_the_results_structure():
    collector = adsil.collect(two_results, "y", derivatives=True)
    assert_like_the_result(collector(3.0)[2]["y"])
    assert_like_the_result(adsil.jit(collector)(3.0)[2]["y"])


def test_collected_values_can_be_differentiated():
    def penalty(x, steps):
        _, values = adsil.collect(grow, "odd", "x", history=True)(x, steps)
        return np.sum(values["odd"] ** 2) if "odd" in values else values["x"][-1]

    gradient = adsil.grad(penalty)
    assert gradient(1.0, 4) == 2 * (2**2 + 24**2)
    assert gradient(1.0, 1) == 2


def test_collected_derivatives_can_be_differentiated():
    def slope(x):
        return adsil.collect(two_results, "y", derivatives=True)(x)[2]["y"]["cube"] ** 2

    assert adsil.grad(slope)(3.0) == 6


def test_collect_under_vmap():
    _, values = adsil.vmap(adsil.collect(soften, "pull", "half"))(np.array([1.0, 2.0]))
    assert (values["pull"].tolist(), values["half"].tolist()) == ([1, 2], [0.5, 0.5])


def test_a_methods_object_counts_as_an_argument():
    _, values = adsil.collect(RIG.load, "*.force.pull")(2.0)
    assert values == {"springs.front.force.pull": 6.0, "spares.0.force.pull": 20.0}


def test_each_tyre_of_the_vehicle_has_its_own_history_and_derivative(monkeypatch):
    """Scaling a tyre's `mu` scales each of its peaks, so the derivatives must sum to that slope."""
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples")
    vehicle = importlib.import_module("vehicle")
    collector = adsil.collect(vehicle.f, "tyres.*.peak", history=True, derivatives=True)
    _, values, slopes = collector(*vehicle.args(), 0.01, 40)

    def score(side, factor):
        car, speed = vehicle.args()
        car.tyres[side] = replace(car.tyres[side], mu=car.tyres[side].mu * factor)
        return vehicle.f(car, speed, 0.01, 40)

    for side in ("front", "rear"):
        name = f"tyres.{side}.lateral_force.peak"
        assert values[name].shape == (80,)
        expected = (score(side, 1 + 1e-5) - score(side, 1 - 1e-5)) / 2e-5
        assert values[name] @ slopes[name] == pytest.approx(expected, 1e-5)
