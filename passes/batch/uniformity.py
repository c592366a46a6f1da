"""Uniformity analysis: which values vary between lanes, and which instructions run per lane.

The lattice UNIFORM < WIDE < BOXED is monotone, so iteration reaches a fixed point. It is
context-insensitive: a function has one set of forms for all its calls.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntEnum

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.analysis.memory import returned
from adsil.ir.analysis.reach import reaching
from adsil.ir.module import RULE_ROLES, Block, Const, Function, Instruction, Module, Value, unset
from adsil.ir.types import TAPE, Type
from adsil.passes.batch.axis import Axis
from adsil.passes.batch.flows import ArrayFlows, Node, content_of
from adsil.passes.batch.regions import DivergentRegions, Region

_MAKERS = (ops.view, ops.reshape, ops.alloc_array, ops.alloc_tape, ops.alloc_shadow)
_WHOLE_ARRAY = (ops.len_, ops.is_dense, ops.overlap, ops.address, ops.settle_array)
_WHOLE_TAPE = (ops.grow, ops.shrink, ops.tape_size, ops.undo, ops.redo)


class LaneForm(IntEnum):
    """How a value is held while the lanes run in step."""

    UNIFORM = 0  # as it is: every lane has the same
    WIDE = 1  # with one more axis, last, for the lanes; a tape has a slot for each lane
    BOXED = 2  # memory whose shape or identity differs: a tape holds each lane's own


UNIFORM, WIDE, BOXED = LaneForm


def own_form(type: Type) -> LaneForm:
    """The form of a value that each lane makes for itself."""
    return BOXED if type.is_memory else WIDE


class Uniformity:
    """The form of each value in a function and its callees.

    `coarse` keeps loops whole inside the loop over lanes, which suits few lanes of much work.
    """

    def __init__(
        self, module: Module, root: Function, mapped: Sequence[int], axis: Axis, coarse: bool
    ) -> None:
        self.module, self.axis, self._coarse = module, axis, coarse
        self.flows = ArrayFlows(module, root)
        tree = self.flows.functions
        self.bound = reaching(tree, axis.is_seen_by)  # these are never called lane by lane
        self._effectful = set() if axis.once else reaching(tree, has_effect)
        self.regions: dict[Function, DivergentRegions] = {}  # of the functions that run in step
        self.masked: set[Function] = set()  # which some lanes may stay out of
        self._changed = True
        self._forms: dict[Node, LaneForm] = {}
        self._joint_loops: dict[Function, set[Loop]] = {}
        tapes = [param for param in root.params if param.type is TAPE]
        self._given = {self.flows.node(tape) for tape in tapes} | self.flows.held_by(tapes)
        self._enter(root, masked=False)
        for position in mapped:
            self._promote(root.params[position], WIDE)
        while self._changed:
            self._changed = False
            for function in list(self.regions):
                self._sweep(function)

    def of(self, value: Value) -> LaneForm:
        return self._forms.get(self.flows.node(value), UNIFORM)

    def is_own(self, value: Value) -> bool:
        return self.of(value) is own_form(value.type)

    def of_field(self, access: Instruction) -> LaneForm:
        content = content_of(access)
        if content.type is TAPE:
            return self.of(content)
        return self._forms.get(self.flows.field(access), UNIFORM)

    def returned(self, function: Function) -> list[Value]:
        return next(returned(function), None) or [*map(unset, function.result_types)]

    def of_results(self, function: Function) -> list[LaneForm]:
        return [self.of(value) for value in self.returned(function)]

    def is_own_collective(self, instruction: Instruction) -> bool:
        return instruction.op in ops.COLLECTIVES and self.axis.owns(instruction)

    def must_be_real(self, value: Value) -> bool:
        """Whether one array will not do for all lanes, as a view that repeats it."""
        return value in self.flows.written or value in self.flows.rigid

    def callee(self, call: Instruction) -> Function:
        return self.module.functions[call.attrs.get("callee") or call.attrs["worker"]]

    def is_joint(self, instruction: Instruction) -> bool:
        if instruction.op is ops.call:
            return instruction.attrs["callee"] in self.bound
        return self.axis.is_joint(instruction)

    def meets(self, region: Region) -> bool:
        return any(self.is_joint(i) for block in region.blocks for i in block.instructions)

    def crosses(self, instruction: Instruction, inside: bool) -> bool:
        """Whether a launch, or the call of a function with rules, needs a mapped callee."""
        if inside or any(map(self.of, instruction.operands)):
            return True
        return self.callee(instruction).name in self.bound and not self.axis.once

    def is_alone(self, instruction: Instruction, inside: bool) -> bool:
        """Whether each lane does it for itself. `inside` says that it lies in a region."""
        op, operands = instruction.op, instruction.operands
        if self.is_joint(instruction):
            return False
        if inside or op is ops.tap or any(map(self.is_own, operands)):
            return True
        if op is ops.axis_index:
            return self.axis.owns(instruction)
        if op in _MAKERS:
            return any(map(self.is_own, instruction.results))
        if "field" in instruction.attrs:
            return self.of_field(instruction) is own_form(content_of(instruction).type)
        if op in _WHOLE_ARRAY or op in _WHOLE_TAPE:
            return False
        if op is ops.matmul:
            return self.of(operands[1]) is self.of(operands[2]) and any(map(self.of, operands))
        if op is ops.call:
            callee = self.callee(instruction)
            if not (self.flows.is_closed(callee) or self._coarse):
                return False
            if callee.name in self._effectful or any(map(self.is_own, instruction.results)):
                return True
        return any(map(self.of, operands)) or (has_effect(instruction) and not self.axis.once)

    def _promote(self, value: Value, form: LaneForm) -> None:
        if not isinstance(value, Const):
            self._promote_node(self.flows.node(value), form, value.type.is_memory)

    def _promote_node(self, start: Node, least: LaneForm, is_memory: bool = True) -> None:
        forms, flows = self._forms, self.flows
        pending = [(start, least)]
        while pending:
            node, form = pending.pop()
            if form is WIDE and is_memory and (self._coarse or node in self._given):
                form = BOXED
            if form <= forms.get(node, UNIFORM):
                continue
            forms[node], self._changed = form, True
            pending += [(target, form) for target in flows.later.get(node, ())]
            for source in flows.earlier.get(node, ()):
                pending.append((source, self._demand(node, form, source)))
            for target in flows.later.get(node, ()):
                pending.append((node, self._demand(target, forms.get(target, UNIFORM), node)))

    def _demand(self, target: Node, form: LaneForm, source: Node) -> LaneForm:
        """The form that an array needs in order to be passed on as a target of this form."""
        needed = min(form, WIDE) if target in self.flows.written else UNIFORM
        if target in self.flows.rigid and (form is WIDE or needed or source in self._forms):
            return form
        return needed

    def _enter(self, function: Function, masked: bool) -> None:
        if function not in self.regions:
            self.regions[function], self._changed = DivergentRegions(function), True
        if masked and function not in self.masked:
            self.masked.add(function)
            self.regions[function].add(self.regions[function].everything())
            self._changed = True

    def _sweep(self, function: Function) -> None:
        regions = self.regions[function]
        for block in regions.loops.order:
            *body, last = block.instructions
            for instruction in body:
                if not instruction.op.is_debug:
                    self._visit(instruction, block, regions)
            if not regions.covers(block) and self._parts(regions, block):
                self._part(regions, block)
            is_covered = regions.covers(block)
            for edge in last.edges:
                for arg, param in zip(edge.args, edge.block.params, strict=True):
                    self._promote(param, own_form(param.type) if is_covered else self.of(arg))

    def _parts(self, regions: DivergentRegions, block: Block) -> bool:
        """Whether each lane leaves the block by itself."""
        return block.terminator.op is ops.cond_br and bool(self.of(block.terminator.operands[0]))

    def _part(self, regions: DivergentRegions, block: Block) -> None:
        regions.add(regions.around(block))
        self._changed = True

    def _visit(self, instruction: Instruction, block: Block, regions: DivergentRegions) -> None:
        op, inside = instruction.op, block in regions.inside
        is_alone = self.is_alone(instruction, inside)
        if is_alone or inside:
            for result in instruction.results:
                self._promote(result, own_form(result.type))
        if "field" in instruction.attrs:
            self._tape_access(instruction, is_alone)
        elif is_alone:
            self._alone(instruction)
        elif op is ops.call or op is ops.launch:
            self._call(instruction, inside)
        elif op is ops.alloc_shadow:
            self._shadows(instruction)
        elif op in ops.COLLECTIVES and not self.axis.owns(instruction):
            self._promote(instruction.result, min(self.of(instruction.operands[-1]), WIDE))
        elif op is ops.matmul:
            self._promote(instruction.operands[0], max(map(self.of, instruction.operands)))
        if is_alone and self._coarse and not inside:
            self._keep_loop_whole(block, regions)

    def _tape_access(self, access: Instruction, is_alone: bool) -> None:
        tape, content, field = access.operands[0], content_of(access), self.flows.field(access)
        is_given = self.flows.node(tape) in self._given
        if self.of(tape) is BOXED or (is_alone and access.op is not ops.get):
            node = self.flows.node(content) if content.type is TAPE else field
            self._promote_node(node, own_form(content.type), content.type.is_memory)
        if self.of_field(access) is own_form(content.type) or (is_given and self.of_field(access)):
            self._promote(tape, WIDE)

    def _alone(self, instruction: Instruction) -> None:
        op, operands = instruction.op, instruction.operands
        if op in _WHOLE_TAPE:
            if op is ops.grow or op is ops.shrink:
                self._promote(operands[0], BOXED)
            if op is ops.undo and self.of(operands[0]) is BOXED:
                self._promote(operands[1], WIDE)
        elif op is ops.tap:  # a device's derivatives are its own too
            self._promote_all((v for v in operands if v.type.is_differentiable), WIDE)
        elif op is ops.alloc_shadow:
            self._promote_all(filter(self.of, operands), BOXED)
        elif op is ops.call:
            callee = self.callee(instruction)
            for arg, param in zip(operands, callee.params, strict=True):
                if arg.type is TAPE:
                    self._promote(arg, BOXED)
                elif arg.type.is_array and not self.flows.is_closed(callee):
                    self._promote(arg, self._demand(param, BOXED, arg))
        else:
            self._promote_all((operands[position] for position in op.writes), WIDE)

    def _promote_all(self, values: Iterable[Value], form: LaneForm) -> None:
        for value in list(values):
            self._promote(value, form)

    def _shadows(self, instruction: Instruction) -> None:
        """A uniform array has a wide shadow only if it is sure to lie apart from the others."""
        regions = [self.flows.aliasing.region(array) for array in instruction.operands]
        for array, shadow, region in zip(
            instruction.operands, instruction.results, regions, strict=True
        ):
            self._promote(shadow, self.of(array))
            if self.of(shadow) > self.of(array) and regions.count(region) > 1:
                self._promote(shadow, BOXED)

    def _call(self, call: Instruction, inside: bool) -> None:
        callee, args, least, most = (
            self.callee(call),
            [*map(self.of, call.operands)],
            UNIFORM,
            BOXED,
        )
        if call.op is ops.launch or self.flows.is_closed(callee):
            if not (self.is_joint(call) and self.crosses(call, inside)):
                return
            args, most = [min(form, WIDE) for form in args], WIDE
            if call.op is ops.launch:
                args[: ops.SHARE] = [UNIFORM] * ops.SHARE
            else:
                least = WIDE
                self._enter_rules(callee, inside)
        self._enter(callee, inside)
        for param, form in zip(callee.params, args, strict=True):
            self._promote(param, form)
        for result, form in zip(call.results, self.of_results(callee), strict=True):
            self._promote(result, min(max(form, least), most))

    def _enter_rules(self, callee: Function, masked: bool) -> None:
        names = [callee.name, *(callee.attrs[role] for role in RULE_ROLES if role in callee.attrs)]
        for function in (self.module.functions[name] for name in names):
            self._enter(function, masked)
            self._promote_all(function.params, WIDE)

    def _keep_loop_whole(self, block: Block, regions: DivergentRegions) -> None:
        loops, function = regions.loops, regions.function
        if function not in self._joint_loops:
            self._joint_loops[function] = {loops.root} | {
                loop
                for loop in loops.loops
                if any(self.is_joint(i) for b in loops.blocks(loop) for i in b.instructions)
            }
        loop, joint = loops.loop_of[block], self._joint_loops[function]
        while loop.parent and loop.parent not in joint:
            loop = loop.parent
        if loop not in joint:
            self._part(regions, loop.header)


def has_effect(instruction: Instruction) -> bool:
    return instruction.op is ops.callback and "pure" not in instruction.attrs
