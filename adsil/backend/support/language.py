"""The systems language that the support code is written in: a subset of Python.

A value is a 64-bit integer (so are addresses and truth values), a float, or `Lanes` of floats. A
variable keeps the type of its first assignment. There are `if`, `while`, `for` over `range`,
`break`, `continue` and `return`; `//` and `%` are C's. `[x] * N` is a local array. Any global but a
function is a constant.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NewType, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

WORD = 8
CInt = NewType("CInt", int)  # the result of a C function that returns `int`

# Each field's name is used once, so the translator finds its offset without knowing any types.
OFFSETS: dict[str, int] = {}


class Record(int):
    """The address of one word for each annotated field. Calling the class is a cast."""

    BYTES: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        for name in cls.__annotations__:
            assert OFFSETS.get(name, cls.BYTES) == cls.BYTES, name
            OFFSETS[name] = cls.BYTES
            cls.BYTES += WORD


class Words(int):
    """The address of a row of words."""

    def __getitem__(self, index: int) -> int:
        raise NotImplementedError

    def __setitem__(self, index: int, value: int) -> None:
        raise NotImplementedError


class Lanes:
    """As many floats as fill a vector register."""

    def __add__(self, other: Lanes) -> Lanes:
        raise NotImplementedError


class Static:
    """Zeroed memory that lasts as long as the process, or constant text."""

    def __init__(self, name: str, size: int = 0, text: str = "") -> None:
        self.name, self.size, self.text = name, size, text


def static(name: str, size: int = 0, text: str = "") -> Any:
    return Static(name, size, text)


def _marker(mark: str) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        function.__dict__[mark] = True
        return function

    return decorate


exported = _marker("exported")  # other objects know it as `adsil_` and its name
inline = _marker("inline")
external = _marker("external")  # defined elsewhere, under this very name


def primitive(*lines: str, needs: object = None) -> Callable[[Function], Function]:
    """A function whose body is LLVM text. `$V` is the type of `Lanes`, `$N` their number.

    `needs` is a function that the text calls.
    """

    def decorate(function: Function) -> Function:
        function.__dict__.update(body=lines, needs=needs, inline=True)
        return function

    return decorate


def stack(size: int) -> int:
    """The address of a constant number of bytes in the calling function's frame."""
    raise NotImplementedError


def address_of(function: Callable[..., Any]) -> int:
    raise NotImplementedError
