"""The arguments of a call as staged values over parameters, with guards on their structure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import field
from itertools import count
from typing import Any

import numpy as np

from adsil.api.boundary.inputs import Inputs
from adsil.api.boundary.long_lists import ColumnReader
from adsil.api.boundary.script import Script, is_literal, listed
from adsil.api.staging import identities
from adsil.api.staging.packing import TooDeep
from adsil.frontend.core.context import Context
from adsil.frontend.core.opaque import in_python, itself
from adsil.frontend.python.objects import construction
from adsil.introspection import container_base
from adsil.ir.module import Value
from adsil.ndarrays import is_complex
from adsil.runtime import trees
from adsil.runtime.columns import LONG, Columns, Unlike
from adsil.structs import dataclass


@dataclass
class Container:
    """A list, dict or object among the arguments, and what it held on entry."""

    name: str
    path: str
    original: Any
    staged: Any
    as_read: str  # the script's expressions for its keys, or None, and for its children on entry
    columns: Columns | None = None  # set for a list that is passed as data
    parameters: list[Value] = field(default_factory=list)  # of its columns
    items: list[Any] = field(default_factory=list)  # the staged lists and objects within it
    is_outer: bool = False  # it is no argument, but is changed


class Arguments:
    """Long lists are passed as data unless `unrolled` says otherwise of their path and length.

    The objects whose ids are in `outer` are left as they are, as a global would be.
    """

    def __init__(
        self,
        ctx: Context,
        script: Script,
        inputs: Inputs,
        unrolled: Callable[[str, int], bool],
        outer: Collection[int],
    ) -> None:
        self._ctx = ctx
        self._script = script
        self._inputs = inputs
        self._unrolled = unrolled
        self._outer = outer
        self._shared: dict[int, tuple[str, Any]] = {}
        self._in_columns: set[int] = set()
        self._seen = ""  # the variable that holds the same at run time
        self._splits: list[str] = []  # the variables for the `Columns` that hold arrays
        self.numbered: list[str] = []  # the containers' variables, in the order of their numbers
        self.all_splits: list[str] = []
        self._groups = count(1)
        self._is_shallow = False  # the lists, dicts and objects that are met stay as they are
        self.containers: list[Container] = []

    @property
    def long_lists(self) -> list[Container]:
        return [container for container in self.containers if container.columns]

    def stage(self, value: Any, name: str, path: str, site: str = "", depth: int = 0) -> Any:
        """`name` is the script's variable for the value, and `path` what the user would call it."""
        cls = type(value)
        if self._is_shallow and trees.is_node(cls) and cls is not tuple:
            self._inputs.constants.append((name, value))
            return value
        if id(value) in self._shared and not self._is_shallow:
            first, staged = self._shared[id(value)]
            self._script.miss_if(f"{name} is not {first}")
            return staged
        if opaque := self._inputs.opaque(value, name, path):
            return opaque
        if cls in (float, int, bool) or isinstance(value, np.floating | np.integer | np.bool_):
            return self._inputs.scalar(self._ctx, value, name, path)
        if is_complex(value) and cls is not np.ndarray:
            return self._inputs.complex(self._ctx, value, name, path)
        if isinstance(value, np.ndarray):
            take = self._inputs.complex if is_complex(value) else self._inputs.array
            self._shared[id(value)] = name, take(self._ctx, value, name, path)
            return self._shared[id(value)][1]
        if not trees.is_node(cls) or id(value) in self._outer:
            self._inputs.constants.append((name, value))
            is_held = id(value) in self._ctx.attempt.plan.in_python  # such as a set that is changed
            return in_python(self._ctx, itself, [value]) if is_held else value
        if depth > trees.MAX_DEPTH:
            raise TooDeep()
        self._script.expect_type(name, cls)
        return self._node(value, name, path, site or path, depth)

    def stage_outer(self, node: Any, name: str, path: str, site: str, is_deep: bool) -> Any:
        """A list or a dict that is no argument. Unless deep, its mutable parts stay outside."""
        shared, self._is_shallow = dict(self._shared), not is_deep
        try:
            staged = self._node(node, name, path, site, 0)
        finally:
            self._shared, self._is_shallow = shared, False
        self.containers[-1].is_outer = True
        return staged

    def prepare_for_long_lists(self) -> None:
        self._seen = self._seen or self._script.let("set()")

    def keep_from_long_lists(self, thing: object, name: str) -> None:
        self._shared.setdefault(id(thing), (name, thing))

    def _node(self, node: Any, name: str, path: str, site: str, depth: int) -> Any:
        ctx, cls = self._ctx, type(node)
        if cls is list and len(node) > LONG and not self._unrolled(path, len(node)):
            long_list = self._long_list(node, name, path, site)
            if long_list is not None:
                return long_list
        staged = None
        if not isinstance(node, tuple):
            factory = node.default_factory if cls is defaultdict else None
            staged = construction.empty(ctx, cls, site, factory, tuple(node) if cls is dict else ())
            self._number(staged, name)
        if trees.is_mutable(cls):
            self._shared[id(node)] = name, staged
        parts = trees.parts(node)
        children = {}
        variables, table = self._unpack(node, name)
        as_read = listed(variables)
        if container_base(cls):  # with a copy of its items that nothing is written to
            as_read = self._script.let(f"tuple(parts({name}).values())")
        for (key, child), variable in zip(parts.items(), variables, strict=True):
            inner = f"{site}[]" if cls is list else trees.child_path(site, cls, key)
            where = trees.child_path(path, cls, key)
            children[key] = self.stage(child, variable, where, inner, depth + 1)
        if staged is None:
            return tuple.__new__(cls, children.values())
        construction.fill(ctx, staged, children)
        self.containers.append(Container(name, path, node, staged, f"{table}, {as_read}"))
        ctx.reads.originals[id(staged)] = staged, node
        return staged

    def _number(self, staged: Any, name: str) -> None:
        self.numbered.append(name)
        identities.number(self._ctx, staged, len(self.numbered))

    def _unpack(self, node: Any, name: str) -> tuple[list[str], str]:
        """A variable for each child, and an expression for their keys."""
        script, cls = self._script, type(node)
        if isinstance(node, tuple) or cls is list:
            return script.unpack(name, len(node)), "None"
        if cls not in trees.DICTS:
            is_plain = not (trees.slot_names(cls) or container_base(cls))
            name = script.let(f"{name}.__dict__" if is_plain else f"parts({name})")
        elif hasattr(node, "default_factory"):
            self._inputs.constants.append((f"{name}.default_factory", node.default_factory))
        keys = tuple(trees.parts(node))
        found = repr(keys) if is_literal(keys) else script.let(f"tuple({name})")
        script.expect_keys(name, keys)
        return script.unpack(f"{name}.values()", len(keys)), found

    def _long_list(self, items: list[Any], name: str, path: str, site: str) -> Any:
        ctx, script = self._ctx, self._script
        seen = set(self._in_columns)
        try:
            columns = Columns(items, seen)
        except Unlike:
            return None
        if self._is_shallow and columns.has_objects:
            return None
        self._in_columns = seen
        self.prepare_for_long_lists()
        copy = script.let(f"{name}.copy()")
        split = script.let(f"Columns({copy}, {self._seen})")
        self.all_splits.append(split)
        self._splits += [split] if columns.sources else []
        constants = script.unpack(f"{split}.constants", len(columns.constants))
        script.expect_each(constants, columns.constants)
        found = dict(zip(map(id, columns.constants), constants, strict=True))
        script.miss_if(f"{split}.treedef != {script.spell(columns.treedef, found)}")
        names = script.unpack(f"{split}.arrays", len(columns.arrays))
        parameters = [
            self._inputs.column(ctx, array, variable, path)
            for array, variable in zip(columns.arrays, names, strict=True)
        ]
        length = self._inputs.scalar(ctx, len(items), script.let(f"len({copy})"), f"len({path})")
        made: list[Any] = []
        reader = ColumnReader(ctx, iter(parameters), made, self._groups)
        item = reader.of(columns.treedef, f"{site}[]")
        staged = construction.run_time_list(ctx, length.value, item, site)
        self._shared[id(items)] = name, staged
        self.containers.append(
            Container(name, path, items, staged, f"None, {copy}", columns, parameters, made)
        )
        self._number(staged, name)
        return staged

    def share_with_long_lists(self) -> bool:
        return not self._in_columns.isdisjoint(self._shared)

    def guard_not(self, things: Iterable[Any]) -> None:
        """That no argument is, or holds, one of these."""
        for thing in things:
            for container in self.containers:
                if type(container.original) is type(thing):
                    self._script.miss_if(f"{container.name} is {self._script.name_of(thing)}")

    def guard_columns_apart(self, written: Collection[str]) -> None:
        """A write to these arrays would not show in the copies that long lists are passed as."""
        for split in self._splits:
            self._script.miss_if(f"{split}.shares_memory({listed(written)})")

    def guard_apart(self, outer: Mapping[str, Any]) -> None:
        """Objects that were staged as different ones must still be that."""
        if self._in_columns:
            ids = listed(f"id({name})" for name, _ in self._shared.values())
            self._script.miss_if(f"not {self._seen}.isdisjoint({ids})")
        groups: dict[type, list[str]] = {}
        for name, thing in [*((c.name, c.original) for c in self.containers), *outer.items()]:
            groups.setdefault(type(thing), []).append(name)
        for cls, names in groups.items():
            self._script.expect_different(names if trees.is_mutable(cls) else ())
