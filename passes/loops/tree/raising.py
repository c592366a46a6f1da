"""Finds the counted loops and two-way branches of a function, and makes each one instruction.

What is neither, such as a `while` loop or a loop with a `break`, stays as blocks, whose lists may
hold compounds in turn.
"""

from __future__ import annotations

from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.module import Block, Const, Edge, Function, Instruction, Value, const, resolve
from adsil.ir.types import I64
from adsil.passes.loops.tree.structure import Arm, Body, Compound, For, If, clone, copy_into, walk
from adsil.passes.scalar.rewriter import FALSE, TRUE

DEEPEST = 24  # the passes recurse on the nesting, so what lies further out stays as blocks
SMALL_STEP = 2**20  # times an iteration count, this cannot overflow in any run that ends


class _Path(NamedTuple):
    """From a branch: blocks that only it reaches, one after another, and the edge that leaves."""

    first: Block | None
    end: Edge | None


class _Test(NamedTuple):
    """A loop goes on while parameter number `position` is short of `limit`."""

    position: int
    limit: Value
    inclusive: bool


class Raising:
    """Making one rewrites the function into tree form.

    `origins` gives, for each new array or tape, the block parameter that it stands for.
    """

    def __init__(self, function: Function) -> None:
        self.function = function
        self.origins: dict[Value, Value] = {}
        self.copied: list[Value] = []  # new values, which stand for a header's after its loop
        flow = ControlFlow(function)
        self._incoming = {block: len(edges) for block, edges in flow.incoming.items()}
        self._last: dict[Block, Block] = {}  # of the chain of jumps that starts at a block
        self._depth = dict.fromkeys(flow.order, 0)  # the deepest nesting along that chain
        # The first edge to a header, in this order, is the one that enters its loop.
        self._entering = {block: edges[0][1] for block, edges in flow.incoming.items() if edges}
        self._unnamed: set[Value] = set()  # results of an If, until they take a parameter's place
        self._gone: set[Block] = set()
        self._replacements: dict[Value, Value] = {}
        self._inside: dict[Compound, dict[Value, Value]] = {}  # a header's values, in the body
        self._after: dict[Compound, dict[Value, Value]] = {}
        for block in reversed(flow.order):
            if block.terminator.op is ops.cond_br:
                self._collapse(block)
            following = self._follower(block)
            self._last[block] = self._last[following] if following else block
            self._depth[block] = max(self._depth[block], self._depth.get(following or block, 0))
        for block in flow.order:
            if block not in self._gone:
                self._straighten(block)
        function.blocks = [block for block in flow.order if block not in self._gone]
        for block in function.blocks:
            self._rename(block.instructions)

    def _follower(self, block: Block) -> Block | None:
        jump = block.terminator
        if jump.op is ops.br and self._incoming[target := jump.edges[0].block] == 1:
            return target
        return None

    def _path(self, edge: Edge) -> _Path:
        if self._incoming[edge.block] > 1:
            return _Path(None, edge)
        jump = self._last[edge.block].terminator
        return _Path(edge.block, jump.edges[0] if jump.op is ops.br else None)

    def _collapse(self, block: Block) -> None:
        paths = [self._path(edge) for edge in block.terminator.edges]
        targets = [path.end.block if path.end else None for path in paths]
        depths = [self._depth[path.first] if path.first else 0 for path in paths]
        if targets[0] is targets[1] and targets[0] is not None:
            if max(depths) < DEEPEST:
                self._depth[block] = max(depths) + 1
                self._make_if(block, paths, targets[0])
        elif block in targets and self._incoming[block] == 2:
            side = targets.index(block)
            if depths[side] < DEEPEST and self._make_for(block, paths[side], side):
                self._depth[block] = depths[side] + 1

    def _straighten(self, block: Block) -> None:
        while following := self._follower(block):
            jump = block.instructions.pop()
            self._pass_on(block.instructions, jump.edges[0], jump)
            block.instructions += following.instructions
            self._gone.add(following)

    def _pass_on(self, body: Body, edge: Edge, jump: Instruction) -> None:
        for param, arg in zip(edge.block.params, edge.args, strict=True):
            if arg in self._unnamed and (branch := arg.definition):
                branch.results[branch.results.index(arg)], param.definition = param, branch
            elif param.type.is_memory:
                self._replacements[param] = arg
            else:
                body.append(copy_into(param, arg, jump.loc))

    def _arm(self, branch: Instruction, side: int, path: _Path) -> Arm:
        assert path.end is not None
        body: Body = []
        if path.first is not None:
            self._pass_on(body, branch.edges[side], branch)
            self._straighten(path.first)
            body += path.first.instructions[:-1]
            self._gone.add(path.first)
        return Arm(body, path.end.args)

    def _replace_branch(self, block: Block, tail: Body, edge: Edge) -> None:
        jump = Instruction(ops.br, [], (), block.instructions.pop().loc, {}, [edge])
        block.instructions += [*tail, jump]

    def _make_if(self, block: Block, paths: list[_Path], join: Block) -> None:
        branch = block.terminator
        then, otherwise = (self._arm(branch, side, path) for side, path in enumerate(paths))
        node = If(branch.operands[0], then, otherwise, branch.loc)
        self.origins.update(zip(node.results, join.params, strict=True))
        self._unnamed.update(node.results)
        self._incoming[join] -= 1
        self._replace_branch(block, [node], Edge(join, node.results))

    def _make_for(self, header: Block, path: _Path, side: int) -> bool:
        assert path.end is not None
        *instructions, branch = header.instructions
        test = branch.operands[0].definition
        if path.first is None or test is None or test not in instructions:
            return False
        varying = {*header.params, test.result}
        ahead, repeated = _split_header([i for i in instructions if i is not test], varying)
        if not _can_copy(repeated) or not varying.isdisjoint({*test.operands} - {*header.params}):
            return False
        self._straighten(path.first)
        self._last[path.first] = path.first
        varying.update(path.first.params, *(i.results for i in walk(path.first.instructions)))
        steps = [
            self._step(*pair, varying) for pair in zip(header.params, path.end.args, strict=True)
        ]
        counting = _counting(test, header.params, steps, side)
        if counting is None:
            return False
        arm = self._arm(branch, side, path)
        arm.body[:0] = repeated
        exit_edge = branch.edges[1 - side]
        header.instructions = [*ahead, branch]
        loop, tail = self._build_loop(header, arm, steps, counting)
        self._inside[loop][test.result] = FALSE if side else TRUE
        self._after[loop][test.result] = TRUE if side else FALSE
        self._incoming[header] = 1
        copies: dict[Value, Value] = {}
        tail += clone(repeated, copies)  # the header runs once more than the body
        self._after[loop].update(copies)
        self.copied += copies.values()
        self._replace_branch(header, tail, exit_edge)
        return True

    def _step(self, param: Value, following: Value, varying: set[Value]) -> Value | None:
        """What each iteration adds to an integer parameter, if that is fixed."""
        update = resolve(following, self._replacements).definition
        if param.type is not I64 or update is None or update.op not in (ops.add, ops.sub):
            return None
        a, b = update.operands
        if update.op is ops.add and b is param:
            a, b = b, a
        if a is not param:
            return None
        if isinstance(b, Const):
            small = b.value is not None and abs(b.value) < SMALL_STEP
            return const(b.value if update.op is ops.add else -b.value) if small else None
        is_fixed = b not in varying if b.definition else b in self.function.params
        return b if is_fixed and update.op is ops.add and not update.may_fail else None

    def _build_loop(
        self,
        header: Block,
        arm: Arm,
        steps: list[Value | None],
        counting: _Test,
    ) -> tuple[For, Body]:
        """The loop takes over the header's parameters, but for those that only count."""
        params, loc, entering = header.params, header.terminator.loc, self._entering[header]
        firsts, header.params, entering.args = entering.args, [], []
        outside, inside = (Builder(self.function, Block(), loc) for _ in range(2))
        step = steps[counting.position]
        assert isinstance(step, Const)
        update = resolve(arm.yields[counting.position], self._replacements).definition
        if update is not None and abs(step.value) == 1 and not counting.inclusive:
            update.attrs = {"unchecked": True}  # it gets no further than the limit
        count = _trip_count(outside, firsts[counting.position], step.value, counting)
        loop = For.over(count, loc, **header.terminator.attrs)
        loop.index.name = params[counting.position].name
        outside.block.instructions.append(loop)
        trips = outside.op(ops.max_, count, ZERO)
        within, after = self._inside.setdefault(loop, {}), self._after.setdefault(loop, {})
        for param, first, following, stride in zip(params, firsts, arm.yields, steps, strict=True):
            if stride is None:
                after[param] = loop.carry(param, first, following)
                self.origins[after[param]] = param
                continue
            for builder, names, done in ((inside, within, loop.index), (outside, after, trips)):
                distance = builder.index_op(ops.mul, done, stride)
                names[param] = builder.index_op(ops.add, distance, first)
        loop.arm.body = inside.block.instructions + arm.body
        return loop, outside.block.instructions

    def _rename(self, body: Body) -> None:
        """Apply the replacements in order, since a header's value is two values now."""
        names, is_unaffected = self._replacements, self._replacements.keys().isdisjoint
        for instruction in body:
            if not is_unaffected(instruction.operands):
                instruction.operands = [resolve(value, names) for value in instruction.operands]
            for edge in instruction.edges:
                edge.args = [resolve(value, names) for value in edge.args]
            if isinstance(instruction, Compound):
                names.update(self._inside.get(instruction, ()))
                for arm in instruction.arms:
                    self._rename(arm.body)
                    arm.yields = [resolve(value, names) for value in arm.yields]
                names.update(self._after.get(instruction, ()))


def _split_header(instructions: Body, varying: set[Value]) -> tuple[Body, Body]:
    """What can run once, ahead of the loop, and what cannot, whose results join `varying`."""
    ahead: Body = []
    repeated: Body = []
    for i in instructions:
        if i.op.is_pure and not i.may_fail and varying.isdisjoint(i.operands):
            ahead.append(i)
        else:
            repeated.append(i)
            varying.update(i.results)
    return ahead, repeated


def _can_copy(body: Body) -> bool:
    return not any(i.op.opaque or any(r.type.is_memory for r in i.results) for i in body)


def _counting(
    test: Instruction, params: list[Value], steps: list[Value | None], side: int
) -> _Test | None:
    if test.op is not ops.cmp or test.attrs["predicate"] not in ops.SWAPPED:
        return None
    predicate = ops.NEGATED[test.attrs["predicate"]] if side else test.attrs["predicate"]
    counter, limit = test.operands
    if counter not in params:
        counter, limit, predicate = limit, counter, ops.SWAPPED[predicate]
    if counter not in params or limit in params:
        return None
    step = steps[params.index(counter)]
    if not isinstance(step, Const) or not step.value or (step.value > 0) != (predicate[0] == "l"):
        return None
    return _Test(params.index(counter), limit, predicate in ("le", "ge"))


def _trip_count(builder: Builder, start: Value, step: int, test: _Test) -> Value:
    low, high = (start, test.limit) if step > 0 else (test.limit, start)
    if test.inclusive:
        high = builder.index_op(ops.add, high, ONE)
    if low is not ZERO:  # clamped first, or a far negative limit would overflow
        high = builder.index_op(ops.sub, builder.op(ops.max_, high, low), low)
    if abs(step) == 1:
        return high
    rounded = builder.index_op(ops.add, high, abs(step) - 1)
    return builder.op(ops.floor_div, rounded, abs(step), unchecked=True)
