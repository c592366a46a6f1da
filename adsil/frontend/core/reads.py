"""The record of what was read from the world outside the arguments, so that it can be guarded."""

from __future__ import annotations

import builtins
import importlib
import inspect
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from adsil.introspection import peek, plain_contents
from adsil.ir.module import Value
from adsil.ir.source import Location
from adsil.structs import dataclass

ABSENT = object()  # the value of a read that found nothing


def _global(function: Any, name: str) -> Any:
    found = function.__globals__.get(name, ABSENT)
    return vars(builtins).get(name, ABSENT) if found is ABSENT else found


def _cell(function: Any, index: int) -> Any:
    try:
        return function.__closure__[index].cell_contents
    except ValueError:
        return ABSENT


def _member(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), ABSENT)


def _field(instance: Any, name: str) -> Any:
    member = _member(type(instance), name)
    if inspect.ismemberdescriptor(member):
        return peek(instance, name, ABSENT)
    return peek(instance, "__dict__", {}).get(name, ABSENT)


# How to make each kind of read again, from its holder and key.
FETCH: dict[str, Callable[[Any, Any], Any]] = {
    "global": _global,
    "cell": _cell,
    "member": _member,  # of a class, as its dictionary holds it
    "field": _field,  # of an instance
    "attribute": lambda holder, name: getattr(holder, name, ABSENT),  # also __code__, __defaults__
    "item": lambda holder, key: holder[key],
    "has": lambda holder, key: key in holder,
    "contents": lambda holder, _: tuple(holder.items() if isinstance(holder, Mapping) else holder),
    "subclass": issubclass,  # of an abstract class, with which more may be registered
    "base": lambda holder, _: plain_contents(holder),  # of a subclass of a container
    "call": lambda cached, key: cached(*key[0], **dict(key[1])),  # of a function with a cache
    "filled": lambda cached, _: cached.cache_info().currsize > 0,
    "owner": lambda cls, name: next(base for base in cls.__mro__ if name in vars(base)),
    "changed": lambda holder, key: None,  # the first use of a `Change`, which is passed in
    "missing": lambda _, name: True,  # a module whose import failed
    "import": lambda _, name: importlib.import_module(name),
}


@dataclass(eq=False)
class Read:
    """`FETCH[how](holder, key)` gave `value`.

    `parent` is the read that gave the holder. It is None for a holder that came with the call:
    the function itself, an argument's class, a constant argument. The value of a "contents" read
    is a snapshot of a list, dict or set, whose parts other than numbers and strings have "item"
    reads of their own, as a tuple's do. With `parameter`, the value is not baked in but passed on
    each call: an array of this dtype and rank, or a float of this type.
    """

    how: str
    holder: Any
    key: Any
    value: Any
    parent: Read | None
    parameter: Value | None = None
    is_split: bool = False  # a complex value, whose parts have reads of their own


class Reads:
    """All that the compiled code takes for granted, beyond its arguments' types."""

    def __init__(self) -> None:
        self.all: dict[tuple[str, int, Any], Read] = {}  # parents come first
        self.parameters: dict[Value, Read] = {}
        self.constants: dict[Any, tuple[Any, Any]] = {}  # what was found, with its holder
        self.fixed: dict[int, Any] = {}  # our own containers, whose contents need no guard
        self.uses: dict[tuple[str, int, Any], tuple[int, Location]] = {}  # the latest of each read
        # Likewise of the arguments' parts, by their object's number and their key.
        self.argument_uses: dict[tuple[int, Any], tuple[int, Location]] = {}
        self.files: dict[str, None] = {}
        self.views: dict[int, Any] = {}  # what stands for each real array and container
        self.copies: dict[Hashable, Any] = {}  # what stands for each `Change`, by its place
        self.originals: dict[int, tuple[Any, Any]] = {}  # by id: a staged copy, and what it is of
        self.compared: dict[int, Any] = {}  # real objects, that `is` told from staged ones
        self.told_apart: list[tuple[Any, Any]] = []  # staged objects that `is` may find unlike
        # The caller's answers about this call's arguments, which it guards as it gives them.
        self.oracle: Callable[[Value], Any] = lambda _: None
        self.exceeds: Callable[[Value, int, Location], bool] = lambda size, index, location: False
        # Shown each long list of objects, which the caller may start again to pass as data.
        self.offer: Callable[[list[Any]], None] = lambda _: None
        self._origins: dict[int, Read] = {}

    def is_snapshot(self, thing: object) -> bool:
        """Whether this is a copy that a read has made, so that a change to it would be lost."""
        return id(thing) in self._origins and self._origins[id(thing)].how == "base"

    def original_of(self, thing: object) -> object:
        return self._origins[id(thing)].holder if self.is_snapshot(thing) else thing

    def read(self, how: str, holder: Any, key: Any = None) -> Read:
        found = self.all.get((how, id(holder), key))
        if found is None:
            value = FETCH[how](holder, key)
            found = Read(how, holder, key, value, self._origins.get(id(holder)))
            self.all[how, id(holder), key] = found
            self._origins.setdefault(id(value), found)
        return found
