"""Which parameters the alias analysis tells apart, and what it assumes of a call."""

import pytest

from adsil.ir.analysis.memory import Aliasing, written_parameters
from adsil.ir.parser import parse_module

PROGRAM = """
func @clear(%v: array<f64>) {{
entry:
  set %v[0], 0.0
  return
}}
func @f(%a: array<f64>, %b: array<f64>{more}) {attrs} {{
entry:
  %tail = view %b, 1, 2, 1
  call @clear(%tail)
  return
}}"""


def program(more="", attrs=""):
    module = parse_module(PROGRAM.format(more=more, attrs=attrs))
    return module, module.functions["f"]


@pytest.mark.parametrize(
    ("more", "attrs", "are_apart"),
    [("", "", False), ("", "{distinct}", True), (", %t: tape", "{distinct}", False)],
)
def test_parameters_are_apart_if_distinct_and_there_is_no_tape(more, attrs, are_apart):
    module, f = program(more, attrs)
    aliasing = Aliasing([f], module)
    assert (aliasing.region(f.params[0]) != aliasing.region(f.params[1])) == are_apart


def test_a_write_is_traced_through_a_call_and_a_view_to_its_own_parameter():
    assert written_parameters(*program()) == [1]


def test_a_callee_that_is_not_followed_may_keep_and_write_what_it_is_given():
    module, f = program(attrs="{distinct}")
    aliasing = Aliasing([f], module, follow_calls=False)
    a, b = map(aliasing.region, f.params)
    assert aliasing.written == {f: {b}}
    assert b in aliasing.unknown
    assert a not in aliasing.unknown
