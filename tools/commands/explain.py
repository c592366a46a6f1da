"""Say which operation made a gradient NaN or infinite. Exits with 1 if one did."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING

from adsil.passes.base import Level
from adsil.tools.loading import load_program
from adsil.tools.program import Call, Program, add_program, add_wrt
from adsil.tools.values import print_json

if TYPE_CHECKING:
    from adsil.debug.explain.fault import Fault

EXAMPLES = """\
  adsil explain model.py
  adsil explain model.py:loss '[0, 0, 1]' --wrt 0 --json"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser, "2")
    add_wrt(parser)


def execute(options: argparse.Namespace) -> int:
    program = load_program(options.target, options.arguments)
    fault = fault_of(program, program.choose_wrt(options.wrt), options.level)
    if not options.json:
        print(fault or "the gradient is finite")
    elif fault is None:
        print_json(None)
    else:
        public = {f.name: getattr(fault, f.name) for f in fields(fault) if f.repr}
        print_json(public | {"message": str(fault)})
    return int(fault is not None)


def with_iterations(program: Program, wrt: Sequence[int]) -> Call:
    """The call as written, with its variables and with a marker in each loop."""
    from adsil.passes.debuginfo.iterations import mark_iterations

    call = program.extract(Level.Og, wrt)
    if not program.file.endswith(".py"):
        for function in call.module.functions.values():
            mark_iterations(function)
    return call


def fault_of(program: Program, wrt: Sequence[int], level: Level) -> Fault | None:
    from adsil.debug.explain.fault import find_fault
    from adsil.passes.instrument.blame.gradient import add_blame
    from adsil.passes.instrument.blame.sites import place_of
    from adsil.passes.pipelines import optimise
    from adsil.tools.debuggee import compiled

    call = with_iterations(program, wrt)
    start = place_of(call.function.start())
    blame, sites = add_blame(call.module, call.function, call.wrt)
    optimise(call.module, [blame], level)
    table, *gradients = compiled(call, blame, level)(*call.arguments)[-1 - len(call.wrt) :]
    paths = [call.names[position] for position in call.wrt]
    return find_fault(table, sites, zip(paths, gradients, strict=True), start)
