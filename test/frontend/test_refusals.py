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
        ("def f(x):\n    class C: pass\n    return C()", 2, "cannot define a class"),
        ("def f(x):\n    return eval('x')", 2, "cannot compile eval"),
        ("def f(x):\n    return max(*[x] * int(x * x % 7 + np.sin(x)))", 2, "length of this list"),
        ("def g():\n    a = yield\ndef f(x):\n    return list(g())", 2, "value of `yield`"),
        ("async def g(): pass\ndef f(x):\n    g()", 3, "asynchronous"),
        ("class L(float): pass\ndef f(x):\n    return L()", 3, "subclass of float"),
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
            "def g(x):\n    yield x\n    if x > 1:\n        yield from g(x - 1e-3)\n"
            "def f(x):\n    return sum(g(x))",
            4,
            "generator calls itself",
        ),
        (
            "import adsil\ndef f(x):\n    try:\n"
            "        return adsil.grad(lambda y: 1 / (y - x))(x)\n"
            "    except ZeroDivisionError:\n        pass",
            4,
            "outside a transformed function",
        ),
        (
            "def g():\n    try:\n        yield 1\n    finally:\n        print()\n"
            "def f(x):\n    for _ in g():\n        break",
            8,
            "generator unfinished",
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


def test_only_code_that_is_reached_is_refused():
    f = define(
        "def f(x, n):\n"
        "    y = x if x < 10 else eval('1')\n"
        "    if x > 20 and eval('2'):\n"
        "        pass\n"
        "    assert x != -5, eval('3')\n"
        "    for _ in range(n):\n"
        "        try:\n"
        "            y += eval('4') if x < 0 else x * x\n"
        "        except BaseException:\n"
        "            return 1e10\n"
        "    return y"
    )["f"]
    gradient = adsil.grad(f)
    assert gradient(3.0, 2) == 13.0
    assert gradient(-1.0, 0) == 1.0
    for x, line in [(11.0, 2), (-5.0, 5), (-1.0, 8)]:
        with pytest.raises(adsil.CompileError, match="cannot compile eval") as raised:
            gradient(x, 1)
        assert raised.value.diagnostics[0].line == line


def test_a_repeated_cause_is_stated_once_with_a_count():
    (found,) = refusals("def f(x):\n" + "    x += eval('1')\n" * 26)
    assert "26 places" in found.notes[-1]
