"""Each scalar rule against finite differences, and the rules about zeros against their wording."""

import math

import numpy as np
import pytest
from support.derivatives import LEVELS, gradient_of, runner

from adsil.backend.interpreter import interpret
from adsil.ir import ops
from adsil.ir.parser import parse_module
from adsil.ir.types import F64
from adsil.passes.autodiff.rules import RULES
from adsil.passes.autodiff.transforms import add_gradient, add_jvp, add_vjp
from adsil.passes.base import Level

POINTS = {"acosh": [1.7], "copysign": [0.7, -0.3], "nextafter": [0.7, 9.0]}
SPECIAL = {ops.convert, ops.inner_input, ops.select, ops.polygamma, ops.tanh_slope}
CONSTANT = {"floor", "ceil", "trunc", "round", "logb", "detach"}


def program(body, parameters="%x: f64"):
    return f"func @f({parameters}) -> f64 {{\nentry:\n{body}\nreturn %y\n}}"


def slope(function, point, position, step):
    def at(offset):
        return function(*(x + offset * (n == position) for n, x in enumerate(point)))

    return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)


@pytest.mark.parametrize("op", [op for op in RULES if op not in SPECIAL], ids=str)
def test_first_and_second_derivatives(op):
    point = POINTS.get(op.name, [0.7, 0.3][: len(RULES[op])])
    names = ["%a", "%b"][: len(point)]
    text = program(f"%y = {op.name} {', '.join(names)}", ", ".join(f"{n}: f64" for n in names))
    wrt = list(range(len(point)))
    module = parse_module(text)
    gradient = add_gradient(module, module.functions["f"], Level.O2, wrt)
    run = runner(module, add_jvp(module, gradient, Level.O2, wrt), Level.O2)
    for i in wrt:
        values = run(*point, *(float(n == i) for n in wrt))
        first, tangent, second = values[1 + i], values[len(wrt) + 1], values[len(wrt) + 2 :]
        assert [first, tangent] == pytest.approx([slope(op.evaluate, point, i, 1e-4)] * 2, abs=1e-8)
        for j in wrt:
            wanted = slope(lambda *p, j=j: slope(op.evaluate, p, j, 1e-3), point, i, 1e-3)
            assert second[j] == pytest.approx(wanted, rel=1e-6, abs=1e-6)


def test_only_piecewise_constant_functions_of_floats_declare_no_derivative():
    def maps_floats(op):
        for count in (1, 2):
            try:
                if list(op.signature([F64] * count, {})) == [F64]:
                    return True
            except ops.SignatureError:
                continue
        return False

    constant = {op.name for op in ops.OPS.values() if maps_floats(op) and not op.differentiable}
    assert constant == CONSTANT


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("body", "x", "wanted"),
    [
        ("%r = sqrt %x\n%y = mul %x, 3.0", 0.0, 3.0),
        ("%r = sqrt %x\n%c = cmp gt %x, 0.0\n%y = select %c, %r, %x", -1.0, 1.0),
        ("%r = sqrt %x\n%n = neg %r\n%y = min %n, -1.0", 0.0, 0.0),
        ("%p = alloc_stack f64\n%r = sqrt %x\nstore %r, %p\nstore %x, %p\n%y = load %p", 0.0, 1.0),
        ("%r = sqrt %x\n%y = cos %r", 0.0, math.nan),
        ("%r = sqrt %x\n%n = mul %r, -0.0\n%y = neg %n", 0.0, math.nan),
        ("%y = abs %x", 0.0, 0.0),
        ("%y = hypot %x, 0.0", 0.0, 0.0),
        ("%d = add %x, %x\n%y = max %x, %d", 0.0, 1.5),
        ("%d = add %x, %x\n%y = min %d, %x", 0.0, 1.5),
        ("%y = pow %x, 0.0", 0.0, 0.0),
        ("%y = pow 0.0, %x", 1.5, 0.0),
        ("%d = detach %x\n%y = mul %x, %d", 3.0, 3.0),
    ],
)
def test_zeros(body, x, wanted, level):
    _, found = gradient_of(program(body), level=level)(x)
    assert str(found) == str(wanted)  # which also tells -0.0 from 0.0


@pytest.mark.parametrize("level", LEVELS)
def test_a_zero_seed_or_tangent_passes_nothing(level):
    text = "func @f(%x: f64, %z: f64) -> (f64, f64) {\ne:\n%r = sqrt %x\n%s = add %r, %z\n"
    text += "return %s, %x\n}"
    module = parse_module(text)
    push = runner(module, add_jvp(module, module.functions["f"], level, [0, 1]), level)
    assert push(0.0, 1.0, 0.0, 5.0)[2:] == [5.0, 0.0]

    module = parse_module(text)
    forward, pullback = add_vjp(module, module.functions["f"], level, [0])
    *_, tape = interpret(module, forward.name, [0.0, 1.0])
    assert interpret(module, pullback.name, [tape, 0.0, 4.0]) == [4.0]
    assert interpret(module, pullback.name, [tape, 1.0, 4.0]) == [np.inf]


@pytest.mark.parametrize("level", [Level.O0, Level.O2])
def test_a_derivative_passes_through_single_precision(level):
    body = "%a = convert %x {type=f32}\n%b = mul %a, 1.5:f32\n%c = mul %a, %b\n"
    module = parse_module(program(body + "%y = convert %c {type=f64}"))
    gradient = add_gradient(module, module.functions["f"], level, [0])
    run = runner(module, add_jvp(module, gradient, level, [0]), level)
    assert list(run(2.0, 1.0)) == [6.0, 6.0, 6.0, 3.0]
