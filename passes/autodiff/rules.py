"""The derivative of each scalar operation.

A rule is one linear map for each operand, from its tangent `t` to the result's; `y` is the result.
A map of one number to one number is its own transpose, so both modes use the same rule. None
stands for an operand through which no derivative passes. An operation through which none does
declares `differentiable=False`; to differentiate any other that has no rule is an error.

A rule holds at the ends of its range, and so does its own derivative. So it divides `t`, where a
reciprocal's slope would underflow, and avoids a formula whose value or slope would cancel.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Instruction, Value, const
from adsil.passes.autodiff.terms import Linear, Term

Map = Callable[..., Linear]


def _of(op: ops.Op, first: Term, *others: Term | float) -> Term:
    return first.apply(op, first, *others)


def _sign(a: Term) -> Term:
    return a.apply(ops.select, a.compare("eq", 0.0), 0.0, a.apply(ops.copysign, 1.0, a))


def _share(a: Term, b: Term, length: Term) -> Term:
    """a / hypot(a, b), or 0 at the origin. A share near 1 is found from the other one."""
    leads = abs(a).compare("gt", abs(b))
    lesser = leads.choose(b, a) / length
    greater = _of(ops.copysign, _of(ops.sqrt, 1.0 - lesser * lesser), a)
    return length.compare("eq", 0.0).choose(0.0, leads.choose(greater, lesser))


def _one_less_square(a: Term) -> Term:
    return abs(a).compare("lt", 0.5).choose(1.0 - a * a, (1.0 - a) * (1.0 + a))


def _bell(a: Term) -> Term:
    bounded = abs(a).compare("eq", math.inf).choose(_FAR, a)  # or its slope would be NaN there
    return 2 / math.sqrt(math.pi) * _of(ops.exp, -(bounded * bounded))


def _wins(b: Term, predicate: str, a: Term) -> Term:
    return b.compare(predicate, a) | b.compare("ne", b)


def _extremum(beats: str, equals_or_beats: str) -> tuple[Map, Map]:
    """Each of two equals gets half."""

    def halved(t: Linear, a: Term, b: Term) -> Linear:
        half, whole = (Term(a.builder, const(share, a.value.type)) for share in (0.5, 1.0))
        return t * a.compare("eq", b).choose(half, whole)

    return (
        lambda t, a, b, y: halved(t, a, b).unless(_wins(b, beats, a)),
        lambda t, a, b, y: halved(t, a, b).where(_wins(b, equals_or_beats, a)),
    )


def _by_base(t: Linear, a: Term, b: Term, y: Term) -> Linear:
    """The slope of a falling power, or the curvature of one that hardly rises, may be out of range
    where its product with `t` is not."""
    is_level = b.compare("lt", _LEVEL) & a.compare("gt", 0.0) & a.compare("lt", 1.0)
    falls = b.compare("le", 0.0)
    falls = falls if falls.value is const(True) else falls | is_level
    scaled = t * (b * falls.choose(y, _of(ops.pow_, a, b - 1.0)))
    return (scaled / falls.choose(a, 1.0)).unless(b.compare("eq", 0.0) & a.compare("eq", 0.0))


def _by_exponent(t: Linear, a: Term, b: Term, y: Term) -> Linear:
    is_extreme = a.compare("eq", 0.0) | a.compare("eq", math.inf)
    return (t * (y * _of(ops.log, a))).unless(is_extreme & y.compare("eq", 0.0))


def _is_one(a: Term) -> bool:
    return a.value is const(1.0, a.value.type)


def _by_divisor(t: Linear, a: Term, b: Term, y: Term) -> Linear:
    return t * -y * y if _is_one(a) else t * -y / b


def _arctangent(t: Linear, a: Term, y: Term) -> Linear:
    is_far = abs(a).compare("gt", _FAR)  # where the square may overflow
    return t / is_far.choose(a, 1.0) / is_far.choose(a, 1.0 + a * a)


def _angle(t: Linear, a: Term, b: Term) -> Linear:
    """t a / (a² + b²), where the squares alone could overflow or vanish."""
    length = _of(ops.hypot, a, b)
    return t * _share(a, b, length) / length


def _same(t: Linear, *_: Term) -> Linear:
    return t


_QUOTIENT = (_same, lambda t, a, b, y: t * _of(ops.round_, (y - a) / b))
_LEVEL = 2.0**-10
_FAR = 2.0**30  # beside its square, 1 is lost

RULES: dict[ops.Op, tuple[Map | None, ...]] = {
    ops.copy: (_same,),
    ops.convert: (lambda t, a, y: t.converted(y if t.value.type is a.value.type else a),),
    ops.inner_input: (_same,),
    ops.add: (_same, _same),
    ops.sub: (_same, lambda t, a, b, y: -t),
    ops.neg: (lambda t, a, y: -t,),
    ops.mul: (lambda t, a, b, y: t * b, lambda t, a, b, y: t * a),
    ops.div: (lambda t, a, b, y: t / b, _by_divisor),
    ops.abs_: (lambda t, a, y: t * _sign(a),),
    ops.min_: _extremum("lt", "le"),
    ops.max_: _extremum("gt", "ge"),
    ops.select: (None, lambda t, c, a, b, y: t.where(c), lambda t, c, a, b, y: t.unless(c)),
    ops.pow_: (_by_base, _by_exponent),
    ops.sqrt: (lambda t, a, y: t / (y + y),),
    ops.cbrt: (lambda t, a, y: t / (3.0 * y * y),),
    ops.hypot: (lambda t, a, b, y: t * _share(a, b, y), lambda t, a, b, y: t * _share(b, a, y)),
    ops.exp: (lambda t, a, y: t * y,),
    ops.exp2: (lambda t, a, y: t * (y * math.log(2)),),
    ops.expm1: (lambda t, a, y: t * _of(ops.exp, a),),
    ops.log: (lambda t, a, y: t / a,),
    ops.log2: (lambda t, a, y: t * (1 / math.log(2)) / a,),
    ops.log10: (lambda t, a, y: t * (1 / math.log(10)) / a,),
    ops.log1p: (lambda t, a, y: t / (a + 1.0),),
    ops.sin: (lambda t, a, y: t * _of(ops.cos, a),),
    ops.cos: (lambda t, a, y: t * -_of(ops.sin, a),),
    ops.tan: (lambda t, a, y: t * (1.0 + y * y),),
    ops.asin: (lambda t, a, y: t / _of(ops.sqrt, _one_less_square(a)),),
    ops.acos: (lambda t, a, y: -t / _of(ops.sqrt, _one_less_square(a)),),
    ops.atan: (_arctangent,),
    ops.atan2: (lambda t, a, b, y: _angle(t, b, a), lambda t, a, b, y: _angle(-t, a, b)),
    ops.sinh: (lambda t, a, y: t * _of(ops.cosh, a),),
    ops.cosh: (lambda t, a, y: t * _of(ops.sinh, a),),
    ops.tanh: (lambda t, a, y: t * _of(ops.tanh_slope, a, y),),
    ops.tanh_slope: (lambda t, a, tanh, y: t * (-2.0 * tanh * y), None),
    ops.asinh: (lambda t, a, y: t / _of(ops.hypot, a, 1.0),),
    ops.acosh: (lambda t, a, y: t / _of(ops.sqrt, a - 1.0) / _of(ops.sqrt, a + 1.0),),
    ops.atanh: (lambda t, a, y: t / _one_less_square(a),),
    ops.erf: (lambda t, a, y: t * _bell(a),),
    ops.erfc: (lambda t, a, y: t * -_bell(a),),
    ops.gamma: (lambda t, a, y: t * (y * a.apply(ops.polygamma, 0, a)),),
    ops.lgamma: (lambda t, a, y: t * a.apply(ops.polygamma, 0, a),),
    ops.polygamma: (None, lambda t, n, a, y: t * _of(ops.polygamma, n + 1, a)),
    ops.copysign: (lambda t, a, b, y: t * (_sign(a) * b.apply(ops.copysign, 1.0, b)), None),
    ops.fmod: _QUOTIENT,
    ops.remainder: _QUOTIENT,
    ops.nextafter: (_same, None),
    ops.scale: (lambda t, d, p, y: t * p, lambda t, d, p, y: t.times_derivative(d)),
    ops.scale_down: (lambda t, d, b, y: t / b, lambda t, d, b, y: -t.times_derivative(y) / b),
    ops.scale_both: (
        lambda t, a, b, y: t.times_derivative(b),
        lambda t, a, b, y: t.times_derivative(a),
    ),
    ops.seed: (_same,),
    ops.settle: (_same,),
}


def apply_rule(
    builder: Builder, instruction: Instruction, position: int, t: Value, may_overflow: bool = False
) -> Value:
    """Emit one operand's linear map, applied to `t`.

    `may_overflow` says that if its `divisor` is infinite, that has overflowed and passes nothing.
    """
    rule = RULES[instruction.op][position]
    assert rule is not None
    terms = [Term(builder, value) for value in (*instruction.operands, instruction.result)]
    passed = rule(Linear(builder, t), *terms)
    if may_overflow:
        a, b, y = terms
        vanished = y.compare("eq", 0.0)
        if instruction.op is ops.pow_ or not _is_one(a):
            vanished &= abs(a if instruction.op is ops.pow_ else b).compare("eq", math.inf)
        passed = passed.unless(vanished)
    return passed.value


def inputs(instruction: Instruction) -> list[tuple[int, Value]]:
    """The operands of a scalar operation through which a derivative passes, with positions."""
    maps = RULES.get(instruction.op, ())
    if instruction.op is ops.convert and instruction.operands[0].type.is_integer:
        return []
    return [(n, instruction.operands[n]) for n, rule in enumerate(maps) if rule is not None]


def product_kind(matmul: Instruction, kept: str, derivative: str) -> str:
    """The `derivative` attribute of a product derived from `matmul`.

    It has the new derivative on the side `derivative`, and the operand that was on the side `kept`.
    """
    return "both" if matmul.attrs.get("derivative") in (kept, "both") else derivative
