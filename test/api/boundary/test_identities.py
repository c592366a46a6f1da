"""The caller's objects stay the caller's, however compiled code moves them, and in any thread."""

import copy
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from support.against_python import interpreted

import adsil
from adsil.runtime import claims
from adsil.runtime.undo import Undo


class _Member:
    def __init__(self, score):
        self.score = score


def test_a_sorted_list_holds_the_same_objects():
    def rank(x, members):
        members.sort(key=lambda member: -member.score)
        members.append(copy.copy(members[0]))
        return x * members[0].score, members[1]

    count = 3
    members = [_Member(float(n)) for n in range(count)]
    before = members.copy()
    slope, second = interpreted(adsil.grad(rank, has_aux=True))(1.0, members)
    assert (slope, members[:-1], second) == (count - 1, before[::-1], before[-2])
    assert members[-1] not in before
    assert vars(members[-1]) == vars(members[0]) == {"score": count - 1}


def test_an_item_of_a_long_list_is_returned_itself():
    members = [_Member(float(n)) for n in range(20)]
    assert interpreted(lambda items, n: items[n])(members, 7) is members[7]


def test_threads_lose_none_of_each_others_changes(monkeypatch):
    monkeypatch.setattr(claims, "_PATIENCE", 0.05)
    lock, sums, calls = threading.Lock(), [np.float64(0)] * 4, 0

    @adsil.jit
    def work(place, values):
        nonlocal calls
        with lock:
            calls += 1
        sums[place % 4] += np.sum(np.sqrt(values))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40), [np.ones(50_000)] * 40))
    assert (calls, sums) == (40, [500_000] * 4)


def test_a_call_that_waits_for_another_thread_is_overtaken(monkeypatch):
    monkeypatch.setattr(claims, "_PATIENCE", 0.05)
    entered, resume, counts = threading.Event(), threading.Event(), [0]

    @adsil.jit
    def count(waits):
        counts[0] += 1
        if waits:
            entered.set()
            resume.wait()

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(count, True)
        entered.wait()
        count(False)
        resume.set()
        waiting.result()
    assert counts == [2]


def _moves(a, b, fresh, n):
    out = []
    for k in range(n):
        out.append(a if k % 3 == 0 else b if k % 3 == 1 else fresh(a))
    last = a
    for _ in range(n - 2):
        last = fresh(last)
    return [a if n > 3 else b, b if n > 3 else None, last, last, *out]


def _twice(a, b, n):
    picked = a if n else b
    return picked, picked


def _grown(a, b, n):
    picked = a if n else b
    picked.append(1.0)
    return picked, picked.copy()


def test_arrays_lists_and_dicts_that_come_back_are_the_callers():
    def owners(results, *given):
        return [[result is one for one in given] for result in results]

    moves, twice = interpreted(adsil.jit(_moves)), interpreted(adsil.jit(_twice))
    for a in (np.ones((2, 2)), [1.0, 2.0], {"k": np.ones(2)}):
        b = copy.deepcopy(a)
        for n in (2, 4):
            found, expected = moves(a, b, copy.copy, n), _moves(a, b, copy.copy, n)
            assert owners(found, a, b) == owners(expected, a, b)
            np.testing.assert_equal(found, expected)
        assert owners(twice(a, b, 0), a, b) == [[False, True]] * 2
    square = np.arange(4.0).reshape(2, 2)
    assert adsil.jit(lambda a, n: a.T if n else None)(square, 1)[0, 1] == 2
    a, b = [0.0], [0.0]
    assert owners(adsil.jit(_grown)(a, b, 1), a, b) == [[True, False], [False, False]]
    assert (a, b) == ([0.0, 1.0], [0.0])


def _repeats(make, x, n):
    first, out = make(x), []
    last = first
    for i in range(n):
        if i % 3 == 2:
            last = make(x)
        out.append(last)
    return [first, last if n else None, last, *out]


def _sameness(things):
    return [[a is b for a in things] for b in things]


@pytest.mark.parametrize(
    "make",
    [lambda x: [x], lambda x: {"k": x}, _Member, lambda x: [x] * int(x), lambda x: np.zeros(2)],
)
def test_what_is_made_once_comes_back_as_one_object(make):
    ways = [interpreted(_repeats), _as_aux(_repeats)]
    for way in [adsil.jit(_repeats)] if type(make(1)) is np.ndarray else ways:
        for n in (2, 7):
            assert _sameness(way(make, 3.0, n)) == _sameness(_repeats(make, 3.0, n))


def test_a_list_of_run_time_length_that_is_returned_twice_is_one():
    def f(n):
        items = [1.0] * n
        return items, {"again": items}, [items.copy() for _ in range(n)]

    items, table, copies = interpreted(f)(2)
    assert _sameness([items, table["again"], *copies]) == _sameness([items, items, [], []])


def test_overlapping_views_of_a_new_array_share_their_memory():
    def f(x, n):
        a, b, c, m = x * 2, x * 3, x > 1, np.outer(x, x)
        chosen = (a[1:], b[::-1], c[1:]) if n else None
        tails, rows = [b[i:] for i in range(n)], [m[i] for i in range(n)]
        fresh = [np.zeros(i + 1)[1:] for i in range(n)]
        return [a, c[:3], m[:, 1], *chosen, *tails, *rows, *fresh], m.T[1:]

    def sharing(arrays):
        return [[np.shares_memory(a, b) for a in arrays] for b in arrays]

    for way in (interpreted(f), adsil.jit(f)):
        (ours, last), (theirs, expected) = way(np.arange(4.0), 3), f(np.arange(4.0), 3)
        ours, theirs = [*ours, last], [*theirs, expected]
        assert [a.tolist() for a in ours] == [a.tolist() for a in theirs]
        assert sharing(ours) == sharing(theirs)


def _as_aux(function):
    gradient = interpreted(adsil.grad(lambda x, *args: (x, function(*args)), has_aux=True))
    return lambda *args: gradient(1.0, *args)[1]


def _picks(long, short, n):
    return long[n], max(long, key=len), short[n], short[0] if n else None


@pytest.mark.parametrize("transform", [interpreted, _as_aux])
@pytest.mark.parametrize(
    "make", [np.ones, lambda n: np.ones(n, np.float32), lambda n: [0.0] * n, lambda _: {"k": 1.0}]
)
def test_an_item_of_a_list_is_the_callers(transform, make):
    args = [make(1 + n % 3) for n in range(20)], [make(2), make(2)], 1
    assert [*map(id, transform(_picks)(*args))] == [*map(id, _picks(*args))]


def _views(strided, dense, waves, rows, n):
    tails = [strided[i:, ::-1] for i in range(1, n)]
    return *tails[:1], tails[n - 2], dense.reshape(-1)[1:] if n else None, rows[n][1:], [waves] * n


@pytest.mark.parametrize("transform", [adsil.jit, _as_aux])
def test_a_view_shares_the_callers_memory(transform):
    strided, waves = np.arange(24.0).reshape(4, 6)[::-1, ::2].T, np.ones(2, complex)
    args = strided, np.ones((2, 2)), waves, [np.ones(3) for _ in range(20)], 3
    *views, wholes = transform(_views)(*args)
    for found, wanted in zip(views, _views(*args), strict=False):
        assert found.ctypes.data == wanted.ctypes.data
        assert (found.shape, found.strides[-1]) == (wanted.shape, wanted.strides[-1])
    assert all(whole is waves for whole in wholes)


def test_what_is_differentiated_comes_back_itself():
    x, rows = np.ones(2), [np.full(2, float(n)) for n in range(17)]
    twice = adsil.grad(lambda a, b: (a @ b, a), has_aux=True)
    assert interpreted(twice)(x, x)[1] is x
    picked = adsil.grad(lambda rows, n: (rows[n].sum(), rows[n]), has_aux=True)
    assert interpreted(picked)(rows, 3)[1] is rows[3]
    twice = adsil.hessian(lambda a: (a @ a, a[1:]), has_aux=True)
    assert np.shares_memory(interpreted(twice)(x)[1], x)
    tree = [x, 1.0]
    assert interpreted(lambda t: adsil.jvp(lambda t: t, (t,), (t,))[0])(tree) is tree


@pytest.mark.parametrize(
    ("transform", "dtype"), [(interpreted, np.float32), (adsil.jit, np.float64)]
)
def test_an_array_of_a_differentiated_run_time_list_comes_back_itself(transform, dtype):
    def inner(rows, k):
        return rows[k].sum(), (rows[k], rows[0][1:, ::-1], [row[0] for row in rows], rows[k] + 1)

    def f(x, n, k):
        rows = [(x * i).T if i % 2 else x * i for i in range(1, n)]
        slopes, (row, corner, tops, new) = adsil.grad(inner, has_aux=True)(rows, k)
        row += 1
        corner[0, 0] = 9
        tops[-1][1] = 8
        new[...] = 7
        return rows, slopes[k]

    x = np.arange(6, dtype=dtype).reshape(2, 3)
    rows, slope = transform(f)(x, 4, 1)
    wanted = [x.T.copy(), 2 * x + 1, 3 * x.T]
    wanted[0][1, 1], wanted[2][0, 1] = 9, 8
    np.testing.assert_equal((rows, slope), (wanted, np.ones((2, 3))))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_array_of_a_differentiated_long_list_is_the_callers(dtype):
    rows = [np.full(2, n, dtype) for n in range(20)]
    picked = adsil.grad(lambda rows, n: (rows[n].sum(), (rows[n], rows[1][1:])), has_aux=True)
    row, tail = interpreted(picked)(rows, 3)[1]
    assert row is rows[3]
    assert tail.ctypes.data == rows[1][1:].ctypes.data


def test_a_derivative_passes_through_an_aux_value_from_a_run_time_list():
    def f(x, n):
        rows = [x * i for i in range(n)]
        aux = adsil.grad(lambda rows: (rows[0].sum(), rows[-1]), has_aux=True)(rows)[1]
        return aux @ aux

    assert [*adsil.grad(f)(np.array([1.0, 2.0]), 4)] == [18, 36]


def test_a_change_to_an_aux_value_reaches_the_argument_that_it_is():
    def f(x):
        a, b = [1.0], [2.0]
        adsil.grad(lambda x, a, b: (x, a if x > 0 else b), has_aux=True)(x, a, b)[1].append(3.0)
        return a, b

    assert [*map(interpreted(f), (1.0, -1.0))] == [([1, 3], [2]), ([1], [2, 3])]


def test_a_write_to_a_narrow_array_of_a_long_list_is_kept_under_a_derivative():
    rows = [np.zeros(2, np.float32) for _ in range(17)]
    _as_aux(lambda rows, n: rows[n].fill(1))(rows, 3)
    assert [row.sum() for row in rows] == [2.0 * (n == 3) for n in range(17)]


def _meanwhile(function, change, *args):
    """Run `change` in another thread, after the call has read its arguments."""
    return interpreted(function)(threading.Thread(target=change), *args)


def _run(thread):
    thread.start()
    thread.join()


def test_another_threads_changes_are_kept():
    items, table, member = [1.0, 2.0], {"a": 1.0, "b": 1.0}, _Member(1.0)
    long, waves = [0.0] * 20, np.zeros(2, complex)

    def ours(thread, items, table, member, long, waves):
        items.append(3.0)
        del table["b"]
        table["a"] = member.score = long[0] = waves[0] = 2.0
        _run(thread)

    def theirs():
        items.append(4.0)
        items[0] = table["c"] = member.name = long[1] = waves[1] = 5.0

    _meanwhile(ours, theirs, items, table, member, long, waves)
    assert (items, table, vars(member)) == ([5, 2, 4, 3], {"a": 2, "c": 5}, {"score": 2, "name": 5})
    assert long[:3] == [*waves, 0] == [2, 5, 0]


def test_an_item_that_another_thread_has_changed_too_is_an_error():
    table = {"count": 0}

    def ours(thread, table):
        table["count"] += 1
        _run(thread)

    with pytest.raises(RuntimeError, match=r"\['count'\] was changed by a compiled call"):
        _meanwhile(ours, lambda: table.update(count=10), table)


def test_interpreted_code_checks_its_arguments_too():
    double = interpreted(lambda x: x + x)
    for x in (np.full(2, 200.0), np.full(2, 200, np.uint8), np.ones((1, 2)), 2.0, 2):
        assert repr(double(x)) == repr(x + x)


def _first_seen():
    """Its `get` runs in Python, with a result that cannot be foreseen: the call starts again."""
    box = queue.Queue()
    box.put(type("Novel", (), {})())
    return box


@pytest.mark.parametrize("fails", [False, True])
def test_a_call_that_starts_again_keeps_another_threads_write_to_an_array(fails):
    def ours(thread, row, log, box):
        row[0] += 1
        log.append(1)
        _run(thread)
        log.append(box.get() is None)
        if fails:
            raise KeyError

    row, log = np.zeros(6)[::2], []
    with pytest.raises(KeyError) if fails else nullcontext():
        adsil.jit(ours)(threading.Thread(target=lambda: row.put(1, 5)), row, log, _first_seen())
    assert ([*row], log) == ([1, 5, 0], [1, False])


def test_a_call_cannot_start_again_once_it_has_used_another_threads_write():
    def ours(thread, row, box):
        _run(thread)
        row[0] += row[1]
        return box.get()

    row = np.zeros(2)
    with pytest.raises(RuntimeError, match="must start again"):
        _meanwhile(ours, lambda: row.put(1, 5), row, _first_seen())
    assert [*row] == [5, 5]


def test_undoing_a_run_leaves_the_writes_that_are_not_its_own():
    def run(target, alias):
        target[0] += 1
        target[1] = alias[0]

    row = np.zeros(3)
    with ThreadPoolExecutor(1) as pool:
        undo = Undo(run, (row, row[:1]), [0])
        run(row, row[:1])
        pool.submit(row.put, 2, 5).result()
        undo.require()
    assert [*row] == [0, 0, 5]
