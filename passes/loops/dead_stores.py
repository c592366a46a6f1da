"""Dead-store elimination for new arrays.

It removes an initialisation that a loop is about to overwrite, and last writes that nothing reads.
"""

from __future__ import annotations

from collections import defaultdict

from adsil.ir import ops
from adsil.ir.build.arrays import access_attrs
from adsil.ir.build.builder import ZERO
from adsil.ir.module import Instruction, Value, const
from adsil.passes.loops.analysis.dependence import KINDS, index_of
from adsil.passes.loops.analysis.uses import Uses
from adsil.passes.loops.pipeline import LoopPass
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, For, defined_in, walk
from adsil.passes.loops.utils.value_numbering import number_values

_FEW = 64  # elements, which are cleared sooner than loops for their ends are compiled
_NEAR = 16  # instructions


class DeadStoreElimination(LoopPass):
    """Write a new array's elements once, where they would be cleared and then added to."""

    name = "temporaries"

    def transform(self, nest: Nest) -> None:
        nest.each_body(_DeadStores(nest).visit, inner_first=False)


class _DeadStores:
    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        self._uses = Uses(nest.function)

    def visit(self, body: Body) -> Body:
        if not any(instruction.op.allocates for instruction in body):
            return body
        holder = {inner: statement for statement in body for inner in walk([statement])}
        ahead: dict[Instruction, Body] = defaultdict(list)
        for allocation in body:
            if allocation.op is ops.alloc_shadow:
                ahead[allocation] += self._make_plain(allocation)
            if allocation.op is not ops.alloc_array:
                continue
            users, escapes = (
                self._uses.users[allocation.result],
                allocation.result in self._uses.escaping,
            )
            if escapes:
                users = self._product_first(allocation, users, body)
            if not users or not allocation.attrs["type"].is_float:
                continue
            if "uninit" not in allocation.attrs and (first := holder.get(users[0])):
                inside = [user for user in users if holder.get(user) is first]
                ahead[first] += self._elide_initialisation(allocation, first, inside)
            if not escapes and all(user in holder for user in users):
                last = holder[users[-1]]
                ahead[last] += self._drop_writes(last, [u for u in users if holder[u] is last])
        return [i for statement in body for i in (*ahead.get(statement, ()), statement)]

    def _product_first(self, allocation: Instruction, users: Body, body: Body) -> Body:
        """A product that fills an array, before anything could have read that from its tape."""
        first = next((user for user in users if "field" not in user.attrs), None)
        if (
            allocation.result not in self._uses.recorded
            or first is None
            or first.op is not ops.matmul
        ):
            return []
        start = body.index(allocation) + 1
        for i in body[start : start + _NEAR]:
            if i is first:
                return [first]
            if not (i.op.is_pure or i.op.is_debug or i.op is ops.set_):
                break
        return []

    def _make_plain(self, allocation: Instruction) -> Body:
        """A shadow that shares nothing needs its array's shape, and not its strides."""
        (array, *others), shadow = allocation.operands, allocation.result
        needs_strides = shadow in self._uses.escaping or shadow in self._uses.needs_strides
        if others or needs_strides or not array.type.rank or not self._nest.is_injective(array):
            return []
        code: Body = []
        allocation.operands = self._nest.builder(code, allocation.loc).shape(array)
        allocation.op = ops.alloc_array
        allocation.attrs = {"type": shadow.type.element, "shadow": True, "unchecked": True}
        return code

    def _covering_loops(self, statement: Instruction, accesses: Body) -> list[For] | None:
        """A loop for each axis, if the accesses lie together and have a new element each time."""
        first, nest = accesses[0], self._nest
        memory = first.operands[0]
        if any(access.op not in KINDS or access.operands[0] is not memory for access in accesses):
            return None
        index = index_of(nest, first)
        loops: list[For] = []
        around: Instruction | None = statement
        while isinstance(around, For):
            loops.append(around)
            around = next((i for i in around.body if first in walk([i])), None)
        if around is not first or not loops or len(loops) != len(index):
            return None
        if any(
            access not in loops[-1].body or index_of(nest, access) != index for access in accesses
        ):
            return None
        varying = defined_in(statement)
        by_index = {nest.forms.of(loop.index).terms: loop for loop in loops}
        axes = [by_index.pop(form.terms) for form in index if form.terms in by_index]
        is_fixed = all(nest.forms.of(loop.count).avoids(varying) for loop in loops)
        is_plain = memory not in varying and nest.is_injective(memory)
        return axes if is_fixed and is_plain and not by_index else None

    def _elide_initialisation(
        self, allocation: Instruction, statement: Instruction, accesses: Body
    ) -> Body:
        first, nest = accesses[0], self._nest
        memory = first.operands[0]
        if first is statement and first.op is ops.matmul:
            is_fill_alike = ("shadow" in allocation.attrs) == ("derivative" in first.attrs)
            if memory is allocation.result and is_fill_alike:
                first.attrs = {**first.attrs, "overwrite": True}
                nest.moved(first)
                _mark_uninitialised(allocation)
            return []
        if isinstance(statement, For) and (
            firsts := self._whole_rows(allocation, statement, accesses)
        ):
            fill = const(-0.0 if "shadow" in allocation.attrs else 0.0, memory.type.scalar)
            _mark_uninitialised(allocation)
            code = nest.drop_variables([statement])
            for access in firsts:
                self._overwrite(access, statement.body, fill)
            return code
        loops = None if first.op is ops.get else self._covering_loops(statement, accesses)
        if loops is None:
            return []
        forms, starts = nest.forms, [form.constant for form in index_of(nest, first)]
        sizes = [forms.positive(forms.size(memory, axis)) for axis in range(len(loops))]
        is_whole = not any(starts) and sizes == [forms.trips(loop.count) for loop in loops]
        is_long = (sizes[0].number or _FEW + 1) > _FEW
        if first.may_fail or not (is_whole or (len(loops) == 1 and starts[0] >= 0 and is_long)):
            return []
        made = memory.definition
        if made is not allocation and not (made and made.operands[0] is allocation.result):
            return []
        fill = const(-0.0 if "shadow" in allocation.attrs else 0.0, memory.type.scalar)
        _mark_uninitialised(allocation)
        code = nest.drop_variables([statement])
        self._overwrite(first, next(loop for loop in loops if first in loop.body).body, fill)
        if not is_whole:
            code += self._fill_ends(memory, starts[0], loops[0], fill)
        return code

    def _whole_rows(self, allocation: Instruction, loop: For, accesses: Body) -> Body:
        """The first write of each column, if each iteration writes out a short row of its own."""
        forms, memory = self._nest.forms, allocation.result
        if memory.type.rank != 2 or forms.trips(loop.count) != forms.positive(
            forms.size(memory, 0)
        ):
            return []
        top, firsts = set(loop.body), dict[int | None, Instruction]()
        for access in accesses:
            if access.op not in KINDS or access.operands[0] is not memory or access not in top:
                return []
            row, column = index_of(self._nest, access)
            if row != forms.of(loop.index) or access.may_fail or column.number is None:
                return []
            firsts.setdefault(column.number, access)
        is_whole = len(firsts) == forms.size(memory, 1).number
        return (
            [*firsts.values()]
            if is_whole and all(i.op is not ops.get for i in firsts.values())
            else []
        )

    def _overwrite(self, access: Instruction, body: Body, fill: Value) -> None:
        if access.op is ops.accumulate:
            added: Body = []
            total = self._nest.builder(added, access.loc).op(ops.add, access.operands[-1], fill)
            access.op, access.operands[-1], access.attrs = ops.set_, total, access_attrs(access)
            place = body.index(access)
            body[place:place] = added

    def _fill_ends(self, memory: Value, start: int, loop: For, fill: Value) -> Body:
        code: Body = []
        builder = self._nest.builder(code, loop.loc)
        size = builder.op(ops.len_, memory)
        stop = builder.index_op(ops.add, builder.op(ops.max_, loop.count, 0), start)
        spans = [(stop, builder.index_op(ops.sub, size, stop))]
        spans += [(ZERO, builder.op(ops.min_, size, start))] if start else []
        for offset, count in spans:
            filling = For.over(count, loop.loc)
            inside = self._nest.builder(filling.body, loop.loc)
            index = inside.index_op(ops.add, filling.index, offset)
            inside.write(memory, index, fill)
            code.append(filling)
        return code

    def _drop_writes(self, statement: Instruction, accesses: Body) -> Body:
        """In the last loop to use an array, an element's last writes have no reader."""
        if all(access.op is ops.get for access in accesses):
            return []
        loops = self._covering_loops(statement, accesses)
        if loops is None or any(access.may_fail for access in accesses):
            return []
        code = self._nest.drop_variables([statement])
        inner = next(loop for loop in loops if accesses[0] in loop.body)
        number_values(self._nest, inner.arm)
        for access in reversed([access for access in accesses if access in inner.body]):
            if access.op is ops.get:
                break
            inner.body.remove(access)
        return code


def _mark_uninitialised(allocation: Instruction) -> None:
    kept = {key: value for key, value in allocation.attrs.items() if key != "shadow"}
    allocation.attrs = {**kept, "uninit": True}
