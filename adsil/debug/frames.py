"""What a debugger would show at each stop of a pullback, from the interpreter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from adsil.backend.interpreter import Activation, Unusable
from adsil.ir import ops
from adsil.ir.module import Instruction, Module
from adsil.ir.source import Location, Variable


class Stop(NamedTuple):
    """`variables` has those with a value: the user's, then the short names, then the long."""

    location: Location
    variables: dict[Variable, Any]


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


def _shown(variable: Variable, value: Any) -> Any:
    """A copy, in which "no derivative" is plain 0 and a ref is its number."""
    copy = np.array(value + 0.0 if variable.subject else value)
    return copy if copy.ndim else copy.item()
