"""Variables where lanes run in step, under `collect`, and in closures."""

import re

import pytest
from support.mapping import check_variables
from support.sessions import assert_in_order, session

MODEL = """\
import numpy as np
import adsil

def lane(x):
    y = x * x
    mean = adsil.pmean(y, "i")
    return adsil.id_tap(lambda v, _: print("tap", v, flush=True), mean) * y

def noisy(x, total):
    y = x * x
    total += y[0]
    print("noisy", flush=True)
    return y * total[0]

x, total = np.array([1.0, 2.0]), np.ones(1)
print(adsil.grad(lambda x: adsil.vmap(lane, axis_name="i")(x) @ x)(x), flush=True)
print(adsil.jacfwd(noisy)(x, total).tolist(), total, flush=True)
print(adsil.collect(noisy, "y", derivatives=True)(x[:1], total)[2], flush=True)
"""


def test_each_lane_shows_its_own_and_effects_happen_once(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    look = ["derivative y", "continue"]
    commands = ["break-pullback model.py:5", "break model.py:13", "run", *look * 6]
    text = session("gdb", commands, tmp_path / "model.py")
    # The first result is mean(y) * (y @ x), so d_y = (y @ x) / 2 + mean(y) * x.
    expected = ["tap 2.5\n", "tap 9.0\n", "y = 4 d_y = 9.5\n", "y = 1 d_y = 7\n", "[16.5 48. ]"]
    expected += ["noisy\n", "y = [1, 4] t_y = [2, 0]\n", "y = [1, 4] t_y = [0, 4]\n"]
    expected += ["[[6.0, 0.0], [8.0, 8.0]] [2.]", "noisy\n", "y = [1]\n", "y = [1] d_y = [3]\n"]
    assert_in_order(text, *map(re.escape, [*expected, "array([[4.]])", "exited normally"]))
    assert (text.count("tap "), text.count("noisy\n")) == (2, 2)


CLOSURE = """\
import warnings
import adsil

def f(a):
    rate, box = 2 * a, {"k": a * a}
    def bump():
        nonlocal rate
        rate = rate + 1
    def g(t):
        u = rate * t
        box["k"] = box["k"] * 2
        bump()
        return u * box["k"]
    return g(3.0) * (1.0 if a == 1.0 else a)

warnings.simplefilter("error")
print("gradient", round(adsil.grad(f)(1.0), 6))
"""


def test_a_closure_shows_what_it_captures_and_a_tie_raises_nothing(tmp_path):
    (tmp_path / "model.py").write_text(CLOSURE)
    commands = ["break-pullback model.py:13", "run", "derivative", "next", "next", "derivative"]
    text = session("gdb", [*commands, "next", "derivative", "continue"], tmp_path / "model.py")
    expected = [
        "warning: this call lies on a tie",
        "box.k = 2 d_box_k = 6\n",
        "no value here: rate",
    ]
    expected += ["box.k = 2 d_box_k = 6\n", "rate = 2 d_rate = 0\n", "box.k = 1 d_box_k = 12\n"]
    assert_in_order(text, *map(re.escape, [*expected, "gradient 48.0"]))


@pytest.mark.parametrize(
    ("seed", "kind", "is_outside"),
    [(3, "masked", True), (10, "coarse", True), (12, "masked", True), (10, "masked", False)],
)
def test_every_stop_in_random_lanes(seed, kind, is_outside):
    check_variables(seed, 1 + seed % 5, kind, is_outside)


OUTER = """\
import numpy as np
import adsil

G, STEPS, calls, table = 9.5, 3, 0, np.array([1.0, 2.0])

def fall(t):
    return G * t * table[1]

def make(weights, scale):
    def loss(x):
        global calls
        calls += 1
        for k in range(STEPS):
            x = x + fall(x) * weights[k] * scale
        table[0] = 5.0
        return x * table[0]
    return loss

print("slope", adsil.grad(make(np.array([1.0, 0.0, 0.0]), 0.5))(2.0), calls)
"""


def test_globals_and_what_was_captured_outside_show_their_values(tmp_path):
    (tmp_path / "model.py").write_text(OUTER)
    commands = ["break-pullback model.py:7 if t < G", "run", "derivative", "info locals", "up"]
    commands += ["p weights[0] * scale + STEPS", "p calls", "continue"]
    text = session("gdb", commands, tmp_path / "model.py")
    expected = ["t = 2 ", "G = 9.5\n", "table = [1, 2]\n", "$1 = 3.5", 'No symbol "calls"']
    assert_in_order(text, *map(re.escape, [*expected, "slope 52.5 1"]))
    assert "optimized out" not in text
