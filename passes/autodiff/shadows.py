"""Gives each active array and tape a shadow, made and passed along just as it is.

Reverse mode accumulates adjoints in the shadows. Forward mode extends this rewrite to floats,
whose twins are their tangents.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adsil.ir import ops
from adsil.ir.analysis.cfg import reverse_postorder
from adsil.ir.build.builder import Builder
from adsil.ir.module import Function, Instruction, Module, Value, absent, unset
from adsil.ir.types import Type
from adsil.passes.autodiff.activity import Activity
from adsil.passes.autodiff.derivatives import no_derivative
from adsil.passes.debuginfo.names import DERIVATIVE
from adsil.passes.debuginfo.value_names import name_after


class Fields(dict[int, int]):
    """For each field of a tape, the field that stands for it on the tape's shadow."""

    def __init__(self, module: Module) -> None:
        self.module = module

    def __missing__(self, field: int) -> int:
        return self.setdefault(field, self.module.new_field())

    def attrs(self, access: Instruction) -> dict[str, Any]:
        """The attributes for the same access to the shadow, which cannot be out of range."""
        if "field" not in access.attrs:
            return {"unchecked": True} if access.operands[0].type.rank else {}
        attrs = {"field": self[access.attrs["field"]]}
        return attrs | {key: access.attrs[key] for key in ["offset"] if key in access.attrs}


def read(builder: Builder, address: Sequence[Value], type: Type, attrs: dict[str, Any]) -> Value:
    """A `get` from an array or a tape."""
    return builder.op(ops.get, *address, **attrs, **({"type": type} if "field" in attrs else {}))


class Shadows:
    """The shadow rewrite of one function, in place. Subclasses say what becomes of calls."""

    kind = DERIVATIVE

    def __init__(self, function: Function, activity: Activity, fields: Fields) -> None:
        self.function = function
        self.activity = activity
        self.fields = fields
        self.twins: dict[Value, Value] = {}
        self.builder = Builder.at_entry(function)

    def wants_twin(self, value: Value) -> bool:
        return value.type.is_memory and self.activity.is_active(value)

    def twin(self, value: Value) -> Value:
        return self.twins.get(value) or (
            absent(value.type) if value.type.is_float else unset(value.type)
        )

    def twin_or_zero(self, builder: Builder, value: Value) -> Value:
        """As `twin`, but an inactive array gets a new array of symbolic zeros."""
        return self.twins.get(value) or no_derivative(builder, value)

    def rewrite(self, twinned_results: Sequence[int]) -> None:
        """Twins of parameters, arguments and results follow the original ones, in order."""
        function, builder = self.function, self.builder
        twinned = {}
        for block in function.blocks:
            twinned[block] = [n for n, param in enumerate(block.params) if self.wants_twin(param)]
            for param in [block.params[n] for n in twinned[block]]:
                self.twins[param] = block.add_param(param.type)
        for block in reverse_postorder(function):
            *body, last = block.instructions
            block.instructions, builder.block = [], block
            for instruction in body:
                builder.loc = instruction.loc
                self.visit(instruction)
            for edge in last.edges:
                edge.args += [self.twin(edge.args[n]) for n in twinned[edge.block]]
            if last.op is ops.return_:
                last.operands += [self.twin(last.operands[n]) for n in twinned_results]
            builder.block.instructions.append(last)
        function.result_types += [function.result_types[n] for n in twinned_results]
        for value, twin in self.twins.items():
            name_after(twin, value, self.kind.prefix)

    def visit(self, instruction: Instruction) -> None:
        builder, op, operands = self.builder, instruction.op, instruction.operands
        builder.block.instructions.append(instruction)
        if op is ops.get or op is ops.set_:
            content = instruction.result if op is ops.get else operands[-1]
            if content.type.is_memory and self.activity.is_active_access(instruction):
                self.mirror_access(instruction)
        elif op is ops.grow:
            if operands[0] in self.twins:
                self._keep_up(self.twins[operands[0]], instruction)
        elif op is ops.alloc_shadow:
            self.allocate_like(instruction.results)
        elif instruction.results and self.wants_twin(result := instruction.result):
            if op is ops.view or op is ops.reshape:
                self.twins[result] = builder.op(op, self.twin(operands[0]), *operands[1:])
            elif op is ops.alloc_array:
                self.twins[result] = builder.new_array(result.type.element, operands, shadow=True)
                if not operands:  # a named ref's shadow is there as soon as its name is
                    builder.block.instructions[-2:] = builder.block.instructions[:-3:-1]
            elif op is ops.alloc_tape:
                self.twins[result] = builder.op(op)
        if op is ops.callback or op in ops.ORDERED:
            self.allocate_like(instruction.results)

    def allocate_like(self, values: Sequence[Value]) -> None:
        arrays = [value for value in values if value.type.is_array and self.wants_twin(value)]
        if arrays:
            shadows = self.builder.emit(ops.alloc_shadow, *arrays).results
            self.twins.update(zip(arrays, shadows, strict=True))

    def mirror_access(self, access: Instruction) -> None:
        memory, *rest = access.operands
        attrs = self.fields.attrs(access)
        if access.op is ops.get:
            address = [self.twin(memory), *rest]
            self.twins[access.result] = read(self.builder, address, access.result.type, attrs)
        else:
            value = self.twin(rest[-1])
            self.builder.emit(access.op, self.twin(memory), *rest[:-1], value, **attrs)

    def redirect(self, call: Instruction, callee: Function, args: Sequence[Value]) -> list[Value]:
        """Call `callee` instead, whose results start with the old ones, and give the others."""
        new = self.builder.call(callee, args)
        replacement = self.builder.block.instructions.pop()
        extra = new[len(call.results) :]
        call.operands, call.attrs = replacement.operands, replacement.attrs
        call.results += extra
        for value in extra:
            value.definition = call
        self.builder.block.instructions.append(call)
        return extra

    def _keep_up(self, shadow: Value, grow: Instruction) -> None:
        # A shadow never shrinks: a pullback may still need what was dropped from its tape.
        builder = self.builder
        size = builder.index_op(ops.add, grow.result, grow.operands[1])
        lacking = builder.index_op(ops.sub, size, builder.op(ops.tape_size, shadow))
        builder.emit(ops.grow, shadow, builder.op(ops.max_, lacking, 0), shadow=True)
