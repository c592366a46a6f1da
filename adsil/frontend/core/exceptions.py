"""Raising and catching.

An error that an enclosing `try` catches is a jump to its handler. Any other ends the whole call.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn

from adsil.frontend.core.flow import Target
from adsil.frontend.core.text import Text, as_text, formatted, make_text
from adsil.frontend.core.values import BAD, PathEnded, Refusal, Scalar, Staged
from adsil.ir import ops
from adsil.ir.module import Value

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context


class Raised(Staged):
    """An exception. Of its arguments only their text is kept; the user's own has an `instance`."""

    __slots__ = ("cls", "instance", "message")

    def __init__(self, cls: type[BaseException], message: Any, instance: Any = None) -> None:
        self.cls = cls
        self.message = message
        self.instance = instance

    @classmethod
    def of(cls, ctx: Context, kind: Any, args: Sequence[Any], instance: Any = None) -> Raised:
        return cls(kind, formatted(ctx, args[0] if len(args) == 1 else tuple(args) or ""), instance)

    @classmethod
    def of_instance(cls, ctx: Context, instance: Any) -> Raised:
        kind = ctx.python_type(instance)
        if not isinstance(instance, Staged):
            return cls(kind, str(instance), instance)
        if method := ctx.method(instance, "__str__"):
            return cls(kind, ctx.call(method), instance)
        return cls.of(ctx, kind, ctx.getattr(instance, "args"), instance)

    def getattr(self, ctx: Context, name: str) -> Any:
        return (self.message,) if name == "args" else NotImplemented

    def python_type(self) -> type:
        return self.cls

    def truth(self, ctx: Context) -> Any:
        return True

    def flatten(self, ctx: Context) -> tuple[Any, Sequence[Any]]:
        return self.cls, (self.message, self.instance)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> Any:
        return cls(key, *parts)


@dataclass(frozen=True)
class MakeError:
    """The host that makes an exception of a user's class, whatever its `__init__` takes."""

    cls: type[BaseException]

    def __call__(self, message: str) -> BaseException:
        cls = self.cls
        if isinstance(cls.__str__, FunctionType):  # it would read attributes that are not there
            own = {"__str__": BaseException.__str__, "__module__": cls.__module__}
            cls = type(cls.__name__, (cls,), own)
        return cls.__new__(cls, message)


class Guard:
    """Inside a `with`: handlers for exceptions, or something to do on each jump out."""

    def __init__(
        self,
        ctx: Context,
        handlers: Sequence[tuple[Any, Target]] = (),
        cleanup: Callable[[], None] | None = None,
    ) -> None:
        self.ctx = ctx
        self.handlers = handlers
        self.cleanup = cleanup
        self.outer: Guard | None = ctx.guard
        self.activation = ctx.activation

    def __enter__(self) -> None:
        self.ctx.guard = self

    def __exit__(self, *error: object) -> None:
        self.ctx.guard = self.outer


def _unwind(ctx: Context, until: Guard | None) -> None:
    guard = ctx.guard
    try:
        while ctx.guard is not until and ctx.guard is not None:
            left, ctx.guard = ctx.guard, ctx.guard.outer
            if left.cleanup is not None:
                with ctx.inside(left.activation):
                    left.cleanup()
    finally:
        ctx.guard = guard


def jump(ctx: Context, target: Target, value: Any = None) -> NoReturn:
    if ctx.guard is not target.guard:
        _unwind(ctx, target.guard)
    target.take(value)
    raise PathEnded


def handler_of(ctx: Context, cls: type) -> Target | None:
    target = _handler(ctx.guard, cls)
    if target is None and _handler(ctx.unit.guard_outside, cls):
        help = "catch it inside the function, or write the recursion as a loop"
        raise Refusal(f"cannot catch this {cls.__name__} outside a recursive function", help)
    return target


def catches(ctx: Context, cls: type) -> bool:
    return handler_of(ctx, cls) is not None


def _handler(guard: Guard | None, cls: type) -> Target | None:
    while guard is not None:
        for classes, target in guard.handlers:
            if issubclass(cls, classes):
                return target
        guard = guard.outer
    return None


def _attributes(ctx: Context, cls: type[BaseException], text: Text) -> dict[str, str]:
    is_builtin = getattr(builtins, cls.__name__, None) is cls
    return {
        "error": cls.__name__ if is_builtin else ctx.host(MakeError(cls)),
        "message": text.pattern,
    }


def raise_(ctx: Context, error: Raised) -> NoReturn:
    target = handler_of(ctx, error.cls)
    if target is not None:
        jump(ctx, target, error)

    def end(message: Any) -> NoReturn:
        message = "" if isinstance(message, Staged) and type(message) is not Text else message
        text = as_text(message).of_scalars()
        _unwind(ctx, None)
        values = map(ctx.ir, text.arguments)
        ctx.builder.emit(ops.raise_, *values, **_attributes(ctx, error.cls, text))
        raise PathEnded

    ctx.split(error.message, end)
    raise PathEnded


def _text(pattern: str, arguments: Sequence[Any]) -> Any:
    if not arguments:
        return pattern
    return make_text(pattern, [Scalar(a) if isinstance(a, Value) else a for a in arguments])


def throw(ctx: Context, cls: type[BaseException], pattern: str, *arguments: Any) -> NoReturn:
    raise_(ctx, Raised(cls, _text(pattern, arguments)))


def raised(ctx: Context, error: Any) -> Raised:
    return error if type(error) is Raised else Raised.of_instance(ctx, error)


def raise_text(ctx: Context, cls: type[BaseException], message: Any) -> NoReturn:
    raise_(ctx, Raised(cls, message))


def check(
    ctx: Context, condition: Any, cls: type[BaseException], pattern: str, *arguments: Any
) -> None:
    if condition is True:
        return
    condition = ctx.truth(ctx.scalar(condition) if isinstance(condition, Value) else condition)
    if condition is True or condition is BAD:
        return
    is_guarded = ctx.guard is not None or ctx.unit.guard_outside is not None
    if condition is False or (is_guarded and handler_of(ctx, cls) is not None):
        ctx.branch(condition, lambda: None, lambda: throw(ctx, cls, pattern, *arguments))
        return
    text = as_text(_text(pattern, arguments)).of_scalars()
    values = map(ctx.ir, text.arguments)
    ctx.builder.emit(ops.check, condition.value, *values, **_attributes(ctx, cls, text))
