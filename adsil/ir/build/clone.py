"""Copies of blocks and functions, for passes that inline, specialise or derive code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from adsil.ir.module import Block, Edge, Function, Instruction, Module, Symbol, Value
from adsil.ir.source import Relocation


def relocate_attrs(attrs: Mapping[str, Any], relocation: Relocation) -> Mapping[str, Any]:
    if "variable" not in attrs:
        return attrs
    return {**attrs, "variable": relocation.variable(attrs["variable"])}


def clone_blocks(
    blocks: Sequence[Block], values: dict[Value, Value], relocation: Relocation | None = None
) -> dict[Block, Block]:
    """Copy blocks, adding each value's copy to `values`. What lies outside them is shared."""
    copies = {block: Block(block.name) for block in blocks}
    for block, copy in copies.items():
        for param in block.params:
            values[param] = copy.add_param(param.type, param.name)
        for old in block.instructions:
            loc, attrs = old.loc, old.attrs
            if relocation is not None:
                loc, attrs = relocation.location(loc), relocate_attrs(attrs, relocation)
            new = Instruction(old.op, old.operands, (), loc, attrs)
            for result in old.results:
                values[result] = twin = Value(result.type, result.name, new)
                new.results.append(twin)
            if old.edges:
                new.edges = [Edge(copies.get(e.block, e.block), e.args) for e in old.edges]
            copy.instructions.append(new)
    get = values.get
    for copy in copies.values():
        for new in copy.instructions:
            new.operands = [*map(get, new.operands, new.operands)]
            for edge in new.edges:
                edge.args = [get(value, value) for value in edge.args]
    return copies


def clone_function(function: Function, values: dict[Value, Value] | None = None) -> Function:
    """A copy that shares the original's name and frames, and is in no module."""
    copy = Function(function.name, (), function.result_types, function.frame)
    copy.blocks = list(clone_blocks(function.blocks, {} if values is None else values).values())
    copy.attrs = dict(function.attrs)
    return copy


def clone_module(module: Module) -> Module:
    copy = Module()
    copy.functions = {name: clone_function(f) for name, f in module.functions.items()}
    copy.field_count = module.field_count
    return copy


def clone_tree(module: Module, root: Function, members: Sequence[Function] = ()) -> Function:
    """Add a copy of a function that refers to copies of the `members`, or of all it reaches."""
    originals = members or module.reachable([root.name])
    copies = {f.name: module.add(clone_function(f)) for f in originals}
    names = {name: Symbol(copy.name) for name, copy in copies.items()}

    def redirected(attrs: Mapping[str, Any]) -> dict[str, Any]:
        return {k: names.get(v, v) if isinstance(v, Symbol) else v for k, v in attrs.items()}

    for copy in copies.values():
        copy.attrs = redirected(copy.attrs)
        for instruction in copy.instructions():
            if instruction.op.opaque:
                instruction.attrs = redirected(instruction.attrs)
    return copies[root.name]
