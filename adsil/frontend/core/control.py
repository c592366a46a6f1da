"""The control constructs that are open around the code being staged: jumps, `try` and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from typing import Any, NamedTuple, Protocol

from adsil.frontend.core.state import State, Store, Version
from adsil.frontend.core.values import PathEnded, PyValue
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block
from adsil.ir.source import Location
from adsil.structs import dataclass


class Path(Protocol):
    """The part of a context that a jump records."""

    builder: Builder
    state: State
    control: Control


class Exit(NamedTuple):
    """A jump whose block is still open."""

    block: Block
    location: Location
    version: Version
    value: Any
    clock: int


class Target:
    """Where jumps go, until `flow.join`. It takes them in a `with`, whose body may end its path."""

    __slots__ = ("ctx", "exits", "try_scope")

    def __init__(self, ctx: Path) -> None:
        self.ctx = ctx
        self.exits: list[Exit] = []
        self.try_scope = ctx.control.try_scope

    def __enter__(self) -> Target:
        self.ctx.control.targets.append(self)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        self.ctx.control.targets.pop()
        return kind is PathEnded

    def take(self, value: PyValue = None) -> None:
        """End the current path here."""
        builder, state = self.ctx.builder, self.ctx.state
        self.exits.append(Exit(builder.block, builder.loc, state.now, value, state.tick()))


@dataclass(eq=False)
class TryScope:
    """Handlers by the classes that they catch, and something to do on each jump out."""

    handlers: Sequence[tuple[Any, Target]]
    cleanup: Callable[[], None] | None
    outer: TryScope | None
    is_finally: bool = False  # the cleanup is the program's, so it runs on every error too

    def outwards(self) -> Iterator[TryScope]:
        scope: TryScope | None = self
        while scope is not None:
            yield scope
            scope = scope.outer


@dataclass
class Control:
    """The open jump targets and exception handlers, innermost last."""

    try_scope: TryScope | None = None
    targets: list[Target] = field(default_factory=list)
    handling: list[Any] = field(default_factory=list)  # the exceptions whose handlers are running


@dataclass(eq=False)
class OpenLoop:
    """A run-time loop that is being staged. `bound` is its constant length, if it has one."""

    clock: int
    bound: int | None


class Unroll(Exception):
    """This loop would be better unrolled."""

    def __init__(self, loop: OpenLoop) -> None:
        self.loop = loop


@dataclass
class Loops:
    """The open run-time loops, innermost last, and what unrolling has cost."""

    open: list[OpenLoop] = field(default_factory=list)
    watched: list[tuple[Store, int]] = field(default_factory=list)  # lists read through a table
    failed_unrollings: dict[object, int] = field(default_factory=dict)  # by syntax node
    unrolled: int = 0  # iterations, in all
    copies: int = 1  # how often the enclosing loops repeat the code being built
    rather_than_heap: int = 0  # iterations that are always worth unrolling for that

    def prefer_unrolling(self, limit: int, since: int = 0) -> None:
        """Unroll the loops begun after `since`, if they have at most `limit` iterations in all."""
        loops = [loop for loop in self.open if loop.clock > since]
        total = 1
        for loop in loops:
            total *= limit + 1 if loop.bound is None else loop.bound
        if loops and total <= limit:
            raise Unroll(loops[0])

    def avoid_heap(self, limit: int, since: int = 0) -> None:
        """As `prefer_unrolling`, where the other way is to send a list or an object to the heap."""
        self.prefer_unrolling(max(limit, self.rather_than_heap), since)
        if not since and self.open:  # an outer loop need not be what makes an index unknown
            self.prefer_unrolling(self.rather_than_heap // self.copies, self.open[-1].clock - 1)
