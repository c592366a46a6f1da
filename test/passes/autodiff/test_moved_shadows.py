"""Arrays that a loop rebinds, whose shadows the pullback makes unless they are shared."""

import numpy as np
import pytest

import adsil
from adsil.runtime import native


def rebinding(x, steps):
    u = x
    for _ in range(steps):
        u = u + 0.1 * u * u[::-1]
    return np.sum(u * x)


def three_levels(x, steps):
    older = u = x * x
    for step in range(steps):
        new = 2.0 * u - older * u[0]
        if step % 2:
            new = new * new[1:].sum()
        older, u = u, new
    return u[0] * older[1]


def shrinking(x, steps):
    u, total = np.concatenate([x, x, x]), 0.0
    while len(u) > 6 - steps:
        for _ in range(2):
            u = u * u[0]
        u = u[1:] * u[:-1]
        if len(u) == 4:
            break
        total += u[0]
    return total + u[-1]


def swapped(x, steps):
    u, w = x * 1.0, x * x
    for _ in range(steps):
        w[1:] = u[:-1] * w[1:]
        u, w = w, u
    return u[2] + w[1]


def start_is_written(x, steps):
    u = start = x * x
    for _ in range(steps):
        start[0] = start[0] * x[1]
        u = u * u[0]
    return u[1] + start[0]


def written_by_the_loop(x, steps):
    u = start = x * x
    for _ in range(steps):
        u[0] = u[0] * x[1]
        u = u * u[0]
    return u[1] * start[0]


MODELS = (rebinding, three_levels, shrinking, swapped, start_is_written, written_by_the_loop)


def all_models(x, steps):
    return np.array([model(x, steps) for model in MODELS])


def test_against_a_complex_step():
    x = np.array([0.99, 1.01, 0.98])
    gradient = adsil.grad(lambda x, steps, row: all_models(x, steps)[row])
    for steps in (0, 1, 3):
        wanted = np.array([all_models(x + 1e-30j * e, steps).imag * 1e30 for e in np.eye(3)]).T
        found = [gradient(x, steps, row) for row in range(len(MODELS))]
        np.testing.assert_allclose(found, wanted, rtol=1e-10)


def test_a_linear_recurrence_keeps_no_array(monkeypatch):
    def smooth(u):
        for _ in range(1000):
            u = 0.5 * (u + u[::-1])
        return u[0]

    monkeypatch.setattr(native, "TAPE_BUDGET", 50_000)
    monkeypatch.setattr("adsil.passes.autodiff.checkpoint.rewrite.checkpoint_loops", pytest.fail)
    assert adsil.grad(smooth)(np.ones(100)).tolist() == [0.5, *[0.0] * 98, 0.5]
