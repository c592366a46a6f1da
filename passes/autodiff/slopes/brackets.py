"""Gives a search the derivative of its root, by the implicit function theorem.

The deciding comparison has a *margin*, which is 0 at the root. Each iteration moves the bracket by
a Newton step on `margin - detach(margin)`. That changes no value, and brings the margin's
derivatives of every order to 0. The step's gain is a secant through the last two trials.

The step is only taken while the secants agree and the root is in reach. A search that ends
otherwise, or that has no such margin, is counted as doubtful, and the remedy then checks it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.analysis.memory import base_of
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.module import Block, Instruction, Value, const
from adsil.passes.autodiff.slopes.convergence import convergence_tests, exit_comparisons, incoming
from adsil.passes.autodiff.slopes.decisions import is_decision
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, reach
from adsil.passes.autodiff.slopes.formulas import (
    Editor,
    ahead_of,
    anchored,
    choose,
    formula_of,
    larger,
    literal,
    load,
    made_by,
    negated,
    size,
    store,
    uncopied,
)
from adsil.passes.autodiff.slopes.searches import FEWEST_STEPS, Search, find_searches
from adsil.passes.autodiff.terms import Term

_AGREEMENT = 0.25  # between two secants
_NOISE = 1e-6  # of the first step: below this, secants may be rounding errors

# What is remembered from one iteration to the next. All start at 0, and a flag is 0 or 1.
_STATE = (
    "trial",
    "margin",
    "secant",
    "gain",
    "trusted",
    "span",
    "below",
    "above",
    "steps",
    "doubt",
)

State = dict[str, Term]


class Margin(NamedTuple):
    """`left - right`, which is known once `decision` has run."""

    decision: Instruction
    left: Value
    right: Value

    def emit(self, builder: Builder) -> Term:
        return Term(builder, self.left) - Term(builder, self.right)


def correct_all(dependence: Dependence) -> bool:
    """Says whether it has found any search, which outdates `dependence`."""
    rewrites = [_rewrite_of(readings, dependence) for readings in find_searches(dependence)]
    for rewrite in rewrites:
        rewrite()
    return bool(rewrites)


def _rewrite_of(readings: Sequence[Search], dependence: Dependence) -> Callable[[], None]:
    for search in readings:
        plan = _Plan(search, dependence)
        if rewrite := plan.on_scalars() or plan.on_arrays():
            return rewrite
    return _Plan(readings[0], dependence).doubt


def _newton_step(state: State, trial: Term, margin: Term, is_alone: bool) -> tuple[Term, Term]:
    """Updates the state. Gives the shift of the bracket, and the change in the count of doubts."""
    trial, value = anchored(trial), anchored(margin)
    step = size(trial - state["trial"])
    secant = (trial - state["trial"]) / (value - state["margin"])
    agrees = size(secant - state["secant"]).compare("lt", size(state["secant"]) * _AGREEMENT)
    gain, span = choose(agrees, secant, state["gain"]), larger(state["span"], step)
    trusted = agrees | (state["trusted"].compare("gt", 0.0) & step.compare("le", span * _NOISE))
    below = value.compare("le", 0.0) | state["below"].compare("gt", 0.0)
    above = value.compare("ge", 0.0) | state["above"].compare("gt", 0.0)
    distance = size(gain * value)
    is_near = distance.compare("le", step * 4.0 + span * _NOISE)
    # A root at the very end of the bracket is approached from one side.
    is_at_end = size(distance - step).compare("lt", step * 1e-4) & step.compare("le", span * _NOISE)
    below, above = below | is_at_end, above | is_at_end
    is_sound = trusted & is_near & below & above
    steps, one = state["steps"] + 1.0, Term(trial.builder, const(1.0, trial.value.type))
    doubt = negated(is_sound) & steps.compare("ge", float(FEWEST_STEPS))
    if is_alone:  # a margin that never changes sign leaves the search at an end, as its path does
        doubt &= below & above
    change = choose(doubt, 1.0, 0.0) - choose(state["doubt"].compare("gt", 0.0), 1.0, 0.0)
    flags = {"trusted": trusted, "below": below, "above": above, "doubt": doubt}
    state.update({name: choose(flag, one, 0.0) for name, flag in flags.items()})
    state.update(trial=trial, margin=value, secant=secant, gain=gain, span=span, steps=steps)
    return choose(is_sound, gain * (margin - value), 0.0), change


def _count_doubt(change: Term, decision: Instruction) -> None:
    builder = change.builder
    builder.emit(ops.alarm, change.value, search=True, solved=True).loc = decision.loc


class _Plan:
    def __init__(self, search: Search, dependence: Dependence) -> None:
        self._search, self._dependence = search, dependence
        self._function = search.choice.function
        self._loops = dependence.loops[self._function]
        self._decisions = self._find_decisions()

    def doubt(self) -> None:
        function, counted = self._search.counted
        editor = Editor(function)
        made = (condition.definition for condition in self._search.choice.conditions)
        blamed = next(filter(None, (*self._decisions, *made)), counted)
        builder = editor.after(counted)
        mark = builder.emit(ops.alarm, 1 / FEWEST_STEPS, search=True)
        mark.loc = blamed.loc if function is self._function else counted.loc
        editor.finish()

    def on_scalars(self) -> Callable[[], None] | None:
        members, loops = self._search.members, self._loops
        loop = next((lp for lp in self._enclosing() if members & set(lp.header.params)), None)
        if loop is None or not any(p.type.is_float and p in members for p in loop.header.params):
            return None
        if any(
            p.type.is_memory and self._dependence.node(p) in members for p in loop.header.params
        ):
            return None  # an end that is in memory would not move with the others
        (latch, back), entry = loop.latches[0], loop.entries[0][0].terminator
        margins = self._margins(loop)
        if self._ends(margins, loop):
            return None
        usable = [m for m in margins if loops.flow.dominates(self._block(m.decision), latch)]
        trials = self._trials(usable[0], loop) if usable else set()
        if len(trials) != 1 or not isinstance(trial := trials.pop(), Value):
            return None
        trial = self._stepped(trial, usable[0], loop)
        if trial not in loops.block_of or trial.type is not usable[0].left.type:
            return None
        if not loops.flow.dominates(loops.block_of[trial], latch):
            return None
        carried = enumerate(zip(loop.header.params, back.args, strict=True))
        ends = [
            n for n, (param, arg) in carried if param in members and self._is_searched(arg, loop)
        ]
        if 0 < len(ends) < len(members.intersection(loop.header.params)):
            return None  # to move only some would give a part of the slope
        if not any(made_by(m, ops.add, ops.sub) for m in members if isinstance(m, Value)):
            return None  # a step by itself, which says nothing of where the search has got to
        jump = latch.terminator

        def rewrite() -> None:
            editor, zero = Editor(self._function), const(0.0, trial.type)
            variables = {name: editor.variable(zero) for name in _STATE}
            for variable in variables.values():
                store(variable, Term(editor.before(entry), zero))
            builder = editor.before(jump)
            state = {name: load(builder, variable) for name, variable in variables.items()}
            margin = usable[0].emit(builder)
            shift, change = _newton_step(state, Term(builder, trial), margin, _is_one(margins))
            for name, variable in variables.items():
                store(variable, state[name])
            for n in ends:
                back.args[n] = (Term(builder, back.args[n]) - shift).value
            _count_doubt(change, usable[0].decision)
            if ends:
                self._settle_decisions(editor)
            else:  # a tie may shut the code's own Newton step out of the bracket
                editor.finish()

        return rewrite

    def on_arrays(self) -> Callable[[], None] | None:
        found = ((loop, self._array_ends(loop)) for loop in self._enclosing())
        loop, ends = next((pair for pair in found if len(pair[1]) >= 2), (None, []))
        margins = self._margins(loop) if loop else []
        if loop is None or not margins or len({first.type for first, _ in ends}) != 1:
            return None
        margin, like = margins[0], ends[0][0]
        index = self._index_of(margin, like.type.rank)
        if index is None or margin.left.type is not like.type.element:
            return None
        entry, jump = loop.entries[0][0].terminator, loop.latches[0][0].terminator

        def rewrite() -> None:
            with ahead_of(self._function, entry) as builder:
                shape = builder.shape(like)
                padded = [builder.index_op(ops.add, length, 1) for length in shape]
                tables = {
                    name: builder.new_array(like.type.element, padded) for name in (*_STATE, "next")
                }
                noted = builder.new_array(like.type.element, padded)
            editor = Editor(self._function)
            builder = editor.after(margin.decision)
            place = [builder.op(ops.min_, *pair) for pair in zip(index, shape, strict=True)]
            builder.write(noted, *place, margin.emit(builder).value)
            self._settle_decisions(editor)
            with ahead_of(self._function, jump) as builder:
                lasts = [last for _, last in ends]
                sizes = zip(shape, *map(builder.shape, lasts), strict=True)
                common = [reduce(lambda a, b: builder.op(ops.min_, a, b), each) for each in sizes]
                shift = _ShiftArrays(builder, tables, noted, lasts, margin, _is_one(margins))
                builder.for_each(common, shift.at)
                for size_now, covered in zip(builder.shape(lasts[0]), common, strict=True):
                    has_grown = Term(builder, builder.cmp("gt", size_now, covered))
                    _count_doubt(choose(has_grown, 1.0, 0.0), margin.decision)

        return rewrite

    def _stepped(self, root: Value, margin: Margin, loop: Loop) -> Value:
        """`root + step`, if that is what is tried, though the new root is another such sum."""
        smooth = self._dependence.smooth
        behind = reach([margin.left, margin.right], smooth.earlier, stop=self._search.members)
        users = (v for v in smooth.later[root] if v in behind and isinstance(v, Value))
        for total in filter(None, (made_by(user, ops.add, ops.sub) for user in users)):
            step = total.operands[total.operands[0] is root]
            parts = {step, *(operand for made in formula_of(step) for operand in made.operands)}
            if parts & set(loop.header.params) and not self._trials_behind([step], loop):
                return total.result
        return root

    def _ends(self, margins: Sequence[Margin], loop: Loop) -> bool:
        """Whether a trial on one side leaves the loop, which then never sees the root bracketed."""
        exits = {test for test, _ in exit_comparisons(self._loops, loop)}
        orderings = (
            m.decision for m in margins if m.decision.attrs.get("predicate") in ops.SWAPPED
        )
        found = exits.intersection(orderings)
        return bool(found and found - convergence_tests(self._function, self._dependence).keys())

    def _is_searched(self, value: Value, loop: Loop) -> bool:
        """Whether it is never taken from elsewhere, such as from the code's own Newton step."""
        pending = [value]
        for option in pending:
            made, block = option.definition, self._loops.block_of.get(option)
            if option is not value and self._loops.is_invariant(option, loop):
                continue  # where it began
            if option not in self._search.members or block is None:
                return False
            if made and made.op in (ops.select, ops.copy):
                pending += [v for v in made.operands[-2:] if v not in pending]
            elif not made and self._loops.loop_of[block].header is not block:
                pending += [v for v in incoming(self._loops, option) if v not in pending]
        return True

    def _enclosing(self) -> Iterator[Loop]:
        loop = self._loops.loop_of[self._search.choice.block]
        while loop.parent is not None:
            yield loop
            loop = loop.parent

    def _block(self, instruction: Instruction) -> Block:
        return self._loops.block_of[instruction.result]

    def _find_decisions(self) -> list[Instruction]:
        """The comparisons of moving floats that the choice's conditions are made of."""
        dependence, found = self._dependence, []
        informed = dependence.after(self._search.members)
        pending: list[Node] = list(self._search.choice.conditions)
        seen = set(pending) | self._search.members
        for node in pending:
            made = node.definition if isinstance(node, Value) else None
            if made and made.op in (ops.cmp, ops.copysign) and is_decision(made, dependence):
                found += [made] if node in self._loops.block_of else []
                continue
            sources = (*dependence.stepped.earlier.get(node, ()), *self._still_sources(node))
            fresh = [s for s in sources if isinstance(s, Value) and s in informed and s not in seen]
            seen.update(fresh)
            pending += fresh
        endings = convergence_tests(self._function, dependence) if len(found) > 1 else {}
        return [decision for decision in found if decision not in endings] or found

    def _still_sources(self, node: Node) -> list[Node]:
        """The floats behind a sign, and the like: they hand on a decision, and do not move."""
        sources = self._dependence.smooth.earlier.get(node, ())
        return [
            source
            for source in sources
            if isinstance(source, Value)
            and (not self._dependence.moves(source) or made_by(source, ops.copysign))
        ]

    def _margins(self, loop: Loop) -> list[Margin]:
        """Those that are found afresh in each iteration, but for those of the bracket's ends."""
        found = []
        for decision in self._decisions:
            a, b = decision.operands
            zero = const(0.0, a.type)
            if decision.op is ops.copysign or literal(a) == 0:
                a, b = b, zero
            sign = made_by(a, ops.copysign) if literal(b) == 0 else None
            a = sign.operands[1] if sign else a
            product = made_by(a, ops.mul, ops.div) if literal(b) == 0 else None
            if product and all(map(self._dependence.moves, product.operands)):
                factors = [f for f in product.operands if self._trials_behind([f], loop)]
                found += [Margin(decision, factor, zero) for factor in factors]
            else:
                found.append(Margin(decision, a, b))
        fresh = [m for m in found if self._is_fresh(m, loop)]
        arrays = (last for _, last in self._array_ends(loop))
        scalars = (param for param in loop.header.params if not param.type.is_memory)
        ends = {*scalars, *map(self._dependence.node, arrays)}
        inner = [m for m in fresh if len(t := self._trials(m, loop)) > 1 or not t <= ends]
        return inner or fresh

    def _is_fresh(self, margin: Margin, loop: Loop) -> bool:
        """Whether it is more than a value that was kept from an earlier iteration."""
        members = self._search.members
        if not self._loops.contains(loop, self._block(margin.decision)):
            return False
        for value in map(uncopied, (margin.left, margin.right)):
            read = made_by(value, ops.get)
            holder = base_of(read.operands[0]) if read else value
            is_kept = holder in loop.header.params and self._dependence.node(holder) not in members
            if not is_kept and self._trials_behind([value], loop):
                return True
        return False

    def _trials(self, margin: Margin, loop: Loop) -> set[Node]:
        return self._trials_behind([margin.left, margin.right], loop)

    def _trials_behind(self, values: Sequence[Value], loop: Loop) -> set[Node]:
        """The members of the cycle that the values are computed from."""
        dependence, members = self._dependence, self._search.members
        found, pending, seen = set(), list(values), set(values)
        while pending:
            value = pending.pop()
            made, node = value.definition, dependence.node(value)
            if node in members and not (made and made.op in (ops.get, ops.copy)):
                found.add(node)
            elif value.type.is_memory:
                found |= members & reach([node], dependence.smooth.earlier, stop=members)
            elif not self._loops.is_invariant(value, loop):
                sources = made.operands if made else incoming(self._loops, value)
                fresh = {source for source in sources if source.type.holds_floats} - seen
                seen |= fresh
                pending += fresh
        return found

    def _array_ends(self, loop: Loop) -> list[tuple[Value, Value]]:
        """Each array of the bracket, as it is before the loop and at the end of an iteration."""
        members, node = self._search.members, self._dependence.node
        # The last trial may be carried too, for the result, but no iteration reads that.
        code = (i for block in self._loops.blocks(loop) for i in block.instructions)
        read = {base_of(i.operands[0]) for i in code if i.op is ops.get}
        carried = zip(
            loop.header.params, loop.entries[0][1].args, loop.latches[0][1].args, strict=True
        )
        ends = [
            (first, last)
            for param, first, last in carried
            if param.type.is_float_array and node(param) in members and param in read
        ]
        if ends or len(loop.children) == 0:
            return ends
        stores = (i for b in self._loops.blocks(loop) for i in b.instructions if i.op is ops.set_)
        arrays = dict.fromkeys(base_of(store.operands[0]) for store in stores)
        kept = (a for a in arrays if self._loops.is_invariant(a, loop) and node(a) in members)
        return [(array, array) for array in kept]

    def _index_of(self, margin: Margin, rank: int) -> list[Value] | None:
        """Which element of the bracket a margin belongs to: that of the arrays that it reads."""
        pending = [margin.left, margin.right]
        informed = self._dependence.after(self._search.members)
        for value in pending:
            made = value.definition
            if made is None or value not in informed:
                continue
            if made.op is ops.get and made.operands[0].type.rank == rank > 0:
                return made.operands[1:]
            pending += [v for v in made.operands if v.type.is_float and v not in pending]
        return None

    def _settle_decisions(self, editor: Editor) -> None:
        """A tie leads to the same root either way, so the decisions need no watch."""
        for decision in self._decisions:
            builder = editor.before(decision)
            first = int(decision.op is ops.copysign)
            settled = (anchored(Term(builder, v)).value for v in decision.operands[first:])
            decision.operands[first:] = settled
        editor.finish()


def _is_one(margins: Sequence[Margin]) -> bool:
    return len({(uncopied(m.left), uncopied(m.right)) for m in margins}) == 1


class _ShiftArrays(NamedTuple):
    """The Newton step for each element of a bracket of arrays, whose trial is their mean."""

    builder: Builder
    tables: dict[str, Value]
    margins: Value
    ends: list[Value]
    margin: Margin
    is_alone: bool

    def at(self, index: Sequence[Operand]) -> None:
        builder = self.builder

        def read(array: Value) -> Term:
            return Term(builder, builder.read(array, *index))

        state = {name: read(table) for name, table in self.tables.items()}
        shift, change = _newton_step(state, state["next"], read(self.margins), self.is_alone)
        ends = [read(end) for end in self.ends]
        state["next"] = anchored(reduce(Term.__add__, ends) / float(len(ends)))
        for name, table in self.tables.items():
            builder.write(table, *index, state[name].value)
        for array, end in zip(self.ends, ends, strict=True):
            builder.write(array, *index, (end - shift).value)
        _count_doubt(change, self.margin.decision)
