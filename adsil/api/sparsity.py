"""The host of a sparse derivative's probe: finds the layout for the arguments, and remembers it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from adsil.ir.analysis.memory import written_parameters
from adsil.ir.parser import parse_module
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.sparsity.colouring import colour_hessian, colour_jacobian, count_of
from adsil.passes.autodiff.sparsity.patterns import Argument, PatternFinder, TooDense
from adsil.runtime.memory_limit import memory_limit
from adsil.runtime.sparse_layouts import Layout, give_layout

_LAYOUTS_KEPT = 8
_MOST_FIXED_LANES = 32  # up to here, each number of directions has code of its own
_BYTES_PER_ENTRY = 96  # while a pattern is found and coloured


class _Known(NamedTuple):
    sizes: list[object]
    pinned: dict[int, bytes]
    layout: Layout


@dataclass(eq=False)
class Layouts:
    """For the function `name` of the module `text`. Its fields are stored in the disk cache."""

    text: str
    name: str
    wrt: tuple[int, ...]
    outputs: tuple[int, ...]
    covered: tuple[int, ...]
    second_order: bool
    can_repeat: bool
    hosts: tuple[tuple[str, Callable[..., object]], ...]
    observes: bool  # a host reads what may change between calls, so no pattern can be kept

    def __post_init__(self) -> None:
        self._known: deque[_Known] = deque(maxlen=_LAYOUTS_KEPT)
        self._finder: PatternFinder | None = None
        self._written: Sequence[int] = ()
        self._lock = threading.Lock()

    def __call__(self, *args: Argument) -> tuple[int]:
        with self._lock:
            layout = self._layout(args)
        for n in self._written:
            if any(np.shares_memory(args[n], other) for other in (*args[:n], *args[n + 1 :])):
                raise ValueError("an array that is written shares memory with another: pass a copy")
        give_layout(layout)
        return (layout.pattern.shape[0],)

    def _layout(self, args: Sequence[Argument]) -> Layout:
        sizes: list[object] = [(a.shape, a.strides) for a in args if type(a) is np.ndarray]
        for known in self._known:
            if known.sizes == sizes and all(_bytes(args[n]) == b for n, b in known.pinned.items()):
                return known.layout
        if self._finder is None:
            module = parse_module(self.text)
            function, request = module.functions[self.name], Request(self.wrt, self.outputs)
            self._written = list(written_parameters(module, function))
            self._finder = PatternFinder(module, function, request, self.covered, self.second_order)
        limit = memory_limit()
        try:
            pattern, pinned = self._finder.find(args, dict(self.hosts), limit // _BYTES_PER_ENTRY)
        except TooDense as error:
            shape, entries = error.args
            raise self._too_dense(shape, f"{entries:,} entries or more", entries, limit) from None
        if pattern is None:  # the compiled code will raise the function's own error
            width = sum(np.size(args[n]) for n in self.wrt)
            return self._coloured(csr_array((0, width), dtype=bool), limit)
        layout = self._coloured(pattern, limit)
        if not self.observes:
            self._known.appendleft(_Known(sizes, {n: _bytes(args[n]) for n in pinned}, layout))
        return layout

    def _coloured(self, pattern: csr_array, limit: int) -> Layout:
        if self.second_order:
            colouring = colour_hessian(pattern)
        else:
            colouring = colour_jacobian(pattern, may_use_both=self.can_repeat)
        reverse = count_of(colouring.rows)
        forward = count_of(colouring.columns) or int(not reverse)  # the function must run
        numbers = (forward + reverse) * sum(pattern.shape)
        if 8 * numbers > limit:
            what = f"{pattern.nnz:,} entries in {forward + reverse:,} colours"
            raise self._too_dense(pattern.shape, what, numbers, limit)
        lanes = [count if count <= _MOST_FIXED_LANES else None for count in (forward, reverse)]
        if pattern.nnz < 2**31 and max(pattern.shape) < 2**31:
            pattern.indices, pattern.indptr = map(np.int32, (pattern.indices, pattern.indptr))
        plan = *colouring, forward, reverse, pattern.shape[0]
        return Layout(pattern, (lanes[0], lanes[1]), plan)

    def _too_dense(self, shape: Sequence[int], what: str, numbers: int, limit: int) -> MemoryError:
        kind = "Hessian" if self.second_order else "Jacobian"
        return MemoryError(
            f"the {kind} of shape {tuple(shape)} is too dense for this machine's "
            f"{limit / 1e9:.1f} GB: it has {what}, and its numbers alone take "
            f"{8 * numbers / 1e9:,.1f} GB"
        )


def _bytes(arg: Argument) -> bytes:
    return np.asarray(arg).tobytes()
