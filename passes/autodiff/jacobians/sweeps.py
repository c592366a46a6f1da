"""Builds a Jacobian by columns, in forward mode, or by rows, in reverse mode.

Inputs and outputs are each laid end to end, so a Jacobian is one matrix. Its primal runs once, as
far as any effect can tell.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from adsil.ir import ops
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.analysis.reach import reaches
from adsil.ir.build import vectors
from adsil.ir.build.arrays import copy_of, transposed
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.build.views import part
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Const, Function, Module, Value, const, unset
from adsil.ir.types import F64, I64
from adsil.passes.autodiff.jacobians import unrolled
from adsil.passes.autodiff.jacobians.seeds import Colouring, seeds_of
from adsil.passes.autodiff.slopes.watch import Slope
from adsil.passes.autodiff.transforms import add_gradient, add_jvp, add_vjp
from adsil.passes.base import Level
from adsil.passes.batch.axis import Axis
from adsil.passes.batch.mapping import add_mapping

# How many rows reverse mode works on at once. Lanes are set up before the function has run, when
# the number of rows may be unknown, so the pullback repeats until it has done them all.
ROWS_AT_ONCE = 16
# Over a gradient, each lane has a tape of its own. This many still fit the processor's cache.
COLUMNS_AT_ONCE = 24


@dataclass(frozen=True)
class Jacobian:
    """The Jacobian of a function's `outputs` by its parameters `wrt`, to be built at a call.

    Each mode emits the call, and gives the function's results and the matrix. With a `colouring`,
    that is the Jacobian times the seeds, or the seeds times the Jacobian.
    """

    module: Module
    function: Function
    level: Level
    wrt: Sequence[int]
    outputs: Sequence[int]
    colouring: Colouring | None = None
    checkpoint: bool = False  # in reverse mode
    slope: Slope = Slope.PATH
    directions: int = 0  # how many rows or columns the mode will need, if that is known
    is_shown: bool = False  # a debugger may look at the variables

    @property
    def is_gradient(self) -> bool:
        """Whether reverse mode has one row, and so needs no lanes."""
        is_scalar = list(self.outputs) == [0] and self.function.result_types[0].is_float
        return is_scalar and self.colouring is None

    def by_columns(self, builder: Builder, args: Sequence[Value]) -> tuple[list[Value], Value]:
        if self._is_unrolled():
            return self._unrolled_columns(builder, args)
        in_chunks = self._gains_from_chunks()
        mapped = self._batched(self._column_function())
        if self.colouring:
            width = self.colouring.directions
        else:
            width = vectors.offsets(builder, [args[n] for n in self.wrt])[-1]
        if in_chunks:
            *results, columns = self._call_in_chunks(builder, mapped, args, width)
        else:
            *results, columns = self._call_lanes(builder, mapped, args, ZERO, width)
        return results, transposed(builder, columns)

    def by_rows(self, builder: Builder, args: Sequence[Value]) -> tuple[list[Value], Value]:
        """The matrix may have spare rows after the Jacobian's."""
        if self.is_gradient:
            return self._one_row(builder, args)
        if self._is_unrolled():
            return self._unrolled_rows(builder, args)
        if self._is_for_debugger():
            rows, _ = self._rows_function(1)
            *results, matrix = builder.call(rows, [*args, *(self.colouring or ()), ZERO])
            return results, matrix
        rows, lanes = self._rows_function(ROWS_AT_ONCE)
        *results, stacked = self._call_lanes(builder, self._batched(rows), args, ZERO, const(lanes))
        *counts, width = builder.shape(stacked)
        return results, builder.op(ops.reshape, stacked, vectors.product(builder, counts), width)

    def _is_unrolled(self) -> bool:
        module, function = self.module, self.function
        return (
            self.level is Level.O2
            and unrolled.gains_from_unrolling(module, function, self.directions)
            and can_repeat(module, function)
            and not _calls_python(module, function)
        )

    def _unrolled_rows(self, builder: Builder, args: Sequence[Value]) -> tuple[list[Value], Value]:
        entry = unrolled.add_entry(self.module, self.function, self.outputs)
        gradient = add_gradient(
            self.module, entry, self.level, self.wrt, self.checkpoint, self.slope
        )
        calls = [builder.call(gradient, [*args, row]) for row in range(self.directions)]
        count = len(entry.result_types)
        return calls[0][1:count], unrolled.stacked(builder, [values[count:] for values in calls])

    def _unrolled_columns(
        self, builder: Builder, args: Sequence[Value]
    ) -> tuple[list[Value], Value]:
        column = self._column_function()
        calls = [builder.call(column, [*args, n]) for n in range(self.directions)]
        columns = unrolled.stacked(builder, [values[-1:] for values in calls])
        return calls[0][:-1], transposed(builder, columns)

    def _is_for_debugger(self) -> bool:
        """Whether rows go one by one, each with its variables. Taps need lanes."""
        holds = partial(reaches, self.module, self.function.name)
        has_variables = self.level is not Level.O2 and holds(lambda i: i.op is ops.debug_value)
        return has_variables and not holds(lambda i: i.op in ops.ORDERED)

    def _one_row(self, builder: Builder, args: Sequence[Value]) -> tuple[list[Value], Value]:
        gradient = add_gradient(
            self.module, self.function, self.level, self.wrt, self.checkpoint, self.slope
        )
        values, count = builder.call(gradient, args), len(self.function.result_types)
        row = vectors.join(builder, values[count:])
        return values[:count], builder.op(ops.reshape, row, ONE, *builder.shape(row))

    def _column_function(self) -> Function:
        """A lane function that gives the results and one column."""
        pushed = add_jvp(self.module, self.function, self.level, self.wrt, self.outputs, self.slope)
        builder, args, colouring, lane = self._lane_function("column")
        tangents = seeds_of(builder, [args[n] for n in self.wrt], lane, colouring)
        values, count = builder.call(pushed, args + tangents), len(self.function.result_types)
        return finish(builder, [*values[:count], vectors.join(builder, values[count:])])

    def _rows_function(self, at_once: int) -> tuple[Function, int]:
        """A lane function that gives the results and some rows; and how many lanes share them."""
        forward, apply = add_vjp(
            self.module,
            self.function,
            self.level,
            self.wrt,
            self.outputs,
            self.slope,
            self.checkpoint,
        )
        builder, args, colouring, lane = self._lane_function("rows")
        *results, tape = builder.call(forward, args)
        outputs = [results[n] for n in self.outputs]
        height = colouring.directions if colouring else vectors.offsets(builder, outputs)[-1]
        if self.colouring and isinstance(self.colouring.directions, Const):
            height = self.colouring.directions
        width = vectors.offsets(builder, [args[n] for n in self.wrt])[-1]
        lanes = min(height.value, at_once) or 1 if isinstance(height, Const) else at_once
        each = _ceiling_div(builder, height, lanes)
        rows = vectors.allocate(builder, each, width)

        def do_row(index: list[Value]) -> None:
            row = builder.index_op(ops.add, builder.index_op(ops.mul, lane, each), *index)
            gradients = builder.call(apply, [tape, *seeds_of(builder, outputs, row, colouring)])
            target = vectors.cut(builder, rows, (index[0], ()), (ZERO, [width]))
            vectors.write(builder, target, gradients, vectors.offsets(builder, gradients))

        builder.for_each([each], do_row)
        return finish(builder, [*results, rows]), lanes

    def _lane_function(self, role: str) -> tuple[Builder, list[Value], Colouring | None, Value]:
        """A new function of the arguments, any colouring, and a lane's number; and those three."""
        function, count = self.function, len(self.function.params)
        params = [*function.params, *(self.colouring or ()), Value(I64, "lane")]
        builder = wrapper(self.module, function, role, params)
        if "distinct" in function.attrs:
            builder.function.attrs["distinct"] = True
        *given, lane = builder.function.params
        return builder, given[:count], Colouring(*given[count:]) if self.colouring else None, lane

    def _batched(self, lane: Function) -> Function:
        """Only the last parameter and the last result differ between lanes."""
        mapped, same = [len(lane.params) - 1], range(len(lane.result_types) - 1)
        return add_mapping(
            self.module, lane, self.level, mapped, Axis(once=True), same, self.is_shown
        )

    def _call_lanes(
        self,
        builder: Builder,
        mapped: Function,
        args: Sequence[Value],
        first: Value,
        count: Value,
    ) -> list[Value]:
        # Lanes that each run the function give no results unless there is one.
        has_spare = self.is_shown or self._is_for_debugger()
        lanes = builder.op(ops.max_, count, 1) if has_spare else count
        numbers = vectors.allocate(builder, lanes, element=I64)

        def number(index: list[Value]) -> None:
            builder.write(numbers, *index, builder.index_op(ops.add, first, *index))

        builder.for_each([lanes], number)
        *results, stacked = builder.call(mapped, [*args, *(self.colouring or ()), numbers])
        if has_spare:
            stacked = copy_of(builder, part(builder, stacked, 0, ZERO, count))
        return [*results, stacked]

    def _gains_from_chunks(self) -> bool:
        """Whether it keeps a pullback's tape, and could run again without anyone noticing."""
        code = [i for f in self.module.reachable([self.function.name]) for i in f.instructions()]
        calls_python = _calls_python(self.module, self.function)
        has_tape = any("record" in i.attrs for i in code)
        return has_tape and not calls_python and can_repeat(self.module, self.function)

    def _call_in_chunks(
        self, builder: Builder, mapped: Function, args: Sequence[Value], lanes: Value
    ) -> list[Value]:
        """What one call for all the lanes would give."""
        entries = vectors.Growing(self.module, builder, F64)

        def chunk(number: Value, _: list[Value]) -> list[Value]:
            first = builder.index_op(ops.mul, number, COLUMNS_AT_ONCE)
            count = builder.op(ops.min_, builder.index_op(ops.sub, lanes, first), COLUMNS_AT_ONCE)
            *results, columns = self._call_lanes(builder, mapped, args, first, count)
            shape = builder.shape(columns)
            builder.for_each(shape, lambda i: entries.append(builder, builder.read(columns, *i)))
            return [*results, shape[1]]

        chunks = builder.op(ops.max_, _ceiling_div(builder, lanes, COLUMNS_AT_ONCE), 1)
        *results, height = builder.fold(chunks, [*map(unset, mapped.result_types[:-1]), 0], chunk)
        return [*results, builder.op(ops.reshape, entries.finish(builder), lanes, height)]


def can_repeat(module: Module, function: Function) -> bool:
    """Whether a function has no effect, so that it could run twice without anyone noticing."""
    code = (i for f in module.reachable([function.name]) for i in f.instructions())
    return not written_parameters(module, function) and not any(
        i.op in ops.ORDERED or (i.op is ops.callback and "pure" not in i.attrs) for i in code
    )


def _calls_python(module: Module, function: Function) -> bool:
    return reaches(
        module, function.name, lambda i: i.op is ops.callback and "subject" not in i.attrs
    )


def _ceiling_div(builder: Builder, count: Value, divisor: int) -> Value:
    return builder.op(ops.floor_div, builder.index_op(ops.add, count, divisor - 1), divisor)
