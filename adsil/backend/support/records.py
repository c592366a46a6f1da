"""The memory that compiled code, the support code and the loader all know the layout of."""

from __future__ import annotations

from adsil.backend.support.language import WORD, Record, Words

NO_DERIVATIVE = -(2**63)  # the bits of -0.0
NO_FILL = 1  # instead of the bits to fill new memory with

GAVE_UP = -1  # instead of a site: the fast variant met a NaN
OVER_BUDGET = -2  # instead of a site: a tape has passed the budget
AT_BREAKPOINT = -3  # instead of a site: a debugger has a breakpoint in the source, so nothing ran
OTHER_SIZES = -4  # instead of a site: the code was made for loops of other lengths, so nothing ran
CALLER_SHIFT = 32  # above a site, from this bit: the place of a call that it was in, plus one
SITE_MASK = (1 << CALLER_SHIFT) - 1
MAX_DETAILS = 64  # numbers in one error message
ERROR_BYTES = 512  # of such a message, for a C program
FUEL = 1 << 20  # roughly instructions, from one poll to the next
SIZE_CLASSES = 256

# What a parameter or a result is, or has as its elements.
FLOAT, INTEGER, BOOLEAN, TAPE_HANDLE, UNSIGNED = range(5)
SCALAR = -1  # instead of a rank

# The items of the tuple that a compiled function is bound to. `adsil.runtime.native` makes it.
SIGNATURE, MISFIT, EXACT, CHECKPOINTED, RAISE, POLL, HOSTS, BREAKPOINT, THREADS = range(9)

# What a second run of a call does about a callback that the first has made: it makes it again, it
# leaves it out, or there can be no second run.
REPEATABLE, DROPPABLE, FINAL = range(3)

# Which operands of `matmul` hold derivatives.
LEFT, RIGHT = 1, 2


class Block(Record):
    """The header of an allocation. Its contents follow, on a cache line of their own.

    An array's owner is a block, or the NumPy array that it came from. Either has a second word,
    and references are counted only where that word is the running call's context.
    """

    references: int
    context: int  # zero once Python owns it
    previous: Block  # in the ring of all that the call has allocated
    next: Block
    size_class: int
    total_bytes: int
    is_tape: int
    keeper: int  # the first tape to hold it; once Python owns it, the object that frees it


class Row(Record):
    """A growing row of words: the contents of a block that is in no ring."""

    items: Words
    length: int
    capacity: int


# A tape is a block that holds three rows, at these offsets.
SLOTS = Block.BYTES
HELD = SLOTS + Row.BYTES  # a `Holding` for each array or tape in a slot
UNDONE = HELD + Row.BYTES  # for each `undo`: the owner, address, width and former bits
BURDEN = UNDONE + Row.BYTES  # and then a word: the bytes that the held values keep alive
TAPE_BYTES = BURDEN + WORD
LIST_WORDS = 6  # of an entry in a function's table of list variables


class Holding(Record):
    """An array or a tape in a slot. Its first `HOLDING_ROOM` words follow."""

    slot: int
    box: Block  # with all of its words, if there are more


HOLDING_ROOM = 6  # enough for rank 2
HOLDING_BYTES = Holding.BYTES + HOLDING_ROOM * WORD


class Context(Block):
    """The state of one call on one thread, and the head of its ring. It is reused afterwards."""

    fuel: int
    stack_limit: int  # below this address, ask `out_of_stack`
    site: int  # what failed: an index into the artifact's sites
    details: Words
    free_lists: Words  # for each size class
    cached_bytes: int
    work: int  # done outside polled loops
    tape_room: int  # the bytes that all its tapes may still take, with what they keep alive
    effects: int  # how many droppable callbacks it has made
    poll_hook: int  # takes the context; true if the call must end
    pause_hook: int  # takes the context; lets other threads run
    threads_hook: int  # takes the context; gives `threads`, or zero if the call must end
    threads: int  # how many its loops may use; zero until one is long
    loop_end: int  # when the last of those ended
    job: int  # the parallel loop that it works on,
    seat: int  # its number among that loop's threads,
    chunk: int  # and the part that it has
    thread: int  # whose stack `stack_end` belongs to
    stack_end: int
    closure: int  # from here on, for the bridge to Python
    thread_state: int
    last_signal_check: int
    next_idle: Context


class Array(Record):
    """An array in memory. Its sizes follow, and then its strides, counted in elements."""

    owner: Block
    data: int


def array_words(rank: int) -> int:
    return Array.BYTES // WORD + 2 * rank


class Signature(Record):
    """How to pass Python objects to or from compiled code. A `Slot` follows for each."""

    code: int
    budget: int  # for `Context.tape_room`, or zero
    rerun: int  # of a callback: REPEATABLE, DROPPABLE or FINAL
    unlocked: int  # whether the GIL is let go from the start
    distinct: int
    returns_tape: int
    parameter_count: int
    parameter_words: int
    result_count: int
    result_words: int


class Slot(Record):
    kind: int
    rank: int
    words: int
    dense: int
    written: int
    accepted: int  # the classes that an argument may have
    also_accepted: int
    width: int  # bytes in an array's element
    dtype: int  # of an array's elements, or of a result that is a NumPy scalar
