"""A call into Python with rules for either mode or both, which may use an outer value."""

import math

import pytest

import adsil
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.values import scalar_of
from adsil.frontend.foreign.primitive import Primitive, Rules, call_python
from adsil.ir import ops
from adsil.ir.types import F64


def sine_in_python(x):
    return [math.sin(x)]


def scaled_sine(x, scale, modes):
    """`scale * sin(x)`. To the primitive, only `x` is an argument."""


@intrinsic(scaled_sine)
def _scaled_sine(ctx, x, scale, modes):
    x, scale = ctx.ir(x), ctx.ir(scale)

    def primal(values):
        return [ctx.builder.op(ops.mul, scale, *call_python(ctx, sine_in_python, values, [F64]))]

    def linear(values):
        at, derivative = values
        slope = ctx.builder.op(ops.mul, scale, ctx.builder.op(ops.cos, at))
        return [ctx.builder.op(ops.mul, slope, derivative)]

    def forward(values):
        return [*primitive.call(values), *values]

    def tangent(values):
        return [*primitive.call(values[:1]), *linear(values)]

    primitive = Primitive(ctx, "scaled_sine", [x])
    reverse = (forward, linear) if "reverse" in modes else (None, None)
    primitive.define(Rules(primal, *reverse, tangent if "forward" in modes else None))
    return scalar_of(*primitive.call([x]))


def both(x, scale):
    return scaled_sine(x, scale, ("forward", "reverse"))


def test_both_modes_to_second_order():
    assert adsil.value_and_grad(both)(0.5, 3.0) == (3 * math.sin(0.5), 3 * math.cos(0.5))
    assert adsil.jvp(both, (0.5, 3.0), (2.0, None))[1] == pytest.approx(6 * math.cos(0.5))
    assert adsil.hessian(lambda x: both(x, 3.0))(0.5) == pytest.approx(-3 * math.sin(0.5))


def test_either_rule_serves_the_other_mode():
    slope = pytest.approx(3 * math.cos(0.5))
    assert adsil.grad(lambda x: scaled_sine(x, 3.0, ("forward",)))(0.5) == slope
    assert adsil.jvp(lambda x: scaled_sine(x, 3.0, ("reverse",)), (0.5,), (1.0,))[1] == slope


def test_no_derivative_by_an_outer_value_is_lost_silently():
    with pytest.raises(adsil.CompileError, match="takes from a closure"):
        adsil.grad(both, 1)(0.5, 3.0)
    with pytest.raises(adsil.CompileError, match="takes from a closure"):
        adsil.jvp(both, (0.5, 3.0), (None, 1.0))
