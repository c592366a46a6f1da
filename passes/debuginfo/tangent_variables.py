"""Binds the tangent of each variable, under its short and long names, wherever it is bound."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Function, Instruction, Value, const, unset
from adsil.ir.source import Scope, Variable
from adsil.ir.types import F64, Type
from adsil.passes.debuginfo.bindings import Binding, Bindings, Held, bound_by
from adsil.passes.debuginfo.names import TANGENT, long_variable, short_variable


def show_tangents(function: Function, twins: Mapping[Value, Value], complete: bool) -> None:
    """`complete` says that every float has a tangent, and that showing one may cost code."""
    buffers = list(filter(TANGENT.owns, function.instructions()))
    short = {buffer.attrs["variable"]: short_variable(buffer) for buffer in buffers}
    long: dict[Scope, dict[Variable, Variable]] = defaultdict(dict)
    for buffer in buffers:
        long[buffer.loc.scope][buffer.attrs["variable"]] = long_variable(buffer)
    bindings = Bindings(ControlFlow(function))
    builder = Builder.at_entry(function)
    owners = Counter(twins.values())

    def of_binding(binding: Binding) -> Value:
        value = binding.value
        if value.type.is_memory and not complete:
            return unset(value.type)
        is_zero = complete and value.type.is_float
        return twins.get(value) or (const(0.0, value.type) if is_zero else unset(F64))

    def show(held: Held, type: Type, names: list[Variable]) -> None:
        tangent: Value = unset(type)
        if isinstance(held, Binding):
            tangent = of_binding(held)
        elif held is not None and complete:
            tangent = bindings.carry(held, "tangent", of_binding, tangent)
        # The derivative of a tangent that serves several values is not that of any one name.
        flag = "alias" if owners[tangent] == 1 and not isinstance(tangent, Const) else "merged"
        for name in names:
            builder.emit(ops.debug_value, tangent, variable=name, **{flag: True})

    def visit(instruction: Instruction) -> None:
        if TANGENT.owns(instruction):
            held = bindings.at(instruction.attrs["variable"], bindings.time.get(instruction, 0))
            show(held, instruction.attrs["type"], [long_variable(instruction)])
        elif instruction.op is not ops.debug_buffer:
            builder.block.instructions.append(instruction)
        if (variable := bound_by(instruction)) in short:
            assert variable is not None
            scopes = [long[site.scope] for site in instruction.loc.stack()]
            names = [short[variable], *(scope[variable] for scope in scopes if variable in scope)]
            held = bindings.at(variable, bindings.time[instruction] + 1)
            show(held, bindings.type[variable], names)

    for block in function.blocks:
        builder.block = Block()
        for instruction in block.instructions:
            builder.loc = instruction.loc
            visit(instruction)
        block.instructions = builder.block.instructions
