"""The IR as text, which `parser.py` reads back to the same module. docs/ir.md gives the syntax.

It prints invalid IR too, so that the verifier can point into it.
"""

from __future__ import annotations

import json
import math
import re
import struct
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeVar

from adsil.ir import ops
from adsil.ir.module import Block, Const, Edge, Function, Instruction, Module, Symbol, Value
from adsil.ir.source import Frame, Location, Scope, Variable
from adsil.ir.types import Type

# What may stand in a name: the same characters as the grammar's LETTER.
_FOREIGN = re.compile(r"[\s\x00-\x2d\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x9f\ud800-\udfff\ufeff]")
_LOCATION_COLUMN = 36

_Named = TypeVar("_Named", Value, Block)


def print_module(module: Module) -> str:
    functions = list(module.functions.values())
    if not functions:
        return ""
    source = functions[0].frame.file
    texts = ["\n".join(FunctionText(function, source).lines) for function in functions]
    return "\n\n".join([f"source {quote(source)}", *texts]) + "\n"


def quote(text: str) -> str:
    """A JSON string in which only what cannot be seen is escaped."""
    quoted = json.dumps(text, ensure_ascii=False)
    if quoted.isprintable():
        return quoted
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in quoted)


def symbol(name: str) -> str:
    return f"@{name}" if name and not _FOREIGN.search(name) else f"@{quote(name)}"


def type_list(types: Iterable[Type]) -> str:
    return f"({', '.join(map(str, types))})"


def _float(number: float) -> str:
    if number == number:
        return repr(number)
    bits = struct.pack(">d", number)
    if bits == struct.pack(">d", math.copysign(math.nan, number)):
        return "nan" if math.copysign(1.0, number) > 0 else "-nan"
    return f"0x{bits.hex()}"


def _literal(literal: Const) -> str:
    if literal.value is None:
        return f"unset<{literal.type}>"
    text = _float(literal.value) if literal.type.is_float else str(literal.value).lower()
    if not literal.type.is_narrow:
        return text
    return f"{'+' * text[0].isalpha()}{text}:{literal.type}"


def variable_names(function: Function) -> dict[Value, str]:
    """For each nameless value that a variable holds, the name of the first one to hold it."""
    names: dict[Value, str] = {}
    for instruction in function.instructions():
        variable = instruction.attrs.get("variable")
        if isinstance(variable, Variable) and variable.scope is None:
            for value in instruction.results or instruction.operands:
                if not value.name and not isinstance(value, Const):
                    names.setdefault(value, variable.name)
    return names


def _unique_names(wishes: Mapping[_Named, str], stem: str) -> dict[_Named, str]:
    """The first to ask for a name keeps it. The nameless are numbered after `stem`."""
    names: dict[_Named, str] = {}
    taken = {""}
    waiting = []
    for item, wish in wishes.items():
        name = _FOREIGN.sub("_", wish)
        if stem and name and name[0] in "0123456789.":  # a label must not look like a number
            name = stem + name
        if name in taken:
            waiting.append((item, f"{name}." if name else stem))
        else:
            names[item] = name
            taken.add(name)
    counts: dict[str, int] = {}
    for item, prefix in waiting:
        count = counts.get(prefix, int(prefix != stem))
        while f"{prefix}{count}" in taken:
            count += 1
        counts[prefix] = count + 1
        names[item] = f"{prefix}{count}"
        taken.add(names[item])
    return names


def _variables(attrs: Mapping[str, Any]) -> Iterable[Variable]:
    values = list(attrs.values())
    for value in values:
        if type(value) is tuple:
            values += value
        while isinstance(value, Variable):
            yield value
            value = value.subject


def _implicit_scopes(function: Function) -> set[Scope]:
    """The scopes that the parser would make unasked: each starts a block and stays inside it."""
    homes: dict[Scope, Block] = {}
    for block in function.blocks:
        for first in block.instructions[:1]:
            _, line, column, scope = first.loc
            if (scope.frame, scope.line, scope.column) == (function.frame, line, column):
                homes.setdefault(scope, block)
    frames: set[Frame] = set()
    for block in function.blocks:
        for instruction in block.instructions:
            scope = instruction.loc.scope
            frames.add(scope.frame)
            if homes.get(scope, block) is not block:
                del homes[scope]
            for variable in _variables(instruction.attrs) if instruction.attrs else ():
                frames.add(variable.frame)
                if variable.scope:
                    frames.add(variable.scope.frame)
                    homes.pop(variable.scope, None)
    pending = list(frames)
    for frame in pending:
        if frame.caller:
            scope = frame.caller.scope
            homes.pop(scope, None)
            if scope.frame not in frames:
                frames.add(scope.frame)
                pending.append(scope.frame)
    return set(homes)


class FunctionText:
    """One function, printed as `lines`. `source` is the file that its location need not name."""

    def __init__(self, function: Function, source: str | None = None) -> None:
        values = []
        for block in function.blocks:
            values += block.params
            for instruction in block.instructions:
                values += instruction.results
        held = variable_names(function)
        wishes = {value: value.name or held.get(value, "") for value in values}
        self._values = {value: f"%{name}" for value, name in _unique_names(wishes, "").items()}
        self._labels = _unique_names({block: block.name for block in function.blocks}, "block")
        self._frames = {function.frame: "!0"}
        self._scopes: dict[Scope, str] = {}
        self._variable = cache(self._spell_variable)  # a pullback binds each many times
        self._declarations = [self._header(function, source)]
        if function.frame.name != function.name or function.frame.receiver is not None:
            self._declarations.append(f"  !0 = {self._frame_head(function.frame)}")
        self._body: list[str] = []
        self._rows: dict[Block | Instruction, int] = {}
        implicit = _implicit_scopes(function)
        for block in function.blocks:
            self._block(block, block is function.entry, implicit)
        self.lines = [*self._declarations, *self._body, "}"]

    def row(self, place: Function | Block | Instruction) -> int:
        """The index in `lines` of the line that shows `place`."""
        return 0 if isinstance(place, Function) else len(self._declarations) + self._rows[place]

    def value(self, value: Value) -> str:
        name = self._values.get(value)
        if name is None:
            name = _literal(value) if isinstance(value, Const) else f"%<lost {value.name}>"
            self._values[value] = name
        return name

    def _header(self, function: Function, source: str | None) -> str:
        words = [f"func {symbol(function.name)}({self._params(function.params)})"]
        if results := function.result_types:
            words.append(f"-> {type_list(results) if len(results) > 1 else results[0]}")
        frame = function.frame
        if function.attrs:
            words.append(self._attributes(function.attrs, frame))
        file = "" if frame.file == source else f"{quote(frame.file)}:"
        return f"{' '.join(words)} loc({file}{frame.line}:{frame.column}) {{"

    def _params(self, params: Iterable[Value]) -> str:
        return ", ".join(f"{self.value(param)}: {param.type}" for param in params)

    def _block(self, block: Block, is_entry: bool, implicit: set[Scope]) -> None:
        label = self._labels[block]
        if block.params and not is_entry:
            label += f"({self._params(block.params)})"
        scope = block.instructions[0].loc.scope if block.instructions else None
        if scope and scope not in implicit:
            label += f" {self._scope(scope)}"
        body = self._body
        self._rows[block] = len(body)
        body.append(f"{label}:")
        for instruction in block.instructions:
            self._rows[instruction] = len(body)
            text = f"  {self._instruction(instruction)} ".ljust(_LOCATION_COLUMN)
            body.append(text + self._location(instruction.loc, scope))

    def _instruction(self, instruction: Instruction) -> str:
        op, attrs = instruction.op, instruction.attrs
        name, items = op.name, [self.value(operand) for operand in instruction.operands]
        if op in ops.ACCESSES and len(items) >= (1 if op is ops.get else 2):
            end = len(items) if op is ops.get else -1
            if not items[1:end] and op is not ops.accumulate:
                name, items = "load" if op is ops.get else "store", items[::-1]
            else:
                items = [f"{items[0]}[{', '.join(items[1:end])}]", *items[end:]]
        if attrs:
            rest = dict(attrs)
            if op is ops.cmp and rest.get("predicate") in ops.PREDICATES:
                name += f" {rest.pop('predicate')}"
            elif op is ops.call and "callee" in rest:
                items = [f"{symbol(rest.pop('callee'))}({', '.join(items)})"]
                rest.pop("types", None)
            elif op is ops.alloc_array and "type" in rest:
                name = name if items else "alloc_stack"
                items.insert(0, str(rest.pop("type")))
            frame = instruction.loc.scope.frame
            if isinstance(rest.get("variable"), Variable):
                items.append(self._variable(rest.pop("variable"), frame))
            attrs = rest
        items += map(self._edge, instruction.edges)
        text = f"{name} {', '.join(items)}" if items else name
        if attrs:
            text += f" {self._attributes(attrs, frame)}"
        if instruction.results:
            return f"{', '.join(map(self.value, instruction.results))} = {text}"
        return text

    def _edge(self, edge: Edge) -> str:
        label = self._labels.get(edge.block) or f"<lost {edge.block.name}>"
        return f"{label}({', '.join(map(self.value, edge.args))})" if edge.args else label

    def _attributes(self, attrs: Mapping[str, Any], frame: Frame) -> str:
        pairs = (k if v is True else f"{k}={self._attribute(v, frame)}" for k, v in attrs.items())
        return f"{{{', '.join(pairs)}}}"

    def _attribute(self, value: object, frame: Frame) -> str:
        match value:
            case Symbol():
                return symbol(value)
            case str():
                return quote(value)
            case bool():
                return str(value).lower()
            case float():
                return _float(float(value))
            case Variable():
                return f"<{self._variable(value, frame)}>"
            case tuple() | list():
                return f"({', '.join(self._attribute(part, frame) for part in value)})"
        return str(value)

    def _spell_variable(self, variable: Variable, frame: Frame) -> str:
        words = [quote(variable.name)]
        if variable.declared is not None:
            words.append("declared({}:{})".format(*variable.declared))
        if variable.argument is not None:
            words.append(f"argument({variable.argument})")
        if variable.subject is not None:
            words.append(f"of({self._variable(variable.subject, variable.frame)})")
        if variable.frame is not frame:
            words.append(self._frame(variable.frame))
        if variable.scope is not None:
            words.append(self._scope(variable.scope))
        return " ".join(words)

    def _location(self, location: Location, usual: Scope | None) -> str:
        file, line, column, scope = location
        before = "" if file == scope.frame.file else f"{quote(file)}:"
        after = "" if scope is usual else f" {self._scope(scope)}"
        return f"loc({before}{line}:{column}{after})"

    def _scope(self, scope: Scope) -> str:
        """The scope's name, which is declared when it is first asked for."""
        if scope not in self._scopes:
            frame = self._frame(scope.frame)
            name = self._scopes[scope] = f"^{len(self._scopes)}"
            declaration = f"  {name} = scope({scope.line}:{scope.column})"
            self._declarations.append(declaration if frame == "!0" else f"{declaration} {frame}")
        return self._scopes[scope]

    def _frame(self, frame: Frame) -> str:
        """The frame's name. It is declared after its callers."""
        missing = []
        outer: Frame | None = frame
        while outer is not None and outer not in self._frames:
            missing.append(outer)
            outer = outer.caller and outer.caller.scope.frame
        for new in reversed(missing):
            text = f"{self._frame_head(new)} loc({quote(new.file)}:{new.line}:{new.column})"
            if new.caller is not None:
                text += f" from {self._location(new.caller, None)}"
            name = self._frames[new] = f"!{len(self._frames)}"
            self._declarations.append(f"  {name} = {text}")
        return self._frames[frame]

    @staticmethod
    def _frame_head(frame: Frame) -> str:
        receiver = "" if frame.receiver is None else f" receiver({quote(frame.receiver)})"
        return f"frame {quote(frame.name)}{receiver}"
