"""A run: instructions and regions that each lane does alone, in one loop over the lanes.

Only the values that are used outside the run go to memory.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from adsil.ir import ops
from adsil.ir.build import arrays, taps
from adsil.ir.build.builder import Builder
from adsil.ir.module import Const, Edge, Instruction, Value
from adsil.ir.source import Location
from adsil.ir.types import I64, TAPE
from adsil.passes.batch.checks import LateChecks, can_go_on
from adsil.passes.batch.flows import content_of
from adsil.passes.batch.lanes import Lanes, mark_lane, type_of
from adsil.passes.batch.regions import Region
from adsil.passes.batch.uniformity import BOXED, UNIFORM, WIDE, own_form


class RunContext(Protocol):
    """The function that a run is part of."""

    lanes: Lanes
    prologue: Lanes  # builds on entry
    flags: list[Value]
    uses: Counter[Value]
    stride: Value  # how many slots of a wide tape stand for one

    def held(self, value: Value) -> Value: ...


class Step(NamedTuple):
    """Other work for each lane. It is given the lane, and that lane's `values`."""

    values: Sequence[Value]
    action: Callable[[Value, list[Value]], object]


class Run:
    """Consecutive per-lane code, emitted as one loop over the lanes."""

    def __init__(self, context: RunContext, loc: Location) -> None:
        self._context, self._loc = context, loc
        self._uniformity = context.lanes.batch.uniformity
        self._items: list[Instruction | Region | Step] = []
        self._uses: Counter[Value] = Counter()
        self._local: dict[Value, Value] = {}
        self._kept: set[Value] = set()
        self._instructions: list[Instruction] = []
        self._has_loop = False
        self._late: LateChecks | None = None
        self._is_plain = True  # nothing but arithmetic on each lane's own elements
        self.regions: set[object] = set()  # of the memory that it looks at
        self.has_effects = self.has_guards = False

    def add(self, item: Instruction | Region | Step) -> None:
        self._items.append(item)
        if isinstance(item, Step):
            self._uses.update(item.values)
        elif isinstance(item, Instruction):
            self._note([item])
        else:
            self._has_loop |= item.has_loop
            self._note([item.start.terminator, *(i for b in item.blocks for i in b.instructions)])

    def keep(self, values: Iterable[Value]) -> None:
        """Store these whoever uses them, since other paths define them too."""
        self._kept.update(values)

    def _note(self, instructions: Iterable[Instruction]) -> None:
        aliasing = self._uniformity.flows.aliasing
        for instruction in instructions:
            op = instruction.op
            self._instructions.append(instruction)
            self._uses.update(instruction.uses())
            self.has_effects |= op.opaque
            self.has_guards |= op is ops.check or op is ops.raise_
            self.regions.update(aliasing.accessed(instruction, n) for n in op.reads)

    def emit(self) -> None:
        lanes = self._context.lanes
        self._builder = builder = lanes.builder
        start, builder.loc = builder.loc, self._loc
        is_vector = self.has_guards and not (self._has_loop or lanes.batch.marks_lanes)
        if is_vector and can_go_on(self._uniformity, self._instructions):
            self._late = LateChecks(lanes, self._context.prologue, self._context.flags)
        latch = lanes.each(self._emit_lane)
        if self._is_plain and not (self.has_effects or lanes.masked):
            latch.attrs = {"independent": True}
        if self._late:
            self._late.emit()
        if lanes.batch.marks_lanes:
            mark_lane(builder, lanes.batch.axis.noun, None)
        builder.loc = start

    def _emit_lane(self, lane: Value) -> None:
        builder, lanes = self._builder, self._context.lanes
        self._lane = lane
        # Everything that comes from outside is loaded first, so a jump's copies are parallel.
        self._top = Builder(builder.function, builder.block, self._loc)
        self._index = builder.index_op(ops.add, lanes.share.first, lane)
        if lanes.batch.marks_lanes:
            mark_lane(builder, lanes.batch.axis.noun, self._index)
        body = builder.block = builder.function.add_block("lane")
        for item in self._items:
            if isinstance(item, Step):
                item.action(lane, [self._value(value) for value in item.values])
            elif isinstance(item, Instruction):
                self._instruction(item)
            else:
                self._region(item)
        self._top.br(body)

    def _value(self, value: Value) -> Value:
        if isinstance(value, Const):
            return value
        if value not in self._local:
            context, form = self._context, self._uniformity.of(value)
            self._is_plain &= form is not BOXED
            self._local[value] = context.lanes.load(
                self._top, context.held(value), form, value, self._lane
            )
        return self._local[value]

    def _is_direct(self, memory: Value) -> bool:
        return self._uniformity.of(memory) is not BOXED

    def _define(self, values: Iterable[Value], made: Iterable[Value]) -> None:
        context = self._context
        for value, new in zip(values, made, strict=True):
            new.name = new.name or value.name
            self._local[value] = new
            if value in self._kept or context.uses.get(value, 0) > self._uses[value]:
                self._is_plain &= not value.type.is_memory
                context.lanes.store(context.held(value), value, self._lane, new)

    def _region(self, region: Region) -> None:
        builder = self._builder
        ends = [region.end] if region.end else []
        copies = {
            block: builder.function.add_block(block.name, [param.type for param in block.params])
            for block in (*region.blocks, *ends)
        }

        def finish(terminator: Instruction) -> None:
            builder.loc = terminator.loc
            attrs = {} if terminator.edges else terminator.attrs  # a loop's hints may not hold
            new = builder.emit(terminator.op, *map(self._value, terminator.operands), **attrs)
            new.edges = [Edge(copies[e.block], map(self._value, e.args)) for e in terminator.edges]

        finish(region.start.terminator)
        for block, copy in copies.items():
            builder.block = copy
            self._define(block.params, copy.params)
            if block is not region.end:
                for instruction in block.instructions[:-1]:
                    self._instruction(instruction)
                finish(block.terminator)
        if region.end is None:
            builder.block = builder.function.add_block("unreached")

    def _instruction(self, instruction: Instruction) -> None:
        builder, op, operands = self._builder, instruction.op, instruction.operands
        builder.loc = instruction.loc
        axis = self._context.lanes.batch.axis
        if op is ops.axis_index and axis.owns(instruction):
            made = [self._index]
        elif op is ops.axis_size and axis.owns(instruction):
            made = [self._context.lanes.share.size]
        elif op is ops.check and self._late:
            self._late.note(instruction, self._lane, *map(self._value, operands))
            made = []
        elif op is ops.tap:
            made = self._tap(instruction)
        elif operands and operands[0].type is TAPE and self._is_direct(operands[0]):
            made = self._on_shared_tape(instruction)
        elif op in ops.ACCESSES and self._uniformity.of(operands[0]) is WIDE:
            made = self._on_wide_array(instruction)
        else:
            values = [self._value(operand) for operand in operands]
            if op is ops.call and self._uniformity.flows.is_closed(
                self._uniformity.callee(instruction)
            ):
                values = [
                    arrays.copy_of(builder, value) if self._is_strided(operand) else value
                    for operand, value in zip(operands, values, strict=True)
                ]
            self._is_plain &= not op.allocates
            made = builder.emit(op, *values, **instruction.attrs).results
        self._define(instruction.results, made)

    def _is_strided(self, value: Value) -> bool:
        return value.type.is_array and self._uniformity.of(value) is not UNIFORM

    def _tap(self, tap: Instruction) -> list[Value]:
        builder, lanes = self._builder, self._context.lanes
        place = builder.new_array(I64, [2])
        builder.write(place, 0, self._index)
        builder.write(place, 1, lanes.share.size)
        attrs = taps.on_device(tap, lanes.batch.axis.name)
        return builder.emit(ops.tap, *map(self._value, tap.operands), place, **attrs).results

    def _on_wide_array(self, access: Instruction) -> list[Value]:
        array, *rest = access.operands
        rank, attrs = array.type.rank, dict(access.attrs)
        index = [self._value(value) for value in rest[:rank]]
        if not rank:
            attrs["unchecked"] = True
        value = [self._value(value) for value in rest[rank:]]
        wide = self._context.held(array)
        return self._builder.emit(access.op, wide, *index, self._lane, *value, **attrs).results

    def _on_shared_tape(self, access: Instruction) -> list[Value]:
        builder, context, op = self._builder, self._context, access.op
        tape = access.operands[0]
        if op is ops.undo or op is ops.redo:
            return []
        if op is ops.tape_size:
            return [slot_count(builder, context, tape, builder.op(op, context.held(tape)))]
        content, form = content_of(access), self._uniformity.of_field(access)
        address, attrs = slot_of(builder, context, access, self._value(access.operands[1]))
        self._is_plain &= not content.type.is_memory
        if form is own_form(content.type):
            address = builder.index_op(ops.add, address, self._lane)
            value = [] if op is ops.get else [self._value(content)]
            attrs |= {"type": content.type} if op is ops.get else {}
            return builder.emit(op, context.held(tape), address, *value, **attrs).results
        held = builder.op(op, context.held(tape), address, **attrs)
        return [context.lanes.load(builder, held, form, content, self._lane)]


def slot_count(builder: Builder, context: RunContext, tape: Value, slots: Value) -> Value:
    """A position on a tape as the program sees it."""
    if context.lanes.batch.uniformity.of(tape) is UNIFORM:
        return slots
    return builder.op(ops.floor_div, slots, context.stride, unchecked=True)


def slot_of(
    builder: Builder, context: RunContext, access: Instruction, index: Value
) -> tuple[Value, dict[str, Any]]:
    """The first slot that stands for the one accessed, and the attributes to access it with."""
    batch, attrs = context.lanes.batch, dict(access.attrs)
    uniformity = batch.uniformity
    form, is_wide = uniformity.of_field(access), uniformity.of(access.operands[0]) is WIDE
    if form is not UNIFORM or is_wide:
        attrs["field"] = batch.fields[uniformity.flows.field(access)]
    if "type" in attrs and form is WIDE and attrs["type"].is_array:
        attrs["type"] = type_of(attrs["type"], form)
    if is_wide:
        index = builder.index_op(ops.add, index, attrs.pop("offset", 0))
        index = builder.index_op(ops.mul, index, context.stride)
    return index, attrs
