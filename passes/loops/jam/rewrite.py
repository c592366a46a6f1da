"""Unroll-and-jam: a tile of outer iterations takes each step of its inner loop together.

    for each tile:
        for each lane: the prologue
        until all have left the inner loop:
            for each lane: one step, if it is still there
        for each lane, in order: the epilogue, as far as the first lane that has failed

The loops over lanes are innermost, so they vectorise, and so do their reverses. What passes from
one to the next lies in a buffer. Each lane's arithmetic, and the order of effects, are as before.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import TypeVar

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.build.clone import clone_blocks
from adsil.ir.module import Block, Edge, Function, Instruction, Value, const
from adsil.ir.types import I1, I64
from adsil.passes.base import IDLE, Level, Outcome, Pass
from adsil.passes.debuginfo.updating import unbind, unbindings
from adsil.passes.loops.jam.corners import at_corner
from adsil.passes.loops.jam.nests import Finder, Jam, code_of
from adsil.passes.loops.jam.predication import Predication, Way, may_guard_index
from adsil.passes.loops.jam.totals import MOST_STEPS, Total
from adsil.passes.scalar.dce import DeadCode
from adsil.passes.scalar.fold import Combine
from adsil.passes.scalar.rewriter import FALSE, TRUE
from adsil.passes.scalar.simplify_cfg import SimplifyControlFlow

W = TypeVar("W", bound=Edge | Instruction)

LANES = 32
# The last few lanes finish one by one, so that they do not drag the others along. In the end all
# do: a loop may never settle with the vector forms of the math functions, yet with the scalar ones.
STRAGGLERS = LANES // 4
PATIENCE, MOST_TOGETHER = 16, 10_000  # steps

# A lane's place, until it is the number of the way by which it left: below 0 for a check.
_RUNNING = ZERO
_ARITHMETIC = (ops.add, ops.sub, ops.mul, ops.min_, ops.max_, ops.cmp, ops.select, ops.len_)


class UnrollAndJam(Pass):
    """Run the independent iterations of an outer loop side by side, across an inner recurrence."""

    name = "jam"

    def run(self, function: Function, level: Level) -> Outcome:
        if level is not Level.O2 or len(function.blocks) < 5:
            return IDLE
        loops, finals = Loops(function), dict[Value, Value]()
        jams = list(Finder(function, loops).nests())
        if not jams:
            return IDLE
        gone: set[Block] = set()
        for jam in jams:
            self.remark(jam.outer.header.terminator.loc, f"jammed, {LANES} iterations at a time")
            gone.update(jam.prologue, loops.blocks(jam.inner), [jam.outer.header])
            finals |= _Rewrite(function, loops, jam).run()
        function.blocks = [b for b in function.blocks if b not in gone]
        function.substitute(finals)
        for cleanup in (SimplifyControlFlow(), Combine(), DeadCode()):
            cleanup.run(function, level)
        return None


def can_jam(function: Function) -> bool:
    return len(function.blocks) >= 5 and any(Finder(function, Loops(function)).nests())


def _number(way: Edge | Instruction, position: int) -> int:
    return position if isinstance(way, Edge) else -position


class _Rewrite:
    def __init__(self, function: Function, loops: Loops, jam: Jam) -> None:
        self._function, self._loops, self._jam = function, loops, jam
        self._header, self._stepped = jam.outer.header, loops.blocks(jam.inner)
        self._loc = self._header.terminator.loc
        self._builder = Builder(function, function.add_block("jam"), self._loc)
        self._carried = [param for param in self._header.params if param not in jam.inductions]
        self._buffers: dict[Value, Value] = {}
        self._place = Value(I64, "place")
        self._landings: dict[Edge | Instruction, list[Value]] = {}  # with what each is passed
        self._uniform = jam.uniform
        self._repeated = self._find_repeated()

    def run(self) -> dict[Value, Value]:
        """Gives what stands for the header's values after the loop."""
        jam, builder, loops = self._jam, self._builder, self._loops
        entry, leaving = jam.outer.entries[0][1], jam.outer.exits[0][1]
        firsts = dict(zip(self._header.params, entry.args, strict=True))
        entry.block, entry.args = builder.block, []
        everything = [i for block in loops.blocks(jam.outer) for i in block.instructions]
        builder.block.instructions += unbindings(everything)
        trips = self._trips(jam.counter.start, jam.counter.limit)
        if jam.steps:
            self._steps = self._trips(jam.steps.start, jam.steps.limit)
        original: dict[Value, Value] = {}
        has_copy = bool(jam.covered or jam.totals)
        if has_copy:  # which runs instead, unless all is well
            copies = clone_blocks(loops.blocks(jam.outer), original)
            self._function.blocks += copies.values()
            trips = builder.op(ops.select, self._all_hold(trips), trips, 0)
            for block in self._stepped:
                block.instructions = [i for i in block.instructions if i not in jam.covered]
        last = builder.index_op(ops.sub, trips, 1)
        tiles = builder.index_op(ops.add, builder.op(ops.floor_div, last, LANES, unchecked=True), 1)

        def tile(number: Value, state: list[Value]) -> list[Value]:
            self._offset = builder.index_op(ops.mul, number, LANES)
            self._size = builder.op(ops.min_, builder.index_op(ops.sub, trips, self._offset), LANES)
            self._room = Builder(self._function, builder.block, self._loc)
            start = builder.block = self._function.add_block("tile")
            self._each(self._size, [], self._prologue)
            self._rounds()
            passed = self._lanes_before_failure()
            state = self._each(passed, state, self._epilogue)
            self._raise_for(passed)
            self._room.br(start)
            return state

        results = builder.fold(tiles, [firsts[param] for param in self._carried], tile)
        finals = dict(zip(self._carried, results, strict=True))
        for param, (first, step) in jam.inductions.items():
            finals[param] = self._after(first, step, trips)
        if has_copy:
            builder.br(copies[self._header], [finals[param] for param in self._header.params])
            return {
                old: original[old]
                for old in (*self._header.params, *self._header.terminator.operands)
            }
        builder.br(leaving.block, leaving.args)
        is_left_if = self._header.terminator.edges[0] is leaving
        return finals | {self._header.terminator.operands[0]: const(is_left_if)}

    def _all_hold(self, trips: Value) -> Value:
        builder, jam = self._builder, self._jam
        tests = [builder.cmp("le", self._steps, MOST_STEPS)] if jam.totals else []
        is_fixed = partial(self._loops.is_invariant, loop=jam.outer)
        checks = [i for i in code_of(self._stepped) if i in jam.covered]
        ends = [[ZERO, builder.index_op(ops.sub, trips, 1)]]
        ends.append([ZERO, builder.index_op(ops.sub, self._steps, 1)] if jam.steps else [ZERO])
        for across, down in product(*ends):
            names = {param: self._after(*way, across) for param, way in jam.inductions.items()}
            names |= {param: self._after(*way, down) for param, way in jam.uniform.items()}
            tests += [at_corner(builder, check.operands[0], names, is_fixed) for check in checks]
        return reduce(partial(builder.op, ops.and_), tests)

    def _trips(self, start: Value, limit: Value) -> Value:
        return self._builder.index_op(ops.sub, self._builder.op(ops.max_, limit, start), start)

    def _after(self, first: Value, step: Value, trips: Value) -> Value:
        builder = self._builder
        return builder.index_op(ops.add, first, builder.index_op(ops.mul, trips, step))

    def _each(
        self, count: Value, state: list[Value], body: Callable[[Value, list[Value]], list[Value]]
    ) -> list[Value]:
        def lane(index: Value, state: list[Value]) -> list[Value]:
            following = body(index, state)
            self._builder.loc = self._loc
            return following

        self._builder.loc = self._loc
        return self._builder.fold(count, state, lane)

    # What passes between the parts.

    def _find_repeated(self) -> list[Instruction]:
        """Arithmetic on the outer counter, which each part repeats to keep accesses affine."""
        known, found = set(self._jam.inductions), []
        for instruction in code_of(self._jam.prologue):
            operands, outer = instruction.operands, self._jam.outer
            if instruction.op in _ARITHMETIC and not instruction.may_fail:
                is_known = all(v in known or self._loops.is_invariant(v, outer) for v in operands)
                if is_known and not any(value.type.is_float for value in operands):
                    known.add(instruction.result)
                    found.append(instruction)
        return found

    def _start(self, lane: Value) -> dict[Value, Value]:
        """The names that need no buffer."""
        builder, jam = self._builder, self._jam
        done = builder.index_op(ops.add, self._offset, lane)
        names = {
            param: self._after(*induction, done) for param, induction in jam.inductions.items()
        }
        names |= {total: const(-0.0, total.type) for total in jam.sums}
        goes_on = self._header.terminator.edges[0] is not jam.outer.exits[0][1]
        names[self._header.terminator.operands[0]] = const(goes_on)
        for old in self._repeated:
            operands = [names.get(value, value) for value in old.operands]
            names[old.result] = builder.op(old.op, *operands, **old.attrs)
        return names

    def _crossing(self, source: Sequence[Block], users: Sequence[Block]) -> list[Value]:
        """The values that `source` defines and `users` need."""
        home, blocks = self._loops.block_of, set(source)
        spared = {
            *self._uniform,
            *self._jam.totals,
            *(instruction.result for instruction in self._repeated),
        }
        used = dict.fromkeys(value for i in code_of(users) for value in i.uses())
        return [value for value in used if home.get(value) in blocks and value not in spared]

    def _buffer(self, value: Value) -> Value:
        if value not in self._buffers:
            type = I64 if value.type is I1 else value.type  # as wide as the floats beside it
            self._buffers[value] = self._room.new_array(type, [LANES])
        return self._buffers[value]

    def _load(self, value: Value, lane: Value) -> Value:
        return self._builder.convert(self._builder.read(self._buffer(value), lane), value.type)

    def _store(self, value: Value, lane: Value, new: Value) -> None:
        buffer = self._buffer(value)
        self._builder.write(buffer, lane, self._builder.convert(new, buffer.type.scalar))

    def _update(self, value: Value, lane: Value, mask: Value, new: Value) -> None:
        if mask is not TRUE:
            new = self._builder.op(ops.select, mask, new, self._load(value, lane))
        self._store(value, lane, new)

    def _leave(self, ways: list[Way], lane: Value, place: Value) -> Value:
        """Note where the lane is to go, and with what. Gives its new place."""
        builder, header = self._builder, self._jam.inner.header
        for way in reversed(ways):
            if isinstance(way.through, Edge) and way.through.block is header:
                for param, value in zip(header.params, way.values, strict=True):
                    if param not in self._uniform and param not in self._jam.totals:
                        self._update(param, lane, way.mask, value)
                continue
            self._landings[way.through] = [Value(value.type) for value in way.values]
            for param, value in zip(self._landings[way.through], way.values, strict=True):
                self._update(param, lane, way.mask, value)
            place = builder.op(
                ops.select, way.mask, _number(way.through, len(self._landings)), place
            )
        if self._landings:
            self._store(self._place, lane, place)
        return place

    # The three parts.

    def _prologue(self, lane: Value, _: list[Value]) -> list[Value]:
        jam, names = self._jam, self._start(lane)
        entry = jam.inner.entries[0][1]
        ways = [Way(TRUE, entry, [names.get(value, value) for value in entry.args])]
        if jam.prologue:
            ways = Predication(self._builder, names, jam.prologue, TRUE).ways
        for value in self._crossing(jam.prologue, [*self._stepped, *jam.epilogue]):
            self._store(value, lane, names[value])
        self._leave(ways, lane, _RUNNING)
        return []

    def _step(self, lane: Value, uniform: dict[Value, Value], number: Value) -> Value:
        """Step `number` of one lane. Gives its place afterwards."""
        builder, jam, blocks = self._builder, self._jam, self._stepped
        names, header = self._start(lane) | uniform, jam.inner.header
        names |= {param: const(0.0, param.type) for param in jam.totals}
        state = [param for param in header.params if param not in names]
        for value in (*self._crossing(jam.prologue, blocks), *state):
            names[value] = self._load(value, lane)
        if jam.steps:
            names[header.terminator.operands[0]] = self._goes_on(True)
            blocks = blocks[1:]
        place = self._load(self._place, lane)
        running = builder.cmp("eq", place, _RUNNING)
        if jam.steps and not any(isinstance(way, Edge) for way in self._landings):
            lanes = Predication(builder, names, blocks, TRUE)
            for n, way in enumerate(lanes.ways):
                if isinstance(way.through, Instruction):  # only a lane's first failure counts
                    lanes.ways[n] = way._replace(mask=builder.op(ops.and_, running, way.mask))
        else:
            lanes = Predication(builder, names, blocks, running)
        for value in self._crossing(blocks, jam.epilogue):
            if value not in header.params:
                self._update(value, lane, lanes.masks[self._loops.block_of[value]], names[value])
        for addition, side in (pair for total in jam.totals.values() for pair in total.additions):
            term = addition.operands[side]
            terms = self._room.new_array(term.type, [self._steps, self._size], uninit=True)
            builder.write(terms, number, lane, names.get(term, term))
            self._buffers[addition.result] = terms
        return self._leave(lanes.ways, lane, place)

    def _goes_on(self, does: bool) -> Value:
        """The inner loop's test, in a step or after the last."""
        inner = self._jam.inner
        return const(does == (inner.header.terminator.edges[0] is not inner.exits[0][1]))

    def _rounds(self) -> None:
        builder, steps = self._builder, self._jam.steps
        if steps is None:
            self._rounds_until_done()
            return
        may_be_unsafe = any(map(may_guard_index, code_of(self._jam.prologue)))
        lanes = self._lanes_before_failure() if may_be_unsafe else self._size

        def one_round(number: Value, _: list[Value]) -> list[Value]:
            uniform = {p: self._after(*induction, number) for p, induction in self._uniform.items()}

            def step(lane: Value, _: list[Value]) -> list[Value]:
                self._step(lane, uniform, number)
                return []

            return self._each(lanes, [], step)

        builder.fold(self._steps, [], one_round)

    def _rounds_until_done(self) -> None:
        """Each round takes the lanes from `first` on: all of them, or else just that one."""
        builder, function = self._builder, self._function
        head = function.add_block("round", [I64, I64, I1])
        body, done = function.add_block("step"), function.add_block("left")
        number, first, is_alone = head.params
        builder.br(head, [ZERO, ZERO, FALSE])
        builder.block = head
        builder.cond_br(builder.cmp("lt", first, self._size), Edge(body), Edge(done))
        builder.block = body

        def step(lane: Value, state: list[Value]) -> list[Value]:
            place = self._step(builder.index_op(ops.add, first, lane), {}, number)
            stays = builder.convert(builder.cmp("eq", place, _RUNNING), I64)
            return [builder.index_op(ops.add, state[0], stays)]

        count = builder.op(ops.min_, builder.op(ops.select, is_alone, 1, self._size), LANES)
        (running,) = self._each(count, [ZERO], step)
        are_few = builder.cmp("le", running, STRAGGLERS)
        limit = builder.op(ops.select, are_few, PATIENCE, MOST_TOGETHER)
        builder.br(
            head,
            [
                builder.index_op(ops.add, number, 1),
                builder.index_op(
                    ops.add, first, builder.op(ops.select, builder.cmp("eq", running, 0), count, 0)
                ),
                builder.op(ops.or_, is_alone, builder.cmp("ge", number, limit)),
            ],
        )
        builder.block = done

    def _epilogue(self, lane: Value, state: list[Value]) -> list[Value]:
        builder, jam, header = self._builder, self._jam, self._jam.inner.header
        carried = dict(zip(self._carried, state, strict=True))
        names = carried | self._start(lane)
        names |= {p: self._after(*induction, self._steps) for p, induction in self._uniform.items()}
        if jam.steps:
            names[header.terminator.operands[0]] = self._goes_on(False)
        names |= {p: self._add_up(t, lane, carried[t.outer]) for p, t in jam.totals.items()}
        held = self._crossing([*jam.prologue, *self._stepped], jam.epilogue)
        held += [param for param in header.params if jam.steps]
        names |= {value: self._load(value, lane) for value in held if value not in names}
        self._dispatch(lane, names)
        for block in jam.epilogue:
            block.instructions = [i for i in block.instructions if i.op is not ops.debug_iteration]
            for instruction in block.instructions:
                if instruction.op is ops.debug_value:
                    unbind(instruction)
                instruction.operands = [names.get(v, v) for v in instruction.operands]
                for edge in instruction.edges:
                    edge.args = [names.get(value, value) for value in edge.args]
        latch = jam.outer.latches[0][1]
        latch.block = builder.block = self._function.add_block("next", [a.type for a in latch.args])
        following = dict(zip(self._header.params, latch.block.params, strict=True))
        for total in jam.sums:
            following[total] = builder.op(ops.add, carried[total], following[total], reorder=True)
        return [following[param] for param in self._carried]

    def _add_up(self, total: Total, lane: Value, start: Value) -> Value:
        builder = self._builder

        def add(step: Value, state: list[Value]) -> list[Value]:
            for addition, _ in total.additions:
                term = builder.read(self._buffers[addition.result], step, lane)
                state = [builder.op(addition.op, *state, term, **addition.attrs)]
            return state

        return builder.fold(self._steps, [start], add)[0]

    def _ways(self, kind: type[W]) -> list[tuple[int, W, list[Value]]]:
        numbered = enumerate(self._landings.items(), 1)
        return [(_number(w, n), w, params) for n, (w, params) in numbered if isinstance(w, kind)]

    def _dispatch(self, lane: Value, names: dict[Value, Value]) -> None:
        """Go where the lane left off."""
        builder, place = self._builder, self._load(self._place, lane)
        jumps = [
            (number, Edge(way.block, [self._load(param, lane) for param in params]))
            for number, way, params in self._ways(Edge)
        ]
        if self._jam.steps:
            usual = self._jam.inner.exits[0][1]
            jumps.append((0, Edge(usual.block, [names.get(value, value) for value in usual.args])))
        for number, edge in jumps[:-1]:
            other = self._function.add_block("other")
            builder.cond_br(builder.cmp("eq", place, number), edge, Edge(other))
            builder.block = other
        builder.br(jumps[-1][1].block, jumps[-1][1].args)

    def _lanes_before_failure(self) -> Value:
        builder = self._builder

        def least(lane: Value, state: list[Value]) -> list[Value]:
            has_failed = builder.cmp("lt", self._load(self._place, lane), 0)
            return [builder.op(ops.min_, *state, builder.op(ops.select, has_failed, lane, LANES))]

        if not self._ways(Instruction):
            return self._size
        return builder.op(ops.min_, *self._each(self._size, [self._size], least), LANES)

    def _raise_for(self, passed: Value) -> None:
        builder = self._builder
        lane = builder.op(ops.min_, passed, builder.index_op(ops.sub, self._size, 1))
        for number, check, params in self._ways(Instruction):
            builder.loc = check.loc
            holds = builder.cmp("ne", self._load(self._place, lane), number)
            builder.emit(ops.check, holds, *(self._load(p, lane) for p in params), **check.attrs)
        builder.loc = self._loc
