"""Reverse mode for the ordered operations: taps, collectives and launches.

Each runs whether or not an adjoint reaches it, since other lanes wait for it.
"""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.build import arrays, taps
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.build.views import part, pick, view_of
from adsil.ir.module import Instruction, Value
from adsil.ir.types import float_positions
from adsil.passes.autodiff import launches
from adsil.passes.autodiff.reverse.sweep import Sweep


def pull_back(sweep: Sweep, instruction: Instruction) -> None:
    builder, primal, _ = sweep
    op, operands = instruction.op, instruction.operands
    if op is ops.launch:
        _launch(sweep, instruction)
    elif op is ops.tap:
        if floats := float_positions(value.type for value in operands):
            given = [
                primal.twin_or_zero(builder, v) if v.type.is_float_array else v for v in operands
            ]
            builder.emit(op, *given, **taps.transposed(instruction, floats))
    elif instruction.result in primal.twins and operands[-1] in primal.twins:
        shadow = primal.twins[operands[-1]]
        adjoint = _transpose(builder, instruction, primal.twins[instruction.result], shadow)
        arrays.transfer(builder, ops.accumulate, shadow, adjoint)


def _transpose(builder: Builder, collective: Instruction, adjoint: Value, like: Value) -> Value:
    """Sum the lanes' adjoints, and take this lane's part."""
    attrs, axes = collective.attrs, range(adjoint.type.rank)
    if collective.op is not ops.exchange:
        total = builder.op(ops.axis_sum, adjoint, **attrs)
        if collective.op is ops.axis_sum:
            return total
        return pick(builder, total, 0, builder.op(ops.axis_index, **attrs))
    team, first, _ = collective.operands
    axis, count = attrs["axis"], builder.shape(like)[attrs["axis"]]
    if "sum" in attrs:
        total = builder.op(ops.exchange, team, first, adjoint, **attrs)
        return view_of(builder, total, [count if other == axis else other for other in axes])
    row = view_of(builder, adjoint, [ONE, *axes])
    total = builder.op(ops.exchange, team, first, row, axis=0, sum=True)
    return part(builder, pick(builder, total, 0, ZERO), axis, first, count)


def _launch(sweep: Sweep, launch: Instruction) -> None:
    builder, primal, adjoints = sweep
    request = launches.request_of(primal.activity, launch)
    if request is None:
        return
    worker = launches.derived_worker(primal, launch, request, primal.plan.derive_worker)
    args = [primal.factors.get((launch, n), value) for n, value in enumerate(launch.operands)]
    results = [launch.results[n] for n in request.outputs]
    seeds = [adjoints.peek(r) if r.type.is_float else primal.twins[r] for r in results]
    split, joined = launches.axes(launch, request)
    pulled = builder.emit(
        ops.launch, *args, *seeds, **launches.derived_attrs(launch, worker, joined, split)
    )
    for n, adjoint in zip(request.inputs, pulled.results, strict=True):
        if adjoint.type.is_float:
            adjoints.add(launch.operands[n], adjoint)
        else:
            arrays.transfer(builder, ops.accumulate, primal.twins[launch.operands[n]], adjoint)
