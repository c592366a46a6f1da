"""The examples find what they look for."""

import math
import runpy
from dataclasses import astuple
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_minimize_recovers_the_rates():
    example = runpy.run_path(str(EXAMPLES / "fit_minimize.py"))
    assert example["main"]() == pytest.approx(example["TRUE_RATES"], rel=0.1)


def test_least_squares_recovers_the_pendulum():
    example = runpy.run_path(str(EXAMPLES / "fit_least_squares.py"))
    assert astuple(example["main"]()) == pytest.approx(astuple(example["TRUE"]), rel=0.03)


def test_trust_exact_swings_the_pendulum_up():
    example = runpy.run_path(str(EXAMPLES / "control_trust_exact.py"))
    assert example["main"]() == pytest.approx((math.pi, 0.0), abs=0.02)


def test_collocation_obeys_the_dynamics_at_a_stationary_point():
    example = runpy.run_path(str(EXAMPLES / "control_collocation.py"))
    best = example["main"]()
    assert best.success
    assert example["defects"](best.x) == pytest.approx(0.0, abs=1e-7)
