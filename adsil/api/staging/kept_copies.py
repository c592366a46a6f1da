"""Refuses a write to an array while Python still uses the copy of it that it was given."""

from __future__ import annotations

from collections.abc import Iterator

from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.errors import refusal
from adsil.ir.module import Block, Function, Instruction, Module


def refuse_stale_copies(module: Module, root: Function) -> None:
    for function in module.reachable([root.name]):
        if calls := [step for step in function.instructions() if "keeps" in step.attrs]:
            homes = {step: block for block in function.blocks for step in block.instructions}
            for call in calls:
                _check(call, homes)


def _check(call: Instruction, homes: dict[Instruction, Block]) -> None:
    arrays = {base_of(call.operands[position]) for position in call.attrs["keeps"]}
    results, looked_at = set(call.results[1:]), set[Block]()
    for write in _after(call, call, homes, set()):
        if write.op in (ops.set_, ops.accumulate) and base_of(write.operands[0]) in arrays:
            later = _after(write, call, homes, looked_at)
            if any(base_of(value) in results for step in later for value in step.uses()):
                message = "this changes an array that the result of a call in Python still uses"
                raise refusal(write.loc, message, "give that call a copy, or make it again here")


def _after(
    start: Instruction, barrier: Instruction, homes: dict[Instruction, Block], seen: set[Block]
) -> Iterator[Instruction]:
    """What may run after `start` and before `barrier`, except in the blocks that are `seen`."""
    steps = homes[start].instructions
    pending = [steps[steps.index(start) + 1 :]]
    while pending:
        for step in pending.pop():
            if step is barrier:
                break
            yield step
            fresh = [edge.block for edge in step.edges if edge.block not in seen]
            seen.update(fresh)
            pending += [block.instructions for block in fresh]
