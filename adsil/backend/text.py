"""Spelling for LLVM's assembly language: strings, floats and numbered metadata."""

from __future__ import annotations

import struct

_ESCAPES = [chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in range(256)]


def quote(text: str) -> str:
    """Any text as a string or a name, with its quotation marks."""
    return '"' + "".join([_ESCAPES[b] for b in text.encode(errors="backslashreplace")]) + '"'


def double(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex()


class Metadata:
    """The numbered nodes of one LLVM module."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._names: dict[str, str] = {}
        self._count = 0

    def reserve(self) -> str:
        """The name of a node that `define` fills in later."""
        self._count += 1
        return f"!{self._count - 1}"

    def define(self, name: str, text: str) -> None:
        self._lines.append(f"{name} = {text}")

    def add(self, text: str) -> str:
        """The name of a node with this text. Only `distinct` nodes are made twice."""
        name = self._names.get(text)
        if name is None:
            name = self.reserve()
            self.define(name, text)
            if not text.startswith("distinct"):
                self._names[text] = name
        return name

    def text(self) -> str:
        return "\n".join(self._lines)
