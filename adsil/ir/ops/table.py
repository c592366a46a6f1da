"""The declaration of an operation: its signature, attributes, effects and derivative."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, field
from typing import Any, Protocol

from adsil.ir.ops.attributes import FLAG, Declared
from adsil.ir.types import Type
from adsil.structs import dataclass

Attrs = Mapping[str, Any]
Signature = Callable[[Sequence[Type], Attrs], Sequence[Type]]


class Typed(Protocol):
    """An operand, as far as a declaration looks at it."""

    type: Type


class SignatureError(Exception):
    """Operands or attributes do not fit an operation. The message says what it takes."""


@dataclass(eq=False, slots=True)
class Op:
    """An operation. Those that `adsil.ir.ops` exports are the IR's; a pass may have its own."""

    name: str
    signature: Signature  # operand types and attributes to result types
    _: KW_ONLY
    attributes: Declared = field(default_factory=dict)  # besides `unchecked`, which any may have
    cost: int = 1  # rough cycles: what is dear gets stored, not recomputed

    # Effects
    fails: Callable[[Sequence[Typed]], bool] | None = None  # see `Instruction.may_fail`
    reads: tuple[int, ...] = ()  # positions of the operands whose memory it reads
    writes: tuple[int, ...] = ()
    allocates: bool = False  # its results are new memory
    is_view: bool = False  # its result aliases its first operand
    opaque: bool = False  # may read and write whatever memory it is given, and keeps its order
    is_debug: bool = False  # changes no result, and keeps no value alive at -O2
    is_terminator: bool = False
    is_pure: bool = field(init=False)  # depends on its operands alone, though it may fail

    # False declares that no derivative passes through. Otherwise differentiation needs a rule.
    differentiable: bool = True

    # Scalar operations. `python` and `llvm` are patterns, with {0}, {1} for the operands.
    python: str = ""  # an expression, from which `evaluate` is compiled unless that is given
    evaluate: Callable[..., Any] | None = None  # the value on Python numbers
    llvm: Mapping[str, str] = field(default_factory=dict)  # by kind of operand, whose type is {t}
    c_name: str = ""  # of the function in C's math library, instead of `llvm`
    is_commutative: bool = False
    has_vector_form: bool = False  # a math call that a vectorised loop makes for all lanes at once

    def __post_init__(self) -> None:
        effects = self.reads or self.writes or self.allocates or self.opaque
        self.is_pure = not (effects or self.is_debug or self.is_terminator)
        self.attributes = {**self.attributes, "unchecked": FLAG}
        if self.python and self.evaluate is None:
            self.evaluate = eval(f"lambda a, b=None, c=None: {self.python.format(*'abc')}", {})

    def __repr__(self) -> str:
        return self.name


def always(operands: Sequence[Typed]) -> bool:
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
