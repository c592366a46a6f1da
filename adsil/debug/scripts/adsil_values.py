"""Numbers and arrays in a stopped program's memory, and how they are spelled."""

from __future__ import annotations

import itertools
import math
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

UNAVAILABLE = "<optimized out>"
ARRAY_TYPE = r"^[a-z0-9_ ]+\[:(, :)*]$"  # such as `double[:, :]`
UNREADABLE = 1 << 55  # as in adsil.backend.dwarf.arrays, which describes an array's slot

MOST_ELEMENTS = 200
_PAGE = 4096
_FORMATS = {"f": "efd", "i": "bhiq", "u": "BHIQ", "b": "?"}

Read = Callable[[int, int], bytes]  # takes an address and a size


class CommandError(Exception):
    """A mistake in a command, to be shown without a traceback."""


def scalar_format(kind: str, size: int) -> str:
    """The `struct` format of a float, a signed or unsigned integer, or a boolean."""
    return next(code for code in _FORMATS[kind] if struct.calcsize(code) == size)


def by_pages(read: Read) -> Read:
    """The same for elements, none of which spans two pages, with far fewer requests."""
    page = lru_cache(1 << 14)(lambda number: read(number * _PAGE, _PAGE))
    return lambda address, size: page(address // _PAGE)[(at := address % _PAGE) : at + size]


def spell_number(number: float, format: str = "d") -> str:
    """Every digit that matters in that format, and no more. A zero has no sign."""
    if isinstance(number, bool):
        return str(number).lower()
    for digits in range(1, 10) if format in "ef" else ():
        with suppress(OverflowError):
            shorter = float(f"{number:.{digits}g}")
            if struct.pack(format, shorter) == struct.pack(format, number):
                return spell_number(shorter)
    return repr(number or 0).removesuffix(".0")


def spell_array(
    shape: Sequence[int],
    element: Callable[[tuple[int, ...]], float],
    format: str = "d",
    room: int = MOST_ELEMENTS,
) -> str:
    """Nested lists, with "..." for what is left once `room` elements have been shown."""

    def spell(index: tuple[int, ...]) -> str:
        nonlocal room
        if len(index) == len(shape):
            room -= 1
            return spell_number(element(index), format)
        parts = []
        for position in range(shape[len(index)]):
            if room <= 0:
                parts.append("...")
                break
            parts.append(spell((*index, position)))
        room -= not parts
        return f"[{', '.join(parts)}]"

    return spell(())


class Array(NamedTuple):
    """A strided array, or with no axes one element. Strides count elements."""

    read: Read
    format: str
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def described_at(cls, read: Read, format: str, address: int, rank: int) -> Array:
        """The array whose data's address, sizes and strides lie at that address."""
        words = 1 + 2 * rank
        data, *numbers = struct.unpack(f"{words}q", read(address, 8 * words))
        return cls(by_pages(read), format, data, tuple(numbers[:rank]), tuple(numbers[rank:]))

    def select(self, indices: list[int | slice]) -> Array:
        """As NumPy's basic indexing."""
        if len(indices) > len(self.shape):
            raise CommandError(f"too many indices for an array of shape {self.shape}")
        address, shape, strides = self.address, [], []
        padded = indices + [slice(None)] * (len(self.shape) - len(indices))
        for index, size, stride in zip(padded, self.shape, self.strides, strict=True):
            if isinstance(index, int) and not -size <= index < size:
                raise CommandError(f"index {index} is out of range for shape {self.shape}")
            chosen = range(size)[index]
            if isinstance(chosen, range):
                shape.append(len(chosen))
                strides.append(stride * chosen.step)
                chosen = chosen.start
            address += struct.calcsize(self.format) * stride * chosen
        return self._replace(address=address, shape=tuple(shape), strides=tuple(strides))

    def elements(self) -> Iterator[float]:
        """In row order."""
        return map(self._element, itertools.product(*map(range, self.shape)))

    def is_finite(self) -> bool:
        return all(map(math.isfinite, self.elements()))

    def spell(self, room: int = MOST_ELEMENTS) -> str:
        return spell_array(self.shape, self._element, self.format, room)

    def _element(self, index: tuple[int, ...]) -> float:
        """An absent derivative, which is -0, comes as 0."""
        size = struct.calcsize(self.format)
        address = self.address + size * sum(map(operator.mul, index, self.strides))
        number: float = struct.unpack(self.format, self.read(address, size))[0]
        return number or type(number)()
