"""The cost model: rough cycles for an iteration, as a lane and as the loop would otherwise run."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping

from adsil.ir import ops
from adsil.ir.module import Instruction, Value
from adsil.ir.types import I64
from adsil.passes.loops.analysis.dependence import Effects, Iterations, Kind, index_of
from adsil.passes.loops.analysis.lanes import carries_only_lanes, crosses_rows, is_repeated
from adsil.passes.loops.analysis.reductions import Sums, carries_only_free_sums
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, For, If, needed_for, used_in, walk
from adsil.passes.loops.widen.legality import divergent

Trips = Callable[[For], float]

_SPEED_UP = 3.5  # of arithmetic, in vectors
_ENTRY, _VECTOR_ENTRY = 4.0, 12.0  # of a loop; the latter has tests, and a sum of its lanes
_LEFT_OVER = 1.5  # iterations that a vector loop leaves to scalar code
_LATENCY = 3.0  # of an iteration that waits for the one before
_CHASE = 16.0  # and of one that needs that to find its element, as a bisection does
_TRANSFER = 0.4  # of one element, to or from a lane
_LANE_BY_LANE = (ops.floor_div, ops.floor_mod, ops.polygamma)


def _scalar(i: Instruction) -> float:
    if i.op.is_debug or i.op in (ops.copy, ops.detach):
        return 0.0
    if i.op.cost > 1:
        return i.op.cost * 0.4
    if i.op in (ops.set_, ops.accumulate):
        return 0.6 if i.op is ops.set_ else 1.0
    is_index = i.op in (ops.add, ops.sub, ops.mul, ops.len_) and i.result.type is I64
    return 0.1 if is_index else 0.4


def _expected(branch: If, arms: list[float]) -> float:
    """An arm with a loop in it is taken to be the usual one."""
    return max(arms) if any(isinstance(i, For) for i in walk([branch])) else sum(arms) / 2


def as_it_is(
    loop: For, trips: Trips, widened: Mapping[For, float], vectorises: Callable[[For], bool]
) -> float:
    """An iteration, with innermost loops left to LLVM, and some others already `widened`."""

    def total(body: Body) -> float:
        cost = 0.0
        for i in body:
            if isinstance(i, For):
                each = as_it_is(i, trips, widened, vectorises)
                cost += _ENTRY + trips(i) * widened.get(i, each)
                if i in widened:
                    cost += _VECTOR_ENTRY + ops.WIDENED_LANES / 2 * each
                elif vectorises(i):
                    cost += _VECTOR_ENTRY + _LEFT_OVER * _SPEED_UP * each
            elif isinstance(i, If):
                cost += 1.0 + _expected(i, [total(arm.body) for arm in i.arms])
            else:
                cost += _scalar(i)
        return cost

    cost = total(loop.body) + 0.5
    if vectorises(loop):
        return max(cost / _SPEED_UP, _wait(loop))
    if carries_only_free_sums(loop):
        return cost
    addresses = [v for i in walk(loop.body) if i.op is ops.get for v in i.operands]
    chases = not used_in(needed_for(loop.body, addresses)).union(addresses).isdisjoint(loop.carried)
    return max(cost, _CHASE if chases else _LATENCY)


def _wait(loop: For) -> float:
    """For a total, whose terms even a vector loop adds one by one."""
    terms = (term for additions in Sums(loop).additions.values() for term in additions)
    return 0.0 if all("reorder" in term.attrs for term in terms) else _LATENCY


def llvm_vectorises(nest: Nest, loop: For) -> bool:
    if not (loop.is_innermost and carries_only_lanes(loop)):
        return False
    # Of a total it takes only one plain addition in each iteration.
    for terms in Sums(loop).additions.values():
        is_plain = len(terms) == 1 and terms[0].op is ops.add and terms[0] in loop.body
        if not (is_plain or all("reorder" in term.attrs for term in terms)):
            return False
    effects, iterations = Effects.of(nest, loop.body), Iterations(nest, loop)
    # Nor can it tell apart two rows of one array, if it is not told.
    for accesses in effects.accesses.values():
        for array in {access.memory for access in accesses if access.kind is Kind.ADD}:
            updates = [access for access in accesses if access.memory is array]
            if not iterations.are_independent(updates, updates, sums=True):
                return False
    has_call = any(i.op.has_vector_form for i in walk(loop.body))
    return has_call or not crosses_rows(effects, iterations)


class AsLane:
    """For the last loop of a `path`. `private` has the accesses of records that will be arrays."""

    def __init__(
        self, nest: Nest, path: list[For], trips: Trips, private: Container[Instruction]
    ) -> None:
        loop, self._depth = path[-1], 0  # of the loops inside it
        self._nest, self._index, self._trips, self._private = nest, loop.index, trips, private
        self._varying = divergent(loop)
        self._around = [Effects.of(nest, outer.body) for outer in path]
        self.cost = max(self._total(loop.body, False), _wait(loop))

    def _total(self, body: Body, is_masked: bool) -> float:
        cost = 0.0
        for i in body:
            diverges = is_masked or (bool(i.operands) and i.operands[0] in self._varying)
            if isinstance(i, For):
                self._depth += 1
                each = 1.0 / ops.WIDENED_LANES + self._total(i.body, diverges)
                self._depth -= 1
                cost += _ENTRY / ops.WIDENED_LANES + self._trips(i) * each
            elif isinstance(i, If):
                arms = [self._total(arm.body, diverges) for arm in i.arms]
                cost += 0.2 + (sum(arms) if i.operands[0] in self._varying else _expected(i, arms))
            elif i.op in ops.ACCESSES:
                cost += self._access(i, is_masked)
            elif self._varying.isdisjoint(i.results):
                cost += _scalar(i) / ops.WIDENED_LANES
            elif i.op in _LANE_BY_LANE or (i.op.cost > ops.div.cost and not i.op.has_vector_form):
                cost += _scalar(i) + 3 * _TRANSFER
            else:
                cost += _scalar(i) / _SPEED_UP
        return cost

    def _access(self, access: Instruction, is_masked: bool) -> float:
        memory: Value = access.operands[0]
        if access in self._private:
            return _scalar(access) / _SPEED_UP
        steps = [form.step(self._index, self._varying) for form in index_of(self._nest, access)]
        if all(step == 0 for step in steps):
            if memory in self._varying:
                return _scalar(access) / _SPEED_UP
            return _scalar(access) / ops.WIDENED_LANES + _TRANSFER * (access.op is not ops.get)
        region = self._nest.region_at(access)
        loops = sum(outer.kinds[region] in ({Kind.READ}, {Kind.ADD}) for outer in self._around)
        is_packed = steps == [1, 0] and loops and is_repeated(access, loops + self._depth)
        if (is_packed or steps == [*[0] * (len(steps) - 1), 1]) and memory not in self._varying:
            return _scalar(access) / _SPEED_UP * (1 + is_masked)
        return _scalar(access) + _TRANSFER * (1 + 2 * (None in steps) + is_masked)
