"""Binds each variable and its derivative in the pullback, so that all are true at every stop.

Only what has changed since the last stop is bound again. A frame's variables are kept current
while the reverse sweep is inside that frame, and all are bound when it enters.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence, Set
from functools import cache
from typing import Any, Protocol

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Function, Instruction, Value, absent, const, unset
from adsil.ir.source import Frame, Location, Scope, Variable
from adsil.ir.types import F32, F64, TAPE
from adsil.passes.debuginfo.bindings import Binding, Bindings, Held, Merge, bound_by, frames_at
from adsil.passes.debuginfo.dead_variables import dead_flag, is_dead, is_dead_flag
from adsil.passes.debuginfo.names import DERIVATIVE, long_variable, short_variable

# At -O2 a variable is unknown where paths meet, unless it is bound again. A frame with more
# variables than this goes without, so that the pullback's size stays linear.
_MAX_REBOUND = 64


class Primal(Protocol):
    """What is read here of the forward function that reverse mode has made."""

    function: Function

    @property
    def active(self) -> Set[Value]: ...

    @property
    def calls(self) -> Container[Instruction]: ...

    def twin(self, value: Value) -> Value: ...


class Adjoints(Protocol):
    """What is read here of the running adjoints."""

    changed: list[Value]

    def peek(self, value: Value) -> Value: ...


class PullbackVariables:
    """The debug bindings of one pullback. With `complete`, no variable may go without one."""

    def __init__(
        self, builder: Builder, primal: Primal, adjoints: Adjoints, loops: Loops, complete: bool
    ) -> None:
        self._builder, self._primal, self._adjoints = builder, primal, adjoints
        self._keeps_variables = complete
        self._bindings = Bindings(loops.flow, loops.block_of)
        self._short: dict[Variable, Variable] = {}
        self._long: dict[Scope, dict[Variable, Variable]] = defaultdict(dict)
        self._of_frame: dict[Frame, list[Variable]] = defaultdict(list)
        for variable in self._bindings.type:
            if variable.scope is None and not is_dead_flag(variable):
                self._of_frame[variable.frame].append(variable)
        for buffer in filter(DERIVATIVE.owns, self._primal.function.instructions()):
            self._short[buffer.attrs["variable"]] = short_variable(buffer)
            self._long[buffer.loc.scope][buffer.attrs["variable"]] = long_variable(buffer)
        self._frames_at = cache(frames_at)
        self._current_frames: set[Frame] = set()
        self._current_scopes: dict[Scope, None] = {}
        self._stale_values: dict[Variable, None] = {}
        self._stale_derivatives: dict[Variable, None] = {}
        self._scanned = self._builder.block, 0

    def begin_block(self, block: Block) -> None:
        if not self._of_frame:
            return
        entered = [set(self._frames_at(s.instructions[0].loc)) for s in block.successors()]
        self._current_frames = set.intersection(*entered) if entered else set()
        self._current_scopes = {}
        self._scanned = self._builder.block, 0
        if not self._keeps_variables and entered[1:]:
            frames = self._current_frames
            self._current_frames = {f for f in frames if len(self._of_frame[f]) > _MAX_REBOUND}
        for successor in block.successors():
            for merge in self._bindings.merges.get(successor, ()):
                self._invalidate(merge.variable)

    def before(self, instruction: Instruction) -> None:
        """Called for each instruction, last first, before its reverse is built."""
        builder = self._builder
        is_stop = instruction.op is ops.debug_stop and instruction.attrs.get("only") != "forward"
        if self._of_frame:
            self._current_frames.intersection_update(self._frames_at(instruction.loc))
            if is_stop or instruction in self._primal.calls:
                self._refresh(instruction)
                self._enter_scopes(instruction)
            elif variable := bound_by(instruction):
                self._invalidate(variable)
        if is_stop:
            builder.loc = instruction.loc
            builder.emit(ops.debug_stop)
        elif DERIVATIVE.owns(instruction):
            # The scope ends here. This also keeps its names in being where it has no stop.
            builder.loc = instruction.loc
            self._bind(long_variable(instruction), unset(instruction.attrs["type"]))
            self._current_scopes.pop(instruction.loc.scope, None)
            if not self._keeps_variables:
                self._bind(short_variable(instruction), unset(instruction.attrs["type"]))
                self._stale_derivatives[instruction.attrs["variable"]] = None

    def end_block(self, block: Block) -> None:
        if self._of_frame:
            merging = [merge.variable for merge in self._bindings.merges.get(block, ())]
            self._refresh(block.instructions[0], merging)  # the next block binds those anew

    def _invalidate(self, variable: Variable) -> None:
        if variable.subject and is_dead_flag(variable):
            self._stale_derivatives[variable.subject] = None
        else:
            self._stale_values[variable] = self._stale_derivatives[variable] = None

    def _invalidate_reloaded(self) -> None:
        """At -O2 a value can be shown only once the pullback has fetched it for its own needs."""
        (block, start), now = self._scanned, self._builder.block
        for instruction in now.instructions[start if block is now else 0 :]:
            for value in () if instruction.op.is_debug else instruction.operands:
                self._stale_values.update(self._bindings.holders.get(value, ()))
        self._scanned = now, len(now.instructions)

    def _bind(self, variable: Variable, value: Value, **layout: Any) -> None:
        """Variables share values here, so a second derivative can say nothing of any one."""
        self._builder.emit(ops.debug_value, value, variable=variable, merged=True, **layout)

    def _time(self, point: Instruction) -> int:
        return self._bindings.time[point]

    def _refresh(self, point: Instruction, skipped: Sequence[Variable] = ()) -> None:
        bindings, time = self._bindings, self._time(point)
        for value in self._adjoints.changed:
            self._stale_derivatives.update(bindings.holders.get(value, ()))
        self._adjoints.changed.clear()
        if not self._keeps_variables:
            self._invalidate_reloaded()
        frames = self._frames_at(point.loc)
        for frame in frames:
            if frame not in self._current_frames:
                for variable in self._of_frame.get(frame, ()):
                    self._invalidate(variable)
        self._current_frames = set(frames)
        for variable in skipped:
            self._stale_values.pop(variable, None)
            self._stale_derivatives.pop(variable, None)
        for variable in self._stale_values:
            if variable.frame in self._current_frames and variable.scope is None:
                value = self._value(variable, bindings.at(variable, time))
                layout = bindings.layouts.get(variable, {}) if value.type is TAPE else {}
                self._bind(variable._replace(argument=None), value, **layout)
        for variable in self._stale_derivatives:
            if variable.frame in self._current_frames and variable in self._short:
                derivative = self._derivative(variable, time)
                self._bind(self._short[variable], derivative)
                for scope in self._current_scopes:
                    if long := self._long[scope].get(variable):
                        self._bind(long, derivative)
        self._stale_values, self._stale_derivatives = {}, {}

    def _enter_scopes(self, point: Instruction) -> None:
        scopes = _scopes_at(point.loc)
        for scope in scopes:
            if scope not in self._current_scopes:
                for variable, long in self._long[scope].items():
                    self._bind(long, self._derivative(variable, self._time(point)))
        self._current_scopes = scopes

    def _value(self, variable: Variable, held: Held) -> Value:
        nothing = unset(self._bindings.type[variable])
        if held is None:
            return nothing
        if not self._keeps_variables and (isinstance(held, Merge) or held.value.type.is_memory):
            return nothing  # it would take a block parameter, or a rewound array
        return self._bindings.value(held)

    def _derivative(self, variable: Variable, time: int) -> Value:
        bindings, twin = self._bindings, self._primal.twin
        type, held = bindings.type.get(variable, F64), bindings.at(variable, time)
        if not self._keeps_variables and is_dead(bindings, bindings.at(dead_flag(variable), time)):
            return absent(type if type.is_float else F64)
        if held is None or not (
            self._keeps_variables or _is_plain_float(held, self._primal.active)
        ):
            return unset(type)
        if isinstance(held, Merge) and type.is_memory:
            return bindings.carry(held, "shadow", lambda b: twin(b.value), unset(type))
        if isinstance(held, Binding) and (
            held.value.type.is_float_array or held.value.type is TAPE
        ):
            return twin(held.value)
        if bindings.is_merged(held) or (isinstance(held, Binding) and not held.value.type.is_float):
            return unset(type)
        if not self._keeps_variables:
            return self._scalar_derivative(held)
        shown, is_float = self._scalar_derivative(held), bindings.holds_float(held)
        if is_float is const(True):
            return shown
        return self._builder.op(ops.select, is_float, shown, unset(shown.type))

    def _scalar_derivative(self, held: Binding | Merge) -> Value:
        peek = self._adjoints.peek
        if isinstance(held, Binding):
            return peek(held.value) if held.role == "own" else absent(held.value.type)
        types = {binding.value.type for binding in self._bindings.origins(held) if binding}
        adjoint: Value = absent(F32 if F32 in types and F64 not in types else F64)
        for value, holds in self._bindings.used_later(held):
            if value.type.is_float:
                own = self._builder.convert(peek(value), adjoint.type)
                adjoint = self._builder.op(ops.select, holds, own, adjoint)
        return adjoint


def _scopes_at(location: Location) -> dict[Scope, None]:
    return {site.scope: None for site in location.stack()}


def _is_plain_float(held: Binding | Merge, active: Set[Value]) -> bool:
    """Whether the derivative is one running adjoint, which costs nothing to show."""
    return isinstance(held, Binding) and held.role == "own" and held.value in active
