"""Code through which no derivative flows runs in Python: once, in order, and never stale."""

import array
import datetime
import io
import itertools
import json
import os
import queue
import random
import re
import subprocess
import sys
import textwrap
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special
from scipy.spatial import distance
from support.sources import define

import adsil

TABLE = pd.DataFrame({"t": [1.0, 2.0, 4.0], "count": [3, 5, 9]})
HALF = Fraction(1, 2)


def test_pure_calls_of_constants_leave_no_call():
    def f(x):
        radius = float(re.sub(r"[^0-9.]", "", "radius: 0.18 m"))
        name = re.compile(r"(\w+)=").match("mass=3").group(1)
        nodes, weights = np.polynomial.legendre.leggauss(3)
        area = np.sum(weights * (x * nodes) ** 2)
        return {"mass": radius}[name] * x + special.j0(2.4) * float(HALF) + area

    from adsil.api.extraction import extract

    assert not extract(f, [3.0]).hosts
    assert adsil.value_and_grad(f)(3.0) == pytest.approx((f(3.0), 0.18 + 4.0))


def test_a_table_is_read_on_each_call(monkeypatch):
    def f(a):
        return np.sum((a * TABLE["t"].to_numpy() - TABLE["count"].values) ** 2) / len(TABLE)

    def slope(a):
        return 2 * np.mean(TABLE.t * (a * TABLE.t - TABLE["count"]))

    monkeypatch.setitem(globals(), "TABLE", TABLE.copy())
    gradient = adsil.grad(f)
    assert gradient(1.5) == pytest.approx(slope(1.5))
    TABLE.loc[0, "t"] = 7.0
    assert gradient(1.5) == pytest.approx(slope(1.5))
    globals()["TABLE"] = pd.DataFrame({"t": [1.0, 3.0], "count": [0.5, 1.5]})  # of another type
    assert gradient(1.5) == pytest.approx(slope(1.5))


@pytest.mark.parametrize("level", ["2", "g"])
def test_generators_advance_as_in_python(level, monkeypatch):
    def f(x, rng, other):
        seeded, order = np.random.default_rng(7), np.arange(4)
        rng.shuffle(order)
        total = np.sum(seeded.standard_normal((4, 2))[order, 0] * np.arange(4))
        for _ in range(3):
            total += rng.normal() + other.gauss(0, 1)
        return total * x

    monkeypatch.setenv("ADSIL_OPT", level)
    ours, plain = ((np.random.default_rng(1), random.Random(2)) for _ in range(2))
    for _ in range(2):
        assert adsil.grad(f)(2.0, *ours) == pytest.approx(f(1.0, *plain))


def test_effects_happen_once_and_in_order_while_types_are_learnt(capsys):
    def f(x, source, log):
        for line in source:
            print("read", len(line))
            sys.stdout.write(f"{x:.1f}\n")
            try:
                x *= json.loads(line) or 1.0
            except ValueError as error:
                print(f"skipped {line.strip()}: {error}", file=log)
        return x

    text = "2.0\n3\nnull\nnonsense\n0.5\n"
    log, plain = io.StringIO(), io.StringIO()
    f(1.0, io.StringIO(text), plain)
    printed = capsys.readouterr().out
    assert adsil.value_and_grad(f)(1.0, io.StringIO(text), log) == (3.0, 3.0)
    assert (capsys.readouterr().out, log.getvalue()) == (printed, plain.getvalue())


def test_a_file_is_never_stale_and_is_closed_on_an_error(tmp_path):
    def f(x, path, opened):
        with open(path) as file:
            opened.append(file)
            return x * float(file.readline()), file

    path, opened, compiled = tmp_path / "gain.txt", [], adsil.grad(f, has_aux=True)
    for gain in (2.0, 5.0):
        path.write_text(str(gain))
        slope, file = compiled(1.0, str(path), opened := [])
        assert slope == gain and file.closed and opened == [file]
    path.write_text("high")
    with pytest.raises(ValueError, match="could not convert string to float: 'high'"):
        compiled(1.0, str(path), [])


def test_the_disk_cache_keeps_the_call_and_not_its_result(tmp_path):
    script = tmp_path / "model.py"
    script.write_text(
        textwrap.dedent("""
            import json, os, sys, adsil
            def f(x):
                return x * json.loads(os.environ["GAIN"])
            print(adsil.grad(f)(1.0), "adsil.frontend.staging" in sys.modules)
        """)
    )

    def run(gain):
        command, environment = [sys.executable, script], os.environ | {"GAIN": gain}
        return subprocess.check_output(command, env=environment, text=True).split()

    assert [run(gain) for gain in ("2.5", "4.5", "3")] == [
        ["2.5", "True"],
        ["4.5", "False"],
        ["3.0", "True"],
    ]


def test_an_array_that_python_owns_is_read_at_each_use():
    def f(x, numbers):
        state = np.frombuffer(numbers)
        before = np.sum(x * state)
        numbers[0] = 5.0
        state[1] = 7.0
        return before + np.sum(x * state) ** 2

    numbers = array.array("d", [1.0, 2.0])
    assert adsil.grad(f)(1.0, numbers) == 3.0 + 2 * 12.0**2
    assert numbers.tolist() == [5.0, 7.0]


def test_python_is_given_closures_and_each_lane_its_own_call():
    def f(x, ticks):
        width = next(ticks)
        return x * len(re.sub("a", lambda match: match.group() * width, "banana"))

    assert adsil.vmap(adsil.grad(f), (0, None))(np.ones(3), itertools.count(1)).tolist() == [
        6,
        9,
        12,
    ]


def direct(x):
    return special.struve(0, x) + x


def through_an_object(x):
    return float(Fraction(x).limit_denominator(10**9)) + x


def through_text(x):
    return float(repr(x).strip()) + x


def through_state(x, rng=random.Random()):  # noqa: B008
    rng.gauss_next = x
    return rng.gauss(0, 1) + x


@pytest.mark.parametrize("f", [direct, through_an_object, through_text, through_state])
@pytest.mark.parametrize("transform", [adsil.grad, adsil.jacfwd])
def test_a_derivative_that_would_enter_python_is_an_error_there(f, transform):
    assert adsil.jit(f)(0.5) == f(0.5)
    with pytest.raises(adsil.CompileError, match="cannot differentiate") as raised:
        transform(f)(0.5)
    assert [found.line for found in raised.value.diagnostics] == [f.__code__.co_firstlineno + 1]


def test_what_no_derivative_needs_may_depend_on_the_input():
    def f(x, log):
        log.write(f"x = {x}, " + textwrap.shorten(f"{x} {x}", 9))
        scale = special.struve(0, adsil.stop_gradient(x))
        return scale * x * (special.struve(1, x) > 0) * TABLE.t.mean()

    assert adsil.grad(f)(0.5, log := io.StringIO()) == pytest.approx(special.struve(0, 0.5) * 7 / 3)
    assert log.getvalue() == "x = 0.5, 0.5 0.5"


def test_a_copy_that_python_keeps_never_goes_stale():
    def f(x, changes_view):
        own = np.arange(4) * adsil.stop_gradient(x)
        view = np.lib.stride_tricks.as_strided(own, (2,), (16,))
        if changes_view:
            view[1] = 7.0
        return x * np.sum(view) + own[2]

    def g(x):
        own = np.arange(4) * x
        view = np.lib.stride_tricks.as_strided(own, (2,), (16,))
        own[0] = 7.0
        return view[0]

    assert adsil.jit(f)(2.0, False) == f(2.0, False)
    with pytest.raises(adsil.CompileError, match="keeps a copy"):
        adsil.jit(f)(2.0, True)
    with pytest.raises(adsil.CompileError, match="has kept") as raised:
        adsil.jit(g)(2.0)
    assert raised.value.diagnostics[0].line == g.__code__.co_firstlineno + 3


def test_python_source_inside_numpy_and_scipy_is_differentiated():
    def f(v):
        area = integrate.fixed_quad(lambda t: np.exp(v[0] * t), 0, v[1])[0]
        return optimize.rosen(v) + distance.cosine(v, v * v) + area + np.hamming(3) @ v

    v = np.array([0.3, 1.2, 0.8])
    expected = [(f(v + step) - f(v - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    assert adsil.grad(f)(v) == pytest.approx(expected, rel=1e-6)


def test_arithmetic_with_a_series_means_what_it_does_in_pandas():
    def f(p, table, other):
        errors = p[0] * np.exp(-p[1] * table["t"]) - other["y"]
        scaled = np.ones(4) * p[1] - abs(errors)
        return np.sum(errors**2) + errors.std() + np.std(scaled) + scaled.cumsum().values[-1]

    table = pd.DataFrame({"t": [0, 1, 2, 4], "y": [2.0, np.nan, 0.5, 0.3]})
    p, compiled = np.array([1.5, 0.4]), adsil.value_and_grad(f)
    slopes = [(f(p + h, table, table) - f(p - h, table, table)) / 2e-6 for h in 1e-6 * np.eye(2)]
    value, gradient = compiled(p, table, table)
    assert (value, *gradient) == pytest.approx((f(p, table, table), *slopes))
    with pytest.raises(adsil.CompileError, match="different labels"):
        compiled(p, table, table[::-1])


def test_another_package_s_set_up_runs_in_python_if_it_cannot_be_compiled():
    source = "def scale(x):\n    class Unit:\n        size = 3.0\n    return Unit.size * x\n"
    scale = define(source, {"__name__": "units"})["scale"]
    assert adsil.value_and_grad(lambda x: scale(2) * x)(1.5) == (9.0, 6.0)
    with pytest.raises(adsil.CompileError, match="class"):
        adsil.grad(lambda x: scale(x))(1.5)


def test_one_call_in_python_may_be_given_different_tables():
    first, second = pd.DataFrame({"a": [1.0, 2.0]}), pd.DataFrame({"a": [3.0], "b": [4.0]})

    def f(x):
        return x * sum(table["a"].to_numpy().sum() for table in (first, second))

    assert adsil.grad(f)(1.0) == 6.0


def test_an_array_that_python_has_put_away_cannot_be_written():
    kept = queue.SimpleQueue()

    def f(x, steps, copies):
        state = np.full(2, x)
        for _ in range(steps):
            kept.put(state.copy() if copies else state)
            state += 1.0

    adsil.jit(lambda x, n: f(x, n, True))(1.0, 2)
    assert np.array_equal([kept.get(), kept.get()], [[1.0, 1.0], [2.0, 2.0]])
    with pytest.raises(adsil.CompileError, match="has kept"):
        adsil.jit(lambda x, n: f(x, n, False))(1.0, 2)


def test_the_time_of_day_is_not_compiled_in():
    now = adsil.jit(lambda: datetime.datetime.now(datetime.UTC).timestamp())
    now()
    assert datetime.datetime.now(datetime.UTC).timestamp() <= now()
