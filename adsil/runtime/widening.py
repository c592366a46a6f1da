"""Arrays as compiled code takes them: plain, aligned, and of a dtype that it has."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

Array = np.ndarray[Any, Any]


def joined(real: Any, imag: Any) -> Any:
    """The complex number or array with these parts."""
    if type(real) is float:
        return complex(real, imag)
    if (whole := _interleaved(real, imag)) is not None:
        return whole
    whole = np.array(real, np.result_type(real, 1j))
    whole.imag = imag
    return whole if isinstance(real, np.ndarray) else whole[()]


def _interleaved(real: Any, imag: Any) -> Array | None:
    """The view of a complex array that has these parts, if there is one."""
    owner = getattr(real, "base", None)
    if type(owner) is not _Memory or owner.whole.dtype.kind != "c" or real.strides != imag.strides:
        return None
    if imag.ctypes.data != real.ctypes.data + real.itemsize:
        return None
    view = _view(owner.whole, real.ctypes.data, real.shape, real.strides, owner.whole.dtype)
    return owner.whole if is_whole(view, owner.whole) else view


def is_whole(view: Array, of: Array) -> bool:
    return (view.shape, view.strides, view.ctypes.data) == (of.shape, of.strides, of.ctypes.data)


def _alike(whole: Array, part: Array) -> Array:
    return _view(whole, part.ctypes.data, part.shape, part.strides, part.dtype)


def view_at(source: Array, offset: int, shape: Any, strides: Sequence[int]) -> Array:
    """`offset` is in bytes, and `strides` are in elements."""
    steps = tuple(stride * source.itemsize for stride in strides)
    return _view(source, source.ctypes.data + offset, shape, steps, source.dtype)


class _Memory:
    """Keeps an array alive, and describes a view of it to NumPy."""

    def __init__(self, whole: Array, interface: dict[str, Any]) -> None:
        self.whole, self.__array_interface__ = whole, interface


def _view(whole: Array, address: int, shape: Any, strides: Any, dtype: Any) -> Array:
    data = address, not whole.flags.writeable
    layout = {"data": data, "shape": shape, "strides": strides, "typestr": dtype.str, "version": 3}
    return np.asarray(_Memory(whole, layout))


def restored(view: Array, copy: Array, original: Array, whole: Array) -> Array:
    """For a view of a dense copy, the same view of the original, which is `whole` or its part."""
    if not (copy.flags.c_contiguous and np.may_share_memory(view, copy)):
        return view
    if is_whole(view, copy):
        return whole if whole is original else _alike(whole, original)
    start = (view.ctypes.data - copy.ctypes.data) // copy.itemsize

    def offset(place: int) -> int:
        return int(np.dot(np.unravel_index(place, copy.shape), original.strides))

    steps = [
        step // copy.itemsize * (n > 1) for n, step in zip(view.shape, view.strides, strict=True)
    ]
    strides = tuple(offset(start + step) - offset(start) for step in steps)
    lasts = np.array(view.shape, int) - 1
    if offset(start + int(lasts @ steps)) != offset(start) + lasts @ strides:
        return view  # a reshaping that copies the original
    return _view(whole, original.ctypes.data + offset(start), view.shape, strides, original.dtype)


def is_wide(array: Array) -> bool:
    whole_steps = not any(stride % array.itemsize for stride in array.strides)
    return array.dtype.isnative and array.flags.aligned and whole_steps


def widen(array: Array) -> Array:
    """The array itself if compiled code can use it, or else a copy."""
    return np.asarray(array) if is_wide(array) else np.array(array, array.dtype.name)


def overlaps_itself(array: Array) -> bool:
    """Whether two indices may name one element, as in a broadcast or a sliding window."""
    reach = array.itemsize
    for step, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and step < reach:
            return array.size > 0
        reach += step * (size - 1)
    return False


def overlapping(arrays: Sequence[Array]) -> bool:
    """Whether the address ranges of any two meet, or any overlaps itself."""
    spans = sorted(byte_bounds(array) for array in arrays if array.size)
    meet = any(start < end for (_, end), (start, _) in pairwise(spans))
    return meet or any(map(overlaps_itself, arrays))


def require_apart(copied: Sequence[Array], others: Sequence[Array]) -> None:
    """A write would not show between aliases of different dtypes, or if one is passed as a copy."""
    for position, array in enumerate(copied):
        if any(np.shares_memory(array, other) for other in (*copied[:position], *others)):
            raise ValueError(
                f"cannot write to arrays of {array.dtype} that share memory: pass a copy of one"
            )


def copy_together(arrays: Sequence[Array], keeps_strides: bool = False) -> list[Array]:
    """Copies that share memory just as the arrays do. Repeats within one array come apart."""
    copies = [array.copy("K") for array in arrays]
    groups: list[tuple[int, int, list[int]]] = []
    for (start, end), n in sorted((byte_bounds(a), n) for n, a in enumerate(arrays) if a.size):
        if groups and start < groups[-1][1]:
            first, last, members = groups.pop()
            groups.append((first, max(last, end), [*members, n]))
        else:
            groups.append((start, end, [n]))
    for start, end, members in (group for group in groups if keeps_strides or len(group[2]) > 1):
        memory = np.empty(end - start, np.uint8)
        for n in members:
            old, offset = arrays[n], arrays[n].ctypes.data - start
            copies[n] = np.ndarray(old.shape, old.dtype, memory, offset, old.strides)
            copies[n][...] = old
    return copies
