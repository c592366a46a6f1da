"""The debug names of derivatives, chosen from the program as written.

The names go into `debug_buffer` instructions before any optimisation, which then cannot change
them: it can only delete them along with their block.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Function, Instruction
from adsil.ir.source import Scope, Variable
from adsil.ir.types import TAPE
from adsil.passes.debuginfo.bindings import Binding, Bindings, Merge, bound_by


class Kind(NamedTuple):
    """How one mode names its derivatives: the long name's first word, and the short prefix."""

    word: str
    prefix: str

    def owns(self, instruction: Instruction) -> bool:
        """Whether the instruction is a `debug_buffer` that names this kind of derivative."""
        return instruction.op is ops.debug_buffer and instruction.attrs["long"].startswith(
            self.word
        )


DERIVATIVE = Kind("derivative", "d_")
TANGENT = Kind("tangent", "t_")


def short_variable(buffer: Instruction) -> Variable:
    subject: Variable = buffer.attrs["variable"]
    return Variable(buffer.attrs["short"], subject.frame, subject=subject._replace(argument=None))


def long_variable(buffer: Instruction) -> Variable:
    return short_variable(buffer)._replace(name=buffer.attrs["long"], scope=buffer.loc.scope)


def name_buffers(function: Function, kind: Kind) -> None:
    """Start each scope with a `debug_buffer` for every float variable that it touches."""
    bindings = Bindings(ControlFlow(function))
    first: dict[Scope, Instruction] = {}
    touched: dict[Scope, set[Variable]] = defaultdict(set)
    for instruction in function.instructions():
        if instruction in bindings.time:
            scope = instruction.loc.scope
            first.setdefault(scope, instruction)
            touched[scope].update(_touched(instruction, bindings))
    # A pullback binds an inlined callee's variables just before it, in the caller's scope.
    named = {v for scope, variables in touched.items() for v in variables if v.frame is scope.frame}
    openings = {scope.frame: scope for scope in reversed(first)}
    for variable in bindings.type.keys() - named:
        if variable.frame in openings:
            touched[openings[variable.frame]].add(variable)
    # A variable with no place of declaration comes first, and else they go by first appearance.
    declared = sorted(bindings.type, key=lambda variable: variable.declared or (0, 0))
    rank = {variable: n for n, variable in enumerate(declared)}
    short = _short_names(declared, kind)
    # In a second derivative, the first one's names are taken.
    repeats = Counter((v.frame, _stem(v.name)) for v in declared if v.scope)
    outer = {bound_by(i) for i in function.instructions() if "outer" in i.attrs}
    buffers: dict[Instruction, list[Instruction]] = defaultdict(list)
    for scope, start in first.items():
        for variable in sorted(touched[scope] - outer, key=rank.__getitem__):
            type = bindings.type[variable]
            held = bindings.layouts.get(variable, {}).get("type", type) if type is TAPE else type
            if variable.frame is scope.frame and variable.scope is None and held.holds_floats:
                stem = f"{kind.word} of '{variable.name}' (scope {scope.line}:{scope.column}"
                repeats[scope.frame, stem] += 1
                count = repeats[scope.frame, stem]
                long = f"{stem})" if count == 1 else f"{stem} #{count})"
                attrs = {"variable": variable, "type": type, "short": short[variable], "long": long}
                buffers[start].append(Instruction(ops.debug_buffer, [], (), start.loc, attrs))
    for block in function.blocks:
        block.instructions = [new for i in block.instructions for new in (*buffers.get(i, ()), i)]


def _stem(long_name: str) -> str:
    return re.sub(r"( #\d+)?\)$", "", long_name)


def _touched(instruction: Instruction, bindings: Bindings) -> Iterator[Variable]:
    if variable := bound_by(instruction):
        yield variable
    if instruction.op.is_debug:
        return
    time = bindings.time[instruction]
    for used in instruction.uses():
        for value in {used, base_of(used)}:
            for holder in bindings.holders.get(value, ()):
                held = bindings.at(holder, time)
                if isinstance(held, Merge) or held == Binding(value, "own"):
                    yield holder


def _short_names(variables: list[Variable], kind: Kind) -> dict[Variable, str]:
    taken = {(variable.frame, variable.name) for variable in variables}
    names = {}
    for variable in variables:
        if variable.scope is None:
            name = kind.prefix + "".join(c if c.isalnum() else "_" for c in variable.name)
            while (variable.frame, name) in taken:
                name += "_"
            taken.add((variable.frame, name))
            names[variable] = name
    return names
