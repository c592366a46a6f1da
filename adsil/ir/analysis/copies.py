"""Stale copies: where a copy that stands for an alias would behave differently.

A forward dataflow analysis. Each array on either side is followed through views and block
parameters, and a write to one side makes all of the other side stale.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.analysis.memory import base_of, has_rule, written_parameters
from adsil.ir.module import Block, Instruction, Module, Value
from adsil.ir.types import TAPE

# Which sides an array may be on, and whether it may be stale.
_ORIGINAL, _COPY, _STALE = 1, 2, 4
_SIDES = _ORIGINAL | _COPY
_OUTSIDE = Value(TAPE)  # stands for what callers and tapes hold, which may be used at any time

State = dict[Value, int]


def written_arrays(module: Module, instruction: Instruction) -> list[Value]:
    """The operands that an instruction may write. A callee that is unfinished writes none."""
    places: Iterable[int] = instruction.op.writes
    if instruction.op is ops.call:
        callee = module.functions[instruction.attrs["callee"]]
        is_known = len(callee.params) == len(instruction.operands) and not has_rule(callee)
        places = written_parameters(module, callee) if is_known else ()
    return [instruction.operands[n] for n in places if instruction.operands[n].type.is_array]


def stale_write(
    loops: Loops,
    block: Block,
    start: Instruction,
    originals: Iterable[Value],
    copies: Iterable[Value] | None,
    written: Callable[[Instruction], Iterable[Value]],
) -> Instruction | None:
    """A write after `start` that one side misses before it is used again.

    With no `copies`, the copy is out of sight, and may be used at any time.
    """
    first = dict.fromkeys(_aliases(loops, originals), _ORIGINAL)
    first[_OUTSIDE] = 0 if first.keys().isdisjoint(loops.root.header.params) else _ORIGINAL
    for copy in (_OUTSIDE,) if copies is None else copies:
        first[copy] = first.get(copy, 0) | _COPY
    entering: dict[Block, State] = {}
    pending = [(block.instructions[block.instructions.index(start) + 1 :], first)]
    write = None
    while pending:
        instructions, state = pending.pop()
        for instruction in instructions:
            used = [base_of(value) for value in instruction.operands]
            if not instruction.op.is_debug and instruction.op is not ops.len_:
                if any(state.get(value, 0) & _STALE for value in used):
                    return write
                if instruction.op is ops.set_ and used[0].type is TAPE:
                    state[_OUTSIDE] |= state.get(used[-1], 0)
            for array in written(instruction):
                if sides := state.get(base_of(array), 0):
                    write = instruction
                    _spoil(state, base_of(array), sides)
                    if state[_OUTSIDE] & _STALE:
                        return write
            for result in instruction.results:
                state.pop(result, None)
        for edge in instructions[-1].edges:
            passed = (state.get(base_of(arg), 0) for arg in edge.args)
            arriving = state | dict(zip(edge.block.params, passed, strict=True))
            if _merge(entering, edge.block, arriving):
                pending.append((edge.block.instructions, dict(entering[edge.block])))
    return None


def _aliases(loops: Loops, arrays: Iterable[Value]) -> list[Value]:
    """With those that they were passed as, other than by an earlier iteration."""
    found = dict.fromkeys(map(base_of, arrays))
    pending = list(found)
    while pending:
        array = pending.pop()
        if array.definition is not None or array not in loops.block_of:
            continue
        home = loops.block_of[array]
        for earlier in loops.order[: loops.position[home]]:
            for edge in (edge for edge in earlier.terminator.edges if edge.block is home):
                source = base_of(edge.args[home.params.index(array)])
                pending += [source] * (source not in found)
                found[source] = None
    return list(found)


def _spoil(state: State, target: Value, sides: int) -> None:
    missed = _SIDES if sides & _SIDES == _SIDES else _SIDES & ~sides
    for array, flags in state.items():
        if array is not target and flags & missed:
            state[array] |= _STALE


def _merge(entering: dict[Block, State], block: Block, arriving: Mapping[Value, int]) -> bool:
    """Whether the block's state grew."""
    before = entering.get(block)
    after = entering[block] = {_OUTSIDE: 0, **(before or {})}
    after.update({array: flags | after.get(array, 0) for array, flags in arriving.items() if flags})
    return after != before
