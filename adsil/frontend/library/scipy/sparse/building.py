"""Making sparse matrices, and taking over those that were made outside."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from adsil.frontend.arrays.primitives import known, require_equal
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import STANDS_FOR, compiled_first, replaces
from adsil.frontend.library.axes import floats, require_option
from adsil.frontend.library.primitives import Array, detached, python_call
from adsil.frontend.library.scipy.sparse.matrices import (
    DiagonalArray,
    DiagonalMatrix,
    Sparse,
    SparseArray,
    SparseMatrix,
    TableArray,
    TableMatrix,
    products,
)
from adsil.frontend.library.scipy.sparse.triplets import (
    ABSENT,
    DIAGONAL,
    STORED,
    UNSURE,
    Triplets,
    joined,
    numbers,
)
from adsil.frontend.library.stand_ins import Fields, adopted, adopts

_KINDS = {"array": SparseArray, "matrix": SparseMatrix}

STANDS_FOR.update({SparseArray: sparse.csr_array, SparseMatrix: sparse.csr_matrix})
STANDS_FOR.update({DiagonalArray: sparse.dia_array, DiagonalMatrix: sparse.dia_matrix})
STANDS_FOR.update({TableArray: sparse.lil_array, TableMatrix: sparse.lil_matrix})


def _indices(a: Array) -> Array:
    return np.asarray(a).astype(int, copy=False)


def _has_wide(indices: Any) -> bool:
    return not np.can_cast(np.result_type(np.asarray(indices[0]), np.asarray(indices[1])), np.int32)


def _kept(indices: Array, is_wide: bool) -> Array:
    """SciPy shares indices that are of the type that it chooses."""
    indices = np.asarray(indices)
    if indices.dtype == np.int32 and not is_wide:
        return indices
    return indices.astype(int, copy=not is_wide)


def _compressed(values: Array, indices: Array, starts: Array, by_row: bool) -> Triplets:
    starts = _indices(starts)
    major, minor = np.repeat(np.arange(len(starts) - 1), np.diff(starts)), _indices(indices)
    minor, values = minor[: len(major)], numbers(values)[: len(major)]
    return (major, minor, values) if by_row else (minor, major, values)


def _diagonals(data: Array, offsets: Array, shape: Any) -> Triplets:
    """`data[k, j]` lies in column `j`."""
    data, offsets = np.atleast_2d(numbers(data)), np.atleast_1d(_indices(offsets))
    require_equal(len(data), len(offsets), "there are {} diagonals, and {} offsets")
    columns = np.broadcast_to(np.arange(data.shape[1]), data.shape)
    rows = columns - offsets[:, None]
    is_inside = (rows >= 0) & (rows < shape[0]) & (columns < shape[1])
    return rows[is_inside], columns[is_inside], data[is_inside]


def _over(data: Array, offsets: Array, shape: Any, is_array: bool) -> Sparse:
    data = np.atleast_2d(numbers(data))
    labels = np.broadcast_to(np.arange(len(data))[:, None], data.shape)
    cls = DiagonalArray if is_array else DiagonalMatrix
    return cls(_diagonals(labels, offsets, shape), data, (int(shape[0]), int(shape[1])))


def _checked(cls: type[Sparse], triplets: Triplets, shape: Any) -> Sparse:
    rows, columns, values = triplets
    if not len(rows) == len(columns) == len(values):
        raise ValueError("all index and data arrays must have the same length")
    height, width = (np.max(rows) + 1, np.max(columns) + 1) if shape is None else shape
    if np.any((rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)):
        raise ValueError("an index exceeds the matrix's dimensions")
    return cls(triplets, (int(height), int(width)))


def as_sparse(a: Any, cls: type[Sparse] = SparseMatrix) -> Sparse:
    a = adopted(a)
    if isinstance(a, Sparse):
        return a
    dense = np.atleast_2d(numbers(a))
    require_option("a sparse matrix with ndim", dense.ndim, 2)
    rows, columns = np.divmod(np.arange(dense.size), dense.shape[1])
    return cls((rows, columns, dense.flatten()), dense.shape, ABSENT)


def _require_floats(dtype: Any, values: Any = 0.0) -> None:
    """A matrix of other numbers has no derivative, and is left to SciPy."""
    name = np.asarray(values).dtype.name if dtype is None else np.dtype(dtype).name
    require_option("a sparse matrix with dtype", name, "float64")


def _constructor(format: str, cls: type[Sparse]) -> Callable[..., Sparse]:
    def construct(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Sparse:
        arg1, shares = adopted(arg1), False
        if isinstance(arg1, Sparse):
            _require_floats(dtype)
            arg1 = arg1 if dtype is None else arg1.astype(dtype, copy=False)
            made, shares = cls(arg1.triplets(), arg1.shape, arg1.zeros), format == arg1._format
            made.widened(arg1.is_wide)
            made.repeats, made.is_outer = arg1.repeats, arg1.is_outer
        elif not isinstance(arg1, tuple):
            _require_floats(dtype, arg1)
            require_option("a sparse array with ndim", np.ndim(arg1) if cls.is_array else 2, 2)
            made = as_sparse(floats(arg1), cls)
        elif isinstance(arg1[0], (int, np.integer)):
            _require_floats(dtype)
            made = _checked(cls, (np.zeros(0, int), np.zeros(0, int), np.zeros(0)), arg1)
        else:
            _require_floats(dtype, arg1[0])
            if format == "dia":
                return _over(
                    np.array(arg1[0], float, copy=known(copy) or None), arg1[1], shape, cls.is_array
                )
            made = _checked(cls, *_from_parts(format, arg1, shape))
            made.widened(_has_wide(arg1[1] if len(arg1) == 2 else arg1[1:]))
            made.repeats = len(arg1) == 2
            made._format = "coo" if made.repeats else format
            shares = format == made._format
        if copy or not shares or format not in ("csr", "csc", "coo"):
            return made.converted(format)
        if format == "coo" and isinstance(arg1, tuple):
            rows, columns = [_kept(indices, made.is_wide) for indices in arg1[1]]
            made._triplets = rows, columns, made.triplets()[2]
        made._format = format
        return made

    return construct


def _from_parts(format: str, parts: Any, shape: Any) -> tuple[Triplets, Any]:
    if len(parts) == 2:
        return (_indices(parts[1][0]), _indices(parts[1][1]), floats(parts[0])), shape
    found = (len(parts[2]) - 1, np.max(_indices(parts[1]), initial=-1) + 1)
    shape = (found if format == "csr" else found[::-1]) if shape is None else shape
    return _compressed(floats(parts[0]), parts[1], parts[2], format == "csr"), shape


def _adopter(format: str, cls: type[Sparse]) -> Callable[[Any], Sparse]:
    def adopt(real: Any) -> Sparse:
        if format in ("csr", "csc"):
            triplets = _compressed(real.data, real.indices, real.indptr, format == "csr")
            is_wide = _has_wide((real.indices, real.indptr))
        elif format == "dia":
            is_wide = False
            triplets = _diagonals(real.data, real.offsets, real._shape)
        else:
            coo = (
                real if format == "coo" else Fields(python_call(type(real.whole).tocoo, real.whole))
            )
            rows, columns = coo.coords
            triplets = _indices(rows), _indices(columns), numbers(coo.data)
            is_wide = _has_wide((rows, columns))
        require_option("a sparse array with ndim", len(real._shape), 2)
        made = cls(triplets, real._shape, DIAGONAL if format == "dia" else STORED)
        made.repeats, made.is_outer, made._format = format == "coo", True, format
        return made.widened(is_wide)

    return adopt


for _kind, _cls in _KINDS.items():
    for _format in ("csr", "csc", "coo", "dia", "lil", "dok", "bsr"):
        _real = getattr(sparse, f"{_format}_{_kind}")
        adopts(Sparse, _real)(_adopter(_format, _cls))
        if _format != "bsr":
            replaces(_real)(_constructor(_format, _cls))

_SHAPES = {getattr(sparse, f"csr_{kind}").shape.fget for kind in _KINDS}
compiled_first(*_SHAPES)
replaces(*_SHAPES)(lambda self: self._shape)


def _diags_for(cls: type[Sparse]) -> Callable[..., Sparse]:
    def diags(
        diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = ...
    ) -> Sparse:
        _require_floats(None if dtype is ... else dtype)
        if np.ndim(offsets) == 0:
            is_nested = np.ndim(diagonals) > 1
            diagonals, offsets = diagonals if is_nested else (diagonals,), (offsets,)
        require_equal(len(diagonals), len(offsets), "there are {} diagonals, and {} offsets")
        size = np.size(diagonals[0]) + abs(offsets[0])
        height, width = (size, size) if shape is None else shape
        parts = []
        for diagonal, k in zip(diagonals, offsets, strict=True):
            values, count = (
                np.atleast_1d(numbers(diagonal)),
                min(height + k, width - k, height, width),
            )
            if count < 0 or (len(values) < count and len(values) != 1):
                raise ValueError(
                    "a diagonal's length or offset does not agree with the array's size"
                )
            is_kept = dtype is None or (dtype is ... and values.dtype.kind == "f")
            steps, values = np.arange(count), values if is_kept else floats(values)
            parts.append((steps - min(k, 0), steps + max(k, 0), values[steps % len(values)]))
        return cls(joined(parts), (int(height), int(width)), DIAGONAL).converted(format or "dia")

    return diags


def _eye_for(cls: type[Sparse]) -> Callable[..., Sparse]:
    diags = _diags_for(cls)

    def eye(m: int, n: Any = None, k: int = 0, dtype: Any = float, format: Any = None) -> Sparse:
        return diags(1.0, k, (m, m if n is None else n), format, dtype)

    return eye


replaces(sparse.diags)(_diags_for(SparseMatrix))
replaces(sparse.diags_array)(_diags_for(SparseArray))
replaces(sparse.eye)(_eye_for(SparseMatrix))
replaces(sparse.eye_array)(_eye_for(SparseArray))


@replaces(sparse.identity)
def identity(n: int, dtype: Any = "d", format: Any = None) -> Any:
    return sparse.eye(n, n, 0, dtype, format)


@replaces(sparse.spdiags)
def spdiags(data: Array, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Sparse:
    shape = (np.shape(data)[-1],) * 2 if m is None else m if n is None else (m, n)
    return _over(data, diags, shape, False).asformat(format)


@replaces(sparse.issparse)
def issparse(x: Any) -> bool:
    return isinstance(x, (Sparse, sparse.sparray, sparse.spmatrix))


def _triangle_for(side: int) -> Callable[..., Sparse]:
    def triangle(A: Any, k: int = 0, format: Any = None) -> Sparse:
        matrix = as_sparse(A)
        rows, columns, values = matrix.triplets()
        kept = side * (columns - rows - k) >= 0
        made = matrix.like(
            (rows[kept], columns[kept], values[kept]), None, matrix.converted_zeros()
        )
        return made.in_format("coo").asformat(format)

    return triangle


replaces(sparse.triu)(_triangle_for(1))
replaces(sparse.tril)(_triangle_for(-1))


def _class_for(blocks: Any) -> type[Sparse]:
    return SparseArray if any(block.is_array for block in blocks) else SparseMatrix


def _zeros_of(blocks: Any) -> int:
    zeros = blocks[0].converted_zeros()
    for block in blocks:
        zeros = zeros if block.converted_zeros() == zeros else UNSURE
    return zeros  # type: ignore[no-any-return]


@replaces(sparse.kron)
def kron(A: Any, B: Any, format: Any = None) -> Sparse:
    a, b = as_sparse(A), as_sparse(B)
    (rows, columns, values), (i, j, factors) = a.triplets(), b.triplets()
    rows, columns = rows[:, None] * b.shape[0] + i, columns[:, None] * b.shape[1] + j
    triplets = rows.ravel(), columns.ravel(), products(a, values[:, None], b, factors).ravel()
    shape = a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]
    is_in_blocks = (
        format in (None, "bsr")
        and 2 * np.count_nonzero(detached(factors)) >= b.shape[0] * b.shape[1]
    )
    zeros = UNSURE if is_in_blocks else _zeros_of((a, b))
    made = _class_for((a, b))(triplets, shape, zeros)
    made.repeats = a.repeats or b.repeats
    if is_in_blocks and (made.repeats or len(factors) < b.shape[0] * b.shape[1]):
        is_sure = np.isfinite(triplets[2] if made.repeats else values).all()
        limit(is_sure, "SciPy's dense blocks may spread this infinity or NaN", 'pass format="csr"')
    return made.converted(format) if format else made.in_format("bsr" if is_in_blocks else "coo")


def _unit(like: Sparse, dtype: Any) -> Sparse:
    steps = np.arange(like.shape[0])
    return like.like((steps, steps, np.ones(len(steps), dtype)), None, ABSENT)


@replaces(sparse.kronsum)
def kronsum(A: Any, B: Any, format: Any = None) -> Any:
    a, b = as_sparse(A), as_sparse(B)
    total = kron(_unit(b, a.dtype), a, "coo") + kron(b, _unit(a, b.dtype), "coo")
    return total.asformat(format)


def _assembled(placed: list[tuple[int, int, Sparse]], format: Any, dtype: Any, cls: Any) -> Sparse:
    """From blocks, each with its row and column among the blocks."""
    _require_floats(dtype)
    heights, widths = np.zeros(len(placed) + 1, int), np.zeros(len(placed) + 1, int)
    for i, j, block in placed:
        heights[i + 1], widths[j + 1] = block.shape
    parts, tops, lefts = [], np.cumsum(heights), np.cumsum(widths)
    for i, j, block in placed:
        if block.shape != (heights[i + 1], widths[j + 1]):
            raise ValueError("the blocks have incompatible dimensions")
        rows, columns, values = block.triplets()
        parts.append(
            (rows + tops[i], columns + lefts[j], values if dtype is None else floats(values))
        )
    cls = cls or _class_for([block for _, _, block in placed])
    shape, zeros = (int(tops[-1]), int(lefts[-1])), _zeros_of([block for _, _, block in placed])
    made = cls(joined(parts), shape, zeros).widened(any(block.is_wide for _, _, block in placed))
    made.repeats = any(block.repeats for _, _, block in placed)
    return made.converted(format or "coo")  # type: ignore[no-any-return]


def _stacked(blocks: Any, format: Any, dtype: Any, cls: Any) -> Sparse:
    for own in ("csr", "csc"):
        if format is None and all(_has(a, own) for row in blocks for a in row):
            format = own
    return _assembled(_placed(blocks), format, dtype, cls)


def _has(block: Any, format: str) -> bool:
    block = adopted(block)
    return isinstance(block, Sparse) and block._format == format


def _placed(blocks: Any) -> list[tuple[int, int, Sparse]]:
    rows = enumerate(blocks)
    return [(i, j, as_sparse(a)) for i, row in rows for j, a in enumerate(row) if a is not None]


@replaces(sparse.bmat)
def bmat(blocks: Any, format: Any = None, dtype: Any = None) -> Sparse:
    return _stacked(blocks, format, dtype, None)


@replaces(sparse.block_array)
def block_array(blocks: Any, *, format: Any = None, dtype: Any = None) -> Sparse:
    return _stacked(blocks, format, dtype, SparseArray)


@replaces(sparse.hstack)
def hstack(blocks: Any, format: Any = None, dtype: Any = None) -> Sparse:
    return bmat([blocks], format, dtype)


@replaces(sparse.vstack)
def vstack(blocks: Any, format: Any = None, dtype: Any = None) -> Sparse:
    return bmat([[block] for block in blocks], format, dtype)


@replaces(sparse.block_diag)
def block_diag(mats: Any, format: Any = None, dtype: Any = None) -> Sparse:
    return _assembled([(k, k, _whole(a)) for k, a in enumerate(mats)], format, dtype, None)


def _whole(a: Any) -> Sparse:
    block = as_sparse(a)
    return block.like(block.triplets(), None, STORED) if isinstance(a, np.ndarray) else block
