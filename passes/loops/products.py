"""Idiom recognition: the matrix-vector products that a loop makes, one for each row, as `matmul`.

The loop is cut into tiles. Each first multiplies its rows by the other matrix, and its iterations
then read their sums from that product. Only sums whose order is free qualify.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.affine import Affine
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.module import Const, Instruction, Value
from adsil.ir.types import F64
from adsil.passes.debuginfo.updating import code
from adsil.passes.loops.analysis.dependence import Effects
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Arm, Body, For, If, copy_into, defined_in
from adsil.passes.loops.utils.tiles import in_tiles

ROWS = 64  # of a tile
FEWEST = 8  # rows, columns or terms, where that is a literal


class _Factor(NamedTuple):
    """A read of a matrix, along `axis` in the sum, and at `line` of its other axis."""

    matrix: Value
    axis: int
    line: Value


class _Product(NamedTuple):
    """`columns` is the loop in the body of the outer one, and `terms` the loop that sums."""

    rows: _Factor
    other: _Factor
    columns: For
    terms: For
    update: Instruction  # the `add` or the `accumulate`


class MatrixProducts(LoopPass):
    """Compute the dot products of a nest as a matrix product."""

    name = "products"

    def transform(self, nest: Nest) -> None:
        nest.each_loop(partial(_rewrite, nest))


def _rewrite(nest: Nest, loop: For) -> Body:
    middles = [i for i in loop.body if isinstance(i, For) and not i.is_innermost]
    if not middles or _is_few(loop.count):
        return [loop]
    matcher = _Matcher(nest, loop)
    products = [product for middle in middles for product in matcher.products(middle)]
    if not products:
        return [loop]
    before = nest.drop_variables([loop])

    def multiply(builder: Builder, offset: Value, size: Value) -> None:
        for product in products:
            builder.loc = product.update.loc
            _read_from(nest, loop, product, _multiply(builder, product, offset, size), offset)

    return before + in_tiles(nest, loop, ROWS, multiply)


def _is_few(count: Value) -> bool:
    return isinstance(count, Const) and (count.value or 0) < FEWEST


class _Matcher:
    def __init__(self, nest: Nest, loop: For) -> None:
        self._nest, self._loop = nest, loop
        self._varying, self._effects = defined_in(loop), Effects.of(nest, loop.body)

    def products(self, middle: For) -> list[_Product]:
        inner = [i for i in middle.body if isinstance(i, For) and i.is_innermost]
        found = (self._dot(middle, loop) or self._scaled_rows(middle, loop) for loop in inner)
        return [product for product in found if product]

    def _dot(self, columns: For, terms: For) -> _Product | None:
        """For each column, a sum of its own."""
        update = terms.arm.yields[0].definition if len(terms.carried) == 1 else None
        if update is None or update.op is not ops.add or "reorder" not in update.attrs:
            return None
        total = terms.carried[0]
        term = update.operands[update.operands[0] is total]
        if total not in update.operands or not _does_only(terms.body, update):
            return None
        return self._match(term, columns, terms, update)

    def _scaled_rows(self, terms: For, columns: For) -> _Product | None:
        """For each term, an update of every column of a vector."""
        update = code(columns.body)[-1] if code(columns.body) else None
        if update is None or update.op is not ops.accumulate or "ordered" in update.attrs:
            return None
        if terms.carried or columns.carried or not _does_only(columns.body, update):
            return None
        if not _does_only(terms.body, columns) or update.may_fail or "field" in update.attrs:
            return None
        if {columns.count, *update.operands[:-1]} & defined_in(terms) != {columns.index}:
            return None
        product = self._match(update.operands[-1], columns, terms, update)
        return product if product and product.other.line is columns.index else None

    def _match(self, term: Value, columns: For, terms: For, update: Instruction) -> _Product | None:
        made = term.definition
        if made is None or made.op is not ops.mul or term.type is not F64:
            return None
        if terms.count in self._varying or _is_few(terms.count) or _is_few(columns.count):
            return None
        a, b = (self._factor(value, terms) for value in made.operands)
        for rows, other in ((a, b), (b, a)):
            if rows and other and rows.line is self._loop.index and self._sweeps(columns, other):
                return _Product(rows, other, columns, terms, update)
        return None

    def _factor(self, value: Value, terms: For) -> _Factor | None:
        read = value.definition
        if read is None or read.op is not ops.get or read.operands[0].type.rank != 2:
            return None
        matrix, *index = read.operands
        if matrix in self._varying or self._effects.writes(self._nest.region(matrix)):
            return None
        if index.count(terms.index) != 1 or read.may_fail:
            return None
        axis = index.index(terms.index)
        line = index[1 - axis]
        is_late = line in defined_in(terms) and terms.is_innermost
        return None if is_late else _Factor(matrix, axis, line)

    def _sweeps(self, columns: For, factor: _Factor) -> bool:
        """Whether the nest uses all of the matrix's lines, or else a triangle of the product."""
        forms, loop = self._nest.forms, self._loop
        size, count = forms.size(factor.matrix, 1 - factor.axis), self._count(columns)
        if forms.of(factor.line).step(columns.index, self._varying - {loop.index}) != 1:
            return False
        slope = count.step(loop.index, self._varying)
        return count.minus(size).number is not None or (
            slope in (1, -1) and self._count(loop).minus(size).number is not None
        )

    def _count(self, loop: For) -> Affine:
        """A count of `max(n, 0)` is as good as one of `n`."""
        count = loop.count
        while (made := count.definition) and made.op is ops.max_ and made.operands[1] is ZERO:
            count = made.operands[0]
        return self._nest.forms.of(count)


def _does_only(body: Body, effect: Instruction) -> bool:
    return all(
        i is effect or ((i.op.is_pure or i.op is ops.get) and not i.may_fail) for i in code(body)
    )


def _multiply(builder: Builder, product: _Product, offset: Value, size: Value) -> Value:
    """The views stay within the matrices, since a check may yet stop the loop short of its end."""
    rows, other = product.rows, product.other
    row_shape, other_shape = builder.shape(rows.matrix), builder.shape(other.matrix)
    depth = builder.op(ops.min_, row_shape[rows.axis], other_shape[other.axis])
    depth = builder.op(ops.max_, builder.op(ops.min_, depth, product.terms.count), 0)
    first = builder.op(ops.min_, offset, row_shape[1 - rows.axis])
    height = builder.op(ops.min_, size, builder.index_op(ops.sub, row_shape[1 - rows.axis], first))
    width = other_shape[1 - other.axis]

    def step(axis: int) -> list[Value]:
        return [ZERO, ONE] if axis else [ONE, ZERO]

    origin = [first, ZERO] if rows.axis else [ZERO, first]
    left = rows.matrix, *origin, height, depth, *step(1 - rows.axis), *step(rows.axis)
    right = other.matrix, ZERO, ZERO, depth, width, *step(other.axis), *step(1 - other.axis)
    result = builder.new_array(F64, [height, width])
    builder.emit(ops.matmul, result, builder.op(ops.view, *left), builder.op(ops.view, *right))
    return result


def _read_from(nest: Nest, loop: For, product: _Product, result: Value, offset: Value) -> None:
    """With no terms the nest read nothing, so only then may its indices lie outside the result."""
    columns, terms, update = product.columns, product.terms, product.update
    reading: Body = []
    builder = nest.builder(reading, update.loc)
    total = builder.read(result, builder.index_op(ops.sub, loop.index, offset), product.other.line)
    if update.op is ops.accumulate:
        builder.write(*update.operands[:-1], total, op=ops.accumulate)
        columns.arm.body, holder, then, otherwise = reading, loop, Arm([columns]), Arm()
    else:
        start = terms.operands[1]
        total = builder.op(ops.add, start, total, reorder=True)
        holder, then, otherwise = columns, Arm(reading, [total]), Arm([], [start])
    test: Body = []
    branch = If(
        nest.builder(test, update.loc).cmp("gt", terms.count, 0), then, otherwise, update.loc
    )
    copies = [
        copy_into(*pair, update.loc) for pair in zip(terms.results, branch.results, strict=True)
    ]
    place = holder.body.index(terms)
    holder.body[place : place + 1] = [*test, branch, *copies]
