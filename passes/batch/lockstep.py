"""The SPMD rewrite: functions that run all their lanes in lockstep, under masks if need be.

Uniform instructions and branches stay as they are, and the rest gathers into runs. A region is
part of a run too, unless the lanes meet inside it. Then each lane notes which block it is at, and
the blocks take turns in order, each under a mask of the lanes that are there.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from adsil.ir import ops
from adsil.ir.build import arrays, ssa
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.module import Block, Const, Edge, Function, Instruction, Value, const
from adsil.ir.source import Location
from adsil.ir.types import I1, I64
from adsil.passes.batch import cross_lane, whole
from adsil.passes.batch.apart import Apart, Holding, LaneVariables
from adsil.passes.batch.lanes import Batch, Lanes, Share, type_of
from adsil.passes.batch.regions import DivergentRegions, Region
from adsil.passes.batch.runs import Run, Step
from adsil.passes.batch.uniformity import WIDE, LaneForm

_FINISHED = -1  # where a lane is once it has left a region
_ALWAYS = 1 << 40  # more uses than any run has


def add_lockstep(batch: Batch) -> dict[Function, Function]:
    """Each takes its arguments in their forms, then a `Share`."""
    uniformity, declared = batch.uniformity, {}
    for function in uniformity.regions:
        params = [Value(type_of(p.type, uniformity.of(p)), p.name) for p in function.params]
        types = map(type_of, function.result_types, uniformity.of_results(function))
        twin = Function(f"{function.name}_lanes", params, types, function.frame)
        twin.params.extend(Share.parameters())
        twin.attrs = {key: True for key in ["recomputed"] if key in function.attrs}
        declared[function] = batch.module.add(twin)
    boundaries = cross_lane.Boundaries(batch, declared)
    for function, twin in declared.items():
        _Lockstep(batch, function, twin, boundaries).build()
    return declared


class _Lockstep:
    """The rewrite of one function into its lockstep twin."""

    def __init__(
        self, batch: Batch, function: Function, twin: Function, boundaries: cross_lane.Boundaries
    ) -> None:
        self._function, self._twin, self.boundaries = function, twin, boundaries
        self._uniformity = batch.uniformity
        self._regions = batch.uniformity.regions[function]
        self.uses = Counter(value for i in function.instructions() for value in i.uses())
        self._held = dict(zip(function.params, twin.params, strict=False))
        share = Share(*twin.params[len(function.params) :])
        self.prologue = Lanes(batch, Builder.at_entry(twin), share)
        self.stride = self.prologue.builder.op(ops.max_, share.lanes, 1)
        self.builder = Builder(twin, twin.add_block("start"), twin.start())
        self.lanes = Lanes(batch, self.builder, share)
        self._blocks = {function.entry: self.builder.block}
        # Of the region whose blocks are taking turns: where each lane is, and is next to go.
        self._places: Value
        self._end: Block | None = None
        self._targets: list[Block] = []
        self._run: Run | None = None
        self.flags: list[Value] = []
        apart = self._uniformity if isinstance(self._uniformity, Apart) else None
        self._variables = apart.variables.get(function) if apart else None
        self._point = function.entry.instructions[0]  # the next that is to be rewritten
        self._are_bound = False
        if self._variables:
            self._keep_variables(self._variables)

    def _keep_variables(self, variables: LaneVariables) -> None:
        """Whatever a variable holds where a run may start goes to memory."""
        alone = [r for r in self._regions.starting.values() if not self._uniformity.meets(r)]
        is_masked = self._function in self._uniformity.masked
        inner = {block for region in alone if not is_masked for block in region.blocks}
        for block in (block for block in self._function.blocks if block not in inner):
            after = (b for a, b in pairwise(block.instructions) if self._uniformity.is_joint(a))
            for point in (block.instructions[0], *after):
                for holding in variables.before(point):
                    self.uses[holding.value] = self.uses[holding.is_set] = _ALWAYS
        for param in self._function.params:
            if param.type.is_float and self._uniformity.of(param):  # the caller has its own
                self._held[param] = arrays.copy_of(self.prologue.builder, self._held[param])

    def build(self) -> None:
        for block in self._regions.loops.order:
            if block in self._blocks:  # or it has been made as part of an earlier one
                self.builder.block = self._blocks[block]
                if last := self._stretch(block, self._regions):
                    self._leave(last)
        self.prologue.builder.br(self._blocks[self._function.entry])
        ssa.promote(self._twin, dict.fromkeys(self.flags, const(False)))

    def held(self, value: Value) -> Value:
        """The value in its form. For one of each lane's own, that is room made on entry."""
        if isinstance(value, Const):
            return value
        if value not in self._held:
            assert self._uniformity.is_own(value), value
            self._held[value] = self.prologue.new_holder(value.type)
            self._held[value].name = value.name
        return self._held[value]

    def as_form(self, value: Value, form: LaneForm, like: Value) -> Value:
        return self.lanes.convert(self.held(value), self._uniformity.of(value), form, like)

    def define(self, value: Value, made: Value, form: LaneForm) -> None:
        """Give a result that was made for all lanes at once, in this form."""
        made.name, lanes = made.name or value.name, self.lanes
        made = lanes.adopt(made, form, value)
        if lanes.masked:  # the others keep what they have
            own = self._uniformity.of(value)
            lanes.each(
                lambda lane: lanes.store(
                    self.held(value), value, lane, lanes.load(self.builder, made, own, value, lane)
                )
            )
        else:
            self._held[value] = made

    def _pending(self) -> Run:
        self._run = self._run or Run(self, self.builder.loc)
        return self._run

    def _add_alone(self, item: Instruction | Region) -> None:
        if self._variables and not self._are_bound:
            self._are_bound = True
            for holding in self._variables.before(self._point):
                action = partial(self._bind, holding, self._point.loc)
                self._pending().add(Step([holding.value, holding.is_set], action))
        self._pending().add(item)

    def _bind(self, holding: Holding, loc: Location, _: Value, values: list[Value]) -> None:
        self.builder.loc = loc
        holding.bind(self.builder, *values)

    def _unbind(self) -> None:
        """A float that is stored again has, until then, the derivative of all its later uses."""
        if not (self._variables and self._are_bound):
            return
        holdings, self._are_bound = self._variables.before(self._point), False
        owned = dict.fromkeys(holding.value for holding in holdings if holding.is_own)
        floats = [value for value in owned if value.type.is_float and self._uniformity.of(value)]

        def unbind(lane: Value, values: list[Value]) -> None:
            for holding in holdings:
                holding.unbind(self.builder)
            for like, value in zip(floats, values, strict=True):
                self.lanes.store(self.held(like), like, lane, value)

        self._pending().add(Step(floats, unbind))

    def _flush(self) -> None:
        self._unbind()
        run, self._run = self._run, None
        if run is not None:
            run.emit()

    def _stretch(self, block: Block, regions: DivergentRegions) -> Block | None:
        """Go on for as long as the lanes stay together. Gives the block to finish, if any."""
        flow = regions.loops.flow
        while True:
            for instruction in block.instructions[:-1]:
                self.builder.loc, self._point = instruction.loc, instruction
                self._instruction(instruction)
            self.builder.loc, self._point = block.terminator.loc, block.terminator
            region = regions.starting.get(block)
            if region is None:
                return block
            is_masked = block is self._function.entry and self._function in self._uniformity.masked
            if is_masked or self._uniformity.meets(region):
                self._take_turns(region, is_masked)
            else:
                self._add_alone(region)
            if region.end is None:
                self._flush()
                message = "this function never returns"
                self.builder.emit(ops.raise_, error="ValueError", message=message)
                return None
            self._point = region.end.instructions[0]
            within = {block, *region.blocks}
            if not within.issuperset(source for source, _ in flow.incoming[region.end]):
                self._pending().keep(region.end.params)
                self._arrive(region.end)
                return None
            block = region.end

    def _arrive(self, block: Block) -> None:
        """Go to a block whose parameters are each lane's own, and are in place."""
        if self.lanes.masked:
            self._pending().add(Step((), lambda lane, _: self._move_to(lane, self._place(block))))
            self._targets.append(block)
        else:
            self._flush()
            self.builder.br(self._block(block))

    def _block(self, block: Block) -> Block:
        if block not in self._blocks:
            uniformity, copy = self._uniformity, self._twin.add_block(block.name)
            for param in block.params:
                if not uniformity.is_own(param):
                    type = type_of(param.type, uniformity.of(param))
                    self._held[param] = copy.add_param(type, param.name)
            self._blocks[block] = copy
        return self._blocks[block]

    def _pass_own(self, edge: Edge) -> None:
        self._unbind()
        pairs = zip(edge.args, edge.block.params, strict=True)
        own = {param: arg for arg, param in pairs if self._uniformity.is_own(param)}

        def store(lane: Value, values: list[Value]) -> None:
            for param, value in zip(own, values, strict=True):
                self.lanes.store(self.held(param), param, lane, value)

        if own:
            self._pending().add(Step(list(own.values()), store))

    def _leave(self, block: Block) -> None:
        terminator, uniformity = block.terminator, self._uniformity
        if terminator.op is ops.raise_ and any(map(uniformity.of, terminator.operands)):
            self._raise_alone(terminator)
            self._flush()
            self.builder.emit(ops.raise_, error="ValueError", message="this function never returns")
            return
        for edge in terminator.edges:
            self._pass_own(edge)
        self._flush()
        edges = [
            Edge(
                self._block(edge.block),
                [
                    self.as_form(arg, uniformity.of(param), param)
                    for arg, param in zip(edge.args, edge.block.params, strict=True)
                    if not uniformity.is_own(param)
                ],
            )
            for edge in terminator.edges
        ]
        attrs = {} if edges else terminator.attrs  # a loop's hints are no longer true
        operands = [*map(self.held, terminator.operands)]
        if terminator.op is ops.cond_br and uniformity.of(terminator.operands[0]):
            operands = [self.builder.read(operands[0], ZERO)]  # lanes that are apart, but agree
        self.builder.emit(terminator.op, *operands, **attrs).edges = edges

    def _raise_alone(self, terminator: Instruction) -> None:
        def fail(lane: Value, details: list[Value]) -> None:
            self.builder.loc = terminator.loc
            self.builder.emit(ops.check, False, *details, **terminator.attrs)

        self._pending().add(Step(terminator.operands, fail))

    def _instruction(self, instruction: Instruction) -> None:
        op, uniformity = instruction.op, self._uniformity
        if uniformity.is_alone(instruction, self.lanes.masked):
            self._add_alone(self._checked_once(instruction))
            return
        if self._run is not None and self._must_follow(instruction, self._run):
            self._flush()
        if isinstance(uniformity, Apart) and instruction in uniformity.shared:
            cross_lane.emit_shared(self, uniformity, instruction)
        elif op is ops.call and not uniformity.flows.is_closed(
            callee := uniformity.callee(instruction)
        ):
            self._call(instruction, callee)
        elif uniformity.is_joint(instruction):
            cross_lane.emit_joint(self, instruction)
        else:
            whole.emit_whole(self, instruction)

    def _must_follow(self, instruction: Instruction, run: Run) -> bool:
        """Whether an instruction for all lanes must wait for the run, which it otherwise passes."""
        op = instruction.op
        if op.opaque or op.is_debug or (run.has_effects and (op.writes or instruction.may_fail)):
            return op is not ops.debug_iteration or self.lanes.batch.marks_lanes
        if op in ops.ACCESSES:
            if run.has_guards and "unchecked" in instruction.attrs:
                return True
            accessed = self._uniformity.flows.aliasing.accessed(instruction)
            return op is not ops.get and accessed in run.regions
        return bool(op.writes) and op is not ops.grow

    def _checked_once(self, access: Instruction) -> Instruction:
        """Take the check of a uniform index out of the loop, which can then be vectorised."""
        uniformity, builder = self._uniformity, self.builder
        if access.op not in ops.ACCESSES or not access.may_fail or self.lanes.masked:
            return access
        array = access.operands[0]
        index = access.operands[1 : 1 + array.type.rank]
        is_late = self._run is not None and self._run.has_effects
        if is_late or uniformity.of(array) is not WIDE or any(map(uniformity.of, index)):
            return access
        message = "index {} is out of range for an axis of size {}"
        for at, size in zip(map(self.held, index), builder.shape(self.held(array)), strict=False):
            fits = builder.op(ops.and_, builder.cmp("ge", at, 0), builder.cmp("lt", at, size))
            builder.emit(ops.check, fits, at, size, error="IndexError", message=message)
        checked = Instruction(
            access.op, access.operands, (), access.loc, {**access.attrs, "unchecked": True}
        )
        checked.results = access.results
        return checked

    def _call(self, call: Instruction, callee: Function) -> None:
        uniformity = self._uniformity
        args = [
            self.as_form(arg, uniformity.of(param), param)
            for arg, param in zip(call.operands, callee.params, strict=True)
        ]
        made = self.builder.call(self.boundaries.declared[callee], [*args, *self.lanes.share])
        for result, held, form in zip(
            call.results, made, uniformity.of_results(callee), strict=True
        ):
            # A result may be an argument, so it must stay the same memory.
            own = uniformity.of(result)
            self.define(result, self.lanes.convert(held, form, own, result), own)

    def _take_turns(self, region: Region, is_masked: bool) -> None:
        builder, outer, loops = self.builder, self.lanes, self._regions.loops
        self._end, self._targets = region.end, list[Block]()
        self._places = self.prologue.new_holder(I64)
        self._branch_alone(region.start.terminator)
        self._flush()
        if is_masked:
            outer.each(lambda lane: self._leave_out(lane, outer.share.mask))
        inner, turns = self._islands(region), dict[Block, Block]()
        waiting = set(self._targets)
        for block in region.blocks:
            if block not in waiting:
                continue
            turns[block], following = self._twin.add_block("turn"), Block("next")
            builder.br(turns[block])
            builder.block, builder.loc = turns[block], block.instructions[0].loc
            mask, is_any = self._mask_of(block)
            taken = self._twin.add_block(block.name)
            builder.cond_br(is_any, Edge(taken), Edge(following))
            builder.block, self._targets = taken, []
            self.lanes = Lanes(outer.batch, builder, outer.share._replace(mask=mask), masked=True)
            if last := self._stretch(block, inner):
                self._branch_alone(last.terminator)
            self._flush()
            waiting.update(self._targets)
            back = [t for t in self._targets if loops.position[t] <= loops.position[block]]
            builder.br(turns[back[0]] if back else following)
            self._twin.blocks.append(following)
            builder.block, self.lanes = following, outer

    def _islands(self, region: Region) -> DivergentRegions:
        """The regions inside this one in which the lanes do not meet."""
        inner, within = self._regions.emptied(), set(region.blocks)
        for block in region.blocks:
            if block.terminator.op is ops.cond_br and not inner.covers(block):
                found = inner.around(block)
                if found.start in within and found.end and not self._uniformity.meets(found):
                    inner.add(found)
        return inner

    def _place(self, block: Block) -> int:
        return _FINISHED if block is self._end else self._regions.loops.position[block]

    def _move_to(self, lane: Value, place: Value | int) -> None:
        self.builder.write(self._places, lane, place)

    def _leave_out(self, lane: Value, mask: Value) -> None:
        builder = self.builder
        place = builder.read(self._places, lane)
        self._move_to(lane, builder.op(ops.select, builder.read(mask, lane), place, _FINISHED))

    def _branch_alone(self, terminator: Instruction) -> None:
        targets = [edge.block for edge in terminator.edges]
        if not targets:
            self._raise_alone(terminator)
            return
        self._pass_own(terminator.edges[0])
        places = [self._place(target) for target in targets]
        self._targets += targets

        def move(lane: Value, condition: Sequence[Value]) -> None:
            chosen = self.builder.op(ops.select, *condition, *places) if condition else places[0]
            self._move_to(lane, chosen)

        self._pending().add(Step(terminator.operands, move))

    def _mask_of(self, block: Block) -> tuple[Value, Value]:
        builder, mask = self.builder, self.prologue.new_holder(I1)

        found = ssa.slot(I1, "is_any")
        self.flags.append(found)
        builder.write(found, False)

        def note(lane: Value) -> None:
            is_here = builder.cmp("eq", builder.read(self._places, lane), self._place(block))
            builder.write(mask, lane, is_here)
            builder.write(found, builder.op(ops.or_, builder.read(found), is_here))

        self.lanes.each(note).attrs = {"scalar": True}
        return mask, builder.read(found)
