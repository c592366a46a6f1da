"""Finds the nests to jam: a counted loop round a recurrence, or round a walk down a column.

An outer iteration has three parts. The *prologue* leads to the inner loop, and the *epilogue* is
all the rest. The first two will run early, so they may have no effect that anyone could order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, partial

from adsil.ir import ops
from adsil.ir.analysis.loops import Counter, Induction, Loop, Loops
from adsil.ir.analysis.memory import Aliasing
from adsil.ir.module import Block, Const, Function, Instruction, Value, is_unset
from adsil.ir.types import F64, TAPE
from adsil.passes.debuginfo.updating import code
from adsil.passes.loops.jam.corners import is_linear
from adsil.passes.loops.jam.predication import may_guard_index
from adsil.passes.loops.jam.totals import Total, find_totals
from adsil.structs import dataclass

LARGEST = 600  # instructions in the prologue and the inner loop
FEWEST_LANES = 8
FEWEST_STEPS = 4
_SMALL_STEP = 2**20  # added in each step, this cannot overflow in any run that ends
_PRODUCTS = (ops.mul, ops.scale)
_REDUCING = (ops.add, ops.sub, ops.min_, ops.max_)


@dataclass
class Jam:
    """A nest to rewrite. `steps` counts the inner loop, if all outer iterations count alike."""

    outer: Loop
    inner: Loop
    counter: Counter
    inductions: dict[Value, Induction]
    steps: Counter | None
    uniform: dict[Value, Induction]  # the inner loop's, which are then the same in all lanes
    covered: set[Instruction]  # the checks that one test can make beforehand
    prologue: list[Block]
    epilogue: list[Block]
    sums: list[Value]  # the carried sums, free of order, to which the early parts add
    totals: dict[Value, Total]  # and those whose order is fixed


def code_of(blocks: Iterable[Block]) -> list[Instruction]:
    return code(instruction for block in blocks for instruction in block.instructions)


class Finder:
    """The nests of one function, of which none holds another."""

    def __init__(self, function: Function, loops: Loops) -> None:
        self._function, self._loops = function, loops

    @cached_property
    def _aliasing(self) -> Aliasing:
        return Aliasing([self._function])

    def nests(self) -> Iterator[Jam]:
        taken: set[Loop | None] = set()
        for outer in reversed(self._loops.loops):
            if outer not in taken and outer.children and (jam := self._examine(outer)):
                yield jam
                taken.add(outer)
            if outer in taken:
                taken.add(outer.parent)

    def _examine(self, outer: Loop) -> Jam | None:
        loops, inner = self._loops, outer.children[0]
        if inner.children or len(inner.latches) != 1 or len(inner.entries) != 1 or not inner.exits:
            return None
        counter = self._plain_counter(outer)
        if counter is None or _is_shorter(counter, FEWEST_LANES):
            return None
        steps = self._plain_counter(inner)
        bounds = [steps.start, steps.limit] if steps else []
        steps = steps if all(loops.is_invariant(value, outer) for value in bounds) else None
        if not self._gains(inner, counter, steps):
            return None
        if steps and self._is_product(outer, inner, counter, steps):
            return None  # `widen` does better with it, and `contract` with its reverse
        prologue = self._prologue(outer, inner)
        early = [*prologue, *loops.blocks(inner)]
        if any(loops.loop_of[block] is not outer for block in prologue):
            return None
        instructions = code_of(early)
        if len(instructions) > LARGEST or not all(map(self._can_run_early, instructions)):
            return None
        edges = [inner.entries[0][1], *(edge for block in early for edge in block.terminator.edges)]
        if any(edge.block is outer.header for edge in edges):
            return None
        inductions = loops.inductions(outer)
        used = {value for instruction in instructions for value in instruction.uses()}
        used.update(edges[0].args)
        if any(value.type.is_memory and not loops.is_invariant(value, outer) for value in used):
            return None
        if any(value.type.is_memory or is_unset(value) for e in edges for value in e.args):
            return None
        sums = [p for p in outer.header.params if p in used and p not in inductions]
        ordered = {param for param in sums if not self._is_folded(outer, param, is_free=True)}
        is_entered = all(edge.block in early or edge is inner.exits[0][1] for edge in edges)
        totals = find_totals(loops, outer, inner, instructions) if steps and is_entered else {}
        totals = {param: total for param, total in totals.items() if total.outer in ordered}
        if len(totals) < len(ordered):
            return None
        has_call = any(i.op.has_vector_form for i in code_of(loops.blocks(inner)))
        if totals and not (has_call and self._is_recurrence(inner)):
            return None  # only that pays for going over the terms twice
        sums = [param for param in sums if param not in ordered]
        if not self._memory_allows(outer, counter.param, instructions):
            return None
        epilogue = [block for block in loops.blocks(outer)[1:] if block not in early]
        is_fixed = partial(loops.is_invariant, loop=outer)
        alike = loops.inductions(inner).items() if steps else ()
        uniform = {param: induction for param, induction in alike if all(map(is_fixed, induction))}
        # Lanes that might be out of range would need masks on their reads, which are slow.
        guards = set(filter(may_guard_index, code_of(loops.blocks(inner))))
        if not all(is_linear(i.operands[0], inductions | uniform, is_fixed) for i in guards):
            return None
        return Jam(
            outer,
            inner,
            counter,
            inductions,
            steps,
            uniform,
            guards,
            prologue,
            epilogue,
            sums,
            totals,
        )

    def _gains(self, inner: Loop, counter: Counter, steps: Counter | None) -> bool:
        body = code_of(self._loops.blocks(inner))
        if steps is None:  # only dear steps pay for the lanes that have finished
            is_dear = any(i.op.cost >= ops.div.cost for i in body)
            return is_dear and self._is_recurrence(inner)
        if _is_shorter(steps, FEWEST_STEPS) or any("running" in i.attrs for i in body):
            return False  # a search has no reverse, so `widen` can keep its lanes in registers
        places = [i.operands[1 : 1 + i.operands[0].type.rank] for i in body if i.op in ops.ACCESSES]
        moving = [index for index in places if counter.param in index]
        # Down a column, the lanes lie side by side in memory: this is loop interchange.
        is_by_columns = any(steps.param in index[:-1] for index in moving) and all(
            counter.param not in index[:-1] for index in moving
        )
        return is_by_columns or self._is_recurrence(inner)

    def _is_product(self, outer: Loop, inner: Loop, counter: Counter, steps: Counter) -> bool:
        """Whether, with the loop round it, it only sums products of matrices that stay the same."""
        loops, around = self._loops, outer.parent
        rows = self._plain_counter(around) if around else None
        if around is None or rows is None or _is_shorter(rows, FEWEST_LANES):
            return False
        bounds = counter.start, counter.limit, steps.start, steps.limit
        if not all(loops.is_invariant(value, around) for value in bounds):
            return False
        floats = [i for i in code_of(loops.blocks(inner)) if i.results and i.result.type is F64]
        terms = [i for i in floats if i.op not in (ops.get, ops.add)]
        if not terms or any(i.op not in _PRODUCTS for i in terms) or self._is_recurrence(inner):
            return False
        factors = (value.definition for term in terms for value in term.operands)
        reads = [i for i in factors if i in floats]
        if not reads or any(i.op is not ops.get or i.operands[0].type.rank < 2 for i in reads):
            return False
        written = {r for i in code_of(loops.blocks(around)) for r in self._aliasing.writes(i)}
        along = [i for i in reads if not all(loops.is_invariant(v, inner) for v in i.operands)]
        return all(
            loops.is_invariant(i.operands[0], around) and self._aliasing.accessed(i) not in written
            for i in along
        )

    def _plain_counter(self, loop: Loop) -> Counter | None:
        """Its header only tests that the count, going up by ones, is below the limit."""
        loops = self._loops
        counter = loops.counter(loop)
        if counter is None or (counter.step, counter.predicate) != (1, "lt"):
            return None
        header, *body = loops.blocks(loop)
        if not all(loops.contains(loop, target) for b in body for target in b.successors()):
            return None
        test, *rest = code(header.instructions)
        is_plain = len(rest) == 1 and rest[0].operands == test.results
        return counter if is_plain and body and (loop.children or not body[0].params) else None

    def _prologue(self, outer: Loop, inner: Loop) -> list[Block]:
        found, pending = {outer.header}, [source for source, _ in inner.entries]
        for block in pending:
            if block not in found:
                found.add(block)
                pending += [source for source, _ in self._loops.flow.incoming[block]]
        return [block for block in self._loops.blocks(outer)[1:] if block in found]

    def _is_recurrence(self, inner: Loop) -> bool:
        """Whether a float needs its last value, and not as a reduction, which vectorises."""
        instructions = code_of(self._loops.blocks(inner))
        if len(instructions) > LARGEST:
            return False
        pairs = zip(inner.header.params, inner.latches[0][1].args, strict=True)
        floats = [(param, following) for param, following in pairs if param.type.is_float]
        mixed = {param for param, _ in floats if not self._is_folded(inner, param, is_free=False)}
        for instruction in instructions:
            if not mixed.isdisjoint(instruction.operands):
                mixed.update(instruction.results)
            for edge in instruction.edges:
                if edge.block is not inner.header:
                    given = zip(edge.block.params, edge.args, strict=True)
                    mixed.update(param for param, arg in given if arg in mixed)
        return any(param in mixed and following in mixed for param, following in floats)

    def _is_folded(self, loop: Loop, param: Value, is_free: bool) -> bool:
        """Whether the loop only folds terms into it: if `is_free`, by adding in any order."""
        loops, folded, joins = self._loops, {param}, [param]
        for instruction in code_of(loops.blocks(loop)):
            op, operands = instruction.op, instruction.operands
            if count := sum(value in folded for value in operands):
                if op is ops.select:
                    fits = count == 2
                elif is_free:
                    fits = op is ops.add and "reorder" in instruction.attrs and count == 1
                else:
                    fits = op in _REDUCING and count == 1
                if not (fits or op is ops.copy):
                    return False
                folded.add(instruction.result)
            for edge in instruction.edges:
                for target, arg in zip(edge.block.params, edge.args, strict=True):
                    if arg in folded and target not in folded:
                        if edge.block is loop.header:
                            return False
                        if loops.contains(loop, edge.block):
                            folded.add(target)
                            joins.append(target)
        return param.type.is_float and all(
            edge.args[edge.block.params.index(join)] in folded
            for join in joins
            for source, edge in loops.flow.incoming[loops.block_of[join]]
            if loops.contains(loop, source)
        )

    def _can_run_early(self, instruction: Instruction) -> bool:
        op = instruction.op
        if (
            any(map(is_unset, instruction.uses()))
            or "field" in instruction.attrs
            or op is ops.to_int
        ):
            return False
        if any(result.type.is_memory for result in instruction.results):
            return False
        if op in (ops.br, ops.cond_br, ops.check):
            return True
        if instruction.may_fail:
            return op is ops.add and self._is_tally(instruction.result)
        return (op.is_pure and len(instruction.results) == 1) or op in ops.ACCESSES

    def _is_tally(self, number: Value) -> bool:
        """Whether it is made of small literals, each added to one running count."""
        pending, seen = [number], {number}
        for value in pending:
            made = value.definition
            if isinstance(value, Const):
                if value.value is None or abs(value.value) > _SMALL_STEP:
                    return False
                continue
            if made is None:
                block = self._loops.block_of[value]
                position, incoming = block.params.index(value), self._loops.flow.incoming[block]
                sources = [edge.args[position] for _, edge in incoming]
            elif made.op is ops.add and any(isinstance(v, Const) for v in made.operands):
                sources = made.operands
            else:
                sources = made.operands[1:] if made.op is ops.select else []
            if not sources or len(seen) > LARGEST:
                return False
            pending += set(sources) - seen
            seen.update(sources)
        return True

    def _memory_allows(self, outer: Loop, index: Value, early: list[Instruction]) -> bool:
        """What the early parts touch must be unwritten, or else part of a new array by `index`."""
        aliasing = self._aliasing
        touched = {aliasing.accessed(i) for i in early if i.op in ops.ACCESSES}
        whole = code_of(self._loops.blocks(outer))
        if touched and any(instruction.op.opaque for instruction in whole):
            return False
        written = touched.intersection(region for i in whole for region in aliasing.writes(i))
        if written and any(param.type is TAPE for param in self._function.params):
            return False
        for region in written:
            users = [
                i
                for i in whole
                if any(aliasing.accessed(i, n) == region for n in (*i.op.reads, *i.op.writes))
            ]
            array = users[0].operands[0]
            if array.definition is None or array.definition.op is not ops.alloc_array:
                return False
            if not all(i.op in ops.ACCESSES and i.operands[0] is array for i in users):
                return False
            axes = range(1, 1 + array.type.rank)
            if not any(all(i.operands[axis] is index for i in users) for axis in axes):
                return False
        return True


def _is_shorter(counter: Counter, trips: int) -> bool:
    start, limit = counter.start, counter.limit
    if isinstance(start, Const) and isinstance(limit, Const):
        return bool((limit.value or 0) - (start.value or 0) < trips)
    return False
