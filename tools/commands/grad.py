"""Print a function's result and its gradient."""

from __future__ import annotations

import argparse
import shlex
import sys

from adsil.tools.loading import load_program
from adsil.tools.program import add_interpret, add_program, add_wrt
from adsil.tools.values import is_finite, leaves, print_json, print_named

EXAMPLES = """\
  adsil grad branch.sil 2.0 3
  adsil grad model.py:loss '[1, 2, 3]' -1e-3 --wrt 0 --json"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser, "2")
    add_wrt(parser)
    add_interpret(parser)


def execute(options: argparse.Namespace) -> int:
    program = load_program(options.target, options.arguments)
    wrt = program.choose_wrt(options.wrt)
    value, gradients = program.grad(options.level, options.interpret, wrt)
    derivatives = [
        (path, leaf)
        for position, gradient in zip(wrt, gradients, strict=True)
        for path, leaf in leaves(program.parameters[position], gradient)
        if leaf is not None
    ]
    if options.json:
        print_json({"value": value, "grad": gradients})
    else:
        for path, leaf in leaves("value", value):
            print_named(path, leaf)
        for path, leaf in derivatives:
            print_named(f"derivative of '{path}'", leaf)
    if not all(is_finite(leaf) for _, leaf in derivatives):
        words = shlex.join([options.target, *(word.strip() for word in options.arguments)])
        sys.stdout.flush()
        print(f"note: the gradient is not finite; see why: adsil explain {words}", file=sys.stderr)
    return 0
