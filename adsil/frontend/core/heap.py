"""Lists and objects that must exist at run time. Each is a tape, passed by reference."""

from __future__ import annotations

from adsil.frontend.core import abstract
from adsil.frontend.core.attempt import Layout
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.flow import usable
from adsil.frontend.core.values import BAD, PyValue, Unusable
from adsil.frontend.core.widening import Widener
from adsil.ir import ops
from adsil.ir.errors import Diagnostic
from adsil.ir.module import Value


class Heap:
    """Loads and stores by layout. A change to a layout that code relies on is a revision."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self._relied_on: set[tuple[int, str]] = set()
        self._poisoned: dict[
            int, list[Diagnostic]
        ] = {}  # layouts given BAD, and the latest refusal
        self._fields: dict[int, tuple[int, object]] = {}  # with the thing, to keep its id

    def rely_on(self, thing: object, aspect: str) -> None:
        self._relied_on.add((id(thing), aspect))

    def revise(self, thing: object, aspect: str) -> None:
        self.ctx.attempt.revisions += (id(thing), aspect) in self._relied_on

    def fit(self, layout: Layout, value: PyValue) -> None:
        aval = Widener(self.ctx, lasting=True).absorb(layout.leader.aval, value)
        if aval is layout.leader.aval:
            return
        lost = [s.value for s in abstract.walk(aval) if type(s) is abstract.Fixed]
        lost = [value for value in lost if value is BAD or type(value) is Unusable]
        if lost:  # no later attempt may inherit this
            if lost[0] is not BAD:
                raise lost[0].refusal
            self._poisoned[id(layout.leader)] = self.ctx.diagnostics[-1:]
            return
        layout.leader.aval = aval
        self.revise(layout.leader, "aval")

    def _is_poisoned(self, layout: Layout) -> bool:
        """Whether something refused was put there, in code that has not been thrown away."""
        causes = self._poisoned.get(id(layout.leader))
        return causes is not None and all(cause in self.ctx.diagnostics for cause in causes)

    def note_length(self, layout: Layout, length: int | None) -> None:
        lengths = layout.leader.lengths
        if length not in lengths:
            lengths.add(length)
            self.revise(layout.leader, "length")

    def unite(self, first: Layout, second: Layout) -> None:
        """Lists of the two meet, so they must be laid out alike."""
        first, second = first.leader, second.leader
        if first is not second:
            second._leader = first
            first.aval = first.aval or second.aval
            first.lengths |= second.lengths
            first.is_written |= second.is_written
            self.ctx.attempt.revisions += 1

    def width(self, layout: Layout) -> int:
        self.rely_on(layout.leader, "aval")
        return len(abstract.types_of(layout.leader.aval))

    def field(self, thing: object) -> int:
        if id(thing) not in self._fields:
            self._fields[id(thing)] = self.ctx.module.new_field(), thing
        return self._fields[id(thing)][0]

    def load(
        self, layout: Layout, tape: Value, start: Value, offset: int = 0, **marks: object
    ) -> PyValue:
        ctx, layout = self.ctx, layout.leader
        self.rely_on(layout, "aval")
        if self._is_poisoned(layout):
            return BAD
        if layout.aval is None:
            throw(ctx, IndexError, "list index out of range")  # nothing is ever put there
        parts = [
            ctx.builder.op(
                ops.get, tape, start, type=type, **self.address(layout, offset + k), **marks
            )
            for k, type in enumerate(abstract.types_of(layout.aval))
        ]
        return usable(ctx, abstract.rebuild(ctx, layout.aval, iter(parts)))

    def flatten(self, layout: Layout, value: PyValue) -> list[Value]:
        self.fit(layout, value)
        self.rely_on(layout.leader, "aval")
        parts: list[Value] = []
        if not self._is_poisoned(layout):
            abstract.flatten(self.ctx, layout.leader.aval, value, parts, None)
        return parts

    def put(
        self, layout: Layout, tape: Value, start: Value, parts: list[Value], offset: int = 0
    ) -> None:
        for k, part in enumerate(parts):
            self.ctx.builder.emit(
                ops.set_, tape, start, part, **self.address(layout.leader, offset + k)
            )

    def address(self, thing: object, offset: int) -> dict[str, int]:
        field = self.field(thing)
        return {"field": field, "offset": offset} if offset else {"field": field}


heap_of = Local(Heap)
