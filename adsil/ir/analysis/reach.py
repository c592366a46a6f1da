"""Which functions can come to run an instruction of some kind, through calls, launches or rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from adsil.ir.module import Function, Instruction, Module

Node = TypeVar("Node")
Wanted = Callable[[Instruction], bool]


def reaches(module: Module, name: str, wanted: Wanted) -> bool:
    return any(wanted(i) for f in module.reachable([name]) for i in f.instructions())


def reaching(functions: Iterable[Function], wanted: Wanted) -> set[str]:
    """The names of those that hold such an instruction, or refer to one of them that does."""
    users: dict[str, list[str]] = {}
    found = []
    for function in functions:
        for name in function.references():
            users.setdefault(name, []).append(function.name)
        if any(map(wanted, function.instructions())):
            found.append(function.name)
    return closure(found, users)


def closure(start: Iterable[Node], successors: Mapping[Node, Iterable[Node]]) -> set[Node]:
    """These nodes, and all that follow from them."""
    pending = list(start)
    seen = set(pending)
    for node in pending:
        fresh = [other for other in successors.get(node, ()) if other not in seen]
        seen.update(fresh)
        pending += fresh
    return seen
