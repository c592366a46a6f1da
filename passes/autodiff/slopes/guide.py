"""The guide: a function run at two points in step, which takes one path for both.

One point is the *base*, and the other is nudged. Each decision falls as it does at the base, unless
it is close there: then it falls as at the nudged point. So the path is the one just beside the
base, and a value that is merely near a kink keeps its own side. The function's own values are the
*real* lane, which is differentiated, and each gets a twin for the other. Either can be the base.

    guided(arguments, twins of those that hold floats, controls) -> results, their twins
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from adsil.ir import ops
from adsil.ir.analysis.cfg import reverse_postorder
from adsil.ir.build import arrays
from adsil.ir.build.builder import Builder
from adsil.ir.build.normalise import normalise
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Const, Function, Instruction, Module, Value, const
from adsil.ir.source import Location
from adsil.ir.types import F64, TAPE, Type
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.shadows import Fields
from adsil.passes.autodiff.slopes import decisions
from adsil.passes.autodiff.slopes.convergence import convergence_tests, measuring
from adsil.passes.autodiff.slopes.cutoffs import cutoff_of
from adsil.passes.autodiff.slopes.decisions import Band, Reader
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, entered
from adsil.passes.autodiff.slopes.formulas import (
    FALSE,
    both,
    choose,
    larger,
    literal,
    made_by,
    negated,
    size,
)
from adsil.passes.autodiff.slopes.judges import Case, Judge, add
from adsil.passes.autodiff.slopes.notebook import postpone_notes
from adsil.passes.autodiff.slopes.sites import (
    BANDS,
    CUTOFFS,
    FUEL,
    INSIDE,
    LIVE,
    REPLAY,
    SERIAL,
    TIE_WEIGHT,
    WHOLE_CUTOFFS,
)
from adsil.passes.autodiff.slopes.ties import weighted_sum
from adsil.passes.autodiff.terms import Term

_DRIFT = 1e-13  # of a sum of steps, by rounding
_FINEST = 1e-13  # a tolerance is not sharpened past this


def add_guide(module: Module, root: Function, inputs: Sequence[int], judge: Judge) -> bool:
    """Rewrite a subject in place. Says whether its derivative is that of its values, with no rule
    or `stop_gradient` in the way.
    """
    for function in module.functions.values():
        normalise(function)
    dependence = Dependence(module, root, Request(inputs, range(len(root.result_types))))
    dependence.move_inner_inputs()
    code = (instruction for f in dependence.functions for instruction in f.instructions())
    is_plain = not any(_overrides_derivative(instruction, dependence) for instruction in code)
    fields, bearing = Fields(module), dependence.bearing()
    guides = [
        _Guide(function, dependence, fields, judge, bearing) for function in dependence.functions
    ]
    for guide in guides:
        guide.rewrite()
    return is_plain


def weighted(module: Module, guided: Function) -> Function:
    """With a cotangent for each result as well, it gives the weighted sum for each lane."""
    count = len(guided.result_types) // 2
    seeds = map(Value, guided.result_types[:count])
    builder = wrapper(module, guided, "weighted", [*guided.params, *seeds])
    if "distinct" in guided.attrs:
        builder.function.attrs["distinct"] = True
    args = builder.function.params
    results = builder.call(guided, args[:-count])
    lanes = results[:count], results[count:]
    return finish(builder, [weighted_sum(builder, lane, args[-count:]) for lane in lanes])


def _overrides_derivative(instruction: Instruction, dependence: Dependence) -> bool:
    is_stop = instruction.op is ops.detach and not instruction.attrs
    is_ruled = instruction.op is ops.call and not entered(dependence.module, instruction)
    results = (dependence.node(result) for result in instruction.results)
    return (is_stop or is_ruled) and not dependence.differentiated.isdisjoint(results)


def _is_twinned(type: Type) -> bool:
    return type.holds_floats or type is TAPE


class _Guide:
    def __init__(
        self,
        function: Function,
        dependence: Dependence,
        fields: Fields,
        judge: Judge,
        bearing: Container[Node],
    ) -> None:
        self._function, self._dependence = function, dependence
        self._fields, self._judge, self._bearing = fields, judge, bearing
        self._has_remedies = any("subject" in i.attrs for i in function.instructions())
        self._tests = convergence_tests(function, dependence)
        used = {value for i in function.instructions() for value in i.uses()}
        self._bands = {
            i: self._tests[i].band if i in self._tests else decisions.band_of(i, dependence)
            for i in function.instructions()
            if decisions.is_decision(i, dependence) and i.result in used
            if self._shapes_derivative(i)
        }
        self._cutoffs = {i: cutoff_of(i, dependence) for i, band in self._bands.items() if not band}
        # What only serves a convergence test has to pick the nudged lane's largest error.
        self._measuring = measuring(function, self._tests, dependence)
        loops = dependence.loops[function]
        self._uncounted = {loop.header for loop in loops.loops if not loops.counter(loop)}
        self._in_loops = {
            i.result for i in self._bands if loops.loop_of[loops.block_of[i.result]].parent
        }
        self._builder = Builder.at_entry(function)
        self._twins: dict[Value, Value] = {}
        self._replaced: dict[Value, Value] = {}
        self._controls = judge.new_controls()
        self._passed = [value for value in self._controls if not isinstance(value, Const)]

    def _shapes_derivative(self, decision: Instruction) -> bool:
        """A kink that only feeds tests is best left to fall as it does in each lane."""
        is_kink = decision.op in decisions.KINKS
        return not is_kink or decision.result in self._dependence.differentiated

    def rewrite(self) -> None:
        function, builder = self._function, self._builder
        for block in function.blocks:
            for param in [param for param in block.params if _is_twinned(param.type)]:
                self._twins[param] = block.add_param(param.type)
        function.params.extend(self._passed)
        for block in reverse_postorder(function):
            *body, last = block.instructions
            block.instructions, builder.block = [], block
            if block in self._uncounted:
                self._burn_fuel(last.loc)
            for instruction in body:
                builder.loc = instruction.loc
                self._visit(instruction)
            for edge in last.edges:
                edge.args += self._twins_of(edge.args)
            if last.op is ops.return_:
                last.operands += self._twins_of(last.operands)
            builder.block.instructions.append(last)
        function.result_types += list(filter(_is_twinned, function.result_types))
        function.substitute(self._replaced)
        postpone_notes(function, self._controls.log)

    def _twin(self, value: Value) -> Value:
        if value.type.is_float and not self._dependence.moves(value):
            return value
        return self._twins.get(value, value)

    def _twins_of(self, values: Sequence[Value]) -> list[Value]:
        return [self._twin(value) for value in values if _is_twinned(value.type)]

    def _term(self, value: Value) -> Term:
        return Term(self._builder, value)

    def _base(self, value: Value) -> Term:
        is_swapped = self._term(self._controls.is_swapped)
        return choose(is_swapped, self._term(self._twin(value)), self._term(value))

    def _nudged(self, value: Value) -> Term:
        is_swapped = self._term(self._controls.is_swapped)
        return choose(is_swapped, self._term(value), self._term(self._twin(value)))

    def _define(self, result: Value, lanes: Callable[[Reader], Term]) -> None:
        self._replaced[result] = lanes(self._term).value
        self._twins[result] = lanes(lambda value: self._term(self._twin(value))).value

    def _share(self, result: Value, number: Term) -> None:
        self._replaced[result] = self._twins[result] = number.value

    def _note(self, entry: int, weight: Term) -> None:
        add(self._controls, const(entry), weight)

    def _is_guided(self, decision: Instruction, kind: str, *case: Term) -> Term:
        bears = decision.result in self._bearing
        return self._judge.is_guided(self._controls, kind, Case(*case), bears)

    def _burn_fuel(self, loc: Location) -> None:
        """A path that the base would never take may go round for ever."""
        builder = self._builder
        builder.loc = loc
        self._note(FUEL, self._term(const(-1.0)))
        is_left = builder.cmp("gt", builder.read(self._controls.log, FUEL), 0.0)
        builder.emit(ops.check, is_left, error="TimeoutError", message="the path has no end")

    def _visit(self, instruction: Instruction) -> None:
        op, attrs = instruction.op, instruction.attrs
        if instruction in self._bands:
            self._decision(instruction)
        elif op is ops.alarm:
            if "inner" in attrs and self._has_remedies:
                self._builder.block.instructions.append(instruction)
            else:
                self._replaced[instruction.result] = FALSE
            if "scan" in attrs:
                self._judge.note(self._controls, "scan", self._base(instruction.operands[0]))
            elif "search" in attrs:
                kind = "inner search" if "inner" in attrs else "search"
                self._judge.note(self._controls, kind, self._base(instruction.operands[0]))
        elif op is ops.detach and "moves" not in attrs:
            base, nudged = (
                self._base(instruction.operands[0]),
                self._nudged(instruction.operands[0]),
            )
            base = choose(base.compare("eq", base), base, nudged)  # past a 0/0, only that is known
            self._share(instruction.result, base.apply(ops.detach, base))
        elif op is ops.inner_input:
            self._inner_input(instruction)
        elif entered(self._dependence.module, instruction):
            self._call(instruction)
        else:
            self._in_both_lanes(instruction)

    def _in_both_lanes(self, instruction: Instruction) -> None:
        op, builder, attrs = instruction.op, self._builder, instruction.attrs
        builder.block.instructions.append(instruction)
        changed = [*instruction.results, *(instruction.operands[n] for n in op.writes)]
        moving = [value for value in changed if self._dependence.moves(value)]
        has_tape = any(value.type is TAPE for value in (*changed, *instruction.operands))
        if op is ops.callback and attrs["host"].startswith(REPLAY):  # it answers once
            self._twins |= {v: arrays.copy_of(builder, v) for v in moving if v.type.is_array}
        elif any(_is_twinned(value.type) for value in (changed if has_tape else moving)):
            # A twin tape is addressed from the real one's positions, so its growth looks unused.
            attrs = {key: value for key, value in attrs.items() if key != "record"}
            if "field" in attrs:
                attrs["field"] = self._fields[attrs["field"]]
            twin = builder.emit(op, *map(self._twin, instruction.operands), **attrs)
            pairs = zip(instruction.results, twin.results, strict=True)
            self._twins.update(pair for pair in pairs if _is_twinned(pair[0].type))

    def _call(self, call: Instruction) -> None:
        call.operands += [*self._twins_of(call.operands), *self._passed]
        for result in [result for result in call.results if _is_twinned(result.type)]:
            self._twins[result] = Value(result.type, "", call)
            call.results.append(self._twins[result])
        call.attrs = {**call.attrs, "types": tuple(result.type for result in call.results)}
        self._builder.block.instructions.append(call)

    def _inner_input(self, instruction: Instruction) -> None:
        """One that the outer nudge has not moved gets a nudge of its own."""
        (operand,), controls = instruction.operands, self._controls
        base, nudged = self._base(operand), self._nudged(operand)
        self._note(SERIAL, self._term(const(1.0)))
        serial = self._term(self._builder.read(controls.log, SERIAL))
        direction = (serial * serial).apply(ops.sin, serial * serial)
        step = self._term(controls.step) * direction
        if operand.type is not F64:
            step = self._term(const(0.0, operand.type))
        nudge = step * choose(base.compare("eq", 0.0), 1.0, size(base))
        nudge = choose(base.compare("eq", nudged), nudge.apply(ops.detach, nudge), 0.0)
        is_swapped = self._term(controls.is_swapped)
        real, twin = self._term(operand), self._term(self._twin(operand))
        self._replaced[instruction.result] = (real + choose(is_swapped, nudge, 0.0)).value
        self._twins[instruction.result] = (twin + choose(is_swapped, 0.0, nudge)).value

    def _decision(self, decision: Instruction) -> None:
        op, operands, result = decision.op, decision.operands, decision.result
        a, b = operands[0], operands[-1]
        zero = const(0.0, a.type)
        if op is ops.cmp and result in self._measuring:
            predicate = decision.attrs["predicate"]
            self._share(result, self._nudged(a).compare(predicate, self._nudged(b)))
        elif op is ops.cmp:
            self._share(result, self._compare(decision, decision.attrs["predicate"], a, b))
        elif op is ops.abs_:
            is_negative = self._compare(decision, "lt", a, zero)
            self._define(result, lambda read: choose(is_negative, -read(a), read(a)))
        elif op is ops.min_ or op is ops.max_:
            wins = self._compare(decision, "gt" if op is ops.min_ else "lt", a, b)
            self._define(
                result, lambda read: choose(wins | read(b).compare("ne", read(b)), read(b), read(a))
            )
        elif op is ops.copysign:
            sign = self._sign(decision, a) * self._sign(decision, b)
            self._define(result, lambda read: read(a) * sign)
        elif op is ops.hypot:
            self._in_both_lanes(decision)
            is_left = negated(decisions.is_tied(decision, self._nudged))
            is_live = decisions.is_tied(decision, self._base) & is_left
            self._note(LIVE, choose(is_live, 1.0, 0.0))
            self._judge.note(self._controls, "cone", choose(is_live, TIE_WEIGHT, 0.0))
        elif op in decisions.ROUNDINGS:
            point = self._beside(decision, self._term(const(0.25, a.type)))
            self._share(result, point.apply(op, point))
        else:
            self._remainder(decision)

    def _compare(self, decision: Instruction, predicate: str, a: Value, b: Value) -> Term:
        band, base = self._bands[decision], self._base
        # `min(dt, end - t)` is tied if `t + dt` is `end`, but for what a loop's sum has lost.
        rests = [
            (*made.operands, other)
            for rest, other in ((a, b), (b, a))
            if (made := made_by(rest, ops.sub)) and literal(other) != 0
        ]
        is_special = band or rests or self._cutoffs[decision] or decision in self._tests
        if not is_special and decisions.tested_for_nan(decision) is None:
            lanes = [self._term(value) for value in (a, b, self._twin(a), self._twin(b))]
            return self._judge.compare(
                self._controls, predicate, lanes, decision.result in self._bearing
            )
        nudged = self._nudged if band is None else self._nudged_in(band, decision)
        is_tied = base(a).compare("eq", base(b))
        for end, start, step in (map(base, rest) for rest in rests):
            is_felt = size(step).compare("gt", size(end) * 1e-9)
            drift = size(end) * (_DRIFT if decision.result in self._in_loops else 0.0)
            is_tied |= size(start + step - end).compare("le", drift) & is_felt
        is_in_band = self._term(FALSE)
        kind = "convergence" if decision in self._tests else "decision"
        if band is not None:
            is_in_band = both(self._reaches(BANDS), band.holds(base))
            has_moved = band.distance(base).compare("ne", band.distance(nudged))
            if decision not in self._tests:  # a loop always ends inside its band
                start = base(band.subject)
                was_inside = is_in_band | start.compare("ne", start)  # past a 0/0, it may have been
                self._note(INSIDE, choose(was_inside & has_moved & band.holds(nudged), 1.0, 0.0))
        elif cutoff := self._cutoffs[decision]:
            is_covered = both(self._reaches(CUTOFFS), cutoff.covers(base))
            is_in_band = is_covered & (self._reaches(WHOLE_CUTOFFS) | cutoff.holds(base))
            nudged, kind = cutoff.narrowed(base, nudged, is_in_band), "cutoff"
            has_moved = base(cutoff.subject).compare("ne", nudged(cutoff.subject))
            self._note(INSIDE, choose(is_covered & has_moved & cutoff.covers(nudged), 1.0, 0.0))
        usual, guided = (read(a).compare(predicate, read(b)) for read in (base, nudged))
        margins = [read(a) - read(b) for read in (base, nudged)]
        if decisions.tested_for_nan(decision) is not None:
            margins, is_tied = [base(a), nudged(a)], self._term(FALSE)
        differs = usual.apply(ops.xor, usual, guided)
        is_guided = self._is_guided(decision, kind, is_tied, is_in_band, *margins, differs)
        return choose(is_guided, guided, usual)

    def _reaches(self, reach: int) -> Term:
        return self._term(
            self._builder.folded(ops.cmp, self._controls.reach, reach, predicate="ge")
        )

    def _nudged_in(self, band: Band, decision: Instruction) -> Reader:
        """Reads the nudged lane, with a band's subject as the user meant it."""
        subject = self._nudged(band.subject)
        if made_by(band.subject, ops.abs_):  # which keeps the base's sign, if it is not at a tie
            subject = size(subject)
        if decision in self._tests and subject.value.type is F64:
            width, sharpness = band.width(self._base), self._term(self._controls.sharpness)
            finer = larger(width * sharpness, width.apply(ops.min_, width, _FINEST))
            is_unsettled = size(subject - self._base(band.subject)).compare("gt", finer)
            is_sharp = sharpness.compare("lt", 1.0) & width.compare("gt", 0.0)
            subject = choose(is_unsettled & is_sharp, larger(subject, width * 2.0), subject)
        return lambda value: subject if value is band.subject else self._nudged(value)

    def _sign(self, decision: Instruction, number: Value) -> Term:
        base, nudged = self._base(number), self._nudged(number)
        usual, guided = (lane.apply(ops.copysign, 1.0, lane) for lane in (base, nudged))
        is_tied = base.compare("eq", 0.0) & nudged.compare("ne", 0.0)
        differs = usual.compare("ne", guided) | is_tied
        is_guided = self._is_guided(
            decision, "decision", is_tied, self._term(FALSE), base, nudged, differs
        )
        sign = choose(is_guided, guided, usual)
        return sign.apply(ops.detach, sign)

    def _beside(self, decision: Instruction, reach: Term) -> Term:
        """The base's first operand, or at a jump a number within `reach` on the nudge's side."""
        operand = decision.operands[0]
        base, nudged = self._base(operand), self._nudged(operand)
        is_moved = base.compare("ne", nudged)
        is_tied = decisions.is_tied(decision, self._base) & is_moved
        is_guided = self._is_guided(
            decision, "decision", is_tied, self._term(FALSE), base, nudged, is_moved
        )
        beside = choose(is_tied, base + reach.apply(ops.copysign, reach, nudged - base), nudged)
        point = choose(is_guided, beside, base)
        return point.apply(ops.detach, point)

    def _remainder(self, decision: Instruction) -> None:
        op, (a, b) = decision.op, decision.operands

        def quotient(dividend: Term, divisor: Term) -> Term:
            ratio = (dividend - dividend.apply(op, dividend, divisor)) / divisor
            return ratio.apply(ops.round_, ratio)

        divisor = self._base(b)
        shared = quotient(self._beside(decision, size(divisor) * 0.25), divisor)

        def rest(read: Reader) -> Term:
            own, extra = read(a).apply(op, read(a), read(b)), quotient(read(a), read(b)) - shared
            return choose(size(extra).compare("gt", 0.0), own + read(b) * extra, own)

        self._define(decision.result, rest)
