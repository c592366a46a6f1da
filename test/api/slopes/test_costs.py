"""What a remedy compiles and how often it runs, which must not change the slope."""

import math

import numpy as np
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

    monkeypatch.setattr(guided, "_LONGEST_WITHOUT_DRAFT", 0)
    monkeypatch.setattr(host, "_DRAFT_S", 1e-12)
    compiled = spy(monkeypatch, guided, "_compile")
    assert adsil.grad(short)(0.0, 3) == 1.0
    assert [is_draft for *_, is_draft in compiled] == [True]
    assert adsil.grad(short)(0.0, 3) == 1.0
    assert [is_draft for *_, is_draft in compiled] == [True, False]
    assert adsil.jvp(lambda x: long(x, 3_000_000), (0.0,), (1.0,))[1] == 2.0  # cut short as it runs


def test_a_taylor_shortcut_is_confirmed_in_few_runs(monkeypatch):
    def shortened(x):
        square = x @ x
        if square < 1e-16:
            return x[0] + 2 * x[1]
        return math.sin(math.sqrt(square)) / math.sqrt(square) * (x[0] + 2 * x[1])

    runs = spy(monkeypatch, probe.Probe, "_attempt")
    assert_allclose(adsil.grad(shortened)(np.zeros(2)), [1, 2])
    assert 0 < len(runs) <= 7
