"""Compile a function, call it, and print its result."""

from __future__ import annotations

import argparse

from adsil.tools.loading import load_program
from adsil.tools.program import add_interpret, add_program
from adsil.tools.values import as_text, leaves, print_json, print_named

EXAMPLES = """\
  adsil run branch.sil 2.0 3
  adsil run model.py:loss '[1, 2, 3]' data.npy --json"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser, "2")
    add_interpret(parser)


def execute(options: argparse.Namespace) -> int:
    program = load_program(options.target, options.arguments)
    value = program.run(options.level, options.interpret)
    if options.json:
        print_json({"value": value})
        return 0
    for path, leaf in leaves("value", value):
        if path != "value":
            print_named(path, leaf)
        elif leaf is not None:
            print(as_text(leaf))
    return 0
