"""Strings that hold run-time numbers. They can be joined, printed, raised and returned."""

from __future__ import annotations

import string
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import split
from adsil.frontend.core.opaque import Held, in_python
from adsil.frontend.core.values import (
    BAD,
    Choice,
    Numeric,
    Part,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    kind_of,
)


class Text(Staged):
    """`pattern.format(*arguments)`, for arguments that are scalars or arrays."""

    __slots__ = ("arguments", "pattern")

    def __init__(self, pattern: str, arguments: Sequence[Any]) -> None:
        self.pattern = pattern
        self.arguments = arguments

    def python_type(self) -> type:
        return str

    def binary(self, ctx: Context, name: str, other: PyValue, reflected: bool) -> PyValue:
        if name == "add" and isinstance(other, (str, Text)):
            return concatenate(ctx, (other, self) if reflected else (self, other))
        raise unknown_text()

    def number(self, ctx: Context) -> Numeric:
        raise unknown_text()

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        # An int and a float are shown differently, so they must not merge into one number.
        return (self.pattern, *map(kind_of, self.arguments)), self.arguments

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        return make_text(key[0], parts)

    def of_scalars(self) -> Text:
        """The same with `...` for each array, as the message of an error must be."""
        if all(type(argument) is Scalar for argument in self.arguments):
            return self
        shown = [a if kind_of(a) else "..." for a in self.arguments]
        return as_text(make_text(self.pattern, shown))


def unknown_text() -> Refusal:
    return Refusal(
        "this string holds a number that is known only at run time",
        "such a string can be printed, raised or returned; use a list or an array for look-ups",
    )


def escape(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def as_text(value: PyValue) -> Text:
    return value if type(value) is Text else Text(escape(str(value)), ())


@lru_cache(maxsize=1024)
def _parsed(pattern: str) -> tuple[list[tuple[str, int, str]], str]:
    """Each hole of a pattern, after its text and its argument's position; then the last text."""
    holes: list[tuple[str, int, str]] = []
    before = ""
    for literal, field, spec, conversion in string.Formatter().parse(pattern):
        before += escape(literal)
        if field is not None:
            holes.append((before, int(field or len(holes)), hole_for(conversion, spec)))
            before = ""
    return holes, before


def hole_for(conversion: str | None, spec: str | None) -> str:
    return "{" + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "") + "}"


def make_text(pattern: str, arguments: Sequence[PyValue]) -> PyValue:
    """Fill in the constants among a pattern's arguments. With no others, the result is a str."""
    holes, last = _parsed(pattern)
    filled, rest = "", []
    for before, position, hole in holes:
        argument = arguments[position]
        if isinstance(argument, Staged):
            filled += before + hole
            rest.append(argument)
        else:
            filled += before + escape(argument if argument == "..." else hole.format(argument))
    return Text(filled + last, rest) if rest else (filled + last).format()


def concatenate(ctx: Context, pieces: Sequence[Any]) -> PyValue:
    if all(type(piece) is str for piece in pieces):
        return "".join(pieces)
    for index, piece in enumerate(pieces):
        if piece is BAD:
            return BAD
        if type(piece) is Choice:
            before, after = pieces[:index], pieces[index + 1 :]
            return split(ctx, piece, lambda one: concatenate(ctx, [*before, one, *after]))  # noqa: B023
    if any(type(piece) is Held for piece in pieces):
        return pieces[0] if len(pieces) == 1 else in_python(ctx, str.join, ["", tuple(pieces)])
    texts = [as_text(piece) for piece in pieces]
    arguments = [argument for text in texts for argument in text.arguments]
    return make_text("".join(text.pattern for text in texts), arguments)
