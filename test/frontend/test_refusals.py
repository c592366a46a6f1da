"""What cannot be compiled is listed in one error, each with its line, callers and advice."""

import contextlib

import numpy as np
import pytest
from support.python_cases import CASES
from support.sources import define

import adsil
from adsil.frontend.core.values import BAD, PathEnded, Refusal, Scalar
from adsil.frontend.staging import stage
from adsil.ir.types import I64


def refusals(source, *args):
    with pytest.raises(adsil.CompileError) as raised:
        adsil.jit(define(source, {"np": np})["f"])(*(args or [1.5]))
    return raised.value.diagnostics


def test_every_place_is_listed_once_with_its_callers():
    found = refusals(
        "import numpy\n"
        "def noise():\n"
        "    return eval('0.1')\n"
        "def step(x):\n"
        "    return x + noise()\n"
        "def f(x):\n"
        "    start = globals()\n"
        "    for _ in range(3):\n"
        "        x = step(x) * start\n"
        "    if x > 0:\n"
        "        return np.sum(x * locals())\n"
        "    return [x, start][int(x)]\n"
    )
    assert [(d.line, d.column) for d in found] == [(7, 13), (3, 12), (11, 27)]
    noise = str(found[1]).splitlines()
    assert "cannot compile eval" in noise[0]
    assert noise[1:3] == ["    return eval('0.1')", "           ^~~~~~~~~~~"]
    assert [note.split(":")[-1] for note in noise[3:5]] == ["5, in step", "9, in f"]
    assert noise[5] == "help: write the expression as a function"


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        ("N = 0\ndef f(x):\n    global N\n    N += 1", 4, "cannot assign to N"),
        ("LOG = []\ndef f(x):\n    LOG.append(x)", 3, "cannot change this list"),
        ("D = {}\ndef f(x):\n    D['a'] = x", 3, "cannot change this dict"),
        ("class C: pass\nc = C()\ndef f(x):\n    c.x = x", 4, "cannot change this C"),
        ("def f(x):\n    class C: pass\n    return C()", 2, "cannot define a class"),
        ("def f(x):\n    return eval('x')", 2, "cannot compile eval"),
        ("def f(x):\n    return x.__mul__(x)", 2, "known at compile time"),
        ("def f(x):\n    return max(*[x] * int(x * x % 7 + np.sin(x)))", 2, "length of this list"),
        ("def g():\n    a = yield\ndef f(x):\n    return list(g())", 2, "value of `yield`"),
        ("async def g(): pass\ndef f(x):\n    g()", 3, "asynchronous"),
        ("g = eval('lambda x: x')\ndef f(x):\n    return g(x)", 3, "no Python source"),
        ("class L(list): pass\ndef f(x):\n    return L()", 3, "subclass of list"),
        (
            "def f(x):\n    t = x\n    while x < 9:\n        x, t = x * x, (t,)\n    return t",
            3,
            "form",
        ),
        (
            "def f(x):\n    z = zip([x, x], [1, 2])\n    for a in z:\n        break\n    list(z)",
            5,
            "used again",
        ),
        (
            "def g(x):\n    yield x\n    if x > 1:\n        yield from g(x / 2)\n"
            "def f(x):\n    return sum(g(x))",
            4,
            "generator calls itself",
        ),
        (
            "def g(x):\n    return g(x / 2) if x > 1 else 1 / x\n"
            "def f(x):\n    try:\n        return g(x)\n    except ZeroDivisionError:\n        pass",
            2,
            "outside a recursive function",
        ),
    ],
)
def test_refusal_names_the_line_and_the_cause(source, line, words):
    (found,) = refusals(source)
    assert found.line == line
    assert words in found.message


@pytest.mark.parametrize("function", CASES[::3], ids=lambda function: function.__name__)
def test_a_refused_value_causes_no_further_message(function):
    def body(ctx):
        ctx.report(Refusal("the first fault"))
        for args in ([BAD, Scalar(ctx.parameter(I64, "n"))], [BAD, BAD]):
            with contextlib.suppress(PathEnded):
                ctx.call(function, args)
        return [], None

    with pytest.raises(adsil.CompileError) as raised:
        stage(body, function)
    assert [found.message for found in raised.value.diagnostics] == ["the first fault"]


def test_a_flag_that_is_off_hides_what_it_guards():
    f = define("def f(x, save):\n    if save:\n        eval('a')\n    return 2 * x")["f"]
    compiled = adsil.jit(f)
    assert compiled(1.5, False) == 3.0
    with pytest.raises(adsil.CompileError, match="eval"):
        compiled(1.5, True)


def test_calls_nest_to_the_stated_depth():
    def chain(depth):
        lines = (f"def g{k}(x):\n    return g{k + 1}(x) + 1\n" for k in range(depth - 2))
        return "".join(lines) + f"def g{depth - 2}(x):\n    return x\ndef f(x):\n    return g0(x)"

    assert adsil.jit(define(chain(200))["f"])(1.0) == 199.0
    assert "nested more than 200 deep" in refusals(chain(201))[0].message


def test_a_long_sum_and_a_long_elif_chain_compile():
    terms = " + ".join(f"{k} * x" for k in range(900))
    cases = "".join(f"    elif n == {k}:\n        x += {k}\n" for k in range(1, 300))
    f = define(f"def f(x, n):\n    if n == 0:\n        pass\n{cases}    return {terms}")["f"]
    assert adsil.jit(f)(1.0, 7) == f(1.0, 7)


def test_a_loop_too_long_to_unroll_is_refused_before_it_is_tried():
    (found,) = refusals("def f(x):\n    return {f'y{i}': x for i in range(10**9)}")
    assert "known only at run time" in found.message
