"""The derivatives of the ordered operations: taps, collectives and launches.

Each derived operation runs whether or not a derivative reaches it, since other lanes wait for it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from adsil.ir import ops
from adsil.ir.build import arrays, taps
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.build.views import part, pick, view_of
from adsil.ir.module import Instruction, Value
from adsil.ir.types import float_positions
from adsil.passes.autodiff.derivatives import no_derivative
from adsil.passes.autodiff.shadows import Shadows

if TYPE_CHECKING:
    from adsil.passes.autodiff.reverse.transpose import Sweep


def _floats(instruction: Instruction) -> list[int]:
    return float_positions(value.type for value in instruction.operands)


def _twin(shadows: Shadows, builder: Builder, value: Value) -> Value:
    return shadows.twins.get(value) or no_derivative(builder, value)


def push_forward(tangents: Shadows, instruction: Instruction) -> None:
    builder, op, operands = tangents.builder, instruction.op, instruction.operands
    if op is ops.launch:
        from adsil.passes.autodiff import launches  # it differentiates the worker

        launches.push_forward(tangents, instruction)
    elif op is ops.tap:
        floats = _floats(instruction)
        twins = [_twin(tangents, builder, operands[n]) for n in floats]
        builder.emit(op, *operands, *twins, **taps.pushed_forward(instruction, floats))
    else:
        builder.block.instructions.append(instruction)
        if tangents.wants_twin(instruction.result):
            twin = _twin(tangents, builder, operands[-1])
            made = builder.op(op, *operands[:-1], twin, **instruction.attrs)
            tangents.twins[instruction.result] = made


def pull_back(sweep: Sweep, instruction: Instruction) -> None:
    builder, primal, _ = sweep
    op, operands = instruction.op, instruction.operands
    if op is ops.launch:
        from adsil.passes.autodiff import launches

        launches.pull_back(sweep, instruction)
    elif op is ops.tap:
        if floats := _floats(instruction):
            given = [_twin(primal, builder, v) if v.type.is_float_array else v for v in operands]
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
