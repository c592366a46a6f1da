"""How the tools learn where a call's path had another slope than its function."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from adsil.ir.errors import Diagnostic
from adsil.runtime.variants import in_twin

MOST_NOTED = 5  # decisions, for one remedy

remedied: ContextVar[list[Diagnostic] | None] = ContextVar("remedied", default=None)


@contextmanager
def noting() -> Iterator[list[Diagnostic]]:
    """Gives the decisions at which remedies change a slope meanwhile."""
    notes: list[Diagnostic] = []
    token = remedied.set(notes)
    try:
        yield notes
    finally:
        remedied.reset(token)


@dataclass(frozen=True)
class OneSide:
    """Warns whoever is about to look at the derivatives of a function's variables."""

    file: str
    line: int

    def __call__(self) -> None:
        message = (
            "this call lies on a tie, a shortcut or an early stop, so its "
            "variables show the derivatives of the path taken: one side of the gradient that is "
            "returned; adsil explain says where"
        )
        if not in_twin.get():
            warnings.warn_explicit(message, RuntimeWarning, self.file, self.line, registry=_WARNED)
        elif self not in _WARNED:  # no filter may make a breakpoint raise an exception
            _WARNED[self] = True
            print(f"{self.file}:{self.line}: warning: {message}", file=sys.stderr, flush=True)


_WARNED: dict[Any, Any] = {}
