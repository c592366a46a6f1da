"""Scans: events that are found to a fine fixed step, and points that are picked from a fine grid.

The result is a staircase that stands for a smooth function, and its path lacks the stairs' slope.
So a scan rings the alarm, unless the code goes on to find the place between two steps.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, reduce
from itertools import islice, permutations, product
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Function, Instruction, Value, const
from adsil.ir.types import F64
from adsil.passes.autodiff.slopes import convergence
from adsil.passes.autodiff.slopes.decisions import ROUNDINGS, WIDEST_BAND, is_decision
from adsil.passes.autodiff.slopes.dependence import (
    Dependence,
    Node,
    entered,
    functions_entered,
    near,
)
from adsil.passes.autodiff.slopes.formulas import (
    Editor,
    choose,
    counted,
    detached,
    either,
    literal,
    load,
    made_by,
    negated,
    size,
    spelling,
    store,
    uncopied,
)
from adsil.passes.autodiff.slopes.roundings import fine_count
from adsil.passes.autodiff.slopes.switches import Switches
from adsil.passes.autodiff.terms import Term

_FEWEST_STEPS = 1000.0  # with fewer, differences could not tell a slope from the stairs
_MOST_VALUES = 64
_DEEPEST = 5  # terms or factors of an update


class _Step(NamedTuple):
    size: Value  # or a grid
    block: Block  # which has read it
    state: Node  # what it advances
    is_clock: bool


class _Event(NamedTuple):
    decision: Instruction
    is_met: Term | None  # None if it is taken to have happened
    steps: list[_Step]
    must_turn: bool = False  # it happens only where the outcome changes


def watch_scans(dependence: Dependence) -> bool:
    """Says whether it has added anything, which outdates `dependence`."""
    switches = _AllSwitches(dependence)
    scans = [_Scans(function, dependence, switches) for function in dependence.functions]
    editors = [each.editor for each in scans if each.watch()]
    for editor in editors:
        editor.finish()
    return bool(editors)


class _AllSwitches:
    def __init__(self, dependence: Dependence) -> None:
        self._dependence, bearing = dependence, cache(dependence.bearing)
        self.ends = cache(lambda function: convergence.convergence_tests(function, dependence))
        self._of = cache(lambda f: Switches(dependence.loops[f], dependence, bearing()))

    def is_switch(self, function: Function, decision: Instruction) -> bool:
        return decision not in self.ends(function) and decision in self._of(function)

    def may_switch(self, instruction: Instruction) -> bool:
        if instruction.op is ops.copysign:
            return self._dependence.moves(instruction.operands[1])
        is_stepped = (
            instruction.attrs.get("predicate") in ops.SWAPPED or instruction.op in ROUNDINGS
        )
        is_stepped = is_stepped and is_decision(instruction, self._dependence)
        return is_stepped and not self._dependence.finds_knots(instruction)


class _Scans:
    def __init__(self, function: Function, dependence: Dependence, switches: _AllSwitches) -> None:
        self._function, self._dependence, self._switches = function, dependence, switches
        self._loops, self.editor = dependence.loops[function], Editor(function)
        self._is_changed, self._lengths = False, set[Instruction]()

    def watch(self) -> bool:
        loops, dependence = self._loops, self._dependence
        code = list(self._function.instructions())
        tests = (i for i in code if i.op is ops.cmp and is_decision(i, dependence))
        homes = {loops.loop_of[loops.block_of[test.result]] for test in tests}
        deciding = {lp for lp in loops.loops if lp in homes or not homes.isdisjoint(lp.children)}
        may_switch = deciding or any(i.op is ops.call or self._switches.may_switch(i) for i in code)
        for loop in loops.loops:
            self._watch_length(loop)
            if may_switch and (steps := self._steps(loop)):
                endings = self._endings(loop) if loop in deciding else ()
                events = [_Event(test, is_met, steps) for test, is_met in endings]
                self._count(loop, [*events, *self._events(loop, steps)])
        for place in code if deciding else ():
            self._watch_pick(place)
        return self._is_changed

    def _steps(self, loop: Loop) -> list[_Step]:
        """What may be its fixed step."""
        loops, accessed = self._loops, self._dependence.aliasing.accessed
        code = [i for block in loops.blocks(loop) for i in block.instructions]
        updates: list[tuple[Node, Value]] = list(self._carried(loop))
        updates += [(accessed(i), i.operands[-1]) for i in code if i.op is ops.set_]
        steps = []
        for holder, new in updates:
            for changes in self._changes(holder, new, loop) if new.type.is_float else ():
                is_clock = all(loops.is_invariant(change, loop) for change in changes)
                is_clock &= holder not in self._dependence.moving
                sizes = self._shared(changes, loop)
                steps += [_Step(size, loop.header, holder, is_clock) for size in sizes]
        counters = loops.inductions(loop)
        for place in code:
            found = self._place(place)
            if found and found[0] in counters and loops.is_invariant(found[1], loop):
                block = loops.block_of[place.result] if found[1].type.is_array else loop.header
                steps.append(_Step(found[1], block, place.result, True))
        return steps

    def _changes(self, holder: Node, new: Value, loop: Loop) -> Iterator[list[Value]]:
        """The terms that are added to what it held, for each way in which any are."""
        pending = [(new, list[Value]())]
        for value, terms in islice(pending, _MOST_VALUES):
            for option in self._options(value, loop):
                read, total = made_by(option, ops.get), made_by(option, ops.add, ops.sub)
                if holder == (self._dependence.aliasing.accessed(read) if read else option):
                    yield from [terms] if terms else []
                elif total and len(terms) < _DEEPEST:
                    pending += [(a, [*terms, b]) for a, b in permutations(total.operands)]

    def _shared(self, terms: list[Value], loop: Loop, depth: int = _DEEPEST) -> list[Value]:
        """The factors of every term that stay as they are, and may be small."""
        factors = [self._factors(uncopied(v), loop, depth) for v in terms if literal(v) != 0]
        return [v for v in factors[0] if all(v in each for each in factors)] if factors else []

    def _factors(self, term: Value, loop: Loop, depth: int) -> list[Value]:
        if (number := literal(term)) is not None:  # all count as one, since they are folded
            return [const(WIDEST_BAND)] if 0 < abs(number) <= WIDEST_BAND else []
        found = [term] if self._loops.is_invariant(term, loop) else []
        made, options = term.definition, self._options(term, loop)
        if not depth:
            return found
        if made and made.op in (ops.mul, ops.div, ops.neg):
            factors = made.operands[: 1 + (made.op is ops.mul)]
            return found + [v for f in factors for v in self._shared([f], loop, depth - 1)]
        if made and made.op in (ops.add, ops.sub):
            options = made.operands
        return found or ([] if options == [term] else self._shared(options, loop, depth - 1))

    def _place(self, place: Instruction) -> tuple[Value, Value] | None:
        """The index, if it makes one a place, and the step or the grid by which it does."""
        if place.op is ops.get and place.operands[0].type.is_float_array:
            grid, *index = place.operands
            is_grid = len(index) == 1 and not self._dependence.moves(grid)
            return (uncopied(index[0]), grid) if is_grid else None
        for count, step in permutations(place.operands) if place.op is ops.mul else ():
            if (whole := counted(count)) and not abs(literal(step) or 0) > WIDEST_BAND:
                return whole, step
        return None

    def _carried(self, loop: Loop) -> Iterator[tuple[Value, Value]]:
        return zip(loop.header.params, loop.latches[0][1].args, strict=True)

    def _options(self, value: Value, loop: Loop) -> list[Value]:
        """What the branches of one iteration pick it from."""
        return convergence.choices(value, loop, self._loops)[1]

    def _endings(self, loop: Loop) -> Iterator[tuple[Instruction, Term]]:
        """The tests that end it, with nothing afterwards to say how far the last step went."""
        dependence = self._dependence
        for test, outcome in convergence.exit_comparisons(self._loops, loop):
            parts = self._ingredients(test, loop)
            moving = [part for part in parts if dependence.moves(part)]
            is_ordering = test.attrs["predicate"] in ops.SWAPPED
            if not moving or (is_decision(test, dependence) and not is_ordering):
                continue
            ends = (v for v in test.operands if self._loops.is_invariant(v, loop) and v in moving)
            gaps = (map(spelling, pair) for pair in product(ends, parts))
            if any({(a, b), (b, a)} & dependence.excesses for a, b in gaps):
                continue  # what is left makes a last, shorter step
            if not self._is_refined(moving, loop):
                result = Term(builder := self.editor.after(test), test.result)
                is_met = result if outcome else negated(result)
                end = self._switches.ends(self._function).get(test)
                if end and end.band:  # it may have converged, or overshot
                    is_met &= negated(end.band.holds(lambda v: detached(Term(builder, v))))
                yield test, is_met

    def _ingredients(self, test: Instruction, loop: Loop) -> list[Value]:
        """What one iteration computes the test from."""
        found, carried = list(test.operands), list(self._carried(loop))
        for value in found:
            is_state = any(value in pair for pair in carried)
            if is_state or self._loops.is_invariant(value, loop) or len(found) > _MOST_VALUES:
                continue
            made = value.definition
            sources = made.operands if made else convergence.incoming(self._loops, value)
            found += [v for v in sources if not v.type.is_integer and v not in found]
        return [*found, *(v for pair in carried if not set(pair).isdisjoint(found) for v in pair)]

    def _is_refined(self, values: Iterable[Value], loop: Loop) -> bool:
        """Whether they go into a later quotient or search, as they do to interpolate."""
        dependence, loops = self._dependence, self._loops

        def is_later(node: Node) -> bool:
            if not isinstance(node, Value) or node not in loops.block_of or node.type.is_memory:
                return True
            return loops.position[loops.block_of[node]] >= loop.stop

        later = dependence.smooth.later
        users = [user for value in values for user in later.get(dependence.node(value), ())]
        users += [u for p in loop.header.params if p in users for u in later.get(p, ())]
        for node in near(filter(is_later, users), later) & dependence.differentiated:
            if isinstance(node, Value) and not node.type.is_memory and is_later(node):
                made = node.definition
                if node not in loops.block_of or (made and made.op is ops.call):
                    return True
                if made and made.op is ops.div and literal(made.operands[1]) is None:
                    return True
                if made and made.op is ops.sub and made_by(made.operands[1], ops.detach):
                    return True  # the correction of a bisection
        return False

    def _events(self, loop: Loop, steps: list[_Step]) -> Iterator[_Event]:
        """Its switches on a state or on the time, each with its own steps and the common ones."""
        dependence, switches = self._dependence, self._switches
        exits = {test for test, _ in convergence.exit_comparisons(self._loops, loop)}
        code = [i for block in self._loops.blocks(loop) for i in block.instructions]
        found = [(self._function, i) for i in code if i not in exits]
        for callee in dict.fromkeys(filter(None, (entered(dependence.module, i) for i in code))):
            callees = functions_entered(dependence.module, callee)
            found += [(f, i) for f in callees if f is not self._function for i in f.instructions()]
        steps = [step for step in steps if not step.size.type.is_array]
        # A rate that is small only by its unit is an input, and advances one state.
        states = Counter(size for size, _ in {(step.size, step.state) for step in steps})
        common = {s.size: s for s in steps if s.is_clock or states[s.size] > 1}
        by_state: dict[Node, list[_Step]] = {
            param: [] for param in loop.header.params if param.type.is_float
        }
        for step in steps:
            by_state.setdefault(step.state, []).extend(
                [] if dependence.moves(step.size) else [step]
            )
        order = {state: n for n, state in enumerate(by_state)}
        for function, decision in (pair for pair in found if switches.may_switch(pair[1])):
            tested = near(decision.operands, dependence.smooth.earlier) & by_state.keys()
            own = [
                step for state in sorted(tested, key=order.__getitem__) for step in by_state[state]
            ]
            own += islice(common.values(), _DEEPEST if tested else 0)
            if own and switches.is_switch(function, decision):
                # To see if it turns takes time, which a step that may be coarse must not cost.
                outcome, is_fine = None, any(literal(step.size) for step in own)
                if is_fine and function is self._function and decision.op not in ROUNDINGS:
                    outcome = Term(self.editor.after(decision), decision.result)
                    if decision.op is ops.copysign:
                        outcome = detached(outcome).compare("gt", 0.0)
                yield _Event(decision, outcome, own, outcome is not None)

    def _watch_length(self, loop: Loop) -> None:
        """`range(int(end / step))`."""
        dependence, counter = self._dependence, self._loops.counter(loop)
        limits = [counter.limit] if counter else []
        for limit in limits:
            rounding = limit.definition
            if rounding is None or rounding in self._lengths or len(limits) > _MOST_VALUES:
                continue
            if rounding.op is not ops.to_int:
                limits += [v for v in rounding.operands if not v.type.is_float]
            elif scaled := fine_count(rounding, dependence):
                self._lengths.add(rounding)
                builder = self.editor.after(rounding)
                factor = detached(Term(builder, scaled.factor))
                step = factor if scaled.is_quotient else 1.0 / factor
                self._doubt(Term(builder, limit), [step.value], rounding)

    def _deciding(
        self, starts: Iterable[Node], loop: Loop, by_masks: bool = False
    ) -> list[Instruction]:
        """The comparisons in a loop that pick a value: by data, or by the branch just above."""
        dependence, loops = self._dependence, self._loops
        nodes, found = list(starts), []
        for node in nodes:
            made = node.definition if isinstance(node, Value) else None
            sources = list(dependence.stepped.earlier.get(node, ())[:_MOST_VALUES])
            if isinstance(node, Block):
                is_inside = node in loops.loop_of and loops.loop_of[node].parent
                sources = [s for s in sources if isinstance(s, Value)] if is_inside else []
            elif made and made.op is ops.cmp and is_decision(made, dependence):
                home = loops.block_of.get(made.result)
                found += [made] if home and loops.contains(loop, home) else []
                continue
            elif not by_masks and (
                not isinstance(node, Value) or node.type.is_memory or self._is_tally(node)
            ):
                continue
            nodes += [s for s in sources if s not in nodes and len(nodes) < _MOST_VALUES]
        return found

    def _is_tally(self, value: Value) -> bool:
        """Whether it counts cases, and so is a share and no place."""
        loops = self._loops
        if not (value.type.is_integer and value in loops.block_of):
            return False
        loop = loops.loop_of[loops.block_of[value]]
        if not loop.parent or value not in loop.header.params or value in loops.inductions(loop):
            return False
        sums = (made_by(v, ops.add) for v in self._options(dict(self._carried(loop))[value], loop))
        return any(made and value in made.operands for made in sums)

    def _meets_moving(self, place: Value) -> bool:
        """Whether the code adds to it, as it does to interpolate."""
        users = near([place], self._dependence.smooth.later)
        sums = (made_by(node, ops.add, ops.sub) for node in users if isinstance(node, Value))
        terms = (term for made in sums if made for term in made.operands if term not in users)
        return any(map(self._dependence.moves, terms))

    def _watch_pick(self, place: Instruction) -> None:
        """`grid[i]` or `i * step`, where an earlier loop has chosen `i`, or has masked the grid."""
        dependence, loops = self._dependence, self._loops
        found = self._place(place)
        if found is None or place.result not in dependence.differentiated:
            return
        (index, step), block = found, loops.block_of[place.result]
        if index in loops.inductions(loops.loop_of[block]):
            return
        by_masks = step.type.is_array and loops.loop_of[block] is loops.root
        tests = self._deciding([index], loops.root, by_masks)
        tests += self._deciding([dependence.node(step)], loops.root, True) if by_masks else []
        homes = ((test, loops.loop_of[loops.block_of[test.result]]) for test in tests)
        tests = [test for test, home in homes if not loops.contains(home, block)]
        if tests and not self._meets_moving(place.result):
            builder = self.editor.after(place)
            count = builder.shape(step)[0] if step.type.is_array else index
            self._doubt(Term(builder, count), [step], tests[0])

    def _count(self, loop: Loop, events: list[_Event]) -> None:
        if not events:
            return
        editor, flow = self.editor, self._loops.flow
        start = editor.before(loop.entries[0][0].terminator)
        count, builder = editor.variable(const(0)), editor.before(loop.latches[0][0].terminator)
        store(count, Term(start, const(0)))
        store(count, Term(builder, builder.index_op(ops.add, load(builder, count).value, 1)))
        for decision, is_met, steps, must_turn in events:
            tally = editor.variable(const(0.0) if must_turn else const(False))
            store(tally, Term(start, const(0.0) if must_turn else const(is_met is None)))
            if is_met is not None and must_turn:
                # A sum, which can be vectorised. It is NaN once it has had both infinities.
                terms = load(is_met.builder, tally).value, choose(is_met, math.inf, -math.inf).value
                store(tally, Term(is_met.builder, is_met.builder.op(ops.add, *terms, reorder=True)))
            elif is_met is not None:
                store(tally, load(is_met.builder, tally) | is_met)
            for source, edge in loop.exits:
                if known := {s.size: None for s in steps if flow.dominates(s.block, source)}:
                    total = load(builder := editor.before(edge.block.terminator), tally)
                    has_happened = total.compare("ne", total) if must_turn else total
                    self._doubt(has_happened.choose(load(builder, count), 0), [*known], decision)
        self._is_changed = True

    def _doubt(self, count: Term, steps: list[Value], test: Instruction) -> None:
        builder = count.builder
        is_long = Term(builder, builder.cmp("ge", builder.convert(count.value, F64), _FEWEST_STEPS))
        is_fine = reduce(either, (_is_fine(builder, step) for step in steps))
        mark = builder.emit(ops.alarm, choose(is_long & is_fine, 1.0, 0.0).value, scan=True)
        mark.loc, self._is_changed = test.loc, True


def _is_fine(builder: Builder, step: Value) -> Term:
    """A grid must be even, too."""
    if not step.type.is_array:
        length = size(detached(Term(builder, step)))
        return length.compare("gt", 0.0) & length.compare("le", WIDEST_BAND)
    last = builder.index_op(ops.sub, builder.shape(step)[0], 1)
    places = [builder.read(step, n) for n in (const(0), builder.op(ops.min_, last, 1), last)]
    first, second, end = (Term(builder, builder.convert(place, F64)) for place in places)
    mean = (end - first) / Term(builder, builder.convert(last, F64))
    is_even = size(second - first - mean).compare("lt", size(mean) * 0.1)
    return is_even & _is_fine(builder, mean.value)
