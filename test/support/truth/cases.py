"""Programs for the truth test, each with the oracle's view of every stop."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from support.random_sil import generate
from support.truth.python_oracle import trace
from support.truth.python_writer import write_model

from adsil.ir.parser import parse_module
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.pipelines import optimise
from adsil.tools.program import Call


@dataclass
class Case:
    name: str  # of its source file
    as_ir: Callable[[Level], Call]
    stops: list  # in the order that the program runs them
    program: tuple = ()  # for inferior.py: a file, and the arguments of its `f`

    def gradient(self, level):
        call = self.as_ir(Level(level))
        function = add_gradient(call.module, call.function, Level(level), call.wrt)
        optimise(call.module, [function], Level(level))
        return call, function


def sil_case(seed, folder, size=6, alias=True):
    """`adsil grad` copies each argument, so a debugger needs a case with no `alias`."""
    sample, source = generate(seed, size, alias), folder / f"random{seed}.src"
    text = sample.text.replace("random.src", str(source))
    path = source.with_suffix(".sil")
    path.write_text(text)

    def as_ir(level):
        module = parse_module(text)
        return Call(module, module.functions["f"], sample.arguments(), [], sample.wrt)

    return Case(str(source), as_ir, sample.stops(), (path, sample.arguments()))


def python_case(seed, folder, size=6):
    """The model is written into `folder`, where debuggers and the front end read it."""
    from adsil.api.extraction import extract

    text, arguments = write_model(seed, size)
    path = folder / f"model{seed}.py"
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    x, y, u, v, fields, n = arguments
    first = np.array(u)
    given = x, y, first, first if v is u else np.array(v), module.Part(*fields), n

    def extract_at(level):
        return extract(module.f, given, argnums=(0, 1, 2, 3, 4), level=level)

    return Case(str(path), extract_at, trace(module, arguments), (path, (*given[:4], fields, n)))
