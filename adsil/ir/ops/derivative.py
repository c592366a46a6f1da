"""The arithmetic of tangents and adjoints, in which -0.0 means "no derivative".

A value that does not reach the result must pass nothing back, even through an infinite partial,
while a zero that arithmetic produced must give NaN there. -0.0 can carry that difference because
it is addition's identity, and because `scale` turns every computed zero into +0.0.

Plain multiplication differs from `scale` only by giving NaN. So the back end may build a *fast*
variant that multiplies, in which `settle` gives up on meeting a NaN; the *exact* one then runs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from adsil.ir.ops.attributes import FUNCTION, flags
from adsil.ir.ops.table import Attrs, Op, alike, require
from adsil.ir.types import F64, FLOATS, Type


def is_absent(derivative: float) -> bool:
    return derivative == 0.0 and math.copysign(1.0, derivative) < 0


def _scale(derivative: float, partial: float) -> float:
    return -0.0 if is_absent(derivative) else derivative * partial + 0.0


def _scale_down(derivative: float, divisor: float) -> float:
    if is_absent(derivative):
        return derivative
    return (
        derivative / divisor if divisor else derivative * math.copysign(math.inf, divisor)
    ) + 0.0


def _float_array(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(len(types) == 1 and types[0].element is F64, "an array of f64")
    return ()


def _observed(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    holds_floats = types and types[0].holds_floats
    require(holds_floats and "observer" in attrs, "an f64 or an array of them, and an observer")
    return ()


_unary, _binary = alike(1, *FLOATS), alike(2, *FLOATS)

scale = Op("scale", _binary, evaluate=_scale)
# A derivative over a divisor. Its own derivative stays in range where a reciprocal's would not.
scale_down = Op("scale_down", _binary, evaluate=_scale_down, cost=12)
# The product of two derivatives, either of which may be absent.
scale_both = Op("scale_both", _binary, evaluate=lambda a, b: -0.0 if is_absent(b) else _scale(a, b))
# A number becomes a derivative (a zero seed is none), and a derivative a number again.
seed = Op("seed", _unary, evaluate=lambda a: a or -0.0)
settle = Op("settle", _unary, evaluate=lambda a: a + 0.0)
settle_array = Op("settle_array", _float_array, reads=(0,), writes=(0,))
# The same number, with no derivative.
detach = Op(
    "detach",
    _unary,
    evaluate=lambda a: a,
    cost=0,
    differentiable=False,
    attributes=flags("moves", "anchor"),
)
# Does nothing, but its reverse calls `observer` with a float's adjoint and the other operands.
# With `pure` it may be dropped or repeated, and forward mode calls it too, with the tangent.
on_adjoint = Op(
    "on_adjoint",
    _observed,
    attributes={"observer": FUNCTION, **flags("pure")},
    opaque=True,
    differentiable=False,
)
