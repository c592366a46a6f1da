"""Tail duplication: keeps a derivative that only one arm of a branch produces inside that arm.

The reverse of `if r < cutoff: energy += ...` passes "no derivative" on from its other arm, and the
code that follows would multiply and add it all the same. A copy of that code in each arm folds away
in that one.
"""

from __future__ import annotations

from functools import partial

from adsil.ir.module import ABSENT
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Arm, Body, For, If, clone, size_of

LARGEST_COPIED = 200  # instructions


class TailDuplication(LoopPass):
    """In a scalar loop, skip the derivative code that follows a branch which was not taken."""

    name = "sink"

    def transform(self, nest: Nest) -> None:
        nest.each_innermost(partial(_sink_if_scalar, nest))


def _sink_if_scalar(nest: Nest, loop: For) -> Body:
    return sink(nest, loop) if "scalar" in loop.attrs else [loop]


def sink(nest: Nest, loop: For) -> Body:
    branches = [(n, i) for n, i in enumerate(loop.body) if isinstance(i, If)]
    if not branches:
        return [loop]
    position, branch = branches[-1]
    rest = loop.body[position + 1 :]
    has_absent = any(value in ABSENT for arm in branch.arms for value in arm.yields)
    if not has_absent or not 0 < size_of(rest) <= LARGEST_COPIED:
        return [loop]
    if any(param.type.is_memory for param in loop.carried):
        return [loop]
    before, arms = nest.drop_variables([loop]), []
    for arm in branch.arms:
        copies = dict(zip(branch.results, arm.yields, strict=True))
        body = arm.body + clone(rest, copies)
        arms.append(Arm(body, [copies.get(value, value) for value in loop.arm.yields]))
    joined = If(branch.operands[0], arms[0], arms[1], branch.loc)
    loop.body[loop.body.index(branch) :] = [joined]  # `drop_variables` has taken markers out
    loop.arm.yields = list(joined.results)
    return [*before, loop]
