"""Random functions that share, change and pass around lists, dicts and objects on every path."""

import random

PRELUDE = """
import math

class Cell:
    def __init__(self, value, items):
        self.value, self.items = value, items

    def nudge(self, by):
        self.value = math.sin(self.value + by)
        return self

def either(flag, first, second):
    if flag:
        return first
    return second

def walk(items):
    for item in items[:4]:
        if item > 0.2:
            yield item
    yield 0.5

def fill(items, depth, value):
    if depth > 0:
        items.append(value)
        fill(items, depth - 1, value * 0.5)
    return items

def f(x, n):
    s, t = x, 0
    a, b = [x, 1.0], [0.5]
    p, q = Cell(x, a), Cell(2.0, [x])
    d, e = {"u": x, "v": 1.0}, {"u": 0.0, "v": x}
    rows, cells = [b], [q]
    def bump(by):
        nonlocal t
        t = math.sin(t + by)
        return t
"""
RESULT = """
    total = s + 2 * t + d["u"] + 3 * d["v"] + 5 * e["u"] + 7 * e["v"]
    for k, items in enumerate([a, b] + rows + [cell.items for cell in [p, q] + cells]):
        for j, item in enumerate(items):
            total += item / (1 + k + 2 * j)
    for k, cell in enumerate([p, q] + cells):
        total += cell.value * (k + 1)
    return total
"""
# Each capital letter stands for a choice from its row.
GRAMMAR = {
    "F": [
        "x",
        "s",
        "t",
        "0.3",
        "L[0]",
        "L[-1]",
        "L[I % 1]",
        "O.value",
        'D["u"]',
        "math.sin(F * F)",
        "bump(F)",
        "math.cos(sum(walk(L)))",
        "max(F, F)",
        "(F if B else F)",
        "len(L) / 7",
        "I",
    ],
    "I": ["n", "i", "1", "(i + n)"],
    "B": ["n > 2", "i % 2", "F > 0.4", "x > 0", "O is O", "len(L) > 2"],
    "L": [
        "a",
        "b",
        "a",
        "b",
        "O.items",
        "[F, F]",
        "rows[-1]",
        "rows[I % len(rows)]",
        "L[:2]",
        "(L if B else L)",
        "either(B, L, L)",
        "[v * 0.5 for v in L]",
    ],
    "O": [
        "p",
        "q",
        "p",
        "q",
        "Cell(F, L)",
        "cells[I % len(cells)]",
        "either(B, O, O)",
        "O.nudge(F)",
    ],
    "D": ["d", "e", "d", "e", '{"u": F, "v": F}', "(D if B else D)"],
    "S": [
        "s = F",
        "t = F",
        "a = L",
        "b = L",
        "a, b = b, a",
        "p = O",
        "q = O",
        "p, q = q, p",
        "d = D",
        "e = D",
        "L[0] = F",
        "L[-1] += F",
        "L.append(F)",
        "O.value = F",
        "O.items = L",
        'D["v"] = F',
        "rows.append(L)",
        "rows[0] = L",
        "cells.append(O)",
        "O.nudge(F)",
        "fill(L, I % 3, F)",
    ],
}
BLOCKS = ["if B:", "for i in range(n % 3):", "for i in range(2):", "for s in walk(L):"]


def _expand(rng, text, depth=0):
    def choice(letter, following):
        if letter not in GRAMMAR or following.isalpha():
            return letter
        options = GRAMMAR[letter]
        return _expand(rng, rng.choice(options if depth < 3 else options[:2]), depth + 1)

    return "".join(map(choice, text, text[1:] + " "))


def _block(rng, indent, in_loop):
    for _ in range(rng.randint(1, 3) + (indent == 1)):
        pad, roll = "    " * indent, rng.random()
        if roll < 0.35 and indent < 3:
            head = rng.choice(BLOCKS)
            yield pad + _expand(rng, head)
            yield from _block(rng, indent + 1, in_loop or head.startswith("for"))
            if rng.random() < 0.3:
                yield pad + "else:"
                yield from _block(rng, indent + 1, in_loop)
        elif roll < 0.45 and in_loop:
            yield pad + _expand(rng, "if B: ") + rng.choice(["break", "continue"])
        else:
            yield pad + _expand(rng, "S")


def program(seed):
    return PRELUDE + "\n".join(["    i = 1", *_block(random.Random(seed), 1, False)]) + RESULT
