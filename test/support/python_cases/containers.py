# ruff: noqa: B905, C408, RUF005
import bisect
import copy
import heapq
import statistics
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np

TABLE = [0.5 * k * k for k in range(40)]
DATA = [(k, 0.1 * k, "odd" if k % 2 else "even") for k in range(30)]
RATES = {"slow": 0.1, "fast": 2.0}
RAGGED = [[1.0], [2.0, 3.0], [4.0, 5.0, 6.0]] * 7
WEIGHTS = np.array([1.0, 2.0, 3.0])


def unpacking(x, n):
    a, (b, c), *rest, last = x, [n, 2 * x], 3, x * x, 5
    first, *others = (k * x for k in range(3))
    p = q = a + b
    return p * q + c + sum(rest) + last + first + others[1]


def unpacking_a_growing_list(x, n):
    head, *middle, tail = [x * k for k in range(n)]
    return head + sum(middle) * 2 + tail


def too_many_to_unpack(x, n):
    a, b, c = [x] * n
    return a + b + c


def growing_list(x, n):
    values = [x]
    for _ in range(n):
        values.append(values[-1] * 0.5 + values[0])
    return sum(values) + values[n // 2] + len(values)


def list_read_before_it_grows(x, n):
    history = []
    for k in range(n):
        x += history[-1] if history else 0
        history.append(x * k)
    return x


def conditional_append(x, n):
    values = [1.0]
    if x > 0:
        values.append(x)
    if n > 2:
        values += [x * x, 2]
    return sum(values) * len(values)


def aliased_list(x, n):
    a = [x, 1.0]
    b = a
    for k in range(n):
        b.append(k * x)
        a[0] *= 1.1
    return sum(a) + b[0] + (a is b) + (a is not list(a))


def list_methods(x, n):
    a = [x * k for k in range(n + 3)]
    a.insert(1, 7.0)
    a.reverse()
    y = a.pop() + a.pop(0)
    a.extend(a)
    a.remove(7.0)
    del a[1]
    a[1:2] = [x, x * x, 3.0]
    del a[::3]
    return y + sum(k * v for k, v in enumerate(a)) + a.count(7.0) + a.index(3.0 if n < 0 else a[-1])


def short_list_methods(x, n):
    a = [x, 2.0, 3.0]
    a.insert(0, n)
    a[1], a[2] = a[2], a[1]
    b = a.copy() * 2
    a.clear()
    b[n] += x
    return sum(k * v for k, v in enumerate(b[::-1])) + len(a) + (2.0 in b)


def slices(x, n):
    a = [x * k for k in range(8)]
    t = (1, x, 3, x * x)
    return sum(a[n:]) + sum(a[-n::-2]) * 2 + sum(a[1:n]) + sum(t[:n]) + len(t[n:] + t)


def index_out_of_range(x, n):
    return (x, 2 * x, 3 * x)[-n] + [x, x][n - 1]


def grid_of_lists(x, n):
    grid = [[0.0] * (n + 1) for _ in range(n + 1)]
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            grid[i][j] = max(grid[i - 1][j], grid[i][j - 1]) + x * i / j
    return grid[-1][-1]


def rows_that_are_one_list(x, n):
    grid = [[0.0] * 2] * (n + 1)
    grid[0][1] = x
    return sum(row[1] for row in grid)


def ragged_lists(x, n):
    rows = [[1]]
    for _ in range(n):
        rows.append([1] + [a + b for a, b in zip(rows[-1], rows[-1][1:])] + [1])
    return sum(c * x**k for k, c in enumerate(rows[-1]))


def list_replaced_each_step(x, n):
    u = [x * k for k in range(20)]
    for _ in range(n):
        u = [u[0]] + [0.25 * (u[i - 1] + u[i + 1]) ** 2 / 9 for i in range(1, 19)] + [u[-1]]
    return u[3]


def small_state_list(x, n):
    state = [x, 0.0]
    for _ in range(n):
        state = [s + 0.1 * d for s, d in zip(state, [state[1], -state[0]])]
    return state[0] * state[1]


def list_concatenated_in_a_loop(x, n):
    values = []
    while len(values) < n:
        values = values + [x * len(values)]
    return sum(values)


def list_grows_while_iterated(x, n):
    work = [x, 1.0]
    for item in work:
        if len(work) < n + 2:
            work.append(item * x)
    return sum(work)


def long_list_changed_while_iterated(x, n):
    values = [x] * 20
    total = 0.0
    for k, value in enumerate(values):
        values[-1] = value + k
        total += value
    return total


def list_of_records(x, n):
    log = []
    for k in range(n + 1):
        log.append({"step": k, "value": x * k, "tag": "big" if k > 2 else None})
    log[0]["value"] += x
    return sum(row["value"] for row in log if row["tag"] is None)


def list_of_arrays(x, n):
    rows = []
    for k in range(n + 1):
        rows.append(WEIGHTS * x + k)
    rows[0][1] = 0.0
    return np.array(rows).sum() + rows[-1][2] ** 2


def list_of_int_and_float_arrays(x, n):
    states = [np.array([1, 0])]
    for _ in range(n):
        states.append(states[-1] * x + 0.5)
    return np.vstack(states).sum() + np.array([n > 2 or x, 1]).sum()


def large_body_over_a_short_list(x, n):
    total = 0.0
    for k, (name, value) in enumerate([("a", x), ("b", 2), ("a", x * x), ("c", n)] * 2):
        for weight in (1.0, x, 3.0, 4.0, 0.5, x * x, 2.0, 1.0):
            total += (value**2 / (weight**2 + 1) + abs(value * weight) ** 1.5) * (
                k if name == "a" else 1
            )
    return total


def sorting(x, n):
    values = [(x * k * 7) % 1.3 for k in range(n + 2)]
    pairs = sorted(((k % 2, v) for k, v in enumerate(values)), reverse=True)
    values.sort(key=lambda v: -v)
    names = sorted(["b", "c", "a"])
    return sum(k * v for k, v in enumerate(values)) + pairs[0][1] + (names[0] == "a")


def sort_of_three(x, n):
    low, middle, high = sorted([x, 1.0, n / 2 + 0.1])
    return low + 2 * middle + 3 * high


def comparisons(x, n):
    return x * ((1, n) < (1, 3)) + ([x, n] == [x, 3]) + ({"a": n} != {"a": 1}) + ((n,) == [n])


def global_tables(x, n):
    total = TABLE[n * 3] * x + WEIGHTS[n % 3]
    for k, value, kind in DATA:
        total += value * x if kind == "odd" else k
    return total + sum(RATES.values()) * x + sum(sum(row) for row in RAGGED) + RAGGED[n][0]


def dict_methods(x, n):
    d = dict(a=x, b=2) | {"c": x * x}
    d.update([("d", 4.0)], e=n)
    d.setdefault("a", 9)
    y = d.pop("b") + d.get("z", x) + d.pop("z", 1)
    del d["c"]
    d["b"] = y
    e = {**d, **dict.fromkeys("fg", x)}
    return sum(k * v for k, v in enumerate(e.values())) + len(e) + ("a" in d) + ord(list(d)[-1])


def dict_updated_in_a_loop(x, n):
    state = {"x": x, "v": 0}
    for _ in range(n):
        state["v"] -= 0.1 * state["x"]
        state = {name: value * 0.9 for name, value in state.items()}
    return state["x"] + state["v"]


def keys_made_in_a_loop(x, n):
    out = {}
    for i in range(20):
        out[f"y{i}"] = x * i
    squares = {(i, j): x * i * j for i in range(4) for j in range(5)}
    return out["y7"] + len(out) + squares[3, 4] + squares[n % 4, 2]


def key_set_on_one_path(x, n):
    options = {"a": 1.0}
    if n > 2:
        options["b"] = x
    return options.get("b", 2 * x) + len(options) + sum(options.values()) + options["b"]


def int_keys(x, n):
    masses = {0: 1.0, 1: x, 3: x * x}
    masses[n % 2] += 1
    return masses.get(n, 5.0) + (n in masses) + masses[n]


def counts_by_run_time_key(x, n):
    counts = {}
    for k in range(3 * n):
        bucket = int(k * x) % 4
        counts[bucket] = counts.get(bucket, 0) + x
    return sum(key * value for key, value in counts.items()) + len(counts)


def visited_set(x, n):
    seen, place = set(), (0, 0)
    while place not in seen:
        seen.add(place)
        place = ((place[0] + 1) % (n + 1), (place[1] + 2) % 3)
    return x * len(seen)


def shortest_paths(x, n):
    roads = {0: [(1, abs(x)), (2, 4.0)], 1: [(2, 2.0), (3, 6.0 - n)], 2: [(3, x * x)], 3: []}
    distance, todo = {0: 0, 1: 99.0, 2: 99.0, 3: 99.0}, set(roads)
    while todo:
        nearest = min(todo, key=distance.get)
        todo.remove(nearest)
        for town, length in roads[nearest]:
            distance[town] = min(distance[town], distance[nearest] + length)
    return distance[3]


class _Fallback(dict):
    def __missing__(self, key):
        return 7.0 * key


PRICES = _Fallback({1: 2.0})


def dict_with_its_own_default(x, n):
    return x * PRICES[n] + PRICES[4]


def counter(x, n):
    counts = Counter(k * k % 3 for k in range(n + 1))
    return x * counts[1] + counts.most_common(1)[0][1] + counts.total() + counts[7]


def summary_statistics(x, n):
    values = [x * k * k for k in range(n + 1)]
    return statistics.mean(values) + statistics.median(values) + statistics.stdev(values)


def default_dicts(x, n):
    groups, totals = defaultdict(list), defaultdict(float)
    for name, value in [("a", x), ("b", 2.0), ("a", x * x)]:
        groups[name].append(value)
        totals[name] += value
    ordered = OrderedDict(z=1, y=x)
    return sum(groups["a"]) * totals["b"] + totals["c"] + list(ordered.values())[1]


def sets(x, n):
    a, b = {1, 2, 3}, {k * 2 for k in range(3)}
    a.add(5)
    a.discard(1)
    return x * (len(a | b) + sum(a & b) + len(a - b) + (n in a) + (a <= b) + len(set("aab")))


def queue(x, n):
    window, total = deque(maxlen=3), 0.0
    for k in range(2 * n):
        window.append(x * k)
        total += sum(window) / len(window) + window[0]
    return total


def searching(x, n):
    heap = []
    for k in range(n + 2):
        heapq.heappush(heap, ((k * x * 7) % 1.3, k))
    heapq.heappop(heap)
    return heapq.heappop(heap)[0] + bisect.bisect(TABLE, x * 9) + bisect.bisect_left([1, 3], n)


def copies(x, n):
    inner = [x]
    original = {"a": inner, "b": inner}
    shallow, deep = copy.copy(original), copy.deepcopy(original)
    deep["a"][0] *= 3
    inner[0] += n
    return shallow["b"][0] + deep["b"][0]


def either_of_two_lists(x, n):
    left, right = [x], [2 * x, 1.0]
    (left if n > 2 else right)[0] += 5
    chosen = left if x > 0 else right
    chosen.append(x)
    return sum(left) + 2 * sum(right)


def stack(x, n):
    pending, total = [(x, n)], 0.0
    while pending:
        value, depth = pending.pop()
        total += value
        if depth > 0:
            pending += [(value * 0.3, depth - 1), (value * value * 0.1, depth - 2)]
    return total


def order_of_keys_depends_on_the_path(x, n):
    d = {}
    if n > 2:
        d["a"] = x
        d["b"] = 2.0
    else:
        d["b"] = 3.0
        d["a"] = x * x
    return sum(k * v for k, v in enumerate(d.values(), 1)) + list(d.values())[0]  # noqa: RUF015


def key_deleted_and_added_in_a_loop(x, n):
    d = {"a": x, "b": 1.0}
    for k in range(n):  # noqa: B007
        v = d.pop("a")
        d["a"] = v * 2
    return list(d.values())[0]  # noqa: RUF015


def list_inside_a_tuple(x, n):
    t = ([x],)
    a = t[0]
    a += [n]
    b = a
    b = b + [1]
    a *= 2
    return sum(t[0]) + len(b)


def key_of_run_time_length(x, n):
    cells = defaultdict(list)
    for k in range(4):
        cells[tuple(k * j % 2 for j in range(n))].append(x * k)
    return sum(sum(members) ** 2 for members in cells.values())


def array_of_what_may_be_none(x, n):
    last = None
    for k in range(n + 1):
        last = WEIGHTS * x * k
    return np.asarray(last).sum()
