"""Appends instructions to a block, and builds the common shapes of control flow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from adsil.ir import ops
from adsil.ir.build.folding import fold
from adsil.ir.module import ZEROS, Block, Const, Edge, Function, Instruction, Symbol, Value, const
from adsil.ir.source import Location
from adsil.ir.types import F32, F64, I1, I64, Type

Operand = Value | float  # a Python number stands for its literal

ZERO, ONE = const(0), const(1)

_type_of = attrgetter("type")
_are_values = frozenset({Value, Const}).issuperset


def _values(operands: Iterable[Operand]) -> list[Value]:
    return [operand if isinstance(operand, Value) else const(operand) for operand in operands]


def _operands(op: ops.Op, operands: Sequence[Operand]) -> list[Value]:
    """In arithmetic or a store, a Python float has the type of the floats beside it."""
    if _are_values(map(type, operands)):
        return list(operands)  # type: ignore[arg-type]
    values = _values(operands)
    if float in map(type, operands) and not (op.opaque or op.is_terminator):
        beside = next((v.type for v in values if F32 in (v.type, v.type.element)), F64).scalar
        return [
            const(o, beside) if type(o) is float else v
            for o, v in zip(operands, values, strict=True)
        ]
    return values


def _unchecked(rank: int) -> dict[str, bool]:
    return {"unchecked": True} if rank else {}


class Builder:
    """An IR builder. It appends to `block`, at the location `loc`; set either at will."""

    def __init__(self, function: Function, block: Block, loc: Location) -> None:
        self.function = function
        self.block = block
        self.loc = loc

    @classmethod
    def at_entry(cls, function: Function) -> Builder:
        return cls(function, function.entry, function.start())

    def emit(self, op: ops.Op, *operands: Operand, **attrs: Any) -> Instruction:
        """Append an instruction. A flag is an attribute that is True; leave it out for False."""
        values = _operands(op, operands)
        types = op.signature([*map(_type_of, values)], attrs)
        instruction = Instruction(op, values, types, self.loc, attrs)
        self.block.instructions.append(instruction)
        return instruction

    def op(self, op: ops.Op, *operands: Operand, **attrs: Any) -> Value:
        """Append an instruction that has one result, and return that."""
        return self.emit(op, *operands, **attrs).results[0]

    def folded(self, op: ops.Op, *operands: Operand, **attrs: Any) -> Value:
        """Like `op`, but literals give a literal and no instruction."""
        values = _operands(op, operands)
        return fold(op, values, attrs) or self.op(op, *values, **attrs)

    def cmp(self, predicate: str, a: Operand, b: Operand) -> Value:
        return self.op(ops.cmp, a, b, predicate=predicate)

    def convert(self, value: Value, type: Type) -> Value:
        """A scalar in another type, as C converts it. Only `to_int` makes a float an integer."""
        if value.type is type:
            return value
        if type is I1:
            return self.folded(ops.cmp, value, ZEROS[value.type], predicate="ne")
        if value.type is I1:
            return self.folded(ops.select, value, const(1, type), ZEROS[type])
        if value.type is I64 and type is F64:
            return self.folded(ops.to_float, value)
        return self.folded(ops.convert, value, type=type)

    def call(self, callee: Function, args: Iterable[Operand]) -> list[Value]:
        types = tuple(callee.result_types)
        return self.emit(ops.call, *args, callee=Symbol(callee.name), types=types).results

    def shape(self, array: Value) -> list[Value]:
        later = [self.op(ops.len_, array, axis=axis) for axis in range(1, array.type.rank)]
        return [self.op(ops.len_, array), *later] if array.type.rank else []

    def new_array(self, element: Type | None, shape: Sequence[Operand], **flags: bool) -> Value:
        """An array whose sizes are known not to be negative."""
        return self.op(ops.alloc_array, *shape, type=element, **flags, **_unchecked(len(shape)))

    def read(self, array: Value, *index: Operand) -> Value:
        """An element that is known to be in range."""
        return self.op(ops.get, array, *index, **_unchecked(array.type.rank))

    def write(self, array: Value, *index_and_value: Operand, op: ops.Op = ops.set_) -> Instruction:
        """`set` or `accumulate` an element that is known to be in range."""
        return self.emit(op, array, *index_and_value, **_unchecked(array.type.rank))

    def added(self, total: Value, update: Instruction) -> Value:
        """What an `accumulate` makes of an element that holds `total`."""
        flags = {} if "ordered" in update.attrs else {"reorder": True}
        return self.op(ops.add, total, update.operands[-1], **flags)

    def index_op(self, op: ops.Op, left: Operand, right: Operand) -> Value:
        """`add`, `sub` or `mul` of integers that cannot overflow, folded where that is plain."""
        a, b = _values((left, right))
        if type(a) is type(b) is Const and (literal := fold(op, (a, b), {})):
            return literal
        identity = ONE if op is ops.mul else ZERO
        if b is identity:
            return a
        if a is identity and op is not ops.sub:
            return b
        if op is ops.mul and ZERO in (a, b):
            return ZERO
        return self.op(op, a, b, unchecked=True)

    def br(self, target: Block, args: Iterable[Operand] = ()) -> None:
        self.emit(ops.br).edges = [Edge(target, _values(args))]

    def cond_br(self, condition: Operand, if_true: Edge, if_false: Edge) -> None:
        self.emit(ops.cond_br, condition).edges = [if_true, if_false]

    def return_(self, values: Iterable[Operand] = ()) -> None:
        self.emit(ops.return_, *values)

    def fold(
        self,
        count: Operand,
        initial: Sequence[Operand],
        body: Callable[[Value, list[Value]], Sequence[Operand]],
    ) -> list[Value]:
        """Loop over `range(count)`. `body` takes the index and the state, and gives the next."""
        start = _values((0, *initial))
        head = self.function.add_block("head", [value.type for value in start])
        inside, after = self.function.add_block("body"), Block("done")
        self.br(head, start)
        index, *state = head.params
        self.block = head
        self.cond_br(self.cmp("lt", index, count), Edge(inside), Edge(after))
        self.block = inside
        following = body(index, list(state))
        self.br(head, [self.index_op(ops.add, index, 1), *following])
        self.function.blocks.append(after)
        self.block = after
        return state

    def for_each(self, shape: Sequence[Operand], body: Callable[[list[Value]], object]) -> None:
        """Loop over every index of `shape`, the last axis fastest."""

        def nest(index: list[Value]) -> list[Value]:
            if len(index) == len(shape):
                body(index)
            else:
                self.fold(shape[len(index)], (), lambda i, _: nest([*index, i]))
            return []

        nest([])

    @contextmanager
    def when(self, condition: Operand) -> Iterator[None]:
        """What is built inside runs only if the condition holds."""
        inside, after = self.function.add_block("then"), Block("done")
        self.cond_br(condition, Edge(inside), Edge(after))
        self.block = inside
        yield
        self.br(after)
        self.function.blocks.append(after)
        self.block = after
