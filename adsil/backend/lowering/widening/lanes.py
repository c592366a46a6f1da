"""Values as vectors, and the mask of the lanes that are running."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from adsil.backend.lowering.body import BodyWriter
from adsil.backend.lowering.writer import number
from adsil.ir import ops
from adsil.ir.module import Value
from adsil.ir.types import I64

WIDTH = ops.WIDENED_LANES
MASK = f"<{WIDTH} x i1>"
WORDS = f"<{WIDTH} x i64>"
STEPS = f"<{', '.join(f'i64 {lane}' for lane in range(WIDTH))}>"


class Linear(NamedTuple):
    """An integer that is `first + lane * stride`."""

    first: str
    stride: str


class Delayed(NamedTuple):
    """Each lane has what the lane before it has for `source`. The first has `first`."""

    first: str
    source: Value


def vector_of(scalar: str) -> str:
    return f"<{WIDTH} x {scalar}>"


class Lanes:
    """A value that is not `varying` has one operand, in the writer as usual.

    Some lane is always running where code can fail or touch memory. The others hold any numbers,
    but never poison, so their integers wrap.
    """

    def __init__(self, writer: BodyWriter, varying: set[Value]) -> None:
        self.writer, self.let, self.varying = writer, writer.let, varying
        self.held: dict[Value, str | Linear | Delayed] = {}
        self.mask = ""  # empty while all lanes run
        self.way_out = ""  # the label at which the scalar loop takes over

    def type(self, value: Value) -> str:
        return vector_of(value.type.scalar.llvm)

    def splat(self, type: str, operand: str) -> str:
        if operand[0] != "%":
            return f"splat ({type} {operand})"
        vector = vector_of(type)
        one = self.let(f"insertelement {vector} poison, {type} {operand}, i64 0")
        everywhere = f"{vector_of('i32')} zeroinitializer"
        return self.let(f"shufflevector {vector} {one}, {vector} poison, {everywhere}")

    def vector(self, value: Value) -> str:
        if value not in self.varying:
            return self.splat(value.type.scalar.llvm, self.writer.scalar(value))
        held = self.held[value]
        if isinstance(held, str):
            return held
        if isinstance(held, Delayed):
            first, places = (
                self.splat(value.type.scalar.llvm, held.first),
                range(WIDTH - 1, 2 * WIDTH - 1),
            )
            return self.shuffle(self.type(value), first, self.vector(held.source), places)
        offsets = self.let(f"mul {WORDS} {self.splat('i64', held.stride)}, {STEPS}")
        return self.let(f"add {WORDS} {self.splat('i64', held.first)}, {offsets}")

    def linear(self, value: Value) -> Linear | None:
        if value not in self.varying:
            return Linear(self.writer.scalar(value), "0") if value.type is I64 else None
        held = self.held[value]
        return held if isinstance(held, Linear) else None

    def each(self, value: Value, idle: str = "") -> list[str]:
        """An operand for each lane. With `idle`, that for those which are not running."""
        if value not in self.varying:
            return [self.writer.scalar(value)] * WIDTH
        if (linear := self.linear(value)) and not (idle and self.mask):
            return [self.at(linear, lane) for lane in range(WIDTH)]
        return self.split(self.type(value), self.masked(value, idle))

    def at(self, linear: Linear, lane: int) -> str:
        return self.plus(linear.first, self.times(linear.stride, str(lane)))

    def split(self, type: str, vector: str) -> list[str]:
        return [self.let(f"extractelement {type} {vector}, i64 {lane}") for lane in range(WIDTH)]

    def assemble(self, type: str, operands: Sequence[str]) -> str:
        vector = "poison"
        for lane, operand in enumerate(operands):
            vector = self.let(
                f"insertelement {vector_of(type)} {vector}, {type} {operand}, i64 {lane}"
            )
        return vector

    def shuffle(self, type: str, a: str, b: str, places: range) -> str:
        listed = f"<{len(places)} x i32> <{', '.join(f'i32 {place}' for place in places)}>"
        return self.let(f"shufflevector {type} {a}, {type} {b}, {listed}")

    def plus(self, a: str, b: str) -> str:
        return b if a == "0" else a if b == "0" else self.let(f"add i64 {a}, {b}")

    def times(self, a: str, b: str) -> str:
        if "0" in (a, b) or "1" in (a, b) or None not in (number(a), number(b)):
            return self.writer.times(a, b)
        return self.let(f"mul i64 {a}, {b}")

    # The mask

    def choose(self, condition: str, type: str, yes: str, no: str) -> str:
        return self.let(f"select {MASK} {condition}, {type} {yes}, {type} {no}")

    def masked(self, value: Value, idle: str) -> str:
        """Its vector, with a literal in the lanes that are not running."""
        vector = self.vector(value)
        if not (self.mask and idle):
            return vector
        filler = self.splat(value.type.scalar.llvm, idle)
        return self.choose(self.mask, self.type(value), vector, filler)

    def running(self, condition: str) -> str:
        return self.let(f"and {MASK} {self.mask}, {condition}") if self.mask else condition

    def negated(self, condition: str) -> str:
        return self.let(f"xor {MASK} {condition}, splat (i1 true)")

    def any(self, condition: str) -> str:
        return self.let(f"call i1 @llvm.vector.reduce.or.v{WIDTH}i1({MASK} {condition})")

    def leave_if_any(self, condition: str) -> None:
        self.writer.branch_rarely(self.any(self.running(condition)), self.way_out)

    def is_minus_zero(self, like: Value, vector: str) -> str:
        bits = like.type.scalar.bits
        words = self.let(f"bitcast {self.type(like)} {vector} to {vector_of(f'i{bits}')}")
        return self.let(
            f"icmp eq {vector_of(f'i{bits}')} {words}, splat (i{bits} {-(1 << bits - 1)})"
        )

    def total(self, type: str, start: str, vector: str, flags: str = "") -> str:
        """Without `reassoc`, the lanes are added one after another."""
        operands = f"{type} {start}, {vector_of(type)} {vector}"
        return self.let(f"call {flags} {type} @llvm.vector.reduce.fadd({operands})")

    # Control flow

    def when(
        self, condition: str, run: Callable[[], list[tuple[str, str]]], otherwise: str
    ) -> list[tuple[str, str]]:
        writer = self.writer
        before, inside, after = writer.label, writer.fresh("b"), writer.fresh("b")
        writer.do(f"br i1 {condition}, label %{inside}, label %{after}")
        writer.begin(inside)
        results, last = run(), writer.label
        writer.do(f"br label %{after}")
        writer.begin(after)
        return [
            (type, self.let(f"phi {type} [{name}, %{last}], [{otherwise}, %{before}]"))
            for type, name in results
        ]

    def open_loop(
        self, firsts: list[tuple[str, str]]
    ) -> tuple[list[str], Callable[[list[str]], None]]:
        """Start a header. Gives its phis, and what jumps back to it with their next operands."""
        writer = self.writer
        before, head, names = writer.label, writer.fresh("b"), [writer.fresh() for _ in firsts]
        writer.do(f"br label %{head}")
        writer.begin(head)
        line = len(writer.lines) - 1

        def close(following: list[str]) -> None:
            for name, (type, first), later in zip(names, firsts, following, strict=True):
                ways = f"[{first}, %{before}], [{later}, %{writer.label}]"
                writer.lines[line] += f"\n{name} = phi {type} {ways}"
            writer.do(f"br label %{head}{writer.hints.left_alone()}")

        return names, close
