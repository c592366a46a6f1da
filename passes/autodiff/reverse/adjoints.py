"""The running adjoint of each float while the pullback is built.

Within a block it is an SSA value. A value that crosses blocks has a variable, read at a block's
first touch and written at its end, which `ssa.promote` later turns into block parameters.
"""

from __future__ import annotations

from collections.abc import Set

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.build.ssa import slot
from adsil.ir.module import Value, absent
from adsil.passes.autodiff.terms import total
from adsil.passes.debuginfo.names import DERIVATIVE
from adsil.passes.debuginfo.value_names import name_after


class Adjoints:
    def __init__(self, builder: Builder, active: Set[Value], crossing: list[Value]) -> None:
        self._builder = builder
        self.active = active
        self.variables = {value: slot(value.type) for value in crossing}
        for value, variable in self.variables.items():
            name_after(variable, value, DERIVATIVE.prefix)
        self._current: dict[Value, Value] = {}
        self.changed: list[Value] = []  # for whoever shows adjoints, to read and empty

    def peek(self, value: Value) -> Value:
        if value in self._current:
            return self._current[value]
        variable = self.variables.get(value)
        return absent(value.type) if variable is None else self._builder.op(ops.get, variable)

    def add(self, value: Value, contribution: Value) -> None:
        if value in self.active and contribution is not absent(value.type):
            self._current[value] = total(self._builder, self.peek(value), contribution)
            name_after(self._current[value], value, DERIVATIVE.prefix)
            self.changed.append(value)

    def take(self, value: Value) -> Value:
        """The whole adjoint, at the value's definition. An earlier iteration starts afresh."""
        adjoint = self.peek(value)
        self._current[value] = absent(value.type)
        self.changed.append(value)
        return adjoint

    def end_block(self) -> None:
        for value, adjoint in self._current.items():
            if value in self.variables:
                self._builder.emit(ops.set_, self.variables[value], adjoint)
        self._current = {}
