"""Reads and writes on all lanes: of one element, of neighbours, or else one by one.

An array that an iteration makes is *private*. The lanes' copies of each element lie together, in
memory that is taken once for the whole loop.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from adsil.backend.lowering import tapes
from adsil.backend.lowering.arrays import allocation_site
from adsil.backend.lowering.scalars import float_flags
from adsil.backend.lowering.widening.lanes import MASK, WIDTH, WORDS, Lanes, Linear, vector_of
from adsil.backend.lowering.writer import Array
from adsil.backend.support.records import NO_FILL, Block
from adsil.ir import ops
from adsil.ir.module import Instruction, Value
from adsil.ir.types import I1, TAPE

_FEWEST_LOOPED = 7  # scattered accesses that share a loop over the lanes, to keep the code short
_LARGEST_PRIVATE = 1 << 14  # elements; with more, the loop stays scalar


class _Place(NamedTuple):
    """The lanes' elements: `data` plus each index times its stride, and `apart` for each lane."""

    stored: str
    data: str
    indices: Sequence[Value]
    strides: Sequence[str]
    apart: str = "0"


_Accesses = list[tuple[Instruction, _Place]]


class Memory:
    """Lowers what touches memory, in one vector loop."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes, self._writer, self._let = lanes, lanes.writer, lanes.let
        self._private: dict[Value, tuple[Array, str]] = {}  # each with its number of elements
        self._read_ahead: set[Instruction] = set()
        self._waiting: _Accesses = []  # scattered writes

    def reserve(self, allocations: Sequence[Instruction]) -> str:
        """Take memory for private arrays. Gives whether all are small enough."""
        writer, let, fits = self._writer, self._let, "true"
        for allocation in allocations:
            sizes, count = writer.operands(allocation.operands), "1"
            for size in sizes:
                is_small = let(f"icmp ule i64 {size}, {_LARGEST_PRIVATE}")
                count = let(f"mul i64 {count}, {size}")
                is_few = let(f"icmp ule i64 {count}, {_LARGEST_PRIVATE}")
                fits = let(f"and i1 {fits}, {let(f'and i1 {is_small}, {is_few}')}")
            count = let(f"mul i64 {let(f'select i1 {fits}, i64 {count}, i64 0')}, {WIDTH}")
            site, width = allocation_site(writer, allocation), allocation.result.type.scalar.size
            arguments = "ptr %ctx", site, f"i64 {count}", width, NO_FILL
            owner = writer.support("ptr", "new_array", *arguments)
            writer.leave_if(let(f"icmp eq ptr {owner}, null"))
            strides = [str(WIDTH)]
            for size in reversed(sizes[1:]):
                strides.insert(0, self._lanes.times(strides[0], size))
            data = writer.offset(owner, Block.BYTES)
            self._private[allocation.result] = (
                Array(owner, data, sizes, strides[: len(sizes)]),
                count,
            )
        return fits

    def release(self) -> None:
        for array, _ in self._private.values():
            self._writer.support("void", "release", "ptr %ctx", f"ptr {array.owner}")

    def allocate(self, allocation: Instruction) -> None:
        writer, (array, count) = self._writer, self._private[allocation.result]
        writer.values[allocation.result], scalar = array, allocation.result.type.scalar
        if "uninit" in allocation.attrs:
            return
        if "shadow" in allocation.attrs and not writer.options.fast:
            fill = f"ptr {array.data}, {scalar.llvm} -0.0, i64 {count}, i1 false"
            writer.do(f"call void @llvm.experimental.memset.pattern.p0.{scalar}.i64({fill})")
        else:
            size = self._let(f"mul i64 {count}, {scalar.size}")
            writer.do(
                f"call void @llvm.memset.p0.i64(ptr {array.data}, i8 0, i64 {size}, i1 false)"
            )

    def access(self, instruction: Instruction, later: Iterable[object]) -> None:
        """`later` is what follows it in its region."""
        lanes, writer, op = self._lanes, self._writer, instruction.op
        if instruction in self._read_ahead:
            return
        place, tag = self._place(instruction), writer.access_tag(instruction)
        if instruction.may_fail:
            self._check(instruction.operands[0], place.indices)
        is_free_sum = op is ops.accumulate and "ordered" not in instruction.attrs
        row = self._neighbours(place, "1")
        only = self._neighbours(place, "0") if op is ops.get or is_free_sum else None
        if op is not ops.get and not (row or only):
            self._waiting.append((instruction, place))
            return
        if any(tag == writer.access_tag(other) for other, _ in self._waiting):
            self.flush()
        if op is not ops.get:
            self._write(instruction, place, row, only)
        elif (result := instruction.result) not in lanes.varying:
            loaded = self._let(f"load {place.stored}, ptr {only}{tag}")
            writer.values[result] = self._from_memory(result, place, loaded)
        elif row:
            loaded = self._load(place, row, tag, bool(lanes.mask) and place.apart != "1")
            lanes.held[result] = self._from_memory(result, place, loaded)
        else:
            self._gather([(instruction, place), *self._reads_beside(instruction, later)])

    def _place(self, access: Instruction) -> _Place:
        memory, *indices = access.operands[: None if access.op is ops.get else -1]
        if memory.type is TAPE:
            value = access.result if access.op is ops.get else access.operands[-1]
            stored = "double" if value.type.is_float else "i64"
            items = tapes.items(self._writer, memory)
            data = self._let(f"getelementptr i64, ptr {items}, i64 {access.attrs.get('offset', 0)}")
            return _Place(stored, data, indices, ["1"])
        array, apart = self._writer.array(memory), "1" if memory in self._private else "0"
        return _Place(memory.type.scalar.llvm_stored, array.data, indices, array.strides, apart)

    def _check(self, array: Value, indices: Sequence[Value]) -> None:
        lanes, let = self._lanes, self._let
        for index, size in zip(indices, self._writer.array(array).sizes, strict=True):
            if (linear := lanes.linear(index)) and (not lanes.mask or linear.stride == "0"):
                for test in self._past_ends(linear, size):
                    self._writer.branch_rarely(test, lanes.way_out)
            else:
                limit = lanes.splat("i64", size)
                lanes.leave_if_any(let(f"icmp uge {WORDS} {lanes.vector(index)}, {limit}"))

    def _past_ends(self, index: Linear, size: str) -> list[str]:
        ends = dict.fromkeys([index.first, self._lanes.at(index, WIDTH - 1)])
        return [self._let(f"icmp uge i64 {end}, {size}") for end in ends]

    # Addresses

    def _neighbours(self, place: _Place, apart: str) -> str | None:
        """The first lane's address, if the next lane's is known to be so many elements on."""
        lanes, forms = self._lanes, [self._lanes.linear(index) for index in place.indices]
        terms = [(form, stride) for form, stride in zip(forms, place.strides, strict=True) if form]
        if len(terms) < len(forms):
            return None
        step = reduce(lanes.plus, (lanes.times(f.stride, s) for f, s in terms), place.apart)
        if step != apart:
            return None
        offset = reduce(lanes.plus, (lanes.times(f.first, s) for f, s in terms), "0")
        return self._let(f"getelementptr {place.stored}, ptr {place.data}, i64 {offset}")

    # Transfers

    def _from_memory(self, value: Value, place: _Place, loaded: str) -> str:
        stored, type = place.stored, value.type.scalar.llvm
        if stored == type:
            return loaded
        if value in self._lanes.varying:
            stored, type = vector_of(stored), vector_of(type)
        if value.type is I1:
            return self._let(f"icmp ne {stored} {loaded}, zeroinitializer")
        return self._let(
            f"{'fptrunc' if value.type.is_float else 'trunc'} {stored} {loaded} to {type}"
        )

    def _stored(self, access: Instruction, place: _Place) -> str:
        value, idle = access.operands[-1], "-0.0" if access.op is ops.accumulate else ""
        vector, scalar = self._lanes.masked(value, idle), value.type.scalar
        if place.stored == scalar.llvm:
            return vector
        how = {"f": "fpext", "i": "sext"}.get(scalar.kind, "zext")
        return self._let(f"{how} {vector_of(scalar.llvm)} {vector} to {vector_of(place.stored)}")

    def _load(self, place: _Place, first: str, tag: str, is_masked: bool) -> str:
        t = vector_of(place.stored)
        if not is_masked:
            return self._let(f"load {t}, ptr {first}, align 1{tag}")
        operands = f"ptr align 1 {first}, {MASK} {self._lanes.mask}, {t} zeroinitializer"
        return self._let(f"call {t} @llvm.masked.load({operands}){tag}")

    def _write(self, access: Instruction, place: _Place, row: str | None, only: str | None) -> None:
        vector = self._stored(access, place)
        if row:
            self._write_neighbours(access, place, row, vector)
        elif only:
            self._update(
                access, place, only, self._lanes.total(place.stored, "-0.0", vector, "reassoc")
            )

    def _update(self, access: Instruction, place: _Place, pointer: str, new: str) -> None:
        tag = self._writer.access_tag(access)
        if access.op is ops.accumulate:
            old = self._let(f"load {place.stored}, ptr {pointer}{tag}")
            new = self._let(f"fadd {self._flags(access)}{place.stored} {old}, {new}")
        self._writer.do(f"store {place.stored} {new}, ptr {pointer}{tag}")

    def _flags(self, access: Instruction) -> str:
        return float_flags(self._writer, access, "ordered" not in access.attrs)

    def _write_neighbours(
        self, access: Instruction, place: _Place, first: str, vector: str
    ) -> None:
        """Masked stores are slow. Idle lanes write back what is there, if that is in the array."""
        lanes, writer, t = self._lanes, self._writer, vector_of(place.stored)
        memory, flags, tag = access.operands[0], self._flags(access), writer.access_tag(access)

        def store(is_masked: bool) -> None:
            new = vector
            if access.op is ops.accumulate:
                new = self._let(
                    f"fadd {flags}{t} {self._load(place, first, tag, is_masked)}, {new}"
                )
            elif lanes.mask and not is_masked:
                new = lanes.choose(lanes.mask, t, new, self._load(place, first, tag, False))
            if is_masked:
                operands = f"{t} {new}, ptr align 1 {first}, {MASK} {lanes.mask}"
                writer.do(f"call void @llvm.masked.store({operands}){tag}")
            else:
                writer.do(f"store {t} {new}, ptr {first}, align 1{tag}")

        if not lanes.mask or place.apart == "1" or memory.type is TAPE:
            store(bool(lanes.mask) and place.apart != "1")
            return
        outside, after = "false", writer.fresh("b")
        for index, size in zip(place.indices, writer.array(memory).sizes, strict=True):
            if index in lanes.varying and (linear := lanes.linear(index)):
                for test in self._past_ends(linear, size):
                    outside = self._let(f"or i1 {outside}, {test}")
        with writer.rarely(outside):
            store(True)
            writer.do(f"br label %{after}")
        store(False)
        writer.do(f"br label %{after}")
        writer.begin(after)

    # One lane at a time

    def _reads_beside(self, read: Instruction, later: Iterable[object]) -> _Accesses:
        """The scattered reads that could as well come now."""
        found, late = [], {read.result}
        for i in later if not self._waiting else ():
            if (
                not isinstance(i, Instruction)
                or i.may_fail
                or not (i.op.is_pure or i.op is ops.get)
            ):
                break
            if i.op is ops.get and i.result in self._lanes.varying and late.isdisjoint(i.operands):
                place = self._place(i)
                found += (
                    [] if i in self._read_ahead or self._neighbours(place, "1") else [(i, place)]
                )
            late.update(i.results)
        return found

    def _gather(self, reads: _Accesses) -> None:
        """An idle lane reads element 0, which is there since another lane's is."""
        lanes, writer, let = self._lanes, self._writer, self._let

        def load(read: Instruction, place: _Place, pointer: str) -> str:
            return let(f"load {place.stored}, ptr {pointer}{writer.access_tag(read)}")

        if len(reads) < _FEWEST_LOOPED:
            reads = reads[:1]
            ((read, place),) = reads
            loaded = [load(read, place, pointer) for pointer in self._addresses(place, "0")]
            vectors = [lanes.assemble(place.stored, loaded)]
        else:
            rooms = [writer.alloca(vector_of(place.stored)) for _, place in reads]

            def copy(lane: str, pointers: list[str]) -> None:
                for (read, place), pointer, room in zip(reads, pointers, rooms, strict=True):
                    slot = let(f"getelementptr {place.stored}, ptr {room}, i64 {lane}")
                    writer.do(f"store {place.stored} {load(read, place, pointer)}, ptr {slot}")

            self._each_lane(reads, copy, False)
            pairs = zip(reads, rooms, strict=True)
            vectors = [let(f"load {vector_of(p.stored)}, ptr {room}") for (_, p), room in pairs]
        for (read, place), vector in zip(reads, vectors, strict=True):
            lanes.held[read.result] = self._from_memory(read.result, place, vector)
            self._read_ahead.add(read)

    def flush(self) -> None:
        """Make the scattered writes that have been put off."""
        lanes, writes, self._waiting = self._lanes, self._waiting, []
        if len(writes) < _FEWEST_LOOPED and not lanes.mask:
            for write, place in writes:
                terms = lanes.split(vector_of(place.stored), self._stored(write, place))
                for pointer, term in zip(self._addresses(place, ""), terms, strict=True):
                    self._update(write, place, pointer, term)
        elif writes:
            rooms = [self._spill(p.stored, self._stored(write, p)) for write, p in writes]

            def update(lane: str, pointers: list[str]) -> None:
                for (write, place), pointer, room in zip(writes, pointers, rooms, strict=True):
                    self._update(write, place, pointer, self._pick(place.stored, room, lane))

            self._each_lane(writes, update, bool(lanes.mask))

    def _spill(self, type: str, vector: str) -> str:
        room = self._writer.alloca(vector_of(type))
        self._writer.do(f"store {vector_of(type)} {vector}, ptr {room}")
        return room

    def _pick(self, type: str, room: str, lane: str) -> str:
        return self._let(
            f"load {type}, ptr {self._let(f'getelementptr {type}, ptr {room}, i64 {lane}')}"
        )

    def _each_lane(
        self, accesses: _Accesses, visit: Callable[[str, list[str]], None], skips_idle: bool
    ) -> None:
        """Write a loop over the lanes, which gives each its addresses."""
        lanes, writer, let = self._lanes, self._writer, self._let
        indices = dict.fromkeys(i for _, p in accesses for i in p.indices if i in lanes.varying)
        rooms = {index: self._spill("i64", lanes.masked(index, "0")) for index in indices}
        mask = let(f"bitcast {MASK} {lanes.mask} to i{WIDTH}") if skips_idle else "-1"
        (left,), close = lanes.open_loop([(f"i{WIDTH}", mask)] if skips_idle else [("i64", "0")])
        inside, after, lane = writer.fresh("b"), writer.fresh("b"), left
        test = f"ne i{WIDTH} {left}, 0" if skips_idle else f"ult i64 {left}, {WIDTH}"
        writer.do(f"br i1 {let(f'icmp {test}')}, label %{inside}, label %{after}")
        writer.begin(inside)
        if skips_idle:
            lowest = let(f"call i{WIDTH} @llvm.cttz.i{WIDTH}(i{WIDTH} {left}, i1 true)")
            lane = let(f"zext i{WIDTH} {lowest} to i64")
            following = let(f"and i{WIDTH} {left}, {let(f'sub i{WIDTH} {left}, 1')}")
        else:
            following = let(f"add i64 {lane}, 1")
        own = {index: self._pick("i64", room, lane) for index, room in rooms.items()}
        visit(lane, [self._address(place, lane, own) for _, place in accesses])
        close([following])
        writer.begin(after)

    def _addresses(self, place: _Place, idle: str) -> list[str]:
        lanes = self._lanes
        each = {index: lanes.each(index, idle) for index in place.indices if index in lanes.varying}
        return [
            self._address(place, str(lane), {index: parts[lane] for index, parts in each.items()})
            for lane in range(WIDTH)
        ]

    def _address(self, place: _Place, lane: str, own: dict[Value, str]) -> str:
        """A part that differs between lanes, and then one that all share."""
        lanes, pointer = self._lanes, place.data
        offsets = {True: lanes.times(place.apart, lane), False: "0"}
        for index, stride in zip(place.indices, place.strides, strict=True):
            term = lanes.times(own.get(index) or self._writer.scalar(index), stride)
            offsets[index in own] = lanes.plus(offsets[index in own], term)
        for offset in (offset for offset in offsets.values() if offset != "0"):
            pointer = self._let(f"getelementptr {place.stored}, ptr {pointer}, i64 {offset}")
        return pointer
