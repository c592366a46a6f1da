"""Arithmetic, with Python's checks on integers, and the arithmetic of derivatives."""

from __future__ import annotations

from adsil.backend.lowering.elementary import call_function
from adsil.backend.lowering.writer import REGISTER, Writer, lowers, number
from adsil.backend.support.records import GAVE_UP, NO_DERIVATIVE
from adsil.backend.text import double
from adsil.ir import ops
from adsil.ir.module import Instruction, Value
from adsil.ir.types import F64, I64

_OVERFLOW = "integer overflow: the result does not fit in 64 bits"
_LOWEST = -(2**63)
_FLOAT_PREDICATES = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "ne": "une"}
_INTEGER_PREDICATES = {"lt": "slt", "le": "sle", "gt": "sgt", "ge": "sge", "eq": "eq", "ne": "ne"}


def lower_by_table(writer: Writer, instruction: Instruction) -> None:
    """An operation that declares its own LLVM form."""
    op, type = instruction.op, instruction.operands[0].type.scalar
    operands = writer.operands(instruction.operands)
    if op.c_name:
        result = call_function(writer, op.c_name, operands)
    else:
        result = writer.let(op.llvm[type.kind].format(*operands, t=type.llvm, suffix=type))
    writer.values[instruction.results[0]] = result


def _overflow_if(writer: Writer, instruction: Instruction, condition: str) -> None:
    writer.fail_if(condition, writer.unit.site(instruction.loc, "OverflowError", _OVERFLOW))


def _is_derivative_product(value: Value) -> bool:
    return value.definition is not None and value.definition.op in (ops.scale, ops.scale_both)


def _float_flags(writer: Writer, instruction: Instruction) -> str:
    """A product and a sum fuse only if both say `contract`, so the user's own sums never do."""
    if not writer.options.optimises:
        return ""
    if "reorder" in instruction.attrs:
        return "reassoc contract "
    if instruction.op is ops.mul:
        return "contract "
    fuses = writer.options.fast and any(map(_is_derivative_product, instruction.operands))
    return "contract " if fuses else ""


@lowers(ops.add, ops.sub, ops.mul)
def _arithmetic(writer: Writer, instruction: Instruction) -> None:
    name, result = instruction.op.name, instruction.results[0]
    a, b = writer.operands(instruction.operands)
    if result.type is F64:
        flags = _float_flags(writer, instruction)
        writer.values[result] = writer.let(f"f{name} {flags}double {a}, {b}")
    elif "unchecked" in instruction.attrs:
        lower_by_table(writer, instruction)
    else:
        pair = writer.let(f"call {{i64, i1}} @llvm.s{name}.with.overflow.i64(i64 {a}, i64 {b})")
        writer.values[result] = writer.let(f"extractvalue {{i64, i1}} {pair}, 0")
        _overflow_if(writer, instruction, writer.let(f"extractvalue {{i64, i1}} {pair}, 1"))


@lowers(ops.neg, ops.abs_)
def _sign(writer: Writer, instruction: Instruction) -> None:
    if instruction.may_fail:
        operand = writer.scalar(instruction.operands[0])
        _overflow_if(writer, instruction, writer.let(f"icmp eq i64 {operand}, {_LOWEST}"))
    lower_by_table(writer, instruction)


@lowers(ops.floor_div, ops.floor_mod)
def _floor_division(writer: Writer, instruction: Instruction) -> None:
    let, divides = writer.let, instruction.op is ops.floor_div
    a, b = writer.operands(instruction.operands)
    known = number(b)
    if known is not None and known > 0 and not known & (known - 1):
        form = f"ashr i64 {a}, {known.bit_length() - 1}" if divides else f"and i64 {a}, {known - 1}"
        writer.values[instruction.result] = let(form)
        return
    if known is None or known in (0, -1):
        if instruction.may_fail:
            message = "integer division or modulo by zero" if divides else "integer modulo by zero"
            site = writer.unit.site(instruction.loc, "ZeroDivisionError", message)
            writer.fail_if(let(f"icmp eq i64 {b}, 0"), site)
        lowest, minus_one = let(f"icmp eq i64 {a}, {_LOWEST}"), let(f"icmp eq i64 {b}, -1")
        traps = let(f"and i1 {lowest}, {minus_one}")
        if not divides:
            b = let(f"select i1 {traps}, i64 1, i64 {b}")
        elif instruction.may_fail:
            _overflow_if(writer, instruction, traps)
    rest = let(f"srem i64 {a}, {b}")
    opposite = let(f"icmp slt i64 {let(f'xor i64 {rest}, {b}')}, 0")
    rounded_up = let(f"and i1 {opposite}, {let(f'icmp ne i64 {rest}, 0')}")
    correction = let(f"select i1 {rounded_up}, i64 {-1 if divides else b}, i64 0")
    truncated = let(f"sdiv i64 {a}, {b}") if divides else rest
    writer.values[instruction.result] = let(f"add i64 {truncated}, {correction}")


@lowers(ops.shift_right)
def _shift_right(writer: Writer, instruction: Instruction) -> None:
    a, count = writer.operands(instruction.operands)
    count = writer.let(f"and i64 {count}, 63")
    writer.values[instruction.result] = writer.let(f"ashr i64 {a}, {count}")


@lowers(ops.to_int)
def _to_int(writer: Writer, instruction: Instruction) -> None:
    if instruction.may_fail:
        let, x = writer.let, writer.scalar(instruction.operands[0])
        site = writer.unit.site(
            instruction.loc, "ValueError", "cannot convert float NaN to integer"
        )
        writer.fail_if(let(f"fcmp uno double {x}, 0.0"), site)
        low = let(f"fcmp olt double {x}, {double(_LOWEST)}")
        high = let(f"fcmp oge double {x}, {double(-_LOWEST)}")
        _overflow_if(writer, instruction, let(f"or i1 {low}, {high}"))
    lower_by_table(writer, instruction)


@lowers(ops.min_, ops.max_)
def _extreme(writer: Writer, instruction: Instruction) -> None:
    let, name = writer.let, instruction.op.name
    a, b = writer.operands(instruction.operands)
    if instruction.result.type is I64:
        result = let(f"call i64 @llvm.s{name}.i64(i64 {a}, i64 {b})")
    elif instruction in writer.hints.reductions:  # the form that vectorises; it keeps NaN too
        result = let(f"call nsz double @llvm.{name}imum.f64(double {a}, double {b})")
    else:
        beats = let(f"fcmp {'olt' if name == 'min' else 'ogt'} double {b}, {a}")
        better = let(f"select i1 {beats}, double {b}, double {a}")
        result = let(f"select i1 {let(f'fcmp uno double {b}, 0.0')}, double {b}, double {better}")
    writer.values[instruction.result] = result


@lowers(ops.cmp)
def _compare(writer: Writer, instruction: Instruction) -> None:
    if instruction in writer.bounds.needless:
        return
    predicate = instruction.attrs["predicate"]
    a, b = writer.operands(instruction.operands)
    if instruction.operands[0].type is F64:
        text = f"fcmp {_FLOAT_PREDICATES[predicate]} double {a}, {b}"
    else:
        text = f"icmp {_INTEGER_PREDICATES[predicate]} i64 {a}, {b}"
    writer.values[instruction.result] = writer.let(text)


@lowers(ops.select)
def _select(writer: Writer, instruction: Instruction) -> None:
    condition, a, b = writer.operands(instruction.operands)
    type = REGISTER[instruction.result.type]
    writer.values[instruction.result] = writer.let(f"select i1 {condition}, {type} {a}, {type} {b}")


@lowers(ops.copy, ops.detach)
def _copy(writer: Writer, instruction: Instruction) -> None:
    writer.values[instruction.result] = writer.scalar(instruction.operands[0])


@lowers(ops.polygamma)
def _polygamma(writer: Writer, instruction: Instruction) -> None:
    order, x = writer.operands(instruction.operands)
    arguments = f"i64 {order}", f"double {x}"
    writer.values[instruction.result] = writer.support(
        "double", "polygamma", *arguments, part="special", effects="willreturn memory(none)"
    )


@lowers(ops.scale, ops.scale_both)
def _scale(writer: Writer, instruction: Instruction) -> None:
    let = writer.let
    a, b = writer.operands(instruction.operands)
    if writer.options.fast:
        writer.values[instruction.result] = let(f"fmul contract double {a}, {b}")
        return
    result = let(f"fadd double {let(f'fmul double {a}, {b}')}, 0.0")
    for derivative in (a,) if instruction.op is ops.scale else (a, b):
        absent = let(f"icmp eq i64 {let(f'bitcast double {derivative} to i64')}, {NO_DERIVATIVE}")
        result = let(f"select i1 {absent}, double -0.0, double {result}")
    writer.values[instruction.result] = result


@lowers(ops.seed)
def _seed(writer: Writer, instruction: Instruction) -> None:
    x = writer.scalar(instruction.operands[0])
    if not writer.options.fast:
        x = writer.let(
            f"select i1 {writer.let(f'fcmp oeq double {x}, 0.0')}, double -0.0, double {x}"
        )
    writer.values[instruction.result] = x


@lowers(ops.settle)
def _settle(writer: Writer, instruction: Instruction) -> None:
    x = writer.scalar(instruction.operands[0])
    if writer.options.fast:
        writer.fail_if(writer.let(f"fcmp uno double {x}, 0.0"), GAVE_UP)
    writer.values[instruction.result] = writer.let(f"fadd double {x}, 0.0")
