"""The back end from end to end: verified IR to LLVM text, through LLVM, to objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from adsil.backend import machine, switch
from adsil.backend.artifact import Artifact
from adsil.backend.dwarf.scopes import CompileUnit
from adsil.backend.dwarf.sentinel import (
    SENTINEL,
    SourceFunction,
    define_sentinel,
    describe_sentinel,
    lines_by_file,
    source_functions,
)
from adsil.backend.lowering.function import lower_function
from adsil.backend.lowering.unit import Entry, Options, Output, Unit, describe_type, symbol_of
from adsil.backend.support import build
from adsil.backend.switch import TWIN_SUFFIX
from adsil.ir import ops
from adsil.ir.module import Module

if TYPE_CHECKING:
    from adsil.backend.c_interface import Export

__all__ = ["Entry", "Options", "Twin", "compile_module", "emit"]

_LONGEST = 2000  # instructions in a function that LLVM optimises as a whole
_LONGEST_AT_OG = 10_000


def compile_module(
    module: Module,
    entries: Sequence[Entry],
    options: Options,
    sources: Sequence[SourceFunction] = (),
) -> Artifact:
    """Code for `adsil.runtime.native` to load: the entries, and all that they call.

    With `sources`, each entry also has a switch, which declines calls while they have a breakpoint.
    """
    switched = [entry.name for entry in entries] if sources else []
    entries = [*entries, *_workers(module, entries)]
    is_twin = options.debug and not options.optimises
    first, *others = _outputs(module, entries, options)
    unit, module = first.unit, first.unit.module
    rows = _lower(first, sources, [entry.name for entry in entries if is_twin])
    first.definitions += [switch.define_switch(first, name, len(rows)) for name in switched]
    for output in others:
        _lower(output)
    objects = [_generate(output, "obj", True) for output in (first, *others)]
    functions = {}
    for entry in entries:
        function = module.functions[entry.name]
        functions[entry.name] = {
            "symbol": (switch.outermost_symbol if is_twin else symbol_of)(entry.name),
            "switch": switch.switch_symbol(entry.name) if entry.name in switched else None,
            "parameters": [describe_type(param.type) for param in function.params],
            "results": [describe_type(type) for type in function.result_types],
            "dense": list(entry.dense),
            "written": list(entry.written),
            "distinct": "distinct" in function.attrs,
        }
    used = {instruction.op for f in unit.functions for instruction in f.instructions()}
    description = {
        "functions": functions,
        "sites": unit.sites,
        "callbacks": unit.callbacks,
        "places": unit.describe_places(),
        "parts": sorted(unit.parts),
        "sentinel": describe_sentinel(rows) if rows else None,
        "lines": lines_by_file(module) if is_twin else None,
        "tapes": ops.grow in used,
        "gives_up": options.fast and not used.isdisjoint((ops.settle, ops.settle_array)),
    }
    return Artifact(objects, description)


class Twin(NamedTuple):
    """The same program at -Og, with the same exports."""

    module: Module
    exports: Sequence[Export] = ()


def emit(
    module: Module,
    kind: str,
    options: Options,
    exports: Sequence[Export] = (),
    twin: Twin | None = None,
) -> bytes:
    """Every function of a module as "llvm" text, "asm" or an "obj".

    With `exports`, it has those C functions too, and all the support code that it needs. With a
    `twin`, it has both bodies, and each export runs the twin's while that has a breakpoint.
    """
    from adsil.backend.c_interface import define

    output = _whole(module, options)
    rows = _lower(output, source_functions(twin.module) if twin else ())
    define(output, exports, len(rows) if twin and twin.exports else 0)
    if not twin:
        return _generate(output, kind, False, exports)
    second = _whole(twin.module, Options("g", debug=True))
    _lower(second)
    define(second, [export._replace(name=export.name + TWIN_SUFFIX) for export in twin.exports])
    return _generate(output, kind, False, exports, second)


def _whole(module: Module, options: Options) -> Output:
    entries = [Entry(name, range(len(f.params))) for name, f in module.functions.items()]
    unit = Unit(module, entries, options)
    return Output(unit, unit.functions, options)


def _workers(module: Module, entries: Sequence[Entry]) -> list[Entry]:
    """The functions that hosts call. Those that launches run are given dense arrays."""
    named = [entry.name for entry in entries]
    code = [i for function in module.reachable(named) for i in function.instructions()]
    workers = {str(i.attrs["worker"]): i.operands for i in code if i.op is ops.launch}
    workers |= {str(name): [] for i in code for name in i.attrs.get("workers", ())}
    return [
        Entry(name, [n for n, value in enumerate(operands) if value.type.is_array])
        for name, operands in workers.items()
        if name not in named
    ]


def _outputs(module: Module, entries: Sequence[Entry], options: Options) -> list[Output]:
    """One LLVM module, or for a long program one for each degree of effort."""
    size = sum(len(block.instructions) for f in module.functions.values() for block in f.blocks)
    if options.debug or not options.optimises or size <= _LONGEST // 2:
        unit = Unit(module, entries, options)
        return [Output(unit, unit.functions, options)]
    from adsil.ir.analysis.effort import Effort
    from adsil.ir.build.splitting import split_long_functions

    module, efforts = split_long_functions(module, _LONGEST)
    unit, outputs = Unit(module, entries, options), []
    for effort, settings in (
        (Effort.VECTOR, options),
        (Effort.SCALAR, replace(options, vectorises=False)),
        (Effort.QUICK, replace(options, level="0")),
    ):
        if functions := [f for f in unit.functions if efforts[f.name] is effort]:
            outputs.append(Output(unit, functions, settings))
    return outputs


def _wants_registers(output: Output) -> bool:
    """Allocating them doubles the speed of -Og code, but is slow on a very long function."""
    sizes = (sum(1 for _ in function.instructions()) for function in output.functions.values())
    return output.options.level == "g" and max(sizes, default=0) <= _LONGEST_AT_OG


def _lower(
    output: Output, sources: Sequence[SourceFunction] = (), outermost: Sequence[str] = ()
) -> list[tuple[str, int]]:
    """Write the functions and, with `sources`, a sentinel, whose rows this gives."""
    is_described = output.options.debug
    unit = CompileUnit(output.metadata, is_described and output.options.optimises)
    dwarf = None
    if is_described:
        from adsil.backend.dwarf.describing import Dwarf

        dwarf = Dwarf(unit, output.unit.functions)
    rows: list[tuple[str, int]] = []
    for function in output.functions.values():
        lower_function(output, function, dwarf)
    output.definitions += [switch.define_outermost(output, unit, name) for name in outermost]
    if sources:
        text, rows = define_sentinel(unit, sources)
        output.definitions.append(text)
    if is_described or sources:
        output.definitions.append(unit.finish(is_described and not unit.optimised))
    return rows


def _generate(
    output: Output,
    kind: str,
    in_process: bool,
    exports: Sequence[Export] = (),
    twin: Output | None = None,
) -> bytes:
    optimises = output.options.optimises
    parts, own = set(output.unit.parts), {symbol_of(name) for name in output.functions}
    with machine.LOCK:
        target = machine.target(optimises or _wants_registers(output), in_process)
        code = machine.parse(output.text(), target)
        if optimises:
            (machine.optimise if output.options.vectorises else machine.tidy)(code, target)
        if twin:
            second = machine.parse(twin.text(), target, code)
            for symbol in map(symbol_of, twin.functions):
                second.get_function(symbol).name = symbol + TWIN_SUFFIX
            own |= {function.name for function in second.functions if not function.is_declaration}
            parts |= twin.unit.parts
            code.link_in(second)
        if exports:
            support = [build.optimised(part, target, code) for part in sorted(parts)]
            machine.absorb(code, support, target)
        if not in_process:
            machine.hide(code, {SENTINEL, *(own if exports else ())})
        if kind != "obj":
            listing: str = target.emit_assembly(code) if kind == "asm" else str(code)
            return listing.encode()
        made: bytes = target.emit_object(code)
    if not output.options.debug:
        return made
    from adsil.backend.dwarf.describing import complete

    return complete(made)
