"""Serialises lists and objects, so that a segment takes and gives only flat vectors.

An *image* has a vector of integers, and one for each slot of floats and each kind of array, which
keeps their activity apart. A reference is its target's number in a *table* of its kind, so what
was shared stays shared. A segment loads an image into new objects. It gives back an image of what
it may have changed, which its caller loads into the objects of its own tables.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence

from adsil.ir import ops
from adsil.ir.build import arrays
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.build.vectors import Growing
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import ZEROS, Block, Edge, Function, Module, Value, const
from adsil.ir.types import I1, I64, TAPE, Type
from adsil.passes.autodiff.checkpoint.heap import Heap, Kind, Slot

_INTEGERS = "integers"
_SCRAMBLE = -0x61C8864680B583EB  # 2 ** 64 / the golden ratio


def streams(heap: Heap) -> dict[Hashable, Type]:
    """The type of the elements of each vector of an image."""
    found: dict[Hashable, Type] = {_INTEGERS: I64} if heap.roots else {}
    for kind in heap.kinds:
        found |= {kind: kind.type.scalar} if kind.type.is_array else {}
        found |= {slot: slot.type for slot in (*kind.fixed, *kind.parts) if slot.type.is_float}
    return found


class Table:
    """The objects of one kind, by number."""

    def __init__(self, module: Module, builder: Builder, type: Type) -> None:
        self._builder, self._type = builder, type
        self._tape, self._field = builder.op(ops.alloc_tape), module.new_field()

    def size(self) -> Value:
        return self._builder.op(ops.tape_size, self._tape)

    def get(self, number: Value) -> Value:
        return self._builder.op(ops.get, self._tape, number, type=self._type, field=self._field)

    def append(self, value: Value) -> None:
        end = self._builder.op(ops.grow, self._tape, 1)
        self._builder.emit(ops.set_, self._tape, end, value, field=self._field)

    def each(self, visit: Callable[[Value], object], start: Value = ZERO) -> Value:
        """Gives where it stopped. What is appended meanwhile is left for the next time."""
        builder, stop = self._builder, self.size()
        builder.for_each(
            [builder.index_op(ops.sub, stop, start)],
            lambda index: visit(self.get(builder.index_op(ops.add, start, *index))),
        )
        return stop


Tables = Mapping[Kind, Table]


class _Walk(ABC):
    """The order of an image. With `tables`, it has only the changes to their objects."""

    def __init__(self, module: Module, builder: Builder, heap: Heap, tables: Tables | None) -> None:
        self.builder, self.heap, self._is_whole = builder, heap, tables is None
        self.tables = tables or {kind: Table(module, builder, kind.type) for kind in heap.kinds}
        self._old = {kind: ZERO if tables is None else tables[kind].size() for kind in heap.kinds}

    @abstractmethod
    def slot(self, tape: Value, start: Value, slot: Slot) -> None: ...

    @abstractmethod
    def elements(self, kind: Kind, array: Value) -> None: ...

    def finish(self) -> None:
        """Visit all that the roots lead to."""
        builder = self.builder
        kinds = [kind for kind in self.heap.kinds if self._slots([*kind.fixed, *kind.parts])]
        again, done = builder.function.add_block("walk", [I64] * len(kinds)), Block("walked")
        builder.br(again, [ZERO] * len(kinds))
        builder.block = again
        stops = [self._visit(kind, start) for kind, start in zip(kinds, again.params, strict=True)]
        is_open: Value = const(False)
        for kind, stop in zip(kinds, stops, strict=True):
            is_open = builder.op(
                ops.or_, is_open, builder.cmp("lt", stop, self.tables[kind].size())
            )
        builder.cond_br(is_open, Edge(again, stops), Edge(done))
        builder.function.blocks.append(done)
        builder.block = done
        for kind in self.heap.kinds:
            if kind.type.is_array:
                self.all_elements(kind, ZERO if kind.is_written else self._old[kind])

    def all_elements(self, kind: Kind, start: Value) -> None:
        self.tables[kind].each(lambda array: self.elements(kind, array), start)

    def _slots(self, slots: Sequence[Slot]) -> list[Slot]:
        return [slot for slot in slots if self._is_whole or slot.is_written]

    def _visit(self, kind: Kind, start: Value) -> Value:
        builder = self.builder

        def item(tape: Value, index: Value) -> None:
            start = builder.index_op(ops.add, builder.index_op(ops.mul, index, kind.width), ONE)
            for slot in self._slots(kind.parts):
                self.slot(tape, start, slot)

        def visit(tape: Value) -> None:
            size, last = builder.op(ops.tape_size, tape), kind.fixed[-1].offset if kind.fixed else 0
            with builder.when(builder.cmp("gt", size, last)):  # else it is unset
                for slot in self._slots(kind.fixed):
                    self.slot(tape, ZERO, slot)
                if self._slots(kind.parts):  # all its room, as the length may be in a register
                    room = builder.index_op(ops.sub, size, ONE)
                    count = builder.op(ops.floor_div, room, kind.width, unchecked=True)
                    builder.for_each([count], lambda index: item(tape, *index))

        return self.tables[kind].each(visit, start)


class Saving(_Walk):
    """Makes the `image` of the `roots`."""

    def __init__(
        self,
        module: Module,
        builder: Builder,
        heap: Heap,
        roots: Sequence[tuple[Value, Kind]],
        tables: Tables | None = None,
    ) -> None:
        super().__init__(module, builder, heap, tables)
        self._module = module
        self._streams = {key: Growing(module, builder, type) for key, type in streams(heap).items()}
        self._trees = {kind: builder.op(ops.alloc_tape) for kind in heap.kinds}
        self._searches = {
            kind: _add_search(module, builder.function, 1 + 2 * kind.type.rank)
            for kind in heap.kinds
        }
        for kind, table in (tables or {}).items():
            table.each(lambda value, kind=kind: self._number(kind, value, True))  # type: ignore[misc]
        for value, kind in roots:
            self._refer(kind, value)
        self.finish()
        self._put(_INTEGERS, ZERO)  # an empty image means that there is none
        self.image = [stream.finish(builder) for stream in self._streams.values()]

    def slot(self, tape: Value, start: Value, slot: Slot) -> None:
        value = self.builder.op(ops.get, tape, start, type=slot.type, **_address(slot))
        if slot.held:
            self._refer(slot.held, value)
        else:
            self._put(slot if slot.type.is_float else _INTEGERS, value)

    def elements(self, kind: Kind, array: Value) -> None:
        builder = self.builder
        builder.for_each(builder.shape(array), lambda i: self._put(kind, builder.read(array, *i)))

    def is_faithful(self) -> Value:
        """Whether the copies will behave as these objects do.

        Arrays that are written must not overlap, so each element is marked once, and put back.
        """
        builder, kinds = self.builder, self.heap.kinds
        answer = builder.new_array(I1, [])
        builder.write(answer, True)

        def require(condition: Value) -> None:
            builder.write(answer, builder.op(ops.and_, builder.read(answer), condition))

        def mark(array: Value) -> None:
            def element(index: list[Value]) -> None:
                require(builder.op(ops.not_, builder.convert(builder.read(array, *index), I1)))
                builder.write(array, *index, builder.convert(const(True), array.type.scalar))

            builder.for_each(builder.shape(array), element)

        def require_slots(tape: Value, last: int) -> None:
            size = builder.op(ops.tape_size, tape)
            require(builder.op(ops.or_, builder.cmp("eq", size, 0), builder.cmp("gt", size, last)))

        for kind in kinds:
            if kind.is_reshaped:
                self.tables[kind].each(lambda array: require(builder.op(ops.is_dense, array)))
            if kind.fixed and (last := kind.fixed[-1].offset):
                self.tables[kind].each(lambda tape, last=last: require_slots(tape, last))  # type: ignore[misc]
        written = [kind for kind in kinds if kind.is_written]
        for action in (lambda array: arrays.fill(builder, array, ZEROS[array.type.scalar]), mark):
            for kind in written:
                self.tables[kind].each(action)
        restoring = Loading(self._module, builder, self.heap, self.image, self.tables)
        for kind in written:
            restoring.all_elements(kind, ZERO)
        return builder.read(answer)

    def _put(self, stream: Hashable, number: Value) -> None:
        self._streams[stream].append(self.builder, number)

    def _number(self, kind: Kind, value: Value, is_new: bool = False) -> Value:
        builder = self.builder
        steps = [builder.op(ops.address, value, axis=axis) for axis in range(value.type.rank)]
        key = [builder.op(ops.address, value), *steps, *builder.shape(value)]
        return builder.call(self._searches[kind], [self._trees[kind], is_new, *key])[0]

    def _refer(self, kind: Kind, value: Value) -> None:
        builder, table = self.builder, self.tables[kind]
        self._put(_INTEGERS, number := self._number(kind, value))
        with builder.when(builder.cmp("eq", number, table.size())):
            table.append(value)
            is_tape = value.type is TAPE
            for size in [builder.op(ops.tape_size, value)] if is_tape else builder.shape(value):
                self._put(_INTEGERS, size)


class Loading(_Walk):
    """Makes or updates the objects that an image describes."""

    def __init__(
        self,
        module: Module,
        builder: Builder,
        heap: Heap,
        image: Sequence[Value],
        tables: Tables | None = None,
    ) -> None:
        super().__init__(module, builder, heap, tables)
        self._streams = {
            key: (vector, builder.new_array(I64, []))
            for key, vector in zip(streams(heap), image, strict=True)
        }

    def roots(self, kinds: Sequence[Kind]) -> list[Value]:
        roots = [self._referent(kind) for kind in kinds]
        self.finish()
        return roots

    def slot(self, tape: Value, start: Value, slot: Slot) -> None:
        if slot.held:
            value = self._referent(slot.held)
        else:
            value = self._take(slot if slot.type.is_float else _INTEGERS)
            value = self.builder.convert(value, slot.type)
        self.builder.emit(ops.set_, tape, start, value, **_address(slot))

    def elements(self, kind: Kind, array: Value) -> None:
        builder = self.builder
        builder.for_each(builder.shape(array), lambda i: builder.write(array, *i, self._take(kind)))

    def new_array(self, kind: Kind, number: Value, shape: Sequence[Value]) -> Value:
        return self.builder.new_array(kind.type.element, shape, uninit=True)

    def _take(self, stream: Hashable) -> Value:
        builder, (vector, cursor) = self.builder, self._streams[stream]
        position = builder.read(cursor)
        builder.write(cursor, builder.index_op(ops.add, position, ONE))
        return builder.read(vector, position)

    def _referent(self, kind: Kind) -> Value:
        builder, table, number = self.builder, self.tables[kind], self._take(_INTEGERS)
        with builder.when(builder.cmp("eq", number, table.size())):
            if kind.type is TAPE:
                builder.emit(ops.grow, made := builder.op(ops.alloc_tape), self._take(_INTEGERS))
            else:
                shape = [self._take(_INTEGERS) for _ in range(kind.type.rank)]
                made = self.new_array(kind, number, shape)
            table.append(made)
        return table.get(number)


def _address(slot: Slot) -> dict[str, int]:
    return {"field": slot.field, "offset": slot.offset} if slot.offset else {"field": slot.field}


def _add_search(module: Module, owner: Function, words: int) -> Function:
    """(tree, is new, key) -> how many keys came before it. A digital search tree, on a tape.

    Slot 0 leads to the first node. A node has two links, and then its key.
    """
    params = [Value(TAPE, "tree"), Value(I1, "new"), *(Value(I64, "key") for _ in range(words))]
    builder = wrapper(module, owner, "number", params)
    function, field = builder.function, module.new_field()
    function.attrs["noinline"] = True
    tree, is_new, *key = function.params

    def get(slot: Value, offset: int = 0) -> Value:
        return builder.op(
            ops.get, tree, builder.index_op(ops.add, slot, offset), type=I64, field=field
        )

    def put(slot: Value, values: Sequence[Value]) -> None:
        for offset, value in enumerate(values):
            builder.emit(
                ops.set_, tree, builder.index_op(ops.add, slot, offset), value, field=field
            )

    with builder.when(builder.cmp("eq", builder.op(ops.tape_size, tree), 0)):
        put(builder.op(ops.grow, tree, 1), [ZERO])
    search, found = function.add_block("search", [I64, I64]), function.add_block("found", [I64])
    compare, insert = function.add_block("compare"), function.add_block("insert")
    builder.br(search, [ZERO, builder.op(ops.wrapping_mul, key[0], _SCRAMBLE)])
    builder.block, (link, bits) = search, search.params
    node = get(link)
    builder.cond_br(builder.cmp("eq", node, 0), Edge(insert), Edge(compare))
    builder.block = insert
    put(made := builder.op(ops.grow, tree, 2 + words), [ZERO, ZERO, *key])
    put(link, [made])
    builder.br(found, [made])
    builder.block = compare
    is_same = builder.op(ops.not_, is_new)
    for offset, word in enumerate(key, 2):
        is_same = builder.op(ops.and_, is_same, builder.cmp("eq", get(node, offset), word))
    side = builder.convert(builder.cmp("lt", bits, 0), I64)
    below = [builder.index_op(ops.add, node, side), builder.op(ops.shift_left, bits, 1)]
    builder.cond_br(is_same, Edge(found, [node]), Edge(search, below))
    builder.block = found
    return finish(builder, [builder.op(ops.floor_div, found.params[0], 2 + words, unchecked=True)])
