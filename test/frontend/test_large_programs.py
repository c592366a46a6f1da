"""Programs whose size is in their data or their calls compile to little code, and mean the same."""

import math
from dataclasses import dataclass
from functools import partial
from unittest import mock

import numpy as np
import pytest
from support.sources import define

import adsil
from adsil.api.boundary import compilation
from adsil.api.extraction import extract


def slope(f, x, step=1e-6):
    return (f(x + step) - f(x - step)) / (2 * step)


def tree(depth, leaf, parameters="x", arguments=("x", "x + 0.1")):
    source = f"import math\ndef f0({parameters}):\n    {leaf}\n"
    for n in range(1, depth + 1):
        calls = " + ".join(f"f{n - 1}({given})" for given in arguments)
        source += f"def f{n}({parameters}):\n    return 0.5 * ({calls})\n"
    return define(source)[f"f{depth}"]


def size(f, *args):
    module = extract(f, args, None, (0,)).module
    return sum(1 for function in module.functions.values() for _ in function.instructions())


def test_a_tree_of_calls():
    f = tree(17, "return math.sin(x)")
    wanted = sum(math.comb(17, k) * math.cos(0.3 + 0.1 * k) for k in range(18)) / 2**17
    assert adsil.grad(f)(0.3) == pytest.approx(wanted)
    assert size(f, 0.3) < 10_000


def test_a_table_of_many_branches():
    arms = "".join(f"    elif x < {n + 1}:\n        return {n} * x\n" for n in range(400))
    f = define(f"def f(x):\n    if x < 0:\n        return x\n{arms}    return x\n")["f"]
    assert adsil.grad(f)(7.5) == 7.0


@dataclass
class Body:
    mass: float
    position: np.ndarray | None = None


def test_a_shared_function_sees_each_change_between_its_calls():
    inner = tree(7, "return b.mass * a[n] * x", "x, b, a, n", ("x, b, a, 0", "x * x, b, a, n"))

    def f(x):
        body, array, total = Body(x), np.array([x, 2.0]), 0.0
        for n in (0, 1, 1):
            total += inner(1, body, array, n) + inner(x, body, array, n)
            if x > 0:
                body.mass *= x
            array[n] += x
        return total

    assert adsil.value_and_grad(f)(0.9) == pytest.approx((f(0.9), slope(f, 0.9)))


@pytest.mark.parametrize("make", [float, np.float64, int, lambda n: (n % 7, 0.5 * n)])
def test_a_long_global_list_of_numbers(make):
    table = [make(n) for n in range(5000)]

    def f(x):
        return sum(np.sum(np.cos(np.array(row) * x)) for row in table)

    gradient = adsil.grad(f)
    for _ in range(2):
        wanted = -np.sum(np.array(table) * np.sin(np.array(table) * 0.3))
        assert gradient(0.3) == pytest.approx(wanted)
        table[17] = make(4)
    assert size(f, 0.3) < 1000


def bodies():
    return [Body(0.01 * n, np.array([n, 1.0])) for n in range(100)]


def test_a_long_global_list_of_objects():
    table = bodies()

    def f(x):
        return sum(b.mass / np.linalg.norm(b.position - x) for b in table)

    gradient = adsil.grad(f)
    for _ in range(2):
        assert gradient(0.3) == pytest.approx(slope(f, 0.3))
        table[3].mass, table[4].position[1] = 7.0, 0.5
        table.append(Body(1.0, np.ones(2)))


def test_its_objects_keep_their_identity():
    table = [Body(0.01 * n) for n in range(70)]
    sun, stranger = table[5], Body(0.05)

    def others(x, left_out):
        return sum(b.mass * x for b in table if b is not left_out)

    def weighed(x):
        sun.mass += x
        return sum(b.mass for b in table)

    assert adsil.jit(lambda x: others(x, sun))(1.0) == pytest.approx(24.1)
    assert adsil.jit(others)(1.0, stranger) == pytest.approx(24.15)
    assert adsil.jit(others)(1.0, sun) == pytest.approx(24.1)
    assert adsil.value_and_grad(weighed)(2.0) == pytest.approx((26.15, 1.0))
    assert sun.mass == 2.05
    gradient = adsil.grad(lambda given: sum(b.mass for b in given) * sum(b.mass for b in table))
    assert gradient(table)[0].mass == pytest.approx(26.15)  # a global is a constant


@dataclass
class Named:
    name: str | None
    rate: float


@pytest.mark.parametrize("is_global", [True, False])
def test_a_long_list_of_objects_with_a_name_each(is_global):
    table = [Named(f"n{n}" if n != 9 else None, n / 100) for n in range(300)]
    weights = {item.name: 1 + item.rate for item in table}

    def f(x, given):
        total = 0.0
        for item in table if is_global else given:
            if item.name not in ("n1", None):
                total += weights[item.name] * math.sin(item.rate * x)
        return total

    gradient, given = adsil.grad(f), None if is_global else table
    for _ in range(2):
        assert gradient(0.3, given) == pytest.approx(slope(lambda x: f(x, table), 0.3))
        table[1].name, table[200].name = table[200].name, table[1].name
    assert is_global or size(f, 0.3, given) < 1000  # `extract` takes globals as they stand


def test_names_that_each_need_code_of_their_own():
    table = [Named(f"n{n}", n - 7.0) for n in range(260)]

    def f(x):
        for item in table:
            if item.rate == x:
                raise ValueError(f"{item.name} is at {x}")
        return x

    with pytest.raises(ValueError, match=r"n9 is at 2\.0"):
        adsil.jit(f)(2.0)


def test_a_long_program_shares_what_it_calls_often():
    terms = "".join(f"    y = y * 0.5 + math.sin(x + {n}) * a[{n % 2}]\n" for n in range(30))
    calls = "".join(f"    x, n = step(x, a, {n % 2})\n    x *= (1, 0.5)[n]\n" for n in range(13))
    source = f"import math\ndef step(x, a, n):\n    y = x\n{terms}    a[n] += y\n    return y, n\n"
    f = define(f"{source}def f(x, a):\n    a = 0.01 * a\n{calls}    return x\n")["f"]
    a = np.array([0.3, -0.2])
    wanted = f(0.3, a), slope(lambda x: f(x, a), 0.3)
    with mock.patch.object(compilation, "specialise", wraps=compilation.specialise) as spy:
        assert adsil.value_and_grad(f)(0.3, a) == pytest.approx(wanted, rel=1e-6, abs=1e-9)
    assert any(name.startswith("step") for name in spy.call_args.args[1].functions)


def test_coefficients_in_a_local_list_are_read_as_they_stand():
    def f(x, n):
        c = [1, 0.5, -2, 3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9]
        d, total = c[::-1], 0.0
        for i in range(n):
            total += c[i] * x ** (i % 3) + d[i]
            if i == 3:
                d[7] = x
        return total

    assert adsil.value_and_grad(f)(0.3, 18) == pytest.approx(
        (f(0.3, 18), slope(lambda x: f(x, 18), 0.3))
    )


def test_a_deep_tree_of_branches_passes_few_values_through_its_joins():
    def arms(depth, low):
        pad = "    " * (8 - depth)
        if not depth:
            return f"{pad}y = math.sin(math.sin(x * {low}) * x) * math.exp(-x)\n"
        middle = low + 2 ** (depth - 1)
        lower, upper = arms(depth - 1, low), arms(depth - 1, middle)
        return f"{pad}if n < {middle}:\n{lower}{pad}else:\n{upper}{pad}y = y * x\n"

    body = "".join(line[4:] for line in arms(6, 0).splitlines(keepends=True))
    f = define(f"import math\ndef f(x, n):\n{body}    return y\n")["f"]
    with mock.patch.object(compilation, "specialise", wraps=compilation.specialise) as spy:
        for n in (0, 37, 63):
            assert adsil.grad(f)(0.3, n) == pytest.approx(slope(partial(f, n=n), 0.3))
    functions = spy.call_args.args[1].functions.values()
    assert sum(len(block.params) for function in functions for block in function.blocks) < 700


def test_an_error_in_a_shared_function_names_its_call():
    f = tree(8, "return math.sqrt(x)", arguments=("x", "x - 1"))
    with pytest.raises(ValueError, match=r"math domain|nonnegative") as caught:
        adsil.grad(f)(7.5)
    assert "in f8" in "".join(caught.value.__notes__)
