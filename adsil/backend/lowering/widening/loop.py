"""The control flow of a vector loop. Branches and inner loops on which lanes differ use masks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

from adsil.backend.lowering import tapes
from adsil.backend.lowering.body import LOWERINGS, BodyWriter
from adsil.backend.lowering.scalars import signedness
from adsil.backend.lowering.widening import arithmetic
from adsil.backend.lowering.widening.lanes import MASK, WIDTH, Delayed, Lanes, Linear
from adsil.backend.lowering.widening.memory import Memory
from adsil.backend.lowering.widening.regions import (
    Branch,
    Cycle,
    Jump,
    Region,
    Unsupported,
    cycle_of,
    divergent,
    instructions,
)
from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.module import Edge, Instruction, Value

_EXTREMES = (ops.min_, ops.max_, ops.and_, ops.or_)


def run_widened(writer: BodyWriter, loop: Loop) -> list[str] | None:
    """Write the vector loop. Gives the operands with which the scalar loop then starts."""
    try:
        widening = _Widening(writer, loop)
    except Unsupported:
        return None
    block = writer.block
    firsts = widening.run()
    writer.block = block
    return firsts


class _Widening:
    """Making one writes nothing yet."""

    def __init__(self, writer: BodyWriter, loop: Loop) -> None:
        loops = writer.hints.loops
        self._writer, self._let, self._cycle = writer, writer.let, cycle_of(loops, loop)
        counter = loops.counter(loop)
        if counter is None or (counter.step, counter.predicate) != (1, "lt"):
            raise Unsupported
        self._counter, self._code = counter, list(instructions(self._cycle.body))
        self._lanes = Lanes(writer, divergent(self._cycle, loops))
        self._memory = Memory(self._lanes)
        for i in self._code:
            values = [*i.operands[1:], *i.results]
            if i.op is ops.alloc_array:
                fits = all(loops.is_invariant(size, loop) for size in i.operands)
            elif i.op in (ops.grow, ops.shrink):
                fits = self._lanes.varying.isdisjoint(i.operands)
            else:
                fits = not any(value.type.is_memory for value in values)
            if not fits:
                raise Unsupported
        carried = [param for param in loop.header.params if param is not counter.param]
        self._joins = {param: self._join_of(param) for param in carried}

    def _join_of(self, param: Value) -> str:
        """How the lanes' parts of a carried value come together."""
        loops, loop = self._writer.hints.loops, self._cycle.loop
        following = self._cycle.body.leaving.args[loop.header.params.index(param)]
        code = [i for block in loops.blocks(loop) for i in block.instructions]
        if self._only_waits(param, following, code):
            return "last"
        holding, users = {param}, []
        for instruction in code:
            if not (instruction.op.is_debug or holding.isdisjoint(instruction.operands)):
                holding.update(instruction.results)
                users += [] if instruction.op in (ops.select, ops.copy) else [instruction]
            for edge in instruction.edges:
                pairs = zip(edge.block.params, edge.args, strict=True)
                if edge.block is not loop.header and loops.contains(loop, edge.block):
                    holding.update(target for target, arg in pairs if arg in holding)
        if [arg for arg in self._cycle.body.leaving.args if arg in holding] != [following]:
            raise Unsupported
        kinds = {user.op for user in users}
        if param.type.is_float and kinds <= {ops.add, ops.sub}:
            return "sum" if all("reorder" in user.attrs for user in users) else "total"
        if len(kinds) == 1 and users[0].op in _EXTREMES:
            return users[0].op.name
        raise Unsupported

    def _only_waits(self, param: Value, following: Value, code: list[Instruction]) -> bool:
        """Whether its next value is there before it is used."""
        loops, loop = self._writer.hints.loops, self._cycle.loop
        start = 0
        if not loops.is_invariant(following, loop):
            start = code.index(following.definition or loops.block_of[following].instructions[0])
            start += following.definition is not None
        early = (v for i in code[:start] if not i.op.is_debug for v in i.uses())
        return param not in early and param not in self._cycle.body.leaving.args

    def run(self) -> list[str]:
        writer, lanes, let, counter = self._writer, self._lanes, self._let, self._counter
        loop, body = self._cycle.loop, self._cycle.body
        params = loop.header.params
        fits = self._memory.reserve([i for i in self._code if i.op is ops.alloc_array])
        start, limit = writer.operands([counter.start, counter.limit])
        limit = let(f"call i64 @llvm.smax.i64(i64 {limit}, i64 {start})")
        limit = let(f"select i1 {fits}, i64 {limit}, i64 {start}")
        firsts = [self._first(*pair) for pair in zip(params, loop.entries[0][1].args, strict=True)]
        names, close = lanes.open_loop(firsts)
        index = names[params.index(counter.param)]
        inside, lanes.way_out = writer.fresh("b"), writer.fresh("b")
        has_room = let(f"icmp uge i64 {let(f'sub i64 {limit}, {index}')}, {WIDTH}")
        writer.do(f"br i1 {has_room}, label %{inside}, label %{lanes.way_out}")
        writer.begin(inside)
        for param, name, source in zip(params, names, body.leaving.args, strict=True):
            if param is counter.param:
                lanes.held[param] = Linear(index, "1")
            elif self._joins[param] == "last":
                lanes.held[param] = Delayed(name, source)
            elif self._joins[param] == "total":  # what an iteration makes of -0.0 is its term
                lanes.held[param] = lanes.splat(param.type.scalar.llvm, "-0.0")
            else:
                lanes.held[param] = name
        self._region(body)
        states = zip(params, names, body.leaving.args, strict=True)
        following = [self._following(*state) for state in states]
        writer.fuel.jump(body.last, loop.header)
        close(following)
        writer.begin(lanes.way_out)
        self._memory.release()
        return [self._joined(*pair) for pair in zip(params, names, strict=True)]

    # What the widened loop carries

    def _first(self, param: Value, first: Value) -> tuple[str, str]:
        lanes, scalar, join = self._lanes, param.type.scalar.llvm, self._joins.get(param, "last")
        if join in ("last", "total"):
            return scalar, self._writer.scalar(first)
        if join != "sum":
            return lanes.type(param), lanes.vector(first)
        none, operand = lanes.splat(scalar, "-0.0"), self._writer.scalar(first)
        parts = self._let(f"insertelement {lanes.type(param)} {none}, {scalar} {operand}, i64 0")
        return lanes.type(param), parts

    def _following(self, param: Value, name: str, value: Value) -> str:
        lanes, join = self._lanes, self._joins.get(param)
        if join is None:
            return self._let(f"add nsw i64 {name}, {WIDTH}")
        vector = lanes.vector(value)
        if join == "last":
            return self._let(f"extractelement {lanes.type(param)} {vector}, i64 {WIDTH - 1}")
        return self._add_in_order(value, name, vector) if join == "total" else vector

    def _add_in_order(self, value: Value, total: str, terms: str) -> str:
        """That takes long, so it is skipped if the terms come from a branch that no lane took."""
        lanes, scalar = self._lanes, value.type.scalar
        if value.definition is not None:
            return lanes.total(scalar.llvm, total, terms)
        some = lanes.any(lanes.negated(lanes.is_minus_zero(value, terms)))
        added = lanes.when(
            some, lambda: [(scalar.llvm, lanes.total(scalar.llvm, total, terms))], total
        )
        return added[0][1]

    def _joined(self, param: Value, name: str) -> str:
        lanes, scalar, join = self._lanes, param.type.scalar, self._joins.get(param, "last")
        if join in ("last", "total"):
            return name
        if join == "sum":
            return lanes.total(scalar.llvm, "-0.0", name, "reassoc")
        if join in ("min", "max"):
            join = f"f{join}imum" if scalar.is_float else signedness(scalar) + join
        return self._let(
            f"call {scalar.llvm} @llvm.vector.reduce.{join}({lanes.type(param)} {name})"
        )

    # Regions

    def _region(self, region: Region) -> None:
        for position, step in enumerate(region.steps):
            if isinstance(step, Instruction):
                self._instruction(step, islice(region.steps, position + 1, None))
                continue
            self._memory.flush()
            if isinstance(step, Jump):
                self._writer.block = step.edge.block
                self._bind(step.edge.block.params, [name for _, name in self._passed(step.edge)])
            elif isinstance(step, Branch):
                is_masked = step.condition in self._lanes.varying
                (self._masked_branch if is_masked else self._branch)(step)
                self._writer.block = step.join
            else:
                self._inner_loop(step)
        self._memory.flush()

    def _instruction(self, instruction: Instruction, later: Iterable[object]) -> None:
        op, lanes, writer = instruction.op, self._lanes, self._writer
        if not (op.is_pure or op in ops.ACCESSES):
            self._memory.flush()
        if op in ops.ACCESSES:
            self._memory.access(instruction, later)
        elif op is ops.alloc_array:
            self._memory.allocate(instruction)
        elif op is ops.check:
            arithmetic.require(lanes, instruction.operands[0])
        elif op is ops.grow:  # the lanes' records lie one after another
            size = writer.scalar(instruction.operands[1])
            position = tapes.grow_by(writer, instruction, lanes.times(size, str(WIDTH)))
            lanes.held[instruction.result] = Linear(position, size)
        elif op is ops.shrink:
            LOWERINGS[op](writer, instruction)
        else:
            arithmetic.compute(lanes, instruction)

    def _passed(self, edge: Edge) -> list[tuple[str, str]]:
        """The type and the operand of each argument, in the form that its parameter has."""
        lanes = self._lanes
        return [
            (lanes.type(param), lanes.vector(arg))
            if param in lanes.varying
            else (param.type.scalar.llvm, self._writer.scalar(arg))
            for param, arg in zip(edge.block.params, edge.args, strict=True)
        ]

    def _bind(self, params: Sequence[Value], names: Sequence[str]) -> None:
        for param, name in zip(params, names, strict=True):
            (self._lanes.held if param in self._lanes.varying else self._writer.values)[param] = (
                name
            )

    def _branch(self, branch: Branch) -> None:
        writer, ends = self._writer, []
        first, second, join = (writer.fresh("b") for _ in range(3))
        writer.do(f"br i1 {writer.scalar(branch.condition)}, label %{first}, label %{second}")
        for label, arm in zip((first, second), branch.arms, strict=True):
            writer.begin(label)
            self._region(arm)
            ends.append((self._passed(arm.leaving), writer.label))
            writer.do(f"br label %{join}")
        writer.begin(join)
        (yes, after_yes), (no, after_no) = ends
        phis = [
            self._let(f"phi {type} [{a}, %{after_yes}], [{b}, %{after_no}]")
            for (type, a), (_, b) in zip(yes, no, strict=True)
        ]
        self._bind(branch.join.params, phis)

    def _masked_branch(self, branch: Branch) -> None:
        lanes, outer = self._lanes, self._lanes.mask
        condition, passed = lanes.vector(branch.condition), []
        for arm, taken in zip(branch.arms, (condition, lanes.negated(condition)), strict=True):
            lanes.mask = lanes.running(taken)
            passed.append(self._masked_arm(arm))
            lanes.mask = outer
        chosen = [lanes.choose(condition, t, a, b) for (t, a), (_, b) in zip(*passed, strict=True)]
        self._bind(branch.join.params, chosen)

    def _masked_arm(self, arm: Region) -> list[tuple[str, str]]:
        """One that is dear, or could do harm, is skipped if no lane takes it."""

        def run() -> list[tuple[str, str]]:
            self._region(arm)
            return self._passed(arm.leaving)

        if all(isinstance(step, Jump) or _is_harmless(step) for step in arm.steps):
            return run()
        return self._lanes.when(self._lanes.any(self._lanes.mask), run, "zeroinitializer")

    def _inner_loop(self, cycle: Cycle) -> None:
        writer, lanes, loop, outer = self._writer, self._lanes, cycle.loop, self._lanes.mask
        (source, entry), params, test = loop.entries[0], loop.header.params, cycle.test.result
        is_masked = test in lanes.varying
        if not is_masked:
            writer.fuel.jump(source, loop.header)
        masks = [(MASK, outer or "splat (i1 true)")] if is_masked else []
        names, close = lanes.open_loop(self._passed(entry) + masks)
        self._bind(params, names[: len(params)])
        arithmetic.compute(lanes, cycle.test)
        if is_masked:
            lanes.mask = self._let(f"and {MASK} {names[-1]}, {lanes.vector(test)}")
        goes_on = lanes.any(lanes.mask) if is_masked else writer.scalar(test)
        inside, after = writer.fresh("b"), writer.fresh("b")
        writer.do(f"br i1 {goes_on}, label %{inside}, label %{after}")
        writer.begin(inside)
        self._region(cycle.body)
        following = [
            lanes.choose(lanes.mask, type, new, old)
            if is_masked and param in lanes.varying
            else new
            for param, old, (type, new) in zip(
                params, names, self._passed(cycle.body.leaving), strict=False
            )
        ]
        writer.fuel.jump(cycle.body.last, loop.header)
        close(following + [lanes.mask] * is_masked)
        lanes.mask = outer
        writer.begin(after)


def _is_harmless(step: Instruction | Branch | Cycle) -> bool:
    if not isinstance(step, Instruction):
        return False
    is_cheap = step.op.is_pure and step.op.cost < ops.div.cost
    # A promise not to overflow holds only where the code runs.
    return is_cheap and not (step.op.fails and step.op.fails(step.operands))
