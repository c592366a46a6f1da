"""Arithmetic on numbers, with Python's meaning, or NumPy's if either operand is NumPy's."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adsil.frontend.core import abstract, dtypes, large_ints, wrapping
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import catches, check, throw
from adsil.frontend.core.flow import branch
from adsil.frontend.core.large_ints import EXACT, OVERFLOW, require_exact, require_fit
from adsil.frontend.core.number_classes import (
    both_python,
    has_one_class,
    on_each_class,
    on_each_kind,
    readable,
)
from adsil.frontend.core.refusals import require
from adsil.frontend.core.values import (
    Constant,
    Numeric,
    PyValue,
    Refusal,
    Scalar,
    is_numpy,
    kind_of,
    scalar_of,
    type_of,
)
from adsil.frontend.core.widening import Widener
from adsil.ir import ops
from adsil.ir.module import Const, Value, const
from adsil.ir.types import F64, I1, I64, U64, Type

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
MAX_CONSTANT_BITS = 1 << 16
COMPLEX = "a negative number to a fractional power is complex: convert it with complex() first"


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
    if value.type.is_float and wanted.is_integer:
        check(ctx, number.is_int or False, TypeError, "a float cannot be interpreted as an integer")
        require_exact(ctx, number)
    elif value.type is U64 and wanted is I64:
        require_fit(ctx, ctx.builder.cmp("lt", value, const(2**63, U64)))
    return dtypes.cast(ctx.builder, value, wanted)


def _literal(ctx: Context, number: Numeric, wanted: Type | None) -> Value:
    kind = kind_of(number)
    if kind is None:
        return to_ir(ctx, ctx.number(number), wanted)
    type = wanted or type_of(number)
    if type is I64 and kind is int and (whole := int(number)) in I64.scalar.integers:
        return const(whole, I64)
    if type is I1:
        return const(bool(number))
    if type.is_float:
        return const(evaluate(ctx, float, number), type)
    check(ctx, kind is not float, TypeError, "a float cannot be interpreted as an integer")
    require_fit(ctx, type is not I64 or int(number) in type.scalar.integers)
    check(ctx, int(number) in type.scalar.integers, OverflowError, OVERFLOW)
    return const(int(number), type)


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
        require_fit(ctx, b * a.bit_length() < MAX_CONSTANT_BITS)
    if isinstance(a, np.generic) or isinstance(b, np.generic):
        with np.errstate(all="ignore"):
            return evaluate(ctx, NATIVE[name], a, b)
    result = evaluate(ctx, NATIVE[name], a, b)
    if type(result) is complex:
        return ctx.call(complex, [result.real, result.imag])
    return result


def known(number: Numeric) -> Constant:
    return number.known if type(number) is Scalar else number


def _is_plain_float(number: Numeric) -> bool:
    return (
        type(number) is Scalar
        and number.value.type is F64
        and number.known is number.is_int is number.is_python is None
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
    if ctx.options.large_ints and large_ints.applies(ctx, name, a, b):
        return large_ints.binary(ctx, name, a, b)
    if not (has_one_class(a) and has_one_class(b)) and (each := _split_for(name, a, b)):
        return each(ctx, a, lambda x: each(ctx, b, lambda y: binary(ctx, name, x, y)))
    numpy = is_numpy(a) or is_numpy(b)
    if not numpy and kind_of(a) is not float and kind_of(b) is not float:
        return _on_integers(ctx, name, a, b)
    if not numpy:
        value = _on_floats(ctx, name, a, b, to_ir(ctx, a, F64), to_ir(ctx, b, F64))
        return NotImplemented if value is None else Scalar(value, False, folded)
    is_python = both_python(ctx, a, b)
    if is_python is not None and means_python(ctx):
        _check_if_python(ctx, name, a, b, is_python)
    value = None if name == "matmul" else _on_numpy(ctx, name, a, b)
    return NotImplemented if value is None else Scalar(value, True, folded, None, is_python)


def means_python(ctx: Context) -> bool:
    """Whether this is the user's arithmetic or a built-in's, and not that of NumPy's functions."""
    home = getattr(ctx.position.activation, "home", None)
    return not ctx.position.in_library or ".builtins." in getattr(home, "__module__", "")


def _split_for(name: str, a: Numeric, b: Numeric) -> Callable[..., PyValue] | None:
    """How to tell apart the classes that the operands may have, if the result depends on them."""
    if type_of(a).is_narrow or type_of(b).is_narrow:
        return on_each_class
    if all(getattr(n, "is_python", None) or not is_numpy(n) for n in (a, b)):
        is_plain = kind_of(a) is float and known(b) is not None and known(b) >= 0
        on_bools = kind_of(a) is kind_of(b) is bool and name not in (*_BITWISE, *COMPARISONS)
        if on_bools or name in ("lshift", "rshift") or (name == "pow" and not is_plain):
            return on_each_class
    is_mixed = any(getattr(number, "is_int", None) for number in (a, b))
    keeps_ints = name not in COMPARISONS and name != "truediv"
    return on_each_kind if is_mixed and keeps_ints and _may_be_int(a) and _may_be_int(b) else None


def _check_if_python(ctx: Context, name: str, a: Numeric, b: Numeric, is_python: Value) -> None:
    """Raise Python's error, on a path where both operands are its own."""
    builder = ctx.builder
    if name in ("truediv", "floordiv", "mod") and not known(b):
        by_zero = builder.op(ops.not_, to_ir(ctx, b, I1))
        fails = builder.op(ops.and_, readable(ctx, is_python), by_zero)
        check(ctx, builder.op(ops.not_, fails), ZeroDivisionError, "division by zero")
    elif name == "pow" and kind_of(a) is float:
        base = builder.op(ops.select, readable(ctx, is_python), to_ir(ctx, a, F64), 1.0)
        _float_power(ctx, Scalar(base), b, base, to_ir(ctx, b, F64), False)
    elif name in _DIRECT and kind_of(a) is not float and kind_of(b) is not float:
        x, y = to_ir(ctx, a, I64), to_ir(ctx, b, I64)
        flag = readable(ctx, is_python)
        builder.op(_DIRECT[name], *(builder.op(ops.select, flag, v, 0) for v in (x, y)))


def _on_numpy(ctx: Context, name: str, a: Numeric, b: Numeric) -> Value | None:
    builder = ctx.builder
    if name in COMPARISONS and kind_of(a) is not float and kind_of(b) is not float:
        if any(type(n) is int and not -(2**63) <= n < 2**64 for n in (a, b)):
            return const(NATIVE[name](*(0 if type(n) is Scalar else n for n in (a, b))))
        return wrapping.compare(builder, name, dtypes.exactly(ctx, a), dtypes.exactly(ctx, b))
    loop = dtypes.loop_of(ctx, dtypes.UFUNCS[name], [dtypes.promotable(n) for n in (a, b)])
    x, y = dtypes.as_type(ctx, a, loop[0]), dtypes.as_type(ctx, b, loop[1])
    if x.type.is_float:
        return _on_floats(ctx, name, a, b, x, y)
    if x.type is I1:
        return builder.op(_BITWISE[{"add": "or", "mul": "and"}.get(name, name)], x, y)
    if name == "pow":
        is_natural = builder.folded(ops.cmp, y, const(0, y.type), predicate="ge")
        check(ctx, is_natural, ValueError, "Integers to negative integer powers are not allowed.")
    return wrapping.binary(builder, name, x, y)


def _may_be_rounded(number: Numeric, other: Value) -> bool:
    """Whether an int that is compared with a float may equal it only once it is rounded."""
    if kind_of(number) is not int or (type(other) is Const and abs(other.value) < EXACT):
        return False
    return type(number) is Scalar or abs(number) > EXACT


def _rounding_error(ctx: Context, number: Numeric, rounded: Value) -> Value:
    if kind_of(number) is not int:
        return const(0.0)
    if type(number) is not Scalar:
        return const(float(number - int(float(number))))
    builder = ctx.builder
    held = builder.op(ops.min_, rounded, math.nextafter(2.0**63, 0))
    rest = builder.index_op(ops.sub, number.value, builder.op(ops.to_int, held, unchecked=True))
    return builder.op(ops.add, builder.op(ops.to_float, rest), builder.op(ops.sub, held, rounded))


def _on_floats(ctx: Context, name: str, a: Numeric, b: Numeric, x: Value, y: Value) -> Value | None:
    """`x` and `y` are the operands in the result's type."""
    builder, numpy = ctx.builder, is_numpy(a) or is_numpy(b)
    one, zero = const(1.0, x.type), const(0.0, x.type)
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
        sign = builder.op(ops.select, builder.cmp("lt", y, 0.0), -1.0, one)
        shift = builder.op(ops.select, wraps, builder.op(ops.mul, sign, y), 0.0)
        return builder.op(
            ops.mul, sign, builder.op(ops.add, builder.op(ops.mul, sign, rest), shift)
        )
    whole = builder.op(ops.round_, builder.op(ops.div, builder.op(ops.sub, x, rest), y))
    quotient = builder.op(ops.sub, whole, builder.op(ops.select, wraps, one, zero))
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


def _on_integers(ctx: Context, name: str, a: Numeric, b: Numeric) -> PyValue:
    builder = ctx.builder
    if kind_of(a) is bool and kind_of(b) is bool and name in _BITWISE:
        return Scalar(builder.op(_BITWISE[name], ctx.ir(a), ctx.ir(b)))
    if name == "truediv":
        check(ctx, binary(ctx, "ne", b, 0), ZeroDivisionError, "division by zero")
        if not ctx.position.in_library and not all(_is_exact(ctx, n) for n in (a, b)):
            return ctx.call(exact_quotient, [a, b])
        return Scalar(builder.op(ops.div, to_ir(ctx, a, F64), to_ir(ctx, b, F64)))
    if name in COMPARISONS and any(type(n) is int and not -(2**63) <= n < 2**63 for n in (a, b)):
        return NATIVE[name](*(0 if type(n) is Scalar else n for n in (a, b)))
    x, y = to_ir(ctx, a, I64), to_ir(ctx, b, I64)
    if name in COMPARISONS:
        return Scalar(builder.cmp(name, x, y))
    if name in _DIRECT or name in _BITWISE:
        return Scalar(builder.op(_DIRECT.get(name) or _BITWISE[name], x, y))
    if name in ("floordiv", "mod"):
        return Scalar(_divide_integers(ctx, name, x, y))
    if name == "pow":
        return _integer_power(ctx, x, y)
    if name == "matmul":
        return NotImplemented
    check(ctx, binary(ctx, "ge", b, 0), ValueError, "negative shift count")
    if name == "rshift":
        return Scalar(builder.op(ops.shift_right, x, builder.op(ops.min_, y, 63)))
    scale = const(1 << y.value) if type(y) is Const and y.value < 63 else None
    return Scalar(builder.op(ops.mul, x, scale or _power_loop(ctx, const(2), y)))


def _is_exact(ctx: Context, number: Numeric) -> bool:
    """Whether an int can be taken for a float. If only the running program knows, it must be."""
    if type(number) is not Scalar:
        return not EXACT < abs(number) < 2**63 or float(number) == number
    source = number.value.definition
    if number.kind is bool or (source is not None and source.op is ops.len_):
        return True
    for predicate, bound in (("le", EXACT), ("ge", -EXACT)):
        fits = ctx.builder.cmp(predicate, number.value, bound)
        if (found := ctx.known(fits)) is None:
            require(ctx, fits, Refusal("cannot divide with an int past 2**53", "use float() of it"))
        elif not found:
            return False
    return True


def exact_quotient(a: int, b: int) -> float:
    """In the subset: `a / b`, rounded once, by long division to 55 bits and a sticky bit."""
    divisor, scale = abs(b), 1.0 if (a < 0) == (b < 0) else -1.0
    digits, rest = divmod(abs(a), divisor)
    while rest and digits < 4 * EXACT:
        is_set = rest >= divisor - rest
        digits, rest = 2 * digits + is_set, rest - (divisor - rest) if is_set else 2 * rest
        scale /= 2
    return float(digits | (rest != 0)) * scale


def _divide_integers(ctx: Context, name: str, x: Value, y: Value) -> Value:
    builder, op = ctx.builder, ops.floor_div if name == "floordiv" else ops.floor_mod
    if type(y) is Const and y.value > 0:
        return builder.op(op, x, y, unchecked=True)
    if catches(ctx, ZeroDivisionError):
        message = "integer division or modulo by zero"
        check(ctx, builder.cmp("ne", y, 0), ZeroDivisionError, message)
    return builder.op(op, x, y)


def _power_loop(ctx: Context, base: Value, exponent: Value) -> Value:
    builder = ctx.builder
    # Past 64 factors the product has overflowed, unless only its sign is changing.
    capped = builder.op(ops.add, builder.op(ops.and_, exponent, 1), 64)
    count = builder.op(ops.min_, exponent, capped)
    return builder.fold(count, [1], lambda _, state: [builder.op(ops.mul, state[0], base)])[0]


def _integer_power(ctx: Context, x: Value, y: Value) -> PyValue:
    def whole() -> PyValue:
        if type(y) is Const and y.value < 64:
            return scalar_of(_multiplied(ctx, x, y.value) if y.value else const(1))
        return Scalar(_power_loop(ctx, x, y))

    def fraction() -> PyValue:
        return binary(ctx, "pow", scalar_of(to_ir(ctx, scalar_of(x), F64)), scalar_of(y))

    return branch(ctx, binary(ctx, "ge", scalar_of(y), 0), whole, fraction)


def unary(ctx: Context, name: str, number: Numeric) -> PyValue:
    if type(number) is not Scalar:
        with np.errstate(all="ignore"):
            return evaluate(ctx, NATIVE[name], number)
    if number.is_int is not None or (number.is_python and number.kind is bool):
        each = on_each_class if number.kind is bool else on_each_kind
        return each(ctx, number, lambda plain: unary(ctx, name, plain))
    builder, kind, numpy = ctx.builder, number.kind, number.numpy
    if kind is bool and numpy:
        if name == "invert":
            return Scalar(builder.op(ops.not_, number.value), True)
        return number if name == "abs" else NotImplemented
    value = to_ir(ctx, number, I64 if kind is bool else None)
    if kind is float and name == "invert":
        return NotImplemented
    if kind is not float and (numpy or name == "invert"):
        value = wrapping.unary(builder, name, value)
    elif name != "pos":
        value = builder.op(ops.neg if name == "neg" else ops.abs_, value)
    folded = None if number.known is None else unary(ctx, name, number.known)
    return Scalar(value, numpy, folded, None, number.is_python)
