"""The tape's layout: one record for the call, and one for each iteration of each loop.

A record has a slot for each value that is stored at its level of the nest, whichever branch
defines it, so the pullback finds a value from the iteration number alone. A counted loop takes
its room at once; another grows the tape as it goes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Counter, Induction, Loop, Loops
from adsil.ir.build import ssa
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.module import ZEROS, Block, Const, Function, Instruction, Value, const
from adsil.ir.types import I64
from adsil.passes.autodiff.reverse.primal import Primal
from adsil.structs import dataclass

MAX_COLUMNS = 6  # more streams than this cost more than they gain in vector loads
MAX_SHORT_TRIPS = 64
MAX_RESERVED_TRIPS = 2**44  # beyond any memory, yet far from overflowing a size


class Slot(NamedTuple):
    address: Value  # a value of the forward function
    attrs: dict[str, int]


@dataclass(eq=False)
class Record:
    """One level of the nest. The pullback keeps its place in two variables of its own."""

    loop: Loop
    iteration: Value = ZERO
    inductions: Mapping[Value, Induction] = field(default_factory=dict)
    trips: Value | None = None
    # If inner records lie between this loop's own, and their number is not known beforehand,
    # each holds the position of the one before.
    grow: Instruction | None = None
    link: Slot | None = None
    iteration_variable: Value = field(default_factory=lambda: ssa.slot(I64, "iteration"))
    position_variable: Value = field(default_factory=lambda: ssa.slot(I64, "position"))

    @property
    def preheader(self) -> Block:
        return self.loop.entries[0][0]


class Records:
    """Adds to the forward function what counts iterations and fills the tape."""

    def __init__(self, primal: Primal, loops: Loops) -> None:
        self._primal = primal
        self._tape = primal.tape
        self.loops = loops
        self.slots: dict[Value, Slot] = {}
        self._pending: dict[Block | Instruction, list[Instruction]] = defaultdict(list)
        self.of = {loops.root: Record(loops.root)}
        self.of.update({loop: self._count(loop) for loop in loops.loops})
        with self._after(primal.function.entry) as builder:
            self.of[loops.root].grow = builder.emit(ops.grow, self._tape, 0, record=True)
        self.position = builder.block.instructions[0].result

    def lay_out(self, record: Record, stored: Mapping[Value, tuple[Value, Block]]) -> None:
        """Give each key a slot. It maps to the value to store, and the block to store it in."""
        if record.grow is not None:
            first = record.link is not None
            size = len(stored) + first
            record.grow.operands[1] = const(size)
            places = [(record.grow.result, first + n) for n in range(len(stored))]
        else:
            places = self._reserve(record, len(stored)) if stored else []
        for (key, (value, block)), (address, offset) in zip(stored.items(), places, strict=True):
            slot = self.slots[key] = self._slot(address, offset)
            at_definition = key is value and value.definition
            with self._after(at_definition or block, block) as builder:
                builder.emit(ops.set_, self._tape, address, value, **slot.attrs)

    def finish(self) -> None:
        """Put the instructions made so far in their places."""
        pending = self._pending
        for block in self.loops.order:
            old, block.instructions = block.instructions, pending.pop(block, [])
            for instruction in old:
                block.instructions.append(instruction)
                block.instructions += pending.pop(instruction, ())

    def _slot(self, address: Value, offset: int) -> Slot:
        attrs = {"field": self._primal.plan.module.new_field()}
        return Slot(address, attrs | {"offset": offset} if offset else attrs)

    @contextmanager
    def _after(self, anchor: Block | Instruction, block: Block | None = None) -> Iterator[Builder]:
        """Build code to follow an instruction of `block`, or the parameters of a block."""
        loc = anchor.instructions[0].loc if isinstance(anchor, Block) else anchor.loc
        builder = Builder(self._primal.function, Block(), loc)
        yield builder
        self._pending[anchor] += builder.block.instructions
        home = anchor if isinstance(anchor, Block) else block
        assert home is not None
        self._define(builder.block.instructions, home)

    @contextmanager
    def _at_end(self, block: Block) -> Iterator[Builder]:
        terminator = block.instructions.pop()
        start = len(block.instructions)
        yield Builder(self._primal.function, block, terminator.loc)
        self._define(block.instructions[start:], block)
        block.instructions.append(terminator)

    def _define(self, instructions: list[Instruction], block: Block) -> None:
        self.loops.block_of.update({r: block for i in instructions for r in i.results})

    def _carry(self, loop: Loop, name: str) -> Value:
        """A new parameter of the header that starts at zero."""
        param = loop.header.add_param(I64, name)
        self.loops.block_of[param] = loop.header
        loop.entries[0][1].args.append(ZERO)
        return param

    def _count(self, loop: Loop) -> Record:
        loops, (latch, back_edge) = self.loops, loop.latches[0]
        inductions, counter = loops.inductions(loop), loops.counter(loop)
        iteration = next((p for p, steps in inductions.items() if steps == (ZERO, ONE)), None)
        if iteration is None:
            iteration = self._carry(loop, "iteration")
            with self._at_end(latch) as builder:
                back_edge.args.append(builder.index_op(ops.add, iteration, 1))
        record = Record(loop, iteration, inductions | {iteration: Induction(ZERO, ONE)})
        if counter is not None:
            with self._at_end(record.preheader) as builder:
                record.trips = _trip_count(builder, counter)
        elif not self._is_leaf(loop):
            previous = self._carry(loop, "previous")
            with self._after(loop.header) as builder:
                record.grow = builder.emit(ops.grow, self._tape, 1)
                record.link = self._slot(record.grow.result, 0)
                builder.emit(
                    ops.set_, self._tape, record.grow.result, previous, **record.link.attrs
                )
            back_edge.args.append(record.grow.result)
        return record

    def _is_short(self, loop: Loop) -> bool:
        """Whether it runs over one tile, whose columns then lie close together."""
        counter = self.loops.counter(loop)
        bound = counter.limit.definition if counter else None
        if bound is None or bound.op is not ops.min_:
            return False
        return any(isinstance(v, Const) and v.value <= MAX_SHORT_TRIPS for v in bound.operands)

    def _is_leaf(self, loop: Loop) -> bool:
        calls, blocks = self._primal.calls, self.loops.blocks
        return not loop.children and not any(
            instruction in calls for block in blocks(loop) for instruction in block.instructions
        )

    def _reserve(self, record: Record, size: int) -> list[tuple[Value, int]]:
        """Make room for rows of `size` slots, and give each slot's address and offset."""
        loop, iteration = record.loop, record.iteration
        columns = []
        with self._at_end(record.preheader) as builder:
            if record.trips is None:
                base = builder.op(ops.tape_size, self._tape)
            else:
                # The header runs once more than the body.
                trips = builder.op(ops.min_, record.trips, MAX_RESERVED_TRIPS // size)
                rows = builder.index_op(ops.add, trips, 1)
                room = builder.index_op(ops.mul, rows, size)
                base = builder.op(ops.grow, self._tape, room, record=True)
                if (size <= MAX_COLUMNS or self._is_short(loop)) and self._is_leaf(loop):
                    columns = [base]
                    for _ in range(size - 1):
                        columns.append(builder.index_op(ops.add, columns[-1], rows))
        with self._after(loop.header) as builder:
            if columns:
                return [(builder.index_op(ops.add, start, iteration), 0) for start in columns]
            if record.trips is None:
                builder.emit(ops.grow, self._tape, size)
            row = builder.index_op(ops.add, base, builder.index_op(ops.mul, iteration, size))
            return [(row, offset) for offset in range(size)]


def record_last(function: Function, position: Value) -> None:
    """Write a call's record as it returns, after those of the calls that it makes.

    The pullback of a recursion then reads the tape from end to start, and never jumps about.
    """
    grow = position.definition
    stores = [
        i for i in function.instructions() if position in i.operands and i.op is not ops.return_
    ]
    assert grow is not None
    if not all(i.op is ops.set_ and not i.operands[-1].type.is_memory for i in stores):
        return
    slots = {store: ssa.slot(store.operands[-1].type) for store in stores}
    for block in function.blocks:
        old, block.instructions = block.instructions, []
        for instruction in old:
            builder = Builder(function, block, instruction.loc)
            if instruction.op is ops.return_:
                block.instructions.append(grow)
                for store, slot in slots.items():
                    builder.emit(ops.set_, *store.operands[:2], builder.read(slot), **store.attrs)
            if instruction in slots:
                builder.write(slots[instruction], instruction.operands[-1])
            elif instruction is not grow:
                block.instructions.append(instruction)
    ssa.promote(function, {slot: ZEROS[slot.type.scalar] for slot in slots.values()})


def _trip_count(builder: Builder, counter: Counter) -> Value:
    """Emit the number of times that the body runs."""
    low, high = (
        (counter.start, counter.limit) if counter.step > 0 else (counter.limit, counter.start)
    )
    # Clamped before the subtraction, which a far negative limit would overflow.
    if counter.predicate in ("le", "ge"):
        high = builder.index_op(ops.add, high, 1)
    span = builder.index_op(ops.sub, builder.op(ops.max_, high, low), low)
    if abs(counter.step) == 1:
        return span
    span = builder.index_op(ops.add, span, abs(counter.step) - 1)
    return builder.op(ops.floor_div, span, abs(counter.step), unchecked=True)
