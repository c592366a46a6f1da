"""Pinned numbers: those that depend on the inputs, but that no nudge would move in this run.

An empty store is one: `max(store - demand, 0)` when the 0 has won. A tie between pinned numbers
needs no remedy, and a simulation may meet it at every step. So each number that may be pinned
gets a flag that says whether it is. A flag that is false is always safe, and flags are dear in a
vector loop, so there are only those by which a decision could prove to be pinned.

Memory has no flags. A 0 that is read from it counts as pinned until any other 0 is stored there.
Unless such a store follows all the reads, it rings the alarm: waiting would keep loops apart.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from enum import Flag, auto
from functools import partial, reduce
from itertools import permutations
from operator import and_, or_

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.module import Block, Function, Instruction, Value, const
from adsil.ir.types import I1
from adsil.passes.autodiff.slopes.convergence import convergence_tests, incoming
from adsil.passes.autodiff.slopes.cutoffs import WIDEST_CUTOFF
from adsil.passes.autodiff.slopes.decisions import band_of
from adsil.passes.autodiff.slopes.dependence import Dependence, Node
from adsil.passes.autodiff.slopes.diagonals import Diagonals, Pairs
from adsil.passes.autodiff.slopes.formulas import (
    FALSE,
    TRUE,
    Editor,
    both,
    choose,
    detached,
    either,
    literal,
    load,
    made_by,
    negated,
    store,
    uncopied,
)
from adsil.passes.autodiff.slopes.landings import landing_of
from adsil.passes.autodiff.terms import Term

_PICKING = (ops.select, ops.min_, ops.max_)
_KEEPING_ZERO = (ops.copy, ops.detach, ops.neg, ops.abs_, ops.sqrt)


class _At(Flag):
    """Where a number may be pinned."""

    NOWHERE = 0
    ZERO = auto()
    OTHER = auto()
    ANY = ZERO | OTHER


class Pins:
    """The flags of one function, as far as its `decisions` need them."""

    def __init__(
        self, function: Function, dependence: Dependence, decisions: Collection[Instruction]
    ) -> None:
        self._dependence = dependence
        self._moves, self._loops = dependence.moves, dependence.loops[function]
        # A flag round any other loop would slow a sum that is hardly ever pinned.
        self._deciding_loops: set[Loop] = set()
        for decision in decisions:
            loop = self._loops.loop_of[self._loops.block_of[decision.result]]
            while loop.parent and loop not in self._deciding_loops:
                self._deciding_loops.add(loop)
                loop = loop.parent
        self._ranks = {i: n for n, b in enumerate(self._loops.order) for i in b.instructions}
        self._aliasing, self._stores = dependence.aliasing, _private_stores(function, dependence)
        self._trusted: dict[Instruction, None] = {}  # stores to memory whose zeros count as pinned
        sums = (i for i in self._ranks if i.op in (ops.add, ops.sub))
        self._terms = {uncopied(value) for total in sums for value in total.operands}
        self._possible: dict[Value, _At] = {}
        self._flags: dict[Value, Value] = {}
        self._reading: dict[Node, list[Instruction]] = defaultdict(list)
        self._loose: dict[Node, Value] = {}  # variables that count the other zeros in a region
        self.tests = convergence_tests(function, dependence)
        landings = ((test, landing_of(test, self._loops, dependence)) for test in decisions)
        self._landings = {test: landing for test, landing in landings if landing}
        self._landed: dict[Instruction, Value] = {}
        self._diagonals: dict[Value, Pairs] = {}
        self._find_diagonals(Diagonals(function, dependence), decisions)
        self._find_possible(v for decision in decisions for v in decision.operands)

    def may_be_pinned(self, decision: Instruction) -> bool:
        """Whether it can be close while all its operands are pinned."""
        if decision in self._landings:
            return True
        places = [self._places(value) for value in decision.operands]
        if decision in self.tests and any(self._is_of_many(v, decision) for v in decision.operands):
            return False  # so that ties on the way to the largest error need no watch
        if decision.op in (ops.cmp, ops.min_, ops.max_) and not reduce(and_, places):
            return all(places) and band_of(decision, self._dependence, WIDEST_CUTOFF) is not None
        return all(places)

    def flag(self, builder: Builder, value: Value) -> Term:
        return Term(builder, self._flags.get(value, FALSE) if self._moves(value) else TRUE)

    def is_pinned(self, builder: Builder, decision: Instruction) -> Term:
        if not self.may_be_pinned(decision):
            return Term(builder, FALSE)
        if decision in self._landed:
            return load(builder, self._landed[decision])
        return self._all_flags(builder, decision.operands)

    def add_flags(self, editor: Editor, decisions: Collection[Instruction]) -> None:
        self._landed = {
            d: self._landings[d].add_flag(editor) for d in decisions if d in self._landings
        }
        decisions = [decision for decision in decisions if decision not in self._landed]
        wanted = (
            v for decision in filter(self.may_be_pinned, decisions) for v in decision.operands
        )
        pending = [value for value in wanted if value in self._possible]
        needed = set(pending)
        while pending:
            fresh = {v for v in self._sources(pending.pop()) if v in self._possible} - needed
            needed |= fresh
            pending += fresh
        loops = self._loops
        params = [(b, n) for b in loops.order for n, p in enumerate(b.params) if p in needed]
        for block, position in params:
            self._flags[block.params[position]] = block.add_param(I1, "pinned")
        for block in loops.order:
            for instruction in block.instructions:
                if instruction.results and instruction.result in needed:
                    flag = self._flag_of(editor, instruction)
                    self._flags[instruction.result] = flag.value
        for block, position in params:
            for source, edge in loops.flow.incoming[block]:
                builder = editor.before(source.terminator)
                edge.args.append(self.flag(builder, edge.args[position]).value)

    def loose_zeros(self, editor: Editor) -> Iterator[Term]:
        """After `add_flags`: at the stores that have to ring the alarm, whether one does."""
        for write in self._trusted:
            builder, value = editor.after(write), write.operands[-1]
            if not self._moves(value):
                continue
            is_zero = detached(Term(builder, value)).compare("eq", 0.0)
            is_loose = both(is_zero, negated(self.flag(builder, value)))
            region = self._aliasing.accessed(write)
            if any(self._may_follow(read, write) for read in self._reading[region]):
                yield is_loose
            else:
                count, more = load(builder, self._loose[region]), choose(is_loose, 1.0, 0.0)
                total = builder.op(ops.add, count.value, more.value, reorder=True)
                store(self._loose[region], Term(builder, total))

    def _all_flags(self, builder: Builder, values: Iterable[Value]) -> Term:
        return reduce(both, (self.flag(builder, value) for value in values))

    def _is_of_many(self, error: Value, test: Instruction) -> bool:
        """Whether it is picked from others, or comes from an inner loop."""
        loops, error = self._loops, uncopied(error)
        if not self._moves(error):
            return False
        while not error.definition and len(sources := incoming(loops, error)) == 1:
            error = uncopied(sources[0])
        home, own = (loops.loop_of[loops.block_of[value]] for value in (error, test.result))
        return home.parent is own or made_by(error, *_PICKING) is not None

    def _may_follow(self, read: Instruction, write: Instruction) -> bool:
        first, second = (self._loops.order[self._ranks[access]] for access in (read, write))
        is_later = self._ranks[read] > self._ranks[write]
        return is_later or self._loops.loop_of[first] is self._loops.loop_of[second]

    def _find_diagonals(self, diagonals: Diagonals, decisions: Collection[Instruction]) -> None:
        """Those behind a test for 0. Their flags also go round the sum of their squares."""
        loops, deciding = self._loops, self._deciding_loops
        self._deciding_loops = set(loops.loops)
        pending = [v for test in decisions if _tests_for_zero(test) for v in test.operands]
        seen, summing = set(pending), set()
        for value in filter(self._moves, pending):
            if (made := value.definition) and (pairs := diagonals.conditions(made)) is not None:
                self._diagonals[value] = pairs
                summing.add(loops.loop_of[loops.block_of[value]])
            else:
                pending += (fresh := [v for v in self._sources(value) if v not in seen])
                seen.update(fresh)
        self._deciding_loops = deciding | {loop for loop in summing if loop.parent}

    def _stores_behind(self, read: Instruction) -> list[Instruction]:
        return self._stores.get(self._aliasing.accessed(read), [])

    def _sources(self, value: Value) -> list[Value]:
        """The floats that a value's flag is made from. None, if it has no flag."""
        if made := value.definition:
            if made.op is ops.get:
                return [write.operands[-1] for write in self._stores_behind(made)]
            floats = [operand for operand in made.operands if operand.type.is_float]
            return floats if made.op.is_pure and made.op is not ops.inner_input else []
        block = self._loops.block_of[value]
        loop = self._loops.loop_of[block]
        if loop.header is block and loop not in self._deciding_loops:
            return []
        sources = incoming(self._loops, value)
        if loop.header is not block and len(sources) > 1:
            if self._is_hoisted(block):  # its 0 is for a loop that never runs
                return [source for source in sources if literal(source) is None]
            if not loop.parent and self._deciding_loops:
                return []
        extrema = filter(None, (made_by(source, ops.min_, ops.max_) for source in sources))
        # A flag would keep a running maximum from being vectorised.
        return [] if any(value in extremum.operands for extremum in extrema) else sources

    def _is_hoisted(self, join: Block) -> bool:
        """Whether it ends a test that a count, which is no loop's index, is positive."""
        loops = self._loops
        tests = (made_by(value, ops.cmp) for value in loops.flow.idom[join].terminator.operands)
        for test in filter(None, tests):
            count, least = test.operands
            if test.attrs["predicate"] == "gt" and least is ZERO and literal(count) is None:
                return count not in loops.loop_of[loops.block_of[count]].header.params
        return False

    def _find_possible(self, starts: Iterable[Value]) -> None:
        users: dict[Value, list[Value]] = defaultdict(list)
        pending = [value for value in dict.fromkeys(starts) if self._moves(value)]
        seen = set(pending)
        for value in pending:
            for source in filter(self._moves, self._sources(value)):
                users[source].append(value)
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
        while pending:
            value = pending.pop()
            known = self._places(value)
            if (places := known | self._places_from_sources(value)) != known:
                self._possible[value] = places
                pending += users[value]

    def _places(self, value: Value) -> _At:
        if self._moves(value):
            return self._possible.get(value, _At.NOWHERE)
        number = literal(value)
        if number in (math.inf, -math.inf):  # as the largest of no errors is
            return _At.NOWHERE
        return _At.ANY if number is None else _At.OTHER if number else _At.ZERO

    def _places_from_sources(self, value: Value) -> _At:
        made, sources = value.definition, self._sources(value)
        if not sources:
            return _At.NOWHERE
        places = [self._places(source) for source in sources]
        if made is None or made.op in (*_PICKING, *_KEEPING_ZERO):
            return reduce(or_, places)
        if made.op is ops.get:
            moving = (self._places(source) for source in sources if self._moves(source))
            return reduce(or_, moving, _At.NOWHERE) & _At.ZERO
        found = _At.NOWHERE
        if all(places):
            is_product = made.op in (ops.mul, ops.div)
            found = reduce(and_, places) & _At.OTHER if is_product else _At.ANY
        rest = self._left_over(made)
        cancels = rest is not None and all(_At.ZERO in self._places(term) for term in rest)
        is_zero = cancels or value in self._diagonals or self._absorbing(made)
        return found | _At.ZERO if is_zero else found

    def _absorbing(self, instruction: Instruction) -> list[Value]:
        """The operands that may be a pinned 0, and then make the others of no account."""
        op = instruction.op
        operands = instruction.operands[: 2 if op is ops.mul else op in (ops.div, ops.pow_)]
        nest = self._loops.loop_of[self._loops.block_of[instruction.result]]
        while nest.parent and nest.parent.parent:
            nest = nest.parent
        if nest.parent and instruction.result in self._terms:  # the step in `x + dt * v` is not 0
            is_fixed = partial(self._loops.is_invariant, loop=nest)
            operands = [v for v in operands if self._moves(v) or not is_fixed(v)]
        return [value for value in dict.fromkeys(operands) if _At.ZERO in self._places(value)]

    def _left_over(self, instruction: Instruction) -> list[Value] | None:
        """What remains, if it takes from a sum what may be a term of it: `s - min(s, demand)`."""
        if instruction.op is not ops.sub:
            return None
        whole, part = map(uncopied, instruction.operands)
        if not self._moves(part):
            return None
        if part.definition is None:  # a loop's own parameter holds an earlier iteration's number
            block = self._loops.block_of[part]
            is_picked = self._loops.loop_of[block].header is not block
        else:
            is_picked = part.definition.op in _PICKING
        options = [uncopied(option) for option in self._sources(part)] if is_picked else []
        if whole in options:
            return []
        terms = total.operands if (total := made_by(whole, ops.add)) else []
        return next(([b] for a, b in permutations(terms, 2) if uncopied(a) in options), None)

    def _flag_of(self, editor: Editor, instruction: Instruction) -> Term:
        builder, op, operands = editor.after(instruction), instruction.op, instruction.operands
        if op is ops.get:
            self._trusted |= dict.fromkeys(self._stores_behind(instruction))
            region = self._aliasing.accessed(instruction)
            self._reading[region].append(instruction)
            if region not in self._loose:
                self._loose[region] = editor.variable(const(0.0))
            is_clean = load(builder, self._loose[region]).compare("eq", 0.0)
            return Term(builder, instruction.result).compare("eq", 0.0) & is_clean
        if op is ops.select:
            arms = (self.flag(builder, arm) for arm in operands[1:])
            return choose(Term(builder, operands[0]), *arms)
        flag = self._all_flags(builder, self._sources(instruction.result))
        if (pairs := self._diagonals.get(instruction.result)) is not None:
            equalities = (_are_equal(builder, *pair) for pair in pairs)
            flag = either(flag, reduce(both, equalities, Term(builder, TRUE)))
        if op in _PICKING:
            for a, b in (operands, operands[::-1]):
                if self._places(a):
                    wins = Term(builder, builder.cmp("lt" if op is ops.min_ else "gt", a, b))
                    flag = either(flag, both(self.flag(builder, a), wins))
        for value in self._absorbing(instruction):
            if any(v is not value and self._moves(v) for v in operands):
                is_zero = Term(builder, value).compare("eq", 0.0)
                flag = either(flag, both(self.flag(builder, value), is_zero))
        if (rest := self._left_over(instruction)) is not None:
            cancels = Term(builder, builder.cmp("eq", *operands))
            for term in rest:
                cancels &= both(self.flag(builder, term), Term(builder, term).compare("eq", 0.0))
            if kink := made_by(operands[1], ops.min_, ops.max_):  # whose tie may have no watch
                cancels &= Term(builder, builder.cmp("ne", *kink.operands))
            flag = either(flag, cancels)
        return flag


def _private_stores(function: Function, dependence: Dependence) -> dict[Node, list[Instruction]]:
    """The stores to each region of memory that is made here, and that nothing else can write."""
    stores: dict[Node, list[Instruction]] = defaultdict(list)
    shared = list(function.params)
    for instruction in function.instructions():
        op, values = instruction.op, [*instruction.operands, *instruction.results]
        if op in (ops.get, ops.set_) and values[0].type.is_array:
            stores[dependence.node(values[0])] += [instruction] if op is ops.set_ else []
        elif not (op.is_debug or op.is_view or op in (ops.len_, ops.alloc_array)):
            shared += values
    regions = {dependence.node(value) for value in shared if value.type.is_memory}
    return {region: found for region, found in stores.items() if region not in regions}


def _tests_for_zero(decision: Instruction) -> bool:
    bounds = (literal(operand) for operand in decision.operands)
    is_small = any(bound is not None and abs(bound) <= WIDEST_CUTOFF for bound in bounds)
    return is_small or decision.op in (ops.abs_, ops.hypot, ops.copysign)


def _are_equal(builder: Builder, a: Value, b: Value) -> Term:
    if a.type is not I1:
        return Term(builder, builder.cmp("eq", a, b))
    return negated(Term(builder, builder.op(ops.xor, a, b)))
