"""Turns the compounds of `structure` back into blocks."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.module import Block, Edge, Function, Value
from adsil.passes.loops.tree.structure import Body, For, If

_HINTS = ("independent", "scalar", "widen")  # the back end looks for these on the jump back


class Flattening:
    """Making one rewrites the function."""

    def __init__(self, function: Function) -> None:
        self._builder = Builder.at_entry(function)
        self._finals: dict[Value, Value] = {}
        blocks, function.blocks = function.blocks, []
        for block in blocks:
            instructions, block.instructions = block.instructions, []
            self._open(block)
            self._append(instructions)
        function.substitute(self._finals)

    def _open(self, block: Block) -> None:
        self._builder.function.blocks.append(block)
        self._builder.block = block

    def _append(self, body: Body) -> None:
        for instruction in body:
            if isinstance(instruction, For):
                self._loop(instruction)
            elif isinstance(instruction, If):
                self._branch(instruction)
            else:
                self._builder.block.instructions.append(instruction)

    def _loop(self, loop: For) -> None:
        builder = self._builder
        head, body, done = Block("head", loop.arm.params), Block("body"), Block("done")
        builder.loc = loop.loc
        builder.br(head, [ZERO, *loop.operands[1:]])
        self._open(head)
        builder.cond_br(builder.cmp("lt", loop.index, loop.count), Edge(body), Edge(done))
        head.terminator.attrs = {k: v for k, v in loop.attrs.items() if k not in _HINTS}
        self._open(body)
        self._append(loop.body)
        builder.loc = loop.loc
        builder.br(head, [builder.index_op(ops.add, loop.index, ONE), *loop.arm.yields])
        builder.block.terminator.attrs = {k: v for k, v in loop.attrs.items() if k in _HINTS}
        self._open(done)
        self._finals.update(zip(loop.results, loop.carried, strict=True))

    def _branch(self, branch: If) -> None:
        builder, join = self._builder, Block("join", branch.results)
        for result in branch.results:
            result.definition = None
        edges = [
            Edge(Block(name)) if arm.body else Edge(join, arm.yields)
            for name, arm in zip(("then", "else"), branch.arms, strict=True)
        ]
        builder.loc = branch.loc
        builder.cond_br(branch.operands[0], *edges)
        for edge, arm in zip(edges, branch.arms, strict=True):
            if arm.body:
                self._open(edge.block)
                self._append(arm.body)
                builder.loc = branch.loc
                builder.br(join, arm.yields)
        self._open(join)
