"""The state in which a function's instructions are lowered, and the table of their lowerings."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from adsil.backend.lowering.bounds import Bounds
from adsil.backend.lowering.fuel import Fuel
from adsil.backend.lowering.hints import Hints
from adsil.backend.lowering.polling import Polling
from adsil.backend.lowering.recursion import Recursion
from adsil.backend.lowering.unit import Output
from adsil.backend.lowering.writer import Writer
from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.module import Function, Instruction, Value


class BodyWriter(Writer):
    """A `Writer` with the analyses of its function that the lowering of an instruction consults."""

    def __init__(
        self, output: Output, function: Function, loops: Loops, on_stack: Mapping[Value, int]
    ) -> None:
        super().__init__(output, function)
        polling = Polling(loops)
        self.hints = Hints(self, loops, polling)
        self.fuel = Fuel(self, polling, self.hints)
        self.bounds = Bounds(self)
        self.recursion = Recursion(self)
        self.on_stack = on_stack  # arrays, with their numbers of elements

    def access_tag(self, instruction: Instruction) -> str:
        """What LLVM may assume of the element or slot that an instruction reads or writes."""
        if not self.options.optimises:
            return ""
        region = self.unit.aliasing.accessed(instruction)
        return self.output.alias_tag(region) + self.hints.group(self.block)


Lowering = Callable[[BodyWriter, Instruction], None]
LOWERINGS: dict[ops.Op, Lowering] = {}


def lowers(*operations: ops.Op) -> Callable[[Lowering], Lowering]:
    """Register how operations are lowered. Scalar ones that declare `llvm` need not be."""

    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(operations, lowering))
        return lowering

    return register
