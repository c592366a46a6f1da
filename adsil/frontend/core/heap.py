"""Lists and objects that must exist at run time. Each is a tape, passed by reference.

Most dissolve into their parts. One goes to the heap if its length is not known, or if it is
changed while a copy stands in for it (see `state.Store`). Finding that out, or that a slot needs a
wider shape, is a *lesson*: the pass that learns one runs on to learn more, and is thrown away.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

from adsil.frontend.core import abstract
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import BAD, Refusal, Unusable
from adsil.frontend.core.widening import Widener
from adsil.ir import ops
from adsil.ir.errors import Diagnostic
from adsil.ir.module import Value

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context


class Layout:
    """The shape of what some slots hold: the items of some lists, or one field of a class."""

    def __init__(self) -> None:
        self.shape: Any = None
        self.lengths: set[int | None] = set()  # that the lists can have; None for any
        self.is_written = False
        self._leader = self

    @property
    def leader(self) -> Layout:
        layout = self
        while layout._leader is not layout:
            layout = layout._leader
        return layout

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self.leader is other.leader

    __hash__ = None  # type: ignore[assignment]


class Lessons:
    """What one pass leaves to the next."""

    def __init__(self) -> None:
        self.interned: dict[Hashable, int] = {}
        self.sites: set[Hashable] = set()  # what is made there goes to the heap
        self.tables: set[Hashable] = set()  # those of the dicts whose keys are not fixed
        self.lists: dict[Hashable, Layout] = {}
        self.objects: dict[Hashable, dict[Any, Layout]] = {}
        self._settled = 0

    def start_pass(self) -> None:
        """Forget the layouts if more has gone to the heap: they describe it as it was."""
        if self._settled < len(self.sites) + len(self.tables):
            self._settled = len(self.sites) + len(self.tables)
            self.lists.clear()
            self.objects.clear()


class Heap:
    def __init__(self, ctx: Context, lessons: Lessons) -> None:
        self.ctx = ctx
        self.lessons = lessons
        lessons.start_pass()
        self.learnt = 0
        self.shared: list[Store] = []  # in the order of their marking, to take it back
        self._relied_on: set[tuple[int, str]] = set()
        self._spoilt: dict[int, list[Diagnostic]] = {}  # layouts given BAD, and the latest refusal
        self._fields: dict[int, tuple[int, object]] = {}  # with the thing, to keep its id

    def require(self, store: Store) -> None:
        """Send this to the heap, with all that it may be a copy of."""
        store.move_to_heap(self.ctx)
        self.require_sites(store.origins)

    def require_sites(self, sites: Iterable[Hashable]) -> None:
        self.lessons.sites.update(sites)
        self.learnt += 1

    def before_change(self, store: Store) -> None:
        unit = self.ctx.unit
        if store.is_outer:
            raise changes_outer(store.python_type())
        if store.made_at < unit.clock and not unit.is_recursive:
            kind = store.python_type().__name__.replace("Activation", "variable")
            raise Refusal(
                f"this changes a {kind} from outside the function that is being transformed",
                "return the new value instead",
            )
        self.require(store)

    def share(self, store: Store) -> None:
        """A copy now stands beside this, so that neither may change, even in a later iteration."""
        if any(store.made_at < loop.clock < store.written_at for loop in self.ctx.loops):
            self.require(store)
        if not store.shared:
            store.shared = True
            self.shared.append(store)

    def rely_on(self, thing: object, aspect: str) -> None:
        self._relied_on.add((id(thing), aspect))

    def revise(self, thing: object, aspect: str) -> None:
        self.learnt += (id(thing), aspect) in self._relied_on

    def fit(self, layout: Layout, value: Any) -> None:
        shape = Widener(self.ctx, lasting=True).absorb(layout.leader.shape, value)
        if shape is layout.leader.shape:
            return
        lost = [s.value for s in abstract.walk(shape) if type(s) is abstract.Fixed]
        lost = [value for value in lost if value is BAD or type(value) is Unusable]
        if lost:  # no later pass may inherit this
            if lost[0] is not BAD:
                raise lost[0].refusal
            self._spoilt[id(layout.leader)] = self.ctx.diagnostics[-1:]
            return
        layout.leader.shape = shape
        self.revise(layout.leader, "shape")

    def _is_spoilt(self, layout: Layout) -> bool:
        """Whether something refused was put there, in code that has not been thrown away."""
        causes = self._spoilt.get(id(layout.leader))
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
            first.shape = first.shape or second.shape
            first.lengths |= second.lengths
            first.is_written |= second.is_written
            self.learnt += 1

    def width(self, layout: Layout) -> int:
        self.rely_on(layout.leader, "shape")
        return len(abstract.types_of(layout.leader.shape))

    def field(self, thing: object) -> int:
        if id(thing) not in self._fields:
            self._fields[id(thing)] = self.ctx.module.new_field(), thing
        return self._fields[id(thing)][0]

    def load(self, layout: Layout, tape: Value, start: Value, offset: int = 0) -> Any:
        ctx, layout = self.ctx, layout.leader
        self.rely_on(layout, "shape")
        if self._is_spoilt(layout):
            return BAD
        if layout.shape is None:
            ctx.throw(IndexError, "list index out of range")  # nothing is ever put there
        parts = [
            ctx.builder.op(ops.get, tape, start, type=type, **self.address(layout, offset + k))
            for k, type in enumerate(abstract.types_of(layout.shape))
        ]
        return ctx.usable(abstract.rebuild(ctx, layout.shape, iter(parts)))

    def flatten(self, layout: Layout, value: Any) -> list[Value]:
        self.fit(layout, value)
        self.rely_on(layout.leader, "shape")
        parts: list[Value] = []
        if not self._is_spoilt(layout):
            abstract.flatten(self.ctx, layout.leader.shape, value, parts, None)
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


def changes_outer(cls: type) -> Refusal:
    return Refusal(
        f"cannot change this {cls.__name__}: it is a global or comes from a closure",
        "pass it as an argument, or return the new value",
    )
