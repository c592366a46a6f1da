"""`derivative`, `break-pullback` and the printing of arrays, for gdb 13 or later."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import gdb

if TYPE_CHECKING:
    from adsil.debug.scripts import adsil_view as view
else:
    sys.path.append(os.path.dirname(os.path.abspath(__file__)))
    import adsil_view as view

# Where the C library has debug information, `step` would otherwise end up inside `sin`.
_C_LIBRARY_SOURCES = (
    *("sysdeps" + "/*" * depth for depth in range(2, 6)),
    *("[sw]_*_template.c", "w_*_compat.c"),
)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (view.CommandError, gdb.error) as error:
        raise gdb.GdbError(str(error)) from None


def _compiled_frame() -> Any:
    """The selected frame, if there is one and adsil compiled it."""
    frame = gdb.selected_frame() if gdb.selected_thread() else None
    source = frame and frame.find_sal().symtab
    return frame if source and source.producer == view.PRODUCER else None


def _function_block(block: Any) -> Any:
    while block and not block.function:
        block = block.superblock
    return block


def is_listed(symbol: Any) -> bool:
    """An array's size and an object only repeat what other variables hold."""
    is_plain = symbol.is_variable and symbol.type.code != gdb.TYPE_CODE_STRUCT
    return bool(is_plain) and not symbol.name.startswith(view.SIZE_PREFIX)


def spell(value: Any, frame: Any) -> str:
    if value.is_optimized_out:
        return view.UNAVAILABLE
    if re.match(view.ARRAY_TYPE, value.type.name or ""):
        return view.read_array(
            value.type.name,
            lambda name: int(frame.read_var(name).address),
            lambda address, size: bytes(gdb.selected_inferior().read_memory(address, size)),
        )
    kind = {gdb.TYPE_CODE_FLT: float, gdb.TYPE_CODE_BOOL: bool}.get(value.type.code, int)
    return view.spell_number(kind(value))


class Derivative(gdb.Command):  # type: ignore[misc]
    """Show variables, each beside its derivative.
    Usage: derivative [VARIABLE]"""

    def invoke(self, argument: str, from_tty: bool) -> None:
        with _plain_errors():
            frame = _compiled_frame()
            if not frame:
                raise view.CommandError("not stopped in compiled code; use break-pullback LINE")

            def read(symbol: Any) -> str:
                return spell(symbol.value(frame), frame)

            locals_ = [
                view.Local(symbol.name, not symbol.line, partial(read, symbol))
                for symbol in _function_block(frame.block())
                if is_listed(symbol)
            ]
            gdb.write(view.list_derivatives(frame.name(), locals_, argument) + "\n")


class BreakPullback(gdb.Command):  # type: ignore[misc]
    """Stop at a line, in pullbacks only.
    Usage: break-pullback [FILE:]LINE [if CONDITION]"""

    def __init__(self) -> None:
        super().__init__("break-pullback", gdb.COMMAND_BREAKPOINTS, gdb.COMPLETE_LOCATION)
        self._requests: dict[int, view.Request] = {}
        self._warned: set[int] = set()
        # Locations come and go with compiled code. Disabling them leaves the condition to the user.
        gdb.events.breakpoint_modified.connect(self._narrow)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        with _plain_errors():
            frame = _compiled_frame()
            request = view.parse_request(argument, frame and frame.find_sal().symtab.filename)
            command = f"break -source {_quoted(request.file)} -line {request.line}"
            if request.condition:
                command += f" -force-condition if {request.condition}"
            gdb.execute(command, to_string=True)  # it complains of code that is not yet compiled
            point = max(gdb.breakpoints(), key=lambda point: point.number)
            gdb.write(f"Breakpoint {point.number}: pullback of {request.file}:{request.line}\n")
            self._requests[point.number] = request
            self._narrow(point)

    def _narrow(self, point: Any) -> None:
        request = self._requests.pop(point.number, None)  # as each change calls this again
        if request is None:
            return
        lines: set[int] = set()
        for location in point.locations:
            if location.source[1] != request.line or not _in_pullback(location.address):
                location.enabled = False
                lines.update(_pullback_lines(gdb.find_pc_line(location.address).symtab))
        if lines and request.line not in lines and point.number not in self._warned:
            self._warned.add(point.number)
            gdb.write(f"warning: {view.no_code_message(request.file, request.line, lines)}\n")
        self._requests[point.number] = request


def _quoted(file: str) -> str:
    """A file's name as gdb reads locations, which has no escapes."""
    mark = "'" if '"' in file else '"'
    if mark in file:
        raise view.CommandError("gdb cannot name a file that has both kinds of quotation mark")
    return mark + file + mark


def _in_pullback(address: int) -> bool:
    block = _function_block(gdb.block_for_pc(address))
    return bool(block) and view.is_pullback(block.function.name)


def _pullback_lines(source: Any) -> list[int]:
    return [row.line for row in source.linetable() if row.line and _in_pullback(row.pc)]


class _ArrayPrinter:
    def __init__(self, value: Any) -> None:
        self._value = value

    def to_string(self) -> str:
        return spell(self._value, gdb.selected_frame()).replace("[", "{").replace("]", "}")


def _array_printer(value: Any) -> _ArrayPrinter | None:
    """gdb prints a dense array by itself. Any other claims to be empty, and is ours to print."""
    is_array = re.match(view.ARRAY_TYPE, value.type.name or "")
    return _ArrayPrinter(value) if is_array and not value.type.sizeof else None


gdb.execute("set breakpoint pending on")
# gdb steps over a breakpoint by running a copy of the instruction, and miscopies AVX-512's.
gdb.execute("set displaced-stepping off")
for sources in _C_LIBRARY_SOURCES:
    gdb.execute(f"skip -gfile {sources}", to_string=True)
gdb.pretty_printers.append(_array_printer)
Derivative("derivative", gdb.COMMAND_DATA, gdb.COMPLETE_SYMBOL)
BreakPullback()
