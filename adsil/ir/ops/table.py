"""What is declared about an operation, and the table that holds the declarations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from adsil.ir.types import Type

if TYPE_CHECKING:
    from adsil.ir.module import Value

Attrs = Mapping[str, Any]
Signature = Callable[[Sequence[Type], Attrs], Sequence[Type]]

OPS: dict[str, Op] = {}


class SignatureError(Exception):
    """Operands or attributes do not fit an operation. The message says what it takes."""


@dataclass(eq=False, slots=True)
class Op:
    """An operation. Making one enters it in `OPS`."""

    name: str
    signature: Signature  # operand types and attributes to result types
    # Scalar operations only: the value on Python numbers, and for each operand type the LLVM
    # instruction (with {0}, {1} for the operands) or the `@function` to call.
    evaluate: Callable[..., Any] | None = None
    llvm: Mapping[Type, str] = field(default_factory=dict)
    cost: int = 1  # rough cycles: what is dear gets stored, not recomputed
    fails: Callable[[Sequence[Value]], bool] | None = None  # see `Instruction.may_fail`
    reads: tuple[int, ...] = ()  # positions of the operands whose memory it reads
    writes: tuple[int, ...] = ()
    allocates: bool = False
    opaque: bool = False  # may read and write whatever memory it is given, and keeps its order
    is_debug: bool = False  # changes no result, and keeps no value alive at -O2
    is_terminator: bool = False
    is_pure: bool = field(init=False)  # depends on its operands alone, though it may fail

    def __post_init__(self) -> None:
        effects = self.reads or self.writes or self.allocates or self.opaque
        self.is_pure = not (effects or self.is_debug or self.is_terminator)
        OPS[self.name] = self

    def __repr__(self) -> str:
        return self.name


def always(operands: Sequence[Value]) -> bool:
    return True


def require(condition: object, takes: str) -> None:
    if not condition:
        raise SignatureError(f"takes {takes}")


def require_axis(axis: object, array: Type) -> None:
    require(type(axis) is int and 0 <= axis < array.rank, "an axis that the array has")


def fixed(operands: Sequence[Type], *results: Type) -> Signature:
    """The signature of an operation with one list of operand types."""
    wanted, takes = list(operands), f"({', '.join(map(str, operands))})"

    def signature(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
        require(list(types) == wanted, takes)
        return results

    return signature


def alike(count: int, *allowed: Type, result: Type | None = None) -> Signature:
    """The signature of an operation whose operands share one of several types."""
    takes = " or ".join(f"({', '.join([str(type)] * count)})" for type in allowed)

    def signature(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
        require(len(types) == count and types[0] in allowed and types[0] is types[-1], takes)
        return (result or types[0],)

    return signature
