"""What the LLVM writer calls to describe functions, lines and variables."""

from __future__ import annotations

from collections.abc import Iterable

from adsil.backend.dwarf.arrays import locate_sizes
from adsil.backend.dwarf.guards import finish_guards
from adsil.backend.dwarf.macros import define_macros
from adsil.backend.dwarf.optimised import NamesOnly
from adsil.backend.dwarf.scopes import CompileUnit, Scopes
from adsil.backend.dwarf.slots import Slots
from adsil.backend.lowering.writer import Writer
from adsil.ir.module import Function, Instruction, is_unset


def complete(object_code: bytes) -> bytes:
    """Add to an object what LLVM's metadata cannot say."""
    return define_macros(locate_sizes(finish_guards(object_code)))


class Dwarf:
    """The `DebugInfo` of one LLVM module."""

    def __init__(self, unit: CompileUnit, functions: Iterable[Function]) -> None:
        self._unit = unit
        code = (i for function in functions for i in function.instructions() if not i.op.is_debug)
        self._passed_unset = {value.type for i in code for value in i.uses() if is_unset(value)}

    def begin_function(self, writer: Writer) -> str:
        self._scopes = Scopes(self._unit, writer.function.frame)
        writer.suffix = writer.no_line = f", !dbg {self._scopes.nowhere}"
        self._variables = (
            NamesOnly(writer, self._scopes)
            if self._unit.optimised
            else Slots(writer, self._scopes, self._passed_unset)
        )
        return f" !dbg {self._scopes.root}"

    def locate(self, instruction: Instruction) -> str:
        return f", !dbg {self._variables.locate(instruction)}"

    def bind(self, instruction: Instruction) -> None:
        if isinstance(self._variables, Slots):
            self._variables.bind(instruction)

    def end_function(self) -> None:
        self._scopes.close()
