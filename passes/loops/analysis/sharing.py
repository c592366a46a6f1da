"""Whether threads may share out a loop's iterations, and how their parts are joined again."""

from __future__ import annotations

from collections import Counter
from dataclasses import field
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Value, is_unset
from adsil.ir.types import F64, I1, TAPE
from adsil.passes.loops.analysis.dependence import Access, Effects, Iterations, Kind
from adsil.passes.loops.analysis.reductions import MOST_CARRIED, Sums, reduction_steps
from adsil.passes.loops.analysis.separation import Pair, Separation, upper_bound
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, Compound, For, needed_for, used_in, walk
from adsil.structs import dataclass

_LONGEST_TILE = 256


class Sequential(Exception):
    """The loop must run on one thread. The message says why, worded for a remark."""


class Total(NamedTuple):
    """A sum whose terms must keep their order. Each iteration of `adder` adds at most one."""

    carried: Value
    adder: For  # the loop itself, or one over a tile directly inside it
    partial: Value  # what that carries
    terms: int = 1  # at most, in an iteration of the outer loop


@dataclass
class Sharing:
    """What it takes to run a loop in chunks. Each carried value is in `joins` or in `totals`."""

    joins: dict[Value, str] = field(default_factory=dict)  # one of `ops.JOINS`
    totals: list[Total] = field(default_factory=list)
    lead_in: Body = field(default_factory=list)  # makes the values whose join is "last",
    lead: int = 0  # if it has run for so many iterations
    private: list[Value] = field(default_factory=list)  # arrays that each chunk adds up apart
    reach: int = 0  # iterations this near each other may add to the same element
    scratch: list[Value] = field(default_factory=list)  # tapes that no iteration hands on
    records: list[Body] = field(default_factory=list)  # for a tape, `grow`s that can be made ahead
    apart: list[Pair] = field(default_factory=list)  # it has one chunk unless these are so


def find_sharing(nest: Nest, loop: For, uses: Counter[Value]) -> Sharing:
    """`uses` counts those of each tape in the whole function. Raises `Sequential`."""
    effects, sharing = Effects.of(nest, loop.body), Sharing()
    if effects.is_opaque:
        raise Sequential("it makes a call that was not inlined, or frees part of a tape")
    if effects.fails and effects.writes_visibly:
        raise Sequential("it may fail, and its caller would then see what later iterations wrote")
    inside = walk(loop.body)
    for instruction in inside:
        if instruction.op is ops.matmul:
            raise Sequential("it holds a matrix product, for which BLAS may have threads")
        if instruction.op is ops.set_ and instruction.operands[-1].type.is_memory:
            raise Sequential("it keeps an array on a tape")
    _join_carried(loop, sharing)
    _lead_in(nest, loop, effects, sharing)
    iterations = Separation(nest, loop)
    sharing.scratch = _scratch_tapes(iterations, effects, uses)
    for accesses in effects.accesses.values():
        shared = [access for access in accesses if access.memory not in sharing.scratch]
        if _grows_evenly(iterations, loop, shared):
            sharing.records.append(list(dict.fromkeys(access.instruction for access in shared)))
        else:
            _share_memory(iterations, shared, sharing)
    if sharing.private and any(
        i.op in (ops.overlap, ops.address, ops.alloc_shadow) for i in inside
    ):
        raise Sequential("it asks where an array lies, which a copy would change")
    return sharing


def _join_carried(loop: For, sharing: Sharing) -> None:
    if len(loop.carried) > MOST_CARRIED or any(p.type.is_memory for p in loop.carried):
        raise Sequential("it carries an array, or too many values")
    sums, steps = Sums(loop).additions, reduction_steps(loop)
    for param in loop.carried:
        step = steps[param].op if param in steps else None
        if param in sums and all("reorder" in addition.attrs for addition in sums[param]):
            sharing.joins[param] = "add"
        elif param in sums:
            sharing.totals.append(_total(loop, param, sums[param]))
        elif step and (
            (step in (ops.min_, ops.max_) and param.type.is_float)
            or (step in (ops.and_, ops.or_) and param.type is I1)
        ):
            sharing.joins[param] = step.name
        else:
            sharing.joins[param] = "last"


def _total(loop: For, param: Value, additions: Body) -> Total:
    inner = [i for i in walk(loop.body) if isinstance(i, For) and additions[0] in walk(i.body)]
    if len(additions) == 1 and not inner:
        return Total(param, loop, param)
    if len(additions) == len(inner) == 1 and (tile := inner[0]) in loop.body:
        ways = [(p, result) for p, first, _, result in tile.states() if first is param]
        is_through = len(ways) == 1 and ways[0][1] is loop.arm.yields[loop.carried.index(param)]
        most = upper_bound(tile.count) or 0
        if (
            is_through
            and 0 < most <= _LONGEST_TILE
            and param not in {*used_in(tile.body), *tile.arm.yields}
        ):
            return Total(param, tile, ways[0][0], most)
    raise Sequential("an iteration adds several terms to a total, whose order is fixed")


def _lead_in(nest: Nest, loop: For, effects: Effects, sharing: Sharing) -> None:
    """A value that merely waits for a later iteration can be computed again from an earlier one."""
    waiting = {p: after for p, _, after, _ in loop.states() if sharing.joins.get(p) == "last"}
    needs = {
        param: {after, *used_in(needed_for(loop.body, [after]))}.intersection(loop.carried)
        for param, after in waiting.items()
    }
    known: set[Value] = set()
    while ready := {param for param in needs.keys() - known if needs[param] <= known}:
        known |= ready
        sharing.lead += 1
    sharing.lead_in = needed_for(loop.body, waiting.values())
    is_repeatable = all(
        not isinstance(i, Compound)
        and (i.op.is_pure or (i.op is ops.get and not effects.writes(nest.region_at(i))))
        for i in sharing.lead_in
    )
    if waiting and (len(known) < len(waiting) or effects.fails or not is_repeatable):
        raise Sequential("it carries a value that is not a reduction")


def _scratch_tapes(iterations: Iterations, effects: Effects, uses: Counter[Value]) -> list[Value]:
    """Those that only this loop uses, each iteration for records of its own."""
    own: dict[Value, set[object]] = {}
    for access in (access for accesses in effects.accesses.values() for access in accesses):
        is_own = access.instruction.op is ops.grow or iterations.is_private(access)
        if access.memory.type is TAPE and (is_own or _is_new_tape(iterations, access.memory)):
            own.setdefault(access.memory, set()).add(access.instruction)
    return [
        tape
        for tape, users in own.items()
        if tape.definition and tape.definition.op is ops.alloc_tape and len(users) == uses[tape]
    ]


def _is_new_tape(iterations: Iterations, tape: Value) -> bool:
    made = tape.definition
    return tape in iterations.varying and made is not None and made.op is ops.alloc_tape


def _grows_evenly(iterations: Iterations, loop: For, accesses: list[Access]) -> bool:
    """Whether these only add records to one tape: the same in each iteration."""
    if not accesses or accesses[0].memory in iterations.varying:
        return False
    first, grows = accesses[0].instruction, [access.instruction for access in accesses]
    if not all(
        i.op is ops.grow
        and i.attrs == first.attrs
        and i.operands[0] is first.operands[0]
        and i in loop.body
        for i in grows
    ):
        return False
    counts = [grow.operands[1] for grow in grows]
    code = needed_for(loop.body, counts)
    is_fixed = {*counts, *used_in(code)}.isdisjoint(loop.arm.params)
    return is_fixed and all(map(iterations.nest.is_speculatable, code))


def _share_memory(iterations: Separation, accesses: list[Access], sharing: Sharing) -> None:
    """The accesses of one region."""
    if (conditions := iterations.conditions(accesses)) is not None:
        sharing.apart += conditions
        return
    if any(access.kind is not Kind.ADD or access.memory.type is TAPE for access in accesses):
        raise Sequential("an iteration may touch what another writes")
    if (reach := _reach(iterations, accesses)) is not None:
        sharing.reach = max(sharing.reach, reach)
        return
    for access in accesses:
        array = base_of(access.memory)
        if iterations.is_private(access) or array in sharing.private:
            continue
        if array in iterations.varying or array.type.element is not F64 or is_unset(array):
            raise Sequential("two iterations may add to one element, of an array that has no copy")
        sharing.private.append(array)


def _reach(iterations: Iterations, accesses: list[Access]) -> int | None:
    """How far apart two iterations can be that touch one element, if that is a known number."""
    first = accesses[0]
    if any(access.memory is not first.memory for access in accesses):
        return None
    if first.memory in iterations.varying or not iterations.nest.is_injective(first.memory):
        return None
    for axis, step in enumerate(iterations.steps(first)):
        gaps = [
            a.index[axis].minus(first.index[axis]).number
            for a in accesses
            if a.index and first.index
        ]
        known = [gap for gap in gaps if gap is not None]
        if step and len(known) == len(accesses):
            return (max(known) - min(known)) // abs(step)
    return None
