"""A gradient that sums up every assignment in a table of fixed size, however long it runs.

A *card* has the last value that a line gave a variable, and its derivative; with a `Focus`, the
last in the iterations and calls that it names. A *series* has the largest derivative of one
variable in each stretch of one loop's iterations, or of the calls that a recursion or a solver
makes of a function.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import call_tree
from adsil.ir.build import arrays, vectors
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import (
    NO_DERIVATIVE,
    Block,
    Function,
    Instruction,
    Module,
    Symbol,
    Value,
    const,
)
from adsil.ir.types import F64, I64, TAPE, Type
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.debuginfo.iterations import Markers, open_loops
from adsil.passes.instrument.blame.columns import Place
from adsil.passes.instrument.blame.sites import place_of
from adsil.passes.instrument.collect.collection import name_variables
from adsil.passes.instrument.collect.sites import Assignment, instrument
from adsil.passes.instrument.preparation import as_written
from adsil.passes.instrument.table import Row, Table

SHOWN = 3  # elements of an array
BINS = 200

STATE = "what the loop carries"  # the name of the series for values and stores of any name

# A card's cells. PEAK is the derivative's largest magnitude, and the shape comes last.
COUNT, KEPT, GIVEN, PEAK, VALUES = range(5)
# After the first elements come the position of the first that is not finite, from 1, and itself.
DERIVATIVES = VALUES + SHOWN + 2
SHAPE = DERIVATIVES + SHOWN + 2
# Whether an assignment is KEPT on its card, and why.
SKIPPED, LAST, FOCUSED = range(3)
# A series' cells: how many iterations a bin spans, how many there were, and the bins.
SPAN, TRIPS, FIRST_BIN = range(3)


class Card(NamedTuple):
    file: str
    line: int
    name: str
    type: Type


class Series(NamedTuple):
    file: str  # of the loop or the function
    line: int
    name: str
    depth: int  # calls between the loop and the variable
    step: str = "iteration"  # or "call"


class Focus(NamedTuple):
    """One run of one operation."""

    stack: Sequence[Place]  # the operation, then its callers
    loops: Sequence[tuple[Place, str, int]]  # each one's place, its kind and the iteration


class Profile(NamedTuple):
    """function(arguments) -> results, the table, gradients. `starts` says where each thing lies."""

    function: Function
    starts: dict[Card | Series, int]


def add_profile(
    module: Module, function: Function, wrt: Sequence[int], focus: Focus | None = None
) -> Profile:
    function = as_written(module, function)  # so that a callee's variables see its caller's loops
    naming, profiler = name_variables(module, function), _Profiler(module, function, focus)
    recording = instrument(module, naming, naming.types, profiler)
    for part in call_tree(module, [recording]):
        profiler.follow_loops(part)
    gradient = add_gradient(module, recording, Level.O0, wrt)  # where every float is active
    builder = wrapper(module, function, "profile", function.params)
    results, position = list(builder.call(gradient, builder.function.params)), -1 - len(wrt)
    results[position] = profiler.table.cells(builder, results[position])
    return Profile(finish(builder, results), profiler.starts)


class _Profiler:
    """The recorder. Its table is one row, which widens for each card and series."""

    def __init__(self, module: Module, root: Function, focus: Focus | None) -> None:
        self.table = Table(module, F64, width=0)
        self.starts: dict[Card | Series, int] = {}
        self._module, self._root, self._focus = module, root, focus
        self._keeping: set[Instruction] = set()  # the last operand of each says whether to keep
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
        builder.call(self._helper(self._keep_value, type, I64), [value, *state, card, LAST])
        self._keeping.add(builder.block.instructions[-1])
        if type.is_differentiable:
            observer = Symbol(self._helper(self._keep_derivative, type, I64).name)
            watch = builder.emit(ops.on_adjoint, value, *state, card, LAST, observer=observer)
            self._keeping.add(watch)
            self._observed[watch] = site.name

    def follow_loops(self, function: Function) -> None:
        """Apply the focus, and observe each variable once more for each loop around it."""
        loops = open_loops(function)
        for block in function.blocks:
            old, block.instructions = block.instructions, []
            for instruction in old:
                builder, markers = (
                    Builder(function, block, instruction.loc),
                    loops.get(instruction, ()),
                )
                if self._focus and instruction in self._keeping:
                    instruction.operands[-1] = _keeps(builder, markers, self._focus)
                # A stored value has its derivative only once the store has been reversed.
                is_store = instruction.op in (ops.set_, ops.accumulate)
                block.instructions += [instruction] * (not is_store)
                for marker in (marker for marker in markers if "axis" not in marker.attrs):
                    if name := self._observed.get(instruction):
                        self._observe(builder, name, instruction.operands[0], marker)
                    for value in _carried(instruction, block, marker, loops):
                        self._observe(builder, STATE, value, marker)
                if instruction in self._observed and not markers:
                    self._observe_calls(builder, instruction)
                block.instructions += [instruction] * is_store

    def _observe_calls(self, builder: Builder, watch: Instruction) -> None:
        """A parameter's card has counted the calls so far."""
        if builder.loc.line == builder.loc.scope.frame.line:
            value, tape, card, _ = watch.operands
            calls = builder.op(ops.to_int, self.table.at(builder, tape, card)[COUNT])
            key = Series(*builder.loc[:2], self._observed[watch], 0, "call")
            self._add_series(builder, key, value, builder.index_op(ops.sub, calls, 1))

    def _observe(self, builder: Builder, name: str, value: Value, marker: Instruction) -> None:
        depth = len(list(builder.loc.stack())) - len(list(marker.loc.stack()))
        key = Series(*marker.loc[:2], name, 0 if name == STATE else depth)
        self._add_series(builder, key, value, *marker.operands)

    def _add_series(self, builder: Builder, key: Series, value: Value, step: Value) -> None:
        series = self._place(key, FIRST_BIN + BINS)
        # A function with no variables is not given the table.
        for tape in (p for p in builder.function.params[-1:] if (p.type, p.name) == (TAPE, "log")):
            observer = Symbol(self._helper(self._keep_size, value.type, I64).name)
            builder.emit(ops.on_adjoint, value, tape, series, step, observer=observer)

    def _make_helper(self, body: Callable[..., None], type: Type, *others: Type) -> Function:
        params = [Value(each) for each in (type, TAPE, I64, *others)]
        builder = wrapper(self._module, self._root, "keep", params)
        builder.function.attrs["noinline"] = True
        value, tape, start, *rest = builder.function.params
        body(self.table.at(builder, tape, start), value, *rest)
        return finish(builder, [])

    def _keep_value(self, card: Row, value: Value, keeps: Value) -> None:
        builder = card.builder
        card[COUNT] = builder.op(ops.add, card[COUNT], 1.0)
        with builder.when(builder.cmp("ne", keeps, SKIPPED)):
            card[KEPT] = keeps
            self._keep_elements(card, VALUES, value)
            for axis, size in enumerate(builder.shape(value)):
                card[SHAPE + axis] = size

    def _keep_derivative(self, card: Row, derivative: Value, keeps: Value) -> None:
        """The pullback meets a line's last value first."""
        builder = card.builder
        is_first = builder.cmp("eq", card[GIVEN], 0.0)
        with builder.when(builder.op(ops.and_, is_first, builder.cmp("ne", keeps, SKIPPED))):
            card[GIVEN], card[PEAK] = 1.0, _peak(builder, derivative)
            self._keep_elements(card, DERIVATIVES, derivative)

    def _keep_elements(self, card: Row, first: int, value: Value) -> None:
        _keep_first(card, first, value)
        if self._focus and value.type.is_float_array:
            _keep_first_bad(card, first + SHOWN, value)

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


def _keeps(builder: Builder, markers: Markers, focus: Focus) -> Value:
    """Whether an assignment here, in these loops, belongs on its card."""
    here, *callers = map(place_of, (builder.loc, *builder.loc.callers()))
    depths = [n for n, place in enumerate(focus.stack) if place[::3] == here[::3]]
    if depths and all(list(focus.stack[n + 1 :][: len(callers)]) != callers for n in depths):
        return const(SKIPPED)  # another call of a function that the focus is in
    keeps, counts = const(LAST), {(place, kind): count for place, kind, count in focus.loops}
    is_there: Value = const(True)
    for marker in markers:
        if (
            count := counts.get((place_of(marker.loc), marker.attrs.get("axis", "loop")))
        ) is not None:
            keeps = const(FOCUSED)
            is_there = builder.op(ops.and_, is_there, builder.cmp("eq", marker.operands[0], count))
    return builder.folded(ops.select, is_there, keeps, SKIPPED)


def _carried(
    instruction: Instruction,
    block: Block,
    marker: Instruction,
    loops: Mapping[Instruction, Markers],
) -> list[Value]:
    """The floats that an instruction hands from one iteration of a loop to a later one."""
    if instruction is marker:
        return [param for param in block.params if param.type.is_float]
    is_store = instruction.op in (ops.set_, ops.accumulate)
    if not is_store:
        return []
    target, value = instruction.operands[0], instruction.operands[-1]
    if not (value.type.holds_floats if target.type is TAPE else target.type.is_float_array):
        return []
    made = target.definition
    while made is not None and made.op.is_view:
        made = made.operands[0].definition
    return [] if made and marker in loops.get(made, ()) else [value]


def _keep_first_bad(card: Row, first: int, array: Value) -> None:
    builder = card.builder

    def step(position: Value, number: Value) -> Value:
        is_bad = builder.op(ops.not_, builder.cmp("lt", builder.op(ops.abs_, number), math.inf))
        position = builder.op(ops.add, position, 1.0)
        with builder.when(builder.op(ops.and_, is_bad, builder.cmp("eq", card[first], 0.0))):
            card[first], card[first + 1] = position, number
        return position

    card[first] = 0.0
    arrays.fold_over(builder, const(0.0), array, step)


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
