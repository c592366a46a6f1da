"""Differentiates IR text and runs the result in the interpreter."""

from adsil.backend.interpreter import interpret
from adsil.ir.parser import parse_module
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.pipelines import optimise

LEVELS = (Level.O0, Level.O2)


def runner(module, function, level):
    optimise(module, [function], level)
    return lambda *arguments: interpret(module, function.name, list(arguments))


def gradient_of(text, wrt=(0,), level=Level.O2, **options):
    """A callable that gives @f's value, then its gradients."""
    module = parse_module(text)
    return runner(module, add_gradient(module, module.functions["f"], level, wrt, **options), level)
