"""Describes the slots of `car.mass` and `car.tyre.mu` as a struct `car` too.

Debuggers read a dot as a member's, so without this a field could be listed but not typed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from adsil.backend.dwarf.arrays import slot_words
from adsil.backend.dwarf.variables import Local, reference_to
from adsil.backend.text import quote
from adsil.ir.source import Variable


def find_objects(locals_: Iterable[Local]) -> dict[Variable, list[Local]]:
    """The fields of each object, in an order that keeps those of each inner object together."""
    named: dict[Variable, list[Local]] = defaultdict(list)
    for local in locals_:
        if not local.variable.subject:
            named[local.variable._replace(argument=None)].append(local)
    objects: dict[Variable, list[Local]] = defaultdict(list)
    for variable, (local, *other_types) in named.items():
        path = variable.name.split(".")
        outer = [variable._replace(name=".".join(path[:n])) for n in range(1, len(path))]
        is_plain = not other_types and all(map(str.isidentifier, path))
        if outer and is_plain and not any(map(named.__contains__, outer)):
            objects[outer[0]].append(local)
    for fields in objects.values():
        fields.sort(key=lambda local: local.variable.name.split("."))
    return objects


def struct_type(add: Callable[[str], str], fields: Mapping[Local, str]) -> str:
    """The type of the slots of these fields, laid end to end, given the type of each."""
    tree: dict[str, Any] = {}
    for local in fields:
        _, *path, name = local.variable.name.split(".")
        node = tree
        for part in path:
            node = node.setdefault(part, {})
        node[name] = local

    def describe(children: Mapping[str, Any]) -> tuple[str, int]:
        members, bits = [], 0
        for name, child in children.items():
            if isinstance(child, Local):
                type, size = fields[child], 64 * slot_words(child.type)
                if child.type.is_array:
                    type = reference_to(add, type)
            else:
                type, size = describe(child)
            place = f"name: {quote(name)}, baseType: {type}, offset: {bits}"
            members.append(add(f"!DIDerivedType(tag: DW_TAG_member, {place})"))
            bits += size
        elements = add(f"!{{{', '.join(members)}}}")
        layout = f"size: {bits}, elements: {elements}"
        return add(f"distinct !DICompositeType(tag: DW_TAG_structure_type, {layout})"), bits

    return describe(tree)[0]
