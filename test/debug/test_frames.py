"""`adsil frames`, and what `adsil debug` says before a debugger starts."""

import json
from pathlib import Path

import pytest
from support.commands import run_command

BRANCH = Path(__file__).parents[2] / "examples" / "branch.sil"

SCALE = """\
func @f(%a: array<f64>) -> f64 {
entry:
  debug_value %a, "a"
  br head(0, 0.0)
head(%i: i64, %sum: f64):
  debug_value %i, "i"
  debug_value %sum, "sum"
  %more = cmp lt %i, 2
  cond_br %more, body, exit
body:
  %old = get %a[%i]
  %new = mul %old, %old
  set %a[%i], %new
  %total = add %sum, %new
  %next = add %i, 1
  br head(%next, %total)
exit:
  return %sum
}
"""


def test_a_stop_as_text():
    assert run_command("adsil", "frames", BRANCH, 2.0, 3, "--line", 4).out.splitlines() == [
        "frame #0: f_pullback at branch.py:4:9",
        "(double) x = 2",
        "(double) y = 8",
        "(double) d_x = 0",
        "(double) d_y = 1",
        "(double) derivative of 'x' (scope 4:13) = 0",
        "(double) derivative of 'y' (scope 4:13) = 1",
    ]


def test_each_iteration_shows_the_array_as_it_was_then(tmp_path):
    (tmp_path / "scale.sil").write_text(SCALE)
    outcome = run_command(
        "adsil", "frames", tmp_path / "scale.sil", "[2, 3]", "--line", 13, "--json"
    )
    frames = [frame["variables"] for frame in json.loads(outcome.out)]
    assert [(f["i"], f["a"], f["d_a"]) for f in frames] == [
        (1, [4, 9], [0, 0]),
        (0, [4, 3], [0, 6]),
    ]


def test_an_alias_made_on_one_path_is_never_stale(tmp_path):
    model = tmp_path / "model.py"
    model.write_text(
        "def f(state):\n"
        "    if state['x'] > 0:\n"
        "        same = state\n"
        "    state['x'] = state['x'] * 2.0\n"
        "    return state['x']\n"
    )
    outcome = run_command("adsil", "frames", model, '{"x": 1.5}', "--line", 4, "--json")
    ((_, variables),) = (frame.values() for frame in json.loads(outcome.out))
    assert (variables["state.x"], variables["d_state_x"]) == (3, 1)
    assert variables.get("same.x", 3) == 3


def test_a_line_that_does_not_run():
    outcome = run_command("adsil", "frames", BRANCH, 0.5, 3, "--line", 4)
    assert (outcome.status, outcome.out) == (0, "")
    assert "line 4 is not run" in outcome.err


@pytest.mark.parametrize(("line", "nearest"), [(40, 5), (0, 1), (-3, 1)])
def test_a_line_with_no_pullback_code(line, nearest):
    outcome = run_command("adsil", "frames", BRANCH, 2.0, 3, "--line", line)
    assert outcome.status == 1
    assert f"has no pullback code; the nearest line that has is {nearest}" in outcome.err


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "gdb and lldb are not installed"), (["--debugger", "lldb"], "lldb is not installed")],
)
def test_no_debugger(monkeypatch, tmp_path, options, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome = run_command("adsil", "debug", BRANCH, 2.0, 3, *options)
    assert outcome.status == 1
    assert f"error: {message}" in outcome.err
    assert "adsil frames" in outcome.err


NESTED = """\
def square(x):
    y = x * x
    return y

def f(a):
    total = 0.0
    for i in range(3):
        for j in range(2):
            total += square(a + 10 * i + j)
    return total
"""


@pytest.mark.parametrize(
    ("options", "stops"),
    [
        (["--iteration", "1"], [([1, 1], 12), ([1, 0], 11)]),
        (["--iteration", "2,0"], [([2, 0], 21)]),
        (["--if", "y > 130 and d_y == 1 and x < 22"], [([2, 0], 21), ([1, 1], 12)]),
    ],
)
@pytest.mark.parametrize("line", [2, 3])
def test_stops_and_variables_are_chosen(tmp_path, options, stops, line):
    (tmp_path / "model.py").write_text(NESTED)
    words = [tmp_path / "model.py", 1.0, "--line", line, "--variables", "x", "--json", *options]
    assert json.loads(run_command("adsil", "frames", *words).out) == [
        {"line": line, "iterations": at, "variables": {"x": x, "d_x": 0}} for at, x in stops
    ]


def test_a_callee_in_ir_is_in_its_callers_iteration(tmp_path):
    callee = 'func @g(%x: f64) -> f64 {\nentry:\n  debug_value %x, "x"\n  return %x\n}\n'
    text = callee + SCALE.replace("mul %old, %old", "call @g(%old)")
    (tmp_path / "calls.sil").write_text(text)
    words = [tmp_path / "calls.sil", "[2, 3]", "--line", 4, "--if", "x > 0", "--json"]
    frames = json.loads(run_command("adsil", "frames", *words).out)
    assert [(f["iterations"], f["variables"]["x"]) for f in frames] == [([1], 3), ([0], 2)]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--variables", "yy"], 1, "there is no variable 'yy' here"),
        (["--if", "d_z > 0"], 1, "there is no variable 'd_z' here"),
        (["--if", "x[0] > 0"], 1, "the condition fails: TypeError"),
        (["--if", "x >"], 2, "this is no Python expression"),
        (["--iteration", "-1"], 2, "expected counts"),
        (["--iteration", "7"], 0, "none of the 1 stops at line 4 is chosen"),
    ],
)
def test_a_bad_choice(options, status, message):
    outcome = run_command("adsil", "frames", BRANCH, 2.0, 3, "--line", 4, *options)
    assert outcome.status == status and message in outcome.err
