"""A function that also returns its variables, and the Jacobian of its results by them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import call_tree
from adsil.ir.build import vectors
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Module, Value, const
from adsil.ir.types import F64, float_positions
from adsil.passes.autodiff.slopes.watch import Slope
from adsil.passes.autodiff.transforms import add_vjp
from adsil.passes.base import Level
from adsil.passes.debuginfo.stops import fix_stops
from adsil.passes.instrument.collect.log import Column, ValueLog
from adsil.passes.instrument.collect.names import Naming
from adsil.passes.instrument.collect.sites import instrument
from adsil.passes.scalar.mem2reg import MemoryToRegisters


class Collection(NamedTuple):
    """An instrumented function, and what its columns stand for.

    function(arguments) -> results, entries, floats, integers[, slopes]: see `log`.

    `slopes` has a row for each element of the outputs, and a column for each of `floats`.
    """

    function: Function
    columns: list[Column]


def add_collection(
    module: Module,
    function: Function,
    patterns: Sequence[str] = (),
    history: bool = False,
    outputs: Sequence[int] | None = None,
    slope: Slope = Slope.PATH,
    is_shown: bool = False,
) -> Collection:
    """`function` is as written. `outputs` are the float results whose derivatives are wanted."""
    naming = name_variables(module, function)
    for part in call_tree(module, [function]) if is_shown else ():
        fix_stops(part)  # so that no debugger stops in the code that records
    types = {name: list(naming.types[name]) for name in naming.select(patterns)}
    log = ValueLog(module, function, types, history, outputs is not None)
    recording = instrument(module, naming, types, log, is_shown)
    if outputs is not None:
        recording = _with_slopes(module, recording, log, outputs, slope)
    return Collection(recording, log.columns)


def name_variables(module: Module, function: Function) -> Naming:
    for part in call_tree(module, [function]):
        if any(i.op is ops.alloc_array and "variable" in i.attrs for i in part.instructions()):
            MemoryToRegisters().run(part, Level.Og)  # each store is then an assignment
    return Naming(module, function)


def _with_slopes(
    module: Module, recording: Function, log: ValueLog, outputs: Sequence[int], slope: Slope
) -> Function:
    # At -O0 every float is active, and no pass first changes which uses are whose.
    inputs = float_positions(param.type for param in recording.params)
    forward, pullback = add_vjp(module, recording, Level.O0, inputs, slope=slope)
    builder = wrapper(module, recording, "slopes", recording.params)
    *results, slopes, tape = builder.call(forward, builder.function.params)
    sizes = [vectors.product(builder, builder.shape(results[n])) for n in outputs]
    *first_rows, rows = vectors.offsets(builder, [results[n] for n in outputs])
    count = builder.op(ops.len_, results[-2])
    jacobian = builder.op(ops.alloc_array, rows, count, type=F64, uninit=True)
    zeros = {
        n: builder.op(ops.alloc_array, *builder.shape(results[n]), type=results[n].type.element)
        if results[n].type.is_array
        else const(0.0, results[n].type)
        for n in float_positions(result.type for result in results)
    }

    def sweep(output: int, first_row: Value, index: list[Value]) -> None:
        seed, seeds = zeros[output], dict(zeros)
        if seed.type.is_array:
            flat = builder.op(ops.reshape, seed, vectors.product(builder, builder.shape(seed)))
            builder.emit(ops.set_, flat, *index, 1.0)
        else:
            seeds[output] = const(1.0, seed.type)
        row = builder.index_op(ops.add, first_row, *index)
        target = builder.op(ops.view, jacobian, row, 0, count, 0, 1)
        log.observe(
            builder, slopes, target, partial(builder.call, pullback, [tape, *seeds.values()])
        )
        if seed.type.is_array:
            builder.emit(ops.set_, flat, *index, 0.0)

    for output, first_row, size in zip(outputs, first_rows, sizes, strict=True):
        builder.for_each([size], partial(sweep, output, first_row))
    return finish(builder, [*results, jacobian])
