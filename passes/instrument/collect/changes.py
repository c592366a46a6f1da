"""Mutation tracking: records an array variable again after it is written in place.

Each write that may reach the array sets a flag if it does. The flag is looked at after the last of
a block's writes, or after the outermost loop that writes and does not assign the variable, so that
filling an array element by element records it once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.analysis.memory import Aliasing, Region
from adsil.ir.build.builder import Builder
from adsil.ir.build.normalise import split_edge
from adsil.ir.build.ssa import promote, slot
from adsil.ir.module import Block, Edge, Instruction, Value, const, unset
from adsil.ir.source import Variable
from adsil.ir.types import I1, Type
from adsil.passes.debuginfo.bindings import Bindings, bound_by


@dataclass(eq=False)
class _Watched:
    """A variable, for as long as it holds an array of one type."""

    variable: Variable
    type: Type
    array: Value  # a slot: what it was last assigned, or else an array that nothing writes
    changed: Value = field(default_factory=lambda: slot(I1, "changed"))
    lines: set[int] = field(default_factory=set)  # that assign it
    loops: set[Loop] = field(default_factory=set)  # likewise


class MutationTracker:
    """The dirty flags of one function's array variables."""

    def __init__(
        self,
        builder: Builder,
        bindings: Bindings,
        aliasing: Aliasing,
        record: Callable[[Variable, Value], None],
    ) -> None:
        self._builder, self._bindings, self._aliasing = builder, bindings, aliasing
        self._record = record
        self._reached: dict[Instruction, list[_Watched]] = defaultdict(list)  # by each write
        self._due: dict[Instruction | Block, dict[_Watched, None]] = defaultdict(dict)
        self._watched: dict[Variable, dict[_Watched, None]] = defaultdict(dict)
        self._nothing: dict[Type, Value] = {}

    def plan(
        self,
        assignments: Mapping[Instruction, tuple[Variable, Value]],
        originals: Mapping[Instruction, Instruction],
    ) -> None:
        """`originals` has the instructions that the alias analysis knows."""
        if not any(value.type.is_array for _, value in assignments.values()):
            return
        loops = Loops(self._builder.function)
        holders = self._holders(loops, assignments, originals)
        exits: dict[tuple[Block, Edge], dict[_Watched, None]] = defaultdict(dict)
        for block in loops.order:
            later: set[_Watched] = set()  # those that a later write of this block looks at
            for instruction in reversed(block.instructions):
                if instruction in assignments:
                    later = {w for w in later if w.variable != assignments[instruction][0]}
                regions = self._aliasing.writes(originals[instruction])
                for watched in {w: None for region in regions for w in holders.get(region, ())}:
                    if not self._may_change(instruction, watched):
                        continue
                    self._reached[instruction].append(watched)
                    self._watched[watched.variable][watched] = None
                    if loop := _outermost(loops.loop_of[block], watched):
                        for way_out in loop.exits:
                            exits[way_out][watched] = None
                    elif watched not in later:
                        self._due[instruction][watched] = None
                        later.add(watched)
        for (source, edge), due in exits.items():
            self._due[split_edge(self._builder.function, source, edge)] = due

    def _holders(
        self,
        loops: Loops,
        assignments: Mapping[Instruction, tuple[Variable, Value]],
        originals: Mapping[Instruction, Instruction],
    ) -> dict[Region, dict[_Watched, None]]:
        holders: dict[Region, dict[_Watched, None]] = defaultdict(dict)
        made: dict[tuple[Variable, Type], _Watched] = {}
        for block in loops.order:
            for binding in filter(assignments.__contains__, block.instructions):
                variable, value = assignments[binding]
                if not value.type.is_array:
                    continue
                key, original = (variable, value.type), originals[binding]
                watched = made.setdefault(key, _Watched(*key, slot(value.type)))
                holders[self._aliasing.region((original.results or original.operands)[0])][
                    watched
                ] = None
                watched.lines.add(binding.loc.line)
                loop: Loop | None = loops.loop_of[block]
                while loop is not None:
                    watched.loops.add(loop)
                    loop = loop.parent
        return holders

    def _may_change(self, write: Instruction, watched: _Watched) -> bool:
        """A write on a line that assigns the variable, as in `a += b`, is part of that."""
        variable, bindings = watched.variable, self._bindings
        here = next((p for p in write.loc.stack() if p.scope.frame is variable.frame), None)
        if here is None or (here.line in watched.lines and here.line != variable.frame.line):
            return False
        return bindings.at(variable, bindings.time[write]) is not None

    def begin_block(self, block: Block) -> None:
        builder = self._builder
        if block is builder.function.entry:
            for watched in (w for each in self._watched.values() for w in each):
                type = watched.type
                if type not in self._nothing:
                    sizes = [0] * type.rank
                    self._nothing[type] = builder.op(ops.alloc_array, *sizes, type=type.element)
                builder.emit(ops.set_, watched.changed, False)
                self._hold(watched, self._nothing[type])
        self._look(block)

    def after(self, instruction: Instruction) -> None:
        builder = self._builder
        variable = bound_by(instruction) if "joined" not in instruction.attrs else None
        for watched in self._watched.get(variable, ()) if variable else ():
            value = (instruction.results or instruction.operands)[0]
            is_held = value.type is watched.type and value is not unset(value.type)
            self._hold(watched, value if is_held else self._nothing[watched.type])
            builder.emit(ops.set_, watched.changed, False)
        for watched in self._reached.get(instruction, ()):
            changed = builder.op(ops.get, watched.changed)
            for hit in self._hits(instruction, self._held(watched)):
                changed = builder.op(ops.or_, changed, hit)
            builder.emit(ops.set_, watched.changed, changed)
        self._look(instruction)

    def _hits(self, write: Instruction, array: Value) -> list[Value]:
        builder, op, operands = self._builder, write.op, write.operands
        if op is ops.set_ or op is ops.accumulate:
            targets = [builder.op(ops.view, *operands[:-1])]
        elif op.opaque:
            targets = [
                operand for operand in operands if operand.type.element is array.type.element
            ]
        else:
            targets = [operands[position] for position in op.writes]
        return [builder.op(ops.overlap, target, array) for target in targets]

    def _look(self, point: Instruction | Block) -> None:
        builder = self._builder
        for watched in self._due.get(point, ()):
            with builder.when(builder.op(ops.get, watched.changed)):
                self._record(watched.variable, self._held(watched))
            builder.emit(ops.set_, watched.changed, False)

    def _hold(self, watched: _Watched, array: Value) -> None:
        store = Instruction(ops.set_, [watched.array, array], (), self._builder.loc, {})
        self._builder.block.instructions.append(store)

    def _held(self, watched: _Watched) -> Value:
        load = Instruction(ops.get, [watched.array], [watched.type], self._builder.loc, {})
        self._builder.block.instructions.append(load)
        return load.result

    def finish(self) -> None:
        slots: dict[Value, Value] = {}
        for watched in (w for each in self._watched.values() for w in each):
            slots |= {watched.array: unset(watched.type), watched.changed: const(False)}
        if slots:
            promote(self._builder.function, slots)


def _outermost(loop: Loop, watched: _Watched) -> Loop | None:
    """Of this loop and those around it, the last that does not assign the variable."""
    found = None
    while loop.parent is not None and loop not in watched.loops:
        found, loop = loop, loop.parent
    return found
