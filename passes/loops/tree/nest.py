"""What a loop pass is given: the function as a tree, and what is known of its memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Set

from adsil.ir import ops
from adsil.ir.analysis.affine import AffineForms
from adsil.ir.analysis.cfg import reverse_postorder
from adsil.ir.analysis.memory import Aliasing, Region, base_of, has_distinct_parameters
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Function, Instruction, Value, is_unset
from adsil.ir.source import Location
from adsil.ir.types import TAPE
from adsil.passes.debuginfo.updating import bindings, code, unbind, unbindings
from adsil.passes.loops.tree.flattening import Flattening
from adsil.passes.loops.tree.raising import Raising
from adsil.passes.loops.tree.structure import Body, For, If, arms_in, is_compound, walk

UNCOUNTED = "it, or a loop inside it, has an early exit or an unknown trip count"
_PASSING = (ops.copy, ops.select, ops.detach)
_MOST_FOLLOWED = 50  # values, back through those and branches


class Nest:
    """A function in tree form, with its aliasing and affine forms. `finish` makes blocks again."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self._aliasing = Aliasing([function])
        self._self_overlapping = self._find_self_overlapping()
        used = {value for i in code(function.instructions()) for value in i.uses()}
        self._unset_types = {value.type for value in filter(is_unset, used)}
        self._indices: set[Value] | None = None
        self.array_order = {array: n for n, array in enumerate(_arrays_in_order(function))}
        raising = Raising(function)
        self._origins = raising.origins
        self.forms = AffineForms()
        given = [param for param in function.params if param.type.is_memory]
        self._visible = {self._aliasing.region(param) for param in given}
        self._has_given_tape = any(param.type is TAPE for param in given)
        self._merged: set[object] = set(raising.copied)  # floats and regions
        self._hidden: set[Region] = set()

    def finish(self) -> None:
        for binding in bindings(walk(self.function.instructions())):
            value = binding.operands[0]
            key = self.region(value) if value.type.is_memory else value
            if key in self._hidden:
                unbind(binding)
            elif key in self._merged and value.type.is_differentiable:
                binding.attrs = {**binding.attrs, "merged": True}
        Flattening(self.function)

    # Visiting.

    def each_body(self, change: Callable[[Body], Body], inner_first: bool = True) -> None:
        """Replace each list of instructions by what `change` makes of it."""

        def visit(body: Body) -> Body:
            body = body if inner_first else change(body)
            for compound in filter(is_compound, body):
                for arm in () if "widen" in compound.attrs else compound.arms:
                    arm.body = visit(arm.body)
            return change(body) if inner_first else body

        for block in self.function.blocks:
            block.instructions[:-1] = visit(block.instructions[:-1])

    def each_loop(self, change: Callable[[For], Body]) -> None:
        """Replace each loop by what `change` makes of it, inner loops first. Widened ones stay."""

        def visit(body: Body) -> Body:
            compounds = [i for i in filter(is_compound, body) if "widen" not in i.attrs]
            for compound in compounds:
                for arm in compound.arms:
                    arm.body = visit(arm.body)
            changed: dict[Instruction, Body] = {
                i: change(i) for i in compounds if isinstance(i, For)
            }
            if all(code == [loop] for loop, code in changed.items()):
                return body
            return [new for old in body for new in changed.get(old, (old,))]

        for block in self.function.blocks:
            block.instructions[:-1] = visit(block.instructions[:-1])

    def each_innermost(self, change: Callable[[For], Body]) -> None:
        self.each_loop(lambda loop: change(loop) if loop.is_innermost else [loop])

    def uncounted_loops(self) -> Iterator[Location]:
        """Where the loops are that stay as blocks."""
        seen = set()
        for block in self.function.blocks:
            seen.add(block)
            yield from (target.terminator.loc for target in block.successors() if target in seen)

    def builder(self, body: Body, loc: Location) -> Builder:
        """One that appends to `body`."""
        block = Block()
        block.instructions = body
        return Builder(self.function, block, loc)

    def values_changed(self) -> None:
        self.forms, self._indices = AffineForms(), None

    def may_be_unset(self, values: Iterable[Value]) -> bool:
        """Of those that were only passed on, and whose type is unset somewhere in the function."""
        pending = [value for value in values if value.type in self._unset_types]
        for _ in range(len(pending) + _MOST_FOLLOWED):
            if not pending:
                return False
            made = (value := pending.pop()).definition
            if made is None:
                if is_unset(value) or not (isinstance(value, Const) or self._is_given(value)):
                    return True
            elif isinstance(made, If):
                pending += [arm.yields[made.results.index(value)] for arm in made.arms]
            elif made.op in _PASSING:
                pending += [operand for operand in made.operands if operand.type is value.type]
            elif made.op.opaque or "field" in made.attrs:
                return True
        return True

    def _is_given(self, param: Value) -> bool:
        if self._indices is None:
            inside = walk(self.function.instructions())
            self._indices = {
                *self.function.params,
                *(i.index for i in inside if isinstance(i, For)),
            }
        return param in self._indices

    def is_speculatable(self, instruction: Instruction) -> bool:
        """Whether it may run where the program would not have, or ahead of a check."""
        op = instruction.op
        if op is ops.floor_div or op is ops.floor_mod:
            is_safe = getattr(instruction.operands[1], "value", None) not in (0, -1, None)
        else:
            is_safe = op.is_pure and op not in (ops.to_int, ops.settle, ops.view, ops.reshape)
        return is_safe and not (instruction.may_fail or self.may_be_unset(instruction.operands))

    # Memory.

    def region(self, memory: Value) -> Region:
        memory = base_of(memory)
        while memory in self._origins:
            memory = self._origins[memory]
        return self._aliasing.region(memory)

    def region_at(self, instruction: Instruction, position: int = 0) -> Region:
        field = instruction.attrs.get("field")
        return self.region(instruction.operands[position]) if field is None else ("slot", field)

    def adopt(self, copies: dict[Value, Value]) -> None:
        """Say that new values are copies of old ones, or take their place."""
        self._origins.update((new, old) for old, new in copies.items() if new.type.is_memory)

    def is_visible(self, region: Region) -> bool:
        """Whether the caller would see a write to it if the function then failed."""
        return region in self._visible or self._has_given_tape

    def is_injective(self, memory: Value) -> bool:
        """Whether different indices surely mean different elements."""
        made = memory.definition
        if memory.type is TAPE or (made is not None and made.op in (ops.alloc_array, ops.reshape)):
            return True
        if made is not None and made.op is ops.alloc_shadow:
            return self.is_injective(made.operands[made.results.index(memory)])
        return (made is None or made.op is not ops.view) and self.region(
            memory
        ) not in self._self_overlapping

    def _find_self_overlapping(self) -> set[Region]:
        """The regions in which an array that is not plainly a view may overlap itself."""
        function = self.function
        suspects = [] if has_distinct_parameters(function) else list(function.params)
        for instruction in function.instructions():
            op = instruction.op
            if op is ops.call or op is ops.alloc_shadow:
                suspects += instruction.results
            if instruction.edges or op is ops.call or "field" in instruction.attrs:
                suspects += [
                    v for v in instruction.uses() if v.definition and v.definition.op is ops.view
                ]
        return {self._aliasing.region(value) for value in suspects if value.type.is_array}

    # Variables.

    def moved(self, instruction: Instruction) -> None:
        """Say that an instruction now runs at another time, or stands for several."""
        self._merged.update(
            v for v in instruction.operands + instruction.results if v.type.is_float
        )
        self._merged.update(self.region_at(instruction, n) for n in instruction.op.reads)
        self._hidden.update(self.region_at(instruction, n) for n in instruction.op.writes)

    def forget(self, body: Iterable[Instruction], values: Set[Value]) -> None:
        """Make unavailable the variables that are bound to values which are out of reach."""
        for instruction in walk(body):
            if instruction.op is ops.debug_value and instruction.operands[0] in values:
                unbind(instruction)

    def drop_variables(self, body: Iterable[Instruction]) -> Body:
        """Give up the variables of code whose order is about to change.

        What this returns goes in front of that code.
        """
        inside = walk(body)
        first = unbindings(inside)
        for instruction in inside:
            if instruction.op is ops.debug_value:
                unbind(instruction)
            elif not instruction.op.is_debug:
                self.moved(instruction)
        for arm in arms_in(inside):
            arm.body = [i for i in arm.body if i.op is not ops.debug_iteration]
            self._merged.update(arm.yields)
        return first


def _arrays_in_order(function: Function) -> Iterator[Value]:
    for block in reverse_postorder(function):
        yield from [param for param in block.params if param.type.is_array]
        yield from [r for i in block.instructions for r in i.results if r.type.is_array]
