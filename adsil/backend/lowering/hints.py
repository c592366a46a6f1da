"""What lowering one instruction needs to know of the loops around it."""

from __future__ import annotations

from adsil.backend.lowering.polling import Polling
from adsil.backend.lowering.writer import Writer
from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.analysis.reductions import count_uses, reduction_step
from adsil.ir.module import Block, Const, Instruction
from adsil.ir.source import Location

_LEFT_ALONE = ['!"llvm.loop.unroll.disable"', '!"llvm.loop.isvectorized", i32 1']


class Hints:
    """Loop metadata for LLVM: what may be vectorised, parallel accesses, and reductions."""

    def __init__(self, writer: Writer, loops: Loops, polling: Polling) -> None:
        self.loops, self._polling = loops, polling
        self.reductions: set[Instruction] = set()
        self._metadata, self._optimises = writer.output.metadata, writer.options.optimises
        self._vectorises = self._optimises and writer.options.vectorises
        self._is_called = writer.function.name in writer.unit.called
        self._groups: dict[Loop, str] = {}  # of the accesses of loops with independent iterations
        self._names: dict[Loop, str] = {}
        self._calling: set[Loop] = set()
        for loop in loops.loops if self._optimises else ():
            if not loop.children:
                self._find_reductions(loop)
                if loop.is_marked("independent"):
                    self._groups[loop] = self._metadata.add("distinct !{}")
        # A vector loop cannot give up on a NaN half way. It notes one, which these blocks test.
        self.after_settling = {
            edge.block
            for loop in self._groups
            if any(i.op is ops.settle for block in loops.blocks(loop) for i in block.instructions)
            for _, edge in loop.exits
        }
        self.met_nan = ""  # the variable in which it does

    def repeats(self, block: Block) -> bool:
        return self._is_called or self.loops.loop_of[block] is not self.loops.root

    def may_vectorise(self, block: Block) -> bool:
        loop = self.loops.loop_of[block]
        bounded = loop in self._polling.short or loop.header in self._polling.walking
        return self._vectorises and bounded and not loop.is_marked("scalar")

    def note_call(self, block: Block) -> None:
        self._calling.add(self.loops.loop_of[block])

    def loop_location(self, block: Block) -> Location | None:
        loop = self.loops.loop_of[block]
        return None if loop is self.loops.root else loop.header.terminator.loc

    def group(self, block: Block) -> str:
        group = self._groups.get(self.loops.loop_of[block])
        return f", !llvm.access.group {group}" if group else ""

    def latch_suffix(self, source: Block, target: Block) -> str:
        """For a jump that may be a loop's way back: how LLVM is to treat the loop."""
        loop = self.loops.loop_of[target]
        is_latch = loop.header is target and self.loops.contains(loop, source)
        if not (is_latch and self._optimises):
            return ""
        if loop not in self._names:
            self._names[loop] = self._suffix(self._settings(loop))
        return self._names[loop]

    def left_alone(self) -> str:
        """For the way back of a loop that LLVM is neither to unroll nor to vectorise."""
        return self._suffix(_LEFT_ALONE)

    def widened_from(self, source: Block, target: Block) -> Loop | None:
        """The loop that a jump enters, if that is marked `widen`."""
        loop = self.loops.loop_of[target]
        enters = loop.header is target and not self.loops.contains(loop, source)
        return loop if enters and self._optimises and loop.is_marked("widen") else None

    def _suffix(self, settings: list[str]) -> str:
        name = self._metadata.reserve()
        nodes = [self._metadata.add(f"!{{{setting}}}") for setting in settings]
        self._metadata.define(name, f"distinct !{{{', '.join([name, *nodes])}}}")
        return f", !llvm.loop {name}"

    def _settings(self, loop: Loop) -> list[str]:
        if not self.may_vectorise(loop.header):
            return _LEFT_ALONE
        settings = ['!"llvm.loop.unroll.runtime.disable"']
        # Interleaving hides a sum's latency. Otherwise it only leaves more to the scalar remainder.
        # Four copies of more than two sums would not fit in the registers.
        sums = 0 if loop in self._calling else sum(p.type.is_float for p in loop.header.params)
        count = 1 if not sums else 4 if loop.depth == 1 and sums <= 2 else 2
        settings.append(f'!"llvm.loop.interleave.count", i32 {count}')
        if loop in self._groups:
            settings.append(f'!"llvm.loop.parallel_accesses", {self._groups[loop]}')
        return settings

    def _find_reductions(self, loop: Loop) -> None:
        """Running minima and maxima that nothing else in the loop looks at."""
        if len(loop.latches) != 1:
            return
        uses = count_uses(i for block in self.loops.blocks(loop) for i in block.instructions)
        for param, following in zip(loop.header.params, loop.latches[0][1].args, strict=True):
            step = reduction_step(param, following, uses)
            if step is None or step.op not in (ops.min_, ops.max_):
                continue
            if not any(isinstance(value, Const) for value in step.operands):
                self.reductions.add(step)
