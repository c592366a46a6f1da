"""The meter: checks, at almost no cost, that a loop's derivative has converged as its value has.

A loop with several modes adds `SUSPECT` to the count of close decisions as it ends. Observers then
see the derivatives of its state go by, in the order in which the transform makes them. If the last
two are alike, the meter acquits the loop. A suspect that is left rings the alarm.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.build.views import part
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Instruction, Module, Symbol, Value, const
from adsil.ir.types import F64, I64
from adsil.passes.autodiff.slopes.formulas import (
    TRUE,
    Editor,
    choose,
    detached,
    larger,
    load,
    negated,
    size,
    store,
)
from adsil.passes.autodiff.slopes.modes import Modes
from adsil.passes.autodiff.terms import Term

SUSPECT = 2.0**-30
_ACCURACY = 5e-7
_LAG = 1e3
_PEAK_ONLY = 2  # in place of a parity: the sample only shows how large the derivative has been

# The meter's first entry has the acquittals. Each loop has these, and two sums for each state.
# The numbers that it stores in lists are one more state, whose sum and length are pending.
_HAS_SAMPLES, _PEAK, _ALLOWED, _PENDING, _PENDING_LENGTH, _SUMS = range(6)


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
    judge: Callable[[Term, Term], None]
    steps: Value  # a variable
    is_fed: bool

    def end(self, is_suspect: Term, fall: Term) -> None:
        """A derivative may lag behind the value's `fall`, and has about as far again to go."""
        builder = fall.builder
        steps = Term(builder, builder.convert(load(builder, self.steps).value, F64))
        allowed = larger(Term(builder, builder.convert(fall.value, F64)) * _LAG, _ACCURACY)
        backwards = allowed if self.is_fed else allowed.apply(ops.sqrt, allowed)
        self.judge(*(choose(is_suspect, n / (steps + 1.0), 0.0) for n in (allowed, backwards)))


class Meter:
    """That of one function. `arrays` holds it, once a loop needs it."""

    def __init__(self, module: Module, editor: Editor) -> None:
        self._module, self._editor = module, editor
        self.arrays: list[Value] = []
        self._size = 1
        self._observers: dict[tuple[object, ...], Function] = {}

    def try_loop(self, loop: Loop, modes: Modes, history: History) -> Trial:
        """Samples the first two iterations, and those that may prove to be the last two.

        If the inputs come in only at the start, the first adjoints are unlike in any case. Those
        half-way down are sampled in their place, and must be alike to half the digits.
        """
        states = [state for state in modes.states if state.store is None]
        stores = [state.store for state in modes.states if state.store]
        count = len(states) + bool(stores)
        editor, place = self._editor, self._reserve(_SUMS + 2 * count)
        steps, early = editor.variable(const(0)), editor.variable(const(0))

        def judge(*allowed: Term) -> None:
            given = (number.value for number in allowed)
            self._observe(allowed[0].builder, _judge, const(0.0), place, count, *given)

        builder = editor.before(loop.entries[0][0].terminator)
        for variable in (steps, early):
            store(variable, Term(builder, const(0)))
        judge(*[Term(builder, const(0.0))] * 2)

        builder = editor.before(loop.header.instructions[0])
        peak, earlier, previous, tolerance = (load(builder, variable) for variable in history)
        ratio, step = size(previous / earlier), load(builder, steps).value
        ratio = ratio.apply(ops.min_, ratio * ratio, 1.0)
        is_late = (previous * ratio * ratio).compare("le", larger(tolerance * 8.0, peak * 1e-13))
        taken = step if modes.is_fed else load(builder, early).value
        is_early = Term(builder, builder.cmp("lt", taken, 2))
        is_sampled = is_late | ratio.compare("lt", 0.01) | is_early
        if not stores and all(state.value.type.is_float for state in states):
            is_sampled = Term(builder, TRUE)  # cheaper than to choose
        if not modes.is_fed:
            middle = peak * larger(tolerance, peak * 1e-16)
            is_sampled &= previous.compare("ge", 0.0) & (previous * previous).compare("le", middle)
            more = builder.convert(is_sampled.value, I64)
            store(early, Term(builder, builder.index_op(ops.add, taken, more)))
        unsampled: Value = const(-1)
        if not modes.is_fed:
            unsampled = builder.op(ops.select, builder.cmp("eq", step, 0), _PEAK_ONLY, unsampled)
        parity = is_sampled.choose(
            Term(builder, builder.op(ops.and_, step, 1)), Term(builder, unsampled)
        ).value
        store(steps, Term(builder, builder.index_op(ops.add, step, 1)))
        for n, (value, indices, _) in enumerate(states):
            for axis, index in enumerate(indices):
                value = value if index is None else _at(builder, value, axis, index)
            self._observe(builder, _sample, value, place, place + _SUMS + 2 * n, parity)
        if stores:
            self._try_lists(loop, stores, place, place + _SUMS + 2 * len(states), parity)
        return Trial(judge, steps, modes.is_fed)

    def _try_lists(
        self, loop: Loop, stores: Sequence[Instruction], place: int, sums: int, parity: Value
    ) -> None:
        """Either end of an iteration closes the sum, since a pullback meets them in reverse."""
        editor = self._editor
        serial = editor.variable(const(0))
        for end in (loop.header.instructions[0], loop.latches[0][0].terminator):
            builder = editor.before(end)
            store(serial, Term(builder, const(0)))
            self._observe(builder, _close, const(0.0), place, sums, parity)
        for write in stores:
            builder = editor.before(write)
            number = builder.index_op(ops.add, load(builder, serial).value, 1)
            store(serial, Term(builder, number))
            self._observe(builder, _add_item, write.operands[-1], place, number, parity)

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
        _record(builder, meter, place, sums, parity, add([const(0.0)] * 2, []))


def _record(
    builder: Builder, meter: Value, place: Value, sums: Value, parity: Value, sample: list[Value]
) -> None:
    checksum, length = sample
    has_samples, peak = (builder.index_op(ops.add, place, n) for n in (_HAS_SAMPLES, _PEAK))
    with builder.when(builder.cmp("ne", parity, _PEAK_ONLY)):
        builder.write(meter, builder.index_op(ops.add, sums, parity), checksum)
        builder.write(meter, has_samples, 1.0)
    builder.write(meter, peak, builder.op(ops.max_, builder.read(meter, peak), length))


def _add_item(
    builder: Builder, derivative: Value, meter: Value, place: Value, serial: Value, parity: Value
) -> None:
    with builder.when(builder.cmp("ge", parity, 0)):
        number = detached(Term(builder, builder.convert(derivative, F64)))
        length = larger(size(number), 1e-300)  # so that a sample of zeros counts
        terms = {_PENDING: number * _weight(builder, [serial]), _PENDING_LENGTH: length}
        for entry, term in terms.items():
            at = builder.index_op(ops.add, place, entry)
            builder.write(meter, at, term.value, op=ops.accumulate)


def _close(
    builder: Builder, _: Value, meter: Value, place: Value, sums: Value, parity: Value
) -> None:
    checksum, length = (_take(builder, meter, place, n).value for n in (_PENDING, _PENDING_LENGTH))
    is_sampled = builder.cmp("ne", length, 0.0), builder.cmp("ge", parity, 0)
    with builder.when(builder.op(ops.and_, *is_sampled)):
        _record(builder, meter, place, sums, parity, [checksum, length])


def _take(builder: Builder, meter: Value, place: Value, entry: Operand) -> Term:
    entry = builder.index_op(ops.add, place, entry)
    number = builder.read(meter, entry)
    builder.write(meter, entry, 0.0)
    return Term(builder, number)


def _weight(builder: Builder, index: Sequence[Value]) -> Term:
    """Between 1 and 2, with no symmetry by which a mode could sum to nothing."""
    phase = Term(builder, const(0.3))
    for i in index:
        phase = (phase + Term(builder, builder.convert(i, F64))) * 0.6180339887498949
    return phase - phase.apply(ops.floor, phase) + 1.0


def _judge(
    builder: Builder, _: Value, meter: Value, place: Value, count: Value, given: Value, kept: Value
) -> None:
    """`given` is the change that is allowed here, and `kept` that at the other end of the loop."""
    take = partial(_take, builder, meter, place)

    def add(n: Value, total: list[Value]) -> list[Value]:
        first = builder.index_op(ops.add, builder.index_op(ops.mul, n, 2), _SUMS)
        change = take(first) - take(builder.index_op(ops.add, first, 1))
        return [(Term(builder, total[0]) + size(change)).value]

    has_samples = take(_HAS_SAMPLES).compare("gt", 0.0)
    peak, allowed = take(_PEAK), take(_ALLOWED) + Term(builder, given)
    with builder.when(has_samples.value):
        change = Term(builder, builder.fold(count, [0.0], add)[0])
        is_acquitted = allowed.compare("gt", 0.0) & negated(change.compare("gt", allowed * peak))
        builder.write(meter, 0, choose(is_acquitted, SUSPECT, 0.0).value, op=ops.accumulate)
    left = choose(has_samples, 0.0, Term(builder, kept))
    builder.write(meter, builder.index_op(ops.add, place, _ALLOWED), left.value)
    for entry in (_PENDING, _PENDING_LENGTH):  # of an iteration that was cut short
        take(entry)
