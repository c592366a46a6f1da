"""Arithmetic, comparison and logic on scalars.

Floats follow IEEE 754 and never fail. An integer result that does not fit in 64 bits fails with
OverflowError; `evaluate` returns it whole and `llvm` is the form for `unchecked` instructions,
so the interpreter and the back end make that check.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adsil.ir.ops.table import Attrs, Op, alike, always, fixed, require
from adsil.ir.types import F64, I1, I64, SCALARS, Type

if TYPE_CHECKING:
    from adsil.ir.module import Value

PREDICATES = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}


def _on_integers(operands: Sequence[Value]) -> bool:
    return operands[0].type is I64


def _numeric(name: str, count: int, on_floats: str, on_integers: str) -> Op:
    llvm = {F64: on_floats, I64: on_integers}
    return Op(name, alike(count, F64, I64), getattr(operator, name), llvm, fails=_on_integers)


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _compare(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(attrs.get("predicate") in PREDICATES, f"one of {', '.join(PREDICATES)}")
    return _two_numbers(types, attrs)


def _select(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    fits = len(types) == 3 and types[0] is I1 and types[1] is types[2] and types[1] in SCALARS
    require(fits, "an i1 and two scalars of one type")
    return (types[1],)


_two_numbers = alike(2, F64, I64, result=I1)
_bitwise = alike(2, I1, I64)
_two_integers = fixed((I64, I64), I64)

# `add {reorder}` is a term of a sum whose order is free.
add = _numeric("add", 2, "fadd double {0}, {1}", "add nsw i64 {0}, {1}")
sub = _numeric("sub", 2, "fsub double {0}, {1}", "sub nsw i64 {0}, {1}")
mul = _numeric("mul", 2, "fmul double {0}, {1}", "mul nsw i64 {0}, {1}")
neg = _numeric("neg", 1, "fneg double {0}", "sub nsw i64 0, {0}")
abs_ = _numeric("abs", 1, "@llvm.fabs.f64", "call i64 @llvm.abs.i64(i64 {0}, i1 false)")
div = Op("div", fixed((F64, F64), F64), _divide, {F64: "fdiv double {0}, {1}"}, cost=12)

# A NaN operand wins, and otherwise the first of equal operands.
min_ = Op("min", alike(2, F64, I64), lambda a, b: b if b < a or b != b else a)
max_ = Op("max", alike(2, F64, I64), lambda a, b: b if b > a or b != b else a)

cmp = Op("cmp", _compare)
select = Op("select", _select, lambda condition, a, b: a if condition else b)
copy = Op("copy", alike(1, *SCALARS), lambda a: a, cost=0)

# Python's `//` and `%`: a zero divisor fails with ZeroDivisionError.
floor_div = Op("floor_div", _two_integers, operator.floordiv, cost=12, fails=always)
floor_mod = Op("floor_mod", _two_integers, operator.mod, cost=12, fails=always)

and_ = Op("and", _bitwise, operator.and_, {t: f"and {t} {{0}}, {{1}}" for t in (I1, I64)})
or_ = Op("or", _bitwise, operator.or_, {t: f"or {t} {{0}}, {{1}}" for t in (I1, I64)})
xor = Op("xor", _bitwise, operator.xor, {t: f"xor {t} {{0}}, {{1}}" for t in (I1, I64)})
not_ = Op("not", fixed((I1,), I1), operator.not_, {I1: "xor i1 {0}, true"})
# The count is taken modulo 64.
shift_right = Op("shift_right", _two_integers, lambda a, count: a >> (count & 63))

to_float = Op("to_float", fixed((I64,), F64), float, {I64: "sitofp i64 {0} to double"})
# Truncates. NaN fails with ValueError.
to_int = Op("to_int", fixed((F64,), I64), int, {F64: "fptosi double {0} to i64"}, fails=always)

# The predicate that holds of the operands the other way round; that which holds just when this
# one does not, NaN apart.
SWAPPED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
