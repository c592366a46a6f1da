"""SSA construction: code is built with loads and stores of slots, which are then promoted."""

from __future__ import annotations

from collections.abc import Mapping

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.module import Block, Function, Value, resolve
from adsil.ir.types import Type, array_type


def slot(type: Type, name: str = "") -> Value:
    """A ref to any type, with no definition, to `get` and `set` until it is promoted."""
    return Value(array_type(type, 0), name)


def promote(function: Function, slots: Mapping[Value, Value]) -> None:
    """Turn each `get` and `set` of the given refs into SSA values and block parameters.

    `slots` maps a ref to what it holds before any store; the ref itself needs no definition, and
    must have no other use. Unreachable blocks are deleted.
    """
    flow = ControlFlow(function)
    function.blocks = [block for block in function.blocks if block in flow.incoming]
    joined = _place_params(flow, slots)
    current = dict(slots)
    replacements: dict[Value, Value] = {}
    saved: list[dict[Value, Value]] = []
    for block, entering in flow.walk():
        if not entering:
            current.update(saved.pop())
            continue
        before = {slot: current[slot] for slot in joined.get(block, ())}
        saved.append(before)
        current.update(joined.get(block, ()))
        kept = []
        for instruction in block.instructions:
            op = instruction.op
            if op is ops.get and instruction.operands[0] in slots:
                replacements[instruction.results[0]] = current[instruction.operands[0]]
            elif op is ops.set_ and instruction.operands[0] in slots:
                slot = instruction.operands[0]
                before.setdefault(slot, current[slot])
                current[slot] = instruction.operands[-1]
            else:
                kept.append(instruction)
        block.instructions = kept
        for edge in block.terminator.edges:
            edge.args += [current[slot] for slot in joined.get(edge.block, ())]
    added = {param for params in joined.values() for param in params.values()}
    remove_trivial_params(flow, replacements, added)
    function.substitute(replacements)


def _place_params(
    flow: ControlFlow, slots: Mapping[Value, Value]
) -> dict[Block, dict[Value, Value]]:
    """Give a block a parameter for each slot whose stores meet there."""
    stores: dict[Value, list[Block]] = {}
    crossing = set()  # slots that some block reads before it writes them
    for block in flow.order:
        written = set()
        for instruction in block.instructions:
            op = instruction.op
            if (op is ops.get or op is ops.set_) and instruction.operands[0] in slots:
                slot = instruction.operands[0]
                if slot in written:
                    continue
                if op is ops.get:
                    crossing.add(slot)
                else:
                    written.add(slot)
                    stores.setdefault(slot, []).append(block)
    joined: dict[Block, dict[Value, Value]] = {}
    for slot, blocks in stores.items():
        for join in flow.joins(blocks) if slot in crossing else ():
            joined.setdefault(join, {})[slot] = join.add_param(slots[slot].type, slot.name)
    return joined


def remove_trivial_params(
    flow: ControlFlow, replacements: dict[Value, Value], candidates: set[Value]
) -> None:
    """Delete the candidate parameters that only ever get one value, adding to `replacements`."""
    inputs: dict[Value, list[Value]] = {}
    users: dict[Value, list[Value]] = {}
    for block in flow.order[1:]:
        for position, param in enumerate(block.params):
            if param in candidates:
                args = (edge.args[position] for _, edge in flow.incoming[block])
                inputs[param] = list(dict.fromkeys(resolve(a, replacements) for a in args))
                for value in inputs[param]:
                    users.setdefault(value, []).append(param)
    pending = list(inputs)[::-1]
    while pending:
        param = pending.pop()
        if param in replacements:
            continue
        others = {resolve(value, replacements) for value in inputs[param]} - {param}
        if len(others) == 1:
            only = replacements[param] = others.pop()
            waiting = users.pop(param, [])
            pending += waiting
            if only in inputs:
                users.setdefault(only, []).extend(waiting)
    for block in flow.order[1:]:
        drop_params(flow, block, [param in replacements for param in block.params])


def drop_params(flow: ControlFlow, block: Block, dropped: list[bool]) -> None:
    """Delete the marked parameters of a block, and their arguments."""
    if not any(dropped):
        return
    kept = [position for position, drop in enumerate(dropped) if not drop]
    block.params = [block.params[position] for position in kept]
    for _, edge in flow.incoming[block]:
        edge.args = [edge.args[position] for position in kept]
