"""Which variables a function declares, in what order, and with what types.

The debugger commands rely on the order: a variable is followed by its short-named derivatives,
which are told from it by having no line.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from adsil.backend.dwarf.scopes import Scopes
from adsil.backend.text import quote
from adsil.ir import ops
from adsil.ir.module import Function, Instruction, Value, is_unset, unset
from adsil.ir.source import Variable
from adsil.ir.types import F64, TAPE, Type, array_type


def basic_type(type: Type) -> str:
    """The metadata of a scalar type, or of an array's elements."""
    scalar = type.scalar
    layout = f"size: {8 * scalar.size}, encoding: {scalar.dwarf_encoding}"
    return f"!DIBasicType(name: {quote(scalar.dwarf)}, {layout})"


def array_of(add: Callable[[str], str], element: str, axes: Sequence[str]) -> str:
    """A C array with these subranges, or the element's type if there are none."""
    if not axes:
        return element
    ranges = add(f"!{{{', '.join(add(f'!DISubrange({axis})') for axis in axes)}}}")
    return add(f"!DICompositeType(tag: DW_TAG_array_type, baseType: {element}, elements: {ranges})")


def reference_to(add: Callable[[str], str], type_node: str) -> str:
    return add(f"!DIDerivedType(tag: DW_TAG_reference_type, baseType: {type_node}, size: 64)")


class Local(NamedTuple):
    """A variable with one type. One that holds a number and later an array is two locals."""

    variable: Variable
    type: Type


def binding_of(instruction: Instruction) -> tuple[Variable, Value] | None:
    """The variable that an instruction binds, if any, and its value."""
    if instruction.op is ops.debug_value and not instruction.attrs["variable"].is_result:
        value = instruction.operands[0]
        if value.type is TAPE:  # a list, for which a vector stands
            vector = array_type(instruction.attrs.get("type", F64), 1)
            value = unset(vector) if is_unset(value) else Value(vector)
        return instruction.attrs["variable"], value
    if instruction.op is ops.alloc_array and "variable" in instruction.attrs:
        return instruction.attrs["variable"], instruction.result
    return None


def can_hold(local: Local, value: Value) -> bool:
    widens = value.type.is_integer and local.type.is_float
    return not is_unset(value) and (widens or value.type is local.type)


class Locals:
    """The variables that a function binds."""

    def __init__(self, function: Function, scopes: Scopes) -> None:
        self._scopes = scopes
        self._lines: dict[Variable, tuple[bool, int]] = {}  # an assignment's comes first
        held: dict[Variable, dict[Type, bool]] = {}  # whether it ever has a value of that type
        for instruction in function.instructions():
            if binding := binding_of(instruction):
                variable, value = binding
                types = held.setdefault(variable, {})
                types[value.type] = types.get(value.type, False) or not is_unset(value)
                if not is_unset(value):
                    line = "joined" in instruction.attrs, instruction.loc.line
                    self._lines[variable] = min(line, self._lines.get(variable, line))
        self.of: dict[Variable, list[Local]] = {}
        for variable, types in held.items():
            wanted = [type for type in types if types[type]] or list(types)[:1]
            if any(type.is_float for type in wanted):  # as with `total = 0` before a sum
                wanted = [type for type in wanted if not type.is_integer]
            self.of[variable] = [Local(variable, type) for type in wanted]
        as_subject = {variable._replace(argument=None): variable for variable in self.of}
        families: dict[Variable, list[Local]] = {}
        for variable, locals_ in self.of.items():
            head = variable
            while head.subject and not variable.scope:
                head = as_subject.get(head.subject, head.subject)
            if head not in families:
                families[head] = list(self.of.get(head, [Local(head, locals_[0].type)]))
            if variable != head:
                families[head] += locals_
        self.heads = {local.variable: head for head in families for local in families[head]}
        heads = sorted(families, key=self._rank)
        self.in_order = [local for head in heads for local in families[head]]
        self._short: dict[tuple[Variable, Type], list[Local]] = {}
        for local in self.in_order:
            if local.variable.subject and not local.variable.scope:
                self._short.setdefault((local.variable.subject, local.type), []).append(local)

    def short_name(self, local: Local) -> Local | None:
        """The local that is the same number as a long name, if only one can be."""
        subject = local.variable.scope and local.variable.subject
        candidates = self._short.get((subject, local.type), []) if subject else []
        return candidates[0] if len(candidates) == 1 else None

    def _line(self, variable: Variable) -> int:
        if variable.subject:
            return 0
        line = variable.declared[0] if variable.declared else self._lines.get(variable, (0, 0))[1]
        return line or variable.frame.line or 1

    def _rank(self, variable: Variable) -> tuple[bool, int, bool, int]:
        """Parameters, the other variables by line, then the long names in the same order."""
        subject = variable.subject or variable
        position = subject.argument
        return bool(variable.scope), position or 2**31, not position, self._line(subject)

    def home(self, variable: Variable) -> str:
        """The block or subprogram in which a variable is visible."""
        scope = variable.scope
        return self._scopes.block(scope) if scope else self._scopes.subprogram(variable.frame)

    def declare(self, variable: Variable, type_node: str, extra: str = "") -> str:
        """The metadata of a variable. None is an argument: a pullback is not called with them."""
        unit = self._scopes.unit
        node = unit.add(
            f"distinct !DILocalVariable(name: {quote(variable.name)}, "
            f"scope: {self.home(variable)}, file: {unit.file(variable.frame.file)}, "
            f"line: {self._line(variable)}, type: {type_node}{extra})"
        )
        self._scopes.retain(variable.frame, node)
        return node
