"""Expansion of a finished function's kernels into loops of ordinary instructions."""

from __future__ import annotations

from functools import partial

from adsil.frontend.arrays.fusion import kernels, scalar_replacement
from adsil.frontend.arrays.fusion.emitter import Emitter, Map, State, every_index
from adsil.frontend.arrays.fusion.kernels import Copied, Index
from adsil.frontend.arrays.fusion.known_sizes import substitute_known_sizes
from adsil.frontend.arrays.fusion.live_intervals import END, LiveIntervals, viewed
from adsil.frontend.arrays.fusion.planning import Fusion, views_to_base
from adsil.frontend.arrays.fusion.writes import written_by
from adsil.frontend.arrays.integers import FALSE
from adsil.frontend.arrays.sizes import sizes_of
from adsil.frontend.core.context import Context
from adsil.frontend.core.refusals import check_attributes
from adsil.frontend.core.values import Refusal
from adsil.ir import ops
from adsil.ir.analysis.copies import stale_write, written_arrays
from adsil.ir.analysis.memory import base_of
from adsil.ir.analysis.signs import never_negative
from adsil.ir.build.arrays import copy_of
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Edge, Function, Instruction, Value, resolve, unset

_FRESH = {"uninit": True, "unchecked": True}
_VIEW_OR_COPY = (
    "cannot tell whether NumPy makes this reshaped array a view or a copy, and one of the two is "
    "written later",
    "reshape a copy, or write through the original",
)
_DETACHED = (
    "stop_gradient gives the array itself, which cannot be written while both are in use",
    "write stop_gradient(x.copy())",
)


def expand(ctx: Context, function: Function, keep_named: bool, is_entry: bool) -> None:
    """With `keep_named`, every named array gets memory and no work leaves its line."""
    if not _has_kernels(function):
        return
    shapes = {} if keep_named else substitute_known_sizes(function, sizes_of(ctx))
    intervals = LiveIntervals(ctx.module, function)
    if not keep_named and scalar_replacement.unpack(function, intervals, shapes, is_entry):
        intervals = LiveIntervals(ctx.module, function)
    _Expansion(ctx, function, intervals, keep_named).run()
    # An index function written in the subset may itself hold kernels.
    while _has_kernels(function):
        _Expansion(ctx, function, LiveIntervals(ctx.module, function), keep_named).run()


def _has_kernels(function: Function) -> bool:
    return any(instruction.op in kernels.PRIVATE_OPS for instruction in function.instructions())


class _Expansion:
    def __init__(
        self, ctx: Context, function: Function, intervals: LiveIntervals, keep_named: bool
    ) -> None:
        self._ctx = ctx
        self._function = function
        self._keep_named = keep_named
        self._intervals = intervals
        indices = [i.operands[0] for i in intervals.instructions if i.op is kernels.position]
        self._natural = never_negative(intervals.loops.flow, indices, [kernels.position])
        self._fusion = Fusion(intervals, keep_named)
        self._observable_copies = {
            instruction
            for place, instruction in enumerate(intervals.instructions)
            if (instruction.op is kernels.densify and self._can_tell_copy(place, instruction))
            or (instruction.op is kernels.detached and self._parts_ways(place, instruction))
        }
        self._builder = Builder.at_entry(function)
        self._emitter = Emitter(self._builder, self._fusion.fused)
        self._replacements: dict[Value, Value] = {}
        # For each array that may turn out to be unused, the instructions that make it.
        self._optional: dict[Value, list[Instruction]] = {}

    def run(self) -> None:
        function, builder = self._function, self._builder
        function.blocks = []
        for block in self._intervals.loops.order:
            function.blocks.append(block)
            builder.block = block
            instructions, block.instructions = block.instructions, []
            for instruction in instructions:
                self._rewrite(instruction)
        self._drop_unused()
        function.substitute(self._replacements)

    def _rewrite(self, instruction: Instruction) -> None:
        op, emitter = instruction.op, self._emitter
        operands = instruction.operands = [
            resolve(value, self._replacements) for value in instruction.operands
        ]
        if op in kernels.PRIVATE_OPS:
            emitter.begin(instruction)
        if op is kernels.map_:
            if instruction.result not in self._fusion.fused:
                self._materialise(instruction)
        elif op is kernels.sweep:
            results = instruction.attrs["kernel"].body(emitter, operands)
            self._replacements.update(zip(instruction.results, results, strict=True))
        elif op is kernels.position:
            self._replacements[instruction.result] = self._position(instruction)
        elif op is kernels.densify:
            self._replacements[instruction.result] = self._densify(instruction)
        elif op is kernels.detached:
            if instruction in self._observable_copies:
                self._require(FALSE, Refusal(*_DETACHED))
            detach = partial(self._builder.op, ops.detach)
            copy = copy_of(self._builder, emitter.whole(operands[0]), detach)
            self._replacements[instruction.result] = copy
        elif op is ops.get and (value := self._scalar_of(operands)) is not None:
            self._replacements[instruction.result] = value
        else:
            self._builder.block.instructions.append(instruction)
            if op is ops.view:
                self._optional[instruction.result] = [instruction]
            elif self._keep_named or not op.is_debug:
                emitter.used.update(v for v in instruction.uses() if v.type.is_array)

    def _position(self, instruction: Instruction) -> Value:
        index, size = instruction.operands
        may_be_negative = index not in self._natural
        place = self._emitter.position(index, size, instruction.attrs["axis"], may_be_negative)
        self._natural.add(place)
        return place

    def _can_tell_copy(self, place: int, densify: Instruction) -> bool:
        """Whether it could matter that the result is a copy of the operand, and not a view."""
        source, last_uses = base_of(densify.operands[0]), self._intervals.last_uses
        if kernels.is_fresh(source) and last_uses[source] == place:
            return False
        first, last = place, last_uses.get(densify.result, place)
        if last == END:
            first = self._intervals.extent(place)[0]
        return self._fusion.writes.is_written_between(source, first - 1, min(last + 1, END))

    def _parts_ways(self, place: int, detached: Instruction) -> bool:
        """Whether the source or its copy is written, and the other is used after that."""
        intervals, sides = self._intervals, (detached.operands, detached.results)
        if not any(intervals.writes.is_written(side[0]) for side in sides):
            return False
        block = intervals.blocks[place]
        return bool(stale_write(intervals.loops, block, detached, *sides, self._written))

    def _written(self, instruction: Instruction) -> list[Value]:
        if instruction.op is kernels.sweep:
            return [array for array, _ in written_by(instruction)]
        return written_arrays(self._ctx.module, instruction)

    def _require(self, condition: Value, refusal: Refusal) -> None:
        with self._ctx.at(self._builder.loc):
            attributes = check_attributes(self._ctx, self._ctx.diagnose(refusal))
        self._builder.emit(ops.check, condition, **attributes)

    def _densify(self, instruction: Instruction) -> Value:
        builder, e = self._builder, self._emitter
        array, *shape = instruction.operands
        when, after = instruction.attrs["when"], None
        if instruction not in self._observable_copies:
            if instruction.attrs["dense"]:
                return e.whole(array)
        elif when in (Copied.PERHAPS, Copied.PERHAPS_IF_STRIDED):
            is_view = FALSE if when is Copied.PERHAPS else builder.op(ops.is_dense, array)
            self._require(is_view, Refusal(*_VIEW_OR_COPY))
            return e.whole(array)
        else:
            copying, after = self._function.add_block("copy"), Block("done", [Value(array.type)])
            is_dense = builder.op(ops.is_dense, e.whole(array))
            if when is Copied.IF_BLOCK:
                is_block = builder.op(ops.is_dense, e.whole(viewed(array)))
                self._require(e.either(is_dense, is_block), Refusal(*_VIEW_OR_COPY))
            builder.cond_br(is_dense, Edge(after, [array]), Edge(copying))
            builder.block = copying
        copy = builder.op(ops.alloc_array, *shape, type=array.type.element, **_FRESH)
        e.each(shape, lambda index: e.write(copy, index, e.read(array, index)))
        if after is None:
            return copy
        builder.br(after, [copy])
        self._function.blocks.append(after)
        builder.block = after
        return after.params[0]

    def _scalar_of(self, operands: list[Value]) -> Value | None:
        scalars = self._emitter.scalars.get(operands[0])
        return scalars.get(tuple(operands[1:])) if scalars else None

    def _materialise(self, instruction: Instruction) -> None:
        builder, emitter, array = self._builder, self._emitter, instruction.result
        kernel: Map = instruction.attrs["kernel"]
        inputs = instruction.operands[: len(kernel.access)]
        shape = instruction.operands[len(inputs) :]
        elements: State | None
        if kernel.literal:
            elements = [emitter.element(instruction, index) for index in every_index(shape)]
        else:
            elements = emitter.unroll(shape, [], lambda i, x: [*x, emitter.element(instruction, i)])
        allocation = builder.emit(ops.alloc_array, *shape, type=array.type.element, **_FRESH)
        allocation.results, array.definition = [array], allocation
        if elements is None:

            def store(index: Index) -> None:
                emitter.write(array, index, emitter.element(instruction, index))

            emitter.each(shape, store, [array, *inputs] if kernel.flat else None)
            emitter.used.add(array)
            return
        scalars = dict(zip(every_index(shape), elements, strict=True))
        stores = [builder.write(array, *i, v) for i, v in scalars.items()]
        self._optional[array] = [allocation, *stores]
        if not self._keep_named and not self._fusion.writes.is_written(array):
            emitter.scalars[array] = scalars

    def _drop_unused(self) -> None:
        """Delete the views and tiny arrays that every reader saw through."""
        used = self._emitter.used
        for array in [array for array in used if array in self._optional]:
            used.update(view.operands[0] for view in views_to_base(array))
            used.add(viewed(array))
        gone = [array for array in (*self._optional, *self._fusion.fused) if array not in used]
        dropped = {instruction for array in gone for instruction in self._optional.get(array, ())}
        self._replacements.update({array: unset(array.type) for array in gone})  # debug uses
        for block in self._function.blocks:
            block.instructions = [i for i in block.instructions if i not in dropped]
