"""NumPy's indexing in a debugger's `print`. C's has no strides, bounds or negative indices."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING or __package__:
    from adsil.debug.scripts.adsil_values import MOST_ELEMENTS, Array, CommandError
    from adsil.debug.scripts.adsil_view import Local
else:
    from adsil_values import MOST_ELEMENTS, Array, CommandError
    from adsil_view import Local

_BRACKETS = r"\[((?:[^][]|\[[^][]*])+)]"
_SUBSCRIPTED = re.compile(rf"(?<![\w.$>])([^\W\d][\w.]*)((?:\s*{_BRACKETS})+)")
_OUTER_COMMA = re.compile(r",(?![^[(]*[])])")
_INTEGERS = {"b": "signed char", "h": "short", "i": "int", "q": "long"}
_C_TYPES = {"d": "double", "f": "float", "?": "char", **_INTEGERS} | {
    code.upper(): f"unsigned {name.removeprefix('signed ')}" for code, name in _INTEGERS.items()
}


class Subscripts:
    """`integer` evaluates an expression of the debugger's."""

    def __init__(self, locals_: Iterable[Local], integer: Callable[[str], int]) -> None:
        self._integer = integer
        self._named: dict[str, list[Local]] = {}  # one for each type that a variable has
        for local in locals_:
            self._named.setdefault(local.name, []).append(local)

    def whole(self, expression: str) -> Array | None:
        """The part of an array that the expression names, if that is all it does."""
        match = _SUBSCRIPTED.fullmatch(expression.strip())
        return self._part(match) if match else None

    def rewrite(self, expression: str) -> str:
        """In C, with each part of an array read from its address."""

        def replace(match: re.Match[str]) -> str:
            if (part := self._part(match)) is None:
                return match[0]
            before, after = expression[: match.start()], expression[match.end() :]
            is_place = before.strip() == "&" or re.match(r"\s*(@|[-+*/]?=(?!=))", after)
            return _place(part) if is_place and not part.shape else f"({_value(part)})"

        return _SUBSCRIPTED.sub(replace, expression)

    def _part(self, match: re.Match[str]) -> Array | None:
        """A name may itself end in brackets, as `state[0]` does."""
        name, groups = match[1], re.findall(_BRACKETS, match[2])
        while groups and name not in self._named:
            name += f"[{groups.pop(0).strip()}]"
        if name not in self._named:
            return None
        array = next(filter(None, (local.read() for local in self._named[name])), None)
        if array is None:
            raise CommandError(f"{name} has no value here")
        for group in groups:
            array = array.select([*map(self._index, _OUTER_COMMA.split(group))])
        return array

    def _index(self, text: str) -> int | slice:
        if ":" not in text or "?" in text:
            return self._number(text)
        bounds = [self._number(part) if part.strip() else None for part in text.split(":", 2)]
        if bounds[2:] == [0]:
            raise CommandError("a slice's step cannot be 0")
        return slice(*bounds)

    def _number(self, text: str) -> int:
        is_literal = re.fullmatch(r"\s*[-+]?\d{1,18}\s*", text)
        return int(text) if is_literal else self._integer(self.rewrite(text))


def type_name(array: Array) -> str:
    element = "bool" if array.format == "?" else _C_TYPES[array.format]
    return element + "".join(f"[{size}]" for size in array.shape)


def _place(element: Array) -> str:
    return f"(*({_C_TYPES[element.format]} *) {element.address:#x})"


def _value(array: Array) -> str:
    """Adding 0 takes the sign from "no derivative", and shows a byte as a number."""
    if not array.shape:
        return f"({_place(array)} + 0)"
    if not 0 < math.prod(array.shape) <= MOST_ELEMENTS:
        raise CommandError(f"that part has shape {array.shape}; show it with `derivative`")
    return "{" + ", ".join(_value(array.select([n])) for n in range(array.shape[0])) + "}"
