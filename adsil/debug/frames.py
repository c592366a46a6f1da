"""What a debugger would show at each stop of a pullback, from the interpreter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from adsil.backend.interpreter import Activation, Unusable
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import NO_DERIVATIVE, Function, Instruction, Module, Symbol, Value
from adsil.ir.source import Location, Variable
from adsil.ir.types import F64, I64
from adsil.passes.debuginfo.iterations import open_loops

_ANNOUNCER = "_iterations"  # ends the name of a function that `announce_iterations` adds


class Stop(NamedTuple):
    """`variables` has those with a value: the user's, then the short names, then the long."""

    location: Location
    variables: dict[Variable, Any]


def announce_iterations(module: Module, root: Function, line: int) -> None:
    """Before differentiation: have the pullback say which iterations it is in, for `ByIteration`.

    It does so just after each stop on the line, and just before each call.
    """

    @cache
    def announcer(depth: int) -> Symbol:
        builder = wrapper(
            module, root, f"{depth}{_ANNOUNCER}", [*map(Value, [F64] + [I64] * depth)]
        )
        builder.function.attrs["noinline"] = True
        for count in builder.function.params[1:]:
            builder.emit(ops.debug_iteration, count)
        builder.emit(ops.debug_return)
        return Symbol(finish(builder, []).name)

    for function in module.reachable([root.name]):
        loops = open_loops(function)
        for block in function.blocks:
            old, block.instructions = block.instructions, []
            for instruction in old:
                counts = [
                    m.operands[0] for m in loops.get(instruction, ()) if "axis" not in m.attrs
                ]
                builder = Builder(function, block, instruction.loc)
                operands, observer = [NO_DERIVATIVE, *counts], announcer(len(counts))
                if instruction.loc.line == line and not instruction.op.is_debug:
                    builder.emit(ops.on_adjoint, *operands, observer=observer)
                block.instructions.append(instruction)
                if instruction.op is ops.call:
                    builder.emit(ops.on_adjoint, *operands, observer=observer)


def stop_locations(module: Module) -> Iterator[Location]:
    for function in module.functions.values():
        yield from (i.loc for i in function.instructions() if i.op is ops.debug_stop)


def lines_by_file(module: Module) -> dict[str, list[int]]:
    """The lines at which a pullback can stop."""
    lines: dict[str, set[int]] = defaultdict(set)
    for location in stop_locations(module):
        lines[location.file].add(location.line)
    return {file: sorted(numbers) for file, numbers in lines.items()}


class StopObserver:
    """An observer for the interpreter, which hands each wanted stop to `report`."""

    def __init__(self, wanted: Callable[[Location], bool], report: Callable[[Stop], None]) -> None:
        self._wanted = wanted
        self._report = report

    def __call__(
        self, instruction: Instruction, values: Sequence[Any], stack: Sequence[Activation]
    ) -> None:
        held, location = stack[-1].notes, instruction.loc
        if instruction.op is ops.debug_value:
            variable = instruction.attrs["variable"]
            held.setdefault(variable.scope or variable.frame, {})[variable] = values[0]
        elif instruction.op is ops.debug_stop and self._wanted(location):
            visible = held.get(location.scope.frame, {}) | held.get(location.scope, {})
            position = {variable: n for n, variable in enumerate(visible)}

            def rank(variable: Variable) -> tuple[bool, bool, int]:
                subject = variable.subject
                return bool(variable.scope), bool(subject), position.get(subject or variable, 0)

            variables = {
                variable: _shown(variable, visible[variable])
                for variable in sorted(visible, key=rank)
                if not isinstance(visible[variable], Unusable)
            }
            self._report(Stop(location, variables))


class ByIteration:
    """An observer that holds back each stop until the pullback has announced its iterations."""

    def __init__(
        self, wanted: Callable[[Location], bool], report: Callable[[Stop, tuple[int, ...]], None]
    ) -> None:
        self._pending: list[Stop] = []
        self._stops, self._report = StopObserver(wanted, self._pending.append), report

    def __call__(
        self, instruction: Instruction, values: Sequence[Any], stack: Sequence[Activation]
    ) -> None:
        if not stack[-1].function.name.endswith(_ANNOUNCER):
            self._stops(instruction, values, stack)
            return
        counts = stack[-1].notes.setdefault(_ANNOUNCER, [])
        counts += values
        if instruction.op is ops.debug_return:
            stack[-2].notes[_ANNOUNCER] = counts
            iterations = tuple(n for call in stack[:-1] for n in call.notes.get(_ANNOUNCER, ()))
            while self._pending:
                self._report(self._pending.pop(0), iterations)


def _shown(variable: Variable, value: Any) -> Any:
    """A copy, in which "no derivative" is plain 0 and a ref is its number."""
    copy = np.array(value + 0.0 if variable.subject else value)
    return copy if copy.ndim else copy.item()
