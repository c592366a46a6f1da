"""Instances of classes: dissolved into their fields, or on the heap."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from adsil.frontend.core import escapes, serials
from adsil.frontend.core.attempt import Layout
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.exceptions import check, throw
from adsil.frontend.core.flow import branch, split, usable
from adsil.frontend.core.heap import heap_of
from adsil.frontend.core.memos import SERIAL
from adsil.frontend.core.refusals import require
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import (
    UNBOUND,
    Choice,
    Numeric,
    Part,
    PyValue,
    Refusal,
    Scalar,
    Staged,
)
from adsil.ir import ops
from adsil.ir.build.builder import ZERO
from adsil.ir.module import Value
from adsil.ir.types import I1

constructing = Local(lambda _: False)  # whether an `__init__` is being staged


class Record(Store):
    """An instance, dissolved into its fields. Its site is its class, so all escape together."""

    __slots__ = ("assigned", "cls")

    def __init__(self, ctx: Context, cls: type, fields: Mapping[str, PyValue]) -> None:
        self.cls, self.assigned = cls, set[str]()
        ctx.state.create(self, cls, dict(fields))

    def python_type(self) -> type:
        return self.cls

    def peek(self, ctx: Context, key: Any) -> PyValue:
        escapes.note_read(ctx, self, key)
        return self.slots.get(key, UNBOUND)

    def put(self, ctx: Context, key: Any, value: PyValue) -> None:
        self.assigned.add(key)
        escapes.write(ctx, self, key, value)

    def entries(self, ctx: Context) -> dict[Any, PyValue]:
        return {name: usable(ctx, value) for name, value in self.slots.items() if name != SERIAL}

    def move_to_heap(self, ctx: Context) -> bool:
        return True

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        parts = [*self.slots.values(), *escapes.original_part(ctx, self)]
        return (self.cls, tuple(self.slots)), parts

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        made = cls(ctx, key[0], dict(zip(key[1], parts, strict=False)))
        made.original = parts[-1] if len(parts) > len(key[1]) else 0
        return made


class HeapObject(Staged):
    """A tape that holds, for each field, whether it is set and then its parts.

    `kind` is the class, with the keys if it is a dict: those cannot change. The first slot is
    scratch space, through which two tapes are told apart.
    """

    __slots__ = ("kind", "original", "tape")

    def __init__(self, tape: Value, kind: tuple[Any, ...]) -> None:
        self.tape, self.kind = tape, kind
        self.original: PyValue = 0

    @classmethod
    def of(cls, ctx: Context, kind: tuple[Any, ...], fields: Mapping[Any, PyValue]) -> HeapObject:
        made = cls(ctx.builder.op(ops.alloc_tape), kind)
        for name, value in fields.items():
            if not _may_be_unbound(value):
                heap_of(ctx).fit(made._layout(ctx, name), value)
                made._layout(ctx, name).is_initialised = True
        offsets, size = made._offsets(ctx)
        ctx.builder.emit(ops.grow, made.tape, size)
        for name in offsets:
            value = fields.get(name, UNBOUND)
            made._store(ctx, name, UNBOUND if _may_be_unbound(value) else value)
        for name, value in fields.items():
            if _may_be_unbound(value):
                split(ctx, value, partial(made._store, ctx, name))
        return made

    def python_type(self) -> type:
        cls: type = self.kind[0]
        return cls

    def _layouts(self, ctx: Context) -> dict[Any, Layout]:
        return ctx.attempt.plan.objects.setdefault(self.kind, {})

    def _layout(self, ctx: Context, name: PyValue) -> Layout:
        layouts = self._layouts(ctx)
        if name not in layouts:
            layouts[name] = Layout()
            heap_of(ctx).revise(layouts, "names")
        return layouts[name]

    def _offsets(self, ctx: Context) -> tuple[dict[Any, int], int]:
        heap_of(ctx).rely_on(self._layouts(ctx), "names")
        offsets, size = {}, 1
        for name, layout in self._layouts(ctx).items():
            offsets[name] = size
            size += 1 + heap_of(ctx).width(layout)
        return offsets, size

    def _is_set(self, ctx: Context, name: PyValue) -> PyValue:
        address = heap_of(ctx).address(self._layout(ctx, name), self._offsets(ctx)[0][name])
        return Scalar(ctx.builder.op(ops.get, self.tape, 0, type=I1, **address))

    def _load(self, ctx: Context, name: PyValue) -> PyValue:
        offset = self._offsets(ctx)[0][name] + 1
        return heap_of(ctx).load(self._layout(ctx, name), self.tape, ZERO, offset)

    def _store(self, ctx: Context, name: PyValue, value: PyValue) -> None:
        layout = self._layout(ctx, name)
        parts = [] if value is UNBOUND else heap_of(ctx).flatten(layout, value)
        parts.insert(0, ctx.ir(value is not UNBOUND))
        heap_of(ctx).put(layout, self.tape, ZERO, parts, self._offsets(ctx)[0][name])

    def peek(self, ctx: Context, key: Any) -> PyValue:
        if key not in self._offsets(ctx)[0] or self._layout(ctx, key).aval is None:
            return UNBOUND
        if len(self.kind) > 1:
            return self._load(ctx, key)
        return branch(ctx, self._is_set(ctx, key), lambda: self._load(ctx, key), lambda: UNBOUND)

    def field(self, ctx: Context, name: str, message: str) -> PyValue:
        """A field that the class has no default for."""
        if name not in self._offsets(ctx)[0]:
            throw(ctx, AttributeError, message)
        check(ctx, self._is_set(ctx, name), AttributeError, message)
        return self._load(ctx, name)

    def put(self, ctx: Context, key: Any, value: PyValue) -> None:
        if len(self.kind) > 1 and (key not in self.kind[1] or value is UNBOUND):
            ctx.attempt.wanted_constants = True
            raise Refusal(
                "cannot change the keys of a dict that is reached by a run-time choice or index",
                "give it all its keys when it is made",
            )
        self._layout(ctx, key).is_written = True
        self._layout(ctx, key).is_initialised |= constructing(ctx)
        self._store(ctx, key, value)

    def fill(self, ctx: Context, fields: Mapping[Any, PyValue]) -> None:
        for name, value in fields.items():
            self._layout(ctx, name).is_initialised = True
            self._store(ctx, name, value)

    def keys(self, ctx: Context) -> list[Any]:
        names = self.kind[1] if len(self.kind) > 1 else self._offsets(ctx)[0]
        return [name for name in names if name != SERIAL]

    candidates = keys
    factory = None

    def with_keys(self, ctx: Context, action: Callable[[], PyValue]) -> PyValue:
        return action()

    def entries(self, ctx: Context) -> dict[Any, PyValue]:
        """A field that is ever set as an object is made is taken to be there, once that is done."""
        found = {}
        for name in self.keys(ctx):
            if constructing(ctx) or not self._layout(ctx, name).is_initialised:
                found[name] = usable(ctx, self.peek(ctx, name))
                continue
            message = (
                f"cannot pass on this {self.python_type().__name__} without its field {name!r}"
            )
            require(ctx, self._is_set(ctx, name), Refusal(message, "give it one, such as None"))
            found[name] = self._load(ctx, name)
        return {name: value for name, value in found.items() if value is not UNBOUND}

    def is_written(self, ctx: Context) -> bool:
        return any(layout.is_written for layout in self._layouts(ctx).values())

    def length(self, ctx: Context) -> Numeric:
        return len(self.kind[1]) if len(self.kind) > 1 else NotImplemented

    def same_as(self, ctx: Context, other: HeapObject) -> PyValue:
        if self.kind != other.kind:
            return False
        builder, field = ctx.builder, heap_of(ctx).field(self._layouts(ctx))
        builder.emit(ops.set_, self.tape, 0, False, field=field)
        builder.emit(ops.set_, other.tape, 0, True, field=field)
        return Scalar(builder.op(ops.get, self.tape, 0, type=I1, field=field))

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return self.kind, [self.tape, *escapes.original_part(ctx, self)]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        made = cls(parts[0], key)
        made.original = parts[1] if parts[1:] else 0
        return made


def _may_be_unbound(value: PyValue) -> bool:
    return type(value) is Choice and any(option is UNBOUND for option in value.options)


def new_object(ctx: Context, cls: type, fields: Mapping[str, PyValue]) -> Record | HeapObject:
    if cls in ctx.attempt.plan.sites:
        return serials.with_serial(ctx, HeapObject.of(ctx, (cls,), fields))
    return serials.with_serial(ctx, Record(ctx, cls, fields))
