"""Takes back a run's writes to arrays, so that the call can be made again, and keeps any others.

Memory does not say who wrote it. So if another thread may have, the run is rehearsed on copies,
silently, to find which writes were its own.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import active_count
from typing import Any

import numpy as np

from adsil.ir.errors import CompileError
from adsil.runtime import call_state
from adsil.runtime.journal import Journal
from adsil.runtime.merging import differing
from adsil.runtime.variants import Outdated
from adsil.runtime.widening import Array, copy_together

LOST = "what the call had changed in lists, dicts and objects before this error is not kept"


class Undo:
    """Made before `run(*arguments)`, which may write to the arrays at the positions `written`."""

    def __init__(
        self, run: Callable[..., Any], arguments: Sequence[Any], written: Sequence[int]
    ) -> None:
        self._run, self._arguments, self._written = run, arguments, written
        self._saved = [arguments[n].copy() for n in written]
        self._had_company = active_count() > 1
        self._left: list[Array] = []
        self._own: Sequence[Any] = ()

    def attempt(self, error: Exception | None = None) -> bool:
        """Whether it could be done. If not, the arrays stay as the run left them."""
        self._left = [self._arguments[n].copy() for n in self._written]
        if (own := self._own_writes(isinstance(error, CompileError))) is None:
            if error is not None:
                error.add_note(LOST)
            return False
        self._own = own
        self._put(self._saved)
        return True

    def require(self) -> None:
        if not self.attempt():
            raise RuntimeError(
                "a compiled call must start again, but has used part of an array that another "
                "thread or Python has since changed: hold a lock around the whole call"
            )

    def redo(self) -> None:
        self._put(self._left)

    def _put(self, contents: Sequence[Array]) -> None:
        for n, values, own in zip(self._written, contents, self._own, strict=False):
            np.copyto(self._arguments[n], values, where=own)

    def _own_writes(self, is_refused: bool) -> Sequence[Any] | None:
        changed = list(map(differing, self._saved, self._left))
        has_company = self._had_company or active_count() > 1 or call_state.current.get().has_acted
        may_exchange = "mpi4py.MPI" in sys.modules  # which no rank can rehearse alone
        # Nor does a rehearsal repeat the writes of a refused attempt to recover a call's changes.
        if is_refused or may_exchange or not has_company or not any(map(np.any, changed)):
            return changed
        ours = self._rehearse(self._saved)
        if self._is_left(ours):
            return changed
        own = list(map(differing, self._saved, ours))
        start = list(map(np.where, own, self._saved, self._left))
        return own if self._is_left(self._rehearse(start)) else None

    def _is_left(self, contents: Sequence[Array]) -> bool:
        return not any(map(np.any, map(differing, contents, self._left)))

    def _rehearse(self, start: Sequence[Array]) -> list[Array]:
        """What the run leaves in arrays that begin with these contents."""
        given, targets = list(self._arguments), [self._arguments[n] for n in self._written]
        arrays = {n: array for n, array in enumerate(given) if isinstance(array, np.ndarray)}
        aliases = [
            n
            for n, array in arrays.items()
            if n in self._written or any(np.may_share_memory(array, t) for t in targets)
        ]
        copies = copy_together([given[n] for n in aliases], keeps_strides=True)
        for n, copy in zip(aliases, copies, strict=True):
            given[n] = copy
        for n, values in zip(self._written, start, strict=True):
            given[n][...] = values
        token = call_state.current.set(call_state.current.get().rehearsal(Outdated))
        try:
            with suppress(Exception, Outdated), Journal().replaying():
                self._run(*given)
        finally:
            call_state.current.reset(token)
        return [given[n] for n in self._written]
