"""Storage of varying values: loops over lanes, and conversions between forms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.build import arrays
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.build.views import pick, view_of
from adsil.ir.module import Block, Const, Instruction, Module, Value, unset
from adsil.ir.types import I1, I64, TAPE, Type, array_type
from adsil.passes.base import Level
from adsil.passes.batch.uniformity import BOXED, UNIFORM, WIDE, LaneForm, Uniformity


class Share(NamedTuple):
    """What a function runs of an axis: so many `lanes` of its `size`, from the `first`."""

    team: Value
    first: Value
    lanes: Value
    size: Value
    mask: Value  # the lanes among them that take part

    @classmethod
    def parameters(cls) -> Share:
        numbers = (Value(I64, name) for name in cls._fields[:-1])
        return cls(*numbers, Value(array_type(I1, 1), "mask"))  # type: ignore[call-arg]


class Batch:
    """What the functions of one mapping share."""

    def __init__(
        self, module: Module, uniformity: Uniformity, level: Level, has_team: bool
    ) -> None:
        self.module, self.uniformity, self.axis = module, uniformity, uniformity.axis
        self.has_team = has_team  # other workers run the rest of the axis
        self.marks_lanes = level is not Level.O2
        self.fields: dict[Hashable, int] = defaultdict(module.new_field)


def type_of(type: Type, form: LaneForm) -> Type:
    if form is UNIFORM:
        return type
    return (
        TAPE if form is BOXED or type is TAPE else array_type(type.element or type, type.rank + 1)
    )


def mark_lane(builder: Builder, noun: str, index: Value | None) -> None:
    """Tell `explain` which lane runs from here on: none, without an index."""
    start, builder.loc = builder.loc, builder.function.start()
    builder.emit(ops.debug_iteration, index or ZERO, axis=noun, **{} if index else {"done": True})
    builder.loc = start


class Lanes:
    """A builder of loops over the lanes.

    With `masked`, loops skip the lanes that the share's mask leaves out.

    `like` is always the value as it was written, for its type and its alias region.
    """

    def __init__(self, batch: Batch, builder: Builder, share: Share, masked: bool = False) -> None:
        self.batch, self.builder, self.share, self.masked = batch, builder, share, masked

    def each(self, body: Callable[[Value], object]) -> Instruction:
        """Gives the jump that closes the loop."""
        builder, latches = self.builder, list[Block]()

        def step(lane: Value, _: list[Value]) -> list[Value]:
            if self.masked:
                with builder.when(builder.read(self.share.mask, lane)):
                    body(lane)
            else:
                body(lane)
            latches.append(builder.block)
            return []

        builder.fold(self.share.lanes, (), step)
        if (
            self.masked
        ):  # there are many such loops, and vectors would only make them slow to compile
            latches[0].terminator.attrs = {"scalar": True}
        return latches[0].terminator

    def new_holder(self, type: Type) -> Value:
        """Room for a value of each lane's own."""
        if not type.is_memory:
            return self.builder.new_array(type, [self.share.lanes])
        box = self.builder.op(ops.alloc_tape)
        self.builder.emit(ops.grow, box, self.share.lanes)
        return box

    def load(
        self, builder: Builder, held: Value, form: LaneForm, like: Value, lane: Value
    ) -> Value:
        """One lane's value."""
        if form is UNIFORM:
            return held
        if form is BOXED:
            return builder.op(ops.get, held, lane, type=like.type, field=self._field(like))
        if like.type.is_array:
            return pick(builder, held, like.type.rank, lane)
        return builder.read(held, lane)

    def store(self, holder: Value, like: Value, lane: Value, value: Value) -> None:
        if like.type.is_memory:
            self.builder.emit(ops.set_, holder, lane, value, field=self._field(like))
        else:
            self.builder.write(holder, lane, value)

    def _field(self, like: Value) -> int:
        return self.batch.fields[
            "box", self.batch.uniformity.flows.aliasing.region(like), like.type
        ]

    def convert(
        self, held: Value, old: LaneForm, new: LaneForm, like: Value, copy: bool = False
    ) -> Value:
        """The value in a higher form. Without `copy`, it is the same memory."""
        builder, type = self.builder, like.type
        if isinstance(held, Const) and type.is_memory:
            return unset(type_of(type, new))
        copy = copy and type.is_array
        if old is new:
            return held
        if new is WIDE and type.is_array:
            wide = view_of(builder, held, [*range(type.rank), self.share.lanes])
            return arrays.copy_of(builder, wide) if copy else wide
        holder = self.new_holder(type)

        def fill(lane: Value) -> None:
            value = self.load(builder, held, old, like, lane)
            self.store(holder, like, lane, arrays.copy_of(builder, value) if copy else value)

        self.each(fill)
        return holder

    def adopt(self, held: Value, old: LaneForm, like: Value) -> Value:
        """Memory that nothing else refers to, in the form that the analysis wants for `like`."""
        uniformity = self.batch.uniformity
        return self.convert(held, old, uniformity.of(like), like, uniformity.must_be_real(like))

    def widen(self, held: Value, form: LaneForm, like: Value) -> Value:
        """The value as a wide array: a new one if it was boxed, with zeros for absent lanes."""
        if form is not BOXED:
            return self.convert(held, form, WIDE, like)
        builder = self.builder

        def load(lane: Value) -> Value:
            return self.load(builder, held, form, like, lane)

        message = f"this array has size {{}} in one {self.batch.axis.noun} and {{}} in another"
        shape = [
            self.agreed(lambda lane, axis=axis: builder.shape(load(lane))[axis], message)  # type: ignore[misc]
            for axis in range(like.type.rank)
        ]
        wide = builder.new_array(like.type.element, [*shape, self.share.lanes])
        self.each(
            lambda lane: arrays.transfer(
                builder, ops.set_, pick(builder, wide, len(shape), lane), load(lane)
            )
        )
        return wide

    def agreed(self, number: Callable[[Value], Value], message: str) -> Value:
        """A count that must be the same in all lanes that take part."""
        builder = self.builder
        found = builder.new_array(I64, [])
        builder.write(found, -1)

        def compare(lane: Value) -> None:
            before, this = builder.read(found), number(lane)
            same = builder.op(
                ops.or_, builder.cmp("lt", before, 0), builder.cmp("eq", before, this)
            )
            builder.emit(ops.check, same, before, this, error="ValueError", message=message)
            builder.write(found, this)

        self.each(compare)
        return builder.op(ops.max_, builder.read(found), 0)
