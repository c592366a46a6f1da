"""Python loops whose tape passes the budget: right gradients, small tapes, and effects once."""

import numpy as np
import pytest

import adsil
from adsil.runtime import native

STEPS = 20_000
DT = 1 / STEPS


def in_place(k, u):
    for _ in range(STEPS):
        u[1] -= DT * k * u[0] * u[0]
        u[0] += DT * u[1]
    return u[0]


def two_buffers(k, start):
    u, w = start.copy(), start.copy()
    for _ in range(STEPS):
        for i in range(1, len(u)):
            w[i] = u[i] - DT * k * u[i] * u[i - 1]
        u, w = w, u
    return np.sum(u * w)


def talking(k, start):
    print("start")
    u, history = start.copy(), []
    for step in range(STEPS):
        u[0] -= DT * k * u[0] * u[0]
        if step % 7000 == 1:
            print(step)
            history.append(u[0])
    return history[1] * history[2] + u[0]


def scenarios(k, starts):
    total = 0.0
    for x in starts:
        for _ in range(STEPS):
            x -= DT * k * x * x
        total += x
    return total


def aliased(k, start):
    u = first = start.copy()
    w = start.copy()
    for _ in range(STEPS + 1):
        w[0] = u[0] - DT * k * u[0] * u[0]
        u, w = w, u
    return first[0] * u[0]


def small_budget(monkeypatch, must_fit=True):
    """Gives the runs that checkpoint. Those have no budget, so they get one that fails the test."""
    function, reruns = native.Library.function, []

    def watched(library, name, checkpointed=None, **options):
        if checkpointed is None:
            reruns.append(name)
            checkpointed = (
                (lambda skip: pytest.fail("the tape is still long")) if must_fit else None
            )
        return function(library, name, checkpointed=checkpointed, **options)

    monkeypatch.setattr(native, "TAPE_BUDGET", 120_000)
    monkeypatch.setattr(native.Library, "function", watched)
    return reruns


@pytest.mark.parametrize("model", [in_place, two_buffers, talking, scenarios, aliased])
def test_against_a_complex_step(model, monkeypatch, capsys):
    start = np.array([1.0, 0.5])
    theirs, ours = start.astype(complex), start.copy()
    wanted = model(0.5 + 1e-30j, theirs)
    printed = capsys.readouterr().out

    reruns = small_budget(monkeypatch, must_fit=model is not aliased)
    found = adsil.value_and_grad(model)(0.5, ours)
    assert reruns
    assert found == pytest.approx((wanted.real, wanted.imag * 1e30), rel=1e-10)
    assert ours == pytest.approx(theirs.real, rel=1e-10)
    assert capsys.readouterr().out == printed


def decay(k, rates):
    u = np.ones_like(rates)
    for _ in range(STEPS):
        u -= DT * k * rates * u * u
    return u


@pytest.mark.parametrize("transform", ["jacrev", "vjp"])
def test_many_results(transform, monkeypatch):
    rates = np.array([1.0, 3.0])
    wanted = decay(0.5 + 1e-30j, rates.astype(complex)).imag * 1e30
    reruns = small_budget(monkeypatch)
    if transform == "jacrev":
        found = adsil.jacrev(decay)(0.5, rates)
    else:
        _, pullback = adsil.vjp(decay, 0.5, rates)
        rates[:] = 9.0  # too late to matter
        found = [pullback(row)[0] for row in np.eye(2)]
    assert reruns
    assert found == pytest.approx(wanted, rel=1e-10)


class Mass:
    def __init__(self, x):
        self.x, self.v = x, 0.0


def chain(k):
    masses = [Mass(0.1 * n * n) for n in range(20)]
    for _ in range(STEPS // 10):
        for n in range(1, len(masses)):
            masses[n].v += DT * k * (masses[n - 1].x - masses[n].x) ** 3
        for mass in masses:
            mass.x += DT * mass.v
    return masses[7].x


def test_a_list_of_objects(monkeypatch):
    reruns = small_budget(monkeypatch)
    monkeypatch.setattr(native, "TAPE_BUDGET", 200_000)
    assert adsil.grad(chain)(0.5) == pytest.approx(chain(0.5 + 1e-30j).imag * 1e30, rel=1e-10)
    assert reruns
