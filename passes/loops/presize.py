"""Makes arrays of a list that one counted loop fills, as a comprehension does: one for each part
of an item, which must be numbers.

The loop then has no test for room, the length is an SSA value, and so the loops that read the list
are counted too. Every other loop pass needs that.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.analysis.memory import base_of
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.build.ssa import promote, slot
from adsil.ir.module import Block, Const, Function, Instruction, Value, const, is_unset, unset
from adsil.ir.types import I64, Type
from adsil.passes.base import IDLE, Level, Outcome, Pass
from adsil.passes.debuginfo.updating import bindings, code, unbind
from adsil.passes.scalar.peepholes.algebra import made_by
from adsil.passes.scalar.rewriter import FALSE

MOST_ROUNDS = 3  # a loop over a list is counted only once that is an array
WIDEST = 16  # numbers in an item

_Users = dict[Value, list[tuple[Block, Instruction]]]


class _List(NamedTuple):
    length_field: int
    width: int
    columns: dict[int, Type]  # by offset in an item
    loop: Loop  # that fills it
    trips: Value


class Presize(Pass):
    """Keep in arrays the items that a counted loop appends to a new list, one an iteration."""

    name = "presize"

    def run(self, function: Function, level: Level) -> Outcome:
        outcome: Outcome = IDLE
        for _ in range(MOST_ROUNDS if level is Level.O2 else 0):
            if not (lists := _find_lists(function)):
                break
            _rewrite(function, lists)
            outcome = None
        return outcome


def _find_lists(function: Function) -> dict[Value, _List]:
    accesses = code([i for i in function.instructions() if "field" in i.attrs])
    reads = {read.operands[0]: read for read in accesses if "item" in read.attrs}
    stores = Counter((i.operands[0], i.attrs["field"]) for i in accesses if i.op is ops.set_)
    new = (tape for tape in reads if tape.definition and tape.definition.op is ops.alloc_tape)
    # Its length is set twice: to zero, and by the one append.
    users: _Users = {tape: [] for tape in new if stores[tape, reads[tape].attrs["item"][1]] == 2}
    if not users:
        return {}
    loops = Loops(function)
    for block in loops.order:
        for i in code(block.instructions):
            for value in filter(users.__contains__, i.uses()):
                users[value].append((block, i))
                if i.op in (ops.tape_size, ops.grow):
                    users[i.result] = []
    found = {tape: _match(loops, users, read) for tape, read in reads.items() if tape in users}
    filled = {tape: match for tape, match in found.items() if match}
    lists = {tape: match for tape, match in filled.items() if _is_map(loops, match.loop, filled)}
    # Of several parts some may be unset, which only a tape can hold.
    used = {value for i in code(function.instructions()) for value in i.uses()} if lists else ()
    unset_types = {value.type for value in filter(is_unset, used)}
    return {
        t: m for t, m in lists.items() if m.width == 1 or unset_types.isdisjoint(m.columns.values())
    }


def _match(loops: Loops, users: _Users, read: Instruction) -> _List | None:
    tape, (width, length_field) = read.operands[0], read.attrs["item"]
    resizes, items, columns = [], [], {}
    for block, i in users[tape]:
        if i.op in (ops.tape_size, ops.grow):
            if not all(_asks_for_room(user, i) for _, user in users[i.result]):
                return None
        elif i.op not in (ops.get, ops.set_) or tape in i.operands[1:]:
            return None
        elif i.attrs["field"] == read.attrs["field"] and _is_plain(i, width):
            items.append(block)
            columns[i.attrs.get("offset", 0)] = (i.results or i.operands)[-1].type
        elif i.attrs["field"] != length_field:
            return None
        elif i.op is ops.set_:
            resizes.append((block, i.operands[-1]))
    if len(resizes) != 2 or width > WIDEST:
        return None
    (entry, first), (appending, longer) = resizes
    loop, counter = loops.loop_of[appending], loops.counter(loops.loop_of[appending])
    if not counter or counter[1:4] != (ZERO, 1, "lt") or loop.entries[0][0] is not entry:
        return None
    if first is not ZERO or not _is_one_more(longer, tape, length_field):
        return None
    dominates = loops.flow.dominates
    if appending is loop.header or not dominates(appending, loop.latches[0][0]):
        return None
    if not all(dominates(loop.header, block) for block in items):
        return None
    return _List(length_field, width, columns, loop, counter.limit)


def _is_plain(access: Instruction, width: int) -> bool:
    """Whether it is of a number, in an item that can be told, and is not set by unseen code."""
    content = (access.results or access.operands)[-1]
    made = None if access.results else content.definition
    is_foreign = made and (made.op.opaque or "field" in made.attrs)
    is_known = width == 1 or (_item_at(access.operands[1], width) and not is_foreign)
    return bool(is_known) and not content.type.is_memory


def _item_at(start: Value, width: int) -> Value | None:
    """The `n` in `n * width + 1`."""
    if isinstance(start, Const):
        return const((start.value - 1) // width) if (start.value or 0) % width == 1 else None
    terms = made_by(start, ops.add)
    factors = made_by(terms[0], ops.mul) if terms[1:] == [ONE] else []
    return factors[0] if factors[1:] == [const(width)] else None


def _asks_for_room(test: Instruction, size: Instruction) -> bool:
    is_test = size.op is ops.tape_size and test.attrs.get("predicate") == "gt"
    return is_test and test.operands[0] is not size.result


def _is_one_more(value: Value, tape: Value, field: int) -> bool:
    terms = made_by(value, ops.add)
    length = terms[0].definition if terms[1:] == [ONE] else None
    if length is None or length.op is not ops.get:
        return False
    return length.operands[0] is tape and length.attrs["field"] == field


def _is_map(loops: Loops, loop: Loop, lists: Container[Value]) -> bool:
    """A simulation is left alone: its checkpoints would each hold a copy of the arrays."""
    inside = (i for block in loops.blocks(loop) for i in block.instructions)
    written = (base_of(i.operands[n]) for i in inside for n in i.op.writes)
    if any(memory not in lists and loops.is_invariant(memory, loop) for memory in written):
        return False
    return not any(param.type.is_differentiable for param in loop.header.params)


def _rewrite(function: Function, lists: dict[Value, _List]) -> None:
    lengths = {tape: slot(I64, "length") for tape in lists}
    arrays, replacements = {}, dict[Value, Value]()
    for tape, found in lists.items():
        entry = found.loop.entries[0][0]
        jump = entry.instructions.pop()
        builder = Builder(function, entry, jump.loc)
        size = builder.op(ops.max_, found.trips, ZERO)
        for offset, type in found.columns.items():
            arrays[tape, offset] = builder.new_array(type, [size], uninit=True)
        entry.instructions.append(jump)
    sizes = {
        i.result
        for i in function.instructions()
        if i.op is ops.tape_size and i.operands[0] in lists
    }
    for binding in bindings(function.instructions()):
        if binding.operands[0] in lists:
            unbind(binding)
    for block in function.blocks:
        old, block.instructions = block.instructions, []
        for i in old:
            if i.op is ops.cmp and i.operands[1] in sizes:
                replacements[i.result] = FALSE
            elif not i.operands or (tape := i.operands[0]) not in lists:
                block.instructions.append(i)
            elif "shown" in i.attrs:
                replacements[i.result] = unset(i.result.type)
            elif i.op in (ops.get, ops.set_):
                if i.attrs["field"] == lists[tape].length_field:
                    i.operands[:2] = [lengths[tape]]
                else:
                    start, width = i.operands[1], lists[tape].width
                    builder = Builder(function, block, i.loc)
                    item = _item_at(start, width) if width > 1 else None
                    item = item or builder.index_op(ops.sub, start, ONE)
                    i.operands[:2] = arrays[tape, i.attrs.get("offset", 0)], item
                i.attrs = {"unchecked": True}
                block.instructions.append(i)
    function.substitute(replacements)
    promote(function, dict.fromkeys(lengths.values(), ZERO))
