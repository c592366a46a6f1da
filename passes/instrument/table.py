"""A table on a tape: what instrumented code writes, and its caller reads back as an array."""

from __future__ import annotations

from dataclasses import dataclass

from adsil.ir import ops
from adsil.ir.build.arrays import from_tape
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.module import Instruction, Module, Value, const
from adsil.ir.types import Type


class Table:
    """The layout: rows of `width` cells of one scalar type, alone on a tape.

    A row is known by its *position*, which counts the cells before it.
    """

    def __init__(self, module: Module, type: Type, width: int = 1) -> None:
        self.type, self.width = type, width
        self.field = module.new_field()
        self._appends: list[Instruction] = []

    def widen(self, width: int) -> None:
        """Make rows at least this wide, also in the code that `append` has already emitted."""
        self.width = max(self.width, width)
        for append in self._appends:
            append.operands[1] = const(self.width)

    def append(self, builder: Builder, tape: Value) -> Row:
        """A new row of a table of floats, with -0.0 in every cell."""
        self._appends.append(builder.emit(ops.grow, tape, self.width, shadow=True))
        return self.at(builder, tape, self._appends[-1].result)

    def extend(self, builder: Builder, tape: Value, rows: Operand, fill: Operand | None) -> Row:
        """The first of several new rows, with `fill` in every cell. The width must be final."""
        cells = builder.index_op(ops.mul, rows, self.width)
        first = self.at(builder, tape, builder.op(ops.grow, tape, cells))
        if fill is not None:
            builder.for_each([cells], lambda index: first.__setitem__(index[0], fill))
        return first

    def at(self, builder: Builder, tape: Value, position: Operand) -> Row:
        return Row(
            self, builder, tape, position if isinstance(position, Value) else const(position)
        )

    def row(self, builder: Builder, tape: Value, number: Operand) -> Row:
        """The row with this number, counted from 0. The width must be final."""
        return self.at(builder, tape, builder.index_op(ops.mul, number, self.width))

    def cells(self, builder: Builder, tape: Value) -> Value:
        """All the cells as a new vector, which a position indexes."""
        return from_tape(builder, tape, self.field, self.type)

    def matrix(self, builder: Builder, tape: Value) -> Value:
        """All the rows as a new matrix. The width must be final."""
        cells = self.cells(builder, tape)
        rows = builder.op(ops.floor_div, builder.op(ops.len_, cells), self.width, unchecked=True)
        return builder.op(ops.reshape, cells, rows, self.width)


@dataclass(frozen=True)
class Row:
    """A row in code that is being built: indexing it emits a read or a write of one cell."""

    table: Table
    builder: Builder
    tape: Value
    position: Value

    def __getitem__(self, column: int | Value) -> Value:
        index, attrs = self._address(column)
        return self.builder.op(ops.get, self.tape, index, type=self.table.type, **attrs)

    def __setitem__(self, column: int | Value, number: Operand) -> None:
        """The number is converted to the table's type."""
        builder = self.builder
        value = builder.convert(
            number if isinstance(number, Value) else const(number), self.table.type
        )
        index, attrs = self._address(column)
        builder.emit(ops.set_, self.tape, index, value, **attrs)

    def _address(self, column: int | Value) -> tuple[Value, dict[str, int]]:
        attrs = {"field": self.table.field}
        if isinstance(column, Value):
            return self.builder.index_op(ops.add, self.position, column), attrs
        return self.position, attrs | ({"offset": column} if column else {})
