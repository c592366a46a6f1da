"""The types of IR values. Each exists once, so compare them with `is`."""

from __future__ import annotations

from functools import cache


class Type:
    """A scalar, the tape, or a strided array. A `ref` is an array of rank 0."""

    __slots__ = ("element", "is_memory", "rank", "spelling")

    def __init__(self, spelling: str, element: Type | None = None, rank: int = 0) -> None:
        self.spelling = spelling
        self.element = element
        self.rank = rank
        self.is_memory = element is not None or spelling == "tape"

    def __repr__(self) -> str:
        return self.spelling

    @property
    def is_array(self) -> bool:
        return self.element is not None

    @property
    def is_differentiable(self) -> bool:
        """Whether a value of this type is, or can hold, a float."""
        return self is F64 or self.element is F64 or self is TAPE


F64 = Type("f64")
I64 = Type("i64")
I1 = Type("i1")
TAPE = Type("tape")
SCALARS = (F64, I64, I1)


@cache
def array_type(element: Type, rank: int, /) -> Type:
    if rank == 0:
        return Type(f"ref<{element}>", element)
    return Type(f"array<{element}>" if rank == 1 else f"array<{element}, {rank}>", element, rank)
