"""Notices, as it runs, a search of a form that `searches` does not know.

Whatever its form, a search has a comparison that steers its own later operands, by way of numbers
that have no derivative. Its margin takes both signs, and dies away faster than a model's would.
"""

from __future__ import annotations

from collections import defaultdict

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
    load,
    size,
    store,
)
from adsil.passes.autodiff.terms import Term

_FEW_STEPS = 100.0
_COARSE, _FINE = 1e-3, 1e-7  # the fall in the margin that shows a search: in few steps, and in any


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
        _watch(editors[function], loop, decision)
    for editor in editors.values():
        editor.finish()
    return bool(suspects)


def _steering(dependence: Dependence) -> set[Node]:
    """The cycles that bear on the results, and pass through a float that does not move."""
    later: dict[Node, list[Node]] = defaultdict(list)
    for edges in (dependence.smooth, dependence.stepped):
        for node, targets in edges.later.items():
            later[node] += targets

    def is_still(node: Node) -> bool:
        return isinstance(node, Value) and node.type.is_float and not dependence.moves(node)

    bearing = dependence.bearing()
    cycles = components([node for node in later if node in bearing], later)
    return {node for cycle in cycles if any(map(is_still, cycle)) for node in cycle}


def _watch(editor: Editor, loop: Loop, decision: Instruction) -> None:
    a, b = decision.operands
    zero = const(0.0, a.type)
    variables = [editor.variable(zero) for _ in range(4)]
    for variable in variables:
        store(variable, Term(editor.before(loop.entries[0][0].terminator), zero))

    builder = editor.after(decision)
    lowest, highest, recent, steps = (load(builder, variable) for variable in variables)
    margin = detached(Term(builder, b))
    if decision.op is ops.cmp:
        margin = detached(Term(builder, a)) - margin
    extremes = lowest.apply(ops.min_, lowest, margin), larger(highest, margin)
    updated = *extremes, larger(recent * 0.5, size(margin)), steps + 1.0
    for variable, number in zip(variables, updated, strict=True):
        store(variable, number)

    for _, edge in loop.exits:
        builder = editor.before(edge.block.terminator)
        lowest, highest, recent, steps = (load(builder, variable) for variable in variables)
        fall = choose(steps.compare("le", _FEW_STEPS), Term(builder, const(_COARSE, a.type)), _FINE)
        has_narrowed = recent.compare("lt", (highest - lowest) * fall)
        is_search = has_narrowed & lowest.compare("lt", 0.0) & highest.compare("gt", 0.0)
        builder.emit(ops.alarm, choose(is_search, 1.0, 0.0).value, search=True).loc = decision.loc
