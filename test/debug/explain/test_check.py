"""`adsil.check_grads` and `adsil check`, with right and wrong derivative rules."""

import json
import textwrap
import threading
from dataclasses import dataclass

import numpy as np
import pytest
from support.commands import run_command

import adsil


@dataclass
class Beam:
    length: float
    loads: np.ndarray
    name: str = "span"


def cube_with(slope):
    @adsil.custom_vjp
    def cube(x):
        return x**3

    cube.defvjp(lambda x: (x**3, x), lambda x, g: (g * slope(x),))
    return cube


def test_a_wrong_rule_is_caught_at_its_worst_entry():
    def bending(cube):
        return lambda beam, n: {"moment": cube(beam.loads) * beam.length**n, "span": beam.length}

    beam = Beam(2, np.array([1.0, 5.0, 3.0]))
    adsil.check_grads(bending(cube_with(lambda x: 3 * x**2)), (beam, 2))
    with pytest.raises(AssertionError, match=r"^the derivative of beam.loads\[1\] is"):
        adsil.check_grads(bending(cube_with(lambda x: 2 * x**2)), (beam, 2))


def test_arguments_are_left_alone():
    def model(x, lock):
        x *= x
        return np.sum(x)

    x = np.array([1.0, 2.0])
    adsil.check_grads(adsil.jit(model), (x, threading.Lock()))
    assert x.tolist() == [1.0, 2.0]


MODEL = """
    import adsil

    @adsil.custom_vjp
    def twice(x):
        return 2.0 * x

    twice.defvjp(lambda x: (2.0 * x, None), lambda _, g: (3.0 * g,))

    def f(x):
        return twice(x)

    def hinge(x):
        return max(x, 1.0)
"""


def test_the_command_tells_a_kink_from_a_mismatch(tmp_path):
    file = tmp_path / "rules.py"
    file.write_text(textwrap.dedent(MODEL))
    status, _, err = run_command("adsil", "check", file, 1.0)
    assert status == 1
    assert err.startswith(
        f"{file}:10:1: error: the derivative of x is 3, but finite differences give 2"
    )
    status, out, _ = run_command("adsil", "check", f"{file}:hinge", 1.0, "--json")
    assert (status, json.loads(out)["derivatives"]["x"]["verdict"]) == (0, "kink")


def test_a_sil_function_is_held_against_the_interpreter(request):
    status, out, _ = run_command(
        "adsil", "check", request.config.rootpath / "examples/branch.sil", 2, 3
    )
    assert (status, out.startswith("ok")) == (0, True)
