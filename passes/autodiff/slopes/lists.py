"""Takes to a remedy the lists that its function reads, but that were made outside it.

Such a list is a tape, which no callback takes. So the slots that the function reads travel as two
vectors, of floats and of integers, from which the subject makes the tape again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import Aliasing, returned
from adsil.ir.build import arrays
from adsil.ir.build.builder import Builder
from adsil.ir.module import Const, Function, Instruction, Module, Value, const
from adsil.ir.types import F64, I64, TAPE, Type, array_type

VECTORS = (array_type(F64, 1), array_type(I64, 1))
_DEEPEST = 4  # lists within lists


class Slot(NamedTuple):
    field: int
    offset: int
    type: Type
    inner: Contents | None  # of the tape that it holds


class Contents(NamedTuple):
    """What is read of a tape. A list's length is in slot 0, and its items follow."""

    fixed: list[Slot]
    parts: list[Slot]  # of each item
    width: int


class _Opaque(Exception):
    pass


def contents_of(module: Module, root: Function) -> dict[int, Contents] | None:
    """For each parameter that is a tape. None if one is changed, or is no plain list."""
    tapes = {n: param for n, param in enumerate(root.params) if param.type is TAPE}
    if not tapes:
        return {}
    reads = _Reads(module, root)
    try:
        return {n: reads.contents([tape], 0) for n, tape in tapes.items()}
    except _Opaque:
        return None


class _Reads:
    def __init__(self, module: Module, root: Function) -> None:
        self._aliasing = Aliasing([root], module)
        self._written = self._aliasing.written[root]
        self._later: dict[Value, list[Value]] = defaultdict(list)
        self._users: dict[Value, list[Instruction]] = defaultdict(list)
        for instruction in (i for f in module.reachable([root.name]) for i in f.instructions()):
            pairs = [p for e in instruction.edges for p in zip(e.args, e.block.params, strict=True)]
            if instruction.op is ops.call:
                callee = module.functions[instruction.attrs["callee"]]
                pairs += zip(instruction.operands, callee.params, strict=True)
                for values in returned(callee):
                    pairs += zip(values, instruction.results, strict=True)
            elif not (instruction.op.is_debug or instruction.op is ops.return_):
                for operand in instruction.operands:
                    self._users[operand].append(instruction)
            for source, target in pairs:
                self._later[source].append(target)

    def contents(self, starts: Iterable[Value], depth: int) -> Contents:
        tapes = list(starts)
        for tape in tapes:
            tapes += [value for value in self._later[tape] if value not in tapes]
        fixed: dict[int, Slot] = {}
        parts: dict[int, list[Instruction]] = defaultdict(list)
        width = 0
        for read in (user for tape in tapes for user in self._users[tape]):
            if read.op is not ops.get or depth > _DEEPEST:
                raise _Opaque
            index, offset, type = read.operands[1], read.attrs.get("offset", 0), read.result.type
            if type.is_array and self._aliasing.region(read.result) in self._written:
                raise _Opaque
            if "item" in read.attrs:
                width, length = read.attrs["item"]
                fixed[0] = Slot(length, 0, I64, None)
                parts[offset].append(read)
            elif isinstance(index, Const) and not type.is_memory:
                offset += int(index.value)
                fixed[offset] = Slot(read.attrs["field"], offset, type, None)
            else:
                raise _Opaque
        slots = []
        for offset, reads in parts.items():
            type, results = reads[0].result.type, (read.result for read in reads)
            inner = self.contents(results, depth + 1) if type is TAPE else None
            slots.append(Slot(reads[0].attrs["field"], offset, type, inner))
        return Contents([fixed[offset] for offset in sorted(fixed)], slots, width)


def packed(module: Module, builder: Builder, tape: Value, contents: Contents) -> list[Value]:
    """The two `VECTORS`."""
    streams = [(builder.op(ops.alloc_tape), module.new_field(), type) for type in (F64, I64)]

    def put(number: Value) -> None:
        stream, field, type = streams[not number.type.is_float]
        end = builder.op(ops.grow, stream, 1)
        builder.emit(ops.set_, stream, end, builder.convert(number, type), field=field)

    def put_slots(tape: Value, start: Value, slots: list[Slot]) -> None:
        for field, offset, type, inner in slots:
            value = builder.op(ops.get, tape, start, type=type, field=field, offset=offset)
            if inner:
                put_tape(value, inner)
            elif type.is_array:
                put_array(value)
            else:
                put(value)

    def put_array(array: Value) -> None:
        for size in (shape := builder.shape(array)):
            put(size)
        builder.for_each(shape, lambda index: put(builder.read(array, *index)))

    def put_tape(tape: Value, contents: Contents) -> None:
        put(size := builder.op(ops.tape_size, tape))
        with builder.when(builder.cmp("gt", size, 0)):  # an unset tape is empty
            put_slots(tape, const(0), contents.fixed)
            _for_items(builder, tape, contents, put_slots)

    put_tape(tape, contents)
    return [arrays.from_tape(builder, *stream) for stream in streams]


def unpacked(builder: Builder, vectors: Sequence[Value], contents: Contents) -> Value:
    cursors = [builder.new_array(I64, []) for _ in vectors]

    def take(type: Type) -> Value:
        vector, cursor = vectors[not type.is_float], cursors[not type.is_float]
        position = builder.read(cursor)
        builder.write(cursor, builder.index_op(ops.add, position, 1))
        return builder.convert(builder.read(vector, position), type)

    def take_slots(tape: Value, start: Value, slots: list[Slot]) -> None:
        for field, offset, type, inner in slots:
            value = take_tape(inner) if inner else take_array(type) if type.is_array else take(type)
            builder.emit(ops.set_, tape, start, value, field=field, offset=offset)

    def take_array(type: Type) -> Value:
        shape = [take(I64) for _ in range(type.rank)]
        array = builder.new_array(type.element, shape, uninit=True)
        builder.for_each(shape, lambda index: builder.write(array, *index, take(type.scalar)))
        return array

    def take_tape(contents: Contents) -> Value:
        tape, size = builder.op(ops.alloc_tape), take(I64)
        builder.emit(ops.grow, tape, size)
        with builder.when(builder.cmp("gt", size, 0)):
            take_slots(tape, const(0), contents.fixed)
            _for_items(builder, tape, contents, take_slots)
        return tape

    return take_tape(contents)


def _for_items(
    builder: Builder,
    tape: Value,
    contents: Contents,
    visit: Callable[[Value, Value, list[Slot]], None],
) -> None:
    def item(index: list[Value]) -> None:
        before = builder.index_op(ops.mul, index[0], contents.width)
        visit(tape, builder.index_op(ops.add, before, 1), contents.parts)

    if contents.parts:
        length = builder.op(ops.get, tape, 0, type=I64, field=contents.fixed[0].field)
        builder.for_each([length], item)
