"""Damaged .sil text: a random program or one of the lit tests, with a few slips in it."""

import random
import re
from functools import cache
from pathlib import Path

from support.random_sil import generate

_TOKEN = re.compile(r'"[^"\n]*"|[%@^!]?[\w.]+|\s+|.')
_ODDITIES = [
    *'(){}[]<>,:="%@^!\\\n\t\r\0\ufeffé٣²',
    *("-1", "0", "-0.0", "nan", "1e999", "9" * 30, "0x7ff8000000000001", "true", '"\\ud800"'),
    *("unset<f64>", "tape", "ref<i1>", "array<f64, 0>", "array<i64, 65>", "loc(0:0)", "(" * 200),
]


@cache
def _lit_texts():
    paths = sorted(Path(__file__).parents[1].glob("lit/**/*.sil"))
    parts = [part for path in paths for part in path.read_text("utf-8").split("// -----")]
    return [text for part in parts if (text := re.sub(r"(?m)^\s*//.*\n", "", part)).strip()]


def mutated_text(seed):
    rng = random.Random(seed)
    text = rng.choice(_lit_texts()) if rng.random() < 0.7 else generate(seed, 1).text
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        text = rng.choice((_alike, _alike, _alike, _any_token, _any_token, _line))(rng, text or " ")
    return text


def _alike(rng, text):
    """One word in the place of another of its sort, which often gets past the grammar."""
    words = list(re.finditer(rng.choice((r"%[\w.]+", r"\b\d[\d.]*", r"(?<![%\w.])[a-z]\w*")), text))
    if not words:
        return text
    old = rng.choice(words)
    return text[: old.start()] + rng.choice(words)[0] + text[old.end() :]


def _any_token(rng, text):
    tokens = _TOKEN.findall(text)
    place, new = rng.randrange(len(tokens)), rng.choice(rng.choice((tokens, _ODDITIES)))
    stop = rng.choice((place, place + 1, place + 1, place + 1, len(tokens)))
    tokens[place:stop] = rng.choice(([new], [new], []))
    return "".join(tokens)


def _line(rng, text):
    """A line dropped, moved or repeated."""
    lines = text.split("\n")
    line = lines.pop(rng.randrange(len(lines)))
    for _ in range(rng.randrange(3)):
        lines.insert(rng.randint(0, len(lines)), line)
    return "\n".join(lines)
