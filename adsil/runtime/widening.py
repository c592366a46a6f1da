"""Arrays as compiled code takes them: aligned, and of float64, int64 or bool."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from adsil.ir.types import WIDEST

Array = np.ndarray[Any, Any]

WIDE = {kind: np.dtype(type.scalar.numpy).type for kind, type in WIDEST.items()}


def is_wide(array: Array) -> bool:
    whole_steps = not any(stride % array.itemsize for stride in array.strides)
    return array.dtype == WIDE[array.dtype.kind] and array.flags.aligned and whole_steps


def widen(array: Array) -> Array:
    """The array itself if compiled code can use it, or else a dense copy."""
    if is_wide(array):
        return np.asarray(array)
    if array.dtype.kind == "u" and array.size and int(array.max()) >= 2**63:
        raise OverflowError("an unsigned integer does not fit in 64 bits with a sign")
    return np.array(array, WIDE[array.dtype.kind], order="C")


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
    """A write would not show through between an array's widened copy and its aliases."""
    for position, array in enumerate(copied):
        if any(np.shares_memory(array, other) for other in (*copied[:position], *others)):
            raise ValueError(
                f"cannot write to arrays of {array.dtype} that share memory: "
                "convert the array that they are views of to float64 or int64"
            )


def copy_together(arrays: Sequence[Array]) -> list[Array]:
    """Copies that share memory just as the arrays do. Repeats within one array come apart."""
    copies = [array.copy() for array in arrays]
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
