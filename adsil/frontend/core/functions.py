"""Functions as values, and the variables of one call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from adsil.frontend.core.scopes import EVERYTHING
from adsil.frontend.core.sources import Source
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import UNBOUND, Staged
from adsil.ir.source import Scope

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context
    from adsil.frontend.core.flow import Target


class Activation(Store):
    """The variables of one call, or of one comprehension.

    `parent` holds the variables around its definition, and `home` is the real function whose
    globals and closure lie beyond those. `live` masks the variables that may yet be read.
    """

    __slots__ = (
        *("block", "caller", "consumer", "entry", "home", "is_running", "live", "loop", "parent"),
        *("path", "reassigned", "returns", "scope", "source"),
    )

    consumer: Callable[[Any, Any], None]  # of what it yields, and from which statement
    loop: tuple[Target, Target]  # where `break` and `continue` go
    returns: Target

    def __init__(
        self,
        ctx: Context,
        source: Source,
        parent: Activation | None,
        home: FunctionType,
        slots: dict[str, Any],
    ) -> None:
        self.source, self.parent, self.home = source, parent, home
        self.caller: Activation | None = ctx.activation
        self.path: int = ctx.intern((ctx.path, ctx.node, source))
        self.entry = dict(slots)
        self.block = ctx.builder.block
        self.live = EVERYTHING
        self.is_running = False
        self.reassigned: frozenset[str] = frozenset()  # captured variables that a loop assigns
        self.scope: Scope | None = None  # of its locations; None in library code
        ctx.state.create(self, (self.path, ctx.trip), slots)

    def python_type(self) -> type:
        return Activation

    def is_live(self, key: Any) -> bool:
        scope = self.source.scope
        return bool((self.live | scope.pinned) & scope.bits.get(key, EVERYTHING))

    def move_to_heap(self, ctx: Context) -> None:
        if not self.reassigned:
            super().move_to_heap(ctx)
        ctx.heap.require_sites((self.source, name) for name in self.reassigned)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        captured = [self.slots.get(name, UNBOUND) for name in self.source.scope.captured]
        return (Activation, self.source, self.home), [self.parent, *captured]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> Any:
        _, source, home = key
        slots = dict(zip(source.scope.captured, parts[1:], strict=True))
        copy = cls(ctx, source, parts[0], home, slots)
        copy.live = 0
        return copy


class Closure(Staged):
    """A function defined in compiled code."""

    __slots__ = ("defaults", "home", "parent", "source")

    def __init__(
        self,
        source: Source,
        parent: Activation | None,
        home: FunctionType,
        defaults: dict[str, Any],
    ) -> None:
        self.source, self.parent, self.home, self.defaults = source, parent, home, defaults

    def python_type(self) -> type:
        return FunctionType

    def getattr(self, ctx: Context, name: str) -> Any:
        return self.source.place.name if name == "__name__" else NotImplemented

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        key = self.source, self.home, tuple(self.defaults)
        return key, [self.parent, *self.defaults.values()]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> Any:
        source, home, names = key
        return cls(source, parts[0], home, dict(zip(names, parts[1:], strict=True)))


class Bound(Staged):
    """A callable with its first argument."""

    __slots__ = ("function", "receiver")

    def __init__(self, function: Any, receiver: Any) -> None:
        self.function, self.receiver = function, receiver

    def python_type(self) -> type:
        return MethodType

    def call(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return ctx.split(self.receiver, lambda r: ctx.call(self.function, (r, *args), kwargs))

    def getattr(self, ctx: Context, name: str) -> Any:
        own = {"__self__": self.receiver, "__func__": self.function}
        return own[name] if name in own else ctx.getattr(self.function, name)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return self.function if not isinstance(self.function, Staged) else None, (
            self.function,
            self.receiver,
        )

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> Any:
        return cls(*parts)


class Mismatch(Exception):
    """The arguments do not fit the parameters. The message follows the function's name."""


class Signature(NamedTuple):
    positional: tuple[str, ...]
    nameable: frozenset[str]
    keyword_only: tuple[str, ...]
    rest: str | None
    keywords: str | None

    def bind(
        self,
        ctx: Context,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        defaults: Callable[[], dict[str, Any]],
    ) -> dict[str, Any]:
        count = len(self.positional)
        values = dict(zip(self.positional, args, strict=False))
        if self.rest:
            values[self.rest] = tuple(args[count:])
        elif len(args) > count:
            raise Mismatch(f"takes {count} positional arguments but {len(args)} were given")
        others = {}
        for name, value in kwargs.items():
            if name not in self.nameable:
                if not self.keywords:
                    raise Mismatch(f"got an unexpected keyword argument '{name}'")
                others[name] = value
            elif name in values:
                raise Mismatch(f"got multiple values for argument '{name}'")
            else:
                values[name] = value
        missing = [
            n for n in (*self.positional[len(args) :], *self.keyword_only) if n not in values
        ]
        known = defaults() if missing else {}
        for name in missing:
            if name not in known:
                raise Mismatch(f"missing required argument '{name}'")
            values[name] = known[name]
        if self.keywords:
            values[self.keywords] = ctx.make(dict, others)
        return values


def _signature(
    positional: Sequence[str], unnamed: int, keyword_only: Sequence[str], *stars: str | None
) -> Signature:
    nameable = frozenset((*positional[unnamed:], *keyword_only))
    return Signature(tuple(positional), nameable, tuple(keyword_only), *stars)


@cache
def signature_of(source: Source) -> Signature:
    given = source.scope.node.args
    return _signature(
        [arg.arg for arg in (*given.posonlyargs, *given.args)],
        len(given.posonlyargs),
        [arg.arg for arg in given.kwonlyargs],
        given.vararg and given.vararg.arg,
        given.kwarg and given.kwarg.arg,
    )


def signature_of_code(code: CodeType) -> Signature:
    names, rest, keywords = inspect.getargs(code)
    count = code.co_argcount
    return _signature(names[:count], code.co_posonlyargcount, names[count:], rest, keywords)


def defaults_of(ctx: Context, function: FunctionType, signature: Signature) -> dict[str, Any]:
    last = ctx.read("attribute", function, "__defaults__") or ()
    found = dict(zip(reversed(signature.positional), reversed(last), strict=False))
    if signature.keyword_only:
        found |= ctx.fields(ctx.read("attribute", function, "__kwdefaults__")) or {}
    return found
