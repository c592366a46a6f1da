"""The types of IR values. Each exists once, so compare them with `is`.

A `ScalarType` is the one record of a scalar type: every layer reads its names and sizes from
there. Ask `is_float` where "has a derivative" is meant, and `is F64` only for "is a double".
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from ctypes import c_float
from functools import cache, cached_property
from typing import Literal

Kind = Literal["f", "i", "u", "b"]  # NumPy's letters: float, signed, unsigned, boolean


class Type:
    """A scalar, the tape, or a strided array. A `ref` is an array of rank 0."""

    is_float = is_integer = False  # only a scalar is either
    is_narrow = False  # a scalar type that NumPy has and Python lacks

    def __init__(self, spelling: str, element: Type | None = None, rank: int = 0) -> None:
        self.spelling = spelling
        self.element = element
        self.rank = rank
        self.is_array = element is not None
        self.is_memory = self.is_array or spelling == "tape"
        self.is_float_array: bool = element is not None and element.is_float

    def __repr__(self) -> str:
        return self.spelling

    @cached_property
    def scalar(self) -> ScalarType:
        """The record of this scalar type, or of this array's elements."""
        scalar = self.element or self
        assert isinstance(scalar, ScalarType), "a tape has no one scalar type"
        return scalar

    @cached_property
    def holds_floats(self) -> bool:
        """Whether this is a float or an array of floats."""
        return self.is_float or self.is_float_array

    @property
    def is_differentiable(self) -> bool:
        """Whether a value of this type is, or can hold, a float."""
        return self.is_float or self.is_float_array or self is TAPE


class ScalarType(Type):
    """A float, an integer or the boolean, with its name in each language that we speak."""

    def __init__(
        self, kind: Kind, bits: int, *, numpy: str, llvm: str, c: str, dwarf: str, format: str
    ) -> None:
        super().__init__(f"{'i' if kind == 'b' else kind}{bits}")
        self.kind, self.bits = kind, bits
        self.numpy, self.llvm, self.c, self.dwarf = numpy, llvm, c, dwarf
        self.format = format  # for `struct`
        self.is_float, self.is_integer = kind == "f", kind in "iu"
        self.is_narrow = self.spelling not in ("f64", "i64", "i1")
        self.python: type = float if self.is_float else int if self.is_integer else bool
        self.size = max(bits // 8, 1)  # bytes in an array
        self.llvm_stored = "i8" if kind == "b" else llvm  # in an array
        self.dwarf_encoding = f"DW_ATE_{_DWARF_ENCODINGS[kind]}"

    @cached_property
    def integers(self) -> range:
        """The values of an integer type."""
        lowest = -(1 << self.bits - 1) if self.kind == "i" else 0
        return range(lowest, lowest + (1 << self.bits))

    def nearest(self, number: float) -> float:
        """A number in this type: a float is rounded, and an integer wraps."""
        if self.is_float:
            return float(number) if self.bits == 64 else c_float(number).value
        if not self.is_integer:
            return bool(number)
        lowest = self.integers.start
        return (int(number) - lowest) % (1 << self.bits) + lowest

    @property
    def unset_bits(self) -> int:
        """How an unset value looks in a register or on a tape: a marked NaN, or an odd integer."""
        if self.is_float:
            quiet_nan = 0x7FF8 << 48 if self.bits == 64 else 0x7FC0 << 16
            return quiet_nan | 0x0BAD_0BAD % (1 << self.bits // 2)
        return (1 << self.bits - 1 | 0x0BAD) % (1 << self.bits) if self.is_integer else 0

    @property
    def unset(self) -> float:
        """The number that has `unset_bits`."""
        data = self.unset_bits.to_bytes(self.size, "little")
        number: float = struct.unpack(f"<{self.format}", data)[0]
        return number


_DWARF_ENCODINGS = {"f": "float", "i": "signed", "u": "unsigned", "b": "boolean"}

F64: Type = ScalarType(
    "f", 64, numpy="float64", llvm="double", c="double", dwarf="double", format="d"
)
I64: Type = ScalarType("i", 64, numpy="int64", llvm="i64", c="int64_t", dwarf="long", format="q")
I1: Type = ScalarType("b", 1, numpy="bool", llvm="i1", c="bool", dwarf="bool", format="?")
TAPE = Type("tape")


def _integer(kind: Kind, bits: int, dwarf: str, format: str) -> Type:
    name = f"{'u' * (kind == 'u')}int{bits}"
    return ScalarType(
        kind, bits, numpy=name, llvm=f"i{bits}", c=f"{name}_t", dwarf=dwarf, format=format
    )


# The narrow types. Their integers have no arithmetic that fails.
F32: Type = ScalarType("f", 32, numpy="float32", llvm="float", c="float", dwarf="float", format="f")
I32 = _integer("i", 32, "int", "i")
I16 = _integer("i", 16, "short", "h")
I8 = _integer("i", 8, "int8_t", "b")
U64 = _integer("u", 64, "unsigned long", "Q")
U32 = _integer("u", 32, "unsigned int", "I")
U16 = _integer("u", 16, "unsigned short", "H")
U8 = _integer("u", 8, "uint8_t", "B")

SCALARS = (F64, I64, I1, F32, I32, I16, I8, U64, U32, U16, U8)
FLOATS = tuple(type for type in SCALARS if type.is_float)
INTEGERS = tuple(type for type in SCALARS if type.is_integer)

OF_PYTHON: dict[type | None, Type] = {float: F64, int: I64, bool: I1}
OF_NUMPY: dict[str, Type] = {type.scalar.numpy: type for type in SCALARS}  # by `dtype.name`


@cache
def array_type(element: Type, rank: int, /) -> Type:
    if rank == 0:
        return Type(f"ref<{element}>", element)
    return Type(f"array<{element}>" if rank == 1 else f"array<{element}, {rank}>", element, rank)


def float_positions(types: Iterable[Type]) -> list[int]:
    return [position for position, type in enumerate(types) if type.holds_floats]
