"""Compare a function's value and gradient with finite differences. Exits with 1 on a mismatch."""

from __future__ import annotations

import argparse
import io
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any

from adsil.ir.errors import CompileError, Diagnostic
from adsil.passes.base import Level
from adsil.tools.console import report
from adsil.tools.loading import load_program
from adsil.tools.program import Program, add_program, add_wrt
from adsil.tools.values import print_json

EXAMPLES = """\
  adsil check model.py
  adsil check branch.sil 2.0 3 -O0 --json"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser, "2")
    add_wrt(parser)


def execute(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    from adsil.api.separation import separate_inputs
    from adsil.debug.check.functions import MOST_LISTED, compare

    program = load_program(options.target, options.arguments)
    wrt = program.choose_wrt(options.wrt)
    plain, arguments = _reference(program)
    progress = partial(tqdm, desc="checking", unit="direction", delay=1, leave=False, disable=None)
    with redirect_stdout(io.StringIO()):  # what the function prints, hundreds of times
        value: Any
        value, gradients = program.grad(options.level, False, wrt)
        value = value[0] if isinstance(value, tuple) else value
        by_position = dict(zip(wrt, gradients, strict=True))
        inputs, _ = separate_inputs(plain, arguments)
        found = compare(plain, inputs, program.parameters, value, by_position, progress)
    problems = found.problems()
    if options.json:
        judgements = {name: judgement._asdict() for name, judgement in found.judgements}
        print_json({"ok": found.passed, "value": found.value, "derivatives": judgements})
    elif found.passed:
        unsure = len(found.having("unsure") + found.having("exploding"))
        count = f"{len(found.judgements) - unsure} of {len(found.judgements)}"
        print(f"ok: the value and {count} derivatives agree with finite differences")
        for problem in problems[:MOST_LISTED]:
            print(f"note: {problem}")
        if found.having("exploding"):
            print("help: adsil explain names the loop; check fewer of its iterations")
    else:
        report(_mismatch(program.error(problems[0]), problems[1:MOST_LISTED]))
    return int(not found.passed)


def _mismatch(error: CompileError, others: list[str]) -> list[Diagnostic]:
    return [replace(diagnostic, notes=others) for diagnostic in error.diagnostics]


def _reference(program: Program) -> tuple[Callable[..., Any], list[Any]]:
    """The function as Python or the interpreter runs it, and a copy of its arguments."""
    from adsil.backend.interpreter import interpret
    from adsil.debug.check.functions import copied, without_jit
    from adsil.tools.python_program import PythonProgram

    if isinstance(program, PythonProgram):
        return without_jit(program.function), list(copied(program.arguments))
    call = program.extract(Level.O0)
    return lambda *args: interpret(call.module, call.function.name, list(args))[0], call.arguments
