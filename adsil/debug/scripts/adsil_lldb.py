"""`derivative`, `break-pullback`, `pullback-only` and the printing of arrays, for lldb."""

from __future__ import annotations

import json
import re
import struct
from functools import partial
from typing import TYPE_CHECKING, Any

import lldb

if TYPE_CHECKING:
    from adsil.debug.scripts import adsil_subscripts as subscripts
    from adsil.debug.scripts import adsil_values as values
    from adsil.debug.scripts import adsil_view as view
else:
    import adsil_subscripts as subscripts
    import adsil_values as values
    import adsil_view as view

_SUMMARY_ELEMENTS = 12
_NOT_FINITE = r"(?:!|not\s)\s*isfinite\(\s*([\w.]+)\s*\)\s*"
_LEFT_TO_CALLBACK = "true // "

_known_slots: dict[tuple[int, ...], dict[int, int]] = {}  # of the last frame asked about
_pullback_only: set[int] = set()  # the debuggers in which that command was given


def _is_ours(unit: Any) -> bool:
    return bool(unit.GetFileSpec().GetFilename() == view.UNIT)


def _function_name(address: Any) -> str | None:
    inlined = address.GetBlock().GetContainingInlinedBlock()
    name: str | None = inlined.GetInlinedName() if inlined else address.GetFunction().GetName()
    return name


def _path(entry: Any) -> str:
    return str(entry.GetFileSpec().fullpath)


def _element_type(value: Any) -> Any:
    """By its name, since lldb cannot see through the layers of `double[:, :]`."""
    return value.GetFrame().GetModule().FindFirstType(value.GetTypeName().partition("[")[0])


def _array(value: Any) -> values.Array | None:
    """A variable's elements, or None if it has no value."""
    value = value.GetNonSyntheticValue()
    if value.GetError().Fail():
        return None

    def read(address: int, size: int) -> bytes:
        return bytes(value.GetProcess().ReadMemory(address, size, lldb.SBError()))

    type = value.GetType().GetDereferencedType()
    element = _element_type(value)
    flags, is_bool = element.GetTypeFlags(), element.GetBasicType() == lldb.eBasicTypeBool
    kind = "f" if flags & lldb.eTypeIsFloat else "i" if flags & lldb.eTypeIsSigned else "u"
    format = values.scalar_format("b" if is_bool else kind, element.GetByteSize())
    if not (rank := type.GetName().count(":")):
        return values.Array(read, format, value.GetLoadAddress(), (), ())
    number = int(type.GetTypedefedType().GetName().rpartition("_")[2])
    address = _slots(value.GetFrame())[number] + 8 + 8 * rank
    return values.Array.described_at(read, format, address, rank)


def _slots(frame: Any) -> dict[int, int]:
    """The addresses of the arrays' slots, by the number that ends an inner typedef's name."""
    while frame.IsInlined():
        frame = frame.get_parent_frame()
    key = frame.GetThread().GetProcess().GetStopID(), frame.GetPC(), frame.GetCFA()
    if key not in _known_slots:
        _known_slots.clear()
        found = _known_slots[key] = {}
        for slot in frame.GetFrameBlock().GetVariables(frame, False, True, False, 0):
            slot.SetPreferSyntheticValue(False)  # or an array would ask for its own slot
            if not slot.GetName():
                found[slot.GetDeclaration().GetLine()] = slot.GetLoadAddress()
    return _known_slots[key]


class ArrayChildren:
    """An array's elements or rows, for `frame variable` and for editors."""

    def __init__(self, value: Any, _: object) -> None:
        self._value = value
        # Kept here, since lldb holds no reference to what `get_value` gives it.
        self._one = _value_of(value, "", [1], "q", value.target.GetBasicType(lldb.eBasicTypeLong))
        self.update()

    def update(self) -> bool:
        self._array = _array(self._value)
        return False

    def get_value(self) -> Any:
        """Never shown. Without it lldb reads the array's C address, which may be unreadable.

        Were it 0, lldb would not unfold a reference.
        """
        return self._one

    def num_children(self) -> int:
        return self._array.shape[0] if self._array else 0

    def get_child_index(self, name: str) -> int:
        return int(name[1:-1]) if re.fullmatch(r"\[\d+]", name) else -1

    def get_child_at_index(self, position: int) -> Any:
        if not self._array or position >= self.num_children():
            return None
        row, type = self._array.select([position]), _element_type(self._value)
        for size in reversed(row.shape):
            type = type.GetArrayType(size)
        return _value_of(self._value, f"[{position}]", list(row.elements()), row.format, type)


class DerivativeElement:
    """Shows an absent derivative, which is -0, as 0."""

    def __init__(self, value: Any, _: object) -> None:
        self._value = value

    def has_children(self) -> bool:
        return False

    def get_value(self) -> Any:
        value = self._value.GetNonSyntheticValue()
        type = value.GetType().GetCanonicalType()
        self._shown = _value_of(value, "", [0], "q", type) if value.GetValue() == "-0" else None
        return self._shown


def _value_of(parent: Any, name: str, numbers: list[float], format: str, type: Any) -> Any:
    content, data = struct.pack(f"{len(numbers)}{format}", *numbers), lldb.SBData()
    data.SetDataWithOwnership(lldb.SBError(), content or b"\0", lldb.eByteOrderLittle, 8)
    return parent.CreateValueFromData(name, data, type)


def summarise_array(value: Any, _: object) -> str:
    array = _array(value)
    return array.spell(_SUMMARY_ELEMENTS) if array else values.UNAVAILABLE


def _locals(frame: Any) -> list[view.Local]:
    """An array's slot and an object only repeat what other variables hold."""
    return [
        view.Local(value.name, not value.GetDeclaration().GetLine(), partial(_array, value))
        for value in frame.GetFrameBlock().GetVariables(frame, False, True, False, 0)
        if value.name and value.GetType().GetTypeClass() != lldb.eTypeClassStruct
    ]


def derivative(debugger: Any, argument: str, context: Any, result: Any, _: object) -> None:
    """Show variables, each beside its derivative.

    Usage: derivative [VARIABLE[INDEX, ...]]
    """
    frame = context.GetFrame()
    if not _is_ours(frame.GetCompileUnit()):
        result.SetError(view.NOT_STOPPED)
        return
    try:
        name = frame.GetFunctionName()
        result.AppendMessage(view.list_derivatives(name, _locals(frame), argument))
    except values.CommandError as error:
        result.SetError(str(error))


def print_(debugger: Any, argument: str, context: Any, result: Any, _: object) -> None:
    """Print a variable or an expression. For a format, use `print/x`.

    In code that adsil compiled, arrays are indexed as in NumPy: m[i, -1], v[2:5].
    """
    frame, expression = context.GetFrame(), argument
    try:
        if "[" in expression and _is_ours(frame.GetCompileUnit()):
            indexer = subscripts.Subscripts(_locals(frame), partial(_integer, frame))
            if part := indexer.whole(expression):
                result.AppendMessage(f"({subscripts.type_name(part)}) {part.spell()}")
                return
            expression = indexer.rewrite(expression)
    except values.CommandError as error:
        result.SetError(str(error))
        return
    debugger.GetCommandInterpreter().HandleCommand(f"print {expression}", context, result)


def _integer(frame: Any, expression: str) -> int:
    value = frame.EvaluateExpression(expression)
    if value.GetError().Fail() or not value.GetType().GetTypeFlags() & lldb.eTypeIsInteger:
        raise values.CommandError(f"the index '{expression}' is not an integer")
    return int(value.GetValueAsSigned())


class PullbackLine:
    """Finds a line's stops in each piece of compiled code, as it is loaded."""

    def __init__(self, point: Any, settings: Any, _: object) -> None:
        self._point = point
        stream = lldb.SBStream()
        settings.GetAsJSON(stream)
        self._request = view.Request(**json.loads(stream.GetData()))

    def __get_depth__(self) -> Any:
        return lldb.eSearchDepthModule  # a call for each of Python's own units takes many seconds

    def get_short_help(self) -> str:
        return f"pullback of {self._request.file}:{self._request.line}"

    def __callback__(self, context: Any) -> None:
        for found in context.module.FindCompileUnits(lldb.SBFileSpec(view.UNIT, False)):
            self._resolve(found.compile_unit)

    def _resolve(self, unit: Any) -> None:
        file, line, _ = self._request
        entries = [
            entry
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


def _set_condition(point: Any, condition: str) -> None:
    if re.fullmatch(_NOT_FINITE, condition):
        point.SetScriptCallbackFunction(f"{__name__}.{stop_if_not_finite.__name__}")
        condition = _LEFT_TO_CALLBACK + condition
    if condition:
        point.SetCondition(condition)


def stop_if_not_finite(frame: Any, location: Any, _: object) -> bool:
    """`!isfinite(name)`, which lldb's own expressions could not ask of an array."""
    test = re.match(_LEFT_TO_CALLBACK + _NOT_FINITE, location.GetBreakpoint().GetCondition() or "")
    return not test or _is_not_finite(frame, test[1])  # unless it has been edited since


def _is_not_finite(frame: Any, name: str) -> bool:
    found = [local.read() for local in _locals(frame) if local.name == name]
    if not found and view.is_pullback(frame.GetFunctionName()):
        print(f"error: {frame.GetFunctionName()} has no variable '{name}'")
    return not found or any(array and not array.is_finite() for array in found)


def break_pullback(debugger: Any, argument: str, context: Any, result: Any, _: object) -> None:
    """Stop at a line, in pullbacks only.

    Usage: break-pullback [FILE:]LINE [if CONDITION]
    """
    frame = context.GetFrame()
    try:
        current = _path(frame.GetLineEntry()) if _is_ours(frame.GetCompileUnit()) else None
        request = view.parse_request(argument, current)
    except values.CommandError as error:
        result.SetError(str(error))
        return
    target = debugger.GetSelectedTarget() or debugger.GetDummyTarget()
    resolver, anywhere = f"{__name__}.{PullbackLine.__name__}", lldb.SBFileSpecList()
    settings = lldb.SBStructuredData()
    settings.SetFromJSON(json.dumps(request._asdict()))
    point = target.BreakpointCreateFromScript(resolver, settings, anywhere, anywhere)
    _set_condition(point, request.condition)
    result.AppendMessage(f"Breakpoint {point.GetID()}: pullback of {request.file}:{request.line}")
    if any(caller.GetFunctionName() == view.BRIDGE for caller in context.GetThread()):
        result.AppendMessage(view.CALL_UNDER_WAY)  # a twin's backtrace ends before the bridge


def pullback_only(debugger: Any, argument: str, context: Any, result: Any, _: object) -> None:
    """Let every breakpoint in compiled code, as from an editor's margin, stop in pullbacks only.

    Usage: pullback-only
    """
    if argument.strip():
        result.SetError("usage: pullback-only")
    else:
        _pullback_only.add(debugger.GetID())


class StopHook:
    """Adapts plain breakpoints when one first stops in compiled code, as lldb tells of no others.

    One that is for pullbacks, or whose condition names a derivative, does not stop going forward.
    """

    def __init__(self, *_: object) -> None:
        pass

    def handle_stop(self, context: Any, _: object) -> bool:
        thread, target = context.GetThread(), context.GetTarget()
        frame = thread.GetFrameAtIndex(0)
        if thread.GetStopReason() == lldb.eStopReasonPlanComplete:  # Python cannot be stepped
            return not (frame.GetFunctionName() or "").startswith((view.OUTERMOST, view.BRIDGE))
        if thread.GetStopReason() != lldb.eStopReasonBreakpoint:
            return True
        numbers = map(thread.GetStopReasonDataAtIndex, range(0, thread.GetStopReasonDataCount(), 2))
        points = list(filter(None, map(target.FindBreakpointByID, numbers)))
        if not points or not _is_ours(frame.GetCompileUnit()):  # a temporary one is gone by now
            return True
        return any(_stops(point, frame) for point in points)


def _stops(point: Any, frame: Any) -> bool:
    condition = point.GetCondition() or ""
    _set_condition(point, condition)
    if not _is_forward(frame.GetPCAddress()):
        test = re.fullmatch(_NOT_FINITE, condition)
        return not test or _is_not_finite(frame, test[1])
    has_all = all(frame.FindVariable(name) for name in re.findall(r"\bd_\w+", condition))
    if has_all and point.GetTarget().GetDebugger().GetID() not in _pullback_only:
        return True
    for location in point:
        if _is_forward(location.GetAddress()):
            location.SetEnabled(False)
    return False


def _is_forward(address: Any) -> bool:
    return _is_ours(address.GetCompileUnit()) and not view.is_pullback(_function_name(address))


def __lldb_init_module(debugger: Any, _: object) -> None:
    for command in (
        f"command script add -o -f {__name__}.derivative derivative",
        f"command script add -o -f {__name__}.break_pullback break-pullback",
        f"command script add -o -f {__name__}.pullback_only pullback-only",
        *["command unalias p"] * debugger.GetCommandInterpreter().AliasExists("p"),
        f"command script add -o -f {__name__}.print_ p",
        *(f"command alias {word} breakpoint" for word in ("br", "break")),  # or they are ambiguous
        f"type summary add -e -h -v -F {__name__}.summarise_array -x '{values.ARRAY_TYPE}'",
        f"type synthetic add -l {__name__}.ArrayChildren -x '{values.ARRAY_TYPE}'",
        f"type format add -t adsil_no_value -x '{values.ARRAY_TYPE}'",  # or editors show the 0
        f"target stop-hook add -P {__name__}.{StopHook.__name__}",
        f"type synthetic add -l {__name__}.DerivativeElement -x ^derivative_[a-z]+$ -p -r",
        f"settings set target.process.thread.step-avoid-regexp ^(std::|{view.LIBRARY})",
        # Where the C library has debug information, `step` would otherwise end up inside `sin`.
        "settings append target.process.thread.step-avoid-libraries"
        " libm.so.6 libmvec.so.1 libc.so.6",
    ):
        debugger.HandleCommand(command)
