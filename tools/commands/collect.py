"""Print the variables of a function and of all that it calls, by dotted name.

Each ARG that is not a number, JSON or a .npy file is a glob pattern. With none, all are printed.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from adsil.debug.scripts.adsil_values import spell_number
from adsil.ir.types import float_positions
from adsil.passes.autodiff.slopes.watch import Slope
from adsil.passes.base import Level
from adsil.passes.instrument.collect.collection import add_collection
from adsil.passes.pipelines import optimise
from adsil.runtime.collected import Reader, describe
from adsil.tools.debuggee import compiled
from adsil.tools.loading import load_program
from adsil.tools.program import Program, add_program, is_python
from adsil.tools.values import leaves, print_json

EXAMPLES = """\
  adsil collect vehicle.py 'tyres.*.peak' --derivatives
  adsil collect branch.sil 2.0 3 y --history --json"""

_LITERAL = r'"(?:[^"\\]|\\.)*"|\b(?:true|false|null|inf|infinity|nan)\b|\d[\d.]*(?:e[-+]?\d+)?'
_WIDEST_VALUE = 60  # that still sets its column's width


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser, "2")
    parser.add_argument("--history", action="store_true", help="every value, not only the last")
    help = "also the derivative of the result by each"
    parser.add_argument("--derivatives", action="store_true", help=help)


def execute(options: argparse.Namespace) -> int:
    patterns = [word for word in options.arguments if _is_pattern(word)]
    arguments = [word for word in options.arguments if not _is_pattern(word)]
    program = load_program(options.target, arguments)
    collect = _from_python if is_python(program.file) else _from_ir
    value, *found = collect(program, patterns, options.history, options.derivatives, options.level)
    if options.json:
        print_json(dict(zip(("value", "values", "derivatives"), (value, *found), strict=False)))
    else:
        _print_table(found)
    return 0


def _is_pattern(word: str) -> bool:
    rest = re.sub(_LITERAL, "", word, flags=re.IGNORECASE)
    return not word.endswith(".npy") and bool(re.search(r"[*?\w]", rest))


def _from_python(
    program: Any, patterns: Sequence[str], history: bool, derivatives: bool, level: Level
) -> tuple[Any, ...]:
    from adsil.api.collection import Collector
    from adsil.api.driver.settings import Settings

    options = {"patterns": tuple(patterns), "history": history, "derivatives": derivatives}
    collector = Collector(program.function, **options)
    collector.log.configure(Settings(level.value))
    return tuple(collector(*program.arguments))


def _from_ir(
    program: Program, patterns: Sequence[str], history: bool, derivatives: bool, level: Level
) -> tuple[Any, ...]:
    """As with `adsil grad`, the derivatives are the first result's."""
    call = program.extract(level)
    types = call.function.result_types
    if derivatives and not float_positions(types[:1]):
        raise program.error("a derivative needs floats as the first result")
    outputs = [0] if derivatives else None
    function, columns = add_collection(
        call.module, call.function, patterns, history, outputs, Slope.SHOWN
    )
    optimise(call.module, [function], level)
    made = compiled(call, function, level)(*call.arguments)
    results, (entries, floats, integers, *slopes) = made[: len(types)], made[len(types) :]
    reader = Reader(describe(columns), history)
    return (
        results[0] if len(results) == 1 else tuple(results) or None,
        reader.values(entries, floats, integers),
        *(reader.derivatives(entries, each, 0, np.shape(results[0])) for each in slopes),
    )


def _print_table(columns: list[dict[str, Any]]) -> None:
    rows = [["name", "value", "derivative"][: 1 + len(columns)]]
    for name in columns[0]:
        rows.append([name, *(_cell(column[name]) if name in column else "" for column in columns)])
    widths = [
        max(len(cell) for cell in cells if not n or len(cell) <= _WIDEST_VALUE)
        for n, cells in enumerate(zip(*rows, strict=True))
    ]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _cell(value: Any) -> str:
    """On one line, with the middle of a long array left out."""

    def spell(leaf: Any) -> str:
        if leaf is None:
            return "none"
        text = np.array2string(
            np.asarray(leaf),
            max_line_width=sys.maxsize,
            separator=", ",
            formatter={"all": lambda number: spell_number(np.asarray(number).item())},
            threshold=8,
            edgeitems=2,
        )
        return re.sub(r"\s+", " ", text)

    parts = [spell(leaf) for _, leaf in leaves("", value)]
    return "; ".join(parts if len(parts) <= 8 else [*parts[:2], "...", *parts[-2:]])
