"""`derivative`, `break-pullback` and the printing of arrays, for gdb 13 or later."""

from __future__ import annotations

import itertools
import math
import operator
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import gdb

if TYPE_CHECKING:
    from adsil.debug.scripts import adsil_subscripts as subscripts
    from adsil.debug.scripts import adsil_values as values
    from adsil.debug.scripts import adsil_view as view
else:
    sys.path.append(os.path.dirname(os.path.abspath(__file__)))
    import adsil_subscripts as subscripts
    import adsil_values as values
    import adsil_view as view

# Where the C library has debug information, `step` would otherwise end up inside `sin`.
_C_LIBRARY_SOURCES = (
    *("sysdeps" + "/*" * depth for depth in range(2, 6)),
    *("[sw]_*_template.c", "w_*_compat.c"),
)
_SETTINGS = (
    "set breakpoint pending on",
    # gdb steps over a breakpoint by running a copy of the instruction, and miscopies AVX-512's.
    "set displaced-stepping off",
    f"set max-value-size {1 << 28}",
    "macro define abs(x) ((x) < 0.0 ? -(x) : (x))",  # C's own would take an int
    *(f"macro define {macro}" for macro in ("fabs(x) abs(x)", "not !", "and &&", "or ||")),
    f"skip -rfunction ^{view.LIBRARY}",
    *(f"skip -gfile {sources}" for sources in _C_LIBRARY_SOURCES),
)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (values.CommandError, gdb.error) as error:
        raise gdb.GdbError(str(error)) from None


def _is_ours(source: Any) -> bool:
    return bool(source) and source.producer == "adsil"


def _compiled_frame() -> Any:
    """The selected frame, if there is one and adsil compiled it."""
    frame = gdb.selected_frame() if gdb.selected_thread() else None
    return frame if frame and _is_ours(frame.find_sal().symtab) else None


def _function_block(block: Any) -> Any:
    while block and not block.function:
        block = block.superblock
    return block


def _referent(value: Any) -> Any:
    is_reference = value.type.code == gdb.TYPE_CODE_REF and not value.is_optimized_out
    return value.referenced_value() if is_reference else value


def _is_array(value: Any) -> bool:
    return bool(re.match(values.ARRAY_TYPE, value.type.name or ""))


def _array(value: Any) -> values.Array | None:
    """A variable's elements, or None if it has no value."""
    value = _referent(value)
    if value.address is None or value.type.code == gdb.TYPE_CODE_REF:
        return None

    def read(address: int, size: int) -> bytes:
        return bytes(gdb.selected_inferior().read_memory(address, size))

    type, shape, address = value.type.strip_typedefs(), [], int(value.address)
    while type.code == gdb.TYPE_CODE_ARRAY:
        shape.append(type.range()[1] + 1)
        type = type.target().strip_typedefs()
    kinds = {gdb.TYPE_CODE_FLT: "f", gdb.TYPE_CODE_BOOL: "b"}
    format = values.scalar_format(kinds.get(type.code) or "ui"[type.is_signed], type.sizeof)
    if address & values.UNREADABLE:
        return values.Array.described_at(read, format, address - values.UNREADABLE, len(shape))
    strides = [*itertools.accumulate(shape[::-1], operator.mul, initial=1)][-2::-1]
    return values.Array(values.by_pages(read), format, address, tuple(shape), tuple(strides))


def _locals(frame: Any) -> list[view.Local]:
    """An object only repeats what its fields' variables hold."""

    def read(symbol: Any) -> values.Array | None:
        return _array(symbol.value(frame))

    return [
        view.Local(symbol.name, not symbol.line, partial(read, symbol))
        for symbol in _function_block(frame.block())
        if symbol.is_variable and symbol.type.code != gdb.TYPE_CODE_STRUCT
    ]


class Derivative(gdb.Command):  # type: ignore[misc]
    """Show variables, each beside its derivative.
    Usage: derivative [VARIABLE[INDEX, ...]]"""

    def invoke(self, argument: str, from_tty: bool) -> None:
        with _plain_errors():
            frame = _compiled_frame()
            if not frame:
                raise values.CommandError(view.NOT_STOPPED)
            gdb.write(view.list_derivatives(frame.name(), _locals(frame), argument) + "\n")


class Print(gdb.Command):  # type: ignore[misc]
    """Print the value of an expression. See `help call` for the options and formats.
    In code that adsil compiled, arrays are indexed as in NumPy: m[i, -1], v[2:5]."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        with _plain_errors():
            if "[" in argument and (frame := _compiled_frame()):
                indexer = subscripts.Subscripts(_locals(frame), _integer)
                argument = indexer.rewrite(argument)
            gdb.execute(f"call {argument}", from_tty)  # gdb's own `print`, but for void


def _integer(expression: str) -> int:
    value = gdb.parse_and_eval(expression)
    if value.type.strip_typedefs().code != gdb.TYPE_CODE_INT:
        raise values.CommandError(f"the index '{expression}' is not an integer")
    return int(value)


class Test(gdb.Function):  # type: ignore[misc]
    """A test of a number, or of the elements of an array, for conditions."""

    def __init__(self, name: str, test: Callable[[float], bool], of: Callable[..., bool]) -> None:
        super().__init__(f"_adsil_{name}")
        gdb.execute(f"macro define {name}(x) $_adsil_{name}((0, x))")  # or an array decays
        self._test, self._of = test, of

    def invoke(self, value: Any) -> bool:
        """A variable with no value has no elements."""
        value = _referent(value)
        with _plain_errors():
            if _is_array(value):
                array = _array(value)
                return self._of(map(self._test, array.elements() if array else ()))
            if (type := value.type.strip_typedefs()).code == gdb.TYPE_CODE_ARRAY:
                return self._of(self.invoke(value[n]) for n in range(type.range()[1] + 1))
            return self._of([] if value.is_optimized_out else [self._test(float(value))])


class Breakpoints:
    """Keeps breakpoints as they were asked for, while locations come and go with compiled code."""

    def __init__(self) -> None:
        self._requests: dict[int, view.Request] = {}  # of `break-pullback`
        self._warned: set[int] = set()
        self._seen: dict[int, set[object]] = {}  # the locations of each
        self._stand_ins: dict[int, dict[int, Any]] = {}
        self._is_busy = False
        gdb.events.breakpoint_created.connect(self.update)
        gdb.events.breakpoint_modified.connect(self.update)
        gdb.events.breakpoint_deleted.connect(lambda point: self._stand_in(point.number, set()))

    def add_request(self, point: Any, request: view.Request) -> None:
        self._requests[point.number] = request
        self._seen.pop(point.number, None)
        self.update(point)

    def update(self, point: Any) -> None:
        if self._is_busy or point.number < 0:  # each change calls this again
            return
        self._is_busy = True
        try:
            if point.number in self._requests:
                self._narrow(point, self._requests[point.number])
            elif place := re.search(r"(?::|-line )(\d+)$", point.location or ""):
                self._choose(point, partial(_is_within, int(place[1])))
            locations = point.locations if point.enabled and point.condition else ()
            addresses = {location.address for location in locations if location.enabled}
            self._stand_in(point.number, set(filter(_in_sentinel, addresses)))
        finally:
            self._is_busy = False

    def _choose(self, point: Any, is_wanted: Callable[[Any], bool]) -> list[int]:
        """Enable or disable each new location of ours, and give the addresses of the latter.

        gdb disables a new one by itself, if it has the name of one that was disabled.
        """
        ours = (each for each in point.locations if _is_ours(gdb.find_pc_line(each.address).symtab))
        found = {(location.address, location.source): location for location in ours}
        fresh = [found[key] for key in found.keys() - self._seen.get(point.number, ())]
        self._seen[point.number] = set(found)
        for location in fresh:
            if location.enabled != is_wanted(location):
                location.enabled = not location.enabled
        return [location.address for location in fresh if not location.enabled]

    def _narrow(self, point: Any, request: view.Request) -> None:
        """Disabling the other locations leaves the condition to the user."""

        def is_wanted(location: Any) -> bool:
            return location.source[1] == request.line and _in_pullback(location.address)

        near = {each.address for each in point.locations if _is_within(request.line, each)}
        lines: set[int] = set()
        for address in near.intersection(self._choose(point, is_wanted)):
            lines.update(_pullback_lines(gdb.find_pc_line(address).symtab))
        if lines and request.line not in lines and point.number not in self._warned:
            self._warned.add(point.number)
            gdb.write(f"warning: {view.no_code_message(request.file, request.line, lines)}\n")

    def _stand_in(self, number: int, addresses: set[int]) -> None:
        """gdb leaves out a location that lacks a name in the condition, as a sentinel may."""
        known = self._stand_ins.setdefault(number, {})
        for address in known.keys() - addresses:
            with suppress(RuntimeError):  # it has gone with its code
                known.pop(address).delete()
        for address in addresses - known.keys():
            known[address] = gdb.Breakpoint(f"*{address:#x}", internal=True)


class BreakPullback(gdb.Command):  # type: ignore[misc]
    """Stop at a line, in pullbacks only.
    Usage: break-pullback [FILE:]LINE [if CONDITION]"""

    def __init__(self) -> None:
        super().__init__("break-pullback", gdb.COMMAND_BREAKPOINTS, gdb.COMPLETE_LOCATION)
        self._breakpoints = Breakpoints()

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
            self._breakpoints.add_request(point, request)
            if _is_in_optimised_call():
                gdb.write(view.CALL_UNDER_WAY + "\n")


def _is_within(line: int, location: Any) -> bool:
    """gdb moves a breakpoint to the next code, even that of another function, compiled sooner."""
    block = _function_block(gdb.block_for_pc(location.address))
    return not (block and location.source[1] >= block.function.line > line)


def _quoted(file: str) -> str:
    """A file's name as gdb reads locations, which has no escapes."""
    mark = "'" if '"' in file else '"'
    if mark in file:
        raise values.CommandError("gdb cannot name a file that has both kinds of quotation mark")
    return mark + file + mark


def _in_pullback(address: int) -> bool:
    block = _function_block(gdb.block_for_pc(address))
    return bool(block) and view.is_pullback(block.function.name)


def _in_sentinel(address: int) -> bool:
    block = gdb.block_for_pc(address)
    while block and not (block.function and block.function.name == view.SENTINEL):
        block = block.superblock
    return bool(block)


def _pullback_lines(source: Any) -> list[int]:
    return [row.line for row in source.linetable() if row.line and _in_pullback(row.pc)]


def _is_in_optimised_call() -> bool:
    """A twin's backtrace ends before the bridge."""
    frame = gdb.newest_frame() if gdb.selected_thread() else None
    while frame and frame.name() != view.BRIDGE:
        frame = frame.older()
    return bool(frame)


class _Printer:
    def __init__(self, text: str) -> None:
        self.to_string = lambda: text


def _printer(value: Any) -> _Printer | None:
    """gdb prints a dense array by itself, but for its -0s and bytes. Any other is ours to print."""
    if (value.type.name or "").startswith("derivative_") and value == 0:
        return _Printer("0")
    if value.type.code == gdb.TYPE_CODE_FLT and "bad)" in value.format_string(raw=True):
        return _Printer(values.UNAVAILABLE)  # the marked NaN of a field with no value
    is_field = value.type.code == gdb.TYPE_CODE_REF  # or a matrix
    value = _referent(value)
    is_text = "int8" in (name := value.type.name or "") or "char" in name
    if not _is_array(value) or (value.type.sizeof and not (is_field or is_text)):
        return None
    array = _array(value)
    text = array.spell() if array else values.UNAVAILABLE
    return _Printer(text.replace("[", "{").replace("]", "}"))


for setting in _SETTINGS:
    gdb.execute(setting, to_string=True)
gdb.pretty_printers.append(_printer)
Derivative("derivative", gdb.COMMAND_DATA, gdb.COMPLETE_SYMBOL)
BreakPullback()
Print("print", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)
Test("isfinite", math.isfinite, all)
Test("isnan", math.isnan, any)
Test("isinf", math.isinf, any)
