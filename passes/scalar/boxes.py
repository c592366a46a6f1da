"""Boxes: refs that are filled once, and then only read or handed from block to block.

`np.where` makes one of scalars. What a box holds can travel in its place.
"""

from __future__ import annotations

from collections import defaultdict

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Function, Value, is_unset, unset
from adsil.passes.debuginfo.updating import unbind


def unbox(function: Function) -> bool:
    """Says whether there were any."""
    params, contents = _boxes(function)
    if not params:
        return False
    for param in params:
        assert param.type.element is not None
        contents[param] = Value(param.type.element, param.name)
    for block in function.blocks:
        for edge in block.terminator.edges:
            edge.args = [
                contents.get(arg, unset(contents[param].type)) if param in params else arg
                for arg, param in zip(edge.args, edge.block.params, strict=True)
            ]
    for block in function.blocks:
        block.params = [contents.get(param, param) for param in block.params]
        code, block.instructions = block.instructions, []
        for instruction in code:
            op, box = instruction.op, (*instruction.operands, None)[0]
            if op is ops.alloc_array and instruction.result in contents:
                continue
            if op is ops.return_:
                builder = Builder(function, block, instruction.loc)
                instruction.operands = [
                    _boxed(builder, contents[v]) if v in contents else v
                    for v in instruction.operands
                ]
            elif box in contents and op is ops.get:
                instruction.op, instruction.attrs = ops.copy, {}
                instruction.operands = [contents[box]]
            elif box in contents and op is ops.debug_value:
                unbind(instruction)
            elif box in contents:
                continue
            block.instructions.append(instruction)
    return True


def _boxed(builder: Builder, value: Value) -> Value:
    box = builder.new_array(value.type, [])
    builder.write(box, value)
    return box


def _boxes(function: Function) -> tuple[set[Value], dict[Value, Value]]:
    """The parameters of blocks that are boxes, and what those that they are given hold."""
    params = {p for block in function.blocks[1:] for p in block.params if _is_ref(p)}
    if not params:
        return params, {}
    links: dict[Value, list[Value]] = defaultdict(list)
    contents: dict[Value, Value] = {}
    spoilt: set[Value] = set()
    for block in function.blocks:
        empty = set()
        for instruction in block.instructions:
            op, operands = instruction.op, instruction.operands
            if op is ops.alloc_array and not operands and "variable" not in instruction.attrs:
                empty.add(instruction.result)
            elif op is ops.set_ and operands[0] in empty:
                empty.remove(operands[0])
                contents[operands[0]] = operands[1]
            elif op is ops.return_ and sum(map(_is_ref, operands)) < 2:
                continue  # it gets a new box, which nothing can tell from the old
            elif op is not ops.debug_value and (op is not ops.get or operands[0] in empty):
                spoilt.update(operands)
        for edge in block.terminator.edges:
            for arg, param in zip(edge.args, edge.block.params, strict=True):
                if param in params and not is_unset(arg):
                    links[arg].append(param)
                    links[param].append(arg)
    pending = [v for v in (*links, *params) if v in spoilt or not (v in params or v in contents)]
    spoilt = set(pending)
    for value in pending:
        pending += (fresh := set(links.get(value, ())) - spoilt)
        spoilt |= fresh
    return params - spoilt, {b: v for b, v in contents.items() if b in links and b not in spoilt}


def _is_ref(value: Value) -> bool:
    return value.type.is_array and value.type.rank == 0
