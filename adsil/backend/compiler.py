"""The back end from end to end: verified IR to LLVM text, through LLVM, to objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from adsil.backend import machine
from adsil.backend.artifact import Artifact
from adsil.backend.dwarf import Dwarf, finish_guards
from adsil.backend.lowering.function import lower_function
from adsil.backend.lowering.unit import Entry, Options, Output, Unit, describe_type, symbol_of
from adsil.backend.support import build
from adsil.ir import ops
from adsil.ir.module import Function, Module

if TYPE_CHECKING:
    from adsil.backend.c_interface import Export

__all__ = ["Entry", "Options", "compile_module", "emit"]

_LONGEST = 2000  # instructions in a function that LLVM optimises as a whole
_LONGEST_AT_OG = 10_000


def compile_module(module: Module, entries: Sequence[Entry], options: Options) -> Artifact:
    """Code for `adsil.runtime.native` to load: the entries, and all that they call."""
    entries = [*entries, *_workers(module, entries)]
    long: set[str] = set()
    if options.optimises and not options.debug and any(map(_is_long, module.functions.values())):
        from adsil.ir.build.splitting import split_long_functions

        module, long = split_long_functions(module, _LONGEST)
    unit = Unit(module, entries, options)
    groups = [
        ([f for f in unit.functions if f.name not in long], options),
        ([f for f in unit.functions if f.name in long], replace(options, level="0")),
    ]
    objects = [_compile(Output(unit, *group), "obj", True) for group in groups if group[0]]
    functions = {}
    for entry in entries:
        function = module.functions[entry.name]
        functions[entry.name] = {
            "symbol": symbol_of(entry.name),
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
        "tapes": ops.grow in used,
        "gives_up": options.fast and not used.isdisjoint((ops.settle, ops.settle_array)),
    }
    return Artifact(objects, description)


def emit(module: Module, kind: str, options: Options, exports: Sequence[Export] = ()) -> bytes:
    """Every function of a module as "llvm" text, "asm" or an "obj".

    With `exports`, it has those C functions too, and all the support code that it needs.
    """
    entries = [Entry(name, range(len(f.params))) for name, f in module.functions.items()]
    unit = Unit(module, entries, options)
    return _compile(Output(unit, unit.functions, options), kind, False, exports)


def _workers(module: Module, entries: Sequence[Entry]) -> list[Entry]:
    """The functions that launches run, which Python calls with dense arrays."""
    named = [entry.name for entry in entries]
    code = (i for function in module.reachable(named) for i in function.instructions())
    workers = {str(i.attrs["worker"]): i.operands for i in code if i.op is ops.launch}
    return [
        Entry(name, [n for n, value in enumerate(operands) if value.type.is_array])
        for name, operands in workers.items()
        if name not in named
    ]


def _is_long(function: Function) -> bool:
    return sum(len(block.instructions) for block in function.blocks) > _LONGEST


def _wants_registers(output: Output) -> bool:
    """Allocating them doubles the speed of -Og code, but is slow on a very long function."""
    sizes = (sum(1 for _ in function.instructions()) for function in output.functions.values())
    return output.options.level == "g" and max(sizes, default=0) <= _LONGEST_AT_OG


def _compile(output: Output, kind: str, in_process: bool, exports: Sequence[Export] = ()) -> bytes:
    optimises = output.options.optimises
    dwarf = Dwarf(output.metadata, optimises) if output.options.debug else None
    for function in output.functions.values():
        lower_function(output, function, dwarf)
    if dwarf:
        output.definitions.append(dwarf.unit.finish())
    if exports:
        from adsil.backend.c_interface import define

        define(output, exports)
    with machine.LOCK:
        target = machine.target(optimises or _wants_registers(output), in_process)
        code = machine.parse(output.text(), target)
        if optimises:
            machine.optimise(code, target)
        if exports:
            parts = sorted(output.unit.parts)
            machine.absorb(code, [build.optimised(part, target, code) for part in parts], target)
            machine.hide(code, {symbol_of(name) for name in output.functions})
        if kind != "obj":
            listing: str = target.emit_assembly(code) if kind == "asm" else str(code)
            return listing.encode()
        made: bytes = target.emit_object(code)
    return finish_guards(made) if dwarf else made
