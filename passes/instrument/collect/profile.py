"""A gradient that sums up every assignment in a table of fixed size, however long it runs.

A *card* has the last value that a line gave a variable, and its derivative. A *series* has the
largest derivative of one variable in each stretch of one loop's iterations.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import call_tree
from adsil.ir.build import arrays, vectors
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import NO_DERIVATIVE, Function, Instruction, Module, Symbol, Value, const
from adsil.ir.types import F64, I64, TAPE, Type
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.debuginfo.iterations import open_loops
from adsil.passes.instrument.collect.collection import name_variables
from adsil.passes.instrument.collect.sites import Assignment, instrument
from adsil.passes.instrument.table import Row, Table

SHOWN = 3  # elements of an array
BINS = 200

# A card's cells. PEAK is the derivative's largest magnitude, and the shape comes last.
COUNT, GIVEN, PEAK, VALUES = range(4)
DERIVATIVES = VALUES + SHOWN
SHAPE = DERIVATIVES + SHOWN
# A series' cells: how many iterations a bin spans, how many there were, and the bins.
SPAN, TRIPS, FIRST_BIN = range(3)


class Card(NamedTuple):
    file: str
    line: int
    name: str
    type: Type


class Series(NamedTuple):
    file: str  # of the loop
    line: int
    name: str
    depth: int  # calls between the loop and the variable


class Profile(NamedTuple):
    """function(arguments) -> results, the table, gradients. `starts` says where each thing lies."""

    function: Function
    starts: dict[Card | Series, int]


def add_profile(module: Module, function: Function, wrt: Sequence[int]) -> Profile:
    naming, profiler = name_variables(module, function), _Profiler(module, function)
    recording = instrument(module, naming, naming.types, profiler)
    for part in call_tree(module, [recording]):
        profiler.add_series(part)
    gradient = add_gradient(module, recording, Level.O0, wrt)  # where every float is active
    builder = wrapper(module, function, "profile", function.params)
    results, position = list(builder.call(gradient, builder.function.params)), -1 - len(wrt)
    results[position] = profiler.table.cells(builder, results[position])
    return Profile(finish(builder, results), profiler.starts)


class _Profiler:
    """The recorder. Its table is one row, which widens for each card and series."""

    def __init__(self, module: Module, root: Function) -> None:
        self.table = Table(module, F64, width=0)
        self.starts: dict[Card | Series, int] = {}
        self._module, self._root = module, root
        self._observed: dict[Instruction, str] = {}
        self._helper = cache(self._make_helper)

    def start(self, builder: Builder) -> list[Value]:
        tape = builder.op(ops.alloc_tape)
        self.table.append(builder, tape)
        return [tape]

    def finish(self, builder: Builder, state: Sequence[Value]) -> list[Value]:
        return list(state)

    def _place(self, key: Card | Series, size: int) -> int:
        if key not in self.starts:
            self.starts[key] = self.table.width
            self.table.widen(self.table.width + size)
        return self.starts[key]

    def record(self, builder: Builder, state: Sequence[Value], site: Assignment) -> None:
        value, type = site.value, site.value.type
        card = self._place(Card(*builder.loc[:2], site.name, type), SHAPE + type.rank)
        builder.call(self._helper(self._keep_value, type), [value, *state, card])
        if type.is_differentiable:
            observer = Symbol(self._helper(self._keep_derivative, type).name)
            watch = builder.emit(ops.on_adjoint, value, *state, card, observer=observer)
            self._observed[watch] = site.name

    def add_series(self, function: Function) -> None:
        """Observe each variable once more for each loop around it."""
        loops = open_loops(function)
        for block in function.blocks:
            old, block.instructions = block.instructions, []
            for instruction in old:
                block.instructions.append(instruction)
                for marker in loops.get(instruction, ()) if instruction in self._observed else ():
                    if "axis" not in marker.attrs:
                        self._observe_in(
                            Builder(function, block, instruction.loc), instruction, marker
                        )

    def _observe_in(self, builder: Builder, watch: Instruction, marker: Instruction) -> None:
        depth = len(list(watch.loc.stack())) - len(list(marker.loc.stack()))
        key = Series(*marker.loc[:2], self._observed[watch], depth)
        (value, tape, _), series = watch.operands, self._place(key, FIRST_BIN + BINS)
        observer = Symbol(self._helper(self._keep_size, value.type, I64).name)
        builder.emit(ops.on_adjoint, value, tape, series, *marker.operands, observer=observer)

    def _make_helper(self, body: Callable[..., None], type: Type, *others: Type) -> Function:
        params = [Value(each) for each in (type, TAPE, I64, *others)]
        builder = wrapper(self._module, self._root, "keep", params)
        builder.function.attrs["noinline"] = True
        value, tape, start, *rest = builder.function.params
        body(self.table.at(builder, tape, start), value, *rest)
        return finish(builder, [])

    def _keep_value(self, card: Row, value: Value) -> None:
        card[COUNT] = card.builder.op(ops.add, card[COUNT], 1.0)
        _keep_first(card, VALUES, value)
        for axis, size in enumerate(card.builder.shape(value)):
            card[SHAPE + axis] = size

    def _keep_derivative(self, card: Row, derivative: Value) -> None:
        """The pullback meets a line's last value first."""
        with card.builder.when(card.builder.cmp("eq", card[GIVEN], 0.0)):
            card[GIVEN], card[PEAK] = 1.0, _peak(card.builder, derivative)
            _keep_first(card, DERIVATIVES, derivative)

    def _keep_size(self, series: Row, derivative: Value, iteration: Value) -> None:
        builder = series.builder
        op, index_op = builder.op, builder.index_op

        def raise_bin(number: Value, size: Value) -> None:
            cell = index_op(ops.add, number, FIRST_BIN)
            series[cell] = op(ops.max_, series[cell], size)

        def merge(index: list[Value]) -> None:
            cell = index_op(ops.add, index[0], FIRST_BIN)
            size, series[cell] = series[cell], NO_DERIVATIVE
            raise_bin(op(ops.floor_div, *index, factor), size)

        span = op(ops.max_, op(ops.to_int, series[SPAN]), 1)
        factor = index_op(ops.add, op(ops.floor_div, iteration, index_op(ops.mul, span, BINS)), 1)
        with builder.when(builder.cmp("gt", factor, 1)):
            builder.for_each([BINS], merge)
        series[SPAN] = span = index_op(ops.mul, span, factor)
        series[TRIPS] = op(
            ops.max_, series[TRIPS], op(ops.to_float, index_op(ops.add, iteration, 1))
        )
        raise_bin(op(ops.floor_div, iteration, span), _peak(builder, derivative))


def _keep_first(card: Row, first: int, value: Value) -> None:
    builder, shape = card.builder, card.builder.shape(value)

    def keep(position: list[Value]) -> None:
        index, rest = list[Value](), position[0]
        for size in reversed(shape):
            index.insert(0, builder.op(ops.floor_mod, rest, size))
            rest = builder.op(ops.floor_div, rest, size)
        element = builder.op(ops.get, value, *index) if value.type.is_array else value
        card[builder.index_op(ops.add, position[0], first)] = element

    if shape:
        size = vectors.product(builder, shape)
        builder.for_each([builder.op(ops.min_, size, SHOWN)], keep)
    else:
        keep([const(0)])


def _peak(builder: Builder, value: Value) -> Value:
    def step(peak: Value, number: Value) -> Value:
        return builder.op(ops.max_, peak, builder.op(ops.abs_, builder.convert(number, F64)))

    return arrays.fold_over(builder, const(0.0), value, step)
