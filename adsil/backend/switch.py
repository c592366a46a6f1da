"""The switch at a call, between optimised code and its -Og twin, as LLVM text."""

from __future__ import annotations

import platform

from adsil.backend.dwarf.scopes import UNIT_NAME, CompileUnit, Scopes
from adsil.backend.dwarf.sentinel import ROW_BYTES, SENTINEL
from adsil.backend.lowering.unit import Output, symbol_of
from adsil.backend.support.language import OFFSETS
from adsil.backend.support.records import AT_BREAKPOINT
from adsil.backend.text import quote
from adsil.ir.source import Frame, Location, Scope

TWIN_SUFFIX = ".twin"  # of a twin's symbols, where one object has both bodies

_PARAMETERS = "ptr %ctx, ptr %in, ptr %out"
_RETURN_SLOT = "@llvm.addressofreturnaddress.p0"
_RETURN_ADDRESS = {"x86_64": 16, "aarch64": 30}  # DWARF's number for it


def read_sentinel(output: Output, rows: int) -> list[str]:
    """Instructions that set `%at_breakpoint`. No breakpoint is ever in the first row."""
    output.globals["@memcmp"] = "declare i32 @memcmp(ptr, ptr, i64)"
    second = f"getelementptr (i8, ptr @{SENTINEL}, i64 {ROW_BYTES})"
    return [
        f"%order = call i32 @memcmp(ptr @{SENTINEL}, ptr {second}, i64 {(rows - 1) * ROW_BYTES})",
        "%at_breakpoint = icmp ne i32 %order, 0",
    ]


def switch_symbol(name: str) -> str:
    return f"adsil.switch.{name}"


def define_switch(output: Output, name: str, rows: int) -> str:
    """An entry that runs the function, or fails at once with `AT_BREAKPOINT`."""
    callee = quote(symbol_of(name))
    if name not in output.functions:
        output.globals[callee] = f"declare i1 @{callee}(ptr, ptr, ptr) nounwind"
    lines = [
        f"define i1 @{quote(switch_symbol(name))}({_PARAMETERS}) nounwind uwtable {{",
        *read_sentinel(output, rows),
        "br i1 %at_breakpoint, label %decline, label %run",
        "run:",
        f"%failed = tail call i1 @{callee}({_PARAMETERS})",
        "ret i1 %failed",
        "decline:",
        f"%site = getelementptr i8, ptr %ctx, i64 {OFFSETS['site']}",
        f"store i64 {AT_BREAKPOINT}, ptr %site",
        "ret i1 true",
    ]
    return "\n".join([*lines, "}"])


def outermost_symbol(name: str) -> str:
    return f"adsil.start.{name}"


def define_outermost(output: Output, unit: CompileUnit, name: str) -> str:
    """An entry that runs the function, and ends a backtrace before CPython's frames.

    gdb believes the unwinding table. lldb looks for itself, so the return address is hidden too.
    It has a line, since lldb's steps go on until they find one.
    """
    output.globals[_RETURN_SLOT] = f"declare ptr {_RETURN_SLOT}()"
    register = _RETURN_ADDRESS.get(platform.machine())
    frame = Frame(symbol := outermost_symbol(name), UNIT_NAME, 1, 1)
    scopes = Scopes(unit, frame)
    line = scopes.location(Location(UNIT_NAME, 1, 1, Scope(frame, 1, 1)), scopes.root)
    scopes.close()
    body = [
        f'call void asm sideeffect ".cfi_undefined {register}", ""()' if register else "",
        f"%slot = call ptr {_RETURN_SLOT}()",
        "%caller = load volatile ptr, ptr %slot",
        "store volatile ptr null, ptr %slot",
        f"%failed = notail call i1 @{quote(symbol_of(name))}({_PARAMETERS})",
        "store volatile ptr %caller, ptr %slot",
        "ret i1 %failed",
    ]
    heading = f"define i1 @{quote(symbol)}({_PARAMETERS}) nounwind uwtable !dbg {scopes.root} {{"
    return "\n".join([heading, *(f"{text}, !dbg {line}" for text in body if text), "}"])
