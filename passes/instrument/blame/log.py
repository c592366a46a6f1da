"""The log of events, and the IR functions that write it.

The log is a `Table` of floats, laid out as `columns` says. A *tag* is a float: its sign is + if its
value depends on an input, and its size is the position of the event that made that value NaN or
infinite. A finite value's is 0 if it is exact, or else a fraction that stands for the site which
made it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

from adsil.ir import ops
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.build.wrappers import finish
from adsil.ir.module import NO_DERIVATIVE, Edge, Function, Instruction, Module, Symbol, Value, const
from adsil.ir.source import Frame
from adsil.ir.types import F64, Type
from adsil.passes.autodiff import rules
from adsil.passes.instrument.blame.columns import (
    CALL,
    CALLER,
    CEILING,
    EXPLAINED,
    GROWTH,
    JOINED,
    NONFINITE_SEED,
    REACHED,
    SLACK,
    SLOPE,
    VALUE,
    Site,
)
from adsil.passes.instrument.table import Table


def is_finite(builder: Builder, number: Value) -> Value:
    return builder.cmp("lt", builder.op(ops.abs_, number), math.inf)


def _doubles(builder: Builder, tags: Sequence[Value]) -> list[Value]:
    """A tag has the type of its float, and is worked on as an f64."""
    return [builder.convert(tag, F64) for tag in tags]


def dependence(builder: Builder, tags: Sequence[Value]) -> Value:
    """+0.0 if any tag is positive, else -0.0."""
    signs = [
        builder.op(ops.copysign, 0.0, tag)
        for tag in _doubles(builder, tags)
        if tag is not NO_DERIVATIVE
    ]
    return reduce(lambda a, b: builder.op(ops.add, a, b), signs) if signs else NO_DERIVATIVE


def _event_of(builder: Builder, tag: Value) -> Value:
    return builder.op(ops.floor, builder.op(ops.abs_, tag))


def _is_rounded(builder: Builder, number: Value) -> Value:
    """Whether a float needs the last quarter of its bits, as hardly any exact result does."""
    large = builder.op(ops.mul, number, 2.0 ** (number.type.scalar.bits // 5))
    return builder.cmp("ne", builder.op(ops.sub, builder.op(ops.add, number, large), large), number)


def _origin(builder: Builder, tags: Sequence[Value]) -> Value:
    """The earliest event that any of the tags names, or 0."""

    def earlier(a: Value, b: Value) -> Value:
        low, high = builder.op(ops.min_, a, b), builder.op(ops.max_, a, b)
        return builder.op(ops.select, builder.cmp("eq", low, 0.0), high, low)

    return reduce(earlier, [_event_of(builder, tag) for tag in _doubles(builder, tags)])


class EventLog:
    """The writer of the log. An `event` is the log, a site, the caller, and the numbers."""

    def __init__(self, module: Module, frame: Frame) -> None:
        self.sites: list[Site] = []
        self._module = module
        self._frame = frame
        self._functions: dict[object, Function] = {}
        self.table = Table(module, F64, CEILING + 1)

    def create(self, builder: Builder, probe: Sequence[Value]) -> Value:
        log = builder.op(ops.alloc_tape)
        flags = self.table.append(builder, log)
        for column, number in enumerate(probe, SLACK):
            flags[column] = number
        return log

    def _is_spoilt(self, builder: Builder, log: Value, derivative: Value, tag: Value) -> Value:
        """Whether a derivative is not finite, and is of something that depends on an input."""
        depends = builder.cmp("gt", builder.op(ops.copysign, 1.0, tag), 0.0)
        size, ceiling = builder.op(ops.abs_, derivative), self.table.at(builder, log, 0)[CEILING]
        return builder.op(ops.and_, depends, builder.op(ops.not_, builder.cmp("lt", size, ceiling)))

    def note_call(self, builder: Builder, event: list[Value]) -> Value:
        """The `caller` for the events inside a call."""
        return builder.op(ops.to_float, self._append(builder, CALL, event))

    def merge(self, builder: Builder, log: Value, a: Value, b: Value) -> Value:
        """The tag of what is made from two values."""

        def body(builder: Builder, log: Value, *tags: Value) -> None:
            first = _origin(builder, tags)
            last = builder.op(ops.max_, *(builder.op(ops.abs_, tag) for tag in tags))
            is_bad = builder.cmp("ge", last, 1.0)
            with builder.when(builder.op(ops.and_, is_bad, builder.cmp("gt", last, first))):
                self.table.at(builder, log, builder.op(ops.to_int, last))[JOINED] = first
            size = builder.op(ops.select, is_bad, first, last)
            finish(builder, [builder.op(ops.copysign, size, dependence(builder, tags))])

        return self.call(builder, "merge", body, [log, *_doubles(builder, (a, b))])[0]

    def trace(
        self, builder: Builder, result: Value, sign: Value, tags: list[Value], event: list[Value]
    ) -> Value:
        """The tag of a result, from its dependence and the tags of at most two operands."""

        def body(
            builder: Builder, result: Value, sign: Value, a: Value, b: Value, *event: Value
        ) -> None:
            op = builder.op
            earlier = builder.cmp("gt", op(ops.add, op(ops.abs_, a), op(ops.abs_, b)), 0.0)
            site = op(ops.div, 1.0, op(ops.add, op(ops.to_float, event[1]), 2.0))
            size = op(ops.select, op(ops.or_, earlier, _is_rounded(builder, result)), site, 0.0)
            return_if(builder, is_finite(builder, result), [op(ops.copysign, size, sign)])
            origin = _event_of(builder, self.merge(builder, event[0], a, b))
            return_if(builder, builder.cmp("ne", origin, 0.0), [op(ops.copysign, origin, sign)])
            origin = op(ops.to_float, self._append(builder, VALUE, event))
            finish(builder, [op(ops.copysign, origin, sign)])

        pair = [*tags, NO_DERIVATIVE][:2]
        (tag,) = self.call(builder, "trace", body, [result, sign, *_doubles(builder, pair), *event])
        return builder.convert(tag, result.type)

    def watch(
        self, builder: Builder, operation: Instruction, tags: list[Value], event: list[Value]
    ) -> None:
        """Check what a scalar operation passes back. `tags` are its operands', and its result's."""
        count = len(operation.operands)

        def body(builder: Builder, adjoint: Value, *rest: Value) -> None:
            twin = Instruction(operation.op, list(rest[:count]), (), builder.loc, {})
            twin.results = [rest[count]]
            tags, event = rest[count + 1 : 2 * count + 2], rest[2 * count + 2 :]
            positions = [n for n, _ in rules.inputs(twin)]

            def nonfinite(derivative: Value, among: Sequence[Operand]) -> list[Value]:
                passed = [rules.apply_rule(builder, twin, n, derivative) for n in positions]
                found = [
                    self._is_spoilt(builder, event[0], d, tags[n])
                    for n, d in zip(positions, passed, strict=True)
                ]
                return [builder.op(ops.and_, *pair) for pair in zip(found, among, strict=True)]

            def either(flags: list[Value]) -> Value:
                return reduce(lambda a, b: builder.op(ops.or_, a, b), flags)

            bad = nonfinite(adjoint, [True] * len(positions))
            with builder.when(either(bad)):
                steep = either(nonfinite(builder.op(ops.copy, const(1.0, adjoint.type)), bad))
                self._report(builder, steep, _origin(builder, tags), event)
            finish(builder, [])

        values = [*operation.operands, operation.result, *tags, *event]
        self._observe(builder, operation.result, f"watch_{operation.op.name}", body, values)

    def watch_seed(self, builder: Builder, result: Value, log: Value) -> None:
        """Note whether the derivative that enters a written rule is already not finite."""

        def body(builder: Builder, adjoint: Value, log: Value) -> None:
            with builder.when(builder.op(ops.not_, is_finite(builder, adjoint))):
                self.table.at(builder, log, 0)[NONFINITE_SEED] = 1.0
            finish(builder, [])

        self._observe(builder, result, "watch_seed", body, [log])

    def forget_seeds(self, builder: Builder, log: Value) -> None:
        def body(builder: Builder, adjoint: Value, log: Value) -> None:
            self.table.at(builder, log, 0)[NONFINITE_SEED] = 0.0
            finish(builder, [])

        self._observe(builder, NO_DERIVATIVE, "forget_seeds", body, [log])

    def watch_rule(
        self, builder: Builder, argument: Value, tags: list[Value], event: list[Value]
    ) -> None:
        """Check what a written rule passes back. `tags` are the argument's, and the call's."""

        def body(builder: Builder, adjoint: Value, own: Value, tag: Value, *event: Value) -> None:
            with builder.when(self._is_spoilt(builder, event[0], adjoint, own)):
                fresh = builder.cmp("eq", self.table.at(builder, event[0], 0)[NONFINITE_SEED], 0.0)
                self.table.at(builder, event[0], 0)[NONFINITE_SEED] = 1.0  # once a call
                self._report(builder, fresh, _origin(builder, [tag]), event)
            finish(builder, [])

        self._observe(builder, argument, "watch_rule", body, [*tags, *event])

    def _report(
        self, builder: Builder, steep: Value, origin: Value, event: Sequence[Value]
    ) -> None:
        """Log a non-finite derivative: from a steep partial, an earlier event, or else growth."""

        def body(builder: Builder, steep: Value, origin: Value, *event: Value) -> None:
            log = event[0]
            self.table.at(builder, log, 0)[EXPLAINED] = 1.0
            inherited = builder.op(ops.and_, steep, builder.cmp("ne", origin, 0.0))
            with builder.when(inherited):
                self.table.at(builder, log, builder.op(ops.to_int, origin))[REACHED] = 1.0
            return_if(builder, inherited, [])
            kind = builder.op(ops.select, steep, SLOPE, GROWTH)
            self.table.at(builder, log, self._append(builder, kind, event))[REACHED] = 1.0
            finish(builder, [])

        is_first = builder.cmp("eq", self.table.at(builder, event[0], 0)[EXPLAINED], 0.0)
        with builder.when(builder.op(ops.or_, steep, is_first)):
            self.call(builder, "report", body, [steep, origin, *event])

    def _append(self, builder: Builder, kind: Operand, event: Sequence[Value]) -> Value:
        def body(builder: Builder, kind: Value, log: Value, site: Value, *rest: Value) -> None:
            self.table.widen(CALLER + len(rest))
            row = self.table.append(builder, log)
            for column, number in enumerate((site, kind, NO_DERIVATIVE, NO_DERIVATIVE, *rest)):
                row[column] = number
            finish(builder, [row.position])

        return self.call(builder, "append", body, [builder.op(ops.copy, kind), *event])[0]

    def _function(self, name: str, body: Callable[..., None], types: list[Type]) -> Function:
        key = name, *types
        if key not in self._functions:
            function = Function(f"blame_{name}", map(Value, types), (), self._frame)
            function.attrs["noinline"] = True  # the time to compile is what a user waits for
            self._functions[key] = self._module.add(function)
            body(Builder.at_entry(function), *function.params)
        return self._functions[key]

    def call(
        self, builder: Builder, name: str, body: Callable[..., None], args: list[Value]
    ) -> list[Value]:
        return builder.call(self._function(name, body, [arg.type for arg in args]), args)

    def _observe(
        self,
        builder: Builder,
        value: Value,
        name: str,
        body: Callable[..., None],
        args: list[Value],
    ) -> None:
        observer = self._function(name, body, [value.type.scalar, *(arg.type for arg in args)])
        builder.emit(ops.on_adjoint, value, *args, observer=Symbol(observer.name))


def return_if(builder: Builder, condition: Value, results: list[Value]) -> None:
    early, rest = builder.function.add_block("early"), builder.function.add_block("rest")
    builder.cond_br(condition, Edge(early), Edge(rest))
    builder.block = early
    builder.return_(results)
    builder.block = rest
