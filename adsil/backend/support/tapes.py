"""Tapes. A slot holds a scalar itself; for an array or a tape it holds a place in the held row.

New slots are not cleared. A place counts only if its entry points back at the slot, so whatever
a slot held before is harmless.
"""

from __future__ import annotations

from adsil.backend.support.blocks import fill_words, new_block, release, retain
from adsil.backend.support.contexts import fail
from adsil.backend.support.language import WORD, Words, exported, inline, static
from adsil.backend.support.pool import MAX_BYTES, enlarge, give, take
from adsil.backend.support.primitives import copy_bytes, memcpy
from adsil.backend.support.records import (
    BURDEN,
    HELD,
    HOLDING_BYTES,
    HOLDING_ROOM,
    LIST_WORDS,
    NO_FILL,
    OVER_BUDGET,
    SLOTS,
    TAPE_BYTES,
    UNDONE,
    Array,
    Block,
    Context,
    Holding,
    Row,
    array_words,
)

_FIRST_CAPACITY = 56
_HOLDING_WORDS = HOLDING_BYTES // WORD  # a power of two
_MAX_RANK = 64
_NOBODY: Block = static("nobody", TAPE_BYTES)
_UNSET: Array = static("unset", array_words(_MAX_RANK) * WORD)


@exported
def new_tape(context: Context, site: int) -> Block:
    tape = new_block(context, TAPE_BYTES - SLOTS)
    if tape:
        tape.is_tape = True
        fill_words(tape + SLOTS, (TAPE_BYTES - SLOTS) // WORD, 0)
    else:
        fail(context, site, 0, 0)
    return tape


@inline
def _is_over_budget(context: Context, more: int) -> int:
    if more > context.tape_room and context.tape_room < MAX_BYTES // 2:
        context.site = OVER_BUDGET
        return True
    return False


def _extend(context: Context, site: int, row: Row, count: int) -> int:
    """Add `count` words to a row, and give the position of the first; or fail and give -1.

    A row claims its block an eighth at a time, so that growth in line stops at the budget too.
    """
    position = row.length
    needed = position + (count if count >= 0 and count < MAX_BYTES else MAX_BYTES)
    if needed > row.capacity:
        if _is_over_budget(context, (needed - row.capacity) * WORD):
            return -1
        old = Block(row.items - Block.BYTES if row.items else 0)
        wanted = max(max(needed, _FIRST_CAPACITY), row.capacity + row.capacity // 2)
        fits = old and needed * WORD <= old.total_bytes - Block.BYTES
        block = old if fits else enlarge(context, old, wanted * WORD)
        if not block:
            fail(context, site, needed * WORD, 0)
            return -1
        row.items = Words(block + Block.BYTES)
        claim = min(
            needed + needed // 8 + _FIRST_CAPACITY, (block.total_bytes - Block.BYTES) // WORD
        )
        claim = min(claim, max(needed, row.capacity + context.tape_room // WORD))
        context.tape_room -= (claim - row.capacity) * WORD
        row.capacity = claim
    row.length = needed
    return position


@exported
def grow(context: Context, site: int, tape: Block, count: int, fill: int) -> int:
    slots = Row(tape + SLOTS)
    position = _extend(context, site, slots, count)
    if position >= 0 and fill != NO_FILL:
        fill_words(slots.items + position * WORD, count, fill)
    return position


def _let_go(context: Context, tape: Block, holding: Holding) -> None:
    owner = Array(holding + Holding.BYTES).owner
    if owner.context == context and owner.keeper == tape:
        owner.keeper = 0
        Words(tape + BURDEN)[0] -= owner.total_bytes
        context.tape_room += owner.total_bytes
    if holding.box:
        give(context, holding.box)
    release(context, owner)


@exported
def shrink(context: Context, tape: Block, length: int) -> None:
    Row(tape + SLOTS).length = length
    held = Row(tape + HELD)
    while held.length and held.items[held.length - _HOLDING_WORDS] >= length:
        held.length -= _HOLDING_WORDS
        _let_go(context, tape, Holding(held.items + held.length * WORD))


@inline
def _holding_of(tape: Block, slot: int) -> Holding:
    """Zero if the slot has none."""
    place, held = Row(tape + SLOTS).items[slot], Row(tape + HELD)
    is_place = place >= 0 and place < held.length and not place & (_HOLDING_WORDS - 1)
    return Holding(held.items + place * WORD if is_place and held.items[place] == slot else 0)


@exported
def hold(
    context: Context, site: int, tape: Block, slot: int, value: Words, words: int, is_new: int
) -> int:
    """Put an array or a tape in a slot. True on failure. `HOLDING_ROOM` words can be read.

    A slot that `is_new` is not read, which would wait for memory. What it held stays alive.
    """
    held, owner = Row(tape + HELD), Array(value).owner
    holding = Holding(0) if is_new else _holding_of(tape, slot)
    if _is_over_budget(context, 0):
        return True
    retain(context, owner)
    if holding:
        _let_go(context, tape, holding)
    else:
        place = held.length
        if place + _HOLDING_WORDS <= held.capacity:
            held.length += _HOLDING_WORDS
        elif _extend(context, site, held, _HOLDING_WORDS) < 0:
            return True
        Row(tape + SLOTS).items[slot], holding = place, Holding(held.items + place * WORD)
    if owner.context == context and not owner.keeper:
        owner.keeper = tape
        Words(tape + BURDEN)[0] += owner.total_bytes
        context.tape_room -= owner.total_bytes
    holding.slot, holding.box = slot, Block(0)
    copy_bytes(holding + Holding.BYTES, value, HOLDING_ROOM * WORD)
    if words > HOLDING_ROOM:
        holding.box = take(context, words * WORD)
        if not holding.box:
            fail(context, site, Words(tape + BURDEN)[0] + held.length * WORD, 0)
            return True
        memcpy(holding.box + Block.BYTES, value, words * WORD)
    return False


@exported
def fetch(context: Context, tape: Block, slot: int) -> Array:
    """The array or tape in a slot, with a new reference."""
    holding = _holding_of(tape, slot)
    if not holding:
        _UNSET.owner = _NOBODY
        return _UNSET
    value = Array(holding.box + Block.BYTES if holding.box else holding + Holding.BYTES)
    retain(context, value.owner)
    return value


@inline
def _origin(owner: Block) -> int:
    """What a noted address counts from: a tape's slots move when it grows."""
    return Row(owner + SLOTS).items if owner.is_tape else 0


@exported
def note_undo(context: Context, site: int, tape: Block, owner: Block, at: int, width: int) -> int:
    """Remember the element at an address, which is about to be replaced. True on failure."""
    undone = Row(tape + UNDONE)
    place = _extend(context, site, undone, 4)
    if place < 0:
        return True
    retain(context, owner)
    note = Words(undone.items + place * WORD)
    note[0], note[1], note[2] = owner, at - _origin(owner), width
    memcpy(note + 3 * WORD, at, width)
    return False


@exported
def redo(context: Context, tape: Block) -> None:
    undone = Row(tape + UNDONE)
    while undone.length:
        undone.length -= 4
        note = Words(undone.items + undone.length * WORD)
        memcpy(_origin(Block(note[0])) + note[1], note + 3 * WORD, note[2])
        release(context, Block(note[0]))


@exported
def describe_lists(table: Words, count: int, is_shown: int) -> None:
    """Fill in the slots of list variables. `adsil.backend.dwarf.lists` describes the table."""
    for n in range(count):
        entry = Words(table + n * LIST_WORDS * WORD)
        if entry[0]:
            slot, row, subject = Words(entry[2]), Row(entry[0] + SLOTS), Words(entry[3])
            length, width = -1, subject[1]
            if is_shown and width and subject[0] and Row(subject[0] + SLOTS).length:
                length = Row(subject[0] + SLOTS).items[0]
            slot[0], slot[1] = entry[4], 0
            if length >= 0 and length * width < row.length:
                slot[0], slot[2], slot[3], slot[4] = entry[5], row.items + WORD, length, width
                if length == 1 or (length and width == 1):
                    slot[0], slot[1] = slot[2], length
