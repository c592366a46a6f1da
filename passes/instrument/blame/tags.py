"""Taint analysis at run time: each float's tag is propagated as its tangent would be."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from adsil.ir import ops
from adsil.ir.build import arrays
from adsil.ir.module import NO_DERIVATIVE, Function, Instruction, Module, Value, absent, const
from adsil.ir.types import F64, TAPE
from adsil.passes.autodiff import rules
from adsil.passes.autodiff.activity import Activity
from adsil.passes.autodiff.forward.tangents import Pushforward, Tangents
from adsil.passes.autodiff.shadows import Fields
from adsil.passes.instrument.blame.log import EventLog, dependence
from adsil.passes.instrument.blame.near_ties import move_near_tie
from adsil.passes.instrument.blame.sites import SiteDescriber

_CHOICES = (ops.copy, ops.select)  # their own rules pass a tag on unchanged
_FINITE_PRESERVING = (ops.neg, ops.abs_, ops.seed, ops.settle)
_SUMS = (ops.add, ops.sub)


class Tags(Tangents):
    """Forward mode with tags in place of tangents.

    The function takes two more parameters at the end: the log, and its caller's event.
    """

    def __init__(
        self,
        function: Function,
        activity: Activity,
        fields: Fields,
        module: Module,
        derived: Mapping[str, Pushforward],
        log: EventLog,
    ) -> None:
        super().__init__(function, activity, fields, module, derived)
        self._log = log
        self._describer = SiteDescriber(function)
        self._tape, self._caller = Value(TAPE, "log"), Value(F64, "caller")
        self._watched: set[Value] = set()

    def rewrite(self, twinned_results: Sequence[int]) -> None:
        super().rewrite(twinned_results)
        self.function.params.extend((self._tape, self._caller))

    def visit(self, instruction: Instruction) -> None:
        self._describer.see(instruction)
        op, results = instruction.op, instruction.results
        if op.is_debug:
            return
        if op is ops.tap:  # it shows no tags
            self.builder.block.instructions.append(instruction)
            return
        if op is ops.alloc_array:
            instruction.attrs = {k: v for k, v in instruction.attrs.items() if k != "variable"}
        if op is ops.cmp:
            self._append(instruction)
        elif op in _CHOICES or not (op.is_pure and results and results[0].type.is_float):
            super().visit(instruction)
        elif op in _FINITE_PRESERVING:
            self._append(instruction)
            self.twins[instruction.result] = self.twin(instruction.operands[0])
        elif op is ops.min_ or op is ops.max_:
            self._extremum(instruction)
        else:
            self._arithmetic(instruction)

    def _append(self, instruction: Instruction) -> dict[Value, Value]:
        """Gives the operand that a near tie may move, with what now stands for it."""
        builder, operands = self.builder, instruction.operands
        moved = move_near_tie(builder, self._log, self._tape, instruction, self.twin)
        builder.block.instructions.append(instruction)
        if moved is None:
            return {}
        position, new = moved
        old, operands[position] = operands[position], new
        self._describer.written[new] = old
        return {old: new}

    def _extremum(self, instruction: Instruction) -> None:
        """The winner's tag, or at a tie both."""
        builder, tags = self.builder, [self.twin(value) for value in instruction.operands]
        self._append(instruction)
        for n, value in enumerate(instruction.operands):
            is_nan = builder.cmp("ne", value, value)
            wins = builder.op(ops.or_, builder.cmp("eq", value, instruction.result), is_nan)
            tags[n] = builder.op(ops.select, wins, tags[n], absent(value.type))
        self.twins[instruction.result] = self._merge(*tags)

    def _event(
        self, instruction: Instruction, name: str, operands: Sequence[Value], deep: bool = False
    ) -> list[Value]:
        site, numbers = self._describer.describe(instruction, name, operands, deep)
        self._log.sites.append(site)
        return [self._tape, const(len(self._log.sites) - 1), self._caller, *numbers]

    def _arithmetic(self, instruction: Instruction) -> None:
        builder, op, result = self.builder, instruction.op, instruction.result
        operands = instruction.operands
        tags = [self.twin(v) if v.type.is_float else NO_DERIVATIVE for v in operands]
        inputs = [value for _, value in rules.inputs(instruction)]
        sign = dependence(builder, [self.twin(value) for value in inputs])
        # Whatever the pullback is to report must go on the tape, so plain arithmetic says less.
        event = self._event(instruction, op.name, operands, deep=op not in (*_SUMS, ops.mul))
        moved = self._append(instruction)
        event = [moved.get(number, number) for number in event]
        self.twins[result] = self._log.trace(builder, result, sign, tags, event)
        needed = [value for value in inputs if self.activity.is_needed(value)]
        if not needed or not self.activity.is_needed(result):
            return
        if op in _SUMS:
            # A sum passes its adjoint on, so growth there shows at the next operation watched.
            if len(needed) < 2 or not self._watched.isdisjoint(needed):
                return
            event = self._event(instruction, op.name, ())
        self._watched.add(result)
        self._log.watch(builder, instruction, [*tags, self.twins[result]], event)

    def _matmul(self, matmul: Instruction) -> None:
        """Treat each element as one product, of the largest numbers in its row and its column."""
        builder, (product, left, right) = self.builder, matmul.operands
        sides = [
            self._summarise(left, self.twins[left]),
            self._summarise(*(arrays.transposed(builder, m) for m in (right, self.twins[right]))),
        ]

        def element(index: list[Value]) -> None:
            pairs = list(zip(sides, index, strict=True))
            sizes, tags = ([builder.op(ops.get, s, i, k) for s, i in pairs] for k in (0, 1))
            stand_in = Instruction(ops.mul, sizes, (), builder.loc, {})
            stand_in.results = [builder.op(ops.get, product, *index)]
            before = builder.op(ops.get, self.twins[product], *index)
            event = self._event(matmul, "matmul", sizes)
            tag = self._trace(stand_in.result, self._merge(before, self._merge(*tags)), event)
            builder.emit(ops.set_, self.twins[product], *index, tag)
            if self.activity.is_needed(product):
                self._log.watch(builder, stand_in, [*tags, tag], event)
                builder.emit(ops.set_, product, *index, stand_in.result)

        builder.for_each(builder.shape(product), element)

    def _summarise(self, matrix: Value, tags: Value) -> Value:
        """For each row, its largest magnitude and its tags merged."""
        builder = self.builder
        rows, columns = builder.shape(matrix)
        summary = builder.op(ops.alloc_array, rows, 2, type=F64)

        def row(index: list[Value]) -> None:
            def step(k: Value, state: list[Value]) -> list[Value]:
                size = builder.op(ops.abs_, builder.op(ops.get, matrix, *index, k))
                tag = builder.op(ops.get, tags, *index, k)
                return [builder.op(ops.max_, state[0], size), self._merge(state[1], tag)]

            for k, value in enumerate(builder.fold(columns, [0.0, NO_DERIVATIVE], step)):
                builder.emit(ops.set_, summary, *index, k, value)

        builder.for_each([rows], row)
        return summary

    def _call(self, call: Instruction) -> None:
        if call.attrs["callee"] not in self._derived:
            self._opaque_call(call)
            return
        caller = self._log.note_call(self.builder, self._event(call, "call", ()))
        super()._call(call)
        call.operands += [self._tape, caller]

    def _opaque_call(self, call: Instruction) -> None:
        """A function with a written rule is one operation: each result depends on each argument."""
        builder, log = self.builder, self._log
        name = self._module.functions[call.attrs["callee"]].frame.name
        event = self._event(call, f"{name}()", [v for v in call.operands if v.type.is_float])
        tag: Value = NO_DERIVATIVE
        for argument in (v for v in call.operands if v.type.holds_floats):
            self._trace_given(call, f"{name}()", argument)
            tag = arrays.fold_over(builder, tag, self.twin(argument), self._merge)

        def watched(number: Value, own: Value) -> Value:
            copy = builder.op(ops.copy, number)
            log.watch_rule(builder, copy, [own, tag], event)
            return copy

        def traced(result: Value) -> Value:
            log.watch_seed(builder, result, self._tape)
            return self._trace(result, tag, event)

        for n, argument in enumerate(call.operands):
            if self.activity.is_needed(argument) and argument.type.is_float:
                call.operands[n] = watched(argument, self.twin(argument))
            elif self.activity.is_needed(argument):
                call.operands[n] = arrays.copy_of(builder, argument)
                self._update(call.operands[n], self.twin(argument), lambda v, t: (watched(v, t), t))
        builder.block.instructions.append(call)
        for result in call.results:
            if result.type.is_float:
                self.twins[result] = traced(result)
            elif result.type.holds_floats:
                self.allocate_like([result])
                self._update(result, self.twins[result], lambda v, _: (v, traced(v)))
        log.forget_seeds(builder, self._tape)

    def _trace_given(self, call: Instruction, name: str, argument: Value) -> None:
        """A bad element that no operation made begins at this call."""
        builder = self.builder

        def element(index: list[Value]) -> None:
            number, tag = (builder.op(ops.get, m, *index) for m in (argument, self.twin(argument)))
            tag = self._trace(number, tag, self._event(call, name, [number]))
            builder.emit(ops.set_, self.twin(argument), *index, tag)

        if argument.type.is_array:
            builder.for_each(builder.shape(argument), element)

    def _merge(self, a: Value, b: Value) -> Value:
        return self._log.merge(self.builder, self._tape, a, b)

    def _trace(self, result: Value, tag: Value, event: list[Value]) -> Value:
        return self._log.trace(self.builder, result, dependence(self.builder, [tag]), [tag], event)

    def _update(
        self, array: Value, tags: Value, change: Callable[[Value, Value], tuple[Value, Value]]
    ) -> None:
        builder = self.builder

        def element(index: list[Value]) -> None:
            old = [builder.op(ops.get, memory, *index) for memory in (array, tags)]
            for memory, value in zip((array, tags), change(*old), strict=True):
                builder.emit(ops.set_, memory, *index, value)

        builder.for_each(builder.shape(array), element)
