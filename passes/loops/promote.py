"""Scalar promotion: keeps in a register an element that every iteration of a loop updates.

That makes `out[i] += m[i, j] * x[j]` a sum, and likewise the derivative of a parameter `p[2]`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import partial

from adsil.ir import ops
from adsil.ir.build.arrays import access_attrs
from adsil.ir.build.builder import ZERO
from adsil.ir.module import Value, absent
from adsil.passes.loops.analysis.dependence import Access, Effects, Iterations, Kind, address_of
from adsil.passes.loops.analysis.reductions import MOST_CARRIED
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import (
    Arm,
    Body,
    For,
    If,
    at_iteration,
    copy_into,
    not_recomputable,
)


class ScalarPromotion(LoopPass):
    """Carry a fixed element from iteration to iteration, and write it once after the loop."""

    name = "promote"

    def transform(self, nest: Nest) -> None:
        nest.each_innermost(partial(_promote_all, nest))


def _promote_all(nest: Nest, loop: For) -> Body:
    elements = list(_fixed_elements(nest, loop))
    if not elements or len(elements) + len(loop.carried) > MOST_CARRIED:
        return [loop]
    before, after = nest.drop_variables([loop]), Arm()
    has_run = nest.builder(before, loop.loc).cmp("gt", loop.count, 0)
    for accesses in elements:
        _promote(nest, loop, accesses, has_run, before, after.body)
    return [*before, loop, If(has_run, after, Arm(), loop.loc)]


def _fixed_elements(nest: Nest, loop: For) -> Iterator[list[Access]]:
    """For each element that can be promoted, all its accesses."""
    effects = Effects.of(nest, loop.body)
    written = [region for region in effects.accesses if effects.writes(region)]
    if not written or effects.is_opaque or (effects.fails and effects.writes_visibly):
        return
    iterations, top, late = Iterations(nest, loop), set(loop.body), not_recomputable(loop)

    def is_fixed(access: Access) -> bool:
        instruction, memory = access.instruction, access.memory
        is_plain = instruction in top and not instruction.may_fail and memory.type.is_float_array
        if not is_plain or access.index is None or memory in iterations.varying:
            return False
        stays = all(step == 0 for step in iterations.steps(access))
        return stays and late.isdisjoint(address_of(instruction))

    for region in written:
        accesses = effects.accesses[region]
        elements: dict[Hashable, list[Access]] = defaultdict(list)
        for access in filter(is_fixed, accesses):
            elements[access.memory, access.index].append(access)
        if effects.kinds[region] == {Kind.ADD}:
            yield from elements.values()
        elif [*elements.values()] == [accesses]:
            earlier = loop.body[: loop.body.index(accesses[0].instruction)]
            if not Effects.of(nest, earlier).fails:
                yield accesses  # with no check before it, it can be read ahead of the loop


def _promote(
    nest: Nest, loop: For, accesses: list[Access], has_run: Value, before: Body, after: Body
) -> None:
    members = {access.instruction for access in accesses}
    first = accesses[0].instruction
    attrs, is_sum = access_attrs(first), all(access.kind is Kind.ADD for access in accesses)
    element = first.operands[0].type.scalar
    start: Value = absent(element)
    if not is_sum:
        code, address = at_iteration(loop, address_of(first), ZERO)
        old = nest.builder(code, first.loc).op(ops.get, *address, **attrs)
        before.append(If(has_run, Arm(code, [old]), Arm([], [start]), first.loc))
        start = before[-1].result
    code, address = at_iteration(loop, address_of(first), ZERO)
    held = param = Value(element, "element")
    body, loop.arm.body = loop.body, []
    for instruction in body:
        if instruction not in members:
            loop.body.append(instruction)
        elif instruction.op is ops.get:
            loop.body.append(copy_into(instruction.result, held, instruction.loc))
        elif instruction.op is ops.set_:
            held = instruction.operands[-1]
        else:
            held = nest.builder(loop.body, instruction.loc).added(held, instruction)
    write = ops.accumulate if is_sum else ops.set_
    nest.builder(code, first.loc).emit(write, *address, loop.carry(param, start, held), **attrs)
    after += code
