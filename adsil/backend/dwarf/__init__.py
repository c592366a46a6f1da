"""Debug information: what the LLVM writer calls to describe functions, lines and variables.

At -O0 and -Og each variable has a stack slot and each stop an instruction (`slots`). At -O2 the
code may not change, so LLVM only follows values (`trackers`), and the variables' locations are put
together from the finished object (`rewrite`).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from adsil.backend.dwarf.scopes import Scopes, Unit
from adsil.backend.dwarf.slots import Slots, finish_guards
from adsil.backend.dwarf.trackers import Ledger, Trackers
from adsil.ir.module import Instruction

if TYPE_CHECKING:
    from adsil.backend.lowering.writer import Writer
    from adsil.backend.text import Metadata


class DebugInfo:
    """The debug information of one object."""

    def __init__(self, metadata: Metadata, level: str) -> None:
        self._unit = Unit(metadata, optimised=level == "2")
        self._ledger = Ledger()

    def begin_function(self, writer: Writer) -> str:
        """The suffix of the function's `define` line."""
        self._scopes = Scopes(self._unit, writer.function)
        self._method = (
            Trackers(writer, self._scopes, self._ledger)
            if self._unit.optimised
            else Slots(writer, self._scopes)
        )
        return f" !dbg {self._scopes.root}"

    def locate(self, instruction: Instruction) -> str:
        """The suffix of the instruction's lines. This may first emit lines of its own."""
        return f", !dbg {self._method.locate(instruction)}"

    def lower(self, writer: Writer, instruction: Instruction) -> None:
        """Emit what a debug instruction, or an allocation that names a variable, stands for."""
        self._method.lower(instruction)

    def artificial(self) -> str:
        """The suffix of code that belongs to no line."""
        return f", !dbg {self._scopes.nowhere}"

    def end_function(self, writer: Writer) -> None:
        self._scopes.close()

    def finish(self) -> str:
        """Text for the top level of the module."""
        return self._unit.finish() + self._ledger.module_text()

    def complete(self, object_code: bytes, optimised_llvm: Callable[[], str]) -> bytes:
        """Add to the object what LLVM's metadata cannot say."""
        if not self._ledger.histories:
            return finish_guards(object_code)
        from adsil.backend.dwarf.rewrite import locate_variables

        return locate_variables(object_code, self._ledger, optimised_llvm())
