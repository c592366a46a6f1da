"""What the LLVM writer calls to describe functions, lines and variables."""

from __future__ import annotations

from adsil.backend.dwarf.arrays import locate_sizes
from adsil.backend.dwarf.guards import finish_guards
from adsil.backend.dwarf.macros import define_macros
from adsil.backend.dwarf.optimised import NamesOnly
from adsil.backend.dwarf.scopes import CompileUnit, Scopes
from adsil.backend.dwarf.slots import Slots
from adsil.backend.lowering.writer import Writer
from adsil.ir.module import Instruction


def complete(object_code: bytes) -> bytes:
    """Add to an object what LLVM's metadata cannot say."""
    return define_macros(locate_sizes(finish_guards(object_code)))


class Dwarf:
    """The `DebugInfo` of one LLVM module."""

    def __init__(self, unit: CompileUnit) -> None:
        self._unit = unit

    def begin_function(self, writer: Writer) -> str:
        self._scopes = Scopes(self._unit, writer.function.frame)
        writer.suffix = writer.no_line = f", !dbg {self._scopes.nowhere}"
        self._variables = (NamesOnly if self._unit.optimised else Slots)(writer, self._scopes)
        return f" !dbg {self._scopes.root}"

    def locate(self, instruction: Instruction) -> str:
        return f", !dbg {self._variables.locate(instruction)}"

    def bind(self, instruction: Instruction) -> None:
        if isinstance(self._variables, Slots):
            self._variables.bind(instruction)

    def end_function(self) -> None:
        self._scopes.close()
