"""Kernels' bodies, and the emitter of their loops, which computes a fused element at its use."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from adsil.frontend.arrays.fusion.kernels import Access, Index
from adsil.frontend.arrays.fusion.live_intervals import viewed
from adsil.frontend.arrays.integers import Integers, literals
from adsil.frontend.core import dtypes
from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO, Builder, Operand
from adsil.ir.module import Instruction, Value, const
from adsil.ir.types import Type

MAX_UNROLLED = 16  # iterations of a loop nest that is written out in full
MAX_WRITTEN = 250  # and the instructions that this may take

State = Sequence[Value]


class Emitter(Integers):
    """An index with one entry, into an array of higher rank, counts its elements in C order."""

    def __init__(self, builder: Builder, fused: dict[Value, Instruction]) -> None:
        super().__init__(builder)
        self._fused = fused
        self._flattened: dict[Value, Value] = {}
        # What is already computed on every path to here; the keys of each open loop come last.
        self._known: dict[tuple[Any, ...], Any] = {}
        self.scalars: dict[Value, dict[tuple[Value, ...], Value]] = {}  # of tiny constant arrays
        self.used: set[Value] = set()  # the arrays that the new instructions mention

    def begin(self, instruction: Instruction) -> None:
        self.builder.loc = instruction.loc
        self._known = {}

    def op(self, op: ops.Op, *operands: Operand, **attrs: Any) -> Value:
        return self.builder.op(op, *operands, **attrs)

    def cast(self, value: Value, type: Type) -> Value:
        return dtypes.cast(self.builder, value, type)

    def whole(self, value: Value) -> Value:
        """An operand that is used other than through `read` and `write`."""
        if value.type.is_array:
            self.used.add(value)
        return value

    def read(self, array: Value, index: Index) -> Value:
        """An element of an array. A scalar is its own element everywhere."""
        if not array.type.is_array:
            return array
        array, index = self._locate(array, index)
        key = (array, *index)
        value: Value | None = self._known.get(key)
        if value is None and array in self.scalars:
            value = self.scalars[array].get(tuple(index))
        if value is None and array in self._fused:
            value = self.element(self._fused[array], index)
        if value is None:
            value = self.builder.read(self.whole(array), *index)
        self._known[key] = value
        return value

    def load(self, array: Value, index: Index) -> Value:
        """An element of the array that this kernel writes."""
        array, index = self._locate(array, index)
        return self.builder.read(self.whole(array), *index)

    def write(
        self, array: Value, index: Index, value: Value, op: ops.Op = ops.set_, free: bool = False
    ) -> None:
        """An `accumulate` is rounded as written, unless it is a term of a `free` sum."""
        array, index = self._locate(array, index)
        flags = {"ordered": True} if op is ops.accumulate and not free else {}
        self.builder.emit(op, self.whole(array), *index, value, unchecked=True, **flags)

    def element(self, instruction: Instruction, index: Index) -> Value:
        kernel: Map = instruction.attrs["kernel"]
        outer, self.builder.loc = self.builder.loc, instruction.loc
        value = kernel.element(self, instruction.operands, index)
        self.builder.loc = outer
        return value

    def unroll(
        self, shape: Sequence[Value], state: State, body: Callable[[Index, State], State]
    ) -> State | None:
        """`fold` with no loop, if that is short and straight. Otherwise None, and no code."""
        counts = literals(shape)
        if counts is None or math.prod(counts) > MAX_UNROLLED:
            return None
        builder, indices = self.builder, every_index(shape)
        block, blocks, known = builder.block, len(builder.function.blocks), len(self._known)
        start = len(block.instructions)
        for index in indices:
            state = body(index, state)
            is_long = builder.block is not block or len(block.instructions) > start + MAX_WRITTEN
            if is_long and len(indices) > 1:
                del block.instructions[start:], builder.function.blocks[blocks:]
                builder.block = block
                self._forget_since(known)
                return None
        return state

    def fold(
        self,
        shape: Sequence[Value],
        initial: State,
        body: Callable[[Index, State], State],
        dense: Iterable[Value] | None = None,
    ) -> State:
        """Loop over `shape` in C order, passing on a state.

        `dense` lists all that the body reads and writes, if those arrays are dense and it passes
        its index to them unseen. One loop may then do for every axis.
        """
        if (final := self.unroll(shape, initial, body)) is not None:
            return final
        if len(shape) > 1 and dense is not None and (leaves := self._leaves(dense)) is not None:
            shape = [self.product(shape)]
            self._flattened = {a: self.op(ops.reshape, self.whole(a), *shape) for a in leaves}

        def iteration(i: Value, state: State) -> State:
            return self.fold(shape[1:], state, lambda rest, inner: body([i, *rest], inner))

        if shape[0] is ONE:
            return iteration(ZERO, initial)
        known = len(self._known)
        final = self.builder.fold(shape[0], initial, iteration)
        self._forget_since(known)
        return final

    def each(
        self,
        shape: Sequence[Value],
        body: Callable[[Index], object],
        dense: Iterable[Value] | None = None,
    ) -> None:
        def iteration(index: Index, state: State) -> State:
            body(index)
            return state

        self.fold(shape, (), iteration, dense)

    def _forget_since(self, count: int) -> None:
        while len(self._known) > count:
            self._known.popitem()

    def _leaves(self, arrays: Iterable[Value]) -> dict[Value, None] | None:
        """The memory under dense arrays, or None if one of them needs its full index."""
        pending = list(dict.fromkeys(arrays))
        seen = set(pending)
        leaves: dict[Value, None] = {}
        for array in pending:
            if not array.type.is_array:
                continue
            instruction = self._fused.get(viewed(array))
            if instruction is None:
                leaves[array] = None
            elif instruction.result is array and instruction.attrs["kernel"].flat:
                pending += [value for value in instruction.operands if value not in seen]
                seen.update(instruction.operands)
            else:
                return None
        return leaves

    def _locate(self, array: Value, index: Index) -> tuple[Value, Index]:
        """The same element, in what the array is a view of."""
        if len(index) != array.type.rank:
            return (array if array in self._fused else self._flattened[array]), index
        while array.definition is not None and array.definition.op is ops.view:
            view = ops.view_parts(array.definition.operands)
            array, index = view.base, self.affine(view.origin, view.steps, index)
        return array, index

    def add(self, a: Operand, b: Operand) -> Value:
        return self._shared(ops.add, a, b)

    def mul(self, a: Operand, b: Operand) -> Value:
        return self._shared(ops.mul, a, b)

    def _shared(self, op: ops.Op, a: Operand, b: Operand) -> Value:
        """Equal indices are one value, so that reads through equal views are too."""
        if op is ops.add and b is ZERO and isinstance(a, Value):
            return a
        value: Value | None = self._known.get((op, a, b))
        if value is None:
            value = self._known[op, a, b] = self.builder.index_op(op, a, b)
        return value


def every_index(shape: Sequence[Value]) -> list[tuple[Value, ...]]:
    sizes = literals(shape)
    assert sizes is not None
    return list(itertools.product(*([const(i) for i in range(size)] for size in sizes)))


Element = Callable[[Emitter, Sequence[Value], Index], Value]


class Map(NamedTuple):
    """A new array given by an index function. Its operands are its inputs, then its shape."""

    element: Element
    access: Sequence[Access]  # one for each input
    cost: int  # rough cycles an element, without the reads
    flat: bool = False  # its arrays are dense and aligned, and it does not look at the index
    may_fail: bool = False
    literal: bool = False  # `element` takes only constant indices


class Sweep(NamedTuple):
    """Loops that reduce arrays to scalars, or that write to one."""

    body: Callable[[Emitter, Sequence[Value]], Sequence[Value]]
    access: Sequence[Access]


def of_elements(counts: Sequence[int]) -> Map:
    """The array of a constant shape whose inputs are its elements, in C order."""

    def element(e: Emitter, inputs: Sequence[Value], index: Index) -> Value:
        place = 0
        for count, position in zip(counts, literals(index) or (), strict=True):
            place = place * count + position
        return inputs[place]

    return Map(element, [Access.WHOLE] * math.prod(counts), 0, literal=True)
