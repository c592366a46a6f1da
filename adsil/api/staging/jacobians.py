"""Jacobians in compiled code: one function does a direction, and is mapped over all of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from adsil.api import jacobians as api
from adsil.api.derivatives import Argnums
from adsil.api.staging.regions import Region, enclose
from adsil.api.staging.results import chosen_arguments, split_aux
from adsil.api.staging.transforms import StagedTransform, makes_transforms, settings
from adsil.api.staging.unpacking import blocks
from adsil.api.transform import Transform
from adsil.frontend.core.context import Context
from adsil.ir import ops
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.build import vectors
from adsil.ir.build.arrays import transposed
from adsil.ir.build.builder import ONE, ZERO, Builder, Operand
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.errors import CompileError
from adsil.ir.module import Const, Function, Module, Value, unset
from adsil.ir.types import F64, I64
from adsil.passes.autodiff.transforms import add_gradient, add_jvp, add_vjp
from adsil.passes.batch.axis import Axis
from adsil.passes.batch.mapping import add_mapping

# How many rows reverse mode works on at once. Lanes are set up before the function has run, when
# the number of rows may be unknown, so the pullback repeats until it has done them all.
ROWS_AT_ONCE = 16
# Over a gradient, each lane has a tape of its own. This many still fit the processor's cache.
COLUMNS_AT_ONCE = 24

Mode = Callable[[Context, Region], tuple[list[Value], Value]]  # gives the results and the matrix

makes_transforms(api.jacfwd, api.jacrev, api.hessian)


def _jacobian(
    mode: Mode,
    ctx: Context,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: Argnums,
    has_aux: bool,
) -> Any:
    chosen = chosen_arguments(function, argnums, args)
    split = partial(split_aux, ctx, function, has_aux)
    region = enclose(ctx, function, args, kwargs, chosen, split)
    results, matrix = mode(ctx, region)
    _, aux = region.finish(results)
    if type(argnums) is int:
        (region.inputs.skeleton,) = region.inputs.skeleton[-1]
    jacobian = blocks(ctx, matrix, region.output, region.inputs)
    return (jacobian, aux) if has_aux else jacobian


def _by_columns(ctx: Context, region: Region) -> tuple[list[Value], Value]:
    in_turns = _gains_from_turns(ctx.module, region.function)
    pushed = add_jvp(ctx.module, region.function, settings(ctx).level, region.wrt, region.outputs)
    builder = _lane_function(ctx, region, "column")
    *args, lane = builder.function.params
    values = builder.call(pushed, args + _unit(builder, [args[n] for n in region.wrt], lane))
    count = len(region.function.result_types)
    mapped = _mapped(ctx, finish(builder, [*values[:count], vectors.join(builder, values[count:])]))
    lanes = vectors.offsets(ctx.builder, [region.operands[n] for n in region.wrt])[-1]
    if in_turns:
        *results, columns = _call_in_turns(ctx, mapped, region, lanes)
    else:
        *results, columns = _call_lanes(ctx.builder, mapped, region, ZERO, lanes)
    return results, transposed(ctx.builder, columns)


def _by_rows(ctx: Context, region: Region) -> tuple[list[Value], Value]:
    if [output.type for output in region.output.float_values] == [F64]:
        return _one_row(ctx, region)
    level = settings(ctx).level
    forward, apply = add_vjp(ctx.module, region.function, level, region.wrt, region.outputs)
    builder = _lane_function(ctx, region, "rows")
    *args, lane = builder.function.params
    *results, tape = builder.call(forward, args)
    outputs = results[: len(region.outputs)]
    height = vectors.offsets(builder, outputs)[-1]
    width = vectors.offsets(builder, [args[n] for n in region.wrt])[-1]
    lanes = min(height.value, ROWS_AT_ONCE) or 1 if isinstance(height, Const) else ROWS_AT_ONCE
    turns = _turns(builder, height, lanes)
    rows = vectors.allocate(builder, turns, width)

    def do_row(index: list[Value]) -> None:
        row = builder.index_op(ops.add, builder.index_op(ops.mul, lane, turns), *index)
        gradients = builder.call(apply, [tape, *_unit(builder, outputs, row)])
        target = vectors.cut(builder, rows, (index[0], ()), (ZERO, [width]))
        vectors.write(builder, target, gradients, vectors.offsets(builder, gradients))

    builder.for_each([turns], do_row)
    mapped = _mapped(ctx, finish(builder, [*results, rows]))
    *results, stacked = _call_lanes(ctx.builder, mapped, region, ZERO, lanes)
    *counts, width = ctx.builder.shape(stacked)
    return results, ctx.builder.op(
        ops.reshape, stacked, vectors.product(ctx.builder, counts), width
    )


def _one_row(ctx: Context, region: Region) -> tuple[list[Value], Value]:
    job, builder = settings(ctx), ctx.builder
    job.has_gradient = True
    gradient = add_gradient(ctx.module, region.function, job.level, region.wrt, job.checkpoint)
    values, count = builder.call(gradient, region.operands), len(region.function.result_types)
    row = vectors.join(builder, values[count:])
    return values[:count], builder.op(ops.reshape, row, ONE, *builder.shape(row))


def _lane_function(ctx: Context, region: Region, role: str) -> Builder:
    """A new function of the region's arguments and a lane's number."""
    function = region.function
    builder = wrapper(ctx.module, function, role, [*function.params, Value(I64, "lane")])
    if "distinct" in function.attrs:
        builder.function.attrs["distinct"] = True
    return builder


def _mapped(ctx: Context, lane: Function) -> Function:
    """Only the last parameter and the last result differ between lanes."""
    mapped, same = [len(lane.params) - 1], range(len(lane.result_types) - 1)
    return add_mapping(ctx.module, lane, settings(ctx).level, mapped, Axis(once=True), same)


def _call_lanes(
    builder: Builder, mapped: Function, region: Region, first: Value, count: Operand
) -> list[Value]:
    numbers = vectors.allocate(builder, count, element=I64)

    def number(index: list[Value]) -> None:
        lane = builder.index_op(ops.add, first, *index)
        builder.write(numbers, *index, lane)

    builder.for_each([count], number)
    return builder.call(mapped, [*region.operands, numbers])


def _gains_from_turns(module: Module, function: Function) -> bool:
    """Whether it keeps a pullback's tape, and could run again without anyone noticing."""
    code = [i for f in module.reachable([function.name]) for i in f.instructions()]
    is_seen = any(i.op is ops.callback or i.op in ops.ORDERED for i in code)
    has_tape = any("record" in i.attrs for i in code)
    return has_tape and not is_seen and not written_parameters(module, function)


def _call_in_turns(ctx: Context, mapped: Function, region: Region, lanes: Value) -> list[Value]:
    """As one call for all the lanes."""
    builder, entries = ctx.builder, vectors.Growing(ctx.module, ctx.builder, F64)

    def turn(number: Value, _: list[Value]) -> list[Value]:
        first = builder.index_op(ops.mul, number, COLUMNS_AT_ONCE)
        count = builder.op(ops.min_, builder.index_op(ops.sub, lanes, first), COLUMNS_AT_ONCE)
        *results, columns = _call_lanes(builder, mapped, region, first, count)
        shape = builder.shape(columns)
        builder.for_each(shape, lambda i: entries.append(builder, builder.read(columns, *i)))
        return [*results, shape[1]]

    turns = builder.op(ops.max_, _turns(builder, lanes, COLUMNS_AT_ONCE), 1)
    *results, height = builder.fold(turns, [*map(unset, mapped.result_types[:-1]), 0], turn)
    return [*results, builder.op(ops.reshape, entries.finish(builder), lanes, height)]


def _turns(builder: Builder, count: Value, at_once: int) -> Value:
    return builder.op(ops.floor_div, builder.index_op(ops.add, count, at_once - 1), at_once)


def _unit(builder: Builder, likes: Sequence[Value], position: Value) -> list[Value]:
    """Scalars and arrays like these, which are 1 at a position among all their entries, else 0."""

    def entry(start: Value, index: Operand) -> Value:
        is_there = builder.cmp("eq", builder.index_op(ops.add, start, index), position)
        return builder.op(ops.select, is_there, 1.0, 0.0)

    def array(like: Value, start: Value) -> Value:
        shape = builder.shape(like)
        size = vectors.product(builder, shape)
        flat = vectors.allocate(builder, size)
        builder.for_each([size], lambda i: builder.write(flat, *i, entry(start, *i)))
        return flat if len(shape) == 1 else builder.op(ops.reshape, flat, *shape)

    pairs = zip(likes, vectors.offsets(builder, likes), strict=False)
    return [array(like, start) if like.type.is_array else entry(start, 0) for like, start in pairs]


jacfwd = partial(_jacobian, _by_columns)
jacrev = partial(_jacobian, _by_rows)


def hessian(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], **options: Any
) -> Any:
    first = StagedTransform(Transform(f"{__name__}.jacrev", id, **options), function)
    try:
        return jacfwd(ctx, first, args, kwargs, **options)
    except CompileError:  # a custom_vjp has no forward mode, but its rule can be reversed again
        return jacrev(ctx, first, args, kwargs, **options)
