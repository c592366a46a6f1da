"""What a debugger would show at each stop of a pullback, from the interpreter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from adsil.backend.interpreter import UNSET, Activation, Tape, Unusable
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Function, Instruction, Module, const
from adsil.ir.source import Location, Variable
from adsil.passes.debuginfo.iterations import open_loops

_COUNT = "loop count "  # begins the name of each variable that `bind_iterations` adds


class Stop(NamedTuple):
    """`variables` has those with a value: the user's, then the short names, then the long."""

    location: Location
    variables: dict[Variable, Any]
    iterations: tuple[int, ...]  # outermost first, if they were bound


class _List(NamedTuple):
    tape: Tape
    width: int  # 0 for a derivative, which has its variable's length and width


def bind_iterations(module: Module, root: Function, line: int) -> None:
    """Before differentiation: keep the loops' counts in hidden variables, on the line and at calls.

    The first of a function's says how many of the others count.
    """
    for function in module.reachable([root.name]):
        loops = open_loops(function)
        for block in function.blocks:
            old, block.instructions, bound = block.instructions, [], None
            for instruction in old:
                markers = loops.get(instruction, ())
                counts = [marker.operands[0] for marker in markers if "axis" not in marker.attrs]
                if (instruction.loc.line == line or instruction.op is ops.call) and counts != bound:
                    builder, bound = Builder(function, block, instruction.loc), counts
                    for n, count in enumerate([const(len(counts)), *counts]):
                        variable = Variable(f"{_COUNT}{n}", function.frame)
                        builder.emit(ops.debug_value, count, variable=variable, joined=True)
                block.instructions.append(instruction)


def _iterations(stack: Sequence[Activation], location: Location) -> tuple[int, ...]:
    places = [*(call.site.loc for call in stack[1:] if call.site), location]
    found: list[int] = []
    for call, place in zip(stack, places, strict=True):
        for frame in reversed([site.scope.frame for site in place.stack()]):
            held = {variable.name: value for variable, value in call.notes.get(frame, {}).items()}
            if isinstance(depth := held.get(f"{_COUNT}0"), int):
                found += [held[f"{_COUNT}{n + 1}"] for n in range(depth)]
    return tuple(found)


def _is_stop(instruction: Instruction) -> bool:
    return instruction.op is ops.debug_stop and "only" not in instruction.attrs


def stop_locations(module: Module) -> Iterator[Location]:
    for function in module.functions.values():
        yield from (i.loc for i in function.instructions() if _is_stop(i))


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
            value = _if_set(instruction, values[0])
            if isinstance(value, Tape):
                value = _List(value, instruction.attrs.get("width", 0))
            held.setdefault(variable.scope or variable.frame, {})[variable] = value
        elif _is_stop(instruction) and self._wanted(location):
            visible = held.get(location.scope.frame, {}) | held.get(location.scope, {})
            visible = {variable: _contents(variable, visible) for variable in visible}
            position = {variable: n for n, variable in enumerate(visible)}

            def rank(variable: Variable) -> tuple[bool, bool, int]:
                subject = variable.subject
                return bool(variable.scope), bool(subject), position.get(subject or variable, 0)

            variables = {
                variable: _shown(variable, visible[variable])
                for variable in sorted(visible, key=rank)
                if not isinstance(visible[variable], Unusable)
                and not variable.name.startswith(_COUNT)
            }
            self._report(Stop(location, variables, _iterations(stack, location)))


def _contents(variable: Variable, visible: Mapping[Variable, Any]) -> Any:
    """A variable's value, or what its list holds by now."""
    value, subject = visible[variable], variable
    if not isinstance(value, _List):
        return value
    while subject.subject:
        subject = subject.subject
    head = visible.get(subject)
    if not (isinstance(head, _List) and head.width):
        return UNSET
    return np.array(value.tape.slots[1 : 1 + head.tape.slots[0] * head.width : head.width])


def _if_set(binding: Instruction, value: Any) -> Any:
    """An unset number that has been through an array is known by its bits."""
    type = binding.operands[0].type
    if type.is_memory or isinstance(value, Unusable) or not type.scalar.unset_bits:
        return value
    given, mark = (np.array(n, type.scalar.numpy).tobytes() for n in (value, type.scalar.unset))
    return UNSET if given == mark else value


def _shown(variable: Variable, value: Any) -> Any:
    """A copy, in which "no derivative" is plain 0 and a ref is its number."""
    copy = np.array(value + 0.0 if variable.subject else value)
    return copy if copy.ndim else copy.item()
