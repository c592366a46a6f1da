"""The two compiled parts of a sparse Jacobian or Hessian: see `adsil.api.sparse`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adsil.api.sparsity import Layouts
from adsil.api.stagers import Stager, Transformed
from adsil.api.staging import derivatives
from adsil.api.staging.regions import Region, enclose, slope_wanted
from adsil.api.staging.results import chosen_arguments
from adsil.api.staging.transforms import StagedTransform, job_of
from adsil.frontend.arrays import Array
from adsil.frontend.core.context import Context
from adsil.frontend.core.opaque import call_written
from adsil.frontend.core.values import Refusal
from adsil.ir import ops
from adsil.ir.build import vectors
from adsil.ir.build.clone import clone_function
from adsil.ir.errors import refusal
from adsil.ir.module import Module, const
from adsil.ir.printer import print_module
from adsil.ir.types import I64
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.jacobians.seeds import Colouring
from adsil.passes.autodiff.jacobians.sweeps import Jacobian, can_repeat
from adsil.passes.autodiff.slopes.subject import keep_to_path
from adsil.passes.autodiff.slopes.watch import Slope, expose_searches
from adsil.passes.base import Level
from adsil.passes.debuginfo.strip import StripDebugInfo
from adsil.passes.manager import run_passes
from adsil.passes.pipelines import simplify
from adsil.runtime.custom import Learn
from adsil.runtime.sparse_layouts import LAYOUT_KEYWORD

Argnums = int | tuple[int, ...]


def _enclose(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], argnums: Argnums
) -> Region:
    chosen = chosen_arguments(function, argnums, args)
    region = enclose(ctx, function, args, kwargs, chosen, lambda result: (result, None))
    if region.inputs.has_complex or region.output.has_complex:
        raise Refusal(
            "a sparse derivative takes and gives only real numbers", "use .real and .imag"
        )
    return region


def probe(
    ctx: Context,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: Argnums,
    second_order: bool,
) -> None:
    """Call a `Layouts` with what the function would be called with. The function does not run."""
    if second_order:
        region = derivatives.enclose_scalar(ctx, function, args, kwargs, argnums, has_aux=False)
    else:
        region = _enclose(ctx, function, args, kwargs, argnums)
    name, module = region.function.name, Module()
    module.functions = {f.name: clone_function(f) for f in ctx.module.reachable([name])}
    module.field_count = ctx.module.field_count
    keep_to_path(module)
    run_passes(module, [StripDebugInfo()], Level.O2)
    simplify(module, module.functions[name], Level.O2)
    module.functions = {f.name: f for f in module.reachable([name])}
    expose_searches(module, module.functions[name], Request(region.wrt, region.outputs))
    callbacks = [
        i for f in module.functions.values() for i in f.instructions() if i.op is ops.callback
    ]
    hosts = {i.attrs["host"]: ctx.output.hosts[i.attrs["host"]] for i in callbacks if i.results}
    for callback in callbacks:
        learns = isinstance(hosts.get(callback.attrs["host"]), Learn)
        if callback.results and not (learns or {"pure", "observes"} & callback.attrs.keys()):
            message = "finding a sparsity pattern would repeat the effects of this call in Python"
            raise refusal(callback.loc, message, "make the call outside, and pass its result in")
    # A global table may well decide the structure, as an adjacency matrix does; so may an integer.
    covered = [
        n
        for n, operand in enumerate(region.operands)
        if not (operand.type.scalar.is_integer or (operand.type.is_array and n >= region.passed))
    ]
    layouts = Layouts(
        print_module(module),
        name,
        tuple(region.wrt),
        tuple(region.outputs),
        tuple(covered),
        second_order,
        can_repeat(module, module.functions[name]),
        tuple(hosts.items()),
        any("observes" in callback.attrs for callback in callbacks),
    )
    host = ctx.output.host(layouts)
    # With no result it would count as a print, which a call that starts again leaves out.
    ctx.builder.emit(ops.callback, *region.operands, host=host, types=(I64,), readonly=True)


def call_in_python(
    ctx: Context, derivative: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    why = Refusal("a sparse derivative cannot be differentiated", "use jacfwd or hessian here")
    return call_written(ctx, derivative, args, kwargs, why)


def entries(
    ctx: Context,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: Argnums,
    second_order: bool,
    lanes: tuple[int | None, int | None],
) -> Any:
    """The stored entries, given a `Colouring`, its numbers of colours, and the number of rows."""
    kwargs, builder = dict(kwargs), ctx.builder
    columns, rows, colours, places, *counts, height = kwargs.pop(LAYOUT_KEYWORD)
    if second_order:
        stager = Stager(derivatives.__name__, "grad")
        gradient = Transformed(stager, id, argnums=argnums, has_aux=False)
        function = StagedTransform(gradient, function)
    region = _enclose(ctx, function, args, kwargs, argnums)
    compressed, job = [], job_of(ctx)
    job.has_gradient |= lanes[1] != 0
    sweeps = Jacobian.by_columns, Jacobian.by_rows
    for sweep, seeds, fixed, count in zip(sweeps, (columns, rows), lanes, counts, strict=True):
        matrix = None
        if fixed != 0:
            colouring = Colouring(seeds.value, ctx.ir(count) if fixed is None else const(fixed))
            whole = ctx.module, region.function, job.level, region.wrt, region.outputs
            slope = slope_wanted(ctx) | Slope.SPARSE
            jacobian = Jacobian(*whole, colouring, job.checkpoint, slope, is_shown=job.is_shown)
            results, matrix = sweep(jacobian, builder, region.operands)
        compressed.append(matrix and Array.of(builder, matrix, dense=False))
    region.finish(results)
    found = vectors.offsets(builder, region.output.float_values)[-1]
    fits = builder.cmp("eq", found, ctx.ir(height))
    builder.emit(ops.check, fits, error="RuntimeError", message=_OTHER_SIZE)
    return ctx.call(_decompress, [*compressed, counts[0], colours, places], {})


_OTHER_SIZE = "the result's size depends on numbers inside a function with a derivative rule"


def _decompress(by_columns: Any, by_rows: Any, forward: int, colours: Any, places: Any) -> Any:
    """In the subset."""
    found = np.empty(len(places), (by_rows if by_columns is None else by_columns).dtype)
    for k in range(len(places)):
        if by_rows is None or (by_columns is not None and colours[k] < forward):
            found[k] = by_columns[places[k], colours[k]]
        else:
            found[k] = by_rows[colours[k] - forward, places[k]]
    return found
