"""Corners of the language, against CPython."""

import collections
import copy
import errno
import functools
import weakref
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator
from support.against_python import assert_as_python, interpreted, public_functions

import adsil
from adsil.api.boundary import compilation


@dataclass
class _Body:
    position: np.ndarray


class _Node:
    def __init__(self, value, parent=None):
        self.value, self.parent, self.children = value, parent, []
        if parent:
            parent.children.append(self)

    def scaled(self, v):
        return self.value * v


class _Scaler:
    def times(self, factor, x):
        return factor * x

    half = functools.partialmethod(times, 0.5)

    @functools.singledispatchmethod
    def size(self, x):
        return x

    @size.register
    def _(self, x: int):
        return -x


def methods_that_functools_makes(n):
    return _Scaler().half(n), _Scaler().size(n), _Scaler().size(n / 2)


def classes_that_depend_on_the_path(n):
    total, holds = 0.0, True
    for value in np.arange(n * 1.0):
        total, holds = total + value, holds and value < 9
    return round(total, 1), holds is True, holds is np.True_


def arrays_are_found_by_identity(n):
    a, b = np.ones(2), np.zeros(2)
    bodies = [_Body(a * k) for k in range(n + 1)]
    bodies.remove(bodies[0])
    return [a, b].index(b if n > 5 else a), len(bodies), a is b


def dicts_have_no_order(n):
    return bool((0, {"v": n}) < (0, {"v": 2}))


def calls_until_a_sentinel(n):
    stack = [0, *range(1, n)]
    return sum(iter(stack.pop, 0))


def containers_of_collections_leave(n):
    counts = collections.Counter(["a", "a", "b"])
    counts["b"] -= n
    lists = collections.defaultdict(list, a=[n])
    return collections.deque(range(n), maxlen=2), lists, counts["b"], collections.Counter("aab")


def an_error_is_returned(n):
    try:
        return 1 / n
    except ZeroDivisionError as error:
        return error


def an_error_number_picks_its_class(n):
    raise OSError(errno.ENOENT, "missing")


@pytest.mark.parametrize("function", public_functions(globals()))
def test_as_python(function):
    assert_as_python(function, [(0,), (2,), (3,)])


def test_a_closure_and_a_factory_leave():
    def make(x):
        weights, table = np.full(2, x), collections.defaultdict(lambda: 5.0)
        return (lambda t, k=2: k * t * weights.sum()), table

    function, table = adsil.jit(make)(3.0)
    assert (function(1.0), table["new"]) == (12.0, 5.0)


def test_linked_objects_of_the_callers_come_back():
    def walk(root):
        pending, found = [root], []
        while pending:
            found.append(node := pending.pop())
            node.value += node.parent.value if node.parent else 0.0
            pending += node.children
        return found

    leaf = _Node(3.0, middle := _Node(2.0, root := _Node(1.0)))
    assert interpreted(walk)(root) == [root, middle, leaf]
    assert leaf.value == 6.0


def test_an_object_on_the_heap_may_lack_a_field():
    def f(n):
        bodies = [_Body(1.0) for _ in range(n)]
        bodies[n // 2].mark = 2.0
        return [*bodies, *map(copy.copy, bodies)]

    assert [*map(vars, interpreted(f)(3))] == [*map(vars, f(3))]


def test_a_set_and_a_counter_among_the_arguments_are_changed():
    def f(x, seen, counts):
        seen.add(len(seen))
        counts["calls"] += 1
        return x * len(seen) * counts["calls"]

    gradient, seen, counts = adsil.grad(f), set(), collections.Counter()
    assert [gradient(1.0, seen, counts) for _ in range(2)] == [1, 4]
    assert gradient(1.0, set(), collections.Counter(calls=4)) == 5
    assert (seen, counts) == ({0, 1}, {"calls": 2})


def test_a_key_that_is_replaced_by_its_equal():
    def f(table):
        table[1.0] = table.pop(1)

    assert_as_python(f, [({1: 2.0},)])


def test_what_python_does_to_an_argument_by_another_route_is_not_missed():
    node = _Node(1.0)
    operator = LinearOperator((1, 1), node.scaled, dtype=float)
    change = eval("lambda: setattr(node, 'value', 5.0)", {"node": node})

    def assigns(node):
        node.value = 2.0
        return operator.matvec(np.ones(1))

    def reads(node):
        change()
        return node.value

    with pytest.raises(adsil.CompileError, match=r"not see the new value of \.value"):
        interpreted(assigns)(node)
    with pytest.raises(adsil.CompileError, match=r"node\.value is read here"):
        interpreted(reads)(node)


def test_a_weak_reference_to_a_copy_is_refused():
    with pytest.raises(adsil.CompileError, match="weakly"):
        interpreted(lambda x: weakref.ref(_Node(x))())(1.0)


def test_the_best_of_many_keys_needs_code_in_proportion(monkeypatch):
    sizes, optimise = [], compilation.optimise

    def counting(module, entries, level):
        sizes.append(sum(1 for _ in entries[0].instructions()))
        optimise(module, entries, level)

    monkeypatch.setattr(compilation, "optimise", counting)
    for count in (60, 120):
        table = {f"k{n}": float(n * 7 % 31) for n in range(count)}
        assert interpreted(lambda d: max(d, key=d.get))(table) == max(table, key=table.get)
    assert sizes[1] < 2.2 * sizes[0]


def test_a_number_has_the_attributes_of_its_class_on_the_path_taken():
    def f(x, way):
        number = 2 if way == 0 else x if way == 1 else np.float64(x)
        asked = [hasattr(number, name) for name in ("bit_length", "hex", "dtype")]
        return asked, getattr(number, "ndim", -1)

    compiled = adsil.jit(f)
    assert [compiled(1.5, way) for way in range(3)] == [f(1.5, way) for way in range(3)]
