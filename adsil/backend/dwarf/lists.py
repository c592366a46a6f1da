"""Variables that hold lists. Each has a vector's slot, which is filled in anew at every stop.

A list grows and moves through any of its aliases, so a binding notes only its tape, in a table.
An entry's words are: the tape or 0, the width of an item, the slot's address, the entry whose tape
has the length and the width (for a derivative, its variable's), and the slot's first word for when
it is unset, and for when it is not dense.
"""

from __future__ import annotations

from collections.abc import Mapping

from adsil.backend.dwarf.arrays import UNREADABLE
from adsil.backend.dwarf.guards import unset_word
from adsil.backend.dwarf.variables import Local
from adsil.backend.lowering.writer import Writer
from adsil.backend.support.records import LIST_WORDS


class Lists:
    """One function's table. `slots` has the address of each local that is ever a list."""

    def __init__(self, writer: Writer, slots: Mapping[Local, str]) -> None:
        self._writer = writer
        self._first = {local: n * LIST_WORDS for n, local in enumerate(slots)}
        self._table = writer.alloca(f"[{LIST_WORDS * len(slots)} x i64]") if slots else ""
        named = {Local(v._replace(argument=None), type): Local(v, type) for v, type in slots}
        for local, slot in slots.items():
            subject = local.variable
            while subject.subject:
                subject = subject.subject
            # With no such list the width stays 0, and nothing is shown.
            head = (
                local if subject is local.variable else named.get(Local(subject, local.type), local)
            )
            self._store(local, 0, "i64 0", "i64 0", f"ptr {slot}", f"ptr {self._word(head, 0)}")
            tagged = writer.let(f"getelementptr i8, ptr {slot}, i64 {UNREADABLE + 16}")
            self._store(local, 4, f"i64 u0x{unset_word(local.type):X}", f"ptr {tagged}")

    def _word(self, local: Local, word: int) -> str:
        return self._writer.offset(self._table, 8 * (self._first[local] + word))

    def _store(self, local: Local, start: int, *typed_values: str) -> None:
        for word, typed_value in enumerate(typed_values, start):
            self._writer.do(f"store {typed_value}, ptr {self._word(local, word)}")

    def bind(self, local: Local, tape: str, width: int) -> None:
        self._store(local, 0, f"ptr {tape}", f"i64 {width}")

    def unbind(self, local: Local) -> None:
        if local in self._first:
            self._store(local, 0, "i64 0")

    def describe(self, is_shown: bool) -> None:
        if self._first:
            table = f"ptr {self._table}", len(self._first)
            self._writer.support("void", "describe_lists", *table, int(is_shown))
