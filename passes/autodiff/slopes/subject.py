"""The subject of a remedy: a copy of the function that can be compiled and run by itself.

It has no prints, no taps, no debug instructions and one worker, and gives only the results that
are differentiated. What Python answered is replayed. It travels as text, for the disk cache.
"""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir import ops
from adsil.ir.analysis.cfg import reverse_postorder
from adsil.ir.build import arrays
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.build.clone import clone_function
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Instruction, Module, Symbol, Value, const
from adsil.ir.printer import print_module
from adsil.ir.types import I64, TAPE, Type
from adsil.passes.autodiff.slopes import lists
from adsil.passes.autodiff.slopes.dependence import functions_entered, is_unfinished
from adsil.passes.autodiff.slopes.sites import MARK, OBSERVED, REPLAY

_DROPPED = (ops.tap, ops.on_adjoint, ops.undo, ops.redo)


def obstacle(module: Module, root: Function) -> str:
    """Why the function cannot be run again by itself, if it cannot."""
    if lists.takes_tapes(root) and not lists.outside_of(module, root):
        return "it calls a pullback that was made outside it, of a function with effects"
    code = (i for function in module.reachable([root.name]) for i in function.instructions())
    if any(_has_effects(instruction) and _may_write(instruction) for instruction in code):
        return "it calls Python code that may write to its arrays"
    return ""


def is_replayed(subject: str) -> bool:
    return f'host="{REPLAY}' in subject


def subject_text(module: Module, root: Function, outputs: Sequence[int]) -> str:
    """A module whose last function is the subject. The image of any lists follows its arguments."""
    alone = Module()
    # A function with a rule stands for a formula, so it is simply evaluated at other points too.
    replayed = set(functions_entered(module, root))
    for function in module.reachable([root.name]):
        _quieten(alone.add(clone_function(function)), function in replayed)
    code = (i for function in alone.functions.values() for i in function.instructions())
    fields = (n for i in code for n in (i.attrs.get("field", 0), *i.attrs.get("item", ())[1:]))
    alone.field_count = 1 + max(fields, default=0)
    outside, count = lists.outside_of(module, root), len(root.params)
    params = [Value(I64) if param.type is TAPE else param for param in root.params]
    builder = wrapper(
        alone, root, "subject", [*params, *map(Value, outside.types if outside else ())]
    )
    args, image = builder.function.params[:count], builder.function.params[count:]
    if outside:
        args = outside.load(alone, builder, args, image)
    results = builder.call(root, args)
    finish(builder, [results[n] for n in outputs])
    return print_module(alone)


def keep_to_path(module: Module) -> None:
    """Takes the remedies out of its derivatives, for where there is no Python to run them."""
    for function in module.functions.values():
        skip_remedies(function)
        for instruction in function.instructions():
            if instruction.op is ops.inner_input:
                instruction.op = ops.copy
            elif instruction.op is ops.alarm or instruction.attrs.get("host") == MARK:
                zero = const(False if instruction.op is ops.alarm else 0)
                instruction.op, instruction.operands, instruction.attrs = ops.copy, [zero], {}


def _has_effects(instruction: Instruction) -> bool:
    return instruction.op is ops.callback and "pure" not in instruction.attrs


def _may_write(callback: Instruction) -> bool:
    return "readonly" not in callback.attrs and any(v.type.is_memory for v in callback.operands)


def _quieten(function: Function, replays: bool) -> None:
    for block in function.blocks:
        block.instructions = [i for i in block.instructions if not _is_dropped(i)]
        is_last = is_unfinished(block)
        for instruction in block.instructions:
            attrs = instruction.attrs
            # A harmless first call has the function compiled again, with the rest of that arm.
            learns = is_last and "why" not in attrs
            if instruction.op is ops.launch:
                instruction.op = ops.call
                instruction.attrs = {"callee": Symbol(attrs["worker"]), "types": attrs["types"]}
            elif replays and not learns and _has_effects(instruction) and attrs["host"] != MARK:
                _replay(instruction)
            elif "variable" in attrs:
                instruction.attrs = {key: attrs[key] for key in attrs if key != "variable"}
    _keep_exchanges_local(function)


def _replay(callback: Instruction) -> None:
    attrs, prefix = callback.attrs, OBSERVED
    if "observes" not in attrs or "workers" in attrs:
        prefix, callback.operands = REPLAY, [v for v in callback.operands if _is_whole(v.type)]
    callback.attrs = {"host": prefix + attrs["host"], "types": attrs["types"], "readonly": True}


def _is_whole(type: Type) -> bool:
    return not (type.is_memory or type.is_float)


def _is_dropped(instruction: Instruction) -> bool:
    op = instruction.op
    return op.is_debug or op in _DROPPED or (_has_effects(instruction) and not instruction.results)


def skip_remedies(function: Function) -> None:
    """In a subject, the guide mostly takes the close decisions of inner derivatives too."""
    for block in function.blocks:
        branch = block.terminator
        made = branch.operands[0].definition if branch.op is ops.cond_br else None
        tests = [value.definition for value in made.operands] if made else []
        if any(test is not None and test.op is ops.alarm for test in (made, *tests)):
            branch.op, branch.operands, branch.edges = ops.br, [], branch.edges[1:]
            branch.attrs = {}
    reached = set(reverse_postorder(function))
    function.blocks = [block for block in function.blocks if block in reached]
    for instruction in function.instructions():  # of a branch that has been merged with another
        if "subject" in instruction.attrs:
            instruction.attrs = {k: v for k, v in instruction.attrs.items() if k != "subject"}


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
