"""CFG simplification: branch folding, jump threading, and removal of redundant block parameters.

It leaves fewer, longer blocks, which is the form that the loop passes look for.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import takewhile

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.build.builder import Builder
from adsil.ir.build.ssa import remove_trivial_params
from adsil.ir.module import Block, Const, Edge, Function, Instruction, Value
from adsil.passes.base import IDLE, Level, Outcome, Pass
from adsil.passes.debuginfo.updating import code, pinned_values, replace_values, unbindings


class SimplifyControlFlow(Pass):
    """Decide constant branches, skip empty blocks, and join blocks that follow each other."""

    name = "simplify-cfg"

    def run(self, function: Function, level: Level) -> Outcome:
        if len(function.blocks) == 1:
            return IDLE
        for block in function.blocks:
            _fold_branch(block.terminator)
        flow = ControlFlow(function)
        if _thread_jumps(function, flow, level):
            flow = ControlFlow(function)
        pinned = pinned_values(function, level)
        free = _unpinned_params(flow, pinned)
        replacements = _redundant_param_cycles(flow, free)
        remove_trivial_params(flow, replacements, free)
        joined = _merge_blocks(flow)
        function.blocks = [b for b in function.blocks if b in flow.incoming and b not in joined]
        replace_values(function, replacements)
        return None


def _jump(branch: Instruction, edge: Edge) -> None:
    branch.op, branch.operands, branch.attrs, branch.edges = ops.br, [], {}, [edge]


def _fold_branch(branch: Instruction) -> bool:
    if branch.op is not ops.cond_br:
        return False
    condition, (if_true, if_false) = branch.operands[0], branch.edges
    if isinstance(condition, Const):
        _jump(branch, if_true if condition.value else if_false)
    elif if_true.block is if_false.block and if_true.args == if_false.args:
        _jump(branch, if_true)
    return branch.op is ops.br


def _is_empty(block: Block, op: ops.Op, level: Level) -> bool:
    """Whether the block has no parameters and does nothing but end with an `op`."""
    if block.params or block.terminator.op is not op:
        return False
    return len(code(block.instructions) if level is Level.O2 else block.instructions) == 1


def _thread_jumps(function: Function, flow: ControlFlow, level: Level) -> bool:
    """Send branches past empty blocks, and turn a branch to a bare `raise` into a `check`."""
    position = {block: n for n, block in enumerate(flow.order)}
    headers = {
        b for b in flow.order if any(position[p] >= position[b] for p, _ in flow.incoming[b])
    }
    changed = False
    for block in reversed(flow.order):  # so a chain of empty blocks is skipped in one step
        branch = block.terminator
        for edge in branch.edges:
            empty = edge.block
            if empty in headers or not _is_empty(empty, ops.br, level):
                continue
            onward = empty.terminator.edges[0]
            if onward.block in headers and len(flow.incoming[empty]) > 1:
                continue  # the loop would gain an entry or a latch
            if branch.op is ops.br and len(flow.incoming[empty]) == 1:
                continue  # joining the two keeps its variables
            if len(flow.incoming[onward.block]) == 1 and not any(
                _is_empty(onward.block, op, level) for op in (ops.br, ops.raise_)
            ):
                continue  # so does joining it to what follows, such as the body of its call
            if level is not Level.O2 and onward.args:
                continue  # passing a value on is a use of it, on that line
            block.instructions[-1:-1] = unbindings(empty.instructions)
            edge.block, edge.args = onward.block, list(onward.args)
            changed = True
        changed |= _fold_branch(branch) or _make_check(function, flow, block, level)
    return changed


def _make_check(function: Function, flow: ControlFlow, block: Block, level: Level) -> bool:
    branch = block.terminator
    if branch.op is not ops.cond_br:
        return False
    for failing, passing in (branch.edges[::-1], branch.edges):
        if "unfinished" in failing.block.terminator.attrs:  # its slope is unknown, and not absent
            continue
        if level is Level.O2 and failing.block.terminator.op is ops.raise_:
            _reuse_reads(flow, block, failing.block)
        if _is_empty(failing.block, ops.raise_, level):
            error, condition = failing.block.terminator, branch.operands[0]
            builder = Builder(function, block, error.loc)
            block.instructions.pop()
            if failing is branch.edges[0]:
                condition = builder.op(ops.not_, condition)
            builder.emit(ops.check, condition, *error.operands, **error.attrs)
            block.instructions.append(branch)
            _jump(branch, passing)
            return True
    return False


def _reuse_reads(flow: ControlFlow, block: Block, failing: Block) -> None:
    """A message may show an element that its test has read, and then needs no block of its own."""
    *reads, error = code(failing.instructions)
    if not reads or [source for source, _ in flow.incoming[failing]] != [block]:
        return
    if failing.params or any(i.op is not ops.get or "field" in i.attrs for i in reads):
        return
    since = takewhile(lambda i: not (i.op.writes or i.op.opaque), reversed(block.instructions))
    earlier = {(*i.operands,): i.result for i in code(since) if i.op is ops.get}
    same = {read.result: earlier.get((*read.operands,)) for read in reads}
    if all(same.values()):
        error.operands = [same.get(value) or value for value in error.operands]
        failing.instructions = [error]


def _unpinned_params(flow: ControlFlow, pinned: set[Value]) -> set[Value]:
    """The parameters that may give way to their argument without two variables becoming one."""
    return {
        param
        for block in flow.order[1:]
        for n, param in enumerate(block.params)
        if not pinned or pinned.isdisjoint([param, *(e.args[n] for _, e in flow.incoming[block])])
    }


def _redundant_param_cycles(flow: ControlFlow, free: set[Value]) -> dict[Value, Value]:
    """The parameters that only ever hold one value, though they also pass it to each other."""
    receivers: dict[Value, list[Value]] = defaultdict(list)
    for block in flow.order[1:]:
        for _, edge in flow.incoming[block]:
            for arg, param in zip(edge.args, block.params, strict=True):
                if param in free:
                    receivers[arg].append(param)
    held: dict[Value, Value | None] = {}  # None once two values have reached it
    pending: list[tuple[Value, Value | None]] = [(v, v) for v in receivers if v not in free]
    while pending:
        source, value = pending.pop()
        for param in receivers.get(source, ()):
            met = value if held.get(param, value) is value else None
            if param not in held or held[param] is not met:
                held[param] = met
                pending.append((param, met))
    return {param: value for param, value in held.items() if value is not None}


def _merge_blocks(flow: ControlFlow) -> set[Block]:
    """Append to each block the blocks that only it jumps to, and give those."""
    joined = set()
    for block in flow.order:
        while block not in joined and (jump := block.terminator).op is ops.br:
            following, args = jump.edges[0].block, jump.edges[0].args
            if len(flow.incoming[following]) > 1:
                break
            block.instructions.pop()
            for param, arg in zip(following.params, args, strict=True):
                param.definition = copy = Instruction(ops.copy, [arg], (), jump.loc, {})
                copy.results = [param]
                block.instructions.append(copy)
            block.instructions += following.instructions
            joined.add(following)
    return joined
