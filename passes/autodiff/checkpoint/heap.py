"""Shape analysis: which kinds of lists and objects a loop reaches, and through which slots."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import Aliasing, Region, returned
from adsil.ir.module import Const, Function, Instruction, Module, Value, const
from adsil.ir.types import TAPE, Type


class Slot(NamedTuple):
    field: int
    offset: int
    type: Type
    held: Kind | None  # of the tape or the array in it
    is_written: bool


@dataclass(eq=False)
class Kind:
    """Tapes of one layout, or arrays of one type and region."""

    type: Type
    fixed: list[Slot] = field(default_factory=list)
    parts: list[Slot] = field(default_factory=list)  # of each item of a list
    width: int = 0
    is_written: bool = False  # of arrays: in place
    is_reshaped: bool = False


class Heap(NamedTuple):
    """What a loop can reach from its `roots`, which are among its state and its inputs."""

    roots: dict[Value, Kind]
    kinds: list[Kind]

    @property
    def changes_floats(self) -> bool:
        slots = (slot for kind in self.kinds for slot in (*kind.fixed, *kind.parts))
        return any(s.is_written and s.type.holds_floats for s in slots) or any(
            kind.is_written and kind.type.holds_floats for kind in self.kinds
        )


def _content(access: Instruction) -> Value:
    return access.result if access.op is ops.get else access.operands[-1]


def _place(access: Instruction) -> tuple[int, int]:
    return access.attrs["field"], access.attrs.get("offset", 0)


class Shapes:
    """Tapes that meet, in a variable or in a slot, are of one class."""

    def __init__(self, module: Module, function: Function, aliasing: Aliasing) -> None:
        self._aliasing = aliasing
        self._parent: dict[Hashable, Hashable] = {}
        self._later: dict[Value, list[Value]] = defaultdict(list)  # of arrays
        self._widths: dict[int, int] = {}  # of the items of lists, by field
        accesses = []
        for instruction in (i for f in module.reachable([function.name]) for i in f.instructions()):
            for source, target in _flows(module, instruction):
                if source.type is TAPE:
                    self._unite(source, target)
                elif source.type.is_array:
                    self._later[source].append(target)
            if "field" in instruction.attrs:
                accesses.append(instruction)
                self._unite(instruction.operands[0], instruction.attrs["field"])
                if _content(instruction).type is TAPE:
                    self._unite(_content(instruction), _place(instruction))
                if "item" in instruction.attrs:
                    self._widths[instruction.attrs["field"]] = instruction.attrs["item"][0]
        self._irregular = {self._find(a.operands[0]) for a in accesses if not self._is_regular(a)}

    def barred(self, outside: Iterable[Value], code: Sequence[Instruction]) -> Set[Value]:
        """The tapes that the code may not use if it is to run twice.

        They are older than it, and either have no known layout, or grow as a history does.
        """
        classes = set(self._irregular)
        inner: dict[Hashable, list[Hashable]] = defaultdict(list)
        own = {i.result for i in code if i.op is ops.alloc_tape}
        for instruction in code:
            tapes = [self._find(value) for value in instruction.operands if value.type is TAPE]
            if "field" in instruction.attrs:
                if _content(instruction).type is TAPE:
                    inner[tapes[0]].append(self._find(_place(instruction)))
            elif instruction.op.writes and own.isdisjoint(instruction.operands):
                classes.update(tapes)
        pending = [self._find(value) for value in outside if value.type is TAPE]
        for found in pending:
            pending += inner.pop(found, ())
        classes.intersection_update(pending)
        return {v for i in code for v in i.uses() if v.type is TAPE and self._find(v) in classes}

    def heap(
        self,
        given: Sequence[Value],
        code: Sequence[Instruction],
        written: Set[Region],
        changed: Set[Region],
    ) -> Heap | None:
        """None if a copy would not do. The code writes `written`, and what follows `changed`."""
        region = self._aliasing.region
        accesses: dict[Hashable, dict[tuple[int, int], list[Instruction]]] = defaultdict(dict)
        for access in (i for i in code if "field" in i.attrs):
            accesses[self._find(access.operands[0])].setdefault(_place(access), []).append(access)
        reshaped = {region(i.operands[0]) for i in code if i.op in (ops.reshape, ops.is_dense)}
        kinds: dict[Hashable, Kind] = {}
        pending: list[tuple[Kind, Hashable]] = []

        def kind_of(value: Value, place: Hashable) -> Kind:
            key = self._find(place) if value.type is TAPE else (region(value), value.type)
            if key not in kinds:
                kind = kinds[key] = Kind(value.type)
                if value.type is TAPE:
                    pending.append((kind, key))
                else:
                    kind.is_written = region(value) in written
                    kind.is_reshaped = region(value) in reshaped
            return kinds[key]

        roots = {value: kind_of(value, value) for value in given if value.type is TAPE}
        regions = set()
        for kind, key in pending:
            fixed: dict[int, Slot] = {}
            for place, users in sorted(accesses[key].items()):
                contents = [*map(_content, users)]
                content = next((c for c in contents if not isinstance(c, Const)), contents[0])
                held = kind_of(content, place) if content.type.is_memory else None
                regions |= {region(content)} if content.type.is_array else set()
                slot = Slot(*place, content.type, held, any(u.op is not ops.get for u in users))
                if slot.field in self._widths:
                    kind.width = self._widths[slot.field]
                    kind.parts.append(slot)
                elif fixed.setdefault(slot.offset, slot).field == slot.field:
                    fixed[slot.offset] = slot
                else:
                    return None
            kind.fixed = [fixed[offset] for offset in sorted(fixed)]
        arrays = [value for value in given if value.type.is_array and region(value) in regions]
        roots |= {array: kind_of(array, array) for array in arrays}
        has_refs = any(kind.type.is_array and not kind.type.rank for kind in kinds.values())
        if has_refs or self._keeps_view(code, arrays, regions & set(changed)):
            return None
        return Heap(roots, list(kinds.values()))

    def _keeps_view(
        self, code: Sequence[Instruction], roots: Sequence[Value], regions: Set[Region]
    ) -> bool:
        """Whether a new view may outlive its iteration. Its copy would lie apart from its base."""
        region = self._aliasing.region
        views = [i.result for i in code if i.op.is_view and region(i.result) in regions]
        seen = set(views)
        for view in views:
            fresh = [value for value in self._later[view] if value not in seen]
            seen.update(fresh)
            views += fresh
        stored = (i.operands[-1] for i in code if i.op is ops.set_)
        return not seen.isdisjoint([*roots, *stored])

    def _is_regular(self, access: Instruction) -> bool:
        return access.operands[1] is const(0) or access.attrs["field"] in self._widths

    def _find(self, node: Hashable) -> Hashable:
        parent = self._parent
        while node in parent:
            parent[node] = parent.get(parent[node], parent[node])
            node = parent[node]
        return node

    def _unite(self, a: Hashable, b: Hashable) -> None:
        if not isinstance(a, Const) and (a := self._find(a)) != (b := self._find(b)):
            self._parent[a] = b


def _flows(module: Module, instruction: Instruction) -> Iterator[tuple[Value, Value]]:
    for edge in instruction.edges:
        yield from zip(edge.args, edge.block.params, strict=True)
    if instruction.op is ops.call:
        callee = module.functions[instruction.attrs["callee"]]
        yield from zip(instruction.operands, callee.params, strict=True)
        for values in returned(callee):
            yield from zip(values, instruction.results, strict=True)
