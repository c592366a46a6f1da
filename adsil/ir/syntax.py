"""Text to a syntax tree, by `grammar.lark`. Nothing here looks a name up."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

MAX_NESTING = 50


class TextError(Exception):
    """Something is wrong at a token."""

    def __init__(self, token: Token, message: str, help: str = "") -> None:
        super().__init__(message)
        self.token, self.message, self.help = token, message, help


class Generic(NamedTuple):
    """`array<f64, 2>`, `ref<f64>` or `unset<f64>`."""

    head: Token
    inner: Token | Generic
    rank: Token | None


Word = Token | Generic


class Element(NamedTuple):
    """`%a[%i, %j]`."""

    head: Word
    args: list[Word]


class Applied(NamedTuple):
    """`label(%x)` or `@g(%x)`."""

    head: Token
    args: list[Word]


class VariableSyntax(NamedTuple):
    head: Token
    declared: list[Token] | None
    argument: Token | None
    subject: VariableSyntax | None
    frame: Token | None
    scope: Token | None


Item = Word | Element | Applied | VariableSyntax
Setting = Word | VariableSyntax | list["Setting"]
Attributes = list[tuple[Token, Setting | None]]
Parameters = list[tuple[Token, Word]]


class InstructionSyntax(NamedTuple):
    results: list[Token] | None
    op: Token
    predicate: Token | None
    items: list[Item] | None
    attributes: Attributes | None
    location: Token | None


class LabelSyntax(NamedTuple):
    name: Token
    parameters: Parameters | None
    scope: Token | None


class ScopeSyntax(NamedTuple):
    name: Token
    position: list[Token]
    frame: Token | None


class FrameSyntax(NamedTuple):
    name: Token
    title: Token
    receiver: Token | None
    location: Token | None
    caller: Token | None


class FunctionSyntax(NamedTuple):
    name: Token
    parameters: Parameters
    returns: list[Word] | None
    attributes: Attributes | None
    location: Token | None
    body: list[InstructionSyntax | LabelSyntax | ScopeSyntax | FrameSyntax]
    start: Token


def first_token(item: Item) -> Token:
    while not isinstance(item, Token):
        item = item.head
    return item


class _Nodes(Transformer[Token, Any]):
    """Lark calls these with a rule's children as it reduces the rule."""

    start = parameters = returns = body = position = results = items = list
    attributes = settings = list
    parameter = tuple
    generic = Generic._make
    variable = VariableSyntax._make
    instruction = InstructionSyntax._make
    label = LabelSyntax._make
    scope = ScopeSyntax._make
    frame = FrameSyntax._make

    def source(self, children: list[Token]) -> Token:
        return children[0]

    def function(self, children: list[Any]) -> FunctionSyntax:
        return FunctionSyntax._make([*children[1:], children[0]])

    def plain(self, children: list[Any]) -> InstructionSyntax:
        whole, location = children
        start, line, column = whole.start_pos, whole.line, whole.column
        tokens: list[Token] = []
        offset = 0
        for word in whole.split(" "):
            kind = "VALUE" if word[0] == "%" else "NUMBER" if len(tokens) > 2 else "WORD"
            tokens.append(Token(kind, word.rstrip(","), start + offset, line, column + offset))
            offset += len(word) + 1
        return InstructionSyntax(tokens[:1], tokens[2], None, list(tokens[3:]), None, location)

    def attribute(self, children: list[Any]) -> tuple[Token, Setting | None]:
        return children[0], children[1] if len(children) > 1 else None

    def element(self, children: list[Word]) -> Element:
        return Element(children[0], children[1:])

    def applied(self, children: list[Any]) -> Applied:
        return Applied(children[0], children[1:])


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    # Not `cache=True`: to save 50 ms it would unpickle a file from the shared temporary folder.
    return Lark(grammar, parser="lalr", transformer=_Nodes())


# What users call each kind of token, in the order that a message lists them.
_DESCRIPTIONS = {
    "COMMA": "','",
    "COLON": "':'",
    "EQUAL": "'='",
    "VALUE": "a %value",
    "NUMBER": "a number",
    "WORD": "a name",
    "SYMBOL": "a @function",
    "STRING": 'a "string"',
    "FUNC": "'func'",
    "RPAR": "')'",
    "RSQB": "']'",
    "MORETHAN": "'>'",
    "RBRACE": "'}'",
    "_NEWLINE": "the end of the line",
}


def _choice(words: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _expected(kinds: set[str], before: str) -> str:
    """The likely continuations of the line `before`, leaving out optional parts."""
    if "WORD" in kinds:
        if not before:
            return "an instruction, a label or '}'"
        if before.endswith((":", "<", "->")):
            return "a type"
        if "NUMBER" not in kinds:
            return "an operation" if before.endswith("=") else "a name"
        if "_NEWLINE" not in kinds:
            return "an operand" if "VALUE" in kinds else "the attribute's value"
    if "LBRACE" in kinds and "_NEWLINE" not in kinds and "COMMA" not in kinds:
        return "'{'"
    if likely := [text for kind, text in _DESCRIPTIONS.items() if kind in kinds]:
        return _choice(likely)
    terminals = {terminal.name: terminal.pattern for terminal in _parser().terminals}
    patterns = [terminals[kind] for kind in sorted(kinds) if kind in terminals]
    return _choice([f"'{p.value}'" for p in patterns if p.type == "str"] or ["loc(line:column)"])


def _syntax_error(error: UnexpectedCharacters | UnexpectedToken, text: str) -> TextError:
    if isinstance(error, UnexpectedToken):
        token = error.token
    else:
        token = Token("", error.char, error.pos_in_stream, error.line, error.column)
    if token.type == "$END":
        return TextError(Token.new_borrow_pos("", "", token), "the file ends before a closing '}'")
    start = token.start_pos or 0
    before = text[text.rfind("\n", 0, start) + 1 : start].strip()
    if token.type == "_NEWLINE":
        found, token = "the end of the line", Token.new_borrow_pos("", "", token)
    elif token == '"':
        return TextError(token, "this string has no closing quote")
    else:
        found = f"'{token[:40]}'" if token.isprintable() else repr(token[:40])
    help = ""
    if token == "loc" or re.search(r"\bloc\([^)]*$", before):
        help = 'a location is loc(line:column) or loc("file":line:column)'
    elif token in ("#", ";"):
        help = "a comment starts with //"
    state: Any = error.interactive_parser
    kinds = state.accepts()
    return TextError(token, f"expected {_expected(kinds, before)}, found {found}", help)


def parse_syntax(text: str) -> tuple[Token | None, list[FunctionSyntax]]:
    """The string after `source`, if there is one, and the functions."""
    try:
        nodes: Any = _parser().parse(text + "\n")
    except (UnexpectedCharacters, UnexpectedToken) as error:
        raise _syntax_error(error, text) from None
    return (nodes[0], nodes[1:]) if nodes and isinstance(nodes[0], Token) else (None, nodes)
