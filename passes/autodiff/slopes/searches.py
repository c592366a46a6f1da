"""Finds searches: cycles of floats that narrow, and that learn of the inputs only by comparisons.

Their path has no useful derivative at any point. The cycle may go round a loop or a recursion, and
through memory. There are three kinds:

- a *step* that is only ever scaled down, when a comparison says so;
- a *bracket*, whose ends are replaced by weighted means of each other;
- a *position*, to which a comparison adds such a step or not.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Block, Const, Function, Instruction, Value
from adsil.ir.types import TAPE
from adsil.passes.autodiff.slopes.convergence import incoming
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, components, is_choice, reach
from adsil.passes.autodiff.slopes.formulas import literal, made_by, uncopied

FEWEST_STEPS = 5  # anything shorter is a choice among a few values, and no search
_SUMS = (ops.add, ops.sub)
_SCALINGS = (ops.mul, ops.div, ops.sqrt)
_PICKS = (ops.copy, ops.convert, ops.neg, ops.abs_, ops.select, ops.min_, ops.max_)
_LINEAR = (*_PICKS, *_SUMS, *_SCALINGS)
_UNKNOWN_FACTOR = 0.37  # stands for one that only a run knows
_MOST_READINGS = 24
_ROUNDS = 4  # of pruning, and of settling a bracket's weights


class Choice(NamedTuple):
    """A place where conditions pick a member of the cycle."""

    function: Function
    block: Block
    conditions: list[Value]


class Search(NamedTuple):
    members: set[Node]
    choice: Choice
    counted: tuple[Function, Instruction]  # runs once for each narrowing


def find_searches(dependence: Dependence) -> list[list[Search]]:
    """Each in a few readings, which differ in the choice that steers it: the likeliest first."""
    return list(filter(None, _Finder(dependence).searches()))


def closed_cycles(dependence: Dependence) -> set[Node]:
    """The floats that are computed only from each other, so that the inputs can only start them."""
    found: set[Node] = set()
    for cycle in components(list(dependence.smooth.later), dependence.smooth.later):
        inside = set(cycle)
        code = filter(None, (node.definition for node in cycle if isinstance(node, Value)))
        steps = [i for i in code if i.op.is_pure and i.op not in _PICKS]
        operands = (operand for step in steps for operand in step.operands)
        is_fed = any(dependence.moves(v) and dependence.node(v) not in inside for v in operands)
        if steps and not is_fed and not any(map(_is_stencil, steps)):
            found |= inside
    return found


class _Finder:
    def __init__(self, dependence: Dependence) -> None:
        self._dependence = dependence
        self._sources: dict[Node, list[Node]] = defaultdict(list)  # in the program's order
        self._made: dict[Node, tuple[Function, Instruction]] = {}
        self._choices: dict[Node, list[tuple[Function, Block, Instruction | None]]]
        self._choices = defaultdict(list)
        self._exit_conditions = {
            condition
            for loops in dependence.loops.values()
            for loop in loops.loops
            for source, _ in loop.exits
            for condition in source.terminator.operands
        }
        self._powers: list[Node] = []
        for function in dependence.functions:
            for block in dependence.loops[function].order:
                self._scan(function, block)
        self._users: dict[Node, list[Node]] = defaultdict(list)
        for node, sources in self._sources.items():
            for source in sources:
                self._users[source].append(node)

    def searches(self) -> Iterator[list[Search]]:
        steps: set[Node] = set(self._powers)
        for cycle in self._cycles(()):
            is_step = not self._of(cycle, _SUMS)
            if self._shrinks(cycle) if is_step else self._is_bracket(cycle):
                steps.update(cycle if is_step else ())
                yield self._decided(cycle, self._direct_choices(cycle), _SCALINGS)
        steps = self._multiples(steps)
        for cycle in self._cycles(steps) if steps else ():
            sums = self._of(cycle, _SUMS)
            terms = {term for sum in sums for term in sum.operands if term in steps}
            if terms - set(cycle) and not self._of(cycle, _SCALINGS):
                choices = [*self._direct_choices(cycle), *self._indirect_choices(sums, terms)]
                yield self._decided(cycle, choices, _SUMS)

    def _scan(self, function: Function, block: Block) -> None:
        dependence, sources = self._dependence, self._sources
        loops = dependence.loops[function]
        for param in block.params:
            if param.type.is_float and block is not function.entry:
                sources[param] += incoming(loops, param)
            if param.type.holds_floats and loops.loop_of[block].header is not block:
                self._choices[dependence.node(param)].append((function, block, None))
        for instruction in block.instructions:
            op, operands = instruction.op, instruction.operands
            if op is ops.call:
                self._scan_call(function, block, instruction)
            elif op is ops.return_:
                for position, value in enumerate(operands):
                    sources["result", function, position].append(value)
            elif op is ops.set_ and operands[-1].type.is_float:
                region = dependence.aliasing.accessed(instruction)
                sources[region].append(operands[-1])
                self._choices[region].append((function, block, instruction))
            elif instruction.results and instruction.result.type.is_float:
                self._scan_scalar(function, block, instruction)

    def _scan_call(self, function: Function, block: Block, call: Instruction) -> None:
        callee = self._dependence.module.functions[call.attrs["callee"]]
        if callee not in self._dependence.loops:
            return
        for arg, param in zip(call.operands, callee.params, strict=True):
            if param.type.is_float:
                self._sources[param].append(arg)
                self._choices[param].append((function, block, call))
        for position, result in enumerate(call.results):
            if result.type.is_float:
                self._sources[result].append(("result", callee, position))

    def _scan_scalar(self, function: Function, block: Block, instruction: Instruction) -> None:
        op, operands, result = instruction.op, instruction.operands, instruction.result
        if op is ops.get:
            self._sources[result].append(self._dependence.aliasing.accessed(instruction))
            self._choices[result].append((function, block, instruction))
        elif op is ops.exp2 or (op is ops.pow_ and literal(operands[0]) is not None):
            self._powers += [] if self._dependence.moves(result) else [result]
        elif op in _LINEAR and not _is_stencil(instruction):
            self._made[result] = function, instruction
            self._sources[result] += [v for v in operands if v.type.is_float]
            if op is ops.select or (op is ops.mul and any(map(self._is_mask, operands))):
                self._choices[result].append((function, block, instruction))

    def _is_mask(self, factor: Value) -> bool:
        """Whether it changes with the inputs, but only by steps."""
        return factor in self._dependence.varying and not self._dependence.moves(factor)

    def _of(self, cycle: Collection[Node], wanted: Collection[ops.Op]) -> list[Instruction]:
        made = (self._made[node][1] for node in cycle if node in self._made)
        return [instruction for instruction in made if instruction.op in wanted]

    def _cycles(self, steps: Collection[Node]) -> list[list[Node]]:
        """The cycles to which nothing is added but steps, and that no input scales."""
        found: list[list[Node]] = []
        pending = [list(self._sources)]
        for _ in range(_ROUNDS):
            cycles = [cycle for nodes in pending for cycle in components(nodes, self._users)]
            pending = []
            for cycle in cycles:
                inside = set(cycle)
                kept = [node for node in cycle if self._is_closed(node, inside, steps)]
                (found if len(kept) == len(cycle) else pending).append(kept)
        return found

    def _is_closed(self, node: Node, inside: set[Node], steps: Collection[Node]) -> bool:
        if node not in self._made:
            return True
        instruction = self._made[node][1]
        op, outside = instruction.op, [v for v in instruction.operands if v not in inside]
        if op in _SUMS:
            return all(value in steps or literal(value) == 0 for value in outside)
        if op is ops.div and instruction.operands[1] in inside:
            return False
        return op not in _SCALINGS or not any(map(self._dependence.moves, outside))

    def _shrinks(self, cycle: list[Node]) -> bool:
        factors = [_factor(scaling) for scaling in self._of(cycle, _SCALINGS)]
        known = [abs(factor) for factor in factors if factor is not None]
        return factors == [None] or (bool(known) and min(known) < 1 and max(known) <= 1)

    def _is_bracket(self, cycle: list[Node]) -> bool:
        """Whether ends that have met stay where they are, as under any weighted mean."""
        weights = dict.fromkeys(cycle, 1.0)
        for _ in range(_ROUNDS):
            before = dict(weights)
            for node in cycle:
                weights[node] = self._weight(node, weights)
        is_settled = all(math.isclose(weights[n], before[n], abs_tol=1e-9) for n in cycle)
        ends = [weights[node] for node in cycle if node not in self._made]
        return is_settled and 1.0 in ends and bool(self._of(cycle, _SCALINGS))

    def _weight(self, node: Node, weights: dict[Node, float]) -> float:
        instruction = self._made[node][1] if node in self._made else None
        if instruction is None or instruction.op in (ops.select, ops.convert):
            options = [weights[source] for source in self._sources[node] if source in weights]
            is_alike = math.isclose(min(options), max(options), abs_tol=1e-9)
            return round(options[0], 9) if is_alike else math.nan
        numbers = [weights[v] if v in weights else _typical(v) for v in instruction.operands]
        assert instruction.op.evaluate is not None
        return float(instruction.op.evaluate(*numbers))

    def _multiples(self, steps: set[Node]) -> set[Node]:
        """The steps, and what is made of them without adding anything else."""
        pending = list(steps)
        while pending:
            for user in self._users[pending.pop()]:
                is_quotient = user in self._made and self._made[user][1].op is ops.div
                if user not in steps and (is_quotient or self._is_multiple(user, steps)):
                    steps.add(user)
                    pending.append(user)
        return steps

    def _is_multiple(self, node: Node, steps: set[Node]) -> bool:
        others = [source for source in self._sources[node] if source not in steps]
        if node in self._made and self._made[node][1].op is ops.mul:
            return not any(map(self._varies_smoothly, others))
        return all(isinstance(other, Const) for other in others) and (
            not others or not self._of([node], _SUMS)
        )

    def _varies_smoothly(self, factor: Node) -> bool:
        """A factor that moves is a slope, unless it is a fixed width such as a parameter."""
        assert isinstance(factor, Value)
        if sign := made_by(factor, ops.copysign):
            factor = sign.operands[0]
        return self._dependence.moves(factor) and (
            factor in self._sources or factor.definition is not None
        )

    def _direct_choices(self, cycle: list[Node]) -> Iterator[Choice]:
        for node in cycle:
            for function, block, instruction in self._choices.get(node, ()):
                if instruction is not None and instruction.op is ops.select:
                    yield Choice(function, block, instruction.operands[:1])
                elif instruction is not None and instruction.op is ops.mul:
                    masks = [v for v in instruction.operands if v not in cycle]
                    yield Choice(function, block, masks)
                elif instruction is not None and instruction.op is ops.get:
                    yield Choice(function, block, instruction.operands[1:])
                elif instruction is None:
                    yield Choice(function, block, self._between(function, block))
                else:
                    indices = instruction.operands[1:-1] if instruction.op is ops.set_ else []
                    yield Choice(function, block, indices + self._guarding(function, block))

    def _indirect_choices(self, sums: list[Instruction], terms: set[Value]) -> Iterator[Choice]:
        """A step may be given its sign before it is added, or be added until a test fails."""
        for sum in sums:
            function = self._made[sum.result][0]
            block = self._dependence.loops[function].block_of[sum.result]
            added = [term for term in sum.operands if term in terms]
            yield Choice(function, block, added + self._guarding(function, block))

    def _between(self, function: Function, join: Block) -> list[Value]:
        """The conditions that decide by which way a block is entered."""
        flow = self._dependence.loops[function].flow
        found: dict[Block, None] = {}
        for block, _ in flow.incoming[join] if len(flow.incoming[join]) > 1 else ():
            while block is not flow.idom[join] and block not in found:
                found[block] = None
                block = flow.idom[block]
            found[block] = None
        return [b.terminator.operands[0] for b in found if is_choice(b.terminator)]

    def _guarding(self, function: Function, block: Block) -> list[Value]:
        """The condition of the branch that leads to a block, if there is just one way in."""
        flow = self._dependence.loops[function].flow
        while len(flow.incoming[block]) == 1:
            block = flow.idom[block]
            if is_choice(block.terminator):
                return block.terminator.operands
        return []

    def _incidence(self, choice: Choice) -> tuple[bool, ...]:
        """The signs that only the search's own end steers it: no loop, only exits, only indices."""
        dependence = self._dependence
        own = (c for c in choice.conditions if c not in self._exit_conditions)
        types = [condition.type for condition in own if condition in dependence.varying]
        loop = dependence.loops[choice.function].loop_of[choice.block]
        return loop.parent is None, not types, all(type.is_integer for type in types)

    def _is_one_pass(self, cycle: list[Node], wanted: Collection[ops.Op]) -> bool:
        """Whether it is a cycle only as an array is updated in place, as by `y[y > 1] *= 0.5`."""
        dependence, updates = self._dependence, self._of(cycle, wanted)
        root = dependence.functions[0]
        loops = dependence.loops[root]
        if len(updates) >= FEWEST_STEPS or any(n in dependence.parameters for n in cycle):
            return False
        for node in cycle:
            for function, block, made in self._choices.get(node, ()):
                loop = loops.loop_of.get(block)
                if function is not root or loop is None or loop.depth > 1:
                    return False
                if made and made.op in (ops.get, ops.set_) and loop.parent:
                    is_swept = not loops.inductions(loop).keys().isdisjoint(_behind(made))
                    if not (is_swept and loops.counter(loop)):
                        return False
        carried = {param for loop in loops.loops for param in loop.header.params}
        return carried.isdisjoint(cycle) and not dependence.is_recursive

    def _decided(
        self,
        cycle: list[Node],
        choices: Iterator[Choice] | list[Choice],
        wanted: Collection[ops.Op],
    ) -> list[Search]:
        """The search, if the results need the cycle, and the inputs steer it by where it is."""
        dependence = self._dependence
        steered = [c for c in choices if not dependence.varying.isdisjoint(c.conditions)]
        if not steered or self._is_one_pass(cycle, wanted):
            return []
        if dependence.bearing().isdisjoint(cycle):
            return []
        informed = _informed_by(cycle, dependence) & dependence.varying
        distinct: dict[tuple[Value, ...], Choice] = {}
        for choice in sorted(steered, key=self._incidence):
            distinct.setdefault(tuple(choice.conditions), choice)
        ranked = [choice for key, choice in distinct.items() if not informed.isdisjoint(key)]
        likely = (choice for choice in ranked[1:_MOST_READINGS] if not self._incidence(choice)[1])
        counted = self._made[self._of(cycle, wanted)[0].result]
        return [Search(set(cycle), choice, counted) for choice in (*ranked[:1], *likely)]


def _behind(access: Instruction) -> list[Value]:
    """Its indices, and those at which they were read."""
    given = access.operands[1:-1] if access.op is ops.set_ else access.operands[1:]
    indices = list(map(uncopied, given))
    reads = filter(None, (made_by(index, ops.get) for index in indices))
    return [*indices, *(uncopied(index) for read in reads for index in read.operands[1:])]


def _informed_by(cycle: list[Node], dependence: Dependence) -> set[Node]:
    return reach(cycle, dependence.smooth.later, dependence.stepped.later)


def _factor(scaling: Instruction) -> float | None:
    if scaling.op is ops.sqrt:
        return 0.5
    a, b = map(literal, scaling.operands)
    return (1 / b if b else None) if scaling.op is ops.div else b if a is None else a


def _typical(factor: Value) -> float:
    """A number for it, such that a weight and its complement add up to 1."""
    if (number := literal(factor)) is not None:
        return number
    rest = made_by(factor, ops.to_float)
    rest = made_by(rest.operands[0] if rest else factor, ops.sub)
    return 1 - _UNKNOWN_FACTOR if rest and literal(rest.operands[0]) == 1 else _UNKNOWN_FACTOR


def _is_stencil(instruction: Instruction) -> bool:
    """Whether it combines neighbours in one array, which spreads a field and narrows nothing."""
    if instruction.op not in _SUMS:
        return False
    a, b = (made_by(operand, ops.get) for operand in instruction.operands)
    if a is None or b is None or a.operands == b.operands:
        return False
    if a.operands[0].type is TAPE or base_of(a.operands[0]) is not base_of(b.operands[0]):
        return False
    unlike = (
        pair for pair in zip(a.operands[1:], b.operands[1:], strict=False) if len({*pair}) > 1
    )
    is_same_view = a.operands[0] is b.operands[0]
    indices = chain(*unlike) if is_same_view else (*a.operands[1:], *b.operands[1:])
    return not all(isinstance(index, Const) for index in indices)
