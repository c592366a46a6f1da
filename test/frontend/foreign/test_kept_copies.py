"""What a call in Python keeps or changes is never stale."""

import contextlib
import csv
import io
import json
import queue
import random
import threading
import types

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator
from support.against_python import interpreted

import adsil


class _Agent:
    def __init__(self, wealth):
        self.wealth = wealth


def _appends(x, n, kept):
    items = []
    for i in range(n):
        items.append(x * i)
        kept.put(items)


def _changes_an_early_row(x, n, kept):
    rows = [[x] for _ in range(n)]
    for row in rows:
        kept.put((n, row))
    rows[0].append(x)


def _changes_what_is_viewed(x, n, kept):
    table = {"a": x}
    view = types.MappingProxyType(table)
    table["a"] = 5.0
    return view["a"]


def _has_python_change_it(x, n, kept):
    agent = _Agent(x)
    kept.put(agent)
    for _ in range(n):
        kept.put([x])
    kept.get().wealth = 3.0
    return agent.wealth


def _changes_a_set(x, n, kept):
    kept.put(members := {1})
    members.add(2)


def _changes_a_default(x, n, kept):
    values = np.full(2, x)
    if n > 3:
        kept.put(lambda values=values: values[0])
    values[0] = 5.0
    return kept.get()()


def _assigns_what_a_generator_reads(x, n, kept):
    kept.put(x * i for i in range(n))
    x = 5.0
    return sum(kept.get())


def _keeps_a_generator_with_effects(x, n, kept):
    log = []
    kept.put(log.append(i) for i in range(n))
    return len(log)


@pytest.mark.parametrize("make", [np.ones, lambda n: [1.0] * n])
def test_a_generator_for_python_may_not_change_what_it_has_yielded(make):
    def states(n, is_copied):
        state = make(2)
        for _ in range(n):
            state[0] *= 2
            yield state.copy() if is_copied else state

    write = interpreted(lambda writer, n, is_copied: writer.writerows(states(n, is_copied)))
    write(csv.writer(text := io.StringIO()), 2, True)
    assert text.getvalue().split() == ["2.0,1.0", "4.0,1.0"]
    with pytest.raises(adsil.CompileError, match="after it has yielded"):
        write(csv.writer(text), 2, False)


def test_a_closure_that_python_keeps_follows_its_variables():
    def step(agent, scale):
        operator = LinearOperator((1, 1), lambda v: agent.wealth * scale * v, dtype=float)
        scale += 1
        agent.wealth += operator.matvec(np.ones(1))[0]
        agent.wealth += operator.matvec(np.ones(1))[0]

    def f(x, n, kept):
        agent = _Agent(x)
        for i in range(n):
            step(agent, x)
            if i < 2:
                kept.put(lambda: i + x)  # noqa: B023
        x = 5.0
        return agent.wealth

    kept = queue.SimpleQueue()
    assert interpreted(f)(1.0, 3, kept) == 3.0**6
    assert [kept.get()(), kept.get()()] == [7, 7]


def test_a_kept_closure_has_its_last_values_after_an_error():
    def fails(x, kept):
        scale = 1.0
        kept.put(lambda: scale)
        scale = x
        return 1 / (x - 2)

    def catches(x, kept):
        with contextlib.suppress(ZeroDivisionError):
            fails(x, kept)
        return kept.get()()

    kept = queue.SimpleQueue()
    assert interpreted(catches)(2.0, kept) == 2
    with pytest.raises(ZeroDivisionError):
        interpreted(fails)(2.0, kept)
    assert kept.get()() == 2
    assert kept.empty()


def test_python_sees_a_change_to_what_it_keeps_that_is_later_taken_back():
    def f(x, n, kept):
        items, table, seen = [1.0], {"a": 1.0}, []
        view = types.MappingProxyType(table)
        for i in range(n):
            items[0] = table["a"] = x
            seen.append(kept.queue[0][0] if i else view["a"])
            items[0] = table["a"] = 1.0
            if not i:
                kept.put(items)
        return seen, view["a"]

    def nested(x, kept):
        rows = [[1.0]]
        kept.put(rows)
        rows[0][0] = x
        seen = kept.queue[0][0][0]
        rows[0][0] = 1.0
        return seen

    assert interpreted(f)(2.0, 3, queue.Queue()) == f(2.0, 3, queue.Queue())
    with pytest.raises(adsil.CompileError, match="keeps a copy"):
        interpreted(nested)(2.0, queue.Queue())


def test_closures_whose_variables_stay_may_be_kept_in_a_loop():
    def later(y, kept):
        kept.put(lambda: y)

    def keeps(x, n, kept):
        for i in range(n):
            kept.put(lambda i=i: x * i)
            if i:
                later(x + i, kept)

    interpreted(keeps)(2.0, 3, kept := queue.SimpleQueue())
    assert [kept.get()() for _ in range(5)] == [0, 2, 3, 4, 4]


@pytest.mark.parametrize(
    "function",
    [
        *(_appends, _changes_an_early_row, _changes_what_is_viewed, _has_python_change_it),
        *(_changes_a_set, _changes_a_default),
        *(_assigns_what_a_generator_reads, _keeps_a_generator_with_effects),
    ],
)
def test_a_change_after_python_has_kept_a_copy_is_refused_at_that_call(function):
    with pytest.raises(adsil.CompileError, match=r"keeps a copy.*\n.*(put|Proxy)"):
        interpreted(function)(1.0, 20, queue.SimpleQueue())


def test_copies_that_stay_as_they_are_may_be_kept():
    def f(x, n, kept):
        rows = [[x] for _ in range(n)]
        for i, row in enumerate(rows):
            row.append(x * i)
            if i % 2:
                kept.put((i, row))
            else:
                row.append(0.0)
        table = json.loads(f'{{"a": {n}}}')
        table.setdefault("b", []).append(2)
        return x * len(table["b"]) + rows[1][1]

    kept = queue.SimpleQueue()
    assert adsil.jit(f)(3.0, 4, kept) == 6.0
    assert [kept.get(), kept.get()] == [(1, [3.0, 3.0]), (3, [3.0, 9.0])]


def test_python_keeps_the_callers_own_arguments():
    kept, given = queue.SimpleQueue(), ([1.0], np.ones(2), _Agent([2.0]))

    def f(items, array, agent):
        kept.put(items)
        kept.put(array)
        kept.put(agent)

    interpreted(f)(*given)
    assert all(kept.get() is original for original in given)


def test_what_python_changes_outside_is_not_read_as_it_was():
    results = []

    def work():
        results.append(2.0)

    def f(x):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        return x * len(results)

    with pytest.raises(adsil.CompileError, match=r"results is read here.*\n.*len"):
        interpreted(f)(1.0)


def test_random_choices_are_the_items_themselves():
    def trade(x, seed):
        rng, agents = random.Random(seed), [_Agent(x * i) for i in range(seed)]
        for _ in range(seed):
            giver, taker = rng.sample(agents, 2)
            giver.wealth, taker.wealth = giver.wealth - x, taker.wealth + x
            rng.choice(agents).wealth *= 2
        rng.shuffle(agents)
        np.random.default_rng(seed).shuffle(agents)
        return sum(i * agent.wealth for i, agent in enumerate(rng.choices(agents, k=9)))

    assert adsil.value_and_grad(trade)(2.0, 6) == (trade(2.0, 6), trade(1.0, 6))


def test_a_function_with_no_source_runs_in_python():
    square = eval("lambda n: n * n")
    assert interpreted(adsil.grad(lambda x, n: x * square(n)))(1.0, 3) == 9.0
    with pytest.raises(adsil.CompileError, match="no Python source"):
        adsil.grad(lambda x: square(x))(1.0)


def test_a_manager_in_python_sees_an_error_of_compiled_code():
    lock = threading.Lock()

    def f(x):
        try:
            with lock:
                return 1 / x
        except ZeroDivisionError:
            return -1.0

    assert (interpreted(f)(0.0), lock.locked()) == (-1.0, False)


@pytest.mark.parametrize("make_view", [types.MappingProxyType, dict.keys])
@pytest.mark.parametrize("is_passed", [False, True])
def test_a_view_of_a_dict_that_is_changed_is_refused(make_view, is_passed):
    view = make_view(table := {"a": 1.0})

    def f(given):
        (given or table)["b"] = 2.0
        return len(view)

    with pytest.raises(adsil.CompileError, match="changed here"):
        interpreted(f)(table if is_passed else None)


def test_an_iterator_that_python_has_been_given_is_not_used_again():
    def f(x, kept):
        kept.put(items := iter([x, 2.0]))
        return next(items, 0.0)

    with pytest.raises(adsil.CompileError, match="used again"):
        interpreted(f)(1.0, queue.SimpleQueue())
