"""`grad`, `jvp` and `stop_gradient` in compiled code."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from adsil.api.stagers import Stager, Transformed
from adsil.api.staging.packing import floats_like, pack
from adsil.api.staging.regions import Region, enclose, may_be_differentiated, name_of, slope_wanted
from adsil.api.staging.results import (
    chosen_arguments,
    require_complex,
    scalar_result,
    split_aux,
    split_shown,
)
from adsil.api.staging.transforms import StagedTransform, job_of
from adsil.api.staging.unpacking import as_cotangent, derivative, real_parts, unpack, with_floats
from adsil.frontend.arrays.array import Array, Order
from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import Refusal, python_type
from adsil.frontend.python.objects import iteration
from adsil.ir import ops
from adsil.passes.autodiff.slopes.watch import Slope
from adsil.passes.autodiff.transforms import add_gradient, add_jvp


def enclose_scalar(
    ctx: Context,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: int | tuple[int, ...],
    has_aux: bool,
) -> Region:
    """The call of a function whose gradient is wanted."""

    def split(result: Any) -> tuple[Any, Any]:
        value, aux = split_aux(ctx, function, has_aux, result)
        return scalar_result(ctx, function, value), aux

    return enclose(ctx, function, args, kwargs, chosen_arguments(function, argnums, args), split)


def with_real_parts(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], has_aux: bool
) -> tuple[Any, Any]:
    """The real parts of a function's result; then the result itself, with any aux value."""
    value, aux = split_aux(ctx, function, has_aux, ctx.call(function, args, kwargs))
    return real_parts(ctx, value), (value, aux)


def value_and_grad(
    ctx: Context,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: int | tuple[int, ...],
    has_aux: bool,
    holomorphic: bool = False,
    slope: Slope = Slope.PATH,
) -> tuple[Any, Any]:
    if holomorphic:  # its derivative is the gradient of its real part
        real = StagedTransform(
            Transformed(Stager(__name__, "with_real_parts"), id, has_aux=has_aux), function
        )
        (_, (value, aux)), gradients = value_and_grad(ctx, real, args, kwargs, argnums, True)
        require_complex(pack(ctx, gradients, local=True))
        return (value, aux) if has_aux else value, gradients
    job, region = job_of(ctx), enclose_scalar(ctx, function, args, kwargs, argnums, has_aux)
    job.has_gradient = True
    slope |= slope_wanted(ctx)
    gradient = add_gradient(
        ctx.module, region.function, job.level, region.wrt, job.checkpoint, slope
    )
    results = ctx.builder.call(gradient, region.operands)
    value, aux = region.finish(results)
    gradients = derivative(ctx, region.inputs, results[len(results) - len(region.wrt) :])
    gradients = as_cotangent(ctx, region.inputs, gradients)
    return (value, aux) if has_aux else value, gradients[0] if type(argnums) is int else gradients


def grad(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], **options: Any
) -> Any:
    value, gradients = value_and_grad(ctx, function, args, kwargs, **options, slope=Slope.ALONE)
    return (gradients, value[1]) if options["has_aux"] else gradients


def jvp_transform(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], has_aux: bool
) -> tuple[Any, ...]:
    primals, tangents = (
        iteration.elements(ctx, group) if issubclass(python_type(group), tuple | list) else None
        for group in args
    )
    if primals is None or tangents is None:
        help = f"write jvp({name_of(function)}, (x,), (dx,)) for one argument"
        raise Refusal("jvp takes the primals and the tangents as tuples", help)
    if len(primals) != len(tangents):
        raise Refusal(f"jvp was given {len(primals)} primals, but {len(tangents)} tangents")
    split = partial(split_shown, ctx, function, has_aux)
    chosen = [n for n, tangent in enumerate(tangents) if tangent is not None]
    region = enclose(ctx, function, primals, {}, chosen, split, separate=True)
    inputs = derivative(ctx, region.inputs, region.inputs.float_values)
    directions = [
        direction
        for n, like in zip(chosen, inputs, strict=True)
        for direction in floats_like(ctx, like, tangents[n], f"tangents[{n}]")
    ]
    level = job_of(ctx).level
    pushed = add_jvp(
        ctx.module, region.function, level, region.wrt, region.outputs, slope_wanted(ctx)
    )
    results = ctx.builder.call(pushed, [*region.operands, *directions])
    value, aux = region.finish(results)
    tangent = derivative(ctx, region.output, results[len(region.function.result_types) :])
    return (value, tangent, aux) if has_aux else (value, tangent)


def jvp(ctx: Context, f: Any, primals: Any, tangents: Any, has_aux: Any = False) -> Any:
    return jvp_transform(ctx, f, (primals, tangents), {}, bool(ctx.constant(has_aux, "has_aux")))


def stop_gradient(ctx: Context, x: Any) -> Any:
    if not may_be_differentiated(ctx):
        return x
    packed = pack(ctx, x, local=True)
    detached = [
        ctx.builder.op(kernels.detached if value.type.is_array else ops.detach, value)
        for value in packed.float_values
    ]
    for n in packed.floats:
        if isinstance(leaf := packed.leaves[n], Array) and leaf.order is not Order.C:
            packed.leaves[n] = leaf.replace(order=Order.UNKNOWN)
    return unpack(ctx, packed, with_floats(packed, detached))
