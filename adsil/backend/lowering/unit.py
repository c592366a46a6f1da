"""What the functions of one compilation share: options, analyses, error sites and declarations."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from adsil.backend.lowering.layout import Layouts
from adsil.backend.support.records import BOOLEAN, FLOAT, INTEGER, SCALAR, TAPE_HANDLE, UNSIGNED
from adsil.backend.text import Metadata
from adsil.ir import ops
from adsil.ir.analysis.memory import Aliasing, has_rule
from adsil.ir.errors import Diagnostic
from adsil.ir.module import Function, Module
from adsil.ir.source import Location
from adsil.ir.types import TAPE, Type
from adsil.structs import dataclass

_process = ctypes.CDLL(None)


@dataclass(frozen=True)
class Options:
    """How to compile."""

    level: str = "2"  # "0", "g" or "2"
    debug: bool = False  # whether to write DWARF
    fast: bool = False  # the fast variant of adsil.ir.ops.derivative
    threads: bool = False  # whether a `call {parallel}` is more than a call
    vectorises: bool = True  # whether level 2 runs LLVM's optimiser, and not only its back end

    @property
    def optimises(self) -> bool:
        return self.level == "2"


class Entry(NamedTuple):
    """A function that Python calls, and what it demands of the arrays at these positions."""

    name: str
    dense: Sequence[int] = ()
    written: Sequence[int] = ()


def _word_kind(type: Type) -> int:
    return {"f": FLOAT, "i": INTEGER, "u": UNSIGNED, "b": BOOLEAN}[type.scalar.kind]


def describe_type(type: Type) -> tuple[int, int, str]:
    """The kind and the rank, as a `Slot` has them, and NumPy's name for the scalar type."""
    if type is TAPE:
        return TAPE_HANDLE, SCALAR, ""
    return _word_kind(type.scalar), type.rank if type.is_array else SCALAR, type.scalar.numpy


def symbol_of(name: str) -> str:
    """A function keeps its name, unless it is one that the code itself might call."""
    plain = name.isascii() and name.isprintable()
    taken = name.startswith(("adsil_", "adsil.", "llvm.")) or (plain and hasattr(_process, name))
    return f"ir.{name}" if taken or name.startswith("ir.") or name == "main" else name


class Unit:
    """A compilation unit: the entries, the functions that they call, and their analyses."""

    def __init__(self, module: Module, entries: Sequence[Entry], options: Options) -> None:
        self.module, self.options = module, options
        self.entries = {entry.name: entry for entry in entries}
        self.callees = _call_graph(module, list(self.entries))
        self.functions = [module.functions[name] for name in self.callees]
        self.called = {name for callees in self.callees.values() for name in callees}
        self.recursive = _recursive(self.callees)
        self.layouts = Layouts(module, self.functions, {e.name: e.dense for e in entries})
        self.sites: list[Any] = []
        self.places: dict[Location, int] = {}
        self.callbacks: list[Any] = []
        self.parts: set[str] = set()  # of the support code

    @cached_property
    def aliasing(self) -> Aliasing:
        roots = [f for f in self.functions if f.name in self.entries or has_rule(f)]
        return Aliasing(roots, self.module)

    def site(self, location: Location, error: str, message: str, types: Sequence[Type] = ()) -> int:
        """Number a way to fail. `message` is a pattern over details of these types."""
        kinds = [_word_kind(type) for type in types]
        self.sites.append([self.place(location), error, message, kinds])
        return len(self.sites) - 1

    def place(self, location: Location) -> int:
        return self.places.setdefault(location, len(self.places))

    def describe_places(self) -> list[Any]:
        found = (Diagnostic.at(location, "") for location in self.places)
        return [[place.file, place.line, place.column, place.notes] for place in found]


class Output:
    """One LLVM module in the making, with some of the unit's functions or all of them."""

    def __init__(self, unit: Unit, functions: Sequence[Function], options: Options) -> None:
        self.unit, self.options = unit, options
        self.functions = {function.name: function for function in functions}
        self.metadata = Metadata()
        self.definitions: list[str] = []
        self.globals: dict[str, str] = {}  # declarations, constants and attribute groups, by name
        self.kept: dict[str, None] = {}  # functions that nothing calls until the vectoriser does
        self._tags: dict[object, str] = {}

    def is_private(self, name: str) -> bool:
        return name not in self.unit.entries and len(self.functions) == len(self.unit.functions)

    def require(self, name: str, text: Callable[[], str]) -> None:
        if name not in self.globals:
            self.globals[name] = text()

    def alias_tag(self, region: object) -> str:
        """The suffix of an access that can touch no other region's memory."""
        tag = self._tags.get(region)
        if tag is None:
            add = self.metadata.add
            root = add('!{!"adsil"}')
            kind = add(f'!{{!"region {len(self._tags)}", {root}, i64 0}}')
            tag = self._tags[region] = f", !tbaa {add(f'!{{{kind}, {kind}, i64 0}}')}"
        return tag

    def text(self) -> str:
        parts = [*self.definitions, *self.globals.values()]
        if self.kept:
            listed = ", ".join(f"ptr {name}" for name in self.kept)
            parts.append(
                f"@llvm.compiler.used = appending global [{len(self.kept)} x ptr] [{listed}], "
                'section "llvm.metadata"'
            )
        return "\n".join([*parts, self.metadata.text()])


def _callees(function: Function) -> list[str]:
    calls = (i.attrs["callee"] for i in function.instructions() if i.op is ops.call)
    return list(dict.fromkeys(map(str, calls)))


def _call_graph(module: Module, pending: list[str]) -> dict[str, list[str]]:
    graph: dict[str, list[str]] = {}
    for name in pending:
        if name not in graph:
            graph[name] = _callees(module.functions[name])
            pending += graph[name]
    return graph


def _recursive(graph: dict[str, list[str]]) -> set[str]:
    """The functions from which calls can go on for ever: what is left once leaves are plucked."""
    callers: dict[str, list[str]] = {name: [] for name in graph}
    for name, callees in graph.items():
        for callee in callees:
            callers[callee].append(name)
    waiting = {name: len(callees) for name, callees in graph.items()}
    leaves = [name for name, count in waiting.items() if not count]
    for leaf in leaves:
        for caller in callers[leaf]:
            waiting[caller] -= 1
            if not waiting[caller]:
                leaves.append(caller)
    return {name for name, count in waiting.items() if count and callers[name]}
