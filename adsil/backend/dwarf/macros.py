"""Macros for a debugger's conditions, such as `!isfinite(d_x)`. C's own `abs` would take an int.

They are in DWARF since lldb lets no script prepare a condition before it is first evaluated.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from adsil.backend.dwarf.guards import leb128

_DEFINITIONS = (
    *("not !", "and &&", "or ||"),
    "abs(x) ((x) < 0.0 ? -(x) : (x))",
    "fabs(x) abs(x)",
    "isnan(x) ((x) * 1.0 != (x))",
    "isfinite(x) ((x) * 0.0 == 0.0)",
    "isinf(x) (!isfinite(x) && !isnan(x))",
)
_DEFINE, _DEFINE_STRX = b"\x01", b"\x0b"
_ENTRIES = b"".join(_DEFINE + b"\0" + text.encode() + b"\0" for text in _DEFINITIONS)
_LINE = 0xFAD5_1100  # marks a placeholder
_START = _DEFINE_STRX + leb128(_LINE)
_PLACEHOLDERS = len(_ENTRIES) // (len(_START) + 1) + 1
_RUN = re.compile(rb"(?:%b[\x80-\xff]*[\0-\x7f]){%d}" % (re.escape(_START), _PLACEHOLDERS))


def placeholders(add: Callable[[str], str]) -> str:
    """A compile unit's `macros`. LLVM writes them in a form that lldb cannot read."""
    node = add(f'!DIMacro(type: DW_MACINFO_define, line: {_LINE}, name: "adsil")')
    return add(f"!{{{', '.join([node] * _PLACEHOLDERS)}}}")


def define_macros(object_code: bytes) -> bytes:
    """Write the definitions over the placeholders. Spaces in the last one fill the room left."""
    return _RUN.sub(lambda run: _ENTRIES[:-1].ljust(len(run[0]) - 1) + b"\0", object_code)
