"""A function that calls itself.

Where its arguments show that the recursion ends, each call is compiled in place. Otherwise it
becomes an IR function, whose parameters and results are found by iterating.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from functools import partial
from typing import Any

from adsil.frontend.core import abstract, units
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import Raised, protected, raise_
from adsil.frontend.core.flow import join, split, usable
from adsil.frontend.core.functions import Closure
from adsil.frontend.core.position import Activation
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import BAD, Choice, PathEnded, PyValue, Refusal, Staged
from adsil.frontend.core.widening import Widener
from adsil.ir import ops
from adsil.ir.errors import Diagnostic
from adsil.ir.module import Function, Value
from adsil.structs import dataclass

Values = dict[str, Any]

MAX_UNFOLDED = 64  # calls compiled in place for no reason but that their arguments are constants
MAX_FORCED = 5_000  # and because they could not be compiled otherwise
MAX_ROUNDS = 24


@dataclass
class Recursion:
    """The signature of a recursive function, widened until every call fits it."""

    widener: Widener
    parameters: dict[str, Any] = field(default_factory=dict)
    result: Any = None
    function: Function | None = None
    has_changed: bool = False
    calls_itself: bool = False

    def absorb(self, aval: Any, value: Any) -> abstract.AbstractValue:
        widened = self.widener.absorb(aval, value)
        self.has_changed |= widened is not aval
        return widened

    def admit(self, values: Values) -> None:
        self.widener.next_path()
        for name, value in values.items():
            self.parameters[name] = self.absorb(self.parameters.get(name), value)


@dataclass
class _Recursions:
    """Those being outlined, by callee; then, by outermost call, the calls inlined so far and the
    refusals that outlining met.
    """

    open: dict[object, Recursion] = field(default_factory=dict)
    unfolded: dict[Activation, int] = field(default_factory=dict)
    unfolding: dict[Activation, list[Diagnostic]] = field(default_factory=dict)


_recursions = Local(lambda _: _Recursions())


@contextmanager
def isolated(ctx: Context) -> Iterator[None]:
    """No call that is staged inside counts as a recursion of one outside."""
    running, ctx.position.running = ctx.position.running, {}
    try:
        with _recursions.replaced(ctx, replace(_recursions(ctx), open={})):
            yield
    finally:
        ctx.position.running = running


def call(
    ctx: Context, callee: Closure, values: Values, inline: Callable[[Values], PyValue]
) -> PyValue:
    if ctx.diagnostics and any(value is BAD for value in values.values()):
        return BAD
    key, recursions = (callee.source, callee.parent, callee.home), _recursions(ctx)
    if key in recursions.open:
        recursions.open[key].admit(values)
        recursions.open[key].calls_itself = True
        return emit_call(ctx, recursions.open[key], values)
    calls = ctx.position.running[callee.source]
    earlier = next((a for a in reversed(calls) if (a.source, a.parent, a.home) == key), None)
    if earlier is None or _descends(earlier, values):
        return inline(values)
    recursions.unfolded[calls[0]] = count = recursions.unfolded.get(calls[0], 0) + 1
    if count <= MAX_UNFOLDED and earlier.block is ctx.builder.block:
        return inline(values)
    if calls[0] not in recursions.unfolding:
        start = Savepoint(ctx)
        recursion = outline(ctx, key, callee, values, inline)
        if recursion is not None:
            return emit_call(ctx, recursion, values)
        recursions.unfolding[calls[0]] = ctx.diagnostics[start.refusals :]
        start.rewind(ctx)
    if ctx.diagnostics or count > MAX_FORCED or len(calls) > MAX_UNFOLDED:
        ctx.diagnostics += recursions.unfolding[calls[0]]
        return BAD
    return inline(values)


def _descends(earlier: Activation, values: Values) -> bool:
    """Whether some argument is a part of what was there before, so that the calls must end."""
    for name, new in values.items():
        old = earlier.entry[name]
        if new is old:
            continue
        if _holds(old, new, 3) and not (isinstance(new, Store) and new.made_at > earlier.made_at):
            return True
        if type(new) is type(old) and _size(new) < _size(old):
            return True
    return False


def _size(value: Any) -> int:
    return len(value) if isinstance(value, tuple | str) else getattr(value, "rank", 0)


def _holds(whole: Any, part: Any, depth: int) -> bool:
    children = whole.slots.values() if isinstance(whole, Store) else whole
    if not depth or not isinstance(whole, Store | tuple):
        return False
    return any(child is part or _holds(child, part, depth - 1) for child in children)


def outline(
    ctx: Context,
    key: Any,
    callee: Closure,
    values: Values,
    inline: Callable[[Values], PyValue],
    earlier: Recursion | None = None,
) -> Recursion | None:
    recursion = Recursion(Widener(ctx, ctx.state.mark().depth, portable=True))
    recursion.parameters = dict(earlier.parameters) if earlier else {}
    start = Savepoint(ctx)

    def body() -> tuple[list[Value], None]:
        recursion.function = ctx.function
        ctx.function.result_types = abstract.types_of(recursion.result)
        given = {}
        for name, aval in recursion.parameters.items():
            flat = [ctx.parameter(type, name) for type in abstract.types_of(aval)]
            given[name] = abstract.rebuild(ctx, aval, iter(flat))
        result = _or_error(ctx, partial(inline, given))
        recursion.widener.next_path()
        recursion.result = recursion.absorb(recursion.result, result)
        flat = []
        abstract.flatten(ctx, recursion.result, result, flat, None)
        return flat, None

    _recursions(ctx).open[key] = recursion
    try:
        for _ in range(MAX_ROUNDS):
            recursion.admit(values)
            recursion.has_changed = False
            units.build(ctx, body, callee.source.place.name, callee.source.place, recursive=True)
            if len(ctx.diagnostics) > start.refusals:
                return None
            recursion.has_changed &= recursion.calls_itself
            if not recursion.has_changed:
                return recursion
            start.rewind(ctx)
    finally:
        del _recursions(ctx).open[key]
    help = "pass a list or an array in place of a growing tuple or string"
    ctx.report(Refusal("a value takes a new form at each depth of this recursion", help))
    return None


def emit_call(ctx: Context, recursion: Recursion, values: Values) -> PyValue:
    assert recursion.function is not None
    flat: list[Value] = []
    if not recursion.has_changed:  # or else this round will be thrown away
        for name, aval in recursion.parameters.items():
            abstract.flatten(ctx, aval, values[name], flat, None)
    results = ctx.builder.call(recursion.function, flat)
    if recursion.result is None:
        ctx.builder.emit(ops.raise_, error="RecursionError", message="this call cannot return")
        raise PathEnded
    result = usable(ctx, abstract.rebuild(ctx, recursion.result, iter(results)))
    options = result.options if type(result) is Choice else [result]
    if not any(type(option) is _Thrown for option in options):
        return result
    return split(ctx, result, lambda one: raise_(ctx, one.error) if type(one) is _Thrown else one)


class _Thrown(Staged):
    """An error on its way out of a recursive function, as its result."""

    __slots__ = ("error",)

    def __init__(self, error: Raised) -> None:
        self.error = error

    def python_type(self) -> type:
        return _Thrown

    def flatten(self, ctx: Context) -> tuple[Any, Sequence[Any]]:
        return self.error.cls, (self.error,)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> _Thrown:
        return cls(*parts)


def _or_error(ctx: Context, body: Callable[[], PyValue]) -> PyValue:
    """The result, or an error that a caller has a handler for."""
    outer = ctx.output.unit.try_outside
    if outer is None:
        return body()
    with Target(ctx) as done:
        with Target(ctx) as caught, suppress(PathEnded):
            with protected(ctx, [(classes, caught) for classes, _ in outer.handlers]):
                result = body()
            done.take(result)
        with suppress(PathEnded):
            done.take(split(ctx, join(ctx, caught), _Thrown))
    return join(ctx, done)
