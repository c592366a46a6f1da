"""Random Python nests, each round a recurrence, a search or a product; and near misses of those.

The oracles are plain Python, for the value, the effects and the error, and the interpreter on the
unoptimised gradient.
"""

import random

import numpy as np
from support.sources import define

from adsil.api.extraction import extract
from adsil.backend.compiler import Entry, Options, compile_module
from adsil.backend.interpreter import interpret
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.manager import VerifyEach
from adsil.passes.pipelines import optimise
from adsil.runtime.native import load

_STARTS = ["", "", "u = u * p", "if u > 0.5: v = -v", "if u < -1.0: continue", "v = y[i + 1]"]
_HEADS = [
    *["for t in range(5):"] * 3,
    "for t in range(1, n // 4):",
    "for t in range(i % 7):",
    "for t in range(6, 0, -1):",
    "while t < 2 + 30 * (i % 11 == 0) or abs(u) > 3.0:\n    t += 1\n    u *= 0.5",
]
_STEPS = [
    "u, v = math.sin(u) * p + 0.3 * v, u",
    "u = 0.5 * u + math.cos(v * u)",
    "v = math.tanh(v + u * m[i, t % 3])",
    "u = u / (1.0 + v * v) + y[t]",
    "u = math.sqrt(u + 2.2) - 1.0",
    "if u > v:\n    u = math.log(1.0 + u - v)\nelif t > 2:\n    v = v * 0.9",
    "if v > 1.2: break",
    "if u < -0.9:\n    k += 1\n    continue",
    "if u * v > 0.8 and t > 3:\n    v = 2.0\n    break",
    "own[i] += u * v",
    *["total += u", "total -= v * u", "total = 0.1 * v + total", "if u > 0: total += v"],
    "if t > 1: v = 0.5 * v + m[t, i] * x[i]",
    "u = 0.5 * u + y[t + i]",
    "u = u + 0.1 * own[i]",
]
_MISSES = ["total = u - total", "u = u + 0.01 * total", "u += 0.1 * own[i - 1]", "out[0] += u"]
_ENDS = [
    "total += u * v",
    "total = 0.5 * total + u + k",
    "out[i] = v\ntotal += u * t",
    "own[i] = u",
    "total += math.sqrt(v + 1.9)",
    "if u > 0.2: total += v",
    "x[i] = u",
]
_OTHERS = [
    "for t in range(len(y)): u += m[t, i] * y[t]\ntotal += u * u",
    "total += np.sum(m[:, i] ** 2) * v",
    "total += np.sum(np.tanh(m @ m[i]))",
    "total += np.sum(np.tanh(m[i] @ m))",
    "total += np.sum(np.tanh(m[:, i] @ m) * y)",
    "for j in range(i, len(m)): total += math.sin(np.dot(m[:, i], m[:, j]))",
    "for j in range(i): total += math.sin(np.dot(m[i], m[j]))",
    "for j in range(len(m)): m[i, 0] += 0.01 * np.dot(m[i], m[j])",
    "total += np.min(np.sum((m - y * u) ** 2, axis=1))",
    "total += np.max(np.sqrt(np.sum((m - y * u) ** 2, axis=1)))",
    "for j in range(len(y)): u = min(u, y[j] * v + m[j, 0])\ntotal += u",
    "for j in range(len(y)):\n    if m[j, 1] * v >= u: u = m[j, 1] * v\ntotal += u",
]


def _indented(lines):
    return ["    " + line for text in lines for line in text.splitlines()]


def generate(seed):
    """The source of a function `f`, and its arguments."""
    rng = random.Random(seed)
    if rng.random() < 0.25:
        body, sizes = rng.sample(_OTHERS, rng.choice([1, 2])), [0, 1, 5, 9]
    else:
        steps = [_STEPS[rng.randrange(2)], *rng.sample(_STEPS, rng.randrange(4))]
        steps += rng.sample(_MISSES, rng.random() < 0.15)
        rng.shuffle(steps)
        ends = [_ENDS[0], *rng.sample(_ENDS, rng.randrange(3))]
        body = [rng.choice(_STARTS), rng.choice(_HEADS), *_indented(steps), *ends]
        sizes = [0, 3, 33, 40, 40]
    lines = [
        "total, own = 0.0, np.zeros(len(x))",
        f"for i in range({rng.choice(['len(x)', 'len(x)', 'len(m)', '1, n'])}):",
        *_indented(["u, v, t, k = x[i], y[i], 0, 0", *body]),
        "return total + np.sum(own * own)",
    ]
    source = "\n".join(
        ["import math, numpy as np", "def f(x, y, m, p, n, out):", *_indented(lines)]
    )
    n, normal = rng.choice(sizes), np.random.default_rng(seed).normal
    x, y, m = normal(size=n + (rng.random() < 0.1)), normal(size=n), 0.5 * normal(size=(n, n))
    return source + "\n", (x, y, m, 0.7, n, np.zeros(n))


def _outcome(call, arguments):
    """The error, the results, and the arguments as they are left."""
    copies = [np.copy(a) if isinstance(a, np.ndarray) else a for a in arguments]
    try:
        return None, call(*copies), copies
    except (IndexError, ValueError) as error:
        return type(error), (), copies


def _gradient(f, arguments, level, native):
    extracted = extract(f, arguments, level=level)
    module = extracted.module
    extracted.function.attrs["distinct"] = True
    function = add_gradient(module, extracted.function, level, [0, 1, 2, 3])
    optimise(module, [function], level, [VerifyEach()])
    if native:
        artifact = compile_module(module, [Entry(function.name)], Options(level.value))
        return load(artifact).function(function.name)
    return lambda *given: interpret(module, function.name, list(given))


def check(seed, native=False):
    source, arguments = generate(seed)
    f = define(source)["f"]
    found = _outcome(_gradient(f, arguments, Level.O2, native), arguments)
    for oracle in (lambda *given: [f(*given)], _gradient(f, arguments, Level.O0, False)):
        error, results, left = _outcome(oracle, arguments)
        assert found[0] is error, source
        for pair in [*zip(found[1], results, strict=False), *zip(found[2], left, strict=True)]:
            np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-9, err_msg=source)
