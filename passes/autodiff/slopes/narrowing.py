"""Notices, as it runs, a search of a form that `searches` does not know.

Whatever its form, a search has a comparison that steers its own later operands, by way of numbers
that hear nothing else of the inputs. Its margin takes both signs, and dies away faster than a
model's would: in a search on arrays, that of most elements.
"""

from __future__ import annotations

import math
from collections import defaultdict
from functools import partial

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.module import Instruction, Value, const
from adsil.passes.autodiff.slopes.convergence import exit_comparisons
from adsil.passes.autodiff.slopes.decisions import is_decision
from adsil.passes.autodiff.slopes.dependence import Dependence, Node, components
from adsil.passes.autodiff.slopes.formulas import (
    Editor,
    choose,
    detached,
    larger,
    literal,
    load,
    made_by,
    size,
    store,
)
from adsil.passes.autodiff.slopes.searches import closed_cycles
from adsil.passes.autodiff.terms import Term

# A margin is small once it has fallen by this much in each step, or by enough for so many steps.
_PACE = 0.7
_FEW_STEPS, _COARSE, _FINE = 100.0, 1e-3, 1e-7
_LEAST_STEPS, _STREAK = 8.0, 3.0  # iterations: in all, and at the end with most margins small
_DEEPEST = 3  # loops round a decision


def watch_margins(dependence: Dependence) -> bool:
    """Says whether it has added anything, which outdates `dependence`."""
    suspects = []
    for function, loops in dependence.loops.items():
        exits = {test for loop in loops.loops for test, _ in exit_comparisons(loops, loop)}
        for decision in function.instructions():
            is_test = decision.op in (ops.cmp, ops.copysign) and decision not in exits
            if (
                is_test
                and is_decision(decision, dependence)
                and not dependence.finds_knots(decision)
            ):
                loop = loops.loop_of[loops.block_of[decision.result]]
                suspects += [(function, loop, decision)] if loop.parent else []
    steering = _steering(dependence) if suspects else set()
    suspects = [suspect for suspect in suspects if suspect[2].result in steering]
    editors = {function: Editor(function) for function, _, _ in suspects}
    for function, loop, decision in suspects:
        for searching in _searching(loop, steering, dependence):
            _watch(editors[function], searching, decision)
    for editor in editors.values():
        editor.finish()
    return bool(suspects)


def _steering(dependence: Dependence) -> set[Node]:
    """The cycles that bear on the results, and pass through a float that no input moves on."""
    later: dict[Node, list[Node]] = defaultdict(list)
    for edges in (dependence.smooth, dependence.stepped):
        for node, targets in edges.later.items():
            later[node] += targets

    def is_still(node: Node) -> bool:
        return isinstance(node, Value) and node.type.is_float and not dependence.moves(node)

    bearing = dependence.bearing()
    cycles = list(components([node for node in later if node in bearing], later))
    closed = closed_cycles(dependence) if cycles else set()
    return {
        node
        for cycle in cycles
        if any(map(is_still, cycle)) or not closed.isdisjoint(cycle)
        for node in cycle
    }


def _searching(innermost: Loop, steering: set[Node], dependence: Dependence) -> list[Loop]:
    """The loops that may be the search. One that is inside it goes over the elements of arrays."""
    found = [innermost]
    while (outer := found[-1].parent) and len(found) <= _DEEPEST:
        carried = (param for param in found[-1].header.params if param.type.holds_floats)
        if any(dependence.node(param) in steering for param in carried):
            return found[-1:]
        found += [outer]
    return [loop for loop in found[:_DEEPEST] if loop.parent]  # its arrays are updated in place


def _watch(editor: Editor, loop: Loop, decision: Instruction) -> None:
    a, b = decision.operands
    if (ratio := made_by(a, ops.div)) and literal(b) == 0:  # of two margins, which fall alike
        a = ratio.operands[0]
    zero, one = const(0.0, a.type), const(1.0, a.type)
    starts = zero, zero, zero, zero, zero, zero, one
    lowest, highest, votes, bound, streak, steps, fall = variables = [*map(editor.variable, starts)]
    for variable, start in zip(variables, starts, strict=True):
        store(variable, Term(editor.before(loop.entries[0][0].terminator), start))

    builder = editor.after(decision)
    margin = detached(Term(builder, b))
    if decision.op is ops.cmp:
        margin = detached(Term(builder, a)) - margin
    store(lowest, margin.apply(ops.min_, load(builder, lowest), margin))
    store(highest, larger(load(builder, highest), margin))
    vote = choose(size(margin).compare("lt", load(builder, bound)), Term(builder, one), -1.0)
    total = builder.op(ops.add, load(builder, votes).value, vote.value, reorder=True)
    store(votes, Term(builder, total))

    builder = editor.before(loop.latches[0][0].terminator)
    read = partial(load, builder)
    gain = choose(read(votes).compare("gt", 0.0), Term(builder, one), 0.0)
    store(streak, choose(read(votes).compare("lt", 0.0), 0.0, read(streak) + gain))
    store(votes, Term(builder, zero))
    store(steps, read(steps) + 1.0)
    floor = choose(read(steps).compare("le", _FEW_STEPS), Term(builder, one) * _COARSE, _FINE)
    store(fall, larger(read(fall) * _PACE, _FINE))
    store(bound, (read(highest) - read(lowest)) * larger(read(fall), floor))

    for _, edge in loop.exits:
        builder = editor.before(edge.block.terminator)
        read = partial(load, builder)
        is_search = read(streak).compare("ge", _STREAK) & read(steps).compare("ge", _LEAST_STEPS)
        is_search &= read(lowest).compare("lt", 0.0) & read(highest).compare("gt", 0.0)
        is_search &= read(bound).compare("lt", math.inf)
        builder.emit(ops.alarm, choose(is_search, 1.0, 0.0).value, search=True).loc = decision.loc
