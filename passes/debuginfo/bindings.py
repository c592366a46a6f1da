"""Reaching definitions for source variables: which value each holds at each point."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, Literal, NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.analysis.liveness import live_in, using_blocks
from adsil.ir.module import Block, Const, Instruction, Value, const, unset
from adsil.ir.source import Frame, Location, Variable
from adsil.ir.types import FLOATS, I1, Type
from adsil.structs import dataclass


class Binding(NamedTuple):
    """`role` says how the value's derivative relates to the variable's.

    "own": they are the same. "copy": the variable is an implied copy, which nothing uses.
    "merged": optimisation has lost the relation.
    """

    value: Value
    role: Literal["own", "copy", "merged"]


@dataclass(eq=False)
class Merge:
    """A variable's phi: it holds whatever it held on the edge by which `block` was entered."""

    block: Block
    variable: Variable


Held = Binding | Merge | None


def frames_at(location: Location) -> list[Frame]:
    return [site.scope.frame for site in location.stack()]


def bound_by(instruction: Instruction) -> Variable | None:
    """The variable that a `debug_value` or a named allocation binds."""
    return None if instruction.op is ops.debug_buffer else instruction.attrs.get("variable")


class Bindings:
    """Points are numbered along the dominator tree: `time[instruction]` is just before it."""

    def __init__(self, flow: ControlFlow, home: dict[Value, Block] | None = None) -> None:
        self._flow = flow
        self._home = {} if home is None else home  # kept up to date with new parameters
        self.time: dict[Instruction, int] = {}
        self.type: dict[Variable, Type] = {}
        self.layouts: dict[Variable, dict[str, Any]] = {}  # the attributes that describe a list
        self.holders: dict[Value, dict[Variable, None]] = defaultdict(dict)
        self.merges: dict[Block, list[Merge]] = defaultdict(list)
        self._times: dict[Variable, list[int]] = {}
        self._history: dict[Variable, list[Held]] = {}
        self._carried: dict[tuple[Merge, Hashable], Value] = {}
        self._origins: dict[Merge, dict[Binding | None, None]] = {}
        self._flags: dict[Value, Value] = {}
        self._position: dict[Value, int] = {}  # of each parameter added here
        self._live: dict[Value, dict[Block, None]] = {}
        assigning: dict[Variable, list[Block]] = defaultdict(list)
        for block in flow.order:
            for instruction in block.instructions:
                if instruction.attrs and (variable := bound_by(instruction)):
                    assigning[variable].append(block)
                    self.type[variable] = (instruction.results or instruction.operands)[0].type
                    if "width" in instruction.attrs:
                        self.layouts[variable] = {
                            k: instruction.attrs[k] for k in ("type", "width")
                        }
        for variable, blocks in assigning.items():
            self._times[variable], self._history[variable] = [-1], [None]
            for join in flow.joins(blocks):
                self.merges[join].append(Merge(join, variable))
        if assigning:
            self._walk()

    def at(self, variable: Variable, time: int) -> Held:
        times = self._times.get(variable)
        return self._history[variable][bisect_right(times, time) - 1] if times else None

    def value(self, held: Binding | Merge) -> Value:
        """What the variable holds, which a merge gets from a new block parameter."""
        if isinstance(held, Binding):
            type, may_be_unset = held.value.type, held.value in self._maybe_unset
        else:
            origins = self.origins(held)
            types = {binding.value.type for binding in origins if binding}
            type = next(iter(types)) if len(types) == 1 else self.type[held.variable]
            may_be_unset = not all(map(self._is_always(type), origins))
        if type is I1 and may_be_unset:
            return unset(I1)  # one bit has no pattern left to mean unset
        if isinstance(held, Binding):
            return held.value
        return self.carry(held, "value", lambda binding: binding.value, unset(type))

    def holds_float(self, held: Binding | Merge) -> Value:
        """The condition under which the variable holds a float, and is not unset."""
        if isinstance(held, Binding):
            return self._is_set(held.value) if held.value.type.is_float else const(False)
        if all(binding and self.is_float(binding.value) for binding in self.origins(held)):
            return const(True)
        return self.carry(held, "float", self.holds_float, const(False))

    def is_float(self, value: Value) -> bool:
        """Whether it is a float on every path, and never unset."""
        return value.type.is_float and value not in self._maybe_unset

    def is_merged(self, held: Binding | Merge) -> bool:
        origins = [held] if isinstance(held, Binding) else self.origins(held)
        return any(binding and binding.role == "merged" for binding in origins)

    def _is_always(self, type: Type) -> Callable[[Binding | None], bool]:
        return lambda b: b is not None and b.value.type is type and b.value not in self._maybe_unset

    @cached_property
    def _maybe_unset(self) -> dict[Value, tuple[Block, int]]:
        """The block parameters that `unset` can reach, each with its block and position."""
        passed_to: dict[Value, list[tuple[Block, int]]] = defaultdict(list)
        for block, incoming in self._flow.incoming.items():
            for _, edge in incoming:
                for position, arg in enumerate(edge.args):
                    passed_to[arg].append((block, position))
        found = {}
        pending: list[Value] = [*map(unset, FLOATS), unset(I1)]
        for value in pending:
            for block, position in passed_to.pop(value, ()):
                found[block.params[position]] = block, position
                pending.append(block.params[position])
        return found

    def _is_set(self, value: Value) -> Value:
        """A flag that is passed along beside a value that may be unset."""
        pending: list[Value] = []

        def flag(value: Value) -> Value:
            if value not in self._maybe_unset:
                return const(value is not unset(value.type))
            if value not in self._flags:
                self._flags[value] = self._add_param(self._maybe_unset[value][0], const(False))
                pending.append(value)
            return self._flags[value]

        result = flag(value)
        for param in pending:
            block, position = self._maybe_unset[param]
            args = [edge.args[position] for _, edge in self._flow.incoming[block]]
            self._pass(block, self._flags[param], map(flag, args))
        return result

    def carry(
        self,
        merge: Merge,
        key: Hashable,
        project: Callable[[Binding], Value],
        otherwise: Value,
        passes: Callable[[Merge], bool] = bool,
    ) -> Value:
        """A block parameter that holds `project` of the binding that reached the merge."""
        pending: list[Merge] = []

        def param(held: Held) -> Value:
            if isinstance(held, Binding):
                value = project(held)
                return value if value.type is otherwise.type else otherwise
            if held is None or not passes(held):
                return otherwise
            if (held, key) not in self._carried:
                self._carried[held, key] = self._add_param(held.block, otherwise)
                pending.append(held)
            return self._carried[held, key]

        result = param(merge)
        for later in pending:
            self._pass(later.block, self._carried[later, key], map(param, self._sources(later)))
        return result

    def _add_param(self, block: Block, placeholder: Value) -> Value:
        param = block.add_param(placeholder.type)
        self._home[param], self._position[param] = block, len(block.params) - 1
        for _, edge in self._flow.incoming[block]:
            edge.args.append(placeholder)
        return param

    def _pass(self, block: Block, param: Value, args: Iterable[Value]) -> None:
        for (_, edge), arg in zip(self._flow.incoming[block], args, strict=True):
            edge.args[self._position[param]] = arg

    def used_later(self, merge: Merge) -> list[tuple[Value, Value]]:
        """The floats that the variable may hold and that are still going to be used, each with
        the condition under which it holds them. A nudge to any other changes nothing.
        """
        return [(b.value, self._holds(merge, b)) for b in self.live_candidates(merge)]

    def live_candidates(self, merge: Merge) -> list[Binding]:
        origins = filter(None, self.origins(merge))
        return [b for b in origins if b.role != "copy" and self._is_live(b.value, merge.block)]

    def origins(self, merge: Merge) -> dict[Binding | None, None]:
        """Every binding that can reach the merge, and None if the variable can be unbound there."""
        if merge not in self._origins:
            merges, seen = [merge], {merge}
            found = self._origins[merge] = {}
            for source in (source for each in merges for source in self._sources(each)):
                if not isinstance(source, Merge):
                    found[source] = None
                elif source not in seen:
                    seen.add(source)
                    merges.append(source)
        return self._origins[merge]

    def _holds(self, merge: Merge, binding: Binding) -> Value:
        def is_current(earlier: Merge) -> bool:
            return self._is_live(binding.value, earlier.block)  # else it is defined anew on the way

        return self.carry(merge, binding, lambda b: const(b == binding), const(False), is_current)

    @cached_property
    def _users(self) -> dict[Value, list[Block]]:
        return using_blocks(self._flow)

    def _is_live(self, value: Value, block: Block) -> bool:
        if isinstance(value, Const):
            return False
        if value not in self._live:
            self._live[value] = live_in(self._flow, self._home[value], self._users.get(value, ()))
        return block in self._live[value]

    def _sources(self, merge: Merge) -> list[Held]:
        incoming = self._flow.incoming[merge.block]
        return [self.at(merge.variable, self.time[source.terminator]) for source, _ in incoming]

    def _walk(self) -> None:
        now = 0
        undo: list[dict[Variable, Held]] = []

        def bind(variable: Variable, held: Held) -> None:
            self._times[variable].append(now)
            self._history[variable].append(held)

        for block, entering in self._flow.walk():
            now += 1
            if not entering:
                for variable, held in undo.pop().items():
                    bind(variable, held)
                continue
            undo.append({})
            for merge in self.merges.get(block, ()):
                undo[-1][merge.variable] = self._history[merge.variable][-1]
                bind(merge.variable, merge if self._outlives_edges(merge) else None)
            for instruction in block.instructions:
                self.time[instruction] = now
                now += 1
                if instruction.attrs and (bound := bound_by(instruction)):
                    undo[-1].setdefault(bound, self._history[bound][-1])
                    bind(bound, self._binding(instruction, bound))

    def _outlives_edges(self, merge: Merge) -> bool:
        """An inlined call's variables end with it, and do not show in the next call."""
        frame = merge.variable.frame
        sources = self._flow.incoming[merge.block]
        return all(frame in frames_at(source.terminator.loc) for source, _ in sources)

    def _binding(self, instruction: Instruction, variable: Variable) -> Binding | None:
        value = (instruction.results or instruction.operands)[0]
        is_merged = "merged" in instruction.attrs
        if isinstance(value, Const):
            return (
                None if value.value is None else Binding(value, "merged" if is_merged else "copy")
            )
        holders = self.holders[value]
        is_shared = any(
            other != variable
            and other.frame is variable.frame
            and self._history[other][-1] == (value, "own")
            for other in holders
        )
        holders[variable] = None
        if is_merged:
            return Binding(value, "merged")
        is_copy = is_shared and not value.type.is_memory and "alias" not in instruction.attrs
        return Binding(value, "copy" if is_copy else "own")
