"""Variables and stops at -O0 and -Og: true by construction, at some cost in speed.

A variable is a stack slot that each binding stores to. Its location is a program that first looks
at the slot, and fails if that holds "unset", so no debugger shows a number that is not there.

A stop is a `nop`. Only it and calls have a line, so breakpoints and steps can land nowhere else.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import NamedTuple

from adsil.backend.dwarf.arrays import array_type, descriptor, mark, slot_words
from adsil.backend.dwarf.guards import guard, unset_word
from adsil.backend.dwarf.lists import Lists
from adsil.backend.dwarf.objects import find_objects, struct_type
from adsil.backend.dwarf.ranges import Ranges
from adsil.backend.dwarf.scopes import Scopes
from adsil.backend.dwarf.variables import (
    Local,
    Locals,
    basic_type,
    binding_of,
    can_hold,
    reference_to,
)
from adsil.backend.lowering.writer import Writer
from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.analysis.stops import find_stops, same_line
from adsil.ir.module import Block, Instruction, Value
from adsil.ir.source import Location, Scope, Variable
from adsil.ir.types import I64, TAPE, Type

_ARTIFICIAL = ", flags: DIFlagArtificial"


class Slot(NamedTuple):
    base: str  # an `alloca`
    word: int


def _binds_list(instruction: Instruction) -> bool:
    return instruction.op is ops.debug_value and instruction.operands[0].type is TAPE


class Slots:
    """Describes one function."""

    def __init__(self, writer: Writer, scopes: Scopes, passed_unset: Collection[Type]) -> None:
        """A narrow integer can be any number, unless its type is among `passed_unset`."""
        self._writer, self._passed_unset = writer, passed_unset
        self._scopes = scopes
        self._add = scopes.unit.add
        self._flow = ControlFlow(writer.function)
        self._stops = find_stops(writer.function, self._flow)
        self._has_fixed_stops = any("only" in stop.attrs for stop in self._stops)
        self._stops_on_line = Counter((i.loc.scope.frame, i.loc.line) for i in self._stops)
        self._locals = Locals(writer.function, scopes)
        self._slots: dict[Local, tuple[Slot, str]] = {}  # with each one's type
        self._fields: dict[Local, Slot] = {}
        objects = find_objects(self._locals.in_order)
        for fields in objects.values():
            self._lay_out(fields)
        owners = {local: self._locals.short_name(local) or local for local in self._locals.in_order}
        self._ranges = Ranges(self._flow, self._stops, self._locals, owners)
        self._ranged: dict[Local, tuple[str, str, Slot, str]] = {}  # what `_place` would take
        for local, owner in owners.items():
            self._declare(local, owner)
        for variable, fields in objects.items():
            self._declare_object(variable, fields)
        self._lists = Lists(writer, {local: self._address(local) for local in self._list_locals()})
        # A block with no instruction would vanish, and its names with it.
        self._bare = {local.variable.scope for local in self._locals.in_order}
        self._bare -= {stop.loc.scope for stop in self._stops}
        self._marks = 0
        self._call: tuple[int, str, str] | None = None  # that has just been written
        self._latest: dict[Block, tuple[Location, str]] = {}  # the last stop so far, and its node

    def _list_locals(self) -> Iterator[Local]:
        for instruction in filter(_binds_list, self._writer.function.instructions()):
            if binding := binding_of(instruction):
                local = Local(binding[0], binding[1].type)
                yield from [local] if local in self._slots else []

    def _address(self, local: Local) -> str:
        slot, _ = self._slots[local]
        return self._writer.offset(slot.base, 8 * slot.word)

    def _lay_out(self, fields: list[Local]) -> None:
        *starts, words = accumulate((slot_words(local.type) for local in fields), initial=0)
        base = self._writer.alloca(f"[{words} x i64]")
        self._fields |= {local: Slot(base, at) for local, at in zip(fields, starts, strict=True)}

    def _declare_object(self, variable: Variable, fields: list[Local]) -> None:
        type_node = struct_type(self._add, {local: self._slots[local][1] for local in fields})
        node = self._locals.declare(variable, type_node, _ARTIFICIAL)
        self._place(node, self._home(variable), self._fields[fields[0]], guard(fields[0].type))

    def _declare(self, local: Local, owner: Local) -> None:
        variable, type = local
        if owner not in self._slots:
            slot = self._fields.get(local) or Slot(
                self._writer.alloca(f"[{slot_words(type)} x i64]"), 0
            )
            type_node = self._array_type(local, slot) if type.rank else self._add(basic_type(type))
            self._slots[local] = slot, type_node
            self._clear(local, slot)
        slot, type_node = self._slots[owner]
        # lldb keeps a row of an array from one stop to the next, but not one of a reference.
        is_reference = type.rank > 1
        type_node = reference_to(self._add, type_node) if is_reference else type_node
        expression = guard(type) + ", DW_OP_deref" * (type.is_array and not is_reference)
        node = self._locals.declare(variable, type_node)
        if local in self._ranges.locals:
            self._ranged[local] = node, self._home(variable), slot, f"{expression}, DW_OP_deref"
        else:
            self._place(node, self._home(variable), slot, expression)

    def _array_type(self, local: Local, slot: Slot) -> str:
        """Also declares the slot itself, with no name to list, and with its number as its line."""
        scopes, number = self._scopes, next(self._scopes.unit.array_numbers)
        fields = f"scope: {scopes.root}, file: {scopes.unit.file(local.variable.frame.file)}"
        fields += f", line: {number}, type: {self._add(basic_type(I64))}{_ARTIFICIAL}"
        node = self._add(f"distinct !DILocalVariable({fields})")
        self._place(node, scopes.nowhere, slot, mark(number))
        return array_type(self._add, local, number)

    def _home(self, variable: Variable) -> str:
        return self._scopes.position(variable.frame, self._locals.home(variable))

    def _place(
        self, node: str, where: str, slot: Slot, expression: str, record: str = "declare"
    ) -> None:
        expression = f"DW_OP_plus_uconst, {8 * slot.word}, " * bool(slot.word) + expression
        self._writer.raw(
            f"#dbg_{record}(ptr {slot.base}, {node}, !DIExpression({expression}), {where})"
        )

    def _store(self, slot: Slot, word: int, typed_value: str) -> None:
        address = self._writer.offset(slot.base, 8 * (slot.word + word))
        self._writer.do(f"store volatile {typed_value}, ptr {address}")

    def _clear(self, local: Local, slot: Slot) -> None:
        self._store(slot, 0, f"i64 u0x{unset_word(local.type):X}")
        for axis in range(local.type.rank):
            self._store(slot, 1 + axis, "i64 0")

    def bind(self, instruction: Instruction) -> None:
        if not (binding := binding_of(instruction)):
            return
        variable, value = binding
        for local in filter(self._slots.__contains__, self._locals.of[variable]):
            slot, _ = self._slots[local]
            self._lists.unbind(local)
            if not can_hold(local, value):
                self._clear(local, slot)
            elif _binds_list(instruction):
                tape = self._writer.scalar(instruction.operands[0])
                self._lists.bind(local, tape, instruction.attrs.get("width", 0))
            elif value.type.is_array:
                address = self._address(local)
                for word, number in enumerate(descriptor(self._writer, value, address)):
                    self._store(slot, word, f"i64 {number}")
            else:
                self._store(slot, 0, self._word(local, value))

    def _word(self, local: Local, value: Value) -> str:
        """The value's bits in the local's type, as a typed operand of 64 bits."""
        let, number = self._writer.let, self._writer.scalar(value)
        given, held = value.type.scalar, local.type.scalar
        if held.is_float:
            if given.is_integer:
                convert = "sitofp" if given.kind == "i" else "uitofp"
                real = let(f"{convert} {given.llvm} {number} to {held.llvm}")
                absent = let(f"icmp eq {given.llvm} {number}, u0x{given.unset_bits:X}")
                unset = f"bitcast (i{held.bits} u0x{held.unset_bits:X} to {held.llvm})"
                number = let(f"select i1 {absent}, {held.llvm} {unset}, {held.llvm} {real}")
            elif local.variable.subject:  # "no derivative" reads better as 0 than as -0
                number = let(f"fadd {held.llvm} {number}, 0.0")
            if held.bits == 64:
                return f"{held.llvm} {number}"
            number = let(f"bitcast {held.llvm} {number} to i{held.bits}")
        if held.bits == 64:
            return f"i64 {number}"
        word = let(f"zext i{held.bits} {number} to i64")
        if held.unset_bits and (held.is_float or local.type in self._passed_unset):
            is_unset = let(f"icmp eq i64 {word}, {held.unset_bits}")
            word = let(f"select i1 {is_unset}, i64 u0x{unset_word(local.type):X}, i64 {word}")
        return f"i64 {word}"

    def locate(self, instruction: Instruction) -> str:
        block, location = self._writer.block, instruction.loc
        if self._call:
            self._locate_call(*self._call)
            self._call = None
        if block not in self._latest:
            before = (self._latest.get(source) for source, _ in self._flow.incoming[block])
            start = self._writer.function.start(), self._scopes.nowhere
            self._latest[block] = next(filter(None, before), start)
        if location.scope in self._bare:
            self._bare.remove(location.scope)
            self._mark(self._lineless(location.scope))
        for local, starts in self._ranges.before(instruction):
            node, home, slot, expression = self._ranged[local]
            if starts:
                self._place(node, home, slot, expression, "value")
            else:
                self._writer.raw(f"#dbg_value(ptr poison, {node}, !DIExpression(), {home})")
        is_call = instruction.op is ops.call or instruction.op is ops.callback
        if instruction in self._stops:
            self._lists.describe(True)
            scope = location.scope
            shares_line = self._stops_on_line[scope.frame, location.line] > 1
            node = self._scopes.location(
                location, self._scopes.inner_block(scope) if shares_line else ""
            )
            self._latest[block] = location, node
            self._mark(node)
        if is_call:  # which may move a list, if it can reach one
            self._lists.describe(all(v.type is not TAPE for v in instruction.operands))
        stop, node = self._latest[block]
        if len(self._stops) == 1 and not self._slots:  # a wrapper, in which `finish` must end
            return node
        # Only a stop may enter a frame, since a step ends wherever one is entered.
        entered = {place.scope.frame for place in stop.stack()}
        nowhere = self._lineless(
            next(p.scope for p in location.stack() if p.scope.frame in entered)
        )
        if is_call:
            if same_line(stop, location):
                self._call = len(self._writer.lines), nowhere, node
            elif not self._has_fixed_stops:  # or a breakpoint might land here, between lanes
                self._call = len(self._writer.lines), nowhere, self._scopes.location(location)
        return nowhere

    def _locate_call(self, start: int, nowhere: str, line: str) -> None:
        """A backtrace needs the call's line, but lldb's `step` would stop on it after the call."""
        lines = self._writer.lines
        for n in range(start, len(lines)):
            if " = call " in lines[n]:
                lines[n] = lines[n].replace(f"!dbg {nowhere}", f"!dbg {line}")

    def _lineless(self, scope: Scope) -> str:
        return self._scopes.position(scope.frame, self._scopes.block(scope))

    def _mark(self, node: str) -> None:
        """An instruction that no pass moves, merges or copies, and that all stores complete by."""
        self._marks += 1
        self._writer.raw(
            f'call void asm sideeffect "nop /* {self._marks} */", "~{{memory}}"() '
            f"nounwind convergent noduplicate nomerge, !dbg {node}"
        )
