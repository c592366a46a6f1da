"""The layout of a sparse derivative: its pattern, and how its entries are computed."""

from __future__ import annotations

import threading
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LAYOUT_KEYWORD = "sparse layout"  # no parameter can have this name

_latest = threading.local()


@dataclass(frozen=True)
class Layout:
    """`lanes` are the directions in forward and in reverse mode, each None if there are many.

    `plan` is what the compiled code takes: see `adsil.api.staging.sparse.entries`.
    """

    pattern: csr_array
    lanes: tuple[int | None, int | None]
    plan: tuple[Any, ...]

    def matrix(self, entries: NDArray[Any]) -> csr_array:
        """It shares nothing with the pattern, since SciPy's methods work in place."""
        matrix = copy(self.pattern)  # the constructor would check every index again
        matrix.data = entries
        matrix.indices, matrix.indptr = matrix.indices.copy(), matrix.indptr.copy()
        return matrix


def give_layout(layout: Layout) -> None:
    """Hand a layout from the probe's host to its caller, past the compiled code between them."""
    _latest.layout = layout


def take_layout() -> Layout:
    layout: Layout = vars(_latest).pop("layout")
    return layout
