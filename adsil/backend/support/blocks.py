"""Counted references to a call's allocations, which all hang in its context's ring."""

from __future__ import annotations

from adsil.backend.support.language import WORD, Words, exported, inline
from adsil.backend.support.pool import give, take
from adsil.backend.support.primitives import LANES, from_bits, splat, store_lanes
from adsil.backend.support.records import (
    BURDEN,
    HELD,
    HOLDING_BYTES,
    SLOTS,
    UNDONE,
    Array,
    Block,
    Context,
    Holding,
    Row,
)


@inline
def link(context: Context, block: Block) -> None:
    block.context, block.previous, block.next = context, context, context.next
    context.next.previous = block
    context.next = block


@inline
def unlink(block: Block) -> None:
    block.previous.next = block.next
    block.next.previous = block.previous


@inline
def new_block(context: Context, size: int) -> Block:
    """A block with one reference, or zero."""
    block = take(context, size)
    if block:
        block.references, block.is_tape, block.keeper = 1, False, 0
        link(context, block)
    return block


@exported
@inline
def retain(context: Context, owner: Block) -> None:
    if owner.context == context:
        owner.references += 1


@inline
def _drop(context: Context, owner: Block, dying: Block) -> Block:
    """Count one reference less, and put the owner before `dying` if that was its last."""
    if owner.context != context:
        return dying
    owner.references -= 1
    if owner.references:
        return dying
    unlink(owner)
    owner.next = dying
    return owner


@exported
def release(context: Context, owner: Block) -> None:
    dying = _drop(context, owner, Block(0))
    while dying:  # a work list, since tapes may hold tapes to any depth
        block, dying = dying, dying.next
        if block.is_tape:
            held, undone = Row(block + HELD), Row(block + UNDONE)
            for at in range(held.items, held.items + held.length * WORD, HOLDING_BYTES):
                dying = _drop(context, Array(at + Holding.BYTES).owner, dying)
            for at in range(0, undone.length, 4):
                dying = _drop(context, Block(undone.items[at]), dying)
        dispose(context, block)


def _free_rows(context: Context, tape: Block) -> None:
    held = Row(tape + HELD)
    for at in range(held.items, held.items + held.length * WORD, HOLDING_BYTES):
        if Holding(at).box:
            give(context, Holding(at).box)
    taken = Words(tape + BURDEN)[0]
    for offset in range(SLOTS, BURDEN, Row.BYTES):
        if Row(tape + offset).items:
            taken += Row(tape + offset).capacity * WORD
            give(context, Block(Row(tape + offset).items - Block.BYTES))
    if context:
        context.tape_room += taken


@exported
@inline
def dispose(context: Context, block: Block) -> None:
    """Free a block whatever refers to it, and without regard to what it refers to."""
    if block.is_tape:
        _free_rows(context, block)
    give(context, block)


@exported
def free_all(context: Context) -> None:
    """End a call, however it went."""
    while context.next != context:
        block = context.next
        unlink(block)
        dispose(context, block)


def fill_words(address: int, count: int, bits: int) -> None:
    lanes, whole = splat(from_bits(bits)), count & -LANES
    for at in range(0, whole, LANES):
        store_lanes(address + at * WORD, lanes)
    for at in range(whole, count):
        Words(address)[at] = bits


@inline
def whole_words(size: int) -> int:
    return (size + WORD - 1) // WORD
