"""Lists: those whose items the compiler can count, and those that exist at run time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from adsil.frontend.core import abstract, escapes, serials
from adsil.frontend.core.attempt import Layout
from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import usable
from adsil.frontend.core.heap import heap_of
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import (
    UNBOUND,
    Indexed,
    Numeric,
    Part,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    scalar_of,
)
from adsil.frontend.python.objects import picking
from adsil.frontend.python.objects.picking import FEW, MAX_UNLIKE, SHORT
from adsil.ir import ops
from adsil.ir.build.builder import ZERO
from adsil.ir.module import Value
from adsil.ir.types import I64, TAPE

LENGTH = "length"
_FIRST_ROOM = 14  # slots


class List(Store):
    """Its slots are its length and its items. `moved` is set once it must be on the heap."""

    __slots__ = ("cls", "max_unrolled", "moved", "trip")

    def __init__(
        self, ctx: Context, cls: type, items: Sequence[PyValue], site: Hashable = None
    ) -> None:
        self.cls, self.trip, self.max_unrolled = cls, ctx.position.trip, SHORT
        self.moved: HeapList | None = None
        ctx.state.create(self, site, {LENGTH: len(items), **dict(enumerate(items))})

    def python_type(self) -> type:
        return self.cls

    def items(self, ctx: Context) -> list[PyValue]:
        escapes.note_read(ctx, self, None)
        return [usable(ctx, self.slots[index]) for index in range(self.slots[LENGTH])]

    def length(self, ctx: Context) -> Numeric:
        escapes.note_read(ctx, self, None)
        return self.moved.length(ctx) if self.moved else self.slots[LENGTH]

    def get(self, ctx: Context, index: PyValue) -> PyValue:
        """The item at a place that exists."""
        if type(index) is not Scalar and not self.moved:
            return usable(ctx, self.slots[index])
        if not self.moved:
            if self.is_outer or self.slots[LENGTH] <= FEW:
                return picking.pick(ctx, self.items(ctx), index, self)
            items = self.items(ctx)
            if not (self.written_at or ctx.options.variables) and picking.are_coefficients(items):
                return picking.pick(ctx, items, index, None)
            if picking.needs_unrolling(items):
                ctx.loops.avoid_heap(MAX_UNLIKE)
            escapes.escape(ctx, self)
        assert self.moved is not None
        return self.moved.get(ctx, index)

    def set(self, ctx: Context, index: PyValue, value: PyValue) -> None:
        if type(index) is Scalar and not self.moved:
            ctx.loops.avoid_heap(SHORT, self.made_at)
            escapes.escape(ctx, self)
        if not self.moved:
            escapes.write(ctx, self, index, value)
        if self.moved:
            self.moved.set(ctx, index, value)

    def prepare_to_resize(self, ctx: Context) -> None:
        if not self.moved and ctx.loops.open and ctx.loops.open[-1].clock > self.made_at:
            ctx.loops.avoid_heap(self.max_unrolled, self.made_at)
            escapes.escape(ctx, self)

    def append(self, ctx: Context, value: PyValue) -> None:
        self.prepare_to_resize(ctx)
        if not self.moved:
            escapes.write(ctx, self, self.slots[LENGTH], value)
        if self.moved:
            self.moved.append(ctx, value)
        else:
            escapes.write(ctx, self, LENGTH, self.slots[LENGTH] + 1)

    def replace(self, ctx: Context, items: Sequence[PyValue]) -> None:
        count = self.slots[LENGTH]
        if len(items) != count:
            self.prepare_to_resize(ctx)
        for index in range(max(count, len(items))):
            new = items[index] if index < len(items) else UNBOUND
            if new is not self.slots.get(index, UNBOUND):
                self.set(ctx, index, new) if new is not UNBOUND else escapes.write(
                    ctx, self, index, new
                )
        if len(items) != count:
            escapes.write(ctx, self, LENGTH, len(items))

    def truncate(self, ctx: Context, length: Numeric) -> None:
        self.prepare_to_resize(ctx)
        if type(length) is Scalar and not self.moved:
            escapes.escape(ctx, self)
        if self.moved:
            self.moved.truncate(ctx, length)
        else:
            for index in range(length, self.slots[LENGTH]):
                escapes.write(ctx, self, index, UNBOUND)
            escapes.write(ctx, self, LENGTH, length)

    def iterate(self, ctx: Context) -> Indexed:
        if self.moved:
            return self.moved.iterate(ctx)
        items = self.items(ctx)
        return Indexed(
            len(items),
            lambda index: self.get(ctx, index),
            unroll=picking.is_better_unrolled(ctx, items),
            current_length=lambda: self.length(ctx),
            is_alike=picking.is_alike(items),
        )

    def before_merging(self, ctx: Context, key: Any, loops: bool) -> None:
        if key == LENGTH and not self.moved:
            escapes.escape(ctx, self)

    def move_to_heap(self, ctx: Context) -> bool:
        if self.is_outer:
            escapes.before_change(ctx, self)
        if not self.moved:
            items = [value for key, value in self.slots.items() if key != LENGTH]
            self.moved = HeapList(Value(TAPE), _layout(ctx, self.site, self.trip), self.cls)
            ctx.attempt.require_sites(self.origins)
            for item in items:
                heap_of(ctx).flatten(self.moved.layout, item)
        return True

    def meet(self, ctx: Context, node: abstract.Node, grows: bool) -> None:
        if node.cls is HeapList and node.key[0] is list:
            escapes.escape(ctx, self)
        elif node.cls is List and grows and node.key[1] != self.slots[LENGTH]:
            escapes.escape(ctx, self)
            ctx.attempt.require_sites(node.origins)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        count = self.slots[LENGTH]
        items, last = (
            [self.slots[index] for index in range(count)],
            escapes.original_part(ctx, self),
        )
        return (self.cls, count, bool(last)), items + last

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        made = cls(ctx, key[0], parts[: key[1]], (ctx.position.path, ctx.position.node))
        made.original = parts[-1] if key[2] else 0
        return made


class HeapList(Staged):
    """A tape that holds the length, and then the items' parts. `cls` is list or tuple."""

    __slots__ = ("cls", "layout", "original", "tape")

    def __init__(self, tape: Value, layout: Layout, cls: type = list) -> None:
        self.tape, self.layout, self.cls = tape, layout, cls
        self.original: PyValue = 0

    @classmethod
    def of(
        cls, ctx: Context, layout: Layout, items: Sequence[PyValue], kind: type = list
    ) -> HeapList:
        heap, builder = heap_of(ctx), ctx.builder
        heap.note_length(layout, len(items))
        for item in items:
            heap.fit(layout, item)
        made = cls(builder.op(ops.alloc_tape), layout, kind)
        builder.emit(ops.grow, made.tape, 1 + (len(items) and len(items) * heap.width(layout)))
        made._set_length(ctx, len(items))
        for index, item in enumerate(items):
            heap.put(layout, made.tape, made._start(ctx, index), heap.flatten(layout, item))
        return made

    def python_type(self) -> type:
        return self.cls

    def _start(self, ctx: Context, index: PyValue) -> Value:
        before = ctx.builder.index_op(ops.mul, ctx.ir(index, I64), heap_of(ctx).width(self.layout))
        return ctx.builder.index_op(ops.add, before, 1)

    def _set_length(self, ctx: Context, length: Value | int) -> None:
        ctx.builder.emit(ops.set_, self.tape, 0, length, field=self._length_field(ctx))

    def _length_field(self, ctx: Context) -> int:
        return heap_of(ctx).field(self.layout.leader.lengths)

    def length(self, ctx: Context) -> Numeric:
        lengths = self.layout.leader.lengths
        if len(lengths) == 1 and None not in lengths:
            heap_of(ctx).rely_on(self.layout.leader, "length")
            return next(iter(lengths))
        field = self._length_field(ctx)
        return Scalar(ctx.builder.op(ops.get, self.tape, ZERO, type=I64, field=field))

    def get(self, ctx: Context, index: PyValue) -> PyValue:
        item = heap_of(ctx).width(self.layout), self._length_field(ctx)
        return heap_of(ctx).load(self.layout, self.tape, self._start(ctx, index), item=item)

    def set(self, ctx: Context, index: PyValue, value: PyValue) -> None:
        self.layout.leader.is_written = True
        parts = heap_of(ctx).flatten(self.layout, value)
        heap_of(ctx).put(self.layout, self.tape, self._start(ctx, index), parts)

    def append(self, ctx: Context, value: PyValue) -> None:
        builder, heap = ctx.builder, heap_of(ctx)
        heap.note_length(self.layout, None)
        self.layout.leader.is_written = True
        parts = heap.flatten(self.layout, value)
        length = self.length(ctx)
        start = self._start(ctx, length)
        # The tape doubles, and never shrinks: a pullback may need what a list has dropped.
        end = builder.index_op(ops.add, start, len(parts))
        with builder.when(builder.cmp("gt", end, builder.op(ops.tape_size, self.tape))):
            builder.emit(ops.grow, self.tape, builder.index_op(ops.add, end, _FIRST_ROOM))
        heap.put(self.layout, self.tape, start, parts)
        self._set_length(ctx, builder.index_op(ops.add, length.value, 1))

    def truncate(self, ctx: Context, length: Numeric) -> None:
        heap_of(ctx).note_length(self.layout, None)
        self.layout.leader.is_written = True
        self._set_length(ctx, ctx.ir(length, I64))

    def iterate(self, ctx: Context) -> Indexed:
        return Indexed(
            self.length(ctx), lambda i: self.get(ctx, i), current_length=lambda: self.length(ctx)
        )

    def same_as(self, ctx: Context, other: HeapList) -> PyValue:
        """Told by whether a change to one's length shows in the other's."""
        if self.layout != other.layout:
            return False
        address = {"type": I64, "field": self._length_field(ctx)}
        length = ctx.builder.op(ops.get, self.tape, ZERO, **address)
        self._set_length(ctx, -1)
        seen = ctx.builder.op(ops.get, other.tape, ZERO, **address)
        self._set_length(ctx, length)
        return Scalar(ctx.builder.cmp("eq", seen, -1))

    def meet(self, ctx: Context, node: abstract.Node, grows: bool) -> None:
        if node.cls is HeapList and node.key[0] is self.cls:
            heap_of(ctx).unite(node.key[1], self.layout)
        elif node.cls is List and self.cls is list:
            ctx.attempt.require_sites(node.origins)

    def flatten(self, ctx: Context) -> tuple[Any, Sequence[Any]]:
        return (self.cls, self.layout), [self.tape, *escapes.original_part(ctx, self)]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        made = cls(parts[0], key[1], key[0])
        made.original = parts[1] if parts[1:] else 0
        return made


class Columns(List):
    """A list among the arguments whose items are read from arrays, as they are needed."""

    __slots__ = ("count", "item")

    def __init__(
        self, ctx: Context, count: Value, item: Callable[[Value], PyValue], site: Hashable
    ) -> None:
        super().__init__(ctx, list, (), site)
        self.count, self.item = count, item

    def length(self, ctx: Context) -> Numeric:
        return self.moved.length(ctx) if self.moved else scalar_of(self.count)

    def get(self, ctx: Context, index: PyValue) -> PyValue:
        if self.moved:
            return self.moved.get(ctx, index)
        item = self.item(ctx.ir(index, I64))
        abstract.share_stores(ctx, item, self.origins)
        return item

    def set(self, ctx: Context, index: PyValue, value: PyValue) -> None:
        self.prepare_to_resize(ctx)
        super().set(ctx, index, value)

    def prepare_to_resize(self, ctx: Context) -> None:
        if not self.moved:
            escapes.escape(ctx, self)

    def move_to_heap(self, ctx: Context) -> bool:
        if not self.moved:
            super().move_to_heap(ctx)
            assert self.moved is not None
            heap_of(ctx).note_length(self.moved.layout, None)
        return True

    def iterate(self, ctx: Context) -> Indexed:
        return Indexed(self.length(ctx), lambda i: self.get(ctx, i))

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        self.prepare_to_resize(ctx)
        return super().flatten(ctx)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        return List.rebuild(ctx, key, parts)  # in an attempt that is thrown away


AnyList = List | HeapList


def _layout(ctx: Context, site: Hashable, trip: int) -> Layout:
    return ctx.attempt.plan.lists.setdefault((site, trip), Layout())


def new_list(ctx: Context, items: Sequence[PyValue], site: Hashable = None) -> AnyList:
    site = site or (ctx.position.path, ctx.position.node)
    if site in ctx.attempt.plan.sites:
        return serials.with_serial(
            ctx, HeapList.of(ctx, _layout(ctx, site, ctx.position.trip), items)
        )
    return serials.with_serial(ctx, List(ctx, list, items, site))


def static_items(ctx: Context, value: PyValue) -> Sequence[PyValue] | None:
    """The items of a sequence that the compiler holds one by one."""
    if type(value) is List and not value.moved:
        return value.items(ctx)
    return value if isinstance(value, tuple | str | bytes) else None


def unknown_length(ctx: Context, cls: type) -> Refusal:
    ctx.attempt.wanted_constants = True
    return Refusal(
        f"the length of this {cls.__name__} is known only at run time",
        "pass it whole, as one list or array",
    )
