"""Every value shown at every stop, against an oracle that nudges the program as written.

bench/truth.py is the long run of the same.
"""

import pytest
from support.programs import require_program
from support.truth import examine, python_case, sil_case

from adsil.debug.debuggers import DEBUGGERS


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """The first four, which real debuggers get, are short but have calls, loops and arrays."""
    folder = tmp_path_factory.mktemp("models")
    pairs = zip((5, 13, 3, 8, 15), (0, 2, 4, 77, 187), strict=True)
    return [case for a, b in pairs for case in (sil_case(a, folder, 4), python_case(b, folder))]


def assert_true(tally, level):
    assert tally.wrong == []
    assert tally.missing == []
    assert tally.compared > (20 if level == "2" else 200)


@pytest.mark.parametrize("level", "0g2")
def test_frames(cases, level):
    assert_true(examine(cases, level, "frames"), level)


@pytest.mark.parametrize("debugger", DEBUGGERS)
@pytest.mark.parametrize("level", "0g")
def test_debugger(cases, level, debugger):
    """At -Og the stops are where `step` lands, and at -O0 breakpoints."""
    require_program(*DEBUGGERS[debugger])
    chosen = {"0": cases[3:4], "g": cases[1:2]}[level]
    assert_true(examine(chosen, level, debugger, stepping=level == "g"), level)


def test_a_wrong_derivative_is_noticed(tmp_path):
    case = sil_case(0, tmp_path, 4)
    derivatives = next(stop.derivatives for stop in case.stops if stop.derivatives)
    name = next(iter(derivatives))
    derivatives[name] = derivatives[name] + 0.001
    assert any(f"d_{name} =" in fault for fault in examine([case], "g", "frames").wrong)
