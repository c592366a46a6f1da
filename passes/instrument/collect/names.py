"""The dotted name of each variable that a function and its callees assign."""

from __future__ import annotations

import difflib
import fnmatch
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import has_rule
from adsil.ir.errors import refusal
from adsil.ir.module import Const, Function, Instruction, Module, Value
from adsil.ir.source import Frame, Variable
from adsil.ir.types import Type
from adsil.passes.debuginfo.bindings import bound_by

MOST_CALL_PATHS = 100_000


class Prefix(NamedTuple):
    """The calls that lead to a frame, since the last method of an argument's part."""

    receiver: str | None = None
    calls: tuple[str, ...] = ()
    places: tuple[object, ...] = ()  # of the functions called, by which recursion is known

    def enter(self, frame: Frame) -> Prefix:
        name, place = (
            frame.name.rpartition(".")[2],
            (frame.name, frame.file, frame.line, frame.column),
        )
        if frame.receiver:
            return Prefix(dotted(frame.receiver), (name,), (place,))
        end = self.places.index(place) if place in self.places else len(self.places)
        return Prefix(self.receiver, (*self.calls[:end], name), (*self.places[:end], place))


@dataclass(eq=False)
class Instance:
    """A function as one chain of calls reaches it. A recursive call returns to the same one."""

    function: Function
    prefixes: dict[Frame, Prefix]
    callees: dict[Instruction, Instance] = field(default_factory=dict)
    names: dict[Variable, str] = field(default_factory=dict)

    def prefix(self, frame: Frame) -> Prefix:
        missing = []
        while frame not in self.prefixes:
            assert frame.caller is not None
            missing.append(frame)
            frame = frame.caller.scope.frame
        for inner in reversed(missing):
            self.prefixes[inner], frame = self.prefixes[frame].enter(inner), inner
        return self.prefixes[frame]


def dotted(path: str) -> str:
    """`wheels[0]` as `wheels.0`, since brackets mean something else in a pattern."""
    return re.sub(r"""\[(["']?)(.*?)\1]""", r".\2", path) if "[" in path else path


def assigned_by(instruction: Instruction) -> tuple[Variable, Value] | None:
    """The variable that gets a value here. A transform's own, and `self`'s old fields, are none."""
    variable = bound_by(instruction) if instruction.attrs else None
    if variable is None or variable.frame.derived_from or "joined" in instruction.attrs:
        return None
    value, frame = (instruction.results or instruction.operands)[0], variable.frame
    is_unset = isinstance(value, Const) and value.value is None
    is_field = variable.name.startswith("self.") and instruction.loc.line == frame.line
    return None if is_unset or is_field else (variable, value)


class Naming:
    """The dotted names of the variables in a call tree.

    `types` has every name, in order of appearance, with the types of its values.
    """

    def __init__(self, module: Module, root: Function) -> None:
        self.root = root
        self.instances = _instances(module, root)
        assignments = cache(lambda f: list(filter(None, map(assigned_by, f.instructions()))))
        found = [
            (instance, variable, value.type, instance.prefix(variable.frame))
            for instance in self.instances
            for variable, value in assignments(instance.function)
        ]
        spellings = _spell({prefix for *_, prefix in found})
        self.types: dict[str, dict[Type, None]] = defaultdict(dict)
        for instance, variable, type, prefix in found:
            name = instance.names[variable] = spellings[prefix] + dotted(variable.name)
            self.types[name][type] = None

    def select(self, patterns: Sequence[str]) -> list[str]:
        """The names that match any of the glob patterns; with none, all."""
        chosen: set[str] = set()
        for pattern in patterns:
            matches = [pattern] if pattern in self.types else fnmatch.filter(self.types, pattern)
            if not matches:
                message = f"no variable of {self.root.frame.name} matches '{pattern}'"
                raise refusal(self.root.start(), message, self._suggest(pattern))
            chosen.update(matches)
        return [name for name in self.types if name in chosen or not patterns]

    def _suggest(self, pattern: str) -> str:
        """A name counts as near if it is as a whole, or in its first or last parts."""
        wanted, count = pattern.strip("*."), pattern.strip("*.").count(".") + 1
        owners: dict[str, list[str]] = defaultdict(list)
        for name in self.types:
            parts = name.split(".")
            for piece in {name, ".".join(parts[:count]), ".".join(parts[-count:])}:
                owners[piece].append(name)
        pieces = difflib.get_close_matches(wanted, owners, 5, 0.0)
        near = list(dict.fromkeys(name for piece in pieces for name in owners[piece]))[:5]
        if not near:
            return "collect does not look inside a transform; put it inside, as in vmap(collect(f))"
        return f"the nearest names are {', '.join(near)}"


def _instances(module: Module, root: Function) -> list[Instance]:
    calls = cache(lambda function: [i for i in function.instructions() if i.op is ops.call])
    instances = [Instance(root, {root.frame: Prefix()})]
    known: dict[tuple[Function, Prefix], Instance] = {}
    for instance in instances:
        for call in calls(instance.function):
            callee = module.functions[call.attrs["callee"]]
            if has_rule(callee) or callee.frame.derived_from:
                continue
            prefix = instance.prefix(call.loc.scope.frame).enter(callee.frame)
            if (callee, prefix) not in known:
                known[callee, prefix] = Instance(callee, {callee.frame: prefix})
                instances.append(known[callee, prefix])
            instance.callees[call] = known[callee, prefix]
        if len(instances) > MOST_CALL_PATHS:
            message = f"cannot name the variables of over {MOST_CALL_PATHS:,} chains of calls"
            raise refusal(root.start(), message, "collect from a smaller part of the model")
    return instances


def _spell(prefixes: set[Prefix]) -> dict[Prefix, str]:
    """A receiver's path loses its parameter's name, unless two things would then read alike."""

    def short_head(prefix: Prefix) -> tuple[str, ...]:
        if prefix.receiver is None:
            return prefix.calls
        return *prefix.receiver.split(".")[1:], prefix.calls[0]

    claims: dict[tuple[str, ...], set[str | None]] = defaultdict(set)
    for prefix in prefixes:
        claims[short_head(prefix)].add(prefix.receiver)
    spellings = {}
    for prefix in prefixes:
        path = prefix.receiver.split(".") if prefix.receiver else []
        path = path if len(claims[short_head(prefix)]) > 1 else path[1:]
        spellings[prefix] = "".join(f"{part}." for part in (*path, *prefix.calls))
    return spellings
