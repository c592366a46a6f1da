# ruff: noqa: B023
import functools
import math
from functools import lru_cache, partial, reduce


def _every_kind(a, b=2.0, /, c=3.0, *rest, d, e=5.0, **more):
    return a + 2 * b + 3 * c + sum(rest) + d * e + sum(more.values())


def passing_arguments(x, n):
    options = {"d": x, "z": n}
    first = _every_kind(x, d=1) + _every_kind(*[1, x], *(x, 4, 5), **options, e=x, a=x)
    return first + _every_kind(*(k * x for k in range(20)), d=0)


def wrong_arguments(x, n):
    return _every_kind(x) if n > 2 else _every_kind(x, 1, 2, c=3, d=4) if n else x


def nonlocal_counter(x, n):
    total = 0.0

    def add(amount=x):
        nonlocal total
        total += amount * total + amount

    for _ in range(n):
        add()
    add(1.0)
    return total


def closures_bind_late(x, n):
    late = [lambda: k * x for k in range(3)]
    early = [lambda k=k: k * x for k in range(3)]
    return sum(f() for f in late) + 10 * sum(f() for f in early) + early[n % 3]()


def _accumulator(total):
    def add(amount):
        nonlocal total
        total = total * 0.5 + amount
        return total

    return add


def closure_outlives_its_maker(x, n):
    first, second = _accumulator(0.0), _accumulator(x)
    for k in range(n):
        first(k * x)
    return first(1.0) + second(x)


def function_chosen_at_run_time(x, n):
    f = math.sin if n > 2 else (lambda t: t * x) if n else math.cos
    return f(x) + {"a": math.exp, "b": abs}["a" if x < 1 else "b"](x)


def _scaler(k):
    if k > 2:
        return lambda t: t * k
    return lambda t: t + k


def closure_made_on_either_path(x, n):
    return _scaler(n * x)(x)


def composition(x, n):
    chain = reduce(lambda f, g: lambda t: g(f(t)), [math.sin, abs, lambda t: t * t + n])
    return chain(x) + reduce(lambda a, b: a * x + b, range(n), 1.0)


def _doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@_doubled
def _cube(x):
    return x**3


_HALF = partial(_every_kind, 0.5, d=2.0)
_FIRST, _SECOND = (lambda t: t + 1), (lambda t: lambda u: t * u)


def decorators_and_partials(x, n):
    @_doubled
    def shifted(t):
        return t + n

    return _cube(x) + shifted(x) + _HALF(x) + partial(max, x)(0.9) + _FIRST(x) + _SECOND(x)(x)


@lru_cache
def _fibonacci(k):
    return k if k < 2 else _fibonacci(k - 1) + _fibonacci(k - 2)


def cached_recursion(x, n):
    return x * (_fibonacci(n) + _fibonacci(12))


def memoised_recursion(x, n):
    @functools.cache
    def paths(i, j):
        return x if i == 0 or j == 0 else 0.5 * (paths(i - 1, j) + paths(i, j - 1)) + 1

    return paths(3 * n, 12)


def _legendre(k, x):
    if k < 2:
        return x if k else 1.0
    return ((2 * k - 1) * x * _legendre(k - 1, x) - (k - 1) * _legendre(k - 2, x)) / k


def recursion(x, n):
    return _legendre(n, x) + _legendre(4, x) + _legendre(11, x / 3)


def _even(k, x):
    return x if k == 0 else _odd(k - 1, x * 1.5)


def _odd(k, x):
    return -x if k == 0 else _even(k - 1, x + 1)


def mutual_recursion(x, n):
    return _even(n, x)


def adaptive_quadrature(x, n):
    def f(t):
        return math.sin(x * t)

    def refine(a, b, depth):
        middle = (a + b) / 2
        coarse, fine = (f(a) + f(b)) / 2, (f(a) + 2 * f(middle) + f(b)) / 4
        if depth == 0 or abs(coarse - fine) < 0.01:
            return fine * (b - a), 1
        (left, i), (right, j) = refine(a, middle, depth - 1), refine(middle, b, depth - 1)
        return left + right, i + j

    area, pieces = refine(0, n, 20)
    return area + pieces


def recursion_that_fills_a_list(x, n):
    leaves = []

    def descend(value, depth):
        if depth <= 0:
            leaves.append(value)
            return
        descend(value * x, depth - 1)
        descend(value + 1, depth - 2)

    descend(x, n)
    return sum(leaves)


def recursion_with_a_counter(x, n):
    calls = 0

    def descend(depth):
        nonlocal calls
        calls += 1
        return x if depth <= 0 else descend(depth - 1) + descend(depth - 2)

    return descend(n) * calls


def _merge_sorted(values):
    if len(values) <= 1:
        return values
    left, right = (
        _merge_sorted(values[: len(values) // 2]),
        _merge_sorted(values[len(values) // 2 :]),
    )
    merged = []
    while left and right:
        merged.append((left if left[0] < right[0] else right).pop(0))
    return merged + left + right


def recursion_on_lists(x, n):
    values = _merge_sorted([math.sin(x * k + 1) for k in range(n + 1)])
    return sum(k * v for k, v in enumerate(values))


def _evaluate(tree, x):
    if not isinstance(tree, tuple):
        return x if tree == "x" else tree
    name, left, right = tree
    if name == "if":
        return _evaluate(left if x > 0 else right, x)
    a, b = _evaluate(left, x), _evaluate(right, x)
    return a + b if name == "+" else a * b


def recursion_on_a_tree(x, n):
    return _evaluate(("+", ("*", "x", ("+", "x", 2)), ("if", ("*", "x", "x"), n)), x)


def _determinant(rows):
    if len(rows) == 1:
        return rows[0][0]
    minors = ([row[:j] + row[j + 1 :] for row in rows[1:]] for j in range(len(rows)))
    return sum((-1) ** j * rows[0][j] * _determinant(minor) for j, minor in enumerate(minors))


def recursion_on_minors(x, n):
    return _determinant([[x, 1.0, n], [2.0, x * x, 1.0], [0.5, n, 3.0]])


def default_list_is_shared(x, n):
    def push(v, acc=[]):  # noqa: B006
        acc.append(v)
        return sum(acc)

    for k in range(n):  # noqa: B007
        push(x)
    return push(1.0)


def closures_made_in_a_loop(x, n):
    fs = []
    for k in range(n):
        fs.append(lambda: k * x)
    return sum(f() for f in fs)
