"""A debugger stops in the function that a solver is given."""

from support.sessions import assert_in_order, session

MODEL = """\
import adsil
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

def excess(x, a):
    square = x * x
    return square - a

def rate(t, y, k):
    flow = k * t
    return [flow]

def f(a):
    return solve_ivp(rate, (0, 1), [0.0], args=(brentq(excess, 0, 8, (a,)),)).y[0, -1]

print("finished", round(adsil.grad(f)(4.0), 6))
"""


def test_gdb_stops_in_a_right_hand_side_and_in_a_residual(tmp_path):
    path = tmp_path / "model.py"
    path.write_text(MODEL)
    commands = ["break-pullback model.py:10", "run", "bt 1", "derivative k", "delete"]
    commands += ["break-pullback model.py:6", "continue", "bt 1", "derivative square", "delete"]
    text = session("gdb", [*commands, "continue"], path)
    assert_in_order(
        text,
        r"#0\b.* ?rate_pullback.*:10",
        r"k = (2|1\.9999|2\.0000)",
        r"#0\b.* ?excess_pullback.*:6",
        r"d_square = -0\.12[45]",
        "finished 0.125",
    )
