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
from adsil.ir.module import Function, Instruction, Module, Value, is_unset
from adsil.ir.types import I64, TAPE
from adsil.passes.autodiff.activity import Activity, Request
from adsil.passes.autodiff.reverse.calling import add_replay
from adsil.passes.autodiff.reverse.primal import Derivative, Plan, Primal
from adsil.passes.autodiff.reverse.pullback import PullbackBuilder
from adsil.passes.autodiff.reverse.records import record_last
from adsil.passes.autodiff.shadows import Fields
from adsil.passes.autodiff.workspace import Workspace, prepared, rename_frames
from adsil.passes.base import Level
from adsil.passes.debuginfo.lists import binds_list, hide_lists, rewinds_list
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
    if level is not Level.O2 and not _can_rewind_lists(module, activity, copies, at_once):
        hide_lists(copies.values())
    stabilities = {
        name: Stability(Loops(copy), activity.aliasing, partial(_is_unmodified, workspace, at_once))
        for name, copy in copies.items()
    }
    keep_variables = level is not Level.O2
    derivatives = {
        name: _declare(
            module,
            copy,
            activity,
            [] if keep_variables or copy in workspace.roots else _handed_down(copy),
        )
        for name, copy in copies.items()
    }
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
        if value.type.is_memory and not is_unset(value)
    }


def _can_rewind_lists(
    module: Module, activity: Activity, copies: Mapping[str, Function], at_once: bool
) -> bool:
    """Whether every write to a list that a variable holds will have a reverse to undo it."""
    code = [i for copy in copies.values() for i in copy.instructions()]
    lists = [i.operands[0] for i in code if binds_list(i) and not is_unset(i.operands[0])]
    if not lists:
        return True
    aliasing = activity.aliasing
    if not at_once and any(aliasing.region(tape) in aliasing.external for tape in lists):
        return False
    calls = [i for i in code if i.op is ops.call and any(v.type is TAPE for v in i.operands)]
    others = module.reachable([i.attrs["callee"] for i in calls if i.attrs["callee"] not in copies])
    return not any(map(rewinds_list, code)) and not any(
        rewinds_list(i) or (i.op is ops.set_ and i.operands[0].type is TAPE)
        for function in others
        for i in function.instructions()
    )


def _handed_down(function: Function) -> list[int]:
    """The array parameters that each of a function's calls of itself passes on as they are."""
    calls = [i for i in function.instructions() if i.attrs.get("callee") == function.name]
    return [
        n
        for n, param in enumerate(function.params if calls else ())
        if param.type.is_array and all(call.operands[n] is param for call in calls)
    ]


def _declare(
    module: Module, function: Function, activity: Activity, unchanged: list[int]
) -> Derivative:
    """Both halves' signatures, which recursive calls need before the bodies exist."""
    params, results = activity.params(function), activity.results(function)
    types, frame = function.result_types, function.frame
    shadows = [types[n] for n in results if types[n].is_memory]
    forward = Function(f"{function.name}_forward", (), [*types, *shadows, I64], frame)
    seeds = [Value(types[n], "seed") for n in results if types[n].is_float]
    adjoints = [type for n in params if (type := function.params[n].type).is_float]
    start = [Value(TAPE, "tape"), Value(I64, "position")]
    given = [
        *range(len(function.params)),
        *(n for n in params if function.params[n].type.is_memory),
    ]
    handed = {1 + k: function.params[n] for k, n in enumerate(given) if n in unchanged}
    again = [Value(param.type, param.name) for param in handed.values()]
    pullback = Function(f"{function.name}_pullback", start + seeds + again, adjoints, frame)
    for key in filter(function.attrs.__contains__, ("noinline", "shared")):
        forward.attrs[key] = pullback.attrs[key] = True
    return Derivative(module.add(forward), module.add(pullback), params, results, list(handed))


def _define(derivative: Derivative, primal: Primal) -> None:
    function, forward = primal.function, derivative.forward
    primal.rewrite([n for n in derivative.results if function.result_types[n].is_memory])
    position = PullbackBuilder(primal, derivative).build()
    function.params.insert(0, primal.tape)
    for values in returned(function):
        values.append(position)
    if not primal.plan.keep_variables and forward.name in function.references():
        record_last(function, position)
    markers = [ops.debug_buffer, ops.on_adjoint] + [ops.debug_stop] * (
        not primal.plan.keep_variables
    )
    for block in function.blocks:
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
