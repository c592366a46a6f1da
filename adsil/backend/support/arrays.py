"""Allocating, comparing and settling arrays. On failure each records the site that it is given."""

from __future__ import annotations

from adsil.backend.support.blocks import fill_words, new_block, retain, whole_words
from adsil.backend.support.contexts import fail, spend
from adsil.backend.support.language import WORD, Record, Words, exported, inline
from adsil.backend.support.pool import MAX_BYTES, give, take
from adsil.backend.support.primitives import (
    LANES,
    any_nan_or_absent,
    load_float,
    load_lanes,
    memset,
    store_float,
)
from adsil.backend.support.records import NO_DERIVATIVE, NO_FILL, Array, Block, Context

_WORTH_ANNOUNCING = 512  # elements
_TWO_ABSENT_SINGLES = NO_DERIVATIVE + (1 << 31)


@inline
def sizes_of(array: Array) -> Words:
    return Words(array + Array.BYTES)


@inline
def strides_of(array: Array, rank: int) -> Words:
    return Words(array + Array.BYTES + rank * WORD)


@exported
def product(a: int, b: int) -> int:
    """Of two sizes: negative if either is, and never an overflow."""
    if a < 0 or b < 0:
        return min(a, b)
    return MAX_BYTES if (a | b) >> 28 and b and a > MAX_BYTES // b else a * b


@exported
def new_array(context: Context, site: int, count: int, width: int, fill: int) -> Block:
    """Fails at `site` for a negative count, and at the next site for want of memory."""
    block = new_block(context, min(count, MAX_BYTES) * width) if count >= 0 else Block(0)
    if not block:
        fail(context, site + (count >= 0), count, 0)
    elif fill != NO_FILL:
        if count > _WORTH_ANNOUNCING:
            spend(context, count)
        if fill:
            word = fill if width == WORD else _TWO_ABSENT_SINGLES
            fill_words(block + Block.BYTES, whole_words(count * width), word)
        else:
            memset(block + Block.BYTES, 0, whole_words(count * width) * WORD)
    return block


@exported
def edge(array: Array, rank: int, width: int, upper: int) -> int:
    """The lowest address of an array, or the one after its highest. Zero if it is empty."""
    address = array.data + width * upper
    for axis in range(rank):
        if not sizes_of(array)[axis]:
            return 0
        reach = (sizes_of(array)[axis] - 1) * strides_of(array, rank)[axis] * width
        address += max(reach, 0) if upper else min(reach, 0)
    return address


@exported
def is_dense(array: Array, rank: int) -> int:
    expected, dense = 1, True
    for back in range(rank):
        size = sizes_of(array)[rank - 1 - back]
        if not size:
            return True
        dense = dense and (size == 1 or strides_of(array, rank)[rank - 1 - back] == expected)
        expected *= size
    return dense


class _Span(Record):
    """The addresses of an array and of all that overlaps it, and the block that mirrors them."""

    low: int
    high: int
    mirror: Block


@exported
def new_shadows(
    context: Context, site: int, count: int, ranked: Words, width: int, fill: int
) -> int:
    """`ranked` holds a rank and an array `count` times. Makes each its shadow; true on failure."""
    scratch = take(context, count * _Span.BYTES)
    if not scratch:
        fail(context, site + 1, count, 0)
        return True
    spans = scratch + Block.BYTES
    end, at = spans + count * _Span.BYTES, ranked
    for address in range(spans, end, _Span.BYTES):
        span, array = _Span(address), Array(at + WORD)
        span.low, span.high = edge(array, at[0], width, False), edge(array, at[0], width, True)
        span.mirror = Block(0)
        at = Words(strides_of(array, 2 * at[0]))
    at = ranked
    for address in range(spans, end, _Span.BYTES):
        span, array = _Span(address), Array(at + WORD)
        if span.mirror:
            retain(context, span.mirror)
        elif not _mirror_group(context, site, span, end, width, fill):
            give(context, scratch)
            return True
        array.owner = span.mirror
        array.data = span.mirror + Block.BYTES + (array.data - span.low if span.low else 0)
        at = Words(strides_of(array, 2 * at[0]))
    give(context, scratch)
    return False


def _mirror_group(
    context: Context, site: int, first: _Span, end: int, width: int, fill: int
) -> Block:
    """One block for `first` and every later span that meets it, directly or through others."""
    grew = True
    while grew:
        before = first.high - first.low
        for other in range(first + _Span.BYTES, end, _Span.BYTES):
            if _Span(other).low < first.high and first.low < _Span(other).high:
                first.low = min(first.low, _Span(other).low)
                first.high = max(first.high, _Span(other).high)
        grew = first.high - first.low > before
    first.mirror = new_array(context, site, (first.high - first.low) // width, width, fill)
    for other in range(first + _Span.BYTES, end, _Span.BYTES):
        if _Span(other).low < first.high and first.low < _Span(other).high:
            _Span(other).low, _Span(other).mirror = first.low, first.mirror
    return first.mirror


def _settle_row(data: int, count: int, stride: int) -> int:
    met_nan = 0
    for at in range(count):
        value = load_float(data + at * stride)
        met_nan |= value != value
        store_float(data + at * stride, value + 0.0)
    return met_nan


def _settle_dense(data: int, count: int) -> int:
    """Most of a gradient needs no change, and reading costs less than writing."""
    met_nan, end = 0, data + (count & (-2 * LANES)) * WORD
    for at in range(data, end, 2 * LANES * WORD):
        if any_nan_or_absent(load_lanes(at)) | any_nan_or_absent(load_lanes(at + LANES * WORD)):
            met_nan |= _settle_row(at, 2 * LANES, WORD)
    return met_nan | _settle_row(end, count % (2 * LANES), WORD)


def _settle_axes(data: int, rank: int, sizes: Words, strides: Words) -> int:
    if rank == 1:
        return _settle_row(data, sizes[0], strides[0] * WORD)
    met_nan = 0
    for at in range(sizes[0]):
        inner = data + at * strides[0] * WORD
        met_nan |= _settle_axes(inner, rank - 1, Words(sizes + WORD), Words(strides + WORD))
    return met_nan


@exported
def settle(array: Array, rank: int) -> int:
    """Turn "no derivative" into zero. True if any element is NaN."""
    if is_dense(array, rank):
        return _settle_dense(array.data, element_count(array, rank))
    return _settle_axes(array.data, rank, sizes_of(array), strides_of(array, rank))


@inline
def element_count(array: Array, rank: int) -> int:
    count = 1
    for axis in range(rank):
        count *= sizes_of(array)[axis]
    return count
