"""The text of one LLVM function, and how IR values appear in it.

A scalar is one operand, a tape is a pointer to its block, and an array is a bundle of operands.
Between functions and on tapes each takes a word, in which a float is a double and an integer or a
boolean is an i64.
"""

from __future__ import annotations

import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from adsil.backend.lowering.layout import DENSE, DENSE_ROWS
from adsil.backend.lowering.unit import Output, symbol_of
from adsil.backend.support.language import OFFSETS, WORD
from adsil.backend.support.records import TAPE_BYTES, array_words
from adsil.backend.text import double
from adsil.ir.module import Const, Function, Value
from adsil.ir.types import TAPE, Type

_NO_OWNER = "@adsil.no_owner"  # owns what is on the stack or unset; as a tape, it is empty
_WIDENINGS = {
    "f": ("fpext", "double"),
    "i": ("sext", "i64"),
    **dict.fromkeys("ub", ("zext", "i64")),
}


class Array(NamedTuple):
    """An array as LLVM operands."""

    owner: str
    data: str
    sizes: Sequence[str]
    strides: Sequence[str]  # in elements


def word_count(type: Type) -> int:
    return array_words(type.rank) if type.is_array else 1


def register_type(type: Type) -> str:
    return "ptr" if type is TAPE else type.scalar.llvm


def _literal(literal: Const) -> str:
    type = literal.type.scalar
    number = type.unset if literal.value is None else literal.value
    return double(number) if type.is_float else str(number).lower()


def part_types(type: Type) -> list[str]:
    return ["ptr", "ptr", *["i64"] * (2 * type.rank)] if type.is_array else [register_type(type)]


def number(operand: str) -> int | None:
    """The value of an integer operand, if it is a literal."""
    return None if operand[0] == "%" else int(operand)


class Writer:
    """Emits the LLVM text of one function, and maps IR values to its operands."""

    def __init__(self, output: Output, function: Function) -> None:
        self.output, self.unit, self.options = output, output.unit, output.options
        self.function, self.symbol = function, symbol_of(function.name)
        self.block = function.entry
        self.label = "entry"  # of the LLVM block that is being written
        self.suffix = ""  # of each line: its location
        self.no_line = ""  # the suffix of code that belongs to no line
        self.values: dict[Value, Any] = {}
        self.allocas: list[str] = []
        self.lines: list[str] = []
        self.cold: list[str] = []  # blocks that go after the rest
        self.can_fail = False
        self.on_failure = ""  # a label to go to, in place of failing
        self.scratch_words = 0
        self.uses_fast_isel = not (self.options.optimises or self.options.debug)
        self._pointers: dict[str, str] = {}
        self._count = 0

    def fresh(self, stem: str = "%v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def raw(self, text: str) -> None:
        self.lines.append(text)

    def do(self, text: str) -> None:
        self.lines.append(text + self.suffix)

    def let(self, text: str) -> str:
        self._count += 1
        name = f"%v{self._count}"
        self.lines.append(f"{name} = {text}{self.suffix}")
        return name

    def alloca(self, type: str) -> str:
        name = self.fresh()
        self.allocas.append(f"{name} = alloca {type}")
        return name

    def scratch(self, words: int) -> str:
        """Room to pass words to a call, shared by all of this function's calls."""
        self.scratch_words = max(self.scratch_words, words, 1)
        return "%scratch"

    def begin(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def callee(self, symbol: str) -> str:
        """LLVM's quick instruction selector takes only calls through a pointer, on x86."""
        if not self.uses_fast_isel or platform.machine() != "x86_64":
            return symbol
        if symbol not in self._pointers:
            pointer = self._pointers[symbol] = self.fresh()
            self.allocas.append(f"{pointer} = getelementptr i8, ptr {symbol}, i64 0")
        return self._pointers[symbol]

    # Values

    def scalar(self, value: Value) -> str:
        """The operand for a scalar or a tape."""
        text: str | None = self.values.get(value)
        if text is None:
            assert isinstance(value, Const), f"{value} is used before it is defined"
            text = self.values[value] = self.no_owner() if value.type is TAPE else _literal(value)
        return text

    def operands(self, values: Sequence[Value]) -> list[str]:
        known = self.values
        return [known.get(value) or self.scalar(value) for value in values]

    def array(self, value: Value) -> Array:
        if isinstance(value, Const):
            return Array(self.no_owner(), "null", ["0"] * value.type.rank, ["0"] * value.type.rank)
        array: Array = self.values[value]
        return array

    def no_owner(self) -> str:
        text = f"{_NO_OWNER} = internal constant [{TAPE_BYTES} x i8] zeroinitializer, align 8"
        self.output.globals[_NO_OWNER] = text
        return _NO_OWNER

    def owner(self, value: Value) -> str:
        return self.array(value).owner if value.type.is_array else self.scalar(value)

    def parts(self, value: Value) -> list[str]:
        if not value.type.is_array:
            return [self.scalar(value)]
        owner, data, sizes, strides = self.array(value)
        return [owner, data, *sizes, *strides]

    def receive(self, value: Value, parts: Sequence[str]) -> None:
        """Bind a value to parts that come from elsewhere, with what is known of its strides."""
        if not value.type.is_array:
            self.values[value] = parts[0]
            return
        rank, layout = value.type.rank, self.unit.layouts.of(value)
        sizes, strides = parts[2 : 2 + rank], parts[2 + rank :]
        if layout == DENSE:
            strides = self.dense_strides(sizes)
        elif layout == DENSE_ROWS:
            strides = [*strides[:-1], "1"]
        self.values[value] = Array(parts[0], parts[1], sizes, strides)

    def dense_strides(self, sizes: Sequence[str]) -> list[str]:
        strides = ["1"]
        for size in reversed(sizes[1:]):
            strides.append(self.times(strides[-1], size))
        return strides[::-1] if sizes else []

    # Words in memory

    def offset(self, pointer: str, size: int) -> str:
        return (
            self.let(f"getelementptr inbounds i8, ptr {pointer}, i64 {size}") if size else pointer
        )

    def field(self, record: str, name: str, start: int = 0) -> str:
        """The address of a field of one of the support code's records."""
        return self.offset(record, start + OFFSETS[name])

    def widen(self, type: Type, operand: str) -> str:
        """A scalar or a tape as a word holds it: an operand with its type."""
        if type is TAPE or type.scalar.bits == 64:
            return f"{register_type(type)} {operand}"
        how, word = _WIDENINGS[type.scalar.kind]
        return f"{word} {self.let(f'{how} {type.scalar.llvm} {operand} to {word}')}"

    def store_scalar(self, pointer: str, value: Value, tag: str = "") -> None:
        self.do(f"store {self.widen(value.type, self.scalar(value))}, ptr {pointer}{tag}")

    def load_scalar(self, pointer: str, type: Type, tag: str = "") -> str:
        if type is TAPE or type.scalar.bits == 64:
            return self.let(f"load {register_type(type)}, ptr {pointer}{tag}")
        how, word = ("fptrunc", "double") if type.is_float else ("trunc", "i64")
        wide = self.let(f"load {word}, ptr {pointer}{tag}")
        return self.let(f"{how} {word} {wide} to {type.scalar.llvm}")

    def store_words(self, pointer: str, operands: Sequence[str], first: int = 0) -> None:
        for at, operand in enumerate(operands, first):
            self.do(f"store i64 {operand}, ptr {self.offset(pointer, at * WORD)}")

    def store_values(self, pointer: str, values: Sequence[Value], at: int = 0) -> None:
        for value in values:
            if value.type.is_array:
                parts = zip(part_types(value.type), self.parts(value), strict=True)
                for n, (type, part) in enumerate(parts, at):
                    self.do(f"store {type} {part}, ptr {self.offset(pointer, n * WORD)}")
            else:
                self.store_scalar(self.offset(pointer, at * WORD), value)
            at += word_count(value.type)

    def load_values(self, pointer: str, values: Sequence[Value], at: int = 0) -> None:
        for value in values:
            if value.type.is_array:
                parts = [
                    self.let(f"load {type}, ptr {self.offset(pointer, n * WORD)}")
                    for n, type in enumerate(part_types(value.type), at)
                ]
            else:
                parts = [self.load_scalar(self.offset(pointer, at * WORD), value.type)]
            self.receive(value, parts)
            at += word_count(value.type)

    def spill(self, values: Sequence[Value]) -> str:
        """A pointer to the values' words, good until the next use of the scratch space."""
        pointer = self.scratch(sum(word_count(value.type) for value in values))
        self.store_values(pointer, values)
        return pointer

    def as_word(self, value: Value) -> str:
        """The bits of a scalar's word, as an i64."""
        type, operand = self.widen(value.type, self.scalar(value)).split()
        return operand if type == "i64" else self.let(f"bitcast double {operand} to i64")

    # Index arithmetic, folded so that constant strides stay constant

    def times(self, a: str, b: str) -> str:
        if a == "0" or b == "1":
            return a
        if b == "0" or a == "1":
            return b
        x, y = number(a), number(b)
        if x is not None and y is not None and abs(x * y) < 2**63:
            return str(x * y)
        return self.let(f"mul nsw i64 {a}, {b}")

    def dot(self, left: Sequence[str], right: Sequence[str]) -> str:
        total = "0"
        for a, b in zip(left, right, strict=True):
            term = self.times(a, b)
            if term != "0":
                total = term if total == "0" else self.let(f"add nsw i64 {total}, {term}")
        return total

    # The support code, and failure

    def support(
        self, result: str, name: str, *arguments: object, part: str = "core", effects: str = ""
    ) -> str:
        """Call the support code. An argument is an int, or an operand with its type."""
        typed = [f"i64 {a}" if isinstance(a, int) else str(a) for a in arguments]
        symbol = f"@adsil_{name}"
        if symbol not in self.output.globals:
            self.unit.parts.add(part)
            types = ", ".join(argument.split()[0] for argument in typed)
            self.output.globals[symbol] = f"declare {result} {symbol}({types}) nounwind {effects}"
        call = f"call {result} {self.callee(symbol)}({', '.join(typed)})"
        if result != "void":
            return self.let(call)
        self.do(call)
        return ""

    def branch_rarely(self, condition: str, rare: str) -> None:
        """Go to a label if the condition holds, and otherwise carry on."""
        following = self.fresh("b")
        weights = self.output.metadata.add('!{!"branch_weights", i32 1, i32 1000000}')
        self.do(f"br i1 {condition}, label %{rare}, label %{following}, !prof {weights}")
        self.begin(following)

    @contextmanager
    def rarely(self, condition: str) -> Iterator[str]:
        """Write a block that runs if the condition holds. It ends itself; yields the way back."""
        rare = self.fresh("b")
        self.branch_rarely(condition, rare)
        lines, label = self.lines, self.label
        self.lines = []
        self.begin(rare)
        yield label
        self.cold += self.lines
        self.lines, self.label = lines, label

    @contextmanager
    def nowhere(self) -> Iterator[None]:
        """Write code that belongs to no line, or the line would seem to start there too."""
        suffix, self.suffix = self.suffix, self.no_line
        yield
        self.suffix = suffix

    def leave(self) -> None:
        """End the block by passing on a failure that is already recorded."""
        self.can_fail = True
        self.do("br label %failed")

    def leave_if(self, condition: str) -> None:
        self.can_fail = True
        self.branch_rarely(condition, "failed")

    def leave_unless_zero(self, status: str) -> None:
        self.leave_if(self.let(f"icmp ne i64 {status}, 0"))

    def fail(self, site: int, details: Sequence[Value | str] = ()) -> None:
        """End the block with a failure. A detail is a scalar, or an i64 operand."""
        if self.on_failure:
            self.do(f"br label %{self.on_failure}")
            return
        words = [self.as_word(d) if isinstance(d, Value) else d for d in details]
        if words[2:]:
            pointer = self.let(f"load ptr, ptr {self.field('%ctx', 'details')}")
            self.store_words(pointer, words[2:], 2)
        first, second = [*words, "0", "0"][:2]
        self.support(
            "void", "fail", "ptr %ctx", site, f"i64 {first}", f"i64 {second}", effects="cold"
        )
        self.leave()

    def fail_if(self, condition: str, site: int, details: Sequence[Value | str] = ()) -> None:
        with self.rarely(condition), self.nowhere():
            self.fail(site, details)

    def tag(self, region: object) -> str:
        return self.output.alias_tag(region) if self.options.optimises else ""
