"""Functions as values: closures and bound methods."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from types import FunctionType, MethodType
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import split
from adsil.frontend.core.position import Activation
from adsil.frontend.core.sources import Source
from adsil.frontend.core.values import Part, PyValue, Staged


class Closure(Staged):
    """A function defined in compiled code. Only its own `block` may give it attributes."""

    __slots__ = ("attributes", "block", "defaults", "home", "parent", "source")

    def __init__(
        self,
        source: Source,
        parent: Activation | None,
        home: FunctionType,
        defaults: dict[str, PyValue],
        block: object = None,
    ) -> None:
        self.source, self.parent, self.home, self.defaults = source, parent, home, defaults
        self.block = block
        self.attributes: dict[str, PyValue] = {}

    def python_type(self) -> type:
        return self.home.__dict__.get("__adsil_makes__", FunctionType)  # type: ignore[no-any-return]

    def getattr(self, ctx: Context, name: str) -> PyValue:
        if self.parent and self.python_type() is not FunctionType:  # whose fields it captures
            return self.parent.slots.get(name, NotImplemented)
        own = self.source.place.name if name == "__name__" else NotImplemented
        return self.attributes.get(name, own)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        key = self.source, self.home, tuple(self.defaults), tuple(self.attributes)
        return key, [self.parent, *self.defaults.values(), *self.attributes.values()]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        source, home, names, attributes = key
        closure = cls(source, parts[0], home, dict(zip(names, parts[1:], strict=False)))
        closure.attributes.update(zip(attributes, parts[1 + len(names) :], strict=True))
        return closure


class Bound(Staged):
    """A callable with its first argument."""

    __slots__ = ("function", "receiver")

    def __init__(self, function: Any, receiver: PyValue) -> None:
        self.function, self.receiver = function, receiver

    def python_type(self) -> type:
        return MethodType

    def call(self, ctx: Context, args: Sequence[PyValue], kwargs: dict[str, PyValue]) -> PyValue:
        return split(ctx, self.receiver, lambda r: ctx.call(self.function, (r, *args), kwargs))

    def getattr(self, ctx: Context, name: str) -> PyValue:
        own = {"__self__": self.receiver, "__func__": self.function}
        return own[name] if name in own else ctx.getattr(self.function, name)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return self.function if not isinstance(self.function, Staged) else None, (
            self.function,
            self.receiver,
        )

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        return cls(*parts)
