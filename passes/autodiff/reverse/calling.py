"""The steps of a function that calls a forward function and its pullback."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from adsil.ir import ops
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.module import NO_DERIVATIVE, Function, Value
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
    """The adjoints of the active f64 arguments, by position."""
    seeded = [n for n in derivative.results if function.result_types[n].is_float]
    args = [tape, position, *(seeds.get(n, NO_DERIVATIVE) for n in seeded)]
    adjoints = builder.call(derivative.pullback, args)
    if level is not Level.O2:
        builder.emit(ops.redo, tape)
    scalars = [n for n in derivative.params if function.params[n].type.is_float]
    return dict(zip(scalars, adjoints, strict=True))
