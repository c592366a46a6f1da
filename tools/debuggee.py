"""The program that `adsil debug` gives to a debugger: a gradient, with debug information."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

from adsil.api.slopes.host import remedies
from adsil.ir.module import Function
from adsil.passes.autodiff.slopes.watch import Slope
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.pipelines import optimise
from adsil.tools.console import exit_status
from adsil.tools.loading import load_program
from adsil.tools.program import Call, Program
from adsil.tools.values import print_named

_SHOWN = Slope.FUNCTION | Slope.SHOWN


def gradient_of(program: Program, level: Level, wrt: Sequence[int] | None) -> tuple[Call, Function]:
    """The call, whose module now holds the gradient with its variables, and that gradient."""
    call = program.extract(level, program.choose_wrt(wrt), debug=True)
    gradient = add_gradient(call.module, call.function, level, call.wrt, slope=_SHOWN)
    optimise(call.module, [gradient], level)
    return call, gradient


def compiled(
    call: Call, function: Function, level: Level, debug: bool = False
) -> Callable[..., Any]:
    """A function of the call's module, which is already optimised, as machine code."""
    from adsil.backend.compiler import Entry, Options, compile_module
    from adsil.runtime.native import load

    artifact = compile_module(call.module, [Entry(function.name)], Options(level.value, debug))
    return load(artifact, remedies(call.module, call.hosts)).function(function.name)


def command_line(options: argparse.Namespace) -> list[str]:
    """Everything goes as hexadecimal, since a debugger may pass it through a shell."""
    settings = [options.target, options.arguments, options.level.value, options.wrt]
    return [sys.executable, "-P", "-m", __name__, json.dumps(settings).encode().hex()]


def _run(words: list[str]) -> int:
    target, arguments, level, wrt = json.loads(bytes.fromhex(words[0]))
    call, gradient = gradient_of(load_program(target, arguments), Level(level), wrt)
    results = compiled(call, gradient, Level(level), debug=True)(*call.arguments)
    print_named("value", results[0])
    for position, derivative in zip(call.wrt, results[len(results) - len(call.wrt) :], strict=True):
        print_named(f"derivative of '{call.names[position]}'", derivative)
    return 0


if __name__ == "__main__":
    sys.exit(exit_status("adsil", _run, None))
