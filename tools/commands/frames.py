"""Show the variables and their derivatives each time the pullback arrives at a line."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from typing import Any

from adsil.backend.interpreter import interpret
from adsil.debug.frames import Stop, StopObserver, stop_locations
from adsil.debug.scripts.adsil_values import spell_array, spell_number
from adsil.debug.scripts.adsil_view import no_code_message
from adsil.ir.errors import CompileError, Diagnostic
from adsil.ir.source import Location
from adsil.tools.debuggee import gradient_of
from adsil.tools.loading import load_program
from adsil.tools.program import Call, add_program, add_wrt
from adsil.tools.values import print_json

EXAMPLES = """\
  adsil frames branch.sil 2.0 3 --line 4
  adsil frames model.py --line 12 --json"""

_C_TYPES = {"float": "double", "float64": "double", "int": "long", "int64": "long", "bool": "bool"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser, "g")
    add_wrt(parser)
    parser.add_argument("--line", type=int, required=True, help="the line to stop at")


def execute(options: argparse.Namespace) -> int:
    program = load_program(options.target, options.arguments)
    call, gradient = gradient_of(program, options.level, options.wrt)
    wanted = _stops_on(call, options.line)
    frames: list[object] = []

    def report(stop: Stop) -> None:
        if not options.json:
            print("\n" * bool(frames) + _as_text(stop))
        frames.append(_as_json(stop) if options.json else None)

    interpret(call.module, gradient.name, call.arguments, call.hosts, StopObserver(wanted, report))
    if options.json:
        print_json(frames)
    elif not frames:
        print(f"note: with these arguments, line {options.line} is not run", file=sys.stderr)
    return 0


def _stops_on(call: Call, line: int) -> Callable[[Location], bool]:
    """The function's own stops on the line, or else those of another function in its file."""
    frame = call.function.frame
    in_file = [place for place in stop_locations(call.module) if place.file == frame.file]
    on_line = {place for place in in_file if place.line == line}
    if not on_line:
        message = no_code_message(frame.file, line, (place.line for place in in_file))
        raise CompileError([Diagnostic(message, frame.file, max(line, 1))])
    own = {place for place in on_line if place.scope.frame.name == f"{frame.name}_pullback"}
    return (own or on_line).__contains__


def _as_text(stop: Stop) -> str:
    file, line, column, scope = stop.location
    lines = [f"frame #0: {scope.frame.name} at {os.path.basename(file)}:{line}:{column}"]
    for variable, value in stop.variables.items():
        if shape := getattr(value, "shape", ()):
            type_name = _C_TYPES[value.dtype.name] + "".join(f"[{size}]" for size in shape)
            lines.append(f"({type_name}) {variable.name} = {spell_array(shape, value.item)}")
        else:
            lines.append(
                f"({_C_TYPES[type(value).__name__]}) {variable.name} = {spell_number(value)}"
            )
    return "\n".join(lines)


def _as_json(stop: Stop) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    for variable, value in stop.variables.items():
        name = variable.name
        if name in variables and variable.declared:
            name += " (declared {}:{})".format(*variable.declared)
        variables[name] = value
    return {"line": stop.location.line, "variables": variables}
