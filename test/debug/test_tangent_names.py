"""The tangent that is bound beside each variable, against differences of the program itself."""

import re
from collections import defaultdict
from copy import deepcopy

import numpy as np
import pytest
from support.random_sil import generate
from support.truth import python_case

from adsil.api.extraction import extract
from adsil.backend.interpreter import interpret
from adsil.debug.frames import StopObserver
from adsil.ir import ops
from adsil.ir.parser import parse_module
from adsil.passes.autodiff.transforms import add_gradient, add_jvp
from adsil.passes.base import Level
from adsil.passes.pipelines import optimise

STEP = 1e-6


def bindings(module, name, arguments):
    """(line, variable, value) for each float that a run binds, in order."""
    seen = []

    def note(instruction, values, _):
        if instruction.op is ops.debug_value:
            number = values[0] if isinstance(values[0], float) else None
            seen.append((instruction.loc.line, instruction.attrs["variable"], number))

    interpret(module, name, arguments, observer=note)
    return seen


@pytest.mark.parametrize("level", [Level.O0, Level.O2])
@pytest.mark.parametrize("seed", range(8))
def test_tangents_are_true(seed, level):
    sample = generate(seed, size=4, alias=False)
    *floats, count = sample.arguments()
    directions = [np.cos(x + 1.0) * (np.ones_like(x) if np.ndim(x) else 1) for x in floats]

    def like(x, value):
        return np.array(value) if isinstance(x, np.ndarray) else float(value)

    def moved(step):
        return [*(like(x, x + step * d) for x, d in zip(floats, directions, strict=True)), count]

    runs = [bindings(parse_module(sample.text), "f", moved(step)) for step in (0, STEP, -STEP)]
    slopes = defaultdict(list)
    for (line, variable, value), (*_, above), (*_, below) in zip(*runs, strict=True):
        if value is not None:
            slopes[line, variable.name].append((value, (above - below) / (2 * STEP)))

    module = parse_module(sample.text)
    jvp = add_jvp(module, module.functions["f"], level, sample.wrt)
    optimise(module, [jvp], level)
    arguments = moved(0) + list(map(like, floats, directions))
    held, compared = {}, 0
    for line, variable, number in bindings(module, jvp.name, arguments):
        if not variable.subject:
            held[variable.name] = line, number
        elif number is not None and (subject := held.get(variable.subject.name)):
            where, value = subject
            if value is not None and where == line and slopes[line, variable.subject.name]:
                pairs = slopes[line, variable.subject.name]
                assert any(np.allclose((value, number), pair, 1e-5, 1e-6) for pair in pairs)
                compared += 1
    assert compared or level is Level.O2


CUBE = """
source "cube.src"
func @f(%x: f64) -> f64 loc(1:1) {
entry:
  debug_value %x, "x"   loc(1:7)
  %y = mul %x, %x       loc(2:9)
  debug_value %y, "y"   loc(2:5)
  %z = mul %y, %x       loc(3:9)
  return %z             loc(4:5)
}
"""


def stops_of(module, function, arguments):
    stops = {}

    def note(stop):
        variables = {variable.name: value for variable, value in stop.variables.items()}
        stops[stop.location.scope.frame.name, stop.location.line] = variables

    interpret(module, function.name, arguments, observer=StopObserver(bool, note))
    return stops


def test_the_tangent_of_a_derivative():
    module = parse_module(CUBE)
    gradient = add_gradient(module, module.functions["f"], Level.Og, [0])
    second = add_jvp(module, gradient, Level.Og, [0])
    at_start = stops_of(module, second, [2.0, 1.0])["f_pullback_jvp", 1]
    assert (at_start["x"], at_start["t_x"], at_start["d_x"], at_start["t_d_x"]) == (2, 1, 12, 12)


def wave(x):
    y = np.sin(x) * x
    y[0] = y[1] * y[0]
    return y


def energy(x):
    return np.sum(wave(x) ** 2)


@pytest.mark.parametrize("seed", [None, 0, 2])
def test_every_tangent_in_a_pullback(seed, tmp_path):
    """Each is the slope of what its variable shows at that stop, rewound arrays included."""
    if seed is None:
        call = extract(energy, [np.array([0.3, 1.2])])
    else:
        call = python_case(seed, tmp_path).as_ir(Level.Og)
    gradient = add_gradient(call.module, call.function, Level.Og, call.wrt)
    second = add_jvp(call.module, gradient, Level.Og, call.wrt)
    optimise(call.module, [gradient, second], Level.Og)

    def stops(function, step, *tangents):
        seen, arguments = [], deepcopy(call.arguments)
        for n in call.wrt:
            arguments[n] = arguments[n] + step * np.cos(arguments[n])
        observer = StopObserver(bool, lambda stop: seen.append(stop.variables))
        interpret(call.module, function.name, [*arguments, *tangents], observer=observer)
        return [{v.name: x for v, x in stop.items() if not v.scope} for stop in seen]

    shown = stops(second, 0.0, *(np.cos(call.arguments[n]) for n in call.wrt))
    for here, above, below in zip(
        shown, stops(gradient, STEP), stops(gradient, -STEP), strict=True
    ):
        for name in (name for name in above if np.asarray(above[name]).dtype == float):
            slope = (above[name] - below[name]) / (2 * STEP)
            assert here["t_" + re.sub(r"\W", "_", name)] == pytest.approx(slope, 1e-4, 1e-6), name
    assert shown


def test_the_derivative_of_a_tangent():
    """The tangent of the result is t_y * x + y * t_x."""
    module = parse_module(CUBE)
    jvp = add_jvp(module, module.functions["f"], Level.Og, [0])
    jvp.result_types.reverse()
    jvp.blocks[-1].terminator.operands.reverse()
    second = add_gradient(module, jvp, Level.Og, [0, 1])
    shown = stops_of(module, second, [3.0, 0.5])["f_jvp_pullback", 2]
    assert (shown["y"], shown["t_y"], shown["d_y"], shown["d_t_y"]) == (9, 3, 0.5, 3)
