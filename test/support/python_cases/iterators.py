# ruff: noqa: B007, B905, C416, C419
import itertools as it
import math
import operator


def _orbit(x):
    while True:
        yield x
        x = math.cos(x)


def _edges(x, n):
    yield 0.0
    for k in range(n):
        if k % 2:
            yield k * x
    yield from (x * x, 2.0)


def comprehensions(x, n):
    pairs = [i * j * x for i in range(n) if i != 1 for j in range(i)]
    nested = [[i + j * x for j in range(2)] for i in range(3)]
    return sum(pairs) + nested[2][1] + any(p > 3 for p in pairs) + all([p > 0 for p in pairs])


def comprehension_hides_a_variable(x, n):
    return sum([x for x in range(n)]) + x


def generator_with_several_yields(x, n):
    total = 0.0
    for edge in _edges(x, n):
        total = total * 0.5 + edge
    return total


def endless_generator(x, n):
    for k, value in enumerate(_orbit(x), start=1):
        if k > n:
            break
    return value + sum(it.islice(_orbit(x), 1, n + 1, 2))


def generator_by_hand(x, n):
    orbit, edges = _orbit(x), _edges(x, n)
    total = next(orbit) + next(edges)
    for _ in range(n):
        total += next(orbit) * next(edges, 7.0)
    return total + sum(edges)


def two_generators_together(x, n):
    return sum(a * b for a, b in zip(_edges(x, n), _orbit(x)))


def generator_after_a_list(x, n):
    values = [x * k for k in range(n)]
    pairs = zip(values, it.combinations(range(3), 2), range(9))
    total = sum(v * i * j + k for v, (i, j), k in pairs)
    return total + sum(a * b for a, b in zip(values, (k for k in range(3)), strict=True))


def iterable_chosen_at_run_time(x, n):
    items = [x, 2.0] if n > 2 else (x * x,) if n else range(3)
    return sum(k * v for k, v in enumerate(map(math.sin if x > 1 else abs, reversed(items))))


def generator_is_lazy(x, n):
    scale = 1.0
    terms = (scale * k for k in range(n))
    scale = x
    return sum(terms) + sum(terms)


def first_match(x, n):
    return next((k * x for k in range(n) if k * x > 1), -x)


def exhausted(x, n):
    return next(iter([x] * n))


def iterator_shared(x, n):
    values = iter([x * k for k in range(2 * n + 1)])
    first = next(values)
    return first + sum(a * b for a, b in zip(values, values))


def zips_and_maps(x, n):
    a, b = [x * k for k in range(n)], (1.0, x, 3.0)
    total = sum(map(operator.mul, a, b)) + sum(filter(lambda v: v > 1, map(abs, a)))
    for i, (p, q) in enumerate(zip(reversed(a), b)):
        total += i * p * q
    first, second = zip(*[(1, x), (2, x * x)])
    return total + sum(first) * sum(second)


def transposed_history(x, n):
    history = [(k, x * k) for k in range(n + 1)]
    steps, values = zip(*history)
    return sum(steps) + values[-1] + max(values)


def strict_zip(x, n):
    return sum(a * b for a, b in zip(range(n), (x, x, x), strict=True))


def products(x, n):
    total = sum(i * j * x for i, j in it.product(range(n), [1, 2]))
    total += sum(a * b for a, b in it.combinations([x * k for k in range(n)], 2))
    total += sum(a - 2 * b * c for a, b, c in it.permutations((x, 2.0, 3.0)))
    return total + len(list(it.combinations_with_replacement(range(n), 2)))


def running(x, n):
    values = [x + k for k in range(n)]
    total = sum(b * a for a, b in it.pairwise(it.accumulate(values, initial=0)))
    total += sum(it.chain(values, [x], it.repeat(x, 2))) + sum(it.chain.from_iterable([values] * 2))
    return total + sum(a * b for a, b in it.zip_longest(values, (x, 2.0), fillvalue=1.0))


def selections(x, n):
    total = sum(it.takewhile(lambda v: v < n, it.count(abs(x), 0.75)))
    total += sum(it.dropwhile(lambda k: k < 2, range(n))) + sum(it.compress([x, 2, 3], [1, n, 0]))
    total += sum(s * k for s, k in zip(it.cycle((x, -1.0)), range(n)))
    for k in it.count(1):
        if k > n:
            return total + sum(it.starmap(pow, [(x, 2), (2, k)]))


def groups(x, n):
    values = [k * x for k in range(2 * n)]
    return sum(key * sum(group) for key, group in it.groupby(values, key=lambda v: int(v) // 2))


class _Countdown:
    def __init__(self, count):
        self.count = count

    def __iter__(self):
        return self

    def __next__(self):
        if self.count <= 0:
            raise StopIteration
        self.count -= 1
        return self.count


class _Squares:
    def __init__(self, x):
        self.x = x

    def __getitem__(self, index):
        if index > 3:
            raise IndexError(index)
        return self.x * index**2


def own_iterators(x, n):
    return sum(k * x for k in _Countdown(n)) + sum(_Squares(x))


def generator_with_try(x, n):
    log = []

    def g():
        try:
            for k in range(n):
                yield 1 / (k - 2)
        except ZeroDivisionError:
            yield 9.0
        finally:
            log.append(x)

    t = 0.0
    for v in g():
        try:
            t += x / (v + 1)
        except ZeroDivisionError:
            t += 100
    return t + sum(log)
