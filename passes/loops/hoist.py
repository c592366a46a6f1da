"""Loop-invariant code motion.

Before differentiation this saves more than the work itself: the value is recorded once, and its
derivative is summed in a register.
"""

from __future__ import annotations

from functools import partial

from adsil.ir import ops
from adsil.ir.analysis.ranges import RangeProver, in_range
from adsil.ir.module import ZEROS, Const, Instruction, Value
from adsil.passes.loops.analysis.dependence import Effects, index_of
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import (
    Arm,
    Body,
    Compound,
    For,
    If,
    defined_in,
    substitute,
    used_in,
    walk,
)


class InvariantCodeMotion(LoopPass):
    """Compute, read and check before a loop whatever does not change in it."""

    name = "hoist"

    def transform(self, nest: Nest) -> None:
        ranges = RangeProver()  # each is about an index, and holds wherever that index is in sight
        for loop in walk(nest.function.instructions()):
            if isinstance(loop, For):
                count = nest.forms.of(loop.count)
                for form in in_range(nest.forms.of(loop.index), count):
                    ranges.learn(form)
        nest.each_loop(partial(_hoist, nest, ranges))


def _hoist(nest: Nest, ranges: RangeProver, loop: For) -> Body:
    """What could do harm if the loop did not run goes under a test that it does."""
    whole = Effects.of(nest, loop.body)
    varying, guarded_values = set(loop.arm.params), set[Value]()
    free: Body = []
    guarded: Body = []
    kept: Body = []
    may_have_failed = has_written = False
    for instruction in loop.body:
        if instruction.op.is_debug:
            kept.append(instruction)
            continue
        inputs = used_in([instruction])
        if isinstance(instruction, Compound):
            inputs -= defined_in(instruction)
        is_fixed = varying.isdisjoint(inputs) and not any(
            result.type.is_memory for result in instruction.results
        )
        is_speculatable = is_fixed and (
            nest.is_speculatable(instruction) or _is_safe_read(nest, ranges, instruction, whole)
        )
        if is_speculatable and guarded_values.isdisjoint(inputs):
            free.append(instruction)
            continue
        own = Effects.of(nest, [instruction])
        is_held = may_have_failed or (own.fails and has_written)
        if is_speculatable or (is_fixed and _only_reads(own, whole) and not is_held):
            guarded.append(instruction)
            guarded_values.update(instruction.results)
            continue
        kept.append(instruction)
        varying.update(instruction.results)
        may_have_failed |= own.fails or own.is_opaque
        has_written |= own.writes_visibly
    loop.arm.body = kept
    first = nest.drop_variables(free + guarded)
    return [*first, *free, *_if_it_runs(nest, loop, guarded), loop]


def _is_safe_read(nest: Nest, ranges: RangeProver, read: Instruction, whole: Effects) -> bool:
    """Whether it reads an element that is there, and the same, whether or not the loop runs."""
    if read.op is not ops.get or read.may_fail or nest.may_be_unset(read.operands):
        return False
    array, forms = read.operands[0], nest.forms
    if not array.type.is_array or whole.writes(nest.region(array)):
        return False
    return all(
        ranges.proves(form)
        for axis, index in enumerate(index_of(nest, read))
        for form in in_range(index, forms.size(array, axis))
    )


def _only_reads(own: Effects, whole: Effects) -> bool:
    """Whether it has no effect, and reads nothing that the loop writes."""
    return not (own.is_opaque or own.allocates or any(map(whole.writes, own.kinds)))


def _if_it_runs(nest: Nest, loop: For, body: Body) -> Body:
    count = loop.count
    if not body or (isinstance(count, Const) and (count.value or 0) > 0):
        return body
    used = used_in([loop]).union(*(i.operands for i in loop.body))
    values = [result for instruction in body for result in instruction.results if result in used]
    before: Body = []
    runs = nest.builder(before, loop.loc).cmp("gt", count, 0)
    branch = If(runs, Arm(body, values), Arm([], [ZEROS[v.type] for v in values]), loop.loc)
    for result, value in zip(branch.results, values, strict=True):
        result.name = value.name
    nest.moved(branch)
    nest.forget(loop.body, {r for instruction in body for r in instruction.results} - used)
    substitute(loop.arm, dict(zip(values, branch.results, strict=True)))
    return [*before, branch]
