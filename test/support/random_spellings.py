"""One shortcut, tie or solver, in a random one of the ways in which people spell it.

`random_slopes` nests a few fixed spellings. This crosses the parts of one: what is tested, how it
is compared, where the tolerance comes from, and the shape of the code round it.
"""

import cmath
import math
import random
from textwrap import indent

from support.random_slopes import Program

_HEAD = """import math
import sys
import types

import numpy as np

TOLERANCE, DIGITS, ZERO = {0!r}, {1}, 0.0
settings, options = types.SimpleNamespace(tolerance={0!r}), dict(tolerance={0!r})
table, limits = np.array([1.0, {0!r}]), [1.0, {0!r}]


def is_small(number, tolerance=TOLERANCE):
    return abs(number) < tolerance


def g(u, x, default={0!r}):
{2}


def f(x):
    return np.sum(g({3}, x)) * (1.0 + x[1])
"""
_GIVEN = (
    *("{value!r}", "TOLERANCE", "TOLERANCE", "default", "settings.tolerance", "table[1]"),
    *("options['tolerance']", "limits[1]", "10.0**-DIGITS", "x[2]", "(0.5 * TOLERANCE)"),
    *("max(TOLERANCE, 1e-15)", "(TOLERANCE * (1.0 + abs(x[1])))", "(TOLERANCE * len(x))"),
    *("(4 * np.finfo(x.dtype).eps)", "(1e3 * sys.float_info.epsilon)", "np.spacing(1e3)"),
)
# Each says that the number `s` is within the tolerance `t` of 0.
_WITHIN = (
    *("abs({s}) < {t}", "np.abs({s}) <= {t}", "{t} > abs({s})", "is_small({s}, {t})"),
    *("({s}) ** 2 < {t} ** 2", "({s}) * ({s}) <= {t} * {t}", "abs({s}) / {t} < 1.0"),
    *("abs({s}) - {t} < 0.0", "np.isclose({s}, 0.0, atol={t})", "np.abs(({s}) / {t}) <= 1"),
    *("(({s}) < {t}) & (({s}) > -{t})", "np.logical_not(abs({s}) >= {t})"),
    *("np.isclose(1.0 + ({s}), 1.0, rtol={t}, atol=0)", "np.maximum(abs({s}), {t}) == {t}"),
)
_WITHIN_SCALAR = (
    *("-{t} < {s} < {t}", "not abs({s}) > {t}", "math.fabs({s}) < {t}", "{t} >= {s} >= -{t}"),
    *("math.isclose({s}, 0.0, abs_tol={t})", "max({s}, -({s})) < {t}"),
    *("not ({s} > {t} or {s} < -{t})", "math.sqrt(({s}) ** 2) < {t}", "int(({s}) / {t}) == 0"),
)
_WITHIN_ALL = (
    *("np.linalg.norm({s}) < {t}", "np.max(np.abs({s})) < {t}", "np.all(np.abs({s}) < {t})"),
    *("np.allclose({s}, 0.0, atol={t})", "not any(abs({s}) > {t})", "({s}) @ ({s}) < {t} ** 2"),
    *("np.abs({s}).sum() <= {t}", "np.sqrt(np.mean(({s}) ** 2)) < {t}", "max(abs({s})) < {t}"),
    *("all(abs(e) < {t} for e in {s})", "np.count_nonzero(abs({s}) > {t}) == 0"),
    *("np.linalg.norm({s}, np.inf) <= {t}", "not (np.abs({s}) >= {t}).any()"),
)
_ZERO = ("{s} == 0", "{s} == ZERO", "np.logical_not({s})", "1.0 + {s} == 1.0", "np.sign({s}) == 0")


def _series(coefficient):
    return lambda u: sum(coefficient(k) * u**k for k in range(60))


# The special arm, the general one, and the function that they make.
_SHORTCUTS = (
    ("1.0", "np.expm1({u}) / {u}", _series(lambda k: 1 / math.factorial(k + 1))),
    ("1.0", "np.log1p({u}) / {u}", _series(lambda k: (-1) ** k / (k + 1))),
    ("1.0", "{u} / np.expm1({u})", lambda u: 1 / _series(lambda k: 1 / math.factorial(k + 1))(u)),
    ("2.0", "((1.0 + {u}) ** 2 - 1.0) / {u}", lambda u: 2 + u),
    ("0.0", "np.sin(abs({u})) * {u} / abs({u})", cmath.sin),
    ("0.0", "np.tanh({u})", cmath.tanh),
    ("1.0", "np.exp({u})", cmath.exp),
    ("0.0", "{u} * {u} / np.tan({u})", lambda u: u * u / cmath.tan(u) if u else 0.0),
    ("1.0", "(1.0 + {u}) ** 3", lambda u: (1 + u) ** 3),
)
_CHOICES_SCALAR = (
    "if {test}:\n    return {special}\nreturn {general}",
    "return {special} if {test} else {general}",
    "y = {special}\nif not ({test}):\n    y = {general}\nreturn y",
    "is_special = {test}\nif is_special:\n    y = {special}\nelse:\n    y = {general}\nreturn y",
    "for _ in range(len(x)):\n    if {test}:\n        break\nelse:\n    return {general}\n"
    "return {special}",
    "kind = 'small' if {test} else 'large'\nif kind == 'small':\n    return {special}\n"
    "return {general}",
    "y = None\nif {test}:\n    y = {special}\nreturn {general} if y is None else y",
    "try:\n    if {test}:\n        raise ValueError\n    return {general}\n"
    "except ValueError:\n    return {special}",
    "if {test} or x[1] > 9.0:\n    return {special}\nreturn {general}",
)
_CHOICES_ARRAY = (
    "return np.where({test}, {special}, {general})",
    "small = {test}\nv = np.where(small, 1.0, u)\nreturn np.where(small, {special}, {safe})",
    "y, large = np.full(len(u), {special}), ~({test})\nv = u[large]\ny[large] = {safe}\nreturn y",
    "small = {test}\nv = u.copy()\nv[small] = 1.0\ny = {safe}\ny[small] = {special}\nreturn y",
    "small = {test}\nv = u + small\nreturn small * {special} + (1 - small) * ({safe})",
    "return np.select([{test}], [{special}], {general})",
    "y = np.full(len(u), {special})\nfor i in np.flatnonzero(~({test})):\n    v = u[i]\n"
    "    y[i] = {safe}\nreturn y",
)

# The part of `s` above 0.
_ABOVE = (
    *("np.maximum({s}, {z})", "np.clip({s}, {z}, None)", "np.where({s} > {z}, {s}, 0.0)"),
    *("np.where({s} <= {z}, 0.0, {s})", "0.5 * ({s} + abs({s}))", "{s} * ({s} >= {z})"),
    *("{s} * np.heaviside({s}, 0.5)", "{s} - np.minimum({z}, {s})", "np.fmax({z}, {s})"),
    *("0.5 * {s} * (1.0 + np.sign({s}))", "0.5 * ({s} + np.copysign({s}, 1.0))"),
    *("0.5 * ({s} + np.hypot({s}, {z}))", "np.interp({s}, [-9.0, 0.0, 9.0], [0.0, 0.0, 9.0])"),
    *("{s} * np.logical_not(np.signbit({s}))", "{s} * np.digitize({s}, [0.0])"),
)
_ABOVE_SCALAR = (
    *("max({s}, {z})", "max({z}, {s})", "({s} if {s} > {z} else 0.0)", "sorted([{s}, {z}])[1]"),
    *("[0.0, {s}][int({s} > {z})]", "np.array([{s}, {z}])[np.argmax([{s}, {z}])]"),
    *("({s} > {z} and {s} or 0.0)", "np.median([{s}, {z}, 9.0])", "np.sort([{z}, {s}])[-1]"),
)

# The first guess, the next one, and its residual. Each solves `y + y**3 / 8 == u`.
_RESIDUAL = "(y + y**3 / 8 - u)"
_STEPS = (f"{_RESIDUAL} / (1.0 + 3 * y**2 / 8)", _RESIDUAL, f"0.6 * {_RESIDUAL}")
_GUESSES = ("0.0", "0.0", "0.3", "u", "0.5 * u")
_ITERATIONS = (
    "while not ({test}):\n    y = y - {step}\nreturn y",
    "for _ in range(200):\n    if {test}:\n        return y\n    y = y - {step}\nraise ValueError",
    "while True:\n    step = {step}\n    if {test}:\n        break\n    y = y - step\nreturn y",
    "for _ in range(200):\n    step = {step}\n    y = y - step\n    if {test}:\n        break\n"
    "return y",
    "done, count = False, 0\nwhile not done and count < 200:\n    old, y = y, y - {step}\n"
    "    step, count = y - old, count + 1\n    done = {test}\nreturn y",
    "def improve(y):\n    step = {step}\n    return y if {test} else improve(y - step)\n"
    "return improve(y)",
    "trail = [y]\nwhile True:\n    y = trail[-1]\n    step = {step}\n    if {test}:\n"
    "        return trail[-1]\n    trail.append(y - step)",
)
_HALVINGS = (
    "above = {0}\nlow, high = np.where(above, low, y), np.where(above, y, high)",
    "w = 1.0 * ({0})\nlow, high = w * low + (1 - w) * y, w * y + (1 - w) * high",
    "above = {0}\nlow, high = low + (y - low) * np.logical_not(above), high + (y - high) * above",
)
_HALVINGS_SCALAR = (
    "if {0}:\n    high = y\nelse:\n    low = y",
    "low, high = (low, y) if {0} else (y, high)",
    "ends = [low, high]\nends[int({0})] = y\nlow, high = ends",
    "if {1} == 0:\n    return y\nif not ({0}):\n    low = y\n    continue\nhigh = y",
)
_HALVINGS_IN_PLACE = (
    "above = {0}\nhigh[above] = y[above]\nlow[~above] = y[~above]",
    "above = {0}\nnp.copyto(high, y, where=above)\nnp.copyto(low, y, where=~above)",
)
_SIGNS = (
    *("{0} > 0", "y + y**3 / 8 >= u", "np.logical_not({0} < ZERO)", "np.sign({0}) == 1"),
    *("{0} * (low + low**3 / 8 - u) <= 0", "({0} > 0) == (high + high**3 / 8 > u)"),
    *("{0} / (low + low**3 / 8 - u) <= 0", "np.logical_not(np.signbit({0}))"),
)
_ENDS = (("-1.0", "1.7"), ("-1", "2"), ("(u - 1.0)", "(u + 2.0)"), ("(ZERO - 1)", "np.sqrt(3)"))


def _root(u):
    y = u
    for _ in range(12):
        y -= (y + y**3 / 8 - u) / (1 + 3 * y**2 / 8)
    return y


def _shortcut(rng, within, is_array):
    special, general, plain = rng.choice(_SHORTCUTS)
    tests = (*_WITHIN, *_ZERO, *(() if is_array else _WITHIN_SCALAR))
    shape = rng.choice(_CHOICES_ARRAY if is_array else _CHOICES_SCALAR)
    arms = {"general": general.format(u="u"), "safe": general.format(u="v")}
    return shape.format(test=within(tests, "u"), special=special, **arms), plain


def _tie(rng, within, is_array):
    forms = (*_ABOVE, *(() if is_array else _ABOVE_SCALAR))
    up, down = (rng.choice(forms).format(s=s, z=rng.choice(("0.0", "0", "ZERO"))) for s in "uv")
    joins = ("np.exp(up - down)", "np.exp(up) / np.exp(down)", "np.exp(up) + np.expm1(-down)")
    return f"v = -u\nup = {up}\ndown = {down}\nreturn {rng.choice(joins)}", cmath.exp


def _iteration(rng, within, is_array):
    shape = rng.choice(_ITERATIONS)
    error = rng.choice(("step", "step", _RESIDUAL)) if "step =" in shape else _RESIDUAL
    test = within(_WITHIN_ALL if is_array else (*_WITHIN, *_WITHIN_SCALAR), error)
    guess = rng.choice(_GUESSES) + (" * np.ones(len(u))" if is_array else "")
    return f"y = {guess}\n" + shape.format(test=test, step=rng.choice(_STEPS)), _root


def _bisection(rng, within, is_array):
    shape = rng.choice((*_HALVINGS, *(_HALVINGS_IN_PLACE if is_array else _HALVINGS_SCALAR)))
    halving = shape.format(rng.choice(_SIGNS).format(_RESIDUAL), _RESIDUAL)
    tests = _WITHIN_ALL if is_array else (*_WITHIN, *_WITHIN_SCALAR)
    width = "(high - low + np.zeros(len(u)))" if is_array else "(high - low)"
    heads = f"while not ({within(tests, width)}):", "for _ in range(4 * DIGITS):"
    body = f"y = {rng.choice(('0.5 * (low + high)', 'low + (high - low) / 2'))}\n{halving}"
    is_full = shape in _HALVINGS_IN_PLACE or (is_array and rng.random() < 0.5)
    start = ", ".join(end + " * np.ones(len(u))" * is_full for end in rng.choice(_ENDS))
    result = rng.choice(("low", "y", "0.5 * (low + high)"))
    return (
        f"low, high = {start}\n{rng.choice(heads)}\n{indent(body, '    ')}\nreturn {result}",
        _root,
    )


class Spelling(Program):
    """Its expression is the body of `g`, which stands for `smooth`."""

    source = smooth = subject = None

    def plain(self, x):
        numbers = eval(self.subject, {"x": x, "float": complex})
        return sum(map(self.smooth, numbers if ":" in self.subject else [numbers])) * (1 + x[1])


def generate(seed):
    rng = random.Random(seed)
    kind = rng.choice((_shortcut, _shortcut, _shortcut, _tie, _iteration, _iteration, _bisection))
    # A coarse bisection leaves differences no way to make up for a fault in its own rule.
    choices = {_shortcut: (15, 12, 10, 8, 6, 5), _bisection: (12, 5, 5)}
    digits = rng.choice(choices.get(kind, (14, 12, 10)))
    value, is_array = 10.0**-digits, rng.random() < 0.4
    tolerance = rng.choice(_GIVEN).format(value=value)

    def within(tests, number):
        return rng.choice(tests).format(s=number, t=tolerance)

    body, smooth = kind(rng, within, is_array)
    scalars = ("x[0]", "float(x[0])", "x[0] - x[1]", "x[0] * (1.0 + x[1])")
    subject = rng.choice(("x[:2]", "x[:2] - x[1] / 2") if is_array else scalars)
    pairs = [(0.0, 0.0), (0.0, 0.4), (0.2, 0.2), (0.2, 0.4), (0.3, 0.0)]
    pairs += [(1e-17, 0.0)] if "- 1.0) /" not in body else []  # unless rounding spoils the value
    program = Spelling(body, [[*pair, value] for pair in pairs])
    program.smooth, program.subject = smooth, subject
    program.accuracy = max(1e-6, 100 * value) if kind is _bisection else 1e-6
    program.source = _HEAD.format(value, digits, indent(body, "    "), subject)
    return program
