"""Scalar code of the subset, staged once and then copied into each loop that needs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.arrays.fusion.emitter import Emitter
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import PathEnded, Refusal
from adsil.ir import ops
from adsil.ir.build.clone import clone_blocks
from adsil.ir.module import Block, Const, Instruction, Value

# NumPy would not raise where these do, so their errors need not be kept.
_ARITHMETIC = (ops.add, ops.sub, ops.mul, ops.neg, ops.abs_, ops.to_int)


@contextmanager
def aside(ctx: Context) -> Iterator[list[Block]]:
    """What is staged inside goes into the given blocks, which are in no function."""
    builder = ctx.builder
    outer, known = builder.block, builder.function.blocks
    first, blocks = len(known), [Block()]
    builder.block = blocks[0]
    try:
        yield blocks
    except PathEnded:
        raise Refusal("the function that gives each element always raises an error") from None
    finally:
        known = builder.function.blocks
        blocks += known[first:]
        del known[first:]
        builder.block = outer


class Template:
    """The code of `stage()`, which gives a scalar and may use `params` and any outer value."""

    def __init__(self, ctx: Context, params: Sequence[Value], stage: Callable[[], Any]) -> None:
        with aside(ctx) as blocks:
            self.result: Value = stage()
            self._last = ctx.builder.block
        self._blocks, self._params = blocks, params
        inside = set(blocks)
        for block in blocks:
            ends = block.instructions and block.terminator.op.is_terminator
            if block is not self._last and not (ends and inside.issuperset(block.successors())):
                raise Refusal("an error in one element of an array cannot be caught")
        instructions = [i for block in blocks for i in block.instructions]
        defined = {*params, *(p for block in blocks for p in block.params)}
        defined.update(value for i in instructions for value in i.results)
        used = [*(value for i in instructions for value in i.uses()), self.result]
        outer = (v for v in used if v not in defined and not isinstance(v, Const))
        self.captures = list(dict.fromkeys(outer))
        self.may_fail = any(map(_may_fail, instructions))
        costs = (
            kernels.LOOP_COST if i.op in kernels.PRIVATE_OPS else i.op.cost for i in instructions
        )
        self.cost = sum(costs) if len(blocks) == 1 else kernels.LOOP_COST

    def __call__(self, e: Emitter, values: Sequence[Value]) -> Value:
        """Emit a copy, given a value for each parameter and then for each capture."""
        builder = e.builder
        mapping = dict(zip((*self._params, *self.captures), values, strict=True))
        copies = clone_blocks(self._blocks, mapping)
        first, *others = copies.values()
        builder.block.instructions += first.instructions
        builder.function.blocks += others
        if others:
            builder.block = copies[self._last]
        return mapping.get(self.result, self.result)


def _may_fail(instruction: Instruction) -> bool:
    op = instruction.op
    return (
        op is ops.raise_
        or op is kernels.position
        or (instruction.may_fail and op not in _ARITHMETIC)
    )
