"""Every value shown at every stop, against an oracle that nudges the program as written.

bench/truth.py is the long run of the same.
"""

import pytest
from support.programs import require_program
from support.truth import examine, sil_case

from adsil.debug.debuggers import DEBUGGERS


@pytest.fixture(scope="module")
def cases():
    return [sil_case(seed, size=4) for seed in (3, 5, 8, 13, 15, 16)]


def assert_true(tally, level):
    assert tally.wrong == []
    assert tally.missing == []
    assert tally.compared > (20 if level == "2" else 200)


@pytest.mark.parametrize("level", "0g2")
def test_frames(cases, level):
    assert_true(examine(cases, level, "frames"), level)


@pytest.mark.parametrize("debugger", DEBUGGERS)
@pytest.mark.parametrize("level", "0g2")
def test_debugger(cases, level, debugger):
    """At -Og the stops are where `step` lands, and at the other levels breakpoints."""
    require_program(*DEBUGGERS[debugger])
    assert_true(examine(cases[:2], level, debugger, stepping=level == "g"), level)


def test_a_wrong_derivative_is_noticed():
    case = sil_case(0, size=4)
    derivatives = next(stop.derivatives for stop in case.stops if stop.derivatives)
    name = next(iter(derivatives))
    derivatives[name] = derivatives[name] + 0.001
    assert any(f"d_{name} =" in fault for fault in examine([case], "g", "frames").wrong)
