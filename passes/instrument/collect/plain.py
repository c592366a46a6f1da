"""The last values of the names that only ever hold a float, at one store each.

There may be thousands. Those that one block assigns are mostly neighbours, so one more store says
of a whole range of them that they have a value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Instruction, Value, const
from adsil.ir.types import F64, I64

_BASE = 2**31  # a range is written as its start times this, plus its length


class PlainFloats:
    """An array of last values, and the ranges of it that have been assigned."""

    def __init__(self) -> None:
        self._count = 0  # of ranges
        self._latest: tuple[Block, range, Instruction] | None = None

    def start(self, builder: Builder, names: int) -> list[Value]:
        self._ranges = builder.emit(ops.alloc_array, 0, type=I64)
        return [builder.op(ops.alloc_array, names, type=F64), self._ranges.result]

    def record(self, builder: Builder, state: Sequence[Value], row: int, number: Value) -> None:
        numbers, ranges = state
        builder.write(numbers, row, number)
        block, rows, mark = self._latest or (None, range(0), None)
        if mark is None or block is not builder.block or not rows.start <= row <= rows.stop:
            rows, mark = (
                range(row, row),
                builder.write(ranges, self._count, 0),
            )
            self._count += 1
            self._ranges.operands = [const(self._count)]
        rows = range(rows.start, max(rows.stop, row + 1))
        mark.operands[-1] = const(rows.start * _BASE + len(rows))
        self._latest = builder.block, rows, mark

    def for_each(
        self, builder: Builder, state: Sequence[Value], act: Callable[[Value, Value], None]
    ) -> None:
        """`act` takes the row and the value of each name that has one."""
        numbers, ranges = state

        def visit_range(index: list[Value]) -> None:
            word = builder.read(ranges, *index)
            start = builder.op(ops.floor_div, word, _BASE, unchecked=True)

            def visit(offset: list[Value]) -> None:
                row = builder.index_op(ops.add, start, *offset)
                act(row, builder.read(numbers, row))

            builder.for_each([builder.op(ops.floor_mod, word, _BASE, unchecked=True)], visit)

        builder.for_each([self._count], visit_range)
