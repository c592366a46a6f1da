"""The way in to blame: adds the instrumented gradient to a module."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import call_tree
from adsil.ir.build import arrays
from adsil.ir.build.arrays import access_attrs
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Module, Value, absent, const
from adsil.ir.types import F64
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.forward.tangents import Pushforward, declare
from adsil.passes.autodiff.reverse.calling import shadows_of
from adsil.passes.autodiff.reverse.differentiate import differentiate
from adsil.passes.autodiff.shadows import Fields, read
from adsil.passes.autodiff.transforms import wrap_gradient
from adsil.passes.autodiff.workspace import Workspace
from adsil.passes.base import Level
from adsil.passes.instrument.blame.columns import Probe, Site
from adsil.passes.instrument.blame.log import EventLog
from adsil.passes.instrument.blame.tags import Tags
from adsil.passes.instrument.preparation import as_written


class Blaming(NamedTuple):
    """function(arguments, a `Probe`) -> results, the log as a table, the gradients."""

    function: Function
    sites: list[Site]


def add_blame(module: Module, function: Function, wrt: Sequence[int]) -> Blaming:
    function = as_written(module, function)
    log = EventLog(module, function.frame)
    tagged = _add_tags(module, function, wrt, log)

    builder = wrapper(module, function, "logged", function.params)
    args = list(builder.function.params)
    tape = log.create(builder, _add_probe(builder))
    tags = shadows_of(builder, function, tagged.params, wrt)
    for n in wrt:
        if n in tags:
            arrays.fill(builder, tags[n], const(0.0, args[n].type.scalar))
        else:
            tags[n] = const(0.0, args[n].type)
    passed = [tags.get(n) or absent(args[n].type) for n in tagged.params]
    count = len(function.result_types)
    results = builder.call(tagged.function, [*args, *passed, tape, 0.0])[:count]
    logged = finish(builder, [*results, tape])

    derivative = differentiate(module, {logged: Request(wrt, [0])}, Level.O2, at_once=True)[logged]
    gradient = wrap_gradient(module, logged, derivative, Level.O2, wrt)
    builder = wrapper(module, function, "blame", function.params)
    _add_probe(builder)
    results = list(builder.call(gradient, builder.function.params))
    results[count] = log.table.matrix(builder, results[count])
    return Blaming(finish(builder, results), log.sites)


def _add_probe(builder: Builder) -> list[Value]:
    return [builder.function.entry.add_param(F64, name) for name in Probe._fields]


def _add_tags(module: Module, root: Function, wrt: Sequence[int], log: EventLog) -> Pushforward:
    for function in call_tree(module, [root]):
        _expand_accumulates(function)
    workspace, fields = Workspace(module, {root: Request(wrt, [0])}, Level.Og), Fields(module)
    copies = workspace.active_copies()
    derived = {name: declare(module, copy, workspace.activity) for name, copy in copies.items()}
    for name, copy in copies.items():
        Tags(copy, workspace.activity, fields, module, derived, log).rewrite(derived[name].results)
        derived[name].function.blocks = copy.blocks
    return derived[root.name]


def _expand_accumulates(function: Function) -> None:
    """Tags do not add up as tangents do."""
    for block in function.blocks:
        old, block.instructions = block.instructions, []
        for instruction in old:
            if instruction.op is ops.accumulate:
                builder = Builder(function, block, instruction.loc)
                *address, term = instruction.operands
                instruction.attrs = access_attrs(instruction)
                total = builder.op(
                    ops.add, read(builder, address, term.type, {**instruction.attrs}), term
                )
                instruction.op, instruction.operands = ops.set_, [*address, total]
            block.instructions.append(instruction)
