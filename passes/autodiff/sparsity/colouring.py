"""Graph colouring: groups the columns, or rows, whose entries one derivative gives apart.

Colouring is greedy, with each row's colours as the bits of an integer, so it takes time linear in
the entries. SciPy's is private and quadratic, and a general graph library needs the squared graph.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Indices = NDArray[np.int64]

NO_COLOUR = -1
# What a row in reverse mode costs, and its tape, in columns of forward mode.
_ROW_COST, _TAPE_COST = 2, 8


class Colouring(NamedTuple):
    """A colour for each column and for each row, and where to read each stored entry.

    Entry `k` is element `places[k]` of the derivative for `colours[k]`, counting the colours of
    the columns first.
    """

    columns: Indices
    rows: Indices
    colours: Indices
    places: Indices


def colour_jacobian(pattern: csr_array, may_use_both: bool) -> Colouring:
    """Reverse mode takes the rows that are too dense for forward mode, which may be all or none."""
    height, lengths = pattern.shape[0], np.diff(pattern.indptr)
    longest = np.unique(np.append(lengths, lengths.dtype.type(0)))[::-1]
    tried = 2 ** np.arange(len(longest).bit_length() if may_use_both else 1) - 1

    def cost(limit: int) -> int:
        """A lower bound: the entries of one row, or of one column, each need a colour."""
        dense = np.bincount(pattern.indices[np.repeat(lengths > limit, lengths)])
        return limit + (_TAPE_COST + _ROW_COST * int(dense.max()) if dense.size else 0)

    is_dense = lengths > min([*longest[tried].tolist(), 0], key=cost)
    rows = np.full(height, NO_COLOUR)
    columns = _colour(pattern[~is_dense].T.tocsr())
    rows[is_dense] = _colour(pattern[is_dense])
    i, j = np.repeat(np.arange(height), lengths), pattern.indices
    colours = np.where(is_dense[i], count_of(columns) + rows[i], columns[j])
    return Colouring(columns, rows, colours, np.where(is_dense[i], j, i))


def colour_hessian(pattern: csr_array) -> Colouring:
    """Powell and Toint's direct method: an entry is read from the column of the lower colour.

    So a row need only keep apart the colours up to its own, and a dense one, coloured first, none.
    """
    size, lengths = pattern.shape[0], np.diff(pattern.indptr)
    neighbours = list(_lines(pattern))
    colours, used, mattering = [NO_COLOUR] * size, [0] * size, [-1] * size
    for column in np.argsort(-np.frexp(lengths)[1], kind="stable").tolist():
        taken = 0
        for row in neighbours[column]:
            taken |= used[row] & mattering[row]
        if neighbours[column]:
            bit = ~taken & (taken + 1)
            colours[column], mattering[column] = bit.bit_length() - 1, 2 * bit - 1
            for row in neighbours[column]:
                used[row] |= bit
    found = np.array(colours, np.int64)
    i, j = np.repeat(np.arange(size), lengths), pattern.indices
    places = np.where(found[j] <= found[i], i, j)
    return Colouring(found, np.full(size, NO_COLOUR), np.minimum(found[i], found[j]), places)


def count_of(colours: Indices) -> int:
    return int(colours.max(initial=NO_COLOUR)) + 1


def _colour(pattern: csr_array) -> Indices:
    """Colours for the rows, such that no two of one colour share a column."""
    colours, used = [], [0] * pattern.shape[1]
    for columns in _lines(pattern):
        taken = 0
        for column in columns:
            taken |= used[column]
        bit = ~taken & (taken + 1) if columns else 0
        colours.append(bit.bit_length() - 1)
        for column in columns:
            used[column] |= bit
    return np.array(colours, np.int64)


def _lines(pattern: csr_array) -> Iterator[list[int]]:
    return (pattern.indices[a:b].tolist() for a, b in pairwise(pattern.indptr.tolist()))
