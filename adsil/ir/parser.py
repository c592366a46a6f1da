"""Reads .sil text into a verified module. Every error points into that text, whatever its `loc`s.

A value may be used above its definition, so a function is built first and typed afterwards.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from lark import Token

from adsil.ir import literals, ops, syntax
from adsil.ir.errors import CompileError, Diagnostic, nearest
from adsil.ir.literals import read_count, read_string, read_symbol, read_type
from adsil.ir.module import Block, Edge, Function, Instruction, Module, Value
from adsil.ir.ops.attributes import OF_FUNCTION, Declared, misfit
from adsil.ir.ops.table import SignatureError
from adsil.ir.source import Frame, Location, Scope, Variable
from adsil.ir.syntax import Applied, Element, TextError, VariableSyntax, first_token
from adsil.ir.text_errors import diagnostic_in, fault_in_text, position_of, signature_error
from adsil.ir.types import Type
from adsil.ir.verifier import EDGE_COUNTS, Place, find_faults, result_types

MAX_CHARACTERS = 32 * 2**20

# How the operations on memory are spelled for a ref, and the operands that each then takes.
_REF_FORMS = {
    "alloc_stack": (ops.alloc_array, 0, 'alloc_stack f64, "name"'),
    "load": (ops.get, 1, "load %ref"),
    "store": (ops.set_, 2, "store %value, %ref"),
}
_INDEXED = ("get", "set", "accumulate")
_LOCATION = re.compile(r'loc\(\s*(?:(".*")\s*:\s*)?(\d+)\s*:\s*(\d+)\s*(\^\S+)?\s*\)')
_UNTYPED = Type("?")
_NO_ATTRS: Mapping[str, Any] = {}

_Found = TypeVar("_Found")


def parse_module(text: str, file: str = "<string>", locate: Callable[[str], str] = str) -> Module:
    """The module that `text` spells, or `CompileError`.

    `file` is where the text came from, and `locate` gives the path of a file that it names.
    """
    if len(text) > MAX_CHARACTERS:
        message = f"a .sil file may hold at most {MAX_CHARACTERS // 2**20} MiB"
        raise CompileError([Diagnostic(message, file, text="")])
    tokens: dict[Place, Token] = {}
    try:
        module = _read_module(text, file, locate, tokens)
    except TextError as error:
        errors = [error]
    else:
        faults = find_faults(module)
        if not faults:
            return module
        errors = [fault_in_text(fault, tokens[fault.place], text) for fault in faults]
    lines = text.split("\n")
    raise CompileError(diagnostic_in(error, file, lines) for error in errors)


def _read_module(
    text: str, file: str, locate: Callable[[str], str], tokens: dict[Place, Token]
) -> Module:
    named, trees = syntax.parse_syntax(text)
    source = locate(read_string(named)) if named else file
    module = Module()
    readers = []
    for tree in trees:
        reader = _FunctionReader(module, tree, file, source, locate, tokens)
        if reader.function.name in module.functions:
            raise TextError(tree.name, f"{tree.name} is defined twice")
        module.add(reader.function)
        readers.append(reader)
    for reader in readers:
        reader.read_body()
    return module


def _look_up(table: Mapping[str, _Found], name: str, token: Token, message: str) -> _Found:
    if name not in table:
        raise TextError(token, message, nearest(name, table))
    return table[name]


def _define(table: dict[str, _Found], token: Token, entry: _Found) -> _Found:
    if table.setdefault(token.value, entry) is not entry:
        raise TextError(token, f"'{token}' is defined twice")
    return entry


class _FunctionReader:
    def __init__(
        self,
        module: Module,
        tree: syntax.FunctionSyntax,
        file: str,
        source: str,
        locate: Callable[[str], str],
        tokens: dict[Place, Token],
    ) -> None:
        self.module, self.tree, self.file, self.tokens = module, tree, file, tokens
        self.source, self.locate = source, locate
        self.values: dict[str, Value] = {}  # and the literals met so far, by their spelling
        self.blocks: dict[str, Block] = {}
        self.scopes: dict[str, Scope] = {}
        self.unlocated: Frame | None = None  # at its place in the text, while loc(...) is not
        name = str(read_symbol(tree.name))
        if tree.location is None:
            frame = self.unlocated = Frame(name, file, *position_of(tree.start))
        else:
            frame = self.new_frame(name, tree.location)
        self.frames = {"!0": frame}
        results = map(read_type, tree.returns or ())
        self.function = Function(name, self.parameters(tree.parameters), results, frame)
        self.function.attrs = self.attributes(
            "a function", OF_FUNCTION, tree.attributes or [], frame
        )
        tokens[self.function] = tree.name

    def parameters(self, parameters: syntax.Parameters) -> list[Value]:
        return [_define(self.values, name, Value(read_type(t), name[1:])) for name, t in parameters]

    def read_body(self) -> None:
        blocks: list[tuple[Block, Token | None, list[syntax.InstructionSyntax]]] = []
        for line in self.tree.body:
            if isinstance(line, syntax.InstructionSyntax):
                if not blocks:
                    raise TextError(line.op, "expected a label, such as 'entry:', before this")
                blocks[-1][2].append(line)
                for name in line.results or ():
                    _define(self.values, name, Value(_UNTYPED, name[1:]))
            elif isinstance(line, syntax.LabelSyntax):
                blocks.append((self.label(line), line.scope, []))
            elif isinstance(line, syntax.ScopeSyntax):
                frame = self.frame(line.frame) if line.frame else self.function.frame
                _define(self.scopes, line.name, Scope(frame, *map(read_count, line.position)))
            else:
                self.declare_frame(line)
        if not blocks:
            raise TextError(self.tree.name, f"{self.tree.name} has no blocks")
        for block, name_of_scope, lines in blocks:
            own = Scope(self.function.frame, 0, 0)
            scope = self.scope(name_of_scope) if name_of_scope else own
            block.instructions = [self.instruction(line, scope) for line in lines]
            if lines:
                _, own.line, own.column, _ = block.instructions[0].loc
        self.infer_types()

    def label(self, line: syntax.LabelSyntax) -> Block:
        if self.blocks:
            block = self.function.add_block()
            block.params = self.parameters(line.parameters or [])
        elif line.parameters:
            raise TextError(line.name, "the entry block's parameters are the function's")
        else:
            block = self.function.entry
        block.name = line.name.value
        self.tokens[block] = line.name
        return _define(self.blocks, line.name, block)

    def declare_frame(self, line: syntax.FrameSyntax) -> None:
        if line.name == "!0":
            if line.location:
                raise TextError(line.location, "!0 is the function's own frame, at its location")
            frame = self.function.frame
        elif line.location is None or line.caller is None:
            raise TextError(line.name, "an inlined frame needs 'loc(...) from loc(...)'")
        else:
            frame = self.new_frame("", line.location)
            frame.caller = self.location(line.caller, self.function.start().scope)
            _define(self.frames, line.name, frame)
        frame.name = read_string(line.title)
        frame.receiver = line.receiver and read_string(line.receiver)

    def new_frame(self, name: str, token: Token) -> Frame:
        outside = Scope(Frame(name, self.source, 0, 0), 0, 0)
        return Frame(name, *self.location(token, outside)[:3])

    def frame(self, token: Token) -> Frame:
        return _look_up(self.frames, token, token, f"the frame {token} is not declared")

    def scope(self, token: Token, name: str = "") -> Scope:
        name = name or token
        return self.scopes.get(name) or _look_up(
            self.scopes, name, token, f"the scope {name} is not declared"
        )

    def location(self, token: Token, scope: Scope) -> Location:
        parts = _LOCATION.match(token)
        assert parts is not None
        file, line, column, name = parts.groups()
        if name:
            scope = self.scope(token, name)
        if file:
            file = self.locate(read_string(token, file))
        else:
            file = self.source if scope.frame is self.unlocated else scope.frame.file
        return Location(
            file, read_count(token, digits=line), read_count(token, digits=column), scope
        )

    def instruction(self, line: syntax.InstructionSyntax, scope: Scope) -> Instruction:
        names, word, predicate, items, attributes, location = line
        op = ops.OPS.get(word.value)
        if op is None:
            if word not in _REF_FORMS:
                help = nearest(word, [*ops.OPS, *_REF_FORMS])
                raise TextError(word, f"unknown operation '{word}'", help)
            op = _REF_FORMS[word][0]
        if location is None:
            loc = Location(self.file, *position_of(names[0] if names else word), scope)
        else:
            loc = self.location(location, scope)
        attrs = {}
        if attributes:
            attrs = self.attributes(f"'{word}'", op.attributes, attributes, loc.scope.frame)
        if predicate is not None:
            if op is not ops.cmp:
                raise TextError(predicate, f"expected ',' after '{predicate}'")
            attrs["predicate"] = predicate.value
        instruction = Instruction(op, [], (), loc, attrs)
        self.tokens[instruction] = word
        if items:
            self.read_items(instruction, items, attrs)
        if op.name != word.value:
            if len(instruction.operands) != _REF_FORMS[word][1]:
                raise TextError(word, f"'{word}' is written: {_REF_FORMS[word][2]}")
            instruction.operands.reverse()
        if not attrs:
            instruction.attrs = _NO_ATTRS
        elif isinstance(field := attrs.get("field"), int):
            self.module.field_count = max(self.module.field_count, field + 1)
        for name in names or ():
            result = self.values[name.value]
            result.definition = instruction
            instruction.results.append(result)
        return instruction

    def read_items(
        self, instruction: Instruction, items: list[syntax.Item], attrs: dict[str, Any]
    ) -> None:
        op, operands, word = instruction.op, instruction.operands, self.tokens[instruction]
        if op in EDGE_COUNTS:
            count = len(items) if op is ops.br else len(items) - 1
            instruction.edges = [self.edge(item) for item in items[len(items) - count :]]
            items = items[: len(items) - count]
        elif op is ops.alloc_array and first_token(items[0]).type == "WORD":
            attrs["type"] = read_type(first_token(items[0]))
            items = items[1:]
        elif word in _INDEXED:
            count, form = (1, "%a[%i]") if op is ops.get else (2, "%a[%i], %value")
            if len(items) != count or not isinstance(items[0], Element):
                raise TextError(first_token(items[0]), f"'{op.name}' is written: {op.name} {form}")
        for item in items:
            if isinstance(item, Token | syntax.Generic):
                operands.append(self.operand(item))
            elif isinstance(item, VariableSyntax) and "variable" not in attrs:
                attrs["variable"] = self.variable(item, instruction.loc.scope.frame)
            elif isinstance(item, Element) and item is items[0] and word in _INDEXED:
                operands += map(self.operand, [item.head, *item.args])
            elif isinstance(item, Applied) and op is ops.call and len(items) == 1:
                if item.head.type != "SYMBOL":
                    raise TextError(item.head, "a function's name starts with @")
                name = attrs["callee"] = read_symbol(item.head)
                missing = f"there is no function {item.head}"
                callee = _look_up(self.module.functions, name, item.head, missing)
                attrs["types"] = tuple(callee.result_types)
                operands += map(self.operand, item.args)
            else:
                token = first_token(item)
                help = "an element is read with get" if isinstance(item, Element) else ""
                raise TextError(token, f"'{word}' does not take this here", help)

    def operand(self, word: syntax.Word) -> Value:
        if not isinstance(word, Token):
            return literals.read_literal(word)
        value = self.values.get(word.value)
        if value is None:
            if word.type == "VALUE":
                raise TextError(word, f"{word} is not defined", nearest(word, self.values))
            value = self.values[word.value] = literals.read_literal(word)
        return value

    def edge(self, item: syntax.Item) -> Edge:
        label = first_token(item)
        if label.type != "WORD" or not isinstance(item, Token | Applied):
            raise TextError(label, f"expected a block's label, found '{label}'")
        block = _look_up(self.blocks, label.value, label, f"there is no block '{label}'")
        return Edge(block, map(self.operand, item.args) if isinstance(item, Applied) else ())

    def variable(self, tree: VariableSyntax, frame: Frame, depth: int = 0) -> Variable:
        name, declared, argument, subject, own_frame, scope = tree
        if depth > syntax.MAX_NESTING:
            raise TextError(name, f"this is nested more than {syntax.MAX_NESTING} deep")
        frame = self.frame(own_frame) if own_frame else frame
        return Variable(
            read_string(name),
            frame,
            (read_count(declared[0]), read_count(declared[1])) if declared else None,
            read_count(argument) if argument else None,
            self.variable(subject, frame, depth + 1) if subject else None,
            self.scope(scope) if scope else None,
        )

    def attributes(
        self, owner: str, declared: Declared, attributes: syntax.Attributes, frame: Frame
    ) -> dict[str, Any]:
        attrs: dict[str, Any] = {}
        for key, setting in attributes:
            if key in attrs:
                raise TextError(key, f"the attribute '{key}' is given twice")
            value = True if setting is None else self.setting(key, setting, frame)
            if value is False and key in declared:  # a flag is on if it is there at all
                continue
            if problem := misfit(owner, declared, key, value):
                raise TextError(key, *problem)
            attrs[key.value] = value
        return attrs

    def setting(self, key: Token, tree: syntax.Setting, frame: Frame, depth: int = 0) -> object:
        if isinstance(tree, list):
            if depth > syntax.MAX_NESTING:
                raise TextError(key, f"this is nested more than {syntax.MAX_NESTING} deep")
            return tuple(self.setting(key, part, frame, depth + 1) for part in tree)
        if isinstance(tree, VariableSyntax):
            return self.variable(tree, frame)
        if isinstance(tree, Token):
            if tree.type == "STRING":
                return read_string(tree)
            if tree.type == "SYMBOL":
                return read_symbol(tree)
            if tree.type == "NUMBER" or tree in literals.WORDS:
                return literals.read_literal(tree).value
        return read_type(tree)

    def infer_types(self) -> None:
        """Type each instruction once its operands are typed, in the text's order if possible."""
        waiting: dict[Value, list[Instruction]] = {}
        missing: dict[Instruction, int] = {}
        for first in self.function.instructions():
            if untyped := [value for value in first.operands if value.type is _UNTYPED]:
                missing[first] = len(untyped)
                for value in untyped:
                    waiting.setdefault(value, []).append(first)
                continue
            ready = [first]
            for instruction in ready:
                self.type_results(instruction)
                for result in instruction.results if waiting else ():
                    for user in waiting.pop(result, ()):
                        missing[user] -= 1
                        if not missing[user]:
                            ready.append(user)
        for value, users in waiting.items():
            raise TextError(self.tokens[users[0]], f"%{value.name} is used before it is defined")

    def type_results(self, instruction: Instruction) -> None:
        word, results = self.tokens[instruction], instruction.results
        operand_types = [value.type for value in instruction.operands]
        try:
            types = result_types(instruction.op, operand_types, instruction.attrs)
        except SignatureError as error:
            raise signature_error(word, instruction, str(error)) from None
        if not results and instruction.op.opaque:  # a call's results may be left unnamed
            results += [Value(type, "", instruction) for type in types]
        elif len(results) != len(types):
            gives = f"gives {len(types) or 'no'} result{'s' * (len(types) != 1)}"
            raise TextError(word, f"this {word} {gives}, but the line names {len(results)}")
        for result, type in zip(results, types, strict=True):
            result.type = type
