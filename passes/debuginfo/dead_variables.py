"""Liveness of float variables, in the program as written.

A dead variable's derivative is 0, whatever optimisation makes of its value, and showing that costs
nothing. Its *dead flag* is a variable of its own, true or unset, which passes keep like any other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.analysis.liveness import live_in, using_blocks
from adsil.ir.module import Block, Function, Instruction, Value, const, unset
from adsil.ir.source import Variable
from adsil.ir.types import I1
from adsil.passes.debuginfo.bindings import Binding, Bindings, Held, bound_by, frames_at


def dead_flag(variable: Variable) -> Variable:
    name = f"unused {variable.name} {variable.declared} {variable.argument}"
    return Variable(name, variable.frame, subject=variable)


def is_dead_flag(variable: Variable | None) -> bool:
    return bool(variable and variable.subject and variable.name.startswith("unused "))


def is_dead(bindings: Bindings, flag: Held) -> bool:
    if flag is None:
        return False
    return isinstance(flag, Binding) or None not in bindings.origins(flag)


def mark_dead_variables(function: Function) -> None:
    flow = ControlFlow(function)
    bindings = Bindings(flow)
    if not bindings.type or any(map(is_dead_flag, bindings.type)):
        return
    live = _live_floats(flow, bindings)
    flagged = {v for v, type in bindings.type.items() if type.is_float and not v.subject}
    ends = {
        block: {v: None for b in block.successors() for v in live[b]}
        | dict.fromkeys(block.terminator.uses())
        for block in flow.order
    }

    def flags(values: Iterable[Value], place: Instruction, time: int) -> list[Instruction]:
        return [
            _bind(variable, const(True), place)
            for value in values
            for variable in bindings.holders.get(value, ())
            if variable in flagged and variable.frame in frames_at(place.loc)
            if bindings.at(variable, time) == Binding(value, "own") and bindings.is_float(value)
        ]

    for block in flow.order:
        *body, last = block.instructions
        used, backwards = set(ends[block]), [last]
        for instruction in reversed(body):
            time = bindings.time[instruction] + 1
            if (variable := bound_by(instruction)) in flagged:
                assert variable is not None
                held = bindings.at(variable, time)
                is_unused = (
                    isinstance(held, Binding)
                    and bindings.is_float(held.value)
                    and (held.role == "copy" or (held.role == "own" and held.value not in used))
                )
                backwards.append(
                    _bind(variable, const(True) if is_unused else unset(I1), instruction)
                )
            elif not instruction.op.is_debug:
                dying = [v for v in dict.fromkeys(instruction.operands) if v not in used]
                backwards += flags(dying, instruction, time)
                used.update(dying)
            backwards.append(instruction)
        arriving = {v: None for source, _ in flow.incoming[block] for v in ends[source]}
        first, params = block.instructions[0], set(block.params)
        dead = [value for value in arriving if value not in used and value not in params]
        block.instructions = [*flags(dead, first, bindings.time[first]), *backwards[::-1]]


def _bind(variable: Variable, value: Value, place: Instruction) -> Instruction:
    return Instruction(ops.debug_value, [value], (), place.loc, {"variable": dead_flag(variable)})


def _live_floats(flow: ControlFlow, bindings: Bindings) -> dict[Block, list[Value]]:
    """Of the floats that variables hold, those that are live where each block starts."""
    users = using_blocks(flow)
    live: dict[Block, list[Value]] = defaultdict(list)
    for home in flow.order:
        for value in (*home.params, *(r for i in home.instructions for r in i.results)):
            if value.type.is_float and value in bindings.holders:
                for block in live_in(flow, home, users.get(value, ())):
                    live[block].append(value)
    return live
