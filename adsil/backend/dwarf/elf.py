"""Reads and replaces sections of a relocatable, little-endian, 64-bit ELF object."""

from __future__ import annotations

import io
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

_RELOCATION = struct.Struct("<QQq")
_PLACE_IN_HEADER = 24  # of a section's offset, which its size follows


class Relocation(NamedTuple):
    target: int  # the symbol and the kind, packed as ELF has them
    addend: int


class Section:
    """Bytes, and the relocations at offsets among them."""

    def __init__(self, data: bytes = b"") -> None:
        self.data = bytearray(data)
        self.relocations: dict[int, Relocation] = {}

    def append(self, data: bytes, relocation: Relocation | None = None) -> None:
        if relocation:
            self.relocations[len(self.data)] = relocation
        self.data += data


class ObjectFile:
    def __init__(self, object_code: bytes) -> None:
        self._bytes = object_code
        self.elf = ELFFile(io.BytesIO(object_code))

    def compile_unit(self) -> Any:
        """The DWARF, less the unwinding tables, whose relocations pyelftools may not know."""
        elf = ELFFile(io.BytesIO(self.with_sections({".eh_frame": Section()})))
        return next(elf.get_dwarf_info().iter_CUs())

    def section(self, name: str) -> Section:
        section = Section(self.elf.get_section_by_name(name).data())
        if table := self.elf.get_section_by_name(f".rela{name}"):
            for offset, target, addend in _RELOCATION.iter_unpack(table.data()):
                section.relocations[offset] = Relocation(target, addend)
        return section

    def with_sections(self, sections: Mapping[str, Section]) -> bytes:
        """The object with these sections' contents replaced."""
        contents = {name: bytes(section.data) for name, section in sections.items()}
        for name, section in sections.items():
            if self.elf.has_section(f".rela{name}"):
                entries = section.relocations.items()
                contents[f".rela{name}"] = b"".join(_RELOCATION.pack(k, *r) for k, r in entries)
        result = bytearray(self._bytes)
        for name, data in contents.items():
            result += bytes(-len(result) % 8)
            index = self.elf.get_section_index(name)
            header = self.elf["e_shoff"] + self.elf["e_shentsize"] * index
            struct.pack_into("<QQ", result, header + _PLACE_IN_HEADER, len(result), len(data))
            result += data
        return bytes(result)
