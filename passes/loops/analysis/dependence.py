"""Dependence analysis: whether two pieces of code, or two iterations, may change places."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import field
from enum import Enum, auto
from functools import cached_property

from adsil.ir import ops
from adsil.ir.analysis.affine import Affine
from adsil.ir.analysis.memory import Region, base_of
from adsil.ir.module import Instruction, Value
from adsil.ir.types import TAPE
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Compound, For, defined_in, walk
from adsil.structs import dataclass

MOST_PAIRS = 5000  # of accesses compared for one decision


class Kind(Enum):
    """What an access does to memory."""

    READ = auto()
    WRITE = auto()
    ADD = auto()  # these commute with each other


KINDS = {ops.get: Kind.READ, ops.set_: Kind.WRITE, ops.accumulate: Kind.ADD}


@dataclass(eq=False)
class Access:
    """One instruction's use of one array or tape."""

    nest: Nest
    instruction: Instruction
    kind: Kind
    memory: Value

    @cached_property
    def index(self) -> tuple[Affine, ...] | None:
        """Which element, if it is just one."""
        return index_of(self.nest, self.instruction) if self.instruction.op in KINDS else None

    def conflicts_with(self, other: Access) -> bool:
        return self.kind is not other.kind or self.kind is Kind.WRITE


def address_of(access: Instruction) -> list[Value]:
    """The memory and the indices of a `get`, `set` or `accumulate`."""
    return access.operands if access.op is ops.get else access.operands[:-1]


def index_of(nest: Nest, access: Instruction) -> tuple[Affine, ...]:
    memory, *indices = address_of(access)
    if memory.type is TAPE:
        return (nest.forms.of(indices[0]).shifted(access.attrs.get("offset", 0)),)
    return tuple(map(nest.forms.of, indices))


@dataclass
class Effects:
    """A summary of code's side effects: its accesses by alias region, errors and calls."""

    accesses: dict[Region, list[Access]] = field(default_factory=dict)
    kinds: dict[Region, set[Kind]] = field(default_factory=dict)
    fails: bool = False
    writes_visibly: bool = False  # it writes what the caller can see
    is_opaque: bool = False
    allocates: bool = False

    @classmethod
    def of(cls, nest: Nest, body: Iterable[Instruction]) -> Effects:
        effects = cls()
        for instruction in walk(body):
            op = instruction.op
            if op.fails is not None and instruction.may_fail:
                effects.fails = True
            if not (op.is_pure or op.is_debug or isinstance(instruction, Compound)):
                effects._note(nest, instruction)
        return effects

    def _note(self, nest: Nest, instruction: Instruction) -> None:
        op = instruction.op
        self.allocates |= op.allocates
        self.is_opaque |= op.opaque or op is ops.shrink
        for position in {*op.reads, *op.writes}:
            written = Kind.ADD if op is ops.matmul else Kind.WRITE
            kind = KINDS.get(op, written if position in op.writes else Kind.READ)
            kind = Kind.WRITE if kind is Kind.ADD and "ordered" in instruction.attrs else kind
            region = nest.region_at(instruction, position)
            self._add(region, Access(nest, instruction, kind, instruction.operands[position]))
            self.writes_visibly |= kind is not Kind.READ and nest.is_visible(region)

    def _add(self, region: Region, access: Access) -> None:
        self.accesses.setdefault(region, []).append(access)
        self.kinds.setdefault(region, set()).add(access.kind)

    def include(self, other: Effects) -> None:
        """Add what `orders` looks at."""
        for region, kinds in other.kinds.items():
            self.kinds.setdefault(region, set()).update(kinds)
        self.fails |= other.fails
        self.writes_visibly |= other.writes_visibly
        self.is_opaque |= other.is_opaque

    def writes(self, region: Region) -> bool:
        return self.is_opaque or bool(self.kinds.get(region, set()) - {Kind.READ})

    def is_ordered_with(self, other: Effects) -> bool:
        """Whether errors and calls, apart from any memory, fix which of the two comes first."""
        return any(
            (a.is_opaque and (b.is_opaque or b.fails or bool(b.kinds)))
            or (a.fails and (b.fails or b.writes_visibly))
            for a, b in ((self, other), (other, self))
        )

    def orders(self, other: Effects) -> bool:
        """Whether the two must stay in their order, judging by whole regions."""
        return self.is_ordered_with(other) or any(
            len(kinds | self.kinds[region]) > 1 or Kind.WRITE in kinds
            for region, kinds in other.kinds.items()
            if region in self.kinds
        )


class Iterations:
    """The iterations of one loop, or of several that share an index."""

    def __init__(self, nest: Nest, *loops: For) -> None:
        self.nest = nest
        self.index = loops[0].index
        self.varying: set[Value] = set().union(*map(defined_in, loops))

    def steps(self, access: Access) -> list[int | None]:
        """For each axis, how far an access moves in an iteration."""
        return [form.step(self.index, self.varying) for form in access.index or ()]

    def are_independent(
        self, first: Sequence[Access], second: Sequence[Access], sums: bool
    ) -> bool:
        """Whether those that conflict, and with `sums` two sums, meet only within an iteration."""
        if len(first) * len(second) > MOST_PAIRS:
            return False
        return all(
            self._is_independent(a, b)
            for a in first
            for b in second
            if a.conflicts_with(b) or (sums and a.kind is Kind.ADD)
        )

    def _is_independent(self, a: Access, b: Access) -> bool:
        if self.is_private(a) and self.is_private(b):
            return True
        if a.memory is not b.memory:
            return self.are_different(a.memory, b.memory)
        if a.memory in self.varying or not a.index or not b.index:
            return False
        return self._is_injective(a.memory) and any(map(self._separates, a.index, b.index))

    def are_different(self, a: Value, b: Value) -> bool:
        """Whether two arrays surely share no memory."""
        return self._are_different(base_of(a), base_of(b))

    def _is_injective(self, memory: Value) -> bool:
        return self.nest.is_injective(memory)

    def _are_different(self, a: Value, b: Value) -> bool:
        """Two allocations differ, and a new array is none that was at hand before it."""
        if a is b or (_is_new(a) and _is_new(b)):
            return a is not b
        born = self.nest.array_order
        if a not in born or b not in born or not self.varying.isdisjoint((a, b)):
            return False
        return _is_new(a if born[a] > born[b] else b)

    def is_private(self, access: Access) -> bool:
        """Whether it lies in an array, or in a record of a tape, that its iteration made."""
        if access.memory.type is TAPE:
            return access.index is not None and self._is_in_own_record(access.index[0])
        array = base_of(access.memory)
        return _is_new(array) and array in self.varying

    def _is_in_own_record(self, position: Affine) -> bool:
        for atom, _ in position.terms:
            made = atom.value.definition if atom.value in self.varying and atom.value else None
            if made is not None and made.op is ops.grow and "record" in made.attrs:
                return True
            is_read = made is not None and made.op is ops.get and "field" in made.attrs
            # A record holds the positions of the records that were made inside it.
            if made and is_read and self._is_in_own_record(index_of(self.nest, made)[0]):
                return True
        return False

    def _separates(self, a: Affine, b: Affine) -> bool:
        step, gap = a.step(self.index, self.varying), a.minus(b).number
        if step is None or gap is None:
            return False
        return gap != 0 if step == 0 else gap == 0 or gap % step != 0


def _is_new(array: Value) -> bool:
    return array.definition is not None and array.definition.op is ops.alloc_array


def is_order_free(iterations: Iterations, effects: Effects, at_once: bool = False) -> bool:
    """Whether memory lets the iterations run in any order, or else all at once."""
    for region, accesses in effects.accesses.items():
        kinds = effects.kinds[region]
        if kinds != {Kind.READ} and (kinds != {Kind.ADD} or at_once):
            writes = [access for access in accesses if access.kind is not Kind.READ]
            if not iterations.are_independent(writes, accesses, at_once):
                return False
    return not effects.is_opaque
