"""The alarm: counts of the close decisions and the doubtful searches that a run meets.

Each count is a sum of floats, which the loop passes know how to vectorise. A function that has one
gives both, after its own results.
"""

from __future__ import annotations

import math
from collections.abc import Container
from functools import cached_property, reduce

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.analysis.reach import reaching
from adsil.ir.build.builder import Builder
from adsil.ir.module import Function, Instruction, Module, Value, const
from adsil.ir.source import Location
from adsil.ir.types import F64
from adsil.passes.autodiff.slopes import decisions
from adsil.passes.autodiff.slopes.convergence import (
    Test,
    has_fallen,
    may_have_sentinel,
    measuring,
    steep_starts,
    true_peak,
    was_gradual,
    was_mended,
)
from adsil.passes.autodiff.slopes.cutoffs import cutoff_of, is_size
from adsil.passes.autodiff.slopes.decisions import Reader
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, entered, reach
from adsil.passes.autodiff.slopes.formulas import (
    FALSE,
    Editor,
    both,
    choose,
    detached,
    either,
    larger,
    literal,
    load,
    made_by,
    negated,
    size,
    smaller,
    store,
)
from adsil.passes.autodiff.slopes.meter import SUSPECT, History, Meter
from adsil.passes.autodiff.slopes.modes import Modes, Series, modes_of
from adsil.passes.autodiff.slopes.pinned import Pins
from adsil.passes.autodiff.terms import Term

COUNTS = (F64, F64)  # of close decisions, and of doubtful searches
_LONGEST_FORMULA = 12  # operations
_UNSEEN = -1.0  # in place of an error's size


class Alarm:
    """Chooses the decisions to watch. `install` then adds the counts."""

    def __init__(self, dependence: Dependence) -> None:
        self._dependence = dependence
        found = {
            function: [i for i in function.instructions() if decisions.is_decision(i, dependence)]
            for function in dependence.functions
        }
        self._pins = {f: Pins(f, dependence, found[f]) for f in dependence.functions}
        # What only feeds a comparison needs no watch, since that has its own.
        comparisons = {
            i.result
            for function, pins in self._pins.items()
            for i in found[function]
            if i.op is ops.cmp and not pins.may_be_pinned(i)
        }
        self._bearing = dependence.bearing(stop=comparisons)
        for function, pins in self._pins.items():  # nor does the search for the largest error
            if any("running" in i.attrs for i in found[function]):
                tests = [test for test in pins.tests if test.result in comparisons]
                self._bearing -= measuring(function, tests, dependence)
        kinks = [i for each in found.values() for i in each if _is_kink(i, dependence)]
        self._kinked = reach((kink.result for kink in kinks), dependence.smooth.later)
        self._watched = {i for each in found.values() for i in each if self._needs_watch(i)}
        self._counting = reaching(dependence.functions, self._can_ring_at)

    @property
    def can_ring(self) -> bool:
        return bool(self._counting)

    @property
    def place(self) -> Location:
        code = (i for function in self._dependence.functions for i in function.instructions())
        return min(filter(self._can_ring_at, code), key=lambda i: not is_spent(i)).loc

    @cached_property
    def _wholly_bearing(self) -> set[Node]:
        return self._dependence.bearing()

    def _can_ring_at(self, instruction: Instruction) -> bool:
        return instruction in self._watched or instruction.op is ops.alarm

    def install(self, home: Module | None) -> bool:
        """Says whether the root gives a meter before its counts. `home` is for its observers."""
        functions = self._dependence.functions
        if self._dependence.is_recursive:
            home = None
        has_meter = False
        for function in functions:
            if function.name in self._counting:
                counter = _Counter(function, self._dependence, self._pins[function], self._kinked)
                own_home = home if function is functions[0] else None
                has_meter |= counter.count(self._watched, self._counting, own_home)
        return has_meter

    def _needs_watch(self, decision: Instruction) -> bool:
        dependence = self._dependence
        is_sign = decision.op is ops.copysign  # whose jump a later comparison would not see
        if decision.result not in (self._wholly_bearing if is_sign else self._bearing):
            return False
        if (tested := decisions.tested_for_nan(decision)) is not None:
            return decisions.is_quotient(tested, dependence)
        if not _is_kink(decision, dependence):
            return True
        # The rules give a kink the mean of its sides, which is right unless it lies in another.
        if decision.result not in dependence.differentiated:
            return False
        is_nested = any(operand in self._kinked for operand in decision.operands)
        return is_nested or decisions.band_of(decision, dependence) is not None


def _is_kink(decision: Instruction, dependence: Dependence) -> bool:
    if decision.op is ops.copysign:
        return not dependence.moves(decision.operands[1])
    return decision.op in decisions.KINKS


def _reader(builder: Builder) -> Reader:
    """Detached, so that a derivative of this derivative finds no decisions in the alarm."""
    return lambda value: detached(Term(builder, value))


class _Counter:
    def __init__(
        self, function: Function, dependence: Dependence, pins: Pins, kinked: Container[Node]
    ) -> None:
        self._function, self._dependence, self._pins = function, dependence, pins
        self._kinked = kinked
        self._editor = Editor(function)
        self._counts = [self._editor.variable(const(0.0)) for _ in COUNTS]

    def count(
        self, watched: Container[Instruction], counting: Container[str], home: Module | None
    ) -> bool:
        function, editor = self._function, self._editor
        self._meter = Meter(home, editor) if home else None
        code = list(function.instructions())
        own = [instruction for instruction in code if instruction in watched]
        tests = self._pins.tests
        loops = self._dependence.loops[function]
        self._pins.add_flags(editor, own)
        for is_loose in self._pins.loose_zeros(editor):
            self._add(0, choose(is_loose, 1.0, 0.0))
        for decision in own:
            loop = loops.loop_of[loops.block_of[decision.result]]
            best = [value for value in decision.operands if value in loop.header.params]
            if decision in tests:
                self._watch_convergence(decision, tests[decision])
            elif "running" in decision.attrs and len(best) == len(loop.exits) == 1:
                self._watch_running(decision, loop, best[0])
            elif not self._watch_arms(decision):
                self._watch(decision)
        for root in steep_starts(tests.values(), loops, self._dependence):
            is_zero = _reader(editor.after(root))(root.result).compare("eq", 0.0)
            self._add(0, choose(is_zero, 1.0, 0.0))
        for instruction in code:
            callee = entered(self._dependence.module, instruction)
            if callee and callee.name in counting:
                self._add_callee(instruction)
            elif instruction.op is ops.alarm:
                count = Term(editor.after(instruction), instruction.operands[0])
                self._add("search" in instruction.attrs, count)
        meters = self._meter.arrays if self._meter else []
        for instruction in code:
            if instruction.op is ops.return_:
                builder = editor.before(instruction)
                instruction.operands += meters
                instruction.operands += [load(builder, count).value for count in self._counts]
        function.result_types += [*(meter.type for meter in meters), *COUNTS]
        editor.finish()
        for block in function.blocks:
            block.instructions = [i for i in block.instructions if not is_spent(i)]
        return bool(meters)

    def _add(self, kind: int, count: Term) -> None:
        total = load(count.builder, self._counts[kind])
        added = count.builder.op(ops.add, total.value, count.value, reorder=True)
        store(self._counts[kind], Term(count.builder, added))

    def _add_callee(self, call: Instruction) -> None:
        counts = [Value(type, "", call) for type in COUNTS]
        call.results += counts
        call.attrs = {**call.attrs, "types": tuple(result.type for result in call.results)}
        if call.op is ops.launch:
            call.attrs = {**call.attrs, "joined": (*call.attrs["joined"], ops.WHOLE, ops.WHOLE)}
        for kind, count in enumerate(counts):
            self._add(kind, Term(self._editor.after(call), count))

    def _watch(self, decision: Instruction) -> None:
        picks = self._picks(decision)
        builder = self._editor.after(picks[-1] if picks[1:] else decision)
        read, band = _reader(builder), decisions.band_of(decision, self._dependence)
        if (tested := decisions.tested_for_nan(decision)) is not None:
            is_close = read(tested).compare("ne", read(tested))
        elif band is None:
            is_close = decisions.is_tied(decision, read)
            if "predicate" in decision.attrs and all(map(self._is_tabled, decision.operands)):
                a, b = map(read, decision.operands)
                is_close = (a - b).compare("eq", 0.0)  # no nudge parts two infinities
            if picks[1:]:  # a tie for the second place is of no account
                is_close &= read(picks[0].result).compare("eq", read(picks[-1].result))
            if cutoff := cutoff_of(decision, self._dependence):
                is_close |= cutoff.covers(read)
            elif inner := self._kinks_within(decision):  # as in `clip`, where only one is ever tied
                is_close &= reduce(either, (decisions.is_tied(kink, read) for kink in inner))
        elif decision.op is not ops.cmp:  # a floor under what has all but vanished is no shortcut
            is_close = read(band.subject).compare("eq", 0.0)
        elif band.gauges:
            is_close = band.holds_or_ties(read)
        else:
            is_close = band.holds(read)
        is_free = negated(self._pins.is_pinned(builder, decision))
        self._add(0, choose(both(is_close, is_free), 1.0, 0.0))

    def _is_tabled(self, value: Value) -> bool:
        """Whether it is an element or a sum with one, as are the costs in a dynamic program."""
        terms = total.operands if (total := made_by(value, ops.add)) else [value]
        return any(made_by(term, ops.get) for term in terms)

    def _picks(self, decision: Instruction) -> list[Instruction]:
        """The `min` or `max` that it is, and those that this alone goes into: `min(a, b, c)`."""
        block_of, found = self._dependence.loops[self._function].block_of, list[Instruction]()
        while len(found) < _LONGEST_FORMULA and (pick := self._as_pick(decision)):
            if block_of[pick.result] is not block_of[(found[0] if found else decision).result]:
                break
            found.append(pick)
            users = self._users(pick)
            if not users or set(users) != {users[0], self._as_pick(users[0])}:
                break
            decision = users[0]
        return found

    def _as_pick(self, decision: Instruction) -> Instruction | None:
        """The choice between its own operands, if that is all that it makes."""
        if decision.op is not ops.cmp:
            return decision if decision.op in (ops.min_, ops.max_) else None
        users = self._users(decision)
        is_choice = len(users) == 1 and users[0].op is ops.select
        return users[0] if is_choice and {*users[0].operands[1:]} == {*decision.operands} else None

    def _users(self, instruction: Instruction) -> list[Instruction]:
        """Comparisons first. None at all, if anything but an operation of this function uses it."""
        dependence, block_of = self._dependence, self._dependence.loops[self._function].block_of
        graphs = dependence.stepped.later, dependence.smooth.later
        nodes = [node for graph in graphs for node in graph.get(instruction.result, ())]
        values = [n for n in nodes if isinstance(n, Value) and n in block_of]
        users = [v.definition for v in values if v.definition and not v.type.is_memory]
        return users if len(users) == len(nodes) else []

    def _watch_arms(self, decision: Instruction) -> bool:
        """Each arm of a branch at a cutoff needs one comparison, since it knows its own side."""
        band, loops = (
            decisions.band_of(decision, self._dependence),
            self._dependence.loops[self._function],
        )
        branch = loops.block_of[decision.result].terminator
        arms = [edge.block for edge in branch.edges]
        if band is None or not band.gauges or branch.operands != [decision.result]:
            return False
        if self._pins.may_be_pinned(decision) or literal(band.centre) != 0:
            return False
        if any(len(loops.flow.incoming[arm]) > 1 for arm in arms):
            return False
        is_below = decision.attrs["predicate"] in (("gt", "ge") if band.side else ("lt", "le"))
        read = _reader(self._editor.after(decision))
        width, bound = band.width(read), read(band.bound)
        for arm, sign in zip(arms, (-1.0, 1.0) if is_below else (1.0, -1.0), strict=True):
            edge = choose(width.compare("ge", 0.0), width * sign, bound)
            subject = _reader(self._editor.before(arm.instructions[0]))(band.subject)
            is_close = subject.compare(
                "le" if sign > 0 else "ge", Term(subject.builder, edge.value)
            )
            self._add(0, choose(is_close, 1.0, 0.0))
        return True

    def _kinks_within(self, kink: Instruction) -> list[Instruction]:
        """Those that feed a kink, if all lie in a short formula. One must be tied to matter."""
        if not _is_kink(kink, self._dependence):
            return []
        formula = [kink]
        for instruction in formula:
            for made in (v.definition for v in instruction.operands if v in self._kinked):
                if made is None or not made.op.is_pure or len(formula) > _LONGEST_FORMULA:
                    return []
                formula += [] if made in formula else [made]
        return [i for i in formula[1:] if decisions.may_decide(i) and _is_kink(i, self._dependence)]

    def _watch_running(self, comparison: Instruction, loop: Loop, best: Value) -> None:
        """Only a tie for the first place matters."""
        editor, (a, b) = self._editor, comparison.operands
        untied = const(math.nan, a.type)
        level = editor.variable(untied)
        store(level, Term(editor.before(loop.entries[0][0].terminator), untied))
        builder = editor.after(comparison)
        read, is_free = _reader(builder), negated(self._pins.is_pinned(builder, comparison))
        is_tied = both(read(a).compare("eq", read(b)), is_free)
        store(level, choose(is_tied, read(best), load(builder, level)))
        builder = editor.before(loop.exits[0][1].block.terminator)
        is_close = load(builder, level).compare("eq", _reader(builder)(best))
        self._add(0, choose(is_close, 1.0, 0.0))

    def _peak(self, loop: Loop, user: Instruction, number: Value) -> Value:
        """A variable with the largest size that a number has had since the loop began."""
        zero = const(0.0, number.type)
        peak = self._editor.variable(zero)
        store(peak, Term(self._editor.before(loop.entries[0][0].terminator), zero))
        builder = self._editor.after(user)
        store(peak, larger(load(builder, peak), size(_reader(builder)(number))))
        return peak

    def _watch_convergence(self, comparison: Instruction, test: Test) -> None:
        """Keeps the size of the error in each iteration, and judges them as the loop ends."""
        editor, loop, (a, b) = self._editor, test.loop, comparison.operands
        loops, unseen = self._dependence.loops[self._function], const(_UNSEEN, a.type)
        variables = [editor.variable(unseen) for _ in range(7)]
        peak, second, earlier, previous, last, old_tolerance, tolerance = variables
        is_trusted = test.is_newton or test.lags
        has_sentinel = may_have_sentinel(loop, loops, self._dependence)
        found = None if is_trusted else modes_of(comparison, test, loops, self._dependence)
        modes = found if isinstance(found, Modes) else None
        parts = (
            [self._peak(loop, *part) for part in found.parts] if isinstance(found, Series) else []
        )

        builder = editor.before(loop.entries[0][0].terminator)
        for variable in variables:
            store(variable, Term(builder, unseen))

        builder = editor.after(comparison)
        read = _reader(builder)
        error = test.band.distance(read) if test.band else size(read(a) - read(b))
        is_pinned = self._pins.is_pinned(builder, comparison)
        if modes:  # a fixed error that is the largest hides the others only from a tiny nudge
            is_pinned = both(is_pinned, error.compare("eq", 0.0))
        error = choose(is_pinned, _UNSEEN, error)
        width = test.band.width(read) if test.band else Term(builder, const(0.0, a.type))
        is_once = loops.loop_of[loops.block_of[comparison.result]] is loop
        for variable, number in ((last, error), (tolerance, width)):
            store(variable, number if is_once else larger(load(builder, variable), number))

        builder = editor.before(loop.latches[0][0].terminator)
        for old, new in ((earlier, previous), (previous, last), (old_tolerance, tolerance)):
            store(old, load(builder, new))
        top, error = load(builder, peak), load(builder, last)
        store(second, larger(load(builder, second), smaller(top, error)))
        store(peak, larger(top, error))
        for variable in (last, tolerance):
            store(variable, Term(builder, unseen))

        trial = None
        if modes and modes.states and self._meter:
            history = History(peak, earlier, previous, old_tolerance)
            trial = self._meter.try_loop(loop, modes, history)

        for _, edge in loop.exits:
            builder = editor.before(edge.block.terminator)
            is_late = Term(builder, FALSE)  # a flag has kept the outcome for the next iteration
            if not loops.flow.dominates(loops.block_of[comparison.result], edge.block):
                is_late = load(builder, last).compare("lt", 0.0)
            top = load(builder, peak)
            top = true_peak(top, load(builder, second)) if has_sentinel else top
            before, error, width = (
                choose(is_late, load(builder, old), load(builder, new))
                for old, new in (
                    (earlier, previous),
                    (previous, last),
                    (old_tolerance, tolerance),
                )
            )
            is_close = error.compare("ge", 0.0) & error.compare("le", width)
            if test.is_newton:
                is_close &= negated(was_mended(top, before, error, width))
            elif not test.lags:
                sizes = [top, before, error, width]
                if test.band and is_size(test.band.subject, self._dependence, squared=True):
                    sizes = [n.apply(ops.sqrt, larger(n, 0.0)) for n in sizes]
                is_gradual = was_gradual(*sizes)
                for part in parts:
                    is_gradual &= has_fallen(load(builder, part), width)
                if modes:
                    is_fast = before.compare("ge", error * 100.0)
                    is_suspect = is_close & is_gradual
                    if not modes.is_fed:  # as in the AGM, whose first adjoints are all unlike
                        third = load(builder, earlier)
                        is_steep = is_fast | third.compare("ge", before * 1e4)
                        is_steep &= (before * top).compare("le", third * third * 100.0)
                        is_suspect &= negated(is_steep)
                    self._add(0, choose(is_suspect, SUSPECT, 0.0))
                    if trial:
                        lag = larger(choose(is_fast, load(builder, earlier), width), before)
                        trial.end(is_suspect, lag / top)
                is_close &= negated(is_gradual)
            self._add(0, choose(is_close, 1.0, 0.0))


def is_spent(instruction: Instruction) -> bool:
    """Whether it only marked a search's doubts, which are now in the count."""
    return instruction.op is ops.alarm and "inner" not in instruction.attrs
