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
    whole = np.array(real, np.result_type(real, 1j))
    whole.imag = imag
    return whole if isinstance(real, np.ndarray) else whole[()]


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


def copy_together(arrays: Sequence[Array]) -> list[Array]:
    """Copies that share memory just as the arrays do. Repeats within one array come apart."""
    copies = [array.copy("K") for array in arrays]
    groups: list[tuple[int, int, list[int]]] = []
    for (start, end), n in sorted((byte_bounds(a), n) for n, a in enumerate(arrays) if a.size):
        if groups and start < groups[-1][1]:
            first, last, members = groups.pop()
            groups.append((first, max(last, end), [*members, n]))
        else:
            groups.append((start, end, [n]))
    for start, end, members in (group for group in groups if len(group[2]) > 1):
        memory = np.empty(end - start, np.uint8)
        for n in members:
            old, offset = arrays[n], arrays[n].ctypes.data - start
            copies[n] = np.ndarray(old.shape, old.dtype, memory, offset, old.strides)
            copies[n][...] = old
    return copies
