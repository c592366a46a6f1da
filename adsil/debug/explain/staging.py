"""Stages what `adsil.explain` runs besides the gradient itself."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from adsil.api.staging.regions import Region, enclose, slope_wanted
from adsil.api.staging.results import chosen_arguments, scalar_result, split_aux
from adsil.api.staging.transforms import job_of, require_names
from adsil.api.staging.unpacking import derivative
from adsil.frontend.arrays import Array
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import Choice, python_type, scalar_of
from adsil.ir import ops
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.build.arrays import fold_over
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Value, const
from adsil.ir.types import F64
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.instrument.blame.gradient import add_blame
from adsil.passes.instrument.blame.sites import place_of
from adsil.runtime import trees


def _enclose(
    ctx: Context,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: int | tuple[int, ...],
    has_aux: bool,
) -> tuple[Region, bool]:
    """The call, and whether its result is a scalar."""
    is_scalar = True

    def split(result: Any) -> tuple[Any, Any]:
        nonlocal is_scalar
        value, aux = split_aux(ctx, function, has_aux, result)
        if isinstance(value, Array):
            is_scalar = not value.rank
        elif not isinstance(value, Choice):
            is_scalar = not trees.is_node(python_type(value))
        return scalar_result(ctx, function, value) if is_scalar else value, aux

    chosen = chosen_arguments(function, argnums, args)
    return enclose(ctx, function, args, kwargs, chosen, split), is_scalar


def _with_total(ctx: Context, region: Region) -> Function:
    """The function, with the sum of its outputs as one more result in front."""
    builder = wrapper(ctx.module, region.function, "total", region.function.params)
    results = builder.call(region.function, builder.function.params)
    total: Value = const(0.0)
    for n in region.outputs:
        total = fold_over(builder, total, results[n], partial(builder.op, ops.add))
    return finish(builder, [total, *results])


def _staged(ctx: Context, value: Value) -> Any:
    if value.type.is_array:
        return Array(value, tuple(ctx.builder.shape(value)), False)
    return scalar_of(value)


def survey(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], **options: Any
) -> tuple[Any, ...]:
    """Without running it: whether the function gives a scalar, and the arrays it may write to."""
    region, is_scalar = _enclose(ctx, function, args, kwargs, **options)
    written = [region.operands[n] for n in written_parameters(ctx.module, region.function)]
    given = [param for param in ctx.function.params if param.type.is_array]
    arrays = written if set(written) <= set(given) else given
    return is_scalar, *(_staged(ctx, array) for array in arrays)


def summed(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], **options: Any
) -> Any:
    """As `grad`, of the sum of the outputs. It is finite if every entry of the Jacobian is."""
    job, (region, _) = job_of(ctx), _enclose(ctx, function, args, kwargs, **options)
    job.has_gradient = True
    total = _with_total(ctx, region)
    slope = slope_wanted(ctx)
    gradient = add_gradient(ctx.module, total, job.level, region.wrt, job.checkpoint, slope)
    _, *results = ctx.builder.call(gradient, region.operands)
    _, aux = region.finish(results)
    gradients = derivative(ctx, region.inputs, results[len(results) - len(region.wrt) :])
    gradients = gradients[0] if type(options["argnums"]) is int else gradients
    return (gradients, aux) if options["has_aux"] else gradients


def logged(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], **options: Any
) -> tuple[Any, ...]:
    """A description as JSON, which the cache can keep; the log; and each input's gradient."""
    require_names(ctx)
    job_of(ctx).exact = True
    kwargs = dict(kwargs)
    probe = [ctx.ir(number, F64) for number in kwargs.pop("adsil_probe")]
    region, is_scalar = _enclose(ctx, function, args, kwargs, **options)
    start = place_of(region.function.start())
    total = region.function if is_scalar else _with_total(ctx, region)
    blame, sites = add_blame(ctx.module, total, region.wrt)
    results = ctx.builder.call(blame, [*region.operands, *probe])
    found = (_staged(ctx, value) for value in results[-1 - len(region.wrt) :])
    return json.dumps([sites, start]), *found
