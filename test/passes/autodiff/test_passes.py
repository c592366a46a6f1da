"""What the transforms compute when they are run as passes, against closed forms."""

import numpy as np
import pytest

from adsil.backend.interpreter import interpret
from adsil.ir.parser import parse_module
from adsil.passes.base import Level
from adsil.passes.instrument.blame.columns import Probe
from adsil.passes.manager import VerifyEach, run_passes
from adsil.passes.pipelines import standard_pipeline
from adsil.passes.registry import parse_pipeline

# y[i] = x[i] * x[i + 1], whose Jacobian is bidiagonal.
NEIGHBOURS = """
func @f(%x: array<f64>) -> array<f64> {
entry:
  %size = len %x
  %n = sub %size, 1
  %y = alloc_array f64, %n
  br head(0)
head(%i: i64):
  %go = cmp lt %i, %n
  cond_br %go, body, exit
body:
  %next = add %i, 1
  %a = get %x[%i]
  %b = get %x[%next]
  %product = mul %a, %b
  set %y[%i], %product
  br head(%next)
exit:
  return %y
}
"""
POWER = """
func @f(%k: f64, %n: i64) -> f64 {
entry:
  br head(0, 1.0)
head(%i: i64, %p: f64):
  %go = cmp lt %i, %n
  cond_br %go, body, exit
body:
  %q = mul %p, %k
  %next = add %i, 1
  br head(%next, %q)
exit:
  return %p
}
"""
X = np.arange(20.0) - 3
JACOBIAN = np.eye(19, 20) * X[1:, None] + np.eye(19, 20, 1) * X[:-1, None]


def run(text, pipeline, name, *arguments):
    module, passes = parse_module(text), standard_pipeline(parse_pipeline(pipeline), Level.O2)
    run_passes(module, passes, Level.O2, [VerifyEach()])
    return interpret(module, name, list(arguments))


@pytest.mark.parametrize("pipeline", ["jacobian", "jacobian{reverse}"])
def test_a_dense_jacobian(pipeline):
    y, matrix = run(NEIGHBOURS, pipeline, "f_jacobian", X)
    np.testing.assert_array_equal(y, X[:-1] * X[1:])
    np.testing.assert_array_equal(matrix, JACOBIAN)


def test_columns_of_one_colour_are_summed():
    colours = np.array([*np.arange(19) % 2, -1])
    _, matrix = run(NEIGHBOURS, "jacobian{coloured}", "f_jacobian", X, colours, 2)
    np.testing.assert_array_equal(matrix, JACOBIAN @ (colours[:, None] == np.arange(2)))


def test_rows_of_one_colour_are_summed():
    colours = np.arange(19) % 3
    _, matrix = run(NEIGHBOURS, "jacobian{coloured reverse}", "f_jacobian", X, colours, 3)
    np.testing.assert_array_equal(matrix, (np.arange(3)[:, None] == colours) @ JACOBIAN)


def test_too_few_colours_are_an_error():
    with pytest.raises(IndexError):
        run(NEIGHBOURS, "jacobian{coloured}", "f_jacobian", X, np.zeros(5, int), 1)


@pytest.mark.parametrize(
    ("pipeline", "name"),
    [
        ("gradient", "f_gradient"),
        ("gradient{checkpoint}", "f_gradient"),
        ("checkpoint,gradient", "f_gradient"),
        ("blame", "f_blame"),
        ("profile", "f_profile"),
    ],
)
def test_each_kind_of_gradient(pipeline, name):
    probe = Probe(slack=0.0) if pipeline == "blame" else ()
    value, *_, slope = run(POWER, pipeline, name, 1.01, 60, *probe)
    assert (value, slope) == pytest.approx((1.01**60, 60 * 1.01**59))
