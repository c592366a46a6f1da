"""Where the evaluator is: the calls that it is inside, with their variables, and its node."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any, Protocol

from adsil.frontend.core.attempt import Attempt
from adsil.frontend.core.control import Path, Target
from adsil.frontend.core.scopes import EVERYTHING
from adsil.frontend.core.sources import Source
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import UNBOUND, Part, PyValue
from adsil.ir.source import Location, Scope


class Caller(Path, Protocol):
    """The part of a context that an activation needs."""

    position: Position
    attempt: Attempt


class Activation(Store):
    """The variables of one call, or of one comprehension.

    `parent` holds the variables around its definition, and `home` is the real function whose
    globals and closure lie beyond those. `live` masks the variables that may yet be read.
    """

    __slots__ = (
        *("block", "caller", "consumer", "entry", "home", "is_running", "live", "loop", "parent"),
        *("epilogue", "path", "reassigned", "returns", "scope", "source"),
    )

    consumer: Callable[[Any, Any], None]  # of what it yields, and from which statement
    loop: tuple[Target, Target]  # where `break` and `continue` go
    returns: Target

    def __init__(
        self,
        ctx: Caller,
        source: Source,
        parent: Activation | None,
        home: FunctionType,
        slots: dict[str, PyValue],
    ) -> None:
        self.source, self.parent, self.home = source, parent, home
        self.caller: Activation | None = ctx.position.activation
        self.path: int = ctx.attempt.intern((ctx.position.path, ctx.position.node, source))
        self.entry = dict(slots)
        self.block = ctx.builder.block
        self.live = EVERYTHING
        self.is_running = False
        self.epilogue: dict[Hashable, Callable[[], None]] = {}  # to stage once it has returned
        self.reassigned: frozenset[str] = frozenset()  # captured variables that a loop assigns
        self.scope: Scope | None = None  # of its locations; None in library code
        ctx.state.create(self, (self.path, ctx.position.trip), slots)

    def python_type(self) -> type:
        return Activation

    def finish(self) -> None:
        for stage in self.epilogue.values():
            stage()

    def is_live(self, key: Any) -> bool:
        scope = self.source.scope
        return bool((self.live | scope.pinned) & scope.bits.get(key, EVERYTHING))

    def move_to_heap(self, ctx: Caller) -> bool:
        if self.reassigned:
            ctx.attempt.require_sites((self.source, name) for name in self.reassigned)
        return bool(self.reassigned)

    def flatten(self, ctx: Caller) -> tuple[Hashable, Sequence[Any]]:
        captured = [self.slots.get(name, UNBOUND) for name in self.source.scope.captured]
        return (Activation, self.source, self.home), [self.parent, *captured]

    @classmethod
    def rebuild(cls, ctx: Caller, key: Any, parts: Sequence[Part]) -> PyValue:
        _, source, home = key
        slots = dict(zip(source.scope.captured, parts[1:], strict=True))
        copy = cls(ctx, source, parts[0], home, slots)
        copy.live = 0
        return copy


class Position:
    """The evaluator's call stack, and its place in the innermost call."""

    def __init__(self) -> None:
        self.activation: Activation = None  # type: ignore[assignment]
        self.running: dict[Source, list[Activation]] = {}
        self.depth = 0
        self.path = self.trip = 0  # interned: the chain of calls, and the unrolled iterations
        self.node: Any = None
        self.shown: Any = None  # the user's node that a message underlines
        self.in_library = False
        self.callers: list[Location] = []  # of the IR functions that enclose this one

    def site(self) -> Hashable:
        """A name for the code being staged, with its callers and unrolled iterations."""
        return self.path, self.node, self.trip

    def save(self) -> tuple[Activation, int, PyValue, PyValue, bool]:
        return self.activation, self.path, self.node, self.shown, self.in_library

    def restore(self, saved: tuple[Activation, int, PyValue, PyValue, bool]) -> None:
        self.activation, self.path, self.node, self.shown, self.in_library = saved

    @contextmanager
    def library(self) -> Iterator[None]:
        """What is staged inside is library code, and not the user's."""
        outer, self.in_library = self.in_library, True
        try:
            yield
        finally:
            self.in_library = outer
