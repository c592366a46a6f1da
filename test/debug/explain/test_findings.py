"""Why a finite gradient is zero or huge. A comment in each model says what its line loses."""

import math
import re
import textwrap

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support.commands import run_command

import adsil

ZEROS = """\
    import math
    import numpy as np
    import adsil
    from scipy.special import expit

    def gate(x):
        return 1.0 / (1.0 + math.exp(-x))  # p['far']: exp saturates

    def f(p, w):  # p['idle']: never used
        total = p["live"] * w[0]
        for k in range(3):
            total += min(p["cap"] + k, 1.0)  # p['cap']: the other value
            rate = p["typo"] * total  # p['typo']: overwrites
            rate = 0.5 * total
            if rate > p["edge"]:  # p['edge']: only a comparison
                total += rate
        total += int(p["count"])  # p['count']: integer
        total += math.tanh(40.0 * p["steep"])  # p['steep']: tanh saturates
        total += np.floor(p["stair"])  # p['stair']: floor is constant
        total += adsil.stop_gradient(p["held"])  # p['held']: stop_gradient
        total += p["muted"] * (w[0] - 2.0)  # p['muted']: multiplied by 0
        spare = p["spare"] * 2.0  # p['spare']: not used afterwards
        if total < 0:
            total += p["rare"]  # p['rare']: does not run
        total += 1.0 / (1.0 + math.exp(40.0 * p["shut"]))  # p['shut']: quotient saturates
        total += expit(900.0 * p["open"])  # p['open']: expit is flat
        return total + gate(p["far"]) + np.sum(np.maximum(w[1:], 0.0))  # w[2]: clipped

    def args():
        names = "live idle cap typo edge count steep stair held muted spare rare shut".split()
        p = dict.fromkeys([*names, "open"], 1.5) | {"far": 800.0}
        return p, np.array([2.0, 1.0, -1.0])
"""

CHAOS = """\
    def f(x, steps):
        for _ in range(5):
            x = 0.9 * x + 0.01
        for _ in range(steps):
            x = 4.0 * x * (1.0 - x)
        return x
"""


def written(folder, text):
    (folder / "model.py").write_text(textwrap.dedent(text))
    return folder / "model.py"


def test_each_zero_is_traced_to_its_line(tmp_path):
    status, out, _ = run_command("adsil", "explain", written(tmp_path, ZEROS))
    notes = re.findall(r":(\d+):\d+: note: the derivative of (.*?) is (?:almost )?0: (.*)", out)
    found = {name: (int(line), reason) for line, name, reason in notes}
    for number, line in enumerate(ZEROS.splitlines(), 1):
        for name, words in re.findall(r"# (\S+): (.*)", line):
            at, reason = found.pop(name)
            assert at == number and words in reason, out
    assert (status, found) == (0, {})


def test_an_explosion_names_its_loop_and_its_growth(tmp_path):
    file = written(tmp_path, CHAOS)
    status, out, _ = run_command("adsil", "explain", file, 0.3, 200)
    ((line, growth),) = re.findall(r":(\d+):\d+: note: .* explodes .* of ([\d.]+) in each", out)
    assert (status, line) == (0, "4")
    assert float(growth) == pytest.approx(2, abs=0.05)  # the map's Lyapunov exponent is log 2
    status, out, err = run_command("adsil", "check", file, 0.3, 200)
    assert status == 0 and "finite differences cannot judge" in out + err


def test_an_array_that_is_updated_in_place_explodes_too():
    def heat(k, u):
        for _ in range(60):
            u[1:-1] += k * (u[2:] - 2 * u[1:-1] + u[:-2])
        return u[10]

    growth = re.search(
        r"factor of ([\d.]+)", repr(adsil.report(heat)(0.7, np.sin(np.arange(20.0))))
    )
    assert float(growth[1]) == pytest.approx(4 * 0.7 - 1, abs=0.1)  # that of the shortest wave


def test_a_list_that_grows_explodes_too():
    def orbit(r):
        xs = [0.3]
        for _ in range(200):
            xs.append(r * xs[-1] * (1 - xs[-1]))
        return xs[-1]

    growth = re.search(r"factor of ([\d.]+)", repr(adsil.report(orbit)(3.9)))
    slope = adsil.grad(orbit)(3.9)
    assert float(growth[1]) == pytest.approx(abs(slope) ** (1 / 200), abs=0.05)


def test_a_recursion_explodes_over_its_calls():
    def orbit(x, n):
        return orbit(4 * x * (1 - x), n - 1) if n else x

    growth = re.search(
        r"factor of ([\d.]+) in each of \d+ calls", repr(adsil.report(orbit)(0.3, 99))
    )
    assert float(growth[1]) == pytest.approx(2, abs=0.1)


def test_an_ode_explodes_over_the_calls_of_its_right_hand_side():
    def wave(t, u):
        return u

    def height(start):
        return math.sin(solve_ivp(wave, (0, 20), [start]).y[0, -1])

    found = re.search(
        r"wave.u grows .* calls, from (\S+) to ([-+e\d.]+)", repr(adsil.report(height)(1.0))
    )
    assert math.log(float(found[2]) / float(found[1])) == pytest.approx(20, abs=3)


def test_a_huge_wrong_derivative_is_still_a_mismatch():
    @adsil.custom_vjp
    def wave(x):
        return math.sin(x)

    wave.defvjp(lambda x: (math.sin(x), x), lambda x, g: (g * 1e60,))
    with pytest.raises(AssertionError, match="but finite differences give"):
        adsil.check_grads(wave, (np.float64(0.3),))
