"""`derivative`, `break-pullback` and the printing of arrays, for lldb."""

from __future__ import annotations

import json
import re
from functools import partial
from typing import TYPE_CHECKING, Any

import lldb

if TYPE_CHECKING:
    from adsil.debug.scripts import adsil_view as view
else:
    import adsil_view as view


def _is_compiled(frame: Any) -> bool:
    """Whether the frame's code was made in memory, as adsil's is."""
    return bool(frame.IsValid() and str(frame.GetModule().GetFileSpec()).startswith("JIT("))


def _function_name(address: Any) -> str | None:
    inlined = address.GetBlock().GetContainingInlinedBlock()
    name: str | None = inlined.GetInlinedName() if inlined else address.GetFunction().GetName()
    return name


def _path(entry: Any) -> str:
    return str(entry.GetFileSpec().fullpath)


def is_listed(value: Any) -> bool:
    """An array's size and an object only repeat what other variables hold."""
    is_object = value.GetType().GetTypeClass() == lldb.eTypeClassStruct
    return not is_object and not value.GetName().startswith(view.SIZE_PREFIX)


def spell(value: Any) -> str:
    if value.GetError().Fail():
        return view.UNAVAILABLE
    type_name, error = value.GetTypeName(), lldb.SBError()
    if re.match(view.ARRAY_TYPE, type_name):
        frame = value.GetFrame()
        return view.read_array(
            type_name,
            lambda name: frame.FindVariable(name).GetLoadAddress(),
            lambda address, size: value.GetProcess().ReadMemory(address, size, error),
        )
    if type_name == "double":
        return view.spell_number(value.GetData().GetDouble(error, 0))
    number = value.GetValueAsSigned()
    return view.spell_number(bool(number) if type_name in ("bool", "_Bool") else number)


def summarise_array(value: Any, _: object) -> str:
    """lldb lists a dense vector by itself. Any other array claims to be empty."""
    return "" if value.GetNumChildren() else spell(value)


def derivative(debugger: Any, argument: str, context: Any, result: Any, _: object) -> None:
    """Show variables, each beside its derivative.

    Usage: derivative [VARIABLE]
    """
    frame = context.GetFrame()
    if not _is_compiled(frame):
        result.SetError("not stopped in compiled code; use break-pullback LINE")
        return
    locals_ = [
        view.Local(value.GetName(), not value.GetDeclaration().GetLine(), partial(spell, value))
        for value in frame.GetFrameBlock().GetVariables(frame, False, True, False, 0)
        if is_listed(value)
    ]
    try:
        result.AppendMessage(view.list_derivatives(frame.GetFunctionName(), locals_, argument))
    except view.CommandError as error:
        result.SetError(str(error))


class PullbackLine:
    """Finds a line's stops in each piece of compiled code, as it is loaded."""

    def __init__(self, point: Any, settings: Any, _: object) -> None:
        self._point = point
        stream = lldb.SBStream()
        settings.GetAsJSON(stream)
        self._request = view.Request(**json.loads(stream.GetData()))

    def __get_depth__(self) -> Any:
        return lldb.eSearchDepthModule

    def get_short_help(self) -> str:
        return f"pullback of {self._request.file}:{self._request.line}"

    def __callback__(self, context: Any) -> None:
        file, line, _ = self._request
        if not str(context.module.GetFileSpec()).startswith("JIT("):
            return
        entries = [
            entry
            for unit in context.module.compile_units
            for entry in unit
            if entry.GetLine() and view.names_file(file, _path(entry))
            if view.is_pullback(_function_name(entry.GetStartAddress()))
        ]
        first_in_block: dict[str, Any] = {}
        for address in (entry.GetStartAddress() for entry in entries if entry.GetLine() == line):
            first_in_block.setdefault(str(address.GetBlock()), address)
        for address in first_in_block.values():
            self._point.AddLocation(address)
        if entries and not self._point.GetNumLocations():
            print(f"warning: {view.no_code_message(file, line, (e.GetLine() for e in entries))}")


def break_pullback(debugger: Any, argument: str, context: Any, result: Any, _: object) -> None:
    """Stop at a line, in pullbacks only.

    Usage: break-pullback [FILE:]LINE [if CONDITION]
    """
    frame = context.GetFrame()
    try:
        current = _path(frame.GetLineEntry()) if _is_compiled(frame) else None
        request = view.parse_request(argument, current)
    except view.CommandError as error:
        result.SetError(str(error))
        return
    settings, anywhere = lldb.SBStructuredData(), lldb.SBFileSpecList()
    settings.SetFromJSON(json.dumps(request._asdict()))
    target = debugger.GetSelectedTarget() or debugger.GetDummyTarget()
    resolver = f"{__name__}.{PullbackLine.__name__}"
    point = target.BreakpointCreateFromScript(resolver, settings, anywhere, anywhere)
    if request.condition:
        point.SetCondition(request.condition)
    result.AppendMessage(f"Breakpoint {point.GetID()}: pullback of {request.file}:{request.line}")


def __lldb_init_module(debugger: Any, _: object) -> None:
    for command in (
        f"command script add -o -f {__name__}.derivative derivative",
        f"command script add -o -f {__name__}.break_pullback break-pullback",
        f"type summary add -e -h -F {__name__}.summarise_array -x '{view.ARRAY_TYPE}'",
        # Where the C library has debug information, `step` would otherwise end up inside `sin`.
        "settings append target.process.thread.step-avoid-libraries"
        " libm.so.6 libmvec.so.1 libc.so.6",
    ):
        debugger.HandleCommand(command)
