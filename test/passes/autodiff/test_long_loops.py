"""Python loops whose tape passes the budget: right gradients, small tapes, and effects once."""

import numpy as np
import pytest
from scipy.special import kelvin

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


def small_budget(monkeypatch, must_fit=150_000):
    """Gives the runs that checkpoint. Those have no budget, so they get one that fails the test."""
    function, reruns = native.Library.function, []

    def watched(library, name, checkpointed=None, **options):
        if checkpointed is None:
            reruns.append(name)
            monkeypatch.setattr(native, "TAPE_BUDGET", must_fit)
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

    reruns = small_budget(
        monkeypatch, must_fit={aliased: 0, two_buffers: 400_000}.get(model, 150_000)
    )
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


def swing(k):
    x, v = 1.0, 0.0
    for _ in range(STEPS):
        v -= 5 * DT * k * x
        x += 5 * DT * v
    return x


def test_reverse_over_reverse(monkeypatch):
    h = 1e-4
    wanted = (swing(0.5 + h + 1e-30j) - swing(0.5 - h + 1e-30j)).imag * 1e30 / (2 * h)
    reruns = small_budget(monkeypatch)
    assert adsil.grad(adsil.grad(swing))(0.5) == pytest.approx(wanted, rel=1e-6)
    assert reruns


def test_a_call_of_python_that_no_derivative_enters(monkeypatch):
    def cooling(k, constants):
        x = 1.0
        for _ in range(STEPS):
            x -= DT * k * x * x * kelvin(constants[0])[0].real
        return x

    constants = np.array([0.5, 2.0, 3.0])
    reruns = small_budget(monkeypatch, must_fit=0)
    wanted = cooling(0.5 + 1e-30j, constants).imag * 1e30
    assert adsil.grad(cooling)(0.5, constants) == pytest.approx(wanted, rel=1e-10)
    assert reruns


class Mass:
    def __init__(self, x, v=0.0):
        self.x, self.v = x, v


def chain(k, count):
    """Objects that are shared, in a ring, and a list that is made anew at each step."""
    masses = [Mass(0.1 * n * n + 0 * k) for n in range(count)]
    for n in range(count):
        masses[n].left = masses[n - 1]
    moving = [*masses, masses[1]]
    pulls = [0.0 * k for _ in moving]
    for step in range(STEPS // 4):
        pulls = [0.5 * p + (m.left.x - m.x) ** 3 for p, m in zip(pulls, moving, strict=True)]
        for mass, pull in zip(moving, pulls, strict=True):
            mass.v += DT * k * pull
            mass.x += DT * mass.v
        if step == 2000:
            print(step)
    return masses[2].x + pulls[0]


def swapping(k, count, overlap):
    """Arrays that are written in place, change places, and belong to two objects."""
    store = np.linspace(1.0, 2.0, 2 * count) + 0 * k
    masses = [Mass(store[n * (2 - overlap) :][:2], store) for n in range(count)]
    for n in range(count):
        masses[n].v = masses[0].v if n == 1 else np.ones(2) * k
    for _ in range(STEPS // 4):
        for mass in masses:
            mass.x[0] -= DT * k * mass.v[1] * mass.x[1] * mass.x[0]
        masses[2].x, masses[2].v = masses[2].v, masses[2].x
    masses[0].v[0] *= 2.0
    return np.sum(store**2) + masses[1].v[0] + masses[2].x[1]


@pytest.mark.parametrize(("model", "args"), [(chain, (4,)), (swapping, (3, 0))])
def test_objects_on_the_heap(model, args, monkeypatch, capsys):
    reruns = small_budget(monkeypatch, must_fit=2_000_000)
    gradient = adsil.grad(model)
    assert gradient(0.5, *args) == pytest.approx(model(0.5 + 1e-30j, *args).imag * 1e30, rel=1e-10)
    assert reruns
    if model is chain:
        assert capsys.readouterr().out == "2000\n" * 2
    else:
        with pytest.raises(pytest.fail.Exception):  # overlapping arrays keep their whole tape
            gradient(0.5, 3, 1)
