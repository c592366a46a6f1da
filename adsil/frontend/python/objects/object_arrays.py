"""Arrays of objects, as used for None that is filled in later, written in the subset.

Python holds such arrays, and can do anything with them, until one must carry a derivative.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adsil.frontend.core.context import Context
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import STANDS_FOR
from adsil.frontend.core.values import PyValue
from adsil.frontend.python.objects.data import leaves_of, may_carry_derivative

_COMPILED = "arrays of objects"  # among the plan's sites
_USE_A_LIST = "use a list"
_OBJECT = np.dtype(object)


class ObjectArray:
    """A strided view of a list."""

    def __init__(
        self, items: list[Any], shape: tuple[int, ...], strides: tuple[int, ...], start: int
    ) -> None:
        self._items, self.shape, self._strides, self._start = items, shape, strides, start
        self.ndim, self.size, self.dtype = len(shape), math.prod(shape), _OBJECT

    def _locate(self, index: Any) -> tuple[int, int]:
        """Where an index leads in the list, and how many axes it takes."""
        indices, place = index if isinstance(index, tuple) else (index,), self._start
        if len(indices) > len(self.shape):
            raise IndexError("too many indices for array")
        for at, size, stride in zip(indices, self.shape, self._strides, strict=False):
            is_whole = isinstance(at, (int, np.integer)) and not isinstance(at, bool)
            limit(is_whole, "only integers can index an array of objects", _USE_A_LIST)
            if not -size <= at < size:
                raise IndexError(f"index {at} is out of bounds for an axis with size {size}")
            place += int(at) % size * stride
        return place, len(indices)

    def __getitem__(self, index: Any) -> Any:
        place, taken = self._locate(index)
        if taken == len(self.shape):
            return self._items[place]
        return ObjectArray(self._items, self.shape[taken:], self._strides[taken:], place)

    def __setitem__(self, index: Any, item: Any) -> None:
        place, taken = self._locate(index)
        limit(taken == len(self.shape), "cannot assign a row of an array of objects", _USE_A_LIST)
        self._items[place] = item

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    @property
    def flat(self) -> Any:
        return (self[index] for index in np.ndindex(self.shape))

    def item(self) -> Any:
        if self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return self._items[self._start]

    def cells(self) -> Any:
        """What `np.nditer` gives: a view of each item."""
        in_order = len(self.shape) < 2 or self._strides[0] >= self._strides[-1]
        limit(in_order, "np.nditer takes a transpose in the order of its memory", "use np.ndindex")
        places = (self._locate(index)[0] for index in np.ndindex(self.shape))
        return (ObjectArray(self._items, (), (), place) for place in places)

    @property
    def T(self) -> ObjectArray:
        return ObjectArray(self._items, self.shape[::-1], self._strides[::-1], self._start)

    def copy(self) -> ObjectArray:
        return ObjectArray(self._items.copy(), self.shape, self._strides, self._start)

    def _nested(self, convert: Callable[[Any], Any]) -> list[Any]:
        if len(self.shape) > 1:
            return [row._nested(convert) for row in self]
        return [convert(item) for item in self]

    def tolist(self) -> list[Any]:
        return self._nested(lambda item: item)

    def astype(self, dtype: Any) -> Any:
        return np.array(self._nested(_number), dtype)

    def __array__(self) -> Any:
        return np.array(self._nested(_number))

    def sum(self, axis: Any = None) -> Any:
        return np.sum(self.__array__(), axis)


STANDS_FOR[ObjectArray] = np.ndarray


def _number(item: Any) -> Any:
    is_number = item is None or isinstance(item, (int, float, np.generic))
    limit(is_number, "cannot compute with an array of objects that are not numbers", _USE_A_LIST)
    return item


def _dense(items: list[Any], shape: tuple[int, ...]) -> ObjectArray:
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return ObjectArray(items, shape, strides, 0)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> ObjectArray:
    shape = tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)
    return _dense([_number(fill_value)] * math.prod(shape), shape)


def _flattened(nested: Any) -> tuple[list[Any], tuple[int, ...]]:
    if not isinstance(nested, (tuple, list)):
        return [_number(nested)], ()
    items: list[Any] = []
    inner = _flattened(nested[0])[1]
    for row in nested:
        found, shape = _flattened(row)
        limit(shape == inner, "cannot make an array of objects from unequal rows", _USE_A_LIST)
        items += found
    return items, (len(nested), *inner)


_MAKERS: dict[int, Callable[..., ObjectArray]] = {
    id(np.full): _full,
    id(np.empty): lambda shape, dtype: _full(shape, None),
    id(np.zeros): lambda shape, dtype: _full(shape, 0),
    id(np.array): lambda object, dtype=None: _dense(*_flattened(object)),
}


def note_stored(ctx: Context, value: PyValue) -> None:
    """This goes into an array that Python holds, which would lose its derivative."""
    if _COMPILED not in ctx.attempt.plan.sites and may_carry_derivative(ctx, value):
        ctx.attempt.require_sites([_COMPILED])


def _names_objects(dtype: Any) -> bool:
    """To NumPy, any class that it does not know stands for `object`."""
    try:
        return bool(np.dtype(dtype) == _OBJECT)
    except TypeError:
        return False


def maker_for(ctx: Context, target: Any, given: Sequence[PyValue]) -> Any:
    """What to compile for a call that makes an array of objects; otherwise None."""
    if id(target) not in _MAKERS:
        return None
    last = given[-1]
    is_typed = isinstance(last, type | np.dtype | str)
    leaves = (leaf for value in given for leaf in leaves_of(ctx, value))
    if not (_names_objects(last) if is_typed else any(leaf is None for leaf in leaves)):
        return None
    is_needed = _COMPILED in ctx.attempt.plan.sites or may_carry_derivative(ctx, given[0])
    return _MAKERS[id(target)] if is_needed else None
