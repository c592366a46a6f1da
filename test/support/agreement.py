"""Holds what adsil makes of a random program against the program's own oracle."""

import os
from typing import NamedTuple
from unittest import mock

import numpy as np
from support.random_python.writer import PARAMETERS

import adsil
from adsil.api.extraction import extract
from adsil.backend.compiler import Entry, Options, compile_module, emit
from adsil.backend.interpreter import interpret
from adsil.ir.errors import CompileError
from adsil.ir.parser import parse_module
from adsil.ir.printer import print_module
from adsil.ir.verifier import InvalidIRError
from adsil.passes.autodiff.transforms import add_gradient, add_jvp
from adsil.passes.base import Level
from adsil.passes.manager import VerifyEach, run_passes
from adsil.passes.pipelines import optimise, standard_pipeline
from adsil.passes.registry import parse_pipeline
from adsil.runtime.native import load


class Mode(NamedTuple):
    forward: bool
    interpreted: bool
    level: Level

    def __str__(self):
        direction = "forward" if self.forward else "reverse"
        return f"{direction}-{'interpret-' * self.interpreted}O{self.level.value}"


MODES = [
    Mode(forward, interpreted, level)
    for forward in (False, True)
    for interpreted in (True, False)
    for level in Level
    if not (interpreted and level is Level.Og)
]


def check_sil(sample, mode):
    """The value, the effects on the arguments, and the derivative."""
    module, arguments = parse_module(sample.text, "random.sil"), sample.arguments()
    rng = np.random.default_rng(0)
    tangents = [
        rng.normal(size=a.shape) if isinstance(a, np.ndarray) else rng.normal()
        for a in arguments[:-1]
    ]
    value, *found = _run(module, module.functions["f"], sample.wrt, mode, arguments, tangents)
    _assert_close(value, sample.value, "the value")
    wanted = [_dot(sample.gradient, tangents)] if mode.forward else sample.gradient
    for position, pair in enumerate(zip(found, wanted, strict=True)):
        _assert_close(*pair, f"derivative {position}")
    for position in sample.wrt:
        if isinstance(arguments[position], np.ndarray):
            _assert_close(arguments[position], sample.final[position], f"argument {position}")


def _run(module, function, wrt, mode, arguments, tangents, hosts=None):
    function = (add_jvp if mode.forward else add_gradient)(module, function, mode.level, wrt)
    optimise(module, [function], mode.level)
    arguments = [*arguments, *tangents] if mode.forward else arguments
    if mode.interpreted:
        return interpret(module, function.name, arguments, hosts or {})
    artifact = compile_module(module, [Entry(function.name)], Options(mode.level.value))
    return load(artifact).function(function.name)(*arguments)


def check_python(sample, mode):
    """The value or the exception's type, the effects on the arguments, and the derivative."""
    slopes, tangents = [], sample.direction()

    def run(*arguments):
        if mode.interpreted:
            value, slope = _interpreted(sample, mode, arguments, tangents)
        elif mode.forward:
            value, slope = adsil.jvp(*sample.for_forward_mode(arguments))
        else:
            value, gradient = adsil.value_and_grad(sample.function, sample.wrt)(*arguments)
            slope = _dot(gradient, sample.direction_for_gradient())
        slopes.append(slope or 0.0)  # an int has no tangent
        return value

    with mock.patch.dict(os.environ, ADSIL_OPT=mode.level.value):
        found, wanted = sample.outcome_of(run), sample.outcome
    assert found.error is wanted.error, f"raised {found.error}, not {wanted.error}"
    if not wanted.error:
        _assert_close(found.value, wanted.value, "the value")
        np.testing.assert_allclose(slopes[0], sample.slope, 1e-6, 1e-6, err_msg="the derivative")
    for pair in zip(found.arrays, wanted.arrays, strict=True):
        _assert_close(*pair, "an argument")


def _interpreted(sample, mode, arguments, tangents):
    """The value and the slope, by way of the IR that the commands get. It runs on `arguments`."""
    call = extract(sample.function, sample.arguments(), None, sample.wrt, mode.level)
    call.function.attrs.pop("distinct", None)
    given = dict(zip(PARAMETERS, arguments, strict=True))
    actual = [given.get(*pair) for pair in zip(call.names, call.arguments, strict=True)]
    if len(call.wrt) < len(tangents):  # `a` and `c` are one array, and so one parameter
        x, y, a, c, m = tangents
        tangents = x, y, a + c, m
    value, *found = _run(call.module, call.function, call.wrt, mode, actual, tangents, call.hosts)
    return value, found[0] if mode.forward else _dot(found, tangents)


def _dot(gradients, tangents):
    return sum(np.sum(g * t) for g, t in zip(gradients, tangents, strict=True))


def _assert_close(found, wanted, label):
    assert np.shape(found) == np.shape(wanted), label
    np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-9, err_msg=label)


def check_text(text, level):
    """Any text is refused with a message, or prints, parses again and compiles. Says which."""
    try:
        module = parse_module(text, "mutated.sil")
    except CompileError as error:
        assert str(error).startswith("mutated.sil:")
        return "refused by the parser"
    printed = print_module(module)
    assert print_module(parse_module(printed, "mutated.sil")) == printed
    try:
        passes = standard_pipeline(parse_pipeline("differentiate"), level)
        run_passes(module, passes, level, [VerifyEach()])
        emit(module, "obj", Options(level.value, debug=True))
    except InvalidIRError:
        raise
    except CompileError:
        return "refused later"
    return "compiled"


def check_names(sample):
    """Names are unique in each frame, survive printing, and are not changed by optimisation."""
    plain = _long_names(sample.crowded_text(), Level.O0)
    assert plain
    assert _long_names(sample.crowded_text(), Level.O2) <= plain


def _long_names(text, level):
    module = parse_module(text, "random.sil")
    passes = standard_pipeline(parse_pipeline("differentiate{func=f}"), level)
    run_passes(module, passes, level, [VerifyEach()])
    printed = print_module(module)
    module = parse_module(printed)
    assert print_module(module) == printed
    variables = {
        instruction.attrs["variable"]
        for function in module.functions.values()
        for instruction in function.instructions()
        if "variable" in instruction.attrs
    }
    derivatives = [variable for variable in variables if variable.subject]
    assert len({(variable.frame, variable.name) for variable in derivatives}) == len(derivatives)
    assert all(variable.argument is None for variable in derivatives)
    return {(variable.frame.name, variable.name) for variable in derivatives if variable.scope}
