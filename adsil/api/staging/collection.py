"""`collect` in compiled code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from adsil.api.stagers import Stager, Transformed
from adsil.api.staging.packing import parts
from adsil.api.staging.regions import enclose, name_of
from adsil.api.staging.transforms import StagedTransform, innermost, job_of, require_names
from adsil.api.staging.unpacking import derivative
from adsil.frontend.arrays import Array
from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import branch
from adsil.frontend.core.values import UNBOUND, Refusal, python_type
from adsil.frontend.python.debug_names import naming
from adsil.frontend.python.objects import construction, containers
from adsil.passes.autodiff.slopes.watch import Slope
from adsil.passes.instrument.collect.collection import add_collection
from adsil.passes.instrument.collect.log import Column
from adsil.runtime import trees
from adsil.runtime.collected import describe, gather, gather_slopes


def with_names(ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    with naming(ctx, innermost(function)):
        return ctx.call(function, args, kwargs)


def _record(
    ctx: Context,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    patterns: Sequence[str],
    history: bool,
    derivatives: bool,
) -> tuple[Any, list[Column], list[Any]]:
    """The result, the columns, and the log. Slopes are followed by the result's floats."""
    require_names(ctx)
    named = StagedTransform(Transformed(Stager(__name__, "with_names"), id), function)
    region = enclose(
        ctx, named, args, kwargs, (), lambda result: (result, None), by_all=derivatives
    )
    if derivatives and not region.outputs:
        raise Refusal(f"{name_of(function)} returns no float, so nothing has a derivative")
    outputs = region.outputs if derivatives else None
    recording, columns = add_collection(
        ctx.module, region.function, patterns, history, outputs, Slope.SHOWN, job_of(ctx).is_shown
    )
    results = ctx.builder.call(recording, region.operands)
    result, _ = region.finish(results)
    found = [
        Array(array, tuple(ctx.builder.shape(array)), True)
        for array in results[len(region.function.result_types) :]
    ]
    if derivatives:
        found.append(derivative(ctx, region.output, region.output.float_values))
    return result, columns, found


def log(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], **options: Any
) -> Any:
    result, columns, found = _record(ctx, function, args, kwargs, **options)
    return result, describe(columns), *found


def collect(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], **options: Any
) -> Any:
    result, columns, (entries, floats, integers, *rest) = _record(
        ctx, function, args, kwargs, **options
    )
    history = options["history"]
    if len(dict(columns)) < len(columns):
        name = columns[-1].name
        help = "leave it out of the patterns, or call collect from plain Python"
        raise Refusal(f"compiled code cannot collect '{name}', whose type varies", help)
    values, derivatives = {}, {}
    for column, (name, type) in enumerate(columns):
        rows, element = ctx.call(_rows, [entries, column, history]), type.element or type
        numbers = floats if element.is_float else integers
        reading = [name, rows, numbers, type.rank, element.scalar.numpy, history]
        values[name] = _if_any(ctx, rows, partial(ctx.call, _values, reading))
        if rest and element.is_float:
            read = partial(_slopes, ctx, rows, type.rank, history, *rest)
            derivatives[name] = _if_any(ctx, rows, read)
    return result, *(
        construction.make(ctx, dict, found) for found in [values, derivatives][: 1 + bool(rest)]
    )


def _if_any(ctx: Context, rows: Any, read: Callable[[], Any]) -> Any:
    return branch(ctx, ctx.length(rows), read, lambda: UNBOUND)


def _rows(entries: Any, column: int, history: bool) -> Any:
    if history:
        return entries[entries[:, 0] == column]
    return entries[column : column + int(entries[column, 0] == column)]


def _values(name: str, rows: Any, numbers: Any, rank: int, dtype: str, history: bool) -> Any:
    if rank and np.any(rows[:, 2:] != rows[0, 2:]):
        raise ValueError(f"the history of '{name}' cannot be stacked, as its shape varies")
    stack = gather(rows, numbers, rank).astype(dtype)
    return stack if history else stack[0]


def _slopes(ctx: Context, rows: Any, rank: int, history: bool, slopes: Any, outputs: Any) -> Any:
    first: Any = 0

    def visit(node: Any) -> Any:
        nonlocal first
        if node is None:
            return None
        if not trees.is_node(cls := python_type(node)):
            shape = ctx.call(np.shape, [node])
            stack = ctx.call(gather_slopes, [rows, slopes, rank, first, shape])
            first = ctx.binary("add", first, ctx.call(np.size, [node]))
            return stack if history else containers.get_item(ctx, stack, 0)
        if (children := parts(ctx, node)) is None:
            message = "compiled code cannot collect the derivatives of a list that grew in a loop"
            raise Refusal(message, "return it as an array")
        return construction.make(ctx, cls, {key: visit(child) for key, child in children.items()})

    return visit(outputs)
