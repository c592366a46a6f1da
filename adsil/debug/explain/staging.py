"""Stages the logging gradient of a Python function."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from adsil.api.staging.derivatives import enclose_scalar
from adsil.api.staging.transforms import job_of, require_names
from adsil.frontend.arrays import Array
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import scalar_of
from adsil.ir.module import Value
from adsil.passes.instrument.blame.gradient import add_blame
from adsil.passes.instrument.blame.sites import place_of


def explain(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], **options: Any
) -> tuple[Any, ...]:
    """A description as JSON, which the cache can keep; the log; and each input's gradient."""
    require_names(ctx)
    job_of(ctx).exact = True
    region = enclose_scalar(ctx, function, args, kwargs, **options)
    start = place_of(region.function.start())
    blame, sites = add_blame(ctx.module, region.function, region.wrt)
    results = ctx.builder.call(blame, region.operands)
    region.finish(results)

    def staged(value: Value) -> Any:
        if value.type.is_array:
            return Array(value, tuple(ctx.builder.shape(value)), False)
        return scalar_of(value)

    description = json.dumps([sites, [region.inputs.paths[n] for n in region.wrt], start])
    return description, *map(staged, results[-1 - len(region.wrt) :])
