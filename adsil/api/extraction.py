"""A call of a Python function as IR that no pass has touched, for the tools that look inside it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from adsil.api.boundary.call import StagedCall
from adsil.api.boundary.surroundings import path_of
from adsil.api.derivatives import Argnums, jit, positions, value_and_grad
from adsil.api.separation import separate_inputs
from adsil.api.staging.packing import pack
from adsil.api.staging.results import chosen_arguments, scalar_result
from adsil.api.staging.transforms import Job, innermost
from adsil.backend import machine
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import PathEnded
from adsil.frontend.python.fallback import derivative_order
from adsil.frontend.staging import Ended, stage
from adsil.ir.module import Function, Module, Value
from adsil.passes.base import Level
from adsil.passes.scalar.forks import resolve_forks
from adsil.runtime import trees
from adsil.runtime.flat_vectors import as_floats
from adsil.runtime.widening import copy_together, overlapping, widen

MAX_NAMED_ITEMS = 200  # the items of a longer list are passed together, under the list's name


class Extracted(NamedTuple):
    module: Module
    function: Function
    arguments: list[Any]  # for each parameter a float, an int, a bool or a new array
    names: list[str]  # for each parameter its path: `x`, `car.mass`
    wrt: list[int]  # the parameters that hold the floats of the chosen arguments
    hosts: Mapping[str, Callable[..., Any]]


def extract(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    argnums: Argnums = (0,),
    level: Level = Level.Og,
    learn: bool = True,
    guarded: bool = False,
    debug: bool = False,
) -> Extracted:
    """With any `argnums`, the one result is a float. With none, there are all that `f` gives.

    The IR holds only for arguments like these, in sizes that agree, say. If `guarded`, it checks.
    With `debug`, it is for a debugger.
    """
    wanted = () if argnums == () else positions(argnums)
    inputs, named = separate_inputs(f, args, kwargs)

    def body(ctx: Context) -> tuple[list[Value], tuple[StagedCall, list[int]]]:
        chosen = chosen_arguments(f, wanted, args)
        given = [_promoted(arg) if n in chosen else arg for n, arg in enumerate(inputs)]
        job = Job(level, debug=debug)
        ctx.options.free_variables = job.is_shown
        call = StagedCall(ctx, job, f, given, named, lambda _, n: n <= MAX_NAMED_ITEMS)
        derivative_order.set(ctx, 1 if chosen else 2)  # or the caller transforms it as it likes
        spans = [range(([0, *call.ends])[n], call.ends[n]) for n in chosen]
        wrt = [n for span in spans for n in span if ctx.function.params[n].type.holds_floats]
        try:
            result = ctx.call(f, call.args, call.kwargs)
            result = scalar_result(ctx, f, result) if chosen else result
        except PathEnded:
            raise Ended((call, wrt)) from None
        return pack(ctx, result, "the result").values, (call, wrt)

    with machine.LOCK:  # always taken before the front end's own
        program = stage(
            body, innermost(f), variables=True, keep_named=level is not Level.O2, bake=True
        )
    resolve_forks(program.module, program.function)
    call, wrt = program.extra
    if learn and (call.job.calls_python or not call.job.is_final):  # a run shows what Python gives
        copied = trees.map_floats(copy, (args, kwargs or {}), keep=True)
        (value_and_grad(f, wanted) if wanted != () else jit(f))(*copied[0], **copied[1])
        return extract(f, args, kwargs, argnums, level, learn=False, guarded=guarded, debug=debug)
    if guarded:
        call.known.enforce(program.function)
    shared = iter(copy_together([passed.value for passed in call.inputs.arrays]))
    arguments, names = [], []
    for parameter in program.function.params:
        if passed := call.inputs.of.get(parameter):
            value, name = next(shared) if passed.is_array else passed.value, passed.path
        else:
            read = call.ctx.reads.parameters[parameter]
            value, name = widen(read.value).copy(), path_of(read)
        arguments.append(value.item() if isinstance(value, np.generic) else value)
        names.append(name)
    if not overlapping([value for value in arguments if isinstance(value, np.ndarray)]):
        program.function.attrs["distinct"] = True
    return Extracted(program.module, program.function, arguments, names, wrt, program.hosts)


def _promoted(tree: Any) -> Any:
    def promote(leaf: Any) -> Any:
        return leaf if trees.is_float(leaf, ints=False) else as_floats(leaf)

    return trees.map_floats(promote, tree, keep=True)
