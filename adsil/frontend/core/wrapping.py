"""NumPy's integer arithmetic, which wraps, on IR values of one integer type.

Operations are named as in `values.Staged`. None of them fails or branches.
"""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import ZEROS, Const, Value, const
from adsil.ir.types import I1, I64, U64, Type

_DIRECT = {
    **{"add": ops.wrapping_add, "sub": ops.wrapping_sub, "mul": ops.wrapping_mul},
    **{"and": ops.and_, "or": ops.or_, "xor": ops.xor},
}


def _word(type: Type) -> Type:
    """The type in which a division or a shift is done."""
    return U64 if type is U64 else I64


def unary(builder: Builder, name: str, x: Value) -> Value:
    type = x.type.scalar
    if name == "invert":
        return builder.op(ops.xor, x, const(type.nearest(-1), type))
    if name == "pos" or (name == "abs" and type.kind == "u"):
        return x
    negated = builder.op(ops.wrapping_sub, ZEROS[type], x)
    return negated if name == "neg" else builder.op(ops.max_, x, negated)


def binary(builder: Builder, name: str, x: Value, y: Value) -> Value:
    """An exponent must not be negative."""
    if name in _DIRECT:
        return builder.op(_DIRECT[name], x, y)
    a, b = (builder.convert(value, _word(x.type)) for value in (x, y))
    if name == "pow":
        result = _power(builder, a, b)
    elif name in ("lshift", "rshift"):
        result = _shift(builder, name, a, b)
    else:
        result = _divide(builder, name, a, b)
    return builder.convert(result, x.type)


def _divide(builder: Builder, name: str, a: Value, b: Value) -> Value:
    op = ops.floor_div if name == "floordiv" else ops.floor_mod
    if isinstance(b, Const) and b.value > 0:
        return builder.op(op, a, b, unchecked=True)
    # A divisor of 0 or -1, on which the processor may trap, is as good as a factor.
    is_factor = builder.cmp("eq", b, ZEROS[b.type])
    if b.type is I64:
        is_factor = builder.op(ops.or_, is_factor, builder.cmp("eq", b, -1))
    divisor = builder.op(ops.select, is_factor, const(1, b.type), b)
    result = builder.op(op, a, divisor, unchecked=True)
    if op is ops.floor_mod:
        return result
    return builder.op(ops.select, is_factor, builder.op(ops.wrapping_mul, a, b), result)


def _shift(builder: Builder, name: str, a: Value, count: Value) -> Value:
    """A count that is negative or too large shifts every bit out."""
    is_small = builder.folded(ops.cmp, builder.convert(count, U64), const(64, U64), predicate="lt")
    if name == "rshift" and a.type is I64:
        return builder.op(ops.shift_right, a, builder.folded(ops.select, is_small, count, 63))
    shifted = builder.op(ops.shift_left if name == "lshift" else ops.shift_right, a, count)
    return builder.op(ops.select, is_small, shifted, ZEROS[a.type])


def _power(builder: Builder, base: Value, exponent: Value) -> Value:
    one = const(1, base.type)

    def times(a: Value, b: Value) -> Value:
        return builder.op(ops.wrapping_mul, a, b)

    if isinstance(exponent, Const):
        result: Value = base if exponent.value else one
        for bit in bin(abs(exponent.value))[3:]:
            result = times(result, result)
            result = times(result, base) if bit == "1" else result
        return result

    def step(_: Value, state: list[Value]) -> list[Value]:
        product, square, rest = state
        is_odd = builder.cmp("eq", builder.op(ops.and_, rest, one), one)
        factor = builder.op(ops.select, is_odd, square, one)
        rest = builder.op(ops.shift_right, rest, one)
        return [times(product, factor), times(square, square), rest]

    is_short = builder.cmp("lt", exponent, const(16, exponent.type))
    return builder.fold(builder.op(ops.select, is_short, 4, 64), [one, base, exponent], step)[0]


def compare(builder: Builder, predicate: str, x: Value, y: Value) -> Value:
    """Compare two integers or booleans, of any types, by their values."""
    if x.type is y.type is not I1:
        return builder.cmp(predicate, x, y)
    word = U64 if U64 in (x.type, y.type) else I64
    result = builder.cmp(predicate, builder.convert(x, word), builder.convert(y, word))
    for signed, signs in ((x, (-1, 0)), (y, (0, -1))):
        if word is U64 and signed.type.scalar.kind == "i":
            is_negative = builder.cmp("lt", signed, ZEROS[signed.type])
            result = builder.op(ops.select, is_negative, ops.PREDICATES[predicate](*signs), result)
    return result
