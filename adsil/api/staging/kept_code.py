"""Sends Python the variables of the closures and generators that it keeps.

See `adsil.runtime.kept_code`. The plan's sites say which variables those are.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

from adsil.api.staging.kept_copies import at_end
from adsil.frontend.arrays import Array
from adsil.frontend.core.context import Context
from adsil.frontend.core.functions import Closure
from adsil.frontend.core.opaque import Held, in_python
from adsil.frontend.core.position import Activation
from adsil.frontend.core.values import UNBOUND, PyValue, Scalar, Staged, kind_of
from adsil.frontend.python.objects.iteration import Iterator as StagedIterator
from adsil.frontend.python.syntax.generators import Generator
from adsil.frontend.python.syntax.variables import captured_value, holder_of
from adsil.runtime import kept_code

_SENT = "sent"
_VARIABLES = ".variables"  # an activation's slot for its `Variables`


def start(ctx: Context, activation: Activation) -> None:
    """As a call begins."""
    if _names(ctx, activation):
        activation.slots[_VARIABLES] = in_python(ctx, kept_code.new_variables)
        activation.epilogue[_VARIABLES] = partial(_send_last, ctx, activation)


def _names(ctx: Context, activation: Activation) -> list[str]:
    source, sites = activation.source, ctx.attempt.plan.sites
    return [name for name in source.scope.captured if (_SENT, source, name) in sites]


def follow(ctx: Context, code: Closure | Generator, ticket: PyValue, site: str) -> None:
    """After a call in Python has kept this."""
    parent, names, fixed = _reads(code)
    for name in names:
        if (holder := holder_of(parent, name)) is None:
            continue
        value = captured_value(ctx, holder, name)
        is_simple = kind_of(value) or isinstance(value, Array)
        if not (holder.is_running and (is_simple or isinstance(code, Closure))):
            fixed.append(value)
        elif (_SENT, holder.source, name) not in ctx.attempt.plan.sites:
            ctx.attempt.require_sites([(_SENT, holder.source, name)])
        elif _VARIABLES in holder.slots:
            _tell(ctx, kept_code.follow, ticket, holder.slots[_VARIABLES], (name,))
    own = in_python(ctx, kept_code.new_variables)
    _tell(ctx, kept_code.follow, ticket, own, ())
    _close(ctx, own, (), fixed, site)


def _reads(code: Closure | Generator) -> tuple[Activation | None, list[str], list[PyValue]]:
    """Where its free variables are, their names, and the values that it has of its own."""
    if isinstance(code, Closure):
        return code.parent, sorted(code.source.scope.free), [*code.defaults.values()]
    inner = code.activation
    return inner.parent, sorted(inner.source.scope.free), [*inner.entry.values()]


def _bound(
    ctx: Context, activation: Activation | None, names: Iterable[str]
) -> tuple[tuple[str, PyValue], ...]:
    pairs = ((name, captured_value(ctx, activation, name)) for name in names)
    return tuple(pair for pair in pairs if pair[1] is not UNBOUND)


def send(ctx: Context) -> None:
    """Before a call in Python that may run what it has kept."""
    for activation in [each for calls in ctx.position.running.values() for each in calls]:
        if _VARIABLES in activation.slots:
            values = _bound(ctx, activation, _names(ctx, activation))
            _tell(ctx, kept_code.send, activation.slots[_VARIABLES], values)


def _send_last(ctx: Context, activation: Activation) -> None:
    values = _bound(ctx, activation, _names(ctx, activation))
    site = f"{_SENT} {activation.path}"
    _close(ctx, activation.slots[_VARIABLES], values, [value for _, value in values], site)


def _close(
    ctx: Context, variables: PyValue, values: PyValue, held: list[PyValue], site: str
) -> None:
    """These are never sent again, so what they hold must not change."""
    data = tuple(_mutable(ctx, held, set()))
    if data or values:
        _tell(ctx, kept_code.send, variables, values, data)
    if data:
        at_end(ctx, site, (variables, data), lambda entry: _tell(ctx, kept_code.settle, *entry))


def _mutable(ctx: Context, values: Iterable[PyValue], seen: set[int]) -> Iterator[PyValue]:
    for value in values:
        if id(value) in seen:
            continue
        if isinstance(value, tuple):
            yield from _mutable(ctx, value, seen)
        elif isinstance(value, Closure | Generator):
            seen.add(id(value))
            parent, names, own = _reads(value)
            yield from _mutable(ctx, [*own, *(v for _, v in _bound(ctx, parent, names))], seen)
        elif isinstance(value, Staged) and not isinstance(value, Scalar | Held | StagedIterator):
            yield value


def _tell(ctx: Context, function: object, *args: PyValue) -> None:
    in_python(ctx, function, args, uses_result=False)
