"""Containers and iterators are CPython's: live views, errors on growth, order and laziness."""

# ruff: noqa: B007, B905, SIM118, UP028
import heapq
import itertools as it
import math
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pytest
from support.against_python import assert_as_python, interpreted, public_functions

import adsil

PRIMES = {2, 11, 19, 3}


def live_views(x, n):
    seen = []
    for d in ({0: x, 1: x, 2: x}, dict.fromkeys(range(n), x)):
        values = d.values()
        for k, v in d.items():
            if k + 1 in d:
                d[k + 1] += v
        d[-1] = x
        seen.append((sum(values), len(values), list(reversed(d)), 2 in d.keys()))
    return seen


def growth_while_iterating(x, n):
    def grow(container, add):
        try:
            for k in container:
                if n > 1:
                    add(k + 100)
        except RuntimeError as error:
            return str(error)

    known, table = {0: x, 1: x}, dict.fromkeys(range(n), x)
    keys, members, queue = {0, 1}, set(range(n)), deque(range(n))
    return (
        grow(known, lambda k: known.update({k: x})),
        grow(table, lambda k: table.pop(k - 100)),
        grow(keys, keys.add),
        grow(members, members.add),
        grow(queue, queue.append),
    )


def growth_between_steps(x, n):
    d = {"a": x, "b": x}

    def names():
        for name in d:
            yield name

    by_hand, generator = iter(d.values()), names()
    first = next(by_hand), next(generator)
    if n == 3:
        d["c"] = x
    return first, next(generator) if x > 0 else next(by_hand)


def deleting_and_leaving(x, n):
    d = {k: k * x for k in range(n)}
    for k, v in d.items():
        if k == 2:
            del d[k]
            break
    return list(d.items())


def kinds_of_table(x, n):
    ordered, groups = OrderedDict((k, x) for k in range(n + 1)), defaultdict(float)
    for k in range(n):
        groups[k % 2] += x
    before, twin = ordered.copy(), groups.copy()
    ordered.move_to_end(0)
    ordered.move_to_end(n, last=False)
    return list(ordered), ordered == before, twin[7], isinstance(twin, defaultdict)


def order_of_ints(x, n):
    s = {(k * 37) % 101 - 20 for k in range(n)}
    first = list(s)
    s -= set(range(0, 90, 3))
    s.update(k * 64 for k in range(n // 3))
    return first, list(s), list(s.copy())


def order_of_floats_and_tuples(x, n):
    return list({k * x for k in range(n)}), list({(k % 5, -k) for k in range(n)})


def order_of_results(x, n):
    a, b = {k * 8 for k in range(n)}, {k * 12 for k in range(n // 2)}
    return list(a | b), list(a & b), list(a - b), list(a ^ b)


def order_of_known_sets(x, n):
    s = {16, 8, 0, 24}
    s.discard(8)
    s.add(32)
    grown = set(PRIMES)
    grown.add(n * 8 + 3)
    keys = {9: x, 1: x, 17: x}.keys()
    return list(s), list(s | PRIMES), list(grown), list(keys - {1}), keys == [9, 1, 17]


def set_operators_in_place(x, n):
    s = alias = {1, 2}
    s ^= {2, 3}
    return sorted(alias), s.update([4]), range(n) == range(3)


def deques(x, n):
    q = deque([x, 2 * x, 3 * x], 5)
    q.rotate(n)
    q.extendleft([0.5])
    q.insert(-1, 4.0)
    q.reverse()
    q.remove(0.5)
    for i, v in enumerate(q):
        q[-1] += v
    return list(reversed(q)), q == q.copy(), isinstance(q, deque), hasattr(q, "rotate"), 4.0 in q


def counters(x, n):
    a, b = Counter(k % 3 for k in range(n)), Counter([0, 5])
    a.subtract([1])
    del a[9]
    return (a + b).most_common(), a == b, a.copy()[8], list(a.elements()), isinstance(a, dict)


def sorting_with_nan(x, n):
    items = [math.nan if k % 7 == 3 else math.sin(k * x) for k in range(n)]
    return sorted(items), sorted(items, reverse=True)


def an_item_equals_itself(x, n):
    nan, array = x * math.inf * 0, np.ones(2)
    return nan in [x, nan], (nan, x) == (nan, x), array in (array,)


def _noted(log, count):
    for k in range(count):
        log.append(k)
        yield k


def lazy_zip_longest(x, n):
    log, a = [], np.ones(3)
    for v, k in it.zip_longest(a, range(n), fillvalue=-1):
        a += 1
        log.append(float(v + k))
    for pair in it.zip_longest(_noted(log, n), [x]):
        log.append(x)
    return log


def lazy_cycle(x, n):
    log, signs = [], it.cycle([1.0, -1.0])
    for _, k in zip(range(7), it.cycle(_noted(log, n))):
        log.append(k + 100 * next(signs))
    steps = it.cycle([math.sin, math.cos])
    for _ in range(n):
        x = next(steps)(x)
    return log, x


def lazy_tee(x, n):
    log = []
    a, b = it.tee(_noted(log, n))
    next(b, None)
    for p, q in zip(a, b):
        log.append(p * 100 + q)
    return log


def lazy_groupby(x, n):
    log = []
    for key, group in it.groupby(_noted(log, n), lambda k: k // 3):
        log.append(sum(group) + 100 if key % 2 else -1)
    return log, [(key, len(list(group))) for key, group in it.groupby("aabccc")]


def errors_keep_their_arguments(x, n):
    log = []
    try:
        try:
            log.append({0: x, 3: x}[n] / n)
        finally:
            log.append("finally")
    except (KeyError, ZeroDivisionError) as error:
        log.append((error.args, str(error)) if isinstance(error, KeyError) else 0)
    return log


def strict_zip_fails_at_the_end(x, n):
    for a, b in zip(range(n), range(4), strict=True):
        if a == 3:
            return b


@pytest.mark.parametrize("function", public_functions(globals()), ids=lambda f: f.__name__)
def test_as_python(function):
    assert_as_python(function, [(0.7, 0), (-1.3, 1), (0.7, 3), (-2.5, 3), (1.1, 4), (0.37, 45)])


def _renaming(x, n):
    d = dict.fromkeys(range(n), x)
    for k in d:
        d[k + 900] = d.pop(k)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (_renaming, "keys of this container changed"),
        (lambda x, n: sorted([x * math.nan] * n), "holds NaN"),
        (lambda x, n: heapq.nsmallest(2, [x * math.nan] * n), "is NaN"),
    ],
)
def test_what_depends_on_cpythons_own_state_is_refused(function, words):
    with pytest.raises(adsil.CompileError, match=words):
        interpreted(function)(1.0, 100)
