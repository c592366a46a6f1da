"""Arithmetic, comparison and logic on scalars.

Floats follow IEEE 754 and never fail. An integer result that does not fit in 64 bits fails with
OverflowError; `evaluate` returns it whole and `llvm` is the form for `unchecked` instructions,
so the interpreter and the back end make that check. An `evaluate` takes no account of width:
`build.folding.evaluator` rounds or wraps its result.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from adsil.ir.ops.attributes import TYPE, flags, one_of
from adsil.ir.ops.table import Attrs, Op, Typed, alike, always, fixed, require
from adsil.ir.types import F64, FLOATS, I1, I64, INTEGERS, SCALARS, U64, Type

# The predicates of `cmp`: as Python writes them, and as functions.
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
PREDICATES = {name: getattr(operator, name) for name in COMPARISONS}

_NUMBERS = (*FLOATS, *INTEGERS)
_CHECKED = (*FLOATS, I64)  # the other integers only wrap


def _on_integers(operands: Sequence[Typed]) -> bool:
    return operands[0].type.is_integer


def _binary(name: str, symbol: str, *more_flags: str) -> Op:
    return Op(
        name,
        alike(2, *_CHECKED),
        attributes=flags("reorder", *more_flags),
        fails=_on_integers,
        python=f"{{0}} {symbol} {{1}}",
        llvm={"f": f"f{name} {{t}} {{0}}, {{1}}", "i": f"{name} nsw {{t}} {{0}}, {{1}}"},
        is_commutative=symbol != "-",
    )


def _unary(name: str, python: str, on_floats: str, on_integers: str) -> Op:
    llvm = {"f": on_floats, "i": on_integers}
    return Op(name, alike(1, *_CHECKED), fails=_on_integers, python=python, llvm=llvm)


def _flooring(name: str, python: str) -> Op:
    """Python's `//` or `%`: a zero divisor fails with ZeroDivisionError."""
    return Op(name, _two_integers, cost=12, fails=always, differentiable=False, python=python)


def _wrapping(name: str, symbol: str) -> Op:
    """NumPy's integer arithmetic. No analysis of indices looks into it."""
    return Op(
        f"wrapping_{name}",
        alike(2, *INTEGERS),
        differentiable=False,
        python=f"{{0}} {symbol} {{1}}",
        llvm=dict.fromkeys("iu", f"{name} {{t}} {{0}}, {{1}}"),
        is_commutative=symbol != "-",
    )


def _bitwise(name: str, symbol: str) -> Op:
    return Op(
        name,
        alike(2, I1, *INTEGERS),
        differentiable=False,
        python=f"{{0}} {symbol} {{1}}",
        llvm=dict.fromkeys("biu", f"{name} {{t}} {{0}}, {{1}}"),
        is_commutative=True,
    )


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _compare(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(attrs.get("predicate") in PREDICATES, f"one of {', '.join(PREDICATES)}")
    return _two_numbers(types, attrs)


def _convert(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    wanted = attrs.get("type")
    fits = len(types) == 1 and types[0] in _NUMBERS and wanted in _NUMBERS
    fits = fits and wanted is not types[0] and (types[0].is_integer or wanted in FLOATS)
    require(fits, "a number and another type, which for a float is a float's")
    return (attrs["type"],)


def _select(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    fits = len(types) == 3 and types[0] is I1 and types[1] is types[2] and types[1] in SCALARS
    require(fits, "an i1 and two scalars of one type")
    return (types[1],)


_two_numbers = alike(2, *_NUMBERS, result=I1)
_two_integers = alike(2, I64, U64)

# `add {reorder}` is a term of a sum whose order is free, and `add {ordered}` of one that is fixed.
add = _binary("add", "+", "ordered")
sub = _binary("sub", "-")
mul = _binary("mul", "*")
neg = _unary("neg", "-{0}", "fneg {t} {0}", "sub nsw {t} 0, {0}")
abs_ = _unary(
    "abs",
    "abs({0})",
    "call {t} @llvm.fabs.{suffix}({t} {0})",
    "call {t} @llvm.abs.{suffix}({t} {0}, i1 false)",
)
div = Op(
    "div",
    alike(2, *FLOATS),
    cost=12,
    python="{0} / {1}",  # which raises where `evaluate` gives an infinity
    evaluate=_divide,
    llvm={"f": "fdiv {t} {0}, {1}"},
)

# A NaN operand wins, and otherwise the first of equal operands.
min_ = Op("min", alike(2, *_NUMBERS), evaluate=lambda a, b: b if b < a or b != b else a)
max_ = Op("max", alike(2, *_NUMBERS), evaluate=lambda a, b: b if b > a or b != b else a)

# With `once`, a pullback is given the outcome, and does not compare again.
# With `running`, one operand is a loop's best so far, of which only the last is used.
_COMPARISON = {"predicate": one_of(*PREDICATES), **flags("once", "running")}
cmp = Op("cmp", _compare, attributes=_COMPARISON, differentiable=False)
select = Op("select", _select, python="{1} if {0} else {2}")
copy = Op("copy", alike(1, *SCALARS), cost=0, python="{0}")

wrapping_add = _wrapping("add", "+")
wrapping_sub = _wrapping("sub", "-")
wrapping_mul = _wrapping("mul", "*")
floor_div = _flooring("floor_div", "{0} // {1}")
floor_mod = _flooring("floor_mod", "{0} % {1}")

and_ = _bitwise("and", "&")
or_ = _bitwise("or", "|")
xor = _bitwise("xor", "^")
not_ = Op(
    "not", fixed((I1,), I1), differentiable=False, python="not {0}", llvm={"b": "xor i1 {0}, true"}
)
shift_right = Op(
    "shift_right", _two_integers, differentiable=False, evaluate=lambda a, count: a >> (count & 63)
)

shift_left = Op(
    "shift_left", _two_integers, differentiable=False, evaluate=lambda a, count: a << (count & 63)
)
# A float is rounded, and an integer wraps.
convert = Op("convert", _convert, attributes={"type": TYPE}, evaluate=lambda a: a)
to_float = Op(
    "to_float",
    fixed((I64,), F64),
    differentiable=False,
    python="float({0})",
    llvm={"i": "sitofp {t} {0} to double"},
)
# Truncates. NaN fails with ValueError.
to_int = Op(
    "to_int",
    alike(1, *FLOATS, result=I64),
    fails=always,
    differentiable=False,
    python="int({0})",
    llvm={"f": "fptosi {t} {0} to i64"},
)

# The predicate that holds of the operands the other way round; that which holds just when this
# one does not, NaN apart.
SWAPPED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
