"""What a remedy compiles and how often it runs, which must not change the slope."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adsil
from adsil.api.slopes import guided, host, probe


def spy(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or function(*args))
    return calls


def test_a_draft_gives_way_to_optimised_code(monkeypatch):
    def short(x, steps):
        for _ in range(steps):
            x = 0.0 if x == 0 else math.sin(x)
        return x

    def long(x, steps):
        return 2 * short(x, steps)

    monkeypatch.setattr(host, "_LONGEST_WITHOUT_DRAFT", 0)
    monkeypatch.setattr(host, "_DRAFT_S", 1e-12)
    compiled = spy(monkeypatch, guided, "_compile")
    assert adsil.grad(short)(0.0, 3) == 1.0
    assert [recipe.is_draft for (recipe,) in compiled] == [True]
    assert adsil.grad(short)(0.0, 3) == 1.0
    assert [recipe.is_draft for (recipe,) in compiled] == [True, False]
    assert adsil.jvp(lambda x: long(x, 1_000_000), (0.0,), (1.0,))[1] == 2.0  # cut short as it runs


def test_a_taylor_shortcut_is_confirmed_in_few_runs(monkeypatch):
    def shortened(x):
        square = x @ x
        if square < 1e-16:
            return x[0] + 2 * x[1]
        return math.sin(math.sqrt(square)) / math.sqrt(square) * (x[0] + 2 * x[1])

    runs = spy(monkeypatch, probe.Probe, "_attempt")
    assert_allclose(adsil.grad(shortened)(np.zeros(2)), [1, 2])
    assert 0 < len(runs) <= 7


def up_to_an_end(c):
    """Each loop's last step is cut to fit."""
    y, t = 1.0, 0.0
    while t < c - 1e-12:
        h = min(0.1, c - t)
        y, t = y * math.exp(-h), t + h
    for end in np.arange(1.0, 3.0):
        while t < end:
            h = c / 4
            if t + h > end:
                h = end - t
            y, t = y * math.exp(-h * c), t + h
    return y


def test_a_last_step_needs_a_remedy_only_if_it_is_a_whole_one(monkeypatch):
    remedies = spy(monkeypatch, host.Remedy, "_find")
    for c in (0.77, 0.13, 0.1, 0.5, 0.8):
        wanted = (2 * c - 3) * math.exp(-c - c * (2 - c))
        assert adsil.grad(up_to_an_end)(c) == pytest.approx(wanted, rel=1e-9)
        assert not remedies or c in (0.1, 0.5, 0.8)


def test_ties_among_errors_need_no_remedy(monkeypatch):
    def relaxed(load):
        u = np.zeros(len(load) + 2)
        while True:
            worst = 0.0
            for i in range(1, len(u) - 1):
                new = 0.5 * (u[i - 1] + u[i + 1] + load[i - 1])
                worst, u[i] = max(worst, abs(new - u[i])), new
            if worst < 1e-11:
                return u[3]

    remedies = spy(monkeypatch, host.Remedy, "_find")
    assert_allclose(adsil.grad(relaxed)(np.arange(1.0, 6.0)), [0.5, 1, 1.5, 1, 0.5])
    assert not remedies
    assert_allclose(adsil.grad(relaxed)(np.zeros(5)), [0.5, 1, 1.5, 1, 0.5], rtol=1e-6)
