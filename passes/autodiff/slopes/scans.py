"""Scans: events that are found to a fine fixed step, and points that are picked from a fine grid.

The result is a staircase that stands for a smooth function, and its path has no slope. So a scan
counts as a doubtful search, unless the code goes on to find the place between two steps.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from itertools import permutations, product

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Function, Instruction, Value, const
from adsil.ir.types import F64, I64
from adsil.passes.autodiff.slopes import convergence
from adsil.passes.autodiff.slopes.decisions import WIDEST_BAND, is_decision
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, near
from adsil.passes.autodiff.slopes.formulas import (
    FALSE,
    Editor,
    choose,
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
from adsil.passes.autodiff.terms import Term

_FEWEST_STEPS = 1000  # with fewer, differences could not tell a slope from the stairs
_MOST_VALUES = 64


def watch_scans(dependence: Dependence) -> bool:
    """Says whether it has added anything, which outdates `dependence`."""
    scans = [_Scans(function, dependence) for function in dependence.functions]
    editors = [each.editor for each in scans if each.watch()]
    for editor in editors:
        editor.finish()
    return bool(editors)


class _Scans:
    def __init__(self, function: Function, dependence: Dependence) -> None:
        self._function, self._dependence = function, dependence
        self._loops, self.editor = dependence.loops[function], Editor(function)
        self._is_changed = False

    def watch(self) -> bool:
        loops = self._loops
        code = self._function.instructions()
        tests = (i for i in code if i.op is ops.cmp and is_decision(i, self._dependence))
        homes = {loops.loop_of[loops.block_of[test.result]] for test in tests}
        deciding = [lp for lp in loops.loops if lp in homes or not homes.isdisjoint(lp.children)]
        for loop in deciding:
            if steps := self._steps(loop):
                self._count(loop, steps, [*self._endings(loop), *self._switches(loop)])
        for place in self._function.instructions() if deciding else ():
            self._watch_pick(place)
        return self._is_changed

    def _steps(self, loop: Loop) -> dict[Value, Block]:
        """What may be its fixed step: a number, or a grid, and a block that has read that."""
        loops, accessed = self._loops, self._dependence.aliasing.accessed
        code = [i for block in loops.blocks(loop) for i in block.instructions]
        updates: list[tuple[Node, Value]] = list(self._carried(loop))
        updates += [(accessed(i), i.operands[-1]) for i in code if i.op is ops.set_]
        found = []
        for holder, new in updates:
            for option in self._options(new, loop) if new.type.is_float else ():
                if update := made_by(option, ops.add, ops.sub):
                    old, change = map(uncopied, update.operands)
                    if holder == (accessed(read) if (read := made_by(old, ops.get)) else old):
                        found += [change, *(m.operands if (m := made_by(change, ops.mul)) else ())]
        steps = dict.fromkeys(map(uncopied, found), loop.header)
        counters = loops.inductions(loop)
        for place in code:
            if (found_place := self._place(place)) and found_place[0] in counters:
                steps.setdefault(found_place[1], loops.block_of[place.result])
        return {
            step: block
            for step, block in steps.items()
            if loops.is_invariant(step, loop) and not abs(literal(step) or 0.0) > WIDEST_BAND
        }

    def _place(self, place: Instruction) -> tuple[Value, Value] | None:
        """The index, if it makes one a place, and the step or the grid by which it does."""
        if place.op is ops.get and place.operands[0].type.is_float_array:
            grid, *index = place.operands
            is_grid = len(index) == 1 and not self._dependence.moves(grid)
            return (uncopied(index[0]), grid) if is_grid else None
        for count, step in permutations(place.operands) if place.op is ops.mul else ():
            if (made := made_by(count, ops.to_float)) and not abs(literal(step) or 0) > WIDEST_BAND:
                return uncopied(made.operands[0]), step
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
                if (end := self._ends.get(test)) and end.band:  # it may have converged, or overshot
                    is_met &= negated(end.band.holds(lambda v: detached(Term(builder, v))))
                yield test, is_met

    @cached_property
    def _ends(self) -> dict[Instruction, convergence.Test]:
        return convergence.convergence_tests(self._function, self._dependence)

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

    def _switches(self, loop: Loop) -> Iterator[tuple[Instruction, Term]]:
        """The tests at which it notes the time or the place, or turns a speed round."""
        dependence, loops = self._dependence, self._loops
        for param, new in self._carried(loop):
            if not param.type.is_float or param not in dependence.differentiated:
                continue
            joins, options = convergence.choices(new, loop, loops)
            usual = next((v for v in map(self._reflected, options) if v in options), None)
            is_noted = any(v is not param and not loops.is_invariant(v, loop) for v in options)
            if is_noted and param in options and not dependence.moves(param):
                usual = None if self._meets_moving(param) else param
            latch = loop.latches[0][0]
            if usual is None or not loops.flow.dominates(loops.block_of[usual], latch):
                continue
            tests = [
                t for t in self._deciding(joins, loop) if usual not in map(uncopied, t.operands)
            ]
            if tests and not self._is_mirrored(tests[0], loop):
                builder = self.editor.before(latch.terminator)
                now, before = (detached(Term(builder, value)) for value in (new, usual))
                yield tests[0], now.compare("ne", before)

    def _reflected(self, value: Value) -> Value | None:
        """The number that it is a negative multiple of."""
        made = made_by(value, ops.neg, ops.mul)
        if made is None or made.op is ops.neg:
            return uncopied(made.operands[0]) if made else None
        for number, factor in permutations(made.operands):
            if negation := made_by(number, ops.neg):
                number = negation.operands[0]
            if negation or (literal(factor) or 0.0) < 0 or made_by(factor, ops.neg):
                return uncopied(number)
        return None

    def _is_mirrored(self, test: Instruction, loop: Loop) -> bool:
        """Whether the excess is handed on, which makes up for the rest of the step."""
        tested = {uncopied(value) for value in test.operands if self._dependence.moves(value)}
        choices = (self._options(new, loop) for _, new in self._carried(loop))
        others = (v for options in choices if tested & set(options) for v in set(options) - tested)
        return any(
            self._dependence.moves(v) and not self._loops.is_invariant(v, loop) for v in others
        )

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

    def _count(
        self, loop: Loop, steps: dict[Value, Block], events: list[tuple[Instruction, Term]]
    ) -> None:
        """Each event comes with whether it has happened in this iteration."""
        if not events:
            return
        editor, flow = self.editor, self._loops.flow
        count, start = editor.variable(const(0)), editor.before(loop.entries[0][0].terminator)
        store(count, Term(start, const(0)))
        builder = editor.before(loop.latches[0][0].terminator)
        store(count, Term(builder, builder.index_op(ops.add, load(builder, count).value, 1)))
        for test, is_met in events:
            has_happened = editor.variable(FALSE)
            store(has_happened, Term(start, FALSE))
            store(has_happened, load(is_met.builder, has_happened) | is_met)
            for source, edge in loop.exits:
                if known := [
                    step for step, block in steps.items() if flow.dominates(block, source)
                ]:
                    builder = editor.before(edge.block.terminator)
                    taken = load(builder, has_happened).choose(load(builder, count), 0)
                    self._doubt(taken, known, test)
        self._is_changed = True

    def _doubt(self, count: Term, steps: list[Value], test: Instruction) -> None:
        builder = count.builder
        is_long = Term(builder, builder.cmp("ge", builder.convert(count.value, I64), _FEWEST_STEPS))
        is_fine = reduce(either, (_is_fine(builder, step) for step in steps))
        mark = builder.emit(ops.alarm, choose(is_long & is_fine, 1.0, 0.0).value, search=True)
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
