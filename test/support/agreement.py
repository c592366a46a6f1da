"""Holds adsil's value, gradient and debug names for a random program against its oracle's."""

import numpy as np

from adsil.backend.interpreter import interpret
from adsil.ir.parser import parse_module
from adsil.ir.printer import print_module
from adsil.passes.base import Level
from adsil.passes.manager import VerifyEach, run_passes
from adsil.passes.pipelines import optimise, standard_pipeline
from adsil.passes.registry import parse_pipeline

MODES = ("interpret-O0", "interpret-O2", "O0", "Og", "O2")


def check_gradient(sample, mode):
    from adsil.passes.autodiff.entry import add_gradient

    level = Level(mode[-1])
    module = parse_module(sample.text, "random.sil")
    function = add_gradient(module, module.functions["f"], level, sample.wrt)
    optimise(module, [function], level)
    arguments = sample.arguments()
    if mode.startswith("interpret"):
        value, *gradient = interpret(module, function.name, arguments)
    else:
        from adsil.backend.compiler import Entry, Options, compile_module
        from adsil.runtime.native import load

        artifact = compile_module(module, [Entry(function.name)], Options(level.value))
        value, *gradient = load(artifact).function(function.name)(*arguments)

    _assert_close(value, sample.value, f"{mode}: value")
    for position, found, wanted in zip(sample.wrt, gradient, sample.gradient, strict=True):
        _assert_close(found, wanted, f"{mode}: gradient {position}")
        if isinstance(arguments[position], np.ndarray):
            _assert_close(arguments[position], sample.final[position], f"{mode}: effect {position}")


def _assert_close(found, wanted, label):
    assert np.shape(found) == np.shape(wanted), label
    np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-9, err_msg=label)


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
