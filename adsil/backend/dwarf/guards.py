"""Guards: DWARF expressions that make a variable "optimised out" while its slot is unset."""

from __future__ import annotations

from adsil.ir.types import F64, SCALARS, Type

_PADDING = 6  # pairs of `not`, which do nothing, and leave room for the finished test


def unset_word(type: Type) -> int:
    """What a slot of this type holds while its variable has no value."""
    return (0 if type.is_array else type.scalar.unset_bits) or F64.scalar.unset_bits


def guard(type: Type) -> str:
    """The operations that turn a slot's address into null if the slot is unset."""
    test = f"DW_OP_dup, DW_OP_deref, DW_OP_constu, {unset_word(type)}, DW_OP_ne, DW_OP_mul"
    return test + ", DW_OP_not" * _PADDING


def finish_guards(object_code: bytes) -> bytes:
    """Make each guard say "optimised out", which takes a branch, and LLVM cannot write those.

    Asking for a register's value on entry is how a location says so at run time.
    """
    dup_deref_constu, ne, mul, not_, nop = b"\x12\x06\x10", b"\x2e", b"\x1e", b"\x20", b"\x96"
    skip_if_true, entry_value = b"\x28\x03\x00", b"\xf3\x01\x50"
    for word in set(map(unset_word, SCALARS)):
        test = dup_deref_constu + leb128(word) + ne
        written, finished = test + mul + not_ * _PADDING, test + skip_if_true + entry_value
        object_code = object_code.replace(written, finished.rjust(len(written), nop))
    return object_code


def leb128(number: int) -> bytes:
    """An unsigned number as DWARF writes it, seven bits to a byte."""
    shifts = range(0, number.bit_length() or 1, 7)
    return bytes(number >> shift & 0x7F | 0x80 * (shift != shifts[-1]) for shift in shifts)
