"""Redundant debug-instruction elimination, for pullbacks.

A debugger reads a pullback's variables only at its stops, and in callers' frames during a call.
A binding says nothing if none of those can see it, or if it repeats what its variable holds.
Frames without stops are left alone: there a binding is an assignment, on whatever line it stands.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Set

from adsil.ir import ops
from adsil.ir.module import Block, Function, Instruction, Value, is_unset
from adsil.ir.source import Frame, Scope, Variable
from adsil.ir.types import Type
from adsil.passes.base import IDLE, Level, Outcome, Pass
from adsil.passes.debuginfo.bindings import bound_by
from adsil.passes.debuginfo.updating import bindings

Home = Frame | Scope  # where a variable is visible


class PruneBindings(Pass):
    """Delete the bindings in a pullback that change nothing that a debugger can see."""

    name = "prune-debug"

    def run(self, function: Function, level: Level) -> Outcome:
        prune_bindings(function)
        return IDLE


def prune_bindings(function: Function) -> None:
    debug = [i for block in function.blocks for i in block.instructions if i.op.is_debug]
    frames = {i.loc.scope.frame for i in debug if i.op is ops.debug_stop}
    if not frames or any(i.op is ops.debug_buffer for i in debug):
        return  # the stops of a function that awaits differentiation are only markers
    # A variable's first binding of each type declares it, and fixes its place in a listing.
    declarations: dict[tuple[Variable, Type], Instruction] = {}
    candidates: set[Instruction] = set()
    for binding in bindings(debug):
        variable, type = binding.attrs["variable"], binding.operands[0].type
        is_first = declarations.setdefault((variable, type), binding) is binding
        if variable.frame in frames and not is_first:
            candidates.add(binding)
    assigned = {
        variable
        for i in function.instructions()
        if (variable := bound_by(i)) and not is_unset((i.results or i.operands)[0])
    }
    block_local = _block_local(function, assigned)
    for block in function.blocks:
        _delete(block, candidates.intersection(_unobserved(block, assigned, block_local)))
        _delete(block, candidates.intersection(_repeats(block)))


def _delete(block: Block, instructions: Set[Instruction]) -> None:
    block.instructions = [i for i in block.instructions if i not in instructions]


def _home(variable: Variable) -> Home:
    return variable.scope or variable.frame


def _observed_by(instruction: Instruction) -> Iterator[Home]:
    if instruction.op is ops.debug_stop or instruction.op.opaque:
        for site in instruction.loc.stack():
            yield from (site.scope, site.scope.frame)


def _block_local(function: Function, variables: Set[Variable]) -> set[Variable]:
    """The variables that every block binds before it shows them, so that none is live out.

    This stands in for liveness across blocks, as in semi-pruned SSA, and takes one scan.
    """
    local: dict[Home, set[Variable]] = defaultdict(set)
    for variable in variables:
        local[_home(variable)].add(variable)
    for block in function.blocks:
        bound: set[Variable] = set()
        shown: set[Home] = set()
        for instruction in block.instructions:
            if instruction.op is ops.debug_value:
                bound.add(instruction.attrs["variable"])
            for home in _observed_by(instruction):
                if home not in shown:
                    shown.add(home)
                    local[home] &= bound
    return set().union(*local.values())


def _unobserved(
    block: Block, assigned: Set[Variable], block_local: Set[Variable]
) -> Iterator[Instruction]:
    """The bindings that nothing shows, and those of variables that never have a value to show."""
    end = len(block.instructions)
    next_binding: dict[Variable, int] = {}
    next_observation: dict[Home, int] = {}
    for position in reversed(range(end)):
        instruction = block.instructions[position]
        if instruction.op is not ops.debug_value:
            next_observation.update(dict.fromkeys(_observed_by(instruction), position))
            continue
        variable = instruction.attrs["variable"]
        overwritten = next_binding.get(variable, end)
        is_shown = next_observation.get(_home(variable), end) < overwritten or (
            overwritten == end and variable not in block_local and bool(block.terminator.edges)
        )
        if not (is_shown and variable in assigned):
            yield instruction
        next_binding[variable] = position


def _repeats(block: Block) -> Iterator[Instruction]:
    """The bindings that give a variable the value that this block has already given it."""
    held: dict[Variable, Value | None] = {}
    for instruction in block.instructions:
        if variable := instruction.attrs.get("variable"):
            value = instruction.operands[0] if instruction.op is ops.debug_value else None
            if value is not None and held.get(variable) is value:
                yield instruction
            held[variable] = value
