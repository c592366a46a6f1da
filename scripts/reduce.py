#!/usr/bin/env python
"""Shrink a .sil file for as long as it verifies and a command still fails on it.

    .venv/bin/python scripts/reduce.py big.sil -o small.sil -- adsil-opt -O2 --differentiate {}

`{}` stands for the file, which otherwise comes last. The command must end with the status that it
has for the original, and print the text that `--match` gives.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.build.clone import clone_module
from adsil.ir.errors import CompileError
from adsil.ir.module import Block, Edge, Function, Instruction, Module, Value, const, unset
from adsil.ir.parser import parse_module
from adsil.ir.printer import print_module
from adsil.ir.types import F64, I1, I64
from adsil.tools.console import exit_status, file_error, write_output
from adsil.tools.sil_program import read_sil

STAND_INS = {F64: const(1.0), I64: const(1), I1: const(True)}

Replacements = dict[Value, Value]
Edit = Callable[[Replacements], None]  # one step, which notes the values that it takes away
Reduction = Callable[[Module], list[Edit]]


def _blocks(module: Module) -> Iterable[tuple[Function, Block]]:
    return ((f, block) for f in module.functions.values() for block in f.blocks)


def drop_functions(module: Module) -> list[Edit]:
    def drop(name: str, _: Replacements) -> None:
        del module.functions[name]

    return [partial(drop, name) for name in module.functions]


def return_early(module: Module) -> list[Edit]:
    def leave(function: Function, jump: Instruction, _: Replacements) -> None:
        jump.op, jump.attrs, jump.edges = ops.return_, {}, []
        jump.operands = [STAND_INS.get(type) or unset(type) for type in function.result_types]

    return [partial(leave, f, b.terminator) for f, b in _blocks(module) if b.terminator.edges]


def decide_branches(side: int, module: Module) -> list[Edit]:
    def decide(branch: Instruction, _: Replacements) -> None:
        branch.op, branch.operands, branch.attrs = ops.br, [], {}
        branch.edges = [branch.edges[side]]

    ends = (block.terminator for _, block in _blocks(module))
    return [partial(decide, end) for end in ends if end.op is ops.cond_br]


def drop_instructions(to_operand: bool, module: Module) -> list[Edit]:
    """A result gives way to an operand of its type, or to a literal."""

    def drop(block: Block, instruction: Instruction, replacements: Replacements) -> None:
        block.instructions.remove(instruction)
        for result in instruction.results:
            alike = (v for v in instruction.operands if to_operand and v.type is result.type)
            if stand_in := next(alike, STAND_INS.get(result.type)):
                replacements[result] = stand_in

    return [partial(drop, b, i) for _, b in _blocks(module) for i in b.instructions[:-1]]


def drop_block_params(module: Module) -> list[Edit]:
    def drop(block: Block, edges: list[Edge], param: Value, replacements: Replacements) -> None:
        position = block.params.index(param)
        del block.params[position]
        args = [edge.args.pop(position) for edge in edges]
        if stand_in := args[0] if len(args) == 1 else STAND_INS.get(param.type):
            replacements[param] = stand_in

    return [
        partial(drop, block, [edge for _, edge in incoming], param)
        for function in module.functions.values()
        for block, incoming in ControlFlow(function).incoming.items()
        for param in (block.params if incoming else ())
    ]


def join_blocks(module: Module) -> list[Edit]:
    def join(block: Block, following: Block, _: Replacements) -> None:
        block.instructions[-1:] = following.instructions

    return [
        partial(join, incoming[0][0], block)
        for flow in map(ControlFlow, module.functions.values())
        for block in reversed(flow.order)
        if len(incoming := flow.incoming[block]) == 1
        and incoming[0][0].terminator.op is ops.br
        and not block.params
    ]


REDUCTIONS: list[Reduction] = [
    drop_functions,
    return_early,
    partial(decide_branches, 1),
    partial(decide_branches, 0),
    partial(drop_instructions, False),
    partial(drop_instructions, True),
    drop_block_params,
    join_blocks,
]


def _edited(module: Module, reduction: Reduction, chunk: slice) -> str:
    trial = clone_module(module)
    replacements: Replacements = {}
    for edit in reduction(trial)[chunk]:
        edit(replacements)
    for function in trial.functions.values():
        reachable = ControlFlow(function).incoming
        function.blocks = [block for block in function.blocks if block in reachable]
        function.substitute(replacements)
    return print_module(trial)


def reduce(module: Module, fails: Callable[[str], bool]) -> Module:
    """Delta debugging: try each reduction in ever smaller chunks, until none is left that works."""
    tried: set[str] = set()
    previous = None
    while previous is not module:
        previous = module
        for reduction in REDUCTIONS:
            size = len(reduction(module))
            while size:
                start = 0
                while start < len(reduction(module)):
                    text = _edited(module, reduction, slice(start, start + size))
                    smaller = None if text in tried else _parsed(text)
                    tried.add(text)
                    if smaller and fails(text):
                        module = smaller
                    else:
                        start += size
                size //= 2
    return module


def _parsed(text: str) -> Module | None:
    """The module, if it verifies and has a function left."""
    try:
        return parse_module(text) if text else None
    except CompileError:
        return None


def _status(options: argparse.Namespace, file: Path, text: str) -> int:
    """The command's exit status, or 0 if it takes too long or does not print the wanted text."""
    file.write_text(text, encoding="utf-8")
    words = options.command
    words = words if any("{}" in word for word in words) else [*words, "{}"]
    try:
        done = subprocess.run(
            [word.replace("{}", str(file)) for word in words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=options.timeout,
            env=os.environ | {"TMPDIR": str(file.parent)},  # for each crash's reproducer
        )
    except subprocess.TimeoutExpired:
        return 0
    return done.returncode if options.match.encode() in done.stdout else 0


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file")
    parser.add_argument("command", nargs="+")
    parser.add_argument("-o", dest="output", default="-", help="default: standard output")
    parser.add_argument("--match", default="", help="text that the failure prints")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one run")
    options = parser.parse_args(words)
    module = parse_module(read_sil(options.file), options.file)
    with tempfile.TemporaryDirectory() as folder:
        status = partial(_status, options, Path(folder, Path(options.file).name))
        if not (original := status(print_module(module))):
            raise file_error(options.file, "the command does not fail on this file in that way")
        module = reduce(module, lambda text: status(text) == original)
    write_output(options.output, print_module(module).encode())
    return 0


if __name__ == "__main__":
    sys.exit(exit_status("reduce.py", main, None))
