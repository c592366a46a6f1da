"""Random Python loop nests and array expressions, for the passes that need long loops.

The arrays are small, so those passes are made to take every loop that they may. The value and any
error must be plain Python's, and the gradient that of the unoptimised program.
"""

import math
import os
import random
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
from support.sources import define

import adsil
from adsil.ir.errors import diagnostic_of

HEADER = """import math
import numpy as np
def f(x, m, w, p, at):
    n, k = m.shape
    t, u, v = np.zeros((n, k)), np.zeros(n), x * 0.5
    total = 0.0
"""
EAGER = {
    "utils.example.LEAST_WORK": 0.0,
    "utils.example.FEWEST_TRIPS": 0.0,
    "widen.marking.FEWEST_TRIPS": 0.0,
    "transpose.FEWEST_READS": 1e-9,
}
EXPRESSIONS = (
    "t = t + (m - w[0]) * {e}",
    "u = u + np.sum((m - w[1]) ** 2, axis=1)",
    "u = np.{extreme}(np.sum(np.abs(m[:, None, :] - w), axis=2), axis=1) * v",
    "total += np.sum(np.log(np.sum(np.exp(np.tanh(m @ w.T)), axis=1)))",
    "total += np.sum(((m - w[0]) @ w.T) ** 2 * v[:, None])",
    "total += np.sum(1.0 / (1.0 + np.sum((m[:, None] - m) ** 2, axis=2)))",
    "total += np.sum((m[at] * v[:, None]).{extreme}(axis=1))",
    "total += np.sum(np.sin((m * v[:, None]).astype(np.float32)).sum(axis=1) > 0.2) * p",
    "t = np.tanh(m) / (1.5 + np.sin(m).mean(axis=0))",
    "v = v + 0.1 * np.roll(v, {shift}) * np.roll(x, {shift})",
    "t = m * np.roll(m, {shift}, 0) + np.roll(m + t, {shift}, 1)",
    "for _ in range(3): v[1:-1] += 0.2 * (v[2:] - 2.0 * v[1:-1] + np.sin(v[:-2]))",
    "t += m\n    for _ in range(2): t[1:-1, 1:] += (t[2:, 1:] - t[:-2, :-1] * p - t[1:-1, 1:]) / 5",
    "t += m\n    t[2:, :-1] = t[:-2, 1:] * t[1:-1, :-1]",
    "u = np.array([np.linalg.norm(w - row, axis=1).{extreme}() for row in m]) * v",
    "total += sum({extreme}(np.sum((row - other) ** 2) for other in w) for row in m)",
    "u = np.convolve(v, w[0, :2], 'same')",
    "u = np.interp(x, np.linspace(-1.0, 1.0, n) ** 3, v)",
    "total += np.sum(np.histogram(x, 5, (-1.0, 2.0), weights=v)[0] ** 2)",
)


class _Writer:
    def __init__(self, rng):
        self.rng, self.lines, self.floats = rng, [], ["p"]
        self.rows, self.columns, self.others = [], [], []  # the indices in sight, for each axis
        self.is_risky, self.depth = rng.random() < 0.2, 1

    def emit(self, line):
        self.lines.append("    " * self.depth + line)

    def row(self):
        i, pick = self.rng.choice(self.rows), self.rng.choice
        odd = [
            f"at[{i}]",
            f"({i} + {pick([1, 2, 9])}) % n",
            f"{i} - {pick([1, 2])}",
            f"n - 1 - {i}",
        ]
        odd += ["0", f"({i} - 1) % n", f"min({i} + 1, n - 1)", f"max({i} - 1, 0)"]
        return i if self.rng.random() < 0.7 else pick(odd + [f"{i} + 1"] * self.is_risky)

    def leaf(self):
        column = self.rng.choice([*self.columns * 4, "0", "1"])
        other = self.rng.choice([*self.others * 4, "0"])
        reads = [f"x[{self.row()}]", f"v[{self.row()}]", f"w[{other}, {column}]"]
        return self.rng.choice([*reads, *[f"m[{self.row()}, {column}]"] * 2, *self.floats[-2:]])

    def expression(self, depth=2):
        if not depth:
            return self.leaf()
        a, b, i = self.expression(depth - 1), self.leaf(), self.rng.choice(self.rows)
        forms = [f"({a} {op} {b})" for op in "+-**"]
        forms += [f"math.{name}({a})" for name in ("sin", "tanh", "atan", "erf")]
        forms += [f"math.exp(-abs({a}))", f"math.sqrt(1.0 + {a} ** 2)", f"{a} / (2.0 + {b} ** 2)"]
        forms += [f"({a} if {b} > 0.3 else 0.5)", f"{a} * ({i} % 3)", f"{a} * int(2.0 * {b})"]
        forms += [f"(x[{i} - 1] if {i} > 0 else {a})", f"max({a}, 0.21)", f"{a} * 0.1 * {i}"]
        return self.rng.choice(forms + [f"math.log({b} + 2.0)"] * 2 * self.is_risky)

    @contextmanager
    def block(self, line, indices=None, index=None):
        self.emit(line)
        count, self.depth = len(self.floats), self.depth + 1
        (indices if index else []).append(index)
        yield
        (indices if index else [None]).pop()
        del self.floats[count:]
        self.depth -= 1

    def inner(self):
        """A loop that leaves a new float."""
        rng, name, index = self.rng, f"s{len(self.lines)}", f"j{len(self.lines)}"
        counts = [("k", self.columns), ("k", self.columns), ("len(w)", self.others)]
        counts += [(self.rows[0], self.rows), (f"at[{self.rows[0]}] // 2", self.rows)]
        count, indices = rng.choice(counts)
        step = rng.choice(["{s} += {e}"] * 3 + ["{s} = min({s}, {e})", "{s} = 0.5 * {s} + {e}"])
        self.emit(f"{name} = 0.37")
        with self.block(f"for {index} in range({count}):", indices, index):
            if self.depth < 4 and rng.random() < 0.3:
                self.inner()
            self.maybe(lambda: step.format(s=name, e=self.expression()))
            if indices is self.columns and rng.random() < 0.3:
                self.maybe(lambda: f"t[{self.rows[0]}, {index}] {rng.choice(['=', '+='])} {name}")
        self.floats.append(name)

    def maybe(self, statement):
        if self.rng.random() < 0.7:
            self.emit(statement())
            return
        with self.block(f"if {self.leaf()} < {self.rng.choice([-1.2, 0.1, 1.5])}:"):
            self.emit(statement())

    def nest(self):
        rng = self.rng
        with self.block(f"for i in range({rng.choice(['n', 'n', '1, n'])}):", self.rows, "i"):
            for _ in range(rng.choice([0, 1, 1, 2])):
                self.inner()
            if rng.random() < 0.2:
                self.emit(f"r = np.exp(np.sin(w @ m[i] * {self.leaf()}))")
                self.emit("s = np.sum(r / np.sum(r) * w[:, 0])")
                self.floats.append("s")
            for _ in range(rng.choice([1, 1, 2])):
                target = rng.choice(["total +=", "total +=", "total -=", "u[i] =", "u[{}] +="])
                term = f"{self.floats[-1]} * {self.expression()}"
                self.maybe(lambda: f"{target.format(self.row())} {term}")  # noqa: B023

    def program(self):
        rng = self.rng
        for _ in range(rng.choice([1, 1, 2])):
            if rng.random() < 0.6:
                self.nest()
            else:
                parts = {"e": "p", "extreme": rng.choice(["min", "max"])}
                self.emit(
                    rng.choice(EXPRESSIONS).format(shift=rng.choice([1, -1, 2, -30]), **parts)
                )
        self.emit("return total + np.sum(np.sin(u) * v) + np.sum(np.sum(t * t, axis=1) * x)")
        return HEADER + "\n".join(self.lines) + "\n"


def generate(seed):
    """The source of a function `f`, and its arguments."""
    rng, normal = random.Random(seed), np.random.default_rng(seed).normal
    n, k = rng.choice([2, 7, 8, 19, 19, 37, 37, 104]), rng.choice([2, 3, 9])
    at = np.array([rng.randrange(n) for _ in range(n)])
    return _Writer(rng).program(), (
        normal(size=n),
        normal(size=(n, k)),
        normal(size=(5, k)),
        0.7,
        at,
    )


@contextmanager
def eagerly(seed=0):
    """Loops count as long, and for most seeds as cheap to widen."""
    settings = EAGER | ({"widen.marking.WORTH_IT": math.inf} if seed % 4 < 3 else {})
    with ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(mock.patch(f"adsil.passes.loops.{name}", value))
        yield


def _outcome(function, arguments):
    try:
        return None, function(*arguments)
    except (IndexError, ValueError) as error:
        return (type(error), str(error), getattr(diagnostic_of(error), "line", None)), None


def check(seed):
    source, arguments = generate(seed)
    f = define(source)["f"]
    with eagerly(seed):
        error, found = _outcome(adsil.value_and_grad(f, (0, 1, 2, 3)), arguments)
    with mock.patch.dict(os.environ, ADSIL_OPT="0"):
        wanted_error, wanted = _outcome(adsil.value_and_grad(f, (0, 1, 2, 3)), arguments)
    plain_error, value = _outcome(f, arguments)
    assert error == wanted_error, source
    assert (error or [None])[0] is (plain_error or [None])[0], source
    if not error:
        np.testing.assert_allclose(found[0], value, rtol=1e-9, err_msg=source)
        for ours, theirs in zip(found[1], wanted[1], strict=True):
            margin = 1e-9 * (1.0 + np.max(np.abs(theirs)))
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=margin, err_msg=source)
