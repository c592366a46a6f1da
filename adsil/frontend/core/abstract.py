"""Abstract values: the compile-time part of a value, called `aval` for short.

A value crosses a join, a loop's header, a call or a tape as an aval and flat IR values.
`Widener.absorb` finds an aval that fits several values, `flatten` gives a value's run-time part
under it, and `rebuild` is the way back.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any

from adsil.frontend.core import escapes
from adsil.frontend.core.context import Context
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import (
    LOST,
    OF_CLASS,
    Choice,
    Fact,
    Numeric,
    Part,
    PyValue,
    Scalar,
    Staged,
    is_label,
    is_numpy,
    kind_of,
)
from adsil.ir import ops
from adsil.ir.module import Block, Edge, Value, const, unset
from adsil.ir.types import F64, I1, I64, Type
from adsil.structs import dataclass


@dataclass(frozen=True, eq=False, slots=True)
class Fixed:
    """One constant, or one store that is older than the paths in question."""

    value: Any


class Doubt(IntEnum):
    NONE = 0
    FLAGGED = 1  # a run-time flag settles it
    LOST = 2  # nothing does


@dataclass(frozen=True, slots=True)
class Number:
    type: Type
    numpy: bool
    mixed: bool = False  # a float that may be an int
    python: Doubt = Doubt.NONE  # whether a number of NumPy's may be Python's

    def merges_with(self, other: Number) -> bool:
        return self.type is other.type or {self.type, other.type} == {F64, I64}


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """A tuple, a slice or a staged value, part by part."""

    cls: type
    key: Any
    parts: tuple[AbstractValue, ...]
    origins: frozenset[Hashable] = frozenset()  # this and `shared` as in `Store`
    shared: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Either:
    options: tuple[AbstractValue, ...]


AbstractValue = Fixed | Number | Node | Either | Fact | Type
NO_FACT = Fact(None)


def same_constant(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, float):
        return const(a) is const(b)
    return isinstance(a, (int, str, bytes, range, frozenset)) and bool(a == b)


def number_of(value: PyValue) -> Number | None:
    if type(value) is Scalar:
        flag = value.is_python
        doubt = Doubt.NONE if flag is None else Doubt.LOST if flag is LOST else Doubt.FLAGGED
        return Number(value.value.type, value.numpy, value.is_int is not None, doubt)
    if type(value) not in OF_CLASS:
        return None  # a member of an IntEnum keeps its identity
    return Number(OF_CLASS[type(value)], is_numpy(value))


def parts_of(ctx: Context, value: PyValue) -> tuple[Any, Sequence[PyValue]]:
    if isinstance(value, tuple):
        return len(value), value
    if type(value) is slice:
        return None, (value.start, value.stop, value.step)
    key, parts = value.flatten(ctx)
    return key, parts


def is_local(fact: Fact) -> bool:
    return type(fact.value) is Value or getattr(fact.value, "is_local", False)


def is_number(value: PyValue) -> bool:
    return number_of(value) is not None


def share_stores(ctx: Context, value: PyValue, origins: frozenset[Hashable] = frozenset()) -> None:
    """Mark the stores within a value as having copies, which also come from `origins`."""
    pending, seen = [value], set()
    while pending:
        value = pending.pop()
        if isinstance(value, Store) and value not in seen and hasattr(value, "cls"):
            seen.add(value)
            value.origins |= origins
            escapes.share(ctx, value)
            pending += value.slots.values()
        elif isinstance(value, tuple) or type(value) is Choice:
            pending += value if isinstance(value, tuple) else value.options


def generalise(aval: AbstractValue) -> AbstractValue:
    """Make a constant number a run-time one."""
    return (type(aval) is Fixed and number_of(aval.value)) or aval


def types_of(aval: AbstractValue) -> list[Type]:
    if type(aval) is Number:
        return [aval.type, *[I1] * (aval.mixed + (aval.python is Doubt.FLAGGED))]
    if type(aval) is Node:
        return [type for part in aval.parts for type in types_of(part)]
    if type(aval) is Either:
        return [I64, *(type for option in aval.options for type in types_of(option))]
    return [aval] if isinstance(aval, Type) else []


def walk(aval: AbstractValue) -> Iterator[AbstractValue]:
    pending = [aval]
    while pending:
        aval = pending.pop()
        yield aval
        pending += aval.parts if type(aval) is Node else getattr(aval, "options", ())


def without_run_time_facts(aval: AbstractValue) -> AbstractValue | None:
    """The aval with a gap, for `absorb` to fill, wherever it names an IR value."""
    if type(aval) is Node:
        return replace(aval, parts=tuple(map(without_run_time_facts, aval.parts)))  # type: ignore[arg-type]
    if type(aval) is Either:
        return Either(tuple(map(without_run_time_facts, aval.options)))  # type: ignore[arg-type]
    return None if type(aval) is Fact and is_local(aval) else aval


def flatten(
    ctx: Context, aval: AbstractValue, value: Part, out: list[Value], old: int | None
) -> None:
    """Append the run-time part of a value that fits the aval.

    Stores of depth `old` or less, or all if it is None, live on beside their copies.
    """
    if type(aval) is Fixed or type(aval) is Fact or aval is None:
        return
    if ctx.attempt.revisions:  # this code will be thrown away, and the value may have moved
        out += map(Value, types_of(aval))
        if old is None:
            share_stores(ctx, value)
        return
    if type(value) is Choice:
        _flatten_choice(ctx, aval, value, out, old)
    elif type(aval) is Number:
        out += _flatten_number(ctx, aval, value)
        if aval.python is Doubt.FLAGGED:
            out.append(getattr(value, "is_python", None) or const(not is_numpy(value)))
    elif type(aval) is Node:
        if isinstance(value, Store) and (old is None or value.born.depth <= old):
            escapes.share(ctx, value)
        for part, item in zip(aval.parts, parts_of(ctx, value)[1], strict=True):
            flatten(ctx, part, item, out, old)
    elif type(aval) is Either:
        chosen = _position(ctx, aval, value)
        out.append(const(chosen))
        for index, option in enumerate(aval.options):
            if index == chosen:
                flatten(ctx, option, value, out, old)
            else:
                out += map(unset, types_of(option))
    else:
        out.append(value)


def _flatten_number(ctx: Context, aval: Number, value: Numeric) -> list[Value]:
    number = ctx.ir(value, aval.type)
    if not aval.mixed:
        return [number]
    if kind_of(value) is float:
        return [number, getattr(value, "is_int", None) or const(False)]
    if type(value) is Scalar:
        exact = ctx.builder.cmp("eq", ctx.builder.op(ops.to_int, number), value.value)
    else:
        exact = const(bool(float(value) == value))
    if exact is not const(True):
        message = "this integer shares a variable with floats, and is too large for one"
        ctx.builder.emit(ops.check, exact, error="OverflowError", message=message)
    return [number, const(True)]


def _position(ctx: Context, aval: Either, value: PyValue) -> int:
    number = number_of(value)
    for index, option in enumerate(aval.options):
        if type(option) is Fixed:
            fits = same_constant(option.value, value)
        elif type(option) is Number:
            fits = number is not None and option.merges_with(number)
        else:
            assert type(option) is Node
            fits = option.cls is type(value) and option.key == parts_of(ctx, value)[0]
        if fits:
            return index
    raise AssertionError("the value was not absorbed")


def _flatten_choice(
    ctx: Context, aval: AbstractValue, choice: Choice, out: list[Value], old: int | None
) -> None:
    builder = ctx.builder
    block, size, count = builder.block, len(builder.block.instructions), len(ctx.function.blocks)

    options = aval.options if type(aval) is Either else ()
    if len(choice.options) <= len(options) and all(
        type(option) is Fixed and is_label(option.value) and same_constant(option.value, label)
        for option, label in zip(options, choice.options, strict=False)
    ):
        out += choice.tag, *map(unset, types_of(aval)[1:])
        return

    def row(index: int) -> list[Value]:
        values: list[Value] = []
        flatten(ctx, aval, choice.options[index], values, old)
        return values

    rows = {index: row(index) for index in choice.possible}
    converts = builder.block is not block or len(block.instructions) > size
    if type(aval) is Either and not converts and len({r[0] for r in rows.values()}) == len(rows):
        # The options' parts lie side by side, so only the tag needs translating.
        tags, *columns = zip(*rows.values(), strict=True)
        tag = choice.tag
        if list(tags) != [const(index) for index in rows]:
            tag = tags[0]
            for index, new in list(zip(rows, tags, strict=True))[1:]:
                tag = builder.op(ops.select, builder.cmp("eq", choice.tag, index), new, tag)
        out.append(tag)
        out += (next((v for v in c if v is not unset(v.type)), c[0]) for c in columns)
        return
    # An option's parts may only be touched where it is the one chosen.
    del block.instructions[size:], ctx.function.blocks[count:]
    builder.block, after = block, Block("joined", map(Value, types_of(aval)))
    for index in choice.possible[:-1]:
        chosen, other = ctx.function.add_block("case"), ctx.function.add_block("else")
        builder.cond_br(builder.cmp("eq", choice.tag, index), Edge(chosen), Edge(other))
        builder.block = chosen
        builder.br(after, row(index))
        builder.block = other
    builder.br(after, row(choice.possible[-1]))
    ctx.function.blocks.append(after)
    builder.block = after
    out += after.params


def rebuild(
    ctx: Context, aval: AbstractValue, values: Iterator[Value], optional: bool = False
) -> Part:
    """The value of this aval whose run-time part comes next. `optional` parts may be unset."""
    if type(aval) is Fixed:
        return aval.value
    if type(aval) is Number:
        number = Scalar(next(values), aval.numpy, None, next(values) if aval.mixed else None)
        if aval.python:
            number.is_python = next(values) if aval.python is Doubt.FLAGGED else LOST
        return number
    if type(aval) is Either:
        tag = next(values)
        return Choice(tag, [rebuild(ctx, option, values, True) for option in aval.options])
    if isinstance(aval, Type):
        return next(values)
    if type(aval) is not Node:
        is_valid = type(aval) is Fact and not (optional and is_local(aval))
        return aval if is_valid else NO_FACT
    parts = [rebuild(ctx, part, values, optional) for part in aval.parts]
    if issubclass(aval.cls, tuple):
        return tuple.__new__(aval.cls, parts)
    if aval.cls is slice:
        return slice(*parts)
    assert issubclass(aval.cls, Staged)
    value = aval.cls.rebuild(ctx, aval.key, parts)
    if isinstance(value, Store):
        value.origins, value.shared = aval.origins, aval.shared
    return value
