"""Which iterations have several modes, and so may converge before their derivative does.

With one number for its state, an error that falls step by step takes the derivative's along. With
more, the start may have no part in a slower mode that a nudge would excite.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import chain
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.module import Instruction, Value
from adsil.passes.autodiff.slopes.convergence import Test, is_power
from adsil.passes.autodiff.slopes.dependence import Dependence, Graph, Node, components, reach
from adsil.passes.autodiff.slopes.formulas import formula_of, made_by

_MOST_NEWEST = 6  # numbers that are tried as the one from which all the others follow
_JOINING = (ops.add, ops.sub, ops.max_, ops.hypot)


class State(NamedTuple):
    """A number or an array, or the part of an array that has the given indices."""

    value: Value
    indices: tuple[Value | None, ...]
    store: Instruction | None = None  # for the numbers in a list, which are seen as they are stored


class Modes(NamedTuple):
    states: list[State]  # what the tested error comes from
    is_fed: bool  # the inputs come into each iteration, and not only into the first


class Series(NamedTuple):
    """Its terms fall of themselves. But a part that is 0 all along says nothing of its slope."""

    parts: list[tuple[Instruction, Value]]  # each with the sum that it goes into


def modes_of(
    comparison: Instruction, test: Test, loops: Loops, dependence: Dependence
) -> Modes | Series | None:
    """None if the loop's derivative can be trusted to converge with its value."""
    loop = test.loop
    code = [i for block in loops.blocks(loop) for i in block.instructions if not i.op.is_debug]
    if any("solved" in i.attrs and loops.loop_of[loops.block_of[i.result]] is loop for i in code):
        return None  # a bisection, which has the derivative of its root
    written = {region for i in code for region in dependence.aliasing.writes(i)}
    kept = _kept(loop, code, loops, dependence, written)
    tested = [test.band.subject] if test.band else comparison.operands
    given = (r for i in code if i.op is ops.call for r in i.results if r.type.is_memory)
    own = written | set(map(dependence.node, given))
    earlier, fed = _within(loop, loops, dependence, [*tested, *kept], own)
    cycles = [cycle for cycle in components(list(earlier), earlier) if kept.keys() & cycle]
    moving = {n for n, states in kept.items() if all(dependence.moves(s.value) for s in states)}
    is_summed = sum(not moving.isdisjoint(cycle) for cycle in cycles) > 1
    has_powers = any(isinstance(n, Value) and is_power(n, loop, loops) for n in earlier)
    if (is_summed or has_powers) and _counts(loop, code, loops, dependence):
        parts = _parts(tested, earlier, cycles, loop, loops)
        return Series([(i, v) for i in parts for v in i.operands if dependence.moves(v)])
    # A number that does not move counts too: its error may be all that the test has seen fall.
    behind = reach(tested, earlier)
    recurring = [node for cycle in cycles if behind.intersection(cycle) for node in cycle]
    nodes = [node for node in recurring if node in kept]
    is_fed, observed = not fed.isdisjoint(behind), [kept[n] for n in nodes if n in moving]
    if not all(observed):  # a list that a callee writes
        return Modes([], is_fed)
    states = [state for node in nodes for state in kept[node]]
    is_one = all(None not in state.indices for state in states)
    is_one = is_one and (len(states) < 2 or _is_one_sequence(nodes, recurring, earlier))
    return None if is_one or not observed else Modes(list(chain(*observed)), is_fed)


def _parts(
    tested: list[Value], earlier: Graph, cycles: list[list[Node]], loop: Loop, loops: Loops
) -> list[Instruction]:
    """The sums in a series' term, one side of which falls by a factor that the other lacks."""
    latest = dict(zip(loop.header.params, loop.latches[0][1].args, strict=True))
    falling = [set(cycle) for cycle in cycles if not _made(cycle, ops.add, ops.sub)]
    falling += [{n} for n in earlier if isinstance(n, Value) and is_power(n, loop, loops)]

    def factors(value: Value) -> set[int]:
        behind = reach([value], earlier)
        return {n for n, nodes in enumerate(falling) if not behind.isdisjoint(nodes)}

    formula = [made for value in tested for made in formula_of(latest.get(value, value))]
    sums = (i for i in formula if i.op in _JOINING and not loops.is_invariant(i.result, loop))
    return [i for i in sums if factors(i.operands[0]) != factors(i.operands[1])]


def _made(nodes: list[Node], *wanted: ops.Op) -> bool:
    return any(isinstance(node, Value) and made_by(node, *wanted) for node in nodes)


def _is_one_sequence(states: list[Node], cycles: list[Node], earlier: Graph) -> bool:
    """Whether they only remember the steps of one number, as in the secant method."""
    computed = {node for node in cycles if _is_computed(node)}
    newest = reach(states, earlier, stop=computed) & computed
    if len(newest) > _MOST_NEWEST or any(isinstance(s, Value) and s.type.is_array for s in states):
        return False
    remaining = (components([n for n in cycles if n is not step], earlier) for step in newest)
    return any(all(map(computed.isdisjoint, left)) for left in remaining)


def _is_computed(node: Node) -> bool:
    made = node.definition if isinstance(node, Value) else None
    return made is not None and made.op not in (ops.copy, ops.select)


def _kept(
    loop: Loop, code: list[Instruction], loops: Loops, dependence: Dependence, written: set[Node]
) -> dict[Node, list[State]]:
    """The floats that last from one iteration to the next."""
    # An array that only waits for the end is another's alias, and is unset at first.
    used = {v for i in code for v in (*i.operands, *(arg for e in i.edges for arg in e.args))}
    params = [param for param in loop.header.params if param in used or not param.type.is_array]
    found = [State(param, (None,) * param.type.rank) for param in params]
    kept: dict[Node, list[State]] = defaultdict(list)
    for instruction in code:
        if instruction.op is ops.len_:
            continue
        operands = instruction.operands
        is_listed = "field" in instruction.attrs and instruction.op is ops.set_
        if is_listed and dependence.moves(operands[-1]):
            region = dependence.aliasing.accessed(instruction)
            kept[region].append(State(operands[-1], (None,), instruction))
        for array in operands:
            if not array.type.is_float_array or not loops.is_invariant(array, loop):
                continue
            if dependence.node(array) in written:
                indices: list[Value | None] = [None] * array.type.rank
                if instruction.op in ops.ACCESSES:
                    given = operands[1 : 1 + array.type.rank]
                    indices = [i if loops.is_invariant(i, loop) else None for i in given]
                found.append(State(array, tuple(indices)))
    for state in dict.fromkeys(found):
        if state.value.type.holds_floats:
            kept[dependence.node(state.value)].append(state)
    return dict(kept)


def _within(
    loop: Loop, loops: Loops, dependence: Dependence, ends: list[Node], written: set[Node]
) -> tuple[dict[Node, list[Node]], set[Node]]:
    """The sources of each node in the loop that leads to those, and the nodes that inputs feed."""
    own = written | {dependence.node(param) for param in loop.header.params}
    earlier: dict[Node, list[Node]] = {}
    fed, pending = set(), list(ends)
    for node in pending:
        if node in earlier:
            continue
        earlier[node] = []
        for source in dependence.smooth.earlier.get(node, ()):
            if source in own or not _is_outside(source, loop, loops):
                earlier[node].append(source)
                pending.append(source)
            elif node not in own and source in dependence.moving:
                fed.add(node)
    return earlier, fed


def _is_outside(node: Node, loop: Loop, loops: Loops) -> bool:
    """For any but memory that the loop writes. What is in a callee counts as inside."""
    if not isinstance(node, Value):
        return not (isinstance(node, tuple) and "result" in node)
    return node.type.is_memory or (node in loops.block_of and loops.is_invariant(node, loop))


def _counts(loop: Loop, code: list[Instruction], loops: Loops, dependence: Dependence) -> bool:
    """Whether the results are computed from the number of the iteration."""
    numbers = [param for param in loop.header.params if param.type.is_float]
    numbers += [i.result for i in code if i.op is ops.to_float]
    return any(
        number in dependence.differentiated
        and not dependence.moves(number)
        and loops.loop_of[loops.block_of[number]] is loop
        for number in numbers
    )
