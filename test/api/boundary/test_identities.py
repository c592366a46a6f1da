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
