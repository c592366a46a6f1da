"""Turns the log of `adsil.passes.instrument.collect` into values and derivatives by name."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adsil.ir.types import OF_NUMPY, Type

Array = NDArray[Any]
Take = Callable[[Array, int], Any]  # from rows of one shape, and their column


def describe(columns: Iterable[tuple[str, Type]]) -> str:
    """The columns as one constant, which a compiled function can return and the cache can keep."""
    return json.dumps([[name, type.scalar.numpy, type.rank] for name, type in columns])


def gather(rows: Any, numbers: Any, rank: int) -> Any:
    """The values that rows of one shape point to, stacked. Compiled code runs this too."""
    index = rows[:, 1, None] + np.arange(np.prod(rows[0, 2 : 2 + rank]))
    return numbers[index].reshape((len(rows), *[rows[0, 2 + axis] for axis in range(rank)]))


def gather_slopes(rows: Any, slopes: Any, rank: int, first: int, shape: Any) -> Any:
    """Likewise their derivatives, of the output that has this shape and this first row."""
    size = 1
    for extent in shape:
        size *= extent
    offsets = rows[:, 1, None, None] + np.arange(np.prod(rows[0, 2 : 2 + rank]))
    index = offsets + (first + np.arange(size))[:, None] * slopes.shape[1]
    sizes = [rows[0, 2 + axis] for axis in range(rank)]
    return slopes.reshape(-1)[index].reshape((len(rows), *shape, *sizes))


class Reader:
    """Reads any log that has these columns."""

    def __init__(self, description: str, history: bool) -> None:
        self._columns: list[tuple[str, str, int]] = json.loads(description)
        self._history = history
        self._names = list(dict.fromkeys(name for name, _, _ in self._columns))
        number = {name: n for n, name in enumerate(self._names)}
        # Each has a last element for the absent column, which is -1.
        self._name_of = np.array([*(number[name] for name, _, _ in self._columns), len(number)])
        self._is_odd = np.array([*(c[1:] != ["float64", 0] for c in self._columns), True])
        self._all_plain = b"" if self._is_odd[:-1].any() else np.arange(len(number)).tobytes()

    def values(self, entries: Array, floats: Array, integers: Array) -> dict[str, Any]:
        def take(rows: Array, column: int) -> Array:
            _, dtype, rank = self._columns[column]
            numbers = floats if dtype.startswith("float") else integers
            return np.asarray(gather(rows, numbers, rank), dtype)

        return self._read(entries, floats, take)

    def derivatives(
        self, entries: Array, slopes: Array, first: int, shape: Sequence[int]
    ) -> dict[str, Any]:
        """Those of one output. A name that has only ever held integers or booleans has none."""

        def take(rows: Array, column: int) -> Array | None:
            _, dtype, rank = self._columns[column]
            if not dtype.startswith("float"):
                return None
            return np.asarray(gather_slopes(rows, slopes, rank, first, shape), dtype)

        block = slopes[first : first + math.prod(shape), : len(self._names)].T
        return self._read(entries, block.reshape(len(block), *shape).copy(), take)

    def _read(self, entries: Array, plain: Array, take: Take) -> dict[str, Any]:
        return self._histories(entries, take) if self._history else self._last(entries, plain, take)

    def _last(self, entries: Array, plain: Array, take: Take) -> dict[str, Any]:
        """`plain` starts with an item for each name, which is right for those that hold floats."""
        items = plain[: len(self._names)].tolist() if plain.ndim == 1 else plain
        found = dict(zip(self._names, items, strict=False))
        if entries[:, 0].tobytes() == self._all_plain:
            return found
        for row in np.flatnonzero(self._is_odd[entries[:, 0]]).tolist():
            column = entries[row, 0]
            stack = take(entries[row : row + 1], column) if column >= 0 else None
            if stack is None:
                del found[self._names[row]]
            else:
                is_plain = stack.ndim == 1 and not OF_NUMPY[stack.dtype.name].is_narrow
                found[self._names[row]] = stack.item() if is_plain else stack[0]
        return found

    def _histories(self, entries: Array, take: Take) -> dict[str, Any]:
        """An array for each name, or a list if its values differ in type or shape."""
        owners = self._name_of[entries[:, 0]]
        ends = np.cumsum(np.bincount(owners, minlength=len(self._names)))
        groups = np.split(entries[np.argsort(owners, kind="stable")], ends)
        found: dict[str, Any] = {}
        for name, rows in zip(self._names, groups, strict=False):
            if not len(rows):
                continue
            if (rows[:, 0] == rows[0, 0]).all() and (rows[:, 2:] == rows[0, 2:]).all():
                history = take(rows, rows[0, 0])
            else:
                stacks = (take(row[None], row[0]) for row in rows)
                history = [None if stack is None else stack[0] for stack in stacks]
            if history is not None:
                found[name] = history
        return found


reader = lru_cache(64)(Reader)
