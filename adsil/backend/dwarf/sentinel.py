"""The sentinel, by which optimised code learns that a debugger has a breakpoint in its source.

It is a function that never runs, and is all zeros. DWARF gives each source line and each function's
name an address in it. A debugger sets a breakpoint by writing there, whichever debugger it is, so a
call that finds any byte changed runs the -Og twin instead.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from adsil.backend.dwarf.scopes import UNIT_NAME, CompileUnit, Scopes
from adsil.backend.dwarf.variables import basic_type, binding_of
from adsil.backend.text import quote
from adsil.ir.module import Module
from adsil.ir.source import Frame, Location, Scope
from adsil.ir.types import F64

SENTINEL = "adsil.sentinel"
ROW_BYTES = 4  # room for a breakpoint instruction on any processor


class SourceFunction(NamedTuple):
    """What a breakpoint can say of a function. Too many lines or variables do no harm."""

    name: str
    file: str
    line: int
    lines: Collection[int] = ()
    variables: Collection[str] = ()  # gdb drops a location that lacks a name in its condition


def source_functions(module: Module) -> list[SourceFunction]:
    """Those of the module's frames, as the IR has them."""
    found: dict[tuple[str, str, int], tuple[set[int], set[str]]] = {}
    for instruction in (i for f in module.functions.values() for i in f.instructions()):
        binding = binding_of(instruction)
        for file, line, _, scope in instruction.loc.stack():
            key = scope.frame.name, file, scope.frame.line
            lines, variables = found.setdefault(key, ({scope.frame.line}, set()))
            lines.add(line)
            if binding and binding[0].frame is scope.frame and not binding[0].scope:
                variables.add(binding[0].name)
    return [SourceFunction(*key, *sets) for key, sets in found.items()]


def lines_by_file(module: Module) -> dict[str, list[int]]:
    lines: dict[str, set[int]] = {}
    for function in source_functions(module):
        lines.setdefault(function.file, set()).update(function.lines)
    return {file: sorted(numbers) for file, numbers in lines.items()}


def derived_functions(written: Iterable[SourceFunction], module: Module) -> list[SourceFunction]:
    """Each function under every name that the module's transforms give, with derivatives' names.

    The lines are there once: in a pullback if there is one, since some breakpoints want only those.
    """
    frames = {i.loc.scope.frame for f in module.functions.values() for i in f.instructions()}
    found = {"", *(frame.name.removeprefix(frame.written_name) for frame in frames)}
    *others, main = sorted(found, key=lambda suffix: ("_pullback" in suffix, len(suffix), suffix))
    prefixes = ["", "d_"] if "_pullback" in main else [""]
    prefixes += [f"t_{prefix}" for prefix in prefixes if any("_jvp" in suffix for suffix in found)]
    functions = []
    for name, file, line, lines, variables in written:
        typed = {variable.partition(".")[0] for variable in variables}
        typed |= {p + re.sub(r"\W", "_", v) for p in prefixes[1:] for v in variables}
        functions.append(SourceFunction(name + main, file, line, lines, typed))
        functions += [SourceFunction(name + suffix, file, line) for suffix in others]
    return functions


def describe_sentinel(rows: Sequence[tuple[str, int]]) -> dict[str, object]:
    """For `adsil.runtime.breakpoints`."""
    files = {file: number for number, file in enumerate(dict.fromkeys(file for file, _ in rows))}
    numbered = [(files[file], line) for file, line in rows]
    return {"symbol": SENTINEL, "row_bytes": ROW_BYTES, "files": list(files), "rows": numbered}


def define_sentinel(
    unit: CompileUnit, functions: Sequence[SourceFunction]
) -> tuple[str, list[tuple[str, int]]]:
    """Its LLVM text, and the file and line of each of its rows. Line 0 is a function's name."""
    scopes = Scopes(unit, root := Frame(SENTINEL, UNIT_NAME, 1, 1))
    # Between functions, since of two rows in succession with one line number, only one counts.
    gap = Location(UNIT_NAME, 2**24, 1, Scope(root, 1, 1))
    rows = [gap._replace(line=1), gap]
    named = set()  # the rows for breakpoints on a function's name
    for name, file, line, lines, variables in functions:
        named.add(len(rows))
        scope = Scope(
            frame := Frame(name, file, line, 1, Location(file, line, 1, gap.scope)), line, 1
        )
        rows += [*(Location(file, number, 1, scope) for number in [line, *sorted(lines)]), gap]
        for variable in sorted(variables):
            fields = f"scope: {scopes.subprogram(frame)}, type: {unit.add(basic_type(F64))}"
            scopes.retain(frame, unit.add(f"!DILocalVariable(name: {quote(variable)}, {fields})"))
    zeros = f'call void asm sideeffect ".{ROW_BYTES}byte 0", ""(), !dbg '
    body = [zeros + scopes.location(row, scopes.subprogram(row.scope.frame)) for row in rows]
    scopes.close()
    places = [(row.file, 0 if n in named else row.line) for n, row in enumerate(rows)]
    attributes = "naked noinline nounwind optnone"
    heading = f"define dso_local void @{SENTINEL}() {attributes} !dbg {scopes.root} {{"
    return "\n".join([heading, *body, "unreachable", "}"]), places
