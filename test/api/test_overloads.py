"""`overload` changes what is compiled for a function, wherever that is called."""

import math
import subprocess
import sys
import textwrap
from fractions import Fraction

import numpy as np
import pytest
from scipy import special

import adsil
from adsil import overloads


@pytest.fixture(autouse=True)
def _forget(monkeypatch):
    for name in ("names", "targets", "replacements", "summary"):
        monkeypatch.setattr(overloads, name, type(getattr(overloads, name))())


def test_a_rule_may_call_the_target_and_so_gives_every_order():
    dawson = adsil.overload(special.dawsn)(adsil.custom_jvp(special.dawsn))

    @dawson.defjvp
    def _(primals, tangents):
        value = special.dawsn(primals[0])
        return value, (1 - 2 * primals[0] * value) * tangents[0]

    x = np.array([0.0, 0.7])
    expected = (4 * x**2 - 2) * special.dawsn(x) - 2 * x
    assert adsil.vmap(adsil.hessian(lambda x: special.dawsn(x)))(x) == pytest.approx(expected)


def test_code_that_was_compiled_follows_each_new_replacement():
    def inner(x):
        return math.sin(x)

    slope = adsil.grad(lambda x: inner(x))
    assert slope(0.0) == 1.0
    adsil.overload(inner)(lambda x: 2 * inner(x))
    assert slope(0.0) == 2.0
    adsil.overload(inner)(lambda x: 3 * inner(x))
    assert (slope(0.0), inner(1.0)) == (3.0, math.sin(1.0))


def test_a_method_of_a_library_object():
    adsil.overload(Fraction.limit_denominator)(lambda self, x: float(self) * x)
    half = Fraction(1, 2)
    assert adsil.grad(lambda x: half.limit_denominator(x))(3.0) == 0.5


def test_the_disk_cache_tells_replacements_apart(tmp_path):
    script = tmp_path / "model.py"
    script.write_text(
        textwrap.dedent("""
            import math, sys, adsil
            if sys.argv[1] != "none":
                options = {"double": lambda x: 2 * x, "triple": lambda x: 3 * x}
                adsil.overload(math.sin)(options[sys.argv[1]])
            assert "llvmlite" not in sys.modules
            print(adsil.grad(lambda x: math.sin(x))(0.0), "adsil.frontend.staging" in sys.modules)
        """)
    )
    runs = ("none", "double", "triple", "double")
    shown = [subprocess.check_output([sys.executable, script, run], text=True) for run in runs]
    assert shown == ["1.0 True\n", "2.0 True\n", "3.0 True\n", "2.0 False\n"]
