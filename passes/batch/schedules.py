"""Schedules for the lanes: one by one, in chunks, or all at once. Lanes are the first axis."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from adsil.ir import ops
from adsil.ir.build import arrays
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.build.views import lanes_first, lanes_last, part, pick
from adsil.ir.module import ZEROS, Block, Edge, Function, Value
from adsil.ir.types import I1, Type, array_type
from adsil.passes.batch.apart import Apart
from adsil.passes.batch.lanes import Batch, Lanes, Share, mark_lane
from adsil.passes.batch.uniformity import BOXED, UNIFORM, WIDE

# Lanes at a time. Their state stays in the first cache, and the tape of a long loop in the second.
CHUNK = 64

# Runs some lanes, given the first and their number. Gives each result, and whether it is stacked.
Piece = Callable[[Value, Value], list[tuple[Value, bool]]]


class Schedule:
    """Emits the calls that run one device's share of the axis."""

    def __init__(
        self,
        builder: Builder,
        share: Share,
        args: Sequence[Value],
        mapped: Collection[int],
        unmapped: Collection[int],
        noun: str,
    ) -> None:
        self._builder, self._share, self._args = builder, share, args
        self._mapped, self._unmapped, self._noun = mapped, unmapped, noun

    def one_by_one(self, function: Function, marks_lanes: bool) -> list[Value]:
        builder = self._builder

        def piece(lane: Value, _: Value) -> list[tuple[Value, bool]]:
            if marks_lanes:
                mark_lane(builder, self._noun, builder.index_op(ops.add, self._share.first, lane))
            args = [
                _row(builder, arg, param.type, lane) if n in self._mapped else arg
                for n, (arg, param) in enumerate(zip(self._args, function.params, strict=True))
            ]
            return [(result, False) for result in builder.call(function, args)]

        if self._unmapped:
            self._require_a_lane()
        results = self._in_pieces(function.result_types, self._share.lanes, 1, piece)
        if marks_lanes:
            mark_lane(builder, self._noun, None)
        return results

    def _require_a_lane(self) -> None:
        is_filled = self._builder.cmp("gt", self._share.lanes, 0)
        message = "a result that is not mapped needs an axis that is not empty"
        self._builder.emit(ops.check, is_filled, error="ValueError", message=message)

    def in_chunks(self, batch: Batch, root: Function, twin: Function) -> list[Value]:
        builder = self._builder
        rounded = builder.index_op(ops.add, builder.op(ops.max_, self._share.lanes, 1), CHUNK - 1)
        chunks = builder.op(ops.floor_div, rounded, CHUNK, unchecked=True)

        def piece(start: Value, count: Value) -> list[tuple[Value, bool]]:
            results = self._in_step(batch, root, twin, start, count)
            return [(result, n not in self._unmapped) for n, result in enumerate(results)]

        return self._in_pieces(root.result_types, chunks, CHUNK, piece)

    def all_at_once(self, batch: Batch, root: Function, twin: Function) -> list[Value]:
        builder, results = self._builder, self._in_step(batch, root, twin, ZERO, self._share.lanes)
        return [arrays.copy_of(builder, r) if r.type.is_array else r for r in results]

    def _in_step(
        self, batch: Batch, root: Function, twin: Function, start: Value, count: Value
    ) -> list[Value]:
        builder, uniformity = self._builder, batch.uniformity
        mask = builder.new_array(I1, [count])
        builder.for_each([count], lambda index: builder.write(mask, *index, True))
        first = builder.index_op(ops.add, self._share.first, start)
        lanes = Lanes(batch, builder, self._share._replace(first=first, lanes=count, mask=mask))
        args, copies, is_apart = [], [], isinstance(uniformity, Apart)
        for n, (arg, param) in enumerate(zip(self._args, root.params, strict=True)):
            if n not in self._mapped:
                args.append(lanes.adopt(arg, UNIFORM, param))
                if is_apart and param.type.is_array and uniformity.of(param):
                    lanes.store(args[-1], param, ZERO, arg)  # one lane's writes are the call's
                continue
            wide = lanes_last(builder, part(builder, arg, 0, start, count))
            if uniformity.of(param) is BOXED:
                is_copied = is_apart and param not in uniformity.flows.written  # a tap may write
                args.append(lanes.convert(wide, WIDE, BOXED, param, is_copied))
                continue
            args.append(arrays.copy_of(builder, wide))
            copies += [(wide, args[-1])] if param in uniformity.flows.written else []
        made = builder.call(twin, [*args, *lanes.share])
        for original, copy in copies:
            arrays.transfer(builder, ops.set_, original, copy)
        results = []
        for n, (held, like) in enumerate(zip(made, uniformity.returned(root), strict=True)):
            if n in self._unmapped:
                if uniformity.of(like):
                    self._require_a_lane()
                results.append(lanes.load(builder, held, uniformity.of(like), like, ZERO))
            else:
                results.append(lanes_first(builder, lanes.widen(held, uniformity.of(like), like)))
        return results

    def _in_pieces(
        self, types: Sequence[Type], pieces: Value, width: int, piece: Piece
    ) -> list[Value]:
        builder, total = self._builder, self._share.lanes
        initial: list[Value] = []
        for n, type in enumerate(types):
            if n in self._unmapped and not type.is_array:
                initial.append(ZEROS[type])
            else:
                lanes = [] if n in self._unmapped else [ZERO if type.rank else total]
                initial.append(builder.new_array(type.element or type, lanes + [ZERO] * type.rank))

        def step(number: Value, outputs: list[Value]) -> list[Value]:
            start = builder.index_op(ops.mul, number, width)
            left = builder.index_op(ops.sub, total, start)
            count = ONE if width == 1 else builder.op(ops.min_, left, width)
            for n, (value, is_stacked) in enumerate(piece(start, count)):
                if n in self._unmapped:
                    outputs[n] = value
                    continue
                if not types[n].rank:  # it was made beforehand, so a simple loop stays simple
                    outputs[n] = initial[n]
                else:
                    shape = builder.shape(value)[is_stacked:]
                    outputs[n] = self._room(outputs[n], shape, builder.cmp("eq", number, 0))
                if is_stacked:
                    target = part(builder, outputs[n], 0, start, count)
                    arrays.transfer(builder, ops.set_, target, value)
                elif value.type.is_array:
                    arrays.transfer(builder, ops.set_, pick(builder, outputs[n], 0, start), value)
                else:
                    builder.write(outputs[n], start, value)
            return outputs

        results = builder.fold(pieces, initial, step)
        return [
            arrays.copy_of(builder, r) if n in self._unmapped and r.type.is_array else r
            for n, r in enumerate(results)
        ]

    def _room(self, output: Value, shape: list[Value], is_first: Value) -> Value:
        """The array for a result, which takes its shape from the first piece."""
        builder = self._builder
        make, made = builder.function.add_block("first"), Block("ready", [Value(output.type)])
        builder.cond_br(is_first, Edge(make), Edge(made, [output]))
        builder.block = make
        sizes = [self._share.lanes, *shape]
        builder.br(
            made, [builder.op(ops.alloc_array, *sizes, type=output.type.element, uninit=True)]
        )
        builder.function.blocks.append(made)
        builder.block = made
        message = f"a result has size {{}} in one {self._noun} and {{}} in another"
        for wanted, size in zip(builder.shape(made.params[0])[1:], shape, strict=True):
            same = builder.cmp("eq", wanted, size)
            builder.emit(ops.check, same, wanted, size, error="ValueError", message=message)
        return made.params[0]


def stacked_type(type: Type) -> Type:
    return array_type(type.element or type, type.rank + 1)


def _row(builder: Builder, stacked: Value, type: Type, lane: Value) -> Value:
    return pick(builder, stacked, 0, lane) if type.is_array else builder.read(stacked, lane)
