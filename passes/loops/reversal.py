"""Loop reversal: a loop that walks down through memory runs upwards, if no dependence forbids it.

The reverse of a loop over independent elements then matches its forward loop, ready for `fuse`.
"""

from __future__ import annotations

from functools import partial

from adsil.ir import ops
from adsil.ir.module import Value
from adsil.passes.loops.analysis.dependence import Effects, Iterations, is_order_free
from adsil.passes.loops.analysis.reductions import carries_only_free_sums
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, For, substitute
from adsil.passes.loops.utils.value_numbering import number_values


class LoopReversal(LoopPass):
    """Run independent iterations in the order that their elements lie in memory."""

    name = "ascend"

    def transform(self, nest: Nest) -> None:
        nest.each_loop(partial(_reverse, nest))


def _reverse(nest: Nest, loop: For) -> Body:
    if not carries_only_free_sums(loop):
        return [loop]
    effects = Effects.of(nest, loop.body)
    if effects.fails or not _descends(nest, loop):
        return [loop]
    if not is_order_free(Iterations(nest, loop), effects):
        return [loop]
    before = nest.drop_variables([loop])
    loop.attrs = {"follows": loop.attrs["reverses"]} if "reverses" in loop.attrs else {}
    old, loop.arm.params[0] = loop.index, Value(loop.index.type, loop.index.name)
    last = nest.builder(before, loop.loc).index_op(ops.sub, loop.count, 1)
    first: Body = []
    mirrored = nest.builder(first, loop.loc).index_op(ops.sub, last, loop.index)
    substitute(loop.arm, {old: mirrored})
    loop.body[:0] = first
    nest.values_changed()
    number_values(nest, loop.arm)
    return [*before, loop]


def _descends(nest: Nest, loop: For) -> bool:
    """Whether its index is used only to count down, as a pullback's is."""
    users = [i for i in loop.body if loop.index in i.operands and not i.op.is_debug]
    steps = [
        nest.forms.of(i.result).step(loop.index, {loop.index})
        for i in users
        if i.op in (ops.add, ops.sub, ops.mul)
    ]
    return len(steps) == len(users) and any(step is not None and step < 0 for step in steps)
