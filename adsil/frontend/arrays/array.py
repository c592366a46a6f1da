"""The staged ndarray: its rank and element type are known, its sizes and contents are not."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from adsil.frontend.arrays.integers import literal
from adsil.frontend.arrays.primitives import peek
from adsil.frontend.arrays.sizes import Shape, sizes_of
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.dtypes import DTYPES, UFUNCS
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.flow import negate
from adsil.frontend.core.refusals import require
from adsil.frontend.core.registry import ENTRIES
from adsil.frontend.core.values import (
    Fact,
    Indexed,
    Numeric,
    Part,
    PyValue,
    Refusal,
    Staged,
    kind_of,
    python_type,
    scalar_of,
)
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Value
from adsil.ir.types import F64, I1, Type

MAX_UNROLLED_ROWS = 4
_OF_INTEGERS = (
    "on this path NumPy makes this array of integers, and on others of floats",
    "make it with dtype=float",
)
_OF_NOTHING = (
    "this array comes of an empty list, of which NumPy makes floats",
    "give np.array the dtype of the list's items",
)


class Order(Enum):
    """How NumPy would lay an array out. Its new arrays follow their operands, and ours try to."""

    C = auto()  # as it is here, with the longest stride first
    F = auto()  # as it is here, with the longest stride last
    SAME = auto()  # as it is here
    UNKNOWN = auto()


class Array(Staged):
    """An ndarray. If `dense`, it is surely contiguous in C order. `writable` is a staged bool.

    So is `miscast`: see its module. A part of a complex array is `gapped`: NumPy's is never dense.
    """

    __slots__ = ("dense", "gapped", "miscast", "order", "shape", "value", "writable")

    def __init__(
        self,
        value: Value,
        shape: Shape,
        dense: bool,
        writable: PyValue = True,
        order: Order = Order.C,
        miscast: PyValue = False,
        gapped: bool = False,
    ) -> None:
        self.miscast, self.gapped = miscast, gapped
        self.value = value
        self.shape = shape
        self.dense = dense or not shape
        self.writable = writable
        self.order = order if len(shape) > 1 else Order.C

    def replace(self, **changes: Any) -> Array:
        """The same memory, with other facts about it."""
        return Array(**({name: getattr(self, name) for name in self.__slots__} | changes))

    def __repr__(self) -> str:
        return f"Array({self.value})"

    @classmethod
    def of(cls, builder: Builder, value: Value, dense: bool, writable: PyValue = True) -> Array:
        """Wrap an IR array."""
        shape = tuple(builder.shape(value))
        return cls(value, shape, dense, writable, Order.C if dense else Order.SAME)

    def over(self, value: Value, shape: Shape, dense: bool, order: Order = Order.C) -> Array:
        """Another view of the same memory."""
        return Array(value, shape, dense, self.writable, order, self.miscast, self.gapped)

    def made_from(self, sources: Sequence[Array], is_in_c_order: bool) -> Array:
        """A library's result. Unless it is a view, its order is sure only if all is in C's."""
        orders = {array.order for array in (self, *sources)}
        is_view = any(_root(source.value) is _root(self.value) for source in sources)
        is_sure = is_view or (is_in_c_order and orders == {Order.C})
        return self if is_sure else self.replace(order=Order.UNKNOWN)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def element(self) -> Type:
        assert self.value.type.element is not None
        return self.value.type.element

    def python_type(self) -> type:
        return np.ndarray

    def binary(self, ctx: Context, name: str, other: PyValue, reflected: bool) -> PyValue:
        if name == "pow" and not reflected and type(other) is int and other == 2:
            return ctx.call(np.square, (self,))  # as NumPy does, which for booleans gives int8
        if is_array_like(other):
            return ctx.call(UFUNCS[name], (other, self) if reflected else (self, other))
        if name in ("eq", "ne"):
            raise Refusal(f"cannot combine an array with {python_type(other).__name__}")
        return NotImplemented

    def inplace(self, ctx: Context, name: str, other: PyValue) -> PyValue:
        if not is_array_like(other):
            return NotImplemented
        return ctx.call(UFUNCS[name], (self, other), {"out": self})

    def unary(self, ctx: Context, name: str) -> PyValue:
        return ctx.call(UFUNCS[name], (self,))

    def getattr(self, ctx: Context, name: str) -> PyValue:
        if name == "shape":
            sizes = sizes_of(ctx)
            return tuple(scalar_of(sizes.simplest(size)) for size in self.shape)
        if name == "size":
            sizes = sizes_of(ctx)
            return scalar_of(sizes.product(map(sizes.simplest, self.shape)))
        if name == "ndim":
            return self.rank
        if name in ("itemsize", "nbytes"):
            count = self.getattr(ctx, "size") if name == "nbytes" else 1
            return ctx.binary("mul", count, self.element.scalar.size)
        if name == "dtype" and not ctx.position.in_library:
            self.require_dtype(ctx)
        return DTYPES[self.element] if name == "dtype" else NotImplemented

    def require_dtype(self, ctx: Context) -> None:
        if self.miscast is not False:
            why = _OF_INTEGERS if self.element is F64 else _OF_NOTHING
            require(ctx, negate(ctx, self.miscast), Refusal(*why))

    def setattr(self, ctx: Context, name: str, value: PyValue) -> PyValue:
        if name in ("shape", "dtype", "strides", "flat", "real", "imag"):
            raise Refusal(f"cannot assign to an array's {name}", "use reshape, astype or a[...] =")
        return NotImplemented

    def getitem(self, ctx: Context, index: PyValue) -> PyValue:
        return _handler(np.ndarray.__getitem__)(ctx, self, index)

    def setitem(self, ctx: Context, index: PyValue, value: PyValue) -> PyValue:
        return _handler(np.ndarray.__setitem__)(ctx, self, index, value)

    def contains(self, ctx: Context, item: PyValue) -> PyValue:
        found = ctx.call(np.any, [ctx.binary("eq", self, item)])
        return scalar_of(ctx.ir(found, I1))

    def length(self, ctx: Context) -> Numeric:
        if not self.shape:
            throw(ctx, TypeError, "len() of unsized object")
        return scalar_of(sizes_of(ctx).simplest(self.shape[0]))

    def truth(self, ctx: Context) -> PyValue:
        return _handler(np.ndarray.__bool__)(ctx, self)

    def number(self, ctx: Context) -> Numeric:
        if self.shape:
            throw(ctx, TypeError, "only 0-dimensional arrays can be converted to Python scalars")
        return ctx.call(peek, (self,))

    def iterate(self, ctx: Context) -> Indexed:
        if not self.shape:
            throw(ctx, TypeError, "iteration over a 0-d array")
        count = literal(sizes_of(ctx).simplest(self.shape[0]))
        unroll = count is not None and count <= MAX_UNROLLED_ROWS and ctx.position.in_library
        length = self.length(ctx)
        return Indexed(length, lambda i: ctx.call(peek, (self, i)), unroll=unroll)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        sizes = sizes_of(ctx)
        layout = Fact(self.dense or None), Fact(self.order), Fact(self.gapped)
        facts = [Fact(sizes.fact(size)) for size in self.shape]
        return self.value.type, [
            self.value,
            self.writable,
            self.miscast,
            *layout,
            *facts,
            *self.shape,
        ]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> Array:
        value, writable, miscast, dense, order, gapped, *rest = parts
        shape = tuple(
            size if fact.value is None else fact.value.restore(ctx)
            for fact, size in zip(rest[: key.rank], rest[key.rank :], strict=True)
        )
        order = order.value or Order.UNKNOWN
        return cls(value, shape, bool(dense.value), writable, order, miscast, bool(gapped.value))

    def debug_value(self, ctx: Context) -> Value:
        return self.value


def _root(array: Value) -> Value:
    while array.definition is not None and array.definition.op in (ops.view, ops.reshape):
        array = array.definition.operands[0]
    return array


def is_array_like(value: Any) -> bool:
    if isinstance(value, Array | Complex) or kind_of(value):
        return True
    return issubclass(python_type(value), (tuple, list, range, np.ndarray, np.flatiter))


def _handler(method: object) -> Callable[..., Any]:
    """What is registered for a method of ndarray, by a module that makes arrays itself."""
    return ENTRIES[id(method)].handler
