"""Cuts long functions into pieces, since LLVM's time grows faster than a function's length.

Only what repeats is cut out. The rest is too long for the instruction cache, so optimising it
gains little, and it takes LLVM's quick path, which is linear.

A piece is a group of blocks with one way in. It becomes a function that says which way it left.
Scalars that cross its edge go through arrays that the whole function shares, so that the calls
stay short however many values are alive. Arrays and tapes are arguments and results.
"""

from __future__ import annotations

from dataclasses import field
from functools import cache, partial

from adsil.ir import ops
from adsil.ir.analysis.effort import Effort, called_repeatedly, effort_for, repeats
from adsil.ir.analysis.loops import Loops
from adsil.ir.build.builder import Builder
from adsil.ir.build.clone import clone_function
from adsil.ir.module import Block, Const, Edge, Function, Instruction, Module, Value, const, unset
from adsil.ir.types import I64, SCALARS, Type
from adsil.structs import dataclass

# In instructions.
PIECE = 600
SHORTEST = 40  # a piece that is worth a call


@dataclass(eq=False)
class _Piece:
    blocks: list[Block] = field(default_factory=list)
    size: int = 0
    has_loop: bool = False
    effort: Effort = Effort.QUICK
    idle: int = 0  # instructions at its end that deserve less
    ahead: set[Block] = field(default_factory=set)  # where it leads, short of the function's ends
    exits: list[tuple[Block, Block, Block]] = field(default_factory=list)  # from, return, landing
    taken: dict[Value, Value] = field(default_factory=dict)  # memory from outside, to a parameter
    given: dict[Value, Value] = field(default_factory=dict)  # its own, to a result of the call
    prologue: Block = field(default_factory=lambda: Block("entry"))
    caller: Block = field(default_factory=Block)

    def takes(self, effort: Effort, size: int) -> bool:
        """Whether it has room, and little would get more effort than it deserves."""
        if self.size >= (PIECE if len(self.ahead) == 1 else 2 * PIECE):
            return False
        excess = self.size if effort > self.effort else self.idle + size
        return effort == self.effort or excess <= SHORTEST


def size_of(blocks: list[Block]) -> int:
    return sum(not i.op.is_debug for block in blocks for i in block.instructions)


def split_long_functions(module: Module, longest: int) -> tuple[Module, dict[str, Effort]]:
    """A module that does the same but lacks some variables, and what each function deserves."""
    result = Module()
    result.functions, result.field_count = dict(module.functions), module.field_count
    nests = {name: Loops(function) for name, function in module.functions.items()}
    repeated, efforts = called_repeatedly(module, nests), dict[str, Effort]()
    for name, function in module.functions.items():
        least = Effort.SCALAR if name in repeated else Effort.QUICK
        effort = max(least, effort_for(nests[name], nests[name].root))
        if effort and size_of(function.blocks) > longest:
            function = result.functions[name] = clone_function(function)
            _chop(function)
            loops = Loops(function)
            pieces = _choose_pieces(loops, longest, least)
            efforts |= _Splitter(result, function, loops, pieces).run()
            effort = Effort.QUICK
        efforts[name] = effort if size_of(function.blocks) > longest else max(effort, Effort.SCALAR)
    return result, efforts


def _chop(function: Function) -> None:
    """Make long blocks into chains, whose first and last links can stay out of any piece."""
    for block in list(function.blocks):
        *body, terminator = (i for i in block.instructions if not i.op.is_debug)
        if len(body) < SHORTEST:
            block.instructions = [*body, terminator]
            continue
        block.instructions = []
        step = PIECE // 4
        for start in (*range(0, len(body), step), len(body)):
            following = function.add_block()
            Builder(function, block, terminator.loc).br(following)
            block, following.instructions = following, body[start : start + step]
        block.instructions.append(terminator)


def _choose_pieces(loops: Loops, longest: int, least: Effort) -> list[_Piece]:
    home: dict[Block, _Piece] = {}
    pieces, at = [_Piece()], 1
    is_hot = cache(partial(repeats, loops))
    while at < len(loops.order):
        block = loops.order[at]
        loop = loops.loop_of[block]
        is_header = loop.header is block
        is_whole = is_header and size_of(loops.blocks(loop)) <= longest
        blocks = loops.blocks(loop) if is_whole else [block]
        at += len(blocks)
        if not block.terminator.edges or (is_header and not is_whole):
            continue
        piece, size = pieces[-1], size_of(blocks)
        effort = max(least, effort_for(loops, loop) if is_whole else Effort(is_hot(loop)))
        entries = loop.entries if is_header else loops.flow.incoming[block]
        if not piece.takes(effort, size) or any(home.get(b) is not piece for b, _ in entries):
            pieces.append(piece := _Piece())
        home.update(dict.fromkeys(blocks, piece))
        piece.blocks += blocks
        piece.size += size
        piece.idle = piece.idle + size if effort < piece.effort else 0
        piece.effort = max(piece.effort, effort)
        piece.has_loop |= is_header
        piece.ahead.update(t for b in blocks for t in b.successors() if t.terminator.edges)
        piece.ahead.difference_update(blocks)
    for block in loops.order:
        if block.terminator.op is ops.raise_:
            homes = {home.get(source) for source, _ in loops.flow.incoming[block]}
            if len(homes) == 1 and (only := homes.pop()):
                only.blocks.append(block)
    return [p for p in pieces if p.effort and (p.has_loop or p.size >= SHORTEST)]


class _Splitter:
    def __init__(
        self, module: Module, function: Function, loops: Loops, pieces: list[_Piece]
    ) -> None:
        self._module, self._function, self._loops, self._pieces = module, function, loops, pieces
        self._home = {block: piece for piece in self._pieces for block in piece.blocks}
        self._owner = {value: self._home.get(b) for value, b in self._loops.block_of.items()}
        self._rest = [block for block in self._loops.order if block not in self._home]
        self._slots: dict[Value, Const] = {}
        self._counts = dict.fromkeys(SCALARS, 0)
        self._loc = function.start()
        builder = Builder(function, Block(), self._loc)
        self._shared = {
            t: builder.op(ops.alloc_array, 0, type=t, uninit=True) for t in self._counts
        }

    def run(self) -> dict[str, Effort]:
        """Gives the new functions."""
        for piece in self._pieces:
            self._cut_exits(piece)
        callers = {piece.blocks[0]: piece.caller for piece in self._pieces}
        for block in self._rest:
            for edge in block.terminator.edges:
                edge.block = callers.get(edge.block, edge.block)
        parts = [(None, self._rest), *((piece, piece.blocks) for piece in self._pieces)]
        for home, blocks in parts:
            early: dict[Value, Value] = {}
            for block in blocks:
                self._fetch_operands(home, block, early)
        for home, blocks in parts:
            for block in blocks:
                self._store_results(home, block)
        passed = [[self._outer(value) for value in piece.taken] for piece in self._pieces]
        efforts = {}
        for piece, memory in zip(self._pieces, passed, strict=True):
            self._call(piece, function := self._define(piece), memory)
            efforts[function.name] = piece.effort
        for type, array in self._shared.items():
            if self._counts[type] and array.definition:
                array.definition.operands = [const(self._counts[type])]
                self._function.entry.instructions.insert(0, array.definition)
        self._function.blocks = self._rest
        return efforts

    def _builder(self, block: Block) -> Builder:
        return Builder(self._function, block, self._loc)

    def _cut_exits(self, piece: _Piece) -> None:
        for block in piece.blocks:
            for edge in block.terminator.edges:
                if self._home.get(edge.block) is not piece:
                    leaving, landing = Block(), Block()
                    self._builder(landing).br(edge.block, edge.args)
                    edge.block, edge.args = leaving, []
                    piece.exits.append((block, leaving, landing))
                    self._rest.append(landing)

    def _outer(self, memory: Value) -> Value:
        """How an array or a tape is known outside all pieces."""
        owner = self._owner.get(memory)
        return owner.given.setdefault(memory, Value(memory.type)) if owner else memory

    def _memory(self, piece: _Piece | None, memory: Value) -> Value:
        return piece.taken.setdefault(memory, Value(memory.type)) if piece else self._outer(memory)

    def _slot(self, piece: _Piece | None, scalar: Value) -> list[Value]:
        if scalar not in self._slots:
            self._slots[scalar] = const(self._counts[scalar.type])
            self._counts[scalar.type] += 1
        return [self._memory(piece, self._shared[scalar.type]), self._slots[scalar]]

    def _fetch_operands(
        self, piece: _Piece | None, block: Block, early: dict[Value, Value]
    ) -> None:
        """What a loop within a piece reads is fetched early, so that it is seen not to change."""
        old, block.instructions = block.instructions, []
        in_loop = piece and self._home.get(self._loops.loop_of[block].header) is piece
        known, builder = {}, self._builder(block)
        if piece and in_loop:
            known, builder = early, self._builder(piece.prologue)
        owners = self._owner

        def local(value: Value) -> Value:
            if owners.get(value, piece) is piece:
                return value
            if value.type.is_memory:
                return self._memory(piece, value)
            if value not in known:
                known[value] = builder.read(*self._slot(piece, value))
            return known[value]

        for instruction in old:
            instruction.operands = [local(value) for value in instruction.operands]
            for edge in instruction.edges:
                edge.args = [local(value) for value in edge.args]
            block.instructions.append(instruction)

    def _store_results(self, piece: _Piece | None, block: Block) -> None:
        old, block.instructions = block.instructions, []
        builder, defined = self._builder(block), block.params
        for instruction in old:
            for value in defined:
                if value in self._slots:
                    builder.write(*self._slot(piece, value), value)
            block.instructions.append(instruction)
            defined = instruction.results

    def _define(self, piece: _Piece) -> Function:
        first, loops = piece.blocks[0], self._loops
        types: list[Type] = [I64, *(value.type for value in piece.given)]
        function = Function(f"{self._function.name}.part", (), types, self._function.frame)
        function.name += str(len(self._module.functions))
        arriving = [piece.prologue.add_param(param.type) for param in first.params]
        piece.prologue.params += piece.taken.values()
        self._builder(piece.prologue).br(first, arriving)
        function.blocks = [piece.prologue, *piece.blocks]
        for number, (source, leaving, _) in enumerate(piece.exits):
            memory = [
                value if loops.flow.dominates(loops.block_of[value], source) else unset(value.type)
                for value in piece.given
            ]
            self._builder(leaving).return_([number, *memory])
            function.blocks.append(leaving)
        return self._module.add(function)

    def _call(self, piece: _Piece, function: Function, memory: list[Value]) -> None:
        builder = self._builder(piece.caller)
        arriving = [piece.caller.add_param(param.type) for param in piece.blocks[0].params]
        way = builder.call(function, arriving + memory)[0]
        call: Instruction = piece.caller.instructions[0]
        call.results[1:] = piece.given.values()
        for result in call.results:
            result.definition = call
        self._rest.append(piece.caller)
        landings = [landing for _, _, landing in piece.exits] or [piece.caller]
        for number, landing in enumerate(landings[:-1]):
            self._rest.append(otherwise := Block())
            builder.cond_br(builder.cmp("eq", way, number), Edge(landing), Edge(otherwise))
            builder.block = otherwise
        builder.br(landings[-1], () if piece.exits else arriving)  # it may never come back
