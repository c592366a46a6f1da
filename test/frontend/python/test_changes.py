"""Changes to globals and closed-over objects are written back, even those made before an error."""

import copy
import threading

import numpy as np
import pytest
from support.against_python import interpreted
from support.sources import define

import adsil

MODEL = """
calls, best, history, totals, table = 0, None, [], [0.0], {"seen": 1}

class Meter:
    made = 0
    def __init__(self):
        self.level, self.peer = 1.0, totals
        Meter.made += 1
    def read(self, x):
        self.level *= x
        self.last = x
        return self.level

class Limit(Exception):
    def __init__(self, excess):
        super().__init__("too large", excess)
        self.excess = excess

def counter():
    count = 0
    def tick():
        nonlocal count
        count += 2
    return tick, lambda: count

meter, (tick, ticks) = Meter(), counter()

def f(x):
    global calls, best
    calls += 1
    if best is None or x < best:
        best = x
    for k in range(calls):
        history.append((k, x))
    totals[0] += x
    table["seen"] += Meter().made
    tick()
    print("read", ticks())
    y = meter.read(x) * meter.peer[0]
    if x > 5:
        raise Limit(x - 5)
    return y / (x - 3.0)

def state():
    is_shared = meter.peer is totals
    return calls, best, history, totals, table, Meter.made, ticks(), vars(meter), is_shared
"""


def outcome(function, x):
    try:
        return function(x)
    except Exception as error:
        return type(error).__name__, getattr(error, "excess", None), error.args


def test_each_kind_of_variable_ends_as_in_python(capsys):
    ours, theirs = define(MODEL), define(MODEL)
    compiled = adsil.value_and_grad(ours["f"])
    for x in (2.0, 1.5, 3.0, 7.0, 4.0):
        level, total = theirs["meter"].level, theirs["totals"][0]
        wanted, printed = outcome(theirs["f"], x), capsys.readouterr().out
        found = outcome(compiled, x)
        assert ours["state"]() == theirs["state"]()
        assert capsys.readouterr().out == printed
        if isinstance(wanted, float):
            slope = (level * (total + 2 * x) - wanted) / (x - 3.0)
            assert found == pytest.approx((wanted, slope))
        else:
            assert found == wanted


def test_a_growing_log_and_a_new_instance_compile_nothing():
    class Model:
        def __init__(self):
            self.log, self.count = [], 0

        def loss(self, x):
            self.count += 1
            self.log.append(x.copy())
            return np.sum(x * x)

    first, second, x = Model(), Model(), np.ones(2)
    gradient = adsil.grad(first.loss)
    for _ in range(20):
        gradient(x)
    adsil.grad(second.loss)(2 * x)
    assert (first.count, len(first.log), second.count) == (20, 20, 1)
    assert second.log[0].tolist() == [2, 2]
    assert len(gradient._dispatcher._members) == 1


def test_a_global_that_is_also_an_argument():
    log = [1.0]

    def f(x, items):
        log.append(x)
        items.append(len(log) * x)
        return sum(log)

    compiled, other = interpreted(f), []
    assert compiled(2.0, other) == 3.0
    assert compiled(3.0, log) == 15.0
    assert (log, other) == ([1.0, 2.0, 3.0, 9.0], [4.0])


def test_changes_to_arguments_before_an_error_are_kept():
    def f(log, array, n):
        for k in range(5):
            log.append(k)
            array[k] += 1 / (n - k)

    def after(function):
        args = copy.deepcopy(([], np.zeros(5), 2))
        with pytest.raises(ZeroDivisionError):
            function(*args)
        return args[0], args[1].tolist()

    assert after(adsil.jit(f)) == after(f)


def test_lanes_may_not_change_a_global():
    log = []
    with pytest.raises(adsil.CompileError, match="inside a mapped function"):
        adsil.vmap(lambda x: log.append(x) or x)(np.ones(3))


def test_closures_that_share_a_variable_only_sometimes():
    def variable():
        value = 1.0

        def assign(x):
            nonlocal value
            value = x

        return assign, lambda: value

    def slope(assign, read):
        return adsil.grad(lambda x: assign(x) or read() * x)(2.0)

    assert [slope(variable()[0], variable()[1]), slope(*variable())] == [1.0, 4.0]


def test_a_training_loop_keeps_what_its_loss_records():
    log, last = [], np.zeros(1)

    def loss(x):
        nonlocal last
        last = x * 1.0
        log.append(last[0])
        return x[0] ** 2

    def train(x, steps):
        for _ in range(steps):
            x = x - 0.25 * adsil.grad(loss)(x)

    interpreted(train)(np.array([8.0]), 3)
    assert (log, last.tolist()) == ([8.0, 4.0, 2.0], [2.0])


def _countdown(log, n):
    log.append(1.0 * n)
    return 1 / n + _countdown(log, n - 1)


def _logged(x, log, counts):
    log.append(0.5)
    counts += 1.0
    if x > 1:
        raise ValueError
    return x


def _in_gradients(log, counts):
    for i in range(5 * len(counts)):
        log.append(2.0)
        adsil.grad(lambda x, *rest: x * adsil.grad(_logged)(x, *rest))(1.0 * i, log, counts)


def _in_lanes(log, counts):
    log.append(2.0)
    return adsil.vmap(lambda row: _logged(2.0, [], row))(counts[None])


@pytest.mark.parametrize(
    ("f", "logged", "count"),
    [
        (lambda log, counts: _countdown(log, len(counts) + 1), [2.0, 1.0, 0.0], 0.0),
        (_in_gradients, [2.0, 0.5] * 3, 3.0),
        (_in_lanes, [2.0], 1.0),
    ],
)
def test_changes_outlast_an_error_in_a_recursion_or_a_nested_transform(f, logged, count):
    log, counts = [9.0], np.zeros(1)
    with pytest.raises((ValueError, ZeroDivisionError)):
        adsil.jit(f)(log, counts)
    assert (log, counts[0]) == ([9.0, *logged], count)


def test_an_error_in_a_recursion_is_caught_outside_it():
    def power(x, n):
        return x * power(x, n - 1) if n else 1 / x

    def f(x, n):
        try:
            return power(x, n)
        except ZeroDivisionError:
            return 1 + 5 * x

    assert [adsil.value_and_grad(f)(x, 4) for x in (0.0, 2.0)] == [(1.0, 5.0), (8.0, 12.0)]


def test_changes_outlast_an_error_in_a_nested_transform_beside_another_thread():
    log, counts, done = [9.0], np.zeros(1), threading.Event()
    bystander = threading.Thread(target=done.wait)
    bystander.start()
    try:
        with pytest.raises(ValueError):
            adsil.jit(_in_lanes)(log, counts)
    finally:
        done.set()
        bystander.join()
    assert (log, counts[0]) == ([9.0, 2.0], 1.0)
