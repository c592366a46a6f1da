"""Raw memory. Each context keeps what it frees, by size, so that no page is faulted in twice."""

from __future__ import annotations

import mmap as flags

from adsil.backend.support.language import WORD, Words, exported, inline, stack, static
from adsil.backend.support.primitives import (
    aligned_alloc,
    atol,
    fclose,
    fetch_and_add,
    fopen,
    fread,
    free,
    leading_zeros,
    madvise,
    memcpy,
    mmap,
    mremap,
    munmap,
    strstr,
)
from adsil.backend.support.records import SIZE_CLASSES, Block, Context

MAX_BYTES = 1 << 56
MAPPED_FROM = 1 << 18  # larger blocks come straight from the kernel, and can grow in place
HUGE_PAGES_FROM = 1 << 22
MAX_CACHED = 1 << 29
MAX_CACHED_WHILE_GROWING = 1 << 26  # more than this is given back before asking for a large block
CLASSES_PER_DOUBLING = 4

_READ_WRITE = flags.PROT_READ | flags.PROT_WRITE
_PRIVATE = flags.MAP_PRIVATE | flags.MAP_ANONYMOUS
_HUGE_PAGES = flags.MADV_HUGEPAGE
_MAY_MOVE = 1

_LOOK_EVERY = 26  # what memory is left is looked up each time that usage passes 2 ** this
_SPARE = 2 << _LOOK_EVERY  # never taken, so that the error can be handled
_REPORT_BYTES = 4096
_READ: int = static("read", text="r")
_MACHINE: int = static("machine", text="/proc/meminfo")
_AVAILABLE: int = static("available", text="MemAvailable:")
_SWAP: int = static("swap", text="SwapFree:")
_PROCESS: int = static("process", text="/proc/self/status")
_RESIDENT: int = static("resident", text="RssAnon:")
_COLON: int = static("colon", text=":")

# The bytes that compiled code has from the system, and the process's limit (zero: none).
_USAGE: Words = static("usage", 2 * WORD)


@exported
def set_memory_limit(size: int) -> None:
    _USAGE[1] = size


@exported
def bytes_from_system() -> int:
    return _USAGE[0]


def _reported(path: int, label: int, otherwise: int) -> int:
    """A size in one of the kernel's reports."""
    file, text = fopen(path, _READ), stack(_REPORT_BYTES + WORD)
    if not file:
        return otherwise
    Words(text + fread(text, 1, _REPORT_BYTES, file))[0] = 0
    fclose(file)
    line = strstr(text, label)
    return 1024 * atol(strstr(line, _COLON) + 1) if line else otherwise


def _charge(size: int) -> int:
    """The kernel promises more than it has and then kills the process, so we look first."""
    before = fetch_and_add(_USAGE, size)
    if (before + size) >> _LOOK_EVERY == before >> _LOOK_EVERY:
        return True
    resident = _reported(_PROCESS, _RESIDENT, 0)
    room = _reported(_MACHINE, _AVAILABLE, MAX_BYTES) + _reported(_MACHINE, _SWAP, 0)
    if _USAGE[1]:
        room = min(room, _USAGE[1] - resident)
    untouched = max(0, before - resident)
    if size + untouched + _SPARE > room:
        fetch_and_add(_USAGE, -size)
        return False
    return True


@inline
def _class_of(size: int) -> int:
    last = max(size + Block.BYTES, 2 * Block.BYTES) - 1
    shift = 61 - leading_zeros(last)
    return CLASSES_PER_DOUBLING * shift + (last >> shift)


def _bytes_of(size_class: int) -> int:
    steps = size_class % CLASSES_PER_DOUBLING + CLASSES_PER_DOUBLING + 1
    size = steps << (size_class // CLASSES_PER_DOUBLING - 1)
    return (size + Block.BYTES - 1) & -Block.BYTES


def _from_system(size_class: int, old: Block) -> Block:
    """A new block, or the mapped block `old` made larger."""
    size, before = _bytes_of(size_class), old.total_bytes if old else 0
    if not _charge(size - before):
        return Block(0)
    if size < MAPPED_FROM:
        block = Block(aligned_alloc(Block.BYTES, size))
    elif old:
        block = Block(mremap(old, before, size, _MAY_MOVE))
    else:
        block = Block(mmap(0, size, _READ_WRITE, _PRIVATE, -1, 0))
    if block <= 0:
        fetch_and_add(_USAGE, before - size)
        return Block(0)
    if size >= HUGE_PAGES_FROM:
        madvise(block, size, _HUGE_PAGES)
    block.size_class, block.total_bytes = size_class, size
    return block


def _to_system(block: Block) -> None:
    fetch_and_add(_USAGE, -block.total_bytes)
    if block.total_bytes < MAPPED_FROM:
        free(block)
    else:
        munmap(block, block.total_bytes)


@inline
def _pop(context: Context, size_class: int) -> Block:
    block = Block(context.free_lists[size_class])
    if block:
        context.free_lists[size_class] = block.next
        context.cached_bytes -= block.total_bytes
    return block


@exported
def empty_pool(context: Context) -> None:
    for size_class in range(SIZE_CLASSES):
        while context.free_lists[size_class]:
            _to_system(_pop(context, size_class))


def _obtain(context: Context, size_class: int, slack: int, old: Block) -> Block:
    """A kept block up to `slack` classes too large, or else one from the system."""
    if _bytes_of(size_class) >= MAPPED_FROM:
        for larger in range(size_class, min(size_class + slack + 1, SIZE_CLASSES)):
            if context.free_lists[larger]:
                block = _pop(context, larger)
                if old:
                    memcpy(block + Block.BYTES, old + Block.BYTES, old.total_bytes - Block.BYTES)
                    give(context, old)
                return block
        if context.cached_bytes > MAX_CACHED_WHILE_GROWING + 4 * _bytes_of(size_class):
            empty_pool(context)
    block = _from_system(size_class, old)
    if not block:
        empty_pool(context)
        block = _from_system(size_class, old)
    return block


@exported
@inline
def take(context: Context, size: int) -> Block:
    """A block with room for `size` bytes, in no ring. Zero if there is no memory."""
    if size > MAX_BYTES:
        return Block(0)
    size_class = _class_of(size)
    block = _pop(context, size_class)
    return block if block else _obtain(context, size_class, CLASSES_PER_DOUBLING, Block(0))


@exported
def give(context: Context, block: Block) -> None:
    """Take back a block that is in no ring. The context may be zero."""
    if not context or context.cached_bytes + block.total_bytes > MAX_CACHED:
        _to_system(block)
        return
    block.next = Block(context.free_lists[block.size_class])
    context.free_lists[block.size_class] = block
    context.cached_bytes += block.total_bytes


def enlarge(context: Context, old: Block, size: int) -> Block:
    """Like `realloc`. What grows once is likely to grow again, so any larger block will do."""
    if size > MAX_BYTES:
        return Block(0)
    if old and old.total_bytes >= MAPPED_FROM:
        return _obtain(context, _class_of(size), SIZE_CLASSES, old)
    block = _pop(context, _class_of(size))
    if not block:
        block = _obtain(context, _class_of(size), SIZE_CLASSES, Block(0))
    if block and old:
        memcpy(block + Block.BYTES, old + Block.BYTES, old.total_bytes - Block.BYTES)
        give(context, old)
    return block
