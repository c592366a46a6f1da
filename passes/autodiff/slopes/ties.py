"""The whole remedy for mere ties, which are its commonest case, as one function.

It does what `adsil.api.slopes.sides` would: it takes the mean slope of the paths to either side, if
their values are the point's own. For anything else its verdict is NaN, and that module takes over.

    (arguments, results, seeds, the path's derivatives, limits) -> verdict, derivatives

The verdict is 0 if the nudge has moved no tie.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.build import arrays, vectors
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Module, Value, const
from adsil.ir.types import F32, F64
from adsil.passes.autodiff.slopes.formulas import choose, size
from adsil.passes.autodiff.slopes.judges import LOG
from adsil.passes.autodiff.slopes.sites import FIRST_SITE, FUEL, INSIDE, LIVE, SMALL, rounding_of
from adsil.passes.autodiff.terms import Term

_LEAST_UNIT = 1e-6  # of a 0, below which rounding may absorb its nudge
_RESIZED = "the result has another shape beside the point"


class Limits(NamedTuple):
    """The last parameters."""

    generic: Value  # a direction, with a number for each input
    step: Value
    tiny: Value  # the size below which an input may lie in a band round 0
    fuel: Value


def one_side(module: Module, guided: Function, seeds: int) -> Function:
    """Takes fuel in place of the log, which `seeds` follow, and gives `LIVE` in place of twins."""
    position, count = len(guided.params) - seeds - 1, len(guided.result_types) // 2
    params = [Value(F64) if n == position else p for n, p in enumerate(guided.params)]
    builder = wrapper(module, guided, "side", params)
    builder.function.attrs["distinct"] = True
    args, log = list(builder.function.params), builder.new_array(F64, [FIRST_SITE])
    builder.write(log, FUEL, args[position])
    args[position] = log
    results = builder.call(guided, args)[:count]
    live, inside = (Term(builder, builder.read(log, entry)) for entry in (LIVE, INSIDE))
    return finish(builder, [*results, choose(inside.compare("eq", 0.0), live, math.nan).value])


def add_tie_breaker(
    module: Module, subject: Function, side: Function, inputs: Sequence[int], is_reverse: bool
) -> Function:
    """`side` is the derivative of `one_side`, which in reverse mode is of a weighted sum."""
    side.attrs["noinline"] = True
    arity, count = len(subject.params), len(subject.result_types)
    outputs, wrt = [*map(Value, subject.result_types)], [subject.params[n] for n in inputs]
    given = [*subject.params, *outputs, *([*outputs, *wrt] if is_reverse else [*wrt, *outputs])]
    builder = wrapper(module, subject, "ties", [*given, Value(LOG), *map(Value, [F64] * 3)])
    given, limits = builder.function.params[:-4], Limits(*builder.function.params[-4:])
    args, outputs, rest = given[:arity], given[arity:][:count], given[arity + count :]
    seeds, path = (rest[:count], rest[count:]) if is_reverse else (rest[:-count], rest[-count:])
    written, verdict = written_parameters(module, subject), builder.new_array(F64, [])
    is_single = any(value.type.scalar is F32 for value in (*wrt, *outputs))
    rounding = rounding_of(2.0 ** (-23 if is_single else -52))

    def own(values: Sequence[Value]) -> list[Value]:
        return [arrays.copy_of(builder, v) if n in written else v for n, v in enumerate(values)]

    def require(condition: Term) -> None:
        builder.write(verdict, choose(condition, 0.0, math.nan).value, op=ops.accumulate)

    def nudged(number: Value, start: Value) -> list[Value]:
        """Both ways. `start` is where its part of the direction lies."""
        largest = arrays.fold_over(
            builder,
            const(0.0),
            number,
            lambda m, v: builder.op(ops.max_, m, size(_wide(builder, v)).value),
        )
        unit = Term(builder, largest)
        require(unit.compare("lt", math.inf))
        unit = choose(unit.compare("gt", 0.0) & unit.compare("lt", SMALL), unit, 1.0)
        is_felt = unit.compare("ge", _LEAST_UNIT)

        def both_ways(x: Term, generic: Term) -> list[Term]:
            is_zero = x.compare("eq", 0.0)
            require(size(x).compare("ge", Term(builder, limits.tiny)) | (is_zero & is_felt))
            nudge = choose(is_zero, unit, size(x)) * generic * Term(builder, limits.step)
            return [x + nudge, x - nudge]

        return _mapped(
            builder, both_ways, 2, number, vectors.piece(builder, limits.generic, start, number)
        )

    def check_level(value: Term, found: Term) -> list[Term]:
        require(size(found - value).compare("le", size(value) * rounding))
        return []

    def mean(old: Term, ahead: Term, behind: Term) -> list[Term]:
        slope = (ahead + behind) * 0.5
        require(size(slope + old).compare("lt", math.inf))
        return [slope]

    if is_reverse:
        outputs = [_value(builder, subject, lambda: own(args), outputs, seeds)]
    starts = vectors.offsets(builder, [args[n] for n in inputs])
    moved = {n: nudged(args[n], start) for n, start in zip(inputs, starts, strict=False)}
    slopes = []
    for way in range(2):
        other = own([moved[n][way] if n in moved else arg for n, arg in enumerate(args)])
        twins = [value for value in other if value.type.holds_floats]
        step = builder.op(ops.mul, limits.step, -1.0 if way else 1.0)
        results = builder.call(side, [*own(args), *twins, step, limits.fuel, *seeds])
        for pair in zip(outputs, results, strict=False):
            _mapped(builder, check_level, 0, *pair)
        builder.write(verdict, results[len(outputs)], op=ops.accumulate)
        slopes.append(results[len(outputs) + 1 :])
    means = [_mapped(builder, mean, 1, *three)[0] for three in zip(path, *slopes, strict=True)]
    return finish(builder, [builder.read(verdict), *means])


def _value(
    builder: Builder,
    subject: Function,
    args: Callable[[], list[Value]],
    outputs: list[Value],
    seeds: list[Value],
) -> Value:
    """The weighted sum of the results. A gradient may have left its one result out, as a NaN."""
    total = builder.new_array(F64, [])
    builder.write(total, weighted_sum(builder, outputs, seeds))
    if len(outputs) == 1 and outputs[0].type.is_float:
        with builder.when(builder.cmp("ne", outputs[0], outputs[0])):
            builder.write(total, weighted_sum(builder, builder.call(subject, args()), seeds))
    return builder.read(total)


def weighted_sum(builder: Builder, outputs: Sequence[Value], seeds: Sequence[Value]) -> Value:
    total = builder.new_array(F64, [])

    def add(result: Term, seed: Term) -> list[Term]:
        term = choose(seed.compare("eq", 0.0), 0.0, result * seed)
        builder.write(total, term.value, op=ops.accumulate)
        return []

    for pair in zip(outputs, seeds, strict=True):
        _mapped(builder, add, 0, *pair)
    return builder.read(total)


def _wide(builder: Builder, number: Value) -> Term:
    return Term(builder, builder.convert(number, F64))


def _mapped(
    builder: Builder, body: Callable[..., list[Term]], count: int, *values: Value
) -> list[Value]:
    """`count` values like the first, from numbers or the elements of arrays, by way of doubles."""
    type = values[0].type
    if not type.is_array:
        results = body(*(_wide(builder, value) for value in values))
        return [builder.convert(result.value, type) for result in results]
    shape = builder.shape(values[0])
    for other in values[1:]:  # as for `x[x > 0]`, which counts as the edge of a domain
        for sizes in zip(shape, builder.shape(other), strict=True):
            builder.emit(ops.check, builder.cmp("eq", *sizes), error="ValueError", message=_RESIZED)
    made = [builder.new_array(type.element, shape, uninit=True) for _ in range(count)]

    def element(index: list[Value]) -> None:
        results = body(*(_wide(builder, builder.read(value, *index)) for value in values))
        for array, result in zip(made, results, strict=True):
            builder.write(array, *index, builder.convert(result.value, type.scalar))

    builder.for_each(shape, element)
    return made
