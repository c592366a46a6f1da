"""Forward mode for the ordered operations: taps, collectives and launches.

Each runs whether or not a tangent reaches it, since other lanes wait for it.
"""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.build import taps
from adsil.ir.module import Instruction
from adsil.ir.types import float_positions
from adsil.passes.autodiff import launches
from adsil.passes.autodiff.launches import DeriveWorker
from adsil.passes.autodiff.shadows import Shadows


def push_forward(tangents: Shadows, instruction: Instruction, derive: DeriveWorker) -> None:
    builder, op, operands = tangents.builder, instruction.op, instruction.operands
    if op is ops.launch:
        _launch(tangents, instruction, derive)
    elif op is ops.tap:
        floats = float_positions(value.type for value in operands)
        twins = [tangents.twin_or_zero(builder, operands[n]) for n in floats]
        builder.emit(op, *operands, *twins, **taps.pushed_forward(instruction, floats))
    else:
        builder.block.instructions.append(instruction)
        if tangents.wants_twin(instruction.result):
            twin = tangents.twin_or_zero(builder, operands[-1])
            made = builder.op(op, *operands[:-1], twin, **instruction.attrs)
            tangents.twins[instruction.result] = made


def _launch(shadows: Shadows, launch: Instruction, derive: DeriveWorker) -> None:
    builder, request = shadows.builder, launches.request_of(shadows.activity, launch)
    if request is None:
        builder.block.instructions.append(launch)
        shadows.allocate_like(launch.results)
        return
    worker = launches.derived_worker(shadows, launch, request, derive)
    inputs = [launch.operands[n] for n in request.inputs]
    given = [shadows.twin_or_zero(builder, value) for value in inputs]
    split, joined = launches.axes(launch, request)
    attrs = launches.derived_attrs(launch, worker, split, [*launch.attrs["joined"], *joined])
    pushed = builder.emit(ops.launch, *launch.operands, *given, **attrs)
    twins = pushed.results[len(launch.results) :]
    pushed.results[: len(launch.results)] = launch.results
    for result in launch.results:
        result.definition = pushed
    shadows.twins.update(zip((launch.results[n] for n in request.outputs), twins, strict=True))
