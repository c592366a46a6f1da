"""Random programs whose results each depend on a few inputs, as the input's branches choose."""

import random

SIZE = 9
_TERMS = [
    *("{a} * {b}", "math.sin({a})", "{a} - 0.5 * {b}", "{a} / (2.0 + {b} * {b})", "max({a}, {b})"),
    *("({a} if {b} > 0 else 0.7)", "helper({a}, {b})", "TABLE[int(3 * abs({b})) % 4] * {a}"),
]
_STATEMENTS = [
    "{out} = {term}",
    "{out} += {term}",
    "s = {term}",
    "work[{k}] = {term}",
    "if {test}:\n{block}",
    "if {test} and {test}:\n{block}\nelse:\n{block}",
    "if {test}:\n    items.append({term})\nelse:\n    items.append({term})\n{out} += items[-1]",
    "pair = x[i : i + 2] * 2 if {test} else work[:2]\npair[0] += {term}\n{out} += pair[{k} % 2]",
    "t = {term}\nwhile abs(t) > 0.3:\n    t, s = 0.4 * t, 0.5 * s + {term}\n{out} += t",
    "for j in range(3):\n    if {test}:\n        break\n    work[j] += {term}",
    "{out} += work[int(5 * abs({a})) % 3]",
    "out[i : i + 2] += (np.array([[{a}, 1.0], [0.5, {b}]]) @ work[:2].reshape(2, 1))[:, 0]",
]
_EXITS = ["if {test}:\n    continue", "if {a} > 1.2:\n    break", "if {a} > 1.2:\n    return out"]
_PROGRAM = """\
import math
import numpy as np
TABLE = np.array([0.5, -1.0, 2.0, 1.5])
def helper(a, b):
    if a > b:
        return a * a
    return math.cos(b)
def f(x):
    out, items = np.zeros(len(x)), []
    for i in range(len(x) - 2):
        s, work = 0.25, np.ones(3)
{body}
    return out
def total(x):
    return np.sum(f(x) * np.arange(1.0, len(x) + 1))
"""


def program(seed):
    """Source that defines `f`, of a vector, and `total`, a weighted sum of its results."""
    rng = random.Random(seed)

    class Parts(dict):
        def __init__(self, depth):
            self.depth = depth

        def __missing__(self, name):
            if name == "block":
                return indent(statements(self.depth + 1), 1)
            choices = {
                "a": ["x[i]", "x[i + 1]", "x[i + 2]", "s", "work[{k}]"],
                "b": ["{a}", "{a}", "x[0]", "x[-1 - i]"],
                "k": ["0", "1", "2"],
                "out": ["out[i]", "out[i]", "out[i + 1]", "out[0]"],
                "test": ["{a} > 0.1", "{a} < {b} - 0.01"],
                "term": _TERMS,
            }
            return rng.choice(choices[name]).format_map(self)

    def statements(depth):
        kinds = _STATEMENTS[:4] + _EXITS[:1] if depth > 1 else _STATEMENTS + _EXITS
        return "\n".join(
            rng.choice(kinds).format_map(Parts(depth)) for _ in range(4 - depth * 3 // 2)
        )

    return _PROGRAM.format(body=indent(statements(0) + "\nout[i] += s", 2))


def indent(text, levels):
    return "\n".join("    " * levels + line for line in text.split("\n"))
