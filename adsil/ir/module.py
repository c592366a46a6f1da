"""Modules, functions, blocks, instructions and values.

There are no use lists. A pass gathers its replacements in a dict and applies them in one sweep
with `Function.substitute`, which keeps it linear and keeps these objects small.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

from adsil.ir.ops.attributes import RULE_ROLES as RULE_ROLES
from adsil.ir.ops.attributes import Symbol as Symbol
from adsil.ir.ops.table import Op
from adsil.ir.source import Frame, Location, Scope
from adsil.ir.types import F64, FLOATS, I1, I64, SCALARS, Type


class Value:
    """A result of an instruction or a parameter of a block. `name` is a hint for the printer."""

    __slots__ = ("definition", "name", "type")

    def __init__(self, type: Type, name: str = "", definition: Instruction | None = None) -> None:
        self.type = type
        self.name = name
        self.definition = definition  # None for a parameter or a literal

    def __repr__(self) -> str:
        return f"%{self.name or format(id(self), 'x')}: {self.type}"


class Const(Value):
    """A literal, made by `const` or `unset`. Equal literals are one object."""

    __slots__ = ("value",)

    def __init__(self, type: Type, value: Any) -> None:
        super().__init__(type)
        self.value = value  # None when unset

    def __repr__(self) -> str:
        return f"unset<{self.type}>" if self.value is None else repr(self.value)


_LITERALS: dict[tuple[Type, object], Const] = {}


def _literal(type: Type, key: object, value: object) -> Const:
    return _LITERALS.get((type, key)) or _LITERALS.setdefault((type, key), Const(type, value))


def const(value: float, type: Type | None = None) -> Const:
    """The literal for a Python bool, int or float: by default an i1, an i64 or an f64."""
    if type is None:
        type = F64 if isinstance(value, float) else I1 if isinstance(value, bool) else I64
    if not type.is_float:
        return _literal(type, value, value)
    value = float(value) if type is F64 else type.scalar.nearest(value)
    return _literal(type, struct.pack("d", value), value)


def unset(type: Type) -> Const:
    """No value. It may be passed on, stored on a tape or bound to a variable, but not used."""
    return _literal(type, None, None)


def is_unset(value: Value) -> bool:
    return isinstance(value, Const) and value.value is None


ZEROS = {type: const(type.scalar.python(0), type) for type in SCALARS}


@cache
def absent(type: Type) -> Const:
    """Addition's identity, which derivative code reads as "no derivative": see `ops.scale`."""
    return const(-0.0, type)


NO_DERIVATIVE = absent(F64)
ABSENT = frozenset(map(absent, FLOATS))


class Edge:
    """A jump to a block, with a value for each of its parameters."""

    __slots__ = ("args", "block")

    def __init__(self, block: Block, args: Iterable[Value] = ()) -> None:
        self.block = block
        self.args = list(args)


class Instruction:
    """One operation. `attrs` may be shared between instructions: replace it, never change it."""

    __slots__ = ("attrs", "edges", "loc", "op", "operands", "results")

    def __init__(
        self,
        op: Op,
        operands: list[Value],
        types: Sequence[Type],
        loc: Location,
        attrs: Mapping[str, Any],
        edges: Sequence[Edge] = (),
    ) -> None:
        self.op = op
        self.operands = operands
        if len(types) == 1:  # nearly all, and worth the shortcut
            self.results = [Value(types[0], "", self)]
        else:
            self.results = [Value(type, "", self) for type in types] if types else []
        self.loc = loc
        self.attrs = attrs
        self.edges = edges

    def __repr__(self) -> str:
        return f"{self.results} = {self.op.name} {self.operands} {dict(self.attrs)}"

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def may_fail(self) -> bool:
        """Whether running this can raise an error, so that it must stay even if unused."""
        fails = self.op.fails
        return fails is not None and "unchecked" not in self.attrs and fails(self.operands)

    def uses(self) -> list[Value]:
        """The operands, then the arguments of each edge."""
        if not self.edges:
            return self.operands
        return self.operands + [arg for edge in self.edges for arg in edge.args]


class Block:
    """Parameters, then instructions of which the last, and only the last, is a terminator."""

    __slots__ = ("instructions", "name", "params")

    def __init__(self, name: str = "", params: Iterable[Value] = ()) -> None:
        self.name = name
        self.params = list(params)
        self.instructions: list[Instruction] = []

    def __repr__(self) -> str:
        return f"block {self.name or format(id(self), 'x')}"

    @property
    def terminator(self) -> Instruction:
        return self.instructions[-1]

    def successors(self) -> list[Block]:
        return [edge.block for edge in self.instructions[-1].edges]

    def add_param(self, type: Type, name: str = "") -> Value:
        self.params.append(Value(type, name))
        return self.params[-1]


_instructions_of = attrgetter("instructions")


def symbols_in(attrs: Mapping[str, Any]) -> list[Symbol]:
    values = (*attrs.values(), *attrs.get("workers", ()))
    return [value for value in values if isinstance(value, Symbol)]


class Function:
    """A control-flow graph of blocks.

    The first block is the entry: its parameters are the function's, and nothing jumps to it.
    `name` is the symbol and `frame.name` what a debugger calls it. docs/ir.md lists the `attrs`.
    """

    def __init__(
        self, name: str, params: Iterable[Value], result_types: Iterable[Type], frame: Frame
    ) -> None:
        self.name = name
        self.result_types = list(result_types)
        self.frame = frame
        self.blocks = [Block("entry", params)]
        self.attrs: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"@{self.name}"

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    @property
    def params(self) -> list[Value]:
        return self.blocks[0].params

    def start(self) -> Location:
        """Where the function is defined, in a new scope: for code that no line asked for."""
        frame = self.frame
        return Location(
            frame.file, frame.line, frame.column, Scope(frame, frame.line, frame.column)
        )

    def add_block(self, name: str = "", types: Iterable[Type] = ()) -> Block:
        self.blocks.append(Block(name, map(Value, types)))
        return self.blocks[-1]

    def instructions(self) -> Iterator[Instruction]:
        return chain.from_iterable(map(_instructions_of, self.blocks))

    def references(self) -> list[str]:
        """The functions that this one calls or names as its rules, each once."""
        calls = [i for block in self.blocks for i in block.instructions if i.op.opaque]
        holders = [self.attrs, *(call.attrs for call in calls)]
        return list(dict.fromkeys(str(name) for attrs in holders for name in symbols_in(attrs)))

    def substitute(self, replacements: dict[Value, Value]) -> None:
        """Replace every use of each key. A replacement may itself be replaced."""
        if not replacements:
            return
        for value in replacements:
            resolve(value, replacements)
        get, is_unaffected = replacements.get, replacements.keys().isdisjoint
        for block in self.blocks:
            for instruction in block.instructions:
                if not is_unaffected(instruction.operands):
                    instruction.operands = [get(v, v) for v in instruction.operands]
                for edge in instruction.edges:
                    if not is_unaffected(edge.args):
                        edge.args = [get(v, v) for v in edge.args]


def resolve(value: Value, replacements: dict[Value, Value]) -> Value:
    """The end of the chain of replacements from `value`, which is shortened on the way."""
    end = value
    while end in replacements:
        end = replacements[end]
    while value is not end:
        replacements[value], value = end, replacements[value]
    return end


class Module:
    """Functions by name."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.field_count = 0  # one more than the highest `field` of any tape access
        self.roots: Sequence[str] = ()  # while passes run: if any, only what these reach matters
        self.has_extra_exchanges = False  # for derivatives that only a debugger wants

    def add(self, function: Function) -> Function:
        """Add a function, renaming it `name.1`, `name.2`, ... if its name is taken."""
        stem, number = function.name, 0
        while function.name in self.functions:
            number += 1
            function.name = f"{stem}.{number}"
        self.functions[function.name] = function
        return function

    def new_field(self) -> int:
        """A number that marks the tape accesses which belong together."""
        self.field_count += 1
        return self.field_count - 1

    def reachable(self, roots: Iterable[str]) -> list[Function]:
        """The named functions and all that they refer to."""
        names = list(dict.fromkeys(roots))
        seen = set(names)
        for name in names:
            fresh = [other for other in self.functions[name].references() if other not in seen]
            seen.update(fresh)
            names += fresh
        return [self.functions[name] for name in names]
