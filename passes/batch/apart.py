"""Lanes in step that keep their variables, for a debugger.

Each lane computes everything for itself, uniform or not, so its values and derivatives are its own.
Lanes meet only where they must. Each run binds a lane's variables anew, and has explicit stops, so
a debugger never halts between runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.analysis.reach import reaching
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Function, Instruction, Value, const, unset
from adsil.ir.source import Variable
from adsil.passes.batch.regions import DivergentRegions
from adsil.passes.batch.uniformity import UNIFORM, Uniformity, has_effect, own_form
from adsil.passes.debuginfo.bindings import Binding, Bindings, Held, Merge, bound_by


class Effect(NamedTuple):
    """How an instruction that others can see treats the lanes."""

    is_shared: bool  # it happens once, as if there were no lanes
    stacked: tuple[bool, ...] = ()  # for each operand of a tap


class Holding(NamedTuple):
    """What a variable holds, on the paths where `is_set` is true."""

    variable: Variable
    value: Value
    is_set: Value
    is_own: bool  # the value's derivative is the variable's

    def bind(self, builder: Builder, value: Value, is_set: Value) -> None:
        role = {"alias" if self.is_own else "merged": True}
        with nullcontext() if is_set is const(True) else builder.when(is_set):
            builder.emit(ops.debug_value, value, variable=self.variable, joined=True, **role)

    def unbind(self, builder: Builder) -> None:
        builder.emit(ops.debug_value, unset(self.value.type), variable=self.variable)


class LaneVariables:
    """What a function's variables hold between runs. It adds parameters where paths meet."""

    def __init__(self, function: Function) -> None:
        loops = Loops(function)
        self._bindings = bindings = Bindings(loops.flow, loops.block_of)
        merges = [m for each in bindings.merges.values() for m in each if any(bindings.origins(m))]
        lost = {m for m in merges if bindings.is_merged(m) or bindings.live_candidates(m)}
        self._holdings: dict[tuple[Variable, Held], Holding] = {
            (m.variable, m): self._holding(m.variable, m, m not in lost) for m in merges
        }
        for instruction in list(function.instructions()):
            variable = bound_by(instruction)
            held = variable and bindings.at(variable, bindings.time[instruction] + 1)
            if variable and isinstance(held, Binding):
                is_unused = held.role == "copy" and isinstance(held.value, Const)
                is_own = held.role == "own" or is_unused
                self._holdings[variable, held] = self._holding(variable, held, is_own)

    def _holding(self, variable: Variable, held: Binding | Merge, is_own: bool) -> Holding:
        bindings, value, is_set = self._bindings, self._bindings.value(held), const(True)
        if value.type.is_float:
            return Holding(variable, value, bindings.holds_float(held), is_own)
        if isinstance(held, Merge) and None in bindings.origins(held):
            flag = bindings.carry(held, "set", lambda _: is_set, const(False))
            return Holding(variable, value, flag, is_own)
        return Holding(variable, value, is_set, is_own)

    def before(self, point: Instruction) -> list[Holding]:
        bindings = self._bindings
        keys = ((v, bindings.at(v, bindings.time[point])) for v in bindings.type)
        return [self._holdings[key] for key in keys if key in self._holdings]


class Apart(Uniformity):
    """Every value is each lane's own, but effects happen as `real`, the usual analysis, has them.

    That is of the simplified function. Unless `is_faithful`, its effects could not be told apart.
    """

    def __init__(self, real: Uniformity, root: Function, mapped: Sequence[int]) -> None:
        module, axis = real.module, real.axis
        self.root, tree = root, module.reachable([root.name])
        met = reaching(tree, axis.is_seen_by) | {root.name}
        self.variables = {f: LaneVariables(f) for f in tree if f.name in met}
        self._usual = Uniformity(module, root, mapped, axis, coarse=False)
        self.effects, wanted = _effects(self._usual), defaultdict(set)
        for instruction, effect in _effects(real).items():
            wanted[_place(instruction)].add(effect)
        for instruction, effect in self.effects.items():
            if len(choices := wanted.get(_place(instruction), {effect})) == 1:
                (self.effects[instruction],) = choices
        self.shared = {i for i, effect in self.effects.items() if effect.is_shared}
        scalars = [n for n, param in enumerate(root.params) if not param.type.is_memory]
        super().__init__(module, root, [*mapped, *scalars], axis, coarse=True)
        given = (param for param in root.params if param.type.is_array and not self.of(param))
        self._common = set(map(self.flows.aliasing.region, given))
        made = defaultdict(set)
        for instruction in (i for function in self.regions for i in function.instructions()):
            if instruction in self.effects:
                made[_place(instruction)].add(self.effects[instruction])
        self.is_faithful = all(made[place] == wanted[place] for place in wanted)

    def is_private(self, array: Value) -> bool:
        """Whether each lane has memory of its own for it."""
        return bool(self.of(array)) and self.flows.aliasing.region(array) not in self._common

    def is_joint(self, instruction: Instruction) -> bool:
        return instruction in self.shared or super().is_joint(instruction)

    def is_alone(self, instruction: Instruction, inside: bool) -> bool:
        return not self.is_joint(instruction)

    def must_be_real(self, value: Value) -> bool:
        return value.definition is not None or super().must_be_real(value)

    def _parts(self, regions: DivergentRegions, block: Block) -> bool:
        """A run goes on for as long as it can, and lanes that are sure to agree need no mask."""
        last = block.terminator
        if last.op is not ops.cond_br:
            incoming = regions.loops.flow.incoming
            return len(last.edges) == 1 and len(incoming[last.edges[0].block]) == 1
        return bool(self._usual.of(last.operands[0])) or not self.meets(regions.around(block))

    def _sweep(self, function: Function) -> None:
        super()._sweep(function)
        for block in function.blocks:
            results = (result for i in block.instructions for result in i.results)
            for value in (*results, *(block.params if block is not function.entry else ())):
                self._promote(value, own_form(value.type))

    def _visit(self, instruction: Instruction, block: Block, regions: DivergentRegions) -> None:
        if instruction not in self.shared:
            super()._visit(instruction, block, regions)

    def _keep_loop_whole(self, block: Block, regions: DivergentRegions) -> None:
        pass


def _place(effect: Instruction) -> object:
    """What stays the same of it, however the code around it is simplified."""
    return effect.loc[:3], effect.op, len(effect.operands), str(effect.attrs.get("transforms"))


def _effects(usual: Uniformity) -> dict[Instruction, Effect]:
    """Those that happen more or less often, or see other shapes, where operands are uniform."""
    axis, found = usual.axis, {}
    effectful = reaching(usual.flows.functions, has_effect) | usual.bound
    for function, regions in usual.regions.items():
        for block, i in ((b, i) for b in function.blocks for i in b.instructions):
            inside = block in regions.inside
            if i.op is ops.call:
                is_closed = usual.flows.is_closed(usual.callee(i))
                counts = axis.once and is_closed and i.attrs["callee"] in effectful
            else:
                counts = has_effect(i) and axis.once
            varying = tuple(usual.of(value) is not UNIFORM for value in i.operands)
            if i.op is ops.launch:
                found[i] = Effect(not usual.crosses(i, inside))
            elif i.op is ops.tap and not axis.backend:
                found[i] = Effect(axis.once and not (inside or any(varying)), varying)
            elif counts:
                found[i] = Effect(not (inside or any(varying)))
    return found
