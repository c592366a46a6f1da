"""What both modes share for `launch`, whose derivative launches its worker's derivative.

An operand that was split has its adjoint joined, and one that was shared has its adjoint summed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from adsil.ir import ops
from adsil.ir.module import Function, Instruction, Module, Symbol
from adsil.passes.autodiff.activity import Activity, Request
from adsil.passes.autodiff.shadows import Shadows
from adsil.passes.base import Level

# A worker is differentiated apart from its launcher, by a new run of the mode that supplies this.
DeriveWorker = Callable[[Module, Function, Level, Request], Function]


def derived_worker(
    shadows: Shadows, launch: Instruction, request: Request, derive: DeriveWorker
) -> Function:
    module, level = shadows.fields.module, shadows.activity.level
    return derive(module, module.functions[launch.attrs["worker"]], level, request)


def request_of(activity: Activity, launch: Instruction) -> Request | None:
    sides = launch.operands, launch.results
    request = Request(*([n for n, v in enumerate(side) if activity.is_active(v)] for side in sides))
    return request if all(request) or launch in activity.observed else None


def derived_attrs(
    launch: Instruction, worker: Function, more: Sequence[int], joined: Sequence[int]
) -> dict[str, Any]:
    return {
        **launch.attrs,
        "worker": Symbol(worker.name),
        "types": tuple(worker.result_types),
        "split": (*launch.attrs["split"], *more),
        "joined": tuple(joined),
    }


def axes(launch: Instruction, request: Request) -> tuple[list[int], list[int]]:
    """How the differentiated operands are split, and the differentiated results joined."""
    split, joined = launch.attrs["split"], launch.attrs["joined"]
    return [split[n - ops.SHARE] for n in request.inputs], [joined[n] for n in request.outputs]
