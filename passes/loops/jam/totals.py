"""Running totals that pass through the inner loop, and whose order of summation is fixed.

The lanes only note their terms. Each lane's epilogue then adds its own, in the order as written.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.module import Instruction, Value

MOST_STEPS = 2**15  # a longer loop runs as written, since its terms would take too much room


class Total(NamedTuple):
    """Each addition comes with the position of its term."""

    outer: Value
    additions: list[tuple[Instruction, int]]


def find_totals(
    loops: Loops, outer: Loop, inner: Loop, early: list[Instruction]
) -> dict[Value, Total]:
    """By the inner loop's parameter. `early` is the code of the prologue and of that loop."""
    entry, leaving, (latch, back) = inner.entries[0][1], inner.exits[0][1], inner.latches[0]
    edges = {entry, *(edge for i in early for edge in i.edges)} - {leaving}
    uses = Counter(value for instruction in early for value in instruction.operands)
    uses.update(value for edge in edges for value in edge.args)
    users = {value: instruction for instruction in early for value in instruction.operands}
    found = {}
    for param, first, last in zip(inner.header.params, entry.args, back.args, strict=True):
        if first not in outer.header.params or not first.type.is_float or uses[first] != 1:
            continue
        total, additions = param, []
        while uses[total] == 1 and (addition := users.get(total)):
            side = addition.operands.index(total)
            if not (addition.op is ops.add or (addition.op is ops.sub and side == 0)):
                break
            total = addition.result
            if not loops.flow.dominates(loops.block_of[total], latch):
                break
            additions.append((addition, 1 - side))
        if additions and total is last is additions[-1][0].result and uses[total] == 1:
            found[param] = Total(first, additions)
    chained = {addition.result for total in found.values() for addition, _ in total.additions}
    terms = {i.operands[side] for total in found.values() for i, side in total.additions}
    return found if terms.isdisjoint({*chained, *found}) else {}
