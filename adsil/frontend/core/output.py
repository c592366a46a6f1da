"""The IR functions that are being built, and the Python functions that they call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from typing import Any

from adsil.frontend.core.control import TryScope
from adsil.frontend.core.sources import Place
from adsil.ir.module import Block, Function, Value
from adsil.structs import dataclass


@dataclass(eq=False)
class Unit:
    """An IR function while it is being built."""

    function: Function
    clock: int  # stores made before this lie outside
    awaited: Place | None = None  # the user's function whose first call takes this one's frame
    is_recursive: bool = False
    try_outside: TryScope | None = None  # the callers' handlers, to which no jump can lead
    finished_with: int = 0  # the clock of the nearest unit that is not recursive
    prologue: Block = field(default_factory=Block)  # goes before the entry's instructions
    constants: dict[Any, Any] = field(default_factory=dict)  # what the prologue has made
    extra: Any = None
    outer: Unit | None = None
    # What is staged as the function ends, under any keys.
    epilogue: dict[object, Callable[[], object]] = field(default_factory=dict)
    returns: bool = False
    has_names: bool = False
    writes_back: bool = False  # what it changes outside its arguments is among its results


class Output:
    """The outermost function is the `root`, and `unit` the one that is being built."""

    def __init__(self, root: Unit) -> None:
        self.root = self.unit = root
        self.place = root.awaited  # of the user's function
        self.unfinished: list[Unit] = []
        self.hosts: dict[str, Callable[..., Any]] = {}
        self.origins: dict[Value, Value] = {}  # of inner functions' parameters
        self.errors_have_fields = False  # beyond the message, which is all that a `raise` carries
        self.errors_have_links = False  # a cause or a context
        self.carries_links = False  # as only a call that is known to fail does
        self.flags: set[Value] = set()  # the parameters that are bools

    def host(self, function: Callable[..., Any]) -> str:
        """The name under which compiled code calls a Python function."""
        name = next((n for n, other in self.hosts.items() if other == function), None)
        name = name or f"host{len(self.hosts)}"
        self.hosts[name] = function
        return name
