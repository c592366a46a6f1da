"""Write a page that shows the source with each variable's value and derivative."""

from __future__ import annotations

import argparse
from pathlib import Path

from adsil.tools.commands.explain import diagnose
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
    from adsil.debug.report.page import Report

    program = load_program(options.target, options.arguments)
    report = Report(f"{Path(program.file).name}:{program.name}", diagnose(program, options))
    write_output(options.output, report._document())
    return 0
