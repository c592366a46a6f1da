"""Subclasses of containers, objects as keys, `__new__`, metaclasses and None as a placeholder."""

import contextlib
import copy
import functools
from collections import UserDict, namedtuple
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pytest
from support.against_python import assert_as_python, interpreted, public_functions

import adsil


class Bunch(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        self.__dict__ = self


class Dotted(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


class Doubling(dict):
    def __getitem__(self, key):
        return 2 * super().__getitem__(key)

    def __missing__(self, key):
        return -1


class Trail(list):
    def __init__(self, items, unit="m"):
        super().__init__(items)
        self.unit = unit

    def total(self):
        return sum(self)


class Squares(Mapping):
    def __getitem__(self, key):
        return {1: 1, 2: 4}[key]

    def __iter__(self):
        return iter((1, 2))

    def __len__(self):
        return 2


@dataclass(frozen=True)
class Cell:
    row: int
    column: int


class Body:
    def __init__(self, mass):
        self.mass = mass


class Ordered(namedtuple("Ordered", "low high")):
    def __new__(cls, a, b):
        return super().__new__(cls, min(a, b), max(a, b))


class Tagging(type):
    def __call__(cls, *args):
        made = super().__call__(*args)
        made.tag = cls.__name__
        return made


class Shape(metaclass=Tagging):
    def __new__(cls, size):
        return super().__new__(cls) if size >= 0 else Body(size)

    def __init__(self, size):
        self.mass = size * size

    def __getattribute__(self, name):
        return 1.5 if name == "fixed" else super().__getattribute__(name)


RATES = Doubling(a=0.25)


def subclasses_of_dict(x, n):
    bunch, dotted, doubling = Bunch(a=x), Dotted(b=x), Doubling({n: x})
    bunch.b, bunch["c"], dotted.d = 2 * x, n, n
    found = doubling[3], doubling.get(n), RATES["a"], RATES["b"], len(doubling)
    return bunch, bunch.c, dotted.b, {**dotted}, found, isinstance(bunch, dict), bool(Dotted())


def subclasses_of_list(x, n):
    trail = Trail([x])
    for k in range(n):
        trail.append(k * x)
    twin = copy.copy(trail)
    twin += [1.0]
    return trail, twin.unit, twin.total(), trail[-1], trail == twin[:-1], np.array(trail)


def mixins(x, n):
    table = UserDict(a=x)
    table.setdefault("b", n)
    return list(table.items()), Squares().get(n), list(Squares().values()), n in Squares()


def objects_as_keys(x, n):
    heat = {Cell(0, 0): x}
    for k in range(n):
        heat[Cell(k % 2, 0)] = heat.get(Cell(k % 2, 0), 0.5) + x
    bodies = [Body(k * x) for k in range(n + 1)]
    forces = {body: body.mass for body in bodies}
    forces[bodies[n // 2]] += 1.0
    return list(heat.items()), list(forces.values()), Body(x) in forces


def own_construction(x, n):
    shape = Shape(x)
    return Ordered(x, 0.5), shape.mass, shape.tag, getattr(shape, "fixed", None)


@contextlib.contextmanager
def _forgiving(log, gain):
    log.append(gain)
    try:
        yield 2 * gain
    except ZeroDivisionError:
        log.append(0.0)
    finally:
        log.append(-gain)


def context_managers(x, n):
    log, pair = [], namedtuple("Pair", "log value")
    with _forgiving(log, x) as gain:
        x = gain
        if n == 3:
            return pair(log, x)
        x /= n
    return pair(log, x)


def placeholders(x, n):
    items, rows = [None] * (n + 1), [[None, None] for _ in range(2)]
    for k in range(n + 1):
        items[k] = k * x
        rows[k % 2][0], rows[k % 2][1] = x, k * x
    blocks = [None] * (n + 1)
    for k in range(n + 1):
        blocks[k] = np.ones(2) * k
    gaps = np.array([None, x], dtype=float)
    gaps[1] = None
    table = np.array(rows) if n > 0 else None
    return (
        np.array(items),
        float(np.sum(items)),
        np.concatenate(blocks),
        np.stack(blocks),
        gaps,
        table,
    )


def placeholders_in_arrays(x, n):
    slots, grid = np.empty(n + 1, dtype=object), np.full((2, 2), None)
    for k in range(n):
        slots[k] = np.ones(k + 1) * x
    for i in range(2):
        for j in range(2):
            grid[i, j] = x * i + j
    row = np.array([None] * 3)
    row[n % 3] = x
    filled = [part.sum() for part in slots if part is not None]
    return filled, grid.astype(float) @ np.ones(2), grid[1][0], grid.shape, row.tolist()


def arrays_of_arrays(x, n):
    grid = np.empty((1, 2), dtype=np.ndarray)
    grid[0, 0], grid[0, 1] = np.array([x, 1.0]), np.full(n, x * x)
    sizes = [cell.item().size for cell in np.nditer(grid, flags=["refs_ok"])]
    totals = [float(part.sum()) for part in grid.T.flat]
    return sizes, totals, {f"u{k}": k for k in range(grid.shape[1])}


def popped_from_sets(x, n):
    kinds, known = {type(item) for item in (x, 2 * x)}, {1, 4, 6}
    popped = [known.pop(), known.pop()]
    known.add(2)
    popped.append(known.pop())
    known.clear()
    known.update((0, 7))
    work = {3 * k + 1 for k in range(n)}
    while work:
        popped.append(work.pop())
        if popped[-1] > 3:
            work.add(popped[-1] - 4)
    return kinds.pop() is float, popped, known.pop(), work.pop() if n == 1 else None


@pytest.mark.parametrize("function", public_functions(globals()), ids=lambda f: f.__name__)
def test_as_python(function):
    assert_as_python(function, [(0.7, 0), (-1.3, 1), (0.75, 3)])


def test_a_derivative_passes_through_placeholders():
    def f(x):
        slots = np.full(3, None)
        for k in range(3):
            slots[k] = x**k
        return np.sum(slots)

    assert adsil.grad(f)(2.0) == 5.0


def test_a_view_as_a_subclass_is_refused_with_advice():
    class Vector(np.ndarray):
        pass

    with pytest.raises(adsil.CompileError, match=r"(?s)subclass of ndarray.*use a plain array"):
        adsil.grad(lambda x: x.view(Vector)[0])(np.ones(2))


def test_a_subclass_is_a_tree():
    def loss(p, trail):
        trail.append(p.a)
        return p.a * p["b"] * trail.total()

    trail = Trail([1.0], "km")
    gradient = adsil.grad(loss)(Bunch(a=2.0, b=5.0), trail)
    assert (type(gradient), gradient, gradient.a) == (Bunch, {"a": 25.0, "b": 6.0}, 25.0)
    assert (trail, trail.unit) == ([1.0, 2.0], "km")


def test_an_argument_that_is_also_a_key():
    earth, moon = Body(81.0), Body(1.0)
    radii = {earth: 3.7}
    f = interpreted(lambda body: radii.get(body, 1.0) * body.mass)
    assert [f(moon), f(earth), f(moon)] == [1.0, 3.7 * 81.0, 1.0]


def test_a_cached_call_on_constants_gives_what_python_has_cached():
    scale = [1.0]
    first = functools.cache(lambda name: scale[0])
    f = interpreted(lambda x: x * first("a"))
    first("a")
    scale[0] = 5.0
    assert f(2.0) == 2.0
    first.cache_clear()
    assert f(2.0) == 10.0


def test_an_outdated_cache_is_refused():
    scale = [2.0]
    square = functools.cache(lambda x: scale[0] * x * x)
    gradient = adsil.grad(lambda x: square(x))
    assert (gradient(3.0), square(3.0), gradient(3.0)) == (12.0, 18.0, 12.0)
    scale[0] = 5.0
    with pytest.raises(adsil.CompileError, match="outdated"):
        gradient(3.0)


class _Spring:
    def __init__(self, stiffness):
        self.stiffness = stiffness

    @functools.cache  # noqa: B019
    def force(self, x):
        return self.stiffness * x


def test_a_cached_method_is_as_stale_as_in_python_or_refused():
    def twice(spring, x):
        first = spring.force(x)
        spring.stiffness = 7.0
        return first + spring.force(x)

    assert adsil.jit(twice)(_Spring(1.0), 2.0) == twice(_Spring(1.0), 2.0) == 4.0
    spring, gradient = _Spring(3.0), adsil.grad(lambda x, spring: spring.force(x))
    assert (spring.force(2.0), gradient(2.0, spring)) == (6.0, 3.0)
    spring.stiffness = 5.0
    with pytest.raises(adsil.CompileError, match="outdated"):
        gradient(2.0, spring)
