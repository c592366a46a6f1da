"""Fuses `settle_array` into the loops that write a gradient, which saves a pass through memory.

`settle_array` makes zeros of "no derivative", and in the fast variant it looks for a NaN. With the
zeros written as such, it need only run if the sum of all that was written is NaN.
"""

from __future__ import annotations

from functools import partial

from adsil.ir import ops
from adsil.ir.module import Const, Instruction, Value, const
from adsil.ir.types import F64
from adsil.passes.loops.analysis.dependence import index_of
from adsil.passes.loops.analysis.uses import Uses
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Arm, Body, Compound, For, If, defined_in, walk

MOST_ARRAYS, MOST_WRITES = 4, 8  # each array takes a walk over the function
_ZERO = const(0.0)


class SettleFusion(LoopPass):
    """Fold a `settle_array` into the loops that write each element of the array about once."""

    name = "settling"

    def transform(self, nest: Nest) -> None:
        uses = Uses(nest.function)
        blocks = nest.function.blocks
        settles = [(b, i) for b in blocks for i in b.instructions if i.op is ops.settle_array]
        for block, settle in settles[:MOST_ARRAYS]:
            _fold(nest, uses, block.instructions, settle)


def _fold(nest: Nest, uses: Uses, body: Body, settle: Instruction) -> None:
    array = settle.operands[0]
    made, users = array.definition, uses.users[array]
    if made is None or made.op is not ops.alloc_array or array in uses.escaping:
        return
    if made not in body:
        return
    start, stop = body.index(made), body.index(settle)
    stretch = body[start:stop]
    writes = set(users).intersection(walk(stretch))
    if len(writes) > MOST_WRITES or any(i.op not in (ops.set_, ops.accumulate) for i in writes):
        return
    holders = [i for i in stretch if not writes.isdisjoint(walk([i]))]
    if not any(isinstance(i, For) for i in holders):
        return
    if not all(_writes_once(nest, [i], writes, [], defined_in(i)) for i in holders):
        return
    made.attrs = {key: value for key, value in made.attrs.items() if key != "shadow"}
    for write in writes:
        nest.moved(write)
    arm = Arm(stretch)
    total = _add_up(nest, arm, writes, _ZERO)
    is_nan = nest.builder(arm.body, settle.loc).cmp("ne", total, total)
    body[start : stop + 1] = [*arm.body, If(is_nan, Arm([settle]), Arm(), settle.loc)]


def _writes_once(
    nest: Nest, body: Body, writes: set[Instruction], around: list[For], varying: set[Value]
) -> bool:
    """Whether each loop around a write moves it along an axis of its own."""
    for instruction in body:
        if instruction in writes:
            index = index_of(nest, instruction)
            if not all(any(f.step(loop.index, varying) for f in index) for loop in around):
                return False
        elif isinstance(instruction, Compound):
            loops = [*around, instruction] if isinstance(instruction, For) else around
            if not all(
                _writes_once(nest, a.body, writes, loops, varying) for a in instruction.arms
            ):
                return False
    return True


def _add_up(nest: Nest, arm: Arm, writes: set[Instruction], total: Value) -> Value:
    """Add to `total` every value that the arm writes, and make each `set` store a number."""
    body, arm.body = arm.body, []
    for instruction in body:
        add = partial(nest.builder(arm.body, instruction.loc).op, ops.add)
        if instruction in writes:
            value = instruction.operands[-1]
            if not (isinstance(value, Const) and value.value == 0):
                total = add(total, value, reorder=True)
            if instruction.op is ops.set_:
                instruction.operands[-1] = add(value, _ZERO)
        elif isinstance(instruction, For) and not writes.isdisjoint(walk([instruction])):
            so_far = Value(F64, "written")
            total = instruction.carry(so_far, total, _add_up(nest, instruction.arm, writes, so_far))
        elif isinstance(instruction, If) and not writes.isdisjoint(walk([instruction])):
            for inner in instruction.arms:
                inner.yields.append(_add_up(nest, inner, writes, total))
            total = instruction.add_result(total)
        arm.body.append(instruction)
    return total
