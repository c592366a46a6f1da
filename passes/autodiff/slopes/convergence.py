"""Convergence tests: the comparisons that end an iteration once something has become small.

Such a test is close whenever the loop ends. But if the value has come down step by step from far
above the tolerance, its derivative has come down with it, and there is nothing to remedy.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.module import Block, Function, Instruction, Value, const
from adsil.passes.autodiff.slopes.decisions import (
    WIDEST_TOLERANCE,
    Band,
    band_of,
    is_decision,
    is_normalised,
)
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, near, reach
from adsil.passes.autodiff.slopes.formulas import (
    FALSE,
    TRUE,
    choose,
    formula_of,
    larger,
    literal,
    made_by,
    smaller,
    uncopied,
)
from adsil.passes.autodiff.terms import Term

_ACCURACY = 1e-7  # the fall from the first error to the last that is enough at any tolerance
_MOST_OPTIONS = 64
_HANDING_ON = (ops.copy, ops.neg, ops.select, ops.min_, ops.max_, ops.get, ops.alloc_array)


class Test(NamedTuple):
    loop: Loop
    band: Band | None  # None for a test of equality
    lags: bool  # its derivative converges more slowly than its value
    is_newton: bool  # it tests a Newton step that is then taken, and so mends the derivative too


def convergence_tests(function: Function, dependence: Dependence) -> dict[Instruction, Test]:
    loops, found = dependence.loops[function], {}
    for loop in loops.loops:
        for comparison, leaves_if in exit_comparisons(loops, loop):
            if comparison in found or not is_decision(comparison, dependence):
                continue
            a, b = comparison.operands
            band = band_of(comparison, dependence, WIDEST_TOLERANCE)
            if band is None and is_normalised(a, b, dependence):
                band = Band(0, a, b, const(0.0, a.type), (), WIDEST_TOLERANCE)
            is_small = _is_small(comparison, band, leaves_if)
            if is_small and _is_iterated(comparison.operands, loops, loop, dependence):
                lags = _is_krylov(loops, loop, dependence)
                is_newton = band is not None and _is_step_taken(band, loops, loop, dependence)
                found[comparison] = Test(loop, band, lags, is_newton and not lags)
    return found


def measuring(
    function: Function, tests: Collection[Instruction], dependence: Dependence
) -> set[Node]:
    """What serves only to find the errors that are tested, such as the search for the largest."""
    ends: set[Node] = {test.result for test in tests}
    if not ends:
        return set()
    # Such a search bounds its own loops, and so seems to bear on all that comes after them.
    graphs = dependence.smooth.earlier, dependence.stepped.earlier, dependence.deciding.earlier
    data = reach(ends, *graphs, stop=set(function.blocks))
    data -= reach(dependence.differentiated, *graphs, stop={*ends, *function.blocks})
    running = {i.result for i in function.instructions() if "running" in i.attrs}
    return (dependence.bearing() - dependence.bearing(stop=ends)) | (data & running)


def steep_starts(tests: Iterable[Test], loops: Loops, dependence: Dependence) -> list[Instruction]:
    """The roots that go into a first guess, whose infinite slope at 0 the result does not have."""
    iterations = {test.loop for test in tests}
    starts = (dependence.node(v) for loop in iterations for v in loop.entries[0][1].args)
    behind = near(starts, dependence.smooth.earlier)
    code = (i for block in loops.order if behind for i in block.instructions)
    return [
        root
        for root in code
        if root.op in (ops.sqrt, ops.cbrt)
        or (root.op is ops.pow_ and 0 < (literal(root.operands[1]) or 0) < 1)
        if root.result in behind and dependence.moves(root.result)
        if loops.loop_of[loops.block_of[root.result]] not in iterations
        if not made_by(root.operands[0], ops.max_, ops.select)  # whose 0 has no slope to pass on
    ]


def _wanted(tolerance: Term) -> tuple[Term, Term]:
    """The relative error that the value may have, and the fall that is enough for a derivative."""
    # That of a normalised error is 1, which says nothing of the digits that are wanted.
    digits = choose(tolerance.compare("gt", WIDEST_TOLERANCE), _ACCURACY * 0.1, tolerance)
    return digits, larger(digits * 100.0, _ACCURACY)


def may_have_sentinel(loop: Loop, loops: Loops, dependence: Dependence) -> bool:
    """Whether its first error may be the distance from a number that is kept only for the test."""
    code = (i for block in loops.blocks(loop) for i in block.instructions if i.op is ops.sub)
    terms = (uncopied(term) for made in code if made.result.type.is_float for term in made.operands)
    kept = (term for term in terms if term in loop.header.params or made_by(term, ops.get))
    return any(term not in dependence.differentiated for term in kept)


def true_peak(largest: Term, second: Term) -> Term:
    """The second largest error, if the fall to it is faster than Newton's, as from `old = inf`."""
    slowest = largest * smaller(largest, 1.0) * 1e-4
    return choose(abs(second).compare("lt", slowest), second, largest)


def has_fallen(peak: Term, tolerance: Term) -> Term:
    """Whether what has come down to the tolerance began far enough above it."""
    return (peak * _wanted(tolerance)[1]).compare("gt", tolerance)


def was_mended(peak: Term, previous: Term, last: Term, tolerance: Term) -> Term:
    """Whether the steps fell far enough, with the last one taken. A damped step is not Newton's."""
    _, enough = _wanted(tolerance)
    return peak.compare("gt", tolerance) & (last * last).compare("le", peak * previous * enough)


def was_gradual(peak: Term, previous: Term, last: Term, tolerance: Term) -> Term:
    """Whether the errors fell far enough, and the last fall was no faster than Newton's."""
    digits, enough = _wanted(tolerance)
    # Under a coarse tolerance, only the last error tells a sudden fall from Newton's.
    relative = larger(smaller(digits, larger(last, 1e-8)) * 1e4, 1e-12)
    absolute = smaller(tolerance * 100.0, last * 1e4 + 1e-12)
    is_gentle = (previous * previous).compare("le", larger(peak * peak * relative, absolute))
    return peak.compare("gt", tolerance) & last.compare("le", peak * enough) & is_gentle


def exit_comparisons(loops: Loops, loop: Loop) -> Iterator[tuple[Instruction, bool]]:
    """Each comparison that can end the loop, with the outcome that does."""
    pending = [taken for source, edge in loop.exits for taken in _taken(source, edge.block)]
    seen = set()
    while pending:
        condition, outcome = pending.pop()
        condition = uncopied(condition)
        if (condition, outcome) in seen or loops.is_invariant(condition, loop):
            continue
        seen.add((condition, outcome))
        made, block = condition.definition, loops.block_of[condition]
        if made is None:
            for source, edge in loops.flow.incoming[block]:
                arg = edge.args[block.params.index(condition)]
                pending.append((arg, outcome))
                if arg in (TRUE, FALSE) and len(loops.flow.incoming[source]) == 1:
                    holds = (arg is TRUE) == outcome
                    taken = _taken(loops.flow.idom[source], source)
                    pending += [(value, way == holds) for value, way in taken]
        elif made.op is ops.cmp:
            yield made, outcome
        elif made.op in (ops.and_, ops.or_, ops.not_):
            pending += [(value, outcome != (made.op is ops.not_)) for value in made.operands]


def _taken(source: Block, target: Block) -> list[tuple[Value, bool]]:
    """The condition of a branch, if it has one, with the outcome that leads to `target`."""
    branch = source.terminator
    return [(condition, branch.edges[0].block is target) for condition in branch.operands]


def _is_small(comparison: Instruction, band: Band | None, outcome: bool) -> bool:
    """Whether that outcome says that two numbers are equal, or that one is below a tolerance."""
    predicate = comparison.attrs["predicate"]
    predicate = predicate if outcome else ops.NEGATED[predicate]
    if band is None:
        return predicate == "eq" and len(set(comparison.operands)) == 2
    is_below = predicate in (("gt", "ge") if band.side else ("lt", "le"))
    return is_below and literal(band.centre) == 0


def _is_iterated(values: Sequence[Value], loops: Loops, loop: Loop, dependence: Dependence) -> bool:
    """Whether what is tested comes from earlier iterations, and is not just the next datum."""
    aliasing = dependence.aliasing
    written = {r for b in loops.blocks(loop) for i in b.instructions for r in aliasing.writes(i)}
    pending, seen = list(values), set(values)
    while pending:
        value = pending.pop()
        if is_power(value, loop, loops):
            return True
        if not dependence.moves(value):
            continue
        if value in loop.header.params or dependence.node(value) in written:
            return True
        if loops.is_invariant(value, loop):
            continue
        made = value.definition
        if made and made.op is ops.get and aliasing.accessed(made) in written:
            return True
        sources = made.operands if made else incoming(loops, value)
        pending += set(sources) - seen
        seen.update(sources)
    return False


def is_power(value: Value, loop: Loop, loops: Loops) -> bool:
    """Whether it is a number to the power of the count, as in the term of a series."""
    made = value.definition
    if made is None or made.op is not ops.pow_ or value not in loops.block_of:
        return False
    sources = (operand for step in formula_of(made.operands[1]) for operand in step.operands)
    return not loops.inductions(loop).keys().isdisjoint(sources)


def _is_step_taken(band: Band, loops: Loops, loop: Loop, dependence: Dependence) -> bool:
    """Whether what is tested is a quotient by the current slope, and is part of the result."""
    step = _behind(band.subject, ops.abs_)
    carried = dict(zip(loop.header.params, loop.latches[0][1].args, strict=True))
    is_late = step in carried
    step = _behind(_behind(carried.get(step, step), ops.abs_), ops.neg)
    steps = [step]
    if change := made_by(step, ops.sub):  # new - old, where new = old - step
        new, old = map(uncopied, change.operands[:: -1 if change.operands[0] in carried else 1])
        for latest, before in permutations(map(uncopied, change.operands)):
            if before in carried and latest in carried and uncopied(carried[before]) is latest:
                new, old, is_late = carried[latest], latest, True
        updates = filter(None, (made_by(v, ops.add, ops.sub) for v in choices(new, loop, loops)[1]))
        steps = [update.operands[1] for update in updates if uncopied(update.operands[0]) is old]
    options = (_behind(v, ops.neg) for each in steps for v in choices(each, loop, loops)[1])
    ratio = next(filter(None, (made_by(option, ops.div) for option in options)), None)
    if ratio is None or not _is_iterated(ratio.operands[1:], loops, loop, dependence):
        return False
    later = dependence.smooth.later
    taken = reach([ratio.result], later, stop=carried)
    leaving = (node for node in taken if is_late or node not in carried)
    users = {user for node in leaving for user in later.get(node, ())} & dependence.differentiated
    own = {user for user in users if isinstance(user, Value) and user in loops.block_of}
    return users != own or any(loops.is_invariant(user, loop) for user in own)


def _behind(value: Value, op: ops.Op) -> Value:
    made = made_by(value, op)
    return uncopied(made.operands[0] if made else value)


def choices(value: Value, loop: Loop, loops: Loops) -> tuple[list[Value], list[Value]]:
    """The joins by which one iteration picks a value, and what they pick it from."""
    pending, found = [value], []
    for option in map(uncopied, pending):
        is_own = not loops.is_invariant(option, loop) and len(pending) < _MOST_OPTIONS
        if is_own and (choice := made_by(option, ops.select)):
            pending += choice.operands[1:]
        elif is_own and not option.definition and not is_carried(option, loops):
            pending += incoming(loops, option)
        else:
            found.append(option)
    return [v for v in pending if uncopied(v) not in found], list(dict.fromkeys(found))


def is_carried(value: Value, loops: Loops) -> bool:
    block = loops.block_of[value]
    return value in block.params and loops.loop_of[block].header is block


def incoming(loops: Loops, param: Value) -> list[Value]:
    """The arguments that a block's parameter is given."""
    block = loops.block_of[param]
    position = block.params.index(param)
    return [edge.args[position] for _, edge in loops.flow.incoming[block]]


def _is_krylov(loops: Loops, loop: Loop, dependence: Dependence) -> bool:
    """Whether a step's length is a ratio of sums over arrays, as in conjugate gradients.

    Such a method adapts to the value's own error, and so does not reduce its derivative's.
    """
    own = (b for b in loops.blocks(loop) if loops.loop_of[b] is loop)
    ratios = (i for block in own for i in block.instructions if i.op is ops.div)
    return any(
        ratio.result in dependence.differentiated
        and all(dependence.moves(v) and _is_over_arrays(loops, loop, v) for v in ratio.operands)
        and _is_factor(ratio.result, dependence)
        for ratio in ratios
    )


def _is_factor(value: Value, dependence: Dependence) -> bool:
    """Whether it may scale a vector, which a weighted mean does not."""
    copies: list[Node] = [value]
    seen = set(copies)
    for copy in copies:
        for user in dependence.smooth.later.get(copy, ()):
            made = user.definition if isinstance(user, Value) else None
            if made is None or made.op in _HANDING_ON:
                copies += {user} - seen
                seen.add(user)
            elif made.op in (ops.mul, ops.div, ops.call) and len(set(made.operands)) > 1:
                return True
    return False


def _is_over_arrays(loops: Loops, loop: Loop, value: Value) -> bool:
    """Whether a scalar is the result of an inner loop or a call, now or an iteration ago."""
    value = uncopied(value)
    if value in loop.header.params:
        value = uncopied(loop.latches[0][1].args[loop.header.params.index(value)])
    if loops.is_invariant(value, loop):
        return False
    is_inner = loops.loop_of[loops.block_of[value]] is not loop
    return is_inner or bool(made_by(value, ops.call, ops.get))
