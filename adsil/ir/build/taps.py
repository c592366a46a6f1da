"""The attributes of a `tap` after each transform, which tell its host how to deliver values.

A tap's first operands are the tapped leaves, and transforms append others. `values` lists the
operands to deliver: twice as many after each jvp. `transforms` has a record for each transform,
innermost first. `stacked` has bit k set for an operand that record k gave an axis of lanes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adsil.ir.module import Instruction

ABSENT = -1  # among `values`: the derivative of a leaf that has none


def _after(tap: Instruction, record: tuple[Any, ...], extra: int) -> dict[str, Any]:
    count = len(tap.operands)
    attrs = {"values": tuple(range(count)), "stacked": (0,) * count, **tap.attrs}
    attrs["transforms"] = (*attrs.get("transforms", ()), record)
    attrs["stacked"] = (*attrs["stacked"], *[0] * extra)
    return attrs


def batched(tap: Instruction, name: str, stacked: Sequence[bool]) -> dict[str, Any]:
    """The attributes once the mask is appended, and these operands have lanes."""
    attrs = _after(tap, ("batch", name, len(tap.operands)), 1)
    bit = 1 << (len(attrs["transforms"]) - 1)
    wide = zip(attrs["stacked"], [*stacked, True], strict=True)
    return attrs | {"stacked": tuple(bits | bit * is_wide for bits, is_wide in wide)}


def on_device(tap: Instruction, name: str) -> dict[str, Any]:
    """The attributes once an array of the device and the number of devices is appended."""
    return _after(tap, ("pmap", name, len(tap.operands)), 1)


def pushed_forward(tap: Instruction, floats: Sequence[int]) -> dict[str, Any]:
    """The attributes once the tangents of these operands are appended."""
    attrs = _after(tap, ("jvp",), 0)
    tangent = {position: len(tap.operands) + n for n, position in enumerate(floats)}
    attrs["values"] = (*attrs["values"], *(tangent.get(n, ABSENT) for n in attrs["values"]))
    return attrs | {"stacked": (*attrs["stacked"], *(attrs["stacked"][n] for n in floats))}


def transposed(tap: Instruction, floats: Sequence[int]) -> dict[str, Any]:
    """The attributes once these operands are replaced by their derivatives."""
    attrs = _after(tap, ("transpose",), 0)
    return attrs | {"values": tuple(n if n in floats else ABSENT for n in attrs["values"])}
