"""Updating debug information: what a pass calls to keep variables true.

Below -O2 a pass leaves alone every float that a variable holds. At -O2 it acts as if there were no
variables, and then says what it did to them: `merged` where a derivative is no longer the
variable's, `unset` where the value is gone.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from adsil.ir import ops
from adsil.ir.module import Function, Instruction, Value, unset
from adsil.passes.base import Level


def bindings(instructions: Iterable[Instruction]) -> list[Instruction]:
    return [i for i in instructions if i.op is ops.debug_value]


def code(instructions: Iterable[Instruction]) -> list[Instruction]:
    """The instructions that a decision at -O2 may depend on."""
    return [i for i in instructions if not i.op.is_debug and "shown" not in i.attrs]


def pinned_values(function: Function, level: Level) -> set[Value]:
    """The floats whose definition and uses must stay as they are."""
    if level is Level.O2:
        return set()
    held = (binding.operands[0] for binding in bindings(function.instructions()))
    return {value for value in held if value.type.is_float}


def mark_merged(instructions: Iterable[Instruction], values: Collection[Value]) -> None:
    """Say that the uses of these values have changed."""
    for binding in bindings(instructions) if values else ():
        value = binding.operands[0]
        if value in values and value.type.is_differentiable:
            binding.attrs = {**binding.attrs, "merged": True}


def replace_values(function: Function, replacements: dict[Value, Value]) -> None:
    """Substitute values for others. Each then has both sets of uses, so both count as merged."""
    floats = {v for pair in replacements.items() for v in pair if v.type.is_float}
    mark_merged(function.instructions(), floats)
    function.substitute(replacements)


def unbind(binding: Instruction) -> None:
    binding.operands = [unset(binding.operands[0].type)]


def unbindings(instructions: Iterable[Instruction]) -> list[Instruction]:
    """New instructions that make unavailable each variable that the given ones bind.

    They go in front of code that is deleted or reordered, lest an older binding live on.
    """
    first = {b.attrs["variable"]: b for b in reversed(bindings(instructions))}
    return [
        Instruction(b.op, [unset(b.operands[0].type)], (), b.loc, {"variable": variable})
        for variable, b in reversed(first.items())
    ]
