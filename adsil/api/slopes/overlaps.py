"""Lets a remedy run a function that writes to arrays which share memory.

A guard passes on dense copies, and says where the originals lay. Each run gets them as views of
one buffer again. The rest of the remedy sees each cell of that once, in the first input to hold it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adsil.api.slopes.guided import Guided, Recipe

Indices = NDArray[np.int64]


def _packed(lows: Indices, highs: Indices) -> tuple[Indices, int]:
    """Where each span starts once the gaps between them are closed, and the room for them all."""
    order, starts = np.argsort(lows), np.empty_like(lows)
    reached = np.append(0, np.maximum.accumulate(highs[order]))[:-1]
    starts[order] = lows[order] - np.cumsum(np.maximum(lows[order] - reached, 0))
    return starts, int(np.max(starts + highs - lows, initial=0))


class _View(NamedTuple):
    """In the buffer of its type, and in units of that."""

    dtype: np.dtype[Any]
    origin: int
    shape: tuple[int, ...]
    steps: tuple[int, ...]

    @property
    def span(self) -> tuple[int, int]:
        ends = [(size - 1) * step for size, step in zip(self.shape, self.steps, strict=True)]
        below = sum(end for end in ends if end < 0)
        return self.origin + below, self.origin + sum(ends) - below + 1

    def meets(self, other: _View) -> bool:
        lows, highs = zip(self.span, other.span, strict=True)
        return self.dtype == other.dtype and max(lows) < min(highs)

    def cells(self) -> Indices:
        axes = np.indices(self.shape, sparse=True)
        return np.ravel(self.origin + sum(i * s for i, s in zip(axes, self.steps, strict=True)))

    def on(self, buffer: NDArray[Any]) -> NDArray[Any]:
        strides = [step * buffer.itemsize for step in self.steps]
        return np.ndarray(self.shape, self.dtype, buffer, self.origin * buffer.itemsize, strides)


def pack(width: int, *tables: Indices) -> list[Any]:
    """The host for `passes/autodiff/slopes/arenas.py`: an arena's size, and the arrays' origins."""
    origins, lows, highs = [], [], []
    for table in tables:
        steps, shape = np.split(table[:, 1:], 2, axis=1)
        ends = np.maximum(shape - 1, 0) * steps
        origins.append(table[:, 0] // width)
        lows.append(origins[-1] + np.minimum(ends, 0).sum(axis=1))
        highs.append(origins[-1] + np.maximum(ends, 0).sum(axis=1) + 1)
    starts, size = _packed(np.concatenate(lows), np.concatenate(highs))
    moved = starts + np.concatenate(origins) - np.concatenate(lows)
    return [size, *np.split(moved, np.cumsum([len(table) for table in tables[:-1]], dtype=int))]


def overlaps_of(given: Sequence[Any], places: Indices) -> Overlaps | None:
    """`places` says of each array whether it is written, and has its address and strides."""
    numbers, views, written = iter(places.tolist()), {}, []
    for n, arg in enumerate(given):
        if isinstance(arg, np.ndarray) and (is_written := next(numbers, None)) is not None:
            origin, steps = next(numbers) // arg.itemsize, tuple(next(numbers) for _ in arg.shape)
            if arg.size:
                views[n] = _View(arg.dtype, origin, arg.shape, steps)
                written += [views[n]] * is_written
    views = {n: view for n, view in views.items() if any(map(view.meets, written))}
    sizes, is_shared = {}, False
    for dtype in {view.dtype for view in views.values()}:
        alike = {n: view for n, view in views.items() if view.dtype == dtype}
        cells = np.concatenate([view.cells() for view in alike.values()])
        is_shared |= len(np.unique(cells)) < len(cells)  # unlike the columns of a matrix
        lows, highs = np.array([view.span for view in alike.values()]).T
        starts, sizes[dtype] = _packed(lows, highs)
        for (n, view), shift in zip(alike.items(), (starts - lows).tolist(), strict=True):
            views[n] = view._replace(origin=view.origin + shift)
    return Overlaps(views, sizes) if is_shared else None


class Overlaps:
    def __init__(self, views: dict[int, _View], sizes: dict[np.dtype[Any], int]) -> None:
        self._views, self._sizes = views, sizes
        self._own: dict[int, Indices] = {}  # for an input, the elements that no earlier one has
        self._cells: dict[int, Indices] = {}  # and their places in the buffer

    def simplified(self, guided: Guided, given: Sequence[Any]) -> tuple[Guided, list[Any]]:
        """The same problem for arguments that lie apart."""
        layout, recipe, given = guided.layout, guided.recipe, list(given)
        start = self._filled(dict(enumerate(given)))
        is_taken = {dtype: np.zeros(size, bool) for dtype, size in self._sizes.items()}
        for n in (n for n in recipe.inputs if n in self._views):
            view = self._views[n]
            cells, first = np.unique(view.cells(), return_index=True)
            is_new = ~is_taken[view.dtype][cells]
            self._own[n], self._cells[n] = first[is_new], cells[is_new]
            given[n], is_taken[view.dtype][cells] = start[view.dtype][cells[is_new]], True
        count, seeds = len(recipe.inputs), layout.arity + layout.outputs
        if recipe.is_reverse:
            given[-count:] = self._gathered(recipe, given[-count:])
        else:
            given[seeds : seeds + count] = self._summed(recipe, given[seeds : seeds + count])

        def lane(args: dict[int, Any]) -> list[Any]:
            buffers = {dtype: buffer.copy() for dtype, buffer in start.items()}
            for n, cells in self._cells.items():
                buffers[args[n].dtype][cells] = args[n]
            views = {n: view.on(buffers[view.dtype]) for n, view in self._views.items()}
            return [views.get(n, arg) for n, arg in args.items()]

        def function(*args: Any) -> Sequence[Any]:
            real, rest = args[: layout.arity], args[layout.arity :]
            twins, rest = dict(zip(layout.twinned, rest, strict=False)), rest[len(layout.twinned) :]
            lanes = *lane(dict(enumerate(real))), *lane(twins)
            if recipe.is_reverse:
                results = guided.function(*lanes, *rest)
                return *results[:-count], *self._gathered(recipe, results[-count:])
            return guided.function(*lanes, *rest[:-count], *self._scattered(recipe, rest[-count:]))  # type: ignore[no-any-return]

        return guided._replace(function=function), given

    def spread(self, recipe: Recipe, slopes: Sequence[Any]) -> list[Any]:
        """In reverse mode, each input that holds a cell gets its whole slope."""
        if not recipe.is_reverse:
            return list(slopes)
        buffers, pairs = self._filled({}), list(zip(recipe.inputs, slopes, strict=True))
        for n, slope in pairs:
            if n in self._cells:
                buffers[slope.dtype][self._cells[n]] = slope
        return [self._views[n].on(buffers[s.dtype]) if n in self._cells else s for n, s in pairs]

    def _filled(self, arrays: dict[int, Any]) -> dict[np.dtype[Any], NDArray[Any]]:
        buffers = {dtype: np.zeros(size, dtype) for dtype, size in self._sizes.items()}
        for n in self._views.keys() & arrays.keys():
            self._views[n].on(buffers[arrays[n].dtype])[...] = arrays[n]
        return buffers

    def _gathered(self, recipe: Recipe, slopes: Sequence[Any]) -> list[Any]:
        pairs = zip(recipe.inputs, slopes, strict=True)
        return [slope.ravel()[self._own[n]] if n in self._own else slope for n, slope in pairs]

    def _summed(self, recipe: Recipe, tangents: Sequence[Any]) -> list[Any]:
        """The tangents of inputs that share a cell add up."""
        buffers, pairs = self._filled({}), list(zip(recipe.inputs, tangents, strict=True))
        for n, tangent in pairs:
            if n in self._cells:
                np.add.at(buffers[tangent.dtype], self._views[n].cells(), tangent.ravel())
        return [buffers[t.dtype][self._cells[n]] if n in self._cells else t for n, t in pairs]

    def _scattered(self, recipe: Recipe, tangents: Sequence[Any]) -> list[Any]:
        whole = list(tangents)
        for position, n in enumerate(recipe.inputs):
            if n in self._own:
                whole[position] = np.zeros(self._views[n].shape, self._views[n].dtype)
                np.put(whole[position], self._own[n], tangents[position])
        return whole
