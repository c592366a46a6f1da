"""Makes the private, simplified copy of a function that the analysis and lockstep work on."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.reach import reaching
from adsil.ir.build.builder import Builder
from adsil.ir.build.clone import clone_tree
from adsil.ir.build.normalise import normalise
from adsil.ir.module import ZEROS, Block, Const, Function, Module, Value
from adsil.ir.types import TAPE
from adsil.passes import pipelines
from adsil.passes.base import Level
from adsil.passes.batch.axis import Axis


def prepared(module: Module, function: Function, axis: Axis) -> Function:
    """Whatever the level, so that every level accepts the same programs."""
    root = clone_tree(module, function)
    tree = module.reachable([root.name])
    for copy in tree:
        _drop_variables(copy)
        if "restores" in copy.attrs and any(param.type is TAPE for param in root.params):
            copy.attrs["noinline"] = True  # see `ArrayFlows`
    if axis.backend:  # what a device does on its own, such as a gradient, is best left whole
        bound = reaching(tree, axis.is_seen_by)
        called = {name for copy in tree if copy.name in bound for name in copy.references()}
        for name in called - bound:
            module.functions[name].attrs["noinline"] = True
    pipelines.simplify(module, root, Level.O2)
    for copy in module.reachable([root.name]):
        normalise(copy)
        _pad(copy)
    return root


def _drop_variables(function: Function) -> None:
    for block in function.blocks:
        kept = (i for i in block.instructions if not i.op.is_debug or i.op is ops.debug_iteration)
        block.instructions = list(kept)
        for instruction in block.instructions:
            if "variable" in instruction.attrs:
                instruction.attrs = {k: v for k, v in instruction.attrs.items() if k != "variable"}


def _pad(function: Function) -> None:
    """Put the whole body between two blocks, and give every unset value something to be stored."""
    body = function.entry
    function.blocks.insert(0, Block("entry", body.params))
    body.name, body.params = "body", []
    builder = Builder.at_entry(function)

    def stored(value: Value) -> Value:
        if not isinstance(value, Const) or value.value is not None:
            return value
        if value.type.is_array:  # one for each use, or all the users would seem to share memory
            return builder.new_array(value.type.element, [0] * value.type.rank)
        return ZEROS.get(value.type, value)

    for instruction in list(function.instructions()):
        instruction.operands = [*map(stored, instruction.operands)]
        for edge in instruction.edges:
            edge.args = [*map(stored, edge.args)]
    builder.br(body)
    for block in list(function.blocks):
        if block.terminator.op is ops.return_:
            end = function.add_block("end")
            end.instructions.append(block.instructions.pop())
            Builder(function, block, end.terminator.loc).br(end)
