"""Differences of one formula at two places, as in `x[i] - x[j]`: 0 for good where `i` is `j`."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.module import Const, Function, Instruction, Value, const
from adsil.passes.autodiff.slopes.dependence import Dependence, Node
from adsil.passes.autodiff.slopes.formulas import uncopied

Pairs = list[tuple[Value, Value]]

_DEEPEST = 3  # operations between a difference and its reads


class Diagonals:
    def __init__(self, function: Function, dependence: Dependence) -> None:
        self._dependence, self._loops = dependence, dependence.loops[function]
        self._written: dict[Loop, set[Node]] = {}

    def conditions(self, difference: Instruction) -> Pairs | None:
        """The integers and flags that, if equal, make its two operands one number."""
        loops = self._loops
        block = loops.block_of[difference.result]
        nest = loops.loop_of[block]
        if difference.op is not ops.sub:
            return None
        if len({*map(uncopied, difference.operands)}) == 1:  # its loops have been unrolled
            return []
        if not nest.parent:
            return None
        while nest.parent and nest.parent.parent:
            nest = nest.parent
        pairs: Pairs = []
        if not self._match(difference.operands[0], difference.operands[1], nest, pairs, 0):
            return None
        homes = (loops.block_of[v] for pair in pairs for v in pair if not isinstance(v, Const))
        return pairs if all(loops.flow.dominates(home, block) for home in homes) else None

    def _match(self, a: Value, b: Value, nest: Loop, pairs: Pairs, depth: int) -> bool:
        if uncopied(a) is uncopied(b):
            return True
        if not (a.type.is_float or a.type.is_memory):
            pairs.append((a, b))
            return not (isinstance(a, Const) and isinstance(b, Const))
        first, second = (self._unhoisted(value, pairs).definition for value in (a, b))
        if first is None or second is None or first.op is not second.op or depth > _DEEPEST:
            return False
        if first.op is ops.get:
            if not all(self._is_steady(read, nest) for read in (first, second)):
                return False
        elif (
            a.type.is_memory
            or first.op is ops.inner_input
            or not first.op.is_pure
            or first.attrs != second.attrs
        ):
            return False
        operands = zip(first.operands, second.operands, strict=False)
        return all(self._match(x, y, nest, pairs, depth + 1) for x, y in operands)

    def _is_steady(self, read: Instruction, nest: Loop) -> bool:
        """Whether it reads, in the nest, an array that the nest does not write."""
        aliasing, loops = self._dependence.aliasing, self._loops
        if nest not in self._written:
            code = (i for block in loops.blocks(nest) for i in block.instructions)
            self._written[nest] = {region for i in code for region in aliasing.writes(i)}
        is_inside = read.operands[0].type.is_array and not loops.is_invariant(read.result, nest)
        return is_inside and aliasing.accessed(read) not in self._written[nest]

    def _unhoisted(self, value: Value, pairs: Pairs) -> Value:
        """What was taken out of a loop is only computed if the loop runs."""
        value, flow = uncopied(value), self._loops.flow
        if value.definition or isinstance(value, Const):
            return value
        join = self._loops.block_of[value]
        position = join.params.index(value)
        ways = [way for way in flow.incoming[join] if not isinstance(way[1].args[position], Const)]
        if len(ways) != 1 or len(flow.incoming[join]) != 2:
            return value
        (arm, edge), fork = ways[0], flow.idom[join]
        if [source for source, _ in flow.incoming[arm]] != [fork] or len(arm.terminator.edges) > 1:
            return value
        if fork.terminator.op is not ops.cond_br:
            return value
        pairs.append((fork.terminator.operands[0], const(fork.terminator.edges[0].block is arm)))
        return uncopied(edge.args[position])
