"""`@` and `dot`. Products of float matrices are `matmul`; the rest are sums that fuse."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from adsil.frontend.arrays import build, reductions, ufuncs
from adsil.frontend.arrays.array import Array
from adsil.frontend.arrays.build import Operand
from adsil.frontend.arrays.conversion import as_array
from adsil.frontend.arrays.fusion.emitter import Emitter
from adsil.frontend.arrays.fusion.kernels import Access, Index
from adsil.frontend.arrays.integers import literals
from adsil.frontend.arrays.reshaping import regrouped
from adsil.frontend.arrays.sizes import Shape, sizes_of, spell
from adsil.frontend.core import dtypes
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.values import PyValue
from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import ZEROS, Value
from adsil.ir.types import F64

MAX_INLINE_TERMS = 27  # a matrix product with no more multiplications than this is written out


def _inner_size(ctx: Context, a: Array, b: Array) -> Value:
    sizes = sizes_of(ctx)
    left, right = a.shape[-1], b.shape[max(b.rank - 2, 0)]
    message = f"shapes {spell(a.shape)} and {spell(b.shape)} not aligned: {{}} != {{}}"
    sizes.check(sizes.equal(left, right), ValueError, message, *a.shape, *b.shape, left, right)
    return right if literals([right]) else sizes.simplest(left)


def _resized(array: Array, axis: int, size: Value) -> Array:
    """The same array, with another value for a size that has been checked equal to it."""
    shape = list(array.shape)
    shape[axis] = size
    return array.replace(shape=tuple(shape))


def _padded(ctx: Context, array: Array, place: int, count: int = 1) -> Array:
    axes = list(range(array.rank))
    return build.rearranged(ctx, array, [*axes[:place], *[None] * count, *axes[place:]])


def _sum_of_products(ctx: Context, a: Array, b: Array, axis: int) -> Operand:
    (terms,) = ufuncs.compute(ctx, np.multiply, [a, b])
    assert isinstance(terms, Array)
    return reductions.reduce(ctx, np.add, terms, [axis % terms.rank], ZEROS[terms.element])


def _is_transposed(matrix: Array) -> bool:
    source = matrix.value.definition
    if matrix.rank != 2 or source is None or source.op is not ops.view:
        return False
    return ops.view_parts(source.operands).steps[0][-1] is ONE


def _product(ctx: Context, a: Array, b: Array) -> Operand:
    """`a @ b`, for operands of rank 1 or more."""
    inner = _inner_size(ctx, a, b)
    a, b = _resized(a, -1, inner), _resized(b, max(b.rank - 2, 0), inner)
    # A matrix and a vector: go through the matrix in the order that it lies in memory.
    if b.rank == 1 and _is_transposed(a):
        a, b = b, build.rearranged(ctx, a, [1, 0])
    elif a.rank == 1 and _is_transposed(b):
        a, b = build.rearranged(ctx, b, [1, 0]), a
    if b.rank == 1:
        return _sum_of_products(ctx, a, b, -1)
    if a.rank == 1:
        return _sum_of_products(ctx, _padded(ctx, a, 1), b, -2)
    counts = literals(map(sizes_of(ctx).simplest, (*a.shape[-2:], b.shape[-1])))
    is_tiny = counts is not None and math.prod(counts) <= MAX_INLINE_TERMS
    type = dtypes.promote(a.element, b.element)
    if is_tiny or not type.is_float:
        return _sum_of_products(ctx, _padded(ctx, a, a.rank), _padded(ctx, b, b.rank - 2), -2)
    product = _matrix_product(ctx, build.converted(ctx, a, F64), build.converted(ctx, b, F64))
    return build.converted(ctx, product, type)


def _matrix_product(ctx: Context, a: Array, b: Array) -> Array:
    if a.rank > 2 and b.rank == 2:  # the stack's rows are those of one tall matrix
        rows = sizes_of(ctx).product(a.shape[:-1])
        dense = a if a.dense else build.copied(ctx, a, follows=False)
        tall = _matrix_product(ctx, regrouped(ctx, dense, (rows, a.shape[-1])), b)
        return regrouped(ctx, tall, (*a.shape[:-1], b.shape[-1]))
    if b.rank > 2 and a.rank == 2 and sizes_of(ctx).simplest(b.shape[-1]) is ONE:  # and its columns
        vectors = build.rearranged(ctx, b, range(b.rank - 1))
        product = _matrix_product(ctx, vectors, build.transposed(ctx, a))
        return _padded(ctx, product, product.rank)
    batch: Shape = sizes_of(ctx).broadcast([a.shape[:-2], b.shape[:-2]])
    a, b = (build.stretched(ctx, side, (*batch, *side.shape[-2:])) for side in (a, b))
    product = build.allocate(ctx, (*batch, a.shape[-2], b.shape[-1]), F64, zeroed=True)
    if not batch:
        ctx.builder.emit(ops.matmul, product.value, a.value, b.value)
        return product

    def body(e: Emitter, arrays: Sequence[Value], shape: Sequence[Value]) -> None:
        *outer, rows, inner, columns = shape
        rank = len(outer) + 2
        steps = [*build.unit(rank - 2, rank), *build.unit(rank - 1, rank)]

        def multiply(index: Index) -> None:
            shapes = zip(arrays, [(rows, columns), (rows, inner), (inner, columns)], strict=True)
            origin = [*index, ZERO, ZERO]
            views = [e.op(ops.view, e.whole(v), *origin, *size, *steps) for v, size in shapes]
            e.builder.emit(ops.matmul, *views)

        e.builder.for_each(outer, multiply)

    uses = [(product.value, Access.SCATTERED), (a.value, Access.WHOLE), (b.value, Access.WHOLE)]
    build.sweep(ctx, (*a.shape, b.shape[-1]), uses, body)
    return product


@intrinsic(np.matmul)
def matmul(ctx: Context, x1: PyValue, x2: PyValue, out: PyValue = None) -> PyValue:
    a, b = as_array(ctx, x1), as_array(ctx, x2)
    if not a.rank or not b.rank:
        throw(ctx, ValueError, "matmul: an operand does not have enough dimensions")
    return ufuncs.deliver(ctx, _product(ctx, a, b), out)


@intrinsic(np.dot, np.ndarray.dot)
def _dot(ctx: Context, a: PyValue, b: PyValue, out: PyValue = None) -> PyValue:
    left, right = as_array(ctx, a), as_array(ctx, b)
    if not left.rank or not right.rank:
        return ufuncs.call(ctx, np.multiply, [left, right], out)
    if left.rank == 1 or right.rank <= 2:
        return ufuncs.deliver(ctx, _product(ctx, left, right), out)
    # Each row of the left meets every matrix of the right.
    inner = _inner_size(ctx, left, right)
    rows = _padded(ctx, _resized(left, -1, inner), left.rank - 1, right.rank - 2)
    rows = _padded(ctx, rows, rows.rank)
    return ufuncs.deliver(ctx, _sum_of_products(ctx, rows, _resized(right, -2, inner), -2), out)
