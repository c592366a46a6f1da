"""The memory that each iteration has to itself. As arrays, the lanes' copies are interleaved."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from adsil.ir import ops
from adsil.ir.build.builder import ZERO
from adsil.ir.module import Instruction, Value
from adsil.passes.loops.analysis.uses import LocalTapes
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import (
    Body,
    Compound,
    For,
    arms_in,
    clone,
    copy_into,
    defined_in,
    needed_for,
    used_in,
    walk,
)


def private_records(nest: Nest, tapes: LocalTapes, loop: For) -> dict[Instruction, Body]:
    """Each `grow` whose record is used only where it is made, with its accesses."""
    inside = [i for i in walk(loop.body) if not i.op.is_debug]
    grows = [i for i in inside if i.op is ops.grow and i.operands[0] in tapes.all]
    found = {grow: _accesses(tapes, grow, inside) for grow in grows if "shadow" not in grow.attrs}
    return {
        grow: accesses
        for grow, accesses in found.items()
        if accesses and fixed_code(nest, loop, grow.operands[1:]) is not None
    }


def _accesses(tapes: LocalTapes, grow: Instruction, inside: Body) -> Body | None:
    positions, accesses = {grow.result}, []
    for i in inside:
        count = sum(operand in positions for operand in i.operands)
        if count == 1 and (i.op is ops.add or i.op is ops.copy):
            positions.add(i.result)
        elif count == 1 and "field" in i.attrs and i.operands[1] in positions:
            accesses.append(i)
        elif count:
            return None
    if any(not positions.isdisjoint(arm.yields) for arm in arms_in(inside)):
        return None
    reads = Counter(i.attrs["field"] for i in accesses if i.op is ops.get)
    is_own = all(tapes.reads[i.attrs["field"]] == reads[i.attrs["field"]] for i in accesses)
    return accesses if is_own else None


def fixed_code(nest: Nest, loop: For, values: Iterable[Value]) -> Body | None:
    """What computes these ahead of the loop, if they are the same in every iteration."""
    values = list(values)
    code = needed_for([i for i in walk(loop.body) if not isinstance(i, Compound)], values)
    made = {result for i in code for result in i.results}
    is_fixed = defined_in(loop).isdisjoint({*values, *used_in(code)} - made)
    return code if is_fixed and all(map(nest.is_speculatable, code)) else None


def make_private(nest: Nest, loop: For, records: dict[Instruction, Body]) -> Body:
    """Records become arrays, one for each field. Gives the code for the sizes of all arrays."""
    arrays: dict[Instruction, Body] = defaultdict(list)
    for grow, accesses in records.items():
        fields: dict[object, Value] = {}
        for access in accesses:
            if (field := access.attrs["field"]) not in fields:
                value = access.result if access.op is ops.get else access.operands[-1]
                builder = nest.builder(arrays[grow], grow.loc)
                fields[field] = builder.new_array(value.type, grow.operands[1:], uninit=True)
            builder = nest.builder(arrays[access], access.loc)
            place = builder.index_op(ops.add, access.operands[1], access.attrs.get("offset", 0))
            access.operands[:2], access.attrs = [fields[field], place], {"unchecked": True}
            arrays[access].append(access)
        arrays[grow].append(copy_into(grow.result, ZERO, grow.loc))
    for arm in (loop.arm, *arms_in(walk(loop.body))):
        arm.body = [new for old in arm.body for new in arrays.get(old, [old])]
    allocations = [i for i in walk(loop.body) if i.op is ops.alloc_array]
    copies: dict[Value, Value] = {}
    sizes = fixed_code(nest, loop, [size for i in allocations for size in i.operands])
    ahead = clone(sizes or (), copies)
    for allocation in allocations:
        allocation.operands = [copies.get(size, size) for size in allocation.operands]
    return ahead


def without_dead_code(tapes: LocalTapes, body: Body, needed: set[Value]) -> Body:
    """Fusion leaves records with no reader. `needed` gains what the remaining code uses."""
    kept: Body = []
    for i in reversed(body):
        is_needed = not needed.isdisjoint(i.results)
        if isinstance(i, Compound):
            needed.update(*(arm.yields for arm in i.arms))
            for arm in i.arms:
                arm.body = without_dead_code(tapes, arm.body, needed)
            is_needed = True
        elif not (i.op.is_pure or i.op is ops.get or "record" in i.attrs or tapes.is_unread(i)):
            is_needed = True
        if is_needed or i.may_fail:
            kept.append(i)
            needed.update(() if i.op.is_debug else i.operands)
    return kept[::-1]
