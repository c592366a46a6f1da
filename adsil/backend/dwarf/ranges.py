"""At which addresses of an -O2 object a variable has its true value, and where that value is."""

from __future__ import annotations

import re
import struct
from bisect import bisect_left
from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.locationlists import BaseAddressEntry

from adsil.backend.dwarf.trackers import Ledger, Source
from adsil.ir.module import Const
from adsil.ir.types import F64, I1, I64

_IMPLICIT_VALUE = b"\x9e"
_MOST_RANGES = 200  # for one binding, so that the lists grow no faster than the code
_EVERYWHERE = 0, 2**62
_UPPER_XMM = range(67, 83)  # xmm16 to xmm31, which gdb 13 cannot read on AMD processors


class Range(NamedTuple):
    start: int
    end: int
    expression: bytes


def _literal(data: bytes) -> bytes:
    return _IMPLICIT_VALUE + bytes([len(data)]) + data


def _copied_trackers(llvm_text: str) -> set[int]:
    """The trackers that optimisation has left bound in more than one place."""
    pattern = r"^(!\d+) = !DILocalVariable\(scope: !\d+, line: (\d+),"
    identities = dict(re.findall(pattern, llvm_text, re.MULTILINE))
    bindings = Counter(re.findall(r"#dbg_value\(.*, (!\d+), !DIExpression\(", llvm_text))
    return {int(identities[node]) for node, count in bindings.items() if count > 1}


class Ranges:
    """Joins the ledger, the line table and the trackers. Addresses are offsets into the code."""

    def __init__(self, unit: Any, ledger: Ledger, trackers: dict[int, Any], llvm_text: str) -> None:
        self._ledger = ledger
        self._trackers = trackers
        self._copied = _copied_trackers(llvm_text)
        self._base = unit.get_top_DIE().attributes["DW_AT_low_pc"].value
        self._expressions = DWARFExprParser(unit.structs)
        self._lists = unit.dwarfinfo.location_lists()
        entries = unit.dwarfinfo.line_program_for_CU(unit).get_entries()
        rows = sorted(
            (row.discriminator, row.address, following.address)
            for row, following in pairwise(entry.state for entry in entries if entry.state)
            if row.discriminator and not row.end_sequence and row.address < following.address
        )
        self._stops = [stop for stop, _, _ in rows]
        self._rows = np.array(rows, np.int64).reshape(-1, 3)[:, 1:]

    def of_variable(self, identity: int) -> list[Range]:
        history = [*self._ledger.histories[identity].items(), (self._ledger.next_stop, None)]
        found: list[Range] = []
        for (first, source), (after, _) in pairwise(history):
            rows = self._rows[bisect_left(self._stops, first) : bisect_left(self._stops, after)]
            if source is not None and len(rows):
                places = [place for place in self._of_source(source) if self._is_readable(place)]
                found += self._clip(places, rows)[:_MOST_RANGES]
        return sorted(found)

    def _is_readable(self, place: Range) -> bool:
        return not any(
            step.op_name in ("DW_OP_regx", "DW_OP_bregx") and step.args[0] in _UPPER_XMM
            for step in self._expressions.parse_expr(place.expression)
        )

    def _clip(self, places: list[Range], rows: Any) -> list[Range]:
        if not places:
            return []
        starts, ends = np.sort(rows, axis=0).T
        gaps = np.flatnonzero(starts[1:] != ends[:-1])
        starts, ends = starts[np.append(0, gaps + 1)], ends[np.append(gaps, -1)]
        clipped = []
        for start, end, expression in places:
            first = int(np.searchsorted(ends, start, "right"))
            after = min(int(np.searchsorted(starts, end)), first + _MOST_RANGES)
            runs = zip(starts[first:after].tolist(), ends[first:after].tolist(), strict=True)
            clipped += [Range(max(start, low), min(end, high), expression) for low, high in runs]
        return [place for place in clipped if place.start < place.end]

    def _of_source(self, source: Source) -> list[Range]:
        assert source is not None
        if isinstance(source, Const):
            layout = {F64: "<d", I64: "<q", I1: "?"}[source.type]
            return [Range(*_EVERYWHERE, _literal(struct.pack(layout, source.value)))]
        die = self._trackers.get(source.identity)
        if die is None or (source.in_loop and source.identity in self._copied):
            return []
        if constant := die.attributes.get("DW_AT_const_value"):
            value = constant.value
            data = bytes(value) if isinstance(value, list) else struct.pack("<Q", value % 2**64)
            return [Range(*_EVERYWHERE, _literal(data))]
        location = die.attributes.get("DW_AT_location")
        if location is None or location.form == "DW_FORM_exprloc":
            return [Range(*_EVERYWHERE, bytes(location.value))] if location else []
        base, places = self._base, []
        for entry in self._lists.get_location_list_at_offset(location.value):
            if isinstance(entry, BaseAddressEntry):
                base = entry.base_address
            else:
                # LLVM keeps a register to the end of the call that destroys it, which is just
                # where a debugger looks for a caller's variables.
                end = base + entry.end_offset - 1
                places.append(Range(base + entry.begin_offset, end, bytes(entry.loc_expr)))
        return places
