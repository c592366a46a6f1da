"""Sparse matrices as triplets of row, column and value, whatever their format in SciPy.

A position may occur more than once, and then its values add up. An entry that is 0 is kept, since
its derivative need not be. Whether SciPy has it too shows only where it meets an infinity or NaN.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from adsil.frontend.arrays.primitives import (
    elementwise,
    known,
    peek,
    poke,
    refuse_complex,
    require_equal,
)
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import STANDS_FOR
from adsil.frontend.core.values import Refusal
from adsil.frontend.library.axes import floats, require_option
from adsil.frontend.library.numpy.searching import places_of
from adsil.frontend.library.primitives import (
    Array,
    Number,
    at_compile_time,
    detach,
    detached,
    is_literal,
    python_call,
)
from adsil.frontend.library.scipy.sparse.triplets import (
    ABSENT,
    DIAGONAL,
    STORED,
    UNSURE,
    UNSURE_ZERO,
    Triplets,
    after_scaling,
    grouped,
    joined,
    matches,
    numbers,
    product,
    selection,
)
from adsil.frontend.library.stand_ins import adopted, left_to_python

_TABLES = ("lil", "dok")
_FORMATS = ("csr", "csc", "coo", "dia", "bsr", *_TABLES)
_ROW_GIVES_NUMBER = np.ndim(sparse.coo_array(np.ones((1, 2))) @ np.ones(2)) == 0


class Dense:
    """The `np.matrix` that some operations of a sparse matrix give. It can only be converted."""

    def __init__(self, array: Array) -> None:
        self.A, self.A1, self.shape = array, array.ravel(), array.shape

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.A

    def __adsil_original__(self) -> Any:
        return python_call(np.matrix, self.A)


STANDS_FOR[Dense] = np.matrix


def _is_sparse(value: Any) -> bool:
    return isinstance(value, Sparse)


def _classes(format: str, is_array: bool) -> list[type]:
    kind = "array" if is_array else "matrix"
    return [getattr(sparse, f"{name}_{kind}") for name in _FORMATS if format in (name, "")]


@at_compile_time
def _is_of(format: str, is_array: bool, base: type) -> bool:
    answers = {issubclass(cls, base) for cls in _classes(format, is_array)}
    if len(answers) > 1:
        help = "test it with issparse(), or convert it first, as with tocsr()"
        raise Refusal("cannot tell which format SciPy gives this matrix", help)
    return answers.pop()


@at_compile_time
def _class_of(format: str, is_array: bool) -> type:
    return _classes(format, is_array)[0]


@at_compile_time
def _format_after(operation: str, format: str, *others: Any) -> str:
    """SciPy is asked. Another operand is a format, or the rank of a dense one."""
    if "" in (format, *others):
        return ""
    unit = np.eye(2)
    given = [
        _class_of(each, True)(unit) if isinstance(each, str) else (2.0, unit[0], unit)[each]
        for each in (format, *others)
    ]
    return getattr(given[0], operation)(*given[1:]).format  # type: ignore[no-any-return]


@left_to_python("nonzero count_nonzero max min")
class Sparse:
    __array_ufunc__ = None
    DERIVED = ("T",)
    MAY_STAND_FOR = (*_classes("", True), *_classes("", False))
    is_array = True
    is_wide = False  # SciPy's indices would be int64, as those given to a sparse array were
    is_outer = False  # it stands for a matrix from outside, which it cannot change
    repeats = False  # it is a `coo` whose values at one position SciPy has yet to add up
    ndim = 2

    def __init__(self, triplets: Triplets, shape: tuple[int, int], zeros: int = STORED) -> None:
        self._triplets, self.shape, self.zeros = triplets, shape, zeros
        self._format = ""  # SciPy's, if that is sure: a conversion to it gives the matrix itself
        self.is_wide = self.repeats = self.is_outer = False

    def __adsil_original__(self) -> Any:
        rows, columns, values = self.triplets()
        kept = (detached(values) != 0.0) | (self.zeros != ABSENT)
        make = sparse.csr_array if self.is_array else sparse.csr_matrix
        if self._format == "coo":  # which keeps a position that occurs twice
            make = sparse.coo_array if self.is_array else sparse.coo_matrix
        rows, columns = rows[kept], columns[kept]
        if self.is_array and not self.is_wide:
            is_small = max(self.shape) < 2**31
            limit(is_small, "this sparse array is too large", "make it from int64 indices")
            rows, columns = rows.astype(np.int32), columns.astype(np.int32)
        made = python_call(make, (values[kept], (rows, columns)), self.shape)
        if self._format in ("", "csr", "coo"):
            return made
        return python_call(_class_of(self._format, self.is_array), made)

    def __adsil_is__(self, base: type) -> bool:
        return _is_of(self._format, self.is_array, base)

    def __adsil_class__(self) -> type:
        cls = _class_of(self._format, self.is_array)
        self.__adsil_is__(cls)  # which refuses if the format is not sure
        return cls

    def widened(self, is_wide: bool) -> Sparse:
        """For one that has just been made."""
        self.is_wide = self.is_array and (self.is_wide or is_wide)
        return self

    @property
    def dtype(self) -> Any:
        return self._triplets[2].dtype

    def triplets(self) -> Triplets:
        rows, columns, values = self._triplets
        return rows.astype(int, copy=False), columns.astype(int, copy=False), values

    def in_format(self, format: str) -> Sparse:
        """For one that has just been made."""
        if format in _TABLES:
            return self.converted(format)
        self._format = format
        return self

    def _gives(self, made: Sparse, operation: str, *others: Any) -> Sparse:
        kinds = [other._format if _is_sparse(other) else np.ndim(other) for other in others]
        return made.in_format(_format_after(operation, self._format, *kinds))

    def like(self, triplets: Triplets, shape: Any = None, zeros: Any = None) -> Sparse:
        cls = SparseArray if self.is_array else SparseMatrix
        zeros = self.zeros if zeros is None else zeros
        made = cls(triplets, self.shape if shape is None else shape, zeros).widened(self.is_wide)
        made.repeats = self.repeats
        return made

    def _with(self, values: Array, zeros: Any = None) -> Sparse:
        return self.like((*self.triplets()[:2], values), None, zeros)

    def converted_zeros(self) -> int:
        return ABSENT if self.zeros == DIAGONAL else self.zeros

    def _dense(self, array: Array) -> Any:
        return array if self.is_array else Dense(array)

    def summed(self) -> Sparse:
        """With each position once, row by row."""
        rows, columns, values = self.triplets()
        order = grouped(columns, self.shape[1])[0]
        order = order[grouped(rows[order], self.shape[0])[0]]
        rows, columns = rows[order], columns[order]
        is_new = np.ones(len(rows), bool)
        is_new[1:] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
        totals = np.zeros(np.count_nonzero(is_new), values.dtype)
        np.add.at(totals, np.cumsum(is_new) - 1, values[order])
        made = self.like((rows[is_new], columns[is_new], totals))
        made.repeats = False
        return made

    def compressed(self) -> Sparse:
        """With the entries that SciPy's `tocsr` gives. That shows where they meet an infinity."""
        return self.summed() if self.repeats else self

    def copy(self) -> Sparse:
        return self.converted(self._format)

    def converted(self, format: str) -> Sparse:
        source = self.compressed() if format in ("csr", "csc", "dia") else self
        rows, columns, values = (self.summed() if format in _TABLES else source).triplets()
        if format in _TABLES:
            made: Any = (TableArray if self.is_array else TableMatrix)(self.shape, values.dtype)
            for k in range(len(values)):
                made.entries[int(rows[k] * self.shape[1] + columns[k])] = values[k]
        else:
            zeros = self.converted_zeros() if format not in ("", "dia") else self.zeros
            zeros = DIAGONAL if format == "dia" else zeros
            made = source.like((rows.copy(), columns.copy(), values.copy()), None, zeros)
            made.is_wide = made.is_wide and format != "dia"
        made._format = format
        return made  # type: ignore[no-any-return]

    def asformat(self, format: str | None, copy: bool = False) -> Sparse:
        is_itself = format is None or format == self._format
        if format == "coo" and self._format in ("csr", "csc") and not copy:
            return self.like(self.triplets()).in_format("coo")  # which shares the values
        return self if is_itself and not copy else self.converted(format or self._format)

    def tocsr(self, copy: bool = False) -> Sparse:
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Sparse:
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool = False) -> Sparse:
        return self.asformat("coo", copy)

    def todia(self, copy: bool = False) -> Sparse:
        return self.asformat("dia", copy)

    def tolil(self, copy: bool = False) -> Sparse:
        return self.asformat("lil", copy)

    def todok(self, copy: bool = False) -> Sparse:
        return self.asformat("dok", copy)

    def astype(self, dtype: Any, copy: bool = True) -> Sparse:
        require_option("a sparse matrix with dtype", np.dtype(dtype).kind, "f")
        if not copy and np.dtype(dtype) == self.dtype:
            return self
        source = self if np.dtype(dtype) == self.dtype else self.compressed()
        return source._with(source.triplets()[2].astype(dtype)).converted(self._format)

    def getnnz(self, axis: Any = None) -> Any:
        is_sure = self.zeros != UNSURE or np.all(detached(self.triplets()[2]))
        limit(is_sure, "cannot tell whether SciPy stores this matrix's zeros", UNSURE_ZERO[1])
        return python_call(python_call(getattr, self, "getnnz"), axis)

    getnnz.in_python = True  # type: ignore[attr-defined]

    def sum_duplicates(self) -> None:
        if self.repeats:
            self._triplets, self.repeats = self.summed().triplets(), False

    def eliminate_zeros(self) -> None:
        self.zeros = ABSENT

    def toarray(self) -> Array:
        rows, columns, values = self.triplets()
        dense = np.zeros(self.shape, values.dtype, "F" if self._format == "csc" else "C")
        np.add.at(dense, (rows, columns), values)
        return dense

    def todense(self) -> Any:
        return self._dense(self.toarray())

    def transpose(self, axes: None = None, copy: bool = False) -> Sparse:
        rows, columns, values = self.triplets()
        is_copied = copy or self._format in ("dia", "bsr")
        made = self.like((columns, rows, values.copy() if is_copied else values), self.shape[::-1])
        return self._gives(made, "transpose")

    @property
    def T(self) -> Sparse:
        return self.transpose()

    def diagonal(self, k: int = 0) -> Array:
        rows, columns, values = self.triplets()
        height, width = self.shape
        found, on = (
            np.zeros(max(min(height + min(k, 0), width - max(k, 0)), 0), values.dtype),
            columns - rows == k,
        )
        np.add.at(found, np.minimum(rows, columns)[on], values[on])
        return found

    def trace(self, offset: int = 0) -> Number:
        return np.sum(self.diagonal(offset))

    def sum(self, axis: int | None = None) -> Any:
        if axis is None:
            return np.sum(self.triplets()[2])
        require_option("axis", axis, 0, 1, -1, -2)
        across = known(axis) % 2
        ones = np.ones(self.shape[across], np.sum(np.zeros(0, self.dtype)).dtype)
        totals = (self if across else self.T)._times(ones)
        return totals if self.is_array else Dense(np.expand_dims(totals, across))

    def mean(self, axis: int | None = None) -> Any:
        count = self.shape[0] * self.shape[1] if axis is None else self.shape[known(axis)]
        return self._multiplied(1.0 / count).sum(axis)

    def _times(self, x: Array) -> Array:
        require_option("an operand with ndim", x.ndim, 1, 2)
        require_equal(self.shape[1], len(x), "dimension mismatch: {} columns, and {} rows")
        if (is_literal(self.zeros) and self.zeros < ABSENT) or np.isfinite(x).all():
            return self._summed_products(x, STORED)
        return self._summed_products(x, self.zeros)

    def _summed_products(self, x: Array, zeros: int) -> Array:
        rows, columns, values = self.triplets()
        y = np.zeros((self.shape[0], *x.shape[1:]), np.result_type(values, x))
        for k in range(len(values)):
            i, j, value = peek(rows, k), peek(columns, k), peek(values, k)
            if x.ndim == 1:
                poke(y, (i,), peek(y, i) + product(value, peek(x, j), zeros))
            else:
                for n in range(x.shape[1]):
                    poke(y, (i, n), peek(y, i, n) + product(value, peek(x, j, n), zeros))
        return y

    def __matmul__(self, other: Any) -> Any:
        other = adopted(other)
        if not _is_sparse(other):
            if (
                _ROW_GIVES_NUMBER
                and self.is_array
                and self._format == "coo"
                and np.ndim(other) == 1
            ):
                message = "SciPy gives a number, and no vector, for a coo_array of one row"
                limit(self.shape[0] != 1, message, "convert it with tocsr()")
            if np.iscomplexobj(other):
                return self._times(other.real) + 1j * self._times(other.imag)
            return self._times(np.asarray(other))
        require_equal(self.shape[1], other.shape[0], "dimension mismatch: {} columns, and {} rows")
        rows, inner, values = self.compressed().triplets()
        others, columns, factors = other.compressed().triplets()
        left, right = matches(inner, others, self.shape[1])
        triplets = rows[left], columns[right], products(self, values[left], other, factors[right])
        made = self.like(triplets, (self.shape[0], other.shape[1]), ABSENT).summed()
        return self._gives(made.widened(other.is_wide), "__matmul__", other)

    def __rmatmul__(self, other: Any) -> Any:
        other = adopted(other)
        return other @ self if _is_sparse(other) else (self.T @ np.asarray(other).T).T

    def dot(self, other: Any) -> Any:
        return self.multiply(other) if np.isscalar(other) else self @ other

    def multiply(self, other: Any) -> Sparse:
        other = adopted(other)
        return self._gives(self._multiplied(other), "multiply", other)

    def _multiplied(self, other: Any) -> Sparse:
        source = self if _is_sparse(other) or np.isscalar(other) else self.compressed()
        rows, columns, values = source.triplets()
        if _is_sparse(other):
            self._require_shape(other)
            both = self.like(joined([(rows, columns, values), other.triplets()])).summed()
            rows, columns, _ = both.triplets()  # as in SciPy, a missing entry times NaN is NaN
            values = self._at(rows, columns) * other._at(rows, columns)
            return both.like((rows, columns, values), None, ABSENT).widened(other.is_wide)
        if np.isscalar(other):
            refuse_complex(other)
            factors = np.asarray(other, np.result_type(values, other))
        else:
            factors = np.broadcast_to(numbers(other), self.shape)[rows, columns]
        zeros = self.zeros if factors.ndim == 0 else self.converted_zeros()
        values = elementwise(lambda value, factor: product(value, factor, zeros), values, factors)
        return source._with(values, after_scaling(zeros, factors))

    def _is_scaled_by(self, other: Any) -> bool:
        return self.is_array or (not _is_sparse(other) and np.ndim(other) == 0)

    def __mul__(self, other: Any) -> Any:
        other = adopted(other)
        return self.multiply(other) if self._is_scaled_by(other) else self @ other

    def __rmul__(self, other: Any) -> Any:
        other = adopted(other)
        return self.multiply(other) if self._is_scaled_by(other) else self.__rmatmul__(other)

    def __truediv__(self, other: Any) -> Sparse:
        if np.ndim(other):
            return self.multiply(1 / numbers(other))
        made = self._with(floats(self.triplets()[2]))._multiplied(1 / other)
        return self._gives(made, "__truediv__", other)

    def __imul__(self, other: Any) -> Any:
        if not np.isscalar(other):
            return NotImplemented
        self._scale(other)
        return self

    def __iadd__(self, other: Any) -> Any:
        return NotImplemented

    __isub__ = __iadd__

    def __itruediv__(self, other: Any) -> Any:
        return NotImplemented if _is_sparse(other) or np.ndim(other) else self.__imul__(1.0 / other)

    def _require_own(self) -> None:
        message = "this is a sparse matrix from outside, which compiled code cannot change"
        limit(not self.is_outer, message, "work on a copy() of it")

    def _scale(self, factor: Number) -> None:
        self._require_own()
        values = self._triplets[2]
        scaled = self._multiplied(factor)
        # In place, for a transpose or an array that shares them.
        np.copyto(values, scaled.triplets()[2])
        self.zeros = scaled.zeros

    def __neg__(self) -> Sparse:
        return self._gives(self._with(-self.triplets()[2]), "__neg__")

    def __abs__(self) -> Sparse:
        whole = self.summed()
        return self._gives(whole._with(np.abs(whole.triplets()[2])), "__abs__")

    def power(self, n: Number) -> Sparse:
        if not n > 0:
            raise NotImplementedError("a power that is not positive would make the matrix dense")
        whole = self.summed()
        return self._gives(whole._with(whole.triplets()[2] ** n), "power", n)

    def __pow__(self, n: Any) -> Sparse:
        if self.is_array:
            return self.power(n)
        require_option("a power of a sparse matrix", n, 1, 2, 3, 4)
        return self.copy() if known(n) == 1 else self @ self ** (known(n) - 1)

    def _require_shape(self, other: Sparse) -> None:
        if self.shape != other.shape:
            raise ValueError("inconsistent shapes")

    def _plus(self, other: Sparse) -> Sparse:
        self._require_shape(other)
        zeros = DIAGONAL if self.zeros == other.zeros == DIAGONAL else ABSENT
        total = self.like(joined([self.triplets(), other.triplets()]), None, zeros)
        return total.summed().widened(other.is_wide)

    def __add__(self, other: Any) -> Any:
        other = adopted(other)
        if _is_sparse(other):
            return self._gives(self._plus(other), "__add__", other)
        if not np.isscalar(other):
            return self._dense(self.toarray() + other)
        if other != 0:
            raise NotImplementedError("adding a nonzero scalar to a sparse array is not supported")
        return self.copy()

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        other = adopted(other)
        if not _is_sparse(other):
            return self + -other
        return self._gives(self._plus(other._with(-other.triplets()[2])), "__sub__", other)

    def __rsub__(self, other: Any) -> Any:
        return adopted(other) - self if _is_sparse(adopted(other)) else -self + other

    def _at(self, i: Array, j: Array) -> Array:
        """The entries at these vectors of positions."""
        rows, columns, values = self.summed().triplets()
        keys = np.append(rows * self.shape[1] + columns, self.shape[0] * self.shape[1])
        wanted = i * self.shape[1] + j
        places = places_of(wanted, keys)
        zero = np.zeros(1, values.dtype)
        return np.where(keys[places] == wanted, np.append(values, zero)[places], zero)

    def _positions(self, key: Any) -> tuple[Array, Array, bool]:
        """The rows and columns of a subscript, and whether each goes with every other."""
        first, second = key if isinstance(key, tuple) else (key, slice(None))
        i, j = selection(first, self.shape[0]), selection(second, self.shape[1])
        return i, j, isinstance(first, slice) or isinstance(second, slice)

    def __getitem__(self, key: Any) -> Any:
        i, j, is_block = self._positions(key)
        if i.ndim == j.ndim == 0:
            return self._at(i[None], j[None])[0]
        if not is_block and i.ndim == j.ndim == 1:
            found = self._at(*np.broadcast_arrays(i, j))
            return found if self.is_array else Dense(found[None])
        if self.is_array and 0 in (i.ndim, j.ndim):
            raise Refusal("cannot compile a sparse array with one axis", "index it with a list")
        if not is_block and 0 not in (i.ndim, j.ndim):
            require_equal(i.size, len(i), "the row indices must be one column: {} in {} rows")
            require_equal(j.size, j.shape[-1], "the column indices must be one row: {}, not {}")
        rows, columns, values = self.triplets()
        kept, new_rows = matches(rows, i.ravel(), self.shape[0])
        left, new_columns = matches(columns[kept], j.ravel(), self.shape[1])
        made = self.like((new_rows[left], new_columns, values[kept[left]]), (i.size, j.size))
        return made.in_format("" if self._format in _TABLES else self._format)

    def _assigned(self, key: Any, value: Any) -> Triplets:
        i, j, is_block = self._positions(key)
        i, j = np.broadcast_arrays(
            i.reshape(-1, 1) if is_block else i, j.ravel() if is_block else j
        )
        value = adopted(value)
        value = numbers(value.toarray() if _is_sparse(value) else value).astype(self.dtype)
        if is_block and value.size == i.size:
            return i.ravel(), j.ravel(), value.flatten()
        return i.ravel(), j.ravel(), np.broadcast_to(value, i.shape).flatten()

    def __setitem__(self, key: Any, value: Any) -> None:
        self._require_own()
        i, j, new = self._assigned(key, value)
        self.zeros = after_scaling(self.zeros, new)
        rows, columns, values = self.triplets()
        keys, places = np.unique((i * self.shape[1] + j)[::-1], return_index=True)
        stored, last = rows * self.shape[1] + columns, len(i) - 1 - places
        kept = ~np.isin(stored, keys)
        values[~kept] = new[last][places_of(stored[~kept], keys)]
        # As in SciPy, the values stay shared unless an entry is added or was there twice.
        if np.count_nonzero(~kept) != len(keys) or not np.all(np.isin(keys, stored)):
            old = rows[kept], columns[kept], values[kept]
            self._triplets = joined([old, (i[last], j[last], new[last])])

    def setdiag(self, values: Array, k: int = 0) -> None:
        values, count = floats(values), min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0))
        steps = np.arange(min(count, len(values)) if values.ndim else count)
        self[steps - min(k, 0), steps + max(k, 0)] = values[: len(steps)] if values.ndim else values


def products(a: Sparse, values: Array, b: Sparse, factors: Array) -> Array:
    """Of entries of two matrices, which SciPy converts first."""
    left, right = a.converted_zeros(), b.converted_zeros()

    def of_both(value: Number, factor: Number) -> Number:
        if np.isfinite(detach(value)):
            return product(value, factor, left)
        return product(factor, value, right)

    return elementwise(of_both, values, factors)


class Table(Sparse):
    """The formats that are filled in entry by entry, `lil` and `dok`."""

    zeros, _format = ABSENT, ""

    def __init__(self, shape: tuple[int, int], dtype: Any) -> None:
        self.shape, self._dtype = shape, dtype
        self.entries: dict[int, Number] = {}

    @property
    def dtype(self) -> Any:
        return self._dtype

    def triplets(self) -> Triplets:
        keys, values = np.empty(len(self.entries), int), np.empty(len(self.entries), self._dtype)
        for k, (key, value) in enumerate(self.entries.items()):
            keys[k], values[k] = key, value
        return keys // self.shape[1], keys % self.shape[1], values

    def _scale(self, factor: Number) -> None:
        self.entries = self._multiplied(factor).converted("lil").entries  # type: ignore[attr-defined]

    def _at(self, i: Array, j: Array) -> Array:
        found = np.empty(len(i), self._dtype)
        for k in range(len(i)):
            found[k] = self.entries.get(int(i[k] * self.shape[1] + j[k]), self._dtype.type(0))
        return found

    def __getitem__(self, key: Any) -> Any:
        i, j, is_block = self._positions(key)
        if is_block or 2 not in (i.ndim, j.ndim):
            return super().__getitem__(key)
        i, j = np.broadcast_arrays(i, j)  # an element's block, in time that its own size bounds
        rows, columns = np.divmod(np.arange(i.size), i.shape[1])
        return self.like((rows, columns, self._at(i.ravel(), j.ravel())), i.shape)

    def __setitem__(self, key: Any, value: Any) -> None:
        i, j, values = self._assigned(key, value)
        for k in range(len(values)):
            self.entries[int(i[k] * self.shape[1] + j[k])] = values[k]


class Diagonals(Sparse):
    """The format `dia`, whose values stay in the array that it was given."""

    def __init__(self, places: Triplets, data: Array, shape: tuple[int, int]) -> None:
        self._places, self._data, self.shape = (*places, places[1]), data, shape
        self.zeros, self._format = DIAGONAL, "dia"

    @property
    def dtype(self) -> Any:
        return self._data.dtype

    def triplets(self) -> Triplets:
        rows, columns, i, j = self._places
        return rows, columns, self._data[i, j]

    def _scale(self, factor: Number) -> None:
        self._data *= factor

    def __setitem__(self, key: Any, value: Any) -> None:
        changed = self.like(self.triplets())
        changed[key] = value
        rows, columns, values = changed.triplets()
        self._places, self._data = (rows, columns, 0 * rows, np.arange(len(rows))), values[None]


class DiagonalArray(Diagonals):
    pass


class DiagonalMatrix(Diagonals):
    is_array = False


class SparseArray(Sparse):
    pass


class SparseMatrix(Sparse):
    is_array = False


class TableArray(Table):
    pass


class TableMatrix(Table):
    is_array = False
