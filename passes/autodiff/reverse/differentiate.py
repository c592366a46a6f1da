"""Reverse mode: turns functions, and what they call, into forward functions and pullbacks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.analysis.memory import Region, returned
from adsil.ir.analysis.stability import Stability
from adsil.ir.build.clone import clone_tree
from adsil.ir.module import Function, Instruction, Module, Value
from adsil.ir.types import I64, TAPE
from adsil.passes.autodiff.activity import Activity, Request
from adsil.passes.autodiff.reverse.calling import add_replay
from adsil.passes.autodiff.reverse.primal import Derivative, Plan, Primal
from adsil.passes.autodiff.reverse.pullback import PullbackBuilder
from adsil.passes.autodiff.shadows import Fields
from adsil.passes.autodiff.workspace import Workspace, prepared, rename_frames
from adsil.passes.base import Level
from adsil.passes.debuginfo.markers import unmark
from adsil.passes.debuginfo.names import DERIVATIVE
from adsil.passes.debuginfo.pruning import prune_bindings


def differentiate(
    module: Module, requests: Mapping[Function, Request], level: Level, *, at_once: bool = False
) -> dict[Function, Derivative]:
    """Add the derivatives to the module.

    `at_once` promises that each pullback runs once, straight after its forward function. It may
    then read the arguments again, and need not tidy up its shadows.
    """
    workspace = Workspace(module, requests, level)
    activity = workspace.activity
    copies = workspace.active_copies()
    stabilities = {
        name: Stability(Loops(copy), activity.aliasing, partial(_is_unmodified, workspace, at_once))
        for name, copy in copies.items()
    }
    derivatives = {name: _declare(module, copy, activity) for name, copy in copies.items()}
    keep_variables = level is not Level.O2
    shown = _named_memory(activity) if keep_variables else set()
    plan = Plan(
        module,
        activity,
        Fields(module),
        derivatives,
        shown,
        keep_variables,
        not at_once,
        derive_replay,
    )
    for name, copy in copies.items():
        _define(derivatives[name], Primal(copy, plan, stabilities[name]))
    return {function: derivatives[function.name] for function in requests}


def _is_unmodified(workspace: Workspace, at_once: bool, region: Region) -> bool:
    """Whether no one writes the region between a function's return and its pullback."""
    aliasing = workspace.activity.aliasing
    if region in aliasing.external and not at_once:
        return False
    if region not in aliasing.escaping or not workspace.has_calls:
        return True
    return not any(region in aliasing.written[root] for root in workspace.roots)


def _named_memory(activity: Activity) -> set[Region]:
    aliasing = activity.aliasing
    return {
        aliasing.region(value)
        for function in aliasing.functions
        for instruction in function.instructions()
        if "variable" in instruction.attrs
        for value in instruction.results or instruction.operands
        if value.type.is_array
    }


def _declare(module: Module, function: Function, activity: Activity) -> Derivative:
    """Both halves' signatures, which recursive calls need before the bodies exist."""
    params, results = activity.params(function), activity.results(function)
    types, frame = function.result_types, function.frame
    shadows = [types[n] for n in results if types[n].is_memory]
    forward = Function(f"{function.name}_forward", (), [*types, *shadows, I64], frame)
    seeds = [Value(types[n], "seed") for n in results if types[n].is_float]
    adjoints = [type for n in params if (type := function.params[n].type).is_float]
    start = [Value(TAPE, "tape"), Value(I64, "position")]
    pullback = Function(f"{function.name}_pullback", start + seeds, adjoints, frame)
    if "noinline" in function.attrs:
        forward.attrs["noinline"] = pullback.attrs["noinline"] = True
    return Derivative(module.add(forward), module.add(pullback), params, results)


def _define(derivative: Derivative, primal: Primal) -> None:
    function, forward = primal.function, derivative.forward
    primal.rewrite([n for n in derivative.results if function.result_types[n].is_memory])
    position = PullbackBuilder(primal, derivative).build()
    function.params.insert(0, primal.tape)
    for values in returned(function):
        values.append(position)
    for block in function.blocks:
        markers = (ops.debug_stop, ops.debug_buffer, ops.on_adjoint)
        block.instructions = [i for i in block.instructions if i.op not in markers]
    unmark([function], DERIVATIVE)
    if primal.plan.keep_variables:  # at -O2 that waits for the last pass that could delete a stop
        prune_bindings(derivative.pullback)
    forward.blocks = function.blocks
    rename_frames(forward, "_forward")
    rename_frames(derivative.pullback, "_pullback")


def derive_replay(module: Module, worker: Function, level: Level, request: Request) -> Function:
    """No tape leaves a worker, so its forward half is replayed, without its taps and prints."""
    with prepared(module, worker, DERIVATIVE, level) as root:
        derivative = differentiate(module, {root: request}, level, at_once=True)[root]
    silent = replace(derivative, forward=_without_output(module, derivative.forward))
    return add_replay(module, worker, silent, request, level)


def _without_output(module: Module, function: Function) -> Function:
    silent = clone_tree(module, function)
    for block in (block for copy in module.reachable([silent.name]) for block in copy.blocks):
        block.instructions = [i for i in block.instructions if not _is_output(i)]
    return silent


def _is_output(instruction: Instruction) -> bool:
    op, is_print = instruction.op, "readonly" in instruction.attrs and not instruction.results
    return op is ops.tap or (op is ops.callback and is_print)
