"""Show the variables and their derivatives each time the pullback arrives at a line."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from adsil.api.slopes.host import remedies
from adsil.backend.interpreter import interpret
from adsil.debug.frames import Stop, StopObserver, bind_iterations, stop_locations
from adsil.debug.scripts.adsil_values import spell_array, spell_number
from adsil.debug.scripts.adsil_view import no_code_message
from adsil.debug.selection import Condition, Selection
from adsil.ir.errors import CompileError, Diagnostic
from adsil.ir.source import Location
from adsil.passes.autodiff.slopes.watch import Slope
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.pipelines import optimise
from adsil.tools.commands.explain import with_iterations
from adsil.tools.loading import load_program
from adsil.tools.program import Call, add_program, add_wrt
from adsil.tools.values import print_json

EXAMPLES = """\
  adsil frames branch.sil 2.0 3 --line 4
  adsil frames model.py --line 12 --iteration 3 --variables x,v
  adsil frames model.py --line 12 --if 'abs(d_x) > 1e6' --json"""

_C_TYPES = {"float": "double", "float64": "double", "int": "long", "int64": "long", "bool": "bool"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser, "g")
    add_wrt(parser)
    parser.add_argument("--line", type=int, required=True, help="the line to stop at")
    parser.add_argument(
        "--iteration",
        type=_counts,
        default=(),
        metavar="3,0",
        help="only in this iteration of the enclosing loops, outermost first and from 0",
    )
    parser.add_argument(
        "--variables",
        type=lambda text: [name.strip() for name in text.split(",")],
        default=[],
        metavar="x,car.*",
        help="show only these, with their derivatives",
    )
    parser.add_argument(
        "--condition",
        "--if",
        type=_condition,
        metavar="EXPR",
        help="only where this Python expression holds, such as 'not isfinite(d_x)'",
    )


def _counts(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d{1,18}(,\d{1,18})*", text.strip()):
        raise argparse.ArgumentTypeError(
            f"expected counts such as 3 or 3,0, found '{text.strip()}'"
        )
    return tuple(map(int, text.split(",")))


def _condition(text: str) -> Condition:
    try:
        return Condition(text)
    except (SyntaxError, ValueError, RecursionError):
        raise argparse.ArgumentTypeError(f"this is no Python expression: {text}") from None


def execute(options: argparse.Namespace) -> int:
    program, level, line = (
        load_program(options.target, options.arguments),
        options.level,
        options.line,
    )
    wrt = program.choose_wrt(options.wrt)
    if options.iteration or options.condition:
        call = with_iterations(program, level, wrt)
        bind_iterations(call.module, call.function, line)
    else:
        call = program.extract(level, wrt, debug=True)
    gradient = add_gradient(call.module, call.function, level, call.wrt, slope=Slope.SHOWN)
    optimise(call.module, [gradient], level)
    wanted, file = _stops_on(call, line), call.function.frame.file
    selection = Selection(options.iteration, options.variables, options.condition, file, line)
    selection.check_names(call.module, wanted)
    frames: list[object] = []
    arrivals = 0

    def report(stop: Stop) -> None:
        nonlocal arrivals
        arrivals += 1
        if shown := selection.apply(stop):
            if not options.json:
                print("\n" * bool(frames) + _as_text(shown))
            frames.append(_as_json(shown) if options.json else None)

    observer = StopObserver(wanted, report)
    interpret(
        call.module, gradient.name, call.arguments, remedies(call.module, call.hosts), observer
    )
    if options.json:
        print_json(frames)
    elif not arrivals:
        print(f"note: with these arguments, line {line} is not run", file=sys.stderr)
    elif not frames:
        print(f"note: none of the {arrivals:,} stops at line {line} is chosen", file=sys.stderr)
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
    lines[0] += f", in iteration {','.join(map(str, stop.iterations))}" * bool(stop.iterations)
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
    frame = {"line": stop.location.line, "variables": variables}
    return frame | {"iterations": stop.iterations} if stop.iterations else frame
