"""Arithmetic on numbers, with Python's meaning, or NumPy's if either operand is NumPy's."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adsil.frontend.core import abstract
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import catches, check, throw
from adsil.frontend.core.flow import branch
from adsil.frontend.core.values import (
    Constant,
    Numeric,
    PyValue,
    Scalar,
    is_numpy,
    kind_of,
    scalar_of,
)
from adsil.frontend.core.widening import Widener
from adsil.ir import ops
from adsil.ir.module import Const, Value, const
from adsil.ir.types import F64, I1, I64, Type

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "**", "matmul": "@", "and": "&", "or": "|", "xor": "^", "lshift": "<<"},
    **{"rshift": ">>", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="},
    **{"neg": "-", "pos": "+", "invert": "~", "abs": "abs()"},
}
NATIVE: dict[str, Callable[..., Any]] = {n: getattr(operator, f"__{n}__") for n in SYMBOLS}
_DIRECT = {"add": ops.add, "sub": ops.sub, "mul": ops.mul}
_BITWISE = {"and": ops.and_, "or": ops.or_, "xor": ops.xor}
MAX_MULTIPLIED_POWER = 16
_EXACT = 2**53  # every int up to this is a float
MAX_CONSTANT_BITS = 1 << 16
OVERFLOW = "integer overflow: the result does not fit in 64 bits"
COMPLEX = "a negative number to a fractional power is complex, and adsil has only real numbers"


def as_float(ctx: Context, number: Numeric) -> PyValue:
    """`float(number)`."""
    if type(number) is not Scalar:
        return evaluate(ctx, float, number)
    return Scalar(
        to_ir(ctx, number, F64), False, None if number.known is None else float(number.known)
    )


def choose(ctx: Context, condition: PyValue, a: Numeric, b: Numeric) -> PyValue:
    """`a if condition else b` with no branch, for two numbers or two bools."""
    if type(condition) is not Scalar:
        return a if condition else b
    widener = Widener(ctx)
    aval = abstract.generalise(widener.absorb(widener.absorb(None, a), b))
    if type(aval) is not abstract.Number:
        return branch(ctx, condition, lambda: a, lambda: b)
    sides: tuple[list[Value], list[Value]] = [], []
    for side, number in zip(sides, (a, b), strict=True):
        abstract.flatten(ctx, aval, number, side, None)
    parts = [
        ctx.builder.op(ops.select, condition.value, *pair) for pair in zip(*sides, strict=True)
    ]
    return abstract.rebuild(ctx, aval, iter(parts))


def to_ir(ctx: Context, number: Numeric, wanted: Type | None = None) -> Value:
    if type(number) is not Scalar:
        if isinstance(number, Value):
            return to_ir(ctx, scalar_of(number), wanted)
        return _literal(ctx, number, wanted)
    value = number.value
    if wanted is None or value.type is wanted:
        return value
    builder = ctx.builder
    if wanted is I1:
        return builder.cmp("ne", value, 0.0 if value.type is F64 else 0)
    if value.type is I1:
        return builder.op(ops.select, value, *((1.0, 0.0) if wanted is F64 else (1, 0)))
    if wanted is F64:
        return builder.op(ops.to_float, value)
    check(ctx, number.is_int or False, TypeError, "a float cannot be interpreted as an integer")
    return builder.op(ops.to_int, value)


def _literal(ctx: Context, number: Numeric, wanted: Type | None) -> Value:
    kind = kind_of(number)
    if kind is None:
        return to_ir(ctx, ctx.number(number), wanted)
    if wanted is I1 or (wanted is None and kind is bool):
        return const(bool(number))
    if wanted is F64 or (wanted is None and kind is float):
        return const(evaluate(ctx, float, number))
    check(ctx, kind is not float, TypeError, "a float cannot be interpreted as an integer")
    check(ctx, -(2**63) <= number < 2**63, OverflowError, OVERFLOW)
    return const(int(number))


def evaluate(
    ctx: Context, function: Callable[..., Any], *args: Constant, **kwargs: Constant
) -> Constant:
    """Call a pure function on constants. If it fails, so does the program when it gets here."""
    try:
        return function(*args, **kwargs)
    except (ArithmeticError, ValueError, TypeError, LookupError, AttributeError) as error:
        failure = error
    throw(ctx, type(failure), str(failure.args[-1]) if failure.args else "")


def _fold(ctx: Context, name: str, a: Numeric, b: Numeric) -> PyValue:
    if name in ("pow", "lshift") and isinstance(a, int) and isinstance(b, int) and abs(a) > 1:
        check(ctx, b * a.bit_length() < MAX_CONSTANT_BITS, OverflowError, OVERFLOW)
    if isinstance(a, np.generic) or isinstance(b, np.generic):
        with np.errstate(all="ignore"):
            return evaluate(ctx, NATIVE[name], a, b)
    result = evaluate(ctx, NATIVE[name], a, b)
    if type(result) is complex:
        throw(ctx, ValueError, COMPLEX)
    return result


def known(number: Numeric) -> Constant:
    return number.known if type(number) is Scalar else number


def on_each_kind(ctx: Context, number: Numeric, action: Callable[[Any], PyValue]) -> PyValue:
    """Run `action` on a number, as an int or as a float if it may be either."""
    if type(number) is not Scalar or number.is_int is None:
        return action(number)
    return branch(
        ctx,
        Scalar(number.is_int),
        lambda: action(Scalar(ctx.builder.op(ops.to_int, number.value), number.numpy)),
        lambda: action(Scalar(number.value, number.numpy)),
    )


def _is_plain_float(number: Numeric) -> bool:
    return (
        type(number) is Scalar
        and number.value.type is F64
        and number.known is number.is_int is None
    )


def _may_be_int(number: Numeric) -> bool:
    return kind_of(number) is not float or getattr(number, "is_int", None) is not None


def binary(ctx: Context, name: str, a: Numeric, b: Numeric) -> PyValue:
    if name in _DIRECT and _is_plain_float(a) and _is_plain_float(b):
        return Scalar(ctx.builder.op(_DIRECT[name], a.value, b.value), a.numpy or b.numpy)
    if type(a) is not Scalar and type(b) is not Scalar:
        return _fold(ctx, name, a, b)
    folded = None
    if known(a) is not None and known(b) is not None:
        folded = _fold(ctx, name, known(a), known(b))
        if kind_of(folded) is not float:
            return folded
    numpy = is_numpy(a) or is_numpy(b)
    if kind_of(a) is not float and kind_of(b) is not float:
        return _on_integers(ctx, name, a, b, numpy)
    if name not in COMPARISONS and name != "truediv" and _may_be_int(a) and _may_be_int(b):
        return on_each_kind(
            ctx, a, lambda x: on_each_kind(ctx, b, lambda y: binary(ctx, name, x, y))
        )
    value = _on_floats(ctx, name, a, b, numpy)
    return NotImplemented if value is None else Scalar(value, numpy, folded)


def _may_be_rounded(number: Numeric, other: Value) -> bool:
    """Whether an int that is compared with a float may equal it only once it is rounded."""
    if kind_of(number) is not int or (type(other) is Const and abs(other.value) < _EXACT):
        return False
    return type(number) is Scalar or abs(number) > _EXACT


def _rounding_error(ctx: Context, number: Numeric, rounded: Value) -> Value:
    if kind_of(number) is not int:
        return const(0.0)
    if type(number) is not Scalar:
        return const(float(number - int(float(number))))
    builder = ctx.builder
    held = builder.op(ops.min_, rounded, math.nextafter(2.0**63, 0))
    rest = builder.index_op(ops.sub, number.value, builder.op(ops.to_int, held, unchecked=True))
    return builder.op(ops.add, builder.op(ops.to_float, rest), builder.op(ops.sub, held, rounded))


def _on_floats(ctx: Context, name: str, a: Numeric, b: Numeric, numpy: bool) -> Value | None:
    builder, x, y = ctx.builder, to_ir(ctx, a, F64), to_ir(ctx, b, F64)
    if name in _DIRECT:
        return builder.op(_DIRECT[name], x, y)
    if name in COMPARISONS:
        if numpy or not (_may_be_rounded(a, y) or _may_be_rounded(b, x)):
            return builder.cmp(name, x, y)
        errors = (_rounding_error(ctx, *pair) for pair in ((a, x), (b, y)))
        exact = builder.cmp(name, *errors)
        return builder.op(ops.select, builder.cmp("eq", x, y), exact, builder.cmp(name, x, y))
    if name == "pow":
        return _float_power(ctx, a, b, x, y, numpy)
    if name not in ("truediv", "floordiv", "mod"):
        return None
    if not numpy:
        what = "float modulo" if name == "mod" else "float division by zero"
        check(ctx, binary(ctx, "ne", b, 0), ZeroDivisionError, what)
    if name == "truediv":
        return builder.op(ops.div, x, y)
    rest = builder.op(ops.fmod, x, y)
    signs_differ = builder.op(ops.xor, builder.cmp("lt", rest, 0.0), builder.cmp("lt", y, 0.0))
    wraps = builder.op(ops.and_, signs_differ, builder.cmp("ne", rest, 0.0))
    if name == "mod":
        if type(y) is Const and y.value > 0:
            return builder.op(ops.add, rest, builder.op(ops.select, wraps, y, 0.0))
        # Worked out for a positive divisor, so that even a zero takes the divisor's sign.
        sign = builder.op(ops.select, builder.cmp("lt", y, 0.0), -1.0, 1.0)
        shift = builder.op(ops.select, wraps, builder.op(ops.mul, sign, y), 0.0)
        return builder.op(
            ops.mul, sign, builder.op(ops.add, builder.op(ops.mul, sign, rest), shift)
        )
    whole = builder.op(ops.round_, builder.op(ops.div, builder.op(ops.sub, x, rest), y))
    quotient = builder.op(ops.sub, whole, builder.op(ops.select, wraps, 1.0, 0.0))
    rough = builder.op(ops.floor, builder.op(ops.div, x, y))
    quotient = builder.op(ops.copysign, quotient, rough)  # for the sign of a zero
    return builder.op(ops.select, builder.cmp("eq", y, 0.0), rough, quotient) if numpy else quotient


def _multiplied(ctx: Context, base: Value, exponent: int) -> Value:
    result = base
    for bit in bin(exponent)[3:]:
        result = ctx.builder.op(ops.mul, result, result)
        if bit == "1":
            result = ctx.builder.op(ops.mul, result, base)
    return result


def _float_power(ctx: Context, a: Numeric, b: Numeric, x: Value, y: Value, numpy: bool) -> Value:
    builder = ctx.builder
    exponent = y.value if type(y) is Const else None
    is_whole = kind_of(b) is not float or (exponent is not None and exponent.is_integer())
    if not numpy:
        positive = binary(ctx, "gt", a, 0) if known(a) is not None else False
        if not positive and not (exponent is not None and exponent >= 0):
            zero = builder.op(ops.and_, builder.cmp("eq", x, 0.0), builder.cmp("lt", y, 0.0))
            message = "0.0 cannot be raised to a negative power"
            check(ctx, builder.op(ops.not_, zero), ZeroDivisionError, message)
        if not positive and not is_whole:
            imaginary = builder.cmp("lt", x, 0.0)
            if exponent is None:
                fractional = builder.cmp("lt", builder.op(ops.floor, y), y)
                imaginary = builder.op(ops.and_, imaginary, fractional)
            is_real = builder.op(ops.not_, imaginary)
            # Python raises nothing here, so no `except` of the user's may take this.
            builder.emit(ops.check, is_real, error="ValueError", message=COMPLEX)
    if is_whole and exponent is not None and 2 <= exponent <= MAX_MULTIPLIED_POWER:
        result = _multiplied(ctx, x, int(exponent))
    else:
        result = builder.op(ops.pow_, x, y)
    if not numpy and not (exponent is not None and 0 <= exponent <= 1):
        fits = builder.cmp("ne", builder.op(ops.abs_, result), math.inf)
        for operand in (x, y):
            if type(operand) is not Const or math.isinf(operand.value):
                infinite = builder.cmp("eq", builder.op(ops.abs_, operand), math.inf)
                fits = builder.op(ops.or_, fits, infinite)
        check(ctx, fits, OverflowError, "the result of ** is too large for a float")
    return result


def _on_integers(ctx: Context, name: str, a: Numeric, b: Numeric, numpy: bool) -> PyValue:
    builder = ctx.builder
    if kind_of(a) is bool and kind_of(b) is bool:
        logical = {"add": "or", "mul": "and"}.get(name, name) if numpy else name
        if logical in _BITWISE:
            return Scalar(builder.op(_BITWISE[logical], ctx.ir(a), ctx.ir(b)), numpy)
        if numpy and name == "sub":
            throw(ctx, TypeError, "NumPy's booleans cannot be subtracted: use ^")
    if name == "truediv":
        if not numpy:
            check(ctx, binary(ctx, "ne", b, 0), ZeroDivisionError, "division by zero")
        return Scalar(builder.op(ops.div, to_ir(ctx, a, F64), to_ir(ctx, b, F64)), numpy)
    if name in COMPARISONS and any(type(n) is int and not -(2**63) <= n < 2**63 for n in (a, b)):
        return NATIVE[name](*(0 if type(n) is Scalar else n for n in (a, b)))
    x, y = to_ir(ctx, a, I64), to_ir(ctx, b, I64)
    if name in COMPARISONS:
        return Scalar(builder.cmp(name, x, y), numpy)
    if name in _DIRECT or name in _BITWISE:
        return Scalar(builder.op(_DIRECT.get(name) or _BITWISE[name], x, y), numpy)
    if name in ("floordiv", "mod"):
        return Scalar(_divide_integers(ctx, name, x, y, numpy), numpy)
    if name == "pow":
        return _integer_power(ctx, x, y, numpy)
    if name == "matmul":
        return NotImplemented
    check(ctx, binary(ctx, "ge", b, 0), ValueError, "negative shift count")
    if name == "rshift":
        return Scalar(builder.op(ops.shift_right, x, builder.op(ops.min_, y, 63)), numpy)
    scale = const(1 << y.value) if type(y) is Const and y.value < 63 else None
    return Scalar(builder.op(ops.mul, x, scale or _power_loop(ctx, const(2), y)), numpy)


def _divide_integers(ctx: Context, name: str, x: Value, y: Value, numpy: bool) -> Value:
    builder, op = ctx.builder, ops.floor_div if name == "floordiv" else ops.floor_mod
    if type(y) is Const and y.value > 0:
        return builder.op(op, x, y, unchecked=True)
    if not numpy:
        if catches(ctx, ZeroDivisionError):
            message = "integer division or modulo by zero"
            check(ctx, builder.cmp("ne", y, 0), ZeroDivisionError, message)
        return builder.op(op, x, y)
    zero = builder.cmp("eq", y, 0)
    return builder.op(ops.select, zero, 0, builder.op(op, x, builder.op(ops.select, zero, 1, y)))


def _power_loop(ctx: Context, base: Value, exponent: Value) -> Value:
    builder = ctx.builder
    # Past 64 factors the product has overflowed, unless only its sign is changing.
    capped = builder.op(ops.add, builder.op(ops.and_, exponent, 1), 64)
    count = builder.op(ops.min_, exponent, capped)
    return builder.fold(count, [1], lambda _, state: [builder.op(ops.mul, state[0], base)])[0]


def _integer_power(ctx: Context, x: Value, y: Value, numpy: bool) -> PyValue:
    def whole() -> PyValue:
        if type(y) is Const and y.value < 64:
            return scalar_of(_multiplied(ctx, x, y.value) if y.value else const(1), numpy)
        return Scalar(_power_loop(ctx, x, y), numpy)

    def fraction() -> PyValue:
        if numpy:
            throw(ctx, ValueError, "Integers to negative integer powers are not allowed.")
        return binary(ctx, "pow", scalar_of(to_ir(ctx, scalar_of(x), F64)), scalar_of(y))

    return branch(ctx, binary(ctx, "ge", scalar_of(y), 0), whole, fraction)


def unary(ctx: Context, name: str, number: Numeric) -> PyValue:
    if type(number) is not Scalar:
        return evaluate(ctx, NATIVE[name], number)
    if number.is_int is not None:
        return on_each_kind(ctx, number, lambda plain: unary(ctx, name, plain))
    builder, kind, numpy = ctx.builder, number.kind, number.numpy
    if kind is bool and numpy:
        if name == "invert":
            return Scalar(builder.op(ops.not_, number.value), True)
        return number if name == "abs" else NotImplemented
    value = to_ir(ctx, number, F64 if kind is float else I64)
    if name == "invert":
        return NotImplemented if kind is float else Scalar(builder.op(ops.xor, value, -1), numpy)
    if name != "pos":
        value = builder.op(ops.neg if name == "neg" else ops.abs_, value)
    return Scalar(value, numpy, None if number.known is None else NATIVE[name](number.known))
