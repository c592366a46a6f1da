"""Reading and writing through index arrays, and the index arrays that a mask stands for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adsil.frontend.arrays import build, scalar_ufuncs
from adsil.frontend.arrays.array import Array, Order
from adsil.frontend.arrays.build import Operand
from adsil.frontend.arrays.conversion import as_array
from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.arrays.fusion.emitter import Emitter, State
from adsil.frontend.arrays.fusion.kernels import Access, Index
from adsil.frontend.arrays.fusion.writes import written_by
from adsil.frontend.arrays.integers import out_of_bounds
from adsil.frontend.arrays.sizes import Shape, sizes_of
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.values import PyValue, Refusal
from adsil.ir import ops
from adsil.ir.build.builder import ZERO
from adsil.ir.module import Instruction, Value, const
from adsil.ir.types import I1, I64

_LOOK_BACK = 300  # instructions, for an earlier use of a mask


class Picks(NamedTuple):
    """Index arrays whose entries all lie on their axes."""

    indices: dict[int, Array]  # by axis
    shape: Shape  # to which they broadcast
    start: int  # where its axes go among the others

    def result_shape(self, array: Array) -> Shape:
        others = [size for axis, size in enumerate(array.shape) if axis not in self.indices]
        return (*others[: self.start], *self.shape, *others[self.start :])

    def spread(self, ctx: Context, shape: Shape) -> list[Array]:
        """The index arrays, stretched to the result's shape."""
        later = [None] * (len(shape) - self.start - len(self.shape))
        padded = (build.rearranged(ctx, a, [*range(a.rank), *later]) for a in self.indices.values())
        return [build.stretched(ctx, array, shape) for array in padded]

    def place(self, e: Emitter, spread: Sequence[Value], index: Index) -> Index:
        """Which element is picked for an index of the result."""
        place = [*index[: self.start], *index[self.start + len(self.shape) :]]
        for axis, array in zip(self.indices, spread, strict=False):
            place.insert(axis, e.read(array, index))
        return place


def checked(
    ctx: Context, array: Array, indices: dict[int, tuple[Array, int | None]], start: int
) -> Picks:
    """Each index array comes with the axis that its IndexError names, or None if it is safe."""
    shapes = [index.shape for index, _ in indices.values()]
    sizes = sizes_of(ctx)
    shape = sizes.broadcast(shapes, IndexError)
    # NumPy does not look at indices that pick nothing.
    idle = sizes.cmp("eq", sizes.product(shape), 0) if len(shapes) > 1 else const(False)
    safe = {
        axis: index if named is None else _wrapped(ctx, index, array.shape[axis], named, idle)
        for axis, (index, named) in indices.items()
    }
    return Picks(safe, shape, start)


def _wrapped(ctx: Context, index: Array, size: Value, axis: int, idle: Value) -> Array:
    """The places that indices mean. One check of the extremes leaves none to do in the loop."""

    def extremes(e: Emitter, arrays: Sequence[Value], shape: Sequence[Value]) -> State:
        def widen(at: Index, state: State) -> State:
            entry = e.read(arrays[0], at)
            return e.min(state[0], entry), e.max(state[1], entry)

        return e.fold(shape, (ZERO, const(-1)), widen)

    def wrap(e: Emitter, x: Sequence[Value]) -> Value:
        return e.add(x[0], e.select(e.cmp("lt", x[0], 0), x[1], 0))

    sizes, uses = sizes_of(ctx), [(index.value, Access.ALIGNED)]
    lowest, highest = build.sweep(ctx, index.shape, uses, extremes, (I64, I64))
    tests = sizes.cmp("lt", highest, size), sizes.cmp("ge", lowest, sizes.sub(0, size))
    for fits, extreme in zip(tests, (highest, lowest), strict=True):
        sizes.check(sizes.either(fits, idle), IndexError, out_of_bounds(axis), extreme, size)
    return build.mapped(ctx, index.shape, [index, size], I64, wrap, cost=0)


def gather(ctx: Context, array: Array, picks: Picks) -> Array:
    shape = picks.result_shape(array)
    uses = [(index.value, Access.ALIGNED) for index in picks.spread(ctx, shape)]

    def element(e: Emitter, inputs: Sequence[Value], index: Index) -> Value:
        return e.read(inputs[0], picks.place(e, inputs[1:], index))

    uses = [(array.value, Access.REPEATED), *uses]
    picked = build.define(ctx, shape, array.element, uses, element, 2)
    # NumPy keeps each picked part together in memory.
    if picks.start:
        return picked.replace(order=Order.UNKNOWN)
    return build.following(ctx, picked, [array, *picks.indices.values()])


def scatter(
    ctx: Context, array: Array, picks: Picks, source: Operand, ufunc: np.ufunc | None = None
) -> None:
    """Write each picked element in turn: the source's, or the ufunc of the old one and that."""
    shape, type = picks.result_shape(array), array.element
    values = build.copied(ctx, source, None if ufunc else type, shape, follows=False)
    rule = ufunc and scalar_ufuncs.body_for(ctx, ufunc, [type, values.element][: ufunc.nin])
    if rule and rule.captures:
        raise Refusal("cannot compile this ufunc's `at`")
    # As in `build.assign`, these copies get memory only if the writes could change them.
    safe = {axis: build.copied(ctx, index) for axis, index in picks.indices.items()}
    spread = picks._replace(indices=safe).spread(ctx, shape)

    def body(e: Emitter, inputs: Sequence[Value], shape: Sequence[Value]) -> None:
        def write(index: Index) -> None:
            place, value = picks.place(e, inputs[2:], index), e.read(inputs[1], index)
            if ufunc is np.add and type.is_float:
                return e.write(inputs[0], place, e.cast(value, type), ops.accumulate)
            if ufunc and rule:
                value = rule.apply(e, [e.load(inputs[0], place), value][: ufunc.nin])
            e.write(inputs[0], place, e.cast(value, type))

        e.each(shape, write)

    reads = [(read.value, Access.ALIGNED) for read in (values, *spread)]
    build.sweep(ctx, shape, [(array.value, Access.SCATTERED), *reads], body)


def places_of(ctx: Context, mask: Array) -> list[Array]:
    """`nonzero`, for a subscript. One mask used twice gives sizes that are plainly equal."""
    for earlier in reversed(ctx.builder.block.instructions[-_LOOK_BACK:]):
        if "places" in earlier.attrs and earlier.operands[0] is mask.value:
            return _columns(ctx, earlier)
        written = [earlier.operands[k] for k in earlier.op.writes]
        if earlier.op is kernels.sweep:
            written = [array for array, _ in written_by(earlier)]
        if earlier.op.opaque or any(array.type.element is I1 for array in written):
            break
    search = _search(ctx, mask)
    search.attrs = {**search.attrs, "places": True}
    return _columns(ctx, search)


def nonzero(ctx: Context, mask: Array) -> list[Array]:
    """For each axis, the places of the true elements."""
    return _columns(ctx, _search(ctx, mask))


def _columns(ctx: Context, search: Instruction) -> list[Array]:
    count = (search.result,)
    views = (ctx.builder.op(ops.view, column, 0, *count, 1) for column, _ in written_by(search))
    return [Array(view, count, dense=True) for view in views]


def _search(ctx: Context, mask: Array) -> Instruction:
    room = sizes_of(ctx).product(mask.shape)
    columns = [build.allocate(ctx, [room], I64) for _ in mask.shape]

    def body(e: Emitter, inputs: Sequence[Value], shape: Sequence[Value]) -> State:
        # Every place is noted, and then kept or not, so that the loop has no branch.
        def note(index: Index, state: State) -> State:
            is_true = e.cast(e.read(inputs[0], index), I1)
            for column, place in zip(inputs[1:], index, strict=True):
                e.write(column, state, place)
            return [e.add(state[0], e.cast(is_true, I64))]

        return e.fold(shape, [ZERO], note)

    uses = [(mask.value, Access.ALIGNED), *((c.value, Access.SCATTERED) for c in columns)]
    build.sweep(ctx, mask.shape, uses, body, [I64])
    return ctx.builder.block.instructions[-1]


@intrinsic(np.nonzero, np.ndarray.nonzero)
def _nonzero(ctx: Context, a: PyValue) -> tuple[Array, ...]:
    array = as_array(ctx, a)
    if not array.rank:
        throw(ctx, ValueError, "Calling nonzero on 0d arrays is not allowed")
    return tuple(nonzero(ctx, array))


@intrinsic(np.flatnonzero)
def _flatnonzero(ctx: Context, a: PyValue) -> Array:
    return nonzero(ctx, as_array(ctx, ctx.call(np.ravel, [a])))[0]
