"""Arithmetic, with Python's checks on integers, and the arithmetic of derivatives."""

from __future__ import annotations

from adsil.backend.lowering.body import BodyWriter, lowers
from adsil.backend.lowering.elementary import call_function, call_tanh_slope
from adsil.backend.lowering.writer import number
from adsil.backend.support.records import GAVE_UP
from adsil.backend.text import double
from adsil.ir import ops
from adsil.ir.analysis.affine import is_wrap
from adsil.ir.module import Instruction, Value
from adsil.ir.types import ScalarType

_OVERFLOW = "integer overflow: the result does not fit in 64 bits"
_SCALINGS = (ops.scale, ops.scale_down, ops.scale_both)
_LOWEST = -(2**63)
_FLOAT_PREDICATES = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "ne": "une"}


def _type(instruction: Instruction) -> ScalarType:
    return instruction.operands[-1].type.scalar


def signedness(type: ScalarType) -> str:
    return "s" if type.kind == "i" else "u"


def lower_by_table(writer: BodyWriter, instruction: Instruction) -> None:
    """An operation that declares its own LLVM form."""
    op, type = instruction.op, _type(instruction)
    operands = writer.operands(instruction.operands)
    if op.c_name:
        result = call_function(writer, op.c_name, type, operands)
    else:
        result = writer.let(op.llvm[type.kind].format(*operands, t=type.llvm, suffix=type))
    writer.values[instruction.results[0]] = result


def _overflow_if(writer: BodyWriter, instruction: Instruction, condition: str) -> None:
    writer.fail_if(condition, writer.unit.site(instruction.loc, "OverflowError", _OVERFLOW))


def _is_derivative_product(value: Value) -> bool:
    return value.definition is not None and value.definition.op in _SCALINGS


def float_flags(writer: BodyWriter, instruction: Instruction, is_free: bool) -> str:
    """Only a free sum changes its order, and only a derivative's product fuses with a sum."""
    if not writer.options.optimises:
        return ""
    fuses = writer.options.fast and any(map(_is_derivative_product, instruction.operands))
    return "reassoc " * is_free + "contract " * fuses


@lowers(ops.add, ops.sub, ops.mul)
def _arithmetic(writer: BodyWriter, instruction: Instruction) -> None:
    name, result = instruction.op.name, instruction.results[0]
    a, b = writer.operands(instruction.operands)
    type = _type(instruction)
    t = type.llvm
    if type.is_float:
        flags = float_flags(writer, instruction, "reorder" in instruction.attrs)
        writer.values[result] = writer.let(f"f{name} {flags}{t} {a}, {b}")
    elif "unchecked" in instruction.attrs:
        lower_by_table(writer, instruction)
    else:
        checked = f"@llvm.{signedness(type)}{name}.with.overflow.{t}"
        pair = writer.let(f"call {{{t}, i1}} {checked}({t} {a}, {t} {b})")
        writer.values[result] = writer.let(f"extractvalue {{{t}, i1}} {pair}, 0")
        _overflow_if(writer, instruction, writer.let(f"extractvalue {{{t}, i1}} {pair}, 1"))


@lowers(ops.neg, ops.abs_)
def _sign(writer: BodyWriter, instruction: Instruction) -> None:
    if instruction.may_fail:
        operand = writer.scalar(instruction.operands[0])
        type = _type(instruction)
        is_lowest = writer.let(f"icmp eq {type.llvm} {operand}, {type.integers.start}")
        _overflow_if(writer, instruction, is_lowest)
    lower_by_table(writer, instruction)


@lowers(ops.floor_div, ops.floor_mod)
def _floor_division(writer: BodyWriter, instruction: Instruction) -> None:
    a, b = writer.operands(instruction.operands)
    if not (writer.options.optimises and number(b) is None and is_wrap(instruction)):
        _divide(writer, instruction)
        return
    ends = writer.let(f"icmp slt i64 {a}, 0"), writer.let(f"icmp sge i64 {a}, {b}")
    wraps = writer.let(f"or i1 {ends[0]}, {ends[1]}")
    usual, rare, back = writer.label, writer.fresh("b"), writer.fresh("b")
    writer.do(f"br i1 {wraps}, label %{rare}, label %{back}")
    writer.begin(rare)
    _divide(writer, instruction)
    ways = f"[{a}, %{usual}], [{writer.scalar(instruction.result)}, %{writer.label}]"
    writer.do(f"br label %{back}")
    writer.begin(back)
    writer.values[instruction.result] = writer.let(f"phi i64 {ways}")


def _divide(writer: BodyWriter, instruction: Instruction) -> None:
    let, divides = writer.let, instruction.op is ops.floor_div
    a, b = writer.operands(instruction.operands)
    known = number(b)
    if not known and instruction.may_fail:
        message = "integer division or modulo by zero" if divides else "integer modulo by zero"
        site = writer.unit.site(instruction.loc, "ZeroDivisionError", message)
        writer.fail_if(let(f"icmp eq i64 {b}, 0"), site)
    if _type(instruction).kind == "u":
        writer.values[instruction.result] = let(f"{'udiv' if divides else 'urem'} i64 {a}, {b}")
        return
    if known is not None and known > 0 and not known & (known - 1):
        form = f"ashr i64 {a}, {known.bit_length() - 1}" if divides else f"and i64 {a}, {known - 1}"
        writer.values[instruction.result] = let(form)
        return
    if known is None or known in (0, -1):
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


@lowers(ops.shift_left, ops.shift_right)
def _shift(writer: BodyWriter, instruction: Instruction) -> None:
    a, count = writer.operands(instruction.operands)
    count = writer.let(f"and i64 {count}, 63")
    right = "ashr" if _type(instruction).kind == "i" else "lshr"
    name = "shl" if instruction.op is ops.shift_left else right
    writer.values[instruction.result] = writer.let(f"{name} i64 {a}, {count}")


def conversion(old: ScalarType, new: ScalarType) -> str:
    if old.is_float:
        return "fpext" if new.bits > old.bits else "fptrunc"
    if new.is_float:
        return f"{signedness(old)}itofp"
    if new.bits > old.bits:
        return "sext" if old.kind == "i" else "zext"
    return "trunc" if new.bits < old.bits else "bitcast"


@lowers(ops.convert)
def _convert(writer: BodyWriter, instruction: Instruction) -> None:
    old, new = _type(instruction), instruction.result.type.scalar
    name, operand = conversion(old, new), writer.scalar(instruction.operands[0])
    writer.values[instruction.result] = writer.let(f"{name} {old.llvm} {operand} to {new.llvm}")


@lowers(ops.to_int)
def _to_int(writer: BodyWriter, instruction: Instruction) -> None:
    if instruction.may_fail:
        let, x, t = writer.let, writer.scalar(instruction.operands[0]), _type(instruction).llvm
        site = writer.unit.site(
            instruction.loc, "ValueError", "cannot convert float NaN to integer"
        )
        writer.fail_if(let(f"fcmp uno {t} {x}, 0.0"), site)
        low = let(f"fcmp olt {t} {x}, {double(_LOWEST)}")
        high = let(f"fcmp oge {t} {x}, {double(-_LOWEST)}")
        _overflow_if(writer, instruction, let(f"or i1 {low}, {high}"))
    lower_by_table(writer, instruction)


@lowers(ops.min_, ops.max_)
def _extreme(writer: BodyWriter, instruction: Instruction) -> None:
    let, name, type = writer.let, instruction.op.name, _type(instruction)
    (a, b), t = writer.operands(instruction.operands), type.llvm
    if type.is_integer:
        result = let(f"call {t} @llvm.{signedness(type)}{name}.{t}({t} {a}, {t} {b})")
    elif instruction in writer.hints.reductions:  # the form that vectorises; it keeps NaN too
        result = let(f"call nsz {t} @llvm.{name}imum.{type}({t} {a}, {t} {b})")
    else:
        beats = let(f"fcmp {'olt' if name == 'min' else 'ogt'} {t} {b}, {a}")
        better = let(f"select i1 {beats}, {t} {b}, {t} {a}")
        result = let(f"select i1 {let(f'fcmp uno {t} {b}, 0.0')}, {t} {b}, {t} {better}")
    writer.values[instruction.result] = result


def comparison(instruction: Instruction) -> str:
    predicate, type = instruction.attrs["predicate"], _type(instruction)
    if type.is_float:
        return f"fcmp {_FLOAT_PREDICATES[predicate]}"
    return f"icmp {'' if predicate in ('eq', 'ne') else signedness(type)}{predicate}"


@lowers(ops.cmp)
def _compare(writer: BodyWriter, instruction: Instruction) -> None:
    if instruction in writer.bounds.needless:
        return
    (a, b), t = writer.operands(instruction.operands), _type(instruction).llvm
    writer.values[instruction.result] = writer.let(f"{comparison(instruction)} {t} {a}, {b}")


@lowers(ops.select)
def _select(writer: BodyWriter, instruction: Instruction) -> None:
    condition, a, b = writer.operands(instruction.operands)
    type = _type(instruction).llvm
    writer.values[instruction.result] = writer.let(f"select i1 {condition}, {type} {a}, {type} {b}")


@lowers(ops.copy, ops.detach)
def _copy(writer: BodyWriter, instruction: Instruction) -> None:
    writer.values[instruction.result] = writer.scalar(instruction.operands[0])


@lowers(ops.polygamma)
def _polygamma(writer: BodyWriter, instruction: Instruction) -> None:
    order, x = writer.operands(instruction.operands)
    arguments = f"i64 {order}", f"double {x}"
    writer.values[instruction.result] = writer.support(
        "double", "polygamma", *arguments, part="special", effects="willreturn memory(none)"
    )


@lowers(ops.tanh_slope)
def _tanh_slope(writer: BodyWriter, instruction: Instruction) -> None:
    operands = writer.operands(instruction.operands)
    writer.values[instruction.result] = call_tanh_slope(writer, _type(instruction), operands)


@lowers(*_SCALINGS)
def _scale(writer: BodyWriter, instruction: Instruction) -> None:
    let, type = writer.let, _type(instruction)
    (a, b), t = writer.operands(instruction.operands), type.llvm
    name = "fdiv" if instruction.op is ops.scale_down else "fmul"
    if writer.options.fast:
        flags = "contract" if name == "fmul" else "arcp contract"  # one reciprocal may serve many
        writer.values[instruction.result] = let(f"{name} {flags} {t} {a}, {b}")
        return
    result = let(f"fadd {t} {let(f'{name} {t} {a}, {b}')}, 0.0")
    for derivative in (a, b) if instruction.op is ops.scale_both else (a,):
        bits = let(f"bitcast {t} {derivative} to i{type.bits}")
        absent = let(f"icmp eq i{type.bits} {bits}, {-(1 << type.bits - 1)}")  # just the sign bit
        result = let(f"select i1 {absent}, {t} -0.0, {t} {result}")
    writer.values[instruction.result] = result


@lowers(ops.seed)
def _seed(writer: BodyWriter, instruction: Instruction) -> None:
    x, t = writer.scalar(instruction.operands[0]), _type(instruction).llvm
    if not writer.options.fast:
        x = writer.let(f"select i1 {writer.let(f'fcmp oeq {t} {x}, 0.0')}, {t} -0.0, {t} {x}")
    writer.values[instruction.result] = x


@lowers(ops.settle)
def _settle(writer: BodyWriter, instruction: Instruction) -> None:
    x, t = writer.scalar(instruction.operands[0]), _type(instruction).llvm
    if writer.options.fast:
        is_nan, flag = writer.let(f"fcmp uno {t} {x}, 0.0"), writer.hints.met_nan
        if writer.hints.group(writer.block):
            so_far = writer.let(f"load i1, ptr {flag}")
            writer.do(f"store i1 {writer.let(f'or i1 {so_far}, {is_nan}')}, ptr {flag}")
        else:
            writer.fail_if(is_nan, GAVE_UP)
    writer.values[instruction.result] = writer.let(f"fadd {t} {x}, 0.0")
