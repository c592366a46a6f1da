"""Variables at -O2, where debug information may not cost an instruction.

LLVM moves a variable's bindings and a line's instructions past each other, so what it says of a
variable that changes cannot be trusted. It does know where a value is. So each value gets a
*tracker*, a nameless variable that is bound once, and each instruction carries the number of its
stop as its discriminator. The ledger notes what each variable holds at each stop, and `rewrite`
joins the three.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from adsil.backend.dwarf.scopes import Scopes
from adsil.backend.dwarf.stops import find_stops, latest_stops, same_line
from adsil.backend.dwarf.variables import BASIC_TYPES, Local, Locals, binding_of
from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.module import Block, Const, Instruction, Value, const, is_unset
from adsil.ir.source import Variable
from adsil.ir.types import F64, I1, I64

if TYPE_CHECKING:
    from adsil.backend.lowering.writer import Writer

IDENTITY = "adsil.id"  # the annotation by which `rewrite` knows a variable or a tracker
_SAFE_USERS = 3  # so many that LLVM is not likely to leave just one
_LLVM_TYPES = {F64: "double", I64: "i64", I1: "i1"}


class Tracker(NamedTuple):
    identity: int
    in_loop: bool  # then it is true only if LLVM leaves one copy of it, as iterations get mixed


Source = Const | Tracker | None


@dataclass
class Ledger:
    """For each variable's identity: from which stop on it holds what, in order of stops."""

    histories: dict[int, dict[int, Source]] = field(default_factory=dict)
    identities: int = 0
    next_stop: int = 1

    def new_identity(self) -> int:
        self.identities += 1
        return self.identities

    def module_text(self) -> str:
        """Start the location lists with a sample of the relocation that `rewrite` needs."""
        lines = [".pushsection .debug_loc", ".long .debug_loc", ".popsection"]
        return "".join(f'module asm "{line}"\n' for line in lines) if self.histories else ""


def _only_moves(user: Instruction, value: Value) -> bool:
    if user.op is ops.set_:
        return user.operands[-1] is value
    return user.op.is_terminator or user.op is ops.call or user.op is ops.callback


class Trackers:
    """Describes one function."""

    def __init__(self, writer: Writer, scopes: Scopes, ledger: Ledger) -> None:
        self._writer = writer
        self._scopes = scopes
        self._ledger = ledger
        self._loops = Loops(writer.function)
        self._locals = Locals(writer.function, scopes)
        self._histories = {local: self._declare(local) for local in self._locals.in_order}
        for scope in dict.fromkeys(local.variable.scope for local in self._histories):
            if scope and scope.frame.caller:
                scopes.keep(scope.frame, scopes.block(scope))
        stops = find_stops(writer.function, self._loops.flow) if self._histories else {}
        self._numbers = dict.fromkeys(stops, 0)
        self._latest = latest_stops(self._loops.flow, stops)
        self._trackers: dict[Block, dict[Value, Tracker]] = defaultdict(dict)
        self._users = self._find_users()
        self._record()
        self._previous: Instruction | None = None

    def _identify(self, identity: int) -> str:
        add = self._scopes.unit.add
        annotation = add(f'!{{!"{IDENTITY}", i32 {identity}}}')
        return f", annotations: {add(f'!{{{annotation}}}')}"

    def _declare(self, local: Local) -> dict[int, Source]:
        add, (variable, type) = self._scopes.unit.add, local
        type_node = add(BASIC_TYPES[type.element or type])
        if type.rank:
            elements = add(f"!{{{', '.join([add('!DISubrange(count: -1)')] * type.rank)}}}")
            fields = f"tag: DW_TAG_array_type, baseType: {type_node}, elements: {elements}"
            type_node = add(f"!DICompositeType({fields})")
        identity = self._ledger.new_identity()
        self._locals.declare(variable, type_node, self._identify(identity))
        return self._ledger.histories.setdefault(identity, {})

    def _has_left_loop(self, value: Value, block: Block) -> bool:
        loops = self._loops
        return not loops.contains(loops.loop_of[loops.block_of[value]], block)

    def _find_users(self) -> dict[tuple[Value, bool], set[Instruction]]:
        """By value, and by whether they come after its loop."""
        users: dict[tuple[Value, bool], set[Instruction]] = defaultdict(set)
        for block in self._loops.order:
            for instruction in (i for i in block.instructions if not i.op.is_debug):
                for value in (v for v in instruction.uses() if not isinstance(v, Const)):
                    users[value, self._has_left_loop(value, block)].add(instruction)
        return users

    def _may_be_mistaken(self, value: Value, block: Block) -> bool:
        """LLVM folds a phi's only user into the phi, and then gives out the result as its value."""
        loops, is_after = self._loops, self._has_left_loop(value, block)
        home = loops.block_of[value]
        is_carried = loops.loop_of[home].header is home  # or a parameter of the function
        if not is_after and (value.definition is not None or is_carried):
            return False
        users = self._users[value, is_after]
        return len(users) < _SAFE_USERS and not any(_only_moves(user, value) for user in users)

    def _record(self) -> None:
        """Number the stops down the dominator tree, noting each change of a variable."""
        flow, loops = self._loops.flow, self._loops
        bound_in: dict[Variable, list[Block]] = defaultdict(list)
        for block in flow.order:
            for variable, _ in filter(None, map(binding_of, block.instructions)):
                bound_in[variable].append(block)
        # Where bindings meet, a variable is unknown until it is bound again.
        unknown: dict[Block, list[Variable]] = defaultdict(list)
        for variable, blocks in bound_in.items():
            for join in flow.joins(blocks):
                unknown[join].append(variable)
        undo: list[dict[Local, Source]] = []
        for block, entering in flow.walk():
            if not entering:
                for local, source in undo.pop().items():
                    self._histories[local][self._ledger.next_stop] = source
                continue
            undo.append({})
            parent = flow.idom[block]
            if loops.loop_of[parent].header is parent and parent is not flow.order[0]:
                # LLVM will copy the header, so track its values afresh.
                for variable, value in filter(None, map(binding_of, parent.instructions)):
                    self._bind(variable, value, block, undo[-1])
            for variable in unknown[block]:
                self._bind(variable, None, block, undo[-1])
            for instruction in block.instructions:
                if instruction in self._numbers:
                    self._numbers[instruction] = self._ledger.next_stop
                    self._ledger.next_stop += 1
                if binding := binding_of(instruction):
                    self._bind(*binding, block, undo[-1])

    def _bind(
        self, variable: Variable, value: Value | None, block: Block, undo: dict[Local, Source]
    ) -> None:
        for local in self._locals.of[variable]:
            history = self._histories[local]
            undo.setdefault(local, next(reversed(history.values()), None))
            history[self._ledger.next_stop] = self._source(local, value, block) if value else None

    def _source(self, local: Local, value: Value, block: Block) -> Source:
        if is_unset(value) or value.type.is_memory:  # stores move across lines
            return None
        if isinstance(value, Const) and local.type is F64 and value.type is not I1:
            return const(value.value + 0.0 if local.variable.subject else float(value.value))
        if value.type is not local.type:
            return None
        if isinstance(value, Const):
            return value
        loops = self._loops
        if self._may_be_mistaken(value, block):
            return None  # this covers a value that its loop's unrolling would leave behind, too
        if loops.loop_of[loops.block_of[value]] is loops.root:
            block = loops.block_of[value]
        if value not in self._trackers[block]:
            in_loop = loops.loop_of[block] is not loops.root
            self._trackers[block][value] = Tracker(self._ledger.new_identity(), in_loop)
        return self._trackers[block][value]

    def lower(self, instruction: Instruction) -> None:
        """Nothing is left to do: trackers are bound as early as they can be."""

    def locate(self, instruction: Instruction) -> str:
        block, location = self._writer.block, instruction.loc
        trackers = self._trackers[block]
        if instruction is block.instructions[0]:
            inside = {result for other in block.instructions for result in other.results}
            ready = [value for value in trackers if value not in inside]
        else:
            assert self._previous is not None
            ready = [value for value in self._previous.results if value in trackers]
        for value in ready:
            self._track(value, trackers[value])
        self._previous = instruction
        if instruction in self._numbers:
            self._latest[block] = instruction
        # LLVM may hand a jump's location to a jump on another path, where the line never ran.
        stop = None if instruction.op.is_terminator else self._latest[block]
        number = self._numbers[stop] if stop and same_line(stop.loc, location) else 0
        return self._scopes.location(location, discriminator=number)

    def _track(self, value: Value, tracker: Tracker) -> None:
        scopes = self._scopes
        node = scopes.unit.add(
            f"!DILocalVariable(scope: {scopes.root}, line: {tracker.identity}, "
            f"type: {scopes.unit.add(BASIC_TYPES[value.type])}{self._identify(tracker.identity)})"
        )
        operand = f"{_LLVM_TYPES[value.type]} {self._writer.scalar(value)}"
        self._writer.raw(f"#dbg_value({operand}, {node}, !DIExpression(), {scopes.nowhere})")
