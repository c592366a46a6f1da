"""Debug information for -O2 code: lines, scopes and names, with every variable optimised out.

LLVM moves instructions past a variable's bindings and rewrites the values that they name, so no
location that it reports is sure to be true. The values are in the function's -Og twin.
"""

from __future__ import annotations

from adsil.backend.dwarf.scopes import Scopes
from adsil.backend.dwarf.variables import Locals, array_of, basic_type
from adsil.backend.lowering.writer import Writer
from adsil.ir.module import Instruction


class NamesOnly:
    """Describes one function, and adds no instruction to it."""

    def __init__(self, writer: Writer, scopes: Scopes) -> None:
        self._scopes = scopes
        add, locals_ = scopes.unit.add, Locals(writer.function, scopes)
        for variable, type in locals_.in_order:
            node = add(basic_type(type))
            locals_.declare(variable, array_of(add, node, ["count: -1"] * type.rank))
        for scope in dict.fromkeys(local.variable.scope for local in locals_.in_order):
            if scope and scope.frame.caller:
                scopes.keep(scope.frame, scopes.block(scope))

    def locate(self, instruction: Instruction) -> str:
        return self._scopes.location(instruction.loc)
