"""Which functions can come to run an instruction of some kind, through calls, launches or rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from adsil.ir.module import Function, Instruction, Module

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
    seen = set(found)
    for name in found:
        fresh = [user for user in users.get(name, ()) if user not in seen]
        seen.update(fresh)
        found += fresh
    return seen
