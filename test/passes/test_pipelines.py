"""The table of pipelines keeps its ordering constraints, and a broken order is noticed."""

import pytest

from adsil.passes import pipelines
from adsil.passes.base import Level, PipelineError
from adsil.passes.ordering import Order, names_of, violations
from adsil.passes.registry import BUILT_IN, find_pass, parse_pipeline

CONSTRAINTS = pipelines.PROFITABLE + pipelines.REQUIRED


def standard(text, level=Level.O2):
    return pipelines.standard_pipeline(parse_pipeline(text), level)


@pytest.mark.parametrize("level", Level)
def test_the_table_keeps_its_constraints(level):
    for passes in (*pipelines.PIPELINES[level], standard("differentiate", level)):
        assert list(violations(names_of(passes), CONSTRAINTS)) == []


@pytest.mark.parametrize("order", pipelines.PROFITABLE, ids=lambda order: order.first)
def test_each_constraint_binds_the_table(order):
    names, first = names_of(standard("differentiate")), order.first.split()
    assert list(violations(sorted(names, key=first.__contains__), [order]))


def test_constraints_name_registered_passes():
    named = {name for order in CONSTRAINTS for name in f"{order.first} {order.then}".split()}
    assert named <= set(BUILT_IN)
    assert [find_pass(name).name for name in BUILT_IN] == list(BUILT_IN)


def test_one_pair_of_runs_in_order_is_enough_unless_strict():
    assert not list(violations(["b", "a", "b"], [Order("a", "b", "why")]))
    found = violations(["b", "a", "b"], [Order("a", "b", "why", strict=True)])
    assert list(found) == ["'a' must run before 'b': why"]


@pytest.mark.parametrize(
    "text", ["differentiate,checkpoint", "dce,collect", "loops{passes=hoist},blame", "jvp,profile"]
)
def test_an_order_that_cannot_work_is_refused(text):
    with pytest.raises(PipelineError, match="must run before"):
        pipelines.check_order(standard(text))


def test_nothing_is_put_ahead_of_a_pass_that_starts_from_the_source():
    before, last = map(names_of, pipelines.PIPELINES[Level.O2])
    assert names_of(standard("gradient")) == ["gradient", *last]
    assert names_of(standard("collect,jvp")) == ["collect", *before, "jvp", *last]
    assert names_of(standard("resolve-forks")) == ["resolve-forks", *before, *last]
