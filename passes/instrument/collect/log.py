"""The recorder that keeps values: each name's last, or with `history` all of them.

The log has a row of `entries` for each value: its column, which stands for a name and a type; where
its elements start in `floats` or `integers`; and its shape. A row whose column is ABSENT is void.
Without history, row k, column k and the k-th number belong to the k-th name.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from adsil.ir import ops
from adsil.ir.build.arrays import from_tape
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Module, Symbol, Value, const
from adsil.ir.types import F64, I1, I64, TAPE, Type
from adsil.passes.instrument.collect.plain import PlainFloats
from adsil.passes.instrument.collect.sites import Site

ABSENT = -1
COLUMN, START, SHAPE = range(3)  # the parts of a row


class Column(NamedTuple):
    name: str
    type: Type


class _Tapes(NamedTuple):
    entries: Value
    floats: Value
    integers: Value
    places: Value  # two words a name: its latest row; or where its array starts, and the room there
    slopes: Value  # two words a float: its derivative, and whether this pullback has given it


class Log:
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
        self._width = SHAPE + max((type.rank for _, type in self.columns), default=0)
        self._fields = {name: module.new_field() for name in (*_Tapes._fields, "given")}
        self._appender = cache(self._make_appender)
        self._observer = cache(self._make_observer)

    def _get(self, builder: Builder, tapes: _Tapes, part: str, index: Operand) -> Value:
        type = F64 if part == "floats" else I64
        return builder.op(ops.get, getattr(tapes, part), index, field=self._fields[part], type=type)

    def _set(self, builder: Builder, tapes: _Tapes, part: str, index: Operand, to: Operand) -> None:
        builder.emit(ops.set_, getattr(tapes, part), index, to, field=self._fields[part])

    def _extend(
        self, builder: Builder, tapes: _Tapes, part: str, count: Operand, content: Operand
    ) -> Value:
        start = builder.op(ops.grow, getattr(tapes, part), count)
        add = partial(builder.index_op, ops.add, start)
        builder.for_each([count], lambda i: self._set(builder, tapes, part, add(*i), content))
        return start

    def start(self, builder: Builder) -> list[Value]:
        tapes = _Tapes(*(builder.op(ops.alloc_tape) for _ in _Tapes._fields))
        count = len(self._rows)
        self._extend(builder, tapes, "places", 2 * count, 0)
        if not self._history:
            self._extend(builder, tapes, "entries", count * self._width, ABSENT)
            self._extend(builder, tapes, "floats", count, 0.0)
            self._extend(builder, tapes, "integers", count, 0)

            def point(index: list[Value]) -> None:
                self._set(builder, tapes, "entries", self._part(builder, index[0], START), index[0])

            builder.for_each([count], point)
        return [*tapes, *self._plain.start(builder, count * any(self._is_plain))]

    def _part(self, builder: Builder, row: Operand, part: int) -> Value:
        return builder.index_op(ops.add, builder.index_op(ops.mul, row, self._width), part)

    def record(self, builder: Builder, state: Sequence[Value], site: Site) -> None:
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
            self._set(builder, tapes, "entries", row * self._width + COLUMN, column)
            if name in self._has_array:
                self._set(builder, tapes, "entries", row * self._width + START, row)
            self._store(builder, tapes, start, value)
        if self._derivatives and value.type.is_differentiable:
            observer = Symbol(self._observer(value.type, is_widened).name)
            builder.emit(ops.on_adjoint, value, tapes.slopes, start, observer=observer)

    def _store(self, builder: Builder, tapes: _Tapes, index: Value, number: Value) -> None:
        if number.type is I1:
            number = builder.op(ops.select, number, 1, 0)
        self._set(builder, tapes, "floats" if number.type.is_float else "integers", index, number)

    def _helper(self, role: str, types: Sequence[Type]) -> Builder:
        builder = wrapper(self._module, self._root, role, [Value(type) for type in types])
        builder.function.attrs["noinline"] = True  # there may be thousands of calls
        return builder

    def _make_appender(self, type: Type, replaces: bool) -> Function:
        """(tapes, the name's number, the column, a value) -> where the value now starts."""
        builder = self._helper("record", [TAPE] * len(_Tapes._fields) + [I64, I64, type])
        *state, name, column, value = builder.function.params
        tapes, shape = _Tapes(*state), builder.shape(value)
        size = size_of(builder, value)
        part = "floats" if type.is_differentiable else "integers"
        place = builder.index_op(ops.mul, name, 2)
        if self._history:
            if replaces:
                self._set(
                    builder, tapes, "entries", self._get(builder, tapes, "places", place), ABSENT
                )
            row = self._extend(builder, tapes, "entries", self._width, 0)
            self._set(builder, tapes, "places", place, row)
            start = builder.op(ops.grow, getattr(tapes, part), size)
        else:
            row = self._part(builder, name, 0)
            start = self._room(builder, tapes, part, place, size)
        for offset, word in enumerate([column, start, *shape]):
            self._set(builder, tapes, "entries", builder.index_op(ops.add, row, offset), word)
        _each_element(builder, value, start, partial(self._store, builder, tapes))
        return finish(builder, [start])

    def _room(self, builder: Builder, tapes: _Tapes, part: str, place: Value, size: Value) -> Value:
        """Where a name's array goes: in its old place, if that is big enough and of its kind."""
        sign = 1 if part == "floats" else -1
        extent = builder.index_op(ops.add, place, 1)
        room = builder.index_op(ops.mul, self._get(builder, tapes, "places", extent), sign)
        with builder.when(builder.cmp("lt", room, size)):
            room = builder.op(ops.max_, builder.index_op(ops.mul, room, 2), size)
            start = self._extend(builder, tapes, part, room, 0.0 if part == "floats" else 0)
            self._set(builder, tapes, "places", place, start)
            self._set(builder, tapes, "places", extent, builder.index_op(ops.mul, room, sign))
        return self._get(builder, tapes, "places", place)

    def _slope_attrs(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"field": self._fields["slopes"]}, {"field": self._fields["given"], "offset": 1}

    def _make_observer(self, type: Type, is_widened: bool) -> Function:
        """Values that share a place are met last first, so the first derivative to come stays."""
        builder = self._helper("observe", [type, TAPE, I64])
        derivative, slopes, start = builder.function.params
        slope, given = self._slope_attrs()

        def keep(index: Value, number: Value) -> None:
            index = builder.index_op(ops.mul, index, 2)
            with builder.when(
                builder.op(ops.not_, builder.op(ops.get, slopes, index, type=I1, **given))
            ):
                kept = math.nan if is_widened else builder.op(ops.settle, number)
                builder.emit(ops.set_, slopes, index, kept, **slope)
                builder.emit(ops.set_, slopes, index, True, **given)

        _each_element(builder, derivative, start, keep)
        return finish(builder, [])

    def finish(self, builder: Builder, state: Sequence[Value]) -> list[Value]:
        """`entries`, `floats` and `integers`; then, for derivatives, the tape of slopes."""
        tapes = _Tapes(*state[:-2])

        def enter(row: Value, number: Value) -> None:
            self._set(builder, tapes, "entries", self._part(builder, row, COLUMN), row)
            self._set(builder, tapes, "floats", row, number)

        self._plain.for_each(builder, state[-2:], enter)
        entries, floats, integers = (
            self._as_array(builder, tapes, part) for part in ("entries", "floats", "integers")
        )
        rows = builder.op(ops.floor_div, builder.op(ops.len_, entries), self._width, unchecked=True)
        results = [builder.op(ops.reshape, entries, rows, self._width), floats, integers]
        if self._derivatives:
            count = builder.index_op(ops.mul, builder.op(ops.len_, floats), 2)
            builder.emit(ops.grow, tapes.slopes, count)
            results.append(tapes.slopes)
        return results

    def _as_array(self, builder: Builder, tapes: _Tapes, part: str) -> Value:
        type = F64 if part == "floats" else I64
        return from_tape(builder, getattr(tapes, part), self._fields[part], type)

    def observe(
        self, builder: Builder, slopes: Value, target: Value, pull_back: Callable[[], object]
    ) -> None:
        """Fill `target` with the derivative of each of `floats` in one run of the pullback."""
        slope, given = self._slope_attrs()

        def forget(index: list[Value]) -> None:
            where = builder.index_op(ops.mul, index[0], 2)
            builder.emit(ops.set_, slopes, where, 0.0, **slope)
            builder.emit(ops.set_, slopes, where, False, **given)

        def copy(index: list[Value]) -> None:
            where = builder.index_op(ops.mul, index[0], 2)
            number = builder.op(ops.get, slopes, where, type=F64, **slope)
            builder.write(target, *index, number)

        builder.for_each(builder.shape(target), forget)
        pull_back()
        builder.for_each(builder.shape(target), copy)


def size_of(builder: Builder, value: Value) -> Value:
    size: Value = const(1)
    for extent in builder.shape(value):
        size = builder.index_op(ops.mul, size, extent)
    return size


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
