"""Predictive commoning of stores: merges the overlapping updates that reverse a stencil.

`a[i] += s; a[i + 1] += t` cannot be vectorised, since each iteration reads what the last one wrote.
Here `t` waits in a register for one iteration, so that each updates a single element:
`a[i] += s + earlier_t`. What is still waiting at the end is added after the loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import partial, reduce

from adsil.ir import ops
from adsil.ir.module import Instruction, Value, absent
from adsil.passes.loops.analysis.dependence import Effects, Iterations, Kind, address_of
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Arm, Body, For, If, at_iteration, not_recomputable

LONGEST_WAIT = 8  # iterations; each takes a register

# Updates of one row of elements, by how many iterations ahead of the first they are.
Group = dict[int, Body]


class StoreCommoning(LoopPass):
    """Turn overlapping updates of an array into one update for each iteration."""

    name = "gather"

    def transform(self, nest: Nest) -> None:
        nest.each_innermost(partial(_common_stores, nest))


def _common_stores(nest: Nest, loop: For) -> Body:
    if sum(i.op is ops.accumulate for i in loop.body) < 2 or "scalar" in loop.attrs:
        return [loop]
    groups = list(_groups(nest, loop))
    if not groups:
        return [loop]
    before, rest = nest.drop_variables([loop]), Arm()
    for group in groups:
        rest.body += _merge(nest, loop, group)
    if not rest.body:
        return [*before, loop]
    has_run = nest.builder(before, loop.loc).cmp("gt", loop.count, 0)
    return [*before, loop, If(has_run, rest, Arm(), loop.loc)]


def _groups(nest: Nest, loop: For) -> Iterator[Group]:
    effects, iterations, top = Effects.of(nest, loop.body), Iterations(nest, loop), set(loop.body)
    if effects.is_opaque or (effects.fails and effects.writes_visibly):
        return
    late = not_recomputable(loop)
    rows: dict[Hashable, Group] = defaultdict(lambda: defaultdict(list))
    for region, accesses in effects.accesses.items():
        observed = {access.memory for access in accesses if access.kind is not Kind.ADD}
        for access in accesses:
            if not all(iterations.are_different(access.memory, other) for other in observed):
                continue
            update, index = access.instruction, access.index
            if not index or update not in top or update.may_fail:
                continue
            steps = [step for step in iterations.steps(access) if step is not None]
            is_regular = len(steps) == len(index) and access.memory not in iterations.varying
            if is_regular and any(steps) and late.isdisjoint(address_of(update)):
                lead = next(
                    f.constant // step for f, step in zip(index, steps, strict=True) if step
                )
                row = (f.shifted(-lead * step) for f, step in zip(index, steps, strict=True))
                rows[access.memory, region, *row][lead].append(update)
    for group in rows.values():
        first = min(group)
        if sum(map(len, group.values())) > 1 and max(group) - first <= LONGEST_WAIT:
            yield {lead - first: updates for lead, updates in group.items()}


def _merge(nest: Nest, loop: For, group: Group) -> Body:
    """Leave one update, at the end of the loop. Gives the code that must follow the loop."""
    kept = group[0][0]
    gone = {update for updates in group.values() for update in updates}
    loop.arm.body = [instruction for instruction in loop.body if instruction not in gone]
    add = partial(nest.builder(loop.body, kept.loc).op, ops.add)
    after: Body = []
    waiting: list[Value] = []
    for lead in reversed(range(max(group) + 1)):
        total = reduce(add, [update.operands[-1] for update in group.get(lead, ())] + waiting)
        if lead:
            waiting = [Value(total.type, "waiting")]
            last = loop.carry(waiting[0], absent(total.type), total)
            after += _epilogue(nest, loop, kept, lead, last)
    kept.operands[-1] = total
    loop.body.append(kept)
    return after


def _epilogue(nest: Nest, loop: For, update: Instruction, lead: int, term: Value) -> Body:
    code: Body = []
    builder = nest.builder(code, update.loc)
    index = builder.index_op(ops.add, loop.count, lead - 1)
    computed, address = at_iteration(loop, address_of(update), index)
    code += computed
    builder.emit(ops.accumulate, *address, term, **update.attrs)
    return code
