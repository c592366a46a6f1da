"""Substitution of the sizes that guards have fixed, in code staged before those guards.

A size that turned out to be a literal lets its loops unroll, and sizes that turned out equal let
later passes join their loops.
"""

from __future__ import annotations

from adsil.frontend.arrays.integers import literals
from adsil.frontend.arrays.sizes import ARITHMETIC, Sizes
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.build.folding import fold
from adsil.ir.module import Function, Value
from adsil.ir.types import I64


def substitute_known_sizes(function: Function, sizes: Sizes) -> dict[Value, tuple[int, ...]]:
    """Give the shapes of those parameters whose sizes are all literals."""
    if not sizes.has_equalities:
        return {}
    replacements: dict[Value, Value] = {}
    measured: dict[tuple[Value, int], Value] = {}
    builder = Builder.at_entry(function)
    for block in function.blocks:
        instructions, block.instructions = block.instructions, []
        builder.block = block
        for instruction in instructions:
            block.instructions.append(instruction)
            if instruction.op in ARITHMETIC and instruction.result.type is I64:
                builder.loc = instruction.loc
                operands = [replacements.get(value, value) for value in instruction.operands]
                literal = fold(instruction.op, operands, instruction.attrs)
                size = literal or sizes.settled(builder, instruction.result)
                if size is not instruction.result:
                    replacements[instruction.result] = size
                if instruction.op is ops.len_:
                    measured[instruction.operands[0], instruction.attrs.get("axis", 0)] = size
    function.substitute(replacements)
    shapes = {}
    for param in function.params:
        counts = literals(measured.get((param, k), param) for k in range(param.type.rank))
        if counts:
            shapes[param] = tuple(counts)
    return shapes
