"""`c += a @ b` for any strides: register tiles when small, NumPy's BLAS when large."""

from __future__ import annotations

from adsil.backend.support.contexts import fail, poll, spend
from adsil.backend.support.language import (
    WORD,
    Words,
    exported,
    inline,
    primitive,
    stack,
    static,
)
from adsil.backend.support.pool import give, take
from adsil.backend.support.primitives import (
    LANES,
    bits_of,
    load_first,
    load_float,
    load_lanes,
    multiply_add,
    splat,
    store_first,
    store_float,
    store_lanes,
    sum_lanes,
)
from adsil.backend.support.records import FUEL, LEFT, NO_DERIVATIVE, RIGHT, Array, Block, Context

_ROWS = 8 if LANES == 8 else 4  # of a tile, which is three vectors wide; AVX-512 has more registers
_TILE, _WIDTH = 3 * _ROWS, 3 * LANES
_DEPTH = 128  # rows of `b` that stay in the first-level cache
_STREAMS = 8  # rows of `b` to read side by side when each is used just once
_FEW_DOTS = 32  # rows and columns of a product that is not worth a copy of either operand
_PANEL_BYTES = _DEPTH * _WIDTH * WORD
_BLAS_FROM = 80**3  # multiplications
_ROW_MAJOR, _AS_IT_IS, _TRANSPOSED = 101, 111, 112

_BLAS: Words = static("blas", WORD)


class _Matrix(Array):
    rows: int
    columns: int
    down: int  # the strides
    across: int


@primitive(
    "%p = inttoptr i64 %address to ptr",
    f"call void %p(i64 {_ROW_MAJOR}, i64 %a_form, i64 %b_form, i64 %m, i64 %n, i64 %k, double 1.0,"
    " i64 %a, i64 %lda, i64 %b, i64 %ldb, double %beta, i64 %c, i64 %ldc)",
    "ret void",
)
def _dgemm(
    address: int, a_form: int, b_form: int, m: int, n: int, k: int,
    a: int, lda: int, b: int, ldb: int, beta: float, c: int, ldc: int,
) -> None: ...  # fmt: skip


@exported
def set_blas(dgemm: int) -> None:
    """The address of a `cblas_dgemm` that takes 64-bit integers."""
    _BLAS[0] = dgemm


@inline
def _at(matrix: _Matrix, row: int, column: int) -> int:
    return matrix.data + (row * matrix.down + column * matrix.across) * WORD


@inline
def _transpose(source: _Matrix, target: int) -> _Matrix:
    result = _Matrix(target)
    result.data, result.rows, result.columns = source.data, source.columns, source.rows
    result.down, result.across = source.across, source.down
    return result


@inline
def _tile(
    c: int, c_down: int, a: int, a_down: int, a_across: int, b: int, b_down: int,
    depth: int, width: int, fresh: int, rows: int, vectors: int,
) -> None:  # fmt: skip
    """`rows` and `vectors` are constants, so the sums stay in registers. Strides are in bytes.

    Masks are slow, so the last of several vectors overlaps the one before it instead.
    """
    sums = [splat(0.0)] * _TILE
    right = [splat(0.0)] * 3
    last = (width - LANES) * WORD
    for k in range(depth):
        for v in range(vectors):
            source = b + k * b_down + (last if v and v == vectors - 1 else v * LANES * WORD)
            right[v] = load_first(source, width) if vectors == 1 else load_lanes(source)
        for r in range(rows):
            left = splat(load_float(a + r * a_down + k * a_across))
            for v in range(vectors):
                sums[r * vectors + v] = multiply_add(left, right[v], sums[r * vectors + v])
    if not fresh:
        for r in range(rows):
            for v in range(vectors):
                at = c + r * c_down + (last if v and v == vectors - 1 else v * LANES * WORD)
                sums[r * vectors + v] += load_first(at, width) if vectors == 1 else load_lanes(at)
    for r in range(rows):
        for v in range(vectors):
            at = c + r * c_down + (last if v and v == vectors - 1 else v * LANES * WORD)
            if vectors == 1 and width < LANES:
                store_first(at, width, sums[r])
            else:
                store_lanes(at, sums[r * vectors + v])


@inline
def _strip(
    c: _Matrix, column: int, a: _Matrix, start: int, b: int, b_down: int,
    depth: int, width: int, fresh: int, vectors: int,
) -> None:  # fmt: skip
    """All rows of a few columns of `c`."""
    c_down, down, across = c.down * WORD, a.down * WORD, a.across * WORD
    at, left, remaining = _at(c, 0, column), _at(a, 0, start), c.rows
    while remaining:
        if remaining >= _ROWS:
            _tile(at, c_down, left, down, across, b, b_down, depth, width, fresh, _ROWS, vectors)
            done = _ROWS
        elif remaining >= 2:
            _tile(at, c_down, left, down, across, b, b_down, depth, width, fresh, 2, vectors)
            done = 2
        else:
            _tile(at, c_down, left, down, across, b, b_down, depth, width, fresh, 1, vectors)
            done = 1
        at, left, remaining = at + done * c_down, left + done * down, remaining - done


def _by_tiles(c: _Matrix, a: _Matrix, b: _Matrix, overwrite: int) -> None:
    """For a `c` whose rows are dense. Where those of `b` are not, it is copied panel by panel."""
    panel = stack(_PANEL_BYTES)
    step = _STREAMS if c.rows <= 2 and c.columns > _DEPTH and b.across == 1 else _DEPTH
    for start in range(0, b.rows, step):
        depth, fresh, column = min(step, b.rows - start), overwrite and not start, 0
        while column < c.columns:
            width = c.columns - column
            if width > _WIDTH:  # leave more than one vector
                width = _WIDTH if width > _WIDTH + LANES else _WIDTH - LANES
            source, down = _at(b, start, column), b.down * WORD
            if b.across != 1 and width > 1:
                across = b.across * WORD
                for j in range(width):
                    for k in range(depth):
                        value = load_float(source + k * down + j * across)
                        store_float(panel + (k * _WIDTH + j) * WORD, value)
                source, down = panel, _WIDTH * WORD
            if width > 2 * LANES:
                _strip(c, column, a, start, source, down, depth, width, fresh, 3)
            elif width > LANES:
                _strip(c, column, a, start, source, down, depth, width, fresh, 2)
            else:
                _strip(c, column, a, start, source, down, depth, width, fresh, 1)
            column += width


def _fill(c: _Matrix, value: float) -> None:
    for row in range(c.rows):
        for column in range(c.columns):
            store_float(_at(c, row, column), value)


@inline
def _dots(
    c: _Matrix, a: _Matrix, b: _Matrix, row: int, column: int, rows: int, columns: int
) -> None:
    """`rows` and `columns` are constants."""
    sums = [splat(0.0)] * 12
    right = [splat(0.0)] * 3
    left_rows, right_rows = _at(a, row, 0), _at(b, 0, column)
    down, across, length = a.down * WORD, b.across * WORD, a.columns
    whole = length - length % LANES
    for k in range(0, whole, LANES):
        for j in range(columns):
            right[j] = load_lanes(right_rows + j * across + k * WORD)
        for r in range(rows):
            left = load_lanes(left_rows + r * down + k * WORD)
            for j in range(columns):
                sums[r * columns + j] = multiply_add(left, right[j], sums[r * columns + j])
    for j in range(columns):
        right[j] = load_first(right_rows + j * across + whole * WORD, length - whole)
    for r in range(rows):
        left = load_first(left_rows + r * down + whole * WORD, length - whole)
        for j in range(columns):
            total = sum_lanes(multiply_add(left, right[j], sums[r * columns + j]))
            at = _at(c, row + r, column + j)
            store_float(at, load_float(at) + total)


@inline
def _dots_down(c: _Matrix, a: _Matrix, b: _Matrix, column: int, columns: int) -> None:
    whole = c.rows - c.rows % 4
    for row in range(0, whole, 4):
        _dots(c, a, b, row, column, 4, columns)
    if c.rows & 2:
        _dots(c, a, b, whole, column, 2, columns)
    if c.rows & 1:
        _dots(c, a, b, c.rows - 1, column, 1, columns)


def _by_dots(c: _Matrix, a: _Matrix, b: _Matrix) -> None:
    """For dense rows of `a` and dense columns of `b`."""
    whole = c.columns - c.columns % 3
    for column in range(0, whole, 3):
        _dots_down(c, a, b, column, 3)
    for column in range(whole, c.columns):
        _dots_down(c, a, b, column, 1)


@inline
def _form(matrix: _Matrix) -> int:
    """How BLAS can read a matrix, or zero."""
    if matrix.across == 1 and matrix.down >= matrix.columns:
        return _AS_IT_IS
    return _TRANSPOSED if matrix.down == 1 and matrix.across >= matrix.rows else 0


@inline
def _has_dense_rows(c: _Matrix) -> int:
    return (c.across == 1 or c.columns == 1) and (c.down >= c.columns or c.rows == 1)


@inline
def _tile_cost(c: _Matrix, b: _Matrix) -> int:
    """For each row of `b`: the vector products, and the elements copied."""
    return c.rows * ((c.columns + LANES - 1) // LANES) + (0 if b.across == 1 else 2 * c.columns)


def _plain(c: _Matrix, a: _Matrix, b: _Matrix, overwrite: int) -> int:
    """False if the layout of `c` suits no kernel."""
    c_t = _transpose(c, stack(_Matrix.BYTES))
    a_t, b_t = _transpose(a, stack(_Matrix.BYTES)), _transpose(b, stack(_Matrix.BYTES))
    is_thin = min(c.rows, c.columns) <= 2 and a.columns > 2
    is_deep = max(c.rows, c.columns) <= _FEW_DOTS and a.columns >= _DEPTH
    if a.across == 1 and b.down == 1 and (is_thin or is_deep):
        if overwrite:
            _fill(c, 0.0)
        if c.rows < c.columns:
            _by_dots(c_t, b_t, a_t)
        else:
            _by_dots(c, a, b)
        return True
    fits = _has_dense_rows(c)
    if _has_dense_rows(c_t) and (not fits or _tile_cost(c_t, a_t) < _tile_cost(c, b)):
        c, a, b = c_t, b_t, a_t
    elif not fits:
        return False
    m, n, k = c.rows, c.columns, a.columns
    large = m * n * k >= _BLAS_FROM and min(m, n) > 2 * LANES
    if k == 1:  # these strides are never used, but BLAS checks them
        a.across, b.down = 1, n if b.across == 1 else 1
    if large and _BLAS[0] and _form(a) and _form(b):
        lda, ldb = max(a.down, a.across), max(b.down, b.across)
        blas, beta = _BLAS[0], 0.0 if overwrite else 1.0
        _dgemm(blas, _form(a), _form(b), m, n, k, a.data, lda, b.data, ldb, beta, c.data, c.down)
    else:
        _by_tiles(c, a, b, overwrite)
    return True


def _exact_dot(a: _Matrix, row: int, b: _Matrix, column: int, derivatives: int) -> float:
    total = -0.0
    for k in range(a.columns):
        left, right = load_float(_at(a, row, k)), load_float(_at(b, k, column))
        if derivatives & LEFT and bits_of(left) == NO_DERIVATIVE:
            continue
        if not (derivatives & RIGHT and bits_of(right) == NO_DERIVATIVE):
            total += left * right + 0.0
    return total


@exported
def matmul(context: Context, site: int, operands: int, derivatives: int, overwrite: int) -> int:
    """`operands` holds c, a and b. True on failure."""
    c, a = _Matrix(operands), _Matrix(operands + _Matrix.BYTES)
    b = _Matrix(operands + 2 * _Matrix.BYTES)
    count = c.rows * c.columns
    spend(context, count * a.columns // LANES)
    if count * a.columns >= FUEL * LANES and poll(context):  # a chain of these may have no loop
        return True
    if not count or (a.columns and not derivatives and _plain(c, a, b, overwrite)):
        return False
    if overwrite:
        _fill(c, -0.0 if derivatives else 0.0)
    if not a.columns:
        return False
    scratch = take(context, count * WORD)
    if not scratch:
        fail(context, site, count, 0)
        return True
    sums = _Matrix(stack(_Matrix.BYTES))
    sums.data, sums.rows, sums.columns = scratch + Block.BYTES, c.rows, c.columns
    sums.down, sums.across = c.columns, 1
    _plain(sums, a, b, True)
    for row in range(c.rows):
        for column in range(c.columns):
            total = load_float(_at(sums, row, column))
            # Only a zero or a NaN can be the work of an absent derivative.
            if derivatives and (total == 0.0 or total != total):
                total = _exact_dot(a, row, b, column, derivatives)
            store_float(_at(c, row, column), load_float(_at(c, row, column)) + total)
    give(context, scratch)
    return False
