"""Every value shown at every stop, against an oracle that nudges the program as written.

bench/truth.py is the long run of the same.
"""

import pytest
from support.truth import examine, python_case, sil_case


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """The first four, which real debuggers get, are short but have calls, loops and arrays."""
    folder = tmp_path_factory.mktemp("models")
    pairs = zip((5, 13, 3, 8, 15), (0, 2, 4, 77, 187), strict=True)
    return [case for a, b in pairs for case in (sil_case(a, folder, 4), python_case(b, folder))]


def assert_true(tally, fewest):
    assert tally.wrong == []
    assert tally.missing == []
    assert tally.compared > fewest


@pytest.mark.parametrize("level", "0g2")
def test_frames(cases, level):
    assert_true(examine(cases, level, "frames"), 20 if level == "2" else 200)


@pytest.mark.parametrize(
    ("viewer", "level", "case", "stepping"),
    [("gdb", "2", 1, True), ("gdb", "0", 3, False), ("lldb", "2", 1, True), ("dap", "2", 3, False)],
)
def test_debugger(cases, viewer, level, case, stepping):
    assert_true(examine([cases[case]], level, viewer, stepping), 200)


def test_a_wrong_derivative_is_noticed(tmp_path):
    case = sil_case(0, tmp_path, 4)
    derivatives = next(stop.derivatives for stop in case.stops if stop.derivatives)
    name = next(iter(derivatives))
    derivatives[name] = derivatives[name] + 0.001
    assert any(f"d_{name} =" in fault for fault in examine([case], "g", "frames").wrong)
