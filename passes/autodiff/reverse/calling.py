"""The calling convention of a forward function and its pullback, for wrappers that use both."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from adsil.ir import ops
from adsil.ir.build.arrays import transfer
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Module, Value, absent
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.derivatives import no_derivative
from adsil.passes.autodiff.reverse.primal import Derivative
from adsil.passes.base import Level


def shadows_of(
    builder: Builder, function: Function, active: Sequence[int], wrt: Sequence[int]
) -> dict[int, Value]:
    """A shadow for each array argument that is active or asked about, by position."""
    args = builder.function.params
    positions = sorted({n for n in (*active, *wrt) if args[n].type.is_array})
    groups = [[n] for n in positions] if "distinct" in function.attrs else [positions]
    shadows: dict[int, Value] = {}
    for group in filter(None, groups):
        made = builder.emit(ops.alloc_shadow, *(args[n] for n in group)).results
        shadows.update(zip(group, made, strict=True))
    return shadows


def run_forward(
    builder: Builder,
    function: Function,
    derivative: Derivative,
    tape: Value,
    shadows: dict[int, Value],
) -> tuple[list[Value], dict[int, Value], Value]:
    """The results, the shadows of those that have one, and the position on the tape."""
    passed = [shadows[n] for n in derivative.params if n in shadows]
    args = builder.function.params[: len(function.params)]
    *values, position = builder.call(derivative.forward, [tape, *args, *passed])
    count = len(function.result_types)
    twinned = [n for n in derivative.results if function.result_types[n].is_memory]
    return values[:count], dict(zip(twinned, values[count:], strict=True)), position


def run_pullback(
    builder: Builder,
    function: Function,
    derivative: Derivative,
    tape: Value,
    position: Value,
    seeds: Mapping[int, Operand],
    level: Level,
) -> dict[int, Value]:
    """The adjoints of the active float arguments, by position."""
    seeded = [n for n in derivative.results if function.result_types[n].is_float]
    args = [tape, position, *(seeds.get(n, absent(function.result_types[n])) for n in seeded)]
    adjoints = builder.call(derivative.pullback, args)
    if level is not Level.O2:
        builder.emit(ops.redo, tape)
    scalars = [n for n in derivative.params if function.params[n].type.is_float]
    return dict(zip(scalars, adjoints, strict=True))


def add_replay(
    module: Module, function: Function, derivative: Derivative, request: Request, level: Level
) -> Function:
    """(arguments, adjoints of the outputs) -> adjoints of the inputs, over a tape of its own.

    The function must write none of its arguments, so that each may have a separate shadow.
    """
    cotangents = [Value(function.result_types[n]) for n in request.outputs]
    builder = wrapper(module, function, "replay", [*function.params, *cotangents])
    params = builder.function.params
    given = dict(zip(request.outputs, params[len(function.params) :], strict=True))
    tape = builder.op(ops.alloc_tape)
    wanted = dict.fromkeys([*request.inputs, *derivative.params])
    adjoints = {n: no_derivative(builder, params[n]) for n in wanted}
    shadows = {n: shadow for n, shadow in adjoints.items() if shadow.type.is_array}
    _, twins, position = run_forward(builder, function, derivative, tape, shadows)
    for n in (n for n in twins if n in given):
        transfer(builder, ops.accumulate, twins[n], given[n])
    adjoints |= run_pullback(builder, function, derivative, tape, position, given, level)
    return finish(builder, [adjoints[n] for n in request.inputs])
