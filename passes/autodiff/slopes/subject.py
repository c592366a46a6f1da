"""The subject of a remedy: a copy of the function that can be compiled and run by itself.

It has no prints, no taps, no debug instructions and one worker, and gives only the results that
are differentiated. It travels as text, so that the disk cache can hold it.
"""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir import ops
from adsil.ir.analysis.cfg import reverse_postorder
from adsil.ir.build import arrays
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.build.clone import clone_function
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Block, Function, Instruction, Module, Symbol, Value
from adsil.ir.printer import print_module
from adsil.ir.types import TAPE

_DROPPED = (ops.tap, ops.on_adjoint, ops.undo, ops.redo)
_UNWANTED = {"variable", "subject"}  # attributes
_OVER_AN_AXIS = (ops.axis_index, ops.axis_size, ops.axis_sum, ops.axis_gather)


def obstacle(module: Module, root: Function) -> str:
    """Why the function cannot be run again by itself, if it cannot."""
    if any(param.type is TAPE for param in root.params):
        return "it uses a list or a pullback that was made outside it"
    for function in module.reachable([root.name]):
        for instruction in function.instructions():
            if instruction.op in _OVER_AN_AXIS:
                return "it uses an axis that is mapped outside it"
            if instruction.op is ops.callback and not (
                "pure" in instruction.attrs or _is_print(instruction)
            ):
                return "it calls Python code that may have effects"
    return ""


def subject_text(module: Module, root: Function, outputs: Sequence[int]) -> str:
    """A module whose last function is the subject."""
    alone = Module()
    for function in module.reachable([root.name]):
        _quieten(alone.add(clone_function(function)))
    builder = wrapper(alone, root, "subject", root.params)
    results = builder.call(root, builder.function.params)
    finish(builder, [results[n] for n in outputs])
    return print_module(alone)


def _is_print(callback: Instruction) -> bool:
    is_harmless = "readonly" in callback.attrs or not any(
        operand.type.is_memory for operand in callback.operands
    )
    return is_harmless and not callback.results


def _quieten(function: Function) -> None:
    for block in function.blocks:
        _skip_remedy(block)
    function.blocks = reverse_postorder(function)
    for block in function.blocks:
        block.instructions = [i for i in block.instructions if not _is_dropped(i)]
        for instruction in block.instructions:
            attrs = instruction.attrs
            if instruction.op is ops.launch:
                instruction.op = ops.call
                instruction.attrs = {"callee": Symbol(attrs["worker"]), "types": attrs["types"]}
            elif not _UNWANTED.isdisjoint(attrs):
                instruction.attrs = {key: attrs[key] for key in attrs if key not in _UNWANTED}
    _keep_exchanges_local(function)


def _is_dropped(instruction: Instruction) -> bool:
    op = instruction.op
    return op.is_debug or op in _DROPPED or (op is ops.callback and _is_print(instruction))


def _skip_remedy(block: Block) -> None:
    """An inner derivative keeps to its path, since the guide takes its close decisions too."""
    branch = block.terminator
    made = branch.operands[0].definition if branch.op is ops.cond_br else None
    tests = [value.definition for value in made.operands] if made else []
    if any(test is not None and test.op is ops.alarm for test in tests):
        branch.op, branch.operands, branch.edges = ops.br, [], branch.edges[1:]
        branch.attrs = {}


def _keep_exchanges_local(function: Function) -> None:
    replaced = {}
    for block in list(function.blocks):
        if all(instruction.op is not ops.exchange for instruction in block.instructions):
            continue
        code, block.instructions = block.instructions, []
        builder = Builder(function, block, code[0].loc)
        for instruction in code:
            builder.loc = instruction.loc
            if instruction.op is not ops.exchange:
                builder.block.instructions.append(instruction)
            elif "sum" in instruction.attrs:
                replaced[instruction.result] = _summed(builder, instruction)
            else:
                replaced[instruction.result] = arrays.copy_of(builder, instruction.operands[-1])
    function.substitute(replaced)


def _summed(builder: Builder, exchange: Instruction) -> Value:
    array, axis = exchange.operands[-1], exchange.attrs["axis"]
    shape = builder.shape(array)
    kept = builder.op(ops.min_, shape[axis], 1)
    total = builder.new_array(array.type.element, [*shape[:axis], kept, *shape[axis + 1 :]])

    def add(index: list[Value]) -> None:
        place: list[Operand] = [*index[:axis], 0, *index[axis + 1 :]]
        term = builder.read(array, *index)
        builder.write(total, *place, builder.op(ops.add, builder.read(total, *place), term))

    builder.for_each(shape, add)
    return total
