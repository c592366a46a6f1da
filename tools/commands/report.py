"""Write a page that shows the source with each variable's value and derivative."""

from __future__ import annotations

import argparse
import copy
import io
from contextlib import redirect_stdout
from pathlib import Path

from adsil.tools.console import write_output
from adsil.tools.loading import load_program
from adsil.tools.program import add_program, add_wrt

EXAMPLES = """\
  adsil report model.py -o model.html
  adsil report branch.sil 2.0 3 -o branch.html"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser, "2", prints=False)
    add_wrt(parser)
    parser.add_argument("-o", dest="output", metavar="FILE.html", required=True, help="the page")


def execute(options: argparse.Namespace) -> int:
    from adsil.debug.report import contents
    from adsil.debug.report.page import page
    from adsil.passes.instrument.collect.profile import add_profile
    from adsil.passes.pipelines import optimise
    from adsil.tools.commands.explain import fault_of, with_iterations
    from adsil.tools.debuggee import compiled
    from adsil.tools.values import is_finite

    program = load_program(options.target, options.arguments)
    wrt = program.choose_wrt(options.wrt)
    call = with_iterations(program, wrt)
    on_entry = copy.deepcopy([call.arguments[n] for n in call.wrt])
    function, starts = add_profile(call.module, call.function, call.wrt)
    optimise(call.module, [function], options.level)
    results = compiled(call, function, options.level)(*call.arguments)
    table, *gradients = results[-1 - len(call.wrt) :]
    with redirect_stdout(io.StringIO()):  # the function has printed once already
        fault = None if all(map(is_finite, gradients)) else fault_of(program, wrt, options.level)
    text = page(
        f"{Path(program.file).name}:{program.name}",
        results[0],
        list(zip([call.names[n] for n in call.wrt], on_entry, gradients, strict=True)),
        contents.assignments(table, starts),
        contents.loops(table, starts),
        fault,
    )
    write_output(options.output, text.encode(errors="replace"))
    return 0
