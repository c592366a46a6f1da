"""The texts that a function may have been typed in, where no file or `linecache` has its source.

These are only candidates: `sources` takes one if it compiles to the function's code.
"""

from __future__ import annotations

import ast
import linecache
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

_MAGIC = re.compile(r"\s*%%.*\n|(?:.*=)?\s*%\w+ ")  # what comes before the code that a magic runs


def typed_texts(code: CodeType) -> Iterator[str]:
    """The latest first."""
    if lines_of := getattr(linecache, "_getlines_from_code", None):  # Python's own prompt
        yield "".join(lines_of(code))
    if code.co_filename == "<string>":
        yield from (word.removeprefix("-c") for word in sys.orig_argv[1:])
    if code.co_filename == "<stdin>":
        with suppress(OSError, UnicodeError):  # a file that was redirected can be read again
            yield os.pread(0, os.fstat(0).st_size, 0).decode()
    yield from _magic_cells()
    yield from _statements(_history())


def _magic_cells() -> Iterator[str]:
    """What IPython has run under a magic such as `%%time`."""
    shell: Any = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    for cell in reversed(shell.history_manager.input_hist_raw) if shell else ():
        if magic := _MAGIC.match(cell):
            yield shell.transform_cell(cell[magic.end() :])
        for line in cell.splitlines():
            if magic := _MAGIC.match(line):
                yield shell.transform_cell(line[magic.end() :])


def _history() -> list[str]:
    readline = sys.modules.get("readline")
    if readline is None:
        return []
    count = readline.get_current_history_length()
    return [readline.get_history_item(number) or "" for number in range(1, count + 1)]


def _statements(lines: list[str]) -> Iterator[str]:
    """A plain prompt compiles each statement by itself, and remembers only lines."""
    starts = [n for n, line in enumerate(lines) if line[:1].strip()] + [len(lines)]
    for position in reversed(range(len(starts) - 1)):
        for end in starts[position + 1 : position + 9]:  # past decorators and closing brackets
            text = "\n".join(lines[starts[position] : end]) + "\n"
            if _parses(text):
                yield text
                break


def _parses(text: str) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True
