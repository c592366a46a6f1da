"""Seeded random Python models: branches, loops, calls, methods, aliases, fields and arrays."""

import random

LENGTH = 3  # of every array that is not a view

_HEADER = """\
import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Part:
    gain: float
    state: float

    def respond(self, a):
        b = self.gain * math.sin(a)
        self.state = 0.5 * self.state + b
        return b * self.state
"""


def write_model(seed, size=6):
    """The text of `f(x, y, u, v, part, n)`, and its arguments but for the class of `part`."""
    rng = random.Random(seed)
    lines, callees = [], []
    for name in ("g", "h", "f"):
        floats = ["x", "y"] if name == "f" else ["s", "t"]
        lines += ["", "", f"def {name}({', '.join(floats)}, u, v, part, n):"]
        writer = _Writer(rng, list(callees), lines)
        names = _Names(floats, ["u", "v"], ["part"], [])
        writer.body(names, size if name == "f" else size // 2, depth=1)
        writer.line(1, f"return {writer.total(names)}")
        callees.append(name)
    numbers = [rng.uniform(-2, 2) for _ in range(4 + 2 * LENGTH)]
    x, y, gain, state, *elements = numbers
    u = elements[:LENGTH]
    v = u if rng.random() < 0.3 else elements[LENGTH:]
    return _HEADER + "\n".join(lines) + "\n", (x, y, u, v, (gain, state), rng.randint(1, LENGTH))


class _Names:
    """Those that are sure to be assigned here."""

    def __init__(self, floats, arrays, parts, indices):
        self.floats, self.arrays, self.parts, self.indices = floats, arrays, parts, indices

    def inner(self, *indices):
        return _Names([*self.floats], [*self.arrays], [*self.parts], [*self.indices, *indices])


class _Writer:
    def __init__(self, rng, callees, lines):
        self.rng, self.callees, self.lines = rng, callees, lines
        self.pick = rng.choice
        self.calls_left = 2

    def line(self, depth, text):
        self.lines.append("    " * depth + text)

    def index(self, names):
        return self.pick([*names.indices, *names.indices, self.rng.randrange(LENGTH)])

    def leaf(self, names):
        element = f"{self.pick(names.arrays)}[{self.index(names)}]"
        field = f"{self.pick(names.parts)}.{self.pick(['gain', 'state'])}"
        return self.pick([*names.floats, *names.floats, element, element, field])

    def number(self, names):
        a, b, c = (self.leaf(names) for _ in range(3))
        constant = round(self.rng.uniform(0.2, 0.9), 2)
        return self.pick(
            [
                f"math.sin({a} * {b})",
                f"{constant} * {a} + math.cos({b})",
                f"{a} * math.tanh({b}) - {constant}",
                f"{a} / (1.0 + {b} * {b})",
                f"math.sqrt(1.0 + {a} * {a})",
                f"{constant} * ({a} - {b})",
                f"math.sin({a}) if {b} > {constant} else {c}",
                f"np.sum({self.pick(names.arrays)} * math.cos({a})) / 4.0",
            ]
        )

    def total(self, names):
        terms = self.rng.sample(names.floats, 2)
        return f"{terms[0]} * {self.leaf(names)} + math.sin({terms[1]}) + {self.leaf(names)}"

    def target(self, known, choices):
        name = self.pick([*known, *choices])
        known += [name] * (name not in known)
        return name

    def body(self, names, count, depth):
        for _ in range(count):
            kinds = [self.scalar] * 4 + [self.array] * 3 + [self.object, self.call, self.matrix]
            self.pick(kinds + [self.branch, self.loop] * (3 - depth))(names, depth)

    def scalar(self, names, depth):
        a, b = self.rng.sample(names.floats, 2)
        value = self.pick([self.number(names)] * 4 + [a, "0.75"])
        forms = [f"{a}, {b} = {b}, {a}", f"{a} += math.sin({self.leaf(names)})", None, None, None]
        self.line(depth, self.pick(forms) or f"{self.target(names.floats, 'abc')} = {value}")

    def array(self, names, depth):
        u, v, a = self.pick(names.arrays), self.pick(names.arrays), self.pick(names.floats)
        forms = [
            f"{u}[{self.index(names)}] = {self.number(names)}",
            f"{u}[{self.index(names)}] += math.cos({a})",
            f"{u} *= math.cos({a})",
            f"{u}[1:] = np.sin({v}[:-1])",
        ]
        values = [
            u,
            f"{u}[::-1]",
            f"np.sin({u}) * {a}",
            f"0.5 * ({u} + {v})",
            f"np.zeros({LENGTH})",
        ]
        form = self.pick([*forms, None, None, None])
        self.line(depth, form or f"{self.target(names.arrays, 'wz')} = {self.pick(values)}")

    def matrix(self, names, depth):
        """Arrays of other shapes than the rest, dense and strided."""
        u, v, a = self.pick(names.arrays), self.pick(names.arrays), self.pick(names.floats)
        self.line(depth, f"m = {u}[:, None] * np.sin({v}[1:])")
        self.line(depth, f"piece = {self.pick(['m[1]', 'm[:, 0]', 'm[2] * m[0]'])}")
        self.line(depth, f"{a} = math.sin(np.sum(m * m[::-1]) + np.sum(piece * piece))")

    def object(self, names, depth):
        part, value, a = self.pick(names.parts), self.number(names), self.pick(names.floats)
        form = self.pick([f"{part}.state = {value}", f"{a} = {part}.respond({a})", None])
        if not form and depth > 1:  # docs/debugging.md lists such an alias among the limits
            return self.scalar(names, depth)
        self.line(depth, form or f"{self.target(names.parts, ['same'])} = {part}")

    def call(self, names, depth):
        if not (self.callees and self.calls_left):
            return self.scalar(names, depth)
        self.calls_left -= 1
        groups = names.floats, names.floats, names.arrays, names.arrays, names.parts
        call = f"{self.pick(self.callees)}({', '.join(map(self.pick, groups))}, n)"
        self.line(depth, f"{self.target(names.floats, 'abc')} = math.sin({call})")

    def branch(self, names, depth):
        self.line(depth, f"if {self.leaf(names)} > {round(self.rng.uniform(-0.7, 0.7), 3)}:")
        inner = names.inner()
        self.body(inner, self.rng.randint(1, 2), depth + 1)
        jumps = ["break", "continue"] if names.indices else [f"return {self.total(inner)}"]
        if self.rng.random() < 0.25:
            self.line(depth + 1, self.pick(jumps))
        elif self.rng.random() < 0.5:
            self.line(depth, "else:")
            self.body(names.inner(), self.rng.randint(1, 2), depth + 1)

    def loop(self, names, depth):
        counter = "ijk"[depth - 1]
        if self.rng.random() < 0.7:
            self.line(depth, f"for {counter} in range({self.pick(['n', 'n', 2])}):")
        else:
            self.line(depth, f"{counter} = n")
            self.line(depth, f"while {counter} > 0:")
            self.line(depth + 1, f"{counter} -= 1")
        self.body(names.inner(counter), self.rng.randint(1, 3), depth + 1)
