"""What the interpreter's registers hold, besides Python numbers and NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from numpy.typing import NDArray

Array = NDArray[Any]


class InvalidProgram(Exception):
    """The IR did what native code may assume that it never does. The fault is its author's."""


class Unusable:
    """A value that may be passed on, but not computed with.

    A view out of range is one too, with its shape: code may make it ahead of the check that
    guards its use.
    """

    def __init__(self, reason: str, shape: Sequence[int] | None = None) -> None:
        self.reason = reason
        if shape is not None:
            self.shape = tuple(shape)

    def refuse(self, *_: object, **__: object) -> NoReturn:
        raise InvalidProgram(f"use of {self.reason}")

    # Arithmetic raises TypeError by itself. These would give an answer.
    __bool__ = __eq__ = __ne__ = __array__ = refuse


UNSET = Unusable("an unset value")


class Tape:
    """Slots, the field that each is used under, and what `undo` has replaced."""

    def __init__(self) -> None:
        self.slots: list[Any] = []
        self.fields: list[int | None] = []
        self.undone: list[tuple[Any, Any, Any]] = []  # an array or slots, an index, a value

    def grow(self, count: int, initial: object) -> int:
        if count < 0:
            raise InvalidProgram(f"a tape grows by {count} slots")
        self.slots += [initial] * count
        self.fields += [None] * count
        return len(self.slots) - count

    def shrink(self, count: int) -> None:
        if not 0 <= count <= len(self.slots):
            raise InvalidProgram(f"a tape of {len(self.slots)} slots shrinks to {count}")
        del self.slots[count:], self.fields[count:]

    def claim(self, position: int, field: int) -> int:
        """Check that the slot exists and belongs to this field."""
        if not 0 <= position < len(self.slots):
            raise InvalidProgram(f"slot {position} of a tape of {len(self.slots)}")
        owner = self.fields[position]
        if owner != field:
            if owner is not None:
                raise InvalidProgram(f"slot {position} is used under fields {owner} and {field}")
            self.fields[position] = field
        return position
