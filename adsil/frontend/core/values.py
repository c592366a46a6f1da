"""The values that the evaluator handles.

A plain Python object is a compile-time constant, NumPy's scalars included. Tuples, named tuples
and slices are Python's own, and may hold staged values. Everything else is a `Staged`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from adsil.introspection import has_own_arithmetic
from adsil.ir.module import Const, Value
from adsil.ir.types import I1, OF_NUMPY, OF_PYTHON, Type
from adsil.structs import dataclass

# A `context.Context`. It holds values, so only the subclasses of `Staged` can name it.
AnyContext: TypeAlias = Any

NUMPY_TYPES: dict[Type, type] = {type: np.dtype(name).type for name, type in OF_NUMPY.items()}
# The classes of numbers. NumPy has two for some types, as C has `long` and `long long`.
OF_CLASS: dict[type | None, Type] = OF_PYTHON | {
    dtype.type: OF_NUMPY[dtype.name] for dtype in map(np.dtype, "?bhilqBHILQfd")
}
LOST = Value(I1, "lost")  # in place of an `is_python` that the heap has not kept


class Refusal(Exception):
    """A compile error, which the evaluator reports at the current location, and carries on."""

    def __init__(self, message: str, help: str = "") -> None:
        self.message = message
        self.help = help


class Abandoned(Refusal):
    """A refusal whose cause has been reported already."""

    def __init__(self) -> None:
        super().__init__("")


class NeedsReal(Refusal):
    """Code for real numbers has met a complex one. The callee may have a complex form."""

    def __init__(self, what: str = "this") -> None:
        help = "take .real, .imag or abs() first"
        super().__init__(f"cannot compile {what} for complex numbers", help)


class PathEnded(Exception):
    """Control never gets past this point: the current block has jumped or raised."""


@dataclass(frozen=True)
class Indexed:
    """An iterable as its length (None if endless) and a function from a valid index to an item."""

    length: Any
    item: Callable[[Any], Any]
    bound: int | None = None  # a constant that the length cannot exceed
    unroll: bool = False  # constant indices serve best
    current_length: Callable[[], Any] | None = None  # set if a loop's body may change it
    is_alike: bool = False  # so a loop will do after all, if its body proves to be large
    on_end: Callable[[], Any] | None = None  # staged where the items run out


@dataclass(frozen=True)
class Fact:
    """A part that is not passed on at run time, such as an array's size as an IR value.

    It is rebuilt as it is where every path agrees on it, and otherwise as `Fact(None)`.
    """

    value: Any


class Staged:
    """A value that is not wholly known at compile time. A subclass overrides what it supports.

    Operators are named as in the `operator` module, without underscores: add, sub, mul, truediv,
    floordiv, mod, pow, matmul, and, or, xor, lshift, rshift, lt, le, gt, ge, eq, ne; neg, pos,
    invert, abs. A hook that returns NotImplemented leaves the matter to the other operand, or to
    Python's TypeError or AttributeError. No hook is given a `Choice` or `BAD` as an operand.
    """

    __slots__ = ()

    def python_type(self) -> type:
        """What `type()` would say."""
        raise NotImplementedError

    def binary(self, ctx: AnyContext, name: str, other: PyValue, reflected: bool) -> PyValue:
        return NotImplemented

    def inplace(self, ctx: AnyContext, name: str, other: PyValue) -> PyValue:
        """`self name= other`, giving the value to bind."""
        return NotImplemented

    def unary(self, ctx: AnyContext, name: str) -> PyValue:
        return NotImplemented

    def getattr(self, ctx: AnyContext, name: str) -> PyValue:
        """An attribute. Failing that, the registry is asked for `python_type().name`."""
        return NotImplemented

    def setattr(self, ctx: AnyContext, name: str, value: PyValue) -> PyValue:
        return NotImplemented

    def getitem(self, ctx: AnyContext, index: PyValue) -> PyValue:
        return NotImplemented

    def setitem(self, ctx: AnyContext, index: PyValue, value: PyValue) -> PyValue:
        return NotImplemented

    def contains(self, ctx: AnyContext, item: PyValue) -> PyValue:
        return NotImplemented

    def call(self, ctx: AnyContext, args: Sequence[PyValue], kwargs: dict[str, PyValue]) -> PyValue:
        return NotImplemented

    def length(self, ctx: AnyContext) -> Numeric:
        return NotImplemented

    def truth(self, ctx: AnyContext) -> PyValue:
        """A bool or a bool `Scalar`."""
        return NotImplemented

    def number(self, ctx: AnyContext) -> Numeric:
        """The scalar that `float()`, `int()` or `math.sin()` would see in this."""
        return NotImplemented

    def iterate(self, ctx: AnyContext) -> Indexed | None:
        return None

    def meet(self, ctx: AnyContext, node: Any, grows: bool) -> None:
        """This is about to be merged with values of a type, in a loop if it `grows`."""

    def flatten(self, ctx: AnyContext) -> tuple[Hashable, Sequence[Any]]:
        """A key and parts, to pass this through a join, a loop, a call or a run-time list.

        A part is an IR value, a `Fact` or any value of the evaluator. Values of one class and key
        merge part by part, so that unequal constants become `Scalar`s; others become a `Choice`.
        This is called several times, so it emits no code.
        """
        raise Refusal(f"a {self.python_type().__name__} cannot depend on the path taken")

    @classmethod
    def rebuild(cls, ctx: AnyContext, key: Any, parts: Sequence[Part]) -> PyValue:
        raise NotImplementedError

    def debug_value(self, ctx: AnyContext) -> Value | None:
        """What a debugger shows for a variable that holds this."""
        return None


# A real Python object, which may be of any class.
Constant: TypeAlias = Any
# What an expression evaluates to. Anything may be passed as one, but only what `Staged` has may be
# used of it, until a test of its class narrows it.
PyValue: TypeAlias = Staged | Constant
# A value for which `kind_of` answers: a `Scalar`, or a number of Python's or NumPy's.
Numeric: TypeAlias = Any
# A piece of a flattened value: an IR value, a `Fact` or a `PyValue`, as its position says.
Part: TypeAlias = Any


class Scalar(Staged):
    """A run-time bool, int or float: Python's own or, with `numpy`, NumPy's.

    `known` is its value where that is known although it is computed at run time, as a float
    variable's is when variables are wanted. `is_int` is set on a float that is an int on some
    paths, and says at run time whether it is. `is_python` is the like, on a number of NumPy's
    that is Python's on some paths. A narrow type, such as float32, has neither.
    """

    __slots__ = ("is_int", "is_python", "known", "numpy", "value")

    def __init__(
        self,
        value: Value,
        numpy: bool = False,
        known: Constant = None,
        is_int: Value | None = None,
        is_python: Value | None = None,
    ) -> None:
        self.value = value
        self.numpy = numpy or value.type.is_narrow
        self.known = known
        self.is_int = is_int
        self.is_python = is_python

    def __repr__(self) -> str:
        return f"Scalar({self.value})"

    @property
    def kind(self) -> type:
        return self.value.type.scalar.python

    def python_type(self) -> type:
        return NUMPY_TYPES[self.value.type] if self.numpy else self.kind


def kind_of(value: Any) -> type | None:
    """bool, int or float for a number, staged or constant; otherwise None."""
    cls = type(value)
    if type(value) is Scalar:
        return value.kind
    if cls is float or cls is int or cls is bool:
        return cls
    if cls in OF_CLASS:
        return OF_CLASS[cls].scalar.python
    if not isinstance(value, float | int) or has_own_arithmetic(cls):
        return None
    return float if isinstance(value, float) else int


def type_of(number: Numeric) -> Type:
    """The IR type of a number, staged or constant."""
    if type(number) is Scalar:
        return number.value.type
    return OF_CLASS.get(type(number)) or OF_PYTHON[kind_of(number)]


def is_numpy(number: PyValue) -> bool:
    return number.numpy if type(number) is Scalar else isinstance(number, np.generic)


def is_constant(value: PyValue) -> bool:
    """Whether nothing in this is staged."""
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    if type(value) is slice:
        return is_constant((value.start, value.stop, value.step))
    return not isinstance(value, Staged)


def is_label(value: PyValue) -> bool:
    """Whether it is a constant that is like no other, so that a tag says all about it."""
    return type(value) is str or value is None


class Choice(Staged):
    """One of several unlike values: `options[tag]`, for an i64 `tag`. See `flow.split`."""

    __slots__ = ("options", "possible", "tag")

    def __init__(
        self, tag: Value, options: Sequence[PyValue], possible: Sequence[int] = ()
    ) -> None:
        self.tag = tag
        self.options = options
        self.possible = possible or range(len(options))  # the tags not yet ruled out

    def python_type(self) -> type:
        return object


class Marker(Staged):
    __slots__ = ()

    def python_type(self) -> type:
        return object


# What a refused expression gives. Whatever is done with it gives it again, with no new message.
BAD = Marker()
# What a variable, attribute or key holds while it does not exist.
UNBOUND = Marker()


class Unusable(Staged):
    """What is left of values that could not be merged. Reading it is refused."""

    __slots__ = ("refusal",)

    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal

    def python_type(self) -> type:
        return object


def scalar_of(value: Value, numpy: bool = False) -> Numeric:
    """An IR value as a number, which is a constant if it is a literal."""
    if type(value) is not Const or value.value is None:
        return Scalar(value, numpy)
    return NUMPY_TYPES[value.type](value.value) if numpy or value.type.is_narrow else value.value


def python_type(value: PyValue) -> type:
    """What `type()` would say."""
    return value.python_type() if isinstance(value, Staged) else type(value)
