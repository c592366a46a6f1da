"""Arrays: making them, viewing them, and reading and writing their elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from adsil.backend import machine
from adsil.backend.lowering import tapes
from adsil.backend.lowering.body import BodyWriter, lowers
from adsil.backend.lowering.layout import DENSE
from adsil.backend.lowering.scalars import float_flags
from adsil.backend.lowering.writer import Array, number, word_count
from adsil.backend.support.language import WORD
from adsil.backend.support.records import GAVE_UP, LEFT, NO_DERIVATIVE, NO_FILL, RIGHT, Block
from adsil.ir import ops
from adsil.ir.module import Instruction, Value, const
from adsil.ir.types import I1, I64, TAPE

_DERIVATIVES = {None: 0, "left": LEFT, "right": RIGHT, "both": LEFT | RIGHT}
_READS_ONLY = "willreturn memory(argmem: read)"


def _width(array: Value) -> int:
    return array.type.scalar.size


def allocation_site(writer: BodyWriter, instruction: Instruction) -> int:
    """Two sites in a row, as `new_array` wants them."""
    site = writer.unit.site(instruction.loc, "ValueError", "negative dimensions are not allowed")
    writer.unit.site(instruction.loc, "MemoryError", "no memory for an array of {} elements", [I64])
    return site


def _no_derivative(writer: BodyWriter) -> int:
    """The fast variant treats all zeros alike, and +0.0 leaves nothing for `settle` to rewrite."""
    return 0 if writer.options.fast else NO_DERIVATIVE


@lowers(ops.alloc_array)
def _alloc_array(writer: BodyWriter, instruction: Instruction) -> None:
    result, attrs = instruction.result, instruction.attrs
    sizes = writer.operands(instruction.operands)
    fill = _no_derivative(writer) if "shadow" in attrs else NO_FILL if "uninit" in attrs else 0
    if result in writer.on_stack:
        owner, data = writer.no_owner(), _on_stack(writer, result, fill)
    else:
        count = reduce(lambda a, b: _product(writer, a, b), sizes or ["1"])
        site = allocation_site(writer, instruction)
        owner = writer.support(
            "ptr", "new_array", "ptr %ctx", site, f"i64 {count}", _width(result), fill
        )
        writer.leave_if(writer.let(f"icmp eq ptr {owner}, null"))
        writer.fuel.charge(count)
        data = writer.offset(owner, Block.BYTES)
    writer.values[result] = Array(owner, data, sizes, writer.dense_strides(sizes))


def _product(writer: BodyWriter, a: str, b: str) -> str:
    if all(0 <= (number(size) or -1) < 2**31 for size in (a, b)):
        return writer.times(a, b)
    effects = "willreturn speculatable memory(none)"
    return writer.support("i64", "product", f"i64 {a}", f"i64 {b}", effects=effects)


def _on_stack(writer: BodyWriter, array: Value, fill: int) -> str:
    count = writer.on_stack[array]
    stored = array.type.scalar.llvm_stored
    data = writer.alloca(f"[{count} x {stored}]" if array.type.rank else stored)
    if fill == NO_DERIVATIVE:
        writer.do(
            f"store <{count} x {stored}> splat ({stored} -0.0), ptr {data}, align {_width(array)}"
        )
    elif fill != NO_FILL:
        size = count * _width(array)
        writer.do(f"call void @llvm.memset.p0.i64(ptr {data}, i8 0, i64 {size}, i1 false)")
    return data


@lowers(ops.alloc_shadow)
def _alloc_shadow(writer: BodyWriter, instruction: Instruction) -> None:
    shadows = list(zip(instruction.operands, instruction.results, strict=True))
    for width in dict.fromkeys(map(_width, instruction.operands)):
        alike = [(array, shadow) for array, shadow in shadows if _width(array) == width]
        ranked = writer.spill([item for a, _ in alike for item in (const(a.type.rank), a)])
        site, fill = allocation_site(writer, instruction), _no_derivative(writer)
        arguments = "ptr %ctx", site, len(alike), f"ptr {ranked}", width, fill
        writer.leave_unless_zero(writer.support("i64", "new_shadows", *arguments))
        at = 1
        for array, shadow in alike:
            owner, data = (
                writer.let(f"load ptr, ptr {writer.offset(ranked, (at + k) * WORD)}")
                for k in (0, 1)
            )
            writer.values[shadow] = writer.array(array)._replace(owner=owner, data=data)
            at += 1 + word_count(array.type)


@lowers(ops.len_)
def _len(writer: BodyWriter, instruction: Instruction) -> None:
    sizes = writer.array(instruction.operands[0]).sizes
    writer.values[instruction.result] = sizes[instruction.attrs.get("axis", 0)]


def _unguessable(writer: BodyWriter, stride: str) -> str:
    """The stride from row to row, plus a zero that LLVM cannot see: the sign of an address.

    Given a plain variable, it guesses that the stride is 1, and vectorises only for that case.
    """
    if number(stride) is not None:
        return stride
    return writer.let(f"add nsw i64 {stride}, {_hidden_zero(writer)}")


def _hidden_zero(writer: BodyWriter) -> str:
    return writer.let(f"lshr i64 {writer.let('ptrtoint ptr %ctx to i64')}, 63")


def _unmasked(writer: BodyWriter, chosen: Value, type: str, operand: str) -> str:
    """What to store. If that may be what is there, LLVM would mask the store of a vector."""
    made, is_word = chosen.definition, type in ("double", "i64")
    is_choice = is_word and made is not None and made.op is ops.select
    if not (is_choice and writer.hints.group(writer.block) and machine.has_slow_masks()):
        return operand
    bits = writer.let(
        f"xor i64 {writer.let(f'bitcast {type} {operand} to i64')}, {_hidden_zero(writer)}"
    )
    return writer.let(f"bitcast i64 {bits} to {type}")


def _address(
    writer: BodyWriter, array: Value, indices: Sequence[str], flags: str = "inbounds"
) -> str:
    _, data, _, strides = writer.array(array)
    if strides[-1:] == ["1"] and writer.hints.group(writer.block):
        strides = [_unguessable(writer, stride) for stride in strides]
    offset = indices[0] if strides == ["1"] else writer.dot(indices, strides)
    if offset == "0":
        return data
    stored = array.type.scalar.llvm_stored
    return writer.let(f"getelementptr {flags} {stored}, ptr {data}, i64 {offset}")


@lowers(ops.view)
def _view(writer: BodyWriter, instruction: Instruction) -> None:
    base, origin, shape, steps = ops.view_parts(instruction.operands)
    array = writer.array(base)
    data = _address(writer, base, writer.operands(origin), "")  # an empty view may start anywhere
    strides = [writer.dot(writer.operands(step), array.strides) for step in steps]
    writer.values[instruction.result] = Array(array.owner, data, writer.operands(shape), strides)


@lowers(ops.reshape)
def _reshape(writer: BodyWriter, instruction: Instruction) -> None:
    array, sizes = writer.array(instruction.operands[0]), writer.operands(instruction.operands[1:])
    strides = writer.dense_strides(sizes)
    writer.values[instruction.result] = Array(array.owner, array.data, sizes, strides)


@lowers(ops.is_dense)
def _is_dense(writer: BodyWriter, instruction: Instruction) -> None:
    (array,) = instruction.operands
    if writer.unit.layouts.of(array) == DENSE:
        writer.values[instruction.result] = "true"
        return
    pointer = f"ptr {writer.spill([array])}"
    dense = writer.support("i64", "is_dense", pointer, array.type.rank, effects=_READS_ONLY)
    writer.values[instruction.result] = writer.let(f"icmp ne i64 {dense}, 0")


@lowers(ops.address)
def _memory_address(writer: BodyWriter, instruction: Instruction) -> None:
    (memory,), axis = instruction.operands, instruction.attrs.get("axis")
    if axis is not None:
        writer.values[instruction.result] = writer.array(memory).strides[axis]
        return
    pointer = writer.array(memory).data if memory.type.is_array else writer.scalar(memory)
    writer.values[instruction.result] = writer.let(f"ptrtoint ptr {pointer} to i64")


@lowers(ops.overlap)
def _overlap(writer: BodyWriter, instruction: Instruction) -> None:
    edges = []
    for array in instruction.operands:
        arguments = f"ptr {writer.spill([array])}", array.type.rank, _width(array)
        edges += [writer.support("i64", "edge", *arguments, k, effects=_READS_ONLY) for k in (0, 1)]
    low, high, other_low, other_high = edges
    first = writer.let(f"icmp ult i64 {low}, {other_high}")
    second = writer.let(f"icmp ult i64 {other_low}, {high}")
    writer.values[instruction.result] = writer.let(f"and i1 {first}, {second}")


def _checked_address(writer: BodyWriter, instruction: Instruction, indices: Sequence[Value]) -> str:
    writer.bounds.check(instruction)
    return _address(writer, instruction.operands[0], writer.operands(indices))


def _store(writer: BodyWriter, pointer: str, value: Value, tag: str = "") -> None:
    operand = writer.scalar(value)
    if value.type is I1:
        operand = writer.let(f"zext i1 {operand} to i8")
    operand = _unmasked(writer, value, value.type.scalar.llvm_stored, operand)
    writer.do(f"store {value.type.scalar.llvm_stored} {operand}, ptr {pointer}{tag}")


@lowers(ops.get)
def _get(writer: BodyWriter, instruction: Instruction) -> None:
    if instruction.operands[0].type is TAPE:
        return tapes.get(writer, instruction)
    type = instruction.result.type
    pointer = _checked_address(writer, instruction, instruction.operands[1:])
    tag = writer.access_tag(instruction)
    value = writer.let(f"load {type.scalar.llvm_stored}, ptr {pointer}{tag}")
    writer.values[instruction.result] = (
        writer.let(f"icmp ne i8 {value}, 0") if type is I1 else value
    )


@lowers(ops.set_)
def _set(writer: BodyWriter, instruction: Instruction) -> None:
    if instruction.operands[0].type is TAPE:
        return tapes.set_(writer, instruction)
    pointer = _checked_address(writer, instruction, instruction.operands[1:-1])
    _store(writer, pointer, instruction.operands[-1], writer.access_tag(instruction))


@lowers(ops.accumulate)
def _accumulate(writer: BodyWriter, instruction: Instruction) -> None:
    memory, *index, value = instruction.operands
    type, term = value.type.scalar.llvm, writer.scalar(value)
    if memory.type is TAPE:
        pointer = tapes.slot_address(writer, instruction)
        type, term = writer.widen(value.type, term).split()
    else:
        pointer = _checked_address(writer, instruction, index)
    tag = writer.access_tag(instruction)
    flags = float_flags(writer, instruction, "ordered" not in instruction.attrs)
    old = writer.let(f"load {type}, ptr {pointer}{tag}")
    new = _unmasked(writer, value, type, writer.let(f"fadd {flags}{type} {old}, {term}"))
    writer.do(f"store {type} {new}, ptr {pointer}{tag}")


@lowers(ops.undo)
def _undo(writer: BodyWriter, instruction: Instruction) -> None:
    tape, array, *indices, value = instruction.operands
    if array.type is TAPE:
        return tapes.undo(writer, instruction)
    pointer = _address(writer, array, writer.operands(indices))
    site = tapes.growth_site(writer, instruction)
    memory = f"ptr {writer.scalar(tape)}", f"ptr {writer.owner(array)}", f"ptr {pointer}"
    writer.leave_unless_zero(
        writer.support("i64", "note_undo", "ptr %ctx", site, *memory, _width(array))
    )
    _store(writer, pointer, value)


@lowers(ops.settle_array)
def _settle_array(writer: BodyWriter, instruction: Instruction) -> None:
    (array,) = instruction.operands
    met_nan = writer.support("i64", "settle", f"ptr {writer.spill([array])}", array.type.rank)
    if writer.options.fast:
        writer.fail_if(writer.let(f"icmp ne i64 {met_nan}, 0"), GAVE_UP)


@lowers(ops.matmul)
def _matmul(writer: BodyWriter, instruction: Instruction) -> None:
    derivatives = 0 if writer.options.fast else _DERIVATIVES[instruction.attrs.get("derivative")]
    message = "no memory for a matrix product of {} elements"
    site = writer.unit.site(instruction.loc, "MemoryError", message, [I64])
    how = (
        f"ptr {writer.spill(instruction.operands)}",
        derivatives,
        int("overwrite" in instruction.attrs),
    )
    writer.leave_unless_zero(writer.support("i64", "matmul", "ptr %ctx", site, *how, part="matmul"))
    c, a, _ = map(writer.array, instruction.operands)
    writer.fuel.charge(*c.sizes, a.sizes[1])
