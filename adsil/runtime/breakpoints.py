"""The breakpoints in loaded code, read from its sentinel, and warnings of those that cannot work.

`adsil.backend.dwarf.sentinel` says how a breakpoint gets there.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

_given: set[str] = set()  # the warnings, which several variants of one function would repeat


class Breakpoints:
    """Each warning goes once to standard error, where no filter can make it an exception."""

    def __init__(self, addresses: Mapping[str, int], description: Mapping[str, Any]) -> None:
        self._address, self._width = addresses[description["symbol"]], description["row_bytes"]
        self._files: list[str] = description["files"]
        self._rows: list[tuple[int, int]] = description["rows"]  # a file's number, and a line
        self._versions = {file: _version(file) for file in self._files}

    def places(self) -> list[tuple[str, int]]:
        """The file and line of each breakpoint. Line 0 stands for one on a function's name."""
        width = self._width
        code = ctypes.string_at(self._address, width * len(self._rows))
        rows = enumerate(self._rows) if code.strip(b"\0") else ()
        return [(self._files[f], line) for n, (f, line) in rows if any(code[n * width :][:width])]

    def warn(self, message: str) -> None:
        for file, line in self.places()[:1]:
            self._warn_at(file, line, message)

    def warn_of_edits(self) -> None:
        for file, line in self.places():
            if _version(file) != self._versions[file]:
                message = "this file has changed since it was compiled, and lines count as they did"
                self._warn_at(file, line, message)

    def warn_of_idle_lines(self, stops: Mapping[str, Sequence[int]]) -> None:
        """`stops` has the lines of each file that have code in the twin.

        A function that has none but its first line is not run, as when only its sizes are wanted.
        """
        wanted = self.places()
        for number, rows in groupby(self._rows, key=itemgetter(0)):  # those of one function
            file, own = self._files[number], {line for _, line in rows if line}
            lines = own.intersection(stops.get(file, ()))
            for line in sorted(own - lines) if len(lines) > 1 else ():
                if (file, line) in wanted:
                    nearest = min(lines, key=lambda other: (abs(other - line), -other))
                    hint = f"the nearest line that has is {nearest}"
                    self._warn_at(file, line, f"this line has no code to stop at; {hint}")

    def _warn_at(self, file: str, line: int, message: str) -> None:
        text = f"{file}{f':{line}' if line else ''}: warning: {message}"
        if text not in _given:
            _given.add(text)
            print(text, file=sys.stderr, flush=True)


def _version(file: str) -> int | None:
    with suppress(OSError):
        return os.stat(file).st_mtime_ns
    return None
