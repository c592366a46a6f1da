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


@pytest.mark.parametrize("model", [in_place, two_buffers, talking, scenarios, aliased])
def test_against_a_complex_step(model, monkeypatch, capsys):
    start = np.array([1.0, 0.5])
    theirs, ours = start.astype(complex), start.copy()
    wanted = model(0.5 + 1e-30j, theirs)
    printed = capsys.readouterr().out

    # The second run has no budget, so give it one that fails the test.
    function, reruns = native.Library.function, []

    def watched(library, name, checkpointed=None, **options):
        if checkpointed is None:
            reruns.append(name)
            checkpointed = (
                None if model is aliased else lambda skip: pytest.fail("the tape is still long")
            )
        return function(library, name, checkpointed=checkpointed, **options)

    monkeypatch.setattr(native, "TAPE_BUDGET", 120_000)
    monkeypatch.setattr(native.Library, "function", watched)
    found = adsil.value_and_grad(model)(0.5, ours)
    assert reruns
    assert found == pytest.approx((wanted.real, wanted.imag * 1e30), rel=1e-10)
    assert ours == pytest.approx(theirs.real, rel=1e-10)
    assert capsys.readouterr().out == printed
