"""The caller's objects stay the caller's, however compiled code moves them, and in any thread."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.against_python import interpreted

import adsil
from adsil.runtime import claims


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
