"""Leaves that only travel between Python and compiled code, which cannot look inside them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

from adsil.frontend.core.context import Context
from adsil.frontend.core.values import Refusal, Staged
from adsil.ir.module import Function, Value
from adsil.structs import dataclass


@dataclass(eq=False)
class Handle(Staged):
    """What only the root can give to Python: a tape, or a function of the module."""

    held: Value | Function

    def python_type(self) -> type:
        return object


@dataclass(eq=False)
class Opaque(Staged):
    """A leaf of an argument that compiled code can only pass on, such as an array of strings."""

    cls: type
    refusal: Refusal
    holds_floats: bool = False

    def python_type(self) -> type:
        return self.cls

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise self.refusal

    binary = inplace = unary = getattr = setattr = getitem = setitem = contains = _refuse
    length = truth = number = iterate = _refuse

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return self, ()

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> Any:
        return key
