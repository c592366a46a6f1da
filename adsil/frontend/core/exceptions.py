"""Raising and catching.

An error that an enclosing `try` catches is a jump to its handler. Any other ends the whole call.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from types import FunctionType
from typing import Any, NoReturn

from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target, TryScope
from adsil.frontend.core.flow import branch, join, narrow, split, usable
from adsil.frontend.core.opaque import Held, in_python
from adsil.frontend.core.refusals import refuse_if_reached, require
from adsil.frontend.core.text import Text, as_text, make_text
from adsil.frontend.core.values import (
    BAD,
    UNBOUND,
    Choice,
    Part,
    PathEnded,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    scalar_of,
)
from adsil.ir import ops
from adsil.ir.module import Value
from adsil.structs import dataclass

LINKS = ".links"  # the field in which an instance keeps them


class Raised(Staged):
    """An exception. It has `args` unless they are just its message, or it has an `instance`.

    Where `links` are carried, they are its cause, its context, and whether it was raised `from`.
    """

    __slots__ = ("args", "cls", "instance", "links", "message", "passes")

    def __init__(
        self,
        cls: type[BaseException],
        message: PyValue,
        instance: PyValue = None,
        args: PyValue = None,
        passes: int = 0,
        links: PyValue = None,
    ) -> None:
        self.cls = cls
        self.message = message
        self.instance = instance
        self.args = args
        self.links = links
        self.passes = passes  # the generator that a `with` has thrown it into, by its call's path

    def getattr(self, ctx: Context, name: str) -> PyValue:
        if name == "code" and self.cls is SystemExit:
            return split(ctx, self.getattr(ctx, "args"), lambda args: args[0] if args else None)
        if name != "args":
            return NotImplemented
        return split(ctx, self.args, lambda args: (self.message,) if args is None else args)

    def python_type(self) -> type:
        return self.cls

    def truth(self, ctx: Context) -> PyValue:
        return True

    def flatten(self, ctx: Context) -> tuple[Any, Sequence[Any]]:
        return (self.cls, self.passes), (self.message, self.instance, self.args, self.links)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        return cls(key[0], parts[0], parts[1], parts[2], key[1], parts[3])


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


@contextmanager
def protected(
    ctx: Context,
    handlers: Sequence[tuple[PyValue, Target]] = (),
    cleanup: Callable[[], None] | None = None,
    is_finally: bool = False,
) -> Iterator[None]:
    """Open a `TryScope`. The cleanup runs in the activation that opened it."""
    activation, outer = ctx.position.activation, ctx.control.try_scope

    def leave() -> None:
        assert cleanup is not None
        with ctx.inside(activation):
            cleanup()

    ctx.control.try_scope = TryScope(handlers, cleanup and leave, outer, is_finally)
    try:
        yield
    finally:
        ctx.control.try_scope = outer


def on_stop(ctx: Context, body: Callable[[], PyValue], then: Callable[[], PyValue]) -> PyValue:
    """The result of `body`, or of `then` where that raises StopIteration."""
    return catching_stop(ctx, body, lambda _: then())


def catching_stop(
    ctx: Context, body: Callable[[], PyValue], then: Callable[[PyValue], PyValue]
) -> PyValue:
    with Target(ctx) as done:
        with Target(ctx) as stopped, protected(ctx, [(StopIteration, stopped)]):
            done.take(body())
        done.take(then(join(ctx, stopped)))
    return usable(ctx, join(ctx, done))


def is_in_try(ctx: Context) -> bool:
    """A handler of StopIteration, which each generator has, counts only once that is raised."""
    starts = filter(None, (ctx.control.try_scope, ctx.output.unit.try_outside))
    return any(
        ctx.attempt.stops or scope.cleanup or {c for c, _ in scope.handlers} != {StopIteration}
        for start in starts
        for scope in start.outwards()
    )


def _unwind(ctx: Context, until: TryScope | None) -> None:
    control, inner = ctx.control, ctx.control.try_scope
    try:
        while control.try_scope is not until and control.try_scope is not None:
            left, control.try_scope = control.try_scope, control.try_scope.outer
            if left.cleanup is not None:
                left.cleanup()
    finally:
        control.try_scope = inner


def jump(ctx: Context, target: Target, value: PyValue = None) -> NoReturn:
    if ctx.control.try_scope is not target.try_scope:
        _unwind(ctx, target.try_scope)
    target.take(value)
    raise PathEnded


def catches(ctx: Context, cls: type) -> bool:
    """Whether the program would do anything about such an error here."""
    return is_seen(ctx.control.try_scope, cls) or _out_of_reach(ctx, cls) is not None


def is_seen(scope: TryScope | None, cls: type, until: TryScope | None = None) -> bool:
    """Whether an error would meet a handler or a `finally`, from this scope outwards."""
    inner = takewhile(lambda each: each is not until, scope.outwards() if scope else ())
    return any(s.is_finally or any(issubclass(cls, c) for c, _ in s.handlers) for s in inner)


def handler_for(scope: TryScope | None, cls: type) -> Target | None:
    handlers = (pair for each in (scope.outwards() if scope else ()) for pair in each.handlers)
    return next((target for classes, target in handlers if issubclass(cls, classes)), None)


def _out_of_reach(ctx: Context, cls: type) -> Refusal | None:
    """The refusal of an error whose handler lies in another IR function."""
    unit = ctx.output.unit
    if handler_for(unit.try_outside, cls) is None:
        return None
    message = f"cannot catch this {cls.__name__} outside a transformed function"
    return Refusal(message, "catch it inside the function")


def _attributes(ctx: Context, cls: type[BaseException], text: Text) -> dict[str, str]:
    is_builtin = getattr(builtins, cls.__name__, None) is cls
    return {
        "error": cls.__name__ if is_builtin else ctx.output.host(MakeError(cls)),
        "message": text.pattern,
    }


def linked(ctx: Context, error: Raised, cause: PyValue = UNBOUND, anew: bool = False) -> Raised:
    """The error as it is raised here. One that is only passed on, not `anew`, keeps its context."""
    handled = ctx.control.handling[-1] if ctx.control.handling else None
    ctx.output.errors_have_links |= cause is not UNBOUND or handled is not None
    if not ctx.output.carries_links:
        return error
    instance: Any = error.instance if hasattr(type(error.instance), "peek") else None
    instance = instance if isinstance(instance, Staged) else None

    def relink(links: Any, other: Any) -> PyValue:
        is_new = type(links) is not tuple
        old, context, is_from = (None, None, False) if is_new else links
        if other is not None and (is_new or (anew and other.cls is not error.cls)):
            context = other
        return (old, context, is_from) if cause is UNBOUND else (cause, context, True)

    before = usable(ctx, instance.peek(ctx, LINKS)) if instance else error.links
    links = split(ctx, before, lambda old: split(ctx, handled, partial(relink, old)))
    if instance:
        instance.put(ctx, LINKS, links)
    return Raised(error.cls, error.message, error.instance, error.args, error.passes, links)


@contextmanager
def handling(ctx: Context, error: PyValue) -> Iterator[None]:
    ctx.control.handling.append(error)
    try:
        yield
    finally:
        ctx.control.handling.pop()


def raise_(ctx: Context, error: Raised) -> NoReturn:
    ctx.attempt.stops |= issubclass(error.cls, StopIteration)
    error = linked(ctx, error)
    target = handler_for(ctx.control.try_scope, error.cls)
    if target is not None:
        with handling(ctx, error):  # for each `finally` on the way
            jump(ctx, target, error)
    if refusal := _out_of_reach(ctx, error.cls):
        refuse_if_reached(ctx, refusal)
    if error.cls is SystemExit:  # whose status is its argument, and not its message
        _raise_in_python(ctx, _exit, [error.getattr(ctx, "code")])
    ctx.output.errors_have_fields |= error.instance is not None or error.args is not None

    def end(message: PyValue) -> NoReturn:
        is_made = type(error.instance) is Held or isinstance(error.instance, BaseException)
        if type(message) is Held or is_made:
            _raise_in_python(
                ctx, raise_error, [error.instance] if is_made else [error.cls, message]
            )
        message = "" if isinstance(message, Staged) and type(message) is not Text else message
        text = as_text(message).of_scalars()
        _unwind(ctx, None)
        values = map(ctx.ir, text.arguments)
        ctx.builder.emit(ops.raise_, *values, **_attributes(ctx, error.cls, text))
        raise PathEnded

    with handling(ctx, error):
        split(ctx, error.message, end)
    raise PathEnded


def _raise_in_python(ctx: Context, function: Any, args: Sequence[PyValue]) -> NoReturn:
    _unwind(ctx, None)
    inner, ctx.control.try_scope = ctx.control.try_scope, None
    had_links = ctx.output.errors_have_links
    try:
        in_python(ctx, function, args)
    finally:
        ctx.output.errors_have_links = had_links
        ctx.control.try_scope = inner
    raise PathEnded


def _exit(code: object) -> NoReturn:
    raise SystemExit(code)


def raise_error(error: Any, message: str = "") -> NoReturn:
    raise MakeError(error)(message) if isinstance(error, type) else error


def while_handling(error: BaseException, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """In Python: make a call that asks which exception is being handled."""
    try:
        raise error
    except BaseException:
        return function(*args, **kwargs)


def _text(pattern: str, arguments: Sequence[PyValue]) -> PyValue:
    if not arguments:
        return pattern
    return make_text(pattern, [Scalar(a) if isinstance(a, Value) else a for a in arguments])


def throw(ctx: Context, cls: type[BaseException], pattern: str, *arguments: PyValue) -> NoReturn:
    raise_(ctx, Raised(cls, _text(pattern, arguments)))


def check(
    ctx: Context, condition: Any, cls: type[BaseException], pattern: str, *arguments: PyValue
) -> None:
    if condition is True:
        return
    condition = ctx.truth(scalar_of(condition) if isinstance(condition, Value) else condition)
    if condition is True or condition is BAD:
        return
    if condition is False or is_seen(ctx.control.try_scope, cls):
        branch(ctx, condition, lambda: None, lambda: throw(ctx, cls, pattern, *arguments))
        return
    if refusal := _out_of_reach(ctx, cls):
        require(ctx, condition, refusal)
        return
    ctx.output.errors_have_links |= bool(ctx.control.handling)
    text = as_text(_text(pattern, arguments)).of_scalars()
    values = map(ctx.ir, text.arguments)
    ctx.builder.emit(ops.check, condition.value, *values, **_attributes(ctx, cls, text))


def present(ctx: Context, value: PyValue, error: type[Exception], message: str) -> PyValue:
    """A slot's value as `usable` gives it, raising an error on the paths where it was empty."""
    value = usable(ctx, value)
    if value is UNBOUND:
        throw(ctx, error, message)
    if type(value) is not Choice:
        return value
    for index in value.possible:
        if value.options[index] is UNBOUND:
            check(ctx, ctx.builder.cmp("ne", value.tag, index), error, message)
            rest = tuple(other for other in value.possible if other != index)
            ctx.state.write(ctx.state.knowledge, value.tag, rest)
            return narrow(ctx, value)
    return value
