"""Writes an -O2 object's DWARF entries again: without trackers, and with variables' locations.

Everything else is copied as LLVM wrote it, and no code is touched.
"""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from elftools.dwarf.enums import ENUM_DW_AT, ENUM_DW_FORM, ENUM_DW_TAG

from adsil.backend.dwarf.elf import ObjectFile, Relocation, Section
from adsil.backend.dwarf.encoding import leb128
from adsil.backend.dwarf.ranges import Ranges
from adsil.backend.dwarf.trackers import Ledger

_ABBREVIATIONS_AT = 6  # in the unit's header


class _Attribute(NamedTuple):
    name: str
    form: str
    data: bytes
    relocation: Relocation | None = None


def locate_variables(object_code: bytes, ledger: Ledger, llvm_text: str) -> bytes:
    file = ObjectFile(object_code)
    return file.with_sections(_Rewriter(file, ledger, llvm_text).sections())


def _identity(die: Any) -> int | None:
    """The number that a variable or a tracker was annotated with."""
    if die.tag != "DW_TAG_variable" or not die.has_children:
        return None
    return int(next(die.iter_children()).attributes["DW_AT_const_value"].value)


class _Rewriter:
    def __init__(self, file: ObjectFile, ledger: Ledger, llvm_text: str) -> None:
        self._unit = file.compile_unit()
        self._old = file.section(".debug_info")
        self._trackers = {
            identity: die
            for die in self._unit.iter_DIEs()
            if (identity := _identity(die)) and identity not in ledger.histories
        }
        self._ranges = Ranges(self._unit, ledger, self._trackers, llvm_text)
        start = self._unit.get_top_DIE().attributes["DW_AT_low_pc"]
        self._code = self._old.relocations[start.offset]._replace(addend=0)
        self._list_start = file.section(".debug_loc").relocations[0]  # see `Ledger.module_text`
        self._info = Section(bytes(self._old.data[: self._unit.cu_die_offset]))
        self._info.relocations[_ABBREVIATIONS_AT] = self._old.relocations[_ABBREVIATIONS_AT]
        self._lists = Section()
        self._abbreviations: dict[bytes, int] = {}
        self._moved: dict[int, int] = {}
        self._references: list[int] = []

    def sections(self) -> dict[str, Section]:
        self._copy(self._unit.get_top_DIE())
        data = self._info.data
        for place in self._references:
            (old,) = struct.unpack_from("<I", data, place)
            struct.pack_into("<I", data, place, self._moved[old])
        struct.pack_into("<I", data, 0, len(data) - 4)
        table = b"".join(leb128(code) + shape for shape, code in self._abbreviations.items())
        return {
            ".debug_info": self._info,
            ".debug_abbrev": Section(table + b"\0"),
            ".debug_loc": self._lists,
        }

    def _copy(self, die: Any, abstract: bool = False) -> None:
        """This recurses, but only as deep as calls are inlined."""
        abstract = abstract or "DW_AT_inline" in die.attributes
        self._moved[die.offset] = len(self._info.data)
        _, *ends = *(a.offset for a in die.attributes.values()), die.offset + die.size
        attributes = [
            _Attribute(a.name, a.form, bytes(self._old.data[a.offset : end]), self._relocation(a))
            for a, end in zip(die.attributes.values(), ends, strict=True)
        ]
        if identity := _identity(die):
            self._write(die.tag, attributes + ([] if abstract else self._location(identity)))
            return
        children = [c for c in die.iter_children() if _identity(c) not in self._trackers]
        inherited = []
        if "DW_AT_abstract_origin" in die.attributes:  # LLVM lists no variable that it never saw
            origin = die.get_DIE_from_attribute("DW_AT_abstract_origin")
            inherited = [(c, k) for c in origin.iter_children() if (k := _identity(c))]
        self._write(die.tag, attributes, bool(children or inherited))
        for variable, identity in inherited:
            link = _Attribute(
                "DW_AT_abstract_origin", "DW_FORM_ref4", struct.pack("<I", variable.offset)
            )
            self._write(variable.tag, [link, *self._location(identity)])
        for child in children:
            self._copy(child, abstract)
        self._info.append(b"\0" * bool(children or inherited))

    def _relocation(self, attribute: Any) -> Relocation | None:
        is_empty = attribute.form == "DW_FORM_flag_present"  # and so lies where the next one does
        return None if is_empty else self._old.relocations.get(attribute.offset)

    def _write(self, tag: str, attributes: list[_Attribute], has_children: bool = False) -> None:
        numbers = [ENUM_DW_TAG[tag], has_children]
        for name, form, _, _ in attributes:
            numbers += [ENUM_DW_AT[name], ENUM_DW_FORM[form]]
        shape = b"".join(map(leb128, [*numbers, 0, 0]))
        self._info.append(
            leb128(self._abbreviations.setdefault(shape, len(self._abbreviations) + 1))
        )
        for _, form, data, relocation in attributes:
            if form == "DW_FORM_ref4":
                self._references.append(len(self._info.data))
            self._info.append(data, relocation)

    def _location(self, identity: int) -> list[_Attribute]:
        ranges = self._ranges.of_variable(identity)
        if not ranges:
            return []
        start = self._list_start._replace(addend=len(self._lists.data))
        self._lists.append(b"\xff" * 8)  # the addresses that follow count from the code's start
        self._lists.append(bytes(8), self._code)
        for low, high, expression in ranges:
            self._lists.append(struct.pack("<QQH", low, high, len(expression)) + expression)
        self._lists.append(bytes(16))
        return [_Attribute("DW_AT_location", "DW_FORM_sec_offset", bytes(4), start)]
