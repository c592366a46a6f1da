"""Tapes. Scalars are read and written in line; the support code deals with all else."""

from __future__ import annotations

from adsil.backend.lowering.body import BodyWriter, lowers
from adsil.backend.lowering.writer import number, word_count
from adsil.backend.support.records import HOLDING_ROOM, NO_DERIVATIVE, NO_FILL, SLOTS, TAPE_BYTES
from adsil.ir import ops
from adsil.ir.module import Instruction, Value
from adsil.ir.types import I64

_LARGEST_INLINE_GROWTH = 1 << 20


def growth_site(writer: BodyWriter, instruction: Instruction) -> int:
    """Running out of memory here is blamed on the loop whose iterations are being recorded."""
    message = "no memory for the tape of this loop, which has reached {} bytes"
    location = writer.hints.loop_location(writer.block) or instruction.loc
    return writer.unit.site(location, "MemoryError", message, [I64])


def _load(writer: BodyWriter, tape: str, name: str, type: str) -> str:
    return writer.let(f"load {type}, ptr {writer.field(tape, name, SLOTS)}{writer.tag(name)}")


def _slot(writer: BodyWriter, instruction: Instruction) -> str:
    index, offset = writer.scalar(instruction.operands[1]), instruction.attrs.get("offset", 0)
    return writer.let(f"add nsw i64 {index}, {offset}") if offset else index


def items(writer: BodyWriter, tape: Value) -> str:
    return _load(writer, writer.scalar(tape), "items", "ptr")


def slot_address(writer: BodyWriter, instruction: Instruction) -> str:
    first = items(writer, instruction.operands[0])
    return writer.let(f"getelementptr inbounds i64, ptr {first}, i64 {_slot(writer, instruction)}")


def get(writer: BodyWriter, instruction: Instruction) -> None:
    result = instruction.result
    if result.type.is_memory:
        tape, slot = writer.scalar(instruction.operands[0]), _slot(writer, instruction)
        words = writer.support("ptr", "fetch", "ptr %ctx", f"ptr {tape}", f"i64 {slot}")
        writer.load_values(words, [result])
    else:
        pointer, tag = slot_address(writer, instruction), writer.access_tag(instruction)
        writer.values[result] = writer.load_scalar(pointer, result.type, tag)


def _is_in_record(index: Value) -> bool:
    """Whether it counts from the start of a record, each of whose slots is written once."""
    while index.definition is not None and index.definition.op is ops.add:
        index = index.definition.operands[0]
    return index.definition is not None and "record" in index.definition.attrs


def set_(writer: BodyWriter, instruction: Instruction) -> None:
    tape, index, value = instruction.operands
    if value.type.is_memory:
        where = f"ptr {writer.scalar(tape)}", f"i64 {_slot(writer, instruction)}"
        writer.scratch(HOLDING_ROOM)
        what = f"ptr {writer.spill([value])}", word_count(value.type), int(_is_in_record(index))
        site = growth_site(writer, instruction)
        writer.leave_unless_zero(writer.support("i64", "hold", "ptr %ctx", site, *where, *what))
    else:
        pointer, tag = slot_address(writer, instruction), writer.access_tag(instruction)
        writer.store_scalar(pointer, value, tag)


def undo(writer: BodyWriter, instruction: Instruction) -> None:
    notes, tape, index, value = instruction.operands
    first, site = items(writer, tape), growth_site(writer, instruction)
    pointer = writer.let(f"getelementptr inbounds i64, ptr {first}, i64 {writer.scalar(index)}")
    memory = f"ptr {writer.scalar(notes)}", f"ptr {writer.scalar(tape)}", f"ptr {pointer}"
    writer.leave_unless_zero(writer.support("i64", "note_undo", "ptr %ctx", site, *memory, 8))
    writer.store_scalar(pointer, value, "")


@lowers(ops.alloc_tape)
def _alloc_tape(writer: BodyWriter, instruction: Instruction) -> None:
    site = writer.unit.site(instruction.loc, "MemoryError", "no memory for a tape")
    # That its header can be read lets LLVM move those reads out of a loop's branches.
    result = f"align 8 dereferenceable_or_null({TAPE_BYTES}) ptr"
    tape = writer.values[instruction.result] = writer.support(result, "new_tape", "ptr %ctx", site)
    writer.leave_if(writer.let(f"icmp eq ptr {tape}, null"))


def _call_grow(writer: BodyWriter, instruction: Instruction, count: str) -> str:
    tape = writer.scalar(instruction.operands[0])
    fill = NO_DERIVATIVE if "shadow" in instruction.attrs else NO_FILL
    site = growth_site(writer, instruction)
    position = writer.support("i64", "grow", "ptr %ctx", site, f"ptr {tape}", f"i64 {count}", fill)
    writer.leave_if(writer.let(f"icmp slt i64 {position}, 0"))
    return position


@lowers(ops.grow)
def _grow(writer: BodyWriter, instruction: Instruction) -> None:
    count = writer.scalar(instruction.operands[1])
    writer.values[instruction.result] = grow_by(writer, instruction, count)


def grow_by(writer: BodyWriter, instruction: Instruction, count: str) -> str:
    """Gives the position of the first new slot."""
    tape = writer.scalar(instruction.operands[0])
    is_hot = writer.options.optimises and writer.hints.repeats(writer.block)
    is_small = 0 < (number(count) or 0) < _LARGEST_INLINE_GROWTH
    if not (is_hot and is_small) or "shadow" in instruction.attrs:
        return _call_grow(writer, instruction, count)
    position = _load(writer, tape, "length", "i64")
    length = writer.let(f"add nsw i64 {position}, {count}")
    is_full = writer.let(f"icmp sgt i64 {length}, {_load(writer, tape, 'capacity', 'i64')}")
    with writer.rarely(is_full) as back:
        _call_grow(writer, instruction, count)
        writer.do(f"br label %{back}")
    writer.do(
        f"store i64 {length}, ptr {writer.field(tape, 'length', SLOTS)}{writer.tag('length')}"
    )
    return position


@lowers(ops.tape_size)
def _tape_size(writer: BodyWriter, instruction: Instruction) -> None:
    tape = writer.scalar(instruction.operands[0])
    writer.values[instruction.result] = _load(writer, tape, "length", "i64")


@lowers(ops.shrink)
def _shrink(writer: BodyWriter, instruction: Instruction) -> None:
    tape, length = writer.operands(instruction.operands)
    writer.support("void", "shrink", "ptr %ctx", f"ptr {tape}", f"i64 {length}")


@lowers(ops.redo)
def _redo(writer: BodyWriter, instruction: Instruction) -> None:
    writer.support("void", "redo", "ptr %ctx", f"ptr {writer.scalar(instruction.operands[0])}")
