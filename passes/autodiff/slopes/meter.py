"""The meter: checks, at almost no cost, that a loop's derivative has converged as its value has.

A loop with several modes adds `SUSPECT` to the count of close decisions as it ends. Observers then
see the derivatives of its state go by, in the order in which the transform makes them. If the last
two are alike, the meter acquits the loop. A suspect that is left rings the alarm.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.build.views import part
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Module, Symbol, Value, const
from adsil.ir.types import F64
from adsil.passes.autodiff.slopes.formulas import (
    Editor,
    choose,
    detached,
    larger,
    load,
    negated,
    size,
    store,
)
from adsil.passes.autodiff.slopes.modes import State
from adsil.passes.autodiff.terms import Term

SUSPECT = 2.0**-30
_ACCURACY = 5e-7
_LAG = 1e3

# The meter's first entry has the acquittals. Each loop has these, and two sums for each state.
_HAS_SAMPLES, _PEAK, _ALLOWED, _SUMS = range(4)


def take_acquittals(builder: Builder, meter: Value) -> Value:
    """Their sum, which leaves the meter as it was before the derivative."""
    total = builder.read(meter, 0)
    builder.write(meter, 0, 0.0)
    return total


class History(NamedTuple):
    """Variables that hold the sizes of a loop's errors so far, and its tolerance."""

    peak: Value
    earlier: Value
    previous: Value
    tolerance: Value


class Trial(NamedTuple):
    judge: Callable[[Term], None]
    steps: Value  # a variable

    def end(self, is_suspect: Term, fall: Term) -> None:
        """A derivative may lag behind the value's `fall`, and has about as far again to go."""
        builder = fall.builder
        steps = Term(builder, builder.convert(load(builder, self.steps).value, F64))
        allowed = larger(Term(builder, builder.convert(fall.value, F64)) * _LAG, _ACCURACY)
        self.judge(choose(is_suspect, allowed / (steps + 1.0), 0.0))


class Meter:
    """That of one function. `arrays` holds it, once a loop needs it."""

    def __init__(self, module: Module, editor: Editor) -> None:
        self._module, self._editor = module, editor
        self.arrays: list[Value] = []
        self._size = 1
        self._observers: dict[tuple[object, ...], Function] = {}

    def try_loop(self, loop: Loop, states: Sequence[State], history: History) -> Trial:
        """Samples the first two iterations, and those that may prove to be the last two."""
        editor, place = self._editor, self._reserve(_SUMS + 2 * len(states))
        steps = editor.variable(const(0))

        def judge(allowed: Term) -> None:
            self._observe(allowed.builder, _judge, const(0.0), place, len(states), allowed.value)

        builder = editor.before(loop.entries[0][0].terminator)
        store(steps, Term(builder, const(0)))
        judge(Term(builder, const(0.0)))

        builder = editor.before(loop.header.instructions[0])
        peak, earlier, previous, tolerance = (load(builder, variable) for variable in history)
        ratio, step = size(previous / earlier), load(builder, steps).value
        ratio = ratio.apply(ops.min_, ratio * ratio, 1.0)
        is_late = (previous * ratio * ratio).compare("le", larger(tolerance * 8.0, peak * 1e-13))
        is_sampled = is_late | ratio.compare("lt", 0.01) | Term(builder, builder.cmp("lt", step, 2))
        parity = builder.op(ops.select, is_sampled.value, builder.op(ops.and_, step, 1), -1)
        store(steps, Term(builder, builder.index_op(ops.add, step, 1)))
        for n, (value, indices) in enumerate(states):
            for axis, index in enumerate(indices):
                value = value if index is None else _at(builder, value, axis, index)
            self._observe(builder, _sample, value, place, place + _SUMS + 2 * n, parity)
        return Trial(judge, steps)

    def _reserve(self, count: int) -> int:
        if not self.arrays:
            builder = self._editor.before(self._editor.function.entry.instructions[0])
            self.arrays.append(builder.new_array(F64, [1]))
        place, self._size = self._size, self._size + count
        allocation = self.arrays[0].definition
        assert allocation is not None
        allocation.operands[0] = const(self._size)
        return place

    def _observe(
        self, builder: Builder, body: Callable[..., None], value: Value, *rest: Operand
    ) -> None:
        watch = builder.emit(
            ops.on_adjoint, value, *self.arrays, *rest, observer=Symbol(""), pure=True
        )
        if (key := (body, value.type)) not in self._observers:
            inside = wrapper(self._module, self._editor.function, "meter", watch.operands)
            body(inside, *inside.function.params)
            self._observers[key] = finish(inside, [])
        watch.attrs = {**watch.attrs, "observer": Symbol(self._observers[key].name)}


def _at(builder: Builder, array: Value, axis: int, index: Value) -> Value:
    """Empty if the index is out of range, since the loop may never use it."""
    bounds = builder.cmp("ge", index, 0), builder.cmp("lt", index, builder.shape(array)[axis])
    is_there = builder.op(ops.and_, *bounds)
    start, count = (builder.op(ops.select, is_there, number, 0) for number in (index, 1))
    return part(builder, array, axis, start, count)


def _sample(
    builder: Builder, derivative: Value, meter: Value, place: Value, sums: Value, parity: Value
) -> None:
    def add(totals: Sequence[Value], index: list[Value]) -> list[Value]:
        if len(index) < derivative.type.rank:
            length = builder.shape(derivative)[len(index)]
            return builder.fold(length, totals, lambda i, inner: add(inner, [*index, i]))
        read = builder.read(derivative, *index) if derivative.type.is_array else derivative
        number = detached(Term(builder, builder.convert(read, F64)))
        terms = (number * _weight(builder, index), size(number))
        pairs = zip(totals, terms, strict=True)
        return [builder.op(ops.add, total, term.value, reorder=True) for total, term in pairs]

    with builder.when(builder.cmp("ge", parity, 0)):
        checksum, length = add([const(0.0)] * 2, [])
        builder.write(meter, builder.index_op(ops.add, sums, parity), checksum)
        has_samples, peak = (builder.index_op(ops.add, place, n) for n in (_HAS_SAMPLES, _PEAK))
        builder.write(meter, has_samples, 1.0)
        builder.write(meter, peak, builder.op(ops.max_, builder.read(meter, peak), length))


def _weight(builder: Builder, index: Sequence[Value]) -> Term:
    """Between 1 and 2, with no symmetry by which a mode could sum to nothing."""
    phase = Term(builder, const(0.3))
    for i in index:
        phase = (phase + Term(builder, builder.convert(i, F64))) * 0.6180339887498949
    return phase - phase.apply(ops.floor, phase) + 1.0


def _judge(
    builder: Builder, _: Value, meter: Value, place: Value, count: Value, given: Value
) -> None:
    def take(entry: Operand) -> Term:
        entry = builder.index_op(ops.add, place, entry)
        number = builder.read(meter, entry)
        builder.write(meter, entry, 0.0)
        return Term(builder, number)

    def add(n: Value, total: list[Value]) -> list[Value]:
        first = builder.index_op(ops.add, builder.index_op(ops.mul, n, 2), _SUMS)
        change = take(first) - take(builder.index_op(ops.add, first, 1))
        return [(Term(builder, total[0]) + size(change)).value]

    has_samples = take(_HAS_SAMPLES).compare("gt", 0.0)
    peak, allowed = take(_PEAK), take(_ALLOWED) + Term(builder, given)
    change = Term(builder, builder.fold(count, [0.0], add)[0])
    is_acquitted = has_samples & allowed.compare("gt", 0.0)
    is_acquitted &= negated(change.compare("gt", allowed * peak))
    builder.write(meter, 0, choose(is_acquitted, SUSPECT, 0.0).value, op=ops.accumulate)
    kept = choose(has_samples, 0.0, allowed)  # for the other end
    builder.write(meter, builder.index_op(ops.add, place, _ALLOWED), kept.value)
