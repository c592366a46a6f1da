"""Say which line made a gradient NaN, infinite, zero or huge. Exits with 1 if it is not finite."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from adsil.passes.base import Level
from adsil.tools.loading import load_program
from adsil.tools.program import Call, Program, add_program, add_wrt, is_python
from adsil.tools.values import print_json

if TYPE_CHECKING:
    from adsil.debug.explain.diagnosis import Diagnosis

EXAMPLES = """\
  adsil explain model.py
  adsil explain model.py:loss '[0, 0, 1]' --wrt 0 --json"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser, "2")
    add_wrt(parser)


def execute(options: argparse.Namespace) -> int:
    diagnosis = diagnose(load_program(options.target, options.arguments), options)
    fault = diagnosis.fault
    if not options.json:
        print(fault or "the gradient is finite")
    elif fault is None:
        print_json(None)
    else:
        public = {f.name: getattr(fault, f.name) for f in fields(fault) if f.repr}
        print_json(public | {"message": str(fault)})
    for finding in diagnosis.findings:
        print(finding, file=sys.stderr if options.json else sys.stdout)
    return int(fault is not None)


def diagnose(program: Program, options: argparse.Namespace) -> Diagnosis:
    """Of the very gradient that `adsil grad` gives with the same options."""
    from adsil.debug.explain.diagnosis import Diagnosis

    wrt = program.choose_wrt(options.wrt)

    def differentiate() -> tuple[object, dict[str, Any]]:
        value, gradients = program.grad(options.level, False, wrt)
        return value, {program.parameters[n]: g for n, g in zip(wrt, gradients, strict=True)}

    return Diagnosis(with_iterations(program, Level.Og, wrt), differentiate)


def with_iterations(program: Program, level: Level, wrt: Sequence[int]) -> Call:
    """The call as written, with its variables and with a marker in each loop."""
    from adsil.passes.debuginfo.iterations import mark_iterations

    call = program.extract(level, wrt)
    if not is_python(program.file):
        for function in call.module.functions.values():
            mark_iterations(function)
    return call
