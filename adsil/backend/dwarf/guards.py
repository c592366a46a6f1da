"""Guards: DWARF expressions that make a variable "optimised out" while its slot is unset."""

from __future__ import annotations

import platform
import re

from adsil.ir.types import F64, SCALARS, Type

NUMBER = rb"[\x80-\xff]*[\0-\x7f]"  # the pattern of a LEB128

_PADDING = 16  # pairs of `not`, which do nothing, and leave room for the finished test
_FROM_FRAME_POINTER = {"x86_64": b"\x76", "aarch64": b"\x8d"}  # `breg6` and `breg29`
# A function's abbreviation, as far as its `DW_AT_frame_base`.
_FRAME_BASE = re.compile(rb"(\x2e[\0\1]\x11\x1b\x12\x06)\x40(?=\x18)")
# A location's length, `fbreg`, perhaps a field's offset, and the start of a guard or of a mark.
_FROM_FRAME_BASE = re.compile(
    rb"(?<=[\0-\x7f])\x91(?=%b(?:\x23%b)?(?:\x12\x06\x10[\x80-\xff]{4}|\x10%b\x12\x27\x22))"
    % (NUMBER, NUMBER, NUMBER)
)


def unset_word(type: Type) -> int:
    """What a slot of this type holds while its variable has no value."""
    is_wide = not type.is_array and type.scalar.bits == 64
    return (type if is_wide else F64).scalar.unset_bits


def guard(type: Type) -> str:
    """The operations that turn a slot's address into null if the slot is unset."""
    test = f"DW_OP_dup, DW_OP_deref, DW_OP_constu, {unset_word(type)}, DW_OP_ne, DW_OP_mul"
    return test + ", DW_OP_not" * _PADDING


def finish_guards(object_code: bytes) -> bytes:
    """Make each guard say "optimised out", which takes a branch, and LLVM cannot write those.

    gdb says so of a register's value on entry. lldb would call that an error in DWARF, but says
    "variable not available" of a frame base that is missing, so functions are left with none.
    To gdb an unsigned ~0 is negative, and to lldb it is not.
    """
    if register := _FROM_FRAME_POINTER.get(platform.machine()):
        object_code = _FROM_FRAME_BASE.sub(register, object_code)
        object_code = _FRAME_BASE.sub(b"\\1\x46", object_code)  # a segment, which nothing reads
    dup_deref_constu, ne, mul, not_, nop = b"\x12\x06\x10", b"\x2e", b"\x1e", b"\x20", b"\x96"
    is_gdb, frame_base, entry_value = b"\x08\0\x20\x30\x2d", b"\x91\0", b"\xf3\x01\x50"
    missing = is_gdb + _skip_if_true(frame_base) + entry_value
    for word in set(map(unset_word, SCALARS)):
        test = dup_deref_constu + leb128(word) + ne
        written, finished = test + mul + not_ * _PADDING, test + _skip_if_true(missing)
        object_code = object_code.replace(written, finished.rjust(len(written), nop))
    return object_code


def _skip_if_true(operations: bytes) -> bytes:
    return b"\x28" + len(operations).to_bytes(2, "little") + operations


def leb128(number: int) -> bytes:
    """An unsigned number as DWARF writes it, seven bits to a byte."""
    shifts = range(0, number.bit_length() or 1, 7)
    return bytes(number >> shift & 0x7F | 0x80 * (shift != shifts[-1]) for shift in shifts)
