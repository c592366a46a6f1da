"""Inlining. Each inlined call gets a frame, so backtraces and names stay as written.

Calls are chosen bottom-up and expanded top-down, so that no code is copied twice.

Arguments and results cross over as block parameters. Those are values of their own, which keeps
the derivatives of the caller's and the callee's variables apart.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from adsil.ir import ops
from adsil.ir.build.clone import clone_blocks
from adsil.ir.module import Block, Edge, Function, Instruction, Module
from adsil.ir.ops.attributes import RULE_KEYS
from adsil.ir.source import Relocation
from adsil.passes.base import Level, Pass
from adsil.passes.debuginfo.updating import code, unbindings

ALWAYS_INLINE_SIZE = 40  # instructions: about what the call itself costs
MAX_DEPTH = 12  # calls inside calls


@dataclass(frozen=True)
class Inline(Pass):
    """Replace calls by the callee's code, where that adds at most `growth` instructions."""

    name = "inline"
    growth: int = 2000

    def run_on_module(self, module: Module, level: Level) -> None:
        callees = {
            function: [module.functions[call.attrs["callee"]] for call in _calls(function)]
            for function in module.functions.values()
        }
        counts = Counter(callee for called in callees.values() for callee in called)
        order, recursive = _callees_first(callees)
        depths: dict[str, int] = {}  # of the functions to inline
        sizes: dict[str, int] = {}
        for function in order:
            inlined = [f.name for f in callees[function] if f.name in depths]
            depth, count = 1 + max(map(depths.__getitem__, inlined), default=0), counts[function]
            refuses = any(key in function.attrs for key in ("noinline", "recomputed", *RULE_KEYS))
            if count and depth <= MAX_DEPTH and not refuses and function not in recursive:
                size = len(code(function.instructions())) + sum(map(sizes.__getitem__, inlined))
                if size <= ALWAYS_INLINE_SIZE or size * (count - 1) <= self.growth:
                    depths[function.name], sizes[function.name] = depth, size
        names = list(module.roots or (function.name for function in order))
        seen = set(names)
        for name in names:
            function = module.functions[name]
            if any(callee.name in depths for callee in callees[function]):
                _inline_calls(function, module, depths)
            fresh = [other for other in function.references() if other not in seen]
            seen.update(fresh)
            names += fresh


def _calls(function: Function) -> list[Instruction]:
    return [i for block in function.blocks for i in block.instructions if i.op is ops.call]


def _callees_first(callees: dict[Function, list[Function]]) -> tuple[list[Function], set[Function]]:
    """A postorder of the call graph, and functions enough to break each of its cycles."""
    finished: dict[Function, None] = {}
    seen, recursive = set(), set()
    for start in callees:
        stack = [] if start in seen else [(start, iter(callees[start]))]
        seen.add(start)
        while stack:
            callee = next(stack[-1][1], None)
            if callee is None:
                finished[stack.pop()[0]] = None
            elif callee not in seen:
                seen.add(callee)
                stack.append((callee, iter(callees[callee])))
            elif callee not in finished:
                recursive.add(callee)
    return list(finished), recursive


def _inline_calls(function: Function, module: Module, chosen: dict[str, int]) -> None:
    blocks, pending = [], function.blocks[::-1]
    while pending:
        blocks.append(block := pending.pop())
        instructions, block.instructions = block.instructions, []
        added = []
        for instruction in instructions:
            if instruction.op is ops.call and instruction.attrs["callee"] in chosen:
                added += _expand(instruction, module.functions[instruction.attrs["callee"]], block)
                block = added[-1]
            else:
                block.instructions.append(instruction)
        pending += reversed(added)
    function.blocks = blocks


def _expand(call: Instruction, callee: Function, before: Block) -> list[Block]:
    """End `before` with a jump to a copy of the callee. Gives that, then the block that follows."""
    relocation = Relocation(replace(callee.frame, caller=call.loc))
    body = list(clone_blocks(callee.blocks, {}, relocation).values())
    after = Block("returned", call.results)
    for result in call.results:
        result.definition = None
    for block in body:
        if (end := block.terminator).op is ops.return_:
            end.op, end.operands, end.edges = ops.br, [], [Edge(after, end.operands)]
    # In a loop, the variables would otherwise start with the last call's values.
    body[0].instructions[:0] = unbindings(i for block in body for i in block.instructions)
    body[0].name = "inlined"
    jump = Instruction(ops.br, [], (), call.loc, {}, [Edge(body[0], call.operands)])
    before.instructions.append(jump)
    return [*body, after]
