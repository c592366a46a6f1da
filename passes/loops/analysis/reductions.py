"""The reductions of a loop in the tree: those of one instruction, and sums.

A sum may have many terms, in branches and inner loops too.
"""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.reductions import count_uses, reduction_step
from adsil.ir.module import Instruction, Value
from adsil.passes.loops.tree.structure import Arm, Body, For, If, arms_in, needed_for, used_in, walk

MOST_CARRIED = 32  # values whose dependences are traced one by one


def reduction_steps(loop: For) -> dict[Value, Instruction]:
    """The carried values that a single instruction reduces, each with that instruction."""
    inside = walk(loop.body)
    uses = count_uses(inside)
    uses.update(value for arm in arms_in(inside) for value in arm.yields)
    steps = ((p, reduction_step(p, following, uses)) for p, _, following, _ in loop.states())
    return {param: step for param, step in steps if step is not None}


class Sums:
    """The carried floats that are only added to. `additions` gives the instructions that do so."""

    def __init__(self, loop: For) -> None:
        self._sum_in = {param: param for param in loop.carried if param.type.is_float}
        for param, _, following, _ in loop.states() if len(loop.carried) <= MOST_CARRIED else ():
            if param is not following and param not in used_in(needed_for(loop.body, [following])):
                self._sum_in.pop(param, None)  # so that a sum may have it as a term
        self.additions: dict[Value, Body] = {param: [] for param in self._sum_in}
        self._follow_loop(loop)

    def _spoil(self, values: list[Value]) -> None:
        for value in values:
            if value in self._sum_in:
                self.additions.pop(self._sum_in[value], None)

    def _join(self, result: Value | None, a: Value, b: Value) -> None:
        """Either value may become `result`, so both must hold the same sum."""
        total = self._sum_in.get(a)
        if total is not self._sum_in.get(b):
            self._spoil([a, b])
        elif total is not None and result is not None:
            self._sum_in[result] = total

    def _follow_loop(self, loop: For) -> None:
        self._follow(loop.arm)
        for param, following in zip(loop.carried, loop.arm.yields, strict=True):
            self._join(None, param, following)

    def _follow(self, arm: Arm) -> None:
        for instruction in arm.body:
            if isinstance(instruction, For):
                values = zip(
                    instruction.operands[1:], instruction.carried, instruction.results, strict=True
                )
                for first, param, result in values:
                    if first in self._sum_in:
                        self._sum_in[param] = self._sum_in[result] = self._sum_in[first]
                self._follow_loop(instruction)
            elif isinstance(instruction, If):
                then, otherwise = instruction.arms
                self._follow(then)
                self._follow(otherwise)
                for joined in zip(instruction.results, then.yields, otherwise.yields, strict=True):
                    self._join(*joined)
            elif not instruction.op.is_debug:
                self._follow_operation(instruction)

    def _follow_operation(self, instruction: Instruction) -> None:
        op, operands = instruction.op, instruction.operands
        partial = [value for value in operands if value in self._sum_in]
        if not partial:
            return
        if op is ops.select:
            self._join(instruction.result, *operands[1:])
        elif "ordered" in instruction.attrs:
            self._spoil(partial)
        elif len(partial) == 1 and (op is ops.add or (op is ops.sub and partial[0] is operands[0])):
            total = self._sum_in[instruction.result] = self._sum_in[partial[0]]
            self.additions.get(total, []).append(instruction)
        else:
            self._spoil(partial)


def carries_only_sums(loop: For) -> bool:
    return len(Sums(loop).additions) == len(loop.carried)


def carries_only_free_sums(loop: For) -> bool:
    additions = Sums(loop).additions
    terms = (addition for chain in additions.values() for addition in chain)
    return len(additions) == len(loop.carried) and all("reorder" in i.attrs for i in terms)
