"""Transforms in compiled code: made there, or made outside and called there."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from types import FunctionType
from typing import Any

from adsil.api.stagers import Transformed
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.values import Staged
from adsil.frontend.python.objects import outside
from adsil.ir.module import Function
from adsil.passes.base import Level
from adsil.structs import dataclass


@dataclass
class Job:
    """What the transforms of one compilation share."""

    level: Level
    checkpoint: bool = False
    root: Function | None = None
    distinct: bool = False  # no two array parameters of the root overlap
    named: bool = True  # staging has variables, iteration markers and named arrays
    debug: bool = False  # a debugger may show its variables
    exact: bool = False  # set by a transform that looks at NaNs, on which the fast variant gives up
    has_gradient: bool = False  # which checkpointing could make leaner
    calls_python: bool = False  # so a call needs a state, and may have to be compiled again
    changes_copies: bool = False  # a transformed function changes a list, dict or object
    has_failed: bool = False  # the call is made again, as far as its error
    is_whole: bool = False  # the root is compiled as it is, and no pass will differentiate it
    fixes_rows: bool = False  # the length of an argument's short rows may be compiled in
    acts_since: int = sys.maxsize  # the clock after which a call in Python may have had effects
    originals: list[Any] = field(default_factory=list)  # objects and parameters that it may keep
    sets_traps: bool = False  # a call in Python may have made floating-point errors loud
    is_final: bool = True  # no host will raise `Outdated`

    @property
    def has_acted(self) -> bool:
        return self.acts_since < sys.maxsize

    @property
    def is_shown(self) -> bool:
        """Whether every variable must be there for a debugger, at some cost in speed."""
        return self.debug and self.level is not Level.O2


job_of = Local(lambda _: Job(Level.O2))
_transforms: Local[dict[object, Transformed]] = Local(lambda _: {})  # by key, to rebuild them


class NeedsNames(Exception):
    """Staging must start again, with the names that it leaves out at -O2."""


def require_names(ctx: Context) -> None:
    if not job_of(ctx).named:
        raise NeedsNames


def call_transform(
    ctx: Context, transform: Transformed, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    outside.read(ctx, "attribute", transform, "key")  # stands for the stager and the options
    function = outside.read(ctx, "attribute", transform, "function")
    return StagedTransform(transform, function).call(ctx, args, kwargs)


class StagedTransform(Staged):
    """A transform whose function may be a closure of compiled code."""

    __slots__ = ("function", "transform")

    def __init__(self, transform: Transformed, function: Any) -> None:
        self.transform = transform
        self.function = function

    def python_type(self) -> type:
        return FunctionType

    def truth(self, ctx: Context) -> bool:
        return True

    def call(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        stager = self.transform.stager
        if stager is None:
            return ctx.call(self.function, args, kwargs)
        return stager.load()(ctx, self.function, args, kwargs, **self.transform.options)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        _transforms(ctx)[self.transform.key] = self.transform
        return self.transform.key, (self.function,)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> StagedTransform:
        return cls(_transforms(ctx)[key], *parts)


def staged_maker(maker: Callable[..., Transformed]) -> Callable[..., StagedTransform]:
    """The intrinsic for a public function such as `grad`, whose options must be constants."""

    def make(ctx: Context, f: Any, *args: Any, **kwargs: Any) -> StagedTransform:
        what = f"an option of {maker.__name__}"
        options = {name: ctx.constant(value, what) for name, value in kwargs.items()}
        try:
            return StagedTransform(maker(id, *[ctx.constant(a, what) for a in args], **options), f)
        except (TypeError, ValueError) as error:
            throw(ctx, type(error), str(error))

    return make


def innermost(function: Any) -> Any:
    """The user's own function under any transforms."""
    while isinstance(function, Transformed | StagedTransform):
        function = function.function
    return function
