"""Promotion of memory to SSA values: refs, arrays indexed by literals, and private tape records.

Each cell of such memory becomes a slot, which `adsil.ir.build.ssa.promote` turns into SSA values.
"""

from __future__ import annotations

from collections.abc import Iterable

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.build.builder import Builder
from adsil.ir.build.ssa import promote
from adsil.ir.module import (
    ZEROS,
    Block,
    Const,
    Function,
    Instruction,
    Value,
    absent,
    unset,
)
from adsil.ir.types import I64, TAPE, Type, array_type
from adsil.passes.base import IDLE, Level, Outcome, Pass
from adsil.passes.debuginfo.updating import unbind
from adsil.passes.scalar.boxes import unbox

_SIZING = (ops.grow, ops.shrink, ops.tape_size)
_MAX_FIXED_ACCESSES = 8
MAX_CELLS = 256  # of an array that loops use: each cell may become a parameter of each loop
MAX_PARAMETERS = 1000  # of blocks, for the records of a function
_FEW_BLOCKS = 40


class MemoryToRegisters(Pass):
    """Keep in SSA values the memory whose every access is known."""

    name = "mem2reg"

    def run(self, function: Function, level: Level) -> Outcome:
        is_unboxed = level is Level.O2 and unbox(function)
        cells = _find_cells(function, level)
        if not cells:
            return None if is_unboxed else IDLE
        _Promotion(function, cells).run()
        if any(maker.op is ops.alloc_tape for maker in cells):  # it may have held a position
            _Promotion(function, _find_cells(function, level)).run()
        return None


# For the instruction that makes a piece of memory: each access to it, and the cell that it means.
Cells = dict[Instruction, dict[Instruction, object]]


def _find_cells(function: Function, level: Level) -> Cells:
    uses: dict[Value, list[Instruction]] = {
        i.results[0]: []
        for i in function.instructions()
        if i.op is ops.alloc_tape or (i.op is ops.alloc_array and _literals(i.operands) is not None)
    }
    if not uses:
        return {}
    escaping, shrinking = set(), set()
    for instruction in function.instructions():
        op = instruction.op
        if op.is_debug and level is Level.O2:
            continue
        for position, value in enumerate(instruction.uses()):
            if value in uses:
                if position == 0 and op in ops.ACCESSES:
                    uses[value].append(instruction)
                elif op not in _SIZING:
                    escaping.add(value)
                elif op is ops.shrink:
                    shrinking.add(value)
    cells: Cells = {}
    for memory, accesses in uses.items():
        if memory in escaping or memory.definition is None:
            continue
        if memory.type is TAPE:
            is_plain = memory not in shrinking and not any("item" in i.attrs for i in accesses)
            cells |= _records(memory, accesses, level is Level.O2 and is_plain)
            continue
        found = _elements(memory.definition, accesses)
        if found is not None and (len(function.blocks) == 1 or len({*found.values()}) <= MAX_CELLS):
            cells[memory.definition] = found
    if len(function.blocks) > _FEW_BLOCKS:
        _leave_deep_cells(function, cells)
    return cells


def _leave_deep_cells(function: Function, cells: Cells) -> None:
    """A number recorded deep among branches would be a parameter of each join on the way out.

    Where those would be very many, it stays on the tape.
    """
    records = {grow: accesses for grow, accesses in cells.items() if grow.op is ops.grow}
    cell_of = {a: cell for found in records.values() for a, cell in found.items()}
    if not cell_of:
        return
    flow = ControlFlow(function)
    stores: dict[object, list[Block]] = {}
    for block in flow.order:
        for access in filter(cell_of.__contains__, block.instructions):
            if access.op is not ops.get and not _accessed_type(access).is_memory:
                stores.setdefault(cell_of[access], []).append(block)
    joins = {cell: len(flow.joins(blocks)) for cell, blocks in stores.items()}
    for grow, accesses in records.items() if sum(joins.values()) > MAX_PARAMETERS else ():
        cells[grow] = {a: cell for a, cell in accesses.items() if joins.get(cell, 0) < 2}
        if not cells[grow]:
            del cells[grow]


def _literals(values: Iterable[Value]) -> tuple[int, ...] | None:
    numbers = tuple(v.value if isinstance(v, Const) else None for v in values)
    return None if any(n is None or n < 0 for n in numbers) else numbers  # type: ignore[return-value]


def _elements(
    allocation: Instruction, accesses: list[Instruction]
) -> dict[Instruction, object] | None:
    shape = _literals(allocation.operands) or ()
    found: dict[Instruction, object] = {}
    for access in accesses:
        index = found[access] = _literals(access.operands[1 : 1 + len(shape)])
        if index is None or any(i >= size for i, size in zip(index, shape, strict=True)):
            return None
    return found


def _records(tape: Value, accesses: list[Instruction], by_literals: bool) -> Cells:
    """The fields that are only ever reached through the position that one `grow` gave.

    Or `by_literals`, as those are in which a `vjp` keeps its shadows.
    """
    by_field: dict[int, list[Instruction]] = {}
    for access in accesses:
        by_field.setdefault(access.attrs["field"], []).append(access)
    cells: Cells = {}
    for field, group in by_field.items():
        grow = group[0].operands[1].definition
        is_record = grow is not None and grow.op is ops.grow and grow.operands[0] is tape
        if grow and is_record and all(access.operands[1] is grow.result for access in group):
            found = cells.setdefault(grow, {})
            found.update({access: (field, access.attrs.get("offset", 0)) for access in group})
        elif by_literals and tape.definition and len(group) <= _MAX_FIXED_ACCESSES:
            indices = _literals(access.operands[1] for access in group)
            for access, index in zip(group, indices or (), strict=False):
                cell = field, index + access.attrs.get("offset", 0)
                cells.setdefault(tape.definition, {})[access] = cell
    return cells


def _accessed_type(access: Instruction) -> Type:
    return access.result.type if access.op is ops.get else access.operands[-1].type


def _initial_value(allocation: Instruction, type: Type) -> Value:
    if type.is_float and ("shadow" in allocation.attrs or allocation.op is ops.alloc_tape):
        return absent(type)
    return ZEROS.get(type) or unset(type)


class _Promotion:
    def __init__(self, function: Function, cells: Cells) -> None:
        self.function = function
        self.builder = Builder.at_entry(function)
        self.slots: dict[Value, Value] = {}  # to what each holds before it is made
        self.slots_of: dict[Instruction, list[Value]] = {}
        self.slot_at: dict[Instruction, Value] = {}
        self.named: dict[Value, Instruction] = {}  # slot to the `alloc_stack` that names it
        self.stores: dict[Value, list[Block]] = {}
        for allocation, accesses in cells.items():
            slots: dict[object, Value] = {}
            for access, cell in accesses.items():
                if cell not in slots:
                    slots[cell] = Value(array_type(I64, 0), allocation.result.name)
                    self.slots[slots[cell]] = unset(_accessed_type(access))
                self.slot_at[access] = slots[cell]
            self.slots_of[allocation] = list(slots.values())
            if "variable" in allocation.attrs:
                self.named.update(dict.fromkeys(slots.values(), allocation))

    def run(self) -> None:
        arrays = {
            allocation.result for allocation in self.slots_of if allocation.op is ops.alloc_array
        }
        builder = self.builder
        for block in self.function.blocks:
            instructions, block.instructions = block.instructions, []
            builder.block = block
            for instruction in instructions:
                builder.loc = instruction.loc
                if instruction in self.slot_at:
                    self._access(instruction, self.slot_at[instruction])
                    continue
                if instruction.op is ops.debug_value and instruction.operands[0] in arrays:
                    unbind(instruction)
                if instruction.op is not ops.alloc_array or instruction not in self.slots_of:
                    block.instructions.append(instruction)
                for slot in self.slots_of.get(instruction, ()):
                    self._store(slot, _initial_value(instruction, self.slots[slot].type))
        self._bind_at_joins()
        promote(self.function, self.slots)

    def _load(self, slot: Value) -> Instruction:
        return Instruction(ops.get, [slot], [self.slots[slot].type], self.builder.loc, {})

    def _access(self, access: Instruction, slot: Value) -> None:
        """A read becomes a copy, since a later nudge to what was stored must not reach it."""
        builder, load = self.builder, self._load(slot)
        if access.op is ops.set_:
            self._store(slot, access.operands[-1])
            return
        builder.block.instructions.append(load)
        if access.op is ops.accumulate:
            self._store(slot, builder.added(load.result, access))
        elif access.result.type.is_float:
            access.op, access.operands, access.attrs = ops.copy, [load.result], {}
            builder.block.instructions.append(access)
        else:
            load.results, access.result.definition = access.results, load

    def _store(self, slot: Value, value: Value) -> None:
        builder = self.builder
        if value.type.is_float:
            value = builder.op(ops.copy, value)
        builder.block.instructions.append(Instruction(ops.set_, [slot, value], (), builder.loc, {}))
        if slot in self.named:
            self.stores.setdefault(slot, []).append(builder.block)
            builder.block.instructions.append(self._binding(slot, value))

    def _binding(self, slot: Value, value: Value) -> Instruction:
        allocation, here = self.named[slot], self.builder.loc
        variable = allocation.attrs["variable"]
        loc = here if here.scope.frame is variable.frame else allocation.loc
        return Instruction(ops.debug_value, [value], (), loc, {"variable": variable})

    def _bind_at_joins(self) -> None:
        """Where stores meet, the variable is the new parameter."""
        if not self.stores:
            return
        flow = ControlFlow(self.function)
        for slot, blocks in self.stores.items():
            for join in flow.joins(block for block in blocks if block in flow.incoming):
                self.builder.loc = join.instructions[0].loc
                load = self._load(slot)
                join.instructions[:0] = [load, self._binding(slot, load.result)]
