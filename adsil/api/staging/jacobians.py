"""`jacfwd`, `jacrev` and `hessian` in compiled code."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from adsil.api.stagers import Stager, Transformed
from adsil.api.staging.packing import Packed
from adsil.api.staging.regions import enclose, slope_wanted
from adsil.api.staging.results import chosen_arguments, require_complex, split_aux
from adsil.api.staging.transforms import StagedTransform, job_of
from adsil.api.staging.unpacking import blocks, real_parts
from adsil.frontend.arrays.integers import literals
from adsil.frontend.core.context import Context
from adsil.passes.autodiff.jacobians.sweeps import Jacobian
from adsil.runtime import treedefs


def _entries(packed: Packed) -> int:
    """How many floats it holds, or 0 if that is known only at run time."""
    total = 0
    for position in packed.floats:
        leaf = packed.leaves[position]
        if packed.values[position].type.is_array:
            sizes = None if leaf is None else literals(leaf.shape)
            if sizes is None:
                return 0
            total += math.prod(sizes)
        else:
            total += 1
    return total


def _jacobian(
    reverse: bool,
    ctx: Context,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: int | tuple[int, ...],
    has_aux: bool,
    holomorphic: bool = False,
) -> Any:
    chosen = chosen_arguments(function, argnums, args)

    def split(result: Any) -> tuple[Any, Any]:
        value, aux = split_aux(ctx, function, has_aux, result)
        return real_parts(ctx, value) if holomorphic else value, aux

    region = enclose(ctx, function, args, kwargs, chosen, split)
    if holomorphic:
        require_complex(region.inputs)
    job = job_of(ctx)
    wanted = Jacobian(
        ctx.module,
        region.function,
        job.level,
        region.wrt,
        region.outputs,
        None,
        job.checkpoint,
        slope_wanted(ctx),
        _entries(region.output if reverse else region.inputs),
        job.is_shown,
    )
    job.has_gradient |= reverse
    sweep = wanted.by_rows if reverse else wanted.by_columns
    results, matrix = sweep(ctx.builder, region.operands)
    _, aux = region.finish(results)
    if type(argnums) is int:
        (region.inputs.treedef,) = treedefs.children(region.inputs.treedef)
    jacobian = blocks(ctx, matrix, region.output, region.inputs)
    return (jacobian, aux) if has_aux else jacobian


jacfwd = partial(_jacobian, False)
jacrev = partial(_jacobian, True)


def hessian(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], **options: Any
) -> Any:
    first = StagedTransform(Transformed(Stager(__name__, "jacrev"), id, **options), function)
    return jacfwd(ctx, first, args, kwargs, **options)
