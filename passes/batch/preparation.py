"""Makes the private, simplified copy of a function that the analysis and lockstep work on."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.memory import Aliasing, has_rule, returned, written_parameters
from adsil.ir.analysis.reach import reaches, reaching
from adsil.ir.build.builder import Builder
from adsil.ir.build.clone import clone_tree
from adsil.ir.build.normalise import normalise
from adsil.ir.module import ZEROS, Block, Const, Function, Module, Symbol, Value
from adsil.ir.types import TAPE
from adsil.passes import pipelines
from adsil.passes.base import Level
from adsil.passes.batch.axis import Axis
from adsil.passes.batch.uniformity import has_effect
from adsil.passes.debuginfo.lists import hide_lists
from adsil.passes.debuginfo.stops import fix_stops
from adsil.passes.scalar.inline import Inline


def prepared(module: Module, function: Function, axis: Axis, level: Level) -> Function:
    """Simplified whatever the level, so that every level accepts the same programs.

    It has no variables. So below -O2, a callee that they need not enter keeps its own.
    """
    root = clone_tree(module, function)
    tree, kept = module.reachable([root.name]), {}
    for copy in tree:
        copy.attrs.pop("sealed", None)  # it was for another axis
    for callee in _sealable(module, root, axis) if level is not Level.O2 else ():
        callee.attrs["noinline"] = True
        kept[callee.name] = clone_tree(module, callee)
        kept[callee.name].attrs["sealed"] = True
    hide_lists(tree)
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
        for call in (i for i in copy.instructions() if i.op is ops.call):
            if call.attrs["callee"] in kept:
                call.attrs = {**call.attrs, "callee": Symbol(kept[call.attrs["callee"]].name)}
    return root


def as_written(module: Module, function: Function, axis: Axis) -> Function:
    """With its variables and explicit stops. A callee in which lanes meet is inlined."""
    root = clone_tree(module, function)
    pipelines.simplify(module, root, Level.Og)
    tree, part = module.reachable([root.name]), Module()
    met = reaching(tree, lambda i: axis.is_seen_by(i) or (axis.once and has_effect(i)))
    hide_lists(tree)
    for copy in tree:
        copy.attrs.pop("sealed", None)
        fix_stops(copy)
        if copy.name not in met:
            copy.attrs["noinline"] = True
    part.functions = {copy.name: copy for copy in tree}
    Inline().run_on_module(part, Level.Og)
    for copy in module.reachable([root.name]):
        normalise(copy)
        _pad(copy, keeps_unset=True)
    return root


def _sealable(module: Module, root: Function, axis: Axis) -> list[Function]:
    """The callees with variables that each lane can call alone, of the code that runs in step."""
    tree = module.reachable([root.name])
    bound = reaching(tree, axis.is_seen_by)
    named = reaching(tree, lambda instruction: instruction.op is ops.debug_value) - bound
    callers = [caller for caller in tree if caller is root or caller.name in bound]
    called = {name for caller in callers for name in caller.references()} & named

    def can_run_alone(callee: Function) -> bool:
        if has_rule(callee) or TAPE in (*(p.type for p in callee.params), *callee.result_types):
            return False
        if axis.once and reaches(module, callee.name, has_effect):
            return False
        is_only_read = axis.once and root.name not in bound  # by a Jacobian's lane function
        return not written_parameters(module, callee) and (is_only_read or gives_new(callee))

    def gives_new(callee: Function) -> bool:
        aliasing = Aliasing([callee], module)
        given = {aliasing.region(param) for param in callee.params if param.type.is_array}
        results = (value for values in returned(callee) for value in values if value.type.is_array)
        return given.isdisjoint(map(aliasing.region, results))

    return [callee for callee in tree if callee.name in called and can_run_alone(callee)]


def _drop_variables(function: Function) -> None:
    for block in function.blocks:
        kept = (i for i in block.instructions if not i.op.is_debug or i.op is ops.debug_iteration)
        block.instructions = list(kept)
        for instruction in block.instructions:
            if "variable" in instruction.attrs:
                instruction.attrs = {k: v for k, v in instruction.attrs.items() if k != "variable"}


def _pad(function: Function, keeps_unset: bool = False) -> None:
    """Put the whole body between two blocks, and give every unset value something to be stored."""
    body = function.entry
    function.blocks.insert(0, Block("entry", body.params))
    body.name, body.params = "body", []
    builder = Builder.at_entry(function)

    def stored(value: Value) -> Value:
        if keeps_unset or not isinstance(value, Const) or value.value is not None:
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
