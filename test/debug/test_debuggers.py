"""Sessions in real gdb and lldb, as a user would type them. docs/nan.md has two more."""

import re
from pathlib import Path

import pytest
from support.programs import require_program
from support.sessions import assert_in_order, batch, session, transcript

from adsil.debug import debuggers

BRANCH = Path(__file__).parents[2] / "examples" / "branch.sil"

MODEL = """\
from dataclasses import dataclass
import numpy as np
import adsil

@dataclass
class Car:
    mass: float
    gears: np.ndarray

def power(x, n):
    if n == 0:
        return 1.0
    lower = power(x, n - 1)
    return x * lower

def f(car, table, n):
    column = table[:, 1]
    for k in range(n):
        car.mass = car.mass * 2.0

    énergie = power(car.mass, n)
    return énergie + np.sum(column * car.gears)

adsil.grad(f)(Car(0.75, np.array([1.0, 2.0])), np.arange(6.0).reshape(2, 3), 2)
print("finished")
"""


def test_gdb_lists_the_long_name_at_o0():
    require_program("gdb")
    commands = ["break-pullback 40", "break-pullback 4", "run", "info locals", "derivative yy"]
    text = transcript(["adsil", "debug", BRANCH, "2.0", "3", "-O0", "--", *batch("gdb", commands)])
    assert_in_order(
        text,
        "line 40 of branch.py has no pullback code; the nearest line that has is 5",
        r"f_pullback \(\) at .*branch.py:4",
        re.escape("derivative of 'y' (scope 4:13) = 1\n"),
        "f_pullback has no variable 'yy'; did you mean y",
    )


@pytest.mark.parametrize("debugger", debuggers.DEBUGGERS)
def test_any_program(debugger, tmp_path):
    path = tmp_path / "a <script> 'model'.py"
    path.write_text(MODEL, encoding="utf-8")
    commands = [
        f'break-pullback "{path.name}":13 if n == 1',
        f'break-pullback "{path.name}":19 if car.mass < 2 && d_car_mass > 0',
        f'break-pullback "{path.name}":20',
        *("run", "bt 3", "derivative", "continue", "derivative car", "derivative column"),
        *("p k", "p car.gears[1]", "p d_car_gears[1]", "p d_table", "p d_column[-1]"),
        *("p 10 * table[k + 1, 2] + column[1]", "p d_table[1][1]", "next", "next", "continue"),
    ]
    text = session(debugger, commands, path)
    assert_in_order(
        text,
        "line 20 of .* has no pullback code; the nearest line that has is 19",
        r"#0\b.* ?power_pullback.*:13",
        r"#1\b.* ?power_pullback.*:13",
        r"#2\b.* ?f_pullback.*:21",
        "x = 3 d_x = 3\n",
        "lower = 1 d_lower = 9\n",
        "car.mass = 1.5 d_car_mass = 12\n",
        re.escape("car.gears = [1, 2] d_car_gears = [1, 4]\n"),
        re.escape("column = [1, 4] d_column = [1, 2]\n"),
        *(rf"(= |\) ){number}\n" for number in (0, 2, 4)),
        r"[{[]{2}-?0, 1, -?0[]}], [{[]-?0, 2, -?0[]}]{2}",
        *(rf"(= |\) ){number}\n" for number in (2, 54, 2)),
        r"18\s+for k in",
        r"17\s+column =",
        "finished",
    )


def test_a_temporary_breakpoint_stops_in_lldb(tmp_path):
    path = tmp_path / "once.py"
    path.write_text(
        "import adsil\ndef f(x):\n    y = x * x\n    return y * x\nadsil.grad(f)(3.0)\n"
    )
    assert_in_order(session("lldb", ["tbreak once.py:4", "run", "v y"], path), "y = 9\n")


DTYPES = """\
import numpy as np
import adsil

def f(x, image):
    level = image[0] + image[0]
    small, last = np.int8(-3) * np.int8(image[1]), image[2]
    row = x * np.ones(2, np.float32)
    z = complex(x, 2.0) * 1j
    wave = z * row
    return z.real + 3 * z.imag + row[0] * level + small + wave[1].real

adsil.grad(f)(np.float32(0.1), np.array([200, 7, 173], np.uint8))
"""


@pytest.mark.parametrize("debugger", debuggers.DEBUGGERS)
def test_narrow_and_complex_types(debugger, tmp_path):
    path = tmp_path / "dtypes.py"
    path.write_text(DTYPES, encoding="utf-8")
    names = ("x", "image", "level", "small", "last", "row", "z", "wave")
    commands = ["break-pullback dtypes.py:9", "run", *(f"derivative {name}" for name in names)]
    assert_in_order(
        session(debugger, commands, path),
        r"x = 0\.1 ",
        r"image = \[200, 7, 173\]",
        "level = 144\n",
        "small = -21\n",
        "last = 173\n",
        r"row = \[0\.1, 0\.1\] d_row = \[144, 0\]",
        r"z\.imag = 0\.1000000014\d* d_z_imag = 3\n",
        r"wave\.real = \[-0\.2, -0\.2\] d_wave_real = \[0, 1\]",
    )
