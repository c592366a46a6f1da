"""The rest of an array's attributes and methods, and the library's primitives on single arrays."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from adsil.frontend.arrays import build, indexing, primitives
from adsil.frontend.arrays.array import Array, Order, is_array_like
from adsil.frontend.arrays.conversion import as_array, operand
from adsil.frontend.arrays.fusion.kernels import Copied
from adsil.frontend.arrays.reshaping import parse_sizes, raveled
from adsil.frontend.arrays.sizes import sizes_of
from adsil.frontend.core import dtypes
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.values import (
    Indexed,
    NeedsReal,
    Numeric,
    Part,
    PyValue,
    Refusal,
    Staged,
    kind_of,
    python_type,
    scalar_of,
)
from adsil.frontend.python.objects import containers, iteration
from adsil.frontend.python.objects.unsupported import Unsupported
from adsil.ir.types import F64, I64, OF_PYTHON

# Methods that mean the function of the same name, with the array as its first argument.
_LIKE_FUNCTIONS = """argpartition argsort choose clip diagonal put repeat round
    searchsorted std take trace var"""
_IN_PLACE = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"


def _register_method(name: str) -> None:
    @intrinsic(getattr(np.ndarray, name))
    def method(ctx: Context, *args: PyValue, **kwargs: PyValue) -> PyValue:
        return ctx.call(getattr(np, name), args, kwargs)


for _name in _LIKE_FUNCTIONS.split():
    _register_method(_name)


def _register_in_place(name: str) -> None:
    @intrinsic(getattr(np.ndarray, f"__i{name}__"))
    def method(ctx: Context, a: Array, other: PyValue) -> PyValue:
        return a.inplace(ctx, name, other)


for _name in _IN_PLACE.split():
    _register_in_place(_name)


@intrinsic(np.ndarray.conj, np.ndarray.conjugate)
def _conjugate(ctx: Context, a: PyValue) -> PyValue:
    """Unlike the function, this makes no copy of real numbers."""
    return a if isinstance(a, Array) or kind_of(a) else ctx.call(np.conjugate, [a])


@intrinsic(np.shape)
def _shape(ctx: Context, a: PyValue) -> PyValue:
    return () if kind_of(a) else as_array(ctx, a).getattr(ctx, "shape")


@intrinsic(np.ndim)
def _ndim(ctx: Context, a: PyValue) -> int:
    return as_array(ctx, a).rank if is_array_like(a) and not kind_of(a) else 0


@intrinsic(np.size)
def _size(ctx: Context, a: PyValue, axis: PyValue = None) -> PyValue:
    if axis is not None:
        return containers.get_item(ctx, _shape(ctx, a), ctx.constant(axis, "the axis"))
    return 1 if kind_of(a) else as_array(ctx, a).getattr(ctx, "size")


@intrinsic(np.isscalar)
def _isscalar(ctx: Context, element: PyValue) -> bool:
    return kind_of(element) is not None or issubclass(
        python_type(element), str | complex | np.generic
    )


@intrinsic(np.result_type)
def _result_type(ctx: Context, *items: PyValue) -> np.dtype[Any]:
    def described(item: PyValue) -> dtypes.Promotable:
        if kind_of(item):
            return dtypes.promotable(item)
        return as_array(ctx, item).element if is_array_like(item) else dtypes.parse(ctx, item, F64)

    types = map(described, items)
    return dtypes.DTYPES[dtypes.promote(*types)]


@intrinsic(np.ndarray.real)
def _real(ctx: Context, a: PyValue) -> PyValue:
    return a


@intrinsic(np.ndarray.imag)
def _imag(ctx: Context, a: PyValue) -> PyValue:
    zeros = as_array(ctx, ctx.call(np.full_like, [a, 0])).replace(writable=False)
    return build.result(ctx, zeros) if kind_of(a) else zeros


@intrinsic(np.ndarray.view)
def _view(ctx: Context, a: Array, dtype: Any = None, type: Any = None) -> Array:
    if any(given not in (None, np.ndarray, dtypes.DTYPES[a.element]) for given in (dtype, type)):
        if np.ndarray in getattr(type or dtype, "__mro__", ())[1:]:
            message = "cannot compile ndarray.view: it makes a subclass of ndarray"
            raise Unsupported(message, "use a plain array, or keep it in a field of a plain class")
        raise Unsupported("cannot compile ndarray.view: it changes the type", "use astype")
    return a.replace()


@intrinsic(np.ndarray.item)
def _item(ctx: Context, a: PyValue, *index: PyValue) -> PyValue:
    array = as_array(ctx, a)
    index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
    if index:
        element = containers.get_item(ctx, raveled(ctx, array) if len(index) == 1 else array, index)
    else:
        message = "can only convert an array of size 1 to a Python scalar, not one of size {}"
        element = indexing.only_element(ctx, array, message)
    return scalar_of(ctx.ir(element, OF_PYTHON[kind_of(element)]))


def _nested_lists(array: Any) -> Any:
    if array.ndim == 0:
        return array.item()
    return [_nested_lists(row) for row in array]


@intrinsic(np.ndarray.tolist)
def _tolist(ctx: Context, a: PyValue) -> PyValue:
    return ctx.call(_nested_lists, [a])


class Flat(Staged):
    """`array.flat`: the elements in C order, to iterate over, read and write."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array

    def python_type(self) -> type:
        return np.flatiter

    def elements(self, ctx: Context) -> Array:
        if self.array.rank == 1:
            return self.array
        return raveled(ctx, self.array.replace(order=Order.SAME), Copied.PERHAPS_IF_STRIDED)

    def length(self, ctx: Context) -> Numeric:
        return self.array.getattr(ctx, "size")

    def iterate(self, ctx: Context) -> Indexed:
        return self.elements(ctx).iterate(ctx)

    def getitem(self, ctx: Context, index: PyValue) -> PyValue:
        found = containers.get_item(ctx, self.elements(ctx), index)
        return build.copied(ctx, found) if isinstance(found, Array) else found

    def setitem(self, ctx: Context, index: PyValue, value: PyValue) -> None:
        array = self.array
        if array.dense or array.rank == 1:
            containers.set_item(ctx, self.elements(ctx), index, value)
            return
        copy = build.copied(ctx, array, follows=False)
        Flat(copy).setitem(ctx, index, value)
        containers.set_item(ctx, array, ..., copy)

    def binary(self, ctx: Context, name: str, other: PyValue, reflected: bool) -> PyValue:
        raise Refusal("cannot compute with `flat`", "use ravel()")

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return None, [self.array]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> Flat:
        return cls(parts[0])


@intrinsic(np.ndarray.flat)
def _flat(ctx: Context, a: PyValue) -> Flat:
    return Flat(as_array(ctx, a))


@intrinsic(primitives.peek)
def _peek(ctx: Context, array: Array, *index: PyValue) -> PyValue:
    return indexing.take(ctx, array, [ctx.ir(place, I64) for place in index])


@intrinsic(primitives.poke)
def _poke(ctx: Context, array: Array, index: PyValue, value: PyValue) -> None:
    build.require_writable(ctx, array)
    build.store(ctx, array, parse_sizes(ctx, index), ctx.ir(build.result(ctx, operand(ctx, value))))


@intrinsic(primitives.strided)
def _strided(ctx: Context, array: Array, origin: PyValue, shape: Any, steps: PyValue) -> Array:
    rows = [parse_sizes(ctx, step) for step in iteration.elements(ctx, steps) or ()]
    return build.view(ctx, array, parse_sizes(ctx, origin), parse_sizes(ctx, shape), rows)


@intrinsic(primitives.read_only)
def _read_only(ctx: Context, array: Array) -> Array:
    return array.replace(writable=False)


@intrinsic(primitives.refuse_complex)
def _refuse_complex(ctx: Context, *values: PyValue) -> None:
    if any(isinstance(value, Complex) for value in values):
        raise NeedsReal


@intrinsic(primitives.known)
def _known(ctx: Context, number: PyValue) -> PyValue:
    return ctx.constant(number, "this number")


@intrinsic(primitives.require_equal)
def _require_equal(ctx: Context, size: PyValue, other: PyValue, message: str) -> None:
    sizes, a, b = sizes_of(ctx), ctx.ir(size, I64), ctx.ir(other, I64)
    sizes.check(sizes.equal(a, b), ValueError, message, a, b)
