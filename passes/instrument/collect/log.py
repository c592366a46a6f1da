"""The recorder that keeps values: each name's last, or with `history` all of them.

The log has a row of `entries` for each value: its column, which stands for a name and a type; where
its elements start in `floats` or `integers`; and its shape. A row whose column is ABSENT is void.
Without history, row k, column k and the k-th number belong to the k-th name.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.build import vectors
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Module, Symbol, Value, const
from adsil.ir.types import F64, I64, TAPE, Type
from adsil.passes.instrument.collect.plain import PlainFloats
from adsil.passes.instrument.collect.sites import Assignment
from adsil.passes.instrument.table import Row, Table

ABSENT = -1
COLUMN, START, SHAPE = range(3)  # the parts of a row


class Column(NamedTuple):
    name: str
    type: Type


class _Tapes(NamedTuple):
    entries: Value
    floats: Value
    integers: Value
    places: Value  # for each name: its latest entry; or where its array starts, and the room there
    slopes: Value  # for each float: its derivative, and whether this pullback has given it


_PLACE, _ROOM = range(2)
_SLOPE, _GIVEN = range(2)


class ValueLog:
    """The recorder for `collect`. It has a table for each of `_Tapes`."""

    def __init__(
        self,
        module: Module,
        root: Function,
        types: Mapping[str, Sequence[Type]],
        history: bool,
        derivatives: bool,
    ) -> None:
        self._module, self._root = module, root
        self._history, self._derivatives = history, derivatives
        self._rows = {name: row for row, name in enumerate(types)}
        # As with `total = 0` before a sum, an integer counts as a float if the name has both.
        columns = [
            [Column(name, type) for type in held if type is not I64 or F64 not in held]
            for name, held in types.items()
        ]
        self.columns = [each[0] for each in columns] + [c for each in columns for c in each[1:]]
        self._is_plain = [[c.type for c in each] == [F64] and not history for each in columns]
        self._plain = PlainFloats()
        self._numbers = {column: number for number, column in enumerate(self.columns)}
        self._has_array = {name for name, type in self.columns if type.is_array}
        rank = max((type.rank for _, type in self.columns), default=0)
        self._entries = Table(module, I64, SHAPE + rank)
        self._floats, self._integers = Table(module, F64), Table(module, I64)
        self._places, self._slopes = Table(module, I64, 2), Table(module, F64, 2)
        self._appender = cache(self._make_appender)
        self._observer = cache(self._make_observer)

    def start(self, builder: Builder) -> list[Value]:
        tapes = _Tapes(*(builder.op(ops.alloc_tape) for _ in _Tapes._fields))
        count = len(self._rows)
        self._places.extend(builder, tapes.places, count, 0)
        if not self._history:
            self._entries.extend(builder, tapes.entries, count, ABSENT)
            self._floats.extend(builder, tapes.floats, count, 0.0)
            self._integers.extend(builder, tapes.integers, count, 0)

            def point(index: list[Value]) -> None:
                self._entries.row(builder, tapes.entries, index[0])[START] = index[0]

            builder.for_each([count], point)
        return [*tapes, *self._plain.start(builder, count * any(self._is_plain))]

    def record(self, builder: Builder, state: Sequence[Value], site: Assignment) -> None:
        tapes, name, value = _Tapes(*state[:-2]), site.name, site.value
        if is_widened := Column(name, value.type) not in self._numbers:
            value = builder.op(ops.to_float, value)
        row, column = self._rows[name], self._numbers[Column(name, value.type)]
        start: Value = const(row)
        if self._is_plain[row]:
            self._plain.record(builder, state[-2:], row, value)
        elif self._history or value.type.is_array:
            appender = self._appender(value.type, site.replaces and self._history)
            (start,) = builder.call(appender, [*tapes, row, column, value])
        else:
            entry = self._entries.row(builder, tapes.entries, row)
            entry[COLUMN] = column
            if name in self._has_array:
                entry[START] = row
            self._store(builder, tapes, start, value)
        if self._derivatives and value.type.is_differentiable:
            observer = Symbol(self._observer(value.type, is_widened).name)
            builder.emit(ops.on_adjoint, value, tapes.slopes, start, observer=observer)

    def _holding(self, tapes: _Tapes, type: Type) -> tuple[Table, Value]:
        """Where the elements of a value of this type go."""
        if type.holds_floats:
            return self._floats, tapes.floats
        return self._integers, tapes.integers

    def _store(self, builder: Builder, tapes: _Tapes, index: Value, number: Value) -> None:
        table, tape = self._holding(tapes, number.type)
        table.at(builder, tape, index)[0] = number

    def _helper(self, role: str, types: Sequence[Type]) -> Builder:
        builder = wrapper(self._module, self._root, role, [Value(type) for type in types])
        builder.function.attrs["noinline"] = True  # there may be thousands of calls
        return builder

    def _make_appender(self, type: Type, replaces: bool) -> Function:
        """(tapes, the name's number, the column, a value) -> where the value now starts."""
        builder = self._helper("record", [TAPE] * len(_Tapes._fields) + [I64, I64, type])
        *state, name, column, value = builder.function.params
        tapes, shape = _Tapes(*state), builder.shape(value)
        size = vectors.product(builder, shape)
        table, tape = self._holding(tapes, type)
        place = self._places.row(builder, tapes.places, name)
        if self._history:
            if replaces:
                self._entries.at(builder, tapes.entries, place[_PLACE])[COLUMN] = ABSENT
            entry = self._entries.extend(builder, tapes.entries, 1, 0)
            place[_PLACE] = entry.position
            start = table.extend(builder, tape, size, None).position
        else:
            entry = self._entries.row(builder, tapes.entries, name)
            start = _make_room(place, table, tape, size)
        for offset, word in enumerate([column, start, *shape]):
            entry[offset] = word
        _each_element(builder, value, start, partial(self._store, builder, tapes))
        return finish(builder, [start])

    def _make_observer(self, type: Type, is_widened: bool) -> Function:
        """Values that share a place are met last first, so the first derivative to come stays."""
        builder = self._helper("observe", [type, TAPE, I64])
        derivative, slopes, start = builder.function.params

        def keep(index: Value, number: Value) -> None:
            row = self._slopes.row(builder, slopes, index)
            with builder.when(builder.cmp("eq", row[_GIVEN], 0.0)):
                row[_SLOPE] = math.nan if is_widened else builder.op(ops.settle, number)
                row[_GIVEN] = 1.0

        _each_element(builder, derivative, start, keep)
        return finish(builder, [])

    def finish(self, builder: Builder, state: Sequence[Value]) -> list[Value]:
        """`entries`, `floats` and `integers`; then, for derivatives, the tape of slopes."""
        tapes = _Tapes(*state[:-2])

        def enter(row: Value, number: Value) -> None:
            self._entries.row(builder, tapes.entries, row)[COLUMN] = row
            self._store(builder, tapes, row, number)

        self._plain.for_each(builder, state[-2:], enter)
        entries = self._entries.matrix(builder, tapes.entries)
        floats = self._floats.cells(builder, tapes.floats)
        results = [entries, floats, self._integers.cells(builder, tapes.integers)]
        if self._derivatives:
            self._slopes.extend(builder, tapes.slopes, builder.op(ops.len_, floats), None)
            results.append(tapes.slopes)
        return results

    def observe(
        self, builder: Builder, slopes: Value, target: Value, pull_back: Callable[[], object]
    ) -> None:
        """Fill `target` with the derivative of each of `floats` in one run of the pullback."""

        def forget(index: list[Value]) -> None:
            row = self._slopes.row(builder, slopes, *index)
            row[_SLOPE] = row[_GIVEN] = 0.0

        def copy(index: list[Value]) -> None:
            builder.write(target, *index, self._slopes.row(builder, slopes, *index)[_SLOPE])

        builder.for_each(builder.shape(target), forget)
        pull_back()
        builder.for_each(builder.shape(target), copy)


def _make_room(place: Row, table: Table, tape: Value, size: Value) -> Value:
    """Where a name's array goes: in its old place, if that is big enough and in this table."""
    builder, sign = place.builder, 1 if table.type.is_float else -1
    room = builder.index_op(ops.mul, place[_ROOM], sign)
    with builder.when(builder.cmp("lt", room, size)):
        room = builder.op(ops.max_, builder.index_op(ops.mul, room, 2), size)
        place[_PLACE] = table.extend(builder, tape, room, table.type.scalar.python(0)).position
        place[_ROOM] = builder.index_op(ops.mul, room, sign)
    return place[_PLACE]


def _each_element(
    builder: Builder, value: Value, start: Value, act: Callable[[Value, Value], None]
) -> None:
    """`act` takes `start` plus each element's position in C order, and the element."""
    shape = builder.shape(value)

    def visit(index: list[Value]) -> None:
        position: Value = const(0)
        for size, along in zip(shape, index, strict=True):
            position = builder.index_op(ops.add, builder.index_op(ops.mul, position, size), along)
        flags = {"unchecked": True} if index else {}
        element = builder.op(ops.get, value, *index, **flags) if value.type.is_array else value
        act(builder.index_op(ops.add, start, position), element)

    builder.for_each(shape, visit)
