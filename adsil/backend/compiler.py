"""The back end from end to end: verified IR to LLVM text, through LLVM, to objects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adsil.backend import machine
from adsil.backend.artifact import Artifact
from adsil.backend.lowering.function import lower_function
from adsil.backend.lowering.unit import Entry, Options, Output, Unit, describe_type, symbol_of
from adsil.ir import ops
from adsil.ir.module import Module

__all__ = ["Entry", "Options", "compile_module", "emit"]


def compile_module(module: Module, entries: Sequence[Entry], options: Options) -> Artifact:
    """Code for `adsil.runtime.native` to load: the entries, and all that they call."""
    unit = Unit(module, entries, options)
    output = _lower(unit)
    with machine.LOCK:
        target = machine.target(2 if options.optimises else 0, True)
        code = _object(output, _optimised(output, target), target)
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
    description = {
        "functions": functions,
        "sites": unit.sites,
        "callbacks": unit.callbacks,
        "places": unit.describe_places(),
        "parts": sorted(unit.parts),
        "tapes": any(i.op is ops.grow for f in unit.functions for i in f.instructions()),
    }
    return Artifact([code], description)


def emit(module: Module, kind: str, options: Options) -> bytes:
    """Every function of a module as "llvm" text, "asm" or an "obj"."""
    unit = Unit(module, [Entry(name) for name in module.functions], options)
    output = _lower(unit)
    with machine.LOCK:
        target = machine.target(2 if options.optimises else 0, False)
        code = _optimised(output, target)
        if kind == "obj":
            return _object(output, code, target)
        text: str = target.emit_assembly(code) if kind == "asm" else str(code)
        return text.encode()


def _lower(unit: Unit) -> Output:
    output = Output(unit)
    for function in unit.functions:
        lower_function(output, function)
    return output


def _optimised(output: Output, target: Any) -> Any:
    code = machine.parse(output.text(), target)
    if output.unit.options.optimises:
        machine.optimise(code, target)
    return code


def _object(output: Output, code: Any, target: Any) -> bytes:
    text = str(code) if output.debug and output.unit.options.optimises else ""
    made: bytes = target.emit_object(code)
    return output.debug.complete(made, lambda: text) if output.debug else made
