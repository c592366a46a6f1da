"""Backtracking: staging code, and then throwing it away."""

from __future__ import annotations

from adsil.frontend.core.context import Context


class Savepoint:
    """A point to which staging can rewind, throwing away what it built since."""

    __slots__ = (
        *("block", "blocks", "clock", "functions", "location", "refusals", "shared", "size"),
        "version",
    )

    def __init__(self, ctx: Context) -> None:
        builder = ctx.builder
        self.version, self.clock = ctx.state.now, ctx.state.tick()
        self.block, self.size = builder.block, len(builder.block.instructions)
        self.blocks, self.location = len(builder.function.blocks), builder.loc
        self.refusals, self.shared = len(ctx.diagnostics), len(ctx.attempt.shared)
        self.functions = len(ctx.module.functions)

    def built(self, ctx: Context) -> int:
        """How many instructions have been built since."""
        later = ctx.function.blocks[self.blocks :]
        return sum(len(block.instructions) for block in (self.block, *later)) - self.size

    def rewind(self, ctx: Context, keep_refusals: bool = False) -> None:
        ctx.state.move(self.version)
        del self.block.instructions[self.size :], ctx.function.blocks[self.blocks :]
        ctx.builder.block, ctx.builder.loc = self.block, self.location
        while len(ctx.module.functions) > self.functions:
            ctx.module.functions.popitem()
        while len(ctx.attempt.shared) > self.shared:
            ctx.attempt.shared.pop().shared = False
        for target in ctx.control.targets:
            while target.exits and target.exits[-1].clock > self.clock:
                target.exits.pop()
        if not keep_refusals:
            del ctx.diagnostics[self.refusals :]
