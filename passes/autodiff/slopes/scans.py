"""Scans: events that are found to a fine fixed step, and points that are picked from a fine grid.

The result is a staircase that stands for a smooth function, and its path has no slope. So a scan
counts as a doubtful search, unless the code goes on to find the place between two steps.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Function, Instruction, Value, const
from adsil.ir.types import F64
from adsil.passes.autodiff.slopes.convergence import convergence_tests, exit_comparisons, incoming
from adsil.passes.autodiff.slopes.decisions import WIDEST_BAND, is_decision
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, near
from adsil.passes.autodiff.slopes.formulas import (
    Editor,
    choose,
    detached,
    either,
    literal,
    load,
    made_by,
    size,
    spelling,
    store,
    uncopied,
)
from adsil.passes.autodiff.terms import Term

_FEWEST_STEPS = 1000  # with fewer, differences could not tell a slope from the stairs
_MOST_VALUES = 200


def watch_scans(dependence: Dependence) -> bool:
    """Says whether it has added anything, which outdates `dependence`."""
    editors = [_Scans(function, dependence).edit() for function in dependence.functions]
    for editor in filter(None, editors):
        editor.finish()
    return any(editors)


class _Scans:
    def __init__(self, function: Function, dependence: Dependence) -> None:
        self._function, self._dependence = function, dependence
        self._loops: Loops = dependence.loops[function]

    def edit(self) -> Editor | None:
        events = [(loop, test) for loop in self._loops.loops for test in self._events(loop)]
        ends = convergence_tests(self._function, self._dependence) if events else {}
        editor, is_changed = Editor(self._function), False
        for loop, test in events:
            if test not in ends and (steps := self._steps(loop)):
                self._watch_event(editor, loop, test, steps)
                is_changed = True
        for loop in self._loops.loops:
            for test, index in self._picks(loop):
                for place, step in self._places(index, loop):
                    count = Term(builder := editor.after(place), index)
                    if step.type.is_array:
                        count = Term(builder, builder.shape(step)[0])
                    _doubt(count, [step], test)
                    is_changed = True
        return editor if is_changed else None

    def _events(self, loop: Loop) -> Iterator[Instruction]:
        """The tests that end it, with nothing afterwards to say how far the last step went."""
        dependence = self._dependence
        for test in dict.fromkeys(test for test, _ in exit_comparisons(self._loops, loop)):
            if test.attrs["predicate"] not in ops.SWAPPED or not is_decision(test, dependence):
                continue
            a, b = map(spelling, test.operands)
            if dependence.excesses.isdisjoint([(a, b), (b, a)]):  # as of a last step, cut to fit
                parts = self._ingredients(test, loop)
                if not self._is_refined(filter(dependence.moves, parts), loop):
                    yield test

    def _ingredients(self, test: Instruction, loop: Loop) -> list[Value]:
        """What one iteration computes the test from."""
        found = list(test.operands)
        carried = list(zip(loop.header.params, loop.latches[0][1].args, strict=True))
        for value in found:
            if self._loops.is_invariant(value, loop) or len(found) > _MOST_VALUES:
                continue
            if any(value is new for _, new in carried) or value in loop.header.params:
                continue
            made = value.definition
            sources = made.operands if made else incoming(self._loops, value)
            found += [v for v in sources if v.type.holds_floats and v not in found]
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
                if node not in loops.block_of or made_by(node, ops.div, ops.call):
                    return True
                home = loops.loop_of[loops.block_of[node]]
                if not loops.contains(home, loop.header) and not loops.counter(home):
                    return True
                if (made := made_by(node, ops.sub)) and made_by(made.operands[1], ops.detach):
                    return True  # the correction of a bisection
        return False

    def _steps(self, loop: Loop) -> dict[Value, Block]:
        """What may be its fixed step: a number, or a grid, and a block that has read that."""
        loops, found = self._loops, []
        counters = loops.inductions(loop)
        for param, new in zip(loop.header.params, loop.latches[0][1].args, strict=True):
            update = made_by(new, ops.add, ops.sub) if param.type.is_float else None
            if update and uncopied(update.operands[0]) is param:
                found += [update.operands[1]]
                found += product.operands if (product := made_by(found[-1], ops.mul)) else []
        steps = dict.fromkeys(map(uncopied, found), loop.header)
        for place, step in (pair for counter in counters for pair in self._grids(counter)):
            steps.setdefault(step, loops.block_of[place.result])
        return {
            step: block
            for step, block in steps.items()
            if loops.is_invariant(step, loop) and not abs(literal(step) or 0.0) > WIDEST_BAND
        }

    def _grids(self, index: Value) -> Iterator[tuple[Instruction, Value]]:
        """Where an index becomes a place, with the step or the array that makes it one."""
        dependence, numbers = self._dependence, [index]
        for number in numbers:
            edges = dependence.smooth if number.type.is_float else dependence.stepped
            for user in edges.later.get(number, ())[:_MOST_VALUES]:
                made = user.definition if isinstance(user, Value) else None
                if made is None or made.result not in self._loops.block_of:
                    continue
                if made.op is ops.get and made.result.type.is_float:
                    grid = made.operands[0]
                    if grid.type.is_array and grid.type.rank == 1 and not dependence.moves(grid):
                        yield made, grid
                elif made.op is ops.mul and number.type.is_float:
                    yield made, made.operands[made.operands[0] is number]
                elif made.op in (ops.to_float, ops.add, ops.copy) and len(numbers) < 8:
                    numbers += [] if dependence.moves(made.result) else [made.result]

    def _picks(self, loop: Loop) -> Iterator[tuple[Instruction, Value]]:
        """The index of the best so far, as `argmin` keeps it, with a test that it comes from."""
        dependence, loops = self._dependence, self._loops
        counters = loops.inductions(loop)
        for param, new in zip(loop.header.params, loop.latches[0][1].args, strict=True):
            if not param.type.is_integer or param in counters or loops.is_invariant(new, loop):
                continue
            options = [] if new.definition else incoming(loops, new)
            options += choice.operands[1:] if (choice := made_by(new, ops.select)) else []
            if param in options and not counters.keys().isdisjoint(map(uncopied, options)):
                code = (i for block in loops.blocks(loop) for i in block.instructions)
                behind = near([new], dependence.stepped.earlier)
                tests = (i for i in code if i.op is ops.cmp and i.result in behind)
                if test := next((i for i in tests if is_decision(i, dependence)), None):
                    yield test, param

    def _places(self, index: Value, loop: Loop) -> Iterator[tuple[Instruction, Value]]:
        dependence, loops = self._dependence, self._loops
        found = [
            (place, step)
            for place, step in self._grids(index)
            if loops.position[loops.block_of[place.result]] >= loop.stop
            and place.result in dependence.differentiated
            and not abs(literal(step) or 0.0) > WIDEST_BAND
        ]
        users = near([place.result for place, _ in found], dependence.smooth.later)
        sums = (made_by(node, ops.add, ops.sub) for node in users if isinstance(node, Value))
        terms = (term for made in sums if made for term in made.operands if term not in users)
        return iter([] if any(map(dependence.moves, terms)) else found)

    def _watch_event(
        self, editor: Editor, loop: Loop, test: Instruction, steps: dict[Value, Block]
    ) -> None:
        count = editor.variable(const(0))
        builder = editor.before(loop.entries[0][0].terminator)
        store(count, Term(builder, const(0)))
        builder = editor.before(loop.latches[0][0].terminator)
        store(count, Term(builder, builder.index_op(ops.add, load(builder, count).value, 1)))
        flow, home = self._loops.flow, self._loops.block_of[test.result]
        counted = loop.header if self._loops.inductions(loop) and len(loop.exits) > 1 else None
        for source, edge in loop.exits:
            known = [step for step, block in steps.items() if flow.dominates(block, source)]
            if known and (source is not counted or flow.dominates(home, source)):
                _doubt(load(editor.before(edge.block.terminator), count), known, test)


def _doubt(count: Term, steps: list[Value], test: Instruction) -> None:
    builder = count.builder
    is_long = Term(builder, builder.cmp("ge", count.value, _FEWEST_STEPS))
    is_fine = reduce(either, (_is_fine(builder, step) for step in steps))
    builder.emit(ops.alarm, choose(is_long & is_fine, 1.0, 0.0).value, search=True).loc = test.loc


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
