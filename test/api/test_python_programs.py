"""`adsil` and `adsil-opt` on Python files."""

import json
import sys

import numpy as np
import pytest
from support.commands import run_command

MODEL = """\
from dataclasses import dataclass
import numpy as np

@dataclass
class Café:
    price: float
    seats: int

def f(café, visits):
	return café.price**2 * café.seats * np.sum(visits)

def power(x, n: int):
	y = x**n
	return y / x

def args():
	return Café(3.0, 2), np.array([1.0, 4.0])"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "mes modèles").mkdir()
    file = tmp_path / "mes modèles" / "shop.py"
    file.write_bytes(b"\xef\xbb\xbf" + MODEL.replace("\n", "\r\n").encode())
    return file


@pytest.mark.parametrize("flags", [["-O2"], ["-Og"], ["-O0", "--interpret"]])
def test_args_supplies_the_arguments(model, flags):
    status, out, err = run_command("adsil", "grad", model, "--json", *flags)
    assert (status, err) == (0, "")
    assert json.loads(out) == {"value": 90, "grad": [{"price": 60, "seats": None}, [18, 18]]}


def test_derivatives_are_printed_by_path(model):
    out = run_command("adsil", "grad", model, "--wrt", "0").out
    assert out == "value = 90.0\nderivative of 'café.price' = 60.0\n"


def test_arguments_are_json_or_npy(model, tmp_path):
    np.save(tmp_path / "x.npy", [2.0, 3.0])
    for words, value in (
        (["2.0", "3"], 4),
        (["[2, 3]", "2"], [2, 3]),
        ([tmp_path / "x.npy", 3], [4, 9]),
    ):
        out = run_command("adsil", "run", f"{model}:power", *words, "--json").out
        assert json.loads(out) == {"value": value}
    out = run_command("adsil", "grad", f"{model}:power", "2", "3", "--wrt", "0", "--json").out
    assert json.loads(out) == {"value": 4, "grad": [4]}


def test_the_tools_see_arguments_that_share_memory(model):
    body = "def f(a, b):\n    a *= 2\n    return b.sum()\n"
    supply = "def args():\n    p = numpy.ones(3)\n    return p[:2], p[1:]"
    model.write_text(f"import numpy\n{body}{supply}")
    (stop,) = json.loads(run_command("adsil", "frames", model, "--line", "4", "--json").out)
    assert stop["variables"]["b"] == [2, 1]


def test_a_file_is_python_whatever_the_case_of_its_suffix(tmp_path):
    model = tmp_path / "MODEL.PY"
    model.write_text("def f(x):\n    y = x * x\n    return y\n")
    assert json.loads(run_command("adsil", "grad", model, "3.0", "--json").out)["grad"] == [6]
    assert "func @f(%x: f64)" in run_command("adsil-opt", model).out
    assert "y" in json.dumps(
        json.loads(run_command("adsil", "collect", model, "3.0", "--json").out)
    )


def test_opt_prints_the_users_names(model):
    assert '"café.price"' in run_command("adsil-opt", f"{model}:f").out
    model.write_text("def f(x, n: int):\n    y = x**n\n    return y\n")
    out = run_command("adsil-opt", model, "--differentiate").out
    assert "func @f(%x: f64, %n: i64) -> f64" in out and "derivative of 'y'" in out


@pytest.mark.parametrize(
    ("source", "words", "message"),
    [
        ("def f(x):\n    return 1 / x\n", ["0.0"], ":2:12: error: float division by zero"),
        ("def f(x):\n    return x +\n", ["1"], ":2:15: error: invalid syntax"),
        ("\nimport no_such_module\n", [], ":2:1: error: ModuleNotFoundError"),
        ("def f(x, y):\n    return x\n", ["1"], "cannot call f: missing a required argument: 'y'"),
        ("def g(x): pass\ndef h(x): pass\n", ["1"], "there is no function 'f'"),
        ("def f(x): pass\ndef args(): return 1 / 0\n", [], ":2:20: error: ZeroDivisionError"),
        ("def f(x): return [x]\n", ["1.0"], "a gradient needs a scalar"),
        ("\0", [], "null bytes"),
    ],
)
def test_errors_have_a_place(model, source, words, message):
    model.write_text(source)
    status, out, err = run_command("adsil", "grad", model, *words)
    assert (status, out) == (1, "") and message in err and "Traceback" not in err


def test_of_several_ints_only_the_first_is_differentiated(model):
    model.write_text("def f(x, n):\n    return sum(x**k for k in range(n))\n")
    _, out, _ = run_command("adsil", "grad", model, 2, 3, "--json")
    assert json.loads(out) == {"value": 7, "grad": [5]}
