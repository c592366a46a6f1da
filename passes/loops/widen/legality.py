"""Whether a loop's iterations may take each step together."""

from __future__ import annotations

from collections.abc import Iterable

from adsil.ir import ops
from adsil.ir.analysis.memory import Region
from adsil.ir.module import Const, Instruction, Value, absent
from adsil.passes.loops.analysis.dependence import Effects, Iterations, Kind, is_order_free
from adsil.passes.loops.analysis.reductions import MOST_CARRIED, Sums, reduction_steps
from adsil.passes.loops.pipeline import Obstacle
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import (
    Arm,
    Body,
    Compound,
    For,
    If,
    needed_for,
    used_in,
    walk,
)
from adsil.passes.loops.utils.tiles import MOST_BUFFERS

_EXTREMES = (ops.min_, ops.max_, ops.and_, ops.or_)
_EFFECTS = (*ops.ACCESSES, ops.alloc_array, ops.grow, ops.check)


def obstacle_to_lanes(nest: Nest, loop: For) -> Obstacle | None:
    inside = [i for i in walk(loop.body) if not i.op.is_debug]
    for i in inside:
        is_plain = isinstance(i, Compound) or (i.op.is_pure and not i.op.is_view)
        if not (is_plain or i.op in _EFFECTS):
            return f"it holds a `{i.op}`"
        moved = [*i.operands[1:], *(() if i.op is ops.alloc_array else i.results)]
        if any(value.type.is_memory for value in moved):
            return "it passes an array on, or keeps one on a tape"
        if i.op is ops.grow and "record" not in i.attrs:
            return "it appends to a list"
    if obstacle := _carried_obstacle(loop):
        return obstacle
    effects, iterations = Effects.of(nest, loop.body), Iterations(nest, loop)
    shared = Effects(kinds=effects.kinds)  # records may be made in any order
    for region, accesses in effects.accesses.items():
        shared.accesses[region] = [a for a in accesses if a.instruction.op is not ops.grow]
    if not is_order_free(iterations, shared):
        return "an iteration may touch what another writes"
    if effects.fails and (effects.writes_visibly or not _Restart(nest, loop, shared).is_safe):
        return "it may fail after it has changed memory"
    return None


def _carried_obstacle(loop: For) -> Obstacle | None:
    if len(loop.carried) > MOST_CARRIED or any(p.type.is_memory for p in loop.carried):
        return "it carries an array, or too many values"
    sums, steps = Sums(loop).additions, reduction_steps(loop)
    for param, _, following, _ in loop.states():
        if param in sums:
            additions = set(sums[param])
            is_free = all("reorder" in addition.attrs for addition in additions)
            if not is_free and _most_runs(loop.body, additions) > 1:
                return "an iteration adds several terms to a total, whose order is fixed"
            continue
        is_extreme = param in steps and steps[param].op in _EXTREMES
        if not (is_extreme or _only_waits(loop, param, following)):
            return "it carries a value that is not a reduction"
    return None


def _only_waits(loop: For, param: Value, following: Value) -> bool:
    """Whether its next value is made before it is used, so that each lane has its neighbour's."""
    made = next((n for n, i in enumerate(loop.body, 1) if following in i.results), 0)
    return param not in used_in(loop.body[:made]).union(loop.arm.yields)


def _most_runs(body: Body, counted: set[Instruction]) -> int:
    """How often these instructions run in one pass through it, where a loop runs twice."""
    total = 0
    for i in body:
        if isinstance(i, Compound):
            most = max(_most_runs(arm.body, counted) for arm in i.arms)
            total += most if isinstance(i, If) else 2 * most
        else:
            total += i in counted
    return total


class _Restart:
    """When a lane would fail, scalar code runs those iterations again, and must fail too.

    So once they have changed memory for good, no check may depend on that, or on rounding.
    """

    def __init__(self, nest: Nest, loop: For, effects: Effects) -> None:
        iterations = Iterations(nest, loop)
        self._nest, self._has_changed, self.is_safe = nest, False, True
        self._written: set[Region] = set(filter(effects.writes, effects.kinds))
        self._lasting = {
            access.instruction
            for region, accesses in effects.accesses.items()
            for access in accesses
            if access.kind is not Kind.READ and not iterations.is_private(access)
            if access.instruction.op is ops.accumulate
            or (Kind.READ in effects.kinds[region] and "field" not in access.instruction.attrs)
        }
        self._unsure: set[Value] = set(loop.carried)
        self._visit(loop.body, False)

    def _is_unsure(self, values: Iterable[Value]) -> bool:
        return any(value.type.is_float or value in self._unsure for value in values)

    def _visit(self, body: Body, is_unsure: bool) -> None:
        for i in body:
            if isinstance(i, Compound):
                if isinstance(i, For):
                    self._unsure.update(i.carried)
                    self._has_changed |= not self._lasting.isdisjoint(walk(i.body))
                for arm in i.arms:
                    self._visit(arm.body, is_unsure or self._is_unsure(i.operands[:1]))
                self._unsure.update(i.results)
            elif not i.op.is_debug:
                inputs = i.operands[: 1 if i.op is ops.check else None]
                inputs = inputs[:-1] if i.op in (ops.set_, ops.accumulate) else inputs
                if i.may_fail and self._has_changed and (is_unsure or self._is_unsure(inputs)):
                    self.is_safe = False
                is_stale = i.op is ops.get and self._nest.region_at(i) in self._written
                if is_stale or self._is_unsure(inputs):
                    self._unsure.update(i.results)
                self._has_changed |= i in self._lasting


def restart_sums(nest: Nest, loop: For) -> None:
    """A free sum that passes through an inner search gets that loop's part added afterwards."""
    body, loop.arm.body = loop.body, []
    for inner in body:
        loop.body.append(inner)
        if not (isinstance(inner, For) and any("running" in i.attrs for i in inner.body)):
            continue
        sums = Sums(inner).additions
        for n, (param, first, _, result) in enumerate(inner.states()):
            is_free = param in sums and all("reorder" in term.attrs for term in sums[param])
            if is_free and not isinstance(first, Const):
                part = inner.results[n] = Value(param.type, param.name, inner)
                inner.operands[1 + n] = absent(param.type)
                total = nest.builder(loop.body, inner.loc).emit(ops.add, first, part, reorder=True)
                total.results, result.definition = [result], total
                nest.forget(inner.body, {param, *(term.result for term in sums[param])})


def reading_part(nest: Nest, loop: For) -> For | None:
    """The first inner loops and what they need, as a loop, if no iteration can affect them."""
    whole, found = Effects.of(nest, loop.body), list[Value]()
    for i in loop.body:
        own = Effects.of(nest, [i])
        if own.fails:  # what follows may rest on its checks
            break
        if isinstance(i, For) and not own.allocates and not any(map(whole.writes, own.kinds)):
            found += i.results
    if not found or len(found) > 2 * MOST_BUFFERS or any(v.type.is_memory for v in found):
        return None
    part = For([loop.count], Arm(needed_for(loop.body, found), [], [loop.index]), loop.loc)
    effects = Effects.of(nest, part.body)
    if any(map(whole.writes, effects.kinds)) or not used_in(part.body).isdisjoint(loop.carried):
        return None
    return None if effects.allocates or obstacle_to_lanes(nest, part) else part


def divergent(loop: For) -> set[Value]:
    """The values that may differ between iterations which run together.

    It only guides choices. The back end decides for itself, and leaves scalar what it cannot widen.
    """
    found, size = set(loop.arm.params), -1
    inside = [i for i in walk(loop.body) if not i.op.is_debug]
    while size < len(found):
        size = len(found)
        for i in inside:
            if isinstance(i, For):
                for param, first, following, result in i.states():
                    if not found.isdisjoint((i.count, first, following)):
                        found.update((param, result))
            elif isinstance(i, If):
                for result, *ways in zip(i.results, *(arm.yields for arm in i.arms), strict=True):
                    if not found.isdisjoint((*i.operands, *ways)):
                        found.add(result)
            elif i.op.allocates or i.op is ops.grow or not found.isdisjoint(i.operands):
                found.update(() if i.op is ops.len_ else i.results)
    return found
