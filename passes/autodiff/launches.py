"""The derivative of a launch is a launch of its worker's derivative.

No tape leaves a worker. So in reverse mode each runs its forward half again, without its taps and
prints, and then its pullback. What was split is then joined, and what was shared is summed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adsil.ir import ops
from adsil.ir.build import arrays
from adsil.ir.build.clone import clone_tree
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Instruction, Module, Symbol, Value
from adsil.passes.autodiff.activity import Activity, Request
from adsil.passes.autodiff.derivatives import no_derivative
from adsil.passes.autodiff.forward import tangents
from adsil.passes.autodiff.reverse.calling import run_forward, run_pullback
from adsil.passes.autodiff.reverse.differentiate import differentiate
from adsil.passes.autodiff.reverse.primal import Derivative
from adsil.passes.autodiff.shadows import Shadows
from adsil.passes.autodiff.transforms import prepared
from adsil.passes.base import Level
from adsil.passes.debuginfo.names import DERIVATIVE, TANGENT

if TYPE_CHECKING:
    from adsil.passes.autodiff.reverse.transpose import Sweep


def _request(activity: Activity, launch: Instruction) -> Request | None:
    sides = launch.operands, launch.results
    request = Request(*([n for n, v in enumerate(side) if activity.is_active(v)] for side in sides))
    return request if all(request) or launch in activity.observed else None


def _setting(shadows: Shadows, launch: Instruction) -> tuple[Module, Function, Level]:
    module, level = shadows.fields.module, Level.Og if shadows.activity.everything else Level.O2
    return module, module.functions[launch.attrs["worker"]], level


def _attrs(
    launch: Instruction, worker: Function, more: Sequence[int], joined: Sequence[int]
) -> dict[str, Any]:
    return {
        **launch.attrs,
        "worker": Symbol(worker.name),
        "types": tuple(worker.result_types),
        "split": (*launch.attrs["split"], *more),
        "joined": tuple(joined),
    }


def _axes(launch: Instruction, request: Request) -> tuple[list[int], list[int]]:
    """How the differentiated operands are split, and the differentiated results joined."""
    split, joined = launch.attrs["split"], launch.attrs["joined"]
    return [split[n - ops.SHARE] for n in request.inputs], [joined[n] for n in request.outputs]


def push_forward(shadows: Shadows, launch: Instruction) -> None:
    builder, request = shadows.builder, _request(shadows.activity, launch)
    if request is None:
        builder.block.instructions.append(launch)
        shadows.allocate_like(launch.results)
        return
    worker = _pushed_worker(*_setting(shadows, launch), request)
    inputs = [launch.operands[n] for n in request.inputs]
    given = [shadows.twins.get(value) or no_derivative(builder, value) for value in inputs]
    split, joined = _axes(launch, request)
    attrs = _attrs(launch, worker, split, [*launch.attrs["joined"], *joined])
    pushed = builder.emit(ops.launch, *launch.operands, *given, **attrs)
    twins = pushed.results[len(launch.results) :]
    pushed.results[: len(launch.results)] = launch.results
    for result in launch.results:
        result.definition = pushed
    shadows.twins.update(zip((launch.results[n] for n in request.outputs), twins, strict=True))


def _pushed_worker(module: Module, worker: Function, level: Level, request: Request) -> Function:
    with prepared(module, worker, TANGENT, level) as root:
        derived = tangents.push_forward(module, {root: request}, level)[root]
    builder = wrapper(module, worker, "tangents", worker.params, request.inputs)
    count, results = len(worker.params), len(worker.result_types)
    args = builder.function.params[:count]
    given = dict(zip(request.inputs, builder.function.params[count:], strict=True))
    twins = [given.get(n) or no_derivative(builder, args[n]) for n in derived.params]
    values = builder.call(derived.function, args + twins)
    found = dict(zip(derived.results, values[results:], strict=True))
    pushed = [found.get(n) or no_derivative(builder, values[n]) for n in request.outputs]
    return finish(builder, values[:results] + pushed)


def pull_back(sweep: Sweep, launch: Instruction) -> None:
    builder, primal, adjoints = sweep
    request = _request(primal.activity, launch)
    if request is None:
        return
    worker = _pulled_worker(*_setting(primal, launch), request)
    args = [primal.factors.get((launch, n), value) for n, value in enumerate(launch.operands)]
    results = [launch.results[n] for n in request.outputs]
    seeds = [adjoints.peek(r) if r.type.is_float else primal.twins[r] for r in results]
    split, joined = _axes(launch, request)
    pulled = builder.emit(ops.launch, *args, *seeds, **_attrs(launch, worker, joined, split))
    for n, adjoint in zip(request.inputs, pulled.results, strict=True):
        if adjoint.type.is_float:
            adjoints.add(launch.operands[n], adjoint)
        else:
            arrays.transfer(builder, ops.accumulate, primal.twins[launch.operands[n]], adjoint)


def _pulled_worker(module: Module, worker: Function, level: Level, request: Request) -> Function:
    with prepared(module, worker, DERIVATIVE, level) as root:
        made = differentiate(module, {root: request}, level, at_once=True)[root]
    derivative = Derivative(
        _silenced(module, made.forward), made.pullback, made.params, made.results
    )
    cotangents = [Value(worker.result_types[n]) for n in request.outputs]
    builder = wrapper(module, worker, "replay", [*worker.params, *cotangents])
    params = builder.function.params
    given = dict(zip(request.outputs, params[len(worker.params) :], strict=True))
    tape = builder.op(ops.alloc_tape)
    # A worker writes none of its arguments, so each may have a shadow of its own.
    wanted = dict.fromkeys([*request.inputs, *derivative.params])
    shadows = {n: no_derivative(builder, params[n]) for n in wanted}
    kept = {n: shadow for n, shadow in shadows.items() if not shadow.type.is_float}
    _, twins, position = run_forward(builder, worker, derivative, tape, kept)
    for n in (n for n in twins if n in given):
        arrays.transfer(builder, ops.accumulate, twins[n], given[n])
    shadows |= run_pullback(builder, worker, derivative, tape, position, given, level)
    return finish(builder, [shadows[n] for n in request.inputs])


def _silenced(module: Module, function: Function) -> Function:
    silent = clone_tree(module, function)
    for block in (block for copy in module.reachable([silent.name]) for block in copy.blocks):
        block.instructions = [i for i in block.instructions if not _only_shows(i)]
    return silent


def _only_shows(instruction: Instruction) -> bool:
    op, is_print = instruction.op, "readonly" in instruction.attrs and not instruction.results
    return op is ops.tap or (op is ops.callback and is_print)
