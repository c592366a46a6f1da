"""The few ways in which arrays are made: allocations, views, index functions and assignments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn

from adsil.frontend.arrays.array import Array, Order
from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.arrays.fusion.emitter import Element, Emitter, Map, Sweep
from adsil.frontend.arrays.fusion.kernels import Access, Index
from adsil.frontend.arrays.sizes import Shape, sizes_of
from adsil.frontend.core import dtypes, exceptions
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import check
from adsil.frontend.core.flow import branch
from adsil.frontend.core.values import PyValue, Refusal, scalar_of
from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import Value
from adsil.ir.types import F32, F64, Type, array_type

MAX_RANK = 16

Steps = Sequence[Sequence[Value]]
Use = tuple[Value, Access]
Operand = Array | Value  # of an elementwise operation: an array of rank 1 or more, or a scalar


def throw(ctx: Context, error: type[Exception], text: str) -> NoReturn:
    exceptions.throw(ctx, error, text.replace("{", "{{").replace("}", "}}"))


def element_of(operand: Operand) -> Type:
    return operand.element if isinstance(operand, Array) else operand.type


def shape_of(operand: Operand) -> Shape:
    return operand.shape if isinstance(operand, Array) else ()


def _simplest(ctx: Context, shape: Sequence[Value]) -> Shape:
    if len(shape) > MAX_RANK:
        raise Refusal(f"an array may have at most {MAX_RANK} dimensions")
    return tuple(map(sizes_of(ctx).simplest, shape))


def allocate(ctx: Context, shape: Sequence[Value], element: Type, zeroed: bool = False) -> Array:
    """A new array, of sizes that are not negative."""
    shape = _simplest(ctx, shape)
    flags = {"unchecked": True} if zeroed else {"unchecked": True, "uninit": True}
    return Array(ctx.builder.op(ops.alloc_array, *shape, type=element, **flags), shape, True)


def define(
    ctx: Context,
    shape: Sequence[Value],
    type: Type,
    uses: Sequence[Use],
    element: Element,
    cost: int,
    **flags: bool,
) -> Array:
    """A new array whose element is `element(emitter, inputs, index)`."""
    kernel = Map(element, [access for _, access in uses], cost, **flags)
    return of_kernel(ctx, kernel, [value for value, _ in uses], shape, type)


def of_kernel(
    ctx: Context, kernel: Map, inputs: Sequence[Value], shape: Sequence[Value], type: Type
) -> Array:
    shape = _simplest(ctx, shape)
    types = (array_type(type, len(shape)),)
    value = ctx.builder.op(kernels.map_, *inputs, *shape, kernel=kernel, types=types)
    return Array(value, shape, True)


def sweep(
    ctx: Context,
    shape: Sequence[Value],
    uses: Sequence[Use],
    body: Callable[[Emitter, Sequence[Value], Sequence[Value]], Sequence[Value] | None],
    types: Sequence[Type] = (),
) -> list[Value]:
    """Run `body(emitter, inputs, shape)`, which gives a scalar of each of `types`."""
    count = len(uses)
    access = [*(how for _, how in uses), *[Access.WHOLE] * len(shape)]
    kernel = Sweep(lambda e, values: body(e, values[:count], values[count:]) or (), access)
    operands = [*(value for value, _ in uses), *_simplest(ctx, shape)]
    return ctx.builder.emit(kernels.sweep, *operands, kernel=kernel, types=tuple(types)).results


def unit(axis: int | None, rank: int, step: Value = ONE) -> list[Value]:
    """A step along one axis of an array, or along none."""
    return [step if k == axis else ZERO for k in range(rank)]


def view(
    ctx: Context,
    array: Array,
    origin: Sequence[Value],
    shape: Sequence[Value],
    steps: Steps,
    dense: bool = False,
) -> Array:
    """Element `j` is `array[origin + sum(j[k] * steps[k])]`. A view of a view is made direct."""
    sizes, base, shape = sizes_of(ctx), array.value, _simplest(ctx, shape)
    in_place = len(steps) == array.rank and all(start is ZERO for start in origin)
    in_place = in_place and all(list(step) == unit(k, array.rank) for k, step in enumerate(steps))
    if in_place and sizes.same_shape(shape, array.shape):
        return array.replace(shape=shape)
    order = _order_of_view(array.order, shape, steps)
    if base.definition is not None and base.definition.op is ops.view:
        base, start, _, strides = ops.view_parts(base.definition.operands)
        origin = sizes.affine(start, strides, origin)
        steps = [sizes.affine([ZERO] * len(start), strides, step) for step in steps]
    value = ctx.builder.op(ops.view, base, *origin, *shape, *(s for step in steps for s in step))
    return array.over(value, shape, dense, order)


def _order_of_view(order: Order, shape: Shape, steps: Steps) -> Order:
    moves = [[k for k, stride in enumerate(step) if stride is not ZERO] for step in steps]
    axes = [k for move in moves for k in move]
    if order not in (Order.C, Order.F):
        return order
    if len(axes) < 2 or (order is Order.C and axes == sorted(axes)):
        return Order.C
    if any(len(move) != 1 and size is not ONE for move, size in zip(moves, shape, strict=True)):
        return Order.SAME
    if axes == sorted(axes, reverse=True):
        return Order.F if order is Order.C else Order.C
    return order if axes == sorted(axes) else Order.SAME


def transposed(ctx: Context, array: Array) -> Array:
    return rearranged(ctx, array, range(array.rank)[::-1])


def in_fortran_order(ctx: Context, shape: Shape, operands: Sequence[Operand]) -> bool:
    """Whether NumPy surely lays out so what it makes of these operands."""
    arrays = [o for o in operands if isinstance(o, Array)]
    if not any(a.order is Order.F and sizes_of(ctx).same_shape(a.shape, shape) for a in arrays):
        return False
    return all(a.order is Order.F or sum(size is not ONE for size in a.shape) < 2 for a in arrays)


def rearranged(ctx: Context, array: Array, axes: Sequence[int | None]) -> Array:
    """The view with these axes of the array. None is a new axis; one left out must have size 1."""
    shape = [ONE if axis is None else array.shape[axis] for axis in axes]
    kept = [axis for axis in axes if axis is not None]
    steps = [unit(axis, array.rank) for axis in axes]
    return view(ctx, array, [ZERO] * array.rank, shape, steps, array.dense and kept == sorted(kept))


def stretched(ctx: Context, array: Array, shape: Shape) -> Array:
    """The array as it broadcasts to a shape that it is known to fit."""
    sizes, rank = sizes_of(ctx), array.rank
    if sizes.same_shape(array.shape, shape):
        return array
    steps = [
        unit(axis, rank, sizes.step(array.shape[axis], size) if axis >= 0 else ZERO)
        for axis, size in enumerate(shape, start=rank - len(shape))
    ]
    return view(ctx, array, [ZERO] * rank, shape, steps)


def mapped(
    ctx: Context,
    shape: Shape,
    operands: Sequence[Operand],
    type: Type,
    function: Callable[[Emitter, Sequence[Value]], Value],
    cost: int = 1,
    captures: Sequence[Value] = (),
    may_fail: bool = False,
    follows: bool = True,
) -> Array:
    """`function(emitter, elements + captures)` over operands that are known to fit `shape`.

    Unless it `follows` their layout, it is in C order.
    """
    if follows and in_fortran_order(ctx, shape, operands):
        turned = [
            transposed(ctx, stretched(ctx, o, shape)) if isinstance(o, Array) else o
            for o in operands
        ]
        made = mapped(ctx, shape[::-1], turned, type, function, cost, captures, may_fail, False)
        return transposed(ctx, made)
    uses, flat, types = [], True, list(map(element_of, operands))
    for operand in operands:
        if isinstance(operand, Array):
            operand = stretched(ctx, operand, shape)
            flat = flat and operand.dense
        elif operand.type is F32:  # its derivative is a long sum, which needs the digits
            operand = ctx.builder.convert(operand, F64)
        uses.append((operand.value if isinstance(operand, Array) else operand, Access.ALIGNED))
    count = len(uses)
    uses += [(value, Access.WHOLE) for value in captures]
    flat = flat and not any(value.type.is_array for value in captures)

    def element(e: Emitter, inputs: Sequence[Value], index: Index) -> Value:
        elements = [e.cast(e.read(v, index), t) for v, t in zip(inputs, types, strict=False)]
        return function(e, [*elements, *map(e.whole, inputs[count : len(uses)])])

    array = define(ctx, shape, type, uses, element, cost, flat=flat, may_fail=may_fail)
    return following(ctx, array, operands) if follows else array


def following(ctx: Context, array: Array, operands: Sequence[Operand]) -> Array:
    """A new array that NumPy lays out in the order on which its operands agree, or else in C's."""
    arrays, same = [o for o in operands if isinstance(o, Array)], sizes_of(ctx).same_shape
    if all(o.order is Order.C for o in arrays):
        return array
    is_led = any(o.order is Order.C and o.dense and same(o.shape, array.shape) for o in arrays)
    return array if is_led else array.replace(order=Order.UNKNOWN)


def copied(
    ctx: Context,
    source: Operand,
    type: Type | None = None,
    shape: Shape | None = None,
    follows: bool = True,
) -> Array:
    """A new array with the source's elements, converted and stretched."""
    element = type or element_of(source)
    if isinstance(source, Value):
        source = dtypes.cast(ctx.builder, source, element)
    shape = shape_of(source) if shape is None else shape
    return mapped(
        ctx, shape, [source], element, lambda e, x: e.cast(x[0], element), 0, follows=follows
    )


def laid_out(ctx: Context, array: Array, letter: str) -> Array:
    """A copy in the order that one of NumPy's letters asks for."""
    if letter == "F" or (letter == "A" and array.order is Order.F):
        copy = transposed(ctx, copied(ctx, transposed(ctx, array), follows=False))
    else:
        copy = copied(ctx, array, follows=letter == "K")
    is_sure = letter != "A" or array.order is Order.C
    return copy if is_sure else copy.replace(order=Order.UNKNOWN)


def converted(ctx: Context, array: Array, type: Type) -> Array:
    return array if array.element is type else copied(ctx, array, type)


def require_writable(ctx: Context, array: Array, what: str = "assignment destination") -> None:
    if array.miscast is not False:
        is_void = array.element is not F64 and ctx.binary("eq", array.getattr(ctx, "size"), 0)
        branch(ctx, is_void, lambda: None, lambda: array.require_dtype(ctx))
    if array.writable is not True:
        check(ctx, array.writable, ValueError, f"{what} is read-only")


def assign(ctx: Context, target: Array, source: Operand, op: ops.Op = ops.set_) -> None:
    """Write a source that is known to fit, as if all of it were read first."""
    # The copy gets memory of its own just when it may overlap the target.
    values = copied(ctx, source, target.element, target.shape, follows=False)
    dense = target.dense

    def body(e: Emitter, arrays: Sequence[Value], shape: Sequence[Value]) -> None:
        def write(index: Index) -> None:
            e.write(arrays[0], index, e.read(arrays[1], index), op)

        e.each(shape, write, arrays if dense else None)

    sweep(ctx, target.shape, [(target.value, Access.WRITTEN), (values.value, Access.ALIGNED)], body)


def located(ctx: Context, array: Array, index: Index) -> tuple[Value, Index]:
    """The memory and the place in it of one of an array's elements."""
    source = array.value.definition
    if source is None or source.op is not ops.view:
        return array.value, index
    parts = ops.view_parts(source.operands)
    return parts.base, sizes_of(ctx).affine(parts.origin, parts.steps, index)


def load(ctx: Context, array: Array, index: Index = ()) -> Value:
    memory, place = located(ctx, array, index)
    return ctx.builder.read(memory, *place)


def store(ctx: Context, array: Array, index: Index, value: Value) -> None:
    memory, place = located(ctx, array, index)
    value = dtypes.cast(ctx.builder, value, array.element)
    ctx.builder.write(memory, *place, value)


def result(ctx: Context, value: Operand) -> PyValue:
    """What NumPy returns from a computation: a scalar in place of an array of rank 0."""
    if isinstance(value, Array) and not value.rank:
        value = load(ctx, value)
    return value if isinstance(value, Array) else scalar_of(value, numpy=True)
