"""Variables that are bound to lists, which lie on tapes."""

from __future__ import annotations

from collections.abc import Iterable

from adsil.ir import ops
from adsil.ir.module import Function, Instruction, unset
from adsil.ir.types import F64, TAPE


def binds_list(instruction: Instruction) -> bool:
    return instruction.op is ops.debug_value and instruction.operands[0].type is TAPE


def rewinds_list(instruction: Instruction) -> bool:
    return instruction.op is ops.undo and instruction.operands[1].type is TAPE


def hide_lists(functions: Iterable[Function]) -> None:
    """For a transform that cannot keep them true. A variable has no value while it is a list."""
    for function in functions:
        others = {i.attrs.get("variable") for i in function.instructions() if not binds_list(i)}
        for block in function.blocks:
            for binding in filter(binds_list, block.instructions):
                if (variable := binding.attrs["variable"]) in others:
                    binding.operands, binding.attrs = [unset(F64)], {"variable": variable}
            kept = (i for i in block.instructions if not (binds_list(i) or rewinds_list(i)))
            block.instructions = list(kept)
