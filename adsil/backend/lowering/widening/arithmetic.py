"""Scalar operations on all lanes. One that has no vector form here is done lane by lane."""

from __future__ import annotations

from collections.abc import Callable

from adsil.backend.lowering import scalars
from adsil.backend.lowering.body import LOWERINGS
from adsil.backend.lowering.elementary import INSTRUCTIONS, vector_forms
from adsil.backend.lowering.widening.lanes import MASK, WIDTH, WORDS, Lanes, Linear
from adsil.backend.support.records import GAVE_UP
from adsil.backend.text import double
from adsil.ir import ops
from adsil.ir.module import Instruction, Value
from adsil.ir.types import I64

# From an instruction and its vector type, to its result. None if it has no vector form after all.
Form = Callable[[Lanes, Instruction, str], str | Linear | None]
_FORMS: dict[ops.Op, Form] = {}


def _form_of(*operations: ops.Op) -> Callable[[Form], Form]:
    def register(form: Form) -> Form:
        _FORMS.update(dict.fromkeys(operations, form))
        return form

    return register


def compute(lanes: Lanes, instruction: Instruction) -> None:
    """Any pure instruction."""
    op, result = instruction.op, instruction.result
    if result not in lanes.varying:
        _as_scalar(lanes, instruction)
        return
    form = _FORMS.get(op, _call if op.c_name else None)
    held = form and form(lanes, instruction, lanes.type(instruction.operands[-1]))
    lanes.held[result] = held or _lane_by_lane(lanes, instruction)


def require(lanes: Lanes, condition: Value) -> None:
    """Leave the vector loop unless it holds in all running lanes."""
    made, writer = condition.definition, lanes.writer
    if condition not in lanes.varying:
        if made and made in writer.bounds.needless:
            _as_scalar(lanes, made)
        broken = lanes.let(f"xor i1 {writer.scalar(condition)}, true")
        writer.branch_rarely(broken, lanes.way_out)
        return
    if made and made.op is ops.cmp and made.attrs["predicate"] in ops.SWAPPED and not lanes.mask:
        a, b = map(lanes.linear, made.operands)
        if a and b:  # what holds at both ends holds between them
            for lane in (0, WIDTH - 1):
                test = f"s{ops.NEGATED[made.attrs['predicate']]}"
                broken = lanes.let(f"icmp {test} i64 {lanes.at(a, lane)}, {lanes.at(b, lane)}")
                writer.branch_rarely(broken, lanes.way_out)
            return
    lanes.leave_if_any(lanes.negated(lanes.vector(condition)))


def _as_scalar(lanes: Lanes, instruction: Instruction) -> str:
    writer = lanes.writer
    writer.on_failure = lanes.way_out
    if instruction.op is ops.cmp:  # which the scalar code may leave to a merged check
        a, b = writer.operands(instruction.operands)
        test = f"{scalars.comparison(instruction)} {instruction.operands[0].type.scalar.llvm}"
        writer.values[instruction.result] = writer.let(f"{test} {a}, {b}")
    else:
        LOWERINGS.get(instruction.op, scalars.lower_by_table)(writer, instruction)
    writer.on_failure = ""
    return writer.scalar(instruction.result)


def _one(value: Value) -> str:
    return "1.0" if value.type.is_float else "1"


def _lane_by_lane(lanes: Lanes, instruction: Instruction) -> str:
    varying = [value for value in instruction.operands if value in lanes.varying]
    columns, results = [lanes.each(value, _one(value)) for value in varying], []
    for operands in zip(*columns, strict=True):
        lanes.writer.values.update(zip(varying, operands, strict=True))
        results.append(_as_scalar(lanes, instruction))
    return lanes.assemble(instruction.result.type.scalar.llvm, results)


def _intrinsic(lanes: Lanes, name: str, value: Value, operands: list[str]) -> str:
    t, scalar = lanes.type(value), value.type.scalar
    suffix = f"v{WIDTH}{'f' if scalar.is_float else 'i'}{scalar.bits}"
    listed = ", ".join(f"{t} {operand}" for operand in operands)
    return lanes.let(f"call {t} @llvm.{name}.{suffix}({listed})")


@_form_of(ops.add, ops.sub, ops.mul)
def _arithmetic(lanes: Lanes, instruction: Instruction, t: str) -> str | Linear:
    name, let = instruction.op.name, lanes.let
    if instruction.result.type.is_float:
        flags = scalars.float_flags(lanes.writer, instruction, "reorder" in instruction.attrs)
        return let(f"f{name} {flags}{t} {', '.join(map(lanes.vector, instruction.operands))}")
    if instruction.may_fail:
        operands = ", ".join(f"{t} {lanes.vector(value)}" for value in instruction.operands)
        pair = let(f"call {{{t}, {MASK}}} @llvm.s{name}.with.overflow.v{WIDTH}i64({operands})")
        lanes.leave_if_any(let(f"extractvalue {{{t}, {MASK}}} {pair}, 1"))
    a, b = map(lanes.linear, instruction.operands)
    if a and b and name == "add":
        return Linear(*map(lanes.plus, a, b))
    if a and b and name == "sub":
        return Linear(*(lanes.plus(x, lanes.times(y, "-1")) for x, y in zip(a, b, strict=True)))
    if a and b and "0" in (a.stride, b.stride):
        moving, factor = (a, b.first) if b.stride == "0" else (b, a.first)
        return Linear(*(lanes.times(part, factor) for part in moving))
    return let(f"{name} {t} {', '.join(map(lanes.vector, instruction.operands))}")


@_form_of(ops.div, ops.and_, ops.or_, ops.xor, ops.wrapping_add, ops.wrapping_sub, ops.wrapping_mul)
def _by_table(lanes: Lanes, instruction: Instruction, t: str) -> str:
    pattern = instruction.op.llvm[instruction.result.type.scalar.kind]
    return lanes.let(pattern.format(*map(lanes.vector, instruction.operands), t=t))


@_form_of(ops.not_)
def _not(lanes: Lanes, instruction: Instruction, t: str) -> str:
    return lanes.negated(lanes.vector(instruction.operands[0]))


@_form_of(ops.neg, ops.abs_)
def _sign(lanes: Lanes, instruction: Instruction, t: str) -> str | None:
    (x,) = instruction.operands
    if not x.type.is_float:
        return None
    if instruction.op is ops.neg:
        return lanes.let(f"fneg {t} {lanes.vector(x)}")
    return _intrinsic(lanes, "fabs", x, [lanes.vector(x)])


@_form_of(ops.shift_left, ops.shift_right)
def _shift(lanes: Lanes, instruction: Instruction, t: str) -> str:
    a, count = map(lanes.vector, instruction.operands)
    right = "ashr" if instruction.result.type is I64 else "lshr"
    name = "shl" if instruction.op is ops.shift_left else right
    return lanes.let(f"{name} {t} {a}, {lanes.let(f'and {t} {count}, splat (i64 63)')}")


@_form_of(ops.convert, ops.to_float)
def _convert(lanes: Lanes, instruction: Instruction, t: str) -> str:
    (x,), result = instruction.operands, instruction.result
    name = scalars.conversion(x.type.scalar, result.type.scalar)
    return lanes.let(f"{name} {t} {lanes.vector(x)} to {lanes.type(result)}")


@_form_of(ops.to_int)
def _to_int(lanes: Lanes, instruction: Instruction, t: str) -> str:
    x, scalar = lanes.vector(instruction.operands[0]), instruction.operands[0].type.scalar.llvm
    for test, end in (("ult", -(2**63)), ("uge", 2**63)) if instruction.may_fail else ():
        lanes.leave_if_any(lanes.let(f"fcmp {test} {t} {x}, {lanes.splat(scalar, double(end))}"))
    return lanes.let(f"freeze {WORDS} {lanes.let(f'fptosi {t} {x} to {WORDS}')}")


@_form_of(ops.min_, ops.max_)
def _extreme(lanes: Lanes, instruction: Instruction, t: str) -> str:
    (a, b), name, result = (
        map(lanes.vector, instruction.operands),
        instruction.op.name,
        instruction.result,
    )
    if result.type.is_integer:
        return _intrinsic(lanes, scalars.signedness(result.type.scalar) + name, result, [a, b])
    beats = lanes.let(f"fcmp {'olt' if name == 'min' else 'ogt'} {t} {b}, {a}")
    is_nan = lanes.let(f"fcmp uno {t} {b}, zeroinitializer")
    return lanes.choose(is_nan, t, b, lanes.choose(beats, t, b, a))


@_form_of(ops.cmp)
def _compare(lanes: Lanes, instruction: Instruction, t: str) -> str:
    a, b = map(lanes.vector, instruction.operands)
    return lanes.let(f"{scalars.comparison(instruction)} {t} {a}, {b}")


@_form_of(ops.select)
def _select(lanes: Lanes, instruction: Instruction, t: str) -> str:
    condition, a, b = map(lanes.vector, instruction.operands)
    return lanes.choose(condition, t, a, b)


@_form_of(ops.copy, ops.detach)
def _copy(lanes: Lanes, instruction: Instruction, t: str) -> str | Linear:
    (source,) = instruction.operands
    return lanes.linear(source) or lanes.vector(source)


@_form_of(ops.scale, ops.scale_down, ops.scale_both)
def _scale(lanes: Lanes, instruction: Instruction, t: str) -> str:
    let, scalar = lanes.let, instruction.result.type.scalar
    a, b = map(lanes.vector, instruction.operands)
    name = "fdiv" if instruction.op is ops.scale_down else "fmul"
    if lanes.writer.options.fast:
        return let(f"{name} {'contract' if name == 'fmul' else 'arcp contract'} {t} {a}, {b}")
    result = let(f"fadd {t} {let(f'{name} {t} {a}, {b}')}, zeroinitializer")
    for derivative in (a, b) if instruction.op is ops.scale_both else (a,):
        is_absent = lanes.is_minus_zero(instruction.result, derivative)
        result = lanes.choose(is_absent, t, lanes.splat(scalar.llvm, "-0.0"), result)
    return result


@_form_of(ops.seed)
def _seed(lanes: Lanes, instruction: Instruction, t: str) -> str:
    x = lanes.vector(instruction.operands[0])
    if lanes.writer.options.fast:
        return x
    none = lanes.splat(instruction.result.type.scalar.llvm, "-0.0")
    return lanes.choose(lanes.let(f"fcmp oeq {t} {x}, zeroinitializer"), t, none, x)


@_form_of(ops.settle)
def _settle(lanes: Lanes, instruction: Instruction, t: str) -> str:
    x = lanes.vector(instruction.operands[0])
    if lanes.writer.options.fast:
        is_nan = lanes.let(f"fcmp uno {t} {x}, zeroinitializer")
        lanes.writer.fail_if(lanes.any(lanes.running(is_nan)), GAVE_UP)
    return lanes.let(f"fadd {t} {x}, zeroinitializer")


@_form_of(ops.tanh_slope)
def _call(lanes: Lanes, instruction: Instruction, t: str) -> str | None:
    """Idle lanes are given a number on which no function takes its slow path."""
    op, result = instruction.op, instruction.result
    name, scalar = op.c_name or op.name, result.type.scalar
    if name in INSTRUCTIONS:
        return _intrinsic(lanes, name, result, list(map(lanes.vector, instruction.operands)))
    forms = vector_forms(lanes.writer.output, name, scalar, len(instruction.operands))
    width = max((width for width in forms if width <= WIDTH), default=0)
    if not width:
        return None
    operands = [lanes.masked(value, "0.5") for value in instruction.operands]
    part, pieces = f"<{width} x {scalar.llvm}>", []
    for start in range(0, WIDTH, width):
        taken = (lanes.shuffle(t, x, "poison", range(start, start + width)) for x in operands)
        listed = ", ".join(f"{part} {operand}" for operand in taken)
        pieces.append(lanes.let(f"call {part} @{forms[width]}({listed})"))
    while len(pieces) > 1:
        part, width = f"<{width} x {scalar.llvm}>", 2 * width
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [lanes.shuffle(part, a, b, range(width)) for a, b in pairs]
    return pieces[0]
