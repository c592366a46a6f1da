"""The loop tree: counted loops and two-way branches as instructions that hold lists of others.

In this form, moving, joining or copying a loop is an operation on a list. It exists only while a
loop pass runs: `raising` makes it from blocks, and `flattening` turns it back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any, TypeGuard, cast

from adsil.ir import ops
from adsil.ir.module import Instruction, Value
from adsil.ir.source import Location
from adsil.ir.types import I64
from adsil.structs import dataclass

Body = list[Instruction]

# Not in the table of operations, since no IR holds them.
FOR, IF = (ops.Op(name, lambda *_: (), opaque=True) for name in ("for", "if"))


@dataclass(eq=False, slots=True)
class Arm:
    """Instructions that run in order, and the values that they hand on."""

    body: Body = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)
    params: list[Value] = field(default_factory=list)


class Compound(Instruction):
    """An instruction that holds arms."""

    __slots__ = ("arms",)

    def __init__(
        self,
        op: ops.Op,
        operands: list[Value],
        arms: Sequence[Arm],
        loc: Location,
        attrs: Mapping[str, Any],
    ) -> None:
        super().__init__(op, operands, [value.type for value in arms[0].yields], loc, attrs)
        self.arms = arms

    def add_result(self, like: Value) -> Value:
        self.results.append(Value(like.type, like.name, self))
        return self.results[-1]


class If(Compound):
    """Runs the first arm if its operand is true, and else the second. Gives what that yields."""

    __slots__ = ()

    def __init__(self, condition: Value, then: Arm, otherwise: Arm, loc: Location) -> None:
        super().__init__(IF, [condition], (then, otherwise), loc, {})


class For(Compound):
    """Runs its arm for each `index` from 0 up to `count`, which may be negative.

    The other operands are the first values of `carried`. What the arm yields is their next
    values, and the results are their last.

    `loop=n` marks a loop that the one with `reverses=n` reverses. Once that has been made to
    ascend it has `follows=n`: each of its iterations then belongs to the same one of the first.
    """

    __slots__ = ()

    def __init__(self, operands: list[Value], arm: Arm, loc: Location, **attrs: int) -> None:
        super().__init__(FOR, operands, (arm,), loc, attrs)

    @classmethod
    def over(cls, count: Value, loc: Location, **attrs: int) -> For:
        return cls([count], Arm(params=[Value(I64, "i")]), loc, **attrs)

    @property
    def arm(self) -> Arm:
        return self.arms[0]

    @property
    def body(self) -> Body:
        return self.arms[0].body

    @property
    def count(self) -> Value:
        return self.operands[0]

    @property
    def index(self) -> Value:
        return self.arms[0].params[0]

    @property
    def carried(self) -> list[Value]:
        return self.arms[0].params[1:]

    @property
    def is_innermost(self) -> bool:
        return not any(isinstance(instruction, For) for instruction in walk(self.body))

    def carry(self, param: Value, first: Value, following: Value) -> Value:
        """Pass one more value from iteration to iteration, and give the result that it ends as."""
        self.arm.params.append(param)
        self.operands.append(first)
        self.arm.yields.append(following)
        return self.add_result(param)

    def states(self) -> list[tuple[Value, Value, Value, Value]]:
        """For each carried value: itself, its first value, its next, and its result."""
        return list(
            zip(self.carried, self.operands[1:], self.arm.yields, self.results, strict=True)
        )

    def drop(self, param: Value) -> None:
        """Stop carrying a value, whose result then needs another definition."""
        position = self.carried.index(param)
        del self.arm.params[1 + position], self.operands[1 + position]
        del self.arm.yields[position], self.results[position]


# For `filter`, which then makes no call of Python code.
is_compound = cast("Callable[[Instruction], TypeGuard[Compound]]", Compound.__instancecheck__)


def walk(body: Iterable[Instruction]) -> Body:
    """Every instruction at any depth, each compound before what it holds."""
    found = []
    for instruction in body:
        found.append(instruction)
        if isinstance(instruction, Compound):
            for arm in instruction.arms:
                found += walk(arm.body)
    return found


def loop_paths(body: Iterable[Instruction], around: Sequence[For] = ()) -> dict[For, list[For]]:
    """Each loop at any depth, inner ones first, with those from the outermost down to itself."""
    found: dict[For, list[For]] = {}
    for node in filter(is_compound, body):
        path = [*around, node] if isinstance(node, For) else list(around)
        for arm in node.arms:
            found |= loop_paths(arm.body, path)
        found |= {node: path} if isinstance(node, For) else {}
    return found


def arms_in(instructions: Iterable[Instruction]) -> Iterator[Arm]:
    return (arm for i in filter(is_compound, instructions) for arm in i.arms)


def defined_in(instruction: Instruction) -> set[Value]:
    """The instruction's results, and all values that belong to its arms."""
    inside = walk([instruction])
    values = {result for i in inside for result in i.results}
    return values.union(*(arm.params for arm in arms_in(inside)))


def used_in(body: Iterable[Instruction]) -> set[Value]:
    """The values that real instructions use, at any depth."""
    inside = walk(body)
    values = {operand for i in inside if not i.op.is_debug for operand in i.operands}
    return values.union(*(arm.yields for arm in arms_in(inside)))


def size_of(body: Iterable[Instruction]) -> int:
    return sum(not instruction.op.is_debug for instruction in walk(body))


def substitute(arm: Arm, replacements: Mapping[Value, Value]) -> None:
    get = replacements.get
    inside = walk(arm.body)
    for instruction in inside:
        instruction.operands = [get(value, value) for value in instruction.operands]
    for holder in (arm, *arms_in(inside)):
        holder.yields = [get(value, value) for value in holder.yields]


def clone(body: Iterable[Instruction], values: dict[Value, Value]) -> Body:
    """Copy instructions, replacing what `values` maps and adding each new value to it."""
    copies, get = [], values.get
    for old in body:
        operands = [get(value, value) for value in old.operands]
        new: Instruction
        if isinstance(old, For):
            new = For(operands, _clone_arm(old.arm, values), old.loc, **old.attrs)
        elif isinstance(old, If):
            then, otherwise = (_clone_arm(arm, values) for arm in old.arms)
            new = If(operands[0], then, otherwise, old.loc)
        else:
            new = Instruction(old.op, operands, [r.type for r in old.results], old.loc, old.attrs)
        for result, twin in zip(old.results, new.results, strict=True):
            twin.name, values[result] = result.name, twin
        copies.append(new)
    return copies


def _clone_arm(arm: Arm, values: dict[Value, Value]) -> Arm:
    params = [Value(param.type, param.name) for param in arm.params]
    values.update(zip(arm.params, params, strict=True))
    body = clone(arm.body, values)
    return Arm(body, [values.get(value, value) for value in arm.yields], params)


def needed_for(body: Sequence[Instruction], values: Iterable[Value]) -> Body:
    """The instructions of a list that the values are computed from, in order."""
    wanted, found = set(values), []
    for instruction in reversed(body):
        if not wanted.isdisjoint(instruction.results):
            found.append(instruction)
            wanted |= used_in([instruction])
    return found[::-1]


def copy_into(value: Value, source: Value, loc: Location) -> Instruction:
    """An instruction that gives an existing value a new definition."""
    copy = Instruction(ops.copy, [source], (), loc, {})
    copy.results, value.definition = [value], copy
    return copy


def at_iteration(loop: For, values: Sequence[Value], index: Value) -> tuple[Body, list[Value]]:
    """Code that computes the values as they are in another iteration, and its results.

    They must not depend on what the loop carries, and the code must be known not to fail.
    """
    copies = {loop.index: index}
    body = clone(needed_for(loop.body, values), copies)
    for instruction in walk(body):
        if instruction.may_fail:
            instruction.attrs = {**instruction.attrs, "unchecked": True}
    return body, [copies.get(value, value) for value in values]


def not_recomputable(loop: For) -> set[Value]:
    """The values that `at_iteration` cannot give: they need what is carried, or an effect."""
    late = set(loop.carried)
    for i in loop.body:
        if not ((i.op.is_pure or i.op is ops.get) and late.isdisjoint(i.operands)):
            late.update(i.results)
    return late
