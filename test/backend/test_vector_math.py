"""Vectorised functions against extended precision, here and on plainer processors."""

import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.native import assert_same, elementwise

from adsil.ir import ops

SPECIAL = [0.0, -0.0, 1.0, math.inf, -math.inf, math.nan, 5e-324, 1e-310, 1e308, -1e308]
SPECIAL += [709.7, 709.8, -708.5, -745.1, -745.2]
ULPS = {"exp": 1.5, "tanh": 3, "log": 4, "sin": 4, "cos": 4, "pow": 4, "log1p": 4, "expm1": 4}


@pytest.mark.parametrize("name", ULPS)
def test_accuracy_and_special_values(name):
    rng, extra = np.random.default_rng(1), (1.7,) if name == "pow" else ()
    scattered = rng.normal(size=8000) * 10.0 ** rng.uniform(-4, 3, 8000)
    x = np.concatenate([SPECIAL * 8, scattered, rng.uniform(-746, 710, 2000), rng.random(2000) * 2])
    found = elementwise(name, *extra)(x)
    expected = np.array([ops.OPS[name].evaluate(v, *extra) for v in x])
    ordinary = np.isfinite(expected) & (expected != 0)
    assert_same(found[~ordinary], expected[~ordinary])
    precise = getattr(np, name)(x[ordinary].astype(np.longdouble), *extra)
    errors = np.abs(found[ordinary] - precise) / np.spacing(np.abs(expected[ordinary]))
    assert errors.max() <= ULPS[name]


PLAIN = """
import platform
import numpy as np
from adsil.backend import machine
from adsil.backend.support import build

machine.host_key()
machine._processor = lambda: ("x86-64" if platform.machine() == "x86_64" else "generic", "")
machine.vector_library = lambda: None
build.install = lambda part, code: False

from support.native import Program, elementwise

x = np.linspace(0.1, 30, 101)
for name in ("exp", "tanh", "sin"):
    np.testing.assert_allclose(elementwise(name)(x), getattr(np, name)(x), rtol=1e-15)
M = "array<f64, 2>"
text = f"func @f(%c: {M}, %a: {M}, %b: {M}) {{\\nentry:\\nmatmul %c, %a, %b\\nreturn\\n}}"
c, a, b = np.zeros((7, 5)), x[:21].reshape(7, 3), x[:15].reshape(3, 5)
Program(text).f(c, a, b)
np.testing.assert_allclose(c, a @ b)
"""


def test_a_processor_with_two_lanes_and_no_vector_library():
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run([sys.executable, "-c", PLAIN], env=environment, check=True, timeout=120)
