"""A function translated for `paths`: registers, steps, and the order in which paths go on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter

from adsil.ir import ops
from adsil.ir.analysis.liveness import live_in, using_blocks
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.module import Block, Const, Edge, Function, Instruction, Value
from adsil.passes.autodiff.sparsity.operations import Action, Operations
from adsil.passes.autodiff.sparsity.values import Abstract

Registers = list[Abstract]
Step = Callable[[Registers], Instruction | None]  # gives a call, which is the machine's to make
Rank = tuple[int, int]

CALLS = (ops.call, ops.launch, ops.callback)


@dataclass(frozen=True, slots=True)
class Jump:
    """An edge. Paths go on in the order of `rank`, so that those which will meet wait for it."""

    target: Block | None  # None for a return
    sources: Sequence[int]
    targets: Sequence[int]
    rank: Rank
    repeats: Loop | None = None
    leaves: Sequence[Loop] = ()


@dataclass
class Program:
    function: Function
    operations: Operations
    initial: Registers = field(default_factory=list)

    def __post_init__(self) -> None:
        self.loops = Loops(self.function)
        self._numbers: dict[Value, int] = {}
        self.params = self.numbers(self.function.params)
        self.results = self.numbers([Value(type) for type in self.function.result_types])
        self.steps = {block: self._steps(block) for block in self.loops.order}
        self.jumps = {block: self._jumps(block) for block in self.loops.order}
        self.conditions = {b: self.numbers(b.terminator.operands[:1]) for b in self.loops.order}

    def numbers(self, values: Sequence[Value]) -> list[int]:
        for value in values:
            if value not in self._numbers:
                self._numbers[value] = len(self.initial)
                self.initial.append(value.value if isinstance(value, Const) else None)
        return [self._numbers[value] for value in values]

    @cached_property
    def live(self) -> dict[Block | None, list[int]]:
        """The registers that are read after a jump to each block."""
        flow, home = self.loops.flow, self.loops.block_of
        live = {None: self.results} | {block: self.numbers(block.params) for block in flow.order}
        for value, users in using_blocks(flow).items():
            for block in live_in(flow, home[value], users) if value in home else ():
                live[block].append(self._numbers[value])
        return live

    @cached_property
    def addressing(self) -> set[int]:
        """The registers whose value may come to be an index or a size."""
        incoming = self.loops.flow.incoming
        pending = [
            operand
            for instruction in self.function.instructions()
            if not (instruction.op.is_terminator or instruction.op.is_debug)
            and not (instruction.op.evaluate or instruction.op in (ops.cmp, ops.check))
            for operand in instruction.operands
            if operand.type.is_integer
        ]
        seen = set(pending)
        while pending:
            value = pending.pop()
            sources = value.definition.operands if value.definition else []
            if (block := self.loops.block_of.get(value)) and not value.definition:
                sources = [edge.args[block.params.index(value)] for _, edge in incoming[block]]
            fresh = {source for source in sources if source.type.is_integer} - seen
            seen |= fresh
            pending += fresh
        return {self._numbers[value] for value in seen if value in self._numbers}

    def _steps(self, block: Block) -> list[Step]:
        steps: list[Step] = []
        for instruction in block.instructions[:-1]:
            sources, targets = map(self.numbers, (instruction.operands, instruction.results))
            if instruction.op in CALLS:
                steps.append(lambda _, call=instruction: call)  # type: ignore[misc]
            elif action := self.operations.action_of(instruction):
                steps.append(_step(action, sources, targets))
        return steps

    def _jumps(self, block: Block) -> list[Jump]:
        last = block.terminator
        if last.op is ops.return_:
            end = 2 * len(self.loops.order), 0
            return [Jump(None, self.numbers(last.operands), self.results, end)]
        return [self._jump(block, edge) for edge in last.edges]

    def _jump(self, source: Block, edge: Edge) -> Jump:
        loops, target = self.loops, edge.block
        registers = self.numbers(edge.args), self.numbers(target.params)
        leaves, loop = [], loops.loop_of[source]
        while loop.parent and not loops.contains(loop, target):
            leaves += [loop] if target.terminator.op is not ops.raise_ else []
            loop = loop.parent
        if loop.parent and loop.header is target:  # it waits for all of this iteration
            return Jump(target, *registers, (2 * loop.stop - 1, -loop.depth), loop, leaves)
        return Jump(target, *registers, (2 * loops.position[target], 0), None, leaves)


def _step(action: Action, sources: Sequence[int], targets: Sequence[int]) -> Step:
    if len(targets) == 1 and len(sources) > 1:  # most instructions, so it is kept short
        operands, target = itemgetter(*sources), targets[0]

        def compute(registers: Registers) -> None:
            registers[target] = action(*operands(registers))

        return compute

    def run(registers: Registers) -> None:
        result = action(*[registers[n] for n in sources])
        for n, value in zip(targets, result if len(targets) > 1 else [result], strict=False):
            registers[n] = value

    return run
