"""No loop pass makes a debugger show a wrong value: the truth test, on loops that they rewrite."""

import importlib.util

import numpy as np
from support.truth import Case, examine
from support.truth.python_oracle import trace

from adsil.api.extraction import extract

HEADER = """\
import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Part:
    gain: float


def f(x, y, u, v, part, n):
    a = x * y
    s = math.sin(y)
"""
FOOTER = """\
    r = s * {seed}
    return r + a
"""
LOOPS = {
    "neighbours": """\
    for i in range(n):
        b = u[i + 1] - a * u[i]
        s = s + b * b
""",
    "fixed_work": """\
    for i in range(n):
        b = math.sin(a) * v[0]
        c = b * u[i]
        s = s + c
""",
    "pairs": """\
    for i in range(n):
        for j in range(i):
            b = u[i] - u[j]
            if b > 0.0:
                c = math.cos(b * a)
                s = s + c
""",
    "steps": """\
    for i in range(n):
        b = math.sin(s)
        s = s + a * b * u[i]
""",
    "rows": """\
    w = np.zeros(n)
    for i in range(n):
        for j in range(n):
            w[i] = w[i] + u[j] * v[i]
        b = math.tanh(w[i] * a)
        s = s + b
""",
}


def case_of(folder, name, seed):
    path = folder / f"{name}_{len(seed)}.py"
    path.write_text(HEADER + LOOPS[name] + FOOTER.format(seed=seed))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    u, v = np.random.default_rng(0).normal(size=(2, 6))

    def extract_at(level):
        given = 0.3, 0.7, u.copy(), v.copy(), module.Part(1.0), 5
        call = extract(module.f, given, argnums=(0, 1, 2, 3), level=level)
        call.function.attrs["distinct"] = True
        return call

    return Case(str(path), extract_at, trace(module, (0.3, 0.7, u, v, [1.0], 5)))


def test_every_value_shown_is_true(tmp_path):
    """A constant seed lets a loop join its reverse, and one that depends on the sum does not."""
    cases = [case_of(tmp_path, name, seed) for name in LOOPS for seed in ("3.0", "s")]
    tally = examine(cases, "2", "frames")
    assert tally.wrong == []
    assert tally.compared > 20
