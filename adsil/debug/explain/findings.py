"""A remark on a gradient that is finite, but may surprise."""

from __future__ import annotations

import linecache
from typing import NamedTuple


class Finding(NamedTuple):
    message: str
    file: str
    line: int
    column: int
    help: str = ""

    def __str__(self) -> str:
        lines = [f"{self.file}:{self.line}:{self.column}: note: {self.message}"]
        if source := linecache.getline(self.file, self.line).strip():
            lines.append(f"    {source}")
        return "\n".join([*lines, f"help: {self.help}"] if self.help else lines)
