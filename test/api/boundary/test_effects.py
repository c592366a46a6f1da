"""A compiled function gives what plain Python gives, and does the same to its arguments."""

import copy
import enum
from dataclasses import dataclass, field

import numpy as np
import pytest
from support.calls import assert_tree

import adsil


class Phase(enum.Enum):
    ICE = 0
    WATER = 1


@dataclass
class Tank:
    level: float
    history: list = field(default_factory=list)
    notes: dict = field(default_factory=dict)


def step(tank, x):
    tank.level *= x
    tank.history.append(tank.level)
    tank.notes["last"] = x
    return tank.level**2


def fill(tank, x):
    while tank.level < 10:
        step(tank, x)
    return tank.level


def swap(pair, x):
    pair[0], pair[1] = pair[1], pair[0]
    pair[0].level += x
    return pair[1].level * x


def note_sometimes(tank, x):
    if x > 1:
        tank.notes["big"] = x
    return x * tank.level


def scale_all(tanks, x):
    for tank in tanks:
        tank.level *= x
    return tanks[-1].level


def scale_rows(rows, x):
    for row in rows:
        row *= x
    return rows[0].sum()


def scale_numbers(numbers, x):
    for n in range(len(numbers)):
        numbers[n] *= x
    return sum(numbers)


CHANGES = [
    (step, Tank(2.0, [1.0])),
    (fill, Tank(2.0)),
    (swap, [Tank(1.0), Tank(2.0)]),
    (note_sometimes, Tank(2.0)),
    (scale_all, [Tank(float(n)) for n in range(20)]),
    (scale_rows, [np.full(2, float(n)) for n in range(20)]),
    (scale_numbers, [float(n) for n in range(50)]),
]


@pytest.mark.parametrize(("f", "argument"), CHANGES, ids=[f.__name__ for f, _ in CHANGES])
@pytest.mark.parametrize("differentiated", [False, True])
def test_effects_on_arguments_are_pythons(f, argument, differentiated):
    ours, theirs = copy.deepcopy(argument), copy.deepcopy(argument)
    if differentiated:
        value, (_, slope) = adsil.value_and_grad(f, (0, 1))(ours, 1.5)
        high, low = (f(copy.deepcopy(argument), 1.5 + nudge) for nudge in (1e-6, -1e-6))
        assert_tree(slope, (high - low) / 2e-6, 1e-6)
    else:
        value = adsil.jit(f)(ours, 1.5)
    assert_tree((value, ours), (f(theirs, 1.5), theirs))


def test_objects_keep_their_identity():
    first, second, x = Tank(1.0), Tank(2.0), np.ones(2)
    pair = [first, second]
    adsil.grad(swap, 1)(pair, 1.0)
    assert pair[0] is second and pair[1] is first
    tank, array, (a, b) = adsil.jit(lambda t, x: (t, x, [[1.0]] * 2))(first, x)
    assert tank is first and array is x and a is b


def test_an_argument_is_told_from_a_sentinel():
    default = Tank(2.0)

    def f(x, tank):
        return x * tank.level * (10 if tank is default else 1), type(x) is float

    for transform in (adsil.jit(f), adsil.grad(f, has_aux=True)):
        found = [transform(1.0, tank) for tank in (Tank(2.0), default, Tank(2.0))]
        assert found == [(2.0, True), (20.0, True), (2.0, True)]
    with pytest.raises(adsil.CompileError, match="cannot tell by `is`"):
        adsil.grad(f, 1, has_aux=True)(1.0, default)


def test_a_write_shows_in_a_long_list_of_views():
    def f(matrix, rows):
        matrix *= 2
        return rows[-1].sum()

    compiled, matrix = adsil.jit(f), np.ones((20, 2))
    assert compiled(matrix, list(matrix.copy())) == 2
    assert compiled(matrix, list(matrix)) == 8


def test_one_object_passed_twice_is_one_object():
    def f(a, b):
        a.level += 1
        return b.level

    compiled, tank = adsil.jit(f), Tank(1.0)
    assert compiled(Tank(1.0), Tank(1.0)) == 1.0
    assert compiled(tank, tank) == 2.0
    assert compiled(Tank(1.0), Tank(1.0)) == 1.0


def double(x):
    x *= 2
    return x.sum()


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_writes_reach_the_callers_array(dtype):
    whole = np.arange(6, dtype=dtype)
    assert adsil.jit(double)(whole[::2]) == 12
    assert whole.tolist() == [0, 1, 4, 3, 8, 5]


def test_a_read_only_array_is_not_written():
    x, compiled = np.ones(3), adsil.jit(double)
    compiled(x)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        compiled(x)
    assert x.tolist() == [2, 2, 2]


def test_a_rerun_for_a_masked_nan_writes_once():
    def f(x):
        x *= 2
        return np.sum(np.where(x > 0, np.sqrt(x), x))

    x = np.array([2.0, -1.0])
    assert_tree(adsil.grad(f)(x), np.array([0.5, 2.0]))
    assert x.tolist() == [4, -2]


def test_results_whose_structure_depends_on_the_run():
    def f(x, n):
        rows = [{"i": i, "v": np.full(i, x), "even": i % 2 == 0} for i in range(n)]
        phase = Phase.ICE if x < 0 else Phase.WATER
        return rows, None if n > 2 else (x, "few"), phase.name, f"{x:.2f} m", 0 if x < 0 else x

    compiled = adsil.jit(f)
    for args in ((1.5, 4), (-1.0, 0), (2.0, 2)):
        found, expected = compiled(*args), f(*args)
        assert_tree(found, expected)
        assert type(found[-1]) is type(expected[-1])


def test_scalars_keep_their_class():
    def f(x, v):
        return x + 1, v[0], v.size, v.argmax(), x > 0, v[0] > 0, Phase.ICE

    args = 1.0, np.ones(2)
    assert list(map(type, adsil.jit(f)(*args))) == list(map(type, f(*args)))


def test_an_argument_that_holds_itself():
    tank = Tank(2.0)
    tank.notes["self"] = tank
    gradient = adsil.grad(lambda t: t.level * t.notes["self"].level)(tank)
    assert gradient.level == 4.0 and gradient.notes["self"] is gradient


def test_a_change_to_an_argument_shows_through_a_closure():
    tank = Tank(1.0)

    def f(given):
        given.level += 1
        return tank.level

    compiled = adsil.jit(f)
    assert compiled(Tank(5.0)) == 1.0
    assert compiled(tank) == tank.level == 2.0
    with pytest.raises(adsil.CompileError, match="through a closure"):
        adsil.grad(f)(tank)


def test_errors_have_the_users_class_and_line():
    class Overflow(Exception):
        pass

    def f(x):
        if x > 1:
            raise Overflow(f"{x} is too much")
        return x

    with pytest.raises(Overflow, match=r"2\.0 is too much") as caught:
        adsil.grad(f)(2.0)
    assert f"{__file__}:{f.__code__.co_firstlineno + 2}:" in caught.value.__notes__[0]


def test_a_function_that_always_raises():
    def f(x):
        raise ValueError("never")

    for transform in (adsil.jit, adsil.grad, adsil.jacfwd):
        with pytest.raises(ValueError, match="never"):
            transform(f)(1.0)
