"""How DWARF writes numbers."""

from __future__ import annotations

from functools import cache


@cache
def leb128(number: int) -> bytes:
    """An unsigned number, seven bits to a byte."""
    shifts = range(0, number.bit_length() or 1, 7)
    return bytes(number >> shift & 0x7F | 0x80 * (shift != shifts[-1]) for shift in shifts)
