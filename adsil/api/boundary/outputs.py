"""What follows a plan's guards: the hosts, the call, its effects and its result."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from adsil.api.boundary.inputs import Input, Inputs
from adsil.api.boundary.script import Script, is_literal, listed
from adsil.api.staging.packing import Packed
from adsil.introspection import container_base
from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Value
from adsil.runtime import treedefs, trees
from adsil.runtime.assembly import BUILT_WHOLE
from adsil.runtime.treedefs import TreeDef

_MANY = 8  # children that are worth taking as one slice of the results


class Outputs:
    """Source that builds, from the tuple `r` of native results, what `effects.pack` packed."""

    def __init__(self, script: Script, inputs: Inputs, packed: Packed, given: str) -> None:
        self._script = script
        self._inputs = inputs
        self._values: Iterator[Value] = iter(packed.values)
        self._nodes: list[str] = []
        self._joined: dict[tuple[str, str], str] = {}
        self._wholes: dict[str, str] = {}  # for each array that has been given back, its variable
        self._given = given
        self._has_copies = any(p.original or p.is_column for p in inputs.arrays)
        self._positions: dict[tuple[Value, bool], int] = {}
        self.entries: list[str] = []  # functions that Python will call later
        self.lines: list[str] = []
        loop = f"for r in {self._caller()}.passes(r):" if packed.has_addresses else ""
        start = len(self.lines)
        for values in packed.addresses:
            found = (self._positions.setdefault((v, False), len(self._positions)) for v in values)
            self.lines.append(f"{self._caller()}.made{listed(f'r[{n}]' for n in found)}")
        result, changes = treedefs.children(packed.treedef)
        source = self._build(result)
        self.changes: dict[int, str] = {}  # for an argument's position, its new contents
        for change in treedefs.children(changes):
            match treedefs.children(change):
                case treedefs.Constant(int(position)), contents:
                    self.changes[position] = self._let(self._build(contents))
                case _:
                    treedefs.unexpected(change)
        if loop:
            source = self._let(source)
            self.lines[start:] = [loop, *(f"    {line}" for line in self.lines[start:])]
        self.result = (
            "r" if source == listed(f"r[{n}]" for n in range(len(self._positions))) else source
        )

    @property
    def results(self) -> list[Value]:
        return [value for value, _ in self._positions]

    @property
    def numpy_results(self) -> list[int]:
        return [position for (_, numpy), position in self._positions.items() if numpy]

    def _position(self, numpy: bool = False) -> int:
        return self._positions.setdefault((next(self._values), numpy), len(self._positions))

    def _let(self, source: str) -> str:
        name = self._script.fresh()
        self.lines.append(f"{name} = {source}")
        return name

    def _build(self, treedef: TreeDef) -> str:
        match treedef:
            case treedefs.Scalar(cls):
                return f"r[{self._position(issubclass(cls, np.generic))}]"
            case treedefs.Constant(constant):
                return self._script.name_of(constant)
            case treedefs.Array():
                return self._array()
            case treedefs.Complex(real, imag):
                return self._complex(
                    self._build(real), self._build(imag), type(real) is treedefs.Array
                )
            case treedefs.Numbered(contents):
                return self._original_or(self._position(), contents)
            case treedefs.Shared(number):
                return self._nodes[number]
            case treedefs.Number(numpy):
                return f"number(r[{self._position(numpy)}], r[{self._position()}])"
            case treedefs.Classed(number):
                return f"classed({self._build(number)}, r[{self._position()}])"
            case treedefs.Node(cls, keys, children):
                return self._node(cls, keys, children)
            case treedefs.Text(pattern, children):
                return f"{pattern!r}.format{listed(map(self._build, children))}"
            case treedefs.Applied(function, children):
                arguments = listed(map(self._build, children))
                return self._let(f"{self._script.name_of(function)}{arguments}")
            case treedefs.Entry(name):
                self.entries.append(name)
                return f"entries[{len(self.entries)}]"
            case treedefs.Held():
                return f"held(r[{self._position()}])"
            case treedefs.Tape():
                return f"r[{self._position()}]"
            case treedefs.Stream():
                vectors = listed(f"r[{self._position()}]" for _ in range(2))
                return f"assemble({self._script.spell(treedef)}, iter({vectors}), {self._caller()})"
        treedefs.unexpected(treedef)

    def _caller(self) -> str:
        """The variable for what the call was given."""
        if not self._given.isidentifier():
            self._given = self._let(self._given)
        return self._given

    def _original_or(self, number: int, copy: TreeDef) -> str:
        """One of the caller's containers. It takes the copy's variable, which `Shared` names."""
        source = self._build(copy)
        name = source if source in self._nodes else self._script.fresh()
        self.lines.append(f"{name} = {self._caller()}.node(r[{number}], {source})")
        return name

    def _complex(self, real: str, imag: str, is_array: bool) -> str:
        """An array that was passed is given back itself, and one that is given twice is one."""
        wholes = {p.whole for p in self._inputs.arrays if p.original in (real, imag)} - {None}
        if wholes:
            return str(wholes.pop())
        if (real, imag) not in self._joined:
            whole = self._joined[real, imag] = self._let(f"joined({real}, {imag})")
            if is_array:
                self.lines.append(f"{self._caller()}.note_parts({real}, {imag}, {whole})")
                self._has_copies = True
        return self._joined[real, imag]

    def _array(self) -> str:
        value = next(self._values)
        if passed := self._inputs.of.get(value):
            return passed.original or passed.name
        source = f"r[{self._positions.setdefault((value, False), len(self._positions))}]"
        made = base_of(value).definition
        is_new = made is not None and made.op is ops.alloc_array and value.definition is made
        if self._has_copies and not is_new and source not in self._wholes:
            self._wholes[source] = self._let(f"{self._caller()}.array({source})")
        return self._wholes.get(source, source)

    def _node(self, cls: type, keys: tuple[Any, ...], children: Sequence[TreeDef]) -> str:
        name_of = self._script.name_of
        if issubclass(cls, BUILT_WHOLE):
            items = self._items(children)
            if cls is tuple:
                return items
            if issubclass(cls, tuple):
                return f"tuple.__new__({name_of(cls)}, {items})"
            return f"{name_of(cls)}({items})"
        is_plain = not issubclass(cls, list | dict | SimpleNamespace)
        new = f"{'object.__new__' if is_plain else 'empty'}({name_of(cls)})"
        node = self._let("[]" if cls is list else "{}" if cls is dict else new)
        self._nodes.append(node)
        if cls is list:
            items = self._items(children)
            self.lines.append(f"{node} += {items}")
            return node
        if len(keys) > _MANY:
            entries = f"zip({name_of(keys)}, {self._items(children)})"
        else:
            pairs = zip(map(name_of, keys), map(self._build, children), strict=True)
            entries = f"{{{', '.join(map(': '.join, pairs))}}}"
        if cls in trees.DICTS:
            self.lines.append(f"{node}.update({entries})")
        elif trees.slot_names(cls) or container_base(cls):
            self.lines.append(f"fill({node}, dict({entries}))")
        else:
            self.lines.append(f"{node}.__dict__.update({entries})")
        return node

    def _items(self, children: Sequence[TreeDef]) -> str:
        first, items = len(self._positions), list(map(self._build, children))
        if len(items) > _MANY and items == [f"r[{first + n}]" for n in range(len(items))]:
            return f"r[{first}:{first + len(items)}]"
        return listed(items)


class Hosts:
    """Source for the hosts. `objects` are the script's variables that it needs, as o0, o1, ..."""

    def __init__(self, script: Script, hosts: Mapping[str, Any]) -> None:
        self._script = script
        self.objects: list[str] = []
        made = (f"{name!r}: lazily(lambda: {self._make(host)})" for name, host in hosts.items())
        self.source = f"{{{', '.join(made)}}}"

    def _make(self, thing: Any) -> str:
        cls = type(thing)
        if is_literal(thing):
            return repr(thing)
        if cls is tuple:
            return listed(map(self._make, thing))
        if self._script.place_of(thing) is None:
            if _is_ours(cls) and dataclasses.is_dataclass(cls):
                fields = (getattr(thing, field.name) for field in dataclasses.fields(cls))
                return self._make(cls) + listed(map(self._make, fields))
            if _is_ours(thing) and "<" not in getattr(thing, "__qualname__", "<"):
                return f"published({thing.__module__!r}, {thing.__qualname__!r})"
        self.objects.append(self._script.name_of(thing))
        return f"o{len(self.objects) - 1}"


def _is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("adsil.")


def native_call(
    callee: str,
    passed: Sequence[Input],
    written: Sequence[Input],
    is_final: bool,
    recover: str,
    may_widen: bool,
    after: Sequence[str],
) -> list[str]:
    """Source that sets `r`, or returns a `Retry`. After an error, `recover` is run.

    The lines `after` take the writes from copies to the arrays that the user passed.
    """
    arguments = listed(item.name for item in passed)
    call = f"r = {callee}{arguments}"
    check = "if type(r) is not tuple: return r"
    if is_final and not recover and not (may_widen or after):
        return [call, check]
    changed = set(map(id, written))
    positions = [n for n, item in enumerate(passed) if id(item) in changed]
    undoes = bool(written) and (bool(recover) or not is_final)
    lines = [f"undo = Undo({callee}, {arguments}, {positions})"] * undoes
    lines += ["try:", f"    {call}"]
    lines += ["except Outdated:", *["    undo.require()"] * undoes, "    return OUTDATED"]
    lines += ["except Exception as error:"]
    if may_widen:
        lines += [
            "    if type(error) is OverflowError and '64 bits' in str(error): return OVERFLOWED"
        ]
    if recover and undoes:
        lines += [f"    if undo.attempt(error) and {recover}: raise", "    undo.redo()"]
    elif recover:
        lines += [f"    if {recover}: raise"]
    return [*lines, *(f"    {line}" for line in after), "    raise", check, *after]
