"""The program that `adsil debug` gives to a debugger: a gradient, with debug information."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence

from adsil.ir.module import Function
from adsil.passes.autodiff.entry import add_gradient
from adsil.passes.base import Level
from adsil.passes.pipelines import optimise
from adsil.tools.console import exit_status
from adsil.tools.program import Call, Program, load_program
from adsil.tools.values import print_named


def gradient_of(program: Program, level: Level, wrt: Sequence[int] | None) -> tuple[Call, Function]:
    """The call, whose module now holds the gradient with its variables, and that gradient."""
    call = program.lower(level, program.choose_wrt(wrt))
    gradient = add_gradient(call.module, call.function, level, call.wrt)
    optimise(call.module, [gradient], level)
    return call, gradient


def command_line(options: argparse.Namespace) -> list[str]:
    """Everything goes as hexadecimal, since a debugger may pass it through a shell."""
    settings = [options.target, options.arguments, options.level.value, options.wrt]
    return [sys.executable, "-P", "-m", __name__, json.dumps(settings).encode().hex()]


def _run(settings: str) -> int:
    from adsil.backend.compiler import Entry, Options, compile_module
    from adsil.runtime.native import load

    target, arguments, level, wrt = json.loads(bytes.fromhex(settings))
    call, gradient = gradient_of(load_program(target, arguments), Level(level), wrt)
    artifact = compile_module(call.module, [Entry(gradient.name)], Options(level, debug=True))
    results = load(artifact, call.hosts).function(gradient.name)(*call.arguments)
    print_named("value", results[0])
    for position, derivative in zip(call.wrt, results[len(results) - len(call.wrt) :], strict=True):
        print_named(f"derivative of '{call.names[position]}'", derivative)
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(lambda: _run(sys.argv[1])))
