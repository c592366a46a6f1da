"""The code that counts fuel and polls. `polling.py` says why, and decides where."""

from __future__ import annotations

from adsil.backend.lowering.hints import Hints
from adsil.backend.lowering.polling import Polling
from adsil.backend.lowering.writer import Writer
from adsil.backend.support.records import FUEL
from adsil.ir.analysis.loops import Counter
from adsil.ir.module import Block

# Neither touches what the program can see, so loads need not be repeated after them.
_POLL_EFFECTS = "cold memory(inaccessiblemem: readwrite)"
_SPEND_EFFECTS = "willreturn memory(inaccessiblemem: readwrite)"


class Fuel:
    """The countdown to the next poll: a local variable, handed to the context across calls."""

    def __init__(self, writer: Writer, polling: Polling, hints: Hints) -> None:
        self._writer, self._polling, self._hints = writer, polling, hints
        self._variable = ""

    def start(self) -> None:
        writer, loops = self._writer, self._polling.loops
        is_called = writer.function.name in writer.unit.called
        polls = any(self._polling.polls(b, t) for b in loops.order for t in b.successors())
        if polls or is_called or writer.unit.callees[writer.function.name]:
            self._variable = writer.alloca("i64")
            self.take_over()
            self._burn(str(self._polling.cost[loops.root]), is_called)

    def take_over(self) -> None:
        writer = self._writer
        fuel = writer.let(f"load i64, ptr {writer.field('%ctx', 'fuel')}{writer.tag('fuel')}")
        writer.do(f"store i64 {fuel}, ptr {self._variable}")

    def hand_over(self) -> None:
        writer = self._writer
        if self._variable:
            fuel = writer.let(f"load i64, ptr {self._variable}")
            writer.do(f"store i64 {fuel}, ptr {writer.field('%ctx', 'fuel')}{writer.tag('fuel')}")

    def charge(self, work: str, *factors: str) -> None:
        """Account for work that does not poll: the product of the operands."""
        if self._variable and self._hints.repeats(self._writer.block):
            for factor in factors:
                work = self._writer.let(f"mul i64 {work}, {factor}")
            self._burn(work, False)

    def acts_on(self, source: Block, target: Block) -> bool:
        """Whether `jump` writes anything."""
        position = self._polling.loops.position
        enters = target in self._polling.walking and position[source] < position[target]
        return enters or self._polling.polls(source, target)

    def jump(self, source: Block, target: Block) -> None:
        cost = max(1, self._polling.cost[self._polling.loops.loop_of[target]])
        if self._polling.polls(source, target):
            self._burn(str(cost), True)
        elif self.acts_on(source, target):
            self._pay_for(self._polling.walking[target], cost)

    def _pay_for(self, counter: Counter, cost: int) -> None:
        writer, let = self._writer, self._writer.let
        ends = writer.operands([counter.limit, counter.start])
        high, low = ends if counter.step > 0 else reversed(ends)
        span = let(f"call i64 @llvm.smax.i64(i64 {let(f'sub i64 {high}, {low}')}, i64 0)")
        work = let(f"mul i64 {span}, {cost}")
        if self._hints.repeats(writer.block):
            self.charge(work)
        else:
            writer.support("void", "spend", "ptr %ctx", f"i64 {work}", effects=_SPEND_EFFECTS)

    def _burn(self, work: str, polls: bool) -> None:
        writer = self._writer
        left = writer.let(f"sub i64 {writer.let(f'load i64, ptr {self._variable}')}, {work}")
        writer.do(f"store i64 {left}, ptr {self._variable}")
        if polls:
            with writer.rarely(writer.let(f"icmp slt i64 {left}, 0")) as back:
                stop = writer.support("i64", "poll", "ptr %ctx", effects=_POLL_EFFECTS)
                writer.leave_unless_zero(stop)
                writer.do(f"store i64 {FUEL}, ptr {self._variable}")
                writer.do(f"br label %{back}")
